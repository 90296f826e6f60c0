//! Lets a later layer see what passes through the door on this thread.

use crate::kernel::{Op, Operand, Outcome};
use std::cell::{Cell, RefCell};
use std::rc::Rc;

/// Sees each call at the door, but not those that a backend makes on its behalf.
pub trait Observer {
    /// Stands around a checked call, which `run` makes.
    fn kernel(
        &self,
        op: &Op,
        operands: &mut [Operand<'_>],
        run: &dyn Fn(&mut [Operand<'_>]) -> Outcome,
    ) -> Outcome;
}

thread_local! {
    static OBSERVER: RefCell<Option<Rc<dyn Observer>>> = const { RefCell::new(None) };
    /// Whether there is one: all that an unobserved call reads.
    static OBSERVED: Cell<bool> = const { Cell::new(false) };
}

/// Runs `code` with `observer` in place of this thread's present one.
pub fn observe<R>(observer: Option<Rc<dyn Observer>>, code: impl FnOnce() -> R) -> R {
    fn install(observer: Option<Rc<dyn Observer>>) -> Option<Rc<dyn Observer>> {
        OBSERVED.set(observer.is_some());
        OBSERVER.replace(observer)
    }
    struct Restore(Option<Rc<dyn Observer>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            install(self.0.take());
        }
    }
    let _restore = Restore(install(observer));
    code()
}

/// This thread's observer.
#[inline]
pub(super) fn current() -> Option<Rc<dyn Observer>> {
    if OBSERVED.get() { OBSERVER.with_borrow(Clone::clone) } else { None }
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
