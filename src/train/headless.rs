//! The bar and the plot on WebAssembly, which has no terminal, clock or files for them. The crates
//! that draw them would tie every program there to wasm-bindgen.

use super::curve::Curve;
use crate::error::{Error, Result};

#[derive(Debug)]
pub(super) struct Bar;

impl Bar {
    pub fn new(_steps: usize, _done: usize) -> Self {
        Self
    }

    pub fn hide(&self) {}

    pub fn advance(&self) {}

    pub fn show<'a>(&mut self, _metrics: impl Iterator<Item = (&'a str, f64)>) {}

    pub fn suspend(&self, print: impl FnOnce()) {
        print();
    }

    pub fn clear(&self) {}
}

pub(super) fn svg(_curves: &[Curve]) -> Result<String> {
    Err(Error::Other("plot_file: there are no plot files on WebAssembly".into()))
}
