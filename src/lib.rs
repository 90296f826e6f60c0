//! Deep learning where a network is a type. A shape mistake is a compile error, a gradient is never
//! dropped without a word, and the CPU kernels are tuned for training.
//!
//! ```
//! use shapegrad::prelude::*;
//!
//! let dev = Cpu::seeded(0);
//! let mut model: (Linear<2, 16>, Tanh, Linear<16, 2>) = dev.build();
//! let mut adam = Adam::new(&model, AdamConfig { lr: 0.05, ..Default::default() });
//!
//! let x = dev.tensor([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]]);
//! let labels = dev.tensor([0i64, 1, 1, 0]);
//! for _ in 0..200 {
//!     let loss = cross_entropy(model.forward_mut(x.trace()), &labels);
//!     adam.update(&mut model, &loss.backward())?;
//! }
//! assert_eq!(model.forward(x).argmax::<-1>().array(), [0, 1, 1, 0]);
//! # Ok::<(), Error>(())
//! ```
//!
//! Start with [`Tensor`], [`nn`] and [`module`]; [`prelude`] has what programs commonly name. The manual is in the
//! package's `docs` folder.
//!
//! | feature | adds |
//! | --- | --- |
//! | `cuda` | the `Cuda` device, and captured training steps |
//! | `fft` | Fourier transforms |
//! | `linalg` | linear systems and matrix decompositions |
//! | `mpi` | training across processes and machines |
//! | `ndarray` | conversion to and from `ndarray` |
//! | `npy` | `.npy` and `.npz` files |
//! | `onnx` | export of a model to an ONNX file |
//! | `serde` | `Serialize` and `Deserialize` for `Value` |
//! | `full` | all of these but `mpi`, which needs a system library |

// The derives name this crate by its public name.
extern crate self as shapegrad;

// Each layer imports only from those above it; `tests/layers.rs` checks that.
mod error;

mod user_line;

mod moment;

pub mod warnings;

pub mod shape;

pub mod element;

mod array;

mod kernel;

mod backend;

mod graph;

mod autodiff;

mod ops;

pub mod tensor;

pub mod value;

#[cfg(feature = "fft")]
pub mod fft;

#[cfg(feature = "linalg")]
pub mod linalg;

pub mod distributions;

pub mod module;

pub mod loss;

pub mod nn;

pub mod optim;

pub mod transform;

pub mod compile;

pub mod io;

#[cfg(feature = "onnx")]
pub mod onnx;

pub mod data;

pub mod train;

#[cfg(feature = "cuda")]
pub mod cuda;

#[cfg(feature = "mpi")]
pub mod distributed;

pub mod prelude;

pub use autodiff::{Gradients, Id};
#[doc(hidden)]
pub use backend::{kernels_run, without_kernels};
pub use error::Error;
/// The version of `rand` whose traits [`element::Generator::rng`] implements.
pub use rand;
/// Einstein summation: the product of float tensors, owned or borrowed, summed over each label that
/// the result lacks. The compiler checks the equation against the operands' shapes, and works out the
/// result's.
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// let (a, v) = (dev.tensor([[1.0f32, 2.0], [3.0, 4.0]]), dev.tensor([1.0f32, 10.0]));
/// assert_eq!(einsum!("ij,j->i", &a, &v).array(), [21.0, 43.0]);
/// assert_eq!(einsum!("i,ij,j", &v, &a, &v).item(), 451.0);
/// assert_eq!(einsum!("...ii->...", a).item(), 5.0);
/// ```
///
/// - A label is a letter. One that an operand has twice takes a diagonal.
/// - `...` stands for the axes that have no letter. They broadcast together, and are summed if the
///   result has no `...`.
/// - Without `->`, the result has `...` and then the letters that occur once, in ASCII order.
/// - Only the axis [`One`] stretches. Run-time sizes that differ are a panic.
/// - Operands are multiplied two at a time, the cheapest pair first, as matrix products.
///
pub use shapegrad_derive::einsum;
pub use shapegrad_derive::{Build, Convert, Params, Sequential};
// Here too, because rustc spells a type by its shortest path.
pub use shape::{Const, One};
pub use tensor::{Cpu, Tensor};

/// Runs the Rust snippets of the README and the manual as tests.
#[cfg(doctest)]
mod manual {
    macro_rules! pages {
        ($($(#[$condition:meta])? $Name:ident $path:literal;)*) => {$(
            $(#[$condition])?
            #[doc = include_str!(concat!("../", $path, ".md"))]
            struct $Name;
        )*};
    }

    pages! {
        Readme "README";
        Start "docs/start";
        Shapes "docs/shapes";
        Gradients "docs/gradients";
        Functions "docs/functions";
        Values "docs/values";
        Layers "docs/layers";
        Graphs "docs/graphs";
        Training "docs/training";
        Weights "docs/weights";
        Compile "docs/compile";
        Shipping "docs/shipping";
        Files "docs/files";
        Porting "docs/porting";
        #[cfg(all(feature = "fft", feature = "linalg"))] Science "docs/science";
        #[cfg(feature = "cuda")] Gpu "docs/gpu";
        #[cfg(feature = "mpi")] Distributed "docs/distributed";
        Released "tests/released/manual";
    }
}
