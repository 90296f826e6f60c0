//! The rows for norms, embeddings, attention and recurrent layers.

use super::table::{Input, Table, index, mask, real};
use crate::erased::{Any, Dyn2, Dyn3, Dyn4, Given};
use crate::{Dev, device};
use shapegrad::{nn::Bias, prelude::*};

/// Some layouts make a row constant. The default epsilon would then magnify rounding 300 times.
pub const EPSILON: f64 = 0.1;

pub fn rows<E: Float>(table: &mut Table<E>) {
    norms(table);
    attention_functions(table);
    attention_layers(table);
    recurrent(table);

    let inputs = |n| vec![index(4, &[2, n]), real(&[4, n])];
    table.op("embedding", inputs, |given| {
        let mut table = Lookup::new(&device(), (0, 0)).unwrap();
        table.weight = given.parameter::<Dyn2>(1);
        table.forward(given.constant::<Dyn2, i64>(0).traced()).into()
    });
    let logits = |n| vec![real(&[n, 5])];
    table.op("keep_top_k", logits, |given| given.get::<Dyn2>(0).keep_top_k::<1>(3).exp().into());
    table.op("keep_top_p", logits, |given| given.get::<Dyn2>(0).keep_top_p::<1>(0.7).exp().into());
    let inputs = |n| vec![real(&[2, 3, 2 * n])];
    table.op("split_heads_shaped", inputs, |given| {
        given.get::<Dyn3>(0).split_heads_shaped(2).into()
    });
    table
        .op("rotary", inputs, |given| Rotary::default().at(5).forward(given.get::<Dyn3>(0)).into());
    table.op("rotary, interleaved", inputs, |given| {
        let mut rotary = Rotary::new(50.0);
        rotary.interleaved = true;
        rotary.forward(given.get::<Dyn3>(0)).into()
    });
}

/// A norm along the last axis of input 0, whose weight is input 1.
fn row_norm<const CENTRE: bool, E: Float, B: Bias<usize, E, Dev>>(
    given: &Given<E>,
    bias: B,
) -> Any {
    let mut norm: RowNorm<usize, CENTRE, E, Dev, B> = RowNorm::new(&device(), 0).unwrap();
    (norm.weight, norm.bias, norm.eps) = (given.parameter(1), bias, EPSILON);
    norm.forward(given.get::<Dyn3>(0)).into()
}

/// Inputs 1 and 2 are its weight and bias.
fn batch_norm<const AXIS: isize, E: Float>(given: &Given<E>) -> BatchNorm<usize, AXIS, E, Dev> {
    let mut norm = BatchNorm::new(&device(), given.dims(1)[0]).unwrap();
    (norm.weight, norm.bias, norm.eps) = (given.parameter(1), given.parameter(2), EPSILON);
    norm.running_mean = &norm.running_mean + 0.5;
    norm
}

fn norms<E: Float>(table: &mut Table<E>) {
    let rows = |n| vec![real(&[2, 3, n]), real(&[n]), real(&[n])];
    table.op("layer_norm", rows, |given| {
        row_norm::<true, E, _>(given, given.parameter::<(usize,)>(2))
    });
    let rows = |n| vec![real(&[2, 3, n]), real(&[n])];
    table.op("layer_norm, no bias", rows, |given| row_norm::<true, E, _>(given, NoBias));
    table.op("rms_norm", rows, |given| row_norm::<false, E, _>(given, NoBias));

    let wide = |n| vec![real(&[2, 4, 2, n]), real(&[4]), real(&[4])];
    table.op("group_norm", wide, |given| {
        let mut norm = GroupedNorm::new(&device(), (2, 4)).unwrap();
        (norm.weight, norm.bias, norm.eps) = (given.parameter(1), given.parameter(2), EPSILON);
        norm.forward(given.get::<Dyn4>(0)).into()
    });
    let deep = |n| vec![real(&[2, n, 2, 2]), real(&[n]), real(&[n])];
    let train =
        |given: &Given<E>| batch_norm::<-3, E>(given).forward_mut(given.get::<Dyn4>(0)).into();
    table.op("batch_norm, by width", wide, train);
    table.op("batch_norm, by channels", deep, train);
    table.op("batch_norm, evaluated", deep, |given| {
        batch_norm::<-3, E>(given).forward(given.get::<Dyn4>(0)).into()
    });
    let matrix = |n| vec![real(&[4, n]), real(&[n]), real(&[n])];
    table.op("batch_norm of a matrix", matrix, |given| {
        batch_norm::<1, E>(given).forward_mut(given.get::<Dyn2>(0)).into()
    });
}

