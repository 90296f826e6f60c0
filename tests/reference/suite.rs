//! Reads the cases, and compares the library's answers with theirs, on any device.

#[path = "architectures.rs"]
mod architectures;
#[cfg(feature = "fft")]
#[path = "fft.rs"]
mod fft;
#[path = "functions.rs"]
mod functions;
#[path = "geometry.rs"]
mod geometry;
#[cfg(feature = "linalg")]
#[path = "linalg.rs"]
mod linalg;
#[path = "optimizers.rs"]
mod optimizers;
#[path = "routing.rs"]
mod routing;
#[path = "sequence.rs"]
mod sequence;
#[path = "tensor.rs"]
mod tensor;
#[path = "values.rs"]
mod values;
#[path = "vision.rs"]
mod vision;

use crate::common::{attempt, compare_with_floor};
use crate::erased::{Any, Given};
use serde_json::Value as Json;
use shapegrad::prelude::*;
use std::{env, fs, ops::Deref};

/// One call to replay. It derefs to its inputs.
pub struct Call<'a, E: Float> {
    pub op: &'a str,
    pub args: &'a Json,
    inputs: Given<E>,
}

impl<E: Float> Deref for Call<'_, E> {
    type Target = Given<E>;

    fn deref(&self) -> &Given<E> {
        &self.inputs
    }
}

impl<E: Float> Call<'_, E> {
    pub fn number(&self, name: &str) -> f64 {
        self.args[name].as_f64().unwrap_or_else(|| panic!("the case has no number `{name}`"))
    }

    pub fn integer(&self, name: &str) -> isize {
        self.number(name) as isize
    }

    pub fn size(&self, name: &str) -> usize {
        self.number(name) as usize
    }

    pub fn sizes(&self, name: &str) -> Vec<usize> {
        sizes(&self.args[name])
    }

    /// False if it is absent.
    pub fn flag(&self, name: &str) -> bool {
        self.args[name] == true
    }
}

fn list(json: &Json) -> &[Json] {
    json.as_array().map_or(&[], Vec::as_slice)
}

fn sizes(json: &Json) -> Vec<usize> {
    list(json).iter().map(|size| size.as_u64().expect("a size") as usize).collect()
}

fn decode(tensor: &Json) -> Any {
    let number = |json: &Json| match json {
        Json::Bool(truth) => f64::from(*truth),
        Json::String(word) => word.parse().expect("nan, inf or -inf"),
        _ => json.as_f64().expect("a number"),
    };
    let dtype = match tensor["kind"].as_str() {
        Some("float") => DType::F64,
        Some("int") => DType::I64,
        Some("bool") => DType::Bool,
        kind => panic!("unknown kind {kind:?}"),
    };
    let values: Vec<f64> = list(&tensor["data"]).iter().map(number).collect();
    Any::new(&values, &sizes(&tensor["shape"]), dtype)
}

fn tolerance(dtype: DType) -> f64 {
    match dtype {
        DType::F64 => 1e-10,
        DType::F32 => 5e-5,
        DType::F16 => 1e-2,
        DType::BF16 => 4e-2,
        _ => 0.0,
    }
}

/// The least magnitude that the tolerance is a share of. A half type's tolerance is as large as the
/// whole gradient of a mean loss, so with a floor of 1 a gradient of zeros would pass.
fn floor(dtype: DType) -> f64 {
    if dtype.precision() == Precision::Half { 0.05 } else { 1.0 }
}

/// How many cases agree through each front end.
#[derive(Debug, Default, PartialEq)]
pub struct Replayed {
    pub tensor: usize,
    pub value: usize,
}

/// The cases that are not of an op on tensors: the optimizers, and the layers that carry a typed
/// state from step to step. Those of every other op must agree through `Value` too.
const TENSOR_ONLY: &[&str] =
    &["gru", "lstm", "optim.adagrad", "optim.adam", "optim.adamw", "optim.rmsprop", "optim.sgd"];

/// Compares the `output` of a call on `inputs`, and its derivatives, with those of `case`.
fn judge(case: &Json, inputs: &[Any], output: Any, float: DType) -> Result<(), String> {
    let expected = decode(&case["output"]);
    let dtype = if expected.dtype.is_float() { float } else { expected.dtype };
    if (&output.dims, output.dtype) != (&expected.dims, dtype) {
        let (found, wanted) = (&output.dims, &expected.dims);
        return Err(format!("the shape is {}{found:?}, not {dtype}{wanted:?}", output.dtype));
    }
    let check = |what: &str, found: Vec<f64>, expected: &Json| {
        compare_with_floor(&found, &decode(expected).to_vec(), tolerance(dtype), floor(dtype))
            .map_err(|difference| format!("{what}: {difference}"))
    };
    check("output", output.to_vec(), &case["output"])?;

    let wrt = sizes(&case["wrt"]);
    if wrt.is_empty() {
        return Ok(());
    }
    let check_each = |what: &str, gradients: Gradients, expected: &Json| {
        wrt.iter().zip(list(expected)).try_for_each(|(&n, expected)| {
            let leaf = &inputs[n].values;
            let found = gradients.try_get(leaf).unwrap_or_else(|| leaf.zeros_like());
            check(&format!("{what} of input {n}"), found.to_vec(), expected)
        })
    };
    let loss = output.dot(&decode(&case["cotangent"]));
    check_each("gradient", loss.clone().backward(), &case["grads"])?;

    if case["second"].is_null() || float.precision() == Precision::Half {
        return Ok(());
    }
    let first = loss.grad(wrt.iter().map(|&n| &inputs[n].values).collect::<Vec<_>>());
    let along = first.into_iter().zip(list(&case["directions"]));
    let along = along.map(|(slope, direction)| (slope * decode(direction).values.detach()).sum());
    check_each(
        "second derivative",
        along.collect::<Vec<_>>().stack::<0>().sum().backward(),
        &case["second"],
    )
}

