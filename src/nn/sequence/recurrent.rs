//! The recurrent layers.

use super::Steps;
use crate::autodiff::Var;
use crate::element::Float;
use crate::error::{Error, OrPanic};
use crate::kernel::{Recurrence, Step};
use crate::module::{Build, Module};
use crate::nn::linear::fan_in_uniform;
use crate::ops::layers::recurrent::recur;
use crate::shape::{Axis, Const, Dim, Feeds, StaticAxis, assertions};
use crate::tensor::{Cpu, Device, Tape, Tensor};
use shapegrad_derive::{Convert, Params};
use std::{fmt::Debug, marker::PhantomData};

mod sealed {
    pub trait Stepping {
        const STEP: super::Step;
    }
}

/// The kind of a [`Recurrent`] layer: [`LstmCell`] or [`GruCell`].
pub trait RecurrentCell: sealed::Stepping + Copy + Debug + Send + Sync + 'static {
    /// What is carried from step to step, where `X` is a `[batch, hidden]` tensor.
    type State<X>;

    #[doc(hidden)]
    fn into_parts<X>(state: Self::State<X>) -> Vec<X>;
    #[doc(hidden)]
    fn from_parts<X>(next: impl FnMut() -> Result<X, Error>) -> Result<Self::State<X>, Error>;
}

/// The [`RecurrentCell`] of an [`Lstm`]. Its state is `(hidden, cell)`.
#[derive(Clone, Copy, Debug)]
pub enum LstmCell {}

/// The [`RecurrentCell`] of a [`Gru`]. Its state is the hidden tensor.
#[derive(Clone, Copy, Debug)]
pub enum GruCell {}

impl sealed::Stepping for LstmCell {
    const STEP: Step = Step::Lstm;
}

impl RecurrentCell for LstmCell {
    type State<X> = (X, X);

    fn into_parts<X>((hidden, cell): (X, X)) -> Vec<X> {
        vec![hidden, cell]
    }

    fn from_parts<X>(mut next: impl FnMut() -> Result<X, Error>) -> Result<(X, X), Error> {
        Ok((next()?, next()?))
    }
}

impl sealed::Stepping for GruCell {
    const STEP: Step = Step::Gru;
}

impl RecurrentCell for GruCell {
    type State<X> = X;

    fn into_parts<X>(hidden: X) -> Vec<X> {
        vec![hidden]
    }

    fn from_parts<X>(mut next: impl FnMut() -> Result<X, Error>) -> Result<X, Error> {
        next()
    }
}

/// An [`Lstm`] or a [`Gru`] for any axis types: `[batch, length, I]` to `[batch, length, H]`.
///
/// | input | output | |
/// | --- | --- | --- |
/// | `x` | `y` | starts from zeros |
/// | `(x, state)` | `(y, state)` | starts from `Some(state)`, or from zeros for `None` |
/// | `(x, state, lengths)` | `(y, state)` | for padded sequences, with one `usize` for each |
///
/// Past a sequence's length its input is ignored and its output is zero, and the state that comes
/// back is the one after its last real step. A state has the tape of `x`; carry it past an
/// optimizer step as `state.detach().traced()`. [`StackedRecurrent`](super::StackedRecurrent) has
/// several layers and both directions.
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// let lstm: Lstm<3, 8> = dev.build();
/// let x: Tensor<Rank3<2, 5, 3>> = dev.sample_normal();
/// let (y, (hidden, _cell)) = lstm.forward((x, None, [5, 2]));
/// assert_eq!(hidden.array()[1], y.array()[1][1]);
/// ```
#[derive(Clone, Debug, Params, Convert)]
#[non_exhaustive]
pub struct Recurrent<K: RecurrentCell, I: Dim, H: Dim, E: Float = f32, D: Device = Cpu> {
    /// `[gates * hidden, inputs]`, with the gates in PyTorch's order.
    #[shapegrad(rename = "weight_ih_l0")]
    pub weight_ih: Tensor<(usize, I), E, D>,
    /// `[gates * hidden, hidden]`
    #[shapegrad(rename = "weight_hh_l0")]
    pub weight_hh: Tensor<(usize, H), E, D>,
    /// `[gates * hidden]`
    #[shapegrad(rename = "bias_ih_l0")]
    pub bias_ih: Tensor<(usize,), E, D>,
    /// `[gates * hidden]`
    #[shapegrad(rename = "bias_hh_l0")]
    pub bias_hh: Tensor<(usize,), E, D>,
    /// Whether it reads each sequence from its last real step to its first, as one half of a
    /// bidirectional layer does. The outputs stay in the order of the inputs.
    #[shapegrad(skip)]
    pub reverse: bool,
    #[shapegrad(skip)]
    cell: PhantomData<K>,
}

/// A long short-term memory of `H` units on `I` inputs; [`Recurrent`] has the ways to call it.
///
/// With `[i, f, g, o] = W x + b + U h + b'`, a step is `c ← σ(f) c + σ(i) tanh g` and
/// `h ← σ(o) tanh c`.
pub type Lstm<const I: usize, const H: usize, E = f32, D = Cpu> =
    Recurrent<LstmCell, Const<I>, Const<H>, E, D>;

