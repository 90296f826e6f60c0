//! Removes the tasks whose results nothing needs.

use crate::graph::program::Program;
use crate::graph::recorded::Action;

pub fn remove(program: &mut Program) {
    let mut needed = vec![false; program.storages.len()];
    program.outputs.iter().for_each(|region| needed[region.buffer] = true);
    let mut keep = vec![false; program.tasks.len()];
    for (task, keep) in program.tasks.iter().zip(&mut keep).rev() {
        *keep = matches!(task.action, Action::Callback(_))
            || task.outputs.iter().any(|region| needed[region.buffer]);
        if *keep {
            task.reads().for_each(|region| needed[region.buffer] = true);
        }
    }
    let mut keep = keep.into_iter();
    program.tasks.retain(|_| keep.next() == Some(true));
    for (storage, _) in program.storages.iter_mut().zip(needed).filter(|(_, needed)| !needed) {
        storage.constant = None;
    }
}
