//! Each trait that a user may implement, with only the methods that it asked for.

use crate::assert_results;
use shapegrad::module::{Visitor, VisitorMut};
use shapegrad::prelude::*;

struct Gain {
    gain: Tensor1D<2>,
    shift: Tensor1D<2>,
    updates: u64,
}

impl Params for Gain {
    fn visit<'a>(&'a self, visitor: &mut Visitor<'a>) {
        visitor.field("gain", &self.gain);
        visitor.buffer("shift", &self.shift);
        visitor.state("updates", &self.updates);
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut VisitorMut<'a>) {
        visitor.field("gain", &mut self.gain);
        visitor.buffer("shift", &mut self.shift);
        visitor.state("updates", &mut self.updates);
    }
}

impl Build<Cpu> for Gain {
    fn build(dev: &Cpu) -> Self {
        Self { gain: dev.ones().trainable(), shift: dev.tensor([0.5, -0.5]), updates: 0 }
    }
}

impl<B: Axis, T: Tape> Module<Tensor<(B, Const<2>), f32, Cpu, T>> for Gain {
    type Output = Tensor<(B, Const<2>), f32, Cpu, T>;

    fn try_forward(&self, x: Self::Output) -> Result<Self::Output, Error> {
        Ok(x * &self.gain + &self.shift)
    }
}

struct Squares(Cpu);

impl Dataset for Squares {
    type Batch<B: Axis> = Tensor<(B, Const<2>)>;

    fn num_samples(&self) -> Result<usize, Error> {
        Ok(6)
    }

    fn batch<B: Axis>(&self, indices: &[usize], batch: B) -> Result<Self::Batch<B>, Error> {
        let numbers = indices.iter().flat_map(|&n| [n as f32, (n * n) as f32]);
        self.0.tensor_from_vec(numbers.collect(), (batch, Const))
    }
}

struct SignDescent;

impl UpdateRule for SignDescent {
    const STATE: &[&str] = &[];

    fn update<E: Float, D: Device>(&self, step: UpdateStep<E, D>) -> Tensor<(usize,), E, D> {
        step.weight - step.gradient.sign() * step.lr
    }
}

/// Takes each step twice as large as it is told.
#[derive(Params)]
struct Hasty(CustomOptimizer<SignDescent>);

impl Optimizer for Hasty {
    fn lr(&self) -> f64 {
        self.0.lr() / 2.0
    }

    fn set_lr(&mut self, lr: f64) {
        self.0.set_lr(lr * 2.0);
    }

    fn update(&mut self, model: &mut dyn Params, gradients: &Gradients) -> Result<(), Error> {
        self.0.update(model, gradients)
    }
}

#[test]
fn they_train_and_save_together() -> Result<(), Error> {
    let dev = Cpu::default();
    let mut model: Gain = dev.build();
    let mut optimizer = Hasty(CustomOptimizer::new(&dev, &model, SignDescent, 1.0));
    let mut schedule = Schedule::step_decay(0.1, 1, 0.5);
    for x in Batches::drop_remainder(Squares(dev.clone()), Const::<2>)? {
        let gradients = model.forward_mut(x?.traced()).square().mean().backward();
        schedule.apply(&mut optimizer);
        optimizer.update(&mut model, &gradients)?;
        model.updates += 1;
    }

    let mut loaded: Gain = dev.build();
    loaded.load_bytes(&model.save_bytes()?)?;
    let [first, second] = loaded.gain.array().map(f64::from);
    assert_results(&[first, second, loaded.updates as f64], &[0.65, 0.65, 3.0]);
    Ok(())
}
