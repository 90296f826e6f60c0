//! What [`Params`] shows its fields to. A visitor collects them into a flat list.

use super::{Kind, Mode, Params};
use crate::array::{Array, Place};
use crate::autodiff::Var;
use crate::element::{Generator, Scalar};
use crate::error::{Error, Result};
use crate::graph::Lent;
use std::fmt::{Display, Write};

/// Whether to spell out each entry's path. A training step does without.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Paths {
    Named,
    Unnamed,
}

pub(crate) enum Slot<T, S> {
    Tensor(T),
    State(S),
}

pub(crate) struct Entry<T, S> {
    pub path: String,
    pub kind: Kind,
    pub slot: Slot<T, S>,
    /// Whether its layer says that it is a matrix with a row for each output.
    pub is_by_rows: bool,
}

impl<T, S> Entry<T, S> {
    pub fn tensor(&self) -> Option<&T> {
        match &self.slot {
            Slot::Tensor(tensor) => Some(tensor),
            Slot::State(_) => None,
        }
    }

    pub fn trainable(&self) -> Option<&T> {
        self.tensor().filter(|_| self.kind == Kind::Trainable)
    }
}

pub(crate) mod sealed {
    use super::{Array, Result};

    pub trait Packed {
        /// The value, as an array on the CPU.
        fn pack(&self) -> Result<Array>;
        /// Takes the value from an array with the dims of `pack`'s.
        fn unpack(&mut self, array: &Array) -> Result<()>;
        /// The value, if it is a number.
        fn number(&self) -> Option<super::Scalar> {
            None
        }
        fn set_number(&mut self, _value: super::Scalar) {}
        /// The value itself, if it is a stream of random numbers.
        fn generator(&self) -> Option<&super::Generator> {
            None
        }
    }
}

/// Plain state that is saved and loaded with the tensors: `u64`, `usize`, `f64` or a [`Generator`].
pub trait State: sealed::Packed {}

macro_rules! states {
    ($($Type:ty as $Stored:ty;)*) => {$(
        impl State for $Type {}
        impl sealed::Packed for $Type {
            fn pack(&self) -> Result<Array> {
                Array::from_slice(Place::Cpu, &[], &[*self as $Stored])
            }

            fn number(&self) -> Option<Scalar> {
                Some((*self as $Stored).into())
            }

            fn set_number(&mut self, value: Scalar) {
                *self = value.to::<$Stored>() as $Type;
            }

            fn unpack(&mut self, array: &Array) -> Result<()> {
                array.item::<$Stored>().map(|value| *self = value as $Type)
            }
        }
    )*};
}
states!(u64 as i64; usize as i64; f64 as f64;);

impl State for Generator {}
impl sealed::Packed for Generator {
    fn pack(&self) -> Result<Array> {
        Array::from_slice(Place::Cpu, &[2], &self.state().map(|word| word as i64))
    }

    fn unpack(&mut self, array: &Array) -> Result<()> {
        array.to_vec::<i64>().map(|words| self.restore([words[0] as u64, words[1] as u64]))
    }

    fn generator(&self) -> Option<&Generator> {
        Some(self)
    }
}

