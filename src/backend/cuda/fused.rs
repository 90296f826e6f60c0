//! The fused kernels. Each arranges its operands as its `.cu` file expects them, and launches it.

use super::conv;
use super::dnn::Direction;
use super::launch::{Argument, Words};
use super::{attention, gpu::Gpu, norm::Norm, source::Module};
use crate::array::Array;
use crate::element::DType;
use crate::kernel::{Attention, Binary, Op, Operand, Outcome, Window, arrays};
use crate::shape::{Dims, Layout};

/// Runs a fused op, or declines it.
pub fn run(gpu: &Gpu, op: &Op, operands: &[Operand<'_>]) -> Outcome {
    let [first] = arrays(operands);
    let optional = |n: usize| operands.get(n).and_then(Operand::array);
    Ok(match *op {
        Op::Softmax { log } => Some(softmax(gpu, first, log).into()),
        Op::SoftmaxGradient { log } => Some(softmax_gradient(gpu, arrays(operands), log).into()),
        Op::CrossEntropy { ignore } => Some(cross_entropy(gpu, arrays(operands), ignore).into()),
        Op::CrossEntropyGradient { ignore } => {
            Some(cross_entropy_gradient(gpu, arrays(operands), ignore).into())
        }
        Op::Attention { .. } => {
            attention::forward(gpu, Attention::of(op, operands)).map(Into::into)
        }
        Op::AttentionGradient { bias_gradient, .. } => {
            let [dy, y, statistics] = arrays(operands);
            if *statistics.dims() != y.dims().with(3, 2) {
                return Err(op.refusal(operands, "the statistics are not this backend's"));
            }
            let statistics = statistics.clone().contiguous_as(DType::F32);
            let given = Attention::of(op, &operands[3..]);
            attention::backward(gpu, given, [dy, y, &statistics], bias_gradient)
        }
        Op::Conv { ref window, groups } => {
            let [x, weight] = arrays(operands);
            let side = |n: usize| window.output(n, x.dims()[2 + n]);
            let dims = [x.dims()[0], weight.dims()[0], side(0), side(1)];
            let y = conv::convolve(gpu, Direction::Output, [x, weight], dims, window, groups);
            let per_channel = |bias: &Array| bias.clone().reshape(Dims::new(&[dims[1], 1, 1]));
            y.map(|y| match optional(2) {
                Some(bias) => y.binary(Binary::Add, per_channel(bias)).into(),
                None => y.into(),
            })
        }
        Op::ConvInputGradient { ref window, groups, image } => {
            let [dy, weight] = arrays(operands);
            let dims = [dy.dims()[0], weight.dims()[1] * groups, image[0], image[1]];
            conv::convolve(gpu, Direction::Input, [weight, dy], dims, window, groups)
                .map(Into::into)
        }
        Op::ConvWeightGradient { ref window, groups } => {
            let [dy, x] = arrays(operands);
            let dims = [dy.dims()[1], x.dims()[1] / groups, window.kernel[0], window.kernel[1]];
            conv::convolve(gpu, Direction::Weight, [x, dy], dims, window, groups).map(Into::into)
        }
        Op::MaxPool { ref window } if i32::try_from(window.taps()).is_ok() => {
            Some(max_pool(gpu, first, window).into())
        }
        Op::MaxPoolGradient { ref window, image } => {
            Some(max_pool_gradient(gpu, arrays(operands), image, window).into())
        }
        _ => Norm::of(op, *first.dims(), first.dtype()).map(|norm| norm.run(gpu, operands)),
    })
}

fn contiguous(x: &Array) -> Array {
    x.clone().contiguous()
}

/// The number of rows along the last axis, and their length.
fn rows(x: &Array) -> [usize; 2] {
    let len = x.dims()[x.rank() - 1];
    [x.count() / len, len]
}

/// The kernels' `Labels`.
struct Labels {
    labels: Array,
    ignore: Option<i64>,
    /// The address at which a label out of range is reported.
    fault: u64,
}

impl Argument for Labels {
    fn pack(&self, words: &mut Words<'_>) {
        words.push(&[&self.labels, &self.ignore.is_some(), &self.ignore.unwrap_or(0), &self.fault]);
    }
}

/// The kernels' two `WindowAxis`es: down, and across.
struct WindowAxes<'a> {
    window: &'a Window,
    image: [usize; 2],
}

