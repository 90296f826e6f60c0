//! Linear systems, inverses and determinants.

use super::matrices::{batch, batched, identities, run, sizes, squares};
use crate::array::Array;
use crate::autodiff::{Record, Save, Var, share_tape};
use crate::element::DType;
use crate::error::{Error, Result};
use crate::kernel::{Linalg, Routine, Triangle};
use crate::ops::checks::same_device;
use crate::ops::host::{all, on_host};
use crate::ops::slicing::{tril, triu};
use crate::shape::{Axes, Dims};

/// `a⁻¹ b`
pub fn solve(a: Var, b: Var) -> Result<Var> {
    let [a, b] = share_tape("solve", [a, b]);
    let (a, _) = squares("solve", a)?;
    for_right_hand_side("solve", a, b, |a, b| Solver::lu("solve", &a, true)?.0.solve("solve", a, b))
}

/// The same for a matrix of which only one `triangle` is read.
pub fn solve_triangular(a: Var, b: Var, triangle: Triangle) -> Result<Var> {
    let op = "solve_triangular";
    let [a, b] = share_tape(op, [a, b]);
    let (a, _) = squares(op, a)?;
    for_right_hand_side(op, a, b, |a, b| Solver::Triangular(triangle).solve(op, a, b))
}

pub fn inv(a: Var) -> Result<Var> {
    let (a, dtype) = squares("inv", a)?;
    let (identities, (solver, _)) = (identities(&a), Solver::lu("inv", &a, true)?);
    Ok(solver.solve("inv", a, identities)?.cast(dtype))
}

/// The determinant's sign, which is a constant, and the logarithm of its magnitude.
pub fn slogdet(a: Var) -> Result<[Var; 2]> {
    let (a, dtype) = squares("slogdet", a)?;
    let (solver, [sign, log]) = Solver::lu("slogdet", &a, false)?;
    let sign = if sizes(&a) == [0, 0] { a.full_like(batch(&a), 1) } else { sign.into() };
    let [log] =
        all(Record::of("slogdet", [&a], Save::Inputs).finish_many(vec![log], move |cx, dys| {
            let [Some(dy)] = all(dys) else { unreachable!("the only output has a gradient") };
            // da = dy a⁻ᵀ
            let a = cx.input(0).transposed();
            let (identities, dims) = (identities(&a), batched(dy.dims(), &[1, 1]));
            Ok(vec![Some(solver.transposed().solve("slogdet", a, identities)? * dy.reshape(dims))])
        }));
    Ok([sign, log].map(|y| y.cast(dtype)))
}

/// Checks `b`, a vector or matrices, against the matrices `a`, and gives `solution` both as matrices
/// in `f64`. The result has the form and the type of `b`.
pub fn for_right_hand_side(
    op: &str,
    a: Var,
    b: Var,
    solution: impl FnOnce(Var, Var) -> Result<Var>,
) -> Result<Var> {
    same_device(op, &a, &b)?;
    let (dims, dtype, [rows, unknowns]) = (*b.dims(), b.dtype(), sizes(&a));
    if dims.get(dims.len().saturating_sub(2)) != Some(&rows) {
        return Err(Error::Shape(format!(
            "{op}: the matrix has {rows} rows, but the right-hand side has shape {dims:?}"
        )));
    }
    let b = b.cast(DType::F64);
    let b = if dims.len() == 1 { b.unsqueeze(1) } else { b };
    let both =
        batch(&a).broadcast(&batch(&b)).ok_or_else(|| Error::mismatch(op, a.dims(), &dims))?;
    let columns = sizes(&b)[1];
    Dims::checked(&batched(&both, &[rows.max(unknowns), columns]))?;
    let x = if a.rank() == 2 && b.rank() > 2 {
        // With one matrix for the whole batch, that is only more columns.
        let x = solution(a, b.transposed().into_rows().transposed())?;
        x.transposed().reshape(batched(&both, &[columns, unknowns])).transposed()
    } else {
        solution(a, b)?
    };
    let last = Axes::one(x.rank() - 1);
    Ok(if dims.len() == 1 { x.squeeze(last) } else { x }.cast(dtype))
}

/// What it takes to solve with some matrices.
#[derive(Clone)]
pub enum Solver {
    Triangular(Triangle),
    /// The factors are constants, and serve every derivative too.
    Lu {
        factors: Array,
        order: Array,
        transposed: bool,
    },
}

impl Solver {
    /// Also gives the determinant's sign and logarithm.
    fn lu(op: &'static str, a: &Var, refuse_singular: bool) -> Result<(Self, [Array; 2])> {
        let [n, _] = sizes(a);
        let results = run(op, Linalg::Lu { refuse_singular }, a, &[&[n, n], &[n], &[], &[]])?;
        let [factors, order, sign, log] = all(results);
        Ok((Self::Lu { factors, order, transposed: false }, [sign, log]))
    }

    /// The solver for the transposed matrices.
    fn transposed(&self) -> Self {
        match self.clone() {
            Self::Triangular(Triangle::Lower) => Self::Triangular(Triangle::Upper),
            Self::Triangular(Triangle::Upper) => Self::Triangular(Triangle::Lower),
            Self::Lu { factors, order, transposed } => {
                Self::Lu { factors, order, transposed: !transposed }
            }
        }
    }

    /// `a⁻¹ b`, for the matrices `a` that this solves with. Their batch broadcasts with that of `b`.
    pub fn solve(self, op: &'static str, a: Var, b: Var) -> Result<Var> {
        let both = batch(&a).broadcast(&batch(&b)).expect("they broadcast");
        let (dims @ [n, _], given) = (sizes(&b), [*a.dims(), *b.dims()]);
        Dims::checked(&batched(&both, &[n, n]))?;
        let stretch = |x: &Array, item: &[usize]| x.clone().broadcast(batched(&both, item));
        let (routine, mut operands) = match self {
            Self::Triangular(triangle) => {
                (Linalg::TriangularSolve(triangle), vec![stretch(a.array(), &[n, n])])
            }
            Self::Lu { ref factors, ref order, transposed } => (
                Linalg::LuSolve { transposed },
                vec![stretch(factors, &[n, n]), stretch(order, &[n])],
            ),
        };
        operands.push(stretch(b.array(), &dims));
        let operands: Vec<&Array> = operands.iter().collect();
        let x = on_host(op, Routine::Linalg(routine), both.len(), &operands, &[&dims])?;

        let record = Record::of(op, [&a, &b], Save::InputsAndOutput);
        let [x] = all(record.finish_many(x, move |cx, dxs| {
            let [Some(dx)] = all(dxs) else { unreachable!("the only output has a gradient") };
            // db = a⁻ᵀ dx, and da = -db xᵀ
            let db = self.transposed().solve(op, cx.input(0).transposed(), dx)?;
            let da = cx.wants(0).then(|| {
                let da = (-db.clone()).matmul(cx.output().transposed()).sum_to(given[0]);
                match self {
                    Self::Triangular(Triangle::Lower) => tril(da, 0),
                    Self::Triangular(Triangle::Upper) => triu(da, 0),
                    Self::Lu { .. } => Ok(da),
                }
            });
            Ok(vec![da.transpose()?, cx.wants(1).then(|| db.sum_to(given[1]))])
        }));
        Ok(x)
    }
}
