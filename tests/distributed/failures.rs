//! A rank that dies ends the job, and the last checkpoint resumes.

use crate::launch::{ARGUMENT, as_rank, launch, signal};
use crate::training::{assert_same_bits, data, train};
use shapegrad::prelude::*;
use std::{fs, path::Path};

/// Twelve steps with a checkpoint after every third. Rank 1 meets `fate` after the seventh.
fn job(group: &ProcessGroup, argument: &str) -> Result<(), Error> {
    let (fate, path) = argument.split_once(' ').unwrap();
    let dev = Cpu::seeded(3);
    let model: (Linear<6, 16>, Dropout<25>, Linear<16, 2>) = dev.build();
    let adam = Adam::new(&model, AdamConfig::default());
    let batches = Batches::new(data(), 24 / group.size())?.shuffled(5);
    let mut run = (model, adam, batches.shard(group.rank(), group.size())?, dev.clone());
    if group.rank() == 0 && Path::new(path).exists() {
        run.load(path)?;
    }
    group.synchronize(&dev, &mut run)?;
    println!("starting at step {}", run.2.steps_done());
    for step in run.2.steps_done() + 1..=12 {
        train(Some(group), (&mut run.0, &mut run.1, &mut run.2), 1)?;
        if step % 3 == 0 && group.rank() == 0 {
            run.save(path)?;
        }
        match fate {
            _ if (step, group.rank()) != (7, 1) => {}
            "panics" => panic!("rank 1 gives up"),
            "errs" => return Err("rank 1 gives up".into()),
            "dies" => signal("KILL", std::process::id()),
            _ => {}
        }
    }
    assert_same_bits(group, &(&run.0, &run.1, &run.2));
    Ok(())
}

#[test]
fn a_failed_rank_ends_the_job_and_the_checkpoint_resumes() {
    if as_rank(job) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str| folder.path().join(name);
    let run = |ranks, fate: &str, name| launch(ranks, &format!("{fate} {}", file(name).display()));
    let resume = |ranks, name| {
        let outcome = run(ranks, "lives", name);
        assert_eq!(outcome.output.matches("starting at step 6").count(), ranks);
        outcome.passes();
    };
    run(2, "lives", "unbroken").passes();
    run(2, "panics", "panicked").fails_with("rank 1 gives up");
    run(2, "errs", "erred").fails_with("average_gradients: rank 1 has left the group");
    run(2, "dies", "killed").fails_with("signal 9");
    for name in ["killed", "panicked"] {
        resume(2, name);
        assert!(fs::read(file(name)).unwrap() == fs::read(file("unbroken")).unwrap(), "{name}");
    }
    resume(3, "erred");
}

/// The failing rank is slow between dropping its group and reporting, so it would lose any race.
#[test]
fn the_cause_of_a_failure_is_printed_however_the_others_end() {
    struct Slow;
    impl Drop for Slow {
        fn drop(&mut self) {
            std::thread::sleep(std::time::Duration::from_millis(500));
        }
    }
    if let Ok(others) = std::env::var(ARGUMENT) {
        let main = || -> Result<(), Error> {
            let mut _slow = None;
            let group = ProcessGroup::init()?;
            if group.rank() == 0 {
                _slow = Some(Slow);
                return Err("the disk is full".into());
            }
            match group.barrier() {
                Err(_) if others == "exit" => std::process::exit(1),
                Err(error) if others == "unwrap" => panic!("{error}"),
                outcome => outcome,
            }
        };
        return main().unwrap();
    }
    for others in ["?", "unwrap", "exit"] {
        launch(3, others).fails_with("the disk is full");
    }
}
