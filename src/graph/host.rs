//! What a step does on the host, which each replay must do again.

use crate::array::Array;
use crate::element::{Generator, Scalar, random::Key};
use crate::error::Result;
use crate::kernel::DynamicArguments;
use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

/// A number that a step reads or changes, such as a count of updates or a rate.
#[derive(Clone, Copy)]
pub struct Counter {
    /// Tells which of the state's numbers it is, if it is one.
    pub address: usize,
    pub value: Scalar,
}

impl Counter {
    pub fn at<T: ?Sized>(number: &T, value: impl Into<Scalar>) -> Self {
        Self { address: std::ptr::from_ref(number).addr(), value: value.into() }
    }
}

/// Where a replay finds a number.
#[derive(Clone, Copy)]
pub enum NumberSource {
    /// At this position among the state's numbers.
    State(usize),
    /// It belongs to something that the step made itself, so it is the same each time.
    Fixed(Scalar),
}

/// Changes some numbers, and appends the dynamic arguments that follow from them.
pub type Advance = Arc<dyn Fn(&mut [Scalar], &mut DynamicArguments) -> Result<()> + Send + Sync>;

#[derive(Clone)]
pub enum Change {
    /// The step's own code assigned this to the one number.
    Set(Scalar),
    Advance(Advance),
}

#[derive(Clone)]
pub struct Effect {
    pub numbers: Vec<NumberSource>,
    pub change: Change,
    /// How many nodes came before it.
    pub position: usize,
}

impl Effect {
    /// `values` is room to work in.
    pub fn apply(
        &self,
        state: &mut [Scalar],
        dynamic: &mut DynamicArguments,
        values: &mut Vec<Scalar>,
    ) -> Result<()> {
        values.clear();
        values.extend(self.numbers.iter().map(|&source| match source {
            NumberSource::State(position) => state[position],
            NumberSource::Fixed(value) => value,
        }));
        match &self.change {
            Change::Set(value) => values[0] = *value,
            Change::Advance(advance) => advance(values, dynamic)?,
        }
        for (source, &value) in self.numbers.iter().zip(&*values) {
            if let NumberSource::State(position) = *source {
                state[position] = value;
            }
        }
        Ok(())
    }

    /// Whether they do the same, as far as that can be seen.
    pub fn is_same(&self, other: &Self) -> bool {
        let same_source = |(a, b): (&NumberSource, &NumberSource)| match (*a, *b) {
            (NumberSource::State(a), NumberSource::State(b)) => a == b,
            (NumberSource::Fixed(a), NumberSource::Fixed(b)) => a.is_same(b),
            _ => false,
        };
        self.numbers.len() == other.numbers.len()
            && self.numbers.iter().zip(&other.numbers).all(same_source)
            && match (&self.change, &other.change) {
                (Change::Set(a), Change::Set(b)) => a.is_same(*b),
                (a, b) => matches!((a, b), (Change::Advance(_), Change::Advance(_))),
            }
    }
}

/// Whose random numbers a draw takes.
#[derive(Clone)]
pub enum Stream {
    /// Those of the device of the step's input with this number.
    Input(usize),
    /// With the key that it gave in the recording.
    Fixed(Generator, Key),
    /// The step seeds a device afresh in each run, so it always gets this key.
    Reseeded(Key),
}

impl Stream {
    pub fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Input(a), Self::Input(b)) => a == b,
            (Self::Fixed(a, first), Self::Fixed(b, second)) => a.is_same(b) || first == second,
            _ => false,
        }
    }
}

/// A function that borrows from the state, such as a user's update rule. It takes something of its
/// caller's choice, some dynamic numbers, and arrays.
pub type Lent<'a> = Box<dyn Fn(&dyn Any, &[f64], Vec<Array>) -> Result<Vec<Array>> + 'a>;

/// Takes its share of the dynamic numbers, its inputs, and the functions that the state lends.
pub type Function =
    Arc<dyn Fn(&[f64], Vec<Array>, &[Lent<'_>]) -> Result<Vec<Array>> + Send + Sync>;

/// Host code that runs in the midst of a replay.
#[derive(Clone)]
pub struct Callback {
    pub name: &'static str,
    pub function: Function,
    /// Its share of the dynamic numbers.
    pub numbers: Range<usize>,
    /// Its share of the draws.
    pub draws: Range<usize>,
}

impl PartialEq for Callback {
    fn eq(&self, other: &Self) -> bool {
        (self.name, &self.numbers, &self.draws) == (other.name, &other.numbers, &other.draws)
    }
}
