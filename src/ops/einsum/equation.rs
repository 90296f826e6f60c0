//! Reading an equation such as `bij,bjk->bik` beside the shapes of its operands.

use crate::shape::Dims;
use std::collections::BTreeMap;
use std::fmt;

/// The name of an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Label {
    /// One of the axes that `...` stands for, counted from the last, as broadcasting pairs them.
    Unnamed(usize),
    Letter(char),
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unnamed(_) => f.write_str("an axis of `...`"),
            Self::Letter(letter) => write!(f, "`{letter}`"),
        }
    }
}

/// An equation with a label for every axis.
pub struct Equation {
    pub inputs: Vec<Vec<Label>>,
    pub output: Vec<Label>,
    pub sizes: BTreeMap<Label, usize>,
}

/// The labels that `text` gives a tensor. `unnamed` says how many axes a `...` stands for, beside so
/// many letters.
fn labels(text: &str, unnamed: impl FnOnce(usize) -> usize) -> Result<Vec<Label>, String> {
    let letters = |text: &str| -> Result<Vec<Label>, String> {
        let label = |letter: char| match letter {
            'a'..='z' | 'A'..='Z' => Ok(Label::Letter(letter)),
            '.' => Err("dots come as one `...` for each tensor".to_string()),
            _ => Err(format!("`{letter}` is not a letter")),
        };
        text.chars().map(label).collect()
    };
    let Some((before, after)) = text.split_once("...") else { return letters(text) };
    let (before, after) = (letters(before)?, letters(after)?);
    let between = (0..unnamed(before.len() + after.len())).rev().map(Label::Unnamed);
    Ok(before.into_iter().chain(between).chain(after).collect())
}

impl Equation {
    /// `stretches(operand, axis)` says whether that axis may broadcast if its size is 1. An error is
    /// the reason alone.
    pub fn parse(
        text: &str,
        shapes: &[Dims],
        stretches: &dyn Fn(usize, usize) -> bool,
    ) -> Result<Self, String> {
        let text = text.replace(' ', "");
        let (left, right) = text.split_once("->").map_or((&*text, None), |(l, r)| (l, Some(r)));
        let terms: Vec<&str> = left.split(',').collect();
        if terms.len() != shapes.len() {
            return Err(format!(
                "it names {} operands, but {} are given",
                terms.len(),
                shapes.len()
            ));
        }
        let mut inputs = Vec::new();
        for (term, dims) in terms.into_iter().zip(shapes) {
            let input = labels(term, |letters| dims.len().saturating_sub(letters))?;
            if input.len() != dims.len() {
                return Err(format!("`{term}` does not have a label for each axis of {dims:?}"));
            }
            inputs.push(input);
        }
        let sizes = sizes(&inputs, shapes, stretches)?;

        let unnamed = sizes.keys().filter(|label| matches!(label, Label::Unnamed(_))).count();
        let mut output = labels(right.unwrap_or("..."), |_| unnamed)?;
        if right.is_none() {
            let occurs_once = |label: &Label| {
                let uses = inputs.iter().flatten().filter(|&other| other == label);
                matches!(label, Label::Letter(_)) && uses.count() == 1
            };
            output.extend(sizes.keys().copied().filter(occurs_once));
        }
        for (position, label) in output.iter().enumerate() {
            if !sizes.contains_key(label) {
                return Err(format!("{label} is in the result, but in no operand"));
            }
            if output[..position].contains(label) {
                return Err(format!("{label} is in the result twice"));
            }
        }
        Ok(Self { inputs, output, sizes })
    }
}

/// The size of each label, once its axes have been broadcast together.
fn sizes(
    inputs: &[Vec<Label>],
    shapes: &[Dims],
    stretches: &dyn Fn(usize, usize) -> bool,
) -> Result<BTreeMap<Label, usize>, String> {
    let mut sizes = BTreeMap::new();
    // For each label, the first shape in which it does not stretch.
    let mut settled = BTreeMap::new();
    for (operand, (labels, dims)) in inputs.iter().zip(shapes).enumerate() {
        for (axis, (&label, &size)) in labels.iter().zip(dims.iter()).enumerate() {
            if labels.iter().zip(dims.iter()).any(|(&same, &len)| same == label && len != size) {
                return Err(format!("{label} names axes of different sizes in {dims:?}"));
            }
            let known = sizes.entry(label).or_insert(size);
            if size == 1 && stretches(operand, axis) {
                continue;
            }
            match settled.get(&label) {
                Some(first) if *known != size => {
                    return Err(format!("{label} is {known} in {first:?}, but {size} in {dims:?}"));
                }
                Some(_) => {}
                None => {
                    settled.insert(label, dims);
                    *known = size;
                }
            }
        }
    }
    Ok(sizes)
}
