//! Continues a text with a pretrained language model.

use pretrained::text::{Writer, end_tokens};
use pretrained::{language, repository::Repository};
use shapegrad::prelude::*;
use std::io::{self, Write};
use std::time::Instant;

/// Prints a prompt and its continuation.
#[derive(argh::FromArgs)]
struct Arguments {
    /// a folder or a Hugging Face id: distilbert/distilgpt2 (the default), openai-community/gpt2
    /// or HuggingFaceTB/SmolLM2-135M-Instruct
    #[argh(option, default = "String::from(\"distilbert/distilgpt2\")")]
    model: String,
    /// the text to continue
    #[argh(option)]
    prompt: String,
    /// the most tokens to add (default 50)
    #[argh(option, default = "50")]
    tokens: usize,
    /// above 0, sample at this temperature; by default, take the likeliest token
    #[argh(option, default = "0.0")]
    temperature: f64,
    /// the seed for sampling (default 0)
    #[argh(option, default = "0")]
    seed: u64,
    /// round the weights to 8 bits, for speed and a quarter of the memory
    #[argh(switch)]
    int8: bool,
    /// cpu (the default), or cuda in a build with `--features cuda`
    #[argh(option, default = "String::from(\"cpu\")")]
    device: String,
}

fn main() -> Result<(), Error> {
    let arguments: Arguments = argh::from_env();
    let outcome = match arguments.device.as_str() {
        "cpu" => generate(&Cpu::seeded(arguments.seed), &arguments),
        "cuda" if arguments.int8 => Err("--int8 runs on the CPU only")?,
        #[cfg(feature = "cuda")]
        "cuda" => generate(&Cuda::seeded(0, arguments.seed)?, &arguments),
        other => Err(format!("no device `{other}`: use cpu, or cuda with `--features cuda`"))?,
    };
    outcome.map_err(|error| error.to_string().into())
}

fn generate<D: Device>(dev: &D, arguments: &Arguments) -> tokenizers::Result<()> {
    let files = Repository::open(&arguments.model)?;
    let mut writer = Writer::new(dev, language::load(dev, &files)?);
    if arguments.int8 {
        writer = writer.int8();
    }
    let tokenizer = files.tokenizer()?;
    let ends = end_tokens(&files)?;

    let prompt = tokenizer.encode(arguments.prompt.as_str(), true)?;
    let tokens = writer.continuation(prompt.get_ids(), arguments.tokens, arguments.temperature)?;

    let mut out = io::stdout();
    write!(out, "{}", arguments.prompt)?;
    let (start, mut count, mut waiting) = (Instant::now(), 0, Vec::new());
    for token in tokens {
        let token = token?;
        count += 1;
        if ends.contains(&token) {
            break;
        }
        // A token may hold part of a character, and then waits for the rest.
        waiting.push(token);
        let text = tokenizer.decode(&waiting, false)?;
        if !text.ends_with(char::REPLACEMENT_CHARACTER) {
            write!(out, "{text}")?;
            out.flush()?;
            waiting.clear();
        }
    }
    writeln!(out, "{}", tokenizer.decode(&waiting, false)?)?;
    let speed = count as f64 / start.elapsed().as_secs_f64();
    Ok(writeln!(io::stderr(), "{count} tokens, {speed:.2} tokens/s")?)
}
