//! Pointwise loops that keep each element in its own width: comparisons, which write bytes, selection,
//! which reads them, and arithmetic on integers and half types.
//!
//! Memory sets their pace, so each is compiled once, for the target's baseline vectors. Only the half
//! types need an instruction set, for their conversions.

use super::map::{self, Loop, Stretch};
use super::simd::{Simd, Storable, WIDEST, with_simd};
use crate::element::{DType, Element, Number, Scalar, bf16, f16, with_element};
use crate::kernel::{Binary, Formula, MAX_OPERANDS};

/// What the choice of a loop needs to know of an operand.
#[derive(Clone, Copy)]
pub enum Typed {
    Array(DType),
    Number(Scalar),
}

/// A loop, with the types that it reads and writes.
pub struct Kernel {
    pub run: Loop,
    pub inputs: [DType; MAX_OPERANDS],
    pub output: DType,
    /// Whether it is as fast when it writes over an input. A loop that the compiler has vectorised
    /// notices the overlap, and goes an element at a time.
    pub suits_overwriting: bool,
}

impl Kernel {
    /// The loop for an `Op::Map`. Its results are those of `formula` in the type `working`, once they
    /// are cast to `dtype`.
    #[inline]
    pub fn new(formula: Formula, working: DType, dtype: DType, operands: &[Typed]) -> Self {
        let fits = |own: &DType| own.working() == working;
        let (run, input, output) = match formula {
            Formula::Select => {
                let own = if all_are(dtype, &operands[1..]) { dtype } else { working };
                let own = Some(own).filter(fits).unwrap_or(working);
                let inputs = [DType::Bool, own, own, own];
                return Self { run: selection(own), inputs, output: own, suits_overwriting: false };
            }
            Formula::Binary(op) if op.is_comparison() => {
                let own = shared_integer(operands).filter(fits).unwrap_or(working);
                (comparison(op, own), own, DType::Bool)
            }
            Formula::Binary(op) if !working.is_float() => {
                let own = match op {
                    Binary::Maximum | Binary::Minimum => shared_integer(operands),
                    Binary::Div | Binary::Rem => None,
                    _ => shared_integer(operands).filter(|&own| own != DType::Bool),
                };
                let own = own.filter(|&own| own == dtype).unwrap_or(working);
                (arithmetic(op, own), own, own)
            }
            Formula::Binary(op @ (Binary::Add | Binary::Sub | Binary::Mul | Binary::Div))
                if dtype != working && fits(&dtype) && all_are(dtype, operands) =>
            {
                let (run, inputs) = (half_arithmetic(op, dtype), [dtype; MAX_OPERANDS]);
                return Self { run, inputs, output: dtype, suits_overwriting: true };
            }
            _ => {
                let (run, inputs) = (map::loop_for(formula, working), [working; MAX_OPERANDS]);
                return Self { run, inputs, output: working, suits_overwriting: true };
            }
        };
        Self { run, inputs: [input; MAX_OPERANDS], output, suits_overwriting: false }
    }
}

/// Whether each array has this type, and each number is one that it holds.
fn all_are(dtype: DType, operands: &[Typed]) -> bool {
    operands.iter().all(|&operand| match operand {
        Typed::Array(own) => own == dtype,
        Typed::Number(value) => {
            let stored: Scalar = with_element!(dtype, E => value.to::<E>().into());
            if dtype.is_float() { stored.to::<f64>() == value.to::<f64>() } else { stored == value }
        }
    })
}

/// The integer type, or `bool`, that all the operands have.
fn shared_integer(operands: &[Typed]) -> Option<DType> {
    let own = operands.iter().find_map(|&operand| match operand {
        Typed::Array(own) => Some(own),
        Typed::Number(_) => None,
    });
    own.filter(|&own| !own.is_float() && all_are(own, operands))
}

/// # Safety
/// The stretch has two inputs of `T`, and an output of `R`.
#[inline(always)]
unsafe fn each<T: Copy, R>(stretch: &Stretch, formula: impl Fn(T, T) -> R) {
    let Stretch { inputs: [a, b, ..], output, len } = *stretch;
    let (a, b, output) = (a.cast::<T>(), b.cast::<T>(), output.cast::<R>());
    for n in 0..len {
        // SAFETY: the caller's promise.
        unsafe { output.add(n).write(formula(*a.add(n), *b.add(n))) };
    }
}

/// A loop of two operands, from what it does to each pair.
macro_rules! pairwise {
    (|$a:ident, $b:ident: $T:ty| $body:expr) => {
        // SAFETY: see `Loop`.
        |stretch| unsafe { each(stretch, |$a: $T, $b: $T| $body) }
    };
}

/// Evaluates `$body` with `$T` as the type in which `$dtype`, an integer or `bool`, is stored.
macro_rules! with_integer {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_integer!($dtype, $T => $body; U8 Bool: u8, I8: i8, I16: i16, I32: i32, I64: i64)
    };
    ($dtype:expr, $T:ident => $body:expr; $($($Variant:ident)+: $Type:ty),*) => {
        match $dtype {
            $($(DType::$Variant)|+ => {
                type $T = $Type;
                $body
            })*
            DType::F16 | DType::BF16 | DType::F32 | DType::F64 => unreachable!("it is a float"),
        }
    };
}

