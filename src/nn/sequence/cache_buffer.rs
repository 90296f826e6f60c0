//! The growing store of an attention layer's past keys or values.

use crate::array::Array;
use crate::autodiff::{Record, Save, Var};
use crate::error::{Error, Result};
use crate::graph::hooks;
use crate::ops::checks::same_device;
use crate::ops::index::index_select;
use crate::shape::{Dims, Layout};

/// `[batch, groups, positions, depth]` values in a buffer that has room for more positions.
#[derive(Clone)]
pub struct CacheBuffer {
    values: Var,
    capacity: usize,
}

impl CacheBuffer {
    const AXIS: usize = 2;

    /// No positions yet, and otherwise like `new`.
    pub fn before(new: &Var) -> Self {
        Self { values: new.full_like(new.dims().with(Self::AXIS, 0), 0), capacity: 0 }
    }

    pub fn values(&self) -> &Var {
        &self.values
    }

    pub fn len(&self) -> usize {
        self.values.dims()[Self::AXIS]
    }

    pub fn detach(&mut self) {
        self.values = self.values.detach();
    }

    pub fn truncate(&mut self, len: usize) {
        self.values = self.values.clone().slice(Self::AXIS, 0, len.min(self.len()), 1);
    }

    /// The sequences at the indices `parents`. It has no room to spare.
    pub fn reordered(&self, parents: &Var) -> Result<Self> {
        Ok(Self { values: index_select(self.values.clone(), parents.clone(), 0)?, capacity: 0 })
    }

    /// Does all that can fail in appending `new`, and changes no value. Afterwards the buffer has
    /// room for it, and no other owner.
    pub fn make_room(&mut self, new: &Var) -> Result<()> {
        let old = *self.values.dims();
        let dtype = self.values.dtype();
        same_device("the key-value cache", &self.values, new)?;
        if dtype != new.dtype() {
            let message = format!("a key-value cache of {dtype} is given {}", new.dtype());
            return Err(Error::Type(message));
        }
        if old.with(Self::AXIS, 0) != new.dims().with(Self::AXIS, 0) {
            return Err(Error::mismatch("the key-value cache", &old, new.dims()));
        }
        self.values
            .clone()
            .traced_if(new.is_traced(), "the key-value cache", "what it holds")
            .publish()?;
        let len = self.len() + new.dims()[Self::AXIS];
        let lacks_room = len > self.capacity || !self.values.array().is_unique();
        if lacks_room && !hooks::is_exporting() {
            // A tape keeps each step's buffer, so spare room would be wasted.
            let capacity = if new.is_traced() { len } else { len.next_power_of_two() };
            let layout = Layout::contiguous(Dims::checked(&old.with(Self::AXIS, capacity))?);
            let mut buffer = Array::empty(new.array().place(), layout, dtype)?;
            let region = Layout { dims: old, ..layout };
            buffer.write(region, self.values.array());
            let record = Record::of("move", [&self.values], Save::Nothing);
            self.values = record.finish(buffer.view(region), |_, dy| [Some(dy)]);
            self.capacity = capacity;
        }
        Ok(())
    }

    /// Writes `new` in place, after `make_room`. The result is traced only if `new` is.
    pub fn append(self, new: Var) -> Self {
        let old = if new.is_traced() { self.values } else { self.values.split_tape().0 };
        if hooks::is_exporting() {
            let is_first = old.dims()[Self::AXIS] == 0;
            let values = if is_first { new } else { Var::concat(vec![old, new], Self::AXIS) };
            return Self { values, capacity: 0 };
        }
        let record = Record::of("append", [&old, &new], Save::Nothing);
        let sizes = [&old, &new].map(|part| part.dims()[Self::AXIS]);
        let mut buffer = old.into_array();
        let whole = Layout::contiguous(buffer.dims().with(Self::AXIS, self.capacity));
        let region = whole.sliced(Self::AXIS, sizes[0], sizes[1], 1);
        buffer.write(region, new.array());
        let values = buffer.view(whole.sliced(Self::AXIS, 0, sizes[0] + sizes[1], 1));
        let backward =
            move |dy: Var| Vec::from_iter(dy.split(Self::AXIS, &sizes).into_iter().map(Some));
        Self { values: record.finish(values, move |_, dy| backward(dy)), capacity: self.capacity }
    }
}
