//! A model that threads share in an `Arc`.

use crate::assert_results;
use shapegrad::prelude::*;
use std::sync::Arc;

#[test]
fn a_worker_trains_its_own_copy() -> Result<(), Error> {
    let dev = Cpu::seeded(0);
    let shared = Arc::new(dev.build::<Linear<2, 1>>());
    let x = dev.tensor([1.0, 2.0]);
    let (mut own, input) = (shared.deep_copy(), x.clone());
    let worker = std::thread::spawn(move || {
        let mut sgd = Sgd::new(&own, SgdConfig { lr: 0.5, ..Default::default() });
        let gradients = own.forward_mut(input.trace()).sum().backward();
        sgd.update(&mut own, &gradients).map(|()| own)
    });
    let own = worker.join().unwrap()?;
    let outputs = [shared.forward(x.clone()), own.forward(x)].map(|y| f64::from(y.array()[0]));
    assert_results(&outputs, &[0.468255, -2.531745]);
    Ok(())
}
