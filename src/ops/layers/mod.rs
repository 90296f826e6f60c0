//! The ops behind the layers and losses.

pub mod attention;
pub mod conv;
pub mod dropout;
pub mod loss;
mod mix;
pub mod norm;
pub mod past;
pub mod pool;
pub mod recurrent;
pub mod resize;
pub mod rotary;

use crate::error::{Error, Result};

/// Refuses `channels` that do not divide into `groups`.
pub fn check_groups(op: &str, channels: usize, groups: usize) -> Result<()> {
    match groups > 0 && channels.is_multiple_of(groups) {
        true => Ok(()),
        false => Err(Error::Shape(format!(
            "{op}: {channels} channels do not divide into {groups} groups"
        ))),
    }
}
