//! Chooses the sizes at which the function is recorded, by trying which ones it takes.

use super::template::{CURE, has_window};
use super::trace::{Function, Kind, Trace, refusal, run};
use crate::array::Array;
use crate::autodiff::Var;
use crate::error::{Error, Result};
use crate::ops::index::index_select;
use crate::shape::Dims;

/// An axis of an input that is to be dynamic in the file.
#[derive(Clone)]
pub struct DynamicAxis {
    pub input: usize,
    pub axis: usize,
    /// Those that the user gave one name are equal.
    pub name: Option<String>,
    /// For a message.
    pub description: String,
}

/// Dynamic axes that must have one size.
pub struct Group {
    pub axes: Vec<DynamicAxis>,
    /// The function takes sizes that are this far apart.
    step: usize,
    /// Those at which it was recorded.
    sizes: Vec<usize>,
}

/// How many sizes next to the example's are recorded for each group.
const NEAR: usize = 4;
/// How much further than the example one recording goes, unless the inputs have more than `SMALL`
/// elements. It doubles the size in any case.
const FAR: usize = 33;
const SMALL: usize = 1 << 12;
/// How much further a last check goes: past the blocks, windows and limits that functions tend to have.
const DISTANT: usize = 1100;
/// It stays nearer if its ops would make more elements than this.
const MOST_ELEMENTS: f64 = (1 << 25) as f64;
/// How many axes with the same size are tried in every combination.
const FEW: usize = 7;

pub struct Probes<'a> {
    function: Function<'a>,
    example: &'a [Array],
    /// The example's sizes, but with no dynamic 0 or 1. Those broadcast, and hide steps and strides.
    base: Vec<Dims>,
    pub groups: Vec<Group>,
    pub traces: Vec<Trace>,
    /// Why the function last turned sizes down.
    objection: Option<Error>,
}

impl<'a> Probes<'a> {
    /// Records `function` often enough to show how it depends on each of `axes`.
    pub fn record(
        function: Function<'a>,
        example: &'a [Array],
        axes: Vec<DynamicAxis>,
    ) -> Result<Self> {
        let first = Trace::of(&run(function, example.to_vec())?.1?)?;
        let base: Vec<_> = example.iter().map(|input| *input.dims()).collect();
        let (groups, traces) = (Vec::new(), Vec::new());
        let mut probes = Self { function, example, base, groups, traces, objection: None };

        let small: Vec<_> = axes.iter().filter(|&axis| probes.size(axis) < 2).cloned().collect();
        let raised = probes.with(&small, 2);
        match !small.is_empty() && probes.attempt(&raised)? {
            true => probes.base = raised,
            false => probes.traces.push(first),
        }
        let mut rest = axes;
        while !rest.is_empty() {
            let group = probes.find_group(&mut rest)?;
            probes.groups.push(group);
        }
        for group in 0..probes.groups.len() {
            probes.explore(group)?;
        }
        // Only sizes that change together tell a sum from a product.
        let turns = if probes.groups.len() > 1 { 3 } else { 0 };
        for turn in 0..turns {
            let choose = |n: usize, sizes: &[usize]| {
                sizes[1 + (turn + n * (turn + 1)) % (sizes.len() - 1).min(NEAR)]
            };
            probes.attempt(&probes.mixed(choose))?;
        }
        // A second recording shows whether the function does the same each time.
        if probes.groups.is_empty() {
            probes.attempt(&probes.base.clone())?;
        }
        Ok(probes)
    }

    /// Inputs of sizes that no recording has had: the example, the least and half the size of each
    /// group, and the next size of all. The function need not take them.
    pub fn further_inputs(&self) -> impl Iterator<Item = Result<Vec<Array>>> {
        let mut all = vec![self.example.iter().map(|input| *input.dims()).collect()];
        for Group { axes, step, sizes } in &self.groups {
            let half = (sizes[0] / 2).next_multiple_of(*step);
            all.extend([*step, half].map(|size| self.with(axes, size)));
        }
        all.push(self.mixed(|n, sizes| sizes[0] + (NEAR + 1 + n % 2) * self.groups[n].step));
        all.retain(|dims| self.traces.iter().all(|trace| trace.input_dims() != *dims));
        all.dedup();
        all.into_iter().map(|dims| self.inputs(&dims))
    }

