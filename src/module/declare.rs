//! The one mechanism behind `derive(Params)` and the declaration macros.

use crate::element::with_rust_types;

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
with_rust_types!(plain);
plain!(i128, isize, u16, u32, u64, u128, usize, char, String);

/// Parses `impl<generics> Type { fields } where clauses`, of which only the type is required, and
/// calls the macro in brackets with `[generics,] [Type] [clauses] { fields }`.
#[doc(hidden)]
#[macro_export]
macro_rules! __declaration {
    // The generics are moved over token by token, with a mark for each `<` that is still open.
    (@generics $then:tt [$($done:tt)*] [] $(,)? > $($rest:tt)*) => {
        $crate::__declaration!(@type $then [$($done)*,] $($rest)*);
    };
    (@generics $then:tt [$($done:tt)*] [$($open:tt)*] < $($rest:tt)*) => {
        $crate::__declaration!(@generics $then [$($done)* <] [. $($open)*] $($rest)*);
    };
    (@generics $then:tt [$($done:tt)*] [. $($open:tt)*] > $($rest:tt)*) => {
        $crate::__declaration!(@generics $then [$($done)* >] [$($open)*] $($rest)*);
    };
    (@generics $then:tt $done:tt $open:tt << $($rest:tt)*) => {
        $crate::__declaration!(@generics $then $done $open < < $($rest)*);
    };
    (@generics $then:tt $done:tt $open:tt >> $($rest:tt)*) => {
        $crate::__declaration!(@generics $then $done $open > > $($rest)*);
    };
    (@generics $then:tt [$($done:tt)*] $open:tt $next:tt $($rest:tt)*) => {
        $crate::__declaration!(@generics $then [$($done)* $next] $open $($rest)*);
    };

    (@type [$($then:tt)*] $generics:tt $Type:ty $({ $($fields:tt)* })?) => {
        $($then)*!($generics [$Type] [] $({ $($fields)* })?);
    };
    (@type [$($then:tt)*] $generics:tt $Type:ty { $($fields:tt)* } where $($clauses:tt)*) => {
        $($then)*!($generics [$Type] [$($clauses)*] { $($fields)* });
    };
    (@type $then:tt $generics:tt $Type:ty where $($rest:tt)*) => {
        $crate::__declaration!(@clauses $then $generics [$Type] [] $($rest)*);
    };

    (@clauses [$($then:tt)*] $generics:tt $Type:tt $clauses:tt $({ $($fields:tt)* })?) => {
        $($then)*!($generics $Type $clauses $({ $($fields)* })?);
    };
    (@clauses $then:tt $generics:tt $Type:tt [$($done:tt)*] $next:tt $($rest:tt)*) => {
        $crate::__declaration!(@clauses $then $generics $Type [$($done)* $next] $($rest)*);
    };

    ($then:tt $(impl)? < $($rest:tt)*) => {
        $crate::__declaration!(@generics $then [] [] $($rest)*);
    };
    ($then:tt $($rest:tt)*) => {
        $crate::__declaration!(@type $then [] $($rest)*);
    };
}

/// `__no_params!`, and `Build` for a type that has a `Default`.
#[doc(hidden)]
#[macro_export]
macro_rules! __stateless {
    ([$($generics:tt)*] [$Type:ty] [$($bounds:tt)*]) => {
        $crate::__no_params!([$($generics)*] [$Type] [$($bounds)*]);

        impl<$($generics)* __D> $crate::module::Build<__D> for $Type where for<'any> Self: Default, $($bounds)* {
            fn build(_: &__D) -> Self {
                Default::default()
            }
        }
    };
}

/// Turns the fields of `trainable_module!` into those of `__params!`, one at a time.
#[doc(hidden)]
#[macro_export]
macro_rules! __fields {
    ($generics:tt $Type:tt $bounds:tt { $($field:tt $(: $option:ident)? $(as $name:literal)?),* $(,)? }) => {
        $crate::__fields!(@each [$generics $Type $bounds] {}
            $([$($option)?] $field [$($name,)? stringify!($field),])*);
    };
    (@each [$($header:tt)*] $done:tt) => {
        $crate::__params!($($header)* AsModel $done);
    };
    (@each $header:tt $done:tt [] $($rest:tt)*) => {
        $crate::__fields!(@each $header $done [field] $($rest)*);
    };
    (@each $header:tt $done:tt [flatten] $($rest:tt)*) => {
        $crate::__fields!(@each $header $done [inline] $($rest)*);
    };
    (@each $header:tt { $($done:tt)* } [$method:ident] $field:tt [$name:expr, $($unused:tt)*] $($rest:tt)*) => {
        $crate::__fields!(@each $header { $($done)* $method $field $name, } $($rest)*);
    };
}

/// Declares that a type holds nothing to differentiate. It can then be a field of a model, and a
/// reference to it passes through any transform, with `()` for a gradient. Numbers, `bool` and
/// `String` are like that already.
///
/// ```
/// # use shapegrad::prelude::*;
/// struct Settings { scale: f64 }
/// non_differentiable!(Settings);
///
/// struct Tagged<T>(T);
/// non_differentiable!(impl<T> Tagged<T> where T: Send);
///
/// let x = Cpu::default().tensor(1.0f32);
/// let (dx, ()) = grad((&x, &Settings { scale: 3.0 }), |(x, settings)| x * settings.scale);
/// assert_eq!(dx.item(), 3.0);
/// ```
#[macro_export]
macro_rules! non_differentiable {
    ($($declaration:tt)+) => {
        $crate::__declaration!([$crate::__no_params] $($declaration)+);
    };
}

/// Declares a module with no parameters, which is left only to implement `Module`. If it is
/// `Default` it can be built, and if it is `Clone` it can be converted. It takes generics as
/// [`non_differentiable!`](crate::non_differentiable) does.
///
/// ```
/// # use shapegrad::prelude::*;
/// #[derive(Clone, Default)]
/// struct Double;
/// non_trainable_module!(Double);
///
/// impl<S: Shape, T: Tape> Module<Tensor<S, f32, Cpu, T>> for Double {
///     type Output = Tensor<S, f32, Cpu, T>;
///
///     fn try_forward(&self, x: Self::Output) -> Result<Self::Output, Error> {
///         Ok(x * 2.0)
///     }
/// }
///
/// let model: (Linear<2, 2>, Double) = Cpu::default().build();
/// assert_eq!(model.num_params(), 6);
/// ```
#[macro_export]
macro_rules! non_trainable_module {
    ($($declaration:tt)+) => {
        $crate::__declaration!([$crate::__stateless] $($declaration)+);
    };
}

/// Does the work of `derive(Params)` for the fields that it lists; any other is skipped.
///
/// A field may be followed by `: buffer`, `: state` or `: flatten`, which are the derive's options,
/// and by `as "name"` to rename it.
///
/// ```
/// # use shapegrad::prelude::*;
/// struct Gated<M> { body: M, gate: Tensor0D, mean: Tensor0D }
/// trainable_module!(impl<M> Gated<M> where M: Params { body, gate as "alpha", mean: buffer });
///
/// let dev = Cpu::default();
/// let model = Gated { body: dev.build::<Linear<2, 2>>(), gate: dev.build(), mean: dev.zeros() };
/// let paths: Vec<String> = model.params().into_iter().map(|param| param.path).collect();
/// assert_eq!(paths, ["body.weight", "body.bias", "alpha", "mean"]);
/// ```
#[macro_export]
macro_rules! trainable_module {
    ($($declaration:tt)+) => {
        $crate::__declaration!([$crate::__fields] $($declaration)+);
    };
}
