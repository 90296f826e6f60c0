//! The picture of a run's curves.

use super::curve::{Curve, LIMIT};
use crate::error::{Error, Result};
use plotters::coord::Shift;
use plotters::coord::ranged1d::{AsRangedCoord, ValueFormatter};
use plotters::prelude::*;

/// Positive values whose largest is this many times their smallest get a logarithmic axis.
const LOG_RATIO: f64 = 100.0;
const PANEL: (u32, u32) = (720, 260);
const LINE: RGBColor = RGBColor(31, 104, 180);

type Panel<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

/// A panel for each curve, one under the other, over the same steps.
pub(super) fn svg(curves: &[Curve]) -> Result<String> {
    let mut svg = String::new();
    let size = (PANEL.0, PANEL.1 * curves.len().max(1) as u32);
    let drawn = draw(SVGBackend::with_string(&mut svg, size).into_drawing_area(), curves);
    drawn.map(|()| svg).map_err(|reason| Error::Other(format!("cannot draw the plot: {reason}")))
}

fn draw(page: Panel<'_>, curves: &[Curve]) -> Drawn {
    page.fill(&WHITE)?;
    let steps = curves.iter().flat_map(|curve| &curve.points).map(|point| point.step);
    let last_step = steps.fold(1.0, f64::max);
    for (area, curve) in page.split_evenly((curves.len().max(1), 1)).iter().zip(curves) {
        let values = || curve.points.iter().map(|point| point.value);
        let low = values().reduce(f64::min).unwrap_or(0.0);
        let high = values().reduce(f64::max).unwrap_or(1.0);
        if low > LIMIT.recip() && high > low * LOG_RATIO {
            panel(area, curve, last_step, (low / 1.3..high * 1.3).log_scale())?;
        } else {
            let margin = 0.05 * (high - low).max(0.01 * high.abs()).max(1e-9);
            panel(area, curve, last_step, low - margin..high + margin)?;
        }
    }
    page.present()
}

fn panel<Y>(area: &Panel<'_>, curve: &Curve, last_step: f64, values: Y) -> Drawn
where
    Y: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>,
{
    let mut chart = ChartBuilder::on(area)
        .caption(curve.title(), ("sans-serif", 20))
        .margin(10)
        .margin_right(28)
        .x_label_area_size(38)
        .y_label_area_size(60)
        .build_cartesian_2d(0.0..last_step * 1.01, values)?;
    chart
        .configure_mesh()
        .x_desc("step")
        .x_labels(8)
        .y_labels(6)
        .x_label_formatter(&|step| if step.fract() == 0.0 { step.to_string() } else { "".into() })
        .y_label_formatter(&label)
        .label_style(("sans-serif", 15))
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.1))
        .draw()?;
    let points = curve.points.iter().map(|point| (point.step, point.value));
    // A few points get dots, so that a lone one shows.
    let dot = if curve.points.len() <= 40 { 3 } else { 0 };
    chart.draw_series(LineSeries::new(points, LINE.filled().stroke_width(2)).point_size(dot))?;
    Ok(())
}

/// A tick's value, without the noise that adding up ticks leaves in its last digits.
fn label(value: &f64) -> String {
    let value: f64 = format!("{value:.5e}").parse().unwrap_or(*value);
    match value.abs() {
        0.0 => "0".into(),
        1e-3..1e5 => value.to_string(),
        _ => format!("{value:e}"),
    }
}
