//! Printing.

impl<S, E, D, T> std::fmt::Debug for super::Tensor<S, E, D, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.var.array().fmt(f)
    }
}
