//! Models and the run-time [`Value`](crate::value::Value): layers that take one, the ops of those
//! layers, layers that end a tuple, and a value as a parameter.

/// Implements `Module` for a `Value`, and for a `Value` with a target, which is passed along for a
/// loss at the end. A mistake is carried in the output, so `forward` never panics.
macro_rules! takes_values {
    ($([$($generics:tt)*] $Layer:ty = $pass:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Module<Value> for $Layer {
            type Output = Value;

            fn try_forward(&self, x: Value) -> Result<Value, Error> {
                let pass: fn(&Self, Value) -> Value = $pass;
                Ok(pass(self, x))
            }
        }

        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Module<(Value, Value)> for $Layer {
            type Output = (Value, Value);

            fn try_forward(&self, (x, target): (Value, Value)) -> Result<(Value, Value), Error> {
                Ok((self.try_forward(x)?, target))
            }
        }
    )*};
}

mod endings;
mod images;
mod layers;
mod parameter;

pub use endings::{
    CrossEntropyLoss, DiscountedSum, MeanAll, MeanAxis, SampleLogits, SquaredErrorLoss, SumAll,
    SumAxis,
};
