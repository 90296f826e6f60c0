//! Models as data: containers, derives, ids, kinds, modes and copies.

use crate::common::paths;
use crate::optimizers::{Vector, slopes, vector};
use crate::{assert_fails, assert_panics};
use shapegrad::prelude::*;

/// Appends its digit to a number, which shows the order in which layers ran.
#[derive(Clone, Params, Build, Convert)]
struct Digit<const N: u64>;

impl<const N: u64> Module<u64> for Digit<N> {
    type Output = u64;

    fn try_forward(&self, x: u64) -> Result<u64, Error> {
        x.checked_mul(10).map(|x| x + N).ok_or("too long".into())
    }
}

/// Counts its training passes, and says whether this is one.
#[derive(Clone, Params, Build, Convert)]
struct Counter<E: Float = f32, D: Device = Cpu> {
    #[shapegrad(buffer)]
    passes: Tensor<(), E, D>,
    mode: Mode,
}

impl Module<bool> for Counter {
    type Output = bool;

    fn try_forward(&self, _: bool) -> Result<bool, Error> {
        self.mode.update(&self.passes, |passes| passes + 1.0);
        Ok(self.mode.is_training())
    }
}

#[derive(Clone, Params, Build, Convert)]
struct Everything<M, const N: usize, E: Float = f32, D: Device = Cpu> {
    r#in: Linear<N, 2, E, D>,
    #[shapegrad(rename = "ln_f")]
    scale: Tensor<Rank1<N>, E, D>,
    #[shapegrad(flatten)]
    counter: Counter<E, D>,
    #[shapegrad(buffer, rename = "table")]
    lookup: [Tensor<Rank1<2>, E, D>; 1],
    ids: Tensor<Rank1<2>, i32, D>,
    #[shapegrad(state)]
    step: u64,
    #[shapegrad(skip)]
    note: Vec<&'static str>,
    inner: M,
}

type Example = Everything<Frozen<LinearNoBias<1, 1>>, 3>;

fn ids(model: &impl Params) -> Vec<Id> {
    model.params().into_iter().map(|param| param.id).collect()
}

