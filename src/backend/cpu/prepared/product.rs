//! A matrix product of `f32` or `f64`, with a chain as its epilogue.

use super::address::{Bases, FIRST_BUFFER};
use super::chain::Links;
use super::ports::{OVERLAP, Port, Verdict, WRONG_RESULT, require};
use crate::backend::buffers::{Buffers, Prepared};
use crate::backend::cpu::gemm::{Epilogue, Finish, Matrix, MatrixMut, Product, cost};
use crate::backend::cpu::matmul;
use crate::backend::cpu::simd::Lane;
use crate::backend::cpu::weights::PackedMatrix;
use crate::element::DType;
use crate::error::Result;
use crate::kernel::{Argument, Call, DynamicArguments, Region};
use std::ops::Range;
use std::slice::{from_raw_parts, from_raw_parts_mut};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

#[derive(Clone, Copy)]
struct Factor {
    port: Port,
    row_stride: usize,
    column_stride: usize,
}

impl Factor {
    fn of(x: &Region) -> Verdict<Self> {
        let strides = x.layout.strides;
        Ok(Self { port: Port::of(x)?, row_stride: strides[0], column_stride: strides[1] })
    }

    /// # Safety
    /// Nothing writes the buffer while the matrix is in use.
    #[inline]
    unsafe fn matrix<'a, T>(&self, buffers: &Buffers) -> Matrix<'a, T> {
        // SAFETY: the port is inside its buffer, and the caller's promise.
        let values =
            unsafe { from_raw_parts(self.port.for_reading(buffers), self.port.len::<T>()) };
        Matrix::strided(values, self.row_stride, self.column_stride)
    }
}

enum Right {
    Plain {
        b: Factor,
        takes_dots: bool,
    },
    /// A weight, whose packed form the first run asks for.
    Weight(Box<Region>, OnceLock<Arc<PackedMatrix>>),
}

pub struct Head {
    m: usize,
    k: usize,
    n: usize,
    dtype: DType,
    a: Factor,
    b: Right,
    bias: Option<Port>,
    c: Port,
    links: Option<Links>,
}

