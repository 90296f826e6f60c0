//! Products of paired `bf16`s, on a software model of the instructions, so that any machine tests their
//! packing and their tiles. A machine that has the instructions must give the model's bits.

use super::format::{Format, Paired};
use super::{Epilogue, Matrix, MatrixMut, Product};
use crate::backend::cpu::simd::{Pairs, Simd, Vector, WIDEST, with_simd};
use crate::element::{Generator, bf16};
use rand::RngExt;
use std::array::from_fn;

#[derive(Clone, Copy)]
struct Model<S>(S);

fn pair(first: bf16, second: bf16) -> f32 {
    f32::from_bits(u32::from(first.to_bits()) | u32::from(second.to_bits()) << 16)
}

/// One lane of `vdpbf16ps`.
fn dot_pair(a: f32, b: f32, sum: f32) -> f32 {
    let flushed = |x: f32| if x.is_subnormal() { 0f32.copysign(x) } else { x };
    [16, 0].into_iter().fold(flushed(sum), |sum, place| {
        let factor = |pair: f32| flushed(f32::from_bits(pair.to_bits() >> place << 16));
        flushed(factor(a).mul_add(factor(b), sum))
    })
}

fn lanes<S: Simd>(vector: Vector<S>) -> [f32; WIDEST] {
    let mut lanes = [0.0; WIDEST];
    vector.put(&mut lanes);
    lanes
}

impl<S: Simd> Model<S> {
    fn by_lane(self, lane: impl Fn(usize) -> f32) -> Vector<S> {
        self.0.take(&from_fn::<_, WIDEST, _>(|n| if n < S::LANES { lane(n) } else { 0.0 }))
    }
}

impl<S: Simd> Pairs for Model<S> {
    type Simd = S;

    fn simd(self) -> S {
        self.0
    }

    fn enable<R>(self, body: impl FnOnce() -> R) -> R {
        self.0.enable(body)
    }

    #[inline(never)]
    unsafe fn read_pairs(self, from: *const bf16) -> Vector<S> {
        // SAFETY: the caller's promise.
        self.by_lane(|n| unsafe { pair(*from.add(2 * n), *from.add(2 * n + 1)) })
    }

    #[inline(never)]
    unsafe fn interleave(self, first: *const bf16, second: *const bf16) -> Vector<S> {
        // SAFETY: the caller's promise.
        self.by_lane(|n| unsafe { pair(*first.add(n), *second.add(n)) })
    }

    #[inline(never)]
    fn dot_pairs(self, a: Vector<S>, b: Vector<S>, sums: Vector<S>) -> Vector<S> {
        let (a, b, sums) = (lanes(a), lanes(b), lanes(sums));
        self.by_lane(|n| dot_pair(a[n], b[n], sums[n]))
    }
}

/// A matrix in a buffer that ends with its last element. Its gaps hold NaNs.
struct Operand {
    buffer: Vec<bf16>,
    strides: [usize; 2],
}

impl Operand {
    /// By rows, by columns, or with neither contiguous, as `order` is 0, 1 or 2.
    fn new(generator: &Generator, [rows, columns]: [usize; 2], order: usize) -> Self {
        let mut rng = generator.rng();
        let gap = rng.random_range(0..3);
        let strides = [[columns + gap, 1], [1, rows + gap], [2 * columns + gap, 2]][order];
        let mut buffer = vec![bf16::NAN; (rows - 1) * strides[0] + (columns - 1) * strides[1] + 1];
        for n in 0..rows * columns {
            let value = bf16::from_f32(rng.random_range(-1.0..1.0));
            buffer[n / columns * strides[0] + n % columns * strides[1]] = value;
        }
        Self { buffer, strides }
    }

    fn at(&self, row: usize, column: usize) -> f64 {
        self.buffer[row * self.strides[0] + column * self.strides[1]].to_f64()
    }

    fn matrix(&self) -> Matrix<'_, bf16> {
        Matrix::strided(&self.buffer, self.strides[0], self.strides[1])
    }
}

struct Case {
    sizes: [usize; 3],
    a: Operand,
    b: Operand,
    bias: Vec<f32>,
}

impl Case {
    fn run(&self, format: impl Format<Element = bf16>) -> Vec<bf16> {
        let ([m, k, n], a, b) = (self.sizes, self.a.matrix(), self.b.matrix());
        let mut result = vec![bf16::NAN; m * n];
        let (c, epilogue) = (MatrixMut::new(&mut result, n), Epilogue::Bias(&self.bias));
        let takes_dots = Product::suits_dots(m, k, a.column_stride, b.row_stride);
        // SAFETY: the matrices and the bias have these sizes, and a half type is read no further.
        unsafe { Product { m, k, n, a, b, c, epilogue }.run_as(&format, takes_dots) };
        result
    }

