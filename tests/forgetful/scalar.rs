//! A scalar whose tape is known only at run time, since a forgotten `trace` changes its type.

use shapegrad::prelude::*;

pub type Plain = Tensor<(), f64>;
pub type Traced = Tensor<(), f64, Cpu, OwnedTape>;

#[derive(Clone)]
pub enum Scalar {
    Plain(Plain),
    Traced(Traced),
}

/// Evaluates `$body` with each name bound to the typed tensor in the [`Scalar`] of that name.
macro_rules! typed {
    (| $x:ident | $body:expr) => {
        match $x {
            Scalar::Plain($x) => $body,
            Scalar::Traced($x) => $body,
        }
    };
    (| $x:ident, $y:ident | $body:expr) => {
        typed!(|$x| typed!(|$y| $body))
    };
}

impl From<Plain> for Scalar {
    fn from(x: Plain) -> Self {
        Self::Plain(x)
    }
}

impl From<Traced> for Scalar {
    fn from(x: Traced) -> Self {
        Self::Traced(x)
    }
}

/// An error value is a panic, so it counts as loud.
impl From<Value> for Scalar {
    fn from(x: Value) -> Self {
        match x.is_traced() {
            true => Self::Traced(x.try_into().unwrap()),
            false => Self::Plain(x.try_into().unwrap()),
        }
    }
}

impl Scalar {
    pub fn is_traced(&self) -> bool {
        matches!(self, Self::Traced(_))
    }

    pub fn traced(self) -> Traced {
        match self {
            Self::Plain(x) => x.traced(),
            Self::Traced(x) => x,
        }
    }

    pub fn item(&self) -> f64 {
        let x = self;
        typed!(|x| x.item())
    }

    pub fn detach(&self) -> Plain {
        let x = self;
        typed!(|x| x.detach())
    }

    pub fn value(self) -> Value {
        let x = self;
        typed!(|x| Value::from(x))
    }

    pub fn sin(self) -> Self {
        let x = self;
        typed!(|x| x.sin().into())
    }

    pub fn scaled(self, factor: f64) -> Self {
        let x = self;
        typed!(|x| (x * factor).into())
    }

    pub fn plus(self, y: Self) -> Self {
        let x = self;
        typed!(|x, y| (x + y).into())
    }

    pub fn times(self, y: Self) -> Self {
        let x = self;
        typed!(|x, y| (x * y).into())
    }
}
