//! What a recurrent layer does along the time axis.

use crate::array::Array;

/// The rule for one step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Lstm,
    Gru,
}

impl Step {
    /// How many blocks of `hidden` rows each weight has.
    pub fn gates(self) -> usize {
        match self {
            Self::Lstm => 4,
            Self::Gru => 3,
        }
    }

    /// How many tensors the state has. The first is also the output.
    pub fn states(self) -> usize {
        match self {
            Self::Lstm => 2,
            Self::Gru => 1,
        }
    }
}

/// The steps of a batch of sequences, whose inputs have been projected already.
#[derive(Clone, Debug, PartialEq)]
pub struct Recurrence {
    pub step: Step,
    /// Whether time runs from the end.
    pub reverse: bool,
    /// Past its length, a sequence's output is zero and its state stands still.
    pub lengths: Option<Vec<usize>>,
}

impl Recurrence {
    /// The times in the order in which they are visited.
    pub fn times(&self, length: usize) -> impl DoubleEndedIterator<Item = usize> {
        (0..length).map(move |turn| if self.reverse { length - 1 - turn } else { turn })
    }

    /// Whether `time` is before the end of this sequence.
    pub fn is_within(&self, sequence: usize, time: usize) -> bool {
        self.lengths.as_ref().is_none_or(|lengths| time < lengths[sequence])
    }
}

/// What a forward pass leaves for the backward one.
pub struct History {
    /// `[batch, length, hidden]`: the hidden state that each step started from.
    pub previous: Array,
    /// Each step's gates, and `[batch, length, hidden]` numbers of the backend's choice.
    pub notes: [Array; 2],
}

/// The gradients of a recurrence.
pub struct RecurrenceGradients {
    /// Of the `[batch, length, gates * hidden]` projections of the input and of the hidden state.
    pub projections: [Array; 2],
    /// Of each part of the first state.
    pub state: Vec<Array>,
}
