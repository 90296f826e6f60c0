//! Runs a test again as the ranks of a job.
//!
//! A test starts with `if as_rank(..) { return; }`. Under `cargo test` that does nothing, and the
//! test goes on to launch its own binary, where the same line does the work of one rank.

use shapegrad::prelude::*;
use std::io::{Read, Seek};
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{env, thread};

/// Set in a rank, to the argument of its job.
pub const ARGUMENT: &str = "SHAPEGRAD_TEST_JOB";
/// A job that takes longer has hung.
const PATIENCE: Duration = Duration::from_secs(30);

/// Inside a job, does `work` as `main` would, and returns true.
pub fn as_rank(work: impl FnOnce(&ProcessGroup, &str) -> Result<(), Error>) -> bool {
    let Ok(argument) = env::var(ARGUMENT) else { return false };
    let outcome = ProcessGroup::init().and_then(|group| work(&group, &argument));
    outcome.unwrap();
    true
}

/// What `mpirun` needs in order to start `ranks` ranks for any user, on any number of cores.
pub fn options(ranks: usize) -> Vec<String> {
    let options = format!(
        "--allow-run-as-root --oversubscribe --bind-to none --mca mpi_yield_when_idle 1 \
         -x {ARGUMENT} -np {ranks}"
    );
    options.split(' ').map(String::from).collect()
}

pub struct Outcome {
    pub success: bool,
    pub output: String,
}

impl Outcome {
    #[track_caller]
    pub fn passes(self) {
        assert!(self.success && self.output.contains("1 passed"), "{}", self.output);
    }

    #[track_caller]
    pub fn fails_with(self, text: &str) {
        assert!(!self.success && self.output.contains(text), "{}", self.output);
    }
}

/// Runs the current test on `ranks` ranks.
pub fn launch(ranks: usize, argument: &str) -> Outcome {
    launch_with(Command::new("mpirun").args(options(ranks)), argument)
}

/// Runs the current test by appending its command line to `launcher`.
pub fn launch_with(launcher: &mut Command, argument: &str) -> Outcome {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    let (test, mut log) = (thread::current(), tempfile::tempfile().unwrap());
    launcher.arg(env::current_exe().unwrap());
    launcher.args(["--exact", test.name().unwrap(), "--include-ignored", "--nocapture"]);
    launcher.env(ARGUMENT, argument).env_remove("RAYON_NUM_THREADS");
    launcher.stdout(log.try_clone().unwrap()).stderr(log.try_clone().unwrap());
    let (mut job, start) = (launcher.spawn().expect("Open MPI is installed"), Instant::now());
    while job.try_wait().unwrap().is_none() && start.elapsed() < PATIENCE {
        thread::sleep(Duration::from_millis(20));
    }
    let hung = job.try_wait().unwrap().is_none();
    if hung {
        // On this signal, `mpirun` ends its ranks too.
        signal("TERM", job.id());
    }
    let (success, mut output) = (job.wait().unwrap().success(), String::new());
    log.rewind().and_then(|()| log.read_to_string(&mut output)).unwrap();
    assert!(!hung, "the job hung:\n{output}");
    println!("the job took {:.1?}", start.elapsed());
    Outcome { success, output }
}

pub fn signal(name: &str, process: u32) {
    Command::new("sh").args(["-c", &format!("kill -{name} {process}")]).status().unwrap();
}
