//! Turns sentences into vectors, with a pretrained BERT.

use pretrained::{batcher::Batcher, repository::Repository, sentences::embedder, table};
use shapegrad::prelude::*;
use std::io::{self, Write};
use std::path::PathBuf;

const BATCH: usize = 32;

/// Prints a line for each sentence: its vector of length 1, as a JSON list.
#[derive(argh::FromArgs)]
struct Arguments {
    /// a folder or a Hugging Face id (default sentence-transformers/all-MiniLM-L6-v2)
    #[argh(option, default = "String::from(\"sentence-transformers/all-MiniLM-L6-v2\")")]
    model: String,
    /// round the weights to 8 bits, for speed and a quarter of the memory
    #[argh(switch)]
    int8: bool,
    /// a file with further sentences, one a line
    #[argh(option)]
    file: Option<PathBuf>,
    /// the sentences
    #[argh(positional)]
    sentences: Vec<String>,
}

fn main() -> Result<(), Error> {
    let arguments: Arguments = argh::from_env();
    let sentences = table::with_lines(arguments.sentences, arguments.file.as_deref())?;
    let (dev, files) = (Cpu::default(), Repository::open(&arguments.model)?);
    let mut model = embedder(&dev, &files)?;
    if arguments.int8 {
        model = model.int8();
    }
    let batcher = Batcher::of(&files)?;

    for sentences in sentences.chunks(BATCH) {
        for vector in model.run(batcher.batch(&dev, sentences)?)?.unstack::<0>() {
            writeln!(io::stdout(), "{:?}", vector.to_vec())?;
        }
    }
    Ok(())
}
