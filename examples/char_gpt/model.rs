//! A small GPT whose vocabulary is known only at run time.

use shapegrad::prelude::*;

/// How many characters the model can look back over.
pub const CONTEXT: usize = 64;
const WIDTH: usize = 96;
const HEADS: usize = 4;
const DEPTH: usize = 3;

/// `[batch, length]`
pub type Ids<D, T = NoneTape> = Tensor<(usize, usize), i64, D, T>;
/// `[batch, length, vocabulary]`
type Logits<D, T> = Tensor<(usize, usize, usize), f32, D, T>;
/// The keys and values of the characters so far, for each block.
pub type Past = [KeyValueCache; DEPTH];

#[derive(Params)]
pub struct Gpt<D: Device> {
    characters: Lookup<usize, Const<WIDTH>, f32, D>,
    positions: Embedding<CONTEXT, WIDTH, f32, D>,
    blocks: [TransformerEncoderLayer<WIDTH, HEADS, { 4 * WIDTH }, Gelu, f32, D>; DEPTH],
    head: (LayerNorm<WIDTH, f32, D>, Dense<Const<WIDTH>, usize, f32, D>),
}

impl<D: Device> Gpt<D> {
    /// Layers with a run-time size are made by `new`, and the others from their types.
    pub fn new(dev: &D, vocabulary: usize) -> Result<Self, Error> {
        let mut gpt = Self {
            characters: Lookup::new(dev, (vocabulary, Const))?,
            positions: dev.build(),
            blocks: dev.build(),
            head: (dev.build(), Dense::new(dev, (Const, vocabulary))?),
        };
        // An encoder block that cannot see ahead is the block of a GPT.
        for block in &mut gpt.blocks {
            (block.self_attn.causal, block.norm_first) = (true, true);
            block.set_dropout(0.0)?;
        }
        Ok(gpt)
    }

    /// The logits of the character after each of `ids`, which continue `past` if there is one.
    pub fn predict<T: Tape>(
        &self,
        ids: Ids<D, T>,
        mut past: Option<&mut Past>,
    ) -> Result<Logits<D, T>, Error> {
        let start = past.as_ref().map_or(0, |past| past[0].len());
        let end = start + ids.dims()[1];
        // The table is sliced before it meets the input, so it has to join the tape by itself.
        let positions = self.positions.weight.trace_as::<T>().slice::<0>(start..end);
        let mut x = self.characters.try_forward(ids)? + positions;
        for (n, block) in self.blocks.iter().enumerate() {
            x = match &mut past {
                Some(past) => {
                    block.try_forward((x, AttentionOptions::default().cache(&mut past[n])))
                }
                None => block.try_forward(x),
            }?;
        }
        self.head.try_forward(x)
    }
}
