//! Layer, RMS and batch norm. Each pass takes at most two launches, unless its input is very tall.

use super::fold::{self, MOST_BANDS, Tiling};
use super::launch::{Argument, Words};
use super::{gpu::Gpu, source::Module};
use crate::array::Array;
use crate::element::DType;
use crate::kernel::{Op, Operand, Outputs, Reduction};
use crate::shape::{Axes, Dims, Layout};
use std::ffi::CStr;

/// The bytes of a row that a thread moves at once.
const SPAN: usize = 16;

/// The kernels' `BandSums`: `[bands, 2, columns]`.
struct BandSums(Array);

impl Argument for BandSums {
    fn pack(&self, words: &mut Words<'_>) {
        words.push(&[&self.0, &self.0.dims()[0], &self.0.dims()[2]]);
    }
}

#[derive(Clone, Copy)]
enum Kind {
    Rows { centre: bool },
    Channels,
}

/// A norm or its gradient, on a packed matrix of `rows` by `columns`.
#[derive(Clone, Copy)]
pub struct Norm {
    kind: Kind,
    is_gradient: bool,
    epsilon: f64,
    layout: Layout,
    pub dtype: DType,
    rows: usize,
    pub columns: usize,
}

impl Norm {
    /// If `op` is one, from the form of its first operand, which is not empty.
    pub fn of(op: &Op, dims: Dims, dtype: DType) -> Option<Self> {
        let (kind, is_gradient, epsilon) = match *op {
            Op::RowNorm { epsilon, centre } => (Kind::Rows { centre }, false, epsilon),
            Op::RowNormGradient { epsilon, centre } => (Kind::Rows { centre }, true, epsilon),
            Op::BatchNorm { epsilon } => (Kind::Channels, false, epsilon),
            Op::BatchNormGradient { epsilon } => (Kind::Channels, true, epsilon),
            _ => return None,
        };
        let (layout, columns) = match kind {
            Kind::Rows { .. } => (Layout::contiguous(dims), dims[dims.len() - 1]),
            Kind::Channels => (Layout::channels_last(dims), dims[1]),
        };
        let rows = dims.count() / columns;
        Some(Self { kind, is_gradient, epsilon, layout, dtype, rows, columns })
    }

    /// The elements of a row that a thread takes.
    pub fn span(&self) -> usize {
        SPAN / self.dtype.size()
    }

    /// The form of each result.
    pub fn results(&self) -> [(Layout, DType); 3] {
        let (len, dtype) = match (self.is_gradient, self.kind) {
            (true, _) => (self.columns, self.dtype),
            (false, Kind::Rows { .. }) => (self.rows, self.dtype.working()),
            (false, Kind::Channels) => (self.columns, self.dtype.working()),
        };
        let vector = (Layout::contiguous(Dims::new(&[len])), dtype);
        [(self.layout, self.dtype), vector, vector]
    }

    pub fn run(&self, gpu: &Gpu, operands: &[Operand<'_>]) -> Outputs {
        let results = self.results().map(|(layout, dtype)| gpu.output_as(layout, dtype));
        let inputs = operands.iter().filter_map(Operand::array).cloned();
        self.launch(gpu, Module::Norm(self.dtype), inputs, &results, &[]);
        results.into()
    }

    /// Fills `results`. If `module` has the links of a chain, `links` are their arguments.
    pub fn launch(
        &self,
        gpu: &Gpu,
        module: Module,
        mut inputs: impl Iterator<Item = Array>,
        [result, first, second]: &[Array; 3],
        links: &[&dyn Argument],
    ) {
        let Self { kind, is_gradient, epsilon, layout, dtype, rows, columns } = *self;
        let tiling = Tiling::of_spans(rows, columns.div_ceil(self.span()));
        let mut matrix = || inputs.next().expect("it was checked").arranged(layout, dtype);
        let (dy, x) = (is_gradient.then(&mut matrix), matrix());
        let mut vector = || inputs.next().map(Array::contiguous);
        // What the kernel `name` leaves for each band, in few enough for every block to add up.
        let band_sums = |name: &'static CStr, arguments: &[&dyn Argument]| {
            let sums = BandSums(gpu.output(&[tiling.bands(), 2, columns], dtype.working()));
            tiling.launch(gpu, (module, name), &[&[&sums as &dyn Argument], arguments].concat());
            match tiling.bands() <= MOST_BANDS {
                true => sums,
                false => BandSums(fold::reduce(gpu, Reduction::Sum, &sums.0, Axes::one(0))),
            }
        };
        let finish = |name: &'static CStr, arguments: &[&dyn Argument]| {
            let arguments = [arguments, &[result], links].concat();
            match kind {
                Kind::Rows { .. } => gpu.launch_rows((module, name), [rows, columns], &arguments),
                Kind::Channels => tiling.launch(gpu, (module, name), &arguments),
            }
        };
        // The weight and the bias going forward, and the mean and the variance going back.
        let (pair, weight) = ([vector(), vector()], vector());
        match (kind, is_gradient) {
            (Kind::Rows { centre }, false) => {
                finish(c"row_norm", &[&x, &pair, first, second, &epsilon, &centre]);
            }
            (Kind::Rows { centre }, true) => {
                let sums = band_sums(c"row_norm_sums", &[&x, &dy, &pair, &epsilon]);
                finish(
                    c"row_norm_gradient",
                    &[&rows, &sums, &x, &dy, &pair, &epsilon, &weight, first, second, &centre],
                );
            }
            (Kind::Channels, false) => {
                let sums = band_sums(c"column_moments", &[&x]);
                finish(c"batch_norm", &[&sums, &x, &pair, first, second, &epsilon]);
            }
            (Kind::Channels, true) => {
                let sums = band_sums(c"batch_norm_sums", &[&x, &dy, &pair, &epsilon]);
                finish(
                    c"batch_norm_gradient",
                    &[&sums, &x, &dy, &pair, &epsilon, &weight, first, second],
                );
            }
        }
    }
}
