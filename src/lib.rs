//! Deep learning where a network is a type.

// The derives name this crate by its public name.
extern crate self as shapegrad;

// Each layer imports only from those above it; `tests/layers.rs` checks that.
mod error;

pub mod shape;

pub mod element;

mod array;

mod kernel;

mod backend;

mod autodiff;

mod ops;

pub mod tensor;

pub mod value;

pub mod module;

pub mod loss;

pub mod nn;

pub mod optim;

pub mod transform;

pub mod io;

pub mod data;

pub mod train;

#[cfg(feature = "cuda")]
pub mod cuda;

#[cfg(feature = "mpi")]
pub mod distributed;

pub use autodiff::{Gradients, Id};
pub use error::Error;
pub use shapegrad_derive::{Build, Convert, Params, Sequential};
pub use tensor::{Cpu, Tensor};

/// Everything that a program commonly names.
#[allow(unused_imports)]
pub mod prelude {
    #[cfg(feature = "cuda")]
    pub use crate::cuda::*;
    #[cfg(feature = "mpi")]
    pub use crate::distributed::*;
    pub use crate::{Build, Convert, Error, Gradients, Id, Params, Sequential};
    pub use crate::{data::*, io::*, loss::*, nn::*, optim::*, train::*, transform::*};
    pub use crate::{element::*, module::*, shape::*, tensor::*, value::*};
}
