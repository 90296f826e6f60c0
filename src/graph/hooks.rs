//! How a later layer tells the recorder what it does on the host. Outside a recording, each of these
//! does only the plain thing.

use super::host::{Counter, Function, Lent, NumberSource};
use super::recorder::Recorder;
use super::sample::Watcher;
use super::summary::Summary;
use crate::array::{Array, Place};
use crate::backend::observer::{self, observe};
use crate::element::watch_draws;
use crate::element::{DType, Scalar};
use crate::error::{Error, Result};
use crate::kernel::DynamicArguments;
use crate::moment::Moment;
use crate::shape::Dims;
use crate::user_line::user_line;
use std::any::Any;
use std::rc::Rc;
use std::sync::Arc;

/// The recorder of a whole step. What the host does inside a `vmap` concerns it too.
#[inline(never)]
fn recorder() -> Option<Rc<Recorder>> {
    let mut observer = observer::current()?;
    while let Some(watcher) = Watcher::of(&observer) {
        observer = watcher.outer.clone()?;
    }
    (observer as Rc<dyn Any>).downcast().ok()
}

/// The observer of the innermost `vmap`.
#[inline]
fn watcher() -> Option<Rc<Watcher>> {
    Watcher::of(&observer::current()?)
}

/// Whether a graph is being made, so that no value may be read.
#[inline]
pub fn is_recording() -> bool {
    recorder().is_some() || watcher().is_some()
}

/// An update would be made once, and not for each sample.
#[inline]
pub fn refuse_update_in_vmap() -> Result<()> {
    let message = "vmap: the function takes an optimizer's step. Return the gradients and step \
                   outside it; or compute each sample's new weights, and use `with_weights`";
    watcher().map_or(Ok(()), |_| Err(Error::Argument(message.into())))
}

/// Whether this is inside a `vmap` whose function captured the thing that was `made` then.
pub fn is_captured(made: Moment) -> bool {
    watcher().is_some_and(|watcher| made < watcher.began)
}

/// Whether the recording is to serve every size. An op then takes no shortcut that depends on one.
#[inline(never)]
pub fn is_exporting() -> bool {
    recorder().is_some_and(|recorder| recorder.recording().declines.is_some())
}

/// Notes the `operands` of an op that `summary` describes. Show the op's results to what this returns.
pub fn summarize(summary: Summary, operands: &[&Array]) -> impl FnOnce(&[&Array]) + use<> {
    let begun = recorder().filter(|_| is_exporting()).map(|recorder| {
        let inputs = operands.iter().map(|x| recorder.recording().value_of(x)).collect();
        (recorder, inputs)
    });
    move |results| {
        if let Some((recorder, inputs)) = begun {
            recorder.recording().add_summary(summary, inputs, results);
        }
    }
}

/// Makes the recording fail. `reason` follows the word "it".
pub fn refuse(reason: &str) {
    if let Some(recorder) = recorder() {
        recorder.recording().refuse_at(user_line(), reason.into());
    }
}

/// Whether `number` is part of the state that is being recorded.
pub fn is_in_state(number: Counter) -> bool {
    recorder().is_some_and(|recorder| {
        matches!(recorder.recording().source_of_number(&number), NumberSource::State(_))
    })
}

/// Says that the caller is about to do what `advance` does: read some numbers, change others, and
/// work out the dynamic arguments of the calls that follow. `advance` gets `read` and then `changed`.
pub fn advance(
    read: &[Counter],
    changed: &[Counter],
    advance: impl Fn(&mut [Scalar], &mut DynamicArguments) -> Result<()> + Send + Sync + 'static,
) {
    if let Some(recorder) = recorder() {
        recorder.recording().add_effect(&[read, changed].concat(), read.len(), Arc::new(advance));
    }
}

/// Says that `number` has just been given its value, on behalf of the user's code.
#[inline]
pub fn assign(number: Counter) {
    if let Some(recorder) = recorder() {
        recorder.recording().note_assignment(&number);
    }
}

/// Runs `code`, whose assignments a call of [`advance`] stands for.
pub fn ignoring_assignments(code: impl FnOnce()) {
    let Some(recorder) = recorder() else { return code() };
    let before = std::mem::replace(&mut recorder.recording().ignores_assignments, true);
    code();
    recorder.recording().ignores_assignments = before;
}

/// Says that the method `name` shows `number` to the user's code, which a replay does not run.
#[inline]
pub fn reveal(name: &'static str, number: Counter) {
    if let Some(recorder) = recorder() {
        recorder.recording().note_read(&number, name);
    }
}

/// In a recording: an `f64` scalar at `place` for the next dynamic number, which is `value` now.
pub fn dynamic_number(value: f64, place: Place) -> Result<Option<Array>> {
    let Some(recorder) = recorder() else { return Ok(None) };
    let scalar = || Array::full(place, Dims::default(), DType::F64, value.into());
    let mut array = observe(None, scalar)?;
    recorder.recording().add_number(&mut array);
    Ok(Some(array))
}

/// Shows `x` to `judge`, now and in each replay. It may read the elements, to refuse or to warn.
pub fn check(
    name: &'static str,
    x: &Array,
    judge: impl Fn(&Array) -> Result<()> + Send + Sync + 'static,
) -> Result<()> {
    if !is_recording() {
        return judge(x);
    }
    observe(None, || judge(x))?;
    let function: Function = Arc::new(move |_, inputs, _| judge(&inputs[0]).map(|()| Vec::new()));
    let mut around = std::iter::successors(watcher(), |inner| Watcher::of(inner.outer.as_ref()?));
    if let Some(watcher) = around.find(|watcher| watcher.is_per_sample(x)) {
        watcher.add_check((name, function), x);
    } else if let Some(recorder) = recorder() {
        let inputs = std::slice::from_ref(x);
        recorder.recording().add_callback((name, function), 0, Vec::new(), inputs, &mut []);
    }
    Ok(())
}

/// Calls `function`, which the part of the state at the address `lender` also lends to each replay.
/// `numbers` are the next dynamic numbers.
pub fn call_back<C: Clone + Send + Sync + 'static>(
    name: &'static str,
    lender: usize,
    function: &Lent<'_>,
    context: &C,
    numbers: &[f64],
    inputs: Vec<Array>,
) -> Result<Vec<Array>> {
    let Some(recorder) = recorder() else { return function(context, numbers, inputs) };
    let Some(position) = recorder.recording().lender_at(lender) else {
        refuse(&format!("uses {name} that is not part of the state"));
        return function(context, numbers, inputs);
    };
    let (outputs, draws) =
        watch_draws(|| observe(None, || function(context, numbers, inputs.clone())));
    let (mut outputs, context) = (outputs?, context.clone());
    let again: Function =
        Arc::new(move |numbers, inputs, lent| lent[position](&context, numbers, inputs));
    let keys = draws.into_iter().map(|(_, key)| key).collect();
    recorder.recording().add_callback((name, again), numbers.len(), keys, &inputs, &mut outputs);
    Ok(outputs)
}
