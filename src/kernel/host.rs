//! The ops that another crate computes, in main memory.

use crate::shape::Dims;

/// A routine that runs on the host, once for each item of a batch. On another device the door
/// downloads the operands and uploads the results.
///
/// The operands are all `f32` or all `f64`. Each has the same batch axes, and then the axes of one
/// item, and so has each result. An empty operand gives results of zeros.
#[derive(Clone, Debug, PartialEq)]
pub struct HostOp {
    /// What the user called, for messages.
    pub name: &'static str,
    pub routine: Routine,
    /// The sizes of one item of each operand.
    pub operands: Vec<Dims>,
    /// The same for each result.
    pub results: Vec<Dims>,
}

/// What a [`HostOp`] does with one item. Routines are safe code, so no size is a matter of safety.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Routine {
    #[cfg(feature = "fft")]
    Fourier(Fourier),
    #[cfg(feature = "linalg")]
    Linalg(Linalg),
}

impl HostOp {
    /// The batch axes of the first operand, which has these `dims`.
    pub fn batch(&self, dims: &Dims) -> Option<Dims> {
        dims.strip_suffix(&self.operands.first()?[..]).map(Dims::new)
    }
}

/// A discrete Fourier transform of one line. A complex line is two operands, or two results.
#[cfg(feature = "fft")]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fourier {
    pub kind: FourierKind,
    /// The length of the signal.
    pub len: usize,
    /// A factor on every frequency.
    pub scale: f64,
    /// For a real signal, a further factor on each frequency that also stands for its negative: all
    /// but 0 and `len / 2`.
    pub mirrored: f64,
}

#[cfg(feature = "fft")]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FourierKind {
    /// `re, im → re, im`, with `exp(-2πi jk / len)`.
    Forward,
    /// The same with `exp(2πi jk / len)`.
    Inverse,
    /// `x → re, im`: the first `len / 2 + 1` frequencies of `Forward`.
    FromReal,
    /// `re, im → x`: `Inverse`, where the other frequencies are the conjugates of those given.
    ToReal,
}

/// A routine on `f64` matrices. It refuses a matrix `a` that is not finite, unless it says otherwise.
#[cfg(feature = "linalg")]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Linalg {
    /// `a → l`, of the symmetric part.
    Cholesky,
    /// `a → q, r`. An element of the diagonal that is at most `rounding` times the length of its
    /// column becomes 0.
    Qr { rounding: f64 },
    /// `a → u, s, vᵀ`
    Svd,
    /// `a → values, vectors`, of the symmetric part.
    Eigh,
    /// `a → factors, order of the rows, sign, ln |det|`. A singular matrix that is not refused has
    /// factors of NaN.
    Lu { refuse_singular: bool },
    /// `factors, order, b → a⁻¹ b`, or `a⁻ᵀ b`.
    LuSolve { transposed: bool },
    /// `a, b → a⁻¹ b`
    TriangularSolve(Triangle),
    /// `a → exp(a)`, which is NaN if `a` is not finite.
    Exp,
}

/// One half of a square matrix, with the diagonal.
#[cfg(feature = "linalg")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Triangle {
    /// On and below the diagonal.
    Lower,
    /// On and above the diagonal.
    Upper,
}
