//! The allocator and the page-locked buffers of uploads.

use crate::common::child::{assert_passed, only};
use crate::device;
use shapegrad::prelude::*;
use std::{env, thread};

/// `count` numbers from `low` up to `high`.
pub fn draws(count: usize, low: f64, high: f64) -> Vec<usize> {
    let uniform = Distribution::Uniform { low, high };
    let drawn = Cpu::seeded(1).sample_shaped::<_, i64>((count,), uniform).unwrap();
    drawn.to_vec().into_iter().map(|n| n as usize).collect()
}

#[test]
#[ignore = "needs a GPU"]
fn blocks_never_overlap_and_join_up_again() -> Result<(), Error> {
    // The counts are of the whole process, and exact blocks are never split.
    if env::var_os("SHAPEGRAD_EXACT_MEMORY").is_none_or(|on| on != "0") {
        let mut alone = only(thread::current().name().unwrap(), None);
        assert_passed(alone.env("SHAPEGRAD_EXACT_MEMORY", "0").output()?);
        return Ok(());
    }
    let dev = device();
    let before = dev.memory_use();
    let mut slots = vec![None; 12];
    let lengths = draws(150, 0.0, 300_000.0);
    for (n, (length, slot)) in lengths.into_iter().zip(draws(150, 0.0, 12.0)).enumerate() {
        let values = vec![n as i64; length >> (n % 3 * 4)];
        let tensor = dev.tensor_from_slice(&values, (values.len(),))?;
        if let Some((old, values)) = slots[slot].replace((tensor, values)) {
            assert!(old.to_vec() == values, "a tensor had changed by turn {n}");
        }
        if n % 50 == 49 {
            dev.release_memory()?;
        }
    }
    drop(slots);
    dev.release_memory()?;
    let after = dev.memory_use();
    assert_eq!((after.live, after.reserved), (before.live, before.reserved));
    assert!(after.segments - before.segments < 40, "{after:?}");
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn an_upload_leaves_the_buffer_of_an_unfinished_one_alone() -> Result<(), Error> {
    let dev = device();
    for round in 0..3 {
        let values = [0, 1, 2, 3].map(|n| vec![4 * round + n; 20_000]);
        let sent =
            values.each_ref().map(|values| dev.tensor_from_slice::<_, i64>(values, (20_000,)));
        for (tensor, values) in sent.into_iter().zip(values) {
            assert!(tensor?.to_vec() == values);
        }
    }
    Ok(())
}
