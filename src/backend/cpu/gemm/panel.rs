//! The register tile: a few rows of `a` times a few vectors' width of `b`.
//!
//! Each step loads one row of the panel, broadcasts one number from each row of `a`, and does a
//! multiply-add for every pair. Since `a` is read a number at a time, its rows may lie anywhere.
//! That is how a convolution's patches go through here without being copied out.

use crate::backend::cpu::simd::{Simd, Vector, with_simd};
use crate::kernel::Real;

pub const TILE_ROWS: usize = 6;

/// The columns in a full panel.
#[inline]
pub fn panel_width() -> usize {
    fn width<S: Simd>(_: S) -> usize {
        S::TILE_VECTORS * S::LANES
    }
    with_simd!(token simd => width(simd))
}

/// Where each row starts.
#[derive(Clone, Copy)]
pub enum Rows<'a> {
    Every(usize),
    At(&'a [usize]),
    /// As `pack_rows` leaves rows of this length.
    Tiled(usize),
}

impl Rows<'_> {
    #[inline(always)]
    fn starts<const R: usize>(self, base: *const f32, first: usize) -> [*const f32; R] {
        let mut starts = [base; R];
        match self {
            Self::Every(stride) => {
                for r in 0..R {
                    starts[r] = base.wrapping_add((first + r) * stride);
                }
            }
            Self::At(offsets) => {
                let offsets = &offsets[first..first + R];
                for r in 0..R {
                    starts[r] = base.wrapping_add(offsets[r]);
                }
            }
            Self::Tiled(len) => {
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

/// The terms of each sum: `len` steps from the start of each segment. Each pair is for `[a, b]`.
#[derive(Clone, Copy)]
pub struct Depth<'a> {
    pub segments: &'a [[usize; 2]],
    pub len: usize,
    pub steps: [usize; 2],
}

/// What is done with the sums while they are still in registers.
#[derive(Clone, Copy)]
pub enum Finish {
    Store,
    /// Stores them plus this number for each column.
    Bias(*const f32),
    /// Adds them to what `c` holds.
    Add,
}

// SAFETY: the bias is only read.
unsafe impl Sync for Finish {}

impl Finish {
    pub fn with(bias: Option<&[f32]>) -> Self {
        bias.map_or(Self::Store, |bias| Self::Bias(bias.as_ptr()))
    }

    /// For the columns from this one on.
    #[inline]
    pub fn from(self, column: usize) -> Self {
        match self {
            Self::Bias(bias) => Self::Bias(bias.wrapping_add(column)),
            other => other,
        }
    }
}

/// Any number of rows, by at most `panel_width` columns.
pub struct Panel<'a> {
    pub size: [usize; 2],
    pub a: (*const f32, Rows<'a>),
    pub b: *const f32,
    pub c: (*mut f32, Rows<'a>),
    pub depth: Depth<'a>,
    pub finish: Finish,
}

impl Panel<'_> {
    /// # Safety
    /// Every number that the fields name is readable, with the rows of `b` and the bias rounded up
    /// to whole vectors, and those of `c` are this thread's to write.
    #[inline]
    pub unsafe fn run(&self) {
        // SAFETY: the caller's promise.
        with_simd!(token simd => unsafe { self.choose_width(simd) })
    }

    unsafe fn choose_width<S: Simd>(&self, simd: S) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.size[1].div_ceil(S::LANES) {
                1 => self.choose_heights::<S, 1>(simd),
                2 => self.choose_heights::<S, 2>(simd),
                3 if const { S::TILE_VECTORS > 2 } => self.choose_heights::<S, 3>(simd),
                4 if const { S::TILE_VECTORS > 2 } => self.choose_heights::<S, 4>(simd),
                vectors => assert_eq!(vectors, 0),
            }
        }
    }

    /// A short tile has too few sums to hide their latency, so a small remainder is pooled with
    /// the last full tile, and halved.
    #[inline(always)]
    unsafe fn choose_heights<S: Simd, const V: usize>(&self, simd: S) {
        let rows = self.size[0];
        let pooled = rows > TILE_ROWS && (1..=3).contains(&(rows % TILE_ROWS));
        let full = rows / TILE_ROWS - usize::from(pooled);
        let (first, rest) = (full * TILE_ROWS, rows - full * TILE_ROWS);
        let half = if pooled { rest / 2 } else { 0 };
        // SAFETY: the caller's promise; the tiles cover each row once.
        unsafe {
            self.tiles::<S, TILE_ROWS, V>(simd, 0, full);
            for (first, height) in [(first, half), (first + half, rest - half)] {
                match height {
                    1 => self.tiles::<S, 1, V>(simd, first, 1),
                    2 => self.tiles::<S, 2, V>(simd, first, 1),
                    3 => self.tiles::<S, 3, V>(simd, first, 1),
                    4 => self.tiles::<S, 4, V>(simd, first, 1),
                    5 => self.tiles::<S, 5, V>(simd, first, 1),
                    _ => {}
                }
            }
        }
    }

    /// `count` tiles of `R` rows by `V` vectors, from row `first` on.
    #[inline(always)]
    unsafe fn tiles<S: Simd, const R: usize, const V: usize>(
        &self,
        simd: S,
        first: usize,
        count: usize,
    ) {
        simd.enable(
            #[inline(always)]
            move || {
                for tile in 0..count {
                    let row = first + tile * R;
                    if self.depth.len >= 64 {
                        // Long enough for `c` to arrive from anywhere while the sums are made.
                        for start in self.c.1.starts::<R>(self.c.0, row) {
                            for line in 0..(V * S::LANES).div_ceil(16) {
                                simd.prefetch(start.wrapping_add(16 * line));
                            }
                        }
                    }
                    // SAFETY: the caller's promise.
                    unsafe { self.store(self.sums::<S, R, V>(simd, row), row) };
                }
            },
        );
    }

    #[inline(always)]
    unsafe fn sums<S: Simd, const R: usize, const V: usize>(
        &self,
        simd: S,
        row: usize,
    ) -> [[Vector<S>; V]; R] {
        let a = self.a.1.starts::<R>(self.a.0, row);
        let Depth { segments, len, steps } = self.depth;
        let mut sums = [[simd.splat(0.0); V]; R];
        for &[mut at, b_offset] in segments {
            let mut b = self.b.wrapping_add(b_offset);
            for _ in 0..len {
                // SAFETY: the caller's promise.
                unsafe {
                    let mut right = [simd.splat(0.0); V];
                    for v in 0..V {
                        right[v] = simd.read(b.add(v * S::LANES));
                    }
                    for r in 0..R {
                        let left = simd.splat(*a[r].add(at));
                        for v in 0..V {
                            sums[r][v] = left.mul_add(right[v], sums[r][v]);
                        }
                    }
                }
                (at, b) = (at + steps[0], b.wrapping_add(steps[1]));
            }
        }
        sums
    }

    #[inline(always)]
    unsafe fn store<S: Simd, const R: usize, const V: usize>(
        &self,
        mut sums: [[Vector<S>; V]; R],
        row: usize,
    ) {
        let (simd, c) = (sums[0][0].0, self.c.1.starts::<R>(self.c.0, row));
        let last = self.size[1] - (V - 1) * S::LANES;
        // Each case spells out its loops, so that they unroll and the sums stay in registers.
        macro_rules! each {
            (|$sum:ident, $to:ident, $v:ident| $body:expr) => {
                for r in 0..R {
                    for $v in 0..V {
                        let ($sum, $to) = (&mut sums[r][$v], c[r].add($v * S::LANES).cast_mut());
                        $body;
                    }
                }
            };
        }
        // SAFETY: the caller's promise. Only `last` lanes of each row's last vector are touched.
        unsafe {
            match self.finish {
                Finish::Store => {}
                Finish::Bias(bias) => {
                    each!(|sum, _to, v| *sum = *sum + simd.read(bias.add(v * S::LANES)))
                }
                Finish::Add if last == S::LANES => each!(|sum, to, _v| *sum = *sum + simd.read(to)),
                Finish::Add => each!(|sum, to, v| {
                    *sum = *sum
                        + Vector(
                            simd,
                            simd.load_first(to, if v + 1 == V { last } else { S::LANES }),
                        )
                }),
            }
            match last == S::LANES {
                true => each!(|sum, to, _v| sum.write(to)),
                false => each!(|sum, to, v| simd.store_first(
                    to,
                    if v + 1 == V { last } else { S::LANES },
                    sum.1
                )),
            }
        }
    }
}
