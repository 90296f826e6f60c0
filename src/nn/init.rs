//! Other first values for a model's parameters than those that its layers draw.

use crate::array::{Array, Place};
use crate::autodiff::Var;
use crate::backend::fallible;
use crate::element::{Distribution, Generator};
use crate::error::{Error, Result};
use crate::module::{Kind, ParamInfo, Params, map_tensors, none_picked};
use crate::shape::Dims;
use crate::tensor::Device;
use crate::user_line::note_caller;
use crate::value::Value;
use rand::{Rng, RngExt};
use rand_distr::{Exp1, StandardNormal};

/// A way to draw a parameter's values, as in PyTorch's `nn.init`.
///
/// Xavier's, Kaiming's and the orthogonal scheme are for weights of `[outputs, inputs, ..]`, and pass
/// over vectors and scalars. A `gain` is 1 for a linear layer, `√2` before a ReLU, and `5 / 3` before
/// a tanh.
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// let mut model: (Linear<4, 8>, ReLU, Linear<8, 2>) = dev.build();
/// Init::Orthogonal { gain: 2f64.sqrt() }.fill(&dev, &mut model)?;
/// Init::Constant(0.0).fill_where(&dev, &mut model, |param| param.path.ends_with("bias"))?;
/// Init::XavierUniform { gain: 1.0 }.fill(&dev, &mut model.2.weight)?;
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Init {
    /// This value everywhere.
    Constant(f64),
    /// Draws from this distribution.
    Random(Distribution),
    /// Normal draws, of which only those from `low` to `high` are kept.
    TruncatedNormal {
        /// The centre of the bell curve.
        mean: f64,
        /// Its standard deviation, before it is cut.
        std: f64,
        /// The least value, which may be infinite. It is not in standard deviations.
        low: f64,
        /// The greatest value.
        high: f64,
    },
    /// Uniform, with the standard deviation `gain · √(2 / (fan_in + fan_out))`. Also called Glorot's.
    XavierUniform {
        /// Multiplies each value.
        gain: f64,
    },
    /// Normal, with the same standard deviation.
    XavierNormal {
        /// Multiplies each value.
        gain: f64,
    },
    /// Uniform, with the standard deviation `gain / √fan`. Also called He's.
    KaimingUniform {
        /// Multiplies each value.
        gain: f64,
        /// Which side of the weight counts.
        fan: Fan,
    },
    /// Normal, with the same standard deviation.
    KaimingNormal {
        /// Multiplies each value.
        gain: f64,
        /// Which side of the weight counts.
        fan: Fan,
    },
    /// A matrix of the first axis by the others, whose rows are orthonormal, or whose columns are if
    /// those are fewer. It is drawn evenly from all such, on the host and in `f64`.
    Orthogonal {
        /// Multiplies each value.
        gain: f64,
    },
}

/// The number of a weight's connections on one side, a convolution's window included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fan {
    /// The inputs of one output, which keeps the variance of the forward pass.
    In,
    /// The outputs of one input, which keeps that of the backward pass.
    Out,
}

impl Init {
    /// Gives new values, from `device`'s stream, to a tensor or to each trainable tensor of a model.
    /// The ids and the ties stay.
    ///
    /// It is an error, and no tensor changes, if a setting is out of range or the scheme suits none.
    #[track_caller]
    pub fn fill(
        self,
        device: &impl Device,
        model: &mut (impl Params + ?Sized),
    ) -> Result<(), Error> {
        self.fill_where(device, model, |_| true)
    }

    /// [`fill`](Self::fill), for the tensors that `pick` chooses.
    #[track_caller]
    pub fn fill_where(
        self,
        device: &impl Device,
        mut model: &mut (impl Params + ?Sized),
        mut pick: impl FnMut(&ParamInfo) -> bool,
    ) -> Result<(), Error> {
        let _line = note_caller();
        self.fill_erased(&mut model, &mut pick, device.place(), device.generator())
    }

    fn fill_erased(
        self,
        model: &mut dyn Params,
        pick: &mut dyn FnMut(&ParamInfo) -> bool,
        place: Place,
        generator: &Generator,
    ) -> Result<()> {
        let (least_rank, what) = match self.checked()? {
            Self::Constant(_) | Self::Random(_) | Self::TruncatedNormal { .. } => {
                (0, "trainable tensor")
            }
            _ => (2, "trainable tensor of two axes or more"),
        };
        let mut suited = model.params();
        suited.retain(|param| param.kind == Kind::Trainable && param.dims.len() >= least_rank);
        let picked: Vec<_> = suited.iter().filter(|param| pick(param)).map(|p| p.id).collect();
        if picked.is_empty() {
            return Err(none_picked("Init", what, &suited));
        }
        map_tensors("Init", model, &mut |param, old| {
            if !picked.contains(&param.id) || param.dims.contains(&0) {
                return old;
            }
            let drawn = self.draw(param, place, generator);
            drawn.map_or_else(Value::error, |array| Value::of_var(Var::leaf(array, false)))
        })
    }

