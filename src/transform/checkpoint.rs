//! Trading time for memory: a segment's activations are dropped, and computed again when needed.

use super::call::forms;
use super::frame::Frame;
use super::inputs::open;
use super::{Like, Tensors};
use crate::autodiff::{Id, IdSet, Origin, Record, Save, Var};
use crate::element::Float;
use crate::element::replay::Draws;
use crate::error::{Error, OrPanic, Result};
use crate::module::{Module, Params, Paths, entries};
use crate::shape::Shape;
use crate::tensor::{Device, Tape, Tensor};
use crate::user_line::note_caller;
use shapegrad_derive::{Build, Convert, Params};

/// `segment(module, inputs)`, keeping only the inputs for the backward pass, which runs the segment
/// again. The gradients, of any order, are those of the plain call.
///
/// The second run has a clone of `module` and the same random draws, so dropout has the same masks
/// and running statistics are updated once. The segment must otherwise be a pure function, and make
/// its draws on the calling thread. For a segment with no parameters, pass `&()`. If no input is
/// traced, this is the plain call.
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// let block: (Linear<4, 64>, Gelu, Linear<64, 4>) = dev.build();
/// let x: Tensor<Rank1<4>> = dev.sample_normal();
/// let lean = checkpoint(&block, x.trace(), |block, x| block.forward(x)).sum().backward();
/// let plain = block.forward(x.trace()).sum().backward();
/// assert_eq!(lean.get(&block.0.weight).array(), plain.get(&block.0.weight).array());
/// ```
///
/// # Panics
/// If the segment uses a trainable or traced tensor that it has captured, and that is neither in
/// `module` nor among the inputs. The backward pass panics if the second run gives other sizes.
#[track_caller]
pub fn checkpoint<M: Params + Clone + Send + Sync + 'static, I: Tensors, Y: Tensors>(
    module: &M,
    inputs: I,
    segment: impl Fn(&M, Like<I>) -> Y + Send + Sync + 'static,
) -> Like<Y> {
    let _line = note_caller();
    try_checkpoint(module, inputs, move |module, inputs| Ok(segment(module, inputs))).or_panic()
}

/// `M` under [`checkpoint`]. It adds no segment to a path, so files fit the model with or without it.
#[derive(Clone, Debug, Default, Params, Build, Convert)]
pub struct Checkpointed<M>(#[shapegrad(flatten)] pub M);

impl<M, S: Shape, E: Float, D: Device, T: Tape> Module<Tensor<S, E, D, T>> for Checkpointed<M>
where
    M: Module<Tensor<S, E, D, T>, Output: Tensors> + Clone + Send + Sync + 'static,
{
    type Output = Like<M::Output>;

    fn try_forward(&self, x: Tensor<S, E, D, T>) -> Result<Self::Output, Error> {
        try_checkpoint(&self.0, x, |module, x| module.try_forward(x))
    }
}

fn try_checkpoint<M: Params + Clone + Send + Sync + 'static, I: Tensors, Y: Tensors>(
    module: &M,
    inputs: I,
    segment: impl Fn(&M, Like<I>) -> Result<Y> + Send + Sync + 'static,
) -> Result<Like<Y>> {
    let (inputs, frame) = open(inputs)?;
    let run = move |module: &M, inputs| open(segment(module, frame.fill(inputs, None)?)?);
    if !(I::Tape::TRACED && Y::Tape::TRACED) {
        return run(module, inputs).and_then(|(outputs, frame)| frame.fill(outputs, None));
    }
    let trial: Vec<Var> = inputs.iter().map(|input| input.detach().traced()).collect();
    let (first, draws) = Draws::record(|| run(module, trial.clone()));
    let ((outputs, frame), twin) = (first?, module.clone());
    let rerun = move |inputs| Ok(draws.replay("checkpoint", || run(&twin, inputs))??.0);
    frame.fill(record(module, &inputs, &trial, outputs, Box::new(rerun))?, None)
}

/// Replaces the tape that leads from `trial` to `outputs` with one node, whose inputs are `inputs`
/// and then the tensors of `module`.
fn record(
    module: &dyn Params,
    inputs: &[Var],
    trial: &[Var],
    outputs: Vec<Var>,
    rerun: Box<dyn Fn(Vec<Var>) -> Result<Vec<Var>> + Send + Sync>,
) -> Result<Vec<Var>> {
    let mut handed: IdSet = trial.iter().map(Var::id).collect();
    let entries = entries(module, Paths::Unnamed);
    let tensors = entries.iter().filter_map(|entry| entry.tensor().copied());
    let parameters: Vec<&Var> = tensors.filter(|var| handed.insert(var.id())).collect();
    let Origin::Data(captured) = Origin::without_tape(&outputs, &handed) else {
        return Err(Error::Gradient(
            "checkpoint: the segment uses a trainable or traced tensor that was not handed to it, \
             so that gradient would be lost. Pass it in the module or the inputs, or `detach` it"
                .into(),
        ));
    };
    trial.iter().for_each(|input| captured.warn_if_it_has(input));
    let operands = inputs.iter().chain(parameters.clone());
    let record = Record::of_all("checkpoint", operands, Save::Inputs).capturing(captured);
    let expected = forms(&outputs);
    let count = inputs.len();
    let parameters: Vec<Id> = parameters.iter().map(|var| var.id()).collect();
    Ok(record.finish_many(outputs.into_iter().map(Var::into_array).collect(), move |cx, dys| {
        let inputs: Vec<Var> = (0..count).map(|n| cx.restart(n)).collect();
        let id = |n: usize| if n < count { inputs[n].id() } else { parameters[n - count] };
        let ids: Vec<Option<Id>> = (0..cx.inputs()).map(|n| cx.wants(n).then(|| id(n))).collect();
        let outputs = rerun(inputs)?;
        if forms(&outputs) != expected {
            return Err(Error::Gradient(format!(
                "checkpoint: the segment gave {expected:?}, but {:?} when the backward pass ran it \
                 again. It must be a pure function of its module and its inputs",
                forms(&outputs)
            )));
        }
        let roots = outputs.into_iter().zip(dys).filter_map(|(y, dy)| Some((y, dy?)));
        let goal = ids.iter().flatten().copied().collect();
        let mut swept = cx.sweep(roots.collect(), &goal)?;
        if swept.incomplete.iter().any(|id| goal.contains(id)) {
            let message = "checkpoint: the segment uses a tensor as a constant before it traces it";
            return Err(Error::Gradient(message.into()));
        }
        Ok(ids.into_iter().map(|id| swept.gradients.remove(&id?)).collect())
    }))
}
