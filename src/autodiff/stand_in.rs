//! Values that are computed, and then take a parameter's place in a model; and the way back, from a
//! parameter to a plain value.
//!
//! A model's tensors are untraced by their types. So a stand-in is untraced too, and acts as a
//! parameter does: a traced op records an edge to it, and the result of any other is off the tape.

use super::graph::Edge;
use super::lineage::{Lineage, Parent};
use super::origin::{Cause, Cut, Origin};
use super::var::Var;
use crate::error::Result;

impl Var {
    /// This value, traced if it is a parameter, so that what is computed from it can be a stand-in.
    pub fn traced_if_parameter(&self, op: &str) -> Self {
        self.clone().traced_if(self.is_parameter(), op, "a parameter")
    }

    /// This result of an op, ready to be put in a model. If it is traced, it keeps its tape alive.
    pub fn into_stand_in(mut self) -> Result<Self> {
        self.publish()?;
        if let Origin::Traced(edge) = &self.origin {
            let Edge::Node(id, link) = edge else { unreachable!("a traced result has a node") };
            let mut cut = Cut::here(Cause::Parameter);
            cut.way_back = Some((*id, link.clone()));
            self.origin = Origin::OffTape(cut);
        }
        Ok(self)
    }

    /// The values of a model's tensor, untraced. Those of a trainable one are data that descends from
    /// it: they can be traced, and if they join its tape, to ask for its gradient is a warning.
    pub fn snapshot(&self) -> Self {
        let origin = match self.is_trainable() {
            true => {
                let parent = Parent { tensor: self.tensor_ref(), lineage: Lineage::default() };
                Origin::Data(Lineage::of([parent]))
            }
            false => Origin::untraced([self]),
        };
        Self::new(self.array.clone(), None, origin)
    }
}
