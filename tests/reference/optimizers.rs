//! The cases for optimizers: a parameter after one step for each row of gradients.

use super::Call;
use crate::erased::{Any, Dyn1, Dyn2};
use shapegrad::prelude::*;

/// The result of `call`, if its op is one of these.
pub fn apply<E: Float>(call: &Call<E>) -> Option<Any> {
    let name = call.op.strip_prefix("optim.")?;
    let mut parameter = call.constant::<Dyn1, E>(0);
    let mut optimizer = optimizer(name, call, &parameter)?;
    for gradient in call.constant::<Dyn2, E>(1).unstack::<0>() {
        let gradients = (parameter.trace() * gradient).sum().backward();
        optimizer.update(&mut parameter, &gradients).expect("the step is taken");
    }
    Some(parameter.detach().into())
}

fn optimizer<E: Float>(
    name: &str,
    call: &Call<E>,
    model: &dyn Params,
) -> Option<Box<dyn Optimizer>> {
    let (lr, momentum) = (call.number("lr"), call.args["momentum"].as_f64());
    let weight_decay = call.args["weight_decay"].as_f64().map(WeightDecay::L2);
    let betas = || [0, 1].map(|n| call.args["betas"][n].as_f64().expect("two betas"));
    let eps = || call.number("eps");
    Some(match name {
        "sgd" => {
            let kind = if call.flag("nesterov") { Momentum::Nesterov } else { Momentum::Classic };
            Box::new(Sgd::new(model, SgdConfig { lr, momentum: momentum.map(kind), weight_decay }))
        }
        "adam" => {
            Box::new(Adam::new(model, AdamConfig { lr, betas: betas(), eps: eps(), weight_decay }))
        }
        "adamw" => {
            let weight_decay = call.number("weight_decay");
            Box::new(AdamW::new(
                model,
                AdamWConfig { lr, betas: betas(), eps: eps(), weight_decay },
            ))
        }
        "rmsprop" => {
            let (alpha, centered) = (call.number("alpha"), call.flag("centered"));
            let config = RmsPropConfig { lr, alpha, eps: eps(), momentum, centered, weight_decay };
            Box::new(RmsProp::new(model, config))
        }
        "adagrad" => Box::new(Adagrad::new(model, AdagradConfig { lr, eps: eps(), weight_decay })),
        _ => return None,
    })
}
