//! The checks that each row gets, on any device.

#[path = "architectures.rs"]
mod architectures;
#[cfg(feature = "fft")]
#[path = "fft.rs"]
mod fft;
#[path = "functions.rs"]
mod functions;
#[path = "geometry.rs"]
mod geometry;
#[path = "layout.rs"]
pub mod layout;
#[cfg(feature = "linalg")]
#[path = "linalg.rs"]
mod linalg;
#[path = "mapping.rs"]
mod mapping;
#[path = "routing.rs"]
mod routing;
#[path = "sequence.rs"]
mod sequence;
#[path = "table.rs"]
pub mod table;
#[path = "tensor.rs"]
mod tensor;
#[path = "vision.rs"]
mod vision;

use crate::common::{attempt, compare};
use crate::erased::{Any, Dyn8, Traced};
use layout::Layout;
use mapping::{Mapping, SAMPLES};
use shapegrad::prelude::*;
use table::{Row, Table, Values, leaves, real, replays_alike, with_leaves, with_values};

/// The size at which every element is differenced.
const SMALL: usize = 3;
/// Nothing, and lengths on each side of one and two vectors of 8 or 16 lanes.
const SIZES: [usize; 10] = [0, 1, SMALL, 7, 8, 9, 15, 16, 17, 33];
/// Between two routes to one result, as a share of its largest element or of 1.
const DOUBLE: f64 = 1e-10;
const SINGLE: f64 = 5e-5;

/// The sizes and layouts at which rows are compiled. Where kernels are slow to compile, the first two do.
pub const COMPILED: [(usize, Layout); 6] = {
    use Layout::*;
    [(0, Plain), (8, Reversed), (SMALL, Plain), (33, Plain), (17, Reversed), (SMALL, RepeatLast)]
};

/// The same for `vmap`, where the first does.
pub const MAPPED: [(usize, Layout); 3] =
    [(8, Layout::ChannelsLast), (0, Layout::Plain), (SMALL, Layout::Plain)];

type Verdict = Result<(), Error>;

pub fn rows<E: Float>() -> Vec<Row> {
    let mut table = Table::<E>::default();
    tensor::rows(&mut table);
    functions::rows(&mut table);
    vision::rows(&mut table);
    architectures::rows(&mut table);
    sequence::rows(&mut table);
    geometry::rows(&mut table);
    routing::rows(&mut table);
    #[cfg(feature = "fft")]
    fft::rows(&mut table);
    #[cfg(feature = "linalg")]
    linalg::rows(&mut table);
    let wanted = std::env::var("SHAPEGRAD_OP").unwrap_or_default();
    table.rows.retain(|row| row.name.contains(&wanted));
    assert!(!table.rows.is_empty(), "no row's name has {wanted:?}");
    table.rows
}

/// One row at one size, in one layout.
struct Trial<'a> {
    double: &'a Row,
    single: &'a Row,
    size: usize,
    layout: Layout,
    inputs: Vec<Any>,
    source: Cpu,
}

impl Trial<'_> {
    /// The `f64` op, as a function of its float inputs.
    fn at(&self, leaves: Vec<Traced<Dyn8>>) -> Any {
        (self.double.function)(&with_leaves(&self.inputs, leaves), self.layout)
    }

    /// Random weights for the output.
    fn cotangent(&self) -> Any {
        real(&self.at(leaves(&self.inputs)).dims).draw(&self.source)
    }

    /// A random direction for each float input.
    fn tangents(&self) -> Vec<Tensor<Dyn8, f64, crate::Dev>> {
        leaves(&self.inputs)
            .iter()
            .map(|x| real(x.dims()).draw(&self.source).values.detach())
            .collect()
    }

    /// The gradient of each float input, from an ordinary backward pass.
    fn gradients(&self, loss: Traced<()>) -> Vec<Vec<f64>> {
        let gradients = loss.backward();
        let of = |x: &Traced<Dyn8>| gradients.try_get(x).unwrap_or_else(|| x.zeros_like()).to_vec();
        leaves(&self.inputs).iter().map(of).collect()
    }
}

/// Runs `check` on each row, at each of `plan`'s sizes and layouts, and lists the rows that fail.
fn for_each_row(plan: &[(usize, Layout)], check: impl Fn(&Trial) -> Verdict) {
    let mut failures = Vec::new();
    for (double, single) in rows::<f64>().iter().zip(&rows::<f32>()) {
        let fault = plan.iter().find_map(|&(size, layout)| {
            let (size, source) = (size.max(double.least), Cpu::seeded(size as u64));
            let inputs = (double.inputs)(size).iter().map(|input| input.draw(&source)).collect();
            let trial = Trial { double, single, size, layout, inputs, source };
            let fault =
                attempt(|| check(&trial).map_err(|error| error.to_string())).flatten().err()?;
            Some(format!("{} at size {size}, {layout:?}: {fault}", double.name))
        });
        failures.extend(fault);
    }
    assert!(failures.is_empty(), "{} rows fail:\n{}", failures.len(), failures.join("\n"));
}

