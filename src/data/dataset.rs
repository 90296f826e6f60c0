//! What batches are drawn from: tensors in memory, parts of a dataset, or a user's own type.

use super::order::permutation;
use crate::array::Array;
use crate::backend::fallible;
use crate::element::Element;
use crate::error::{Error, Result, catch};
use crate::ops::index::index_select;
use crate::shape::{Axis, HasAxis, With};
use crate::tensor::{Device, Tensor};
use std::sync::Arc;

/// Numbered samples that can be fetched a batch at a time.
///
/// A tensor is a dataset along its first axis, and so is a tuple of up to six datasets of one
/// length. Implement it for samples that are read or computed on demand:
///
/// ```
/// # use shapegrad::prelude::*;
/// /// Each stretch of 4 tokens in a text.
/// struct Windows(Vec<i64>);
///
/// impl Dataset for Windows {
///     type Batch<B: Axis> = Tensor<(B, Const<4>), i64>;
///
///     fn num_samples(&self) -> Result<usize, Error> {
///         Ok(self.0.windows(4).len())
///     }
///
///     fn batch<B: Axis>(&self, indices: &[usize], size: B) -> Result<Self::Batch<B>, Error> {
///         let tokens = indices.iter().flat_map(|&start| &self.0[start..start + 4]);
///         Cpu::default().tensor_from_vec(tokens.copied().collect(), (size, Const))
///     }
/// }
///
/// let mut batches = Batches::drop_remainder(Windows((0..9).collect()), Const::<2>)?;
/// assert_eq!(batches.next().unwrap()?.array(), [[0, 1, 2, 3], [1, 2, 3, 4]]);
/// # Ok::<(), Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a dataset",
    note = "an untraced tensor of rank 1 or more is one, and so is a tuple of datasets"
)]
pub trait Dataset {
    /// Some samples together, along the axis `B`.
    type Batch<B: Axis>;

    /// How many samples there are. It is an error if the parts of a tuple disagree.
    fn num_samples(&self) -> Result<usize, Error>;

    /// The samples at `indices`, in that order. `size` is their number, as an axis.
    ///
    /// For a run to be repeatable, the result must depend on `indices` alone. So draw random
    /// augmentations in the training loop.
    fn batch<B: Axis>(&self, indices: &[usize], size: B) -> Result<Self::Batch<B>, Error>;

    /// The samples at `indices`, as a dataset. None is copied.
    fn subset(self, indices: impl IntoIterator<Item = usize>) -> Result<Subset<Self>, Error>
    where
        Self: Sized,
    {
        let samples = self.num_samples()?;
        let indices = indices.into_iter().map(|index| in_range(index, samples));
        Ok(Subset { indices: Arc::new(fallible::try_collect(indices)?), whole: Arc::new(self) })
    }

    /// Deals the samples at random into two datasets. The first gets `fraction` of them, rounded
    /// to the nearest, and the second all the others.
    fn random_split(self, fraction: f64, seed: u64) -> Result<(Subset<Self>, Subset<Self>), Error>
    where
        Self: Sized,
    {
        if !(0.0..=1.0).contains(&fraction) {
            let message = format!("random_split: the fraction is {fraction}, and not from 0 to 1");
            return Err(Error::Argument(message));
        }
        // No epoch has this number, so a shuffle with the same seed is unrelated.
        let order = permutation(self.num_samples()?, seed, u64::MAX)?;
        let (first, second) = order.split_at((order.len() as f64 * fraction).round() as usize);
        let whole = Arc::new(self);
        let part = |indices: &[usize]| -> Result<_> {
            let indices = Arc::new(fallible::collect(indices.iter().copied())?);
            Ok(Subset { whole: whole.clone(), indices })
        };
        Ok((part(first)?, part(second)?))
    }
}

fn in_range(index: usize, samples: usize) -> Result<usize> {
    match index < samples {
        true => Ok(index),
        false => Err(Error::Index(format!("sample {index} is out of range for {samples} samples"))),
    }
}

impl<S: HasAxis<0>, E: Element, D: Device> Dataset for Tensor<S, E, D> {
    type Batch<B: Axis> = Tensor<With<S, 0, B>, E, D>;

    fn num_samples(&self) -> Result<usize, Error> {
        Ok(self.dims()[0])
    }

    fn batch<B: Axis>(&self, indices: &[usize], _: B) -> Result<Self::Batch<B>, Error> {
        self.clone().try_apply(|all| {
            let at = Array::from_fn(all.array().place(), &[indices.len()], |n| indices[n] as i64)?;
            catch(|| index_select(all, at.into(), 0))
        })
    }
}

fn common_length(lengths: &[usize]) -> Result<usize> {
    match lengths.iter().all(|&length| length == lengths[0]) {
        true => Ok(lengths[0]),
        false => Err(Error::Shape(format!("the parts of a dataset have {lengths:?} samples"))),
    }
}

macro_rules! tuples {
    ($($($Part:ident $n:tt)+;)*) => {$(
        impl<$($Part: Dataset),+> Dataset for ($($Part,)+) {
            type Batch<B: Axis> = ($($Part::Batch<B>,)+);

            fn num_samples(&self) -> Result<usize, Error> {
                common_length(&[$(self.$n.num_samples()?),+])
            }

            fn batch<B: Axis>(&self, indices: &[usize], size: B) -> Result<Self::Batch<B>, Error> {
                Ok(($(self.$n.batch(indices, size)?,)+))
            }
        }
    )*};
}

tuples! {
    P0 0;
    P0 0 P1 1;
    P0 0 P1 1 P2 2;
    P0 0 P1 1 P2 2 P3 3;
    P0 0 P1 1 P2 2 P3 3 P4 4;
    P0 0 P1 1 P2 2 P3 3 P4 4 P5 5;
}

macro_rules! pointers {
    ($($Pointer:ty),*) => {$(
        impl<T: Dataset> Dataset for $Pointer {
            type Batch<B: Axis> = T::Batch<B>;

            fn num_samples(&self) -> Result<usize, Error> {
                (**self).num_samples()
            }

            fn batch<B: Axis>(&self, indices: &[usize], size: B) -> Result<Self::Batch<B>, Error> {
                (**self).batch(indices, size)
            }
        }
    )*};
}
pointers!(&T, Arc<T>);

/// Some samples of another dataset, from [`Dataset::subset`] or [`Dataset::random_split`].
#[derive(Debug)]
pub struct Subset<T> {
    whole: Arc<T>,
    indices: Arc<Vec<usize>>,
}

impl<T> Subset<T> {
    /// The number that each of these samples has in the whole dataset.
    pub fn indices(&self) -> &[usize] {
        &self.indices
    }
}

impl<T> Clone for Subset<T> {
    fn clone(&self) -> Self {
        Self { whole: self.whole.clone(), indices: self.indices.clone() }
    }
}

impl<T: Dataset> Dataset for Subset<T> {
    type Batch<B: Axis> = T::Batch<B>;

    fn num_samples(&self) -> Result<usize, Error> {
        Ok(self.indices.len())
    }

    fn batch<B: Axis>(&self, indices: &[usize], size: B) -> Result<Self::Batch<B>, Error> {
        let outer = |&index: &usize| Ok(self.indices[in_range(index, self.indices.len())?]);
        self.whole.batch(&fallible::try_collect(indices.iter().map(outer))?, size)
    }
}
