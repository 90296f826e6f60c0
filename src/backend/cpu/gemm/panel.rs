//! The register tile: a few rows of `a` times a few vectors' width of `b`.
//!
//! Each step loads one row of the panel, broadcasts one number from each row of `a`, and does a
//! multiply-add for every pair. Since `a` is read a number at a time, its rows may lie anywhere.
//! That is how a convolution's patches go through here without being copied out.

use super::format::{Format, Lanes, Single};
use super::{Matrix, MatrixMut};
use crate::backend::cpu::exact;
use crate::backend::cpu::simd::{Lane, Simd, Vector, with_simd, with_simd_of};

pub const TILE_ROWS: usize = 6;
/// How many terms ahead `a` is fetched: about the time that the last-level cache takes.
const AHEAD: usize = 12;

/// The columns in a full panel of `f32`.
#[inline]
pub fn panel_width() -> usize {
    panel_width_of::<f32>()
}

#[inline]
pub fn panel_width_of<T: Lane>() -> usize {
    fn width<T: Lane, S: Simd<T>>(_: S) -> usize {
        S::TILE_VECTORS * S::LANES
    }
    with_simd_of!(widest T, token simd => width(simd))
}

/// Where each row of a matrix starts.
#[derive(Clone, Copy)]
pub enum RowStarts<'a> {
    /// As the matrix's row stride says.
    Strided,
    /// At these offsets from its first element.
    Listed(&'a [usize]),
    /// As `pack_rows` leaves rows of this length.
    Tiled { len: usize },
}

impl RowStarts<'_> {
    /// The starts of `R` rows of `matrix`, from row `first` on.
    #[inline(always)]
    fn of<T, const R: usize>(self, matrix: Matrix<'_, T>, first: usize) -> [*const T; R] {
        let base = matrix.as_ptr();
        let mut starts = [base; R];
        match self {
            Self::Strided => {
                for r in 0..R {
                    starts[r] = base.wrapping_add((first + r) * matrix.row_stride);
                }
            }
            Self::Listed(offsets) => {
                let offsets = &offsets[first..first + R];
                for r in 0..R {
                    starts[r] = base.wrapping_add(offsets[r]);
                }
            }
            Self::Tiled { len } => {
                let (tile, skipped) = (first / TILE_ROWS, first % TILE_ROWS);
                for r in 0..R {
                    let next = if R < TILE_ROWS && skipped + r >= TILE_ROWS { len - 1 } else { 0 };
                    starts[r] = base.wrapping_add((tile * len + next) * TILE_ROWS + skipped + r);
                }
            }
        }
        starts
    }
}

/// Where a run of terms starts: its offset from the start of a row of `a`, and from that of `b`.
#[derive(Clone, Copy)]
pub struct Segment {
    pub a: usize,
    pub b: usize,
}

/// The terms of each sum: from the start of each segment, `len` columns of `a` and rows of `b`.
#[derive(Clone, Copy)]
pub struct Depth<'a> {
    pub segments: &'a [Segment],
    pub len: usize,
}

impl Depth<'_> {
    /// The `len` terms of an ordinary product.
    #[inline]
    pub fn plain(len: usize) -> Self {
        Self { segments: &[Segment { a: 0, b: 0 }], len }
    }
}

/// What is done with the sums while they are still in registers.
#[derive(Clone, Copy)]
pub enum Epilogue<'a, T = f32> {
    Store,
    /// Stores them plus this number for each column.
    Bias(&'a [T]),
    /// Adds them to what `c` holds.
    Add,
}

impl<'a, T: Lane> Epilogue<'a, T> {
    pub fn with(bias: Option<&'a [T]>) -> Self {
        bias.map_or(Self::Store, Self::Bias)
    }

    /// The epilogue for what is left of `c` without its first `columns`.
    #[inline]
    pub fn skip(self, columns: usize) -> Self {
        match self {
            Self::Bias(bias) => Self::Bias(&bias[columns..]),
            other => other,
        }
    }