fn agree(what: &str, found: &[f64], expected: &[f64], tolerance: f64) -> Verdict {
    compare(found, expected, tolerance).map_err(|difference| format!("{what}: {difference}").into())
}

fn gradients_agree(
    what: &str,
    found: &[Vec<f64>],
    expected: &[Vec<f64>],
    tolerance: f64,
) -> Verdict {
    found.iter().zip(expected).enumerate().try_for_each(|(n, (found, expected))| {
        agree(&format!("{what} of float input {n}"), found, expected, tolerance)
    })
}

pub fn gradients_agree_with_differences() {
    use Layout::*;
    let plan = [(SMALL, Plain), (0, Plain), (9, Plain), (SMALL, Reversed), (SMALL, RepeatFirst)];
    for_each_row(&plan, |trial| {
        gradcheck(leaves(&trial.inputs), |leaves| trial.at(leaves).values)?;
        match &trial.double.layer {
            Some(layer) if (trial.size, trial.layout) == (SMALL.max(trial.double.least), Plain) => {
                layer.gradcheck(&trial.inputs)
            }
            _ => Ok(()),
        }
    });
}

/// The output is squared, so that the gradient flowing into the op is itself differentiated.
pub fn second_derivatives_agree_with_differences() {
    for_each_row(&[(SMALL, Layout::Plain), (0, Layout::Plain)], |trial| {
        let weights = trial.cotangent().values.detach();
        gradcheck(leaves(&trial.inputs), |leaves| {
            let loss = ((trial.at(leaves.clone()).values + &weights).square()).sum();
            let slopes = loss.grad(leaves).into_iter().map(|slope| slope.flatten::<0>());
            let nothing = weights.clone().flatten::<0>().slice::<0>(..0).traced();
            slopes.chain([nothing]).collect::<Vec<_>>().concat::<0>()
        })
    });
}

pub fn gradients_of_several_uses_add_up() {
    for_each_row(&[(SMALL, Layout::Plain)], |trial| {
        let (inputs, weights) = (leaves(&trial.inputs), trial.cotangent());
        let op = || trial.at(inputs.clone()).dot(&weights);
        let elsewhere =
            |start: Traced<()>| inputs.iter().fold(start, |sum, x| sum + x.clone().square().sum());
        let zero = || weights.values.zeros_like().sum().traced();
        let mut expected = trial.gradients(op());
        for (slopes, x) in expected.iter_mut().zip(&inputs) {
            slopes.iter_mut().zip(x.to_vec()).for_each(|(slope, x)| *slope += 2.0 * x);
        }
        for loss in [elsewhere(op()), elsewhere(zero()) + op(), op() * 0.5 + elsewhere(op() * 0.5)]
        {
            gradients_agree("gradient", &trial.gradients(loss), &expected, DOUBLE)?;
        }

        // One tensor stands for all the inputs that are drawn alike.
        let kinds = (trial.double.inputs)(trial.size);
        let twin = |kind| kinds.iter().position(|other| other == kind).expect("it is its own twin");
        gradcheck(inputs, |leaves| {
            let inputs = with_leaves(&trial.inputs, leaves);
            let shared: Vec<Any> = kinds.iter().map(|kind| inputs[twin(kind)].clone()).collect();
            (trial.double.function)(&shared, Layout::Plain).values
        })
    });
}

/// `u · (J v) = (uᵀ J) · v`. `jvp` records a backward pass, where `vjp` may use a fused one.
pub fn jvp_agrees_with_vjp() {
    for_each_row(&[(SMALL, Layout::Plain), (17, Layout::Reversed)], |trial| {
        let inputs: Vec<_> = leaves(&trial.inputs).iter().map(Tensor::detach).collect();
        let (u, v) = (trial.cotangent().values.detach(), trial.tangents());
        let dot =
            |a: &Tensor<Dyn8, f64, _>, b: &Tensor<Dyn8, f64, _>| (a.detach() * b).sum().item();
        for (row, tolerance) in [(trial.double, DOUBLE), (trial.single, SINGLE)] {
            let op =
                |leaves| (row.function)(&with_leaves(&trial.inputs, leaves), trial.layout).values;
            let (pushed, pulled) =
                (jvp(inputs.clone(), &v, op).1, vjp(inputs.clone(), op).1.pull(&u));
            let (left, right) =
                (dot(&pushed, &u), pulled.iter().zip(&v).map(|(a, b)| dot(a, b)).sum::<f64>());
            let scale = dot(&pushed.abs(), &u.clone().abs()).max(1.0);
            agree("the dot products", &[left / scale], &[right / scale], tolerance)?;
        }
        Ok(())
    });
}

