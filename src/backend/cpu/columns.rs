//! Scans and softmax along an axis that is not the innermost in memory. A task takes a strip of
//! neighbouring lines through all their positions together, so nothing is transposed.

use super::rows::for_spans;
use super::scratch::with_scratch;
use super::simd::{Simd, WIDEST, with_simd};
use super::threads::{self, PIECE, STRIPS_TASK, Shared};
use super::{cast, memory};
use crate::array::Array;
use crate::element::{DType, Number};
use crate::kernel::{Op, Operand, Real, arrays};
use crate::shape::Layout;
use std::ops::Range;

/// The most lines in a strip.
const WIDTH: usize = 256;
/// The longest axis of a softmax whose strip stays in cache, and whose running sums stay accurate.
const LONGEST: usize = 256;

/// An axis of a packed layout, whose `len` positions lie `inner` elements apart.
#[derive(Clone, Copy)]
pub struct Columns {
    layout: Layout,
    len: usize,
    inner: usize,
}

/// Some neighbouring lines.
struct Strip {
    first: usize,
    width: usize,
    inner: usize,
}

impl Strip {
    /// The bytes of the lines' elements at `position`.
    fn bytes(&self, position: usize, dtype: DType) -> Range<usize> {
        let start = (self.first + position * self.inner) * dtype.size();
        start..start + self.width * dtype.size()
    }

    fn read<T: Number>(&self, x: &Array, position: usize, values: &mut [T]) {
        cast::widen(&x.host()[self.bytes(position, x.dtype())], x.dtype(), values);
    }
}

/// Stores the results at one position of a task's strip.
type Store<'a, T> = &'a dyn Fn(usize, &[T]);

impl Columns {
    /// `axis` of `x`, if enough lines lie side by side to fill a vector.
    pub fn of(x: &Array, axis: usize) -> Option<Self> {
        let layout = x.layout().packed();
        let (len, inner) = (layout.dims[axis], layout.strides[axis]);
        (inner >= WIDEST).then_some(Self { layout, len, inner })
    }

    fn arranged(&self, x: &Array) -> Array {
        x.clone().arranged(self.layout, x.dtype())
    }

