//! Attention's bias, scale and dropout, and an embedding's padding.

use super::*;

fn options<'a>() -> AttentionOptions<'a> {
    AttentionOptions::default()
}

#[test]
fn a_bias_reaches_a_block_and_covers_its_cached_keys() {
    let dev = Cpu::default();
    let (block, x): (TransformerEncoderLayer<8, 2, 12, Gelu, f64>, _) =
        (dev.build(), steps::<8>(&dev, 2, 4));
    let bias = dev.sample_normal::<Rank3<2, 4, 4>, f64>().trainable();
    let whole = block.forward((x.trace(), options().causal().bias(&bias).scale(0.7)));
    let plain = block.forward((x.clone(), options().causal().scale(0.7)));
    assert_ne!(whole.to_vec(), plain.to_vec());

    let mut cache = KeyValueCache::default();
    let tokens = (0..4).map(|time| {
        let row = bias.trace().slice::<1>(time..=time).slice::<2>(..=time);
        let token = x.trace().slice::<1>(time..=time);
        block.forward((token, options().bias(&row).scale(0.7).cache(&mut cache)))
    });
    let tokens = tokens.collect::<Vec<_>>().concat::<1>();
    assert_same(&tokens.to_vec(), &whole.to_vec());
    let [a, b] = [tokens, whole].map(|y| y.sin().sum().backward().get(&bias));
    assert_same(&a.to_vec(), &b.to_vec());
    assert!(a.abs().max().item() > 1e-3);
}

#[test]
fn a_bias_keeps_its_own_precision() {
    let dev = Cpu::default();
    let key: Tensor<Rank4<1, 1, 2, 1>, bf16> = dev.zeros();
    let value = dev.tensor([[[[0.0f32], [1.0]]]]).cast::<bf16>();
    // In `bf16` these two are the same number.
    let bias = dev.tensor([1000.0f32, 1001.0]).trainable();
    let y = attention_with(key.trace(), key, value, options().bias(&bias));
    assert_close(&y.to_vec(), &[0.731; 2], 4e-3);
    assert_close(&y.sum().backward().get(&bias).to_vec(), &[-0.39322, 0.39322], 1e-4);
}

#[test]
fn bad_options_are_errors_that_leave_the_cache_alone() -> Result<(), Error> {
    let dev = Cpu::default();
    let (layer, x): (MultiHeadAttention<8, 2, f64>, _) = (dev.build(), steps::<8>(&dev, 2, 3));
    let mut cache = KeyValueCache::default();
    let mut fails = |words, options: AttentionOptions<'static>| {
        assert_fails(&[words], layer.try_forward((x.clone(), options.cache(&mut cache))));
    };
    let bias = dev.zeros_shaped::<_, f64>((1, 3))?;
    fails("[1, 3] does not fit scores of [2, 2, 3, 3]", options().bias(&bias));
    let deep = dev.zeros::<(One, One, One, One, Const<3>), f64>();
    fails("[2, 2, 3, 3] and [1, 1, 1, 1, 3]", options().bias(&deep));
    let bias = dev.zeros::<Rank1<3>, f64>().trainable();
    fails("the bias is traced and the input is not", options().bias(&bias.trace()));
    fails("the scale NaN", options().scale(f64::NAN));
    let mut dropout: Dropout = dev.build();
    dropout.rate = 1.5;
    fails("the rate 1.5", dropout.training(|dropout| options().dropout(dropout)));

    let off_the_tape = options().bias(&bias.exp()).cache(&mut cache);
    assert_fails(&["the bias", "off the tape"], layer.try_forward((x.trace(), off_the_tape)));
    assert!(cache.is_empty());
    Ok(())
}

const SIDE: usize = 256;

/// Each head's dropped weights, as multiples of the weight without dropout.
fn factors(dropout: &Dropout, dev: &Cpu) -> Tensor<Rank3<2, SIDE, SIDE>> {
    let zeros: Tensor<Rank4<1, 2, SIDE, SIDE>> = dev.zeros();
    let identity = zeros.ones_like().tril(0).triu(0) * SIDE as f64;
    attention_with(zeros.clone(), zeros, identity, options().dropout(dropout)).squeeze::<0>()
}

