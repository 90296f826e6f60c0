//! *What* a device computes: each kernel call as an [`Op`], the contract that its operands must
//! meet, and the trait that a backend implements.

mod attention;
mod call;
mod contract;
mod formula;
mod host;
mod op;
mod operand;
pub mod pointwise;
mod program;
mod real;
mod recurrence;
mod resampling;
mod special;
mod update;
mod view;
mod window;

pub use attention::{Attention, WeightDropout};
pub use call::{Argument, Call, DynamicArguments, MOST_LINKS, MOST_PORTS, Region, Role};
pub use formula::{Binary, Evaluate, Formula, Instantiate, Loss, MAX_OPERANDS, Unary};
#[cfg(feature = "fft")]
pub use host::{Fourier, FourierKind};
pub use host::{HostOp, Routine};
#[cfg(feature = "linalg")]
pub use host::{Linalg, Triangle};
pub use op::{Op, Reduction};
pub use operand::{Input, Normalized, Operand, Outputs, arrays, broadcast_layout, lend};
pub use program::{Instruction, Program};
pub use real::Real;
pub use recurrence::{History, Recurrence, RecurrenceGradients, Step};
pub use resampling::{Curve, Resampling, Term, Terms};
pub use special::Special;
pub use update::{Coefficients, MAX_STATE, Rule, Update};
pub use view::View;
pub use window::Window;

use crate::array::Array;
use crate::element::DType;
use crate::error::Result;
use crate::shape::{Dims, Layout};

/// The results of a call, or `None` if the backend declines a fused op. An error is a fault of the
/// data, such as an index out of range, or a call that breaks its op's contract.
pub type Outcome = Result<Option<Outputs>>;

/// Writes an array's bytes, in native order. A `bool` is 0 or 1.
pub type Fill<'a> = &'a mut dyn FnMut(&mut [u8]) -> Result<()>;

/// A device's memory and kernels. Only `backend::door` calls these.
pub trait Backend: Sync {
    /// An array whose contents are unspecified. `layout` is packed.
    fn empty(&self, layout: Layout, dtype: DType) -> Result<Array>;

    /// A contiguous array whose bytes `fill` writes.
    fn upload(&self, dims: Dims, dtype: DType, fill: Fill<'_>) -> Result<Array>;

    /// Shows `read` the bytes of the contiguous `x`.
    fn download(&self, x: &Array, read: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>;

    /// Runs a kernel. The operands meet the op's contract, may have any layout, and are not empty
    /// unless they are an update's or a write's target. A backend that declines leaves them as they
    /// were.
    fn run(&self, op: &Op, operands: &mut [Operand<'_>]) -> Outcome;
}
