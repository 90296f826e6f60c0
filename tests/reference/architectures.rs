//! The cases for volumes, padding, sampling, stacks of recurrent layers, and the losses of detection
//! and of speech.

use super::Call;
use crate::erased::{Any, Dyn1, Dyn2, Dyn3, Dyn4};
use crate::{Dev, device};
use shapegrad::nn::RecurrentCell;
use shapegrad::prelude::*;

type Dyn5 = (usize, usize, usize, usize, usize);

/// Runs `$then!(shape, layer)` with the layer that `$call` names, and the shape of its input.
macro_rules! with_layer {
    ($call:ident, $then:ident) => {{
        let pool = || window($call, $call.size("kernel_size"));
        match $call.op {
            "max_pool3d" if $call.flag("ceil_mode") => {
                $then!(Dyn5, CeilMode(MaxPool::new(pool().cube())))
            }
            "avg_pool3d" if $call.flag("ceil_mode") => {
                $then!(Dyn5, CeilMode(AvgPool::new(pool().cube())))
            }
            "max_pool3d" => $then!(Dyn5, MaxPool::new(pool().cube())),
            "avg_pool3d" => $then!(Dyn5, AvgPool::new(pool().cube())),
            "max_pool2d_ceil" => $then!(Dyn4, CeilMode(MaxPool::new(pool().square()))),
            "avg_pool2d_ceil" => $then!(Dyn4, CeilMode(AvgPool::new(pool().square()))),
            "conv_transpose1d" => $then!(Dyn3, conv_transpose1d($call)),
            "pixel_shuffle" => $then!(Dyn4, PixelShuffle::<2>),
            "pixel_unshuffle" => $then!(Dyn4, PixelUnshuffle::<2>),
            "instance_norm" => $then!(Dyn4, InstanceNorm2d::default()),
            "drop_path" => {
                $then!(Dyn3, DropPath::<0>::new(&device(), $call.number("rate")).unwrap())
            }
            "stacked_lstm" => $then!(Dyn3, stack::<LstmCell, E>($call)),
            "stacked_gru" => $then!(Dyn3, stack::<GruCell, E>($call)),
            _ => return None,
        }
    }};
}

/// `$x` at the size and by the interpolation that `$call` names.
macro_rules! upsample {
    ($call:ident, $x:expr) => {{
        let size = Dyn2::from_dims(&$call.sizes("size"));
        match ($call.args["mode"] == "bicubic", $call.flag("align_corners")) {
            (true, true) => $x.upsample(size, AlignCorners(Bicubic)),
            (true, false) => $x.upsample(size, Bicubic),
            (false, true) => $x.upsample(size, AlignCorners(Bilinear)),
            (false, false) => $x.upsample(size, Bilinear),
        }
    }};
}

/// The result of `call`, if its op is one of these.
pub fn apply<E: Float>(call: &Call<E>) -> Option<Any> {
    macro_rules! forward {
        ($Shape:ty, $layer:expr) => {
            $layer.forward_mut(call.get::<$Shape>(0)).into()
        };
    }
    Some(match call.op {
        "pad_with" => {
            let (x, before, after) = (call.get::<Dyn3>(0), call.size("before"), call.size("after"));
            match call.integer("axis") {
                1 => x.pad_with_shaped::<1>(before, after, pad_mode(call)).into(),
                _ => x.pad_with_shaped::<-1>(before, after, pad_mode(call)).into(),
            }
        }
        "conv3d" => {
            let (x, weight) = (call.get::<Dyn5>(0), call.get::<Dyn5>(1));
            x.conv(weight, Some(&call.get::<Dyn1>(2)), sides(call), call.size("groups")).into()
        }
        "interpolate" => upsample!(call, call.get::<Dyn4>(0)).into(),
        "grid_sample" => {
            call.get::<Dyn4>(0).grid_sample(call.get::<Dyn4>(1), sampling(call)).into()
        }
        "sigmoid_focal_loss" => {
            let (x, y) = (call.get::<Dyn2>(0), call.get::<Dyn2>(1));
            let (alpha, gamma) = (call.args["alpha"].as_f64(), call.number("gamma"));
            match call.args["reduction"].as_str()? {
                "mean" => sigmoid_focal_loss(x, y, alpha, gamma).into(),
                _ => ElementLoss::SigmoidFocal { alpha, gamma }.each(x, y).into(),
            }
        }
        "ctc_loss" => {
            let x = call.get::<Dyn3>(0);
            let x = if call.flag("logits") { x.log_softmax::<2>() } else { x };
            let targets = call.constant::<Dyn2, i64>(1);
            let [steps, labels] = [2, 3].map(|n| call.constant::<Dyn1, i32>(n));
            match call.args["reduction"].as_str()? {
                "mean" => ctc(call).mean(x, targets, steps, labels).into(),
                "sum" => ctc(call).sum(x, targets, steps, labels).into(),
                _ => ctc(call).each(x, targets, steps, labels).into(),
            }
        }
        _ => with_layer!(call, forward),
    })
}

