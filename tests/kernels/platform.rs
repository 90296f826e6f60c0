//! What leans on a clock, a thread, a file or 64-bit sizes, none of which WebAssembly has.

use crate::common::{assert_fails, sgd};
use crate::properties;
use shapegrad::prelude::*;

const IS_WASM: bool = cfg!(target_arch = "wasm32");

properties! {
    fn a_whole_training_loop_runs(cases; 1) {
        type Run = (Linear<4, 4>, Sgd);
        fn train((layer, sgd): &mut Run, x: Tensor<(usize, Const<4>)>) -> Result<Tensor0D, Error> {
            let loss = mse_loss(layer.forward_mut(x.clone().traced()), &x);
            let value = loss.detach();
            sgd.update(layer, &loss.backward()).map(|()| value)
        }
        let layer: Linear<4, 4> = cases.0.build();
        let sgd = sgd(&layer, 0.5);
        let mut step = compile((layer, sgd), train);
        step.time_kernels(true);
        let (mut monitor, mut loss) = (Monitor::new(100), f32::NAN);
        for batch in Batches::new(cases.normal((800usize, Const::<4>)), 8).unwrap().prefetch(2) {
            loss = step.run(batch.unwrap()).unwrap().item();
            monitor.step([("loss", loss)]).unwrap();
        }
        monitor.finish().unwrap();
        assert!(loss < 1e-4, "{loss}");
        assert_eq!(step.kernels()[0].time.is_none(), IS_WASM);

        let (trained, _) = step.into_state();
        let mut loaded: Linear<4, 4> = cases.0.build();
        loaded.load_bytes(&trained.save_bytes().unwrap()).unwrap();
        assert_eq!(loaded.weight.to_vec(), trained.weight.to_vec());
        if IS_WASM {
            assert_fails(&["WebAssembly"], Monitor::new(1).plot_file("loss.svg"));
            assert_fails(&["model.safetensors"], loaded.save("model.safetensors"));
        }
    }

    fn positions_in_a_long_sound_do_not_overflow(cases; 1) {
        const LEN: usize = 70_000;
        let ramp: Vec<f32> = (0..LEN).map(|n| n as f32).collect();
        let sound = cases.0.tensor_from_slice(&ramp, (1usize, 1usize, 1usize, LEN)).unwrap();
        let doubled = sound.upsample((1usize, 2 * LEN), Nearest).to_vec();
        assert!(doubled.iter().enumerate().all(|(n, &value)| value == ramp[n / 2]));
    }
}
