//! One call of a transformed function, with the types erased.

use crate::autodiff::{Form, Goal, Id, IdSet, Origin, Pass, Swept, Var, sweep};
use crate::error::{Error, Result};
use crate::module::{Params, Paths, trainables};

/// The inputs of a call, in the order in which they stand in their structure.
#[derive(Default)]
pub struct Call {
    /// The name of the transform.
    pub(super) name: &'static str,
    /// Whether it only collects the tensors of a structure, and makes no arguments for them.
    collects: bool,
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
    /// What the results owe to tensors other than the arguments, if they are not traced.
    pub(super) origin: Origin,
}

impl Call {
    pub(super) fn new(name: &'static str, nested: bool) -> Self {
        Self { name, nested, ..Self::default() }
    }

    /// One whose only use is [`given`](Self::given).
    pub(super) fn collector() -> Self {
        Self { collects: true, ..Self::default() }
    }

    /// Takes in a tensor, and returns the function's argument for it.
    pub(super) fn tensor(&mut self, given: Var) -> Result<Var> {
        if self.collects {
            let unused = given.detach();
            self.given.push(given);
            return Ok(unused);
        }
        let mut argument = match self.nested {
            true => given
                .clone()
                .traced_if(true, self.name, format_args!("input {}", self.given.len() + 1))
                .alias(),
            false => given.detach().traced(),
        };
        argument.publish()?;
        self.depend_on(std::slice::from_ref(&given));
        self.given.push(given);
        self.ids.insert(argument.id());
        self.arguments.push(argument.clone());
        Ok(argument)
    }

    /// Notes that the results are computed from `tensors`.
    pub(super) fn depend_on(&mut self, tensors: &[Var]) {
        if !self.nested {
            self.origin = std::mem::take(&mut self.origin).and(Origin::untraced(tensors));
        }
    }

    /// Takes in a model, and returns the ids of its trainable tensors.
    pub(super) fn model(&mut self, model: &dyn Params) -> Vec<Id> {
        let ids: Vec<Id> = trainables(model, Paths::Unnamed).map(|(_, var)| var.id()).collect();
        self.parameters.extend(ids.iter().filter(|&&id| self.ids.insert(id)));
        ids
    }

    /// Notes what else the function's `outputs` depend on.
    pub(super) fn returned(&mut self, outputs: &[Var]) {
        if !self.nested && !self.origin.is_off_tape() {
            let arguments = self.arguments.iter().map(Var::id).collect();
            let beyond = Origin::without_tape(outputs, &arguments);
            self.origin = std::mem::take(&mut self.origin).and(beyond);
        }
    }

    /// The kind of a sweep whose results go to the caller.
    pub(super) fn pass(&self) -> Pass {
        if self.nested { Pass::Recorded } else { Pass::Plain }
    }

    /// Sends each root's gradient back to the arguments and the parameters.
    pub(super) fn pull(&self, roots: Vec<(Var, Var)>, pass: Pass) -> Result<Swept> {
        sweep(roots, Goal::Only(&self.ids), pass)
    }

    /// The gradient of each argument, for the caller.
    pub(super) fn gradients(&self, swept: &Swept) -> Result<Vec<Var>> {
        self.arguments
            .iter()
            .map(|argument| Ok(self.hand_back(swept.or_zeros(argument)?)))
            .collect()
    }

    /// A result as the caller gets it.
    pub(super) fn hand_back(&self, result: Var) -> Var {
        if self.nested { result } else { result.with_untraced_origin(&self.origin) }
    }
}

/// The sizes, type and device of each of `tensors`.
pub(super) fn forms(tensors: &[Var]) -> Vec<Form> {
    tensors.iter().map(|tensor| Form::of(tensor.array())).collect()
}

/// Refuses `found` unless it has a tensor like each of `expected`.
pub(super) fn alike(what: &str, expected: &[Var], found: &[Var]) -> Result<()> {
    let (expected, found) = (forms(expected), forms(found));
    match expected == found {
        true => Ok(()),
        false => Err(Error::Shape(format!("{what} must be {expected:?}, not {found:?}"))),
    }
}
