//! Inputs on which rounding, left alone, would give a plainly wrong answer.

use crate::common::assert_close;
use crate::properties;
use shapegrad::prelude::*;

properties! {
    fn a_norm_of_constant_data_is_zero(cases; 1) {
        let dev = &cases.0;
        for (len, value) in [(12, 1.7f32), (768, 1234.567), (768, 54321.9), (100, 1000000.3), (2500, -7e30), (9, 3e38)] {
            let x = dev.full_shaped((2usize, 4usize, len), value).unwrap();
            let layer = RowNorm::<usize, true, f32>::new(dev, len).unwrap();
            let group = GroupedNorm::<usize, usize, f32>::new(dev, (2, 4)).unwrap();
            let mut batch = BatchNorm::<usize, 1, f32>::new(dev, 4).unwrap();
            let channels_last = dev.full_shaped((2usize, len, 4usize), value).unwrap().transpose::<1, 2>();
            let zeros = vec![0.0; 8 * len];
            assert_close(&layer.forward(x.clone()).to_vec(), &zeros, 0.0);
            assert_close(&group.forward(x.clone()).to_vec(), &zeros, 0.0);
            assert_close(&group.forward(channels_last).to_vec(), &zeros, 0.0);
            assert_close(&batch.forward_mut(x.traced()).to_vec(), &zeros, 0.0);
        }
    }
}

#[test]
fn a_uniform_draw_never_equals_its_upper_bound() {
    /// The largest of many draws.
    fn top<E: Element>(low: f64, high: f64) -> f64 {
        let x: Tensor<Rank1<20_000>, E> =
            Cpu::seeded(3).sample(Distribution::Uniform { low, high });
        x.to_vec().into_iter().map(E::to).fold(f64::MIN, f64::max)
    }
    assert_eq!(top::<bf16>(0.0, 1.0), 1.0 - 1.0 / 256.0);
    assert_eq!(top::<bf16>(1.0, 2.0), 2.0 - 1.0 / 128.0);
    assert_eq!(top::<bf16>(-2.0, -1.0), -1.0 - 1.0 / 128.0);
    assert_eq!(top::<bf16>(10.0, 11.0), 11.0 - 1.0 / 16.0);
    assert_eq!(top::<bf16>(10.0, 10.99), 11.0 - 1.0 / 16.0);
    assert_eq!(top::<bf16>(10.0, 11.01), 11.0);
    assert_eq!(top::<f16>(1.0, 2.0), 2.0 - 1.0 / 1024.0);
    assert_eq!(top::<f16>(-1e-6, 0.0), -f64::from(f16::MIN_POSITIVE_SUBNORMAL));
    assert_eq!(top::<f32>(1e5, 1e5 + 1.0), f64::from(100_001f32.next_down()));
    assert_eq!(top::<f64>(1e15, 1e15 + 1.0), (1e15f64 + 1.0).next_down());
    assert_eq!(top::<i64>(1e15, 1e15 + 2.0), 1e15 + 1.0);
    assert_eq!(top::<f32>(3.0, 3.0), 3.0);
}

#[test]
fn a_million_hits_on_one_row_add_up() {
    const HITS: usize = 1_000_000;
    let dev = Cpu::default();
    let table = dev.ones::<Rank1<3>, f32>();
    let index = dev.ones::<Rank1<HITS>, i64>();
    let gradients = (table.trace().gather::<0>(index) * 0.1).sum().backward();
    assert_close(&gradients.get(&table).to_vec(), &[0.0, 1e5, 0.0], 1e-7);
}
