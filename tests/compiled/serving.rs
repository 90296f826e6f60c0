//! The promises of `compile_inference`, as a user meets them.

use shapegrad::prelude::*;

type Encoder = (Embedding<100, 64>, [TransformerEncoderLayer<64, 4, 256, Gelu>; 2]);
type Ids = Tensor<(usize, usize), i64>;

fn embed(model: &Encoder, ids: Ids) -> Result<Tensor<(usize, Const<64>)>, Error> {
    Ok(model.try_forward(ids)?.mean_axis::<1>())
}

fn ids(rows: usize, length: usize) -> Ids {
    let any = Distribution::Uniform { low: 0.0, high: 100.0 };
    Cpu::seeded(length as u64).sample_shaped((rows, length), any).unwrap()
}

fn relative_error(seen: Tensor<(usize, Const<64>)>, right: Tensor<(usize, Const<64>)>) -> f32 {
    ((seen - &right).norm() / right.norm()).item()
}

#[test]
fn one_compiled_model_serves_many_threads_and_sizes() {
    let model: Encoder = Cpu::seeded(1).build();
    let served = compile_inference(model.deep_copy(), embed);
    std::thread::scope(|scope| {
        for rows in 1..=4 {
            let (served, model) = (&served, &model);
            scope.spawn(move || {
                for length in (1..30).chain(1..30) {
                    let x = ids(rows, length);
                    let (seen, right) = (served.run(x.clone()).unwrap(), embed(model, x).unwrap());
                    assert!(relative_error(seen, right) < 1e-5);
                }
            });
        }
    });
    let unknown_word = Cpu::default().tensor_from_vec(vec![100i64], (1, 1)).unwrap();
    assert!(served.run(unknown_word).is_err());
}

#[test]
fn int8_weights_stay_close() -> Result<(), Error> {
    let model: Encoder = Cpu::seeded(1).build();
    let served = compile_inference(model.deep_copy(), embed).int8();
    for _ in 0..4 {
        let error = relative_error(served.run(ids(3, 20))?, embed(&model, ids(3, 20))?);
        assert!(1e-5 < error && error < 0.03, "{error}");
    }
    Ok(())
}
