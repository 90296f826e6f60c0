//! The LSTM and the GRU, unrolled over time.

use crate::array::Array;
use crate::autodiff::{Record, Save, Var};
use crate::error::{Error, OrPanic, Result};
use crate::graph::{Summary, hooks};
use crate::kernel::{Op, Operand, Recurrence, Step, lend};
use crate::ops::{checks::same_device, matmul::linear};
use crate::shape::{Axes, Dims};

/// The last axis in `N` equal parts.
fn gates<const N: usize>(x: Var) -> [Var; N] {
    let sizes = [x.dims()[2] / N; N];
    x.split(2, &sizes).try_into().ok().expect("a part for each size")
}

impl Step {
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

/// The `[batch, length, hidden]` outputs for `[batch, length, inputs]`, and the last state.
///
/// `parameters` is the weight and the bias for the input, then those for the hidden state. Each
/// part of a state is `[batch, hidden]`, and no `state` means zeros.
pub fn recur(
    recurrence: Recurrence,
    parameters: [&Var; 4],
    x: Var,
    state: Option<Vec<Var>>,
) -> Result<(Var, Vec<Var>)> {
    if x.rank() != 3 {
        let dims = x.dims();
        let message = format!("a recurrent layer takes [batch, length, inputs], not {dims:?}");
        return Err(Error::Shape(message));
    }
    let (dtype, traced, step) = (x.dtype(), x.is_traced(), recurrence.step);
    let enter = |part: &Var| {
        part.clone().traced_if(traced, "the recurrent layer", "the state or a weight").widen()
    };
    let [weight_ih, bias_ih, weight_hh, bias_hh] = parameters.map(enter);
    let hidden = weight_hh.dims()[1];
    for part in [&weight_ih, &weight_hh, &bias_hh] {
        same_device("a recurrent layer", &x, part)?;
        if part.dims()[0] != step.gates() * hidden {
            let (rows, dims) = (step.gates() * hidden, part.dims());
            let message = format!("a recurrent layer's parameters need {rows} rows, not {dims:?}");
            return Err(Error::Shape(message));
        }
    }
    let state_dims = Dims::checked(&[x.dims()[0], hidden])?;
    let state = state.unwrap_or_else(|| vec![x.full_like(state_dims, 0); step.states()]);
    for part in &state {
        same_device("a recurrent layer", &x, part)?;
        if *part.dims() != state_dims {
            return Err(Error::mismatch("a recurrent layer's state", &state_dims, part.dims()));
        }
    }
    // The inputs of all steps are projected in one product.
    let within = within(&recurrence, &x)?;
    let projected = linear(zero_padding(x.widen(), within.as_ref()), &weight_ih, Some(&bias_ih))?;
    let inputs = [projected, weight_hh, bias_hh].into_iter().chain(state.iter().map(enter));
    let inputs: Vec<Var> = inputs.collect();
    let operands: Vec<_> = inputs.iter().map(Var::array).collect();
    let summarize = hooks::summarize(Summary::Recurrence(recurrence.clone()), &operands);
    let results = unroll(recurrence, inputs)?;
    summarize(&results.iter().map(Var::array).collect::<Vec<_>>());
    let mut results = results.into_iter().map(|y| y.cast(dtype));
    Ok((results.next().expect("the outputs come first"), results.collect()))
}

/// If there are lengths, `[batch, length, 1]` `bool`s that are true before each sequence's end.
fn within(recurrence: &Recurrence, x: &Var) -> Result<Option<Var>> {
    let Some(lengths) = &recurrence.lengths else { return Ok(None) };
    let (batch, length) = (x.dims()[0], x.dims()[1]);
    if lengths.len() != batch {
        let message = format!("{} lengths are given for a batch of {batch}", lengths.len());
        return Err(Error::Shape(message));
    }
    if let Some(long) = lengths.iter().find(|&&given| given > length) {
        let message = format!("the length {long} is more than the {length} steps of the batch");
        return Err(Error::Index(message));
    }
    let inside = |n: usize| recurrence.is_within(n / length, n % length);
    Ok(Some(Array::from_fn(x.array().place(), &[batch, length, 1], inside)?.into()))
}

fn zero_padding(x: Var, within: Option<&Var>) -> Var {
    match within {
        Some(within) => within.clone().select(x.clone(), x.scalar_like(0)),
        None => x,
    }
}

/// The definition of `Op::Recurrence`.
fn composed(recurrence: &Recurrence, inputs: &[Var]) -> Result<Vec<Var>> {
    let [projected, weight, bias, first @ ..] = inputs else { unreachable!("there is a state") };
    let (length, within) = (projected.dims()[1], within(recurrence, projected)?);
    let shortest = recurrence.lengths.iter().flatten().copied().min().unwrap_or(length);
    let mut state: Vec<Var> = first.iter().map(|part| part.clone().unsqueeze(1)).collect();
    let mut steps = projected.clone().split(1, &vec![1; length]);
    for time in recurrence.times(length) {
        let from_hidden = linear(state[0].clone(), weight, Some(bias))?;
        let mut next = recurrence.step.next(steps[time].clone(), from_hidden, &state);
        if let Some(within) = within.as_ref().filter(|_| time >= shortest) {
            let moves = within.clone().slice(1, time, 1, 1);
            let choose = |(new, old)| moves.clone().select(new, old);
            next = next.into_iter().zip(state).map(choose).collect();
        }
        (steps[time], state) = (next[0].clone(), next);
    }
    if length == 0 {
        // An empty step, by which every parameter still gets a gradient, of zeros.
        let from_hidden = linear(state[0].clone().slice(1, 0, 0, 1), weight, Some(bias))?;
        steps.push((from_hidden + projected.clone()).slice(2, 0, weight.dims()[1], 1));
    }
    let y = zero_padding(Var::concat(steps, 1), within.as_ref());
    Ok([y].into_iter().chain(state.into_iter().map(|part| part.squeeze(Axes::one(1)))).collect())
}

/// All steps as one node, so that the weight's gradient is one product and not one for each step.
pub fn unroll(recurrence: Recurrence, inputs: Vec<Var>) -> Result<Vec<Var>> {
    let mut operands = lend(inputs.iter().map(Var::array));
    let Some(results) = Op::Recurrence(recurrence.clone()).call(&mut operands)? else {
        return composed(&recurrence, &inputs);
    };
    let mut results = results.into_vec();
    let history = results.split_off(1 + recurrence.step.states());
    let dims: Vec<Dims> = results.iter().map(|result| *result.dims()).collect();
    Ok(Record::of_all("recurrence", &inputs, Save::Inputs).finish_many(results, move |cx, dys| {
        if cx.is_recording() {
            return Ok(cx.through_many(dys, |inputs| composed(&recurrence, inputs).or_panic()));
        }
        let weight = cx.array(1);
        let or_zeros = |(dy, &dims): (Option<Var>, _)| {
            dy.map_or_else(|| weight.full_like(dims, 0), Var::into_array)
        };
        let dys = dys.into_iter().zip(&dims).map(or_zeros).map(Operand::Owned);
        let mut operands: Vec<_> = dys.chain(lend([weight].into_iter().chain(&history))).collect();
        let results = Op::RecurrenceGradient(recurrence.clone()).call(&mut operands)?;
        let mut results = results.expect("a backend with the layer has its gradient").into_vec();
        let state = results.split_off(2);
        let [from_input, from_hidden] = results.try_into().expect("there are two projections");
        let [from_hidden, previous] =
            [from_hidden, history[0].clone()].map(|x| Var::from(x).into_rows());
        let gradients = [
            Some(from_input.into()),
            cx.wants(1).then(|| from_hidden.clone().transposed().matmul(previous)),
            cx.wants(2).then(|| from_hidden.sum_to(*cx.array(2).dims())),
        ];
        Ok(gradients.into_iter().chain(state.into_iter().map(|part| Some(part.into()))).collect())
    }))
}
