//! The cases for norms, embeddings, attention and recurrent layers.

use super::Call;
use crate::erased::{Any, Dyn2, Dyn3, Dyn4};
use crate::{Dev, device};
use shapegrad::{nn::RecurrentCell, prelude::*};

/// The result of `call`, if its op is one of these.
pub fn apply<E: Float>(call: &Call<E>) -> Option<Any> {
    let result = match call.op {
        "layer_norm" => layer_norm(call),
        "rms_norm" => rms_norm(call),
        "group_norm" => group_norm(call),
        "batch_norm" => batch_norm(call),
        "batch_norm_running" => running_statistics(call),
        "embedding" => embedding(call, None),
        "padded_embedding" => embedding(call, Some(call.size("padding_idx"))),
        "attention_with" => Ok(attend_with(call)),
        "attention" => Ok(attend(call)),
        "rotary" => rotary(call),
        "lstm" => recurrent::<LstmCell, E>(call),
        "gru" => recurrent::<GruCell, E>(call),
        _ => return None,
    };
    Some(result.unwrap())
}

fn layer_norm<E: Float>(call: &Call<E>) -> Result<Any, Error> {
    let mut norm: RowNorm<usize, true, E, Dev> = RowNorm::new(&device(), call.dims(1)[0])?;
    (norm.weight, norm.bias) = (call.parameter(1), call.parameter(2));
    norm.eps = call.number("eps");
    norm.try_forward(call.get::<Dyn3>(0)).map(Any::from)
}

fn rms_norm<E: Float>(call: &Call<E>) -> Result<Any, Error> {
    let mut norm: RowNorm<usize, false, E, Dev, NoBias> = RowNorm::new(&device(), call.dims(1)[0])?;
    (norm.weight, norm.eps) = (call.parameter(1), call.number("eps"));
    norm.try_forward(call.get::<Dyn3>(0)).map(Any::from)
}

fn group_norm<E: Float>(call: &Call<E>) -> Result<Any, Error> {
    let mut norm = GroupedNorm::new(&device(), (call.size("groups"), call.dims(1)[0]))?;
    (norm.weight, norm.bias) = (call.parameter(1), call.parameter(2));
    norm.eps = call.number("eps");
    norm.try_forward(call.get::<Dyn4>(0)).map(Any::from)
}

/// A batch norm whose running statistics are inputs `mean` and `mean + 1`.
pub fn resumed<E: Float>(
    call: &Call<E>,
    mean: usize,
) -> Result<BatchNorm<usize, 1, E, Dev>, Error> {
    let mut norm = BatchNorm::new(&device(), call.dims(mean)[0])?;
    (norm.running_mean, norm.running_var) = (call.constant(mean), call.constant(mean + 1));
    Ok(norm)
}

fn normalize<E: Float>(norm: &BatchNorm<usize, 1, E, Dev>, call: &Call<E>) -> Any {
    match call.dims(0).len() {
        2 => norm.forward(call.get::<Dyn2>(0)).into(),
        _ => norm.forward(call.get::<Dyn4>(0)).into(),
    }
}

fn batch_norm<E: Float>(call: &Call<E>) -> Result<Any, Error> {
    let mut norm = resumed(call, 3)?;
    (norm.weight, norm.bias) = (call.parameter(1), call.parameter(2));
    norm.eps = call.number("eps");
    Ok(match call.flag("training") {
        true => norm.training(|norm| normalize(norm, call)),
        false => normalize(&norm, call),
    })
}

fn running_statistics<E: Float>(call: &Call<E>) -> Result<Any, Error> {
    let mut norm = resumed(call, 1)?;
    norm.momentum = call.number("momentum");
    norm.training(|norm| normalize(norm, call));
    Ok([norm.running_mean, norm.running_var].stack::<0>().cast::<E>().into())
}

fn embedding<E: Float>(call: &Call<E>, padding_idx: Option<usize>) -> Result<Any, Error> {
    let mut table = Lookup::new(&device(), (0, 0))?;
    table.weight = call.parameter::<Dyn2>(1);
    table.padding_idx = padding_idx;
    table.try_forward(call.constant::<Dyn2, i64>(0).traced()).map(Any::from)
}

fn attend<E: Float>(call: &Call<E>) -> Any {
    let [query, key, value] = [0, 1, 2].map(|n| call.get::<Dyn4>(n));
    Any::from(match (call.flag("causal"), call.count()) {
        (true, _) => causal_attention(query, key, value),
        (false, 3) => attention(query, key, value),
        (false, _) => masked_attention(query, key, value, &call.constant::<Dyn2, bool>(3)),
    })
}

pub fn attention_options<E: Float>(call: &Call<E>) -> AttentionOptions<'static> {
    let options = AttentionOptions::default().scale(call.number("scale"));
    let options = if call.flag("causal") { options.causal() } else { options };
    match call.dims(3) {
        [_, _] => options.bias(&call.get::<Dyn2>(3)),
        [_, _, _] => options.bias(&call.get::<Dyn3>(3)),
        [_, 1, 1, _] => options.bias(&call.get::<(usize, One, One, usize)>(3)),
        _ => options.bias(&call.get::<Dyn4>(3)),
    }
}

fn attend_with<E: Float>(call: &Call<E>) -> Any {
    let [query, key, value] = [0, 1, 2].map(|n| call.get::<Dyn4>(n));
    attention_with(query, key, value, attention_options(call)).into()
}

fn rotary<E: Float>(call: &Call<E>) -> Result<Any, Error> {
    let mut rotary = Rotary::new(call.number("base")).at(call.size("offset"));
    rotary.interleaved = call.flag("interleaved");
    rotary.try_forward(call.get::<Dyn4>(0)).map(Any::from)
}

fn recurrent<K: RecurrentCell, E: Float>(call: &Call<E>) -> Result<Any, Error> {
    let sizes = (call.dims(1)[1], call.dims(2)[1]);
    let mut layer: Recurrent<K, usize, usize, E, Dev> = Recurrent::new(&device(), sizes)?;
    (layer.weight_ih, layer.weight_hh) = (call.parameter(1), call.parameter(2));
    (layer.bias_ih, layer.bias_hh) = (call.parameter(3), call.parameter(4));
    layer.try_forward(call.get::<Dyn3>(0)).map(Any::from)
}
