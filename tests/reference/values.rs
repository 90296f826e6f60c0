//! The cases again, through `Value`.

use super::Call;
use super::sequence::{attention_options, resumed};
use super::vision::{cross_entropy_options, element_loss, reduction};
use crate::erased::{Any, Dyn1, Dyn2, Dyn8, Traced, padded};
use crate::{Dev, device};
use shapegrad::prelude::*;

/// The result of `call`, if `Value` has its op.
pub fn apply<E: Float>(call: &Call<E>) -> Option<Any> {
    let input = |n| {
        let padded = match call.dtype(n) {
            DType::I64 => Value::from(call.constant::<Dyn8, i64>(n)),
            DType::Bool => Value::from(call.constant::<Dyn8, bool>(n)),
            _ => Value::from(call.get::<Dyn8>(n)),
        };
        padded.reshape(call.dims(n))
    };
    let inputs: Vec<Value> = (0..call.count()).map(input).collect();
    let optional: &[fn(&Call<E>, &[Value]) -> Option<Value>] = &[
        #[cfg(feature = "fft")]
        super::fft::on_values,
        #[cfg(feature = "linalg")]
        super::linalg::on_values,
    ];
    let output = [
        super::functions::values,
        elementwise,
        super::geometry::value,
        super::routing::value,
        along_an_axis,
        others,
        losses,
        layers,
        super::architectures::of_values,
    ]
    .iter()
    .chain(optional)
    .find_map(|f| f(call, &inputs))?;

    let output = output.into_result().unwrap_or_else(|error| panic!("{error}"));
    let (dims, dtype) = (output.dims()?.to_vec(), output.dtype()?);
    let wide = output.cast::<f64>().reshape(&padded::<Dyn8>(&dims).to_dims());
    Some(Any { values: Traced::try_from(wide).expect("it has this type"), dims, dtype })
}