    fn check(generator: &Generator, sizes @ [m, k, n]: [usize; 3], orders: [usize; 2]) {
        let a = Operand::new(generator, [m, k], orders[0]);
        let b = Operand::new(generator, [k, n], orders[1]);
        let case = Self { sizes, a, b, bias: (0..n).map(|n| (n % 7) as f32 / 3.0).collect() };
        let found = with_simd!(token simd => case.run(Paired(Model(simd))));
        for (at, found) in found.iter().enumerate() {
            let terms = (0..k).map(|deep| case.a.at(at / n, deep) * case.b.at(deep, at % n));
            let exact = terms.sum::<f64>() + f64::from(case.bias[at % n]);
            let is_near = (found.to_f64() - exact).abs() <= exact.abs() / 256.0 + 1e-4;
            assert!(
                is_near,
                "{sizes:?} in orders {orders:?}: element {at} is {found}, not {exact}"
            );
        }
        #[cfg(target_arch = "x86_64")]
        if let Some(instructions) = crate::backend::cpu::simd::avx512_bf16() {
            assert_eq!(case.run(Paired(instructions)), found, "{sizes:?} in orders {orders:?}");
        }
    }
}

#[test]
fn small_products_of_pairs_are_rounded_once() {
    let generator = Generator::seeded(1);
    for case in 0..90 {
        let sizes = [26, 70, 90].map(|most| generator.rng().random_range(1..=most));
        Case::check(&generator, sizes, [case % 3, case / 3 % 3]);
    }
}

#[test]
fn products_of_pairs_cross_the_edges_of_blocks() {
    let generator = Generator::seeded(2);
    for (sizes, orders) in [
        ([7, 2101, 6], [0, 1]),
        ([23, 191, 5], [0, 1]),
        ([3, 531, 70], [1, 0]),
        ([16, 19, 333], [0, 0]),
        ([151, 7, 531], [1, 1]),
        ([151, 515, 9], [1, 0]),
        ([1160, 513, 1], [0, 1]),
    ] {
        Case::check(&generator, sizes, orders);
    }
}

/// One lane by the model. The instruction, where there is one, must agree.
fn checked_dot_pair(a: f32, b: f32, sum: f32) -> f32 {
    let modelled = dot_pair(a, b, sum);
    #[cfg(target_arch = "x86_64")]
    if let Some(pairs) = crate::backend::cpu::simd::avx512_bf16() {
        let [a, b, sum] = [a, b, sum].map(|lane| pairs.simd().splat(lane));
        let found = lanes(pairs.dot_pairs(a, b, sum))[0];
        let agrees = found.to_bits() == modelled.to_bits() || found.is_nan() && modelled.is_nan();
        assert!(agrees, "the instruction gives {found:e}, and the model {modelled:e}");
    }
    modelled
}

#[test]
fn a_pair_adds_its_second_product_first_and_flushes_subnormal_numbers() {
    let dot = |a: [f32; 2], b: [f32; 2], sum| {
        let [a, b] = [a, b].map(|[x, y]| pair(bf16::from_f32(x), bf16::from_f32(y)));
        checked_dot_pair(a, b, sum)
    };
    let (large, least) = (2f32.powi(30), f32::MIN_POSITIVE);
    assert_eq!(dot([2.0, 3.0], [5.0, 7.0], 0.5), 31.5);
    assert_eq!(dot([1.0, large], [1.0, 1.0], -large), 1.0);
    assert_eq!(dot([large, 1.0], [1.0, 1.0], -large), 0.0);
    assert_eq!(dot([least / 2.0, 0.0], [large, 0.0], 0.0), 0.0);
    assert_eq!(dot([least, 0.0], [0.5, 0.0], 0.0), 0.0);
    assert_eq!(dot([least, 0.0], [1.0, 0.0], least / 2.0), least);
    assert!(dot([least / 2.0, 0.0], [f32::INFINITY, 0.0], 0.0).is_nan());
    assert!(dot([1.0, f32::NAN], [1.0, 0.0], 0.0).is_nan());

    // Any bits, and then factors near 1, whose sums all need rounding.
    let generator = Generator::seeded(3);
    for (kept, set) in [(u32::MAX, 0), (0x83ff_83ff, 0x3c00_3c00)] {
        for _ in 0..20_000 {
            let [a, b, sum] =
                from_fn(|_| f32::from_bits(generator.rng().random::<u32>() & kept | set));
            checked_dot_pair(a, b, sum);
        }
    }
}
