//! A GPT of any size.

use shapegrad::prelude::*;

#[derive(Clone, Debug, Params, Build)]
pub struct Block<const WIDTH: usize, const HEADS: usize, E: Float, D: Device> {
    norm1: LayerNorm<WIDTH, E, D>,
    norm2: LayerNorm<WIDTH, E, D>,
    qkv: Dense<Const<WIDTH>, Scaled<3, WIDTH>, E, D>,
    out: Linear<WIDTH, WIDTH, E, D>,
    up: Dense<Const<WIDTH>, Scaled<4, WIDTH>, E, D>,
    down: Dense<Scaled<4, WIDTH>, Const<WIDTH>, E, D>,
}

impl<const WIDTH: usize, const HEADS: usize, B: Axis, L: Dim, E: Float, D: Device, T: Tape>
    Module<Tensor<(B, L, Const<WIDTH>), E, D, T>> for Block<WIDTH, HEADS, E, D>
{
    type Output = Tensor<(B, L, Const<WIDTH>), E, D, T>;

    fn try_forward(&self, x: Self::Output) -> Result<Self::Output, Error> {
        let qkv = self.qkv.try_forward(self.norm1.try_forward(x.clone())?)?;
        let [q, k, v] = qkv.chunk::<-1, 3>().map(|part| part.split_heads::<HEADS>());
        let x = x + self.out.try_forward(causal_attention(q, k, v).merge_heads())?;
        let hidden = self.up.try_forward(self.norm2.try_forward(x.clone())?)?.gelu();
        Ok(x + self.down.try_forward(hidden)?)
    }
}

#[derive(Clone, Debug, Params)]
pub struct Gpt<const VOCAB: usize, const WIDTH: usize, const HEADS: usize, E: Float, D: Device> {
    positions: Tensor<(usize, Const<WIDTH>), E, D>,
    tokens: Embedding<VOCAB, WIDTH, E, D>,
    blocks: Vec<Block<WIDTH, HEADS, E, D>>,
    norm: LayerNorm<WIDTH, E, D>,
    head: Linear<WIDTH, VOCAB, E, D>,
}

impl<const VOCAB: usize, const WIDTH: usize, const HEADS: usize, E: Float, D: Device>
    Gpt<VOCAB, WIDTH, HEADS, E, D>
{
    pub fn new(dev: &D, context: usize, depth: usize) -> Result<Self, Error> {
        let positions =
            dev.sample_shaped((context, Const), Distribution::Normal { mean: 0.0, std: 0.02 })?;
        Ok(Self {
            positions: positions.trainable(),
            tokens: dev.build(),
            blocks: (0..depth).map(|_| dev.build()).collect(),
            norm: dev.build(),
            head: dev.build(),
        })
    }
}

impl<const VOCAB: usize, const WIDTH: usize, const HEADS: usize, E: Float, D: Device, T: Tape>
    Module<Tensor<(usize, usize), i64, D, T>> for Gpt<VOCAB, WIDTH, HEADS, E, D>
{
    type Output = Tensor<(usize, usize, Const<VOCAB>), E, D, T>;

    fn try_forward(&self, ids: Tensor<(usize, usize), i64, D, T>) -> Result<Self::Output, Error> {
        let x = self.tokens.try_forward(ids)? + &self.positions;
        (&self.blocks, &self.norm, &self.head).try_forward(x)
    }
}
