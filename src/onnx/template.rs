//! The function at every size: the nodes that its recordings share, with a formula for each setting
//! in which they differ.

use super::proto::raw_data;
use super::sizes::{Fitter, Number, Size, constant};
use super::trace::{self, Kind, Step, Trace, refusal};
use crate::array::Array;
use crate::element::Scalar;
use crate::error::{Error, Result};
use crate::graph::Summary;
use crate::kernel::Op;

/// What every error about a size ends with.
pub const CURE: &str =
    "If an axis never changes, give it a `Const` size, or name it in `Onnx::fix`";

pub struct Node {
    pub step: Step,
    /// For each axis, its size in each recording.
    pub dims: Vec<Vec<i64>>,
    pub sizes: Vec<Size>,
    pub numbers: Vec<Number>,
}

impl Node {
    /// The size of `axis`, if no input's size changes it.
    pub fn fixed(&self, axis: usize) -> Option<i64> {
        constant(&self.dims[axis])
    }
}

pub struct Template {
    pub nodes: Vec<Node>,
    pub outputs: Vec<usize>,
}

impl Template {
    pub fn fit(traces: &[Trace]) -> Result<Self> {
        let first = &traces[0];
        for trace in traces {
            if let Some(step) = first.difference(trace) {
                let (a, b, op) = (first.input_dims(), trace.input_dims(), step.describe());
                return Err(refusal(format!(
                    "the function runs other ops for inputs of {b:?} than for {a:?}, from {op} on, \
                     and a file holds one list of ops. {CURE}"
                )));
            }
        }
        let mut template = Self { nodes: Vec::new(), outputs: first.outputs.clone() };
        let mut fitter = Fitter::default();
        for position in 0..first.nodes.len() {
            let versions: Vec<_> = traces.iter().map(|trace| &trace.nodes[position]).collect();
            template.nodes.push(template.next_node(&versions, &mut fitter)?);
        }
        Ok(template)
    }

    /// From what each recording has in its place.
    fn next_node(&self, versions: &[&trace::Node], fitter: &mut Fitter) -> Result<Node> {
        let mut step = versions[0].step.clone();
        let samples = |of: &dyn Fn(&trace::Node) -> usize| -> Vec<i64> {
            versions.iter().map(|node| of(node) as i64).collect()
        };
        let dims: Vec<_> =
            (0..versions[0].dims.len()).map(|axis| samples(&|node| node.dims[axis])).collect();
        let mut sizes: Vec<_> =
            (0..versions[0].sizes.len()).map(|n| samples(&|node| node.sizes[n])).collect();
        let mut numbers: Vec<_> = versions.iter().map(|node| node.numbers.clone()).collect();

        let own_axis = |axis| Size::Axis { node: self.nodes.len(), axis };
        match step.kind {
            Kind::Input(_) => {
                (0..dims.len()).for_each(|axis| fitter.learn_input(&dims[axis], own_axis(axis)));
            }
            // ONNX works out the sizes of these.
            Kind::Kernel(Op::Concat { axis }) => fitter.learn(&dims[axis], own_axis(axis)),
            _ if has_window(&step.kind) => {
                (2..4).for_each(|axis| fitter.learn(&dims[axis], own_axis(axis)));
            }
            Kind::Slice { axis, step: stride } if stride > 1 => {
                let whole = &self.nodes[step.inputs[0]].dims[axis];
                learn_strided_length(whole, &sizes, stride as i64, fitter);
            }
            Kind::Constant => {
                let arrays: Vec<_> = versions.iter().flat_map(|node| &node.step.constant).collect();
                if !are_equal(&arrays)? {
                    let ramps = arrays.into_iter().map(ramp).collect::<Result<Option<_>>>()?;
                    numbers = ramps.ok_or_else(|| host_made(&step))?;
                    (step.kind, step.constant, sizes) = (Kind::Ramp, None, dims.clone());
                }
            }
            _ => {}
        }

        let unknown = |samples: &dyn std::fmt::Debug| {
            refusal(format!(
                "a setting of {} follows the inputs' sizes by no rule that is known: it was \
                 {samples:?}. {CURE}",
                step.describe()
            ))
        };
        let sizes = sizes.iter().map(|size| fitter.size(size).ok_or_else(|| unknown(size)));
        let sizes = sizes.collect::<Result<_>>()?;
        let number = |n: usize| {
            let samples: Vec<Scalar> = numbers.iter().map(|numbers| numbers[n]).collect();
            let floats: Vec<f64> = samples.iter().map(|sample| sample.to()).collect();
            fitter.number(&samples).ok_or_else(|| unknown(&floats))
        };
        let numbers = (0..numbers[0].len()).map(number).collect::<Result<_>>()?;
        Ok(Node { step, dims, sizes, numbers })
    }
}

/// Whether it slides a window over the last two of four axes.
pub fn has_window(kind: &Kind) -> bool {
    matches!(
        kind,
        Kind::Kernel(Op::Conv { .. } | Op::MaxPool { .. })
            | Kind::Summary(Summary::AveragePool(_))
            | Kind::ConvTranspose { .. }
    )
}

/// Teaches `fitter` the length of a slice with these `sizes`, if it runs to the end of an axis of
/// `whole`. A few samples could not tell that from other roundings.
fn learn_strided_length(whole: &[i64], sizes: &[Vec<i64>], stride: i64, fitter: &mut Fitter) {
    let [starts, lengths] = sizes else { unreachable!("a slice has two sizes") };
    let spans: Vec<_> = whole.iter().zip(starts).map(|(whole, start)| whole - start).collect();
    if spans.iter().zip(lengths).all(|(span, &length)| (span + stride - 1) / stride == length)
        && let Some(span) = fitter.size(&spans)
    {
        fitter.learn(lengths, span.plus(Size::Fixed(stride - 1)).over(Size::Fixed(stride)));
    }
}

fn are_equal(arrays: &[&Array]) -> Result<bool> {
    for other in arrays.iter().filter(|other| !other.is_same(arrays[0])) {
        if other.dims() != arrays[0].dims() || raw_data(other)? != raw_data(arrays[0])? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The numbers of a [`Kind::Ramp`] that has the elements of `array`, if there is one. Positions and
/// masks of ones are such arrays.
fn ramp(array: &Array) -> Result<Option<Vec<Scalar>>> {
    let (dims, elements) = (array.dims(), array.to_vec::<f64>()?);
    let first = elements.first().copied().unwrap_or(0.0);
    let step = |axis: usize| match elements.get(dims[axis + 1..].iter().product::<usize>()) {
        Some(&second) if dims[axis] > 1 && second != first => second - first,
        _ => 0.0,
    };
    let steps: Vec<f64> = (0..dims.len()).map(step).collect();
    let fits = elements.iter().enumerate().all(|(position, &element)| {
        let index = dims.index_of(position);
        element == index.iter().zip(&steps).fold(first, |sum, (&n, step)| sum + n as f64 * step)
    });
    Ok(fits.then(|| [first].into_iter().chain(steps).map(Scalar::Float).collect()))
}

fn host_made(step: &Step) -> Error {
    refusal(format!(
        "{} takes a tensor that is made on the host, and differs from one call to the next. Compute \
         it with tensor ops such as `arange` and `tril`, or pass it as an input. {CURE}",
        step.describe()
    ))
}
