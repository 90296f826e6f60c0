//! The layers that any network uses: activations, dropout, changes of shape, and combinators.

mod activation;
mod combinators;
mod dropout;
mod frozen;
mod prelu;
mod reshape;
mod softmax;

pub use activation::{
    Elu, Gelu, GeluTanh, LeakyReLU, LogSigmoid, ReLU, Sigmoid, Silu, Softplus, Tanh,
};
pub use combinators::{Branches, ProjectedResidual, Residual, Summed};
pub use dropout::{DropPath, Dropout};
pub use frozen::Frozen;
pub use prelu::PReLU;
pub use reshape::{Flatten, Reshape};
pub use softmax::{LogSoftmax, Softmax};

pub(crate) use combinators::Addend;
