//! Batched matrix products, cut into rectangles for the threads.

use super::gemm::cost::{WORTH_A_TASK, is_worth_threads, work};
use super::gemm::{Epilogue, Finish, Kernels, Matrix, MatrixMut, Product, Single, panel_width};
use super::simd::{Lane, Storable, WIDEST, with_simd};
use super::{memory, threads, weights};
use crate::array::Array;
use crate::element::{DType, Float, bf16, f16};
use crate::kernel::Binary;
use crate::shape::{Dims, Layout, Walk};

/// Multiply-adds from which a thread's share is cut further, so that a slow thread can be helped.
const WORTH_SPLITTING: usize = 1 << 28;

/// One rectangle of one product, `c = a × b`.
#[derive(Clone, Copy)]
struct Part<'a, T> {
    m: usize,
    k: usize,
    n: usize,
    a: Matrix<'a, T>,
    b: Matrix<'a, T>,
    c: MatrixMut<'a, T>,
    /// The row and the column of the whole product at which this part starts.
    first_row: usize,
    first_column: usize,
}

impl<'a, T: Float> Part<'a, T> {
    /// The whole of the first product in the batch.
    fn first(a: &'a Array, b: &'a Array, c: &'a mut Array) -> Self {
        let (rows, columns) = (a.rank() - 2, a.rank() - 1);
        let matrix = |x: &'a Array| {
            Matrix::strided(x.host(), x.layout().strides[rows], x.layout().strides[columns])
        };
        let n = b.dims()[columns];
        Self {
            m: a.dims()[rows],
            k: a.dims()[columns],
            n,
            a: matrix(a),
            b: matrix(b),
            c: MatrixMut::new(c.host_mut(), n),
            first_row: 0,
            first_column: 0,
        }
    }

    /// `epilogue` is that of the whole product.
    fn with(self, epilogue: Epilogue<'a, T::Working>) -> Product<'a, T>
    where
        T::Working: Lane,
    {
        let Self { m, k, n, a, b, c, first_column, .. } = self;
        Product { m, k, n, a, b, c, epilogue: epilogue.skip(first_column) }
    }
}

/// The rows and columns in each of about `tasks` rectangles. Each task packs its own operands, so
/// the best cut is the one with the least edge.
fn rectangle(m: usize, n: usize, tasks: usize) -> [usize; 2] {
    let cuts = (1..=tasks).filter(|&down| tasks.is_multiple_of(down)).rev();
    let sizes = cuts
        .map(|down| [m.div_ceil(down), n.div_ceil(tasks / down).next_multiple_of(panel_width())]);
    sizes
        .min_by_key(|[rows, columns]| rows * columns + 16 * (rows + columns))
        .expect("one cut at least")
}

/// The layout of the axes before the last two.
fn batch_layout(layout: &Layout) -> Layout {
    let rank = layout.dims.len() - 2;
    Layout {
        dims: Dims::new(&layout.dims[..rank]),
        strides: Dims::new(&layout.strides[..rank]),
        offset: 0,
    }
}

/// Calls `task` with parts that cover each element of `c` once.
fn for_parts<T: Float>(a: &Array, b: &Array, c: &mut Array, task: &(dyn Fn(Part<'_, T>) + Sync)) {
    let layouts = [c.layout(), a.layout(), b.layout()].map(batch_layout);
    cut(Part::first(a, b, c), &layouts, task);
}

/// The same, from the first product and the layouts of the batches of `c`, `a` and `b`.
fn cut<T: Float>(first: Part<'_, T>, batch: &[Layout; 3], task: &(dyn Fn(Part<'_, T>) + Sync)) {
    let Part { m, k, n, .. } = first;
    let batches = batch[0].dims.count();
    if batches == 1 && !is_worth_threads(m, k, n) {
        return task(first);
    }
    let work = work(m, k, n).saturating_mul(batches);
    let threads = threads::count();
    let tasks =
        (threads * (work / threads / WORTH_SPLITTING).clamp(1, 4)).min(work.div_ceil(WORTH_A_TASK));
    let [rows, columns] = rectangle(m, n, tasks.div_ceil(batches));
    let (down, across) = (m.div_ceil(rows), n.div_ceil(columns));
    let walk = Walk::new(batch.each_ref());
    let units = batches * down * across;
    threads::for_ranges(units, (units / (4 * tasks)).max(1), |units| {
        for unit in units {
            let batch = unit / (down * across);
            let row = unit / across % down * rows;
            let column = unit % across * columns;
            let [c_at, a_at, b_at] = walk.offsets(batch);
            task(Part {
                m: rows.min(m - row),
                k,
                n: columns.min(n - column),
                a: first.a.offset(a_at).skip(row, 0),
                b: first.b.offset(b_at).skip(0, column),
                c: first.c.offset(c_at).skip(row, column),
                first_row: row,
                first_column: column,
            });
        }
    });
}

