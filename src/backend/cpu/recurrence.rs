//! The LSTM and the GRU over whole sequences, on contiguous `f32` arrays.
//!
//! Sequences do not meet, so a task takes a few of them through all their steps. A step is one
//! product with the weight, which is packed once, and one pass over the gates.

use super::gemm::{Epilogue, MatrixMut, Packed};
use super::rows::for_spans;
use super::scratch::with_scratch;
use super::simd::{Simd, with_simd};
use super::{memory, threads};
use crate::array::Array;
use crate::kernel::{History, Real, Recurrence, RecurrenceGradients, Step};
use std::ops::Range;

/// Multiply-adds that repay a second thread.
const WORTH_A_TASK: usize = 1 << 17;

/// The sequences in one task, where `work` is one's multiply-adds. No sum runs across sequences, so
/// this may suit the number of threads.
fn sequences_per_task(batch: usize, work: usize) -> usize {
    batch.div_ceil(threads::count()).clamp(2, 48).max(WORTH_A_TASK / work)
}

/// A row for each position of all axes but the last.
fn rows_of(x: &mut Array) -> MatrixMut<'_> {
    let len = x.dims()[x.rank() - 1];
    MatrixMut::new(x.host_mut(), len)
}

/// The first `N` parts of `len` numbers in `row`.
#[inline(always)]
fn parts<const N: usize>(mut row: &[f32], len: usize) -> [&[f32]; N] {
    [(); N].map(|()| row.split_off(..len).expect("the row has a part for each gate"))
}

#[inline(always)]
fn parts_mut<const N: usize>(mut row: &mut [f32], len: usize) -> [&mut [f32]; N] {
    [(); N].map(|()| row.split_off_mut(..len).expect("the row has a part for each gate"))
}

/// The slope of the sigmoid, from its value.
#[inline(always)]
fn gate_slope<R: Real>(gate: R) -> R {
    (-gate).mul_add(gate, gate)
}

/// The slope of tanh, from its value.
#[inline(always)]
fn tanh_slope<R: Real>(y: R) -> R {
    (-y).mul_add(y, y.one())
}

/// One step of one sequence. Each gate is a function of its part of `from_input` plus its part of
/// `from_hidden`, the two projections.
struct CellForward<'a> {
    from_input: &'a [f32],
    from_hidden: &'a [f32],
    hidden: &'a mut [f32],
    /// Receives the gates' values.
    gates: &'a mut [f32],
    /// Receives the LSTM's earlier cell, or the hidden state's part of the GRU's candidate.
    note: &'a mut [f32],
}

impl CellForward<'_> {
    /// `cell = forget · cell + input · candidate`, and `hidden = output · tanh(cell)`.
    #[inline(always)]
    fn lstm<S: Simd>(self, simd: S, cell: &mut [f32]) {
        let len = self.hidden.len();
        let [x_input, x_forget, x_candidate, x_output] = parts(self.from_input, len);
        let [h_input, h_forget, h_candidate, h_output] = parts(self.from_hidden, len);
        let [input, forget, candidate, output] = parts_mut(self.gates, len);
        self.note.copy_from_slice(cell);
        for_spans!(simd, len, span => {
            let i = (span.get(x_input) + span.get(h_input)).sigmoid();
            let f = (span.get(x_forget) + span.get(h_forget)).sigmoid();
            let g = (span.get(x_candidate) + span.get(h_candidate)).tanh();
            span.set(input, i);
            span.set(forget, f);
            span.set(candidate, g);
            span.set(cell, f.mul_add(span.get(cell), i * g));
        });
        for_spans!(simd, len, span => {
            let o = (span.get(x_output) + span.get(h_output)).sigmoid();
            span.set(output, o);
            span.set(self.hidden, o * span.get(cell).tanh());
        });
    }

    /// `hidden = update · hidden + (1 - update) · candidate`, where the reset gate scales the hidden
    /// state's part of the candidate.
    #[inline(always)]
    fn gru<S: Simd>(self, simd: S) {
        let len = self.hidden.len();
        let [x_reset, x_update, x_candidate] = parts(self.from_input, len);
        let [h_reset, h_update, h_candidate] = parts(self.from_hidden, len);
        let [reset, update, candidate] = parts_mut(self.gates, len);
        self.note.copy_from_slice(h_candidate);
        for_spans!(simd, len, span => {
            span.set(reset, (span.get(x_reset) + span.get(h_reset)).sigmoid());
            span.set(update, (span.get(x_update) + span.get(h_update)).sigmoid());
        });
        for_spans!(simd, len, span => {
            let n = span.get(reset).mul_add(span.get(h_candidate), span.get(x_candidate)).tanh();
            span.set(candidate, n);
            span.set(self.hidden, span.get(update).mul_add(span.get(self.hidden) - n, n));
        });
    }
}

