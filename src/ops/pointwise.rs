//! The ops of the table in `kernel/pointwise.rs`, and casts.

use crate::array::Array;
use crate::autodiff::{Record, Save, Var};
use crate::element::{DType, Scalar};
use crate::kernel::pointwise::with_pointwise_ops;
use crate::kernel::{Binary, Formula, Instruction, MAX_OPERANDS, Operand, Program, Unary};
use crate::shape::Dims;

/// `formula` of `arrays`, and then `parameters`.
fn evaluate<const N: usize>(formula: Formula, arrays: [Array; N], parameters: &[Scalar]) -> Array {
    let dtype = arrays[0].dtype();
    let mut operands = [const { Operand::Scalar(Scalar::Int(0)) }; MAX_OPERANDS];
    let given = arrays.into_iter().map(Operand::Owned).chain(parameters.iter().map(|&p| p.into()));
    operands.iter_mut().zip(given).for_each(|(slot, operand)| *slot = operand);
    Array::map(formula, &mut operands[..N + parameters.len()], dtype, dtype)
}

/// The same in recorded ops, so that the result can be differentiated.
fn replay(formula: Formula, vars: [Var; 2], parameters: &[Scalar]) -> Var {
    let (dtype, dims) = (vars[0].dtype(), *vars[0].dims());
    let (vars, program) = (vars.map(Var::widen), Program::of(formula));
    let mut values: Vec<Var> = Vec::new();
    for instruction in program.instructions {
        let value = |position: usize| values[position].clone();
        values.push(match instruction {
            Instruction::Input(n) if n < vars.len() => vars[n].clone(),
            Instruction::Input(n) => vars[0].scalar_like(parameters[n - vars.len()]),
            Instruction::Constant(constant) => vars[0].scalar_like(constant),
            Instruction::Unary(op, x) => value(x).unary(op, &[]),
            Instruction::Binary(op, a, b) => value(a).binary(op, value(b)),
            Instruction::Select(mask, a, b) => value(mask).select(value(a), value(b)),
        });
    }
    values.swap_remove(program.outputs[0]).broadcast(dims).cast(dtype)
}

/// The ops `for Number`, for integers.
fn on_integers(op: Unary, x: Var, parameters: &[Scalar]) -> Var {
    let clamp = |x: Var, min: Scalar, max: Scalar| {
        // A floor that the type cannot hold must not wrap before the ceiling has been applied.
        let fits = min.to::<f64>() <= x.dtype().limits().greatest;
        let y = x.array().clone().cast(if fits { x.dtype() } else { DType::I64 });
        let y = y.binary(Binary::Maximum, min);
        Var::from(y.binary(Binary::Minimum, max).cast(x.dtype())).traced_if(
            x.is_traced(),
            op.name(),
            "the result",
        )
    };
    match op {
        Unary::Abs => x.clone().sign() * x,
        Unary::Square => x.clone() * x,
        Unary::Sign => clamp(x, (-1).into(), 1.into()),
        Unary::Clamp => clamp(x, parameters[0], parameters[1]),
        _ => unreachable!("{op:?} is for floats"),
    }
}

impl Var {
    pub fn unary(self, op: Unary, parameters: &[Scalar]) -> Var {
        if !self.dtype().is_float() {
            return on_integers(op, self, parameters);
        }
        // These are many times faster than the general power.
        match (op, parameters.first().map(|exponent| exponent.to::<f64>())) {
            (Unary::Powf, Some(whole @ (1.0 | 2.0 | 3.0 | 4.0))) => return self.powi(whole as i32),
            (Unary::Powf, Some(0.5)) => return self.sqrt(),
            (Unary::Powf, Some(-0.5)) => return self.rsqrt(),
            (Unary::Powf, Some(-1.0)) => return self.recip(),
            _ => {}
        }
        let save = if op.saves_output() { Save::Output } else { Save::Inputs };
        let record = Record::of(op.name(), [&self], save);
        let y = evaluate(Formula::Unary(op), [self.into_array()], parameters);
        let parameters = parameters.to_vec();
        record.finish(y, move |cx, dy| {
            let saved = if op.saves_output() { cx.output() } else { cx.input(0) };
            let formula = Formula::Gradient(op);
            [Some(match cx.is_recording() {
                true => replay(formula, [saved, dy], &parameters),
                false => {
                    evaluate(formula, [saved.into_array(), dy.into_array()], &parameters).into()
                }
            })]
        })
    }

    pub fn cast(self, dtype: DType) -> Var {
        let from = self.dtype();
        if from == dtype {
            return self;
        }
        let record = Record::of("cast", [&self], Save::Nothing);
        record.finish(self.into_array().cast(dtype), move |_, dy| [Some(dy.cast(from))])
    }

    /// A half type becomes `f32`. An op that takes several steps starts with this.
    #[inline(never)]
    pub fn widen(self) -> Var {
        let dtype = self.dtype();
        if dtype.is_float() { self.cast(dtype.working()) } else { self }
    }

    /// A constant of `value`s, with this one's device and type.
    #[inline(never)]
    pub fn full_like(&self, dims: Dims, value: impl Into<Scalar>) -> Var {
        self.array().full_like(dims, value).into()
    }

    /// A constant of rank 0, with this one's device and type.
    #[inline(never)]
    pub fn scalar_like(&self, value: impl Into<Scalar>) -> Var {
        self.full_like(Dims::default(), value)
    }

    /// `nan` for each NaN, and the finite number nearest to each infinity.
    pub fn nan_to_num(self, nan: Scalar) -> Var {
        if !self.dtype().is_float() {
            return self;
        }
        let largest = self.dtype().limits().greatest;
        self.is_nan().fill_where(self.clamp(-largest, largest), nan)
    }

    /// `xⁿ`. A small power is a few exact-as-possible products, by repeated squaring.
    pub fn powi(self, n: i32) -> Var {
        let dtype = self.dtype();
        let power = match n {
            1 => self.alias(),
            2 => self.square(),
            3..=16 if n % 2 == 0 => self.widen().powi(n / 2).square(),
            3..=16 => {
                let x = self.widen();
                x.clone().powi(n - 1) * x
            }
            _ => self.powf(n),
        };
        power.cast(dtype)
    }
}

macro_rules! methods {
    ($($(#[$doc:meta])* fn $method:ident($($parameter:ident),*) for $Bound:ident as $Name:ident $body:tt)*) => {
        #[allow(dead_code)] // the front ends call `unary`, and other ops use only some of these
        impl Var {$(
            pub fn $method(self $(, $parameter: impl Into<Scalar>)*) -> Var {
                self.unary(Unary::$Name, &[$($parameter.into()),*])
            }
        )*}
    };
}
with_pointwise_ops!(methods);
