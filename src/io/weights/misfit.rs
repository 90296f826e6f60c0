//! The error for a file whose tensors do not fit the model.

use super::Safetensors;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

/// A few faults of each kind, one a line, and then the `hint`.
pub(super) fn message(
    wrong: &[String],
    missing: &[String],
    extra: &[String],
    hint: Option<String>,
) -> String {
    let lines = |names: &[String], fault: &str| {
        let (shown, more) = abridged(names);
        let mut lines: Vec<_> = shown.iter().map(|name| format!("`{name}` is {fault}")).collect();
        lines.extend(more.map(|count| format!("{count} more are {fault}")));
        lines
    };
    let (shown, more) = abridged(wrong);
    let mut all = shown.to_vec();
    all.extend(more.map(|count| format!("{count} more have another shape or type in the file")));
    all.extend(lines(missing, "missing from the file"));
    all.extend(lines(extra, "extra in the file"));
    all.extend(hint);
    format!("the tensors do not fit the model:\n  {}", all.join("\n  "))
}

/// As many of `items` as an error should list, and the number of the others.
fn abridged(items: &[String]) -> (&[String], Option<usize>) {
    match items.len() {
        0..=6 => (items, None),
        count => (&items[..3], Some(count - 3)),
    }
}

/// What would find more of the model's names in the file: another prefix, or loading into a part.
/// `wanted` has the options' prefix on each name.
pub(super) fn hint(options: &Safetensors, wanted: &[&str], stored: &[&str]) -> Option<String> {
    let (total, in_file) = (wanted.len(), HashSet::from_iter(stored.iter().copied()));
    let found = wanted.iter().filter(|name| in_file.contains(*name)).count();
    let prefix = format!("{}.", options.prefix);
    let bare: Vec<_> =
        wanted.iter().map(|name| name.strip_prefix(&prefix).unwrap_or(name)).collect();
    let helps = |&(_, count): &(&str, usize)| count > found;

    let in_model = HashSet::from_iter(bare.iter().copied());
    let outer = best_prefix(stored, &in_model).filter(helps);
    let part = best_prefix(&bare, &in_file).filter(helps);
    match (outer, part) {
        (Some(("", count)), _) => {
            Some(format!("with no prefix, the file has {count} of the model's {total} names"))
        }
        (Some((prefix, count)), _) => Some(format!(
            "with `prefix({prefix:?})`, the file has {count} of the model's {total} names"
        )),
        (None, Some((part, count))) => Some(format!(
            "the file has {count} names of the model's part `{part}`; load it into that part"
        )),
        (None, None) => None,
    }
}

/// The prefix whose removal turns the most of `names` into one of `targets`, and their number.
fn best_prefix<'a>(names: &[&'a str], targets: &HashSet<&str>) -> Option<(&'a str, usize)> {
    let mut counts = BTreeMap::new();
    for name in names {
        let splits = name.match_indices('.').map(|(dot, _)| (&name[..dot], &name[dot + 1..]));
        for (prefix, _) in splits.chain([("", *name)]).filter(|(_, rest)| targets.contains(rest)) {
            *counts.entry(prefix).or_default() += 1;
        }
    }
    counts.into_iter().min_by_key(|&(_, count)| Reverse(count))
}
