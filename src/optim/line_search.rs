//! The search along a line for a step that meets the strong Wolfe conditions.
//!
//! These are algorithms 3.5 and 3.6 of Nocedal and Wright's *Numerical Optimization*, with the
//! safeguards that PyTorch takes from minFunc, so that both try the same points.

use crate::error::Result;

/// The loss must fall by this fraction of what the first slope promises,
const DECREASE: f64 = 1e-4;
/// and the slope must shrink to this fraction of the first.
const CURVATURE: f64 = 0.9;

/// The loss at some distance along the line, and its derivative there.
#[derive(Clone)]
pub(super) struct Point<G> {
    pub distance: f64,
    pub loss: f64,
    pub slope: f64,
    /// The whole gradient, which the caller wants back.
    pub gradient: G,
}

pub(super) struct LineSearch<'a, G> {
    /// The point at the distance 0, whose slope is negative.
    pub start: Point<G>,
    /// How many more points may be tried after the first.
    pub retries: usize,
    /// Distances that differ by less than this are not worth telling apart.
    pub resolution: f64,
    pub evaluate: &'a mut dyn FnMut(f64) -> Result<Point<G>>,
}

impl<G: Clone> LineSearch<'_, G> {
    /// A point that meets the conditions, or else the lowest that was found.
    pub fn run(mut self, first_distance: f64) -> Result<Point<G>> {
        let mut previous = self.start.clone();
        let mut point = self.point_at(first_distance)?;
        for retry in 0..self.retries {
            let is_too_far =
                self.falls_too_little(&point) || retry > 1 && point.loss >= previous.loss;
            if !is_too_far && self.is_flat(&point) {
                return Ok(point);
            } else if is_too_far || point.slope >= 0.0 {
                self.retries -= retry;
                return self.zoom(previous, point);
            }
            let nearest = point.distance + 0.01 * (point.distance - previous.distance);
            let further = cubic_minimum(&previous, &point, [nearest, point.distance * 10.0]);
            previous = std::mem::replace(&mut point, self.point_at(further)?);
        }
        Ok(if self.start.loss <= point.loss { self.start } else { point })
    }

    /// Narrows the interval between two points, in which a good one lies.
    fn zoom(mut self, near: Point<G>, far: Point<G>) -> Result<Point<G>> {
        let (mut low, mut high) = if near.loss <= far.loss { (near, far) } else { (far, near) };
        let mut hugged_an_end = false;
        for _ in 0..self.retries {
            let (first, last) = (low.distance.min(high.distance), low.distance.max(high.distance));
            if last - first < self.resolution {
                break;
            }
            let mut distance = cubic_minimum(&low, &high, [first, last]);
            // A point near an end narrows the interval little, so that is allowed only once in a row.
            let (margin, gap) = (0.1 * (last - first), (last - distance).min(distance - first));
            hugged_an_end = gap < margin && gap > 0.0 && !hugged_an_end;
            if gap < margin && !hugged_an_end {
                distance = distance.clamp(first + margin, last - margin);
            }
            let point = self.point_at(distance)?;
            if self.falls_too_little(&point) || point.loss >= low.loss {
                high = point;
                if high.loss < low.loss {
                    std::mem::swap(&mut low, &mut high);
                }
            } else if self.is_flat(&point) {
                return Ok(point);
            } else if point.slope * (high.distance - low.distance) >= 0.0 {
                high = std::mem::replace(&mut low, point);
            } else {
                low = point;
            }
        }
        Ok(low)
    }

    /// A point where the loss or the gradient is not finite counts as infinitely high.
    fn point_at(&mut self, distance: f64) -> Result<Point<G>> {
        let point = (self.evaluate)(distance)?;
        let is_finite = point.loss.is_finite() && point.slope.is_finite();
        Ok(if is_finite { point } else { Point { loss: f64::INFINITY, ..point } })
    }

    fn falls_too_little(&self, point: &Point<G>) -> bool {
        point.loss > self.start.loss + DECREASE * point.distance * self.start.slope
    }

    fn is_flat(&self, point: &Point<G>) -> bool {
        point.slope.abs() <= -CURVATURE * self.start.slope
    }
}

/// Where within `bounds` the cubic with the losses and slopes of two points is lowest. It is the
/// middle if the cubic has no minimum.
fn cubic_minimum<G>(a: &Point<G>, b: &Point<G>, [least, most]: [f64; 2]) -> f64 {
    let (a, b) = if a.distance <= b.distance { (a, b) } else { (b, a) };
    let width = b.distance - a.distance;
    let bend = a.slope + b.slope - 3.0 * (b.loss - a.loss) / width;
    let root = (bend * bend - a.slope * b.slope).sqrt();
    let minimum = b.distance - width * (b.slope + root - bend) / (b.slope - a.slope + 2.0 * root);
    if minimum.is_nan() { (least + most) / 2.0 } else { minimum.max(least).min(most) }
}
