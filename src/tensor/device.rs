//! Devices, and the ways to make a tensor on one.

use super::{Literal, Tensor};
use crate::array::{Array, Place};
use crate::element::{DType, Distribution, Element, Float, Generator, Number};
use crate::error::{Error, OrPanic, Result, catch};
use crate::kernel::Op;
use crate::ops::diagonal::eye;
use crate::shape::{Axis, Dims, Rank1, Rank2, Shape, StaticShape};
use crate::user_line::note_caller;
use rand::RngExt;
use std::fmt::Debug;

pub(super) mod sealed {
    pub trait OnPlace {
        fn place(&self) -> super::Place;
        fn generator_mut(&mut self) -> &mut super::Generator;
        /// The same hardware with another stream.
        fn with_generator(&self, generator: super::Generator) -> Self;
    }
}

/// Where tensors live, with a stream of random numbers that its clones share.
///
/// A function that takes its shape as a type panics if the memory cannot be had. Its `_shaped`
/// twin takes the shape as a value, which may have run-time sizes, and returns an [`Error`].
pub trait Device: sealed::OnPlace + Clone + Debug + Send + Sync + 'static {
    /// The stream of random numbers.
    fn generator(&self) -> &Generator;

    /// The same hardware with an independent stream, seeded by one draw from this one.
    fn fork(&self) -> Self {
        self.with_generator(self.generator().fork())
    }

    /// Gives back to the system the memory that this device keeps for reuse. Live tensors are not
    /// touched, and the next steps are slower while the cache fills again.
    ///
    /// No program has to call this: a device empties its cache before it refuses an allocation. It
    /// is for making room for other code or other processes. The CPU never fails here, and leaves
    /// its other threads their scratch buffers, a few megabytes each. A GPU waits for its work
    /// first, and so gives an error inside a captured step.
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// let dev = Cpu::default();
    /// drop(dev.zeros::<Rank2<4096, 4096>, f32>());
    /// dev.release_memory()?;
    /// # Ok::<(), Error>(())
    /// ```
    fn release_memory(&self) -> Result<(), Error>;

    /// A tensor from a number or from nested arrays.
    #[track_caller]
    fn tensor<A: Literal>(&self, values: A) -> Tensor<A::Shape, A::Element, Self> {
        self.tensor_from_slice(values.flat(), A::Shape::default()).or_panic()
    }

    /// A tensor of row-major `values`, whose length must fit `shape`.
    #[track_caller]
    fn tensor_from_vec<S: Shape, E: Element>(
        &self,
        values: Vec<E>,
        shape: S,
    ) -> Result<Tensor<S, E, Self>, Error> {
        self.tensor_from_slice(&values, shape)
    }

    /// The same as [`tensor_from_vec`](Self::tensor_from_vec), from borrowed values.
    #[track_caller]
    fn tensor_from_slice<S: Shape, E: Element>(
        &self,
        values: &[E],
        shape: S,
    ) -> Result<Tensor<S, E, Self>, Error> {
        let _line = note_caller();
        Tensor::from_array(Array::from_slice(self.place(), &shape.to_dims(), values), self)
    }

    /// All zeros.
    #[track_caller]
    fn zeros<S: StaticShape, E: Element>(&self) -> Tensor<S, E, Self> {
        self.full(E::ZERO)
    }

    /// All ones.
    #[track_caller]
    fn ones<S: StaticShape, E: Element>(&self) -> Tensor<S, E, Self> {
        self.full(E::ONE)
    }

    /// `value` everywhere.
    #[track_caller]
    fn full<S: StaticShape, E: Element>(&self, value: E) -> Tensor<S, E, Self> {
        self.full_shaped(S::default(), value).or_panic()
    }

    /// `0, 1, .., N - 1`
    #[track_caller]
    fn arange<const N: usize, E: Number>(&self) -> Tensor<Rank1<N>, E, Self> {
        self.arange_shaped(Default::default()).or_panic()
    }

    /// `N` evenly spaced numbers, of which the first is `start` and the last is `end`. A single one is
    /// `start`.
    #[track_caller]
    fn linspace<const N: usize, E: Float>(
        &self,
        start: f64,
        end: f64,
    ) -> Tensor<Rank1<N>, E, Self> {
        self.linspace_shaped(Default::default(), start, end).or_panic()
    }

    /// The identity matrix.
    #[track_caller]
    fn eye<const N: usize, E: Element>(&self) -> Tensor<Rank2<N, N>, E, Self> {
        self.eye_shaped(Default::default()).or_panic()
    }

    /// `0, 1, .., N - 1` in a random order.
    #[track_caller]
    fn randperm<const N: usize>(&self) -> Tensor<Rank1<N>, i64, Self> {
        self.randperm_shaped(Default::default()).or_panic()
    }

    /// Draws from the standard normal distribution.
    #[track_caller]
    fn sample_normal<S: StaticShape, E: Float>(&self) -> Tensor<S, E, Self> {
        self.sample(Distribution::Normal { mean: 0.0, std: 1.0 })
    }

    /// Draws evenly from `0..1`.
    #[track_caller]
    fn sample_uniform<S: StaticShape, E: Float>(&self) -> Tensor<S, E, Self> {
        self.sample(Distribution::Uniform { low: 0.0, high: 1.0 })
    }

    /// Draws from `distribution`, whose parameters must be in range.
    #[track_caller]
    fn sample<S: StaticShape, E: Element>(&self, distribution: Distribution) -> Tensor<S, E, Self> {
        self.sample_shaped(S::default(), distribution).or_panic()
    }

    /// All zeros.
    #[track_caller]
    fn zeros_shaped<S: Shape, E: Element>(&self, shape: S) -> Result<Tensor<S, E, Self>, Error> {
        self.full_shaped(shape, E::ZERO)
    }

    /// All ones.
    #[track_caller]
    fn ones_shaped<S: Shape, E: Element>(&self, shape: S) -> Result<Tensor<S, E, Self>, Error> {
        self.full_shaped(shape, E::ONE)
    }

    /// `value` everywhere.
    #[track_caller]
    fn full_shaped<S: Shape, E: Element>(
        &self,
        shape: S,
        value: E,
    ) -> Result<Tensor<S, E, Self>, Error> {
        let _line = note_caller();
        let dims = Dims::checked(&shape.to_dims())?;
        Tensor::from_array(Array::full(self.place(), dims, E::DTYPE, value.into()), self)
    }

    /// `0, 1, 2, ..` along one axis.
    #[track_caller]
    fn arange_shaped<A: Axis, E: Number>(
        &self,
        shape: (A,),
    ) -> Result<Tensor<(A,), E, Self>, Error> {
        let _line = note_caller();
        let values = Array::from_fn(self.place(), &shape.to_dims(), |n| (n as i64).to::<E>());
        Tensor::from_array(values, self)
    }

    /// Evenly spaced numbers along one axis, from `start` to `end`, which must be finite.
    #[track_caller]
    fn linspace_shaped<A: Axis, E: Float>(
        &self,
        shape: (A,),
        start: f64,
        end: f64,
    ) -> Result<Tensor<(A,), E, Self>, Error> {
        let _line = note_caller();
        Tensor::from_array(linspace(self.place(), shape.0.size(), [start, end], E::DTYPE), self)
    }

    /// Ones on the diagonal, and zeros elsewhere. It need not be square.
    #[track_caller]
    fn eye_shaped<A: Axis, B: Axis, E: Element>(
        &self,
        shape: (A, B),
    ) -> Result<Tensor<(A, B), E, Self>, Error> {
        let _line = note_caller();
        let sizes = [shape.0.size(), shape.1.size()];
        Tensor::try_wrap(catch(|| eye(self.place(), sizes, E::DTYPE)), self.clone())
    }

    /// `0, 1, 2, ..` along one axis, in a random order.
    #[track_caller]
    fn randperm_shaped<A: Axis>(&self, shape: (A,)) -> Result<Tensor<(A,), i64, Self>, Error> {
        let _line = note_caller();
        Tensor::from_array(randperm(self.place(), shape.0.size(), self.generator()), self)
    }

    /// Draws from `distribution`.
    #[track_caller]
    fn sample_shaped<S: Shape, E: Element>(
        &self,
        shape: S,
        distribution: Distribution,
    ) -> Result<Tensor<S, E, Self>, Error> {
        let _line = note_caller();
        let array =
            sample(self.place(), &shape.to_dims(), E::DTYPE, distribution, self.generator());
        Tensor::from_array(array, self)
    }

    /// Draws from any distribution of `rand` or `rand_distr`, on the host, and casts to `E`.
    #[track_caller]
    fn sample_from<S: Shape, E: Element, X: Element>(
        &self,
        shape: S,
        distribution: impl rand::distr::Distribution<X>,
    ) -> Result<Tensor<S, E, Self>, Error> {
        let _line = note_caller();
        let mut rng = self.generator().rng();
        let draw = |_| rng.sample(&distribution).to::<E>();
        Tensor::from_array(Array::from_fn(self.place(), &shape.to_dims(), draw), self)
    }
}