impl Argument for WindowAxes<'_> {
    fn pack(&self, words: &mut Words<'_>) {
        let Window { kernel, stride, padding, dilation } = self.window;
        for (n, input) in self.image.into_iter().enumerate() {
            let output = self.window.output(n, input);
            [kernel[n], stride[n], padding[n], dilation[n], input, output].pack(words);
        }
    }
}

fn softmax(gpu: &Gpu, x: &Array, log: bool) -> Array {
    let y = gpu.output(x.dims(), x.dtype());
    gpu.launch_rows((Module::Softmax(x.dtype()), c"softmax"), rows(x), &[&contiguous(x), &y, &log]);
    y
}

fn softmax_gradient(gpu: &Gpu, [dy, y]: [&Array; 2], log: bool) -> Array {
    let dx = gpu.output(y.dims(), y.dtype());
    let kernel = (Module::Softmax(y.dtype()), c"softmax_gradient");
    gpu.launch_rows(kernel, rows(y), &[&contiguous(y), &contiguous(dy), &dx, &log]);
    dx
}

fn cross_entropy(gpu: &Gpu, [logits, labels]: [&Array; 2], ignore: Option<i64>) -> [Array; 2] {
    let count = logits.dims()[0];
    let working = logits.dtype().working();
    let losses = gpu.output(&[count], working);
    let statistics = gpu.output(&[count, 2], working);
    let labels = Labels { labels: contiguous(labels), ignore, fault: gpu.fault };
    let kernel = (Module::Softmax(logits.dtype()), c"cross_entropy");
    gpu.launch_rows(kernel, rows(logits), &[&contiguous(logits), &labels, &losses, &statistics]);
    [losses, statistics]
}

fn cross_entropy_gradient(gpu: &Gpu, operands: [&Array; 4], ignore: Option<i64>) -> Array {
    let [dy, logits, labels, statistics] = operands;
    let [logits, labels, statistics] = [logits, labels, statistics].map(contiguous);
    let labels = Labels { labels, ignore, fault: gpu.fault };
    let dx = gpu.output(logits.dims(), logits.dtype());
    gpu.launch_rows(
        (Module::Softmax(logits.dtype()), c"cross_entropy_gradient"),
        rows(&logits),
        &[&logits, &labels, &statistics, dy, &dy.layout().strides[0], &dx],
    );
    dx
}

fn max_pool(gpu: &Gpu, x: &Array, window: &Window) -> [Array; 2] {
    let dims = *x.dims();
    let [height, width] = [0, 1].map(|side| window.output(side, dims[2 + side]));
    let layout = Layout::channels_last(dims.with(2, height).with(3, width));
    let [y, winners] = [x.dtype(), DType::I32].map(|dtype| gpu.output_as(layout, dtype));
    gpu.launch_each(
        (Module::Pool(x.dtype()), c"max_pool"),
        y.count(),
        &[
            &dims[1],
            &WindowAxes { window, image: [dims[2], dims[3]] },
            &conv::arranged(x),
            &y,
            &winners,
        ],
    );
    [y, winners]
}

fn max_pool_gradient(
    gpu: &Gpu,
    [dy, winners]: [&Array; 2],
    image: [usize; 2],
    window: &Window,
) -> Array {
    let dims = dy.dims().with(2, image[0]).with(3, image[1]);
    let dx = gpu.output_as(Layout::channels_last(dims), dy.dtype());
    let winners = winners.clone().arranged(Layout::channels_last(*dy.dims()), DType::I32);
    gpu.launch_each(
        (Module::Pool(dy.dtype()), c"max_pool_gradient"),
        dx.count(),
        &[&dims[1], &WindowAxes { window, image }, &conv::arranged(dy), &dx, &winners],
    );
    dx
}