macro_rules! visitor {
    ($(#[$doc:meta])* $Visitor:ident, $visit:ident $(, $mut:tt)?) => {
        $(#[$doc])*
        pub struct $Visitor<'a> {
            paths: Paths,
            path: String,
            kind: Kind,
            pub(super) entries: Vec<Entry<&'a $($mut)? Var, &'a $($mut)? dyn State>>,
            pub(super) modes: Vec<&'a $($mut)? Mode>,
            /// The functions that parts lend to a compiled step, with those parts' addresses.
            #[allow(dead_code)]
            pub(crate) lenders: Vec<(usize, Lent<'a>)>,
            /// Whether some part could only be read.
            #[allow(dead_code)]
            pub(super) borrowed: bool,
        }

        impl<'a> $Visitor<'a> {
            pub(super) fn over(value: &'a $($mut)? (impl Params + ?Sized), paths: Paths) -> Self {
                let path = String::new();
                let entries = Vec::with_capacity(16);
                let (modes, lenders) = Default::default();
                let mut visitor = Self { paths, path, kind: Kind::Trainable, entries, modes, lenders, borrowed: false };
                value.$visit(&mut visitor);
                visitor
            }

            /// Runs `inside` with one more segment on the path.
            #[inline]
            fn within(&mut self, name: &dyn Display, inside: impl FnOnce(&mut Self)) {
                let outer = self.path.len();
                if self.paths == Paths::Named {
                    extend(&mut self.path, name);
                }
                inside(self);
                self.path.truncate(outer);
            }

            fn with_kind(&mut self, kind: Kind, value: &'a $($mut)? dyn Params) {
                let outer = self.kind;
                self.kind = if outer == Kind::Buffer { outer } else { kind };
                value.$visit(self);
                self.kind = outer;
            }

            /// A field, whose paths start with `name`.
            pub fn field(&mut self, name: impl Display, value: &'a $($mut)? (impl Params + ?Sized)) {
                self.within(&name, |visitor| value.$visit(visitor));
            }

            /// A field whose tensors are saved, but never trained.
            pub fn buffer(&mut self, name: impl Display, value: &'a $($mut)? impl Params) {
                self.within(&name, |visitor| visitor.with_kind(Kind::Buffer, value));
            }

            /// A counter, a rate or a generator.
            pub fn state(&mut self, name: impl Display, value: &'a $($mut)? impl State) {
                self.within(&name, |visitor| visitor.push(Kind::Buffer, Slot::State(value)));
            }

            /// For the macros: a field that adds no segment.
            #[doc(hidden)]
            pub fn inline(&mut self, _: &str, value: &'a $($mut)? (impl Params + ?Sized)) {
                value.$visit(self);
            }

            /// For the macros: a matrix with a row for each output.
            #[doc(hidden)]
            pub fn by_rows(&mut self, name: &str, value: &'a $($mut)? impl Params) {
                let first = self.entries.len();
                self.field(name, value);
                self.entries[first..].iter_mut().for_each(|entry| entry.is_by_rows = true);
            }

            /// A part that never trains. Its modes are not collected, so it stays in evaluation.
            pub(crate) fn frozen(&mut self, value: &'a $($mut)? impl Params) {
                let outside = self.modes.len();
                self.with_kind(Kind::Frozen, value);
                self.modes.truncate(outside);
            }

            /// A part that adds no segment, and whose tensors at `positions` get a `suffix`.
            pub(crate) fn suffixed<'p>(
                &mut self,
                value: &'a $($mut)? impl Params,
                positions: impl Iterator<Item = &'p usize>,
                suffix: &str,
            ) {
                let outside = self.entries.len();
                value.$visit(self);
                if self.paths == Paths::Named {
                    let tensors = self.entries[outside..].iter_mut().filter(|e| e.tensor().is_some());
                    let mut tensors: Vec<_> = tensors.collect();
                    positions.for_each(|&position| tensors[position].path.push_str(suffix));
                }
            }

            pub(crate) fn tensor(&mut self, var: &'a $($mut)? Var) {
                let kind = match self.kind {
                    _ if !var.dtype().is_float() => Kind::Buffer,
                    Kind::Trainable if var.is_frozen() => Kind::Frozen,
                    kind => kind,
                };
                self.push(kind, Slot::Tensor(var));
            }

            fn push(&mut self, kind: Kind, slot: Slot<&'a $($mut)? Var, &'a $($mut)? dyn State>) {
                self.entries.push(Entry { path: self.path.clone(), kind, slot, is_by_rows: false });
            }
        }
    };
}

visitor!(
    /// Receives the fields of a model, in [`Params::visit`].
    Visitor,
    visit
);
visitor!(
    /// Receives the fields of a model, in [`Params::visit_mut`].
    VisitorMut,
    visit_mut,
    mut
);

#[cfg(feature = "cuda")]
impl VisitorMut<'_> {
    /// Drops the tensors on the CPU that it has been shown.
    pub(crate) fn forget_host_tensors(&mut self) {
        let is_on_host = |var: &&mut Var| var.array().place() == Place::Cpu;
        self.entries.retain(|entry| !entry.tensor().is_some_and(is_on_host));
    }
}

fn extend(path: &mut String, name: &dyn Display) {
    let dot = if path.is_empty() { "" } else { "." };
    write!(path, "{dot}{name}").expect("a String takes any text");
}

pub(crate) fn entries(
    value: &(impl Params + ?Sized),
    paths: Paths,
) -> Vec<Entry<&Var, &dyn State>> {
    Visitor::over(value, paths).entries
}

pub(crate) fn entries_mut(
    value: &mut (impl Params + ?Sized),
    paths: Paths,
) -> Result<Vec<Entry<&mut Var, &mut dyn State>>> {
    Ok(VisitorMut::over(value, paths).writable()?.entries)
}

/// The entries, and the functions that parts lend.
pub(crate) fn entries_and_lenders(
    value: &mut dyn Params,
) -> Result<(Vec<Entry<&mut Var, &mut dyn State>>, Vec<(usize, Lent<'_>)>)> {
    VisitorMut::over(value, Paths::Unnamed).writable().map(|all| (all.entries, all.lenders))
}

/// Each handle of a tensor in `value`.
pub(crate) fn tensors_mut(value: &mut dyn Params) -> Result<Vec<&mut Var>> {
    let slots = entries_mut(value, Paths::Unnamed)?.into_iter().map(|entry| entry.slot);
    Ok(slots
        .filter_map(|slot| if let Slot::Tensor(var) = slot { Some(var) } else { None })
        .collect())
}

impl VisitorMut<'_> {
    pub(super) fn writable(self) -> Result<Self> {
        match self.borrowed {
            true => Err(Error::Argument(
                "a part is borrowed with `&`; it needs `&mut` to change".into(),
            )),
            false => Ok(self),
        }
    }
}
