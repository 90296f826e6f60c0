//! The passes, in the order in which they run. None changes a bit of any result: a value keeps the
//! layout that it was recorded with, and is rounded where it was.

mod buffers;
mod chains;
mod constants;
mod dead;
mod layouts;
mod repeats;
mod updates;

pub use buffers::{Allotment, Group};

use super::program::Program;
use crate::error::Result;

/// The inputs before `kept` are the caller's to keep, whatever becomes of the run.
pub fn run(mut program: Program, kept: usize) -> Result<Allotment> {
    layouts::simplify(&mut program);
    dead::remove(&mut program);
    constants::fold(&mut program)?;
    repeats::remove(&mut program);
    dead::remove(&mut program);
    updates::split(&mut program);
    updates::protect_targets(&mut program);
    updates::hoist(&mut program);
    let groups = chains::fuse(&mut program);
    Ok(buffers::allot(program, groups, kept))
}