    /// Runs it on the first `len` of a vector's `sums`, which go to `c` and start at `column`.
    ///
    /// # Safety
    /// Those columns are writable at `c`, and the bias has them.
    #[inline(always)]
    pub(super) unsafe fn apply<S: Simd<T>>(
        self,
        simd: S,
        sums: Vector<S, T>,
        column: usize,
        c: *mut T,
        len: usize,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            let sums = match self {
                Self::Store => sums,
                Self::Bias(bias) => sums + simd.read_first(bias.as_ptr().add(column), len),
                Self::Add => sums + simd.read_first(c, len),
            };
            sums.write_first(c, len);
        }
    }
}

/// Memory that a panel fetches for a later one.
#[derive(Clone, Copy)]
struct Fetch {
    next: *const u8,
    /// The bytes for each row and each term.
    share: usize,
}

impl Fetch {
    const NOTHING: Self = Self { next: std::ptr::null(), share: 0 };
}

/// A product of any number of rows, by at most `panel_width` columns.
pub struct Panel<'a, T = f32> {
    pub rows: usize,
    pub columns: usize,
    pub a: Matrix<'a, T>,
    pub a_rows: RowStarts<'a>,
    /// Row-major.
    pub b: Matrix<'a, T>,
    pub c: MatrixMut<'a, T>,
    pub c_rows: RowStarts<'a>,
    pub depth: Depth<'a>,
    pub epilogue: Epilogue<'a, T>,
}

impl Panel<'_> {
    /// For operands that hold lanes of `format`.
    ///
    /// # Safety
    /// As for `run`.
    pub(super) unsafe fn run_as<F: Format>(&self, format: F) {
        // SAFETY: the caller's promise. A lane with one term is an `f32`, whatever it was read from.
        unsafe {
            match const { F::TERMS == 1 } {
                true => self.choose_width(Single::<_>::new(format.simd())),
                false => self.choose_width(format),
            }
        }
    }

    /// `run`, for a `b` that comes from main memory in whole panels. Meanwhile it fetches as much again
    /// from `next`, which need not be valid: each tile its share, so that the arithmetic never waits.
    ///
    /// # Safety
    /// As for `run`.
    #[inline]
    pub unsafe fn run_and_fetch(&self, next: *const f32) {
        unsafe fn run<F: Format>(panel: &Panel<'_>, format: F, next: *const f32) {
            if const { !F::Simd::PREFETCHES } {
                // SAFETY: the caller's promise.
                return unsafe { panel.choose_width(format) };
            }
            let share = (4 * F::TILE_VECTORS * F::LANES).div_ceil(panel.rows);
            let fetch = Fetch { next: next.cast(), share };
            // SAFETY: the caller's promise.
            unsafe {
                match panel.columns.div_ceil(F::LANES) {
                    4 if const { F::TILE_VECTORS == 4 } => {
                        panel.choose_heights::<F, 4, true>(format, fetch)
                    }
                    2 if const { F::TILE_VECTORS == 2 } => {
                        panel.choose_heights::<F, 2, true>(format, fetch)
                    }
                    _ => panel.choose_width(format),
                }
            }
        }
        // SAFETY: the caller's promise.
        with_simd!(token simd => unsafe { run(self, Single::<_>::new(simd), next) })
    }
}

