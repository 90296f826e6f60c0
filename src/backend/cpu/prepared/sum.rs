//! A small reduction of `f32` or `f64` that takes one pass.

use super::ports::{OVERLAP, Port, Verdict, WRONG_RESULT, require};
use crate::backend::buffers::{Buffers, Prepared};
use crate::backend::cpu::reduce::{self, Pass};
use crate::backend::cpu::simd::Lane;
use crate::element::DType;
use crate::error::Result;
use crate::kernel::{Call, DynamicArguments, Reduction};
use crate::shape::Axes;
use std::slice::{from_raw_parts, from_raw_parts_mut};

pub struct Fold {
    reduction: Reduction,
    dtype: DType,
    pass: Pass,
    x: Port,
    y: Port,
}

impl Fold {
    pub fn new(call: &Call<'_>, reduction: Reduction, axes: Axes) -> Verdict<Self> {
        let (x, y) = (call.input(0), &call.outputs[0]);
        let fits = y.layout.dims == x.layout.dims.reduced(axes) && y.dtype == x.dtype;
        require(fits && y.layout.is_packed(), WRONG_RESULT)?;
        require(x.buffer != y.buffer, OVERLAP)?;
        let pass = reduce::only_pass(&x.layout, axes).ok_or("it takes several passes")?;
        Ok(Self { reduction, dtype: x.dtype, pass, x: Port::of(x)?, y: Port::of(y)? })
    }

    fn fold<T: Lane>(&self, buffers: &mut Buffers) {
        // SAFETY: both regions are packed `T`s, inside two different buffers.
        let (y, x) = unsafe {
            let y = from_raw_parts_mut(self.y.for_writing::<T>(buffers), self.y.len::<T>());
            (y, from_raw_parts(self.x.for_reading(buffers), self.x.len::<T>()))
        };
        self.pass.fold_here(self.reduction, x, y);
    }
}

impl Prepared for Fold {
    fn run(&self, buffers: &mut Buffers, _: &DynamicArguments) -> Result<()> {
        match self.dtype {
            DType::F64 => self.fold::<f64>(buffers),
            _ => self.fold::<f32>(buffers),
        }
        Ok(())
    }
}
