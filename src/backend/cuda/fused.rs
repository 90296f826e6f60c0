//! The fused kernels. Each arranges its operands as its `.cu` file expects them, and launches it.

use super::conv::{self, Direction};
use super::fold::{self, Tiling};
use super::launch::{Argument, Words};
use super::{Gpu, attention, source::Module};
use crate::array::Array;
use crate::element::DType;
use crate::error::Result;
use crate::kernel::{Attention, Binary, Fused, Normalized, Reduction, Window};
use crate::shape::{Axes, Dims, Layout};

fn contiguous(x: &Array) -> Array {
    x.clone().contiguous()
}

/// The number of rows along the last axis, and their length.
fn rows(x: &Array) -> [usize; 2] {
    let len = x.dims()[x.rank() - 1];
    [x.count() / len, len]
}

/// The kernels' `Statistics`: the mean and the variance, and epsilon.
struct Statistics([Array; 2], f64);

impl Argument for Statistics {
    fn pack(&self, words: &mut Words<'_>) {
        words.push(&[&self.0, &self.1]);
    }
}

impl Statistics {
    fn new(gpu: &Gpu, count: usize, dtype: DType, epsilon: f64) -> Self {
        Self([(); 2].map(|()| gpu.output(&[count], dtype.working())), epsilon)
    }

    fn with(self, output: Array) -> Normalized {
        let [mean, variance] = self.0;
        Normalized { output, mean, variance }
    }
}

/// The kernels' `Labels`: the labels, the one to ignore, and the address of the fault.
struct Labels(Array, Option<i64>, u64);

impl Argument for Labels {
    fn pack(&self, words: &mut Words<'_>) {
        words.push(&[&self.0, &self.1.is_some(), &self.1.unwrap_or(0), &self.2]);
    }
}

/// The kernels' two `Side`s.
fn sides(window: &Window, image: [usize; 2]) -> [[usize; 6]; 2] {
    let Window { kernel, stride, padding, dilation } = window;
    [0, 1].map(|n| {
        [kernel[n], stride[n], padding[n], dilation[n], image[n], window.output(n, image[n])]
    })
}