/// Evaluates `$body` with `$T` as an integer that is as wide as `$dtype`.
macro_rules! with_width {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_width!($dtype, $T => $body; 1: u8, 2: i16, 4: i32, 8: i64)
    };
    ($dtype:expr, $T:ident => $body:expr; $($size:literal: $Type:ty),*) => {
        match $dtype.size() {
            $($size => {
                type $T = $Type;
                $body
            })*
            size => unreachable!("no element type has {size} bytes"),
        }
    };
}
pub(super) use with_width;

fn comparison(op: Binary, dtype: DType) -> Loop {
    fn of<T: Number>(op: Binary) -> Loop {
        match op {
            Binary::Less => pairwise!(|a, b: T| a < b),
            Binary::LessOrEqual => pairwise!(|a, b: T| a <= b),
            Binary::Equal => pairwise!(|a, b: T| a == b),
            _ => pairwise!(|a, b: T| a != b),
        }
    }
    match dtype {
        DType::F32 => of::<f32>(op),
        DType::F64 => of::<f64>(op),
        _ => with_integer!(dtype, T => of::<T>(op)),
    }
}

fn arithmetic(op: Binary, dtype: DType) -> Loop {
    // Naming an op compiles a loop for it alone, in which the compiler narrows the `i64`s again.
    macro_rules! named {
        ($Op:ident, $T:ty) => {
            pairwise!(|a, b: $T| Binary::$Op.on_integers(a.to(), b.to()).to::<$T>())
        };
    }
    match op {
        Binary::Add => with_width!(dtype, T => named!(Add, T)),
        Binary::Sub => with_width!(dtype, T => named!(Sub, T)),
        Binary::Mul => with_width!(dtype, T => named!(Mul, T)),
        Binary::Maximum => with_integer!(dtype, T => named!(Maximum, T)),
        Binary::Minimum => with_integer!(dtype, T => named!(Minimum, T)),
        Binary::Div => named!(Div, i64),
        Binary::Rem => named!(Rem, i64),
        _ => unreachable!("{op:?} is for floats"),
    }
}

fn half_arithmetic(op: Binary, dtype: DType) -> Loop {
    fn of<H: Storable>(op: Binary) -> Loop {
        // SAFETY: see `Loop`.
        unsafe {
            match op {
                Binary::Add => |stretch| on_halves::<H>(Binary::Add, *stretch),
                Binary::Sub => |stretch| on_halves::<H>(Binary::Sub, *stretch),
                Binary::Mul => |stretch| on_halves::<H>(Binary::Mul, *stretch),
                _ => |stretch| on_halves::<H>(Binary::Div, *stretch),
            }
        }
    }
    if dtype == DType::F16 { of::<f16>(op) } else { of::<bf16>(op) }
}

/// # Safety
/// The stretch has two inputs and an output of `H`.
#[inline(never)] // one loop serves the four ops
unsafe fn on_halves<H: Storable>(op: Binary, stretch: Stretch) {
    // SAFETY: the caller's promise.
    with_simd!(simd => unsafe { half_vectors::<_, H>(simd, op, stretch) });
}

/// # Safety
/// As for `on_halves`.
#[inline(always)]
unsafe fn half_vectors<S: Simd, H: Storable>(simd: S, op: Binary, stretch: Stretch) {
    let Stretch { inputs: [a, b, ..], output, len } = stretch;
    let (a, b, output) = (a.cast::<H>(), b.cast::<H>(), output.cast::<H>());
    let mut last = [H::ZERO; WIDEST];
    for start in (0..len).step_by(S::LANES) {
        let left = len - start;
        // SAFETY: the caller's promise. A part of a vector is written by way of `last`.
        unsafe {
            let (a, b) = (H::read(simd, a.add(start), left), H::read(simd, b.add(start), left));
            let y = match op {
                Binary::Add => a + b,
                Binary::Sub => a - b,
                Binary::Mul => a * b,
                _ => a / b,
            };
            H::write(y, if left < S::LANES { last.as_mut_ptr() } else { output.add(start) });
        }
    }
    let rest = len % S::LANES;
    if rest > 0 {
        // SAFETY: the caller's promise.
        unsafe { output.add(len - rest).copy_from_nonoverlapping(last.as_ptr(), rest) };
    }
}

fn selection(dtype: DType) -> Loop {
    with_width!(dtype, T => |stretch| {
        let Stretch { inputs: [mask, then, otherwise, _], output, len } = *stretch;
        for n in 0..len {
            // SAFETY: see `Loop`.
            unsafe {
                // By bits, since a branch on a mask is often mispredicted.
                let chosen = T::from(*mask.add(n) != 0).wrapping_neg();
                let (a, b) = (*then.cast::<T>().add(n), *otherwise.cast::<T>().add(n));
                output.cast::<T>().add(n).write(b ^ ((a ^ b) & chosen));
            }
        }
    })
}
