//! Random programs by a user who leaves out each `trace` at random. Every gradient that is asked
//! for equals finite differences, or there was a panic, an error or a warning. With nothing left
//! out, there is never one of those.
//!
//! `SHAPEGRAD_PROGRAMS=100000 cargo test --test forgetful -- --nocapture` runs a longer search.

#[macro_use]
mod scalar;
#[path = "../common/mod.rs"]
mod common;
mod formula;
mod program;

use program::Program;
use shapegrad::warnings::{Policy, set_policy};
use std::{collections::BTreeMap, panic};

#[test]
fn a_gradient_is_right_or_there_is_a_word() {
    let programs = std::env::var("SHAPEGRAD_PROGRAMS").map_or(4000, |text| text.parse().unwrap());
    set_policy(Policy::Panic);
    // This is the only test of its process, so no other's message is hidden.
    let hook = panic::take_hook();
    panic::set_hook(Box::new(|_| {}));

    // The report of each run that failed, by the first words of its first fault.
    let mut failures: BTreeMap<String, Vec<String>> = BTreeMap::new();
    let (mut loud, mut checked) = (0, 0);
    for seed in 0..programs {
        // Each seed is run with care, and then without.
        for forgetfulness in [0.0, [0.03, 0.1, 0.3][seed as usize % 3]] {
            let mut program = Program::new(seed, forgetfulness);
            match common::attempt(|| program.run()) {
                Err(word) if forgetfulness == 0.0 => program.faults.push(word),
                Err(_) => loud += 1,
                Ok(()) => {}
            }
            checked += program.gradients_checked as u64;
            if let Some(first) = program.faults.first() {
                let kind = first.split(':').next().unwrap_or(first).to_string();
                let (log, faults) = (program.log.join("\n"), program.faults.join("\n"));
                let report = format!("seed {seed}, forgetting {forgetfulness}:\n{log}\n{faults}");
                failures.entry(kind).or_default().push(report);
            }
        }
    }
    panic::set_hook(hook);

    println!("{programs} programs, each twice: {loud} were loud; {checked} gradients checked");
    for (kind, reports) in &failures {
        let shortest = reports.iter().min_by_key(|report| report.len()).unwrap();
        println!("\n{} runs failed with `{kind}`. The shortest is {shortest}", reports.len());
    }
    assert!(failures.is_empty());
    // The search must meet slips, and must get past them often enough to check much.
    assert!(loud > programs / 10 && loud < programs * 9 / 10 && checked > 10 * programs);
}