/// Only `f32` reaches the vector and fused kernels. Each result is compared with that of `f64` on
/// a row-major copy of the inputs.
pub fn f32_agrees_with_f64_in_every_layout() {
    let plain = SIZES.map(|size| (size, Layout::Plain));
    let others =
        Layout::ALL[1..].iter().flat_map(|&layout| [0, SMALL, 17].map(|size| (size, layout)));
    for_each_row(&plain.into_iter().chain(others).collect::<Vec<_>>(), |trial| {
        let (layout, weights) = (trial.layout, trial.cotangent());
        let copies: Vec<Any> = trial.inputs.iter().map(|x| layout.copy(x)).collect();
        let expected = (trial.double.function)(&copies, Layout::Plain);
        // The gradient that flows in is laid out alike. That of a plain sum is a broadcast.
        let arranged = layout.arrange(weights.values.clone(), weights.dims.len()).detach();
        let slopes = |output: Any| match layout {
            Layout::RepeatLast => trial.gradients(output.values.sum()),
            _ => trial.gradients((output.values * &arranged).sum()),
        };
        let expected_slopes = slopes(expected.clone());
        for (row, name, tolerance) in [(trial.double, "f64", DOUBLE), (trial.single, "f32", SINGLE)]
        {
            let found = (row.function)(&trial.inputs, layout);
            agree(&format!("{name} output"), &found.to_vec(), &expected.to_vec(), tolerance)?;
            gradients_agree(
                &format!("{name} gradient"),
                &slopes(found),
                &expected_slopes,
                tolerance,
            )?;
        }
        if let (Some(double), Some(single)) = (&trial.double.layer, &trial.single.layer) {
            let expected = double.step(&copies, Layout::Plain, &weights);
            agree(
                "after a step",
                &single.step(&trial.inputs, layout, &weights),
                &expected,
                SINGLE,
            )?;
        }
        Ok(())
    });
}

/// The step gives the output, the gradients, and the gradients of those. Each run has new inputs.
pub fn compiled_steps_have_the_same_bits(plan: &[(usize, Layout)]) {
    for_each_row(plan, |trial| {
        let draw = || {
            let kinds = (trial.double.inputs)(trial.size);
            kinds.iter().map(|kind| kind.draw(&trial.source).values.detach()).collect::<Vec<_>>()
        };
        let weights = trial.cotangent().values.detach();
        for row in [trial.double, trial.single] {
            let step = |_: &mut (), values: Values| {
                let inputs = with_values(&trial.inputs, values);
                let (leaves, output) =
                    (leaves(&inputs), (row.function)(&inputs, trial.layout).values);
                let mut results = vec![output.detach()];
                let mut loss = (output + &weights).square().sum();
                if trial.size == SMALL {
                    let slopes = loss.grad(leaves.clone()).into_iter();
                    loss = slopes.fold(loss, |sum, slope| sum + slope.square().sum());
                }
                let gradients = loss.backward();
                results.extend(leaves.iter().filter_map(|x| gradients.try_get(x)));
                Ok(results)
            };
            replays_alike(|| (), draw, step)?;
            if let Some(layer) = &row.layer {
                layer.trains_alike(&trial.inputs, trial.layout, &draw)?;
            }
        }
        Ok(())
    });
}

/// The samples have their own values of all the inputs, of the first, or of the others. They share the
/// rest, and a layer's parameters.
pub fn vmap_equals_a_loop(plan: &[(usize, Layout)]) {
    for_each_row(plan, |trial| {
        let kinds = (trial.double.inputs)(trial.size);
        let weights = trial.cotangent();
        let count = kinds.len();
        let choices = [0..count, 0..1, 1..count];
        for own in choices.into_iter().take(if count > 1 { 3 } else { 1 }) {
            let batch = |kind: &table::Input| {
                let samples = [(); SAMPLES].map(|()| kind.draw(&trial.source).values.detach());
                Vec::from(samples.map(Tensor::flatten::<0>)).stack::<0>().traced()
            };
            let batches = kinds[own.clone()].iter().map(batch).collect();
            let inputs = &trial.inputs;
            let mapping = Mapping { inputs, layout: trial.layout, own, batches, weights: &weights };
            for (row, tolerance) in [(trial.double, DOUBLE), (trial.single, SINGLE)] {
                mapping.check(row, trial.size == SMALL, tolerance)?;
            }
        }
        Ok(())
    });
}
