//! The fused kernels. Each arranges its operands as its `.cu` file expects them, and launches it.

use super::conv;
use super::dnn::Direction;
use super::fold::{self, Tiling};
use super::launch::{Argument, Words};
use super::{attention, gpu::Gpu, source::Module};
use crate::array::Array;
use crate::element::DType;
use crate::kernel::{Attention, Binary, Op, Operand, Outcome, Outputs, Reduction, Window, arrays};
use crate::shape::{Axes, Dims, Layout};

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
        Op::RowNorm { epsilon, centre } => {
            Some(row_norm(gpu, first, [1, 2].map(optional), epsilon, centre))
        }
        Op::RowNormGradient { epsilon, centre } => {
            Some(row_norm_gradient(gpu, arrays(operands), optional(4), epsilon, centre))
        }
        Op::BatchNorm { epsilon } => Some(batch_norm(gpu, arrays(operands), epsilon)),
        Op::BatchNormGradient { epsilon } => {
            Some(batch_norm_gradient(gpu, arrays(operands), epsilon))
        }
        Op::Attention { .. } => {
            attention::forward(gpu, Attention::of(op, operands)).map(Into::into)
        }
        Op::AttentionGradient { .. } => {
            let [dy, y, statistics] = arrays(operands);
            if statistics.dims()[..] != y.dims()[..3] {
                return Err(op.refusal(operands, "the statistics are not this backend's"));
            }
            let statistics = statistics.clone().contiguous_as(DType::F32);
            let given = Attention::of(op, &operands[3..]);
            attention::backward(gpu, given, y, &statistics, dy).map(Into::into)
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
        _ => None,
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

/// The kernels' `Statistics`.
struct Statistics {
    mean: Array,
    variance: Array,
    epsilon: f64,
}

impl Argument for Statistics {
    fn pack(&self, words: &mut Words<'_>) {
        words.push(&[&self.mean, &self.variance, &self.epsilon]);
    }
}

impl Statistics {
    /// Room for `count` of each.
    fn new(gpu: &Gpu, count: usize, dtype: DType, epsilon: f64) -> Self {
        let [mean, variance] = [(); 2].map(|()| gpu.output(&[count], dtype.working()));
        Self { mean, variance, epsilon }
    }

    fn saved(mean: &Array, variance: &Array, epsilon: f64) -> Self {
        Self { mean: contiguous(mean), variance: contiguous(variance), epsilon }
    }

    /// The results of a norm.
    fn after(self, output: Array) -> Outputs {
        [output, self.mean, self.variance].into()
    }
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

/// The gradients of `x`, the weight and the bias, from the result of `column_sums`.
fn with_affine(dx: Array, sums: Array) -> Outputs {
    let columns = Dims::new(&sums.dims()[2..]);
    let sums = sums.cast(dx.dtype());
    let row = |n| sums.clone().slice(0, n, 1, 1).reshape(columns);
    [dx, row(0), row(1)].into()
}

impl Gpu {
    /// The `[2, 1, columns]` totals of a kernel that stores two sums for each tile of `x`.
    fn column_sums(
        &self,
        name: &'static std::ffi::CStr,
        x: &Array,
        columns: usize,
        arguments: &[&dyn Argument],
    ) -> Array {
        let tiling = Tiling::new([1, x.count() / columns, columns]);
        let sums = self.output(&[2, tiling.bands(), columns], x.dtype().working());
        let arguments = [&[x as &dyn Argument], arguments, &[&sums]].concat();
        tiling.launch(self, (Module::Norm(x.dtype()), name), &arguments);
        fold::reduce(self, Reduction::Sum, &sums, Axes::one(1))
    }

    /// An array like `x`, which is packed.
    fn output_like(&self, x: &Array) -> Array {
        self.output_as(Layout { offset: 0, ..*x.layout() }, x.dtype())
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

fn row_norm(
    gpu: &Gpu,
    x: &Array,
    affine: [Option<&Array>; 2],
    epsilon: f64,
    centre: bool,
) -> Outputs {
    let x = contiguous(x);
    let y = gpu.output_like(&x);
    let statistics = Statistics::new(gpu, rows(&x)[0], x.dtype(), epsilon);
    let affine = affine.map(|parameter| parameter.map(contiguous));
    let kernel = (Module::Norm(x.dtype()), c"row_norm");
    gpu.launch_rows(kernel, rows(&x), &[&x, &affine, &y, &statistics, &centre]);
    statistics.after(y)
}

fn row_norm_gradient(
    gpu: &Gpu,
    [dy, x, mean, variance]: [&Array; 4],
    weight: Option<&Array>,
    epsilon: f64,
    centre: bool,
) -> Outputs {
    let [dy, x] = [dy, x].map(contiguous);
    let weight = weight.map(contiguous);
    let statistics = Statistics::saved(mean, variance, epsilon);
    let dx = gpu.output_like(&x);
    let kernel = (Module::Norm(x.dtype()), c"row_norm_gradient");
    gpu.launch_rows(kernel, rows(&x), &[&x, &weight, &dy, &dx, &statistics, &centre]);
    let sums = gpu.column_sums(c"affine_gradients", &x, rows(&x)[1], &[&dy, &statistics, &true]);
    with_affine(dx, sums)
}

fn batch_norm(gpu: &Gpu, [x, weight, bias]: [&Array; 3], epsilon: f64) -> Outputs {
    let x = conv::arranged(x);
    let module = Module::Norm(x.dtype());
    let channels = x.dims()[1];
    let y = gpu.output_like(&x);
    let statistics = Statistics::new(gpu, channels, x.dtype(), epsilon);
    let sums = gpu.column_sums(c"column_moments", &x, channels, &[]);
    let rows = x.count() / channels;
    gpu.launch_each((module, c"column_statistics"), channels, &[&rows, &x, &sums, &statistics]);
    let affine = [weight, bias].map(contiguous);
    gpu.launch_each((module, c"batch_norm"), x.count(), &[&channels, &x, &affine, &y, &statistics]);
    statistics.after(y)
}

fn batch_norm_gradient(gpu: &Gpu, operands: [&Array; 5], epsilon: f64) -> Outputs {
    let [dy, x, mean, variance, weight] = operands;
    let [dy, x] = [dy, x].map(conv::arranged);
    let statistics = Statistics::saved(mean, variance, epsilon);
    let channels = x.dims()[1];
    let rows = x.count() / channels;
    let dx = gpu.output_like(&x);
    let sums = gpu.column_sums(c"affine_gradients", &x, channels, &[&dy, &statistics, &false]);
    gpu.launch_each(
        (Module::Norm(x.dtype()), c"batch_norm_gradient"),
        x.count(),
        &[&channels, &rows, &x, &contiguous(weight), &dy, &dx, &statistics, &sums],
    );
    with_affine(dx, sums)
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
