//! Convolutions, pools and resizing, as methods of [`Value`].

use super::layers::{batched, in_floats};
use crate::autodiff::Var;
use crate::error::Result;
use crate::nn::{AvgPool, Interpolation, MaxPool, MinPool, Side, Sides, filter};
use crate::ops::layers::{pool::Pooling, resize::Resize};
use crate::value::{Value, float_type, unify_as};

/// An op on float images, with any number of batch axes.
#[track_caller]
fn on_images(x: Value, sides: usize, run: &dyn Fn(Var) -> Result<Var>) -> Value {
    in_floats(x, &|x| batched(x, sides, run))
}

/// The same for one that takes a weight and perhaps a bias.
#[track_caller]
fn filtered(
    op: &str,
    [x, weight]: [Value; 2],
    bias: Option<&Value>,
    sides: usize,
    run: &dyn Fn(Var, &Var, Option<&Var>) -> Result<Var>,
) -> Value {
    Value::combine_all(op, [x, weight].into_iter().chain(bias.cloned()).collect(), |leaves| {
        let dtype = float_type(&leaves);
        let mut operands = unify_as(op, leaves, dtype)?;
        let x = operands.remove(0);
        batched(x, sides, &|x| run(x, &operands[0], operands.get(1)))
    })
}

macro_rules! sliding_pools {
    ($($method:ident $Layer:ident)*) => {$(
        #[doc = concat!("[`Tensor::", stringify!($method), "`](crate::Tensor::", stringify!($method), ").")]
        #[track_caller]
        pub fn $method<W: Sides>(self, windows: W) -> Value {
            on_images(self, W::SIDES, &|x| $Layer::new(windows).run(x))
        }
    )*};
}

macro_rules! whole_image_pools {
    ($($method:ident($($size:ident)?) = |$x:ident| $run:expr;)*) => {$(
        #[doc = concat!("[`Tensor::", stringify!($method), "`](crate::Tensor::", stringify!($method), ").")]
        #[track_caller]
        pub fn $method(self $(, $size: (usize, usize))?) -> Value {
            on_images(self, 2, &|$x| $run)
        }
    )*};
}

/// Ops on `[.., channels, sides..]`, with any number of batch axes. The results are floats.
impl Value {
    /// [`Tensor::conv`](crate::Tensor::conv).
    #[track_caller]
    pub fn conv<W: Sides>(
        self,
        weight: impl Into<Value>,
        bias: Option<&Value>,
        windows: W,
        groups: usize,
    ) -> Value {
        filtered("conv", [self, weight.into()], bias, W::SIDES, &|x, weight, bias| {
            filter(weight, bias, windows, groups).conv(x)
        })
    }

    /// [`Tensor::conv_transpose`](crate::Tensor::conv_transpose).
    #[track_caller]
    pub fn conv_transpose<V: Side, A: Side>(
        self,
        weight: impl Into<Value>,
        bias: Option<&Value>,
        windows: (V, A),
        output_padding: (usize, usize),
        groups: usize,
    ) -> Value {
        filtered("conv_transpose", [self, weight.into()], bias, 2, &|x, weight, bias| {
            filter(weight, bias, windows, groups).conv_transpose(x, output_padding.into())
        })
    }

    sliding_pools!(max_pool MaxPool min_pool MinPool avg_pool AvgPool);

    whole_image_pools! {
        global_max_pool() = |x| Pooling::Max.global(x);
        global_min_pool() = |x| Pooling::Min.global(x);
        global_avg_pool() = |x| Pooling::Mean.global(x);
        adaptive_max_pool(size) = |x| Resize::Max.run(x, size.into());
        adaptive_avg_pool(size) = |x| Resize::Mean.run(x, size.into());
    }

    /// [`Tensor::upsample`](crate::Tensor::upsample).
    #[track_caller]
    pub fn upsample<M: Interpolation>(self, size: (usize, usize), _interpolation: M) -> Value {
        on_images(self, 2, &|x| M::RESIZE.run(x, size.into()))
    }
}
