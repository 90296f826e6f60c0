//! Callers that were written against release 0.1. They must compile and give its results in every
//! later release, so never edit one to make it pass, except to allow a new warning. `manual.md` has more,
//! which run as doctests.
//!
//! The expected numbers were printed by that release.

mod names;
mod own_parts;
mod sharing;
mod training;

#[track_caller]
fn assert_results(found: &[f64], released: &[f64]) {
    let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= 1e-4 * b.abs();
    let agree = found.len() == released.len() && found.iter().zip(released).all(is_close);
    assert!(agree, "{found:.6?} were {released:?}");
}
