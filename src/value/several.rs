//! Ops on floats that give several results.

use super::mapping::columns;
use super::promotion::{as_float, unify};
use super::{Leaf, Value};
use crate::autodiff::Var;
use crate::error::{Result, catch};
use crate::user_line::note_caller;

type Apply<'a> = &'a dyn Fn(Vec<Var>) -> Result<Vec<Var>>;

impl Value {
    /// An op of `N` operands, which are promoted to one float type, and `M` results. If an operand is
    /// a list, each result is one; if the op fails, each is that error.
    #[track_caller]
    pub(super) fn of_floats<const N: usize, const M: usize>(
        op: &str,
        operands: [Value; N],
        apply: impl Fn([Var; N]) -> Result<[Var; M]>,
    ) -> [Value; M] {
        let _line = note_caller();
        let apply = |vars: Vec<Var>| Ok(apply(vars.try_into().ok().expect("one each"))?.into());
        match catch(|| results(op, operands.into(), M, &apply)) {
            Ok(values) => values.try_into().expect("the op has this many results"),
            Err(error) => std::array::from_fn(|_| Value::error(error.clone())),
        }
    }

    /// The same for one result.
    #[track_caller]
    pub(super) fn one_of_floats<const N: usize>(
        op: &str,
        operands: [Value; N],
        apply: impl Fn([Var; N]) -> Result<Var>,
    ) -> Value {
        let [y] = Self::of_floats(op, operands, |vars| Ok([apply(vars)?]));
        y
    }
}

fn results(op: &str, operands: Vec<Value>, count: usize, apply: Apply<'_>) -> Result<Vec<Value>> {
    match columns(op, operands)? {
        Ok(columns) => {
            let mut lists = vec![Vec::new(); count];
            for column in columns {
                let items = results(op, column, count, apply)?;
                lists.iter_mut().zip(items).for_each(|(list, item)| list.push(item));
            }
            Ok(lists.into_iter().map(Value::from).collect())
        }
        Err(tensors) => {
            let leaves =
                tensors.into_iter().map(|x| x.into_leaf(op)).collect::<Result<Vec<_>>>()?;
            let device = leaves.iter().find_map(|leaf| leaf.device.clone());
            let vars = apply(unify(op, leaves)?.into_iter().map(as_float).collect())?;
            let publish = |var| Leaf { device: device.clone(), ..Leaf::new(var) }.published();
            vars.into_iter().map(publish).collect()
        }
    }
}
