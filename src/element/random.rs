//! Counter-based random numbers: element `i` of a draw depends only on the seed, the draw's
//! number and `i`. So the result is the same on any number of threads, and on any device.

use crate::moment::Moment;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// SplitMix64's step: the golden ratio in 64 bits.
pub(crate) const GAMMA: u64 = 0x9e37_79b9_7f4a_7c15;

/// SplitMix64's output function.
#[inline]
fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

/// Names an endless sequence of random words.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Key(pub u64);

impl Key {
    #[inline]
    pub fn word(self, index: u64) -> u64 {
        mix(self.0.wrapping_add(index.wrapping_add(1).wrapping_mul(GAMMA)))
    }

    /// A number in `[0, 1)` with `bits` binary digits.
    #[inline]
    pub(super) fn fraction(self, index: u64, bits: u32) -> f64 {
        (self.word(index) >> (64 - bits)) as i64 as f64 * ((1i64 << bits) as f64).recip()
    }

    /// The two fractions that element `index` of a normal draw is made of.
    #[inline]
    pub(crate) fn pair(self, index: u64) -> [f64; 2] {
        [self.fraction(2 * index, 53), self.fraction(2 * index + 1, 53)]
    }

    /// The sequence, for the `rand` crate.
    pub fn rng(self) -> impl rand::Rng + Clone + Send + Sync + use<> {
        Words { key: self, index: 0 }
    }
}

#[derive(Clone)]
struct Words {
    key: Key,
    index: u64,
}

impl rand::TryRng for Words {
    type Error = Infallible;

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        self.index += 1;
        Ok(self.key.word(self.index - 1))
    }

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok((self.try_next_u64()? >> 32) as u32)
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        for chunk in bytes.chunks_mut(8) {
            chunk.copy_from_slice(&self.try_next_u64()?.to_le_bytes()[..chunk.len()]);
        }
        Ok(())
    }
}

/// An endless sequence of keys, one for each draw.
#[derive(Debug)]
pub(super) enum Stream {
    Seeded(Position),
    /// Another name for a stream.
    Proxy(Arc<Stream>),
}

#[derive(Debug)]
pub(super) struct Position {
    pub seed: AtomicU64,
    pub draws: AtomicU64,
    pub seeded: Moment,
}

impl Stream {
    pub fn position(&self) -> &Position {
        match self {
            Self::Seeded(position) => position,
            Self::Proxy(principal) => principal.position(),
        }
    }

    pub fn advance(&self) -> Key {
        let Position { seed, draws, .. } = self.position();
        Key(Key(mix(seed.load(Relaxed))).word(draws.fetch_add(1, Relaxed)))
    }
}
