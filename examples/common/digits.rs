//! 1,797 handwritten digits of 8×8 pixels, and a network for them. The data is compiled in;
//! `examples/digits/README.md` has its credit.

use shapegrad::prelude::*;

/// A tuple of layers runs them in order. If two widths did not match, this would not compile.
pub type Mlp<E = f32, D = Cpu> = (Linear<64, 128, E, D>, ReLU, Linear<128, 10, E, D>);

/// Pixels from 0 to 1, and labels. The number of images is a run-time size.
pub type Samples<E = f32, D = Cpu> = (Tensor<(usize, Const<64>), E, D>, Tensor<(usize,), i64, D>);

const CSV: &str = include_str!("../digits/digits.csv");

/// The training set and the test set, which is every fifth image.
pub fn load<E: Float, D: Device>(dev: &D) -> Result<(Samples<E, D>, Samples<E, D>), Error> {
    let (test, train): (Vec<_>, Vec<_>) = CSV.lines().enumerate().partition(|(n, _)| n % 5 == 4);
    let samples = |lines: Vec<(usize, &str)>| -> Result<Samples<E, D>, Error> {
        let fields = lines.iter().flat_map(|(_, line)| line.split(','));
        let numbers =
            fields.map(|field| field.parse::<u8>().expect("the file holds small numbers"));
        let table = dev.tensor_from_vec(numbers.collect(), (lines.len(), Const::<65>))?;
        let pixels = table.clone().narrow::<1, 64>(0).cast::<f32>() / 16.0;
        Ok((pixels.cast(), table.select::<1>(64).cast()))
    };
    Ok((samples(train)?, samples(test)?))
}
