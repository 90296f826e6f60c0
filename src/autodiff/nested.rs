//! A backward closure that finds its gradients by a sweep of its own.

use super::context::Context;
use super::gradients::Swept;
use super::identity::IdSet;
use super::sweep::nested_sweep;
use super::var::Var;
use crate::array::Array;
use crate::error::{OrPanic, Result};

impl Context<'_> {
    /// A saved input, traced, for a computation that the closure differentiates by a sweep of its
    /// own. If its gradient is wanted, it has a new id at which that sweep can stop.
    pub fn restart(&self, input: usize) -> Var {
        match (self.wants(input), self.is_recording()) {
            (true, true) => self.input(input).alias(),
            (true, false) => self.input(input).traced(),
            (false, _) => self.input(input).traced_if(true, self.node.name, "an input"),
        }
    }

    /// Differentiates what the closure has computed from restarted inputs, as far as `ids`.
    pub fn sweep(&self, roots: Vec<(Var, Var)>, ids: &IdSet) -> Result<Swept> {
        nested_sweep(roots, ids, self.pass)
    }

    /// The gradients of the saved inputs, by differentiating `composed`, a definition of the op
    /// in other ops. This gives a fused op its higher derivatives.
    pub fn through(&self, dy: Var, composed: impl FnOnce(&[Var]) -> Var) -> Vec<Option<Var>> {
        self.through_many(vec![Some(dy)], |inputs| vec![composed(inputs)])
    }

    /// The same for an op of several outputs.
    pub fn through_many(
        &self,
        dys: Vec<Option<Var>>,
        composed: impl FnOnce(&[Var]) -> Vec<Var>,
    ) -> Vec<Option<Var>> {
        let inputs = self.restarted();
        self.back_to(&inputs, composed(&inputs), dys)
    }

    fn restarted(&self) -> Vec<Var> {
        (0..self.inputs()).map(|n| self.restart(n)).collect()
    }

    /// The wanted gradients of the restarted `inputs`, given those of `outputs`.
    fn back_to(
        &self,
        inputs: &[Var],
        outputs: Vec<Var>,
        dys: Vec<Option<Var>>,
    ) -> Vec<Option<Var>> {
        let id = |n: usize| self.wants(n).then(|| inputs[n].id());
        let ids: IdSet = (0..inputs.len()).filter_map(id).collect();
        let roots = outputs.into_iter().zip(dys).filter_map(|(y, dy)| Some((y, dy?))).collect();
        let mut found = self.sweep(roots, &ids).or_panic().gradients;
        (0..inputs.len()).map(|n| found.remove(&id(n)?)).collect()
    }

    /// The gradients of three inputs from a fused `kernel`, or through `composed` if that declines
    /// or the pass is recorded.
    pub fn fused_or(
        &self,
        dy: Var,
        kernel: impl FnOnce(Array) -> Result<[Array; 3], Array>,
        composed: impl FnOnce(&[Var]) -> Var,
    ) -> Vec<Option<Var>> {
        if self.is_recording() {
            return self.through(dy, composed);
        }
        match kernel(dy.into_array()) {
            Ok(gradients) => gradients.map(|gradient| Some(gradient.into())).into(),
            Err(dy) => self.through(dy.into(), composed),
        }
    }
}
