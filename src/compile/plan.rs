//! Replays a recorded step on the state and on new inputs.

use super::recording::{Recorded, Wiring, input_numbers};
use super::state::StateParts;
use super::tensors::{each_tensor, sealed::Parts};
use crate::array::{Array, Place};
use crate::autodiff::Var;
use crate::element::{DType, Generator, Scalar};
use crate::error::Result;
use crate::graph::Replay;
use crate::shape::Dims;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

pub struct Plan {
    pub replay: Replay,
    wiring: Wiring,
    /// For each of the state's handles, the number of its input.
    inputs: Vec<usize>,
    /// How many inputs the state has.
    kept: usize,
    /// The values that some of the state's numbers must have, by position.
    assumptions: Vec<(usize, Scalar)>,
    /// Stands in a handle while the replay has its array, which must then have no other owner.
    placeholder: Array,
    /// Room for the state's numbers, and for the inputs' generators.
    numbers: Vec<Scalar>,
    streams: Vec<Generator>,
}

/// Tells `replay` which outputs are the next values of the state's tensors.
#[cfg(feature = "cuda")]
fn carrying_state(mut replay: Replay, wiring: &Wiring, inputs: &[usize]) -> Replay {
    let Wiring { leaders, changed, .. } = wiring;
    // A tensor whose ties the step makes or breaks is another input in the next run.
    let mut is_retied = vec![false; leaders.len()];
    for (&before, &after) in leaders.iter().zip(changed) {
        if after != Some(before) {
            is_retied[before] = true;
            is_retied[after.unwrap_or(before)] = true;
        }
    }
    let written = (0..changed.len()).filter(|&handle| changed[handle] == Some(handle));
    for (output, handle) in written.enumerate().filter(|&(_, handle)| !is_retied[handle]) {
        replay.carry(output, inputs[handle]);
    }
    replay
}

impl Plan {
    pub fn new(
        Recorded { graph, wiring }: Recorded,
        assumptions: Vec<(usize, Scalar)>,
    ) -> Result<Self> {
        let inputs = input_numbers(&wiring.leaders);
        let kept = inputs.iter().max().map_or(0, |last| last + 1);
        let placeholder = Array::full(Place::Cpu, Dims::default(), DType::U8, 0.into())?;
        let (numbers, streams) = Default::default();
        let replay = Replay::new(graph, kept)?;
        #[cfg(feature = "cuda")]
        let replay = carrying_state(replay, &wiring, &inputs);
        Ok(Self { replay, wiring, inputs, kept, assumptions, placeholder, numbers, streams })
    }

    /// Takes the arrays out of tensors that are kept only for their types and their devices.
    pub fn hollow(&self, form: &mut dyn Parts) {
        each_tensor(form, |var, _| *var = self.placeholder.clone().into());
    }

    /// Whether the state has the layouts, the numbers and the frozen tensors that the recording
    /// relied on. A step for other sizes of input may have left it otherwise.
    pub fn fits(&self, state: &StateParts<'_>) -> bool {
        let fits = |(handle, var): (usize, &&mut Var)| match self.wiring.leaders[handle] {
            leader if leader == handle => self.replay.fits(self.inputs[handle], var.array()),
            leader => var.array().is_same(state.tensors[leader].array()),
        };
        let holds = |&(position, value): &(usize, Scalar)| {
            state.numbers[position].number().is_some_and(|number| number.is_same(value))
        };
        (state.tensors.len(), state.numbers.len()) == (self.inputs.len(), self.wiring.numbers)
            && state.tensors.iter().enumerate().all(fits)
            && state.frozen().eq(self.wiring.frozen.iter().copied())
            && self.assumptions.iter().all(holds)
    }

    /// One step. `outputs` has the form of the step's, and gets its tensors.
    pub fn run(
        &mut self,
        mut state: StateParts<'_>,
        inputs: &mut dyn Parts,
        outputs: &mut dyn Parts,
        timed: bool,
    ) -> Result<()> {
        self.read_numbers(&state);
        self.streams.clear();
        let mut next = self.kept;
        each_tensor(inputs, |var, generator| {
            self.streams.push(generator.clone());
            let array = std::mem::replace(var.array_mut_unversioned(), self.placeholder.clone());
            self.replay.set_input(next, array);
            next += 1;
        });
        self.lend(&mut state);
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            self.replay.begin(&mut self.numbers, &self.streams)?;
            self.replay.run(&state.lent, timed)
        }));
        match outcome {
            Ok(Ok(())) => self.collect(&mut state, outputs),
            _ => self.recover(&mut state),
        }
        state
            .numbers
            .iter_mut()
            .zip(&self.numbers)
            .for_each(|(state, &value)| state.set_number(value));
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }

    fn read_numbers(&mut self, state: &StateParts<'_>) {
        self.numbers.clear();
        self.numbers.extend(state.numbers.iter().filter_map(|state| state.number()));
    }

    fn lend(&mut self, state: &mut StateParts<'_>) {
        for (handle, var) in state.tensors.iter_mut().enumerate() {
            let input = self.inputs[handle];
            let array = match self.replay.overwrites(input) {
                true => std::mem::replace(var.array_mut_unversioned(), self.placeholder.clone()),
                false => var.array().clone(),
            };
            if self.wiring.leaders[handle] == handle {
                self.replay.set_input(input, array);
            }
        }
    }

    fn collect(&mut self, state: &mut StateParts<'_>, outputs: &mut dyn Parts) {
        let mut next = 0..;
        let mut output = || self.replay.output(next.next().expect("the range has no end"));
        for (handle, changed) in self.wiring.changed.iter().enumerate() {
            let (earlier, rest) = state.tensors.split_at_mut(handle);
            match *changed {
                Some(leader) if leader == handle => *rest[0].array_mut() = output(),
                Some(leader) => rest[0].follow(earlier[leader]),
                None => {}
            }
        }
        let mut generators = self.wiring.generators.iter();
        each_tensor(outputs, |var, generator| {
            *var = Var::leaf(output(), false);
            if let Some(&Some(input)) = generators.next() {
                *generator = self.streams[input].clone();
            }
        });
        self.replay.end();
    }

    /// Gives the state its tensors back after a failure, with the updates that came before that.
    fn recover(&mut self, state: &mut StateParts<'_>) {
        for (handle, &input) in self.inputs.iter().enumerate() {
            let (earlier, rest) = state.tensors.split_at_mut(handle);
            match self.wiring.leaders[handle] {
                _ if !self.replay.overwrites(input) => {}
                leader if leader == handle => *rest[0].array_mut() = self.replay.recover(input),
                leader => rest[0].follow(earlier[leader]),
            }
        }
        self.read_numbers(state);
        self.replay.abandon(&mut self.numbers);
    }
}
