//! Batched matrix products, cut into rectangles for the threads.

use super::gemm::{Finish, Matrix, Product, panel_width};
use super::simd::{Isa, isa};
use super::{memory, threads};
use crate::array::Array;
use crate::element::{DType, Number};
use crate::kernel::Binary;
use crate::shape::{Dims, Layout, Walk};

/// Multiply-adds that repay a second thread.
const WORTH_A_TASK: usize = 1 << 17;
/// Multiply-adds from which a thread's share is cut further, so that a slow thread can be helped.
const WORTH_SPLITTING: usize = 1 << 28;

/// One rectangle of one product: its `[m, k, n]`, its parts of `[a, b, c]`, and its first column.
struct Part<T>([usize; 3], [Matrix<T>; 3], usize);

/// The rows and columns in each of about `tasks` rectangles. Each task packs its own operands, so
/// the best cut is the one with the least edge.
fn rectangle([m, n]: [usize; 2], tasks: usize) -> [usize; 2] {
    let cuts = (1..=tasks).filter(|&down| tasks.is_multiple_of(down)).rev();
    let sizes = cuts
        .map(|down| [m.div_ceil(down), n.div_ceil(tasks / down).next_multiple_of(panel_width())]);
    sizes
        .min_by_key(|[rows, columns]| rows * columns + 16 * (rows + columns))
        .expect("one cut at least")
}

/// The first matrix of each batch.
fn matrices<T: Number>(a: &Array, b: &Array, c: &mut Array) -> [Matrix<T>; 3] {
    let (rows, columns) = (a.rank() - 2, c.dims()[a.rank() - 1]);
    let matrix =
        |x: &Array| Matrix::of(x.host(), [rows, rows + 1].map(|axis| x.layout().strides[axis]));
    [matrix(a), matrix(b), Matrix::rows(c.host_mut(), columns)]
}

fn for_parts<T: Number>(a: &Array, b: &Array, c: &mut Array, task: impl Fn(Part<T>) + Sync) {
    let batch_rank = a.rank() - 2;
    let [m, k, n] = [a.dims()[batch_rank], a.dims()[batch_rank + 1], b.dims()[batch_rank + 1]];
    let matrices = matrices(a, b, c);
    let batches = c.count() / (m * n);
    // Reading an operand costs about as much as using it for eight rows or columns.
    let work = (batches * m.max(8)).saturating_mul(k * n.max(8));
    if batches == 1 && work < 2 * WORTH_A_TASK {
        return task(Part([m, k, n], matrices, 0));
    }
    let threads = threads::count();
    let tasks =
        (threads * (work / threads / WORTH_SPLITTING).clamp(1, 4)).min(work.div_ceil(WORTH_A_TASK));
    let [rows, columns] = rectangle([m, n], tasks.div_ceil(batches));
    let (down, across) = (m.div_ceil(rows), n.div_ceil(columns));
    let leading = |x: &Array| {
        let Layout { dims, strides, .. } = x.layout();
        Layout {
            dims: Dims::new(&dims[..batch_rank]),
            strides: Dims::new(&strides[..batch_rank]),
            offset: 0,
        }
    };
    let (walk, units) =
        (Walk::new([&leading(c), &leading(a), &leading(b)]), batches * down * across);
    threads::for_ranges(units, (units / (4 * tasks)).max(1), |units| {
        for unit in units {
            let (batch, row, column) =
                (unit / (down * across), unit / across % down * rows, unit % across * columns);
            walk.runs(batch..batch + 1, |[c_at, a_at, b_at], _| {
                let [a, b, c] = matrices;
                let parts = [
                    a.offset(a_at).from(row, 0),
                    b.offset(b_at).from(0, column),
                    c.offset(c_at).from(row, column),
                ];
                task(Part([rows.min(m - row), k, columns.min(n - column)], parts, column));
            });
        }
    });
}

/// The product by one of `matrixmultiply`'s functions.
macro_rules! by_library {
    ($gemm:ident, $a:expr, $b:expr, $c:expr) => {
        for_parts($a, $b, $c, |Part([m, k, n], [a, b, c], _)| {
            let ([a0, a1], [b0, b1]) =
                (a.strides.map(|s| s as isize), b.strides.map(|s| s as isize));
            let c0 = c.strides[0] as isize;
            // SAFETY: the part is inside the three arrays, and no other task has it.
            unsafe {
                matrixmultiply::$gemm(
                    m, k, n, 1., a.start, a0, a1, b.start, b0, b1, 0., c.start, c0, 1,
                )
            }
        })
    };
}

/// Whether `(bᵀ aᵀ)ᵀ` is the way. The tile needs `b` by rows, and for a small batch through a wide
/// layer it is cheaper to transpose the input and the output than the weight.
fn suits_turning(a: &Array, b: &Array) -> bool {
    let (&[m, k], &[_, n]) = (&a.dims()[..], &b.dims()[..]) else { return false };
    b.layout().strides[..] == [1, k] && k * n >= 1 << 15 && 2 * m * (k + n) <= k * n
}

fn in_working_type(a: &Array, b: &Array, mut bias: Option<Array>) -> Array {
    let (rank, dtype) = (a.rank(), a.dtype());
    let dims = a.dims().with(rank - 1, b.dims()[rank - 1]);
    let mut c = memory::empty(Layout::contiguous(dims), dtype);
    let few_rows = Product::suits_dots(
        dims[rank - 2],
        a.layout().strides[rank - 1],
        b.layout().strides[rank - 2],
    );
    if a.count() == 0 || b.count() == 0 {
        c = a.full_like(dims, 0);
    } else if dtype == DType::F64 {
        by_library!(dgemm, a, b, &mut c);
    } else if matches!(isa(), Isa::Portable(_)) && !few_rows {
        by_library!(sgemm, a, b, &mut c);
    } else if !few_rows && suits_turning(a, b) {
        let turned = |x: &Array| x.clone().with_layout(|layout| layout.transposed(0, 1));
        drop(c);
        c = turned(&in_working_type(&turned(b), &turned(a), None)).contiguous();
    } else {
        let bias = bias.take();
        let finish = Finish::with(bias.as_ref().map(Array::host));
        let sizes = [dims[rank - 2], a.dims()[rank - 1], dims[rank - 1]];
        if rank == 2 && !few_rows && Product::suits_strips(sizes, threads::count()) {
            let [a, b, c] = matrices(a, b, &mut c);
            // SAFETY: these are whole arrays, which have slack.
            unsafe { Product { sizes, a, b, c, finish }.run_strips() };
        } else {
            for_parts(a, b, &mut c, |Part(sizes, [a, b, c], column)| {
                let product = Product { sizes, a, b, c, finish: finish.from(column) };
                // SAFETY: the part is inside the arrays, which have slack, and no other task has it.
                unsafe { if few_rows { product.run_dots() } else { product.run() } }
            });
        }
    }
    bias.into_iter().fold(c, |c, bias| c.binary(Binary::Add, bias))
}

pub fn matmul(a: &Array, b: &Array, bias: Option<&Array>) -> Array {
    let (dtype, working) = (a.dtype(), a.dtype().working());
    let bias = bias.map(|bias| bias.clone().contiguous_as(working));
    match dtype == working {
        true => in_working_type(a, b, bias),
        false => {
            in_working_type(&a.clone().cast(working), &b.clone().cast(working), bias).cast(dtype)
        }
    }
}
