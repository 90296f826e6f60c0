//! The search for the first NaN or infinity.

use crate::common::assert_fails;
use crate::pair;
use shapegrad::prelude::*;

#[test]
fn it_names_the_first_op_traced_or_not() {
    let x = pair(1.0, -1.0);
    assert_fails(&["`ln` produced NaN at [1]"], detect_anomaly(|| x.clone().ln().exp() / 0.0));
    assert_fails(&["`div` produced inf at [0]"], detect_anomaly(|| (x.trace() / 0.0).ln()));
    assert_fails(&["`cast` produced inf"], detect_anomaly(|| (x * 1e6).cast::<f16>()));
    assert_fails(&["`exp` was given a NaN"], detect_anomaly(|| pair(f64::NAN, 0.0).exp()));
}

#[test]
fn it_looks_inside_a_backward_pass_and_a_checkpoint() {
    let x = pair(1.0, 0.0);
    let loss = x.trace().sqrt().exp().sum();
    assert_fails(&["backward pass of `sqrt`", "[1]"], detect_anomaly(|| loss.backward()));
    let loss = checkpoint(&(), x.trace(), |(), x| x.sqrt().exp()).sum();
    assert_fails(&["backward pass of `sqrt`"], detect_anomaly(|| loss.backward()));
}

#[test]
fn it_passes_a_sound_step_and_ends_with_its_scope() -> Result<(), Error> {
    let dev = Cpu::default();
    let mut block: TransformerEncoderLayer<4, 2, 8> = dev.build();
    block.self_attn.causal = true;
    let x: Tensor<Rank3<1, 3, 4>> = dev.sample_normal();
    assert_eq!(
        detect_anomaly(|| block.forward_mut(x.trace()).square().sum().backward())?.len(),
        13
    );

    let _ = pair(0.0, -1.0).ln();
    let inner = detect_anomaly(|| detect_anomaly(|| pair(0.0, 0.0).recip()))?;
    assert_fails(&["recip"], inner);
    Ok(())
}
