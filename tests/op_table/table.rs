//! What a row of the table is.

use super::layout::Layout;
use crate::device;
use crate::erased::{Any, Dyn8, Given, Traced, padded};
use shapegrad::{module::Differentiable, prelude::*};
use std::cell::Cell;

/// The shape of an input, and what it is drawn from.
#[derive(Clone, Debug, PartialEq)]
pub struct Input {
    dims: Vec<usize>,
    range: (f64, f64),
    dtype: DType,
}

/// Floats from `low` to `high`.
pub fn between(low: f64, high: f64, dims: &[usize]) -> Input {
    Input { dims: dims.to_vec(), range: (low, high), dtype: DType::F32 }
}

pub fn real(dims: &[usize]) -> Input {
    between(-2.0, 2.0, dims)
}

pub fn positive(dims: &[usize]) -> Input {
    between(0.25, 3.0, dims)
}

/// Integers below `bound`, for `Given::constant`.
pub fn index(bound: usize, dims: &[usize]) -> Input {
    Input { dtype: DType::I64, ..between(0.0, bound as f64, dims) }
}

/// Zeros and ones, for `Given::constant`.
pub fn mask(dims: &[usize]) -> Input {
    index(2, dims)
}

impl Input {
    /// Values that `f32` holds exactly.
    pub fn draw(&self, source: &Cpu) -> Any {
        let uniform = Distribution::Uniform { low: self.range.0, high: self.range.1 };
        let values =
            source.sample_shaped::<Dyn8, f32>(padded(&self.dims), uniform).expect("it fits");
        let values = if self.dtype.is_float() { values } else { values.floor() };
        Any::new(&values.cast().to_vec(), &self.dims, self.dtype)
    }
}

/// The floats among `inputs`, which are what gets a gradient.
pub fn leaves(inputs: &[Any]) -> Vec<Traced<Dyn8>> {
    inputs.iter().filter(|x| x.dtype.is_float()).map(|x| x.values.clone()).collect()
}

/// `inputs` with `leaves` in place of their floats.
pub fn with_leaves(inputs: &[Any], leaves: Vec<Traced<Dyn8>>) -> Vec<Any> {
    let mut inputs = inputs.to_vec();
    inputs
        .iter_mut()
        .filter(|x| x.dtype.is_float())
        .zip(leaves)
        .for_each(|(x, leaf)| x.values = leaf);
    inputs
}

/// The values of a row's inputs, or of its results.
pub type Values = Vec<Tensor<Dyn8, f64, crate::Dev>>;

/// `inputs` with other `values`.
pub fn with_values(inputs: &[Any], values: Values) -> Vec<Any> {
    inputs.iter().zip(values).map(|(x, new)| Any { values: new.trace(), ..x.clone() }).collect()
}

/// Whether `step` gives the same bits plain and compiled, until it has been replayed twice.
pub fn replays_alike<S: Params>(
    start: impl Fn() -> S,
    draw: impl Fn() -> Values,
    step: impl Fn(&mut S, Values) -> Result<Values, Error>,
) -> Result<(), Error> {
    let bits = |values: Values| -> Vec<u64> {
        // Which NaN an op gives is not promised.
        let numbers = values.iter().flat_map(Tensor::to_vec);
        numbers.map(|x| if x.is_nan() { f64::NAN } else { x }.to_bits()).collect()
    };
    let calls = Cell::new(0);
    let mut plain = start();
    let mut compiled = compile(start(), |state, values| {
        calls.set(calls.get() + 1);
        step(state, values)
    });
    for run in 0..5 {
        let values = draw();
        if bits(compiled.run(values.clone())?) != bits(step(&mut plain, values)?) {
            return Err(format!("run {run} differs:\n{compiled}").into());
        }
    }
    if calls.get() > 3 { Err("it was not replayed".into()) } else { Ok(()) }
}

pub type Function = Box<dyn Fn(&[Any], Layout) -> Any>;

pub struct Row {
    pub name: String,
    /// The inputs, for a size that the checks vary.
    pub inputs: Box<dyn Fn(usize) -> Vec<Input>>,
    pub least: usize,
    pub function: Function,
    pub layer: Option<Box<dyn Layer>>,
}

impl Row {
    /// For an op that refuses a size below `least`. Otherwise 0 is tried too.
    pub fn at_least(&mut self, least: usize) {
        self.least = least;
    }
}

