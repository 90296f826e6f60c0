//! Runs a stretch of a chain's `f32` sums, differences and products in registers.
//!
//! Such an op is quicker than the store of its result. So this is a machine with one *accumulator*, of
//! many vectors, and a result goes to memory only if something other than the next op needs it.

use super::address::{Address, Bases};
use crate::backend::cpu::simd::{Simd, Vector, with_simd};
use crate::kernel::{Binary, Formula, MAX_OPERANDS, Unary};

/// What is done with the accumulator and a block in memory.
#[derive(Clone, Copy, PartialEq)]
enum Action {
    Load,
    Store,
    Add,
    Subtract,
    SubtractFrom,
    Multiply,
    /// It takes nothing from memory.
    Square,
}

#[derive(Default)]
pub struct Arithmetic(Vec<(Action, Address)>);

/// The op of two operands that `formula` is.
pub fn as_arithmetic(
    formula: Formula,
    [a, b, ..]: [Address; MAX_OPERANDS],
) -> Option<(Binary, Address, Address)> {
    match formula {
        Formula::Binary(op @ (Binary::Add | Binary::Sub | Binary::Mul)) => Some((op, a, b)),
        Formula::Unary(Unary::Square) => Some((Binary::Mul, a, a)),
        _ => None,
    }
}

impl Arithmetic {
    /// Appends `output = a op b`. `is_spent` says whether nothing reads a block after this.
    pub fn push(
        &mut self,
        (op, a, b): (Binary, Address, Address),
        output: Address,
        is_spent: impl Fn(Address) -> bool,
    ) {
        let held = self.0.last().map(|&(_, stored)| stored).filter(|held| [a, b].contains(held));
        match held {
            Some(held) if is_spent(held) && (a != b || op == Binary::Mul) => drop(self.0.pop()),
            Some(_) => {}
            None => self.0.push((Action::Load, a)),
        }
        let holds_a = held.is_none_or(|held| held == a);
        let action = match op {
            Binary::Mul if a == b => Action::Square,
            Binary::Mul => Action::Multiply,
            Binary::Add => Action::Add,
            _ if holds_a => Action::Subtract,
            _ => Action::SubtractFrom,
        };
        self.0.extend([(action, if holds_a { b } else { a }), (Action::Store, output)]);
    }

    /// # Safety
    /// Each address has room for `len` numbers at the block that starts at position `start`.
    #[inline]
    pub unsafe fn run(&self, bases: &Bases, start: usize, len: usize) {
        // SAFETY: the caller's promise.
        with_simd!(simd => unsafe { self.block(simd, bases, start, len) });
    }

    /// # Safety
    /// As for `run`.
    #[inline(always)]
    unsafe fn block<S: Simd>(&self, simd: S, bases: &Bases, start: usize, len: usize) {
        let mut done = 0;
        // SAFETY: the caller's promise.
        unsafe {
            // Half of the registers, where there are 32.
            while S::LANES == 16 && len - done >= 16 * S::LANES {
                done += self.vectors::<S, 16>(simd, bases, start, done, S::LANES);
            }
            while len - done >= 8 * S::LANES {
                done += self.vectors::<S, 8>(simd, bases, start, done, S::LANES);
            }
            while len - done >= 2 * S::LANES {
                done += self.vectors::<S, 2>(simd, bases, start, done, S::LANES);
            }
            while len > done {
                done += self.vectors::<S, 1>(simd, bases, start, done, S::LANES.min(len - done));
            }
        }
    }

    /// Does `N` vectors of `lanes` numbers, from `skipped` numbers into the block. It returns how many
    /// numbers that is.
    ///
    /// # Safety
    /// They are in the block.
    #[inline(always)]
    unsafe fn vectors<S: Simd, const N: usize>(
        &self,
        simd: S,
        bases: &Bases,
        start: usize,
        skipped: usize,
        lanes: usize,
    ) -> usize {
        let mut held: [Vector<S>; N] = [simd.splat(0.0); N];
        for &(action, address) in &self.0 {
            let memory = bases.at(address, start).cast::<f32>().wrapping_add(skipped);
            macro_rules! each {
                (|$held:pat_param, $other:pat_param| $value:expr) => {
                    for n in 0..N {
                        // SAFETY: the caller's promise.
                        let $other = unsafe { simd.read_first(memory.add(n * S::LANES), lanes) };
                        let $held = held[n];
                        held[n] = $value;
                    }
                };
            }
            match action {
                Action::Load => each!(|_, x| x),
                Action::Add => each!(|held, x| held + x),
                Action::Subtract => each!(|held, x| held - x),
                Action::SubtractFrom => each!(|held, x| x - held),
                Action::Multiply => each!(|held, x| held * x),
                Action::Square => {
                    for n in 0..N {
                        held[n] = held[n] * held[n];
                    }
                }
                Action::Store => {
                    for n in 0..N {
                        // SAFETY: the caller's promise.
                        unsafe { held[n].write_first(memory.add(n * S::LANES), lanes) };
                    }
                }
            }
        }
        N * lanes
    }
}