fn sample(
    place: Place,
    dims: &[usize],
    dtype: DType,
    distribution: Distribution,
    generator: &Generator,
) -> Result<Array> {
    Array::random(place, Dims::checked(dims)?, dtype, distribution.checked()?, generator)
}

fn linspace(place: Place, len: usize, [start, end]: [f64; 2], dtype: DType) -> Result<Array> {
    if !start.is_finite() || !end.is_finite() {
        return Err(Error::Argument(format!("linspace: {start} to {end} is not a finite range")));
    }
    // Each half is measured from its own end, so both ends are exact.
    let gaps = len.saturating_sub(1).max(1) as f64;
    let half_step = (end / 2.0 - start / 2.0) / gaps;
    let steps = |count: usize| half_step * (2.0 * count as f64);
    let point = |n: usize| if 2 * n < len { start + steps(n) } else { end - steps(len - 1 - n) };
    let points = Array::from_fn(place, &[len], point)?;
    catch(|| Ok(points.cast(dtype)))
}

/// The order of random keys. With 53 bits each, a tie is too rare to matter.
fn randperm(place: Place, len: usize, generator: &Generator) -> Result<Array> {
    let unit = Distribution::Uniform { low: 0.0, high: 1.0 };
    let keys = sample(place, &[len], DType::F64, unit, generator)?;
    catch(|| Op::ArgSort { axis: 0, descending: false, count: len }.try_run([keys.into()]))
}