    /// A new array of `dtype`, each strip of which `task` fills. A thread takes at least `piece` elements.
    fn by_strips<T: Number>(
        &self,
        dtype: DType,
        piece: usize,
        task: &(dyn Fn(&Strip, Store<'_, T>) + Sync),
    ) -> Array {
        let Self { layout, len, inner } = *self;
        let mut y = memory::empty(layout, dtype);
        let results = Shared::of(y.host_mut::<u8>());
        let width = inner.div_ceil(inner.div_ceil(WIDTH)).next_multiple_of(WIDEST);
        let across = inner.div_ceil(width);
        let strips = layout.dims.count() / (len * inner) * across;
        threads::for_ranges(strips, piece.div_ceil(len * width), |strips| {
            for n in strips {
                let column = n % across * width;
                let first = n / across * len * inner + column;
                let strip = Strip { first, width: width.min(inner - column), inner };
                task(&strip, &|position, values| {
                    assert!(position < len);
                    // SAFETY: the strip is inside the output, and is this task's alone.
                    let bytes = unsafe { results.slice(strip.bytes(position, dtype)) };
                    cast::narrow(values, dtype, bytes);
                });
            }
        });
        y
    }

    /// `next` gives a running total from the last one and an element.
    fn scan_as<T: Number>(
        &self,
        x: &Array,
        reverse: bool,
        next: impl Fn(T, T) -> T + Sync,
    ) -> Array {
        self.by_strips(x.dtype(), STRIPS_TASK, &|strip, store| {
            let [totals, terms] = &mut [[T::ZERO; WIDTH]; 2];
            let (totals, terms) = (&mut totals[..strip.width], &mut terms[..strip.width]);
            for n in 0..self.len {
                let position = if reverse { self.len - 1 - n } else { n };
                strip.read(x, position, terms);
                totals.iter_mut().zip(&*terms).for_each(|(total, &x)| *total = next(*total, x));
                store(position, totals);
            }
        })
    }

    /// The commonest scan, of `f32`s, which widens and rounds in registers.
    fn scan_singles(&self, x: &Array, decay: f64, reverse: bool) -> Array {
        self.by_strips(DType::F32, STRIPS_TASK, &|strip, store| {
            let (totals, results) = (&mut [0.0; WIDTH][..strip.width], &mut [0.0; WIDTH]);
            with_simd!(_simd => for n in 0..self.len {
                let position = if reverse { self.len - 1 - n } else { n };
                let terms = &x.elements::<f32>()[strip.first + position * strip.inner..];
                for ((total, result), &x) in totals.iter_mut().zip(&mut *results).zip(terms) {
                    *total = f64::from(x) + decay * *total;
                    *result = *total as f32;
                }
                store(position, &results[..strip.width]);
            });
        })
    }

    /// With the bits of `lines::scan`.
    pub fn scan(&self, x: &Array, decay: f64, reverse: bool) -> Array {
        let x = &self.arranged(x);
        match x.dtype().is_float() {
            true if x.dtype() == DType::F32 => self.scan_singles(x, decay, reverse),
            true => self.scan_as(x, reverse, |total: f64, x| x + decay * total),
            false => self.scan_as(x, reverse, i64::wrapping_add),
        }
    }

    /// Gives `task` each strip of the `N` arrays as a tile of `f32`s, and its width. The first tile
    /// becomes the result.
    fn by_tiles<const N: usize>(
        &self,
        arrays: [&Array; N],
        task: impl Fn(&mut [&mut [f32]; N], usize) + Sync,
    ) -> Array {
        let arrays = arrays.map(|x| self.arranged(x));
        self.by_strips(arrays[0].dtype(), PIECE, &|strip, store| {
            with_scratch([self.len * strip.width; N], |mut tiles: [&mut [f32]; N]| {
                for (x, tile) in arrays.iter().zip(&mut tiles) {
                    let rows = tile.chunks_exact_mut(strip.width).enumerate();
                    rows.for_each(|(position, row)| strip.read(x, position, row));
                }
                task(&mut tiles, strip.width);
                let rows = tiles[0].chunks_exact(strip.width).enumerate();
                rows.for_each(|(position, row)| store(position, row));
            })
        })
    }

    fn softmax(&self, x: &Array, log: bool) -> Array {
        self.by_tiles([x], |[x], width| with_simd!(simd => softmax_tile(simd, x, width, log)))
    }

    fn softmax_gradient(&self, y: &Array, dy: &Array, log: bool) -> Array {
        self.by_tiles(
            [dy, y],
            |[dy, y], width| with_simd!(simd => softmax_gradient_tile(simd, y, dy, width, log)),
        )
    }
}

/// The result of a softmax or of its gradient, if `op` is one and its lines are short columns.
pub fn softmax_of(op: &Op, operands: &[Operand<'_>]) -> Option<Array> {
    let columns = |x: &Array| {
        let suits = x.dtype().working() == DType::F32 && !x.layout().is_contiguous();
        suits.then(|| Columns::of(x, x.rank() - 1))?.filter(|columns| columns.len <= LONGEST)
    };
    match *op {
        Op::Softmax { log } => {
            let [x] = arrays(operands);
            Some(columns(x)?.softmax(x, log))
        }
        Op::SoftmaxGradient { log } => {
            let [dy, y] = arrays(operands);
            Some(columns(y)?.softmax_gradient(y, dy, log))
        }
        _ => None,
    }
}

#[inline(always)]
fn softmax_tile<S: Simd>(simd: S, x: &mut [f32], width: usize, log: bool) {
    let (peaks, totals) = (&mut [f32::NEG_INFINITY; WIDTH], &mut [0.0; WIDTH]);
    for row in x.chunks_exact(width) {
        for_spans!(simd, width, span => {
            let peak = span.get(peaks).at_least(span.get(row));
            span.set(peaks, peak);
        });
    }
    for row in x.chunks_exact_mut(width) {
        for_spans!(simd, width, span => {
            let shifted = span.get(row) - span.get(peaks);
            let power = shifted.exp();
            span.add(totals, power);
            span.set(row, if log { shifted } else { power });
        });
    }
    if log {
        totals[..width].iter_mut().for_each(|total| *total = total.ln());
    }
    for row in x.chunks_exact_mut(width) {
        for_spans!(simd, width, span => {
            let (x, total) = (span.get(row), span.get(totals));
            span.set(row, if log { x - total } else { x / total });
        });
    }
}

/// Turns `dy` into `dx`.
#[inline(always)]
fn softmax_gradient_tile<S: Simd>(simd: S, y: &[f32], dy: &mut [f32], width: usize, log: bool) {
    let totals = &mut [0.0; WIDTH];
    for (dy, y) in dy.chunks_exact(width).zip(y.chunks_exact(width)) {
        for_spans!(simd, width, span => {
            span.add(totals, if log { span.get(dy) } else { span.get(dy) * span.get(y) });
        });
    }
    for (row, y) in dy.chunks_exact_mut(width).zip(y.chunks_exact(width)) {
        for_spans!(simd, width, span => {
            let (dy, y, total) = (span.get(row), span.get(y), span.get(totals));
            span.set(row, if log { dy - y.exp() * total } else { (dy - total) * y });
        });
    }
}
