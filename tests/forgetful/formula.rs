//! What a program means, as formulas over plain `f64`s. It does not use the library.

/// A position in [`Formulas`].
pub type Term = usize;

#[derive(Clone, Copy)]
pub enum Formula {
    Number(f64),
    Add(Term, Term),
    Mul(Term, Term),
    Sin(Term),
    Cos(Term),
}
use Formula::*;

/// Each formula uses only those before it.
#[derive(Default)]
pub struct Formulas(Vec<Formula>);

impl Formulas {
    pub fn push(&mut self, formula: Formula) -> Term {
        self.0.push(formula);
        self.0.len() - 1
    }

    pub fn scaled(&mut self, x: Term, factor: f64) -> Term {
        let factor = self.push(Number(factor));
        self.push(Mul(x, factor))
    }

    /// The value of `y` when `shift` is added to `x`.
    fn value_with(&self, y: Term, x: Term, shift: f64) -> f64 {
        let mut values: Vec<f64> = Vec::with_capacity(y + 1);
        for (term, formula) in self.0[..=y].iter().enumerate() {
            let value = match *formula {
                Number(number) => number,
                Add(a, b) => values[a] + values[b],
                Mul(a, b) => values[a] * values[b],
                Sin(a) => values[a].sin(),
                Cos(a) => values[a].cos(),
            };
            values.push(if term == x { value + shift } else { value });
        }
        values[y]
    }

    /// `dy/dx` by central differences of the fourth order.
    pub fn difference(&self, y: Term, x: Term) -> f64 {
        const STEP: f64 = 1e-4;
        let rise = |step: f64| self.value_with(y, x, step) - self.value_with(y, x, -step);
        (8.0 * rise(STEP) - rise(2.0 * STEP)) / (12.0 * STEP)
    }

    /// A formula for `dy/dx`, for a program that goes on computing with it.
    pub fn derivative(&mut self, y: Term, x: Term) -> Term {
        let mut slopes: Vec<Option<Term>> = Vec::new();
        for term in 0..=y {
            let slope = match self.0[term] {
                _ if term == x => Some(self.push(Number(1.0))),
                Number(_) => None,
                Add(a, b) => self.sum(slopes[a], slopes[b]),
                Mul(a, b) => {
                    let left = slopes[a].map(|da| self.push(Mul(da, b)));
                    let right = slopes[b].map(|db| self.push(Mul(a, db)));
                    self.sum(left, right)
                }
                Sin(a) => slopes[a].map(|da| {
                    let cos = self.push(Cos(a));
                    self.push(Mul(cos, da))
                }),
                Cos(a) => slopes[a].map(|da| {
                    let sin = self.push(Sin(a));
                    let minus_sin = self.scaled(sin, -1.0);
                    self.push(Mul(minus_sin, da))
                }),
            };
            slopes.push(slope);
        }
        slopes[y].unwrap_or_else(|| self.push(Number(0.0)))
    }

    /// `None` stands for zero.
    fn sum(&mut self, a: Option<Term>, b: Option<Term>) -> Option<Term> {
        match (a, b) {
            (Some(a), Some(b)) => Some(self.push(Add(a, b))),
            _ => a.or(b),
        }
    }
}