/// A batch of products that are each [tiny](Product::is_tiny).
fn tiny_products<T: Lane>(a: &Array, b: &Array, c: &mut Array) {
    let layouts = [c.layout(), a.layout(), b.layout()].map(batch_layout);
    let walk = Walk::new(layouts.each_ref());
    let first = Part::<T>::first(a, b, c);
    let piece = threads::PIECE.div_ceil(first.m * first.k * first.n.max(4));
    threads::for_ranges(layouts[0].dims.count(), piece, |range| {
        walk.runs(range, |[c_at, a_at, b_at], count| {
            let (a, b, c) = (first.a.offset(a_at), first.b.offset(b_at), first.c.offset(c_at));
            let product = Part { a, b, c, ..first }.with(Epilogue::Store);
            // SAFETY: the run is inside the three arrays, and no other task has it.
            unsafe { product.run_tiny_batch(count, walk.steps()) };
        });
    });
}

/// Whether to compute `(bᵀ aᵀ)ᵀ`. The tile needs `b` by rows, and for a small batch through a wide
/// layer it is cheaper to transpose the input and the output than the weight.
fn suits_transposing(a: &Layout, b: &Layout) -> bool {
    let (&[m, k], &[_, n]) = (&a.dims[..], &b.dims[..]) else { return false };
    b.strides[..] == [1, k] && k * n >= 1 << 15 && m.saturating_mul(k + n) <= k * n / 2
}

/// Whether an `f32` or `f64` product is taken as dot products. Transposed, one that fills whole vectors is faster.
pub fn takes_dots(a: &Layout, b: &Layout) -> bool {
    suits_dots(a, b) && !(suits_transposing(a, b) && a.dims[0].is_multiple_of(WIDEST))
}

fn suits_dots(a: &Layout, b: &Layout) -> bool {
    let rank = a.dims.len();
    Product::suits_dots(
        a.dims[rank - 2],
        a.dims[rank - 1],
        a.strides[rank - 1],
        b.strides[rank - 2],
    )
}

/// Whether such a product goes straight to the kernels, with its bias.
pub fn takes_tiles(a: &Layout, b: &Layout) -> bool {
    takes_dots(a, b) || !suits_transposing(a, b)
}

/// # Safety
/// See [`Product`].
#[inline]
unsafe fn run_here<T: Lane>(product: &Product<'_, T>, takes_dots: bool) {
    // SAFETY: the caller's promise.
    unsafe { if takes_dots { product.run_dots() } else { product.run() } }
}

/// One product that [`takes_tiles`], on as many threads as it is worth.
///
/// # Safety
/// See [`Product`].
#[inline]
pub unsafe fn multiply<T: Lane>(product: Product<'_, T>, takes_dots: bool, finish: Finish<'_>) {
    let Product { m, k, n, a, b, c, epilogue } = product;
    if !is_worth_threads(m, k, n) {
        // SAFETY: the caller's promise.
        unsafe { run_here(&product, takes_dots) };
        return finish(0..m, 0..n);
    }
    if !takes_dots && Product::<T>::suits_strips(m, k, n, threads::count()) {
        // SAFETY: the caller's promise.
        return unsafe { product.run_strips(finish) };
    }
    let whole = Part { m, k, n, a, b, c, first_row: 0, first_column: 0 };
    cut(whole, &[Layout::contiguous(Dims::default()); 3], &|part| {
        // SAFETY: the caller's promise, and no other task has this part.
        unsafe { run_here(&part.with(epilogue), takes_dots) };
        let Part { m, n, first_row, first_column, .. } = part;
        finish(first_row..first_row + m, first_column..first_column + n);
    });
}