    fn checked(self) -> Result<Self> {
        let (valid, rule) = match self {
            Self::Constant(_) => return Ok(self),
            Self::Random(distribution) => return distribution.checked().map(Self::Random),
            Self::TruncatedNormal { mean, std, low, high } => (
                std > 0.0 && std.is_finite() && (low - mean) / std < (high - mean) / std,
                "a finite mean and std, with std > 0 and low < high",
            ),
            Self::XavierUniform { gain }
            | Self::XavierNormal { gain }
            | Self::KaimingUniform { gain, .. }
            | Self::KaimingNormal { gain, .. }
            | Self::Orthogonal { gain } => (gain >= 0.0 && gain.is_finite(), "a finite gain >= 0"),
        };
        valid.then_some(self).ok_or_else(|| Error::Argument(format!("{self:?} needs {rule}")))
    }

    fn draw(self, param: &ParamInfo, place: Place, generator: &Generator) -> Result<Array> {
        let dims = Dims::new(&param.dims);
        let size = |fan| (dims.count() / dims[usize::from(fan == Fan::Out)]) as f64;
        let xavier = |gain: f64| gain * (2.0 / (size(Fan::In) + size(Fan::Out))).sqrt();
        let normal = |std| Distribution::Normal { mean: 0.0, std };
        let uniform = |std: f64| {
            let high = std * 3f64.sqrt();
            Distribution::Uniform { low: -high, high }
        };
        let distribution = match self {
            Self::Constant(value) => return Array::full(place, dims, param.dtype, value.into()),
            Self::Orthogonal { gain } => return orthogonal(dims, gain, generator.rng()),
            Self::TruncatedNormal { mean, std, low, high } => {
                let (mut rng, bounds) = (generator.rng(), [low, high].map(|x| (x - mean) / std));
                let draw = |_| (mean + std * truncated_normal(&mut rng, bounds)).clamp(low, high);
                return Array::from_fn(Place::Cpu, &dims, draw);
            }
            Self::Random(distribution) => distribution,
            Self::XavierUniform { gain } => uniform(xavier(gain)),
            Self::XavierNormal { gain } => normal(xavier(gain)),
            Self::KaimingUniform { gain, fan } => uniform(gain / size(fan).sqrt()),
            Self::KaimingNormal { gain, fan } => normal(gain / size(fan).sqrt()),
        };
        Array::random(place, dims, param.dtype, distribution.checked()?, generator)
    }
}

/// A standard normal draw from `low` to `high`, by rejection. Wherever the bounds lie, one of the
/// three proposals is kept often: those of Robert's *Simulation of truncated normal variables*.
fn truncated_normal(rng: &mut impl Rng, [low, high]: [f64; 2]) -> f64 {
    if high <= 0.0 {
        return -truncated_normal(rng, [-high, -low]);
    }
    let peak = low.max(0.0);
    let rate = peak / 2.0 + (peak / 2.0).hypot(1.0);
    loop {
        let (x, log_chance) = if (high - low) * rate < 2.0 {
            let x = low + (high - low) * rng.random::<f64>();
            (x, (peak - x) * (peak / 2.0 + x / 2.0))
        } else if low < 0.0 {
            (rng.sample(StandardNormal), 0.0)
        } else {
            let x = low + rng.sample::<f64, _>(Exp1) / rate;
            (x, -(x - rate).powi(2) / 2.0)
        };
        if (low..=high).contains(&x) && rng.random::<f64>() < log_chance.exp() {
            return x;
        }
    }
}

/// Gram and Schmidt's process on normal vectors. That is the `Q` of a QR factorization whose `R` has
/// a positive diagonal, and so favours no direction.
fn orthogonal(dims: Dims, gain: f64, mut rng: impl Rng) -> Result<Array> {
    let (rows, columns) = (dims[0], dims.count() / dims[0]);
    let length = rows.max(columns);
    let mut vectors: Vec<f64> = fallible::with_capacity(dims.count())?;
    vectors.extend((0..dims.count()).map(|_| rng.sample::<f64, _>(StandardNormal)));
    for start in (0..vectors.len()).step_by(length) {
        let (earlier, rest) = vectors.split_at_mut(start);
        let vector = &mut rest[..length];
        for unit in earlier.chunks_exact(length) {
            let overlap = dot(vector, unit);
            vector.iter_mut().zip(unit).for_each(|(x, u)| *x -= overlap * u);
        }
        let norm = dot(vector, vector).sqrt();
        vector.iter_mut().for_each(|x| *x /= norm);
    }
    let position = |n: usize| if rows <= columns { n } else { n % columns * rows + n / columns };
    Array::from_fn(Place::Cpu, &dims, |n| gain * vectors[position(n)])
}

/// With several sums side by side, so that it vectorises.
fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        sums = std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane]);
    }
    a_rest.iter().zip(b_rest).map(|(a, b)| a * b).chain(sums).sum()
}
