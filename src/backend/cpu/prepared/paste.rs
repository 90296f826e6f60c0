//! Small strided copies: transpositions, concatenations, paddings and writes.

use super::ports::{OVERLAP, Port, Verdict, WRONG_RESULT, require};
use crate::backend::buffers::{Buffers, Prepared};
use crate::backend::cpu::copy::Transfer;
use crate::backend::cpu::gemm::{self, Matrix, MatrixMut};
use crate::backend::cpu::simd::Lane;
use crate::element::{DType, Scalar};
use crate::error::Result;
use crate::kernel::{Argument, Call, DynamicArguments, Op, Region};
use crate::shape::{Dims, Layout};
use std::slice::{from_raw_parts, from_raw_parts_mut};

/// Whether a copy takes an `f32` or `f64` matrix from columns to rows.
pub fn is_transposition(call: &Call<'_>) -> bool {
    let (x, y) = (call.input(0), &call.outputs[0]);
    matches!([x.dtype, y.dtype], [DType::F32, DType::F32] | [DType::F64, DType::F64])
        && matches!(x.layout.strides[..], [1, _])
        && y.layout.is_contiguous()
}

pub struct Transposition {
    x: Port,
    y: Port,
    dtype: DType,
    rows: usize,
    columns: usize,
    column_stride: usize,
}

impl Transposition {
    pub fn new(call: &Call<'_>) -> Verdict<Self> {
        let (x, y) = (call.input(0), &call.outputs[0]);
        require(x.layout.dims == y.layout.dims, WRONG_RESULT)?;
        require(x.buffer != y.buffer, OVERLAP)?;
        let Layout { dims, strides, .. } = x.layout;
        Ok(Self {
            x: Port::of(x)?,
            y: Port::of(y)?,
            dtype: x.dtype,
            rows: dims[0],
            columns: dims[1],
            column_stride: strides[1],
        })
    }

    /// `T` is the type of both matrices.
    fn transpose<T: Lane>(&self, buffers: &mut Buffers) {
        // SAFETY: both matrices have these sizes, inside two different buffers.
        unsafe {
            let y = from_raw_parts_mut(self.y.for_writing::<T>(buffers), self.y.len::<T>());
            let x = from_raw_parts(self.x.for_reading(buffers), self.x.len::<T>());
            let x = Matrix::strided(x, 1, self.column_stride);
            gemm::transpose(x, MatrixMut::new(y, self.columns), self.rows, self.columns);
        }
    }
}

impl Prepared for Transposition {
    fn run(&self, buffers: &mut Buffers, _: &DynamicArguments) -> Result<()> {
        match self.dtype {
            DType::F64 => self.transpose::<f64>(buffers),
            _ => self.transpose::<f32>(buffers),
        }
        Ok(())
    }
}

enum Source {
    Port(Port),
    Number(Scalar),
}

/// A copy into a part of the result.
struct Paste {
    source: Source,
    target: Port,
    transfer: Transfer,
    count: usize,
}

pub struct Pastes(Vec<Paste>);

impl Pastes {
    pub fn new(call: &Call<'_>) -> Verdict<Self> {
        let y = &call.outputs[0];
        let paste = |source: &Argument, layout: Layout| {
            let (source, from, dtype) = match source {
                Argument::Region(x) => {
                    require(x.buffer != y.buffer, OVERLAP)?;
                    require(x.layout.dims == layout.dims, WRONG_RESULT)?;
                    (Source::Port(Port::of(x)?), x.layout, x.dtype)
                }
                Argument::Scalar(value) => {
                    (Source::Number(*value), Layout::contiguous(Dims::default()), value.dtype())
                }
            };
            let transfer = Transfer::new(&from, dtype, &layout, y.dtype);
            let target = Port::of(&Region { layout, ..*y })?;
            Ok(Paste { source, target, transfer, count: layout.dims.count() })
        };
        let part = |axis: usize, [start, step]: [usize; 2], x: &Region| {
            require(axis < y.layout.dims.len(), WRONG_RESULT)?;
            Ok(y.layout.sliced(axis, start, x.layout.dims[axis], step))
        };
        let pastes: Verdict<_> = match *call.op {
            Op::Write { region } => [paste(&call.inputs[1], region)].into_iter().collect(),
            Op::Pad { axis, start, step, .. } => {
                let inside = part(axis, [start, step], call.input(0))?;
                [paste(&call.inputs[1], y.layout), paste(&call.inputs[0], inside)]
                    .into_iter()
                    .collect()
            }
            Op::Concat { axis } => {
                let mut end = 0;
                let next = |n: usize| {
                    let layout = part(axis, [end, 1], call.input(n))?;
                    end += layout.dims[axis];
                    paste(&call.inputs[n], layout)
                };
                (0..call.inputs.len()).map(next).collect()
            }
            _ => Err("it is no copy"),
        };
        pastes.map(Self)
    }
}

impl Prepared for Pastes {
    fn run(&self, buffers: &mut Buffers, _: &DynamicArguments) -> Result<()> {
        for Paste { source, target, transfer, count } in &self.0 {
            let target = target.for_writing(buffers);
            let source = match source {
                Source::Port(port) => port.for_reading(buffers),
                Source::Number(Scalar::Float(value)) => std::ptr::from_ref(value).cast(),
                Source::Number(Scalar::Int(value)) => std::ptr::from_ref(value).cast(),
            };
            // SAFETY: the ports span the transfer's two layouts, in two different buffers.
            unsafe { transfer.run(0..*count, source, target) };
        }
        Ok(())
    }
}
