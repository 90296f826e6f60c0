//! Progress of the user's own loop.

use super::curve::Curve;
#[cfg(target_arch = "wasm32")]
use super::headless::{Bar, svg};
use super::metrics::{MetricsFile, io_error};
#[cfg(not(target_arch = "wasm32"))]
use super::{bar::Bar, plot::svg};
use crate::error::{Error, Result};
use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// How often the plot's file is brought up to date.
const PLOT_PERIOD: Duration = Duration::from_secs(30);

/// Shows and keeps the metrics of a training loop: a progress bar with the rate and the time left,
/// and, if asked, a CSV file and a plot.
///
/// The bar is on standard error, and is not drawn unless that is a terminal. On WebAssembly
/// there is no bar, and asking for a file is an error.
///
/// ```
/// # use shapegrad::prelude::*;
/// # let folder = tempfile::tempdir().unwrap();
/// # let (csv, svg) = (folder.path().join("metrics.csv"), folder.path().join("loss.svg"));
/// let mut monitor = Monitor::new(100).metrics_file(csv)?.plot_file(svg)?;
/// for step in 1..=100 {
///     monitor.step([("loss", 1.0 / step as f32)])?;
///     if step % 50 == 0 {
///         monitor.record([("accuracy", 0.9)])?;
///         monitor.println(format!("step {step}: tested"));
///     }
/// }
/// monitor.finish()?;
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub struct Monitor {
    bar: Bar,
    step: usize,
    curves: Vec<Curve>,
    metrics: Option<MetricsFile>,
    plot: Option<PathBuf>,
    plotted: Option<Instant>,
}

impl Monitor {
    /// For a run of `steps` steps.
    pub fn new(steps: usize) -> Self {
        Self::resumed(steps, 0)
    }

    /// For a run of `steps` steps, of which `done` were made before it was stopped.
    pub fn resumed(steps: usize, done: usize) -> Self {
        let bar = Bar::new(steps, done);
        Self { bar, step: done, curves: Vec::new(), metrics: None, plot: None, plotted: None }
    }

    /// Draws no bar if `quiet`, as on all ranks but one.
    #[must_use]
    pub fn quiet(self, quiet: bool) -> Self {
        if quiet {
            self.bar.hide();
        }
        self
    }

    /// Writes each value at once to a CSV file, with the columns `step`, `metric` and `value`.
    ///
    /// A new run replaces the file. A [`resumed`](Self::resumed) one keeps the rows of the steps
    /// that are done, in any order, and plots them too. A name that a spreadsheet would take for a
    /// formula gets a `'` before it.
    pub fn metrics_file(mut self, path: impl AsRef<Path>) -> Result<Self, Error> {
        let mut keep = |step, name: &str, value| curve(&mut self.curves, name).push(step, value);
        self.metrics = Some(MetricsFile::open(path.as_ref(), self.step, &mut keep)?);
        Ok(self)
    }

    /// Keeps an SVG file with a curve for each metric. It is written now, every 30 seconds, and by
    /// [`finish`](Self::finish).
    pub fn plot_file(mut self, path: impl AsRef<Path>) -> Result<Self, Error> {
        self.plot = Some(path.as_ref().into());
        self.write_plot().map(|()| self)
    }

    /// Counts one step, and records its metrics.
    pub fn step<N: AsRef<str>, V: Into<f64>>(
        &mut self,
        metrics: impl IntoIterator<Item = (N, V)>,
    ) -> Result<(), Error> {
        self.step += 1;
        self.bar.advance();
        self.record(metrics)
    }

    /// Records more metrics for the latest step, such as those of a test. A control character in a
    /// name is written as its escape, such as `\n`.
    pub fn record<N: AsRef<str>, V: Into<f64>>(
        &mut self,
        metrics: impl IntoIterator<Item = (N, V)>,
    ) -> Result<(), Error> {
        // Of the narrower types, only the floats give fractions, and each of those fits an `f32`.
        let narrow = size_of::<V>() < size_of::<f64>();
        for (name, value) in metrics {
            self.keep(name.as_ref(), value.into(), narrow)?;
        }
        self.refresh()
    }

    /// Prints a line on standard output, without tearing the bar.
    ///
    /// A line that cannot be printed does not stop the run. If the reader has gone, as `head` does,
    /// it is dropped. Otherwise it goes to standard error, with the cause.
    pub fn println(&self, line: impl Display) {
        self.bar.suspend(|| match writeln!(io::stdout(), "{line}") {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => {
                drop(writeln!(io::stderr(), "{line} (standard output failed: {error})"));
            }
            _ => {}
        });
    }

    /// Clears the bar, and writes the final plot.
    pub fn finish(mut self) -> Result<(), Error> {
        self.bar.clear();
        self.write_plot()
    }

    fn keep(&mut self, name: &str, value: f64, narrow: bool) -> Result<()> {
        let curve = curve(&mut self.curves, name);
        curve.push(self.step, value);
        let Some(file) = &mut self.metrics else { return Ok(()) };
        file.write(self.step, &curve.name, value, narrow && f64::from(value as f32) == value)
    }

    fn refresh(&mut self) -> Result<()> {
        self.bar.show(self.curves.iter().map(|curve| (&*curve.name, curve.latest)));
        let is_stale = self.plotted.is_some_and(|plotted| plotted.elapsed() >= PLOT_PERIOD);
        if is_stale { self.write_plot() } else { Ok(()) }
    }

    fn write_plot(&mut self) -> Result<()> {
        let Some(path) = &self.plot else { return Ok(()) };
        let picture = svg(&self.curves)?;
        self.plotted = Some(Instant::now());
        std::fs::write(path, picture).map_err(io_error(path))
    }
}

/// The curve called `name`, which is added if it is new.
fn curve<'a>(curves: &'a mut Vec<Curve>, name: &str) -> &'a mut Curve {
    // These would steer a terminal, break a row, or make the XML ill-formed.
    let unprintable = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
    if name.contains(unprintable) {
        let spell =
            |c: char| if unprintable(c) { c.escape_default().collect() } else { c.to_string() };
        return curve(curves, &name.chars().map(spell).collect::<String>());
    }
    let position = curves.iter().position(|curve| curve.name == name).unwrap_or(curves.len());
    if position == curves.len() {
        curves.push(Curve::new(name));
    }
    &mut curves[position]
}
