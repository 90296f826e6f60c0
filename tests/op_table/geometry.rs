//! The rows for `einsum`, diagonals, vectors and repeats.

use super::table::{Input, Table, real};
use crate::erased::{Dyn1, Dyn2, Dyn3};
use shapegrad::prelude::*;

pub fn rows<E: Float>(table: &mut Table<E>) {
    macro_rules! rows {
        ($($name:literal: |$n:ident| $($x:ident: $S:ty = $dims:expr),* => $op:expr;)*) => {$({
            fn inputs($n: usize) -> Vec<Input> {
                vec![$(real(&$dims)),*]
            }
            table.op($name, inputs, |given| {
                let mut positions = 0..;
                $(let $x = given.get::<$S>(positions.next().expect("they never end"));)*
                $op.into()
            });
        })*};
    }
    rows! {
        "einsum, batched": |n| a: Dyn3 = [2, n, 3], b: Dyn3 = [3, 2, n] => einsum!("bij,jbk->kbi", a, b);
        "einsum, three operands": |n| a: Dyn2 = [3, n], b: Dyn2 = [n, 2], c: Dyn1 = [2]
            => einsum!("ij,jk,k", a, b, c);
        "einsum, a diagonal and dots": |n| a: Dyn3 = [2, n, n], b: Dyn1 = [n]
            => einsum!("...ii,i->...", a, b);
        "outer": |n| a: Dyn1 = [n], b: Dyn1 = [3] => a.outer(b);
        "cross": |n| a: Dyn2 = [n, 3], b: Dyn1 = [3] => a.cross(b);
        "normalize": |n| x: Dyn3 = [2, 3, n] => x.normalize::<1>();
        "cosine_similarity": |n| a: Dyn2 = [n, 3], b: Dyn1 = [3] => a.cosine_similarity(b);
        "cdist": |n| a: Dyn3 = [2, n, 3], b: Dyn2 = [4, 3] => a.cdist(b + 0.25);
        "cdist, to themselves": |n| a: Dyn2 = [n, 3] => a.clone().cdist(a);
        "diag_embed": |n| x: Dyn2 = [2, n] => x.diag_embed();
        "diagonal": |n| x: Dyn3 = [2, n, n] => x.diagonal();
        "diagonal_at": |n| x: Dyn3 = [n, 3, 4] => x.diagonal_at(2);
        "eye": |n| x: Dyn2 = [n, 3] => x.device().eye_shaped::<_, _, E>(x.shape()).expect("it fits") * x;
        "tile": |n| x: Dyn3 = [2, n, 3] => x.tile::<1, 2>();
        "repeat_interleave": |n| x: Dyn3 = [2, n, 3] => x.repeat_interleave::<1, 2>();
        "meshgrid": |n| a: Dyn1 = [n], b: Dyn1 = [3] => <[_; 2]>::from((a, b).meshgrid()).stack::<-1>();
    }
}
