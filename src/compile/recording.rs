//! Runs a step once, and keeps what it did.

use super::state::StateParts;
use super::tensors::{each_tensor, sealed::Parts};
use crate::array::Array;
use crate::autodiff::Var;
use crate::element::Generator;
use crate::error::Result;
use crate::graph::{Draw, Graph, Recorder, Refusal};
use crate::module::Params;
use std::rc::Rc;

/// How a graph meets the state and the step's tensors. Its inputs are the state's tensors, each tie
/// once, and then the step's. Its outputs are the state's changed tensors, and then the step's.
#[derive(Clone, PartialEq)]
pub struct Wiring {
    /// For each of the state's handles, the first that is the same tensor.
    pub leaders: Vec<usize>,
    /// The same after the step, for each handle that it has changed.
    pub changed: Vec<Option<usize>>,
    /// Whether each handle is frozen.
    pub frozen: Vec<bool>,
    /// How many numbers the state has.
    pub numbers: usize,
    /// For each tensor that the step returns, the input whose generator it has, if any.
    pub generators: Vec<Option<usize>>,
}

pub struct Recorded {
    pub graph: Graph,
    pub wiring: Wiring,
}

/// A recording that has begun.
pub struct Take {
    pub recorder: Rc<Recorder>,
    leaders: Vec<usize>,
    frozen: Vec<bool>,
    numbers: usize,
    /// Handles of the inputs' generators, by which their draws are told from the same streams' others.
    streams: Vec<Generator>,
}

impl Take {
    pub fn begin(state: &mut dyn Params, inputs: &mut dyn Parts) -> Result<Self> {
        let mut parts = StateParts::of(state)?;
        let leaders = parts.leaders();
        let frozen = parts.frozen().collect();
        let recorder = Recorder::new(&parts.counters(), std::mem::take(&mut parts.lenders));
        for (handle, &leader) in leaders.iter().enumerate() {
            match leader == handle {
                true => recorder.input(parts.tensors[handle].array_mut_unversioned()),
                false => {
                    *parts.tensors[handle].array_mut_unversioned() =
                        parts.tensors[leader].array().clone()
                }
            }
        }
        let mut streams = Vec::new();
        each_tensor(inputs, |var, generator| {
            recorder.input(var.array_mut_unversioned());
            *generator = generator.proxy();
            streams.push(generator.clone());
        });
        Ok(Self { recorder, leaders, frozen, numbers: parts.numbers.len(), streams })
    }

    pub fn finish(
        self,
        state: &mut dyn Params,
        outputs: &mut dyn Parts,
        draws: &[Draw],
    ) -> Result<Result<Recorded, Refusal>> {
        let Self { recorder, leaders, frozen, numbers, streams } = self;
        let parts = StateParts::of(state)?;
        if (parts.tensors.len(), parts.numbers.len()) != (leaders.len(), numbers) {
            let reason = "changes which tensors the state has".into();
            return Ok(Err(Refusal { reason, line: None }));
        }
        if !parts.frozen().eq(frozen.iter().copied()) {
            let reason = "changes which tensors are frozen. Do that between runs".into();
            return Ok(Err(Refusal { reason, line: None }));
        }
        let inputs = input_numbers(&leaders);
        let is_changed =
            |handle: usize| !recorder.is_input(inputs[handle], parts.tensors[handle].array());
        let changed: Vec<_> = (parts.leaders().into_iter().enumerate())
            .map(|(handle, leader)| match (is_changed(handle), is_changed(leader)) {
                (true, true) => Some(leader),
                (true, false) => Some(handle),
                (false, _) => None,
            })
            .collect();
        let kept = (0..changed.len()).filter(|&handle| changed[handle] == Some(handle));
        let mut arrays: Vec<&Array> = kept.map(|handle| parts.tensors[handle].array()).collect();
        let mut generators = Vec::new();
        each_tensor(outputs, |var: &mut Var, generator| {
            arrays.push(var.array());
            generators.push(streams.iter().position(|stream| stream.is_same(generator)));
        });
        let graph = recorder.finish(&arrays, &parts.counters(), draws, &streams);
        Ok(graph.map(|graph| Recorded {
            graph,
            wiring: Wiring { leaders, changed, frozen, numbers, generators },
        }))
    }
}

/// For each handle, the number of its tensor among the graph's inputs.
pub fn input_numbers(leaders: &[usize]) -> Vec<usize> {
    let (mut numbers, mut count) = (Vec::with_capacity(leaders.len()), 0);
    for (handle, &leader) in leaders.iter().enumerate() {
        numbers.push(if leader == handle { count } else { numbers[leader] });
        count += usize::from(leader == handle);
    }
    numbers
}
