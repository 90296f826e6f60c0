//! Linear algebra on batches of matrices.
//!
//! Each op casts to `f64`, and rounds only its results. Its values come from the host. Its derivative
//! is written in products and in these same ops, so it has every order.

mod exponential;
mod factors;
mod matrices;
mod spectra;
mod systems;

pub use exponential::matrix_exp;
pub use factors::{cholesky, lstsq, qr};
pub use spectra::{eigh, svd};
pub use systems::{inv, slogdet, solve, solve_triangular};
