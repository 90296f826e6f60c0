//! Makes a graph by watching a step run.
//!
//! The recorder must not hold the step's arrays: kernels write over those that have one owner, so it
//! would change what it records. It labels them instead. An array without a label was not computed
//! from the step's inputs, and is a constant.

use super::host::{Advance, Callback, Change, Counter, Effect, Function, NumberSource, Stream};
use super::recorded::{Action, Graph, Node, NumberUse, Source, Storage, Summarized, ValueId};
use super::summary::Summary;
use crate::array::Array;
use crate::backend::Extent;
use crate::backend::observer::{Labels, Observer, observe};
use crate::element::watch_draws;
use crate::element::{Generator, Scalar, random::Key};
use crate::error::Result;
use crate::kernel::{Coefficients, DynamicArguments, Input, Op, Operand, Outcome, Region, View};
use crate::shape::Layout;
use crate::user_line::{Line, user_line};
use std::cell::{RefCell, RefMut};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

/// Something in a step that a replay could not repeat.
#[derive(Clone)]
pub struct Refusal {
    /// It follows the word "it".
    pub reason: String,
    pub line: Option<Line>,
}

/// A draw that a step made: the generator that it advanced, and its key.
pub type Draw = (Generator, Key);

/// What a label stands for.
#[derive(Clone, Copy)]
struct Sighting {
    value: ValueId,
    /// The offset of the array that got the label.
    offset: usize,
}

#[derive(Clone)]
pub(super) struct Recording {
    pub graph: Graph,
    pub labels: Arc<Labels>,
    sightings: Vec<Sighting>,
    /// The constants so far, by their memory's address.
    constants: HashMap<usize, Vec<ValueId>>,
    /// The position of each of the state's numbers, by its address.
    positions: HashMap<usize, usize>,
    /// The state's numbers, as the effects so far leave them.
    numbers: Vec<Scalar>,
    /// Those that the step's own code has read, with the method and the line.
    numbers_read: Vec<(usize, &'static str, Option<Line>)>,
    /// Which of them an effect has changed, or would change in another run.
    numbers_moving: Vec<bool>,
    /// Whether the assignments that come now are those of an effect, and need none of their own.
    pub ignores_assignments: bool,
    /// The addresses of the parts of the state that lend a function.
    lenders: Vec<usize>,
    coefficients_used: usize,
    numbers_used: usize,
    /// Each node that draws, with the keys that it took.
    pub draws: Vec<(usize, Vec<Key>)>,
    pub refusal: Option<Refusal>,
    /// In an export: which fused ops to decline, so that their definitions are recorded.
    pub declines: Option<fn(&Op) -> bool>,
}

pub struct Recorder(pub(super) RefCell<Recording>);

impl Recorder {
    /// For a state with these `numbers`, and with `lenders` of functions at these addresses.
    pub fn new(numbers: &[Counter], lenders: Vec<usize>) -> Rc<Self> {
        let unused = |number: &Counter| NumberUse {
            start: number.value,
            is_managed: false,
            is_revealed: false,
        };
        Rc::new(Self(RefCell::new(Recording {
            graph: Graph { uses: numbers.iter().map(unused).collect(), ..Graph::default() },
            labels: Arc::new(Labels::new()),
            sightings: Vec::new(),
            constants: HashMap::new(),
            positions: numbers.iter().map(|number| number.address).zip(0..).collect(),
            numbers: numbers.iter().map(|number| number.value).collect(),
            numbers_read: Vec::new(),
            numbers_moving: vec![false; numbers.len()],
            ignores_assignments: false,
            lenders,
            coefficients_used: 0,
            numbers_used: 0,
            draws: Vec::new(),
            refusal: None,
            declines: None,
        })))
    }

    /// For a graph that is to serve every size. It has the views of constants too, and the definitions
    /// of the fused ops that it `declines`.
    #[cfg(feature = "onnx")]
    pub fn for_export(declines: fn(&Op) -> bool) -> Rc<Self> {
        let recorder = Self::new(&[], Vec::new());
        recorder.recording().declines = Some(declines);
        recorder
    }

    pub(super) fn recording(&self) -> RefMut<'_, Recording> {
        self.0.borrow_mut()
    }

