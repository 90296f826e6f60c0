//! Enums, maps and `Arc` as parts of a model.

use crate::common::{paths, sgd};
use shapegrad::prelude::*;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

#[derive(Clone, Params, Convert)]
enum Block<E: Float = f32, D: Device = Cpu> {
    Plain(Linear<2, 2, E, D>),
    Pair(LinearNoBias<2, 2, E, D>, #[shapegrad(skip)] &'static str),
    Gated {
        #[shapegrad(rename = "g")]
        gate: Tensor<(), E, D>,
        #[shapegrad(buffer)]
        visitor: Tensor<(), E, D>,
    },
    Absent,
}

#[test]
fn an_enum_has_the_tensors_of_its_variant() -> Result<(), Error> {
    let dev = Cpu::default();
    let gated = || Block::Gated { gate: dev.build(), visitor: dev.zeros() };
    let build =
        || [Block::Plain(dev.build()), Block::Pair(dev.build(), "a"), gated(), Block::Absent];
    let [model, mut other]: [[Block; 4]; 2] = [build(), build()];
    assert_eq!(paths(&model), ["0.weight", "0.bias", "1.0.weight", "2.g", "2.visitor"]);
    assert_eq!(model.num_params(), 11);
    other.load_bytes(&model.cast::<f64>().save_bytes()?)?;
    assert_eq!(other.save_bytes()?, model.save_bytes()?);
    assert!(matches!(model.cast::<f16>()[1], Block::Pair(_, "a")));
    Ok(())
}

#[test]
fn a_map_has_its_parts_in_the_order_of_their_keys() -> Result<(), Error> {
    let dev = Cpu::default();
    let ordered = BTreeMap::from_iter((0..12).map(|n| (n, dev.build::<LinearNoBias<1, 1>>())));
    let mut hashed = HashMap::<_, _>::from_iter(ordered.deep_copy());
    assert_eq!(paths(&hashed), Vec::from_iter((0..12).map(|n| format!("{n}.weight"))));
    assert_eq!(hashed.cast::<f64>().save_bytes()?, ordered.cast::<f64>().save_bytes()?);
    hashed.set_vector(dev.arange::<12, f32>())?;
    assert_eq!(hashed[&10].weight.array(), [[10.0]]);
    Ok(())
}

#[test]
fn a_write_through_an_arc_leaves_its_other_owners_alone() -> Result<(), Error> {
    let dev = Cpu::default();
    let shared = Arc::new(dev.build::<Linear<2, 2>>());
    let before = shared.bias.array();
    let mut model = (Arc::clone(&shared), ReLU, dev.build::<Arc<Linear<2, 1>>>());
    let gradients = model.0.forward_mut(dev.tensor([1.0, 2.0]).traced()).sum().backward();
    sgd(&model, 1.0).allow_missing_gradients().update(&mut model, &gradients)?;
    assert_eq!((shared.bias.array(), model.0.bias.array()), (before, before.map(|x| x - 1.0)));
    Ok(())
}

#[test]
fn statistics_in_an_arc_outlast_a_clone_during_the_pass() {
    let dev = Cpu::default();
    let mut shared: Checkpointed<Arc<BatchNorm1d<2>>> = dev.build();
    let mut plain: BatchNorm1d<2> = dev.build();
    let x: Tensor2D<4, 2> = dev.sample_normal();
    for _ in 0..2 {
        shared.forward_mut(x.trace()).sum().backward();
        let _ = plain.forward_mut(x.trace());
        assert_eq!(shared.0.running_mean.array(), plain.running_mean.array());
    }
}

#[test]
fn an_io_error_converts() {
    let failing = || -> Result<(), Error> { Err(std::io::Error::other("the pipe is closed"))? };
    assert!(matches!(failing(), Err(Error::Io { .. })));
    assert_eq!(failing().unwrap_err().to_string(), "the pipe is closed");
}
