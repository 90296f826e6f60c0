//! Fashion-MNIST, 70,000 photographs of clothes in 28×28 pixels, and a network for them.

use shapegrad::prelude::*;
use std::path::{Path, PathBuf};

/// The compiler follows the image through the layers, from 28×28 to 14×14 to 7×7. So a first
/// `Linear` with any other width than 64·7·7 would not compile.
pub type Cnn<D = Cpu> = (
    (Conv2d<1, 32, 3, 1, 1, f32, D>, ReLU, MaxPool2d<2>),
    (Conv2d<32, 64, 3, 1, 1, f32, D>, ReLU, MaxPool2d<2>),
    (Flatten, Linear<{ 64 * 7 * 7 }, 128, f32, D>, ReLU, Linear<128, 10, f32, D>),
);

/// Images with pixels from 0 to 1, and labels.
pub type Samples<D = Cpu> =
    (Tensor<(usize, Const<1>, Const<28>, Const<28>), f32, D>, Tensor<(usize,), i64, D>);

/// The training set and the test set, from the four IDX files in `folder`.
pub fn load<D: Device>(dev: &D, folder: &Path) -> Result<(Samples<D>, Samples<D>), Error> {
    let samples = |part: &str| -> Result<Samples<D>, Error> {
        let images_file = find(folder, &format!("{part}-images-idx3-ubyte"))?;
        let labels_file = find(folder, &format!("{part}-labels-idx1-ubyte"))?;
        let images: Tensor<(usize, Const<28>, Const<28>), u8, D> = load_idx(dev, &images_file)?;
        let labels: Tensor<(usize,), u8, D> = load_idx(dev, &labels_file)?;

        let (images_file, labels_file) = (images_file.display(), labels_file.display());
        let (count, labelled) = (images.dims()[0], labels.dims()[0]);
        if count != labelled {
            Err(format!(
                "{images_file} has {count} images, but {labels_file} has {labelled} labels"
            ))?;
        }
        if let Some(label) = labels.to_vec().into_iter().find(|&label| label >= 10) {
            Err(format!("{labels_file} has the label {label}, but the classes are 0 to 9"))?;
        }
        let shape = (count, Const, Const, Const);
        Ok((images.reshape_shaped(shape).cast::<f32>() / 255.0, labels.cast()))
    };
    Ok((samples("train")?, samples("t10k")?))
}

/// The file `name`, gzipped or not.
fn find(folder: &Path, name: &str) -> Result<PathBuf, Error> {
    let candidates = [folder.join(name), folder.join(format!("{name}.gz"))];
    candidates.into_iter().find(|path| path.is_file()).ok_or_else(|| {
        Error::from(format!(
            "found no {name} or {name}.gz in {}. Fashion-MNIST's four files are at \
             https://github.com/zalandoresearch/fashion-mnist, and Debian's package \
             dataset-fashion-mnist puts them in /usr/share/datasets/fashion-mnist",
            folder.display()
        ))
    })
}
