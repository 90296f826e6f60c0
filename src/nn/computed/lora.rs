//! Low-rank adaptation.

use super::wrapper::{stand_ins, tensors, write};
use crate::array::{Array, Place};
use crate::autodiff::{IdMap, Var};
use crate::element::{Distribution, Generator};
use crate::error::{Error, Result};
use crate::module::{Convert, Converter, Kind, Mapping, ParamInfo, Params, Paths, Weights};
use crate::module::{Visitor, VisitorMut, none_picked, start_afresh, trainables};
use crate::nn::projections::Piece;
use crate::shape::Dims;
use crate::tensor::Device;
use crate::user_line::note_caller;
use std::collections::HashSet;

/// The settings of [`Lora`]. The defaults are PEFT's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LoraConfig {
    /// The rank of each update; 8.
    pub rank: usize,
    /// An update is multiplied by `alpha / rank`; 8.
    pub alpha: f64,
}

impl Default for LoraConfig {
    fn default() -> Self {
        Self { rank: 8, alpha: 8.0 }
    }
}

/// A layer or a whole model that is frozen, and in which some matrices `W` act as
/// `W + alpha / rank · B · A`. Only `A` and `B` learn.
///
/// The model's tensors keep their paths. Those of `query.weight` are `query.lora_A.weight` and
/// `query.lora_B.weight`, as in PEFT. To train a part in full, such as a new head,
/// [`unfreeze`](Weights::unfreeze) it.
///
/// Each pass forms the sum, in the type of `W`. So it holds a second copy of the adapted matrices,
/// and works out their gradients. It spares the other gradients, and nearly all of an optimizer's
/// state.
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// let block: TransformerEncoderLayer<16, 4, 32> = dev.build();
/// let names = block.params().len();
///
/// let pick = |param: &ParamInfo| param.path.contains("q_proj") || param.path.contains("v_proj");
/// let mut lora = Lora::new(&dev, block, LoraConfig::default(), pick)?;
/// let mut adam = AdamW::new(&lora, AdamWConfig::default());
/// let x: Tensor<Rank3<2, 5, 16>> = dev.sample_normal();
/// let gradients = lora.forward_mut(x.traced()).square().mean().backward();
/// assert_eq!(gradients.len(), 4);
/// adam.update(&mut lora, &gradients)?;
///
/// assert_eq!(lora.merge().params().len(), names);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Lora<M> {
    model: M,
    /// In the order of their positions.
    adapters: Vec<Adapter>,
    scale: f64,
}

#[derive(Clone)]
struct Adapter {
    /// What its tensors' paths start with.
    stem: String,
    /// That of its matrix among the model's tensors.
    position: usize,
    /// Where its rows start in that matrix.
    first_row: usize,
    /// `[rank, inputs]`
    a: Var,
    /// `[outputs, rank]`
    b: Var,
}

wrapper!(Lora);

impl<M: Params> Lora<M> {
    /// Adapts the matrices that `pick` chooses. It is shown the packed projection of the stock
    /// attention as three: `q_proj.weight`, `k_proj.weight` and `v_proj.weight`.
    ///
    /// `A` is drawn evenly from `±1 / √inputs`, which is PEFT's Kaiming-uniform, and `B` is zero. For
    /// a half type they are `f32`. The model's tensors get new ids, as in
    /// [`Frozen::new`](crate::nn::Frozen::new), but its dropout stays on.
    ///
    /// It is an error if nothing is picked, if that is not on `device`, or if the rank is 0.
    #[track_caller]
    pub fn new(
        device: &impl Device,
        mut model: M,
        config: LoraConfig,
        mut pick: impl FnMut(&ParamInfo) -> bool,
    ) -> Result<Self, Error> {
        let _line = note_caller();
        let adapters = adapters(&model, config, &mut pick, device.place(), device.generator())?;
        start_afresh("Lora::new", &mut model);
        model.freeze(|_| true)?;
        Ok(Self { model, adapters, scale: config.alpha / config.rank as f64 })
    }

    /// The model with each update added to its matrix. It has the original's paths, and parameters
    /// that learn again, under new ids.
    #[track_caller]
    pub fn merge(mut self) -> M {
        let _line = note_caller();
        let stand_ins = self.stand_ins();
        write(&mut self.model, stand_ins);
        start_afresh("merge", &mut self.model);
        trainables(&self.model, Paths::Unnamed).for_each(|(_, var)| var.make_trainable());
        self.model
    }

    fn stand_ins(&self) -> Result<IdMap<Var>> {
        adapted(&self.model, &self.adapters, self.scale)
    }
}

