//! Export to ONNX, the file format that ONNX Runtime, TensorRT and many other runtimes read.
//!
//! Start with [`Inference::save_onnx`]. The manual's page `shipping.md` says what a function may
//! contain.

// Sizes are concrete in a recording. So `probes` records the function at several, `template` finds a
// formula for each setting that differs between them, `verify` tries the result at further sizes,
// and `translate` writes it in ONNX's operators.
mod arrays;
mod builder;
mod export;
mod file;
mod layers;
mod operands;
mod pointwise;
mod probes;
mod proto;
mod scans;
mod sizes;
mod template;
mod trace;
mod translate;
mod verify;

use crate::array::Array;
use crate::autodiff::Var;
use crate::compile::{Inference, Part, StepTensors, each_tensor};
use crate::error::{Error, catch};
use crate::module::{Params, Paths, entries};
use export::{AxisSetting, Settings, Subject, export};
use std::path::Path;

impl<M, X, Y, F> Inference<M, X, Y, F>
where
    M: Params,
    X: StepTensors,
    Y: StepTensors,
    F: Fn(&M, X) -> Result<Y, Error>,
{
    /// Saves the model and its function as an ONNX file, in opset 21.
    ///
    /// A `usize` axis of an input is dynamic in the file, and a `Const` one is fixed. The function is
    /// called some times for each dynamic axis, on `example` cut or repeated to other sizes, so keep
    /// that small. The parameters have their paths as names. For other names than `input` and
    /// `output`, see [`Onnx`].
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("model.onnx");
    /// let dev = Cpu::default();
    /// let model: (Linear<4, 16>, ReLU, Linear<16, 2>) = dev.build();
    /// let served = compile_inference(model, |model, x: Tensor<(usize, Const<4>)>| model.try_forward(x));
    /// served.save_onnx(&path, dev.zeros_shaped((1, Const))?)?;
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// A model of over 2 GB keeps its tensors in a second file, whose name ends in a further `.data`.
    ///
    /// # Errors
    /// An op that ONNX lacks, or a use of a dynamic size that the file could not repeat. The error names
    /// the op or the axis, and no file is written.
    pub fn save_onnx(&self, path: impl AsRef<Path>, example: X) -> Result<(), Error> {
        Onnx::new().save(self, path, example)
    }
}

/// [`save_onnx`](Inference::save_onnx), with names for the inputs, the outputs and the dynamic axes.
///
/// ```
/// # use shapegrad::prelude::*;
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("model.onnx");
/// let dev = Cpu::default();
/// let table: Embedding<100, 8> = dev.build();
/// let served = compile_inference(table, |table, ids: Tensor<(usize, usize), i64>| table.try_forward(ids));
/// Onnx::new()
///     .inputs(["ids"])
///     .outputs(["vectors"])
///     .axis("ids", 0, "batch")
///     .axis("ids", 1, "length")
///     .save(&served, &path, dev.zeros_shaped((1, 5))?)?;
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Onnx(Settings);

impl Onnx {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// A name for each tensor that the function takes, in order. By default a single one is `input`,
    /// and several are `input_0`, `input_1` and so on.
    pub fn inputs(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.0.inputs = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// The same for each tensor that it returns, in place of `output`.
    pub fn outputs(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.0.outputs = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Names a `usize` axis of the input called `input`. Axes with one name have one size. Those that
    /// the function needs to be equal share a name in any case.
    pub fn axis(mut self, input: &str, axis: usize, name: &str) -> Self {
        self.0.axes.push(AxisSetting { input: input.into(), axis, name: Some(name.into()) });
        self
    }

    /// Gives a `usize` axis of the input called `input` the example's size in the file.
    pub fn fix(mut self, input: &str, axis: usize) -> Self {
        self.0.axes.push(AxisSetting { input: input.into(), axis, name: None });
        self
    }

    /// For the tests: the bytes past which tensors go to a second file.
    #[doc(hidden)]
    pub fn largest_file(mut self, bytes: u64) -> Self {
        self.0.largest_file = Some(bytes);
        self
    }

    /// Saves `served` as [`save_onnx`](Inference::save_onnx) does.
    pub fn save<M, X, Y, F>(
        &self,
        served: &Inference<M, X, Y, F>,
        path: impl AsRef<Path>,
        mut example: X,
    ) -> Result<(), Error>
    where
        M: Params,
        X: StepTensors,
        Y: StepTensors,
        F: Fn(&M, X) -> Result<Y, Error>,
    {
        if served.is_int8 {
            let reason =
                "`int8` has dropped the float weights. Export first, and call it afterwards";
            return Err(trace::refusal(reason));
        }
        let (arrays, static_sizes) = tensors_of(&mut example)?.into_iter().unzip();
        let function = |arrays: Vec<Array>| {
            let (mut inputs, mut arrays) = (example.clone(), arrays.into_iter());
            each_tensor(&mut inputs, |var, _| {
                *var = Var::leaf(arrays.next().expect("there is one for each tensor"), false);
            });
            let outputs = tensors_of(&mut (served.function)(&served.model, inputs)?)?;
            Ok(outputs.into_iter().map(|(array, _)| array).collect())
        };
        let parameters = parameters_of(&served.model);
        let subject = Subject { function: &function, example: arrays, static_sizes, parameters };
        catch(|| export(subject, &self.0, path.as_ref()))
    }
}

/// Each array in `value`, with the sizes that its type gives its axes.
fn tensors_of(
    value: &mut impl StepTensors,
) -> Result<Vec<(Array, &'static [Option<usize>])>, Error> {
    let (mut tensors, mut has_cache) = (Vec::new(), false);
    value.parts(&mut |part| match part {
        Part::Tensor(var, _, sizes) => tensors.push((var.array().clone(), sizes)),
        Part::Length(_) => {}
        Part::Growing => has_cache = true,
    });
    let reason = "a file cannot take or return a `KeyValueCache`. Pass the earlier keys and values as \
                  tensors, and `append` them to a new cache";
    if has_cache { Err(trace::refusal(reason)) } else { Ok(tensors) }
}

/// Each tensor of `model`, with its path. A model that is one tensor has none, and is called `weight`.
fn parameters_of(model: &dyn Params) -> Vec<(String, Array)> {
    let named = entries(model, Paths::Named).into_iter().filter_map(|entry| {
        let array = entry.tensor()?.array().clone();
        Some((if entry.path.is_empty() { "weight".into() } else { entry.path }, array))
    });
    named.collect()
}