/// An array for the product, with unspecified contents.
fn result(a: &Array, b: &Array) -> Array {
    let last = a.rank() - 1;
    memory::empty(Layout::contiguous(a.dims().with(last, b.dims()[last])), a.dtype())
}

/// The product of a half type. The bias is `f32`.
fn in_halves<H: Storable>(
    kernels: &dyn Kernels<H>,
    a: &Array,
    b: &Array,
    bias: Option<&Array>,
) -> Array {
    let mut c = result(a, b);
    let epilogue = Epilogue::with(bias.map(Array::elements));
    let takes_dots = suits_dots(a.layout(), b.layout());
    // SAFETY: these are whole arrays, and each task has its own part.
    for_parts(a, b, &mut c, &|part| unsafe { part.with(epilogue).run_as(kernels, takes_dots) });
    c
}

fn in_bf16(a: &Array, b: &Array, bias: Option<&Array>) -> Array {
    #[cfg(target_arch = "x86_64")]
    if let Some(pairs) = super::simd::avx512_bf16() {
        return in_halves(&super::gemm::Paired(pairs), a, b, bias);
    }
    with_simd!(token simd => in_halves(&Single::<_, bf16>::new(simd), a, b, bias))
}

fn in_own_type<T: Lane>(a: &Array, b: &Array, bias: Option<Array>) -> Array {
    if !takes_tiles(a.layout(), b.layout()) {
        let transposed = |x: &Array| x.clone().transpose(0, 1);
        let c = transposed(&in_own_type::<T>(&transposed(b), &transposed(a), None)).contiguous();
        return if let Some(bias) = bias { c.binary(Binary::Add, bias) } else { c };
    }
    let rank = a.rank();
    let (m, k, n) = (a.dims()[rank - 2], a.dims()[rank - 1], b.dims()[rank - 1]);
    let mut c = result(a, b);
    if c.count() > m * n && bias.is_none() && Product::<T>::is_tiny(m, k, n) {
        tiny_products::<T>(a, b, &mut c);
        return c;
    }
    let epilogue = Epilogue::with(bias.as_ref().map(Array::elements::<T>));
    let takes_dots = takes_dots(a.layout(), b.layout());
    // SAFETY: these are whole arrays, `b` has slack, and each task has its own part.
    unsafe {
        match rank {
            2 => multiply(Part::<T>::first(a, b, &mut c).with(epilogue), takes_dots, &|_, _| {}),
            _ => for_parts::<T>(a, b, &mut c, &|part| run_here(&part.with(epilogue), takes_dots)),
        }
    }
    c
}

pub fn matmul(a: &Array, b: &Array, bias: Option<&Array>) -> Array {
    if b.is_weight() && b.rank() == 2 {
        return weights::matmul(a, b, bias);
    }
    let (dtype, working) = (a.dtype(), a.dtype().working());
    let bias = bias.map(|bias| bias.clone().contiguous_as(working));
    match dtype {
        DType::F64 => in_own_type::<f64>(a, b, bias),
        DType::F32 => in_own_type::<f32>(a, b, bias),
        DType::BF16 => in_bf16(a, b, bias.as_ref()),
        DType::F16 => {
            with_simd!(token simd => in_halves(&Single::<_, f16>::new(simd), a, b, bias.as_ref()))
        }
        _ => {
            in_own_type::<f32>(&a.clone().cast(working), &b.clone().cast(working), bias).cast(dtype)
        }
    }
}
