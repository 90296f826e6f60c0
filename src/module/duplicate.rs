//! Copies of a model in the same type, with new ids: independent, constant, frozen, or on other weights.

use super::mode::modes_mut;
use super::substitute::with_substitutes;
use super::successors::Successors;
use super::vector::stand_ins;
use super::{Mode, Params, Paths, tensors_mut, trainables};
use crate::autodiff::{Detached, Id, IdMap, Var};
use crate::element::Float;
use crate::error::{Error, OrPanic};
use crate::shape::Axis;
use crate::tensor::IntoTensor;
use crate::user_line::note_caller;
use crate::warnings::warn;

/// Copies of a model in the same type. A plain `clone` keeps the ids, and so is the same model.
///
/// A copy that is made during a training pass trains until that pass ends.
pub trait Duplicate: Params + Clone {
    /// An independent copy, with new ids, that can be trained on its own. Ties are kept, and
    /// what is frozen stays so.
    ///
    /// A buffer is copied only when one side first writes to it.
    fn deep_copy(&self) -> Self {
        let mut copy = self.clone();
        make_independent(&mut copy);
        copy
    }

    /// A cheap copy whose tensors are all constants, such as a target network.
    ///
    /// An optimizer would make them trainable again, with a [warning](crate::warnings). For a part
    /// of a model that must not learn, use [`Frozen`](crate::nn::Frozen).
    fn detached(&self) -> Self {
        let mut copy = self.clone();
        make_constant(&mut copy);
        copy
    }

    /// Calls `run` with a copy of the model whose trainable tensors are the parts of `vector`, laid
    /// out as in [`Weights`](super::Weights). If that is traced or trainable, their gradients flow
    /// on into it, to any order.
    ///
    /// The copy's tensors act as parameters do, so trace its input. It has the model's buffers and
    /// frozen tensors. Inside [`training`](super::Forward::training) it trains, and updates the
    /// model's running statistics.
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// let dev = Cpu::default();
    /// let model: Linear<2, 1> = dev.build();
    /// let (weights, x) = (dev.tensor([1.0f32, 2.0, 3.0]), dev.tensor([10.0, 20.0]));
    /// let y = model.with_weights(weights.trace(), |model| model.forward(x.trace()).sum())?;
    /// assert_eq!(y.item(), 53.0);
    /// assert_eq!(y.backward().get(&weights).array(), [10.0, 20.0, 1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    fn with_weights<A: Axis, R>(
        &self,
        vector: impl IntoTensor<Shape = (A,), Element: Float>,
        run: impl FnOnce(&Self) -> R,
    ) -> Result<R, Error> {
        let _line = note_caller();
        with_substitutes(self, &stand_ins(self, vector.into_tensor().var)?, run)
    }
}

impl<M: Params + Clone> Duplicate for M {}

/// Makes each tensor a leaf with a new id, and then shows `finish` the old and the new one.
fn renew(model: &mut dyn Params, finish: impl Fn(&Var, &mut Var)) {
    let mut made = Successors::default();
    for var in tensors_mut(model).or_panic() {
        let mut new = made.of(var, false, |array| Ok(array.clone())).or_panic();
        finish(var, &mut new);
        *var = new;
    }
}

/// A detached part stays one, but a copy of a model that is detached as a whole is for training.
fn make_independent(model: &mut dyn Params) {
    let learns = trainables(model, Paths::Unnamed).any(|(_, var)| var.how_detached().is_none());
    renew(model, |old, new| match old.is_parameter() {
        true => new.make_trainable(),
        false if old.is_frozen() => new.freeze(),
        false => new.note_detached(old.how_detached().filter(|_| learns)),
    });
    modes_mut(model).for_each(Mode::end_with_its_pass);
}

fn make_constant(model: &mut dyn Params) {
    renew(model, |old, new| match old.is_frozen() {
        true => new.freeze(),
        false => new.note_detached(Some(Detached::WithItsModel)),
    });
    modes_mut(model).for_each(Mode::end_with_its_pass);
}

/// Gives `model` new ids, for `op`, and leaves it in evaluation with no trainable tensor.
#[track_caller]
pub(crate) fn start_afresh(op: &str, model: &mut dyn Params) {
    if let Some(id) = tie_that_would_break(model) {
        warn(|| {
            let param = model.params().into_iter().find(|param| param.id == id);
            format!(
                "{op}: `{}` is tied to a tensor outside this module, and gets a new id, so the tie \
                 comes apart. Put both sides in one `Frozen`, or untie this one with `deep_copy`",
                param.expect("it was found there").path
            )
        });
    }
    renew(model, |_, _| {});
    modes_mut(model).for_each(|mode| *mode = Mode::default());
}

/// A tensor that is tied to one outside `model`, and whose side no clone would keep up.
fn tie_that_would_break(model: &mut dyn Params) -> Option<Id> {
    let mut order = Vec::new();
    let mut handles = IdMap::<Vec<&mut Var>>::default();
    for var in tensors_mut(model).or_panic() {
        order.push(var.id());
        handles.entry(var.id()).or_default().push(var);
    }
    order.into_iter().find(|id| {
        let (first, others) = handles[id].split_first().expect("each id has a handle");
        first.is_last_of_its_side() && first.is_tied_beyond(others)
    })
}
