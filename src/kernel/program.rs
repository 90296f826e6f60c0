//! A formula written out as instructions, by running it on symbols.
//!
//! The CUDA backend prints the instructions as source. A higher derivative replays them as
//! recorded ops.

use super::{Binary, Evaluate, Formula, Instantiate, Real, Unary};
use std::cell::RefCell;
use std::ops::{Add, Div, Mul, Neg, Sub};

/// One step. A `usize` operand is the position of an earlier instruction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Instruction {
    /// The operand with this number.
    Input(usize),
    Constant(f64),
    /// Only the ops that `Real` has a method for.
    Unary(Unary, usize),
    /// Only `+ - * /`, `Pow`, `Fmod`, and the comparisons that `Real` has.
    Binary(Binary, usize, usize),
    /// A comparison's outcome, the value if it holds, and the value if not.
    Select(usize, usize, usize),
}

#[derive(Debug)]
pub struct Program {
    pub instructions: Vec<Instruction>,
    /// The positions of the results.
    pub outputs: Vec<usize>,
}

impl Program {
    /// Records what `function` does to its `inputs` operands.
    pub fn trace(
        inputs: usize,
        function: impl for<'a> FnOnce(&[Symbol<'a>]) -> Vec<Symbol<'a>>,
    ) -> Self {
        let list = RefCell::new((0..inputs).map(Instruction::Input).collect());
        let symbols: Vec<_> =
            (0..inputs).map(|position| Symbol { list: &list, position }).collect();
        let outputs = function(&symbols).iter().map(|symbol| symbol.position).collect();
        Self { instructions: list.into_inner(), outputs }
    }

    pub fn of(formula: Formula) -> Self {
        struct Tracer<'a, 'b>(&'b [Symbol<'a>]);
        impl<'a> Instantiate for Tracer<'a, '_> {
            type Output = Symbol<'a>;
            fn with<F: Evaluate>(self) -> Symbol<'a> {
                let input = |n: usize| self.0[n.min(F::ARITY - 1)];
                F::at([input(0), input(1), input(2), input(3)])
            }
        }
        Self::trace(formula.arity(), |inputs| vec![formula.instantiate(Tracer(inputs))])
    }
}

/// The result of an instruction.
#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    list: &'a RefCell<Vec<Instruction>>,
    position: usize,
}

impl Symbol<'_> {
    /// Appends `instruction`, unless it is there already.
    fn emit(self, instruction: Instruction) -> Self {
        let mut list = self.list.borrow_mut();
        let position = list.iter().position(|&known| known == instruction).unwrap_or_else(|| {
            list.push(instruction);
            list.len() - 1
        });
        Self { position, ..self }
    }

    #[inline(never)]
    fn unary(self, op: Unary) -> Self {
        self.emit(Instruction::Unary(op, self.position))
    }

    #[inline(never)]
    fn binary(self, op: Binary, other: Self) -> Self {
        self.emit(Instruction::Binary(op, self.position, other.position))
    }
}

macro_rules! unary {
    ($($method:ident $Op:ident)*) => {$(
        fn $method(self) -> Self {
            self.unary(Unary::$Op)
        }
    )*};
}

macro_rules! binary {
    ($($method:ident $Op:ident)*) => {$(
        fn $method(self, other: Self) -> Self {
            self.binary(Binary::$Op, other)
        }
    )*};
}

macro_rules! operators {
    ($($Op:ident $method:ident)*) => {$(
        impl $Op for Symbol<'_> {
            type Output = Self;
            binary!($method $Op);
        }

        impl $Op<f64> for Symbol<'_> {
            type Output = Self;
            fn $method(self, other: f64) -> Self {
                self.$method(self.constant(other))
            }
        }
    )*};
}
operators!(Add add Sub sub Mul mul Div div);

impl Neg for Symbol<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self * -1.0
    }
}

impl Real for Symbol<'_> {
    type Mask = Self;

    unary!(abs Abs sqrt Sqrt floor Floor round Round exp Exp exp_m1 ExpM1 ln Ln ln_1p Ln1p);
    unary!(sin Sin cos Cos tanh Tanh erf Erf sigmoid Sigmoid);
    binary!(lt Less le LessOrEqual eq Equal pow Pow fmod Fmod);

    #[inline(never)]
    fn constant(self, value: f64) -> Self {
        self.emit(Instruction::Constant(value))
    }

    #[inline(never)]
    fn select(mask: Self, then: Self, otherwise: Self) -> Self {
        mask.emit(Instruction::Select(mask.position, then.position, otherwise.position))
    }
}