    /// Makes `array` the graph's next input.
    pub fn input(&self, array: &mut Array) {
        let mut recording = self.recording();
        let value = recording.define(&mut [array])[0];
        recording.graph.inputs.push(value);
    }

    /// Whether `array` is still the input with this number.
    pub fn is_input(&self, input: usize, array: &Array) -> bool {
        let mut recording = self.recording();
        recording.knows(array) && recording.value_of(array) == recording.graph.inputs[input]
    }

    /// Runs `step`, and returns its result with each draw that it made.
    pub fn watch<R>(self: &Rc<Self>, step: impl FnOnce() -> R) -> (R, Vec<Draw>) {
        watch_draws(|| observe(Some(self.clone()), step))
    }

    /// The graph, given what the step left in the state and returned. `streams` are the generators of
    /// the step's inputs.
    pub fn finish(
        &self,
        outputs: &[&Array],
        numbers: &[Counter],
        draws: &[Draw],
        streams: &[Generator],
    ) -> Result<Graph, Refusal> {
        let mut recording = self.recording();
        recording.graph.outputs = outputs.iter().map(|array| recording.value_of(array)).collect();
        (0..)
            .zip(numbers)
            .for_each(|(position, number)| recording.catch_up(position, number.value));
        recording.match_draws(draws);
        let stream = |(generator, key): &Draw| {
            let input = streams.iter().position(|stream| stream.is_same(generator));
            input.map_or_else(|| Stream::Fixed(generator.principal(), *key), Stream::Input)
        };
        recording.graph.streams = draws.iter().map(stream).collect();
        for (position, name, line) in std::mem::take(&mut recording.numbers_read) {
            if recording.numbers_moving[position] {
                recording
                    .refuse_at(line, format!("reads `{name}`, which changes from step to step"));
            }
        }
        if recording.labels.have_strayed() {
            recording.refuse_at(None, "computes with its tensors on another thread".into());
        }
        recording.refusal.take().map_or_else(|| Ok(std::mem::take(&mut recording.graph)), Err)
    }
}

impl Recording {
    /// Only the first refusal counts.
    pub fn refuse_at(&mut self, line: Option<Line>, reason: String) {
        self.refusal.get_or_insert(Refusal { reason, line });
    }

    fn label(&mut self, array: &mut Array, value: ValueId) {
        self.sightings.push(Sighting { value, offset: array.layout().offset });
        array.set_label(self.labels.nth(self.sightings.len() - 1));
    }

    fn add_value(&mut self, buffer: usize, offset: usize, like: &Array) -> ValueId {
        let (layout, dtype, place) =
            (Layout { offset, ..*like.layout() }, like.dtype(), like.place());
        let is_weight = self.graph.storages[buffer].constant.as_ref().is_some_and(Array::is_weight);
        self.graph.values.push(Region { is_weight, ..Region::new(buffer, layout, dtype, place) });
        self.graph.values.len() - 1
    }

    fn add_storage(&mut self, len: usize, like: &Array, constant: Option<Array>) -> usize {
        let extent = Extent { len, dtype: like.dtype(), place: like.place() };
        self.graph.storages.push(Storage { extent, constant });
        self.graph.storages.len() - 1
    }

    /// Values for arrays that are new. Those that share memory share a storage.
    pub fn define(&mut self, arrays: &mut [&mut Array]) -> Vec<ValueId> {
        let mut values: Vec<ValueId> = Vec::with_capacity(arrays.len());
        for (n, array) in arrays.iter().enumerate() {
            let sharers = || arrays.iter().filter(|other| other.shares_buffer(array));
            let start = sharers().map(|x| x.layout().offset).min().expect("it is one of them");
            let end = sharers().map(|x| x.layout().end()).max().expect("it is one of them");
            let buffer = match arrays[..n].iter().position(|other| other.shares_buffer(array)) {
                Some(earlier) => self.graph.values[values[earlier]].buffer,
                None => self.add_storage(end.saturating_sub(start), array, None),
            };
            values.push(self.add_value(buffer, array.layout().offset - start, array));
        }
        arrays.iter_mut().zip(&values).for_each(|(array, &value)| self.label(array, value));
        values
    }

