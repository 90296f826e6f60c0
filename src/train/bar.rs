//! The progress bar on standard error.

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressState, ProgressStyle};
use std::fmt::{self, Display, Write};
use std::time::{Duration, Instant};

/// How often the text is brought up to date.
const TEXT_PERIOD: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(super) struct Bar {
    bar: ProgressBar,
    shown: Option<Instant>,
}

impl Bar {
    pub fn new(steps: usize, done: usize) -> Self {
        let rate = |state: &ProgressState, text: &mut dyn Write| {
            write!(text, "{}", Rounded(state.per_sec())).unwrap_or_default();
        };
        let template = "{bar:16} {pos}/{len}  {rate} steps/s  {eta} left  {wide_msg}";
        let style = ProgressStyle::with_template(template).expect("the template is well formed");
        let bar = ProgressBar::new(steps as u64).with_position(done as u64);
        bar.set_style(style.with_key("rate", rate));
        bar.reset_eta();
        Self { bar, shown: None }
    }

    pub fn hide(&self) {
        self.bar.set_draw_target(ProgressDrawTarget::hidden());
    }

    pub fn advance(&self) {
        self.bar.inc(1);
    }

    /// Puts these names and values after the bar, unless the text is still fresh.
    pub fn show<'a>(&mut self, metrics: impl Iterator<Item = (&'a str, f64)>) {
        if self.shown.is_none_or(|shown| shown.elapsed() >= TEXT_PERIOD) {
            self.shown = Some(Instant::now());
            let texts = metrics.map(|(name, value)| format!("{name} {}", Rounded(value)));
            self.bar.set_message(texts.collect::<Vec<_>>().join("  "));
        }
    }

    /// Takes the bar off the screen while `print` runs.
    pub fn suspend(&self, print: impl FnOnce()) {
        self.bar.suspend(print);
    }

    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }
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
