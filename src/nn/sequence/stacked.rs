//! Recurrent layers in a stack, in one direction or both.

use super::Steps;
use super::recurrent::{GruCell, LstmCell, Recurrent, RecurrentCell};
use crate::autodiff::Var;
use crate::element::Float;
use crate::error::{Error, OrPanic};
use crate::module::{AsModel, Build, Differentiable, Module, Params, Visitor, VisitorMut};
use crate::nn::Dropout;
use crate::ops::movement::{concat, stack};
use crate::ops::slicing::unstack;
use crate::shape::{Axis, Const, Dim, Extent, Feeds, StaticAxis, Times, assertions};
use crate::tensor::{Cpu, Device, Tape, Tensor};
use shapegrad_derive::Convert;
use std::marker::PhantomData;

/// The number of directions of a [`StackedRecurrent`] with `H` units: `Const<1>`, `Const<2>` or
/// `usize`.
#[diagnostic::on_unimplemented(
    message = "a recurrent layer of `{H}` units cannot have `{Self}` directions",
    note = "it has 1 or 2, and with 2 a generic size needs the bound `Extent`"
)]
pub trait Directions<H>: Dim {
    /// The width of the output, which has `H` for each direction.
    type Width: Dim;
}

impl<H: Dim> Directions<H> for Const<1> {
    type Width = H;
}

impl<H: Extent> Directions<H> for Const<2> {
    type Width = Times<H, Const<2>>;
}

impl<H: Dim> Directions<H> for usize {
    type Width = usize;
}

/// PyTorch's `LSTM` or `GRU`: `N` [`Recurrent`] layers, each in `R` directions. It takes
/// `[batch, length, I]` to `[batch, length, R * H]`, with the forward direction's units first.
///
/// It is called as a [`Recurrent`] is, but each part of its state is `[N * R, batch, H]`. Its paths
/// are PyTorch's, such as `weight_ih_l1_reverse`.
#[derive(Clone, Debug, Convert)]
#[non_exhaustive]
pub struct StackedRecurrent<
    K: RecurrentCell,
    I: Dim,
    H: Dim,
    N: Dim,
    R: Dim,
    E: Float = f32,
    D: Device = Cpu,
> {
    /// Each direction of the first layer, then each of the second, and so on.
    pub layers: Vec<Recurrent<K, usize, H, E, D>>,
    /// For the output of each layer but the last. Its `rate` is 0 at first.
    pub dropout: Dropout<0>,
    #[shapegrad(skip)]
    directions: R,
    #[shapegrad(skip)]
    sizes: PhantomData<(I, N)>,
}

/// A [`StackedRecurrent`] of `LAYERS` [`Lstm`](super::Lstm)s.
pub type StackedLstm<const I: usize, const H: usize, const LAYERS: usize, E = f32, D = Cpu> =
    StackedRecurrent<LstmCell, Const<I>, Const<H>, Const<LAYERS>, Const<1>, E, D>;

/// A [`StackedRecurrent`] of `LAYERS` [`Gru`](super::Gru)s.
pub type StackedGru<const I: usize, const H: usize, const LAYERS: usize, E = f32, D = Cpu> =
    StackedRecurrent<GruCell, Const<I>, Const<H>, Const<LAYERS>, Const<1>, E, D>;

/// A bidirectional [`StackedLstm`], whose output is `2 * H` wide.
pub type BiLstm<const I: usize, const H: usize, const LAYERS: usize = 1, E = f32, D = Cpu> =
    StackedRecurrent<LstmCell, Const<I>, Const<H>, Const<LAYERS>, Const<2>, E, D>;

/// A bidirectional [`StackedGru`], whose output is `2 * H` wide.
pub type BiGru<const I: usize, const H: usize, const LAYERS: usize = 1, E = f32, D = Cpu> =
    StackedRecurrent<GruCell, Const<I>, Const<H>, Const<LAYERS>, Const<2>, E, D>;