/// Replays one line, through `Tensor` and then, if it has the op, through `Value`. Both are skipped
/// if `E` cannot hold the inputs exactly.
pub fn replay<E: Float>(line: &str) -> Result<Replayed, String> {
    let case: Json = serde_json::from_str(line).map_err(|error| error.to_string())?;
    let op = case["op"].as_str().ok_or("the case has no op")?;
    let inputs: Vec<Any> = list(&case["inputs"]).iter().map(decode).collect();
    let mut floats = inputs.iter().filter(|x| x.dtype.is_float()).flat_map(Any::to_vec);
    if !floats.all(|x| x.is_nan() || x.to::<E>().to::<f64>() == x) {
        return Ok(Replayed::default());
    }
    let through = |front_end: &dyn Fn(&Call<E>) -> Option<Any>| {
        let call = Call { op, args: &case["args"], inputs: Given::new(&inputs, |x, _| x) };
        let verdict = || match front_end(&call) {
            Some(output) => judge(&case, &inputs, call.finish(output), E::DTYPE).map(|()| true),
            None => Ok(false),
        };
        attempt(verdict).flatten().map_err(|fault| format!("{op} {}: {fault}", call.args))
    };
    let families = [
        functions::apply,
        geometry::apply,
        routing::apply,
        tensor::apply,
        vision::apply,
        sequence::apply,
        optimizers::apply,
        architectures::apply,
    ];
    let optional: &[fn(&Call<E>) -> Option<Any>] = &[
        #[cfg(feature = "fft")]
        fft::apply,
        #[cfg(feature = "linalg")]
        linalg::apply,
    ];
    if !through(&|call| families.iter().chain(optional).find_map(|apply| apply(call)))? {
        return Err(format!("unknown op `{op}`"));
    }
    let value = through(&values::apply).map_err(|fault| format!("through `Value`, {fault}"))?;
    if !value && !TENSOR_ONLY.contains(&op) {
        return Err(format!("`{op}` {} was not replayed through `Value`", case["args"]));
    }
    Ok(Replayed { tensor: 1, value: value.into() })
}

/// False for a case that names a feature which this build lacks.
fn has_its_feature(line: &str) -> bool {
    let case: Json = serde_json::from_str(line).unwrap_or_default();
    let features = [("fft", cfg!(feature = "fft")), ("linalg", cfg!(feature = "linalg"))];
    features.iter().all(|&(name, is_on)| is_on || case["feature"] != name)
}

/// Replays cases.jsonl, or the file that `SHAPEGRAD_CASES` names, and lists all that fail.
pub fn replay_all<E: Float>() {
    let own = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/reference/cases.jsonl");
    let path = env::var_os("SHAPEGRAD_CASES").unwrap_or(own.into());
    let text = match path == own {
        true => include_str!("cases.jsonl").into(), // WebAssembly has no files
        false => fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path:?}: {error}")),
    };
    let (mut replayed, mut failures) = (Replayed::default(), Vec::new());
    let cases = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
    let (cases, left_out): (Vec<_>, Vec<_>) = cases.partition(|(line, _)| has_its_feature(line));
    if !left_out.is_empty() {
        println!("{} cases need `--features linalg,fft`", left_out.len());
    }
    for &(line, number) in &cases {
        match replay::<E>(line) {
            Ok(Replayed { tensor, value }) => {
                replayed.tensor += tensor;
                replayed.value += value;
            }
            Err(fault) => failures.push(format!("line {number}: {fault}")),
        }
    }
    println!(
        "{} cases agree in {}, {} of them through `Value` too",
        replayed.tensor,
        E::DTYPE,
        replayed.value
    );
    assert!(failures.is_empty(), "{} cases fail:\n{}", failures.len(), failures.join("\n"));
    assert!(replayed.tensor > 0, "{path:?} has no case that {} can hold", E::DTYPE);
    if path == own {
        assert_eq!(replayed.tensor, cases.len(), "{} skips a case", E::DTYPE);
    }
}
