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
