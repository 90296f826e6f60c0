//! The values of one metric over a run, in bounded memory.

/// A curve with this many points is thinned to half as many, so a long run takes no more memory.
const MAX_POINTS: usize = 1024;
/// Values are drawn no farther from zero than this, so that an axis's arithmetic cannot overflow.
pub(super) const LIMIT: f64 = 1e100;

/// The mean of some neighbouring values, at the mean of their steps.
#[derive(Clone, Copy, Debug)]
pub(super) struct Point {
    pub step: f64,
    pub value: f64,
    count: usize,
}

impl Point {
    fn merged(self, other: Self) -> Self {
        let count = self.count + other.count;
        let mean = |a: f64, b: f64| a + (b - a) * other.count as f64 / count as f64;
        Self { step: mean(self.step, other.step), value: mean(self.value, other.value), count }
    }
}

/// One metric over the steps.
#[derive(Debug)]
pub(super) struct Curve {
    pub name: String,
    pub latest: f64,
    pub points: Vec<Point>,
    /// The values that a full point stands for.
    per_point: usize,
    not_finite: usize,
}

impl Curve {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            latest: f64::NAN,
            points: Vec::new(),
            per_point: 1,
            not_finite: 0,
        }
    }

    pub fn push(&mut self, step: usize, value: f64) {
        self.latest = value;
        let point = Point { step: step as f64, value: value.clamp(-LIMIT, LIMIT), count: 1 };
        match self.points.last_mut() {
            _ if !value.is_finite() => self.not_finite += 1,
            Some(last) if last.count < self.per_point => *last = last.merged(point),
            _ => self.points.push(point),
        }
        if self.points.len() == MAX_POINTS {
            self.points = self.points.chunks(2).map(|pair| pair[0].merged(pair[1])).collect();
            self.per_point *= 2;
        }
    }

    #[cfg(not(target_arch = "wasm32"))]
    pub fn title(&self) -> String {
        let mut title = self.name.clone();
        if self.per_point > 1 {
            title += &format!(" (means of {} values)", self.per_point);
        }
        if self.not_finite > 0 {
            title += &format!(" ({} not finite, and left out)", self.not_finite);
        }
        title
    }
}