/// The same through `Value`.
pub fn of_values<E: Float>(call: &Call<E>, inputs: &[Value]) -> Option<Value> {
    let x = inputs[0].clone();
    macro_rules! forward {
        ($Shape:ty, $layer:expr) => {
            $layer.forward_mut(x)
        };
    }
    Some(match call.op {
        "pad_with" => x.pad_with(
            call.integer("axis"),
            call.size("before"),
            call.size("after"),
            pad_mode(call),
        ),
        "conv3d" => x.conv(&inputs[1], inputs.get(2), sides(call), call.size("groups")),
        "interpolate" => upsample!(call, x),
        "grid_sample" => x.grid_sample(&inputs[1], sampling(call)),
        "sigmoid_focal_loss" => {
            let (alpha, gamma) = (call.args["alpha"].as_f64(), call.number("gamma"));
            let each = x.element_loss(&inputs[1], ElementLoss::SigmoidFocal { alpha, gamma });
            if call.args["reduction"] == "mean" { each.mean() } else { each }
        }
        "ctc_loss" => {
            let x = if call.flag("logits") { x.log_softmax(2) } else { x };
            let each = x.ctc_loss(&inputs[1], &inputs[2], &inputs[3], ctc(call));
            match call.args["reduction"].as_str()? {
                "mean" => (each / inputs[3].clone().maximum(1)).mean(),
                "sum" => each.sum(),
                _ => each,
            }
        }
        _ => with_layer!(call, forward),
    })
}

type AnyWindow = Window<usize, usize, usize, usize>;

fn window<E: Float>(call: &Call<E>, kernel: usize) -> AnyWindow {
    let dilation = call.args["dilation"].as_u64().unwrap_or(1) as usize;
    Window::new(kernel).stride(call.size("stride")).padding(call.size("padding")).dilation(dilation)
}

/// The windows of a weight for volumes.
fn sides<E: Float>(call: &Call<E>) -> (AnyWindow, AnyWindow, AnyWindow) {
    [2, 3, 4].map(|axis| window(call, call.dims(1)[axis])).into()
}

fn pad_mode<E: Float>(call: &Call<E>) -> PadMode {
    match call.args["mode"].as_str() {
        Some("reflect") => PadMode::Reflect,
        Some("replicate") => PadMode::Replicate,
        _ => PadMode::Circular,
    }
}

fn sampling<E: Float>(call: &Call<E>) -> GridSample {
    let options =
        if call.args["mode"] == "nearest" { GridSample::nearest() } else { GridSample::bilinear() };
    let options = if call.flag("align_corners") { options.align_corners() } else { options };
    match call.args["padding_mode"].as_str() {
        Some("border") => options.border(),
        Some("reflection") => options.reflection(),
        _ => options,
    }
}

fn ctc<E: Float>(call: &Call<E>) -> Ctc {
    let options = Ctc::new().blank(call.size("blank"));
    if call.flag("zero_infinity") { options.zero_infinity() } else { options }
}

fn conv_transpose1d<E: Float>(
    call: &Call<E>,
) -> TransposedConvolution<usize, usize, (AnyWindow,), Dyn1, E, Dev> {
    let (channels, windows) =
        ((call.dims(1)[0], call.dims(2)[0]), (window(call, call.dims(1)[2]),));
    let (extra, groups) = ((call.size("output_padding"),), call.size("groups"));
    let mut layer =
        TransposedConvolution::with_windows(&device(), channels, windows, extra, groups).unwrap();
    (layer.weight, layer.bias) = (call.parameter(1), call.parameter(2));
    layer
}

fn stack<K: RecurrentCell, E: Float>(
    call: &Call<E>,
) -> StackedRecurrent<K, usize, usize, usize, usize, E, Dev> {
    let (sizes, directions) = ((call.dims(1)[1], call.dims(2)[1]), call.size("directions"));
    let mut stack =
        StackedRecurrent::new(&device(), sizes, call.size("layers"), directions).unwrap();
    for (layer, first) in stack.layers.iter_mut().zip((1..).step_by(4)) {
        (layer.weight_ih, layer.weight_hh) = (call.parameter(first), call.parameter(first + 1));
        (layer.bias_ih, layer.bias_hh) = (call.parameter(first + 2), call.parameter(first + 3));
    }
    stack
}
