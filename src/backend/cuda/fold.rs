//! Sums, maxima and minima. Each pass folds tiles and leaves a number per tile for the next, so no
//! running sum grows long, and the terms are always added in one order.

use super::compile::Kernel;
use super::gpu::Gpu;
use super::launch::Argument;
use super::source::Module;
use crate::array::Array;
use crate::kernel::Reduction;
use crate::shape::{Axes, Dims, Layout};

/// The most terms that one thread takes.
const DEPTH: usize = 32;
/// A norm's matrix is cut into this many bands if it can be: enough to fill a GPU, and few enough for
/// each block of the next kernel to add up.
pub const MOST_BANDS: usize = 128;

/// The kernels' `Tiling` of `[outer, rows, columns]`.
pub struct Tiling {
    outer: usize,
    rows: usize,
    columns: usize,
    width: usize,
    threads: usize,
    /// The rows that one thread takes.
    depth: usize,
}

impl Tiling {
    pub fn new([outer, rows, columns]: [usize; 3]) -> Self {
        let width = columns.next_power_of_two().min(32);
        let threads = (width * (rows / 4).next_power_of_two()).clamp(32, 1024);
        Self { outer, rows, columns, width, threads, depth: DEPTH }
    }

    /// For a norm's matrix, of which a thread takes 16 bytes of each row.
    pub fn of_spans(rows: usize, columns: usize) -> Self {
        let width = columns.next_power_of_two().min(8);
        let threads = (width * (rows / 4).next_power_of_two()).clamp(32, 256);
        let depth = rows.div_ceil(threads / width * MOST_BANDS).clamp(4, DEPTH);
        Self { outer: 1, rows, columns, width, threads, depth }
    }

    fn height(&self) -> usize {
        self.threads / self.width * self.depth
    }

    /// The rows that are left after one pass.
    pub fn bands(&self) -> usize {
        self.rows.div_ceil(self.height())
    }

    /// A block for each tile. The kernel's first parameter is this tiling.
    pub fn launch(&self, gpu: &Gpu, kernel: Kernel, arguments: &[&dyn Argument]) {
        let Self { outer, rows, columns, .. } = *self;
        let bands = self.bands();
        let strips = columns.div_ceil(self.width);
        let tiling = [rows, columns, self.height(), self.width, bands, strips];
        let arguments = [&[&tiling as &dyn Argument], arguments].concat();
        gpu.launch(kernel, [outer * bands * strips, self.threads], &arguments);
    }
}

pub fn reduce(gpu: &Gpu, reduction: Reduction, x: &Array, axes: Axes) -> Array {
    let dims = x.dims().reduced(axes);
    let dtype = x.dtype();
    let order = x.layout().order();
    let name = match reduction {
        Reduction::Sum => c"sum",
        Reduction::Max => c"maximum",
        Reduction::Min => c"minimum",
    };
    // What is left, in memory order. Each pass takes the innermost run of reduced axes.
    let mut partial = x.clone().arranged(Layout::ordered(*x.dims(), &order), dtype);
    let mut sizes: Dims = order.iter().map(|&axis| x.dims()[axis]).collect();
    while let Some(last) = (0..sizes.len()).rfind(|&n| axes.contains(order[n]) && sizes[n] > 1) {
        let kept = (0..last).rfind(|&n| !axes.contains(order[n]) && sizes[n] > 1);
        let first = kept.map_or(0, |n| n + 1);
        let parts = [&sizes[..first], &sizes[first..=last], &sizes[last + 1..]];
        let tiling = Tiling::new(parts.map(|part| part.iter().product()));
        sizes[first..=last].fill(1);
        sizes[last] = tiling.bands();
        let finished = sizes.count() == dims.count();
        let folded = gpu.output(&sizes, if finished { dtype } else { dtype.working() });
        tiling.launch(
            gpu,
            (Module::Fold { input: partial.dtype(), output: folded.dtype() }, name),
            &[&partial, &folded],
        );
        partial = folded;
    }
    partial.with_layout(|layout| Layout { offset: layout.offset, ..Layout::ordered(dims, &order) })
}
