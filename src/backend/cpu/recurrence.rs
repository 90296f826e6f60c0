//! The LSTM and the GRU over whole sequences, on contiguous `f32` arrays.
//!
//! Sequences do not meet, so a task takes a few of them through all their steps. A step is one
//! product with the weight, which is packed once, and one pass over the gates.

use super::gemm::{Finish, Matrix, Packed};
use super::rows::for_spans;
use super::scratch::with_scratch;
use super::simd::{Simd, with_simd};
use super::{memory, threads};
use crate::array::Array;
use crate::kernel::{History, Real, Recurrence, RecurrenceGradients, Step};

/// Multiply-adds that repay a second thread.
const WORTH_A_TASK: usize = 1 << 17;

/// The sequences in one task, where `work` is one's multiply-adds. No sum runs across sequences, so
/// this may suit the number of threads.
fn share(batch: usize, work: usize) -> usize {
    batch.div_ceil(threads::count()).clamp(2, 48).max(WORTH_A_TASK / work)
}

/// A row for each position of all axes but the last.
fn rows_of(x: &mut Array) -> Matrix {
    let len = x.dims()[x.rank() - 1];
    Matrix::rows(x.host_mut(), len)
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

/// The notes are each step's gates, and the LSTM's earlier cell or the hidden part of the GRU's
/// candidate. The `state` is overwritten.
pub fn recurrence(
    recurrence: &Recurrence,
    [projected, weight, bias]: [&Array; 3],
    mut state: Vec<Array>,
) -> (Vec<Array>, History) {
    let [batch, length, width] = projected.dims()[..] else { unreachable!("it has rank 3") };
    let (len, finish) = (weight.dims()[1], Finish::with(Some(bias.host())));
    let weight = Packed::new(&weight.clone().with_layout(|layout| layout.transposed(0, 1)));
    let mut made = [len, len, width, len].map(|len| memory::scratch::<f32>(&[batch, length, len]));
    let [outputs, previous, gates, notes] = made.each_mut().map(rows_of);
    let states: Vec<Matrix> = state.iter_mut().map(rows_of).collect();
    let projected = projected.elements::<f32>();
    threads::for_ranges(batch, share(batch, length * width * len), |sequences| {
        // SAFETY: every row that is touched, of the state or of a step, is of this task's sequences.
        with_scratch([sequences.len() * width], |[recalled]| unsafe {
            for time in recurrence.times(length) {
                let operands = [states[0].from(sequences.start, 0), Matrix::rows(recalled, width)];
                weight.multiply(sequences.len(), operands, finish);
                with_simd!(simd => for (sequence, recalled) in sequences.clone().zip(recalled.chunks_exact(width)) {
                    let (row, hidden) = (sequence * length + time, states[0].row_mut(sequence, len));
                    let (y, note) = (outputs.row_mut(row, len), notes.row_mut(row, len));
                    let (given, gates) = (&projected[row * width..], gates.row_mut(row, width));
                    previous.row_mut(row, len).copy_from_slice(hidden);
                    if !recurrence.is_within(sequence, time) {
                        y.fill(0.0);
                        continue;
                    }
                    match recurrence.step {
                        Step::Lstm => {
                            let (x, h) = (parts::<4>(given, len), parts::<4>(recalled, len));
                            let ([input, forget, candidate, output], cell) = (parts_mut(gates, len), states[1].row_mut(sequence, len));
                            note.copy_from_slice(cell);
                            for_spans!(simd, len, span => {
                                let i = (span.get(x[0]) + span.get(h[0])).sigmoid();
                                let f = (span.get(x[1]) + span.get(h[1])).sigmoid();
                                let g = (span.get(x[2]) + span.get(h[2])).tanh();
                                span.set(input, i);
                                span.set(forget, f);
                                span.set(candidate, g);
                                span.set(cell, f.mul_add(span.get(cell), i * g));
                            });
                            for_spans!(simd, len, span => {
                                let o = (span.get(x[3]) + span.get(h[3])).sigmoid();
                                span.set(output, o);
                                span.set(hidden, o * span.get(cell).tanh());
                            });
                        }
                        Step::Gru => {
                            let (x, h) = (parts::<3>(given, len), parts::<3>(recalled, len));
                            let [reset, update, candidate] = parts_mut(gates, len);
                            note.copy_from_slice(h[2]);
                            for_spans!(simd, len, span => {
                                span.set(reset, (span.get(x[0]) + span.get(h[0])).sigmoid());
                                span.set(update, (span.get(x[1]) + span.get(h[1])).sigmoid());
                            });
                            for_spans!(simd, len, span => {
                                let n = span.get(reset).mul_add(span.get(h[2]), span.get(x[2])).tanh();
                                span.set(candidate, n);
                                span.set(hidden, span.get(update).mul_add(span.get(hidden) - n, n));
                            });
                        }
                    }
                    y.copy_from_slice(hidden);
                });
            }
        });
    });
    let [outputs, previous, gates, notes] = made;
    state.insert(0, outputs);
    (state, History { previous, notes: [gates, notes] })
}

/// `state` is the gradient of the last state, and is overwritten with that of the first.
pub fn recurrence_gradient(
    recurrence: &Recurrence,
    weight: &Array,
    history: &History,
    dy: &Array,
    mut state: Vec<Array>,
) -> RecurrenceGradients {
    let dims = *history.notes[0].dims();
    let (batch, length, width, len) = (dims[0], dims[1], dims[2], weight.dims()[1]);
    let [dy, previous, gates, notes] =
        [dy, &history.previous, &history.notes[0], &history.notes[1]].map(Array::elements::<f32>);
    // The two projections of an LSTM are only added, so they have one gradient.
    let mut from_hidden = memory::scratch::<f32>(&dims);
    let mut from_input =
        matches!(recurrence.step, Step::Gru).then(|| memory::scratch::<f32>(&dims));
    let (recalled, given) = (rows_of(&mut from_hidden), from_input.as_mut().map(rows_of));
    let states: Vec<Matrix> = state.iter_mut().map(rows_of).collect();
    let weight = Packed::new(weight);
    // SAFETY: every row that is touched, of the state or of a step, is of this task's sequences.
    threads::for_ranges(batch, share(batch, length * width * len), |sequences| unsafe {
        for time in recurrence.times(length).rev() {
            with_simd!(simd => for sequence in sequences.clone() {
                let (row, hidden) = (sequence * length + time, states[0].row_mut(sequence, len));
                let (dy, note, previous) = (&dy[row * len..], &notes[row * len..], &previous[row * len..]);
                let (gates, recalled) = (&gates[row * width..], recalled.row_mut(row, width));
                match given.map(|given| given.row_mut(row, width)) {
                    given if !recurrence.is_within(sequence, time) => {
                        given.into_iter().chain([recalled]).for_each(|row| row.fill(0.0));
                    }
                    None => {
                        let (gates, cell) = (parts::<4>(gates, len), states[1].row_mut(sequence, len));
                        let [input, forget, candidate, output] = parts_mut(recalled, len);
                        for_spans!(simd, len, span => {
                            let (i, f, g, o) = (span.get(gates[0]), span.get(gates[1]), span.get(gates[2]), span.get(gates[3]));
                            let (shown, dh) = (f.mul_add(span.get(note), i * g).tanh(), span.get(hidden) + span.get(dy));
                            let dc = (dh * o).mul_add(tanh_slope(shown), span.get(cell));
                            span.set(input, dc * g * gate_slope(i));
                            span.set(forget, dc * span.get(note) * gate_slope(f));
                            span.set(candidate, dc * i * tanh_slope(g));
                            span.set(output, dh * shown * gate_slope(o));
                            span.set(cell, dc * f);
                            span.set(hidden, dh.zero());
                        });
                    }
                    Some(given) => {
                        let (gates, [reset, update, candidate]) = (parts::<3>(gates, len), parts_mut(recalled, len));
                        for_spans!(simd, len, span => {
                            let (r, z, n) = (span.get(gates[0]), span.get(gates[1]), span.get(gates[2]));
                            let dh = span.get(hidden) + span.get(dy);
                            let dn = (-dh).mul_add(z, dh) * tanh_slope(n);
                            span.set(reset, dn * span.get(note) * gate_slope(r));
                            span.set(update, dh * (span.get(previous) - n) * gate_slope(z));
                            span.set(candidate, dn * r);
                            span.set(&mut given[2 * len..], dn);
                            span.set(hidden, dh * z);
                        });
                        given[..2 * len].copy_from_slice(&recalled[..2 * len]);
                    }
                }
            });
            let first = recalled.from(sequences.start * length + time, 0);
            let slopes = Matrix { strides: [length * width, 1], ..first };
            weight.multiply(
                sequences.len(),
                [slopes, states[0].from(sequences.start, 0)],
                Finish::Add,
            );
        }
    });
    let from_input = from_input.unwrap_or_else(|| from_hidden.clone());
    RecurrenceGradients { projections: [from_input, from_hidden], state }
}
