//! Attention on the tensor cores, for half types and heads of 16 to 128 in steps of 16.

use super::fold;
use super::gpu::Gpu;
use super::launch::{Argument, Words};
use super::source::Module;
use crate::array::Array;
use crate::element::DType;
use crate::error::OrPanic;
use crate::kernel::{Attention, Outputs, Reduction};
use crate::shape::{Axes, Dims, Layout};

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
    fn output(gpu: &Gpu, dims: Dims, dtype: DType) -> Self {
        Self(gpu.output_as(Layout::ordered(dims, &[0, 2, 1, 3]), dtype))
    }

    /// Room for the gradients of the query, the key and the value. If those are parts of one
    /// projection, so are these, and joining them is then a view.
    fn gradients(gpu: &Gpu, inputs @ [query, key, _]: [&Array; 3]) -> [Self; 3] {
        let (dims, dtype) = (*query.dims(), query.dtype());
        if !inputs.iter().all(|x| x.shares_buffer(query) && x.dims()[2] == dims[2]) {
            return inputs.map(|x| Self::output(gpu, *x.dims(), dtype));
        }
        let (heads, groups) = (dims[1], key.dims()[1]);
        let whole = Self::output(gpu, dims.with(1, heads + 2 * groups), dtype).0;
        [(0, heads), (heads, groups), (heads + groups, groups)].map(|(first, len)| {
            Self(whole.clone().with_layout(|layout| layout.sliced(1, first, len, 1)))
        })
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

/// The kernels' `Scores`: an array that is broadcast to these dims, if there is one.
struct Scores<'a>(Option<&'a Array>, Dims);

impl Scores<'_> {
    fn steps(&self) -> [usize; 4] {
        let strides = self.0.map(|x| x.layout().broadcast(self.1).strides);
        [0, 1, 2, 3].map(|axis| strides.map_or(0, |strides| strides[axis]))
    }
}

impl Argument for Scores<'_> {
    fn pack(&self, words: &mut Words<'_>) {
        words.push(&[&self.0.cloned(), &self.steps()]);
    }
}

/// The kernels' `Problem`.
struct Problem<'a> {
    given: Attention<'a>,
    inputs: [Heads; 3],
    seeds: Option<Array>,
    module: Module,
}

impl<'a> Problem<'a> {
    fn new(given: Attention<'a>) -> Option<Self> {
        let Attention { query, key, value, bias, dropout, .. } = given;
        let (dtype, depth) = (query.dtype(), query.dims()[3]);
        // The kernels count rows, and their way through a tile of the bias, in 32 bits.
        let fits = matches!(dtype, DType::F16 | DType::BF16)
            && given.scale > 0.0
            && depth == value.dims()[3]
            && depth % 16 == 0
            && depth <= 128
            && query.dims()[2].max(key.dims()[2]) < 1 << 30
            && Scores(bias, given.scores()).steps()[2..].iter().all(|&step| step < 1 << 24);
        fits.then(|| Self {
            given,
            inputs: [query, key, value].map(Heads::of),
            seeds: dropout.map(|dropout| dropout.seeds.clone().contiguous()),
            module: Module::Attention {
                dtype,
                depth,
                bias: bias.map(Array::dtype),
                drops: dropout.is_some(),
            },
        })
    }
}

impl Argument for Problem<'_> {
    fn pack(&self, words: &mut Words<'_>) {
        let Attention { key, allowed, bias, dropout, causal, scale, .. } = self.given;
        let scores = self.given.scores();
        let (threshold, factor) =
            dropout.map_or((0, 1.0), |dropout| (i64::from(dropout.threshold()), dropout.factor()));
        let groups = key.dims()[1];
        let sizes = [scores[0], scores[1], groups, scores[1] / groups, scores[2], scores[3]];
        words.push(&[&self.inputs, &Scores(allowed, scores), &Scores(bias, scores)]);
        words.push(&[&self.seeds, &threshold, &factor, &sizes, &causal, &scale]);
    }
}

/// The output, and a `Normalizer` for each query.
pub fn forward(gpu: &Gpu, attention: Attention<'_>) -> Option<[Array; 2]> {
    let problem = Problem::new(attention)?;
    let dims = *attention.query.dims();
    let output = Heads::output(gpu, dims, attention.query.dtype());
    let normalizers = gpu.output(&dims.with(3, 2), DType::F32);
    gpu.launch((problem.module, c"attention"), output.grid(), &[&problem, &output, &normalizers]);
    Some([output.0, normalizers])
}

pub fn backward(
    gpu: &Gpu,
    attention: Attention<'_>,
    [dy, output, normalizers]: [&Array; 3],
    bias_gradient: bool,
) -> Option<Outputs> {
    let problem = Problem::new(attention)?;
    let Attention { query, key, value, bias, .. } = attention;
    let [dy, output] = [dy, output].map(Heads::of);
    let dots = gpu.output(&query.dims()[..3], DType::F32);
    let launch = |name, grid, own: &[&dyn Argument]| {
        let shared: [&dyn Argument; 4] = [&problem, &dy, normalizers, &dots];
        gpu.launch((problem.module, name), grid, &[&shared, own].concat());
    };
    let [dquery, dkey, dvalue] = Heads::gradients(gpu, [query, key, value]);
    launch(c"query_gradient", dquery.grid(), &[&output, &dquery]);
    launch(c"key_value_gradients", dkey.grid(), &[&dkey, &dvalue]);

    // The kernel adds up the samples and the heads that share a bias, but not the queries or the keys.
    let dbias = bias.filter(|_| bias_gradient).map(|bias| {
        let [batch, heads] = [bias.dims()[0], bias.dims()[1]];
        let dims = attention.scores().with(0, batch).with(1, heads);
        let terms = gpu.output(&dims, DType::F32);
        let tiles = batch * heads * dims[2].div_ceil(TILE) * dims[3].div_ceil(TILE);
        launch(c"bias_gradient", [tiles, THREADS], &[&batch, &heads, &terms]);
        let shared: Axes = (2..4).filter(|&axis| bias.dims()[axis] == 1).collect();
        fold::reduce(gpu, Reduction::Sum, &terms, shared).cast(bias.dtype())
    });
    Some([dquery.0, dkey.0, dvalue.0].into_iter().chain(dbias).collect())
}
