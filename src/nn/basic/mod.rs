//! Activations, dropout, changes of shape and combinators.
