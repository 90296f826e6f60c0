//! The ways in which an op's inputs can lie in memory.

use crate::erased::{Any, Dyn8, Given, Traced};
use shapegrad::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    /// Row-major.
    Plain,
    /// Row-major, from the second element of a buffer.
    Offset,
    /// Every other element of a buffer.
    Gapped,
    /// Column-major.
    Reversed,
    /// With the third axis from the end innermost, as a convolution may leave an image.
    ChannelsLast,
    /// With the third axis from the end inside the second, as `split_heads` leaves them.
    Heads,
    /// The first slice of the first axis, broadcast along it. This changes the values.
    RepeatFirst,
    /// The same along the last axis.
    RepeatLast,
}

impl Layout {
    pub const ALL: [Self; 8] = [
        Self::Plain,
        Self::Offset,
        Self::Gapped,
        Self::Reversed,
        Self::ChannelsLast,
        Self::Heads,
        Self::RepeatFirst,
        Self::RepeatLast,
    ];

    /// `op` of `inputs`, cast to `E` and laid out in this way.
    pub fn call<E: Float>(self, inputs: &[Any], op: impl FnOnce(&Given<E>) -> Any) -> Any {
        let given = Given::new(inputs, |x, rank| self.arrange(x, rank));
        given.finish(op(&given))
    }

    /// A row-major copy of the values that an op would get.
    pub fn copy(self, x: &Any) -> Any {
        match x.dtype.is_float() {
            true => {
                Any { values: row_major(self.arrange(x.values.clone(), x.dims.len())), ..x.clone() }
            }
            false => x.clone(),
        }
    }

    /// The last `rank` axes of `x` are the real ones. The gaps in a buffer hold NaN.
    pub fn arrange<E: Float>(self, x: Traced<Dyn8, E>, rank: usize) -> Traced<Dyn8, E> {
        let (shape, flat) = (x.shape(), x.clone().flatten::<0>());
        match self {
            Self::Plain => x,
            Self::Offset => {
                flat.pad::<0, 1, 1>(E::NAN).slice::<0>(1..=x.num_elements()).reshape_shaped(shape)
            }
            Self::Gapped => {
                let pairs = flat.unsqueeze::<1>().pad_shaped::<1>(0, 1, E::NAN);
                pairs.select::<1>(0).reshape_shaped(shape)
            }
            Self::Reversed => {
                row_major(x.permute::<7, 6, 5, 4, 3, 2, 1, 0>()).permute::<7, 6, 5, 4, 3, 2, 1, 0>()
            }
            Self::ChannelsLast => {
                row_major(x.permute::<0, 1, 2, 3, 4, 6, 7, 5>()).permute::<0, 1, 2, 3, 4, 7, 5, 6>()
            }
            Self::Heads => row_major(x.transpose::<5, 6>()).transpose::<5, 6>(),
            _ if rank == 0 || x.num_elements() == 0 => x,
            Self::RepeatFirst => {
                let len = x.dims()[8 - rank];
                let rows = (len, x.num_elements() / len);
                flat.reshape_shaped(rows)
                    .select::<0>(0)
                    .broadcast_shaped(rows)
                    .reshape_shaped(shape)
            }
            Self::RepeatLast => x.select::<-1>(0).unsqueeze::<-1>().broadcast_shaped(shape),
        }
    }
}

fn row_major<E: Float>(x: Traced<Dyn8, E>) -> Traced<Dyn8, E> {
    let shape = x.shape();
    (x.flatten::<0>() * 1.0).reshape_shaped(shape)
}
