//! Runs a recorded step again, on other arrays.

#[cfg(feature = "cuda")]
mod cuda_graph;

use super::host::{Effect, Lent, Stream};
use super::passes::{self, Allotment};
use super::program::Program;
use super::recorded::Graph;
use super::step::{KernelInfo, Step};
use crate::array::{Array, Place};
use crate::backend::{Buffers, door};
use crate::element::{Generator, Scalar};
use crate::error::Result;
use crate::kernel::{DynamicArguments, Region};
use crate::shape::{Dims, Layout};
use std::time::{Duration, Instant};

/// A plan, and the memory that it runs in. A run is [`begin`](Self::begin), `set_input` for each
/// input, [`run`](Self::run), `output` for each output, and [`end`](Self::end).
pub struct Replay {
    steps: Vec<Step>,
    buffers: Buffers,
    /// The graph's inputs, and then one for each of `numbers`.
    inputs: Vec<Region>,
    /// The dynamic numbers that kernels take as arrays.
    numbers: Vec<usize>,
    outputs: Vec<Region>,
    /// Whether each output is the last in its buffer, and may take that buffer's memory with it.
    takes: Vec<bool>,
    /// Whether each input is written in place.
    overwritten: Vec<bool>,
    /// The buffers that are emptied when a run ends well, and those that are when it fails.
    at_the_edges: Vec<usize>,
    passing: Vec<usize>,
    effects: Vec<Effect>,
    streams: Vec<Stream>,
    dynamic: DynamicArguments,
    /// Room for an effect's numbers.
    values: Vec<Scalar>,
    /// The step that is running, or that failed.
    reached: usize,
    infos: Vec<KernelInfo>,
    /// The total time of each step, over this many runs.
    times: Vec<Duration>,
    timed_runs: u32,
    /// The devices whose work a timed run waits for.
    places: Vec<Place>,
    #[cfg(feature = "cuda")]
    cuda_graph: Option<cuda_graph::CudaGraph>,
    /// The outputs, if the run was a CUDA graph.
    launched: Vec<Option<Array>>,
}

impl Replay {
    /// The inputs before `kept` can be had back after a run, even one that failed.
    pub fn new(mut graph: Graph, kept: usize) -> Result<Self> {
        let allotment = passes::run(Program::of(&mut graph), kept)?;
        let Allotment { groups, extents, constants, inputs, outputs, overwritten, stays } =
            allotment;
        let mut buffers = Buffers::new(&extents);
        for (buffer, array) in constants {
            let (dtype, place) = (array.dtype(), array.place());
            let layout = Layout { offset: 0, ..*array.layout() };
            buffers.put(&Region::new(buffer, layout, dtype, place), array);
        }
        let mut places = Vec::new();
        for extent in &extents {
            places.extend((!places.contains(&extent.place)).then_some(extent.place));
        }
        #[cfg(feature = "cuda")]
        let cuda_graph = cuda_graph::CudaGraph::of(&groups, &outputs, kept);
        let (steps, infos): (Vec<_>, _) =
            groups.into_iter().map(Step::new).collect::<Result<_>>()?;
        let mut last_output = vec![None; extents.len()];
        (0..).zip(&outputs).for_each(|(n, y)| last_output[y.buffer] = Some(n));
        let takes =
            (0..).zip(&outputs).map(|(n, y)| last_output[y.buffer] == Some(n) && !stays[y.buffer]);
        let edges = inputs.iter().chain(&outputs).map(|region| region.buffer);
        Ok(Self {
            times: vec![Duration::ZERO; steps.len()],
            steps,
            buffers,
            numbers: graph.numbers.iter().map(|&(_, position)| position).collect(),
            takes: takes.collect(),
            overwritten: inputs.iter().map(|x| overwritten[x.buffer]).collect(),
            at_the_edges: edges.filter(|&buffer| !stays[buffer]).collect(),
            passing: (0..extents.len()).filter(|&buffer| !stays[buffer]).collect(),
            inputs,
            outputs,
            effects: graph.effects,
            streams: graph.streams,
            dynamic: DynamicArguments::default(),
            values: Vec::new(),
            reached: 0,
            infos,
            timed_runs: 0,
            places,
            #[cfg(feature = "cuda")]
            cuda_graph,
            launched: Vec::new(),
        })
    }

