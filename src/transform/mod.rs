//! Gradients as functions, higher derivatives, custom ops and gradient checks.
