//! Pools: the maximum, minimum or mean of each window of an image.

use super::resample::resample;
use super::windows::{image_of, on_batch, slide, taps};
use crate::array::Array;
use crate::autodiff::{Record, Save, Var};
use crate::error::{Error, OrPanic, Result};
use crate::graph::{Summary, hooks};
use crate::kernel::{Binary, Op, Reduction, Window};
use crate::shape::{Axes, Dims};

/// What a pool takes from each window.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pooling {
    Max,
    Min,
    Mean,
}

impl Pooling {
    pub fn name(self) -> &'static str {
        match self {
            Self::Max => "max_pool",
            Self::Min => "min_pool",
            Self::Mean => "avg_pool",
        }
    }

    /// Pools float images of 1 or 2 `sides`. Padding never wins, and counts as zeros in a mean.
    pub fn slide(self, x: Var, window: &Window, sides: usize) -> Result<Var> {
        on_batch(self.name(), x, sides, |x| {
            self.check_padding(window, image_of(&x), slide(self.name(), &x, window)?)?;
            Ok(self.of_batch(x, window))
        })
    }

    /// `slide` for a batch, where a window may hold nothing but padding.
    pub fn slide_over_padding(self, x: Var, window: &Window) -> Result<Var> {
        slide(self.name(), &x, window)?;
        Ok(self.of_batch(x, window))
    }

    fn of_batch(self, x: Var, window: &Window) -> Var {
        match self {
            Self::Max => max_pool(x, *window),
            Self::Min => -max_pool(-x, *window),
            Self::Mean => avg_pool(x, window),
        }
    }

    /// Pools each channel of whole float images, whose two axes go. Ties share the gradient.
    pub fn global(self, x: Var) -> Result<Var> {
        let dims = Dims::new(&x.dims()[..x.rank().saturating_sub(2)]);
        let axes = Axes::from_iter([2, 3]);
        let pooled = on_batch(self.name(), x, 2, |x| match self {
            _ if image_of(&x).contains(&0) => Err(Error::Shape(format!(
                "{}: an image of {:?} is empty",
                self.name(),
                image_of(&x)
            ))),
            Self::Max => Ok(x.extreme(Reduction::Max, axes)),
            Self::Min => Ok(x.extreme(Reduction::Min, axes)),
            Self::Mean => Ok(x.mean(axes)),
        });
        Ok(pooled?.reshape(dims))
    }

    /// Refuses a window that, in one of its `positions`, would hold nothing but padding.
    pub(super) fn check_padding(
        self,
        window: &Window,
        image: [usize; 2],
        positions: [usize; 2],
    ) -> Result<()> {
        let op = self.name();
        let Window { kernel, stride, padding, dilation } = *window;
        if (0..2).any(|side| 2 * padding[side] > window.span(side)) {
            let message = format!("{op}: padding {padding:?} is over half of kernel {kernel:?}");
            return Err(Error::Argument(message));
        }
        // Only a dilated window that starts in the padding can step over the whole image.
        let misses = |side: usize| {
            let starts = (0..padding[side]).step_by(stride[side]).take(positions[side]);
            starts
                .map(|start| padding[side] - start)
                .any(|gap| gap.next_multiple_of(dilation[side]) - gap >= image[side])
        };
        if misses(0) || misses(1) {
            let message = format!("{op}: a window holds only padding around an image of {image:?}");
            return Err(Error::Shape(message));
        }
        Ok(())
    }
}

fn avg_pool(x: Var, window: &Window) -> Var {
    let (image, dtype) = (image_of(&x), x.dtype());
    let terms = |side: usize, output| {
        let weight = (window.kernel[side] as f64).recip();
        window.inside(side, output, image[side]).map(move |(_, at)| (at, weight))
    };
    let summarize = hooks::summarize(Summary::AveragePool(*window), &[x.array()]);
    let y = resample("avg_pool", &x, [0, 1].map(|side| window.output(side, image[side])), terms)
        .unwrap_or_else(|| (window_sums(x.widen(), window) / window.taps() as f64).cast(dtype));
    summarize(&[y.array()]);
    y
}

/// The sum of each window, one side at a time.
fn window_sums(x: Var, window: &Window) -> Var {
    (0..2).fold(x.bordered(window, 0.0), |x, side| {
        let taps = (0..window.kernel[side]).map(|tap| x.clone().tap(window, side, tap));
        taps.reduce(|sum, tap| sum + tap).expect("a kernel has a tap")
    })
}

/// The larger of two, where NaN wins and `first` takes the whole gradient of a tie.
pub fn larger(first: Var, second: Var) -> Var {
    let is_nan = first.clone().binary(Binary::NotEqual, first.clone());
    let wins = second.clone().binary(Binary::LessOrEqual, first.clone());
    is_nan.select(first.clone(), wins.select(first, second))
}

fn composed_max_pool(x: Var, window: &Window) -> Var {
    let inside = x.full_like(x.dims().reduced(Axes::from_iter([0, 1])), 1).bordered(window, 0.0);
    let (inside, x) = (inside.with_scalar(Binary::Equal, 1.into()), x.bordered(window, 0.0));
    taps(window).rev().fold(x.scalar_like(f64::NEG_INFINITY), |best, [row, column]| {
        let read = |x: &Var| x.clone().tap(window, 0, row).tap(window, 1, column);
        read(&inside).select(larger(read(&x), best.clone()), best)
    })
}

fn max_pool(x: Var, window: Window) -> Var {
    let Some([y, taps]) = Op::MaxPool { window }.fused([x.array().into()]) else {
        return composed_max_pool(x, &window);
    };
    let winners = Winners { taps, image: image_of(&x), window };
    Record::of("max_pool", [&x], Save::Nothing).finish(y, move |_, dy| [Some(winners.scatter(dy))])
}

/// Which pixel won each window, in a form that only the backend can read.
#[derive(Clone)]
struct Winners {
    taps: Array,
    image: [usize; 2],
    window: Window,
}

impl Winners {
    /// Adds each window's element of `y` to its winner's pixel.
    fn scatter(&self, y: Var) -> Var {
        let (this, dims) = (self.clone(), *y.dims());
        let op = Op::MaxPoolGradient { window: self.window, image: self.image };
        let x = op.fused([y.array().into(), (&self.taps).into()]);
        let [x] = x.expect("a backend with the pool has its gradient");
        let record = Record::of("max_pool_gradient", [&y], Save::Nothing);
        record.finish(x, move |_, dx| [Some(this.gather(dx, dims))])
    }

    /// The transpose of `scatter`, for higher derivatives: each winner's pixel of `x`.
    ///
    /// Windows that are `period` apart do not overlap. So `scatter` can mark the winners of such a
    /// set, and the sum of each of its windows is then the one marked pixel.
    fn gather(&self, x: Var, dims: Dims) -> Var {
        let window = &self.window;
        let period = [0, 1].map(|side| window.span(side).div_ceil(window.stride[side]));
        let of_set = |set: usize| {
            let member =
                |n: usize| (n / dims[3] % period[0]) * period[1] + n % dims[3] % period[1] == set;
            let members =
                Var::from(Array::from_fn(x.array().place(), &dims[2..], member).or_panic());
            let marks = self.scatter(members.clone().cast(x.dtype()).broadcast(dims));
            let marked = marks.with_scalar(Binary::Equal, 0.into()).fill_where(x.clone(), 0);
            members.select(window_sums(marked, window), x.scalar_like(0))
        };
        (0..period[0] * period[1]).map(of_set).reduce(|sum, set| sum + set).expect("there is a set")
    }
}