type State<K, B, H, E, D, T> = <K as RecurrentCell>::State<Tensor<(usize, B, H), E, D, T>>;

impl<K: RecurrentCell, I: Dim, H: Dim, N: Dim, R: Dim, E: Float, D: Device>
    StackedRecurrent<K, I, H, N, R, E, D>
{
    /// A stack of these sizes, which may be run-time ones. It has at least one layer, and 1 or 2
    /// directions.
    pub fn new(
        device: &D,
        (inputs, hidden): (I, H),
        layers: N,
        directions: R,
    ) -> Result<Self, Error> {
        const { assert!(!matches!(N::SIZE, Some(0)), "a recurrent stack needs a layer") };
        let (depth, count) = (layers.size(), directions.size());
        if depth == 0 || !(1..=2).contains(&count) {
            return Err(Error::Argument(format!(
                "a recurrent stack needs a layer and 1 or 2 directions, not {depth} and {count}"
            )));
        }
        let mut layers = Vec::new();
        for layer in 0..depth {
            let inputs =
                if layer == 0 { inputs.size() } else { hidden.size().saturating_mul(count) };
            for direction in 0..count {
                let mut layer = Recurrent::new(device, (inputs, hidden))?;
                layer.reverse = direction == 1;
                layers.push(layer);
            }
        }
        Ok(Self { layers, dropout: Dropout::new(device, 0.0)?, directions, sizes: PhantomData })
    }

    /// The outputs, and each part of the last state.
    pub(crate) fn run(
        &self,
        mut x: Var,
        state: Option<Vec<Var>>,
        lengths: Option<&[usize]>,
    ) -> Result<(Var, Vec<Var>), Error> {
        let first = state.map(|parts| by_layer(parts, self.layers.len())).transpose()?;
        let (mut first, mut last) = (first.into_iter().flatten(), Vec::new());
        for (depth, directions) in self.layers.chunks(self.directions.size()).enumerate() {
            if depth > 0 {
                x = self.dropout.run(x)?;
            }
            let mut outputs = Vec::new();
            for layer in directions {
                let (y, state) = layer.run(x.clone(), first.next(), lengths)?;
                outputs.push(y);
                last.push(state);
            }
            x = concat(outputs, 2)?;
        }
        Ok((x, by_part(last)?))
    }

    fn unroll<B: Axis, L: Axis, X: Axis, W: Axis, T: Tape>(
        &self,
        x: Steps<B, L, X, E, D, T>,
        state: Option<State<K, B, H, E, D, T>>,
        lengths: Option<&[usize]>,
    ) -> Result<(Steps<B, L, W, E, D, T>, State<K, B, H, E, D, T>), Error> {
        const { assertions::feeds(X::SIZE, I::SIZE) };
        let erase = |state| -> Vec<Var> {
            let parts = K::into_parts(state).into_iter();
            parts.map(|part: Tensor<(usize, B, H), E, D, T>| part.var).collect()
        };
        let (y, mut state) = self.run(x.var, state.map(erase), lengths)?;
        let state = K::from_parts(|| Tensor::try_wrap(Ok(state.remove(0)), x.device.clone()))?;
        Ok((Tensor::try_wrap(Ok(y), x.device)?, state))
    }
}

/// The state of each of `layers`, from the parts of the whole stack's.
fn by_layer(parts: Vec<Var>, layers: usize) -> Result<Vec<Vec<Var>>, Error> {
    let mut states = vec![Vec::new(); layers];
    for part in parts {
        if part.dims()[0] != layers {
            return Err(Error::Shape(format!(
                "a state of shape {:?} is given to {layers} recurrent layers and directions",
                part.dims()
            )));
        }
        states.iter_mut().zip(unstack(part, 0)?).for_each(|(state, own)| state.push(own));
    }
    Ok(states)
}

/// The inverse of `by_layer`.
fn by_part(states: Vec<Vec<Var>>) -> Result<Vec<Var>, Error> {
    let first =
        states.first().ok_or_else(|| Error::Argument("a recurrent stack needs a layer".into()))?;
    let part = |n: usize| stack(states.iter().map(|state| state[n].clone()).collect(), 0);
    (0..first.len()).map(part).collect()
}