    /// Whether `array` can be the input with this number.
    #[inline]
    pub fn fits(&self, input: usize, array: &Array) -> bool {
        let Region { layout, dtype, place, .. } = &self.inputs[input];
        (array.dtype(), array.place()) == (*dtype, *place) && array.layout().steps_like(layout)
    }

    /// Whether a run writes this input in place. It first copies one that has other owners.
    pub fn overwrites(&self, input: usize) -> bool {
        self.overwritten[input]
    }

    /// Does the host's part of the step: advances the state's `numbers`, and makes the draws.
    /// `streams` are the generators of the step's inputs.
    pub fn begin(&mut self, numbers: &mut [Scalar], streams: &[Generator]) -> Result<()> {
        self.reached = 0;
        self.apply_effects(numbers, usize::MAX)?;
        self.dynamic.keys.clear();
        self.dynamic.keys.extend(self.streams.iter().map(|stream| match stream {
            Stream::Input(input) => streams[*input].draw(),
            Stream::Fixed(generator, _) => generator.draw(),
            Stream::Reseeded(key) => *key,
        }));
        let regions = &self.inputs[self.inputs.len() - self.numbers.len()..];
        for (region, &position) in regions.iter().zip(&self.numbers) {
            let value = self.dynamic.numbers[position].into();
            self.buffers
                .put(region, Array::full(region.place, Dims::default(), region.dtype, value)?);
        }
        Ok(())
    }

    /// Applies the effects that came before the node at `position`.
    fn apply_effects(&mut self, numbers: &mut [Scalar], position: usize) -> Result<()> {
        self.dynamic.coefficients.clear();
        self.dynamic.numbers.clear();
        let mut effects = self.effects.iter().take_while(|effect| effect.position <= position);
        effects.try_for_each(|effect| effect.apply(numbers, &mut self.dynamic, &mut self.values))
    }

    #[inline]
    pub fn set_input(&mut self, input: usize, array: Array) {
        self.buffers.put(&self.inputs[input], array);
    }

    /// Runs the kernels. `lent` has the functions that the state lends to callbacks.
    pub fn run(&mut self, lent: &[Lent<'_>], timed: bool) -> Result<()> {
        // WebAssembly has no clock.
        let timed = timed && !cfg!(target_arch = "wasm32");
        #[cfg(feature = "cuda")]
        if self.cuda_graph.is_some() && !timed && self.launch()? {
            return Ok(());
        }
        let wait = || self.places.iter().try_for_each(|&place| door::wait(place));
        if timed {
            wait()?;
        }
        for (n, step) in self.steps.iter_mut().enumerate() {
            self.reached = n;
            let start = timed.then(Instant::now);
            step.run(&mut self.buffers, &self.dynamic, lent)?;
            if let Some(start) = start {
                wait()?;
                self.times[n] += start.elapsed();
            }
        }
        self.timed_runs += u32::from(timed);
        Ok(())
    }

    /// Ask for the outputs in order.
    #[inline]
    pub fn output(&mut self, output: usize) -> Array {
        if let Some(array) = self.launched.get_mut(output).and_then(Option::take) {
            return array;
        }
        match self.takes[output] {
            true => self.buffers.take(&self.outputs[output]),
            false => self.buffers.view(&self.outputs[output]),
        }
    }

    pub fn end(&mut self) {
        self.at_the_edges.iter().for_each(|&buffer| self.buffers.release(buffer));
    }

    /// After a run that failed: an input that is kept, with what has been written to it so far.
    pub fn recover(&mut self, input: usize) -> Array {
        self.buffers.view(&self.inputs[input])
    }

    /// Ends a run that failed, and advances `numbers` from where they were before it as far as the
    /// step got.
    pub fn abandon(&mut self, numbers: &mut [Scalar]) {
        self.passing.iter().for_each(|&buffer| self.buffers.release(buffer));
        let position = self.steps.get(self.reached).map_or(0, |step| step.position);
        // These effects have just been applied without an error.
        _ = self.apply_effects(numbers, position);
    }

    pub fn kernels(&self) -> Vec<KernelInfo> {
        let timed = |(info, time): (&KernelInfo, &Duration)| KernelInfo {
            time: time.checked_div(self.timed_runs),
            ..info.clone()
        };
        self.infos.iter().zip(&self.times).map(timed).collect()
    }

    pub fn forget_times(&mut self) {
        self.times.fill(Duration::ZERO);
        self.timed_runs = 0;
    }
}