    /// Inputs in which `group` is larger than in any recording, from the largest down.
    pub fn distant_inputs(&self, group: &Group) -> impl Iterator<Item = Result<Vec<Array>>> {
        let Group { axes, step, sizes } = group;
        let base = sizes[0];
        let far = sizes.iter().copied().fold(base, usize::max);
        // A function that took no size above the base would take none of these.
        let steps = (far > base).then(|| DISTANT.div_ceil(*step));
        std::iter::successors(steps, |steps| Some(steps / 2))
            .map(move |steps| base + steps * step)
            .take_while(move |&size| size > far)
            .filter(move |&size| self.elements_at(group, far, size) <= MOST_ELEMENTS)
            .map(|size| self.inputs(&self.with(axes, size)))
    }

    /// About how many elements the nodes that grow with `group` have at `size`. Each is taken to follow
    /// the power of the size that it did from the base to the recorded size `far`.
    fn elements_at(&self, group: &Group, far: usize, size: usize) -> f64 {
        let dims = self.with(&group.axes, far);
        let trace = self.traces.iter().find(|trace| trace.input_dims() == dims);
        let trace = trace.expect("each of a group's sizes was recorded");
        let ratio = |a: usize, b: usize| a as f64 / b.max(1) as f64;
        let counts = self.traces[0].nodes.iter().zip(&trace.nodes);
        let counts = counts.map(|(first, last)| (first.dims.count(), last.dims.count()));
        let estimate = |(first, last): (usize, usize)| {
            let power = ratio(last, first).log(ratio(far, group.sizes[0]));
            last as f64 * ratio(size, far).powf(power)
        };
        counts.filter(|(first, last)| last > first).map(estimate).sum()
    }

    fn size(&self, axis: &DynamicAxis) -> usize {
        self.base[axis.input][axis.axis]
    }

    /// The base sizes, with `size` for `axes`.
    fn with(&self, axes: &[DynamicAxis], size: usize) -> Vec<Dims> {
        let mut dims = self.base.clone();
        axes.iter().for_each(|it| dims[it.input][it.axis] = size);
        dims
    }

    /// The sizes that `choose` gives each group, from its number and its recorded sizes.
    fn mixed(&self, choose: impl Fn(usize, &[usize]) -> usize) -> Vec<Dims> {
        let mut dims = self.base.clone();
        for (n, group) in self.groups.iter().enumerate() {
            group.axes.iter().for_each(|it| dims[it.input][it.axis] = choose(n, &group.sizes));
        }
        dims
    }

    /// The example, cut or repeated to `dims`. So ids and labels stay in range.
    fn inputs(&self, dims: &[Dims]) -> Result<Vec<Array>> {
        let resize = |(input, dims): (&Array, &Dims)| {
            if input.count() == 0 {
                return Array::full(input.place(), *dims, input.dtype(), 0.into());
            }
            let mut x = Var::from(input.clone());
            for axis in (0..dims.len()).filter(|&axis| dims[axis] != input.dims()[axis]) {
                let position = |n| (n % input.dims()[axis]) as i64;
                let positions = Array::from_fn(input.place(), &[dims[axis]], position)?;
                x = index_select(x, positions.into(), axis)?;
            }
            Ok(x.into_array())
        };
        self.example.iter().zip(dims).map(resize).collect()
    }

