//! Teaches a frozen BERT the classes of a table of texts, by training adapters and a new head.

use pretrained::batcher::{Batch, Batcher};
use pretrained::classifier::{Classifier, TOKENIZER_FILES};
use pretrained::repository::{Repository, at};
use pretrained::{table, tuning::Tuning};
use shapegrad::prelude::*;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// Fine-tunes a BERT with LoRA on a CSV file of texts and labels. Every fifth text of a class is held
/// out for the test.
#[derive(argh::FromArgs)]
struct Arguments {
    /// a folder or a Hugging Face id (default sentence-transformers/all-MiniLM-L6-v2)
    #[argh(option, default = "String::from(\"sentence-transformers/all-MiniLM-L6-v2\")")]
    model: String,
    /// the column of the texts (default text)
    #[argh(option, default = "String::from(\"text\")")]
    text: String,
    /// the column of the labels (default label)
    #[argh(option, default = "String::from(\"label\")")]
    label: String,
    /// passes over the training texts (default 5)
    #[argh(option, default = "5")]
    epochs: usize,
    /// the texts in one step (default 16)
    #[argh(option, default = "16")]
    batch: usize,
    /// the learning rate (default 0.001)
    #[argh(option, default = "0.001")]
    lr: f64,
    /// the rank of each adapter (default 8)
    #[argh(option, default = "8")]
    rank: usize,
    /// an adapter's update is multiplied by alpha / rank (default 16)
    #[argh(option, default = "16.0")]
    alpha: f64,
    /// the seed for the new weights, dropout and the order of the texts (default 0)
    #[argh(option, default = "0")]
    seed: u64,
    /// the folder in which to save the folders `adapters` and `merged`
    #[argh(option)]
    save: PathBuf,
    /// the CSV file
    #[argh(positional)]
    table: PathBuf,
}

/// A text, and the number of its class.
type Sample = (String, i64);

fn main() -> Result<(), Error> {
    let arguments: Arguments = argh::from_env();
    let dev = Cpu::seeded(arguments.seed);
    if !(0.0..f64::INFINITY).contains(&arguments.lr) {
        Err(format!("--lr is {}, but must be finite and at least 0", arguments.lr))?;
    }

    let mut classes = BTreeMap::<String, Vec<String>>::new();
    for example in table::read(&arguments.table, &arguments.text, &arguments.label)? {
        classes.entry(example.label).or_default().push(example.text);
    }
    if classes.len() < 2 {
        Err(at(&arguments.table)(format!("`{}` needs 2 or more classes", arguments.label)))?;
    }
    let (mut train, mut test) = (Vec::<Sample>::new(), Vec::new());
    for (texts, class) in classes.values().zip(0..) {
        for (n, text) in texts.iter().enumerate() {
            if n % 5 == 4 { &mut test } else { &mut train }.push((text.clone(), class));
        }
    }
    let rows: Tensor<_, i64> = dev.arange_shaped((train.len(),))?;
    let mut batches = Batches::new(rows, arguments.batch)?.shuffled(arguments.seed);

    let files = Repository::open(&arguments.model)?;
    let batcher = Batcher::of(&files)?;
    let model = Classifier::with_new_head(&dev, &files, classes.keys().cloned().collect())?;
    let config = LoraConfig { rank: arguments.rank, alpha: arguments.alpha };
    let mut tuning = Tuning::new(&dev, model, config, arguments.lr)?;

    // Whatever could keep the result from being saved is tried before the work.
    let [adapters, merged] = ["adapters", "merged"].map(|name| arguments.save.join(name));
    for folder in [&adapters, &merged] {
        std::fs::create_dir_all(folder)
            .and_then(|()| tempfile::tempfile_in(folder))
            .map_err(at(folder))?;
    }
    for file in TOKENIZER_FILES {
        files.find(file)?;
    }

    let tensors = |samples: Vec<&Sample>| -> Result<(Batch, Tensor<(usize,), i64>), Error> {
        let (texts, labels): (Vec<_>, Vec<_>) = samples.into_iter().cloned().unzip();
        Ok((batcher.batch(&dev, &texts)?, dev.tensor_from_vec(labels, (texts.len(),))?))
    };
    let mut monitor = Monitor::new(arguments.epochs.saturating_mul(batches.steps_per_epoch()));
    for (class, texts) in &classes {
        monitor.println(format!("{:6} {class}", texts.len()));
    }
    monitor.println(format!("{} texts to train on, {} to test", train.len(), test.len()));
    while batches.epoch() < arguments.epochs {
        for rows in &mut batches {
            let (batch, labels) =
                tensors(rows?.to_vec().iter().map(|&row| &train[row as usize]).collect())?;
            monitor.step([("loss", tuning.step(batch, &labels)?)])?;
        }
    }

    tuning.save_adapters(&files, &adapters)?;
    let model = tuning.model.merge();
    model.save_pretrained(&files, &merged)?;

    let mut right = 0.0;
    for samples in test.chunks(arguments.batch) {
        let (batch, labels) = tensors(samples.iter().collect())?;
        right += model.try_forward(batch)?.argmax::<1>().eq(&labels).cast::<f64>().sum().item();
    }
    if !test.is_empty() {
        monitor.println(format!("test accuracy {:.4}", right / test.len() as f64));
    }
    monitor.finish()
}
