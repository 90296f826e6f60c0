//! `Value` has every op that `Tensor` has. Most methods come from macros, so the two lists are read
//! from the pages that rustdoc makes of the built library.

use super::LIBRARY;
use std::collections::BTreeSet;
use std::process::Command;
use std::{env, fs};

/// The methods of `Tensor` that `Value` does without, and why.
const TENSOR_ONLY: &[(&str, &str)] = &[
    ("they change only the type", "realize realize_axis trace_as into_tensor"),
    ("a tape is no type parameter of a value", "split_tape put_tape"),
    ("a value may hold many tensors", "id device is_trainable tied"),
    ("a value is read by `to_vec` and `item`, and is never written", "array get set assign"),
    ("they convert, and are no ops", "save_npy to_ndarray"),
    ("they belong to `Build` and `Dataset`", "build batch num_samples random_split subset"),
];

/// The names of the methods on a type's page: its own, and those of the traits that it implements.
fn methods(page: &str) -> BTreeSet<&str> {
    let (own, _) =
        page.split_once(r#"id="synthetic-implementations""#).expect("it has auto traits");
    let anchors = own.split(r#"id="method."#).skip(1);
    anchors.filter_map(|anchor| anchor.split(['"', '-']).next()).collect()
}

#[test]
fn value_has_every_op_of_tensor() {
    let scratch = tempfile::tempdir().unwrap();
    let source = scratch.path().join("both.rs");
    fs::write(&source, "#[doc(inline)] pub use shapegrad::{Tensor, value::Value};").unwrap();
    let run = Command::new(env::var_os("RUSTDOC").unwrap_or("rustdoc".into()))
        .arg("--edition=2024")
        .arg(format!("--extern=shapegrad={}", LIBRARY.display()))
        .arg(format!("-Ldependency={}", LIBRARY.with_file_name("").display()))
        .arg("--out-dir")
        .args([scratch.path(), &source])
        .output()
        .expect("rustdoc starts");
    assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));

    let pages = ["Tensor", "Value"].map(|name| {
        fs::read_to_string(scratch.path().join(format!("both/struct.{name}.html"))).unwrap()
    });
    let [tensor, value] = pages.each_ref().map(|page| methods(page));
    for name in ["matmul", "tanh", "sum_keep", "max_pool", "gather", "bitand"] {
        assert!(tensor.contains(name), "`{name}` was not found on the page of `Tensor`");
    }

    let excused: Vec<_> = TENSOR_ONLY.iter().flat_map(|(_, names)| names.split(' ')).collect();
    let stale: Vec<_> = excused.iter().filter(|name| value.contains(*name)).collect();
    assert!(stale.is_empty(), "`Value` has {stale:?}, so they need no exception");

    // All of a value's sizes are run-time ones, so it needs no `_shaped` twins.
    let ops = tensor.iter().map(|name| name.trim_end_matches("_shaped"));
    let missing: Vec<_> = ops.filter(|op| !value.contains(op) && !excused.contains(op)).collect();
    assert!(missing.is_empty(), "`Tensor` has {missing:?}, and `Value` does not");
}