    /// The value of `array` in the storage of `source`, whose memory it shares.
    fn add_view(&mut self, source: Sighting, array: &Array) -> ValueId {
        let Region { buffer, layout, .. } = self.graph.values[source.value];
        let offset = (layout.offset + array.layout().offset).checked_sub(source.offset);
        let value = self.add_value(buffer, offset.unwrap_or(0), array);
        let end = self.graph.values[value].layout.end();
        if array.count() > 0 && (offset.is_none() || end > self.graph.storages[buffer].extent.len) {
            self.refuse_at(user_line(), "uses more of a buffer than it was given".into());
        }
        value
    }

    fn add_node(&mut self, action: Action, inputs: Vec<Source>, outputs: Vec<ValueId>) {
        self.graph.nodes.push(Node { action, inputs, outputs, dynamic: 0, line: user_line() });
    }

    pub fn value_of(&mut self, array: &Array) -> ValueId {
        let Some(index) = self.labels.index_of(array) else { return self.constant(array) };
        let seen = self.sightings[index];
        let layout = array.layout();
        if layout.offset == seen.offset && layout.steps_like(&self.graph.values[seen.value].layout)
        {
            return seen.value;
        }
        // A view that was made from strides, which inherits the label.
        let value = self.add_view(seen, array);
        self.add_node(Action::View(View::Strided), vec![Source::Value(seen.value)], vec![value]);
        value
    }

    fn constant(&mut self, array: &Array) -> ValueId {
        let Graph { values, storages, .. } = &self.graph;
        let is_this = |&&value: &&ValueId| {
            // To an outer recorder, the same elements under another label are another value.
            let constant = storages[values[value].buffer].constant.as_ref();
            constant.is_some_and(|x| x.is_same(array) && x.label() == array.label())
        };
        let known = self.constants.get(&array.buffer_address());
        if let Some(&value) = known.and_then(|known| known.iter().find(is_this)) {
            return value;
        }
        let len = array.layout().end().saturating_sub(array.layout().offset);
        let buffer = self.add_storage(len, array, Some(array.clone()));
        let value = self.add_value(buffer, 0, array);
        self.constants.entry(array.buffer_address()).or_default().push(value);
        value
    }

    fn source_of(&mut self, operand: &Operand<'_>) -> Result<Source> {
        Ok(match operand.read() {
            Input::Scalar(value) => Source::Scalar(value),
            // To hold a constant that is about to be written, the graph needs its own copy.
            Input::Array(x) if matches!(operand, Operand::Target(_)) && !self.knows(x) => {
                Source::Value(self.constant(&x.try_copy(x.layout().packed(), x.dtype())?))
            }
            Input::Array(x) => Source::Value(self.value_of(x)),
        })
    }

    pub fn knows(&self, array: &Array) -> bool {
        self.labels.index_of(array).is_some()
    }

    /// The value that a target has after it is written.
    fn overwritten(&mut self, old: ValueId, target: &mut Array) -> ValueId {
        let Region { buffer, layout, .. } = self.graph.values[old];
        let buffer = self.add_storage(self.graph.storages[buffer].extent.len, target, None);
        let value = self.add_value(buffer, layout.offset, target);
        self.label(target, value);
        value
    }

