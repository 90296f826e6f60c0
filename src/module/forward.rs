//! The forward pass.

use super::Params;
use super::mode::Training;
use crate::error::{Error, OrPanic};
use crate::user_line::note_caller;

/// A layer or a network that takes an `X`.
///
/// Write the pass once, in `try_forward`; [`Forward`] gives the ways to call it. A layer that acts
/// differently in training has a [`Mode`](super::Mode) field.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot take `{X}`",
    label = "wrong rank, element type or device; or a reference, which needs `clone`"
)]
pub trait Module<X>: Params {
    /// What it gives.
    type Output;

    /// The pass, with an error for run-time sizes or data that do not fit.
    fn try_forward(&self, x: X) -> Result<Self::Output, Error>;
}

/// The ways to run any [`Module`].
pub trait Forward: Params {
    /// Evaluates: no dropout, and norms use their running statistics. A traced `x` is still traced.
    ///
    /// # Panics
    /// Where `try_forward` gives an error.
    #[track_caller]
    fn forward<X>(&self, x: X) -> <Self as Module<X>>::Output
    where
        Self: Module<X>,
    {
        let _line = note_caller();
        self.try_forward(x).or_panic()
    }

    /// Trains: dropout is on, and norms update their running statistics, whatever the tape.
    ///
    /// # Panics
    /// Where `try_forward` gives an error.
    #[track_caller]
    fn forward_mut<X>(&mut self, x: X) -> <Self as Module<X>>::Output
    where
        Self: Module<X>,
    {
        self.try_forward_mut(x).or_panic()
    }

    /// [`forward_mut`](Self::forward_mut), with an error and not a panic. A pass that fails
    /// changes no running statistics.
    #[track_caller]
    fn try_forward_mut<X>(&mut self, x: X) -> Result<<Self as Module<X>>::Output, Error>
    where
        Self: Module<X>,
    {
        let _line = note_caller();
        let mut training = Training::begin(self)?;
        let output = training.model.try_forward(x);
        training.succeeded = output.is_ok();
        output
    }

    /// Runs `pass` in training mode, for a model with other methods than `forward`. Running
    /// statistics are written when it returns, whatever it returns, and not if it panics.
    #[track_caller]
    fn training<R>(&mut self, pass: impl FnOnce(&Self) -> R) -> R {
        let _line = note_caller();
        let mut training = Training::begin(self).or_panic();
        let output = pass(training.model);
        training.succeeded = true;
        output
    }
}

impl<M: Params + ?Sized> Forward for M {}
