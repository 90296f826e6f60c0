//! Pointwise ops as layers.

use crate::autodiff::Var;
use crate::element::Float;
use crate::error::Error;
use crate::module::Module;
use crate::shape::Shape;
use crate::tensor::{Device, Tape, Tensor};

/// The layer applies the pointwise op `method`, with its own fields as the parameters.
macro_rules! activation {
    ($Layer:ident: $method:ident($($field:ident),*)) => {
        crate::non_trainable_module!($Layer);

        impl $Layer {
            pub(crate) fn run(&self, x: Var) -> Result<Var, Error> {
                Ok(x.$method($(self.$field),*))
            }
        }

        impl<S: Shape, E: Float, D: Device, T: Tape> Module<Tensor<S, E, D, T>> for $Layer {
            type Output = Tensor<S, E, D, T>;

            fn try_forward(&self, x: Tensor<S, E, D, T>) -> Result<Self::Output, Error> {
                x.try_apply(|x| self.run(x))
            }
        }
    };
}

/// These have nothing to set, so each name is also a value: `(layer, ReLU)`.
macro_rules! plain_activations {
    ($($Layer:ident: $method:ident = $formula:literal;)*) => {$(
        #[doc = concat!("`", $formula, "`: [`Tensor::", stringify!($method), "`] as a layer.")]
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $Layer;

        activation!($Layer: $method());
    )*};
}

plain_activations! {
    ReLU: relu = "max(x, 0)";
    Tanh: tanh = "tanh x";
    Sigmoid: sigmoid = "1 / (1 + e⁻ˣ)";
    LogSigmoid: log_sigmoid = "−ln(1 + e⁻ˣ)";
    Softplus: softplus = "ln(1 + eˣ)";
    Elu: elu = "if x > 0 { x } else { eˣ − 1 }";
    Silu: silu = "x / (1 + e⁻ˣ)";
    Gelu: gelu = "x · Φ(x)";
    GeluTanh: gelu_tanh = "x · (1 + tanh(√(2/π) · (x + 0.044715x³))) / 2";
}

/// `x` where it is positive, and `slope * x` elsewhere.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct LeakyReLU {
    /// 0.01 by default.
    pub slope: f64,
}

impl LeakyReLU {
    /// A layer with this slope below 0.
    pub fn new(slope: f64) -> Self {
        Self { slope }
    }
}

impl Default for LeakyReLU {
    fn default() -> Self {
        Self::new(0.01)
    }
}

activation!(LeakyReLU: leaky_relu(slope));
