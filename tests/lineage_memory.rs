//! What untraced ops remember. All tests of a process share the buffer pool, so this has only one.

mod common;

use common::memory::{Counting, peak};
use shapegrad::prelude::*;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn an_untraced_loop_takes_no_more_memory_for_running_longer() {
    let peak_of = |steps: usize| {
        let dev = Cpu::default();
        let (mut force, mut position) = (dev.tensor(0.0f64), dev.tensor(0.0f64));
        let ((), bytes) = peak(|| {
            for _ in 0..steps {
                force.set([], 1.0);
                position = &position + &force * dev.tensor(2.0);
            }
        });
        assert_eq!(position.item(), 2.0 * steps as f64);
        bytes
    };
    let (short, long) = (peak_of(1000), peak_of(100_000));
    assert!(long <= short, "{short} bytes for 1,000 steps, and {long} for 100,000");
}
