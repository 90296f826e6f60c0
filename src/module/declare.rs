//! The one mechanism behind `derive(Params)` and the declaration macros.

/// How a borrowed value enters `grad` and its kin.
pub trait Differentiable {
    /// [`AsModel`] or [`AsConstant`].
    type Role;
}

/// Its gradient is a `Gradients` for its trainable tensors.
pub enum AsModel {}

/// It has no gradient.
pub enum AsConstant {}

/// Implements `Params` and `Differentiable`, from `[generics] [type] [where clauses] role` and a
/// list of fields. Each field is a method of the visitor, the field itself, and its name.
#[doc(hidden)]
#[macro_export]
macro_rules! __params {
    ([$($generics:tt)*] [$Type:ty] [$($bounds:tt)*] $Role:ident {
        $($method:ident $field:tt $name:expr),* $(,)?
    }) => {
        impl<$($generics)*> $crate::module::Params for $Type where $($bounds)* {
            fn visit<'visit>(&'visit self, _visitor: &mut $crate::module::Visitor<'visit>) {
                $(_visitor.$method($name, &self.$field);)*
            }

            fn visit_mut<'visit>(&'visit mut self, _visitor: &mut $crate::module::VisitorMut<'visit>) {
                $(_visitor.$method($name, &mut self.$field);)*
            }
        }

        impl<$($generics)*> $crate::module::Differentiable for $Type where $($bounds)* {
            type Role = $crate::module::$Role;
        }
    };
}

/// Implements `Params`, and `Convert` by cloning, for a type that holds no tensors.
#[doc(hidden)]
#[macro_export]
macro_rules! __no_params {
    ([$($generics:tt)*] [$Type:ty] [$($bounds:tt)*]) => {
        $crate::__params!([$($generics)*] [$Type] [$($bounds)*] AsConstant {});

        // The unused lifetime defers the bound, so a type that is not `Clone` is only not `Convert`.
        impl<$($generics)*> $crate::module::Convert for $Type where for<'any> Self: Clone, $($bounds)* {
            type To<Map: $crate::module::Mapping> = Self;

            fn convert<Map: $crate::module::Mapping>(&self, _: &mut $crate::module::Converter<Map>) -> Self {
                self.clone()
            }
        }
    };
}

macro_rules! plain {
    ($($Type:ty),*) => {$(
        __no_params!([] [$Type] []);
    )*};
}
plain!(f32, f64, half::f16, half::bf16, i8, i16, i32, i64, i128, isize);
plain!(u8, u16, u32, u64, u128, usize, bool, char, String);