#[test]
fn weights_are_dropped_independently_at_the_rate() -> Result<(), Error> {
    let dev = Cpu::seeded(2);
    let mut dropout: Dropout = Dropout::new(&dev, 0.2)?;
    assert_eq!(factors(&dropout, &dev).to_vec(), [1.0; 2 * SIDE * SIDE]);
    let [first, second] = [(); 2].map(|()| dropout.training(|dropout| factors(dropout, &dev)));
    assert!(first.to_vec().iter().all(|&factor| factor == 0.0 || factor == 1.25));

    // These have mean 0 and variance 1. So has a sum of `n` independent ones, over `√n`.
    let masks = ([first, second].concat::<0>() - 1.0) * 2.0;
    assert!((masks.clone().sum().item() / (2 * SIDE) as f32).abs() < 4.0);
    let flat = masks.clone().reshape::<Rank2<4, { SIDE * SIDE }>>();
    let between_heads = flat.clone().matmul(flat.transpose::<0, 1>()).triu(1) / SIDE as f64;
    assert!(between_heads.abs().max().item() < 4.0);
    for lines in [masks.clone(), masks.transpose::<1, 2>()] {
        let pairs = lines.clone().matmul(lines.transpose::<1, 2>()).triu(1) / (SIDE as f64).sqrt();
        let variance = pairs.clone().square().sum().item() / (2 * SIDE * (SIDE - 1)) as f32;
        assert!((variance - 1.0).abs() < 0.03, "{variance}");
        assert!(pairs.abs().max().item() < 6.0);
    }

    dropout.rate = 1.0;
    assert_eq!(dropout.training(|dropout| factors(dropout, &dev)).abs().max().item(), 0.0);
    Ok(())
}

#[test]
fn a_compiled_step_drops_afresh_and_as_a_plain_one_does() -> Result<(), Error> {
    type Model = (MultiHeadAttention<8, 2>, Tensor<Rank3<2, 9, 9>>);
    let make = || {
        let mut model: Model = Cpu::seeded(5).build();
        model.0.dropout.rate = 0.5;
        model
    };
    let step = |(layer, bias): &mut Model, x: Tensor<Rank3<3, 9, 8>>| {
        let y = layer.forward_mut((x.traced(), options().bias(bias)));
        Ok(y.square().sum().backward().get(&*bias))
    };
    let (mut plain, mut compiled) = (make(), compile(make(), step));
    let (x, mut seen) = (Cpu::seeded(6).sample_normal(), Vec::new());
    for _ in 0..6 {
        let gradient = compiled.run(Tensor::clone(&x))?.to_vec();
        assert_eq!(gradient, step(&mut plain, x.clone())?.to_vec());
        assert!(!seen.contains(&gradient));
        seen.push(gradient);
    }
    Ok(())
}

#[test]
fn the_padding_row_learns_nothing_from_ids_or_weights() -> Result<(), Error> {
    let dev = Cpu::default();
    let mut table = dev.build::<Embedding<3, 1>>().with_padding_idx(1)?;
    assert_eq!(table.weight.clone().eq(0.0).to_vec(), [false, true, false]);
    let rows = table.forward(dev.tensor([1u8, 2, 2, 1, 0]).traced());
    assert_eq!(rows.sum().backward().get(&table.weight).to_vec(), [1.0, 0.0, 2.0]);
    let mixed = table.forward(Value::from(dev.tensor([0.25f32, 0.5, 0.75]).traced()));
    let mixed: Tensor<Rank1<1>, f32, Cpu, OwnedTape> = mixed.try_into()?;
    assert_eq!(mixed.sum().backward().get(&table.weight).to_vec(), [0.25, 0.0, 0.75]);

    table.padding_idx = Some(3);
    assert_fails(&["padding_idx 3", "3 rows"], table.try_forward(dev.tensor([0i64])));
    assert_fails(&["padding_idx 4", "3 rows"], table.with_padding_idx(4));
    Ok(())
}

#[test]
fn heads_are_split_by_a_run_time_count() {
    let x = steps::<6>(&Cpu::default(), 2, 3);
    let heads = x.clone().split_heads_shaped(2);
    assert_eq!(heads.dims(), [2, 2, 3, 3]);
    assert_eq!(heads.to_vec(), x.clone().split_heads::<2>().to_vec());
    assert_eq!(heads.merge_heads().to_vec(), x.to_vec());
    assert_panics(&["size 6", "4 parts"], || x.clone().split_heads_shaped(4));
    assert_panics(&["size 6", "0 parts"], || x.clone().split_heads_shaped(0));

    // The width of a head can be calculated with.
    let heads = x.split_heads::<2>();
    let _: Tensor<(_, _, _, Const<6>), f64> = heads.clone().concat::<3>(heads);
}
