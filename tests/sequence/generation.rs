//! Beams, and narrowing the choice of the next token.

use super::*;

#[test]
fn a_reordered_cache_continues_the_chosen_sequences() -> Result<(), Error> {
    let dev = Cpu::default();
    let layer: GroupedQueryAttention<8, 4, 2, f64> = dev.build();
    let causal = || AttentionOptions::default().causal();
    let (mut cache, mut beams) = (KeyValueCache::default(), steps::<8>(&dev, 1, 3));
    let _ = layer.forward((beams.clone(), causal().cache(&mut cache)));
    for parents in [vec![0i64; 3], vec![2, 0, 0], vec![1, 2, 0], vec![2, 1]] {
        let (count, last) = (parents.len(), cache.len());
        let parents = dev.tensor_from_vec(parents, (count,))?;
        cache.reorder(&parents)?;
        assert_fails(&["7"], cache.reorder(&dev.tensor([0i64, 7])));
        let tokens = steps::<8>(&dev, count, 1);
        beams = beams.index_select::<0>(parents).concat::<1>(&tokens);
        let expected = layer.forward((beams.clone(), causal())).slice::<1>(last..);
        let found = layer.forward((tokens, causal().cache(&mut cache)));
        assert_same(&found.to_vec(), &expected.to_vec());
    }
    Ok(())
}

/// The classes whose logits are not −∞.
fn kept<const N: usize>(logits: Tensor<Rank1<N>, f64>) -> Vec<usize> {
    (0..N).filter(|&class| logits.get([class]) != f64::NEG_INFINITY).collect()
}

#[test]
fn top_k_and_top_p_keep_the_likeliest_classes() -> Result<(), Error> {
    let dev = Cpu::default();
    let logits = || dev.tensor([0.1f64, 0.5, 0.0, 0.25, 0.1, 0.05]).ln() + 3.0;
    let all = vec![0, 1, 3, 4, 5];
    // Classes 0 and 4 tie, so they stay or go together.
    for (k, classes) in [(1, &[1][..]), (2, &[1, 3]), (3, &all[..4]), (5, &all), (99, &all)] {
        assert_eq!(kept(logits().keep_top_k::<0>(k)), classes);
    }
    for (p, classes) in [(0.0, &[1][..]), (0.49, &[1]), (0.51, &[1, 3]), (0.8, &all[..4])] {
        assert_eq!(kept(logits().keep_top_p::<0>(p)), classes);
    }
    for p in [0.96, 1.0 - f64::EPSILON, 1.0] {
        assert_eq!(kept(logits().keep_top_p::<0>(p)), all);
    }

    let (columns, out) = (dev.tensor([[1.0f32, 5.0], [2.0, 0.0], [0.0, 4.9]]), f32::NEG_INFINITY);
    assert_eq!(columns.clone().keep_top_k::<0>(1).to_vec(), [out, 5.0, 2.0, out, out, out]);
    let nucleus = [out, 5.0, 2.0, out, out, 4.9];
    assert_eq!(columns.clone().keep_top_p::<0>(0.6).to_vec(), nucleus);
    let value = Value::from(columns.clone()).keep_top_k(0, 2).keep_top_p(0, 0.6);
    assert_eq!(value.to_vec::<f32>()?, nucleus);
    let gradients = columns.trace().keep_top_p::<0>(0.6).sum().backward();
    assert_eq!(gradients.get(&columns).to_vec(), [0.0, 1.0, 1.0, 0.0, 0.0, 1.0]);

    assert_panics(&["k is 0"], || logits().keep_top_k::<0>(0));
    assert_panics(&["p is 1.5"], || logits().keep_top_p::<0>(1.5));
    let spoiled = dev.tensor([1.0, f32::NAN, 2.0]).keep_top_k::<0>(2).keep_top_p::<0>(0.5);
    assert_panics(&["a logit is NaN"], || spoiled.sample_logits::<0>(1.0));
    Ok(())
}
