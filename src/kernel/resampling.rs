//! A linear map from one image to another, such as an average pool or an interpolation.

/// For each new position of one side, the old positions that it draws on, and their weights.
pub type Terms = Vec<Vec<(usize, f64)>>;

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
        self.sides.each_ref().map(Vec::len)
    }

    /// The map that takes the gradient back.
    pub fn transposed(&self) -> Self {
        let mut sides = self.image.map(|size| vec![Vec::new(); size]);
        for (transposed, side) in sides.iter_mut().zip(&self.sides) {
            for (new, terms) in side.iter().enumerate() {
                terms.iter().for_each(|&(old, weight)| transposed[old].push((new, weight)));
            }
        }
        Self { image: self.size(), sides }
    }
}

impl std::fmt::Debug for Resampling {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?} to {:?}", self.image, self.size())
    }
}
