//! serde. A value is an enum: `{"f32": [[2], [1.0, 2.5]]}`, `{"list": [..]}` or `{"error": ".."}`.

use super::lists::too_deep;
use super::{Content, Value};
use crate::backend::fallible;
use crate::element::{DType, Element, Precision, with_element};
use serde::de::{self, DeserializeSeed, EnumAccess, SeqAccess, VariantAccess, Visitor};
use serde::ser::{self, Serializer};
use serde::{Deserialize, Deserializer, Serialize};
use std::fmt;

/// The positions of the two variants that are not element types. They are part of the format.
const LIST: usize = 10;
const ERROR: usize = 11;

/// The position of the variant for row `n` of the table of element types.
const fn position(n: usize) -> usize {
    if n < LIST { n } else { n + 2 }
}

/// Each variant's name, by position.
const NAMES: &[&str] = &{
    let mut names = ["list"; DType::ALL.len() + 2];
    names[ERROR] = "error";
    let mut n = 0;
    while n < DType::ALL.len() {
        names[position(n)] = DType::ALL[n].name();
        n += 1;
    }
    names
};

/// A float. JSON has no number for one that is not finite, so in a text format that is a string.
struct Real<F>(F);

impl<F: Element + Serialize> Serialize for Real<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match serializer.is_human_readable() && !self.0.to::<f64>().is_finite() {
            true => serializer.collect_str(&self.0),
            false => self.0.serialize(serializer),
        }
    }
}

impl<'de, F: Element + Deserialize<'de>> Deserialize<'de> for Real<F> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match deserializer.is_human_readable() {
            true => deserializer.deserialize_any(Written).map(|value| Self(value.to())),
            false => F::deserialize(deserializer).map(Self),
        }
    }
}

/// Reads a float in a text format.
struct Written;

impl Visitor<'_> for Written {
    type Value = f64;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number, \"NaN\", \"inf\" or \"-inf\"")
    }

    fn visit_f64<E>(self, value: f64) -> Result<f64, E> {
        Ok(value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<f64, E> {
        Ok(value as f64)
    }

    fn visit_u64<E>(self, value: u64) -> Result<f64, E> {
        Ok(value as f64)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<f64, E> {
        text.parse().map_err(|_| E::invalid_value(de::Unexpected::Str(text), &self))
    }
}

/// A sequence of `values`, each written as the `W` that `wrap` makes of it.
struct Elements<E, W> {
    values: Vec<E>,
    wrap: fn(E) -> W,
}

impl<E: Element, W: Serialize> Serialize for Elements<E, W> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.values.iter().copied().map(self.wrap))
    }
}

/// A sequence as a `Vec`, whose own `Deserialize` aborts when it is refused memory.
struct Sequence<T>(Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Sequence<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self(Vec::new()))
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Sequence<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a sequence")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element()? {
            fallible::push(&mut self.0, item).map_err(de::Error::custom)?;
        }
        Ok(self)
    }
}

/// Numbers only: no id, tape or device is kept.
impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        fn variant<S: Serializer>(
            to: S,
            n: usize,
            content: impl Serialize,
        ) -> Result<S::Ok, S::Error> {
            to.serialize_newtype_variant("Value", n as u32, NAMES[n], &content)
        }
        fn elements<E: Element, W, X: ser::Error>(
            value: &Value,
            wrap: fn(E) -> W,
        ) -> Result<Elements<E, W>, X> {
            Ok(Elements { values: value.to_vec().map_err(X::custom)?, wrap })
        }

        let (dtype, dims) = match &self.0 {
            Content::Tensor(leaf) => (leaf.var.dtype(), &leaf.var.dims()[..]),
            Content::List { items, .. } => return variant(serializer, LIST, items),
            Content::Error(error) => return variant(serializer, ERROR, error.to_string()),
        };
        let n = position(dtype as usize);
        match dtype.precision() {
            Precision::Double => variant(serializer, n, (dims, elements(self, Real::<f64>)?)),
            Precision::Full | Precision::Half => {
                variant(serializer, n, (dims, elements(self, Real::<f32>)?))
            }
            Precision::Other if dtype == DType::Bool => {
                variant(serializer, n, (dims, elements(self, |x: bool| x)?))
            }
            Precision::Other => variant(serializer, n, (dims, elements(self, |x: i64| x)?)),
        }
    }
}

