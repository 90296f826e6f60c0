//! Seeded random sequences of ops on random values.

use crate::common::{attempt, compare};
use rand::RngExt;
use shapegrad::prelude::*;

const DTYPES: [DType; 10] = {
    use DType::*;
    [F64, F32, F16, BF16, I64, I32, I16, I8, U8, Bool]
};
const NUMBERS: [f64; 10] =
    [0.0, 1.0, -1.0, 2.0, 0.5, -2.5, 300.0, 1e30, f64::NEG_INFINITY, f64::NAN];

struct Dice<R>(R);

impl<R: RngExt> Dice<R> {
    fn below(&mut self, bound: usize) -> usize {
        self.0.random_range(0..bound as u32) as usize
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    fn dims(&mut self) -> Vec<usize> {
        let rank = self.pick(&[0, 1, 1, 2, 2, 2, 3, 4, 8]);
        let mut dims: Vec<usize> =
            (0..rank).map(|_| self.pick(&[0, 1, 1, 2, 2, 2, 2, 3])).collect();
        // An empty tensor can have an axis that no memory would hold.
        if dims.len() > 1 && self.below(12) == 0 {
            let empty = self.below(rank);
            (dims[empty], dims[(empty + 1 + self.below(rank - 1)) % rank]) = (0, 1 << 50);
        }
        dims
    }

    fn tensor(&mut self, dims: &[usize]) -> Value {
        let wild = self.pick(&[2, 6, 6, NUMBERS.len()]);
        let values: Vec<f64> =
            (0..dims.iter().product()).map(|_| self.pick(&NUMBERS[..wild])).collect();
        Value::from_slice(&values, dims)
    }

    fn value(&mut self) -> Value {
        let (dims, dtype) = (self.dims(), self.pick(&DTYPES));
        match self.below(12) {
            0 => (0..self.below(4)).map(|_| self.value()).collect(),
            1 => self.pick(&[true.into(), i64::MIN.into(), 0.into(), (-1).into(), 0.5.into()]),
            2 => self.tensor(&dims).cast_to(dtype).trainable(),
            3..7 => self.tensor(&dims).cast_to(dtype).traced(),
            _ => self.tensor(&dims).cast_to(dtype),
        }
    }
}

/// The settings of one op.
#[derive(Debug)]
struct Settings {
    axis: isize,
    size: usize,
    number: f64,
    dims: Vec<usize>,
    dtype: DType,
}

type Op = fn(Value, Value, &Settings) -> Value;

fn through<M: Build<Cpu> + Module<Value, Output = Value>>(x: Value, settings: &Settings) -> Value {
    let mut layer: M = Cpu::default().build();
    if settings.size == 1 { layer.forward(x) } else { layer.forward_mut(x) }
}

macro_rules! ops {
    (|$x:ident, $y:ident, $s:ident| $($op:expr),* $(,)?) => {
        &[$((stringify!($op), |$x, $y, $s| { let _ = (&$y, $s); $op })),*]
    };
}

const OPS: &[(&str, Op)] = ops! { |x, y, s|
    x + y, x - y, x * y, x / y, x % y, s.number % x, x / s.axis as i64, -x, !x,
    x.pow(y), x.maximum(y), x.minimum(y), x.lt(y), x.ge(s.number), x.matmul(y), x.promote(y).0,
    x.abs(), x.sign(), x.square(), x.round(), x.relu(), x.exp(), x.ln(), x.gelu(), x.powi(s.axis as i32),
    x.powf(s.number), x.clamp(s.axis as i64, s.size as i64), x.clamp(s.number, true), x.leaky_relu(2),
    x.cast_to(s.dtype), x.zeros_like(), x.detach(), x.traced(), x.trainable(),
    x.sum(), x.mean(), x.max(), x.all(), x.any(), x.sum_list(), x.mean_list(),
    x.sum_axis(s.axis), x.mean_axis(s.axis), x.min_axis(s.axis), x.all_axis(s.axis), x.any_axis(s.axis),
    x.argmax(s.axis), x.softmax(s.axis), x.log_softmax(s.axis), x.discounted_sum(s.axis, s.number),
    x.sample_logits(s.axis, s.number, &Cpu::default()), x.sample_weights(s.axis, &Cpu::default()),
    x.reshape(&s.dims), x.broadcast(&s.dims), x.transpose(s.axis, -1), x.squeeze(s.axis), x.unsqueeze(s.axis),
    x.slice(s.axis, s.size..), x.slice(s.axis, ..=s.size), x.shift(-1, s.axis, s.number), x.split(s.axis, &[s.size, 1]),
    x.gather(s.axis, y.cast::<i8>()), x.index_select(s.axis, y), x.mask_fill(y.eq(0), s.number), x.ne(0).choose(&x, y),
    x.merge(y).concat(s.axis), x.merge(y).stack(s.axis), x.merge(y), x.flatten_list(), x.zip(), x.chunks(s.size),
    x.rebuild(&y.shape().unwrap_or(ValueShape::Tensor(s.dims.clone()))),
    x.squared_error(y), x.cross_entropy(s.axis, y, s.number), x.cross_entropy_of_probabilities(s.axis, y),
    x.clone().cross_entropy(s.axis, x.argmax(s.axis), 1.0), x.sum().sum_list().grad(&y),
    x.sum().sum_list().backward().map_or_else(Value::error, |gradients| gradients.get_value(&y)),
    SquaredErrorLoss.forward((x, y)).loss, CrossEntropyLoss::<0>::default().forward((x, y)).loss,
    through::<Linear<2, 3>>(x, s), through::<Embedding<2, 2>>(x, s), through::<Conv2d<2, 1, 2>>(x, s),
    through::<MaxPool2d<2>>(x, s), through::<AvgPool1d<2>>(x, s), through::<BatchNorm1d<2>>(x, s),
    through::<BatchNorm2d<2>>(x, s), through::<LayerNorm<2>>(x, s), through::<GroupNorm<1, 2>>(x, s),
    through::<Rotary>(x, s), through::<Dropout<50>>(x, s), through::<PReLU<2>>(x, s), through::<Flatten>(x, s),
    through::<Residual<Softmax<0>>>(x, s),
};

#[test]
fn no_sequence_of_ops_panics() {
    let mut dice = Dice(Generator::seeded(0).rng());
    let (mut successes, mut panics) = (vec![0; OPS.len()], std::collections::BTreeMap::new());
    for _ in 0..5000 {
        let mut pool = vec![dice.value(), dice.value()];
        for _ in 0..8 {
            let settings = Settings {
                axis: dice.pick(&[0, 0, 1, -1, -1, -2, 7, 8, isize::MIN, isize::MAX]),
                size: dice.pick(&[0, 1, 1, 2, usize::MAX]),
                number: dice.pick(&NUMBERS),
                dims: dice.dims(),
                dtype: dice.pick(&DTYPES),
            };
            let (n, x, y) = (dice.below(OPS.len()), dice.pick(&pool), dice.pick(&pool));
            let (name, op) = OPS[n];
            match attempt(|| op(x.clone(), y.clone(), &settings).into_result()) {
                Ok(Ok(result)) => {
                    successes[n] += 1;
                    pool.extend((result.num_elements() < 2000).then_some(result));
                }
                Ok(Err(_)) => {}
                Err(panic) => {
                    _ = panics.insert((name, panic), format!("{x:?}, {y:?}, {settings:?}"))
                }
            }
        }
    }
    assert!(panics.is_empty(), "{panics:#?}");
    let idle: Vec<_> =
        OPS.iter().zip(successes).filter(|(_, n)| *n == 0).map(|(op, _)| op.0).collect();
    assert!(idle.is_empty(), "these never had operands that fit: {idle:?}");
}

type Matrix = Tensor<(usize, usize), f32, Cpu, OwnedTape>;

/// An op on matrices, as a `Value` and as a `Tensor` has it.
const TWINS: &[(fn(Value, Value) -> Value, fn(Matrix, Matrix) -> Matrix)] = &[
    (|x, y| x + y, |x, y| x + y),
    (|x, y| x * y - 0.5, |x, y| x * y - 0.5),
    (|x, y| 2.0 / x % y, |x, y| 2.0 / x % y),
    (|x, y| x.maximum(y).tanh(), |x, y| x.maximum(y).tanh()),
    (|x, y| x.matmul(y), |x, y| x.matmul(y)),
    (|x, y| x.mask_fill(y.gt(0), 3), |x, y| x.mask_fill(y.gt(0.0), 3.0)),
    (|x, y| x.merge(y).concat(-1), |x, y| x.concat::<-1>(y)),
    (
        |x, y| x.merge(y).stack(0).mean_axis(1),
        |x, y| [x, y].stack::<0>().mean_axis::<1>().realize().unwrap(),
    ),
    (|x, y| x.squared_error(y), |x, y| ElementLoss::Squared.each(x, y)),
    (|x, y| x.sum_axis(0) + y, |x, y| x.sum_axis::<0>() + y),
    (|x, _| x.transpose(0, 1).gelu(), |x, _| x.transpose::<0, 1>().gelu()),
    (|x, _| x.softmax(0), |x, _| x.softmax::<0>()),
    (|x, _| x.slice(1, 1..), |x, _| x.slice::<1>(1..)),
    (
        |x, _| x.shift(0, 1, 2).discounted_sum(1, 0.5),
        |x, _| x.shift::<0>(1, 2.0).discounted_sum::<1>(0.5),
    ),
];

#[test]
fn wherever_a_typed_op_has_a_result_it_is_the_same() -> Result<(), Error> {
    let (mut dice, mut compared) = (Dice(Generator::seeded(1).rng()), 0);
    for _ in 0..300 {
        let sizes = [dice.below(4), dice.below(4)];
        let mut matrix = || {
            let dims = [dice.pick(&sizes), dice.pick(&sizes)];
            dice.tensor(&dims).cast::<f32>()
        };
        let leaves = [matrix(), matrix()];
        let mut pool: Vec<_> =
            leaves.iter().map(|x| (x.trace(), x.trace().try_into().unwrap())).collect();
        for _ in 0..6 {
            let ((erased, typed), (x, a), (y, b)) =
                (dice.pick(TWINS), dice.pick(&pool), dice.pick(&pool));
            if let Ok(expected) = attempt(|| typed(a, b)) {
                pool.push((erased(x, y).into_result()?, expected));
            }
        }
        compared += pool.len() - leaves.len();
        for (found, expected) in pool {
            let expected = Value::from(expected);
            assert_eq!(found.dims(), expected.dims());
            let with_gradients =
                |x: Value| x.clone().merge(x.sum().grad(&Value::from_iter(&leaves))).to_vec();
            compare(&with_gradients(found)?, &with_gradients(expected)?, 1e-6)?;
        }
    }
    assert!(compared > 1000, "only {compared} ops had a typed result");
    Ok(())
}