/// Shows the fields of `$stack` to `$visitor` under PyTorch's names.
macro_rules! visit {
    ($stack:ident, $visitor:ident, $iter:ident $(, $mut:tt)?) => {{
        let directions = $stack.directions.size();
        for (n, layer) in $stack.layers.$iter().enumerate() {
            let (depth, suffix) = (n / directions, ["", "_reverse"][n % directions]);
            $visitor.field(format_args!("weight_ih_l{depth}{suffix}"), &$($mut)? layer.weight_ih);
            $visitor.field(format_args!("weight_hh_l{depth}{suffix}"), &$($mut)? layer.weight_hh);
            $visitor.field(format_args!("bias_ih_l{depth}{suffix}"), &$($mut)? layer.bias_ih);
            $visitor.field(format_args!("bias_hh_l{depth}{suffix}"), &$($mut)? layer.bias_hh);
        }
        $visitor.field("dropout", &$($mut)? $stack.dropout);
    }};
}

impl<K: RecurrentCell, I: Dim, H: Dim, N: Dim, R: Dim, E: Float, D: Device> Params
    for StackedRecurrent<K, I, H, N, R, E, D>
{
    fn visit<'a>(&'a self, visitor: &mut Visitor<'a>) {
        visit!(self, visitor, iter)
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut VisitorMut<'a>) {
        visit!(self, visitor, iter_mut, mut)
    }
}

impl<K: RecurrentCell, I: Dim, H: Dim, N: Dim, R: Dim, E: Float, D: Device> Differentiable
    for StackedRecurrent<K, I, H, N, R, E, D>
{
    type Role = AsModel;
}

impl<K, I, H, N, R, E, D> Build<D> for StackedRecurrent<K, I, H, N, R, E, D>
where
    K: RecurrentCell,
    I: Dim + StaticAxis,
    H: Dim + StaticAxis,
    N: Dim + StaticAxis,
    R: Dim + StaticAxis,
    E: Float,
    D: Device,
{
    fn build(device: &D) -> Self {
        Self::new(device, Default::default(), N::default(), R::default()).or_panic()
    }
}

/// Implements `Module` for each input, which may have further type parameters.
macro_rules! passes {
    ($([$($generics:tt)*] |$stack:ident, $input:pat_param| $Input:ty => $Output:ty = $pass:expr;)*) => {$(
        impl<K, I, H, N, R, E, D, B, L, X, T, $($generics)*> Module<$Input>
            for StackedRecurrent<K, I, H, N, R, E, D>
        where
            K: RecurrentCell,
            I: Dim,
            H: Dim,
            N: Dim,
            R: Directions<H>,
            E: Float,
            D: Device,
            B: Axis,
            L: Axis,
            X: Feeds<I>,
            T: Tape,
        {
            type Output = $Output;

            fn try_forward(&self, $input: $Input) -> Result<Self::Output, Error> {
                let $stack = self;
                $pass
            }
        }
    )*};
}

passes! {
    [] |stack, x| Steps<B, L, X, E, D, T> => Steps<B, L, R::Width, E, D, T> =
        Ok(stack.unroll(x, None, None)?.0);
    [] |stack, (x, state)| (Steps<B, L, X, E, D, T>, Option<State<K, B, H, E, D, T>>)
        => (Steps<B, L, R::Width, E, D, T>, State<K, B, H, E, D, T>) = stack.unroll(x, state, None);
    [Lengths: AsRef<[usize]>] |stack, (x, state, lengths)|
        (Steps<B, L, X, E, D, T>, Option<State<K, B, H, E, D, T>>, Lengths)
        => (Steps<B, L, R::Width, E, D, T>, State<K, B, H, E, D, T>) =
        stack.unroll(x, state, Some(lengths.as_ref()));
}