/// The checks of a layer's own parameters.
pub trait Layer {
    /// Against central differences.
    fn gradcheck(&self, inputs: &[Any]) -> Result<(), Error>;
    /// The gradient's norm, and then the output after a step along it.
    fn step(&self, inputs: &[Any], layout: Layout, weights: &Any) -> Vec<f64>;
    /// The gradients of its parameters.
    fn slopes(&self, gradients: &Gradients) -> Vec<f64>;
    /// Whether a compiled step that trains it gives the outputs of the plain one.
    fn trains_alike(
        &self,
        inputs: &[Any],
        layout: Layout,
        draw: &dyn Fn() -> Values,
    ) -> Result<(), Error>;
}

struct Built<M, E: Float> {
    model: M,
    pass: fn(&mut M, &Given<E>) -> Any,
}

impl<M, E: Float> Built<M, E> {
    fn run(&self, model: &mut M, inputs: &[Any], layout: Layout) -> Any {
        layout.call(inputs, |given| (self.pass)(model, given))
    }
}

impl<M: Differentiable + Params + Clone, E: Float> Layer for Built<M, E> {
    fn gradcheck(&self, inputs: &[Any]) -> Result<(), Error> {
        gradcheck(&self.model, |mut model| self.run(&mut model, inputs, Layout::Plain).values)
    }

    fn step(&self, inputs: &[Any], layout: Layout, weights: &Any) -> Vec<f64> {
        let mut model = self.model.clone();
        let gradients = self.run(&mut model, inputs, layout).dot(weights).backward();
        let norm = gradients.norm(&model);
        let config = SgdConfig { lr: 0.25 / norm.max(1.0), ..Default::default() };
        Sgd::new(&model, config).update(&mut model, &gradients).expect("each has a gradient");
        [vec![norm.ln_1p()], self.run(&mut model, inputs, layout).to_vec()].concat()
    }

    fn slopes(&self, gradients: &Gradients) -> Vec<f64> {
        let tensors = self.model.tensors().into_iter().map(|(_, x)| gradients.get_value(&x));
        tensors.flat_map(|gradient| gradient.to_vec().unwrap_or_default()).collect()
    }

    fn trains_alike(
        &self,
        inputs: &[Any],
        layout: Layout,
        draw: &dyn Fn() -> Values,
    ) -> Result<(), Error> {
        let start = || {
            let model = self.model.deep_copy();
            let adam = Adam::new(&model, AdamConfig::default());
            (model, adam)
        };
        replays_alike(start, draw, |(model, adam), values| {
            let output = self.run(model, &with_values(inputs, values), layout).values;
            let results = vec![output.detach()];
            adam.update(model, &output.sin().sum().backward()).map(|()| results)
        })
    }
}

/// The rows, in the float type `E`.
pub struct Table<E> {
    pub rows: Vec<Row>,
    element: std::marker::PhantomData<E>,
}

impl<E: Float> Default for Table<E> {
    fn default() -> Self {
        Self { rows: Vec::new(), element: Default::default() }
    }
}

impl<E: Float> Table<E> {
    /// Adds an op. `inputs` gets a size, which the checks take from 0 to past two vectors' length.
    pub fn op(
        &mut self,
        name: &str,
        inputs: fn(usize) -> Vec<Input>,
        op: fn(&Given<E>) -> Any,
    ) -> &mut Row {
        let function = Box::new(move |inputs: &[Any], layout: Layout| layout.call(inputs, op));
        let (name, inputs) = (name.into(), Box::new(inputs));
        self.rows.push(Row { name, inputs, least: 0, function, layer: None });
        self.rows.last_mut().expect("it was just added")
    }

    /// Adds a layer, whose own parameters are checked too. `build` gets a device with a fixed
    /// seed, so it gives the same weights in each float type, to rounding.
    pub fn layer<M: Differentiable + Params + Clone + 'static>(
        &mut self,
        name: &str,
        inputs: fn(usize) -> Vec<Input>,
        build: fn(&crate::Dev) -> M,
        pass: fn(&mut M, &Given<E>) -> Any,
    ) -> &mut Row {
        let built = Built { model: build(&device()), pass };
        let layer = Box::new(Built { model: built.model.clone(), pass });
        let function = Box::new(move |inputs: &[Any], layout: Layout| {
            built.run(&mut built.model.clone(), inputs, layout)
        });
        let (name, inputs) = (name.into(), Box::new(inputs));
        self.rows.push(Row { name, inputs, least: 0, function, layer: Some(layer) });
        self.rows.last_mut().expect("it was just added")
    }
}
