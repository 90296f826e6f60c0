//! The CUDA device. A test that needs a GPU is ignored, so that it never seems to pass without one.
//!
//! `cargo test --features cuda --test gpu -- --ignored --test-threads 1` runs those. They take turns
//! because an index out of range is reported to whichever thread next reads from the GPU. With
//! one GPU, add `--skip two_gpus`.
#![cfg(feature = "cuda")]

mod capture;
#[path = "../common/mod.rs"]
mod common;
mod compiled;
mod emulated;
#[path = "../common/erased.rs"]
mod erased;
#[cfg(feature = "linalg")]
mod host;
mod kernels;
mod launches;
mod memory;
mod nccl;
#[path = "../op_table/suite.rs"]
mod op_table;
#[path = "../reference/suite.rs"]
mod reference;
mod transfers;

use shapegrad::prelude::*;

type Dev = Cuda;

fn device() -> Dev {
    Cuda::new(0).unwrap()
}

#[test]
fn a_missing_driver_or_gpu_is_an_error_that_says_what_to_do() {
    let words: &[&str] = match Cuda::count() {
        Err(_) => &["driver", "Install", "525"],
        Ok(_) => &["there is no GPU 1000", "nvidia-smi"],
    };
    common::assert_fails(words, Cuda::new(1000));
}

macro_rules! on_the_gpu {
    ($($name:ident $suite:expr;)*) => {$(
        #[test]
        #[ignore = "needs a GPU"]
        fn $name() {
            $suite();
        }
    )*};
}

on_the_gpu! {
    reference_in_f64 reference::replay_all::<f64>;
    reference_in_f32 reference::replay_all::<f32>;
    reference_in_f16 reference::replay_all::<f16>;
    reference_in_bf16 reference::replay_all::<bf16>;
    table_gradients op_table::gradients_agree_with_differences;
    table_second_derivatives op_table::second_derivatives_agree_with_differences;
    table_several_uses op_table::gradients_of_several_uses_add_up;
    table_compiled || op_table::compiled_steps_have_the_same_bits(&op_table::COMPILED[..2]);
    table_jvp op_table::jvp_agrees_with_vjp;
    table_vmap || op_table::vmap_equals_a_loop(&op_table::MAPPED[..1]);
    table_layouts op_table::f32_agrees_with_f64_in_every_layout;
}
