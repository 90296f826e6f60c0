//! The cases for linear algebra. `part` picks one of several results; `factors` is all of them, each
//! flattened, one after another.

use super::Call;
use crate::erased::{Any, Dyn1, Dyn2, Dyn3};
use shapegrad::linalg::{Triangle, cholesky, eigh, inv, lstsq, matrix_exp, qr, slogdet};
use shapegrad::linalg::{solve, solve_triangular, svd};
use shapegrad::prelude::*;

fn triangle<E: Float>(call: &Call<E>) -> Triangle {
    if call.flag("upper") { Triangle::Upper } else { Triangle::Lower }
}

/// The result of `call`, if its op is one of these.
pub fn apply<E: Float>(call: &Call<E>) -> Option<Any> {
    let (a, b) = (|| call.get::<Dyn3>(0), || call.get::<Dyn3>(1));
    let part = call.args["part"].as_str().unwrap_or_default();
    let factors = match (call.op, part) {
        ("cholesky", _) => return Some(cholesky(a()).unwrap().into()),
        ("inv", _) => return Some(inv(a()).unwrap().into()),
        ("matrix_exp", _) => return Some(matrix_exp(a()).unwrap().into()),
        ("solve", _) if call.dims(1).len() == 1 => {
            return Some(solve(call.get::<Dyn2>(0), call.get::<Dyn1>(1)).unwrap().into());
        }
        ("solve", _) => return Some(solve(a(), b()).unwrap().into()),
        ("solve_triangular", _) => {
            return Some(solve_triangular(a(), b(), triangle(call)).unwrap().into());
        }
        ("lstsq", _) => return Some(lstsq(a(), b()).unwrap().into()),
        ("slogdet", "sign") => return Some(slogdet(a()).unwrap().0.into()),
        ("slogdet", "logabsdet") => return Some(slogdet(a()).unwrap().1.into()),
        ("eigh", "values") => return Some(eigh(a()).unwrap().0.into()),
        ("svd", "values") => return Some(svd(a()).unwrap().1.into()),
        ("qr", "factors") => {
            let (q, r) = qr(a()).unwrap();
            vec![q.flatten::<0>(), r.flatten::<0>()]
        }
        ("eigh", "factors") => {
            let (values, vectors) = eigh(a()).unwrap();
            vec![values.flatten::<0>(), vectors.flatten::<0>()]
        }
        ("svd", "factors") => {
            let (u, s, vh) = svd(a()).unwrap();
            vec![u.flatten::<0>(), s.flatten::<0>(), vh.flatten::<0>()]
        }
        _ => return None,
    };
    Some(factors.concat::<0>().into())
}

/// The same through `Value`.
pub fn on_values<E: Float>(call: &Call<E>, inputs: &[Value]) -> Option<Value> {
    let (a, b) = (inputs[0].clone(), || &inputs[1]);
    let joined = |factors: &[Value]| {
        let flat = |x: &Value| x.clone().reshape(&[x.dims().unwrap().iter().product()]);
        factors.iter().map(flat).collect::<Value>().concat(0)
    };
    Some(match (call.op, call.args["part"].as_str().unwrap_or_default()) {
        ("cholesky", _) => a.cholesky(),
        ("inv", _) => a.inv(),
        ("matrix_exp", _) => a.matrix_exp(),
        ("solve", _) => a.solve(b()),
        ("solve_triangular", _) => a.solve_triangular(b(), triangle(call)),
        ("lstsq", _) => a.lstsq(b()),
        ("slogdet", "sign") => a.slogdet().0,
        ("slogdet", "logabsdet") => a.slogdet().1,
        ("eigh", "values") => a.eigh().0,
        ("svd", "values") => a.svd().1,
        ("qr", "factors") => joined(&<[Value; 2]>::from(a.qr())),
        ("eigh", "factors") => joined(&<[Value; 2]>::from(a.eigh())),
        ("svd", "factors") => joined(&<[Value; 3]>::from(a.svd())),
        _ => return None,
    })
}