/// The gradient of one step of one sequence.
struct CellBackward<'a> {
    /// As [`CellForward`] left them.
    gates: &'a [f32],
    note: &'a [f32],
    dy: &'a [f32],
    /// The gradient of the hidden state after the step. It becomes that of the state before, but
    /// for what flows through the weight.
    d_hidden: &'a mut [f32],
    /// Receives the gradient of the hidden state's projection.
    d_from_hidden: &'a mut [f32],
}

impl CellBackward<'_> {
    #[inline(always)]
    fn lstm<S: Simd>(self, simd: S, d_cell: &mut [f32]) {
        let len = self.d_hidden.len();
        let [input, forget, candidate, output] = parts(self.gates, len);
        let [d_input, d_forget, d_candidate, d_output] = parts_mut(self.d_from_hidden, len);
        for_spans!(simd, len, span => {
            let (i, f) = (span.get(input), span.get(forget));
            let (g, o) = (span.get(candidate), span.get(output));
            let earlier_cell = span.get(self.note);
            let tanh_cell = f.mul_add(earlier_cell, i * g).tanh();
            let dh = span.get(self.d_hidden) + span.get(self.dy);
            let dc = (dh * o).mul_add(tanh_slope(tanh_cell), span.get(d_cell));
            span.set(d_input, dc * g * gate_slope(i));
            span.set(d_forget, dc * earlier_cell * gate_slope(f));
            span.set(d_candidate, dc * i * tanh_slope(g));
            span.set(d_output, dh * tanh_cell * gate_slope(o));
            span.set(d_cell, dc * f);
            span.set(self.d_hidden, dh.zero());
        });
    }

    /// `previous` is the hidden state before the step.
    #[inline(always)]
    fn gru<S: Simd>(self, simd: S, previous: &[f32], d_from_input: &mut [f32]) {
        let len = self.d_hidden.len();
        let [reset, update, candidate] = parts(self.gates, len);
        let [d_reset, d_update, d_candidate] = parts_mut(self.d_from_hidden, len);
        let (d_input_gates, d_input_candidate) = d_from_input.split_at_mut(2 * len);
        for_spans!(simd, len, span => {
            let (r, z, n) = (span.get(reset), span.get(update), span.get(candidate));
            let dh = span.get(self.d_hidden) + span.get(self.dy);
            let dn = (-dh).mul_add(z, dh) * tanh_slope(n);
            span.set(d_reset, dn * span.get(self.note) * gate_slope(r));
            span.set(d_update, dh * (span.get(previous) - n) * gate_slope(z));
            span.set(d_candidate, dn * r);
            span.set(d_input_candidate, dn);
            span.set(self.d_hidden, dh * z);
        });
        d_input_gates.copy_from_slice(&self.d_from_hidden[..2 * len]);
    }
}

/// The arrays of a forward pass. The states have a row for each sequence, and the others one for
/// each step of each sequence.
struct Forward<'a> {
    recurrence: &'a Recurrence,
    /// The steps in a sequence.
    length: usize,
    /// The numbers in a hidden state,
    len: usize,
    /// and in all the gates of a step.
    width: usize,
    from_input: &'a [f32],
    hidden: MatrixMut<'a>,
    /// The LSTM's.
    cell: Option<MatrixMut<'a>>,
    outputs: MatrixMut<'a>,
    previous: MatrixMut<'a>,
    gates: MatrixMut<'a>,
    notes: MatrixMut<'a>,
}