    /// The first operand, if the kernel did no work and `y` is a view of its operands' one storage.
    fn seen_through(
        &self,
        op: &Op,
        operands: &[Operand<'_>],
        inputs: &[Source],
        y: &Array,
    ) -> Option<Sighting> {
        let storage = |source: &Source| match *source {
            Source::Value(value) => Some(self.graph.values[value].buffer),
            Source::Scalar(_) => None,
        };
        let (x, &Source::Value(value)) = (operands.first()?.array()?, inputs.first()?) else {
            return None;
        };
        let is_view = matches!(op, Op::Concat { .. } | Op::Reduce { .. })
            && y.shares_buffer(x)
            && inputs.iter().all(|input| storage(input) == storage(&inputs[0]));
        is_view.then_some(Sighting { value, offset: x.layout().offset })
    }

    fn add_kernel(
        &mut self,
        op: &Op,
        operands: &mut [Operand<'_>],
        inputs: Vec<Source>,
        results: &mut [&mut Array],
    ) {
        let through = results.first().and_then(|y| self.seen_through(op, operands, &inputs, y));
        let mut outputs = match through {
            Some(source) => {
                let value = self.add_view(source, results[0]);
                self.label(results[0], value);
                vec![value]
            }
            None => self.define(results),
        };
        for (operand, source) in operands.iter_mut().zip(&inputs) {
            if let (Operand::Target(target), &Source::Value(old)) = (operand, source) {
                outputs.push(self.overwritten(old, target));
            }
        }
        let (mut op, mut dynamic) = (op.clone(), 0);
        match &mut op {
            Op::Random { key, .. } => {
                self.draws.push((self.graph.nodes.len(), vec![std::mem::replace(key, Key(0))]));
            }
            Op::Update { coefficients, .. } | Op::MixedUpdate { coefficients, .. } => {
                coefficients.fill(Coefficients::default());
                dynamic = self.coefficients_used;
                self.coefficients_used += coefficients.len();
            }
            // The region's offset comes to count from the start of the storage.
            Op::Write { region } => {
                let Region { buffer, layout, .. } = self.graph.values[outputs[0]];
                let start = operands[0].target().layout().offset;
                region.offset = layout.offset + region.offset.saturating_sub(start);
                if region.end() > self.graph.storages[buffer].extent.len {
                    self.refuse_at(user_line(), "writes past a tensor that it was given".into());
                }
            }
            _ => {}
        }
        self.add_node(Action::Kernel(op), inputs, outputs);
        self.graph.nodes.last_mut().expect("it was just added").dynamic = dynamic;
    }

    /// Tells each node that draws which of the step's draws it takes. A recomputed one comes twice.
    fn match_draws(&mut self, made: &[Draw]) {
        let mut by_key: HashMap<u64, Vec<usize>> = HashMap::new();
        (0..).zip(made).for_each(|(draw, (_, key))| by_key.entry(key.0).or_default().push(draw));
        let mut used = vec![false; made.len()];
        for (node, keys) in std::mem::take(&mut self.draws) {
            // Two streams with one seed give the same keys, so an unused draw comes first.
            let draws = by_key.get(&keys[0].0).into_iter().flatten().copied();
            let Some(first) = draws.min_by_key(|&draw| used[draw]) else {
                let line = self.graph.nodes[node].line;
                return self.refuse_at(line, "uses a random draw from before it began".into());
            };
            used.iter_mut().skip(first).take(keys.len()).for_each(|used| *used = true);
            match &mut self.graph.nodes[node] {
                Node { action: Action::Callback(callback), .. } => {
                    callback.draws = first..first + keys.len();
                }
                node => node.dynamic = first,
            }
        }
        if used.contains(&false) {
            self.refuse_at(None, "draws random numbers on the host, or forks a device".into());
        }
    }

    pub fn source_of_number(&self, number: &Counter) -> NumberSource {
        self.positions
            .get(&number.address)
            .map_or(NumberSource::Fixed(number.value), |&n| NumberSource::State(n))
    }

    /// Records an assignment if the number is not what the effects so far have made it.
    fn catch_up(&mut self, number: usize, value: Scalar) {
        if !self.numbers[number].is_same(value) {
            self.add_assignment(number, value);
        }
    }

    fn add_assignment(&mut self, number: usize, value: Scalar) {
        self.numbers[number] = value;
        let (numbers, position) = (vec![NumberSource::State(number)], self.graph.nodes.len());
        self.graph.effects.push(Effect { numbers, change: Change::Set(value), position });
    }

    /// It is recorded even if it changes nothing now, since it may in another run.
    pub fn note_assignment(&mut self, number: &Counter) {
        if let NumberSource::State(position) = self.source_of_number(number)
            && !self.ignores_assignments
        {
            self.graph.uses[position].is_managed = true;
            self.add_assignment(position, number.value);
        }
    }

    /// `advance` may change the numbers from position `first_changed` on.
    pub fn add_effect(&mut self, numbers: &[Counter], first_changed: usize, advance: Advance) {
        let sources: Vec<NumberSource> =
            numbers.iter().map(|number| self.source_of_number(number)).collect();
        for (n, (source, number)) in sources.iter().zip(numbers).enumerate() {
            if let NumberSource::State(position) = *source {
                self.catch_up(position, number.value);
                self.numbers_moving[position] |= n >= first_changed;
                self.graph.uses[position].is_managed |= n >= first_changed;
            }
        }
        let position = self.graph.nodes.len();
        let effect = Effect { numbers: sources, change: Change::Advance(advance), position };
        // If it fails, so does the step that is being recorded.
        _ = effect.apply(&mut self.numbers, &mut DynamicArguments::default(), &mut Vec::new());
        self.graph.effects.push(effect);
    }

    pub fn note_read(&mut self, number: &Counter, name: &'static str) {
        if let NumberSource::State(position) = self.source_of_number(number) {
            self.graph.uses[position].is_revealed = true;
            self.numbers_read.push((position, name, user_line()));
        }
    }

    /// Makes `array` the next dynamic number.
    pub fn add_number(&mut self, array: &mut Array) {
        let value = self.define(&mut [array])[0];
        self.graph.numbers.push((value, self.numbers_used));
        self.numbers_used += 1;
    }

    /// An op that hands back an operand has done nothing, and needs no summary.
    pub fn add_summary(&mut self, summary: Summary, inputs: Vec<ValueId>, results: &[&Array]) {
        let outputs: Vec<_> = results.iter().map(|y| self.value_of(y)).collect();
        if !outputs.iter().any(|output| inputs.contains(output)) {
            let position = self.graph.nodes.len();
            self.graph.summaries.push(Summarized { summary, inputs, outputs, position });
        }
    }

    pub fn lender_at(&self, address: usize) -> Option<usize> {
        self.lenders.iter().position(|&lender| lender == address)
    }

    /// A callback that has run. It takes the next `numbers` dynamic numbers, and drew `keys`.
    pub fn add_callback(
        &mut self,
        (name, function): (&'static str, Function),
        numbers: usize,
        keys: Vec<Key>,
        inputs: &[Array],
        outputs: &mut [Array],
    ) {
        let inputs = inputs.iter().map(|array| Source::Value(self.value_of(array))).collect();
        let outputs = outputs.iter_mut().map(|array| self.define(&mut [array])[0]).collect();
        let numbers = self.numbers_used..self.numbers_used + numbers;
        self.numbers_used = numbers.end;
        self.draws.extend((!keys.is_empty()).then_some((self.graph.nodes.len(), keys)));
        let callback = Callback { name, function, numbers, draws: 0..0 };
        self.add_node(Action::Callback(callback), inputs, outputs);
    }
}

impl Observer for Recorder {
    fn kernel(
        &self,
        op: &Op,
        operands: &mut [Operand<'_>],
        run: &dyn Fn(&mut [Operand<'_>]) -> Outcome,
    ) -> Outcome {
        let mut recording = self.recording();
        if recording.declines.is_some_and(|declines| declines(op)) {
            return Ok(None);
        }
        let inputs = operands.iter().map(|x| recording.source_of(x)).collect::<Result<_>>()?;
        let Some(mut outputs) = run(operands)? else { return Ok(None) };
        recording.add_kernel(op, operands, inputs, &mut outputs.iter_mut().collect::<Vec<_>>());
        Ok(Some(outputs))
    }

    fn view(&self, view: View, x: &Array, y: &mut Array) {
        let mut recording = self.recording();
        if recording.knows(x) || recording.declines.is_some() {
            let source = recording.value_of(x);
            let value =
                recording.add_view(Sighting { value: source, offset: x.layout().offset }, y);
            recording.label(y, value);
            recording.add_node(Action::View(view), vec![Source::Value(source)], vec![value]);
        }
    }

    /// Whether an array has other owners varies from run to run, so the copy is left out.
    fn unshared(&self, x: &Array, copy: &mut Array) {
        let mut recording = self.recording();
        let value = recording.value_of(x);
        recording.label(copy, value);
    }

    fn read(&self, name: &str, x: &Array) {
        let mut recording = self.recording();
        if recording.knows(x) {
            let cure = "Return the tensor, and read it afterwards";
            recording.refuse_at(user_line(), format!("reads a value with {name}. {cure}"));
        }
    }
}
