//! Export to ONNX.
//!
//! The test that runs the files is ignored, since it needs Python with `onnx` and `onnxruntime`:
//! `PYTHON=python3 cargo test --features onnx --test onnx -- --include-ignored`

mod cases;
#[path = "../common/mod.rs"]
mod common;
#[path = "../common/erased.rs"]
mod erased;
mod models;
mod refusals;
mod rows;
mod sizes;
#[allow(dead_code)] // only its rows are needed
#[path = "../op_table/suite.rs"]
mod suite;

use cases::Cases;
use shapegrad::prelude::*;

type Dev = Cpu;

fn device() -> Dev {
    Cpu::default()
}

type Encoder = (Embedding<100, 64>, [TransformerEncoderLayer<64, 4, 256, Gelu>; 2]);
type Ids = Tensor<(usize, usize), i64>;

fn embed(model: &Encoder, ids: Ids) -> Result<Tensor<(usize, Const<64>)>, Error> {
    Ok(model.try_forward(ids)?.mean_axis::<1>())
}

fn ids(rows: usize, length: usize) -> Ids {
    let any = Distribution::Uniform { low: 0.0, high: 100.0 };
    Cpu::seeded(length as u64).sample_shaped((rows, length), any).unwrap()
}

fn normal<S: Shape>(shape: S) -> Tensor<S> {
    let normal = Distribution::Normal { mean: 0.0, std: 1.0 };
    Cpu::seeded(3).sample_shaped(shape, normal).unwrap()
}

/// The `usize` axes of the input are dynamic in the file, whatever the example's sizes.
#[cfg(feature = "onnx")]
#[test]
fn a_model_exports_to_onnx() -> Result<(), Error> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("encoder.onnx");
    compile_inference(Cpu::seeded(1).build::<Encoder>(), embed).save_onnx(&path, ids(2, 7))?;
    assert!(std::fs::metadata(&path).unwrap().len() > 4 * 100_000);
    Ok(())
}

/// A stride hides how the columns count, so more of them are tried. The rows stay few, but for
/// the one check at a distant size.
#[test]
fn an_export_makes_few_and_small_calls() -> Result<(), Error> {
    let shapes = std::cell::RefCell::new(Vec::new());
    let served = compile_inference((), |(), x: Tensor<(usize, usize)>| {
        shapes.borrow_mut().push(x.shape());
        Ok(x.slice_step::<1>(.., 20_000))
    });
    let folder = tempfile::tempdir().unwrap();
    served.save_onnx(folder.path().join("model.onnx"), normal((2, 3000)))?;
    let shapes = shapes.take();
    let tall = shapes.iter().filter(|&&(rows, _)| rows >= 10).count();
    assert!(shapes.len() <= 24 && tall == 1, "{shapes:?}");
    Ok(())
}

#[test]
fn an_export_stays_near_where_a_distant_size_would_be_costly() -> Result<(), Error> {
    let longest = std::cell::Cell::new(0);
    let served = compile_inference((), |(), x: Tensor<(usize,)>| {
        let n = x.shape().0;
        longest.set(longest.get().max(n));
        Ok(x.broadcast_shaped((n, n, n)).slice::<0>(..1))
    });
    let folder = tempfile::tempdir().unwrap();
    served.save_onnx(folder.path().join("model.onnx"), normal((4usize,)))?;
    assert!((100..400).contains(&longest.get()), "{longest:?}");
    Ok(())
}

#[test]
#[ignore = "needs Python with onnx and onnxruntime"]
fn every_file_passes_the_checker_and_agrees_in_onnx_runtime() {
    let mut cases = Cases::new();
    rows::add(&mut cases);
    models::add(&mut cases);
    sizes::add(&mut cases);
    cases.check();
}

#[test]
#[ignore = "needs Python with onnx and onnxruntime, and 7 GB of memory"]
fn a_model_of_over_2_gb_runs() {
    type Table = Embedding<{ 1 << 16 }, 4200>;
    let mut cases = Cases::new();
    let served = compile_inference(device().build::<[Table; 2]>(), |[first, second], ids: Ids| {
        let last = ids.clone() * -1 + ((1 << 16) - 1);
        Ok(first.try_forward(ids)? + second.try_forward(last)?)
    });
    cases.add("large", &served, Onnx::new(), ids(1, 2), [ids(3, 5)]).expect("external", true);
    drop(served);
    cases.check();
}
