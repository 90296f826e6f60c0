//! The inner loops of a [`Format`], behind a pointer. The loops around them, in `halves.rs`, are then
//! compiled once for each half type, and not again for each instruction set.

use super::format::Format;
use super::pack_halves::{pack_across, pack_along};
use super::{Matrix, Panel, Product};
use crate::backend::cpu::simd::Storable;

/// Each `unsafe` method asks what the function that it stands for does.
pub trait Kernels<H: Storable>: Sync {
    /// The terms in a lane.
    fn terms(&self) -> usize;
    fn lanes(&self) -> usize;
    /// The columns in a full panel.
    fn width(&self) -> usize;

    unsafe fn pack_along(&self, from: Matrix<'_, H>, rows: usize, terms: usize, to: &mut [f32]);
    unsafe fn pack_across(
        &self,
        from: Matrix<'_, H>,
        size: [usize; 2],
        width: usize,
        to: &mut [f32],
    );
    unsafe fn panel(&self, panel: &Panel<'_>);
    unsafe fn dots(&self, product: &Product<'_, f32, H>);
    unsafe fn stream(&self, product: &Product<'_, f32, H>);
}

impl<H: Storable, F: Format<Element = H>> Kernels<H> for F {
    fn terms(&self) -> usize {
        F::TERMS
    }

    fn lanes(&self) -> usize {
        F::LANES
    }

    fn width(&self) -> usize {
        F::TILE_VECTORS * F::LANES
    }

    unsafe fn pack_along(&self, from: Matrix<'_, H>, rows: usize, terms: usize, to: &mut [f32]) {
        // SAFETY: the caller's promise.
        unsafe { pack_along(*self, from, rows, terms, to) }
    }

    unsafe fn pack_across(
        &self,
        from: Matrix<'_, H>,
        size: [usize; 2],
        width: usize,
        to: &mut [f32],
    ) {
        // SAFETY: the caller's promise.
        unsafe { pack_across(*self, from, size, width, to) }
    }

    unsafe fn panel(&self, panel: &Panel<'_>) {
        // SAFETY: the caller's promise.
        unsafe { panel.run_as(*self) }
    }

    unsafe fn dots(&self, product: &Product<'_, f32, H>) {
        // SAFETY: the caller's promise.
        unsafe { product.dots(*self) }
    }

    unsafe fn stream(&self, product: &Product<'_, f32, H>) {
        // SAFETY: the caller's promise.
        unsafe { product.stream(*self) }
    }
}
