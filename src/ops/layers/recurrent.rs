//! The LSTM and the GRU, unrolled over time.

use crate::array::Array;
use crate::autodiff::Var;
use crate::error::{Error, Result};
use crate::ops::{matmul::linear, same_device};
use crate::shape::Dims;

/// The rule for one step.
#[derive(Clone, Copy)]
pub enum Step {
    Lstm,
    Gru,
}

/// The last axis in `N` equal parts.
fn gates<const N: usize>(x: Var) -> [Var; N] {
    let sizes = [x.dims()[2] / N; N];
    x.split(2, &sizes).try_into().ok().expect("a part for each size")
}

impl Step {
    /// How many blocks of `hidden` rows each weight has.
    pub fn gates(self) -> usize {
        match self {
            Self::Lstm => 4,
            Self::Gru => 3,
        }
    }

    /// How many tensors the state has. The first is also the output.
    fn states(self) -> usize {
        match self {
            Self::Lstm => 2,
            Self::Gru => 1,
        }
    }

    /// The next state, from the projections of the input and of the last output.
    fn next(self, from_input: Var, from_hidden: Var, state: &[Var]) -> Vec<Var> {
        match self {
            Self::Lstm => {
                let [input, forget, candidate, output] = gates(from_hidden + from_input);
                let written = input.sigmoid() * candidate.tanh();
                let cell = forget.sigmoid().mul_add(state[1].clone(), written);
                vec![output.sigmoid() * cell.clone().tanh(), cell]
            }
            Self::Gru => {
                let ([reset_x, update_x, new_x], [reset_h, update_h, new_h]) =
                    (gates(from_input), gates(from_hidden));
                let new = (reset_x + reset_h).sigmoid().mul_add(new_h, new_x).tanh();
                vec![(update_x + update_h).sigmoid().mul_add(state[0].clone() - new.clone(), new)]
            }
        }
    }
}

/// A recurrent layer, without its types.
pub struct Recurrence<'a> {
    pub step: Step,
    /// The weight and bias for the input, then those for the hidden state.
    pub parameters: [&'a Var; 4],
    pub reverse: bool,
}

/// `[batch, length, 1]` `bool`s that are true before each sequence's end.
fn within(lengths: &[usize], x: &Var) -> Result<Var> {
    let (batch, length) = (x.dims()[0], x.dims()[1]);
    if lengths.len() != batch {
        let message = format!("{} lengths are given for a batch of {batch}", lengths.len());
        return Err(Error::Shape(message));
    }
    if let Some(long) = lengths.iter().find(|&&given| given > length) {
        let message = format!("the length {long} is more than the {length} steps of the batch");
        return Err(Error::Index(message));
    }
    let inside = |n: usize| n % length < lengths[n / length];
    Ok(Array::from_fn(x.array().place(), &[batch, length, 1], inside)?.into())
}

impl Recurrence<'_> {
    /// The `[batch, length, hidden]` outputs for `[batch, length, inputs]`, and the last state.
    ///
    /// Each part of a state is `[batch, hidden]`, and no `state` means zeros. Past one of
    /// `lengths` the input is ignored, the output is zero and the state stands still.
    pub fn run(
        &self,
        x: Var,
        state: Option<Vec<Var>>,
        lengths: Option<&[usize]>,
    ) -> Result<(Var, Vec<Var>)> {
        let (dtype, traced) = (x.dtype(), x.is_traced());
        let [weight_ih, bias_ih, weight_hh, bias_hh] =
            self.parameters.map(|parameter| parameter.clone().traced_if(traced).widen());
        let (batch, length, hidden) = (x.dims()[0], x.dims()[1], weight_hh.dims()[1]);
        if [&weight_ih, &weight_hh].iter().any(|w| w.dims()[0] != self.step.gates() * hidden) {
            return Err(Error::mismatch(
                "a recurrent layer's weights",
                weight_ih.dims(),
                weight_hh.dims(),
            ));
        }
        let state_dims = Dims::checked(&[batch, hidden])?;
        let state = state.unwrap_or_else(|| vec![x.full_like(state_dims, 0); self.step.states()]);
        for part in &state {
            same_device("a recurrent layer", &x, part)?;
            if *part.dims() != state_dims {
                return Err(Error::mismatch("a recurrent layer's state", &state_dims, part.dims()));
            }
        }
        let enter = |part: Var| part.traced_if(traced).widen().unsqueeze(1);
        let mut state: Vec<Var> = state.into_iter().map(enter).collect();

        let within = lengths.map(|lengths| within(lengths, &x)).transpose()?;
        let shortest = lengths.and_then(|lengths| lengths.iter().copied().min()).unwrap_or(length);
        let zero_padding = |x: Var| match &within {
            Some(within) => within.clone().select(x.clone(), x.scalar_like(0)),
            None => x,
        };

        // The inputs of all steps are projected in one product.
        let projected = linear(zero_padding(x.widen()), &weight_ih, Some(&bias_ih))?;
        let mut steps = projected.clone().split(1, &vec![1; length]);
        for turn in 0..length {
            let time = if self.reverse { length - 1 - turn } else { turn };
            let from_hidden = linear(state[0].clone(), &weight_hh, Some(&bias_hh))?;
            let mut next = self.step.next(steps[time].clone(), from_hidden, &state);
            if let Some(within) = within.as_ref().filter(|_| time >= shortest) {
                let moves = within.clone().slice(1, time, 1, 1);
                let choose = |(new, old)| moves.clone().select(new, old);
                next = next.into_iter().zip(state).map(choose).collect();
            }
            (steps[time], state) = (next[0].clone(), next);
        }
        if length == 0 {
            // An empty step, by which every parameter still gets a gradient, of zeros.
            let from_hidden =
                linear(state[0].clone().slice(1, 0, 0, 1), &weight_hh, Some(&bias_hh))?;
            steps.push((from_hidden + projected).slice(2, 0, hidden, 1));
        }
        let y = Var::concat(steps, 1);
        let leave = |part: Var| part.reshape(state_dims).cast(dtype);
        Ok((zero_padding(y).cast(dtype), state.into_iter().map(leave).collect()))
    }
}
