//! Counter-based random numbers: element `i` of a draw depends only on the seed, the draw's
//! number and `i`. So the result is the same on any number of threads, and on any device.

use crate::error::{Error, Result};
use std::cell::RefCell;
use std::convert::Infallible;
use std::f64::consts::TAU;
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
    fn fraction(self, index: u64, bits: u32) -> f64 {
        (self.word(index) >> (64 - bits)) as i64 as f64 / (1i64 << bits) as f64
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

/// A device's stream of random numbers. Clones share the stream.
#[derive(Clone, Debug)]
pub struct Generator(Arc<Stream>);

#[derive(Debug)]
struct Stream {
    seed: AtomicU64,
    draws: AtomicU64,
}

impl Generator {
    /// A new stream.
    pub fn seeded(seed: u64) -> Self {
        Self(Arc::new(Stream { seed: seed.into(), draws: 0.into() }))
    }

    /// An independent stream, seeded by one draw from this one.
    pub fn fork(&self) -> Self {
        Self::seeded(self.draw().0)
    }

    /// A generator for the `rand` crate, seeded by one draw from this stream.
    pub fn rng(&self) -> impl rand::Rng + Clone + Send + Sync + use<> {
        self.draw().rng()
    }

    /// The key of the next draw. A whole tensor takes one.
    pub(crate) fn draw(&self) -> Key {
        SCRIPTS.with_borrow_mut(|scripts| scripted(scripts, self).0)
    }

    fn advance(&self) -> Key {
        Key(Key(mix(self.0.seed.load(Relaxed))).word(self.0.draws.fetch_add(1, Relaxed)))
    }

    /// The seed, and the number of draws so far.
    pub(crate) fn state(&self) -> [u64; 2] {
        [self.0.seed.load(Relaxed), self.0.draws.load(Relaxed)]
    }

    pub(crate) fn restore(&self, [seed, draws]: [u64; 2]) {
        self.0.seed.store(seed, Relaxed);
        self.0.draws.store(draws, Relaxed);
    }
}

/// The draws of a stretch of code, from whichever streams, so that it can be run again alike.
#[derive(Default)]
pub(crate) struct Draws(Vec<Key>);

/// What becomes of this thread's draws while some code runs.
#[derive(Default)]
struct Script {
    /// Keys to hand out in place of the streams' own.
    replay: Option<std::vec::IntoIter<Key>>,
    /// Each key that was handed out, and the stream that it advanced, if any.
    log: Vec<(Option<Generator>, Key)>,
}

thread_local! {
    /// The scripts in progress, with the innermost last.
    static SCRIPTS: RefCell<Vec<Script>> = const { RefCell::new(Vec::new()) };
}

/// The next key, and whether `generator` advanced for it. Scripts outside a replay see nothing.
fn scripted(scripts: &mut [Script], generator: &Generator) -> (Key, bool) {
    let Some((script, outer)) = scripts.split_last_mut() else {
        return (generator.advance(), true);
    };
    let replayed = script.replay.as_mut().and_then(Iterator::next);
    let (key, advanced) = replayed.map_or_else(|| scripted(outer, generator), |key| (key, false));
    script.log.push((advanced.then(|| generator.clone()), key));
    (key, advanced)
}

impl Script {
    /// Runs `code` under this script, which ends also if that panics, and returns the log.
    fn direct<R>(self, code: impl FnOnce() -> R) -> (R, Vec<(Option<Generator>, Key)>) {
        struct Ends(usize);
        impl Drop for Ends {
            fn drop(&mut self) {
                SCRIPTS.with_borrow_mut(|scripts| scripts.truncate(self.0));
            }
        }
        let _ends = Ends(SCRIPTS.with_borrow(Vec::len));
        SCRIPTS.with_borrow_mut(|scripts| scripts.push(self));
        (code(), SCRIPTS.with_borrow_mut(Vec::pop).expect("it was pushed above").log)
    }
}

impl Draws {
    /// Runs `code`, and notes what it draws on this thread.
    pub(crate) fn record<R>(code: impl FnOnce() -> R) -> (R, Self) {
        let (result, log) = Script::default().direct(code);
        (result, Self(log.into_iter().map(|(_, key)| key).collect()))
    }

    /// Runs `code` with these draws again. No stream advances.
    pub(crate) fn replay<R>(&self, op: &str, code: impl FnOnce() -> R) -> Result<R> {
        let script = Script { replay: Some(self.0.clone().into_iter()), log: Vec::new() };
        let (result, log) = script.direct(code);
        let (first, again) = (self.0.len(), log.len());
        (first == again).then_some(result).ok_or_else(|| {
            Error::Gradient(format!(
                "{op}: the function made {first} random draws at first and {again} when it was run \
                 again, so it does not compute the same thing"
            ))
        })
    }
}

/// Runs `code`, and lists each of its draws on this thread that advanced a stream.
#[cfg(feature = "cuda")]
pub(crate) fn watch_draws<R>(code: impl FnOnce() -> R) -> (R, Vec<(Generator, Key)>) {
    let (result, log) = Script::default().direct(code);
    (result, log.into_iter().filter_map(|(stream, key)| Some((stream?, key))).collect())
}

/// The distributions that every device draws from by itself.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Distribution {
    /// Even over `low..high`. An integer element is the draw rounded down.
    Uniform {
        /// The lower bound.
        low: f64,
        /// The upper bound.
        high: f64,
    },
    /// The bell curve.
    Normal {
        /// Its centre.
        mean: f64,
        /// Its standard deviation.
        std: f64,
    },
    /// One with this probability, and otherwise zero.
    Bernoulli(f64),
}

impl Distribution {
    pub(crate) fn checked(self) -> Result<Self> {
        let (valid, rule) = match self {
            Self::Uniform { low, high } => {
                (low <= high && (high - low).is_finite(), "finite bounds with low <= high")
            }
            Self::Normal { mean, std } => {
                (std >= 0.0 && (mean + std).is_finite(), "a finite mean and std, with std >= 0")
            }
            Self::Bernoulli(chance) => ((0.0..=1.0).contains(&chance), "a probability from 0 to 1"),
        };
        valid.then_some(self).ok_or_else(|| Error::Argument(format!("{self:?} needs {rule}")))
    }

    /// Element `index` of a draw. A uniform fraction has only `bits` digits, so that a type with
    /// no more than those cannot round it up to 1.
    #[inline]
    pub(crate) fn at(self, key: Key, index: u64, bits: u32) -> f64 {
        match self {
            Self::Uniform { low, high } => low + (high - low) * key.fraction(index, bits),
            Self::Bernoulli(chance) => f64::from(key.fraction(index, 53) < chance),
            Self::Normal { mean, std } => {
                // Box and Muller's transform.
                let radius = (-2.0 * (1.0 - key.fraction(2 * index, 53)).ln()).sqrt();
                mean + std * radius * (TAU * key.fraction(2 * index + 1, 53)).cos()
            }
        }
    }
}

impl rand::distr::Distribution<f64> for Distribution {
    fn sample<R: rand::Rng + ?Sized>(&self, rng: &mut R) -> f64 {
        self.at(Key(rng.next_u64()), 0, f64::MANTISSA_DIGITS)
    }
}