/// A gated recurrent layer of `H` units on `I` inputs; [`Recurrent`] has the ways to call it.
///
/// With `[r, z, n] = W x + b` and `[r', z', n'] = U h + b'`, a step moves `h` to
/// `tanh(n + σ(r + r') n')`, but keeps the share `σ(z + z')` of the old value.
pub type Gru<const I: usize, const H: usize, E = f32, D = Cpu> =
    Recurrent<GruCell, Const<I>, Const<H>, E, D>;

type State<K, B, H, E, D, T> = <K as RecurrentCell>::State<Tensor<(B, H), E, D, T>>;

impl<K: RecurrentCell, I: Dim, H: Dim, E: Float, D: Device> Recurrent<K, I, H, E, D> {
    /// A layer of these sizes, which may be run-time ones. Each parameter is drawn evenly from
    /// `±1 / √hidden`.
    pub fn new(device: &D, (inputs, hidden): (I, H)) -> Result<Self, Error> {
        let rows = K::STEP.gates().saturating_mul(hidden.size());
        let fan_in = hidden.size();
        Ok(Self {
            weight_ih: fan_in_uniform(device, (rows, inputs), fan_in)?,
            weight_hh: fan_in_uniform(device, (rows, hidden), fan_in)?,
            bias_ih: fan_in_uniform(device, (rows,), fan_in)?,
            bias_hh: fan_in_uniform(device, (rows,), fan_in)?,
            reverse: false,
            cell: PhantomData,
        })
    }

    /// The outputs, and each part of the last state.
    pub(crate) fn run(
        &self,
        x: Var,
        state: Option<Vec<Var>>,
        lengths: Option<&[usize]>,
    ) -> Result<(Var, Vec<Var>), Error> {
        let parameters =
            [&self.weight_ih.var, &self.bias_ih.var, &self.weight_hh.var, &self.bias_hh.var];
        let recurrence =
            Recurrence { step: K::STEP, reverse: self.reverse, lengths: lengths.map(Vec::from) };
        recur(recurrence, parameters, x, state)
    }

    fn unroll<B: Axis, L: Axis, X: Axis, T: Tape>(
        &self,
        x: Steps<B, L, X, E, D, T>,
        state: Option<State<K, B, H, E, D, T>>,
        lengths: Option<&[usize]>,
    ) -> Result<(Steps<B, L, H, E, D, T>, State<K, B, H, E, D, T>), Error> {
        const { assertions::feeds(X::SIZE, I::SIZE) };
        let erase = |state| -> Vec<Var> {
            K::into_parts(state).into_iter().map(|part: Tensor<(B, H), E, D, T>| part.var).collect()
        };
        let (y, mut state) = self.run(x.var, state.map(erase), lengths)?;
        let state = K::from_parts(|| Tensor::try_wrap(Ok(state.remove(0)), x.device.clone()))?;
        Ok((Tensor::try_wrap(Ok(y), x.device)?, state))
    }
}

impl<K: RecurrentCell, I: Dim + StaticAxis, H: Dim + StaticAxis, E: Float, D: Device> Build<D>
    for Recurrent<K, I, H, E, D>
{
    fn build(device: &D) -> Self {
        Self::new(device, Default::default()).or_panic()
    }
}

impl<K: RecurrentCell, I: Dim, H: Dim, E: Float, D: Device, B: Axis, L: Axis, X: Feeds<I>, T: Tape>
    Module<Steps<B, L, X, E, D, T>> for Recurrent<K, I, H, E, D>
{
    type Output = Steps<B, L, H, E, D, T>;

    fn try_forward(&self, x: Steps<B, L, X, E, D, T>) -> Result<Self::Output, Error> {
        Ok(self.unroll(x, None, None)?.0)
    }
}

impl<K: RecurrentCell, I: Dim, H: Dim, E: Float, D: Device, B: Axis, L: Axis, X: Feeds<I>, T: Tape>
    Module<(Steps<B, L, X, E, D, T>, Option<State<K, B, H, E, D, T>>)>
    for Recurrent<K, I, H, E, D>
{
    type Output = (Steps<B, L, H, E, D, T>, State<K, B, H, E, D, T>);

    fn try_forward(
        &self,
        (x, state): (Steps<B, L, X, E, D, T>, Option<State<K, B, H, E, D, T>>),
    ) -> Result<Self::Output, Error> {
        self.unroll(x, state, None)
    }
}

impl<
    K: RecurrentCell,
    I: Dim,
    H: Dim,
    E: Float,
    D: Device,
    B: Axis,
    L: Axis,
    X: Feeds<I>,
    T: Tape,
    N: AsRef<[usize]>,
> Module<(Steps<B, L, X, E, D, T>, Option<State<K, B, H, E, D, T>>, N)>
    for Recurrent<K, I, H, E, D>
{
    type Output = (Steps<B, L, H, E, D, T>, State<K, B, H, E, D, T>);

    fn try_forward(
        &self,
        (x, state, lengths): (Steps<B, L, X, E, D, T>, Option<State<K, B, H, E, D, T>>, N),
    ) -> Result<Self::Output, Error> {
        self.unroll(x, state, Some(lengths.as_ref()))
    }
}