impl<T: Lane> Panel<'_, T> {
    /// # Safety
    /// Every number that the fields name is readable, with the rows of `b` rounded up to whole
    /// vectors, and no other thread touches those of `c`.
    #[inline]
    pub unsafe fn run(&self) {
        // SAFETY: the caller's promise.
        with_simd_of!(widest T, token simd => unsafe { self.choose_width(Single::<_, T>::new(simd)) })
    }

    /// # Safety
    /// As for `run`, and so for all the methods below.
    #[inline(never)]
    unsafe fn choose_width<F: Format<T>>(&self, format: F) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.columns.div_ceil(F::LANES) {
                1 => self.choose_heights::<F, 1, false>(format, Fetch::NOTHING),
                2 if const { F::TILE_VECTORS > 1 } => {
                    self.choose_heights::<F, 2, false>(format, Fetch::NOTHING)
                }
                3 if const { F::TILE_VECTORS > 2 } => {
                    self.choose_heights::<F, 3, false>(format, Fetch::NOTHING)
                }
                4 if const { F::TILE_VECTORS > 2 } => {
                    self.choose_heights::<F, 4, false>(format, Fetch::NOTHING)
                }
                vectors => assert_eq!(vectors, 0),
            }
        }
    }

    /// A short tile has too few sums to hide their latency, so a small remainder is pooled with
    /// the last full tile, and halved.
    #[inline(always)]
    unsafe fn choose_heights<F: Format<T>, const V: usize, const FETCHES: bool>(
        &self,
        format: F,
        fetch: Fetch,
    ) {
        let rows = self.rows;
        let least = if T::IS_DOUBLE { 2 } else { 1 };
        let pooled = rows > TILE_ROWS && (least..=3).contains(&(rows % TILE_ROWS));
        let full = rows / TILE_ROWS - usize::from(pooled);
        let (first, rest) = (full * TILE_ROWS, rows - full * TILE_ROWS);
        let half = if pooled { rest / 2 } else { 0 };
        // SAFETY: the caller's promise; the tiles cover each row once.
        unsafe {
            self.tiles::<F, TILE_ROWS, V, FETCHES>(format, fetch, 0, full);
            if const { T::IS_DOUBLE } {
                // Two more heights, and not five, are half as much to compile.
                self.tiles::<F, 4, V, FETCHES>(format, fetch, first, rest / 4);
                return self.tiles::<F, 1, V, FETCHES>(format, fetch, rows - rest % 4, rest % 4);
            }
            for (first, height) in [(first, half), (first + half, rest - half)] {
                match height {
                    1 => self.tiles::<F, 1, V, FETCHES>(format, fetch, first, 1),
                    2 => self.tiles::<F, 2, V, FETCHES>(format, fetch, first, 1),
                    3 => self.tiles::<F, 3, V, FETCHES>(format, fetch, first, 1),
                    4 => self.tiles::<F, 4, V, FETCHES>(format, fetch, first, 1),
                    5 => self.tiles::<F, 5, V, FETCHES>(format, fetch, first, 1),
                    _ => {}
                }
            }
        }
    }

    /// `count` tiles of `R` rows by `V` vectors, from row `first` on.
    #[inline(always)]
    unsafe fn tiles<F: Format<T>, const R: usize, const V: usize, const FETCHES: bool>(
        &self,
        format: F,
        fetch: Fetch,
        first: usize,
        count: usize,
    ) {
        format.enable(
            #[inline(always)]
            move || {
                for tile in 0..count {
                    // SAFETY: the caller's promise.
                    unsafe { self.tile::<F, R, V, FETCHES>(format, fetch, first + tile * R) };
                }
            },
        );
    }

    #[inline(always)]
    unsafe fn tile<F: Format<T>, const R: usize, const V: usize, const FETCHES: bool>(
        &self,
        format: F,
        fetch: Fetch,
        row: usize,
    ) {
        let simd = format.simd();
        if self.depth.len >= 64 {
            // Long enough for `c` to arrive from anywhere while the sums are made.
            for start in self.c_rows.of::<T, R>(self.c.read_only(), row) {
                for line in 0..(V * F::LANES).div_ceil(T::LINE) {
                    simd.prefetch(start.wrapping_add(T::LINE * line));
                }
            }
        }
        // SAFETY: the caller's promise.
        let mut sums = unsafe { self.sums::<F, R, V, FETCHES>(format, fetch, row) };
        let c = self.c_rows.of::<T, R>(self.c.read_only(), row);
        // SAFETY: the caller's promise. With a constant for `last`, `store` has no masks or tests.
        unsafe {
            match self.last_lanes::<F, V>() {
                last if last < F::LANES => self.store(simd, &mut sums, &c, last),
                _ => self.store(simd, &mut sums, &c, F::LANES),
            }
        }
    }

    /// The columns in the last of a row's `V` vectors.
    #[inline(always)]
    fn last_lanes<F: Format<T>, const V: usize>(&self) -> usize {
        self.columns - (V - 1) * F::LANES
    }

    #[inline(always)]
    unsafe fn sums<F: Format<T>, const R: usize, const V: usize, const FETCHES: bool>(
        &self,
        format: F,
        fetch: Fetch,
        row: usize,
    ) -> [[Lanes<F, T>; V]; R] {
        let simd = format.simd();
        let a = self.a_rows.of::<T, R>(self.a, row);
        let last = exact::lanes_to_read(simd, self.last_lanes::<F, V>());
        let mut sums = [[simd.zeros(); V]; R];
        let terms = self.depth.segments.len() * self.depth.len;
        let mut next = fetch.next.wrapping_add(row * fetch.share * terms);
        for segment in self.depth.segments {
            let mut at = segment.a;
            let mut b = self.b.offset(segment.b).as_ptr();
            for _ in 0..self.depth.len {
                let mut right = [simd.zeros(); V];
                for v in 0..V {
                    let lanes = if v + 1 == V { last } else { F::LANES };
                    // SAFETY: the caller's promise.
                    right[v] = unsafe { simd.read_first(b.add(v * F::LANES), lanes) };
                }
                for r in 0..R {
                    // SAFETY: the caller's promise.
                    let left = simd.splat(unsafe { *a[r].add(at) });
                    for v in 0..V {
                        sums[r][v] = format.mul_add(left, right[v], sums[r][v]);
                    }
                }
                if FETCHES {
                    for line in 0..(V * F::LANES).div_ceil(32) {
                        simd.prefetch(next.wrapping_add(64 * line).cast());
                    }
                    next = next.wrapping_add(R * fetch.share);
                } else if V == 4 {
                    // So many multiply-adds leave a load to spare.
                    simd.prefetch(a[R - 1].wrapping_add(at + AHEAD * self.a.column_stride));
                }
                at += self.a.column_stride;
                b = b.wrapping_add(self.b.row_stride);
            }
        }
        sums
    }

    /// Runs the epilogue into the rows at `c`, touching only `last` lanes of each one's last vector.
    /// Each case has loops of its own, so that they unroll and the sums stay in registers.
    #[inline(always)]
    unsafe fn store<S: Simd<T>, const R: usize, const V: usize>(
        &self,
        simd: S,
        sums: &mut [[Vector<S, T>; V]; R],
        c: &[*const T; R],
        last: usize,
    ) {
        let mut lanes = [S::LANES; V];
        lanes[V - 1] = last;
        match self.epilogue {
            Epilogue::Store => {}
            Epilogue::Bias(bias) => {
                for v in 0..V {
                    // SAFETY: the bias has a number for each column.
                    let bias =
                        unsafe { simd.read_first(bias.as_ptr().add(v * S::LANES), lanes[v]) };
                    for r in 0..R {
                        sums[r][v] = sums[r][v] + bias;
                    }
                }
            }
            Epilogue::Add => {
                for r in 0..R {
                    for v in 0..V {
                        // SAFETY: these columns are inside `c`.
                        let old = unsafe { simd.read_first(c[r].add(v * S::LANES), lanes[v]) };
                        sums[r][v] = sums[r][v] + old;
                    }
                }
            }
        }
        for r in 0..R {
            for v in 0..V {
                // SAFETY: these columns are inside `c`, which is writable and this thread's.
                unsafe { sums[r][v].write_first(c[r].add(v * S::LANES).cast_mut(), lanes[v]) };
            }
        }
    }
}
