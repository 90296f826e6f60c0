//! What a file could not repeat is an error that names the cause, and writes nothing.

use crate::common::assert_fails;
use crate::{Encoder, Ids, device, embed, ids, normal};
use shapegrad::prelude::*;

type Matrix = Tensor<(usize, usize)>;

/// Asserts that `save` fails with each of `words`, and leaves the file that was there alone.
#[track_caller]
fn assert_refused(words: &[&str], save: impl FnOnce(&std::path::Path) -> Result<(), Error>) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.onnx");
    std::fs::write(&path, "old").unwrap();
    assert_fails(words, save(&path));
    assert_eq!(std::fs::read(&path).unwrap(), b"old");
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1);
}

#[track_caller]
fn assert_function_refused(words: &[&str], function: fn(Matrix) -> Result<Matrix, Error>) {
    let served = compile_inference((), move |(), x| function(x));
    assert_refused(words, |path| served.save_onnx(path, normal((3, 6))));
}

#[test]
fn an_op_that_onnx_lacks_is_named_with_its_line() {
    assert_function_refused(&["`random`", "refusals.rs"], |x| Ok(x.sample_normal_like() + x));
    assert_function_refused(&["item", "refusals.rs"], |x| Ok(&x * x.clone().sum().item()));
    assert_function_refused(&["`nonzero_static`", "refusals.rs"], |x| Ok(x.nonzero().cast()));
}

#[test]
fn a_path_that_depends_on_a_size_is_refused() {
    assert_function_refused(&["other ops", "`tanh`"], |x| {
        Ok(if x.dims()[1] > 20 { x.tanh() } else { x })
    });
    assert_function_refused(&["other ops"], |x| Ok((0..x.dims()[0]).fold(x, |x, _| x.sin())));
    assert_function_refused(&["[[1, 6]]", "other results"], |x| {
        Ok(if x.dims()[0] == 1 { -x } else { x })
    });
    assert_function_refused(&["would fail"], |x| Ok(x.clone().slice::<1>(..x.dims()[1].min(4))));
}

#[test]
fn a_size_is_never_fixed_in_silence() {
    assert_function_refused(&["no rule", "`mul`"], |x| Ok(&x * (x.dims()[1] as f32).ln()));
    assert_function_refused(&["`add`", "made on the host"], |x| {
        let squares = (0..x.dims()[1]).map(|n| (n * n) as f32).collect();
        Ok(device().tensor_from_vec(squares, (x.dims()[1],))? + x)
    });
    let layer = Dense::<usize, usize>::new(&device(), (6, 2)).unwrap();
    let served = compile_inference(layer, |layer, x: Matrix| layer.try_forward(x));
    let words = ["axis 1 of `input`", "takes 6 inputs", "Onnx::fix"];
    assert_refused(&words, |path| served.save_onnx(path, normal((3, 6))));
}

/// Near the example, these look like `64 - n`, `0` and `n / 7`.
#[test]
fn a_formula_that_holds_only_near_the_example_is_refused() {
    assert_function_refused(&["1106", "would fail"], |x| {
        let n = x.dims()[1];
        Ok(x.pad_shaped::<1>(0, n.next_multiple_of(64) - n, 0.0))
    });
    assert_function_refused(&["other results"], |x| {
        let n = x.dims()[1];
        Ok(x.slice::<1>(n.saturating_sub(1024)..))
    });
    // This one takes no size as large as the first that is tried.
    assert_function_refused(&["other results"], |x| match x.dims()[1] {
        n @ ..=512 => Ok(x.slice::<1>(..n * 15 / 100)),
        _ => Err("too long".into()),
    });
}

#[test]
fn bad_names_are_refused() {
    let served = compile_inference(device().build::<Embedding<100, 2>>(), |table, x: Ids| {
        table.try_forward(x)
    });
    let refused = |words: &[&str], options: Onnx| {
        assert_refused(words, |path| options.save(&served, path, ids(2, 3)))
    };
    refused(&["1 input", "\"b\""], Onnx::new().inputs(["a", "b"]));
    refused(&["called `weight`"], Onnx::new().outputs(["weight"]));
    refused(&["empty"], Onnx::new().outputs([""]));
    refused(&["axis 0 of `ids`", "axis 0 of `input`"], Onnx::new().fix("ids", 0));
    refused(&["one name"], Onnx::new().axis("input", 0, "n").axis("input", 1, "n"));
}

#[test]
fn a_bad_example_an_int8_model_and_a_cache_are_refused() {
    let served = compile_inference(device().build::<Encoder>(), embed);
    assert_refused(&["out of range"], |path| served.save_onnx(path, ids(2, 3) + 100));
    assert_refused(&["Export first"], |path| served.int8().save_onnx(path, ids(2, 3)));
    let served = compile_inference((), |(), cache: KeyValueCache| Ok(cache));
    assert_refused(&["KeyValueCache"], |path| served.save_onnx(path, KeyValueCache::default()));
}

#[test]
fn a_model_is_not_written_without_its_data() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.onnx");
    std::fs::create_dir(folder.path().join("model.onnx.data")).unwrap();
    let served = compile_inference(device().build::<Encoder>(), embed);
    assert_fails(&["model.onnx.data"], Onnx::new().largest_file(0).save(&served, &path, ids(2, 3)));
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1);
}
