//! Models as plain data: one traversal, one forward pass, and the containers that compose them.

mod backward;
mod build;
mod containers;
mod convert;
mod declare;
mod duplicate;
mod forward;
mod maps;
mod mode;
mod params;
mod rewrite;
mod role;
mod substitute;
mod successors;
mod tuples;
mod vector;
mod visitor;
mod weights;

pub use build::{Build, Builder};
pub use convert::{Convert, Converter, Mapping, ToDevice, ToElement};
pub use duplicate::Duplicate;
pub use forward::{Forward, Module};
pub use mode::Mode;
pub use params::{Kind, ParamInfo, Params};
pub use role::{AsConstant, AsModel, Differentiable};
pub use visitor::{State, Visitor, VisitorMut};
pub use weights::Weights;

pub(crate) use duplicate::start_afresh;
pub(crate) use params::{trainable_ids, trainables};
pub(crate) use rewrite::{map_tensors, none_picked};
pub(crate) use substitute::with_substitutes;
pub(crate) use vector::{set_vector, to_vector};
pub(crate) use visitor::{
    Entry, Paths, Slot, entries, entries_and_lenders, entries_mut, tensors_mut,
};
