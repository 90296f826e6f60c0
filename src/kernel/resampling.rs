//! A linear map from one image to another, such as an average pool or an interpolation.

/// An old position that a new one draws on, and its weight.
pub type Term = (usize, f64);

/// For each new position of one side, its terms.
#[derive(PartialEq)]
pub struct Terms {
    /// Those of the first position, then those of the second, and so on.
    pub all: Vec<Term>,
    /// Where each position's terms start, and where the last one's end.
    pub starts: Vec<usize>,
}

impl Terms {
    /// The number of new positions.
    #[inline]
    pub fn positions(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline]
    pub fn of(&self, position: usize) -> &[Term] {
        &self.all[self.starts[position]..self.starts[position + 1]]
    }

    /// The terms of each position in turn.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &[Term]> {
        (0..self.positions()).map(|position| self.of(position))
    }
}

/// A new pixel is the weighted sum over each pair of a vertical and a horizontal term.
#[derive(PartialEq)]
pub struct Resampling {
    /// The `[height, width]` of the old image.
    pub image: [usize; 2],
    pub sides: [Terms; 2],
}

impl Resampling {
    /// The `[height, width]` of the new image.
    pub fn size(&self) -> [usize; 2] {
        self.sides.each_ref().map(Terms::positions)
    }
}

impl std::fmt::Debug for Resampling {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?} to {:?}", self.image, self.size())
    }
}

/// How an interpolation weights the old positions around a new one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Curve {
    /// Whether it is a cubic through four of them, and not a line through two.
    pub cubic: bool,
    /// Whether the centres of the end pixels stay in place, and not their outer edges.
    pub align_corners: bool,
}

impl Curve {
    /// How many old positions a new one draws on.
    pub fn taps(self) -> usize {
        if self.cubic { 4 } else { 2 }
    }

    /// Term number `tap` of position `n`, on the way from `old` positions to `new` ones. One that
    /// lies outside repeats the edge.
    pub fn term(self, [old, new]: [usize; 2], n: usize, tap: usize) -> Term {
        let centre = match self.align_corners {
            true => n as f64 * (old - 1) as f64 / (new - 1).max(1) as f64,
            false => (n as f64 + 0.5) * old as f64 / new as f64 - 0.5,
        };
        if !self.cubic {
            let centre = centre.max(0.0);
            let weight = [1.0 - centre.fract(), centre.fract()][tap];
            return ((centre as usize + tap).min(old - 1), weight);
        }
        // Keys' cubic convolution, with PyTorch's slope at a distance of 1.
        const SLOPE: f64 = -0.75;
        let position = centre.floor() - 1.0 + tap as f64;
        let distance = (position - centre).abs();
        let weight = match distance <= 1.0 {
            true => ((SLOPE + 2.0) * distance - (SLOPE + 3.0)) * distance * distance + 1.0,
            false => (((distance - 5.0) * distance + 8.0) * distance - 4.0) * SLOPE,
        };
        ((position.max(0.0) as usize).min(old - 1), weight)
    }
}
