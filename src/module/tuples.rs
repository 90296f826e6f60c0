//! A tuple of up to 12 modules runs them in order, and `()` passes its input through.

use super::{Build, Convert, Converter, Mapping, Module};
use crate::error::Result;

/// Implements the traits for the tuple in brackets, and then for each longer one. An entry in
/// brackets is a module's type, its position and its input; `$Out` is what the last one gives.
macro_rules! tuples {
    ([$($M:ident $n:tt $In:ty;)*] $Out:ty; $($Next:ident $next:tt $($rest:tt)*)?) => {
        crate::__params!([$($M: super::Params),*] [($($M,)*)] [] AsModel { $(field $n $n),* });

        #[allow(clippy::unused_unit)]
        impl<D, $($M: Build<D>),*> Build<D> for ($($M,)*) {
            fn build(_device: &D) -> Self {
                ($($M::build(_device),)*)
            }
        }

        #[allow(clippy::unused_unit)]
        impl<$($M: Convert),*> Convert for ($($M,)*) {
            type To<Map: Mapping> = ($($M::To<Map>,)*);

            fn convert<Map: Mapping>(&self, _converter: &mut Converter<Map>) -> Self::To<Map> {
                ($(self.$n.convert(_converter),)*)
            }
        }

        impl<X, $($M: Module<$In>),*> Module<X> for ($($M,)*) {
            type Output = $Out;

            fn try_forward(&self, x: X) -> Result<$Out> {
                $(let x = self.$n.try_forward(x)?;)*
                Ok(x)
            }
        }

        tuples!(@longer [$($M $n $In;)*] $Out; $($Next $next $($rest)*)?);
    };
    (@longer $done:tt $Out:ty;) => {};
    (@longer [$($done:tt)*] $Out:ty; $M:ident $n:tt $($rest:tt)*) => {
        tuples!([$($done)* $M $n $Out;] $M::Output; $($rest)*);
    };
}
tuples!([] X; M0 0 M1 1 M2 2 M3 3 M4 4 M5 5 M6 6 M7 7 M8 8 M9 9 M10 10 M11 11);
