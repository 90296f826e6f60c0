//! Runs a test again, alone in a new process.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, io, thread};

/// The variable that [`child_path`] reads.
pub const CHILD: &str = "SHAPEGRAD_TEST_CHILD";

/// The command that runs only the test `name` of this program, after the `shell` commands if any.
pub fn only(name: &str, shell: Option<&str>) -> Command {
    let program = env::current_exe().expect("the test program's path");
    let mut command = Command::new(shell.map_or(program.as_path(), |_| Path::new("sh")));
    if let Some(shell) = shell {
        command.args(["-c", &format!("{shell}; exec \"$0\" \"$@\"")]).arg(&program);
    }
    command.args([name, "--exact", "--include-ignored", "--nocapture", "--color=never"]);
    command
}

/// Runs the current test again, where [`child_path`] gives it `path`.
pub fn rerun(path: &Path, shell: Option<&str>) -> io::Result<Output> {
    only(thread::current().name().expect("a test's thread"), shell).env(CHILD, path).output()
}

/// The path that [`rerun`] passed, if this process is its child.
pub fn child_path() -> Option<PathBuf> {
    env::var_os(CHILD).map(PathBuf::from)
}

/// Asserts that `child` ran one test, which passed.
#[track_caller]
pub fn assert_passed(child: Output) {
    let text = String::from_utf8_lossy(&child.stdout) + String::from_utf8_lossy(&child.stderr);
    assert!(child.status.success() && text.contains(" 1 passed;"), "{text}");
    print!("{text}");
}
