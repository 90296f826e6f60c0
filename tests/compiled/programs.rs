//! Random programs, compiled and plain.
//!
//! `SHAPEGRAD_PROGRAMS=1000 cargo test --test compiled programs` runs more of them.

use crate::common::{on_each_instruction_set, on_threads};
use crate::{assert_same, normal};
use shapegrad::prelude::*;
use shapegrad::rand::RngExt;

type Matrix<E, T = OwnedTape> = Tensor<(usize, usize), E, Cpu, T>;

/// Small ones, ones around a vector and a block, and ones for several tasks and large buffers.
const SIZES: [[usize; 2]; 9] =
    [[1, 1], [1, 7], [3, 2], [5, 17], [16, 32], [33, 16], [70, 65], [130, 131], [260, 96]];

/// The choices that make one program. Each run of its step reads them from the start.
struct Choices<'a>(std::slice::Iter<'a, usize>);

impl Choices<'_> {
    fn below(&mut self, bound: usize) -> usize {
        self.0.next().expect("there are enough") % bound
    }
}

#[derive(Params)]
struct State<E: Float> {
    /// One of the values' shape, one for each column, and a square one.
    weights: [Matrix<E, NoneTape>; 3],
    #[shapegrad(buffer)]
    carried: Matrix<E, NoneTape>,
    adam: Adam,
    sgd: Sgd,
    device: Cpu,
}

/// One op on values of one shape, which gives that shape.
fn op<E: Float>(choices: &mut Choices, a: Matrix<E>, b: Matrix<E>, state: &State<E>) -> Matrix<E> {
    let shape @ (rows, columns) = a.shape();
    let [whole, row, square] = &state.weights;
    let number = [0.5, -1.0, 2.0, 0.3][choices.below(4)];
    match choices.below(27) {
        0 => a.tanh(),
        1 => a.gelu() * number,
        2 => (a.square() + 1.0).ln(),
        3 => a.relu() - b,
        4 => a + b * number,
        5 => a * b.sigmoid(),
        6 => a / (b.abs() + 1.0),
        7 => a.maximum(b),
        8 => a * whole,
        9 => a + row.trace().reshape_shaped((columns,)).unsqueeze::<0>().broadcast_shaped(shape),
        10 => a.matmul(square) * 0.1,
        11 => a.matmul(square.trace().transpose::<0, 1>()).tanh() + b,
        12 => b.clone().matmul(a.transpose::<0, 1>().matmul(b) * 0.01).sin(),
        13 => a - b.mean_axis::<0>().unsqueeze::<0>().broadcast_shaped(shape),
        14 => a * b.max_axis::<1>().unsqueeze::<1>().broadcast_shaped(shape).tanh(),
        15 => a + b.square().mean(),
        16 => a.softmax::<1>(),
        17 => a.log_softmax::<0>() * 0.1,
        18 => (a.transpose::<0, 1>() * number).reshape_shaped(shape),
        19 => {
            let cut = choices.below(columns + 1);
            vec![a.slice::<1>(cut..), b.slice::<1>(..cut)].concat::<1>()
        }
        20 => a.slice::<0>(1..).pad_shaped::<0>(0, 1, number.to::<E>()) + b.flip::<1>(),
        21 => a.gt(&b).choose(a.clone(), b * number),
        22 => a.clone() + a.sample_normal_like() * state.device.sample_uniform::<(), E>(),
        23 => (a.cast::<bf16>().exp().cast::<f64>().min_axis::<0>().cast::<E>().unsqueeze::<0>())
            .broadcast_shaped((rows, columns))
            .tanh(),
        24 => a.clone().sin().sum().grad(&a) * b,
        25 => checkpoint(&(), (a, b), |_, (a, b)| (a.sample_normal_like() * a).tanh() * b),
        _ => a.cumsum::<1>() * 0.1 + a_constant(&b),
    }
}

fn a_constant<E: Float>(like: &Matrix<E>) -> Matrix<E, NoneTape> {
    let mut constant = like.ones_like() * 0.25;
    constant.set([0, 0], E::ONE);
    constant.tril(0)
}

fn step<E: Float>(
    choices: &[usize],
    state: &mut State<E>,
    (x, y): (Matrix<E, NoneTape>, Matrix<E, NoneTape>),
) -> Result<Vec<Matrix<E, NoneTape>>, Error> {
    let choices = &mut Choices(choices.iter());
    let carried = state.carried.detach().traced();
    let mut values = vec![x.traced(), y.traced(), state.weights[0].trace(), carried];
    for _ in 0..3 + choices.below(14) {
        let recent = values.len() - 1 - choices.below(2);
        let (a, b) = (values[recent].clone(), values[choices.below(values.len())].clone());
        values.push(op(choices, a, b, state));
    }
    let outputs: Vec<_> = (0..2).map(|_| values[choices.below(values.len())].detach()).collect();
    state.carried.assign(values[choices.below(values.len())].detach().tanh());
    let last = values.pop().expect("there are values");
    drop(values);
    let mut gradients = last.tanh().square().mean().backward_for(&state.weights);
    match choices.below(4) {
        0 => gradients.clip_norm(&state.weights, 0.01),
        1 => gradients.scale(0.5),
        _ => {}
    }
    state.adam.update(&mut state.weights[..2].iter_mut().collect::<Vec<_>>(), &gradients)?;
    state.sgd.update(&mut state.weights[2], &gradients)?;
    Ok(outputs)
}

fn check<E: Float>(seed: u64) {
    let mut rng = Generator::seeded(seed).rng();
    let choices: Vec<usize> = (0..200).map(|_| rng.random_range(0..1 << 30)).collect();
    let [rows, columns] = SIZES[seed as usize % SIZES.len()];
    let start = || {
        let shapes = [(rows, columns), (1, columns), (columns, columns)];
        let weights = shapes.map(|shape| normal::<_, E>(seed, shape));
        let momentum = Some(Momentum::Nesterov(0.9));
        let sgd = Sgd::new(&weights[2], SgdConfig { lr: 0.1, momentum, weight_decay: None });
        let adam = Adam::new(&weights[..2], AdamConfig::default());
        let (adam, sgd) = (adam.allow_missing_gradients(), sgd.allow_missing_gradients());
        State { weights, carried: normal(1, (rows, columns)), adam, sgd, device: Cpu::seeded(seed) }
    };
    // The second input is a strided view that starts somewhere else each time.
    let batch = |n: u64| {
        let wide = normal::<_, E>(n + 100, (columns + 7, rows)).slice::<0>(n as usize..);
        (normal(n, (rows, columns)), wide.slice::<0>(..columns).transpose::<0, 1>())
    };
    println!("program {seed} in {}", E::DTYPE);
    assert_same(7, start, batch, |state, batch| step(&choices, state, batch));
}

#[test]
fn random_programs_have_the_same_bits_compiled() {
    let count = std::env::var("SHAPEGRAD_PROGRAMS").map_or(45, |count| count.parse().unwrap());
    on_each_instruction_set("programs::random_programs_have_the_same_bits_compiled", || {
        for threads in 1..=3 {
            on_threads(threads, || {
                for seed in (0..count).map(|n| n + count * threads as u64) {
                    match seed % 5 {
                        0 => check::<f64>(seed),
                        1 => check::<bf16>(seed),
                        _ => check::<f32>(seed),
                    }
                }
            });
        }
    });
}
