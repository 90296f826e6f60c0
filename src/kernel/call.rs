//! A kernel call whose operands are known by their places in numbered buffers, so that it can be
//! prepared once and run many times.

use super::op::Op;
use super::operand::Operand;
use super::update::Coefficients;
use crate::array::{Array, Memory, Place};
use crate::element::{DType, Scalar, random::Key};
use crate::error::Result;
use crate::shape::Layout;
use std::sync::Arc;

/// The most calls in a chain, and the most regions that those read from outside or write.
pub const MOST_LINKS: usize = 48;
pub const MOST_PORTS: usize = 64;

/// An array-to-be: some elements of a buffer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Region {
    pub buffer: usize,
    /// Its offset counts from the buffer's first element.
    pub layout: Layout,
    pub dtype: DType,
    pub place: Place,
    /// Whether it passes from one link of a chain to others, and is never stored whole. `buffer`
    /// then only names it.
    pub is_temporary: bool,
    /// Whether its array [is a weight](Array::is_weight) in each run.
    pub is_weight: bool,
}

impl Region {
    /// An ordinary region, which is stored whole.
    pub fn new(buffer: usize, layout: Layout, dtype: DType, place: Place) -> Self {
        Self { buffer, layout, dtype, place, is_temporary: false, is_weight: false }
    }

    pub fn count(&self) -> usize {
        self.layout.dims.count()
    }

    /// Whether both are the same elements, whatever the strides of their axes of size 1.
    pub fn is_same(&self, other: &Region) -> bool {
        (self.buffer, self.dtype, self.place) == (other.buffer, other.dtype, other.place)
            && self.layout.offset == other.layout.offset
            && self.layout.steps_like(&other.layout)
    }
}

#[derive(Clone, Copy, Debug)]
#[allow(clippy::large_enum_variant)] // nearly all are regions
pub enum Argument {
    Region(Region),
    Scalar(Scalar),
}

impl Argument {
    pub fn region(&self) -> Option<&Region> {
        if let Self::Region(region) = self { Some(region) } else { None }
    }
}

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub op: &'a Op,
    pub inputs: &'a [Argument],
    /// The op's results, or else its targets as they are afterwards.
    pub outputs: &'a [Region],
    /// Where its key, or its first coefficients, stand among the [`DynamicArguments`].
    pub dynamic: usize,
}

/// Memory that no backend can look inside, for an array of which only the form matters.
struct Phantom;

impl Memory for Phantom {
    fn size(&self) -> usize {
        usize::MAX
    }
}

impl Call<'_> {
    /// Holds the inputs to the op's contract.
    pub fn check(&self, place: Place) -> Result<()> {
        let phantom = |x: &Region| Array::new(Arc::new(Phantom), x.layout, x.dtype, x.place);
        let mut arrays: Vec<_> =
            self.inputs.iter().filter_map(Argument::region).map(phantom).collect();
        let mut arrays = arrays.iter_mut();
        let operand = |input: &Argument| match input {
            Argument::Scalar(value) => Operand::Scalar(*value),
            Argument::Region(_) => Operand::Target(arrays.next().expect("one for each region")),
        };
        self.op.check(place, &self.inputs.iter().map(operand).collect::<Vec<_>>())
    }

    /// The input at `position`, which the op's contract says is an array.
    pub fn input(&self, position: usize) -> &Region {
        self.inputs[position].region().expect("the contract asks for an array")
    }

    /// The packed layout whose positions a link of a chain runs over.
    pub fn space(&self) -> &Layout {
        match self.op {
            Op::Reduce { .. } => &self.input(0).layout,
            _ => &self.outputs[0].layout,
        }
    }
}

/// What a backend can do with a call that it knows in advance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// Nothing special: it goes through the door each time.
    Plain,
    /// It is prepared by itself.
    Alone,
    /// It can be a *link* of a *chain*: calls over equally many positions, which run together on one
    /// block of positions at a time, while that is in cache.
    Link,
    /// It can be the first call of a chain, which is then its epilogue.
    Head,
}

/// The settings that differ from one run of a recorded step to the next.
#[derive(Clone, Debug, Default)]
pub struct DynamicArguments {
    /// One for each draw.
    pub keys: Vec<Key>,
    /// One for each tensor of each update.
    pub coefficients: Vec<Coefficients<f64>>,
    pub numbers: Vec<f64>,
}
