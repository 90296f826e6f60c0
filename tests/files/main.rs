//! Files: what is saved comes back, what other programs wrote loads, and what is damaged is refused.

#[path = "../common/mod.rs"]
mod common;
mod damaged;
mod idx;
mod memory;
#[cfg(feature = "npy")]
mod numpy;
mod options;
mod saving;
mod version1;

use common::{assert_close, assert_fails};
use shapegrad::prelude::*;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

type Outcome = Result<(), Box<dyn std::error::Error>>;

/// A file from `make_fixtures.py`.
fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files/fixtures").join(name)
}

fn file_names(folder: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(folder).unwrap();
    let mut names: Vec<_> =
        entries.map(|e| e.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

const CHILD: &str = "SHAPEGRAD_TEST_CHILD";

/// The path that [`rerun`] passed, if this process is its child.
fn child_path() -> Option<PathBuf> {
    std::env::var_os(CHILD).map(PathBuf::from)
}

/// Runs the current test again, alone in a new process, after the `shell` commands if any.
fn rerun(path: &Path, shell: Option<&str>) -> std::io::Result<Output> {
    let program = std::env::current_exe()?;
    let mut command = Command::new(shell.map_or(program.as_path(), |_| Path::new("sh")));
    if let Some(shell) = shell {
        command.args(["-c", &format!("{shell}; exec \"$0\" \"$@\"")]).arg(&program);
    }
    let thread = std::thread::current();
    command.args([thread.name().unwrap(), "--exact", "--nocapture"]).env(CHILD, path).output()
}

#[track_caller]
fn assert_passed(child: Output) {
    let text = String::from_utf8_lossy(&child.stdout) + String::from_utf8_lossy(&child.stderr);
    assert!(child.status.success() && text.contains("1 passed"), "{text}");
    print!("{text}");
}

#[cfg(feature = "ndarray")]
#[test]
fn ndarray_views_convert_in_logical_order() -> Outcome {
    let dev = Cpu::default();
    let array = ndarray::Array::from_iter(0..6i32).into_shape_with_order((2, 3))?;
    let view = array.slice(ndarray::s![..;-1, ..;2]);
    let x: Tensor<(usize, Const<2>), i32> = from_ndarray(&dev, &view)?;
    assert_eq!(x.to_vec(), [3, 5, 0, 2]);
    assert_eq!(x.transpose::<0, 1>().to_ndarray(), view.t().into_dyn());
    assert_eq!(dev.tensor(true).to_ndarray(), ndarray::arr0(true).into_dyn());
    assert_fails(&["[3, 2]", "[2, 3]"], from_ndarray::<Rank2<3, 2>, _, _>(&dev, &array));
    Ok(())
}
