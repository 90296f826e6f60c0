//! The keys and values of the tokens so far.

use super::cache_buffer::CacheBuffer;
use crate::autodiff::Var;
use crate::element::{Float, Int};
use crate::error::Error;
use crate::shape::Axis;
use crate::tensor::{Device, Tape, Tensor};
use crate::user_line::note_caller;
use std::fmt;

/// The keys and values that one attention layer has seen, for generating a token at a time.
///
/// New positions are written in place, into room that doubles when it runs out. The past is copied
/// only then, or while something else still holds it: an earlier result of
/// [`append`](Self::append), a clone of the cache, or a tape. Gradients flow back through it to
/// earlier traced steps.
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// let mut cache = KeyValueCache::default();
/// for _ in 0..3 {
///     let token: Tensor<Rank4<1, 2, 1, 8>> = dev.sample_normal();
///     let (keys, values) = cache.append(token.clone(), token.clone())?;
///     let mixed = causal_attention(token, keys, values);
/// }
/// assert_eq!(cache.len(), 3);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Default)]
pub struct KeyValueCache(Option<[CacheBuffer; 2]>);

impl KeyValueCache {
    /// How many positions it holds.
    pub fn len(&self) -> usize {
        self.0.as_ref().map_or(0, |[keys, _]| keys.len())
    }

    /// Whether it holds no position.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Forgets everything, so that it can take another batch size.
    pub fn clear(&mut self) {
        self.0 = None;
    }

    /// Forgets all but the first `len` positions.
    pub fn truncate(&mut self, len: usize) {
        self.0.iter_mut().flatten().for_each(|buffer| buffer.truncate(len));
    }

    /// Makes what it holds a constant, at which gradients stop.
    pub fn detach(&mut self) {
        self.0.iter_mut().flatten().for_each(CacheBuffer::detach);
    }

    /// For a beam search: sequence `i` of the batch now continues what was sequence `parents[i]`.
    /// One may be continued many times or never, so the batch may grow or shrink.
    ///
    /// An index out of range is an error, which leaves the cache as it was.
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// let dev = Cpu::default();
    /// let (mut cache, prompts) = (KeyValueCache::default(), dev.tensor([[[[1.0f32]]], [[[2.0]]]]));
    /// let _ = cache.append(prompts.clone(), prompts)?;
    /// cache.reorder(&dev.tensor([1i64, 1, 0]))?;
    /// let next: Tensor<Rank4<3, 1, 1, 1>> = dev.zeros();
    /// let (keys, _) = cache.append(next.clone(), next)?;
    /// assert_eq!(keys.to_vec(), [2.0, 0.0, 2.0, 0.0, 1.0, 0.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn reorder<B: Axis, I: Int, D: Device>(
        &mut self,
        parents: &Tensor<(B,), I, D>,
    ) -> Result<(), Error> {
        let _line = note_caller();
        if let Some([keys, values]) = &self.0 {
            self.0 = Some([keys.reordered(&parents.var)?, values.reordered(&parents.var)?]);
        }
        Ok(())
    }

    /// Adds `[batch, groups, length, depth]` keys and values, and returns all so far.
    ///
    /// It is an error, which leaves the cache as it was, if another axis or the element type
    /// differs from before. So is a traced step after untraced ones of a trainable model, whose
    /// gradient would be lost; [`detach`](Self::detach) first if that is meant.
    #[track_caller]
    pub fn append<B: Axis, G: Axis, L: Axis, K: Axis, E: Float, D: Device, T: Tape>(
        &mut self,
        key: Tensor<(B, G, L, K), E, D, T>,
        value: Tensor<(B, G, L, K), E, D, T>,
    ) -> Result<(Tensor<(B, G, usize, K), E, D, T>, Tensor<(B, G, usize, K), E, D, T>), Error> {
        let _line = note_caller();
        let [keys, values] = self.extend([key.var, value.var])?;
        Ok((Tensor::try_wrap(Ok(keys), key.device)?, Tensor::try_wrap(Ok(values), value.device)?))
    }

    pub(super) fn extend(&mut self, [key, value]: [Var; 2]) -> Result<[Var; 2], Error> {
        if key.dims() != value.dims() {
            return Err(Error::mismatch("the cache's keys and values", key.dims(), value.dims()));
        }
        let [keys, values] = self.0.get_or_insert_with(|| [&key, &value].map(CacheBuffer::before));
        keys.make_room(&key)?;
        values.make_room(&value)?;
        let [keys, values] = self.0.take().expect("it was just filled");
        let both = self.0.insert([keys.append(key), values.append(value)]);
        Ok(both.each_ref().map(|buffer| buffer.values().clone()))
    }
}

impl fmt::Debug for KeyValueCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyValueCache").field("len", &self.len()).finish()
    }
}
