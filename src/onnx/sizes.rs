//! Sizes and numbers as formulas in the inputs' sizes, and how to find the formula from *samples*: the
//! values that one setting had in each recording.

use crate::element::Scalar;
use std::rc::Rc;

#[derive(Clone, Debug, PartialEq)]
pub enum Size {
    Fixed(i64),
    /// An axis of a node.
    Axis {
        node: usize,
        axis: usize,
    },
    Sum(Rc<[Size; 2]>),
    Product(Rc<[Size; 2]>),
    /// It rounds toward zero.
    Quotient(Rc<[Size; 2]>),
}

impl Size {
    pub fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Self::Fixed(a), Self::Fixed(b)) => Self::Fixed(a + b),
            (Self::Fixed(0), size) | (size, Self::Fixed(0)) => size,
            (a, b) => Self::Sum(Rc::new([a, b])),
        }
    }

    pub fn times(self, other: Self) -> Self {
        match (self, other) {
            (Self::Fixed(a), Self::Fixed(b)) => Self::Fixed(a * b),
            (Self::Fixed(1), size) | (size, Self::Fixed(1)) => size,
            (a, b) => Self::Product(Rc::new([a, b])),
        }
    }

    pub fn over(self, divisor: Self) -> Self {
        match (self, divisor) {
            (Self::Fixed(a), Self::Fixed(b)) => Self::Fixed(a / b),
            (size, Self::Fixed(1)) => size,
            (a, b) => Self::Quotient(Rc::new([a, b])),
        }
    }

    pub fn fixed(&self) -> Option<i64> {
        if let Self::Fixed(size) = *self { Some(size) } else { None }
    }

    /// Its value, where `size_of(node, axis)` gives those of the axes.
    pub fn at(&self, size_of: &dyn Fn(usize, usize) -> usize) -> i64 {
        match self {
            Self::Fixed(size) => *size,
            Self::Axis { node, axis } => size_of(*node, *axis) as i64,
            Self::Sum(pair) => pair[0].at(size_of) + pair[1].at(size_of),
            Self::Product(pair) => pair[0].at(size_of) * pair[1].at(size_of),
            Self::Quotient(pair) => pair[0].at(size_of) / pair[1].at(size_of),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Number {
    Fixed(Scalar),
    Size(Size),
    /// `factor * size ^ exponent`
    Power {
        factor: f64,
        size: Size,
        exponent: f64,
    },
}

impl Number {
    /// As for [`Size::at`].
    pub fn at(&self, size_of: &dyn Fn(usize, usize) -> usize) -> Scalar {
        match self {
            Self::Fixed(number) => *number,
            Self::Size(size) => size.at(size_of).into(),
            Self::Power { factor, size, exponent } => {
                (factor * (size.at(size_of) as f64).powf(*exponent)).into()
            }
        }
    }
}

/// The value, if all samples have the same.
pub fn constant(samples: &[i64]) -> Option<i64> {
    samples.iter().all(|&sample| sample == samples[0]).then_some(samples[0])
}

fn map(samples: &[i64], change: impl Fn(i64) -> i64) -> Vec<i64> {
    samples.iter().map(|&sample| change(sample)).collect()
}

/// Whether they take enough values to tell a line from a curve.
fn is_varied(samples: &[i64]) -> bool {
    let second = samples.iter().find(|&&sample| sample != samples[0]);
    samples.iter().any(|sample| *sample != samples[0] && Some(sample) != second)
}

/// The largest divisor that a formula is tried with.
const DIVISORS: i64 = 64;
/// The largest sample that is fitted. The search multiplies two of them.
const LARGEST: i64 = 1 << 40;
/// A function may work a number out in `f32`.
const TOLERANCE: f64 = 1e-6;

struct Known {
    samples: Vec<i64>,
    size: Size,
}

/// The sizes that vary, and whose formulas are known. A new one is written in terms of these.
#[derive(Default)]
pub struct Fitter {
    inputs: Vec<Known>,
    derived: Vec<Known>,
}

impl Fitter {
    pub fn learn_input(&mut self, samples: &[i64], size: Size) {
        if constant(samples).is_none() && self.find(samples).is_none() {
            self.inputs.push(Known { samples: samples.to_vec(), size });
        }
    }

    /// It takes the place of an earlier one with the same samples, which is further from what follows.
    pub fn learn(&mut self, samples: &[i64], size: Size) {
        if constant(samples).is_none() && !self.inputs.iter().any(|it| it.samples == samples) {
            self.derived.retain(|it| it.samples != samples);
            self.derived.push(Known { samples: samples.to_vec(), size });
        }
    }

    /// The likeliest come first.
    fn known(&self) -> impl Iterator<Item = &Known> {
        self.inputs.iter().chain(self.derived.iter().rev())
    }

    fn find(&self, samples: &[i64]) -> Option<Size> {
        let known = || self.known().find(|it| it.samples == samples).map(|it| it.size.clone());
        constant(samples).map(Size::Fixed).or_else(known)
    }

    /// The simplest formula that gives `samples`.
    pub fn size(&mut self, samples: &[i64]) -> Option<Size> {
        if let Some(size) = self.find(samples) {
            return Some(size);
        }
        if samples.iter().any(|sample| !(-LARGEST..=LARGEST).contains(sample)) {
            return None;
        }
        let fraction = |divisor| {
            Some(self.product(&map(samples, |x| x * divisor))?.over(Size::Fixed(divisor)))
        };
        let near_product = |term| {
            let product = self.product(&map(samples, |x| x - term)).filter(|_| is_varied(samples));
            Some(product?.plus(Size::Fixed(term)))
        };
        let size = (self.product(samples).or_else(|| self.line(samples)))
            .or_else(|| (2..=DIVISORS).find_map(fraction))
            .or_else(|| (-4..=4).find_map(near_product))
            .or_else(|| self.rounded(samples))
            .or_else(|| self.sum(samples))?;
        self.learn(samples, size.clone());
        Some(size)
    }

    /// `a * x * y * ..`
    fn product(&self, samples: &[i64]) -> Option<Size> {
        self.product_from(0, samples)
    }

    /// With factors in the order of `known`, from `first` on.
    fn product_from(&self, first: usize, samples: &[i64]) -> Option<Size> {
        self.find(samples).or_else(|| {
            self.known().enumerate().skip(first).find_map(|(n, factor)| {
                let divide = |(&x, &by): (&i64, &i64)| (by > 0 && x % by == 0).then(|| x / by);
                let rest: Vec<_> =
                    samples.iter().zip(&factor.samples).map(divide).collect::<Option<_>>()?;
                let rest = (rest != samples).then(|| self.product_from(n, &rest))??;
                Some(factor.size.clone().times(rest))
            })
        })
    }

    /// `a * x + b`
    fn line(&self, samples: &[i64]) -> Option<Size> {
        self.known().filter(|x| is_varied(&x.samples)).find_map(|x| {
            let other = x.samples.iter().position(|&sample| sample != x.samples[0])?;
            let slope = (samples[other] - samples[0]) / (x.samples[other] - x.samples[0]);
            let rest = |(y, &x): (&i64, &i64)| y.checked_sub(slope.checked_mul(x)?);
            let rests: Vec<_> = samples.iter().zip(&x.samples).map(rest).collect::<Option<_>>()?;
            Some(x.size.clone().times(Size::Fixed(slope)).plus(Size::Fixed(constant(&rests)?)))
        })
    }

    /// `a * x + b ± y`, or such a sum with a rounded `x`, as a remainder is.
    fn sum(&self, samples: &[i64]) -> Option<Size> {
        self.known().flat_map(|y| [(y, 1), (y, -1)]).find_map(|(y, sign)| {
            let rest: Vec<_> = samples.iter().zip(&y.samples).map(|(x, y)| x - sign * y).collect();
            let rest = self.line(&rest).or_else(|| self.rounded(&rest))?;
            Some(rest.plus(y.size.clone().times(Size::Fixed(sign))))
        })
    }

    /// `(x + a) / b` rounded down, or `b` times that. Many such formulas agree on a few samples, so
    /// the one that is given must be the only one that fits, or the only plain floor or ceiling.
    fn rounded(&self, samples: &[i64]) -> Option<Size> {
        self.known().flat_map(|x| [(x, false), (x, true)]).find_map(|(x, is_multiple)| {
            let mut fits = Vec::new();
            for divisor in 2..=DIVISORS {
                if is_multiple && samples.iter().any(|sample| sample % divisor != 0) {
                    continue;
                }
                let factor = if is_multiple { 1 } else { divisor };
                let least = samples.iter().zip(&x.samples).map(|(y, x)| y * factor - x);
                let terms = least.clone().max()?..least.min()? + divisor;
                fits.extend(terms.map(|term| (term, divisor)));
            }
            if fits.len() > 1 {
                fits.retain(|&(term, divisor)| term == 0 || term == divisor - 1);
            }
            let [(term, divisor)] = fits[..] else { return None };
            let quotient = x.size.clone().plus(Size::Fixed(term)).over(Size::Fixed(divisor));
            let size = quotient.times(Size::Fixed(if is_multiple { divisor } else { 1 }));
            is_varied(samples).then_some(size)
        })
    }

    /// The formula of a scalar operand, such as the divisor of a mean or the scale of attention.
    pub fn number(&mut self, samples: &[Scalar]) -> Option<Number> {
        if samples.iter().all(|sample| sample.is_same(samples[0])) {
            return Some(Number::Fixed(samples[0]));
        }
        let floats: Vec<f64> = samples.iter().map(|sample| sample.to()).collect();
        if floats.iter().all(|x| x.fract() == 0.0) {
            let whole: Vec<i64> = samples.iter().map(|sample| sample.to()).collect();
            return self.size(&whole).map(Number::Size);
        }
        let is_near = |a: f64, b: f64| (a - b).abs() <= TOLERANCE * b.abs();
        [1.0, -1.0, 0.5, -0.5].into_iter().find_map(|exponent: f64| {
            // The size may be one that no op has had, as in `1 / (n - 1)` or `0.1 * (n - m)`.
            let root = |x: &f64| if exponent == 1.0 { *x } else { x.abs().powf(exponent.recip()) };
            let roots: Vec<f64> = floats.iter().map(root).collect();
            let least = roots.iter().map(|root| root.abs()).filter(|&root| root > 0.0);
            for unit in [1.0, least.fold(f64::INFINITY, f64::min)] {
                let units = roots.iter().map(|root| root / unit);
                if units.clone().all(|units| is_near(units.round(), units)) {
                    self.size(&units.map(|units| units.round() as i64).collect::<Vec<_>>());
                }
            }
            self.known().find_map(|x| {
                let power = |n: usize| (x.samples[n] as f64).powf(exponent);
                let some = x.samples.iter().position(|&sample| sample != 0)?;
                let factor = floats[some] / power(some);
                let fits = (0..floats.len()).all(|n| is_near(factor * power(n), floats[n]));
                fits.then(|| Number::Power { factor, size: x.size.clone(), exponent })
            })
        })
    }
}
