//! A Jacobian times a vector, from either side.

use super::call::{Call, alike};
use super::frame::{Frame, Sink};
use super::inputs::{enter, open};
use super::{Inputs, Like, Tensors};
use crate::autodiff::{Goal, Origin, Pass, Var, sweep};
use crate::error::{Error, OrPanic, Result};
use crate::tensor::{NoneTape, Tape};
use crate::user_line::note_caller;
use std::{fmt, marker::PhantomData};

/// The way back from the outputs of a function to its inputs. [`vjp`] makes it.
pub struct Pullback<I, Y, T> {
    call: Call,
    inputs: I,
    outputs: Vec<Var>,
    types: PhantomData<fn() -> (Y, T)>,
}

impl<I: Frame, Y: Frame, T: Tape> Pullback<I, Y, T> {
    /// `cotangentᵀ · J`: the gradient of the inputs, given that of the outputs. It can be called
    /// any number of times.
    #[track_caller]
    pub fn pull(&self, cotangent: &Y::Filled<NoneTape>) -> I::Filled<T> {
        let _line = note_caller();
        let cotangents = Y::read::<NoneTape>(cotangent).tensors;
        alike("vjp: the cotangent", &self.outputs, &cotangents).or_panic();
        let origin = self.call.origin.clone().and(Origin::untraced(&cotangents));
        let roots = self.outputs.iter().cloned().zip(cotangents).collect();
        let swept = self.call.pull(roots, self.call.pass()).or_panic();
        let gradients = self.call.gradients(&swept).or_panic().into_iter();
        let gradients =
            gradients.map(|var| if T::TRACED { var } else { var.with_untraced_origin(&origin) });
        self.inputs.fill(gradients.collect(), Some(&swept)).or_panic()
    }
}

impl<I, Y, T> fmt::Debug for Pullback<I, Y, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Pullback")
    }
}

/// `f(inputs)`, which is a tensor or several, and the [`Pullback`] that multiplies a vector by its
/// Jacobian from the left.
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// let (y, pullback) = vjp(&dev.tensor([1.0f32, 2.0]), |x| x.square());
/// assert_eq!(y.array(), [1.0, 4.0]);
/// assert_eq!(pullback.pull(&dev.tensor([1.0, 10.0])).array(), [2.0, 40.0]);
/// ```
#[track_caller]
pub fn vjp<I: Inputs, Y: Tensors>(
    inputs: I,
    f: impl FnOnce(I::Args) -> Y,
) -> (Like<Y, I::Tape>, Pullback<I::Frame, Y::Frame, I::Tape>) {
    let _line = note_caller();
    let (mut call, arguments, inputs) = enter("vjp", inputs).or_panic();
    let (outputs, frame) = open(f(arguments)).or_panic();
    let value = frame.fill(values(&mut call, &outputs).or_panic(), None).or_panic();
    (value, Pullback { call, inputs, outputs, types: PhantomData })
}

/// `f(inputs)`, which is a tensor or several, and its derivative in the direction `tangent`:
/// `J · tangent`.
///
/// The tangent has the structure of the inputs' gradient, so a module's is a `Gradients`. The cost
/// is about that of two backward passes.
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// let (x, direction) = (dev.tensor([1.0f32, 2.0]), dev.tensor([1.0, 10.0]));
/// let (y, slope) = jvp(&x, &direction, |x| x.square().sum());
/// assert_eq!((y.item(), slope.item()), (5.0, 42.0));
/// ```
#[track_caller]
pub fn jvp<I: Inputs, Y: Tensors>(
    inputs: I,
    tangent: &Like<I, NoneTape>,
    f: impl FnOnce(I::Args) -> Y,
) -> (Like<Y, I::Tape>, Like<Y, I::Tape>) {
    let _line = note_caller();
    let (mut call, arguments, _) = enter("jvp", inputs).or_panic();
    let (outputs, frame) = open(f(arguments)).or_panic();
    let value = frame.fill(values(&mut call, &outputs).or_panic(), None).or_panic();
    let slopes = push(&mut call, outputs, I::Frame::read::<NoneTape>(tangent)).or_panic();
    (value, frame.fill(slopes, None).or_panic())
}

/// The function's `outputs` as the caller gets them.
fn values(call: &mut Call, outputs: &[Var]) -> Result<Vec<Var>> {
    if let Origin::OffTape(cut) = Origin::untraced(outputs.iter().filter(|y| !y.is_traced())) {
        return Err(Error::Gradient(format!(
            "{}: the function's result {cut}, so it has no derivative. {}",
            call.name,
            cut.cure()
        )));
    }
    call.returned(outputs);
    Ok(outputs.iter().map(|output| call.hand_back(output.clone())).collect())
}

/// `J · tangent`. A backward pass computes `uᵀ · J`, which is linear in `u`; so a backward pass
/// through that one, from `tangent` to `u`, multiplies by `J` from the other side.
fn push(call: &mut Call, outputs: Vec<Var>, tangent: Sink) -> Result<Vec<Var>> {
    alike("jvp: the tangent", &call.given, &tangent.tensors)?;
    call.depend_on(&tangent.tensors);
    let probes: Vec<Var> = outputs.iter().map(|y| y.full_like(*y.dims(), 0).traced()).collect();
    let pulled = call.pull(outputs.into_iter().zip(probes.clone()).collect(), Pass::Recorded)?;

    let mut roots = Vec::new();
    for (argument, tangent) in call.arguments.iter().zip(tangent.tensors) {
        roots.push((pulled.or_zeros(argument)?, tangent));
    }
    for id in &call.parameters {
        match (pulled.gradients.get(id), tangent.parameters.get(id)) {
            (Some(gradient), Some(tangent)) => {
                // A half type's tangent is `f32` once it has been scaled or accumulated.
                roots.push((gradient.clone(), Var::from(tangent.clone()).cast(gradient.dtype())))
            }
            (None, _) if !pulled.incomplete.contains(id) => {}
            _ => {
                let message = "jvp: a module's tensor is not trainable, or the tangent lacks it";
                return Err(Error::Gradient(message.into()));
            }
        }
    }
    let ids = probes.iter().map(Var::id).collect();
    let pushed = sweep(roots, Goal::Only(&ids), call.pass())?;
    probes.iter().map(|probe| Ok(call.hand_back(pushed.or_zeros(probe)?))).collect()
}
