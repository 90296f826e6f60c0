//! Lets a later layer see what passes through the door on this thread.

use crate::array::{Array, Label, Place};
use crate::element::DType;
use crate::error::{Error, Result};
use crate::kernel::{Op, Operand, Outcome, View};
use crate::shape::Dims;
use std::any::Any;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Sees each call at the door, but not those that a backend makes on its behalf, nor its own.
pub trait Observer: Any {
    /// Stands around a checked call, which `run` makes.
    fn kernel(
        &self,
        op: &Op,
        operands: &mut [Operand<'_>],
        run: &dyn Fn(&mut [Operand<'_>]) -> Outcome,
    ) -> Outcome;

    /// What to give in place of an array of draws, which is then not made.
    fn skip_draw(&self, _place: Place, _dims: Dims, _dtype: DType) -> Result<Option<Array>> {
        Ok(None)
    }

    /// `y` is a view of `x`.
    fn view(&self, _view: View, _x: &Array, _y: &mut Array) {}

    /// `copy` takes the place of `x`, only so that it can be written.
    fn unshared(&self, _x: &Array, _copy: &mut Array) {}

    /// The host reads the elements of `x`, for the method called `name`.
    fn read(&self, _name: &str, _x: &Array) {}

    /// Whether this is, or lies inside, the `vmap` whose sample has `label`.
    fn maps(&self, _label: Label) -> bool {
        false
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Unobserved,
    Observed,
    /// Inside something that this thread's observer has been shown as a whole.
    Hidden,
}

thread_local! {
    static OBSERVER: RefCell<Option<Rc<dyn Observer>>> = const { RefCell::new(None) };
    /// All that an unobserved call reads.
    static PHASE: Cell<Phase> = const { Cell::new(Phase::Unobserved) };
}

/// Runs `code` with `observer` in place of this thread's present one. With none, the present one
/// does not see what `code` does.
pub fn observe<R>(observer: Option<Rc<dyn Observer>>, code: impl FnOnce() -> R) -> R {
    struct Restore {
        phase: Phase,
        observer: Option<Rc<dyn Observer>>,
    }
    impl Drop for Restore {
        fn drop(&mut self) {
            PHASE.set(self.phase);
            OBSERVER.replace(self.observer.take());
        }
    }
    let phase = PHASE.replace(if observer.is_some() { Phase::Observed } else { Phase::Hidden });
    let _restore = Restore { phase, observer: OBSERVER.replace(observer) };
    code()
}

/// This thread's observer.
#[inline]
pub fn current() -> Option<Rc<dyn Observer>> {
    if PHASE.get() == Phase::Observed { OBSERVER.with_borrow(Clone::clone) } else { None }
}

/// Hands out the labels of one observer, and finds out if another thread computes with an array that
/// has one. The observer would miss that.
pub struct Labels {
    series: u32,
}

/// The series that are in use, and whether each has strayed to another thread.
static SERIES: Mutex<Vec<(u32, bool)>> = Mutex::new(Vec::new());
static SERIES_IN_USE: AtomicUsize = AtomicUsize::new(0);

fn series() -> MutexGuard<'static, Vec<(u32, bool)>> {
    SERIES.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Labels {
    fn next_series() -> u32 {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        (NEXT.fetch_add(1, Relaxed) % (Label::SAMPLE - 1) as usize) as u32 + 1
    }

    pub fn new() -> Self {
        let number = Self::next_series();
        series().push((number, false));
        SERIES_IN_USE.fetch_add(1, Relaxed);
        Self { series: number }
    }

    /// For `vmap`. These cannot stray, since [`refuse_escaped`] stops them.
    pub fn of_a_sample() -> Self {
        Self { series: Self::next_series() | Label::SAMPLE }
    }

    pub fn have(&self, label: Label) -> bool {
        label.series == self.series
    }

    pub fn nth(&self, index: usize) -> Label {
        Label { series: self.series, index: index.try_into().expect("memory runs out first") }
    }

    /// The index of the array's label, if that is one of these.
    pub fn index_of(&self, array: &Array) -> Option<usize> {
        self.have(array.label()).then_some(array.label().index as usize)
    }

    pub fn have_strayed(&self) -> bool {
        series().contains(&(self.series, true))
    }
}

impl Drop for Labels {
    fn drop(&mut self) {
        if !self.nth(0).is_a_samples() {
            series().retain(|&(number, _)| number != self.series);
            SERIES_IN_USE.fetch_sub(1, Relaxed);
        }
    }
}

/// Refuses an array of one sample outside its `vmap`, where it would pass for all the samples.
#[inline]
pub(super) fn refuse_escaped(array: &Array) -> Result<()> {
    #[cold]
    fn judge(array: &Array) -> Result<()> {
        let is_inside = current().is_some_and(|observer| observer.maps(array.label()));
        if is_inside || PHASE.get() == Phase::Hidden {
            return Ok(());
        }
        Err(Error::Argument(format!(
            "a tensor of shape {:?} that belongs to one sample of a `vmap` is used outside its \
             function, or on another thread. Return it from the function",
            array.dims()
        )))
    }
    if array.label().is_a_samples() { judge(array) } else { Ok(()) }
}

/// Notes that a thread with no observer uses `arrays`.
#[inline]
pub(super) fn note_unobserved<'a>(arrays: impl Iterator<Item = &'a Array>) {
    if SERIES_IN_USE.load(Relaxed) > 0 && PHASE.get() == Phase::Unobserved {
        for label in arrays.map(Array::label).filter(|label| *label != Label::NONE) {
            series().iter_mut().for_each(|(number, strayed)| *strayed |= *number == label.series);
        }
    }
}

/// For the tests: what `code` returns, and the name of each kernel that ran for it, in order.
#[doc(hidden)]
pub fn kernels_run<R>(code: impl FnOnce() -> R) -> (R, Vec<String>) {
    struct Names(RefCell<Vec<String>>);
    impl Observer for Names {
        fn kernel(
            &self,
            op: &Op,
            operands: &mut [Operand<'_>],
            run: &dyn Fn(&mut [Operand<'_>]) -> Outcome,
        ) -> Outcome {
            let outputs = run(operands)?;
            self.0.borrow_mut().extend(outputs.is_some().then(|| op.name()));
            Ok(outputs)
        }
    }
    let names = Rc::new(Names(RefCell::default()));
    (observe(Some(names.clone()), code), names.0.take())
}

/// For the tests: runs `code` as if the backend declined the fused ops called `names`, which then run
/// as their composed definitions.
#[doc(hidden)]
pub fn without_kernels<R>(names: &'static [&'static str], code: impl FnOnce() -> R) -> R {
    struct Declines(&'static [&'static str]);
    impl Observer for Declines {
        fn kernel(
            &self,
            op: &Op,
            operands: &mut [Operand<'_>],
            run: &dyn Fn(&mut [Operand<'_>]) -> Outcome,
        ) -> Outcome {
            if self.0.contains(&op.name().as_str()) { Ok(None) } else { run(operands) }
        }
    }
    observe(Some(Rc::new(Declines(names))), code)
}
