//! Linear algebra in `f64`, by `faer`.
//!
//! Only its low-level functions are used, because they are told to stay on one thread. The others
//! ask a global setting, which any crate of the program can change.

mod exponential;
mod factors;
mod matrix;
mod systems;

use super::batch::for_each_item;
use crate::array::Array;
use crate::error::Result;
use crate::kernel::{HostOp, Linalg};
use matrix::load;

pub fn run(op: &HostOp, routine: Linalg, operands: &[Array]) -> Result<Vec<Array>> {
    for_each_item::<f64>(op, operands, &|| {
        Box::new(move |inputs, outputs| {
            let matrix = |n: usize| load(inputs[n], &op.operands[n]);
            match routine {
                Linalg::Cholesky => factors::cholesky(matrix(0), outputs[0]),
                Linalg::Qr { rounding } => factors::qr(matrix(0), rounding, outputs),
                Linalg::Svd => factors::svd(matrix(0), outputs),
                Linalg::Eigh => factors::eigh(matrix(0), outputs),
                Linalg::Lu { refuse_singular } => systems::lu(matrix(0), refuse_singular, outputs),
                Linalg::LuSolve { transposed } => {
                    systems::lu_solve(&matrix(0), inputs[1], transposed, matrix(2), outputs[0]);
                    Ok(())
                }
                Linalg::TriangularSolve(triangle) => {
                    systems::triangular_solve(&matrix(0), triangle, matrix(1), outputs[0])
                }
                Linalg::Exp => {
                    exponential::exp(matrix(0), outputs[0]);
                    Ok(())
                }
            }
        })
    })
}
