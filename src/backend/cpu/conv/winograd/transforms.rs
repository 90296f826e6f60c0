//! The linear maps of F(4, 3), on one row or column of vectors.
//!
//! They evaluate and interpolate polynomials at the points `0, ±A, ±B, ∞`. These `A` and `B` lose
//! several times less precision than the textbook's 1 and 2.

use crate::kernel::Real;

const A: f64 = 0.625;
const B: f64 = 1.5;
/// One over the Lagrange denominators of the points `0`, `±A` and `±B`.
const AT_0: f64 = 1.0 / (A * A * B * B);
const AT_A: f64 = 0.5 / (A * A * (A * A - B * B));
const AT_B: f64 = 0.5 / (B * B * (B * B - A * A));

/// A map from `N` numbers to `M`.
pub trait Transform<const N: usize, const M: usize> {
    fn line<R: Real>(x: [R; N]) -> [R; M];

    /// Applies it down the columns of a square, and then along the rows. `read` and `write` take
    /// row-major positions.
    #[inline(always)]
    fn square<R: Real>(zero: R, read: impl Fn(usize) -> R, mut write: impl FnMut(usize, R)) {
        let mut half = [[zero; N]; M];
        for column in 0..N {
            let mut line = [zero; N];
            for row in 0..N {
                line[row] = read(row * N + column);
            }
            let line = Self::line(line);
            for row in 0..M {
                half[row][column] = line[row];
            }
        }
        for row in 0..M {
            let line = Self::line(half[row]);
            for column in 0..M {
                write(row * M + column, line[column]);
            }
        }
    }
}

/// `x * factor + term`
#[inline(always)]
fn fma<R: Real>(x: R, factor: f64, term: R) -> R {
    x.mul_add(x.constant(factor), term)
}

pub struct Input;
impl Transform<6, 6> for Input {
    #[inline(always)]
    fn line<R: Real>([d0, d1, d2, d3, d4, d5]: [R; 6]) -> [R; 6] {
        let (even_a, odd_a) = (fma(d2, -B * B, d4), fma(d1, -B * B, d3));
        let (even_b, odd_b) = (fma(d2, -A * A, d4), fma(d1, -A * A, d3));
        [
            fma(d0, A * A * B * B, fma(d2, -A * A - B * B, d4)),
            fma(odd_a, A, even_a),
            fma(odd_a, -A, even_a),
            fma(odd_b, B, even_b),
            fma(odd_b, -B, even_b),
            fma(d1, A * A * B * B, fma(d3, -A * A - B * B, d5)),
        ]
    }
}

pub struct Kernel;
impl Transform<3, 6> for Kernel {
    #[inline(always)]
    fn line<R: Real>([g0, g1, g2]: [R; 3]) -> [R; 6] {
        let (even_a, even_b) = (fma(g2, A * A, g0) * AT_A, fma(g2, B * B, g0) * AT_B);
        [
            g0 * AT_0,
            fma(g1, A * AT_A, even_a),
            fma(g1, -A * AT_A, even_a),
            fma(g1, B * AT_B, even_b),
            fma(g1, -B * AT_B, even_b),
            g2,
        ]
    }
}

pub struct Output;
impl Transform<6, 4> for Output {
    #[inline(always)]
    fn line<R: Real>([m0, m1, m2, m3, m4, m5]: [R; 6]) -> [R; 4] {
        let (even_a, odd_a, even_b, odd_b) = (m1 + m2, m1 - m2, m3 + m4, m3 - m4);
        [
            m0 + even_a + even_b,
            fma(odd_a, A, odd_b * B),
            fma(even_a, A * A, even_b * (B * B)),
            fma(odd_a, A * A * A, fma(odd_b, B * B * B, m5)),
        ]
    }
}

/// The transpose of [`Output`].
pub struct OutputGradient;
impl Transform<4, 6> for OutputGradient {
    #[inline(always)]
    fn line<R: Real>([y0, y1, y2, y3]: [R; 4]) -> [R; 6] {
        let (even_a, odd_a) = (fma(y2, A * A, y0), fma(y3, A * A, y1));
        let (even_b, odd_b) = (fma(y2, B * B, y0), fma(y3, B * B, y1));
        [
            y0,
            fma(odd_a, A, even_a),
            fma(odd_a, -A, even_a),
            fma(odd_b, B, even_b),
            fma(odd_b, -B, even_b),
            y3,
        ]
    }
}

/// The transpose of [`Kernel`].
pub struct KernelGradient;
impl Transform<6, 3> for KernelGradient {
    #[inline(always)]
    fn line<R: Real>([u0, u1, u2, u3, u4, u5]: [R; 6]) -> [R; 3] {
        let (even_a, even_b) = ((u1 + u2) * AT_A, (u3 + u4) * AT_B);
        [
            fma(u0, AT_0, even_a + even_b),
            fma(u1 - u2, A * AT_A, (u3 - u4) * (B * AT_B)),
            fma(even_a, A * A, fma(even_b, B * B, u5)),
        ]
    }
}