/// Queries, keys and values, from the queries' and the keys' shapes.
fn heads(query: [usize; 4], key: [usize; 4]) -> Vec<Input> {
    vec![real(&query), real(&key), real(&key)]
}

fn with_options<E: Float>(given: &Given<E>, options: AttentionOptions) -> Any {
    let [query, key, value] = [0, 1, 2].map(|n| given.get::<Dyn4>(n));
    attention_with(query, key, value, options).into()
}

fn attention_functions<E: Float>(table: &mut Table<E>) {
    let plain = |given: &Given<E>| {
        let [query, key, value] = [0, 1, 2].map(|n| given.get::<Dyn4>(n));
        attention(query, key, value).into()
    };
    let causal = |given: &Given<E>| {
        let [query, key, value] = [0, 1, 2].map(|n| given.get::<Dyn4>(n));
        causal_attention(query, key, value).into()
    };
    table.op("attention, by depth", |n| heads([2, 2, 2, n], [2, 2, 2, n]), plain);
    table.op("attention, grouped", |n| heads([1, 4, 2, 2], [1, 2, n, 2]), plain);
    table.op("attention, causal", |n| heads([1, 2, n, 3], [1, 2, n, 3]), causal);
    table.op("attention, causal with a past", |n| heads([1, 2, 2, 3], [1, 1, n, 3]), causal);
    table.op("attention, causal with few keys", |n| heads([1, 2, n, 3], [1, 1, 2, 3]), causal);
    let inputs = |n| [heads([2, 2, 4, 2], [2, 1, n, 2]), vec![mask(&[2, 1, 4, n])]].concat();
    table.op("attention, masked", inputs, |given| {
        let [query, key, value] = [0, 1, 2].map(|n| given.get::<Dyn4>(n));
        masked_attention(query, key, value, &given.constant::<(usize, One, usize, usize), _>(3))
            .into()
    });
    let inputs = |n| [heads([2, 2, 3, 2], [2, 1, n, 2]), vec![real(&[2, 3, n])]].concat();
    table.op("attention, with a bias for each head", inputs, |given| {
        with_options(
            given,
            AttentionOptions::default().bias(&given.get::<Dyn3>(3)).scale(0.4).causal(),
        )
    });
    let inputs = |n| {
        [heads([2, 2, n, 2], [2, 2, 3, 2]), vec![real(&[2, 1, 1, 3]), mask(&[2, 1, 1, 3])]].concat()
    };
    table.op("attention, with a bias that hides keys", inputs, |given| {
        type ByKey = (usize, One, One, usize);
        let hidden = given.constant::<ByKey, bool>(4);
        let bias = given.get::<ByKey>(3).mask_fill(&hidden, f64::NEG_INFINITY.to::<E>());
        with_options(given, AttentionOptions::default().bias(&bias))
    });
    let inputs = |n| [heads([2, 2, 3, 2], [2, 2, n, 2]), vec![real(&[3, 1])]].concat();
    table.op("attention, with dropout and a bias for each query", inputs, |given| {
        // Each call draws the same mask.
        let mut dropout = Dropout::<0>::new(&device(), 0.25).unwrap();
        let options = dropout.training(|dropout| AttentionOptions::default().dropout(dropout));
        // Such a bias cancels in the softmax. Without a second use, its derivatives are only rounding.
        let bias = given.get::<(usize, One)>(3);
        let [query, key, value] = [0, 1, 2].map(|n| given.get::<Dyn4>(n));
        (attention_with(query, key, value, options.bias(&bias)) * bias).into()
    });
    let inputs = |n| vec![real(&[2, 1, n, 2]), index(2, &[3]), real(&[3, 1, 1, 2])];
    table.op("attention's cache, reordered", inputs, |given| {
        let mut cache = KeyValueCache::default();
        let _ = cache.append(given.get::<Dyn4>(0), given.get(0).square()).unwrap();
        cache.reorder(&given.constant::<(usize,), i64>(1)).unwrap();
        let (keys, values) = cache.append(given.get::<Dyn4>(2), given.get(2)).unwrap();
        (keys * values).into()
    });
    let inputs = |n| vec![real(&[1, 2, n, 2]), real(&[1, 2, 1, 2])];
    table.op("attention's cache", inputs, |given| {
        let mut cache = KeyValueCache::default();
        let mut append = |n| cache.append(given.get::<Dyn4>(n), given.get(n).square()).unwrap();
        let [_, _, (keys, values)] = [0, 1, 1].map(&mut append);
        (keys * values).into()
    });
}