impl Forward<'_> {
    /// Takes `sequences` through step `time`. `from_hidden` has a row for each.
    ///
    /// # Safety
    /// They are in the batch, and no other task has them.
    #[inline(always)]
    unsafe fn step<S: Simd>(
        &self,
        simd: S,
        sequences: Range<usize>,
        time: usize,
        from_hidden: &[f32],
    ) {
        let Self { len, width, .. } = *self;
        for (sequence, from_hidden) in sequences.zip(from_hidden.chunks_exact(width)) {
            let row = sequence * self.length + time;
            // SAFETY: each row is of this sequence, and each is in an array of its own.
            let [hidden, previous, output, gates, note] = unsafe {
                [
                    self.hidden.row_mut(sequence, len),
                    self.previous.row_mut(row, len),
                    self.outputs.row_mut(row, len),
                    self.gates.row_mut(row, width),
                    self.notes.row_mut(row, len),
                ]
            };
            previous.copy_from_slice(hidden);
            if !self.recurrence.is_within(sequence, time) {
                output.fill(0.0);
                continue;
            }
            let from_input = &self.from_input[row * width..];
            let step = CellForward { from_input, from_hidden, hidden, gates, note };
            match self.cell {
                // SAFETY: the row is of this sequence.
                Some(cell) => step.lstm(simd, unsafe { cell.row_mut(sequence, len) }),
                None => step.gru(simd),
            }
            output.copy_from_slice(hidden);
        }
    }
}

/// The outputs followed by the last state, which overwrites `state`. The history's notes are each
/// step's gates, and the LSTM's earlier cell or the hidden state's part of the GRU's candidate.
pub fn recurrence(
    recurrence: &Recurrence,
    [projected, weight, bias]: [&Array; 3],
    mut state: Vec<Array>,
) -> (Vec<Array>, History) {
    let [batch, length, width] = projected.dims()[..] else { unreachable!("it has rank 3") };
    let len = weight.dims()[1];
    let weight = Packed::new(&weight.clone().with_layout(|layout| layout.transposed(0, 1)));
    let bias = Epilogue::Bias(bias.elements());
    let [mut outputs, mut previous, mut gates, mut notes] =
        [len, len, width, len].map(|len| memory::scratch::<f32>(&[batch, length, len]));
    let (hidden, cell) = state.split_first_mut().expect("there is a hidden state");
    let pass = Forward {
        recurrence,
        length,
        len,
        width,
        from_input: projected.elements(),
        hidden: rows_of(hidden),
        cell: cell.first_mut().map(rows_of),
        outputs: rows_of(&mut outputs),
        previous: rows_of(&mut previous),
        gates: rows_of(&mut gates),
        notes: rows_of(&mut notes),
    };
    let work = length.saturating_mul(width * len);
    threads::for_ranges(batch, sequences_per_task(batch, work), |sequences| {
        let hidden = pass.hidden.skip(sequences.start, 0).read_only();
        with_scratch([sequences.len() * width], |[from_hidden]| {
            for time in recurrence.times(length) {
                let projection = MatrixMut::new(from_hidden, width);
                // SAFETY: both matrices have a row for each of this task's sequences.
                unsafe { weight.multiply(sequences.len(), hidden, projection, bias, time) };
                // SAFETY: each task has its own sequences.
                with_simd!(simd => unsafe { pass.step(simd, sequences.clone(), time, from_hidden) });
            }
        });
    });
    state.insert(0, outputs);
    (state, History { previous, notes: [gates, notes] })
}

/// The gradient that only one kind of cell has.
#[derive(Clone, Copy)]
enum CellGradient<'a> {
    /// The LSTM's two projections are only added, so they share a gradient.
    Lstm {
        d_cell: MatrixMut<'a>,
    },
    Gru {
        d_from_input: MatrixMut<'a>,
    },
}

