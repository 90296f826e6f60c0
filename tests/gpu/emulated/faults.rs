//! What happens when NVIDIA's libraries are old, refuse a call, or find no memory.

use super::{assert_survives, command, for_each_case};
use crate::common::{assert_close, assert_fails, assert_panics, assert_runs};
use crate::{device, nccl};
use shapegrad::prelude::*;

const CONVOLUTIONS: &[&str] = &["Conv", "ConvInputGradient", "ConvWeightGradient"];

type Net<D> = (Conv2d<2, 4, 3, 1, 1, f32, D>, Tanh, Flatten, Linear<64, 1, f32, D>);
type Batch<D> = (Tensor<Rank4<3, 2, 4, 4>, f32, D>, Tensor<Rank2<3, 1>, f32, D>);

fn losses<D: Device>(dev: &D) -> Vec<f64> {
    let net: Net<D> = dev.build();
    let sgd = Sgd::new(&net, SgdConfig::default());
    let mut step = compile((net, sgd), |(net, sgd), (x, y): Batch<D>| {
        let loss = mse_loss(net.forward_mut(x.traced()), y);
        let value = loss.detach();
        sgd.update(net, &loss.backward())?;
        Ok(value)
    });
    let batch: Batch<D> = (dev.sample_normal(), dev.sample_normal());
    (0..6).map(|_| step.run(batch.clone()).unwrap().item().into()).collect()
}

/// With products and a convolution, first in plain steps and then in a graph.
fn assert_trains_as_the_cpu_does() {
    assert_close(&losses(&device()), &losses(&Cpu::default()), 1e-5);
    assert_eq!(device().launches().graphs, 3);
}

/// An output and both gradients.
fn convolved<E: Float, D: Device>(dev: &D) -> Vec<f64> {
    let normal = Distribution::Normal { mean: 0.0, std: 1.0 };
    let [x, weight] = [(2, 3, 5, 4), (4, 3, 3, 3)]
        .map(|dims: (usize, usize, usize, usize)| dev.sample_shaped::<_, E>(dims, normal).unwrap());
    let y = x.trace().conv(weight.trace(), None, Window::new(3).square(), 1);
    let values = y.to_vec();
    let gradients = y.sum().backward();
    let all = [values, gradients.get(&x).to_vec(), gradients.get(&weight).to_vec()];
    all.concat().into_iter().map(E::to).collect()
}

#[test]
#[ignore = "needs g++"]
fn a_library_of_the_wrong_version_is_named_with_what_to_install() {
    let cases: [(&str, &[&str]); 6] = [
        ("driver=11080", &["CUDA 11.8", "525"]),
        ("nvrtc=11", &["NVRTC", "is for CUDA 11", "12 or 13", "libnvrtc.so"]),
        ("driver=12040", &["NVRTC", "is for CUDA 13", "needs 12.", "nvidia-cuda-nvrtc-cu12"]),
        ("driver=14000 nvrtc=14", &["NVRTC", "is for CUDA 14", "12 or 13"]),
        ("architecture=120", &["NVRTC", "cannot compile", "sm_120"]),
        ("cublaslt=111103", &["cuBLASLt", "is for CUDA 11", "nvidia-cublas"]),
    ];
    for_each_case(&cases.map(|(faults, _)| (faults, &[][..])), |n| {
        assert_fails(cases[n].1, Cuda::new(0));
    });
}

#[test]
#[ignore = "needs g++"]
fn cuda_12_works_on_its_own_driver_and_on_a_later_one() {
    let libraries = "nvrtc=12 cublaslt=120405 cublas=12 cudnn_cuda=12040 refuse_products=plan";
    let cases = [12040, 13000].map(|driver| (format!("driver={driver} {libraries}"), &[][..]));
    for_each_case(&cases, |_| assert_trains_as_the_cpu_does());
}

#[test]
#[ignore = "needs g++"]
fn a_library_that_is_loaded_at_first_use_fails_only_there() {
    let cases: [(&str, &[&str]); 4] = [
        ("cudnn=8907", &["cuDNN", "is version 8, not 9", "nvidia-cudnn-cu13"]),
        ("driver=12040 nvrtc=12 cublaslt=120405", &["cuDNN", "is for CUDA 13", "cudnn-cu12"]),
        ("cublas=11 refuse_products=plan", &["cuBLAS ", "is for CUDA 11"]),
        ("nccl=1305", &["NCCL", "is version 1, not 2"]),
    ];
    for_each_case(&cases.map(|(faults, _)| (faults, &[][..])), |n| {
        assert_eq!((device().tensor([1.0f32, 2.0]) * 2.0).array(), [2.0, 4.0]);
        assert_panics(cases[n].1, || (losses(&device()), nccl::alone()));
    });
}

