//! Weight normalization.

use super::wrapper::{Site, stand_ins, tensors, write};
use crate::autodiff::{IdMap, Var};
use crate::error::{Error, OrPanic, Result, catch};
use crate::module::{Build, Convert, Converter, Kind, Mapping, Params, Visitor, VisitorMut};
use crate::ops::reduce::norm;
use crate::user_line::note_caller;

/// A layer in which each weight of two axes or more is `g · v / ‖v‖`, with one length `g` for each
/// position of its first axis. `g` and `v` both learn.
///
/// `weight` becomes `weight_g` and `weight_v`, as with PyTorch's `weight_norm`.
///
/// ```
/// # use shapegrad::prelude::*;
/// let layer: WeightNorm<LinearNoBias<3, 2>> = Cpu::default().build();
/// let paths: Vec<String> = layer.params().into_iter().map(|param| param.path).collect();
/// assert_eq!(paths, ["weight_v", "weight_g"]);
/// ```
#[derive(Clone)]
pub struct WeightNorm<M> {
    /// Its weights are the directions `v`.
    model: M,
    lengths: Vec<(Site, Var)>,
}

wrapper!(WeightNorm);

/// The norm of each position of the first axis, with the other axes left at size 1.
fn lengths(weight: Var) -> Result<Var> {
    let others = (1..weight.rank()).collect();
    norm(weight, others)
}

impl<M: Params> WeightNorm<M> {
    /// Starts with the lengths that the weights have, so `layer` acts as before. It is an error if
    /// it has no such weight.
    pub fn new(layer: M) -> Result<Self, Error> {
        let params = layer.params();
        let measured = |(site, weight): (Site, &Var)| {
            let lengths = catch(|| lengths(weight.detach().widen()))?;
            let mut lengths = Var::leaf(lengths.into_array(), true);
            if params[site.positions[0]].kind == Kind::Frozen {
                lengths.freeze();
            }
            Ok((site, lengths))
        };
        let sites = Site::all("WeightNorm", &layer)?;
        let lengths = sites.into_iter().map(measured).collect::<Result<_>>()?;
        Ok(Self { model: layer, lengths })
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
        normalized(&self.model, &self.lengths)
    }
}

fn normalized(model: &dyn Params, all: &[(Site, Var)]) -> Result<IdMap<Var>> {
    let tensors = tensors(model);
    let weight = |(site, length): &(Site, Var)| {
        let direction = tensors[site.positions[0]];
        let [v, g] = [direction, length].map(|var| var.traced_if_parameter("WeightNorm").widen());
        Ok((direction.clone(), v.clone() * (g / lengths(v)?)))
    };
    stand_ins(|| all.iter().map(weight).collect())
}

impl<M: Params> Params for WeightNorm<M> {
    fn visit<'a>(&'a self, visitor: &mut Visitor<'a>) {
        let positions = self.lengths.iter().flat_map(|(site, _)| &site.positions);
        visitor.suffixed(&self.model, positions, "_v");
        for (site, length) in &self.lengths {
            visitor.field(format_args!("{}_g", site.path), length);
        }
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut VisitorMut<'a>) {
        let positions = self.lengths.iter().flat_map(|(site, _)| &site.positions);
        visitor.suffixed(&mut self.model, positions, "_v");
        for (site, length) in &mut self.lengths {
            visitor.field(format_args!("{}_g", site.path), length);
        }
    }
}

impl<D, M: Build<D> + Params> Build<D> for WeightNorm<M> {
    fn build(device: &D) -> Self {
        Self::new(M::build(device)).or_panic()
    }
}

impl<M: Convert> Convert for WeightNorm<M> {
    type To<Map: Mapping> = WeightNorm<M::To<Map>>;

    fn convert<Map: Mapping>(&self, converter: &mut Converter<Map>) -> Self::To<Map> {
        let model = self.model.convert(converter);
        let converted = |(site, length): &(Site, Var)| (site.clone(), converter.widened(length));
        WeightNorm { model, lengths: self.lengths.iter().map(converted).collect() }
    }
}
