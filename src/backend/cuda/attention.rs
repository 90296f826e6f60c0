//! Attention on the tensor cores, for half types and heads of 16 to 128 in steps of 16. It declines
//! a bias and dropout.

use super::gpu::Gpu;
use super::launch::{Argument, Words};
use super::source::Module;
use crate::array::Array;
use crate::element::DType;
use crate::error::OrPanic;
use crate::kernel::Attention;
use crate::shape::{Dims, Layout};

/// The rows that a block takes, and its threads.
const TILE: usize = 64;
const THREADS: usize = 128;

/// The kernels' `Heads`: its rows are contiguous, and aligned to 16 bytes.
struct Heads(Array);

impl Heads {
    fn of(x: &Array) -> Self {
        let Layout { dims, strides, offset } = *x.layout();
        let aligned = offset % 8 == 0 && (0..3).all(|n| dims[n] == 1 || strides[n] % 8 == 0);
        Self(match aligned && strides[3] == 1 {
            true => x.clone(),
            false => x.try_copy(Layout::contiguous(dims), x.dtype()).or_panic(),
        })
    }

    /// Room for a result. The heads lie side by side, so that merging them is a view.
    fn like(gpu: &Gpu, x: &Array) -> Self {
        Self(gpu.output_as(Layout::ordered(*x.dims(), &[0, 2, 1, 3]), x.dtype()))
    }

    /// A block for each tile of rows.
    fn grid(&self) -> [usize; 2] {
        let dims = self.0.dims();
        [dims[0] * dims[1] * dims[2].div_ceil(TILE), THREADS]
    }
}

impl Argument for Heads {
    fn pack(&self, words: &mut Words<'_>) {
        let strides = self.0.layout().strides;
        words.push(&[&self.0, &strides[0], &strides[1], &strides[2]]);
    }
}

/// The kernels' `Problem`.
struct Problem<'a> {
    given: Attention<'a>,
    inputs: [Heads; 3],
    module: Module,
}

impl<'a> Problem<'a> {
    fn new(given: Attention<'a>) -> Option<Self> {
        let Attention { query, key, value, .. } = given;
        let depth = query.dims()[3];
        let fits = matches!(query.dtype(), DType::F16 | DType::BF16)
            && given.bias.is_none()
            && given.dropout.is_none()
            && given.scale > 0.0
            && depth == value.dims()[3]
            && depth % 16 == 0
            && depth <= 128
            && query.dims()[2].max(key.dims()[2]) < 1 << 30;
        let module = Module::Attention { dtype: query.dtype(), depth };
        fits.then(|| Self { given, inputs: [query, key, value].map(Heads::of), module })
    }
}

impl Argument for Problem<'_> {
    fn pack(&self, words: &mut Words<'_>) {
        let Attention { query, key, allowed, causal, scale, .. } = self.given;
        let scores = query.dims().with(3, key.dims()[2]);
        let strides = allowed.map(|allowed| allowed.layout().broadcast(scores).strides);
        let steps = [0, 1, 2, 3].map(|axis| strides.map_or(0, |strides| strides[axis]));
        let sizes = [scores[1], key.dims()[1], scores[2], scores[3]];
        words.push(&[&self.inputs, &allowed.cloned(), &steps, &sizes, &causal, &scale]);
    }
}

/// Room for an `f32` for each query.
fn per_query(gpu: &Gpu, query: &Array) -> Array {
    gpu.output(&Dims::new(&query.dims()[..3]), DType::F32)
}

pub fn forward(gpu: &Gpu, attention: Attention<'_>) -> Option<[Array; 2]> {
    let problem = Problem::new(attention)?;
    let output = Heads::like(gpu, attention.query);
    let normalizers = per_query(gpu, attention.query);
    gpu.launch((problem.module, c"attention"), output.grid(), &[&problem, &output, &normalizers]);
    Some([output.0, normalizers])
}

pub fn backward(
    gpu: &Gpu,
    attention: Attention<'_>,
    output: &Array,
    normalizers: &Array,
    dy: &Array,
) -> Option<[Array; 3]> {
    let problem = Problem::new(attention)?;
    let Attention { query, key, value, .. } = attention;
    let output = Heads::of(output);
    let dy = Heads::of(dy);
    let dots = per_query(gpu, query);
    let [dquery, dkey, dvalue] = [query, key, value].map(|x| Heads::like(gpu, x));
    gpu.launch(
        (problem.module, c"query_gradient"),
        dquery.grid(),
        &[&problem, &output, &dy, normalizers, &dots, &dquery],
    );
    gpu.launch(
        (problem.module, c"key_value_gradients"),
        dkey.grid(),
        &[&problem, &dy, normalizers, &dots, &dkey, &dvalue],
    );
    Some([dquery.0, dkey.0, dvalue.0])
}
