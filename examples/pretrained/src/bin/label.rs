//! Sorts texts into classes, with a fine-tuned BERT.

use pretrained::batcher::{Batch, Batcher};
use pretrained::{classifier::Classifier, repository::Repository, table};
use shapegrad::prelude::*;
use std::io::{self, Write};
use std::path::PathBuf;

const BATCH: usize = 32;

/// Prints a line for each text: the probability of its likeliest class, and that class.
#[derive(argh::FromArgs)]
struct Arguments {
    /// a folder or a Hugging Face id, such as the folder `merged` that `lora` saves
    #[argh(option)]
    model: String,
    /// a file with further texts, one a line
    #[argh(option)]
    file: Option<PathBuf>,
    /// the texts
    #[argh(positional)]
    texts: Vec<String>,
}

fn main() -> Result<(), Error> {
    let arguments: Arguments = argh::from_env();
    let texts = table::with_lines(arguments.texts, arguments.file.as_deref())?;
    let (dev, files) = (Cpu::default(), Repository::open(&arguments.model)?);
    let (model, batcher) = (Classifier::pretrained(&dev, &files)?, Batcher::of(&files)?);
    let classes = model.classes.clone();
    let likeliest = compile_inference(model, |model, batch: Batch| {
        Ok(model.try_forward(batch)?.softmax::<1>().topk::<1, 1>())
    });

    for texts in texts.chunks(BATCH) {
        let (probabilities, best) = likeliest.run(batcher.batch(&dev, texts)?)?;
        for (probability, class) in probabilities.to_vec().into_iter().zip(best.to_vec()) {
            writeln!(io::stdout(), "{probability:.4} {}", classes[class as usize])?;
        }
    }
    Ok(())
}