/// The processor that the program runs on.
///
/// It uses rayon's threads, so `RAYON_NUM_THREADS` and a pool of your own both work. One seed gives
/// the same bits on any number of them.
#[derive(Clone, Debug)]
pub struct Cpu(pub(crate) Generator);

impl Cpu {
    /// A device with a stream of its own.
    pub fn seeded(seed: u64) -> Self {
        Self(Generator::seeded(seed))
    }

    /// `"avx512"`, `"avx2"`, `"neon"`, `"simd128"` or `"portable"`: the best that this machine has,
    /// unless the environment variable `SHAPEGRAD_ISA` names another.
    pub fn instruction_set() -> &'static str {
        crate::backend::cpu::instruction_set()
    }

    /// Lets large 3 × 3 convolutions use Winograd's method. It is on at first, and holds for the
    /// whole process.
    ///
    /// The method is faster, but its rounding error is relative to the largest value in a 4 × 4
    /// tile of the output, and an infinity in the input turns the tiles around it to NaN. With it
    /// off, each output depends only on the inputs under its window.
    pub fn allow_winograd(allowed: bool) {
        crate::backend::cpu::allow_winograd(allowed);
    }
}

/// Seed 0.
impl Default for Cpu {
    fn default() -> Self {
        Self::seeded(0)
    }
}

impl sealed::OnPlace for Cpu {
    fn place(&self) -> Place {
        Place::Cpu
    }

    fn generator_mut(&mut self) -> &mut Generator {
        &mut self.0
    }

    fn with_generator(&self, generator: Generator) -> Self {
        Self(generator)
    }
}

impl Device for Cpu {
    fn generator(&self) -> &Generator {
        &self.0
    }

    fn release_memory(&self) -> Result<(), Error> {
        crate::backend::cpu::release_memory();
        Ok(())
    }
}
