//! Launches all the kernels of a replay as one CUDA graph.
//!
//! A graph works at fixed addresses. It uses the state's tensors where they are, and is recorded again
//! if one has moved, or if one that it writes has another owner. The step's inputs are copied in and
//! its outputs are copied out, so no array that the caller holds ever changes.

use super::Replay;
use crate::array::{Array, Place};
use crate::backend::cuda::{Address, Gpu, Graph, Live};
use crate::error::{Result, catch};
use crate::graph::passes::Group;
use crate::graph::program::Task;
use crate::kernel::{Op, Region};

/// What a replay needs to run as a graph.
pub struct CudaGraph {
    gpu: &'static Gpu,
    /// The inputs before this one are the state's.
    kept: usize,
    /// For each output, the input that it is in the next run, if any.
    carried: Vec<Option<usize>>,
    /// Where each of the graph's live values comes from.
    sources: Vec<Source>,
    recorded: Option<Recorded>,
}

/// A position among the dynamic arguments.
enum Source {
    Key(usize),
    Coefficients(usize),
}

struct Recorded {
    graph: Graph,
    /// Where the graph reads each input that is on its GPU.
    inputs: Vec<Option<Address>>,
    /// Where it leaves each output.
    outputs: Vec<Address>,
}

impl CudaGraph {
    /// `None` if there is a callback or a host op, or if the work and the outputs are not all on one GPU.
    pub fn of(groups: &[Group], outputs: &[Region], kept: usize) -> Option<Self> {
        let tasks = || groups.iter().flat_map(|group| &group.tasks);
        let place = tasks().next()?.outputs.first()?.place;
        let Place::Cuda(ordinal) = place else { return None };
        let mut results = tasks().flat_map(|task| &task.outputs).chain(outputs);
        let needs_host = |task: &Task| matches!(task.op(), None | Some(Op::Host(_)));
        if tasks().any(needs_host) || results.any(|y| y.place != place) {
            return None;
        }
        let sources = tasks().flat_map(sources).collect();
        let carried = vec![None; outputs.len()];
        Some(Self { gpu: Gpu::at(ordinal), kept, carried, sources, recorded: None })
    }
}

/// Those of the live values that the kernels of `task` read.
fn sources(task: &Task) -> Vec<Source> {
    match task.op() {
        Some(Op::Random { dims, .. }) if dims.count() > 0 => vec![Source::Key(task.dynamic)],
        Some(Op::Update { coefficients, .. } | Op::MixedUpdate { coefficients, .. }) => {
            (task.dynamic..).take(coefficients.len()).map(Source::Coefficients).collect()
        }
        _ => Vec::new(),
    }
}

impl Replay {
    /// Says that the caller will give `output` back as `input`, so that a graph may leave it there.
    pub fn carry(&mut self, output: usize, input: usize) {
        let (y, x) = (&self.outputs[output], &self.inputs[input]);
        if let Some(cuda) = &mut self.cuda_graph
            && (y.dtype, y.place) == (x.dtype, x.place)
            && y.layout.steps_like(&x.layout)
        {
            cuda.carried[output] = Some(input);
            self.overwritten[input] = true;
        }
    }

    /// Runs the kernels as a graph, and leaves the outputs in `launched`. If there can be no graph,
    /// it does nothing and says so.
    pub(super) fn launch(&mut self) -> Result<bool> {
        let Some(mut cuda) = self.cuda_graph.take() else { return Ok(false) };
        let recorded =
            cuda.recorded.take().filter(|recorded| self.is_in_place(recorded, cuda.kept));
        // The allocator cannot hand back its cache while a graph is recorded, so a second try follows that.
        let recorded = recorded.map_or_else(|| self.record(&cuda), Ok).or_else(|_| {
            cuda.gpu.release_memory()?;
            self.record(&cuda)
        });
        // A graph holds all its memory at once, so kernel by kernel the step may still fit. Any other
        // error will come again there.
        let Ok(mut recorded) = recorded else { return Ok(false) };
        let outcome = self.launch_recorded(&cuda, &mut recorded);
        self.cuda_graph = Some(CudaGraph { recorded: Some(recorded), ..cuda });
        outcome.map(|()| true)
    }

    /// Whether the state is where the graph expects it, and the graph may write there.
    fn is_in_place(&mut self, recorded: &Recorded, kept: usize) -> bool {
        (0..kept).all(|input| {
            let Some(address) = &recorded.inputs[input] else { return true };
            let array = self.buffers.take(&self.inputs[input]);
            let is_there = address.holds(&array) && (!self.overwritten[input] || array.is_unique());
            self.set_input(input, array);
            is_there
        })
    }

