//! What goes into a kernel call, and what comes out.

use crate::array::Array;
use crate::element::Scalar;
use crate::shape::Layout;

/// An input of a kernel. The variant says what the kernel may do to it.
#[derive(Debug)]
pub enum Operand<'a> {
    /// It is only read.
    Borrowed(&'a Array),
    /// If no other array shares its buffer, the kernel may take that for a result.
    Owned(Array),
    /// It is written in place, so no other array may share its buffer.
    Target(&'a mut Array),
    /// One number for every position. It keeps its full precision beside a half-type array.
    Scalar(Scalar),
}

/// An operand, for a kernel that only reads it.
#[derive(Clone, Copy)]
pub enum Input<'a> {
    Array(&'a Array),
    Scalar(Scalar),
}

impl Operand<'_> {
    #[inline]
    pub fn read(&self) -> Input<'_> {
        match self {
            Self::Borrowed(array) => Input::Array(array),
            Self::Owned(array) => Input::Array(array),
            Self::Target(array) => Input::Array(array),
            Self::Scalar(value) => Input::Scalar(*value),
        }
    }

    #[inline]
    pub fn array(&self) -> Option<&Array> {
        if let Input::Array(array) = self.read() { Some(array) } else { None }
    }

    /// The array, if the kernel may write its result over it.
    #[inline]
    pub fn spent(&self) -> Option<&Array> {
        match self {
            Self::Owned(array) if array.is_unique() => Some(array),
            _ => None,
        }
    }

    /// A handle of the array. An owned one is moved out, so it stays its buffer's sole owner.
    #[inline]
    pub fn take(&mut self) -> Array {
        match std::mem::replace(self, 0.into()) {
            Self::Owned(array) => array,
            other => other.array().expect("the contract asks for an array").clone(),
        }
    }

    #[inline]
    pub fn target(&mut self) -> &mut Array {
        let Self::Target(array) = self else { unreachable!("the contract asks for a target") };
        array
    }
}

impl From<Array> for Operand<'_> {
    #[inline]
    fn from(array: Array) -> Self {
        Self::Owned(array)
    }
}

impl<'a> From<&'a Array> for Operand<'a> {
    #[inline]
    fn from(array: &'a Array) -> Self {
        Self::Borrowed(array)
    }
}

impl<S: Into<Scalar>> From<S> for Operand<'_> {
    #[inline]
    fn from(scalar: S) -> Self {
        Self::Scalar(scalar.into())
    }
}

/// Operands that are only read.
pub fn lend<'a>(arrays: impl IntoIterator<Item = &'a Array>) -> Vec<Operand<'a>> {
    arrays.into_iter().map(Operand::Borrowed).collect()
}

/// The first `N` operands of a call whose contract says that they are arrays.
#[inline]
pub fn arrays<'a, const N: usize>(operands: &'a [Operand<'_>]) -> [&'a Array; N] {
    std::array::from_fn(|n| operands[n].array().expect("the contract asks for an array"))
}

/// The layout of a pointwise result: packed, in the memory order of the first full-size operand.
/// It is `None` if there is no array, or if they do not broadcast together.
#[inline]
pub fn broadcast_layout(operands: &[Operand<'_>]) -> Option<Layout> {
    let arrays = || operands.iter().filter_map(Operand::array);
    let mut dims = *arrays().next()?.dims();
    for array in arrays().skip(1) {
        dims = dims.broadcast(array.dims())?;
    }
    let leader = arrays().find(|array| *array.dims() == dims && !array.layout().repeats());
    Some(leader.map_or_else(|| Layout::contiguous(dims), |array| array.layout().packed()))
}

/// The most results of one call: an LSTM's.
const MAX_OUTPUTS: usize = 6;

/// The results of a call, in the order that its op documents. They are stored inline.
#[derive(Default)]
pub struct Outputs([Option<Array>; MAX_OUTPUTS]);

impl Outputs {
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Array> {
        self.0.iter_mut().flatten()
    }

    pub fn into_vec(self) -> Vec<Array> {
        self.0.into_iter().flatten().collect()
    }

    /// The results of an op that has `N`.
    #[inline]
    pub fn into_arrays<const N: usize>(mut self) -> [Array; N] {
        std::array::from_fn(|n| self.0[n].take().expect("the op has this many results"))
    }
}

impl FromIterator<Array> for Outputs {
    #[inline]
    fn from_iter<I: IntoIterator<Item = Array>>(arrays: I) -> Self {
        let mut outputs = Self::default();
        for (n, array) in arrays.into_iter().enumerate() {
            outputs.0[n] = Some(array);
        }
        outputs
    }
}

impl From<Array> for Outputs {
    #[inline]
    fn from(array: Array) -> Self {
        let mut outputs = Self::default();
        outputs.0[0] = Some(array);
        outputs
    }
}

impl<const N: usize> From<[Array; N]> for Outputs {
    fn from(arrays: [Array; N]) -> Self {
        arrays.into_iter().collect()
    }
}

/// A norm's result, and one number per row or channel for each statistic.
pub struct Normalized {
    pub output: Array,
    /// Zero for a norm that does not centre.
    pub mean: Array,
    /// The mean squared distance from `mean`.
    pub variance: Array,
}

impl From<Normalized> for Outputs {
    fn from(Normalized { output, mean, variance }: Normalized) -> Self {
        [output, mean, variance].into()
    }
}
