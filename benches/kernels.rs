//! Times single kernels through the public API, and prints `NAME MICROSECONDS RATE UNIT` for each
//! whose name contains one of the arguments.
//!
//! GFLOP/s counts a multiply-add as two. GB/s counts each array read or written once. A `train`
//! row is the forward and the backward pass together.

use shapegrad::prelude::*;
use std::hint::black_box;
use std::time::Instant;

type Matrix = Tensor<(usize, usize)>;
type Images = Tensor<(usize, usize, usize, usize)>;

enum Work {
    Flops(usize),
    Floats(usize),
}

struct Bench {
    dev: Cpu,
    filters: Vec<String>,
}

impl Bench {
    fn normal<S: Shape>(&self, shape: S) -> Result<Tensor<S>, Error> {
        self.dev.sample_shaped(shape, Distribution::Normal { mean: 0.0, std: 1.0 })
    }

    /// Channels-last, as a convolution leaves them.
    fn images(&self, batch: usize, channels: usize, side: usize) -> Result<Images, Error> {
        Ok(self.normal((batch, side, side, channels))?.permute::<0, 3, 1, 2>())
    }

    fn time<R>(&self, name: &str, work: Work, mut kernel: impl FnMut() -> R) {
        if !self.filters.is_empty() && !self.filters.iter().any(|filter| name.contains(filter)) {
            return;
        }
        let (mut samples, start) = (Vec::new(), Instant::now());
        while samples.len() < 5 || start.elapsed().as_secs_f64() < 0.3 {
            let before = Instant::now();
            black_box(kernel());
            samples.push(before.elapsed());
        }
        samples.sort();
        let seconds = samples[samples.len() / 2].as_secs_f64();
        let (amount, unit) = match work {
            Work::Flops(flops) => (flops, "GFLOP/s"),
            Work::Floats(floats) => (4 * floats, "GB/s"),
        };
        println!(
            "{name:<34} {:>10.2} {:>7.1} {unit}",
            seconds * 1e6,
            amount as f64 / seconds / 1e9
        );
    }

    /// `t` marks an operand that is stored transposed.
    fn gemm(&self, [m, k, n]: [usize; 3]) -> Result<(), Error> {
        let operands = |rows: usize, columns: usize| -> Result<[(char, Matrix); 2], Error> {
            Ok([
                ('n', self.normal((rows, columns))?),
                ('t', self.normal((columns, rows))?.transpose::<0, 1>()),
            ])
        };
        let rights = operands(k, n)?;
        for (left, a) in operands(m, k)? {
            for (right, b) in &rights {
                let name = format!("gemm_{m}x{k}x{n}_{left}{right}");
                self.time(&name, Work::Flops(2 * m * k * n), || a.clone().matmul(b));
            }
        }
        Ok(())
    }

    /// A few rows times a weight, which is stored as `Linear` does (`t`) or by rows (`n`).
    fn few_rows<E: Float>(&self, [k, n]: [usize; 2]) -> Result<(), Error> {
        let by_columns = self.normal((n, k))?.cast::<E>().transpose::<0, 1>();
        for (order, weight) in [('t', by_columns), ('n', self.normal((k, n))?.cast::<E>())] {
            for m in [1, 2, 3, 4, 5, 6, 8, 12, 16] {
                let x = self.normal((m, k))?.cast::<E>();
                let name = format!("rows_{}_{m}x{k}x{n}_n{order}", E::DTYPE);
                self.time(&name, Work::Flops(2 * m * k * n), || x.clone().matmul(&weight));
            }
        }
        Ok(())
    }

    fn conv(
        &self,
        batch: usize,
        [inputs, outputs]: [usize; 2],
        side: usize,
        groups: usize,
    ) -> Result<(), Error> {
        let (x, weight) =
            (self.images(batch, inputs, side)?, self.normal((outputs, inputs / groups, 3, 3))?);
        let name = format!("conv3x3_{batch}x{inputs}x{side}x{side}_{outputs}_g{groups}");
        let (flops, window) =
            (2 * batch * side * side * weight.num_elements(), SquareWindow::<3, 1, 1>::default());
        self.time(&name, Work::Flops(flops), || x.clone().conv(&weight, None, window, groups));
        let train = || x.trace().conv(weight.trace(), None, window, groups).sum().backward();
        self.time(&format!("{name}_train"), Work::Flops(3 * flops), train);
        Ok(())
    }

