//! A row for each transform, in each float type, against the same row in `f64`.

use crate::common::{attempt, compare_with_floor};
use shapegrad::prelude::*;

type Matrix<E, T = NoneTape> = Tensor<Rank2<4, 3>, E, Cpu, T>;
type Model<E> = (Linear<3, 5, E>, Tanh, Linear<5, 3, E>);

/// Numbers that every float type holds exactly.
struct Given<E: Float> {
    model: Model<E>,
    x: Matrix<E>,
    v: Matrix<E>,
}

impl<E: Float> Given<E> {
    fn new() -> Self {
        let dev = Cpu::seeded(1);
        let model = dev.build::<Model<bf16>>().cast::<E>();
        let [x, v] = [(); 2].map(|()| dev.sample_normal::<_, bf16>().cast::<E>().detach());
        Self { model, x, v }
    }

    fn loss(&self, model: &Model<E>) -> Tensor<(), E, Cpu, OwnedTape> {
        model.forward(self.x.trace()).square().sum()
    }
}

fn read<S: Shape, E: Float, T: Tape>(x: Tensor<S, E, Cpu, T>) -> Vec<f64> {
    x.to_vec().into_iter().map(E::to).collect()
}

fn curve<E: Float>(x: Matrix<E, OwnedTape>) -> Matrix<E, OwnedTape> {
    x.clone().sin() * x.softmax::<1>()
}

fn rows<E: Float>() -> Vec<(&'static str, fn(&Given<E>) -> Vec<f64>)> {
    vec![
        ("grad", |at| read(grad(&at.x, |x| curve(x).sum()))),
        ("grad of grad", |at| read(grad(&at.x, |x| grad(x, |x| curve(x).sum()).square().sum()))),
        ("grad of a model", |at| read(grad(&at.model, |m| at.loss(m)).get(&at.model.0.weight))),
        ("value_and_grad", |at| {
            let (value, slope) = value_and_grad(&at.x, |x| curve(x).square().sum());
            [read(value), read(slope)].concat()
        }),
        ("vjp", |at| read(vjp(&at.x, curve).1.pull(&at.v))),
        ("vjp through a model", |at| read(vjp(&at.x, |x| at.model.forward(x)).1.pull(&at.v))),
        ("jvp", |at| read(jvp(&at.x, &at.v, curve).1)),
        ("jvp of a model, along a scaled tangent", |at| {
            // Scaling widens a half type's gradients to `f32`.
            let mut tangent = grad(&at.model, |m| at.loss(m));
            tangent.scale(0.125);
            read(jvp(&at.model, &tangent, |m| at.loss(m)).1)
        }),
        ("jacobian", |at| read(jacobian(&at.x, |x| at.model.forward(curve(x))))),
        ("hessian", |at| read(hessian(&at.x, |x| (curve(x) * &at.v).sum()))),
        ("vmap", |at| {
            let y = vmap(at.x.trace(), |x| at.model.forward(x).softmax::<0>());
            let gradients = (y * &at.v).sum().backward();
            [read(gradients.get(&at.x)), read(gradients.get(&at.model.0.weight))].concat()
        }),
        ("checkpoint", |at| {
            let y = checkpoint(&at.model, at.x.trace(), |model, x| model.forward(curve(x)));
            let gradients = (y * &at.v).sum().backward();
            [read(gradients.get(&at.x)), read(gradients.get(&at.model.2.weight))].concat()
        }),
        ("checkpoint, twice differentiated", |at| {
            let y = checkpoint(&at.model, at.x.trace(), |model, x| model.forward(curve(x)));
            read((y.square().sum().grad(&at.x) * &at.v).sum().grad(&at.x))
        }),
        ("custom_op", |at| {
            let y = custom_op("sin", at.x.trace(), |x| x.sin(), |x, _, dy| x.cos() * dy);
            read((y * &at.v).sum().backward().get(&at.x))
        }),
        ("custom_op_traced", |at| {
            let y = custom_op_traced("sin", at.x.trace(), |x| x.sin(), |x, _, dy| x.cos() * dy);
            read((y.square().sum().grad(&at.x) * &at.v).sum().grad(&at.x))
        }),
    ]
}

/// Each row is within 8 times `epsilon`, as a share of its largest element.
fn agrees_with_f64<E: Float>(epsilon: f64) {
    let mut failures = Vec::new();
    for ((name, row), (_, exact)) in rows::<E>().into_iter().zip(rows::<f64>()) {
        let expected = exact(&Given::new());
        assert!(expected.iter().any(|x| x.abs() > 0.01), "{name} is all but zero");
        let check = || compare_with_floor(&row(&Given::new()), &expected, 8.0 * epsilon, 0.0);
        failures.extend(
            attempt(check)
                .and_then(|verdict| verdict)
                .err()
                .map(|fault| format!("{name}: {fault}")),
        );
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn in_f32() {
    agrees_with_f64::<f32>(f32::EPSILON.into());
}

#[test]
fn in_f16() {
    agrees_with_f64::<f16>(f16::EPSILON.into());
}

#[test]
fn in_bf16() {
    agrees_with_f64::<bf16>(bf16::EPSILON.into());
}
