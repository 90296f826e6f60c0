//! Masks, caches and dropout in attention and the transformer blocks, and what feeds them.

use super::*;

fn cached(cache: &mut KeyValueCache) -> AttentionOptions<'_> {
    AttentionOptions::default().cache(cache)
}

fn causal_layer(dev: &Cpu) -> GroupedQueryAttention<8, 4, 2, f64> {
    let mut layer: GroupedQueryAttention<8, 4, 2, f64> = dev.build();
    layer.causal = true;
    layer
}

/// A prompt, single tokens past several doublings of the cache, and then a few at once.
const PIECES: [std::ops::Range<usize>; 8] = [0..3, 3..4, 4..5, 5..6, 6..7, 7..8, 8..9, 9..12];

#[test]
fn a_cache_changes_neither_values_nor_gradients() {
    let dev = Cpu::default();
    let (layer, x) = (causal_layer(&dev), steps::<8>(&dev, 2, 12));
    let whole = layer.forward(x.trace());

    let mut cache = KeyValueCache::default();
    let plain =
        PIECES.map(|piece| layer.forward((x.clone().slice::<1>(piece), cached(&mut cache))));
    assert_same(&plain.to_vec().concat::<1>().to_vec(), &whole.to_vec());

    cache.clear();
    let traced =
        PIECES.map(|piece| layer.forward((x.trace().slice::<1>(piece), cached(&mut cache))));
    let [a, b] = [traced.to_vec().concat::<1>(), whole].map(|y| y.square().sum().backward());
    assert_same(&a.get(&x).to_vec(), &b.get(&x).to_vec());
    assert_same(&a.get(&layer.in_proj_weight).to_vec(), &b.get(&layer.in_proj_weight).to_vec());
}

#[test]
fn appending_never_changes_a_clone_or_an_earlier_result() {
    let dev = Cpu::default();
    let append = |cache: &mut KeyValueCache, value: f32| {
        let token: Tensor<Rank4<1, 1, 1, 1>> = dev.full(value);
        cache.append(token.clone(), token).unwrap().0
    };
    let mut cache = KeyValueCache::default();
    let held = [1.0, 2.0, 3.0].map(|value| append(&mut cache, value));
    let mut fork = cache.clone();
    assert_eq!(append(&mut fork, 5.0).to_vec(), [1.0, 2.0, 3.0, 5.0]);
    cache.truncate(1);
    assert_eq!(append(&mut cache, 7.0).to_vec(), [1.0, 7.0]);
    assert_eq!(append(&mut fork, 6.0).to_vec(), [1.0, 2.0, 3.0, 5.0, 6.0]);
    assert_eq!(held[2].to_vec(), [1.0, 2.0, 3.0]);

    let wide: Tensor<Rank4<1, 1, 1, 2>> = dev.zeros();
    assert_fails(&["[1, 1, 2, 1] and [1, 1, 1, 2]"], cache.append(wide.clone(), wide));
    assert_eq!(cache.len(), 2);
}

#[test]
fn an_untraced_past_is_not_a_silent_constant() {
    let dev = Cpu::default();
    let (layer, x, mut cache) = (causal_layer(&dev), steps::<8>(&dev, 1, 2), Default::default());
    let _ = layer.forward((x.clone(), cached(&mut cache)));
    assert_fails(&["off the tape"], layer.try_forward((x.trace(), cached(&mut cache))));
    cache.detach();
    let _ = layer.forward((x.trace(), cached(&mut cache))).sum().backward();
    let _ = layer.forward((x, cached(&mut cache)));
    assert_eq!(cache.len(), 6);
}

#[test]
fn masks_hide_keys() {
    let dev = Cpu::default();
    let (mut layer, x) = (causal_layer(&dev), steps::<8>(&dev, 2, 3));
    let causal = layer.forward(x.clone());

    // Left padding gives the first query of row 1 nothing to see.
    let padding = dev.tensor([[false; 3], [true, false, false]]);
    let options = || AttentionOptions::default().padding(&padding);
    let padded = layer.forward((x.trace(), options()));
    let alone = layer.forward(x.clone().slice::<0>(1..).slice::<1>(1..));
    let expected = [&causal.to_vec()[..24], &[0.0; 8], &alone.to_vec()].concat();
    assert_same(&padded.to_vec(), &expected);
    assert_same(&padded.sum().backward().get(&x).to_vec()[24..32], &[0.0; 8]);

    layer.causal = false;
    let lower = dev.tensor([[true, false, false], [true, true, false], [true; 3]]);
    assert_same(&layer.forward((x.clone(), options().allowed(&lower))).to_vec(), &expected);
    assert_same(&layer.forward((x.clone(), x.clone())).to_vec(), &layer.forward(x).to_vec());
}