impl Head {
    pub fn new(call: &Call<'_>, links: &[Call<'_>]) -> Verdict<Self> {
        let (a, b, c) = (call.input(0), call.input(1), &call.outputs[0]);
        let (m, k, n) = (a.layout.dims[0], a.layout.dims[1], b.layout.dims[1]);
        require(
            c.layout.dims[..] == [m, n] && c.layout.is_contiguous() && c.dtype == a.dtype,
            WRONG_RESULT,
        )?;
        let written =
            || links.iter().flat_map(|link| link.outputs).filter(|y| !y.is_temporary).chain([c]);
        let mut operands = call.inputs.iter().filter_map(Argument::region);
        require(operands.all(|x| written().all(|y| y.buffer != x.buffer)), OVERLAP)?;
        Ok(Self {
            m,
            k,
            n,
            dtype: c.dtype,
            a: Factor::of(a)?,
            b: match b.is_weight {
                true => Right::Weight(Box::new(*b), OnceLock::new()),
                false => Right::Plain {
                    b: Factor::of(b)?,
                    takes_dots: matmul::takes_dots(&a.layout, &b.layout),
                },
            },
            bias: call.inputs.get(2).and_then(Argument::region).map(Port::of).transpose()?,
            c: Port::of(c)?,
            links: (!links.is_empty()).then(|| Links::after(c, links)).transpose()?,
        })
    }

    /// `a`, the bias and `c`.
    ///
    /// # Safety
    /// They are of `T`, and are used only while the buffers stay where they are.
    #[inline]
    unsafe fn operands<'a, T>(
        &self,
        buffers: &mut Buffers,
    ) -> (Matrix<'a, T>, Option<&'a [T]>, MatrixMut<'a, T>) {
        let Self { m, n, .. } = *self;
        let c = self.c.for_writing(buffers);
        // SAFETY: the ports are inside their buffers, and nothing here writes the operands'.
        unsafe {
            let bias = self.bias.map(|bias| from_raw_parts(bias.for_reading(buffers), n));
            (self.a.matrix(buffers), bias, MatrixMut::new(from_raw_parts_mut(c, m * n), n))
        }
    }

    /// `T` is the product's type.
    fn run_plain<T: Lane>(
        &self,
        b: &Factor,
        takes_dots: bool,
        buffers: &mut Buffers,
        dynamic: &DynamicArguments,
    ) -> Result<()> {
        let Self { m, k, n, .. } = *self;
        // SAFETY: the buffers stay until the product is done, and nothing here writes that of `b`.
        let ((a, bias, c), b) = unsafe { (self.operands::<T>(buffers), b.matrix(buffers)) };
        let product = Product { m, k, n, a, b, c, epilogue: Epilogue::with(bias) };
        // SAFETY: the matrices have these sizes, every buffer has slack, and `c` is this call's.
        let multiply =
            |finish: Finish<'_>| unsafe { matmul::multiply(product, takes_dots, finish) };
        self.run_with_links(&multiply, c.as_mut_ptr().cast(), buffers, dynamic)
    }

    /// `multiply` writes the product at `c`.
    fn run_with_links(
        &self,
        multiply: &dyn Fn(Finish<'_>),
        c: *mut u8,
        buffers: &mut Buffers,
        dynamic: &DynamicArguments,
    ) -> Result<()> {
        let Self { m, k, n, .. } = *self;
        let Some(links) = self.links.as_ref().filter(|_| cost::is_worth_threads(m, k, n)) else {
            multiply(&|_, _| {});
            return self.links.as_ref().map_or(Ok(()), |links| links.run(buffers, dynamic));
        };
        let mut bases = Bases::NULL;
        links.bind(buffers, &mut bases);
        // The links reach `c` through the product's own pointer, so that each may write it in turn.
        bases.set(FIRST_BUFFER, c.wrapping_sub(self.c.start));
        let is_put_off = AtomicBool::new(false);
        let finish = |rows: Range<usize>, columns: Range<usize>| {
            if columns.len() < n && links.streams_much() {
                return is_put_off.store(true, Relaxed);
            }
            let together = if columns.len() == n { rows.len() } else { 1 };
            let run = |row| row * n + columns.start..(row + together - 1) * n + columns.end;
            // SAFETY: the product has finished with this rectangle, and hands it to one task.
            unsafe { links.run_as_task(&bases, dynamic, rows.step_by(together).map(run)) }
        };
        // `bind` moved no buffer of the product's, since `c` was already its own.
        multiply(&finish);
        if is_put_off.into_inner() { links.run(buffers, dynamic) } else { Ok(()) }
    }
}

impl Prepared for Head {
    fn run(&self, buffers: &mut Buffers, dynamic: &DynamicArguments) -> Result<()> {
        match self.b {
            Right::Plain { ref b, takes_dots } => match self.dtype {
                DType::F64 => self.run_plain::<f64>(b, takes_dots, buffers, dynamic),
                _ => self.run_plain::<f32>(b, takes_dots, buffers, dynamic),
            },
            Right::Weight(ref b, ref matrix) => {
                // SAFETY: the role asks for `f32`, and the buffers stay until the product is done.
                let (a, bias, c) = unsafe { self.operands::<f32>(buffers) };
                let matrix = matrix.get_or_init(|| PackedMatrix::of(&buffers.view(b)));
                // SAFETY: as in `run_plain`, and the role asks for a row-major `a`.
                let multiply =
                    |finish: Finish<'_>| unsafe { matrix.multiply(self.m, a, c, bias, finish) };
                self.run_with_links(&multiply, c.as_mut_ptr().cast(), buffers, dynamic)
            }
        }
    }
}