#[test]
fn containers_run_in_order() {
    #[derive(Params, Build, Sequential)]
    struct Pair<M>(Digit<1>, #[shapegrad(skip)] u8, M);
    type Twelve = (Digit<1>, Digit<2>, (), (), (), (), (), (), (), (), (), Digit<3>);
    let dev = Cpu::default();
    assert_eq!(dev.build::<Twelve>().forward(0), 123);
    let pair = dev.build::<Pair<Box<[Digit<2>; 3]>>>();
    assert_eq!((pair.forward(0), pair.1), (1222, 0));
    assert_eq!(
        (vec![Digit::<4>; 2], None::<Digit<5>>, Some(Digit::<6>), &Digit::<7>).forward(0),
        4467
    );
    assert_fails(&["too long"], vec![Digit::<1>; 30].try_forward(0));

    let layer = || dev.build::<LinearNoBias<1, 1>>();
    let nested = (ReLU, [layer(), layer()], vec![(Some(Box::new(layer())),)]);
    assert_eq!(paths(&nested), ["1.0.weight", "1.1.weight", "2.0.0.weight"]);
    assert_ne!(nested.1[0].weight.array(), nested.1[1].weight.array());
}

#[test]
fn a_model_can_hold_its_own_type() {
    #[derive(Params)]
    struct Tree<M>(M, Vec<Tree<M>>, Option<Box<Self>>);
    let leaf = || Tree(vector::<f32>(0.0), Vec::new(), None);
    assert_eq!(paths(&Tree(vector(0.0), vec![leaf()], Some(leaf().into()))), ["0", "1.0.0", "2.0"]);
}

#[test]
fn field_options_decide_paths_and_kinds() -> Result<(), Error> {
    use Kind::{Buffer, Frozen, Trainable};
    let mut model: Example = Cpu::default().build();
    let expected = ["in.weight", "in.bias", "ln_f", "passes", "table.0", "ids", "inner.weight"];
    assert_eq!(paths(&model), expected);
    let kinds: Vec<_> = model.params().iter().map(|param| param.kind).collect();
    assert_eq!(kinds, [Trainable, Trainable, Trainable, Buffer, Buffer, Buffer, Frozen]);
    assert_eq!(model.num_params(), 6 + 2 + 3 + 1);
    let _ = Sgd::new(&model, SgdConfig::default());
    assert!(model.scale.is_trainable() && !model.lookup[0].is_trainable());

    (model.step, model.note) = (u64::MAX, vec!["kept"]);
    let mut loaded: Example = Cpu::seeded(1).build();
    let before = ids(&loaded);
    loaded.load_bytes(&model.save_bytes()?)?;
    assert_eq!((loaded.step, loaded.note.len(), ids(&loaded)), (u64::MAX, 0, before));

    let wide: Everything<shapegrad::nn::Frozen<LinearNoBias<1, 1, f64>>, 3, f64> = model.cast();
    assert_eq!(
        (wide.step, &wide.note, wide.params()[5].dtype),
        (u64::MAX, &model.note, DType::I32)
    );
    assert_eq!(wide.r#in.bias.array(), model.r#in.bias.array().map(f64::from));
    assert_eq!(wide.params().iter().map(|param| param.kind).collect::<Vec<_>>(), kinds);
    assert!(wide.scale.is_trainable() && !wide.lookup[0].is_trainable());
    assert!(ids(&wide).iter().all(|id| !ids(&model).contains(id)));
    Ok(())
}

#[test]
fn modes_are_on_only_inside_a_training_pass() {
    let mut model: (Counter, Frozen<Counter>) = Cpu::default().build();
    let id = model.0.passes.id();
    assert!(!model.0.forward(true) && model.0.forward_mut(false));
    assert!(!model.forward_mut(true), "a frozen part evaluates");
    assert!(model.training(|model| model.0.forward(false) && model.0.forward(false)));
    assert_panics(&["in Id"], || model.training(|_| panic!("in {id:?}")));
    assert!(!model.0.forward(true));
    assert_eq!((model.0.passes.item(), model.0.passes.id()), (4.0, id));
    assert_eq!(model.1.thaw().passes.item(), 0.0);
    assert_fails(&["it needs `&mut`"], (&model.0,).try_forward_mut(true));
}

#[test]
fn copies_are_independent_and_keep_ties() -> Result<(), Error> {
    let weight: Vector = vector(1.0).trainable();
    let model = [weight.tied(), weight];
    assert_eq!((ids(&model.clone()), model.num_params()), (ids(&model), 2));
    for mut copy in [model.deep_copy(), model.cast::<f32>(), model.to_device(&Cpu::default())] {
        assert!(copy[0].id() == copy[1].id() && copy[0].id() != model[0].id());
        assert!(copy[0].is_trainable());
        let gradients = slopes(&copy, 1.0);
        Sgd::new(&copy, SgdConfig { lr: 1.0, ..Default::default() })
            .update(&mut copy, &gradients)?;
        assert_eq!([&copy[0], &copy[1], &model[0]].map(|part| part.get([0])), [-1.0, -1.0, 1.0]);
    }
    assert!(!model.detached()[0].is_trainable() && model[0].is_trainable());
    Ok(())
}

#[test]
fn a_stale_clone_is_not_taken_for_a_tie() -> Result<(), Error> {
    let weight: Vector = vector(1.0).trainable();
    let mut model = [weight.tied(), weight];
    let (best, gradients) = (model.clone(), slopes(&model, 1.0));
    Sgd::new(&model, SgdConfig { lr: 1.0, ..Default::default() }).update(&mut model, &gradients)?;
    let both = [best, model];
    for [old, new] in [both.deep_copy(), both.cast::<f32>()] {
        assert_eq!(
            [&old[0], &old[1], &new[0], &new[1]].map(|x| x.get([0])),
            [1.0, 1.0, -1.0, -1.0]
        );
        assert!(old[0].id() == old[1].id() && new[0].id() == new[1].id());
        assert_ne!(old[0].id(), new[0].id());
    }

    // A tie that has gone stale is a mistake, and a copy does not hide it.
    let [_, mut model] = both;
    model[1].assign(vector(5.0));
    let copy = model.deep_copy();
    assert_eq!(copy.each_ref().map(|part| part.get([0])), [-1.0, 5.0]);
    assert_panics(&["deep_copy"], || slopes(&copy, 1.0));
    Ok(())
}