#[test]
fn a_decoder_generates_from_two_caches() {
    let dev = Cpu::default();
    let mut block: TransformerDecoderLayer<8, 2, 12, Gelu, f64> = dev.build();
    block.self_attn.causal = true;
    let (x, memory) = (steps::<8>(&dev, 2, 12), steps::<8>(&dev, 2, 5));
    let whole = block.forward((x.clone(), memory.clone()));
    let [mut own, mut other] = [(); 2].map(|()| KeyValueCache::default());
    let pieces = PIECES.map(|piece| {
        let x = x.clone().slice::<1>(piece);
        block.forward((x, memory.clone(), cached(&mut own), cached(&mut other)))
    });
    assert_same(&pieces.to_vec().concat::<1>().to_vec(), &whole.to_vec());
    assert_eq!([own.len(), other.len()], [12, 5]);

    // A traced memory alone is enough to put every parameter on the tape.
    let gradients = block.forward((x, memory.trace())).square().sum().backward();
    Sgd::new(&block, Default::default()).update(&mut block, &gradients).unwrap();
}

/// It needs no `where` clause.
fn encode<const C: usize, B: Axis, L: Dim, E: Float, D: Device, T: Tape>(
    model: &(TransformerEncoderLayer<C, 2, 12, Gelu, E, D>, Gru<C, C, E, D>, RmsNorm<C, E, D>),
    x: Tensor<(B, L, Const<C>), E, D, T>,
) -> Tensor<(B, L, Const<C>), E, D, T> {
    let (y, state) = model.1.forward((model.0.forward(x), None));
    model.2.forward(model.1.forward((y, Some(state))).0)
}

#[test]
fn dropout_acts_only_in_training() -> Result<(), Error> {
    let dev = Cpu::default();
    let (mut model, x) = (dev.build(), steps::<8>(&dev, 2, 3));
    let evaluated = encode(&model, x.clone()).to_vec();
    assert_eq!(encode(&model, x.clone()).to_vec(), evaluated);
    assert_ne!(model.training(|model| encode(model, x.clone())).to_vec(), evaluated);
    model.0.set_dropout(0.0)?;
    assert_eq!(model.training(|model| encode(model, x.clone())).to_vec(), evaluated);
    model.0.self_attn.dropout.rate = 0.5;
    assert_ne!(model.training(|model| encode(model, x)).to_vec(), evaluated);
    assert_fails(&["1.5"], model.0.set_dropout(1.5));
    assert_eq!(
        paths(&model.0).join(" "),
        "self_attn.in_proj_weight self_attn.in_proj_bias self_attn.out_proj.weight \
         self_attn.out_proj.bias linear1.weight linear1.bias linear2.weight linear2.bias \
         norm1.weight norm1.bias norm2.weight norm2.bias"
    );
    Ok(())
}

#[test]
fn rotary_keeps_the_phase_of_late_positions_whatever_came_before() {
    let (dev, mut rotary) = (Cpu::default(), Rotary::default());
    let x = dev.tensor([[1.0f32, 1.0, 0.0, 0.0]]);
    for (offset, base) in [(0, 1e4), (255, 1e4), (256, 1e4), (256, 9.0), (1 << 30, 9.0), (3, 9.0)] {
        rotary.base = base;
        let angles = [offset as f64, offset as f64 / base.sqrt()];
        let expected = [angles.map(f64::cos), angles.map(f64::sin)].concat();
        let found = rotary.at(offset).forward(x.clone()).to_vec();
        assert!(found.iter().zip(expected).all(|(&a, b)| (f64::from(a) - b).abs() < 1e-6));
    }
}

#[test]
fn bad_sizes_are_errors_with_numbers() -> Result<(), Error> {
    let dev = Cpu::default();
    assert_fails(&["width of 10 into 4 heads"], MultiHead::<_, _>::new(&dev, (10, 4, 4)));
    assert_fails(&["4 query heads cannot share 3"], MultiHead::<_, _>::new(&dev, (12, 4, 3)));

    let (layer, x) = (causal_layer(&dev), steps::<8>(&dev, 2, 3));
    let (mut cache, padding) = (KeyValueCache::default(), dev.tensor([[false; 3]]));
    let options = cached(&mut cache).padding(&padding);
    assert_fails(&["must be [2, 3], not [1, 3]"], layer.try_forward((x.clone(), options)));
    let memory = steps::<8>(&dev, 1, 3);
    assert_fails(&["[2, 3, 8] and [1, 3, 8]"], layer.try_forward((x, memory, cached(&mut cache))));
    assert!(cache.is_empty());

    assert_fails(&["[2, 3]"], Rotary::default().try_forward(dev.zeros_shaped::<_, f32>((2, 3))?));
    Ok(())
}

#[test]
#[should_panic(expected = "[1, 1, 2, 3] and [1, 3]")]
fn a_run_time_axis_of_a_mask_does_not_stretch() {
    let dev = Cpu::default();
    let (query, key) =
        (dev.zeros::<Rank4<1, 1, 2, 4>, f32>(), dev.zeros::<Rank4<1, 1, 3, 4>, f32>());
    let _ = masked_attention(query, key.clone(), key, &dev.ones_shaped((1, 3)).unwrap());
}