/// Data of the wrong length, an integer outside its type, and lists nested deeper than
/// [`Value::MAX_DEPTH`] are refused. Tensors arrive on the CPU.
impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Item { room: Value::MAX_DEPTH }.deserialize(deserializer)
    }
}

/// Reads the position of a variant in `NAMES`.
struct Name;

impl<'de> DeserializeSeed<'de> for Name {
    type Value = usize;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<usize, D::Error> {
        deserializer.deserialize_identifier(self)
    }
}

impl Visitor<'_> for Name {
    type Value = usize;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an element type, \"list\" or \"error\"")
    }

    fn visit_u64<E: de::Error>(self, n: u64) -> Result<usize, E> {
        let known = n < NAMES.len() as u64;
        known
            .then_some(n as usize)
            .ok_or_else(|| E::invalid_value(de::Unexpected::Unsigned(n), &self))
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<usize, E> {
        NAMES.iter().position(|&known| known == name).ok_or_else(|| E::unknown_variant(name, NAMES))
    }
}

/// Reads a value in which lists may nest `room` deep.
#[derive(Clone, Copy)]
struct Item {
    room: usize,
}

impl<'de> DeserializeSeed<'de> for Item {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_enum("Value", NAMES, self)
    }
}

impl<'de> Visitor<'de> for Item {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a tensor, a list or an error")
    }

    fn visit_enum<A: EnumAccess<'de>>(self, data: A) -> Result<Value, A::Error> {
        match data.variant_seed(Name)? {
            (LIST, content) => {
                let room = self.room.checked_sub(1).ok_or_else(|| de::Error::custom(too_deep()))?;
                content.newtype_variant_seed(Items(Item { room }))
            }
            (ERROR, content) => content.newtype_variant::<String>().map(Value::error),
            (n, content) => {
                let dtype = DType::ALL.iter().find(|&&dtype| position(dtype as usize) == n);
                tensor(*dtype.expect("`Name` has checked it"), content)
            }
        }
    }
}

fn tensor<'de, A: VariantAccess<'de>>(dtype: DType, content: A) -> Result<Value, A::Error> {
    type Stored<W> = (Sequence<usize>, Sequence<W>);

    fn unwrapped<W, E: Element>((dims, data): Stored<W>, unwrap: fn(W) -> E) -> Value {
        let values = fallible::collect(data.0.into_iter().map(unwrap));
        values.map_or_else(Value::error, |values| Value::from_slice(&values, &dims.0))
    }

    let value = match dtype.precision() {
        Precision::Double => unwrapped(content.newtype_variant()?, |x: Real<f64>| x.0),
        Precision::Full | Precision::Half => {
            unwrapped(content.newtype_variant()?, |x: Real<f32>| x.0)
        }
        Precision::Other if dtype == DType::Bool => {
            unwrapped(content.newtype_variant()?, |x: bool| x)
        }
        Precision::Other => {
            let (Sequence(dims), Sequence(data)): Stored<i64> = content.newtype_variant()?;
            let fits = |x: i64| with_element!(dtype, E => x.to::<E>().to::<i64>() == x);
            if let Some(odd) = data.iter().find(|&&x| !fits(x)) {
                return Err(de::Error::custom(format!("{odd} is out of range for {dtype}")));
            }
            Value::from_slice(&data, &dims)
        }
    };
    value.cast_to(dtype).into_result().map_err(de::Error::custom)
}

/// Reads the items of a list.
struct Items(Item);

impl<'de> DeserializeSeed<'de> for Items {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for Items {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a sequence of values")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut list = Vec::new();
        while let Some(item) = items.next_element_seed(self.0)? {
            fallible::push(&mut list, item).map_err(de::Error::custom)?;
        }
        Ok(Value::from(list))
    }
}
