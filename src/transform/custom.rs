//! Ops whose derivative the user writes.

use super::call::alike;
use super::frame::Frame;
use super::inputs::open;
use super::rows::refuse_to_batch_rows;
use super::{Like, Tensors};
use crate::autodiff::{Context, Origin, Record, Save, Var};
use crate::error::{Error, OrPanic, Result};
use crate::tensor::{NoneTape, OwnedTape, Tape};
use crate::user_line::note_caller;

/// An op of your own, on a tensor or several, with a tensor or several as its result.
///
/// `forward(inputs)` runs off the tape, so it may do anything, such as read the elements out.
/// `backward(inputs, output, output_gradient)` gives the gradient of each input; an output that the
/// loss does not use has zeros. Test the pair with [`gradcheck`](super::gradcheck).
///
/// The op has a first derivative only. A second, and so [`jvp`](super::jvp) and
/// [`hessian`](super::hessian), panics and names it; for those, use [`custom_op_traced`].
///
/// ```
/// # use shapegrad::prelude::*;
/// fn hypot<S: Shape, T: Tape>(a: Tensor<S, f64, Cpu, T>, b: Tensor<S, f64, Cpu, T>) -> Tensor<S, f64, Cpu, T> {
///     custom_op(
///         "hypot",
///         (a, b),
///         |(a, b)| (a.square() + b.square()).sqrt(),
///         |(a, b), y, dy| (a / &y * &dy, b / y * dy),
///     )
/// }
///
/// let dev = Cpu::default();
/// gradcheck((dev.tensor([3.0, 1.0]), dev.tensor([4.0, -2.0])), |(a, b)| hypot(a, b))?;
/// # Ok::<(), Error>(())
/// ```
///
/// # Panics
/// If `forward` computes with a trainable parameter that is not among the inputs. The backward
/// pass panics if a gradient's run-time sizes are not those of its input.
#[track_caller]
pub fn custom_op<I: Tensors, Y: Tensors<Tape = NoneTape>>(
    name: &'static str,
    inputs: I,
    forward: impl FnOnce(Like<I, NoneTape>) -> Y,
    backward: impl Fn(Like<I, NoneTape>, Like<Y>, Like<Y>) -> Like<I, NoneTape> + Send + Sync + 'static,
) -> Like<Y, I::Tape> {
    let _line = note_caller();
    apply::<I, Y, NoneTape>(name, inputs, forward, backward).or_panic()
}

/// [`custom_op`] with derivatives of every order: `backward` gets traced tensors, and is itself
/// differentiated. So it must compute with tensor ops alone, which may be custom ones.
///
/// ```
/// # use shapegrad::prelude::*;
/// let x = Cpu::default().tensor(2.0f64);
/// let cube = custom_op_traced("cube", x.trace(), |x| x.powi(3), |x, _, dy| x.square() * 3.0 * dy);
/// assert_eq!(cube.grad(&x).grad(&x).item(), 12.0);
/// ```
#[track_caller]
pub fn custom_op_traced<I: Tensors, Y: Tensors<Tape = NoneTape>>(
    name: &'static str,
    inputs: I,
    forward: impl FnOnce(Like<I, NoneTape>) -> Y,
    backward: impl Fn(Like<I, OwnedTape>, Like<Y, OwnedTape>, Like<Y, OwnedTape>) -> Like<I, OwnedTape>
    + Send
    + Sync
    + 'static,
) -> Like<Y, I::Tape> {
    let _line = note_caller();
    apply::<I, Y, OwnedTape>(name, inputs, forward, backward).or_panic()
}

/// `backward` works on tensors with the tape `T`.
fn apply<I: Tensors, Y: Tensors, T: Tape>(
    name: &'static str,
    inputs: I,
    forward: impl FnOnce(Like<I, NoneTape>) -> Y,
    backward: impl Fn(Like<I, T>, Like<Y, T>, Like<Y, T>) -> Like<I, T> + Send + Sync + 'static,
) -> Result<Like<Y, I::Tape>> {
    let (inputs, input_frame) = open(inputs)?;
    let constants = input_frame.fill::<NoneTape>(inputs.iter().map(Var::detach).collect(), None)?;
    let (outputs, output_frame) = open(forward(constants))?;
    let frame = output_frame.clone();
    let erased = move |[inputs, outputs, gradients]: [Vec<Var>; 3]| {
        let inputs = input_frame.fill::<T>(inputs, None)?;
        let gradients = backward(inputs, frame.fill(outputs, None)?, frame.fill(gradients, None)?);
        Ok(I::Frame::read::<T>(&gradients).tensors)
    };
    output_frame.fill(record(name, &inputs, outputs, T::TRACED, Box::new(erased))?, None)
}

/// From the inputs, the outputs and their gradients, the gradients of the inputs.
type Derivative = Box<dyn Fn([Vec<Var>; 3]) -> Result<Vec<Var>> + Send + Sync>;

fn record(
    name: &'static str,
    inputs: &[Var],
    outputs: Vec<Var>,
    traced: bool,
    derivative: Derivative,
) -> Result<Vec<Var>> {
    let Origin::Data(captured) = Origin::untraced(&outputs) else {
        return Err(Error::Gradient(format!(
            "{name}: the forward function uses a trainable parameter that is not one of the op's \
             inputs, so its gradient would be lost. Pass it in, or `detach` it"
        )));
    };
    let outputs = outputs.into_iter().map(Var::into_array).collect();
    let record = Record::of_all(name, inputs, Save::InputsAndOutput).capturing(captured);
    Ok(record.finish_many(outputs, move |cx, dys| {
        refuse_to_batch_rows()?;
        let given = operands(cx, dys);
        let lend = |var: &Var| if traced { var.clone() } else { var.detach() };
        let gradients = derivative(given.each_ref().map(|vars| vars.iter().map(lend).collect()))?;
        alike(&format!("{name}: the gradients"), &given[0], &gradients)?;
        let gradients = match (cx.is_recording(), traced) {
            (false, _) => gradients.iter().map(Var::detach).collect(),
            (true, true) => gradients,
            (true, false) => dead_end(name, &given.concat(), gradients),
        };
        Ok(gradients.into_iter().map(Some).collect())
    }))
}

/// The inputs, the outputs, and the outputs' gradients.
fn operands(cx: &Context<'_>, dys: Vec<Option<Var>>) -> [Vec<Var>; 3] {
    let outputs: Vec<Var> = (0..dys.len()).map(|n| cx.nth_output(n)).collect();
    let or_zeros = |(dy, y): (Option<Var>, &Var)| dy.unwrap_or_else(|| y.full_like(*y.dims(), 0));
    let dys = dys.into_iter().zip(&outputs).map(or_zeros).collect();
    [(0..cx.inputs()).map(|n| cx.input(n)).collect(), outputs, dys]
}

/// Puts `gradients` on the tape as a function of `operands` that refuses to be differentiated.
fn dead_end(name: &'static str, operands: &[Var], gradients: Vec<Var>) -> Vec<Var> {
    let gradients = gradients.into_iter().map(Var::into_array).collect();
    Record::of_all(name, operands, Save::Nothing).finish_many(gradients, move |_, _| {
        Err(Error::Gradient(format!(
            "{name} has no second derivative, because its backward function is not traced. Define \
             it with `custom_op_traced`"
        )))
    })
}
