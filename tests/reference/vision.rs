//! The cases for convolution, pooling, resizing, PReLU and the losses.

use super::Call;
use crate::erased::{Any, Dyn1, Dyn2, Dyn3, Dyn4};
use shapegrad::prelude::*;

/// The result of `call`, if its op is one of these.
pub fn apply<E: Float>(call: &Call<E>) -> Option<Any> {
    [images, element_losses, class_losses].iter().find_map(|family| family(call))
}

fn images<E: Float>(call: &Call<E>) -> Option<Any> {
    let x = || call.get::<Dyn4>(0);
    let window =
        |kernel| Window::new(kernel).stride(call.size("stride")).padding(call.size("padding"));
    let pool = || window(call.size("kernel_size")).square();
    let side = |axis: usize| window(call.dims(1)[axis]).dilation(call.size("dilation"));
    let size = |name| Dyn2::from_dims(&call.sizes(name));
    let (bias, groups) = (|| call.get::<Dyn1>(2), || call.size("groups"));
    Some(match call.op {
        "prelu" => call.get::<Dyn3>(0).prelu(call.get::<Dyn1>(1)).into(),
        "conv1d" => call
            .get::<Dyn3>(0)
            .conv(call.get::<Dyn3>(1), Some(&bias()), (side(2),), groups())
            .into(),
        "conv2d" => {
            x().conv(call.get::<Dyn4>(1), Some(&bias()), (side(2), side(3)), groups()).into()
        }
        "conv_transpose2d" => {
            let (weight, extra) = (call.get::<Dyn4>(1), call.size("output_padding"));
            x().conv_transpose(weight, Some(&bias()), (side(2), side(3)), (extra, extra), groups())
                .into()
        }
        "max_pool2d" => x().max_pool(pool()).into(),
        "avg_pool2d" => x().avg_pool(pool()).into(),
        "adaptive_avg_pool2d" => x().adaptive_avg_pool(size("output_size")).into(),
        "upsample2d" => match call.args["mode"].as_str()? {
            "nearest" => x().upsample(size("size"), Nearest).into(),
            "bilinear" => x().upsample(size("size"), Bilinear).into(),
            _ => return None,
        },
        _ => return None,
    })
}

pub fn reduction<'a, E: Float>(call: &'a Call<E>) -> &'a str {
    call.args["reduction"].as_str().unwrap_or("mean")
}

pub fn element_loss<E: Float>(call: &Call<E>) -> Option<ElementLoss> {
    Some(match call.op {
        "mse_loss" => ElementLoss::Squared,
        "l1_loss" => ElementLoss::Absolute,
        "huber_loss" => ElementLoss::Huber(call.number("delta")),
        "smooth_l1_loss" => ElementLoss::SmoothL1(call.number("beta")),
        "bce_with_logits" => ElementLoss::BceWithLogits,
        "kl_div" => ElementLoss::KlDiv,
        _ => return None,
    })
}

fn element_losses<E: Float>(call: &Call<E>) -> Option<Any> {
    let loss = element_loss(call)?;
    let (x, y) = (call.get::<Dyn2>(0), call.get::<Dyn2>(1));
    Some(match (reduction(call), loss) {
        ("none", _) => loss.each(x, y).into(),
        ("sum", _) => loss.sum(x, y).into(),
        ("mean", ElementLoss::Squared) => mse_loss(x, y).into(),
        ("mean", ElementLoss::Absolute) => l1_loss(x, y).into(),
        ("mean", ElementLoss::Huber(delta)) => huber_loss(x, y, delta).into(),
        ("mean", ElementLoss::SmoothL1(beta)) => smooth_l1_loss(x, y, beta).into(),
        ("mean", ElementLoss::BceWithLogits) => bce_with_logits(x, y).into(),
        ("batchmean", ElementLoss::KlDiv) => kl_div(x, y).into(),
        _ => return None,
    })
}

pub fn cross_entropy_options<E: Float>(call: &Call<E>) -> CrossEntropy {
    let setting = |name: &str, default| call.args[name].as_f64().unwrap_or(default);
    let mut loss = CrossEntropy::new()
        .temperature(setting("temperature", 1.0))
        .smoothing(setting("label_smoothing", 0.0));
    if let Some(label) = call.args["ignore_index"].as_i64() {
        loss = loss.ignore(label);
    }
    if call.count() == 3 {
        loss = loss.class_weights(&call.constant::<Dyn1, f64>(2).to_vec());
    }
    loss
}

fn class_losses<E: Float>(call: &Call<E>) -> Option<Any> {
    let (x, labels) = (|| call.get::<Dyn2>(0), || call.constant::<Dyn1, i64>(1));
    match call.op {
        "nll_loss" => return Some(nll_loss(x(), labels()).into()),
        "cross_entropy" => {}
        _ => return None,
    }
    let loss = cross_entropy_options(call);
    Some(match (reduction(call), call.dtype(1).is_float()) {
        ("mean", true) => loss.mean(x(), call.get::<Dyn2>(1)).into(),
        ("mean", false) => loss.mean(x(), labels()).into(),
        ("none", false) => loss.each(x(), labels()).into(),
        _ => return None,
    })
}
