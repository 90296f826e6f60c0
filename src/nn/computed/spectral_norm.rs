//! Spectral normalization.

use super::wrapper::{Site, stand_ins, tensors, write};
use crate::array::Array;
use crate::autodiff::{IdMap, Var};
use crate::element::{Distribution, Generator};
use crate::error::{Error, OrPanic, Result, catch};
use crate::kernel::Binary;
use crate::module::{Build, Convert, Converter, Mapping, Mode, Params, Visitor, VisitorMut};
use crate::ops::matmul::matmul;
use crate::ops::{movement::reshape, reduce::norm};
use crate::shape::{Axes, Dims};
use crate::tensor::Device;
use crate::user_line::note_caller;

/// The steps of power iteration that a new layer takes, as in PyTorch.
const FIRST_STEPS: usize = 15;
/// The least length by which a vector is divided.
const EPS: f64 = 1e-12;

/// A layer in which each weight of two axes or more is divided by its largest singular value, as a
/// matrix of its first axis by the others.
///
/// Each training pass improves the estimate of that value by one step of power iteration, however
/// often it calls the layer. `weight` becomes `weight_orig`, with the buffers `weight_u` and
/// `weight_v`, as with PyTorch's `spectral_norm`.
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// let mut layer: LinearNoBias<2, 2> = dev.build();
/// layer.weight.assign(dev.tensor([[4.0, 0.0], [0.0, 1.0]]));
/// let layer = SpectralNorm::new(&dev, layer)?;
/// assert_eq!(layer.forward(dev.tensor([1.0, 1.0])).array(), [1.0, 0.25]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct SpectralNorm<M> {
    model: M,
    estimates: Vec<Estimate>,
    mode: Mode,
}

/// The first singular vectors of one weight, as far as they are known.
#[derive(Clone)]
struct Estimate {
    site: Site,
    left: Var,
    right: Var,
}

wrapper!(SpectralNorm);

fn as_matrix(weight: Var) -> Result<Var> {
    let dims = [weight.dims()[0], weight.dims()[1..].iter().product()];
    reshape(weight.widen(), &dims)
}

/// The left and the right vector after one more step.
fn iterate(matrix: &Var, left: Var) -> Result<(Var, Var)> {
    let unit = |x: Var| -> Result<Var> {
        Ok(x.clone() / norm(x, Axes::one(0))?.with_scalar(Binary::Maximum, EPS.into()))
    };
    let right = unit(matmul(left, matrix.detach())?)?;
    Ok((unit(matmul(matrix.detach(), right.clone())?)?, right))
}

impl Estimate {
    fn new(site: Site, weight: &Var, generator: &Generator) -> Result<Self> {
        let matrix = as_matrix(weight.detach())?;
        let (place, rows) = (matrix.array().place(), Dims::new(&matrix.dims()[..1]));
        let normal = Distribution::Normal { mean: 0.0, std: 1.0 };
        let start = Array::random(place, rows, matrix.dtype(), normal, generator)?;
        let (mut left, mut right) = iterate(&matrix, start.into())?;
        for _ in 1..FIRST_STEPS {
            (left, right) = iterate(&matrix, left)?;
        }
        let [left, right] = [left, right].map(|vector| Var::leaf(vector.into_array(), false));
        Ok(Self { site, left, right })
    }

    /// The largest singular value of `weight`. The vectors are constants to its gradient.
    ///
    /// Each call of a pass starts from the buffers, and not from what an earlier call has staged. A
    /// checkpoint's second run has only the buffers, and must find the same value.
    fn singular_value(&self, weight: Var, mode: &Mode) -> Result<Var> {
        let matrix = as_matrix(weight)?;
        let (mut left, mut right) = (self.left.detach(), self.right.detach());
        if mode.is_training() {
            (left, right) = iterate(&matrix, left)?;
            mode.stage(&self.left, |_| Ok(left.array().clone()))?;
            mode.stage(&self.right, |_| Ok(right.array().clone()))?;
        }
        matmul(left, matmul(matrix, right)?)
    }
}

impl<M: Params> SpectralNorm<M> {
    /// Draws the first estimates from `device`'s stream. It is an error if `layer` has no such weight.
    pub fn new(device: &impl Device, layer: M) -> Result<Self, Error> {
        let estimate = |(site, weight)| catch(|| Estimate::new(site, weight, device.generator()));
        let sites = Site::all("SpectralNorm", &layer)?;
        let estimates = sites.into_iter().map(estimate).collect::<Result<_>>()?;
        Ok(Self { model: layer, estimates, mode: Mode::default() })
    }

    /// The plain layer, with the weights as they now act.
    #[track_caller]
    pub fn merge(mut self) -> M {
        let _line = note_caller();
        let stand_ins = self.stand_ins();
        write(&mut self.model, stand_ins);
        self.model
    }

    fn stand_ins(&self) -> Result<IdMap<Var>> {
        normalized(&self.model, &self.estimates, &self.mode)
    }
}

fn normalized(model: &dyn Params, estimates: &[Estimate], mode: &Mode) -> Result<IdMap<Var>> {
    let tensors = tensors(model);
    let weight = |estimate: &Estimate| {
        let original = tensors[estimate.site.positions[0]];
        let weight = original.traced_if_parameter("SpectralNorm").widen();
        Ok((original.clone(), weight.clone() / estimate.singular_value(weight, mode)?))
    };
    stand_ins(|| estimates.iter().map(weight).collect())
}

impl<M: Params> Params for SpectralNorm<M> {
    fn visit<'a>(&'a self, visitor: &mut Visitor<'a>) {
        let positions = self.estimates.iter().flat_map(|estimate| &estimate.site.positions);
        visitor.suffixed(&self.model, positions, "_orig");
        for Estimate { site, left, right } in &self.estimates {
            visitor.buffer(format_args!("{}_u", site.path), left);
            visitor.buffer(format_args!("{}_v", site.path), right);
        }
        self.mode.visit(visitor);
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut VisitorMut<'a>) {
        let positions = self.estimates.iter().flat_map(|estimate| &estimate.site.positions);
        visitor.suffixed(&mut self.model, positions, "_orig");
        for Estimate { site, left, right } in &mut self.estimates {
            visitor.buffer(format_args!("{}_u", site.path), left);
            visitor.buffer(format_args!("{}_v", site.path), right);
        }
        self.mode.visit_mut(visitor);
    }
}

impl<D: Device, M: Build<D> + Params> Build<D> for SpectralNorm<M> {
    fn build(device: &D) -> Self {
        Self::new(device, M::build(device)).or_panic()
    }
}

impl<M: Convert> Convert for SpectralNorm<M> {
    type To<Map: Mapping> = SpectralNorm<M::To<Map>>;

    fn convert<Map: Mapping>(&self, converter: &mut Converter<Map>) -> Self::To<Map> {
        let model = self.model.convert(converter);
        let converted = |old: &Estimate| Estimate {
            site: old.site.clone(),
            left: converter.widened(&old.left),
            right: converter.widened(&old.right),
        };
        let estimates = self.estimates.iter().map(converted).collect();
        SpectralNorm { model, estimates, mode: Mode::default() }
    }
}