/// The gradients of `x`, the weight and the bias, from the result of `column_sums`.
fn with_affine(dx: Array, sums: Array) -> [Array; 3] {
    let (sums, columns) = (sums.clone().cast(dx.dtype()), Dims::new(&sums.dims()[2..]));
    let row = |n| sums.clone().with_layout(|layout| layout.sliced(0, n, 1, 1)).reshape(columns);
    [dx, row(0), row(1)]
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

impl Fused for Gpu {
    fn softmax(&self, x: &Array, log: bool) -> Option<Array> {
        let (x, y) = (contiguous(x), self.output(x.dims(), x.dtype()));
        self.launch_rows((Module::Softmax(x.dtype()), c"softmax"), rows(&x), &[&x, &y, &log]);
        Some(y)
    }

    fn softmax_gradient(&self, y: &Array, dy: &Array, log: bool) -> Option<Array> {
        let (dx, kernel) =
            (self.output(y.dims(), y.dtype()), (Module::Softmax(y.dtype()), c"softmax_gradient"));
        self.launch_rows(kernel, rows(y), &[&contiguous(y), &contiguous(dy), &dx, &log]);
        Some(dx)
    }

    fn cross_entropy(
        &self,
        logits: &Array,
        labels: &Array,
        ignore: Option<i64>,
    ) -> Option<Result<(Array, Array)>> {
        let (count, working) = (logits.dims()[0], logits.dtype().working());
        let (losses, normalizers) =
            (self.output(&[count], working), self.output(&[count, 2], working));
        let labels = Labels(contiguous(labels), ignore, self.fault);
        let kernel = (Module::Softmax(logits.dtype()), c"cross_entropy");
        self.launch_rows(
            kernel,
            rows(logits),
            &[&contiguous(logits), &labels, &losses, &normalizers],
        );
        Some(Ok((losses, normalizers)))
    }

    fn cross_entropy_gradient(
        &self,
        logits: &Array,
        labels: &Array,
        ignore: Option<i64>,
        statistics: &Array,
        dy: &Array,
    ) -> Option<Array> {
        let (dtype, labels) = (logits.dtype(), Labels(contiguous(labels), ignore, self.fault));
        let (dy, dx) = (dy.clone().cast(dtype.working()), self.output(logits.dims(), dtype));
        self.launch_rows(
            (Module::Softmax(dtype), c"cross_entropy_gradient"),
            rows(logits),
            &[&contiguous(logits), &labels, statistics, &dy, &dy.layout().strides[0], &dx],
        );
        Some(dx)
    }

    fn row_norm(
        &self,
        x: &Array,
        weight: Option<&Array>,
        bias: Option<&Array>,
        epsilon: f64,
        centre: bool,
    ) -> Option<Normalized> {
        let (x, y) = (contiguous(x), self.output(x.dims(), x.dtype()));
        let statistics = Statistics::new(self, rows(&x)[0], x.dtype(), epsilon);
        let affine = [weight.map(contiguous), bias.map(contiguous)];
        let kernel = (Module::Norm(x.dtype()), c"row_norm");
        self.launch_rows(kernel, rows(&x), &[&x, &affine, &y, &statistics, &centre]);
        Some(statistics.with(y))
    }

    fn row_norm_gradient(
        &self,
        x: &Array,
        weight: Option<&Array>,
        statistics: [&Array; 2],
        epsilon: f64,
        centre: bool,
        dy: Array,
    ) -> Result<[Array; 3], Array> {
        let (x, dy, dx) = (contiguous(x), dy.contiguous(), self.output(x.dims(), x.dtype()));
        let (weight, statistics) =
            (weight.map(contiguous), Statistics(statistics.map(contiguous), epsilon));
        let kernel = (Module::Norm(x.dtype()), c"row_norm_gradient");
        self.launch_rows(kernel, rows(&x), &[&x, &weight, &dy, &dx, &statistics, &centre]);
        let sums =
            self.column_sums(c"affine_gradients", &x, rows(&x)[1], &[&dy, &statistics, &true]);
        Ok(with_affine(dx, sums))
    }

    fn batch_norm(
        &self,
        x: &Array,
        weight: &Array,
        bias: &Array,
        epsilon: f64,
    ) -> Option<Normalized> {
        let (x, module, channels) = (conv::arranged(x), Module::Norm(x.dtype()), x.dims()[1]);
        let (y, statistics) =
            (self.output_like(&x), Statistics::new(self, channels, x.dtype(), epsilon));
        let (sums, rows) =
            (self.column_sums(c"column_moments", &x, channels, &[]), x.count() / channels);
        self.launch_each(
            (module, c"column_statistics"),
            channels,
            &[&rows, &x, &sums, &statistics],
        );
        let affine = [weight, bias].map(contiguous);
        self.launch_each(
            (module, c"batch_norm"),
            x.count(),
            &[&channels, &x, &affine, &y, &statistics],
        );
        Some(statistics.with(y))
    }

    fn batch_norm_gradient(
        &self,
        x: &Array,
        weight: &Array,
        statistics: [&Array; 2],
        epsilon: f64,
        dy: Array,
    ) -> Result<[Array; 3], Array> {
        let (x, dy, channels) = (conv::arranged(x), conv::arranged(&dy), x.dims()[1]);
        let (dx, statistics) =
            (self.output_like(&x), Statistics(statistics.map(contiguous), epsilon));
        let sums = self.column_sums(c"affine_gradients", &x, channels, &[&dy, &statistics, &false]);
        self.launch_each(
            (Module::Norm(x.dtype()), c"batch_norm_gradient"),
            x.count(),
            &[
                &channels,
                &(x.count() / channels),
                &x,
                &contiguous(weight),
                &dy,
                &dx,
                &statistics,
                &sums,
            ],
        );
        Ok(with_affine(dx, sums))
    }

    fn attention(&self, attention: Attention<'_>) -> Option<(Array, Array)> {
        attention::forward(self, attention)
    }

    fn attention_gradient(
        &self,
        attention: Attention<'_>,
        output: &Array,
        statistics: &Array,
        dy: &Array,
    ) -> Option<[Array; 3]> {
        attention::backward(self, attention, output, statistics, dy)
    }

    fn conv(
        &self,
        x: &Array,
        weight: &Array,
        bias: Option<&Array>,
        window: &Window,
        groups: usize,
    ) -> Option<Array> {
        let side = |n: usize| window.output(n, x.dims()[2 + n]);
        let dims = [x.dims()[0], weight.dims()[0], side(0), side(1)];
        let y = conv::convolve(self, Direction::Output, [x, weight], dims, window, groups)?;
        Some(match bias {
            Some(bias) => y.binary(Binary::Add, bias.clone().reshape(Dims::new(&[dims[1], 1, 1]))),
            None => y,
        })
    }

    fn conv_input_gradient(
        &self,
        dy: &Array,
        weight: &Array,
        image: [usize; 2],
        window: &Window,
        groups: usize,
    ) -> Option<Array> {
        let dims = [dy.dims()[0], weight.dims()[1] * groups, image[0], image[1]];
        conv::convolve(self, Direction::Input, [weight, dy], dims, window, groups)
    }

    fn conv_weight_gradient(
        &self,
        x: &Array,
        dy: &Array,
        window: &Window,
        groups: usize,
    ) -> Option<Array> {
        let dims = [dy.dims()[1], x.dims()[1] / groups, window.kernel[0], window.kernel[1]];
        conv::convolve(self, Direction::Weight, [x, dy], dims, window, groups)
    }

    fn max_pool(&self, x: &Array, window: &Window) -> Option<(Array, Array)> {
        i32::try_from(window.taps()).ok()?;
        let (dims, dtype) = (*x.dims(), x.dtype());
        let sides = sides(window, [dims[2], dims[3]]);
        let layout = Layout::channels_last(dims.with(2, sides[0][5]).with(3, sides[1][5]));
        let (y, winners) = (self.output_as(layout, dtype), self.output_as(layout, DType::I32));
        let kernel = (Module::Pool(dtype), c"max_pool");
        self.launch_each(kernel, y.count(), &[&dims[1], &sides, &conv::arranged(x), &y, &winners]);
        Some((y, winners))
    }

    fn max_pool_gradient(
        &self,
        dy: &Array,
        winners: &Array,
        image: [usize; 2],
        window: &Window,
    ) -> Option<Array> {
        let (dims, sides) = (dy.dims().with(2, image[0]).with(3, image[1]), sides(window, image));
        let dx = self.output_as(Layout::channels_last(dims), dy.dtype());
        let kernel = (Module::Pool(dy.dtype()), c"max_pool_gradient");
        self.launch_each(
            kernel,
            dx.count(),
            &[&dims[1], &sides, &conv::arranged(dy), &dx, winners],
        );
        Some(dx)
    }
}
