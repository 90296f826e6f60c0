//! Writes down what is said in a WAV file, with a pretrained Whisper.

use pretrained::repository::{Repository, at};
use pretrained::{sound::Sound, spectrogram::SECONDS, transcriber::Transcriber};
use shapegrad::prelude::*;
use std::io::{self, Write};
use std::path::PathBuf;

/// Prints what is said in a recording, with a line for each half minute or so.
#[derive(argh::FromArgs)]
struct Arguments {
    /// a folder or a Hugging Face id (default openai/whisper-tiny)
    #[argh(option, default = "String::from(\"openai/whisper-tiny\")")]
    model: String,
    /// the code of the language that is spoken, such as en; by default it is detected
    #[argh(option)]
    language: Option<String>,
    /// a WAV file, at any sample rate and with any number of channels
    #[argh(positional)]
    file: PathBuf,
}

fn main() -> Result<(), Error> {
    let Arguments { model, language, file } = argh::from_env();
    let (sound, is_whole) = Sound::read(&file)?;
    if !is_whole {
        writeln!(io::stderr(), "{} is shorter than its header says", file.display())?;
    }
    let files = Repository::open(&model)?;
    let transcriber = Transcriber::new(&Cpu::default(), &files, language.as_deref())?;
    let tokenizer = files.tokenizer()?;
    for piece in sound.pieces(SECONDS) {
        let text = tokenizer.decode(&transcriber.transcribe(&piece)?, true).map_err(at(&file))?;
        writeln!(io::stdout(), "{}", text.trim())?;
    }
    Ok(())
}