#[test]
#[ignore = "needs g++"]
fn plain_cublas_takes_the_products_that_cublaslt_refuses() {
    let cases: [(_, &[_]); 2] = [
        ("refuse_products=plan", &["refused to plan a product", "multiplied plainly"]),
        ("refuse_products=run", &["refused to run a product", "multiplied plainly"]),
    ];
    for_each_case(&cases, |_| assert_trains_as_the_cpu_does());
}

#[test]
#[ignore = "needs g++"]
fn plain_cublas_takes_every_layout() {
    let mut table = command("table_layouts", "refuse_products=plan");
    assert_survives(table.env("SHAPEGRAD_OP", "matmul"), &["multiplied plainly"]);
}

#[test]
#[ignore = "needs g++"]
fn a_convolution_goes_down_the_ranking_and_then_to_its_definition() {
    let cases: [(_, &[_]); 3] = [
        ("refuse_algorithms=1", &["refused algorithm 1", "ran algorithm 2"]),
        ("refuse_algorithms=2", &["refused algorithm 2", "ran algorithm 3"]),
        ("refuse_algorithms=3", &["refused algorithm 3"]),
    ];
    for_each_case(&cases, |n| {
        let kernels = if n < 2 { CONVOLUTIONS } else { &[] };
        let found = assert_runs(kernels, || convolved::<f32, _>(&device()));
        assert_close(&found, &convolved::<f32, _>(&Cpu::default()), 1e-5);
        assert_trains_as_the_cpu_does();
    });
}

#[test]
#[ignore = "needs g++"]
fn only_half_types_take_the_math_type_of_their_algorithm() {
    for_each_case(
        &[("other_math=1", &["ran with the ranking's math", "ran with FMA math"][..])],
        |_| {
            let found = assert_runs(CONVOLUTIONS, || convolved::<bf16, _>(&device()));
            assert_close(&found, &convolved::<bf16, _>(&Cpu::default()), 2e-2);
            assert_runs(CONVOLUTIONS, || convolved::<f32, _>(&device()));
        },
    );
}

#[test]
#[ignore = "needs g++"]
fn uploads_are_queued_from_locked_memory_if_the_host_has_any() {
    let test = "memory::an_upload_leaves_the_buffer_of_an_unfinished_one_alone";
    assert_survives(&mut command(test, ""), &["queued an upload behind another"]);
    assert_survives(&mut command(test, "refuse_locking=1"), &["refused to lock memory"]);
}

/// Holds 56 of the 64 MiB.
fn fill_memory() -> Vec<Tensor<(usize,), i64, Cuda>> {
    let values = vec![0; 1 << 19];
    (0..14).map(|_| device().tensor_from_slice(&values, (values.len(),)).unwrap()).collect()
}

#[test]
#[ignore = "needs g++"]
fn a_library_that_finds_no_memory_gets_the_cache() {
    let calls = [
        "cuModuleLoadData",
        "cuLaunchKernel",
        "cuGraphInstantiate",
        "cuGraphLaunch",
        "cublasLtMatmulAlgoGetHeuristic",
        "cublasLtMatmul",
        "cublasCreate refuse_products=plan",
        "cublasGemm refuse_products=plan",
        "cudnnCreate",
        "cudnnGetWorkspaceSize",
        "cudnnConvolution",
    ];
    let events = &["found no memory", "found memory"][..];
    for_each_case(&calls.map(|call| (format!("mebibytes=64 hungry={call}"), events)), |_| {
        drop(fill_memory());
        assert_trains_as_the_cpu_does();
    });
}

#[test]
#[ignore = "needs g++"]
fn nccl_gets_the_cache_before_it_asks() {
    let cases = ["ncclCommInitRank", "ncclCollective"]
        .map(|call| (format!("mebibytes=64 hungry={call}"), &["found memory"][..]));
    for_each_case(&cases, |_| {
        drop(fill_memory());
        let group = nccl::alone();
        drop(fill_memory());
        nccl::check_collectives(&group, &device(), 0, 1);
    });
}

#[test]
#[ignore = "needs g++"]
fn a_library_that_still_finds_no_memory_is_an_error_and_the_gpu_goes_on() {
    let cases = ["cuModuleLoadData", "cublasLtMatmul", "cudnnConvolution"]
        .map(|call| (format!("mebibytes=64 hungry={call}"), &["found no memory"][..]));
    for_each_case(&cases, |_| {
        let held = fill_memory();
        assert_panics(&["out of memory"], || losses(&device()));
        drop(held);
        assert_trains_as_the_cpu_does();
    });
}
