//! One call of a transformed function, with the types erased.

use crate::autodiff::{Found, Goal, Id, IdSet, Order, Var, sweep};
use crate::error::{Error, Result};
use crate::module::{Params, Paths, trainables};

/// The inputs of a call, in the order in which they stand in their structure.
#[derive(Default)]
pub struct Call {
    /// Whether the caller is on a tape itself, so that the results are traced.
    nested: bool,
    /// The tensors as the caller holds them.
    pub(super) given: Vec<Var>,
    /// The same as the function gets them: traced, under new ids.
    pub(super) arguments: Vec<Var>,
    /// The trainable tensors of the models, each once.
    pub(super) parameters: Vec<Id>,
    /// The ids of the arguments and the parameters.
    ids: IdSet,
    /// Whether the results depend on something that takes a gradient.
    pub(super) cut: bool,
}

impl Call {
    pub(super) fn new(nested: bool) -> Self {
        Self { nested, ..Self::default() }
    }

    /// Takes in a tensor, and returns the function's argument for it.
    pub(super) fn tensor(&mut self, given: Var) -> Result<Var> {
        let mut outer = given.clone().traced_if(self.nested);
        outer.publish()?;
        let argument = match self.nested && outer.has_history() {
            true => outer.alias(),
            false => outer.detach().traced(),
        };
        self.cut |= given.taints();
        self.given.push(given);
        self.ids.insert(argument.id());
        self.arguments.push(argument.clone());
        Ok(argument)
    }

    /// Takes in a model, and returns the ids of its trainable tensors.
    pub(super) fn model(&mut self, model: &dyn Params) -> Vec<Id> {
        let ids: Vec<Id> = trainables(model, Paths::Unnamed).map(|(_, var)| var.id()).collect();
        self.parameters.extend(ids.iter().filter(|&&id| self.ids.insert(id)));
        ids
    }

    /// Notes what else the function's `outputs` depend on.
    pub(super) fn returned(&mut self, outputs: &[Var]) {
        let arguments = self.arguments.iter().map(Var::id).collect();
        self.cut = self.cut || outputs.iter().any(|output| output.reaches_past(&arguments));
    }

    /// The order of a sweep whose results go to the caller.
    pub(super) fn order(&self) -> Order {
        if self.nested { Order::Higher } else { Order::First }
    }

    /// Sends each root's gradient back to the arguments and the parameters.
    pub(super) fn pull(&self, roots: Vec<(Var, Var)>, order: Order) -> Result<Found> {
        sweep(roots, Goal::Only(&self.ids), order)
    }

    /// The gradient of each argument, for the caller.
    pub(super) fn gradients(&self, found: &Found) -> Result<Vec<Var>> {
        self.arguments
            .iter()
            .map(|argument| Ok(self.hand_back(found.or_zeros(argument)?)))
            .collect()
    }

    /// A result as the caller gets it.
    pub(super) fn hand_back(&self, result: Var) -> Var {
        if self.nested { result } else { result.off_tape(self.cut) }
    }
}

/// Refuses `found` unless it has a tensor like each of `expected`.
pub(super) fn alike(what: &str, expected: &[Var], found: &[Var]) -> Result<()> {
    let form = |var: &Var| (*var.dims(), var.dtype(), var.array().place());
    if expected.iter().map(form).eq(found.iter().map(form)) {
        return Ok(());
    }
    let [expected, found] =
        [expected, found].map(|vars| vars.iter().map(Var::array).collect::<Vec<_>>());
    Err(Error::Shape(format!("{what} must be {expected:?}, not {found:?}")))
}