    /// Whether the function takes `dims`. If so, it is recorded.
    fn attempt(&mut self, dims: &[Dims]) -> Result<bool> {
        match run(self.function, self.inputs(dims)?) {
            Ok((_, graph)) => self.traces.push(Trace::of(&graph?)?),
            Err(error) => {
                self.objection = Some(error);
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Takes the first of `axes` out, with the fewest others that have to change when it does.
    fn find_group(&mut self, axes: &mut Vec<DynamicAxis>) -> Result<Group> {
        let (leader, size) = (axes[0].clone(), self.size(&axes[0]));
        let is_peer = |&n: &usize| self.size(&axes[n]) == size;
        let peers: Vec<usize> = (1..axes.len()).filter(is_peer).collect();
        let mut sets: Vec<Vec<usize>> = if peers.len() <= FEW {
            let set = |bits: usize| (0..peers.len()).filter(move |n| bits >> n & 1 == 1);
            (0..1 << peers.len()).map(|bits| set(bits).map(|n| peers[n]).collect()).collect()
        } else {
            let aligned = peers.iter().copied().filter(|&n| axes[n].axis == leader.axis).collect();
            peers.iter().map(|&n| vec![n]).chain([Vec::new(), aligned, peers.clone()]).collect()
        };
        for set in &mut sets {
            set.insert(0, 0);
            let names: Vec<_> = set.iter().filter_map(|&n| axes[n].name.as_ref()).collect();
            let is_namesake =
                |n: usize| axes[n].name.as_ref().is_some_and(|it| names.contains(&it));
            *set = (0..axes.len()).filter(|&n| set.contains(&n) || is_namesake(n)).collect();
        }
        sets.sort_by_key(Vec::len);
        sets.dedup();

        let mut first_objection = None;
        for step in (1..=size.max(1)).filter(|&step| size.is_multiple_of(step)) {
            for set in &sets {
                let members: Vec<_> = set.iter().map(|&n| axes[n].clone()).collect();
                // A table of positions may be full, so that the axis can only shrink.
                for other in [size + step, size.saturating_sub(step)] {
                    if other >= 2 && self.attempt(&self.with(&members, other))? {
                        set.iter().rev().for_each(|&n| drop(axes.remove(n)));
                        return Ok(Group { axes: members, step, sizes: vec![size, other] });
                    }
                    first_objection = first_objection.or(self.objection.take());
                }
            }
        }
        let objection = first_objection.map(|error| format!(" ({error})")).unwrap_or_default();
        Err(refusal(format!(
            "{} is a `usize`, and so would be dynamic, but the function takes no other size than \
             {size}{objection}. {CURE}",
            leader.description
        )))
    }

    /// Whether the function takes `size` for the group with this number.
    fn try_size(&mut self, group: usize, size: usize) -> Result<bool> {
        let Group { axes, sizes, .. } = &self.groups[group];
        if sizes.contains(&size) {
            return Ok(true);
        }
        let is_taken = self.attempt(&self.with(axes, size))?;
        self.groups[group].sizes.extend(is_taken.then_some(size));
        Ok(is_taken)
    }

    /// Records the sizes next to the base, smaller ones if larger ones fail, and a far one.
    fn explore(&mut self, group: usize) -> Result<()> {
        let (size, step) = (self.groups[group].sizes[0], self.groups[group].step);
        let larger = (1..=NEAR).map(|n| size + n * step);
        let smaller = (1..=NEAR).map(|n| size.saturating_sub(n * step)).filter(|&size| size >= 2);
        for other in larger.chain(smaller) {
            if self.groups[group].sizes.len() <= NEAR {
                self.try_size(group, other)?;
            }
        }
        let is_small = self.base.iter().map(Dims::count).sum::<usize>() <= SMALL;
        let mut reach = (size + 1).max(if is_small { FAR } else { 0 });
        while self.go_far(group, reach)? && self.is_stalled(group) {
            reach *= 4;
        }
        Ok(())
    }

    /// Records the size that is `reach` above the base. If the function refuses that, it tries nearer
    /// ones, and gives false.
    fn go_far(&mut self, group: usize, reach: usize) -> Result<bool> {
        let (size, step) = (self.groups[group].sizes[0], self.groups[group].step);
        let mut steps = reach.div_ceil(step);
        while steps > NEAR && !self.try_size(group, size + steps * step)? {
            steps /= 2;
        }
        Ok(steps == reach.div_ceil(step))
    }

    /// Whether an op with a stride made one size of all those that the group gave it. What is computed
    /// from that size would pass for a constant.
    fn is_stalled(&self, group: usize) -> bool {
        let (base, leader) = (&self.traces[0], &self.groups[group].axes[0]);
        let is_moved =
            |trace: &&Trace| trace.nodes[leader.input].dims[leader.axis] != self.size(leader);
        let moved: Vec<_> = self.traces.iter().filter(is_moved).collect();
        // Recordings with other ops will be refused.
        if moved.iter().any(|trace| trace.difference(base).is_some()) {
            return false;
        }
        let sizes =
            |node: usize, axis: usize| moved.iter().map(move |it| it.nodes[node].dims[axis]);
        let varies = |node, axis| sizes(node, axis).any(|size| size != base.nodes[node].dims[axis]);
        base.nodes.iter().enumerate().any(|(position, node)| {
            let stalls = |axis| varies(node.step.inputs[0], axis) && !varies(position, axis);
            match node.step.kind {
                // Unless the slice ends before its axis does.
                Kind::Slice { axis, step } if step > 1 && stalls(axis) => {
                    let end = node.sizes[0] + node.sizes[1] * step;
                    sizes(node.step.inputs[0], axis).all(|size| size <= end)
                }
                ref kind => has_window(kind) && (2..4).any(stalls),
            }
        })
    }
}
