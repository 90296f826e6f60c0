//! Einstein summation, lowered to matrix products of two operands at a time.

mod equation;

use super::checks::same_device;
use super::diagonal::diagonal;
use crate::autodiff::{Var, share_tape};
use crate::error::{Error, Result};
use crate::graph::hooks;
use crate::shape::{Axes, Dims, MAX_RANK};
use equation::{Equation, Label};

/// An operand or a partial result, with a label for each axis.
struct Term {
    x: Var,
    labels: Vec<Label>,
}

/// The `labels` for which `keep` holds, in order.
fn only(labels: &[Label], keep: impl Fn(&Label) -> bool) -> Vec<Label> {
    labels.iter().copied().filter(keep).collect()
}

impl Term {
    #[inline(never)]
    fn axis(&self, label: &Label) -> Option<usize> {
        self.labels.iter().position(|own| own == label)
    }

    #[inline(never)]
    fn has(&self, label: &Label) -> bool {
        self.labels.contains(label)
    }

    /// The size of each of `labels`, or 1 where it has no such axis.
    fn sizes(&self, labels: &[Label]) -> Vec<usize> {
        labels.iter().map(|label| self.axis(label).map_or(1, |axis| self.x.dims()[axis])).collect()
    }

    /// With its axes in the order that they have among `labels`.
    fn arranged(&self, labels: &[Label]) -> Var {
        let order: Vec<usize> = labels.iter().filter_map(|label| self.axis(label)).collect();
        self.x.clone().permute(&order)
    }

    /// With one axis for each label: the diagonal of all that had it.
    fn without_repeats(mut self) -> Result<Self> {
        let repeat = |labels: &[Label]| {
            let earlier = |axis: usize| labels[..axis].iter().position(|l| *l == labels[axis]);
            (0..labels.len()).find_map(|axis| Some([earlier(axis)?, axis]))
        };
        while let Some(pair) = repeat(&self.labels) {
            let others = (0..self.labels.len()).filter(|axis| !pair.contains(axis));
            let order: Vec<usize> = others.chain(pair).collect();
            self.labels = order[..order.len() - 1].iter().map(|&axis| self.labels[axis]).collect();
            self.x = diagonal(self.x.permute(&order), 0)?;
        }
        Ok(self)
    }

    /// Summed over each label for which `keep` does not hold.
    fn summed(self, keep: impl Fn(&Label) -> bool) -> Self {
        let axes: Axes = (0..self.labels.len()).filter(|&n| !keep(&self.labels[n])).collect();
        let x = if axes == Axes::default() { self.x } else { self.x.sum(axes).squeeze(axes) };
        Self { x, labels: only(&self.labels, keep) }
    }

    /// The product with `other`, summed over the labels that are not `needed` later.
    fn times(self, other: Self, needed: &[Label]) -> Result<Self> {
        let a = self.summed(|label| needed.contains(label) || other.has(label));
        let b = other.summed(|label| needed.contains(label) || a.has(label));
        let batch = only(&a.labels, |label| b.has(label) && needed.contains(label));
        let inner = only(&a.labels, |label| b.has(label) && !needed.contains(label));
        let rows = only(&a.labels, |label| !b.has(label));
        let columns = only(&b.labels, |label| !a.has(label));
        let labels = [&batch[..], &rows, &columns].concat();
        let dims = Dims::checked(&[a.sizes(&batch), a.sizes(&rows), b.sizes(&columns)].concat())?;

        let x = if inner.is_empty() {
            let aligned =
                |term: &Self| term.arranged(&labels).reshape(Dims::new(&term.sizes(&labels)));
            aligned(&a) * aligned(&b)
        } else {
            // `[batch, free, inner]`, where each stands for any number of axes.
            let matrices = |term: &Self, free: &[Label]| {
                let groups = [&batch[..], free, &inner];
                let dims = groups.iter().map(|group| term.sizes(group).iter().product::<usize>());
                term.arranged(&groups.concat())
                    .reshape(dims.skip(batch.is_empty().into()).collect())
            };
            let (a, b) = (matrices(&a, &rows), matrices(&b, &columns));
            if rows.is_empty() && columns.is_empty() {
                // Each product would be one row by one column.
                let (dtype, last) = (a.dtype(), Axes::one(a.rank() - 1));
                (a.widen() * b.widen()).sum(last).cast(dtype).reshape(dims)
            } else {
                a.matmul(b.transposed()).reshape(dims)
            }
        };
        Ok(Self { x, labels })
    }
}

/// The labels of the result, and of the terms beside `pair`.
fn needed_after(pair: [usize; 2], terms: &[Term], equation: &Equation) -> Vec<Label> {
    let others = terms.iter().enumerate().filter(|(n, _)| !pair.contains(n));
    others.flat_map(|(_, term)| &term.labels).chain(&equation.output).copied().collect()
}

/// The two terms to multiply next: of those that share a label, the pair that takes the least work.
fn cheapest_pair(terms: &[Term], equation: &Equation) -> [usize; 2] {
    // An exported function must make the same calls at every size.
    let size = |label| if hooks::is_exporting() { 2 } else { equation.sizes[label] };
    let pairs = (0..terms.len()).flat_map(|second| (0..second).map(move |first| [first, second]));
    let cost = |&pair: &[usize; 2]| {
        let [a, b] = pair.map(|n| &terms[n]);
        let labels = || equation.sizes.keys().filter(|label| a.has(label) || b.has(label));
        let needed = needed_after(pair, terms, equation);
        let has_too_many_axes = labels().filter(|label| needed.contains(label)).count() > MAX_RANK;
        let is_outer = !a.labels.iter().any(|label| b.has(label));
        (has_too_many_axes, is_outer, labels().map(size).fold(1, usize::saturating_mul))
    };
    pairs.min_by_key(cost).expect("there are two terms")
}

/// `text` applied to one or more float `operands` of one type. `stretches(operand, axis)` says
/// whether that axis may broadcast if its size is 1.
pub fn einsum(
    text: &str,
    operands: Vec<Var>,
    stretches: &dyn Fn(usize, usize) -> bool,
) -> Result<Var> {
    let refusal = |reason: String| Error::Shape(format!("einsum `{text}`: {reason}"));
    operands.iter().try_for_each(|x| same_device("einsum", &operands[0], x))?;
    let shapes: Vec<Dims> = operands.iter().map(|x| *x.dims()).collect();
    let equation = Equation::parse(text, &shapes, stretches).map_err(refusal)?;

    let mut terms = Vec::new();
    for (x, labels) in share_tape("einsum", operands).into_iter().zip(equation.inputs.clone()) {
        // An axis that is stretched is as good as absent.
        let is_full = |axis: &usize| x.dims()[*axis] == equation.sizes[&labels[*axis]];
        let (full, stretched): (Vec<usize>, Vec<usize>) = (0..x.rank()).partition(is_full);
        let labels = full.into_iter().map(|axis| labels[axis]).collect();
        terms.push(
            Term { x: x.squeeze(stretched.into_iter().collect()), labels }.without_repeats()?,
        );
    }
    while terms.len() > 1 {
        let pair @ [first, second] = cheapest_pair(&terms, &equation);
        let needed = needed_after(pair, &terms, &equation);
        let (b, a) = (terms.remove(second), terms.remove(first));
        let product = a.times(b, &needed).map_err(|error| match error {
            Error::Shape(cause) => refusal(format!("a product's {cause}")),
            other => other,
        });
        terms.insert(first, product?);
    }
    let last = terms.remove(0).summed(|label| equation.output.contains(label));
    Ok(last.arranged(&equation.output))
}
