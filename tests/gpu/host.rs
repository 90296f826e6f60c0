//! Ops that run on the host, inside steps that would otherwise be CUDA graphs.

use crate::common::{assert_close, assert_fails};
use crate::compiled::launches;
use crate::device;
use shapegrad::linalg::cholesky;
use shapegrad::prelude::*;

type Matrix = Tensor<Rank2<2, 2>, f32, Cuda>;

#[test]
#[ignore = "needs a GPU"]
fn a_step_with_a_host_op_runs_kernel_by_kernel_on_each_runs_data() -> Result<(), Error> {
    let dev = device();
    let step = |a: Matrix| Ok(cholesky(a.square())? + 1.0);
    let mut net: Linear<1, 1, f32, Cuda> = dev.build();
    let mut sgd = Sgd::new(&net, SgdConfig::default());
    let (mut compiled, mut captured) =
        (compile((), |(), a| step(a)), dev.capture(|_, _, a| step(a)));
    for n in 1..6 {
        let a = dev.tensor([[n as f32, 0.0], [0.0, 3.0]]);
        let (results, [_, graphs]) =
            launches(|| [compiled.run(a.clone()), captured.run(&mut net, &mut sgd, a)]);
        for y in results {
            assert_close(&y?.to_vec(), &[f64::from(n + 1), 1.0, 1.0, 4.0], 1e-6);
        }
        assert_eq!(graphs, 0);
    }
    assert!(captured.is_recorded());
    assert_fails(&["not positive definite"], compiled.run(dev.zeros()));
    assert_fails(&["not positive definite"], captured.run(&mut net, &mut sgd, dev.zeros()));
    Ok(())
}