    fn launch_recorded(&mut self, cuda: &CudaGraph, recorded: &mut Recorded) -> Result<()> {
        // The outputs' memory comes first, so that a run that fails has changed nothing.
        let output = |(address, carried): (&Address, &Option<usize>)| match *carried {
            Some(input) => Ok(self.buffers.view(&self.inputs[input])),
            None => address.allocate_alike(),
        };
        let outputs: Vec<Array> =
            recorded.outputs.iter().zip(&cuda.carried).map(output).collect::<Result<_>>()?;
        for (region, address) in self.inputs.iter().zip(&recorded.inputs).skip(cuda.kept) {
            if let Some(address) = address {
                address.copy_from(&Address::of(&self.buffers.take(region)))?;
            }
        }
        recorded.graph.launch(cuda.sources.iter().map(|source| match *source {
            Source::Key(n) => Live::Key(self.dynamic.keys[n]),
            Source::Coefficients(n) => Live::Coefficients(self.dynamic.coefficients[n]),
        }))?;
        for ((array, address), carried) in outputs.iter().zip(&recorded.outputs).zip(&cuda.carried)
        {
            if carried.is_none() {
                Address::of(array).copy_from(address)?;
            }
        }
        self.launched = outputs.into_iter().map(Some).collect();
        Ok(())
    }

    /// Runs nothing, and leaves the inputs with their values, even if it fails.
    fn record(&mut self, cuda: &CudaGraph) -> Result<Recorded> {
        let mut inputs = Vec::with_capacity(self.inputs.len());
        for (input, region) in self.inputs.iter().enumerate() {
            let is_on_gpu = region.place == cuda.gpu.place();
            if is_on_gpu && input < cuda.kept && self.overwritten[input] {
                self.buffers.own(region.buffer)?;
            }
            let array = self.buffers.view(region);
            inputs.push(match is_on_gpu {
                true if input < cuda.kept => Some(Address::of(&array)),
                true => Some(Address::of(&Address::of(&array).allocate_alike()?)),
                false => None,
            });
        }
        // A kernel would copy a target that has a second owner, so those are known only by address.
        let mut set_aside = Vec::with_capacity(inputs.len());
        for (input, address) in inputs.iter().enumerate() {
            let array = self.buffers.view(&self.inputs[input]);
            let is_target = address.is_some() && input < cuda.kept && self.overwritten[input];
            set_aside.push((!is_target).then_some(array));
            if let Some(address) = address.as_ref().filter(|_| input >= cuda.kept) {
                self.set_input(input, address.array());
            }
        }
        let outcome = catch(|| Graph::record(cuda.gpu, || self.queue(cuda, &inputs)));
        self.passing.iter().for_each(|&buffer| self.buffers.release(buffer));
        for (input, (array, address)) in set_aside.into_iter().zip(&inputs).enumerate() {
            let array = array.or_else(|| address.as_ref().map(Address::array));
            self.set_input(input, array.expect("a target has an address"));
        }
        outcome.map(|(graph, outputs)| Recorded { graph, inputs, outputs })
    }

    /// Queues the kernels, and then copies each carried output to where the next run reads it.
    fn queue(&mut self, cuda: &CudaGraph, inputs: &[Option<Address>]) -> Result<Vec<Address>> {
        for step in &mut self.steps {
            step.run(&mut self.buffers, &self.dynamic, &[])?;
        }
        let targets: Vec<Option<&Address>> =
            cuda.carried.iter().map(|&input| inputs[input?].as_ref()).collect();
        let mut outputs = Vec::with_capacity(targets.len());
        for (region, target) in self.outputs.iter().zip(&targets) {
            let array = self.buffers.view(region);
            let mut address = Address::of(&array);
            // A value that lies in another's target must get out before that is overwritten.
            if !target.is_some_and(|target| target.holds(&array))
                && targets.iter().flatten().any(|target| target.overlaps(&array))
            {
                let elsewhere = Address::of(&address.allocate_alike()?);
                elsewhere.copy_from(&address)?;
                address = elsewhere;
            }
            outputs.push(address);
        }
        let pairs = targets.into_iter().zip(&outputs).filter_map(|(to, from)| Some([to?, from]));
        cuda.gpu.copy_all(&pairs.collect::<Vec<_>>())?;
        Ok(outputs)
    }
}
