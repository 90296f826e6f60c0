//! Teaches a frozen ResNet-18 new classes, by training only a new last layer.

use pretrained::resnet::{FEATURES, Head, ResNet18};
use pretrained::{picture::Preparation, repository::Repository};
use shapegrad::prelude::*;
use std::io;
use std::path::{self, Path, PathBuf};

/// Trains a new head on a folder that has a folder of JPEG or PNG images for each class. Every
/// fifth image of a class is held out for the test.
#[derive(argh::FromArgs)]
struct Arguments {
    /// a folder or a Hugging Face id (default timm/resnet18.a1_in1k)
    #[argh(option, default = "String::from(\"timm/resnet18.a1_in1k\")")]
    model: String,
    /// passes over the training images (default 50)
    #[argh(option, default = "50")]
    epochs: usize,
    /// the learning rate (default 0.003)
    #[argh(option, default = "0.003")]
    lr: f64,
    /// the seed for the head and the order of the images (default 0)
    #[argh(option, default = "0")]
    seed: u64,
    /// where to save the head, for `classify --head`
    #[argh(option)]
    save: Option<PathBuf>,
    /// the folder of classes
    #[argh(positional)]
    folder: PathBuf,
}

/// An image's path, and the number of its class.
type Sample = (PathBuf, i64);

fn main() -> Result<(), Error> {
    let arguments: Arguments = argh::from_env();
    let dev = Cpu::seeded(arguments.seed);
    if !(0.0..f64::INFINITY).contains(&arguments.lr) {
        Err(format!("--lr is {}, but must be finite and at least 0", arguments.lr))?;
    }
    if let Some(path) = &arguments.save {
        check_writable(path).map_err(|why| format!("--save {}: {why}", path.display()))?;
    }

    let (mut classes, mut train, mut test) = (Vec::new(), Vec::new(), Vec::new());
    for (folder, label) in list(&arguments.folder, Path::is_dir)?.iter().zip(0..) {
        let images = list(folder, is_image)?;
        if images.len() < 2 {
            Err(format!("{} needs at least 2 JPEG or PNG images", folder.display()))?;
        }
        for (n, path) in images.into_iter().enumerate() {
            if n % 5 == 0 { &mut test } else { &mut train }.push((path, label));
        }
        classes.push(folder.file_name().unwrap_or_default().to_string_lossy().replace('\n', " "));
    }
    if classes.len() < 2 {
        Err(format!(
            "{} needs a folder for each of 2 or more classes",
            arguments.folder.display()
        ))?;
    }

    // The backbone never changes, so each image goes through it only once.
    let files = Repository::open(&arguments.model)?;
    let preparation = Preparation::of(&files)?;
    let backbone = Frozen::new(ResNet18::pretrained(&dev, &files)?.backbone);
    let mut monitor = Monitor::new(train.len() + test.len());
    monitor.println(format!(
        "{} classes, {} images to train on, {} to test",
        classes.len(),
        train.len(),
        test.len()
    ));
    let mut features = |samples: &[Sample]| {
        let mut rows = Vec::new();
        for (path, _) in samples {
            rows.extend(backbone.forward(preparation.read(&dev, path)?.unsqueeze::<0>()).to_vec());
            monitor.step::<&str, f32>([])?;
        }
        let labels = samples.iter().map(|sample| sample.1).collect();
        let x = dev.tensor_from_vec(rows, (samples.len(), Const::<FEATURES>))?;
        Ok::<_, Error>((x, dev.tensor_from_vec(labels, (samples.len(),))?))
    };
    let mut batches = Batches::new(features(&train)?, 32)?.shuffled(arguments.seed);
    let (test_x, test_labels) = features(&test)?;
    monitor.finish()?;

    let mut head = Head::new(&dev, (Const, classes.len()))?;
    let mut adam = Adam::new(&head, AdamConfig { lr: arguments.lr, ..Default::default() });
    let mut monitor = Monitor::new(arguments.epochs.saturating_mul(batches.steps_per_epoch()));
    while batches.epoch() < arguments.epochs {
        for batch in &mut batches {
            let (x, labels) = batch?;
            let loss = cross_entropy(head.forward_mut(x.traced()), &labels);
            monitor.step([("loss", loss.item())])?;
            adam.update(&mut head, &loss.backward())?;
        }
    }

    let right = head.forward(test_x).argmax::<1>().eq(&test_labels);
    monitor.println(format!("test accuracy {:.4}", right.cast::<f32>().mean().item()));
    monitor.finish()?;
    let options = Safetensors::new().metadata("classes", classes.join("\n"));
    arguments.save.map_or(Ok(()), |path| options.save(&head, path))
}

/// Finds out, before the work and without touching `path`, whether a file can be saved there.
fn check_writable(path: &Path) -> io::Result<()> {
    let target = path.canonicalize().or_else(|_| path::absolute(path))?;
    let names_a_folder = path.to_string_lossy().ends_with(path::is_separator);
    if names_a_folder || (target.exists() && !target.is_file()) {
        return Err(io::Error::other("this is not a regular file"));
    }
    // A save writes a draft in the same folder, and renames it.
    tempfile::tempfile_in(target.with_file_name("")).map(drop)
}

fn is_image(path: &Path) -> bool {
    image::ImageFormat::from_path(path).is_ok_and(|format| format.reading_enabled())
}

/// What `folder` holds that is `wanted` and not hidden, in the order of the names.
fn list(folder: &Path, wanted: fn(&Path) -> bool) -> Result<Vec<PathBuf>, Error> {
    let entries = std::fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let mut entries = entries.map_err(|error| format!("{}: {error}", folder.display()))?;
    entries.retain(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
    entries.sort_by_key(|entry| entry.file_name());
    Ok(entries.iter().map(|entry| entry.path()).filter(|path| wanted(path)).collect())
}