fn elementwise<E: Float>(call: &Call<E>, inputs: &[Value]) -> Option<Value> {
    let (x, y) = (inputs[0].clone(), || &inputs[1]);
    macro_rules! by_name {
        ($($(#[$doc:meta])* fn $method:ident($($parameter:ident),*) for $Bound:ident as $Name:ident $body:tt)*) => {
            match call.op {
                $(stringify!($method) => x.$method($(call.number(stringify!($parameter))),*),)*
                "expm1" => x.exp_m1(),
                "neg" => -x,
                "powi" => x.powi(call.integer("exponent") as i32),
                "add" => x + y(),
                "sub" => x - y(),
                "mul" => x * y(),
                "div" => x / y(),
                "rem" => x % y(),
                "pow" => x.pow(y()),
                "maximum" => x.maximum(y()),
                "minimum" => x.minimum(y()),
                "lt" => x.lt(y()),
                "le" => x.le(y()),
                "eq" => x.eq(y()),
                "ne" => x.ne(y()),
                "gt" => x.gt(y()),
                "ge" => x.ge(y()),
                "where" => x.choose(y(), &inputs[2]),
                "mask_fill" => x.mask_fill(y(), call.number("value")),
                "tril" => x.tril(call.integer("diagonal")),
                "triu" => x.triu(call.integer("diagonal")),
                _ => return None,
            }
        };
    }
    Some(shapegrad::with_pointwise_ops!(by_name))
}

fn along_an_axis<E: Float>(call: &Call<E>, inputs: &[Value]) -> Option<Value> {
    let (x, axis) = (inputs[0].clone(), call.args["axis"].as_i64()? as isize);
    Some(match call.op {
        "sum" => x.sum_axis(axis),
        "mean" => x.mean_axis(axis),
        "max" => x.max_axis(axis),
        "min" => x.min_axis(axis),
        "prod" => x.prod_axis(axis),
        "logsumexp" => x.logsumexp_axis(axis),
        "var" => x.var_axis(axis, call.size("correction")),
        "std" => x.std_axis(axis, call.size("correction")),
        "cumsum" => x.cumsum(axis),
        "sort" => x.sort(axis).0,
        "topk" => x.topk(axis, call.size("k")).0,
        "topk_indices" => x.topk(axis, call.size("k")).1,
        "all" => x.all_axis(axis),
        "any" => x.any_axis(axis),
        "argmax" => x.argmax(axis),
        "argmin" => x.argmin(axis),
        "softmax" => x.softmax(axis),
        "log_softmax" => x.log_softmax(axis),
        "discounted_sum" => x.discounted_sum(axis, call.number("gamma")),
        "concat" => Value::from_iter(inputs).concat(axis),
        "stack" => Value::from_iter(inputs).stack(axis),
        "narrow" => x.narrow(axis, call.size("start"), call.size("len")),
        "pad" => x.pad(axis, call.size("before"), call.size("after"), call.number("value")),
        "flip" => x.flip(axis),
        "roll" => x.roll(axis, call.integer("by")),
        "scatter_add" => x.scatter_add(axis, &inputs[1], &inputs[2]),
        "shift" => x.shift(axis, call.integer("by"), call.number("value")),
        "gather" => x.gather(axis, &inputs[1]),
        "index_select" => x.index_select(axis, &inputs[1]),
        _ => return None,
    })
}

fn others<E: Float>(call: &Call<E>, inputs: &[Value]) -> Option<Value> {
    let (x, y) = (inputs[0].clone(), || &inputs[1]);
    let side = |axis: usize| {
        let window = Window::new(call.dims(1)[axis]).dilation(call.size("dilation"));
        window.stride(call.size("stride")).padding(call.size("padding"))
    };
    let size = |name| Dyn2::from_dims(&call.sizes(name));
    Some(match call.op {
        "reshape" => x.reshape(&call.sizes("shape")),
        "broadcast" => x.broadcast(&call.sizes("shape")),
        "permute" => x.permute(&Vec::from_iter(call.sizes("axes").iter().map(|&n| n as isize))),
        "matmul" => x.matmul(y()),
        "conv1d" => x.conv(y(), inputs.get(2), (side(2),), call.size("groups")),
        "conv_transpose2d" => {
            let extra = call.size("output_padding");
            let windows = (side(2), side(3));
            x.conv_transpose(y(), inputs.get(2), windows, (extra, extra), call.size("groups"))
        }
        "adaptive_avg_pool2d" => x.adaptive_avg_pool(size("output_size")),
        "upsample2d" if call.args["mode"] == "nearest" => x.upsample(size("size"), Nearest),
        "upsample2d" if call.args["mode"] == "bilinear" => x.upsample(size("size"), Bilinear),
        "attention" if call.flag("causal") => x.causal_attention(y(), &inputs[2]),
        "attention" if inputs.len() == 4 => x.masked_attention(y(), &inputs[2], &inputs[3]),
        "attention" => x.attention(y(), &inputs[2]),
        "attention_with" => x.attention_with(y(), &inputs[2], attention_options(call)),
        _ => return None,
    })
}

fn losses<E: Float>(call: &Call<E>, inputs: &[Value]) -> Option<Value> {
    let (x, y) = (inputs[0].clone(), inputs.get(1)?);
    let each = match call.op {
        "mse_loss" => x.squared_error(y),
        "nll_loss" => x.cross_entropy_with(-1, y, &CrossEntropy::from_log_probabilities()),
        "cross_entropy" if reduction(call) == "mean" => {
            return Some(x.mean_cross_entropy(-1, y, &cross_entropy_options(call)));
        }
        "cross_entropy" => x.cross_entropy(-1, y, call.number("temperature")),
        _ => x.element_loss(y, element_loss(call)?),
    };
    Some(match reduction(call) {
        "none" => each,
        "sum" => each.sum(),
        "batchmean" => each.sum_axis(-1).mean(),
        _ => each.mean(),
    })
}

fn layers<E: Float>(call: &Call<E>, inputs: &[Value]) -> Option<Value> {
    type Vector<E> = Tensor<Dyn1, E, Dev>;
    let (x, dev, size) = (inputs[0].clone(), device(), |axis: usize| call.dims(1)[axis]);
    let window =
        |kernel| Window::new(kernel).stride(call.size("stride")).padding(call.size("padding"));
    Some(match call.op {
        "linear" => {
            let mut layer =
                Dense::<usize, usize, E, Dev>::new(&dev, (size(1), size(0))).expect("it fits");
            (layer.weight, layer.bias) = (call.parameter(1), call.parameter(2));
            layer.forward(x)
        }
        "embedding" | "padded_embedding" => {
            let mut layer =
                Lookup::<usize, usize, E, Dev>::new(&dev, (size(0), size(1))).expect("it fits");
            layer.weight = call.parameter(1);
            layer.padding_idx = call.args["padding_idx"].as_u64().map(|row| row as usize);
            layer.forward(x.traced())
        }
        "conv2d" => {
            let windows = window(size(2)).dilation(call.size("dilation")).square();
            let (channels, groups) = ((call.dims(0)[1], size(0)), call.size("groups"));
            let mut layer: Convolution<usize, usize, _, E, Dev, Vector<E>> =
                Convolution::with_windows(&dev, channels, windows, groups).expect("it fits");
            (layer.weight, layer.bias) = (call.parameter(1), call.parameter(2));
            layer.forward(x)
        }
        "max_pool2d" => MaxPool::new(window(call.size("kernel_size")).square()).forward(x),
        "avg_pool2d" => AvgPool::new(window(call.size("kernel_size")).square()).forward(x),
        "layer_norm" => {
            let mut layer = RowNorm::<usize, true, E, Dev>::new(&dev, size(0)).expect("it fits");
            (layer.weight, layer.bias) = (call.parameter(1), call.parameter(2));
            layer.eps = call.number("eps");
            layer.forward(x)
        }
        "rms_norm" => {
            let mut layer =
                RowNorm::<usize, false, E, Dev, NoBias>::new(&dev, size(0)).expect("it fits");
            (layer.weight, layer.eps) = (call.parameter(1), call.number("eps"));
            layer.forward(x)
        }
        "group_norm" => {
            let sizes = (call.size("groups"), size(0));
            let mut layer = GroupedNorm::<usize, usize, E, Dev>::new(&dev, sizes).expect("it fits");
            (layer.weight, layer.bias) = (call.parameter(1), call.parameter(2));
            layer.eps = call.number("eps");
            layer.forward(x)
        }
        "batch_norm" => {
            let mut layer = resumed(call, 3).expect("it fits");
            (layer.weight, layer.bias) = (call.parameter(1), call.parameter(2));
            layer.eps = call.number("eps");
            if call.flag("training") { layer.forward_mut(x) } else { layer.forward(x) }
        }
        "batch_norm_running" => {
            let mut layer = resumed(call, 1).expect("it fits");
            layer.momentum = call.number("momentum");
            _ = layer.forward_mut(x);
            [layer.running_mean, layer.running_var].stack::<0>().cast::<E>().into()
        }
        "prelu" => {
            let mut layer: PReLU<3, E, Dev> = dev.build();
            layer.weight = call.parameter(1);
            layer.forward(x)
        }
        "rotary" => {
            let mut layer = Rotary::new(call.number("base")).at(call.size("offset"));
            layer.interleaved = call.flag("interleaved");
            layer.forward(x)
        }
        _ => return None,
    })
}