fn attention_layers<E: Float>(table: &mut Table<E>) {
    let padded = |n| vec![real(&[2, n, 4]), mask(&[2, n])];
    let build = |dev: &Dev| dev.build::<GroupedQueryAttention<4, 2, 1, E, Dev>>();
    table.layer("multi-head attention, padded", padded, build, |layer, given| {
        let options = AttentionOptions::default().padding(&given.constant::<Dyn2, _>(1));
        layer.causal = true;
        layer.forward_mut((given.get::<Dyn3>(0), options)).into()
    });

    let pair = |n| vec![real(&[1, 2, 4]), real(&[1, n, 4])];
    let build = |dev: &Dev| dev.build::<MultiHeadAttentionNoBias<4, 2, E, Dev>>();
    table.layer("multi-head attention to a memory", pair, build, |layer, given| {
        layer.forward_mut((given.get::<Dyn3>(0), given.get::<Dyn3>(1))).into()
    });

    let build = |dev: &Dev| {
        let mut block: TransformerEncoderLayer<4, 2, 3, Gelu, E, Dev> = dev.build();
        [block.norm1.eps, block.norm2.eps] = [EPSILON; 2];
        block.norm_first = true;
        block
    };
    table.layer(
        "transformer encoder",
        |n| vec![real(&[1, n, 4])],
        build,
        |block, given| {
            // Each call draws the same masks.
            let dev = device();
            block.self_attn.dropout = Dropout::new(&dev, 0.25).unwrap();
            [block.feed_forward.dropout, block.dropout] = dev.build();
            block.forward_mut(given.get::<Dyn3>(0)).into()
        },
    );

    let build = |dev: &Dev| dev.build::<TransformerDecoderLayer<4, 2, 3, Tanh, E, Dev>>();
    table.layer("transformer decoder", pair, build, |block, given| {
        [block.norm1.eps, block.norm2.eps, block.norm3.eps] = [EPSILON; 3];
        block.forward((given.get::<Dyn3>(0), given.get::<Dyn3>(1))).into()
    });
}

fn recurrent<E: Float>(table: &mut Table<E>) {
    let inputs = |n| vec![real(&[2, n, 2]), real(&[2, 3]), real(&[2, 3])];
    table.layer(
        "lstm",
        inputs,
        |dev| dev.build::<Lstm<2, 3, E, Dev>>(),
        |lstm, given| {
            let state = (given.get(1), given.get(2));
            let (y, (_, cell)) = lstm.forward((given.get::<Dyn3>(0), Some(state)));
            vec![y.flatten::<0>(), cell.flatten::<0>()].concat::<0>().into()
        },
    );

    let inputs = |n| vec![real(&[n, 3, 2])];
    table.layer(
        "gru, padded and reversed",
        inputs,
        |dev| dev.build::<Gru<2, 3, E, Dev>>(),
        |gru, given| {
            let lengths: Vec<usize> = (0..given.dims(0)[0]).map(|row| 3 - row % 4).collect();
            gru.reverse = true;
            let (y, hidden) = gru.forward((given.get::<Dyn3>(0), None, lengths));
            vec![y.flatten::<0>(), hidden.flatten::<0>()].concat::<0>().into()
        },
    );
}