/// The arrays of a backward pass, with the sizes and rows of a [`Forward`].
struct Backward<'a> {
    recurrence: &'a Recurrence,
    length: usize,
    len: usize,
    width: usize,
    dy: &'a [f32],
    previous: &'a [f32],
    gates: &'a [f32],
    notes: &'a [f32],
    d_hidden: MatrixMut<'a>,
    d_from_hidden: MatrixMut<'a>,
    cell: CellGradient<'a>,
}

impl Backward<'_> {
    /// Takes `sequences` back through step `time`, as far as the projections.
    ///
    /// # Safety
    /// They are in the batch, and no other task has them.
    #[inline(always)]
    unsafe fn step<S: Simd>(&self, simd: S, sequences: Range<usize>, time: usize) {
        let Self { len, width, .. } = *self;
        for sequence in sequences {
            let row = sequence * self.length + time;
            let within = self.recurrence.is_within(sequence, time);
            let step = CellBackward {
                gates: &self.gates[row * width..],
                note: &self.notes[row * len..][..len],
                dy: &self.dy[row * len..][..len],
                // SAFETY: the row is of this sequence.
                d_hidden: unsafe { self.d_hidden.row_mut(sequence, len) },
                // SAFETY: the row is of this sequence.
                d_from_hidden: unsafe { self.d_from_hidden.row_mut(row, width) },
            };
            if !within {
                step.d_from_hidden.fill(0.0);
            }
            match self.cell {
                CellGradient::Lstm { d_cell } if within => {
                    // SAFETY: the row is of this sequence.
                    step.lstm(simd, unsafe { d_cell.row_mut(sequence, len) });
                }
                CellGradient::Lstm { .. } => {}
                CellGradient::Gru { d_from_input } => {
                    // SAFETY: the row is of this sequence.
                    let d_from_input = unsafe { d_from_input.row_mut(row, width) };
                    match within {
                        true => step.gru(simd, &self.previous[row * len..][..len], d_from_input),
                        false => d_from_input.fill(0.0),
                    }
                }
            }
        }
    }
}

/// `state` is the gradient of the last state, and is overwritten with that of the first.
pub fn recurrence_gradient(
    recurrence: &Recurrence,
    weight: &Array,
    history: &History,
    dy: &Array,
    mut state: Vec<Array>,
) -> RecurrenceGradients {
    let History { previous, notes: [gates, notes] } = history;
    let [batch, length, width] = gates.dims()[..] else { unreachable!("they have rank 3") };
    let len = weight.dims()[1];
    let weight = Packed::new(weight);
    let mut d_from_hidden = memory::scratch::<f32>(gates.dims());
    let mut d_from_input = None;
    let (d_hidden, d_cell) = state.split_first_mut().expect("there is a hidden state");
    let cell = match recurrence.step {
        Step::Lstm => CellGradient::Lstm { d_cell: rows_of(&mut d_cell[0]) },
        Step::Gru => {
            let array = d_from_input.insert(memory::scratch::<f32>(gates.dims()));
            CellGradient::Gru { d_from_input: rows_of(array) }
        }
    };
    let pass = Backward {
        recurrence,
        length,
        len,
        width,
        dy: dy.elements(),
        previous: previous.elements(),
        gates: gates.elements(),
        notes: notes.elements(),
        d_hidden: rows_of(d_hidden),
        d_from_hidden: rows_of(&mut d_from_hidden),
        cell,
    };
    let work = length.saturating_mul(width * len);
    threads::for_ranges(batch, sequences_per_task(batch, work), |sequences| {
        let d_hidden = pass.d_hidden.skip(sequences.start, 0);
        let d_steps = pass.d_from_hidden.read_only().skip(sequences.start * length, 0);
        for time in recurrence.times(length).rev() {
            // SAFETY: each task has its own sequences.
            with_simd!(simd => unsafe { pass.step(simd, sequences.clone(), time) });
            let d_step = d_steps.skip(time, 0).step_rows(length);
            // SAFETY: both matrices have a row for each of this task's sequences.
            unsafe { weight.multiply(sequences.len(), d_step, d_hidden, Epilogue::Add, time) };
        }
    });
    let d_from_input = d_from_input.unwrap_or_else(|| d_from_hidden.clone());
    RecurrenceGradients { projections: [d_from_input, d_from_hidden], state }
}
