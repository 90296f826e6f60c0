//! A map holds parts under names that are known only at run time, as PyTorch's `ModuleDict` does.

use super::{AsModel, Convert, Converter, Differentiable, Mapping, Params, Visitor, VisitorMut};
use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::hash::{BuildHasher, Hash};

fn by_key<K: Ord, V>(items: impl IntoIterator<Item = (K, V)>) -> impl Iterator<Item = (K, V)> {
    let mut items: Vec<_> = items.into_iter().collect();
    items.sort_by(|(a, _), (b, _)| a.cmp(b));
    items.into_iter()
}

macro_rules! map {
    ($Map:ident [$($S:ident)?] $($Key:path)?) => {
        /// Each key is a segment of its part's paths, and the parts come in the order of their keys.
        impl<K: Display + Ord, M: Params $(, $S)?> Params for $Map<K, M $(, $S)?> {
            fn visit<'a>(&'a self, visitor: &mut Visitor<'a>) {
                by_key(self).for_each(|(key, part)| visitor.field(key, part));
            }

            fn visit_mut<'a>(&'a mut self, visitor: &mut VisitorMut<'a>) {
                by_key(self).for_each(|(key, part)| visitor.field(key, part));
            }
        }

        impl<K: Display + Ord, M: Params $(, $S)?> Differentiable for $Map<K, M $(, $S)?> {
            type Role = AsModel;
        }

        impl<K: Clone + Ord $(+ $Key)?, M: Convert $(, $S: BuildHasher + Default)?> Convert
            for $Map<K, M $(, $S)?>
        {
            type To<Map: Mapping> = $Map<K, M::To<Map> $(, $S)?>;

            fn convert<Map: Mapping>(&self, converter: &mut Converter<Map>) -> Self::To<Map> {
                by_key(self).map(|(key, part)| (key.clone(), part.convert(converter))).collect()
            }
        }
    };
}
map!(BTreeMap []);
map!(HashMap [S] Hash);
