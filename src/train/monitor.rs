//! Progress of the user's own loop.

use super::metrics::{MetricsFile, io_error};
use super::plot::{self, Curve};
use crate::error::{Error, Result};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressState, ProgressStyle};
use std::fmt::{self, Display, Write};
use std::io::{self, ErrorKind, Write as _};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// How often the bar's text, and the plot's file, are brought up to date.
const TEXT_PERIOD: Duration = Duration::from_millis(100);
const PLOT_PERIOD: Duration = Duration::from_secs(30);

/// Shows and keeps the metrics of a training loop: a progress bar with the rate and the time left,
/// and, if asked, a CSV file and a plot.
///
/// The bar is on standard error, and is not drawn unless that is a terminal.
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
    bar: ProgressBar,
    step: usize,
    curves: Vec<Curve>,
    metrics: Option<MetricsFile>,
    plot: Option<PathBuf>,
    shown: Option<Instant>,
    plotted: Instant,
}

impl Monitor {
    /// For a run of `steps` steps.
    pub fn new(steps: usize) -> Self {
        Self::resumed(steps, 0)
    }

    /// For a run of `steps` steps, of which `done` were made before it was stopped.
    pub fn resumed(steps: usize, done: usize) -> Self {
        let rate = |state: &ProgressState, text: &mut dyn Write| {
            write!(text, "{}", Rounded(state.per_sec())).unwrap_or_default();
        };
        let template = "{bar:16} {pos}/{len}  {rate} steps/s  {eta} left  {wide_msg}";
        let style = ProgressStyle::with_template(template).expect("the template is well formed");
        let bar = ProgressBar::new(steps as u64).with_position(done as u64);
        bar.set_style(style.with_key("rate", rate));
        bar.reset_eta();
        let (curves, plotted) = (Vec::new(), Instant::now());
        Self { bar, step: done, curves, metrics: None, plot: None, shown: None, plotted }
    }

    /// Draws no bar if `quiet`, as on all ranks but one.
    #[must_use]
    pub fn quiet(self, quiet: bool) -> Self {
        if quiet {
            self.bar.set_draw_target(ProgressDrawTarget::hidden());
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
        self.bar.inc(1);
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
        self.bar.finish_and_clear();
        self.write_plot()
    }

    fn keep(&mut self, name: &str, value: f64, narrow: bool) -> Result<()> {
        let curve = curve(&mut self.curves, name);
        curve.push(self.step, value);
        let Some(file) = &mut self.metrics else { return Ok(()) };
        file.write(self.step, &curve.name, value, narrow && f64::from(value as f32) == value)
    }

    fn refresh(&mut self) -> Result<()> {
        if self.shown.is_some_and(|shown| shown.elapsed() < TEXT_PERIOD) {
            return Ok(());
        }
        self.shown = Some(Instant::now());
        let latest = |curve: &Curve| format!("{} {}", curve.name, Rounded(curve.latest));
        self.bar.set_message(self.curves.iter().map(latest).collect::<Vec<_>>().join("  "));
        if self.plotted.elapsed() < PLOT_PERIOD { Ok(()) } else { self.write_plot() }
    }

    fn write_plot(&mut self) -> Result<()> {
        self.plotted = Instant::now();
        let Some(path) = &self.plot else { return Ok(()) };
        std::fs::write(path, plot::svg(&self.curves)?).map_err(io_error(path))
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

/// A number with four significant digits.
struct Rounded(f64);

impl Display for Rounded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.abs() {
            0.0 => f.write_str("0"),
            size @ 1e-3..1e6 => write!(f, "{:.*}", (3.0 - size.log10().floor()) as usize, self.0),
            _ => write!(f, "{:.3e}", self.0),
        }
    }
}
