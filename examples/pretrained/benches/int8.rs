//! What int8 costs and saves on the real MiniLM and SmolLM2, beside `f32` through the same code. It
//! downloads them, reads Linux's `/proc`, and fails if a figure misses its mark.
//!
//! `cargo bench -p pretrained --bench int8 [-- cosine memory speed perplexity]`

use peak_alloc::PeakAlloc;
use pretrained::sentences::{Embedder, embedder};
use pretrained::{batcher::Batcher, language, repository::Repository, table, text::Writer};
use shapegrad::prelude::*;
use std::process::{Command, ExitCode};
use std::time::Instant;

#[global_allocator]
static ALLOCATOR: PeakAlloc = PeakAlloc;

type Outcome<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

const MINILM: &str = "sentence-transformers/all-MiniLM-L6-v2";
const SMOLLM2: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
/// The text whose perplexity is measured, in `WINDOWS` pieces of `WINDOW` tokens.
const TEXT: &str =
    concat!(include_str!("../../../docs/gradients.md"), include_str!("../../../docs/shapes.md"));
const WINDOWS: usize = 6;
const WINDOW: usize = 512;

fn main() -> Outcome<ExitCode> {
    let words: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    if let [mode, int8] = &words[..]
        && mode == "--footprint"
    {
        return footprint(int8.parse()?).map(|()| ExitCode::SUCCESS);
    }
    let checks: [(_, fn() -> Outcome<bool>); 4] =
        [("cosine", cosine), ("memory", memory), ("speed", speed), ("perplexity", perplexity)];
    if let Some(word) = words.iter().find(|word| checks.iter().all(|(name, _)| name != word)) {
        Err(format!("there is no check `{word}`"))?;
    }
    let mut status = ExitCode::SUCCESS;
    for (name, check) in checks {
        if (words.is_empty() || words.iter().any(|word| word == name)) && !check()? {
            println!("MISSED: {name}");
            status = ExitCode::FAILURE;
        }
    }
    Ok(status)
}

fn sentences() -> Outcome<Vec<String>> {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/topics.csv");
    Ok(table::read(path.as_ref(), "text", "label")?.into_iter().map(|row| row.text).collect())
}

fn minilm(int8: bool) -> Outcome<Embedder> {
    let model = embedder(&Cpu::default(), &Repository::open(MINILM)?)?;
    Ok(if int8 { model.int8() } else { model })
}

fn cosine() -> Outcome<bool> {
    let batch = Batcher::of(&Repository::open(MINILM)?)?.batch(&Cpu::default(), &sentences()?)?;
    let cosines = (minilm(false)?.run(batch.clone())? * minilm(true)?.run(batch)?).sum_axis::<1>();
    let (count, least, mean) =
        (cosines.dims()[0], cosines.clone().min().item(), cosines.mean().item());
    println!("MiniLM's cosine to f32 on {count} sentences: least {least:.4}, mean {mean:.4}");
    Ok(least >= 0.995)
}

/// Prints the megabytes of a process that has embedded each sentence on its own: those that the model
/// holds, those that are resident, and the most that ever were.
fn footprint(int8: bool) -> Outcome<()> {
    let (dev, batcher) = (Cpu::default(), Batcher::of(&Repository::open(MINILM)?)?);
    let model = minilm(int8)?;
    for sentence in sentences()? {
        model.run(batcher.batch(&dev, &[sentence])?).map(drop)?;
    }
    let status = std::fs::read_to_string("/proc/self/status")?;
    let bytes = |key| -> Outcome<usize> {
        let line = status.lines().find_map(|line| line.strip_prefix(key)).ok_or(key)?;
        Ok(line.trim_end_matches("kB").trim().parse::<usize>()? * 1024)
    };
    let live = || dev.release_memory().map(|_| ALLOCATOR.current_usage());
    let with_model = live()?;
    drop(model);
    println!(
        "{:?}",
        [with_model - live()?, bytes("VmRSS:")?, bytes("VmHWM:")?].map(|n| n as f64 / 1e6)
    );
    Ok(())
}

fn memory() -> Outcome<bool> {
    let measure = |int8| -> Outcome<[f64; 3]> {
        let child = Command::new(std::env::current_exe()?).args(["--footprint", int8]).output()?;
        Ok(serde_json::from_slice(&child.stdout)
            .map_err(|_| String::from_utf8_lossy(&child.stderr))?)
    };
    let (floats, bytes) = (measure("false")?, measure("true")?);
    for (n, what) in ["live bytes", "resident size", "peak resident size"].into_iter().enumerate() {
        let (floats, bytes) = (floats[n], bytes[n]);
        println!(
            "MiniLM's {what}: f32 {floats:.1} MB, int8 {bytes:.1} MB, ratio {:.3}",
            bytes / floats
        );
    }
    Ok(bytes[0] <= 0.4 * floats[0] && bytes[1] <= 0.4 * floats[1])
}

fn speed() -> Outcome<bool> {
    const TOKENS: usize = 50;
    let (dev, files) = (Cpu::default(), Repository::open(SMOLLM2)?);
    let prompt =
        files.tokenizer()?.encode("Once upon a time, in a small town by the sea,", true)?;
    let writer = || language::load(&dev, &files).map(|model| Writer::new(&dev, model));
    let writers = [writer()?, writer()?.int8()];
    // They take turns, and the first round, which packs the weights, is only one of three.
    let mut rates = [[0.0; 3]; 2];
    for round in 0..3 {
        for (writer, rates) in writers.iter().zip(&mut rates) {
            let start = Instant::now();
            writer
                .continuation(prompt.get_ids(), TOKENS, 0.0)?
                .try_for_each(|token| token.map(drop))?;
            rates[round] = TOKENS as f64 / start.elapsed().as_secs_f64();
        }
    }
    let [floats, bytes] = rates.map(|mut rates| *rates.select_nth_unstable_by(1, f64::total_cmp).1);
    println!("SmolLM2's tokens/s: f32 {floats:.1}, int8 {bytes:.1}, ratio {:.2}", bytes / floats);
    Ok(bytes >= 2.0 * floats)
}

fn perplexity() -> Outcome<bool> {
    let (dev, files) = (Cpu::default(), Repository::open(SMOLLM2)?);
    let text = files.tokenizer()?.encode(TEXT, true)?;
    let ids = text.get_ids().iter().take(WINDOWS * WINDOW).map(|&id| i64::from(id));
    let ids = dev.tensor_from_vec(ids.collect(), (WINDOWS, WINDOW))?;
    let measure = |int8| -> Outcome<f32> {
        let loss =
            compile_inference(language::load(&dev, &files)?, |model, ids: language::Ids<Cpu>| {
                let logits = language::logits(&**model, ids.clone().slice::<1>(..WINDOW - 1))?;
                Ok(cross_entropy(logits, ids.slice::<1>(1..)))
            });
        let loss = if int8 { loss.int8() } else { loss };
        let losses = (0..WINDOWS).map(|n| Ok(loss.run(ids.clone().slice::<0>(n..n + 1))?.item()));
        Ok((losses.sum::<Outcome<f32>>()? / WINDOWS as f32).exp())
    };
    let (floats, bytes, tokens) = (measure(false)?, measure(true)?, WINDOWS * WINDOW);
    println!(
        "SmolLM2's perplexity on {tokens} tokens: f32 {floats:.2}, int8 {bytes:.2}, ratio {:.4}",
        bytes / floats
    );
    Ok((bytes / floats - 1.0).abs() <= 0.02)
}
