//! Models as plain data: one traversal, one forward pass, and the containers that compose them.

mod backward;
mod build;
mod containers;
mod convert;
mod declare;
mod duplicate;
mod forward;
mod mode;
mod params;
mod role;
mod successors;
mod tuples;
mod visitor;

pub use build::{Build, Builder};
pub use convert::{Convert, Converter, Mapping, ToDevice, ToElement};
pub use duplicate::Duplicate;
pub use forward::{Forward, Module};
pub use mode::Mode;
pub use params::{Kind, ParamInfo, Params};
pub use role::{AsConstant, AsModel, Differentiable};
pub use visitor::{State, Visitor, VisitorMut};

pub(crate) use duplicate::start_afresh;
pub(crate) use params::{trainable_ids, trainables};
pub(crate) use visitor::{
    Entry, Paths, Slot, entries, entries_and_lenders, entries_mut, tensors_mut,
};