    /// Only the visible half of the scores counts.
    fn attention(
        &self,
        shape @ (batch, heads, length, depth): (usize, usize, usize, usize),
    ) -> Result<(), Error> {
        let (q, k, v) = (self.normal(shape)?, self.normal(shape)?, self.normal(shape)?);
        let (name, flops) =
            (format!("attention_{batch}x{heads}x{length}x{depth}"), 2 * q.num_elements() * length);
        self.time(&name, Work::Flops(flops), || causal_attention(q.clone(), k.clone(), v.clone()));
        let train = || causal_attention(q.trace(), k.trace(), v.trace()).sum().backward();
        self.time(&format!("{name}_train"), Work::Flops(3 * flops), train);
        Ok(())
    }

    /// Attention to all keys: plain, with dropout, and with each kind of bias. In a `learn` row the
    /// bias gets its gradient too.
    fn attention_options(
        &self,
        shape @ (batch, heads, length, depth): (usize, usize, usize, usize),
    ) -> Result<(), Error> {
        let (q, k, v) = (self.normal(shape)?, self.normal(shape)?, self.normal(shape)?);
        let flops = 4 * q.num_elements() * length;
        let name = |kind: &str| format!("options_{batch}x{heads}x{length}x{depth}_{kind}");
        let train = |kind: &str, options: &dyn Fn() -> AttentionOptions<'static>| {
            let mixed = || attention_with(q.trace(), k.trace(), v.trace(), options());
            self.time(&name(kind), Work::Flops(3 * flops), || mixed().sum().backward());
        };
        let both = |kind: &str, options: &dyn Fn() -> AttentionOptions<'static>| {
            let mixed = || attention_with(q.clone(), k.clone(), v.clone(), options());
            self.time(&name(kind), Work::Flops(flops), mixed);
            train(&format!("{kind}_train"), options);
        };
        let plain = AttentionOptions::default;
        both("plain", &plain);
        let mut dropout: Dropout<10> = self.dev.build();
        dropout.training(|dropout| both("dropout", &|| plain().dropout(dropout)));
        macro_rules! bias {
            ($kind:literal, $shape:expr) => {
                let bias = self.normal($shape)?;
                both($kind, &|| plain().bias(&bias));
                train(concat!($kind, "_learn"), &|| plain().bias(&bias.trace()));
            };
        }
        bias!("keys", (batch, One, One, length));
        bias!("heads", (heads, length, length));
        bias!("full", (batch, heads, length, length));
        Ok(())
    }

    fn passes(&self) -> Result<(), Error> {
        let (x, y) = (self.normal((2048, Const::<512>))?, self.normal((2048, Const::<512>))?);
        let (images, floats) =
            (self.images(32, 32, 32)?, |arrays: usize| Work::Floats(arrays << 20));
        let (layer_norm, mut batch_norm): (LayerNorm<512>, BatchNorm2d<32>) = self.dev.build();
        self.time("layer_norm", floats(2), || layer_norm.forward(x.clone()));
        self.time("batch_norm", floats(2), || batch_norm.forward_mut(images.clone()));
        self.time("softmax", floats(2), || x.clone().softmax::<-1>());
        self.time("add", floats(3), || &x + &y);
        self.time("relu", floats(2), || x.clone().relu());
        self.time("exp", floats(2), || x.clone().exp());
        self.time("tanh", floats(2), || x.clone().tanh());
        self.time("gelu", floats(2), || x.clone().gelu());
        self.time("transpose", floats(2), || {
            x.clone().transpose::<0, 1>().reshape_shaped((1 << 20,))
        });
        self.time("sum", floats(1), || x.clone().sum());
        self.time("sum_rows", floats(1), || x.clone().sum_axis::<0>());
        self.time("max_columns", floats(1), || x.clone().max_axis::<1>());
        Ok(())
    }
}

fn main() -> Result<(), Error> {
    let filters = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let bench = Bench { dev: Cpu::default(), filters };
    for side in [32, 64, 100, 128, 256, 512, 1000, 1024, 2048] {
        bench.gemm([side; 3])?;
    }
    for sizes in [[128, 784, 512], [1024, 128, 512], [512, 1024, 128], [1, 2048, 2048]] {
        bench.gemm(sizes)?;
    }
    for sizes in [[1024, 1024], [384, 1536]] {
        bench.few_rows::<f32>(sizes)?;
        bench.few_rows::<bf16>(sizes)?;
        bench.few_rows::<f16>(sizes)?;
    }
    for (channels, side) in [(16, 32), (24, 32), (32, 16), (64, 8), (256, 14)] {
        bench.conv(32, [channels; 2], side, 1)?;
    }
    bench.conv(32, [96; 2], 28, 96)?;
    bench.attention((8, 4, 128, 32))?;
    bench.attention((1, 8, 2048, 64))?;
    for shape in [(8, 12, 128, 32), (8, 12, 128, 64), (4, 8, 512, 64), (1, 8, 2048, 64)] {
        bench.attention_options(shape)?;
    }
    bench.passes()
}