fn adapters(
    model: &dyn Params,
    LoraConfig { rank, alpha }: LoraConfig,
    pick: &mut dyn FnMut(&ParamInfo) -> bool,
    place: Place,
    generator: &Generator,
) -> Result<Vec<Adapter>> {
    if rank == 0 || !alpha.is_finite() {
        let message =
            format!("Lora needs a rank above 0 and a finite alpha, not {rank} and {alpha}");
        return Err(Error::Argument(message));
    }
    let (params, tensors) = (model.params(), tensors(model));
    let (mut adapters, mut passed_over, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    for param in params.iter().filter(|param| param.kind != Kind::Buffer) {
        for Piece { info, rows } in Piece::separated(param, &params) {
            let [outputs, inputs] = info.dims[..] else { continue };
            if !pick(&info) {
                passed_over.push(info);
                continue;
            }
            if !seen.insert((info.id, rows.clone())) {
                continue;
            }
            let position = params.iter().position(|tie| tie.id == info.id).expect("it is one");
            let (path, home) = (&info.path, tensors[position].array().place());
            if home != place {
                return Err(Error::Device(format!("Lora: `{path}` is on {home:?}, not {place:?}")));
            }
            let high = (inputs.max(1) as f64).sqrt().recip();
            let (uniform, dtype) =
                (Distribution::Uniform { low: -high, high }, info.dtype.working());
            let a =
                Array::random(place, Dims::checked(&[rank, inputs])?, dtype, uniform, generator);
            let b = Array::full(place, Dims::checked(&[outputs, rank])?, dtype, 0.into());
            adapters.push(Adapter {
                stem: stem(path),
                position,
                first_row: rows.map_or(0, |rows| rows.start),
                a: Var::leaf(a?, true),
                b: Var::leaf(b?, true),
            });
        }
    }
    adapters.sort_by_key(|adapter| adapter.position);
    if adapters.is_empty() {
        Err(none_picked("Lora", "matrix", &passed_over))
    } else {
        Ok(adapters)
    }
}

/// `query.` for `query.weight`, and `weight_hh.` for `weight_hh`.
fn stem(path: &str) -> String {
    match path.strip_suffix("weight") {
        Some(layer) if layer.is_empty() || layer.ends_with('.') => layer.into(),
        _ if path.is_empty() => String::new(),
        _ => format!("{path}."),
    }
}

/// The adapters of one matrix lie side by side, so that their updates take one product.
fn adapted(model: &dyn Params, adapters: &[Adapter], scale: f64) -> Result<IdMap<Var>> {
    let tensors = tensors(model);
    let operand = |var: &Var| var.traced_if_parameter("Lora").widen();
    let sum = |adapters: &[Adapter]| {
        let weight = tensors[adapters[0].position];
        let rows = weight.dims()[0];
        let a = adapters.iter().map(|adapter| operand(&adapter.a));
        let b = adapters.iter().map(|each| operand(&each.b).pad(0, each.first_row, 1, rows, 0.0));
        let update = (Var::concat(b.collect(), 1) * scale).matmul(Var::concat(a.collect(), 0));
        (weight.clone(), update + operand(weight))
    };
    stand_ins(|| Ok(adapters.chunk_by(|a, b| a.position == b.position).map(sum).collect()))
}

impl<M: Params> Params for Lora<M> {
    fn visit<'a>(&'a self, visitor: &mut Visitor<'a>) {
        self.model.visit(visitor);
        for Adapter { stem, a, b, .. } in &self.adapters {
            visitor.field(format_args!("{stem}lora_A.weight"), a);
            visitor.field(format_args!("{stem}lora_B.weight"), b);
        }
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut VisitorMut<'a>) {
        self.model.visit_mut(visitor);
        for Adapter { stem, a, b, .. } in &mut self.adapters {
            visitor.field(format_args!("{stem}lora_A.weight"), a);
            visitor.field(format_args!("{stem}lora_B.weight"), b);
        }
    }
}

impl<M: Convert> Convert for Lora<M> {
    type To<Map: Mapping> = Lora<M::To<Map>>;

    fn convert<Map: Mapping>(&self, converter: &mut Converter<Map>) -> Self::To<Map> {
        let model = self.model.convert(converter);
        let converted = |old: &Adapter| Adapter {
            a: converter.widened(&old.a),
            b: converter.widened(&old.b),
            ..old.clone()
        };
        Lora { model, adapters: self.adapters.iter().map(converted).collect(), scale: self.scale }
    }
}
