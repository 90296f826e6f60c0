//! Tests that start the emulator themselves, and tell it how to misbehave. They never use a real GPU.
//!
//! `../emulator/emulator.h` lists the faults.

mod cache;
mod faults;

use crate::common::child::{assert_passed, only};
use std::process::Command;
use std::{env, thread};

const FAULTS: &str = "EMULATOR_FAULTS";

/// The command that runs the test `name` with `faults`, and with the allocator that programs get.
fn command(name: &str, faults: &str) -> Command {
    let test = only(name, None);
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/gpu/emulator/run"));
    command.arg(test.get_program()).args(test.get_args());
    command.env(FAULTS, faults).env("SHAPEGRAD_EXACT_MEMORY", "0");
    command
}

/// Asserts that `command`'s test passes, and that the emulator says that it did each of `events`.
#[track_caller]
fn assert_survives(command: &mut Command, events: &[&str]) {
    let output = command.output().expect("the emulator's script runs");
    let said = String::from_utf8_lossy(&output.stderr).into_owned();
    assert_passed(output);
    for event in events {
        assert!(said.contains(&format!("emulator: {event}")), "no {event:?} in {said:?}");
    }
}

/// Runs the current test again for each of `cases`, which are faults and the events that they must
/// cause. There it calls `body` with the position of its case.
#[track_caller]
fn for_each_case(cases: &[(impl AsRef<str>, &[&str])], body: impl FnOnce(usize)) {
    if let Ok(own) = env::var(FAULTS) {
        let position = cases.iter().position(|(faults, _)| faults.as_ref() == own);
        return body(position.expect("these faults are one of the cases"));
    }
    let test = thread::current();
    for (faults, events) in cases {
        println!("with {}:", faults.as_ref());
        assert_survives(&mut command(test.name().unwrap(), faults.as_ref()), events);
    }
}
