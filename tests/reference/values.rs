//! The cases again, through `Value`.

use super::Call;
use crate::erased::{Any, Dyn1, Dyn8, Traced, padded};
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
    let output =
        [elementwise, along_an_axis, others, layers].iter().find_map(|f| f(call, &inputs))?;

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
        "all" => x.all_axis(axis),
        "any" => x.any_axis(axis),
        "argmax" => x.argmax(axis),
        "argmin" => x.argmin(axis),
        "softmax" => x.softmax(axis),
        "log_softmax" => x.log_softmax(axis),
        "discounted_sum" => x.discounted_sum(axis, call.number("gamma")),
        "concat" => Value::from_iter(inputs).concat(axis),
        "stack" => Value::from_iter(inputs).stack(axis),
        "narrow" => x.slice(axis, call.size("start")..call.size("start") + call.size("len")),
        "shift" => x.shift(axis, call.integer("by"), call.number("value")),
        "gather" => x.gather(axis, &inputs[1]),
        "index_select" => x.index_select(axis, &inputs[1]),
        _ => return None,
    })
}

fn others<E: Float>(call: &Call<E>, inputs: &[Value]) -> Option<Value> {
    let (x, y) = (inputs[0].clone(), || &inputs[1]);
    let reduced = |losses: Value| match call.args["reduction"].as_str() {
        Some("none") => losses,
        Some("sum") => losses.sum(),
        _ => losses.mean(),
    };
    Some(match call.op {
        "reshape" => x.reshape(&call.sizes("shape")),
        "broadcast" => x.broadcast(&call.sizes("shape")),
        "matmul" => x.matmul(y()),
        "mse_loss" => reduced(x.squared_error(y())),
        "cross_entropy" if inputs.len() == 2 && call.args["ignore_index"].is_null() => {
            reduced(x.cross_entropy(-1, y(), call.args["temperature"].as_f64().unwrap_or(1.0)))
        }
        _ => return None,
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
        "embedding" => {
            let mut layer =
                Lookup::<usize, usize, E, Dev>::new(&dev, (size(0), size(1))).expect("it fits");
            layer.weight = call.parameter(1);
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
        "batch_norm" if call.flag("training") => {
            let mut layer = BatchNorm::<usize, 1, E, Dev>::new(&dev, size(0)).expect("it fits");
            (layer.weight, layer.bias) = (call.parameter(1), call.parameter(2));
            layer.eps = call.number("eps");
            layer.forward_mut(x)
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
