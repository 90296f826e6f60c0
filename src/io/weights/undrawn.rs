//! Building a model without the random draws that a file is about to replace.
//!
//! An observer at the door gives a placeholder for each draw: one zero, broadcast. That is safe only
//! for a draw that nothing computes with, and whose every handle the file fills. If another kind
//! turns up, the model is built again with the same keys, and those draws are made.

use super::container::Archive;
use super::{LoadReport, Safetensors, load};
use crate::array::{Array, Place};
use crate::backend::observer::{self, Labels, Observer, observe};
use crate::element::{DType, replay::Draws};
use crate::error::Result;
use crate::kernel::{Op, Operand, Outcome, View};
use crate::module::Params;
use crate::shape::Dims;
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

/// Watches one build. A draw is known by its position among the build's draws.
struct Skipper {
    /// The draws to make.
    needed: BTreeSet<usize>,
    count: Cell<usize>,
    /// It goes on seeing the kernels that run.
    outer: Option<Rc<dyn Observer>>,
    labels: Labels,
    /// Each has its draw's position as a label.
    placeholders: RefCell<BTreeMap<usize, Array>>,
    /// The placeholders that were computed with, or read.
    used: RefCell<BTreeSet<usize>>,
}

impl Skipper {
    fn new(needed: BTreeSet<usize>) -> Rc<Self> {
        let (count, placeholders, used) = Default::default();
        let outer = observer::current();
        Rc::new(Self { needed, count, outer, labels: Labels::new(), placeholders, used })
    }

    fn note_use(&self, x: &Array) {
        self.used.borrow_mut().extend(self.labels.index_of(x));
    }

    /// A use on another thread does not tell which placeholder it was.
    fn used(&self) -> BTreeSet<usize> {
        match self.labels.have_strayed() {
            true => self.placeholders.borrow().keys().copied().collect(),
            false => self.used.take(),
        }
    }

    /// The placeholders that have other handles than those in `replaced`.
    fn outliving(&self, replaced: Vec<Array>) -> BTreeSet<usize> {
        let mut handles = BTreeMap::<usize, usize>::new();
        for position in replaced.into_iter().filter_map(|array| self.labels.index_of(&array)) {
            *handles.entry(position).or_default() += 1;
        }
        let outlives = |(position, placeholder): (&usize, &Array)| {
            (placeholder.holders() > 1 + handles.get(position).unwrap_or(&0)).then_some(*position)
        };
        self.placeholders.borrow().iter().filter_map(outlives).collect()
    }
}

impl Observer for Skipper {
    fn skip_draw(&self, place: Place, dims: Dims, dtype: DType) -> Result<Option<Array>> {
        let position = self.count.replace(self.count.get() + 1);
        if self.needed.contains(&position) {
            return Ok(None);
        }
        let zero = Array::full(place, Dims::default(), dtype, 0.into())?;
        let mut placeholder = zero.with_layout(|layout| layout.broadcast(dims));
        placeholder.set_label(self.labels.nth(position));
        self.placeholders.borrow_mut().insert(position, placeholder.clone());
        Ok(Some(placeholder))
    }

    fn kernel(
        &self,
        op: &Op,
        operands: &mut [Operand<'_>],
        run: &dyn Fn(&mut [Operand<'_>]) -> Outcome,
    ) -> Outcome {
        operands.iter().filter_map(Operand::array).for_each(|x| self.note_use(x));
        match &self.outer {
            Some(outer) => outer.kernel(op, operands, run),
            None => run(operands),
        }
    }

    fn view(&self, _: View, x: &Array, _: &mut Array) {
        self.note_use(x);
    }

    fn unshared(&self, x: &Array, _: &mut Array) {
        self.note_use(x);
    }

    fn read(&self, _: &str, x: &Array) {
        self.note_use(x);
    }
}

pub(super) fn load_new<M: Params>(
    options: &Safetensors,
    archive: Archive<'_>,
    mut build: impl FnMut() -> Result<M>,
) -> Result<(M, LoadReport)> {
    let mut skipper = Skipper::new(BTreeSet::new());
    let (mut built, draws) = Draws::record(|| observe(Some(skipper.clone()), &mut build));
    loop {
        let mut needed = skipper.used();
        if let Ok(model) = &built {
            needed.extend(skipper.outliving(load::replaced(options, model, &archive)?));
        }
        if needed.is_empty() {
            break;
        }
        drop(built);
        skipper = Skipper::new(&needed | &skipper.needed);
        match draws.replay("load_new", || observe(Some(skipper.clone()), &mut build)) {
            Ok(again) => built = again,
            // The number of draws depends on their values, so their positions mean nothing.
            Err(_) => {
                built = build();
                break;
            }
        }
    }
    let mut model = built?;
    let is_placeholder = |array: &Array| skipper.labels.index_of(array).is_some();
    let report = load::load(options, &mut model, archive, &is_placeholder)?;
    Ok((model, report))
}
