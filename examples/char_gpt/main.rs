//! Trains a small GPT to predict the next character of a text, and then lets it write.

#[path = "../common/device.rs"]
mod device;
mod model;

use device::Hardware;
use model::{CONTEXT, Gpt, Ids, Past};
use shapegrad::prelude::*;
use std::path::{Path, PathBuf};
use std::{collections::BTreeSet, fs};

/// Train a small GPT on the characters of a text, and sample from it.
#[derive(argh::FromArgs)]
struct Args {
    /// a UTF-8 text file (default: a short bundled story)
    #[argh(positional)]
    file: Option<PathBuf>,
    /// the seed of the weights, the batches and the sample (default 0)
    #[argh(option, default = "0")]
    seed: u64,
    /// how many batches to train on (default 600)
    #[argh(option, default = "600")]
    steps: usize,
    /// how many characters to sample (default 400)
    #[argh(option, default = "400")]
    length: usize,
    /// how adventurous the sample is; 0 always takes the likeliest character (default 0.6)
    #[argh(option, default = "0.6")]
    temperature: f64,
    /// cpu or cuda (default cpu)
    #[argh(option, default = "Hardware::Cpu")]
    device: Hardware,
}

const BATCH: usize = 16;

/// A text as positions in the list of its distinct characters.
struct Corpus {
    alphabet: Vec<char>,
    ids: Vec<i64>,
}

impl Corpus {
    fn new(text: &str) -> Result<Self, Error> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let alphabet = Vec::from_iter(BTreeSet::from_iter(text.chars()));
        let id = |character| alphabet.partition_point(|&other| other < character) as i64;
        let ids: Vec<i64> = text.chars().map(id).collect();
        match ids.len() {
            count @ 0..2 => Err(format!("the text needs 2 or more characters, not {count}").into()),
            _ => Ok(Self { alphabet, ids }),
        }
    }

    /// Random stretches of the text, and the same stretches one character on.
    fn batch<D: Device>(&self, dev: &D) -> Result<(Ids<D>, Ids<D>), Error> {
        let length = CONTEXT.min(self.ids.len() - 1);
        let anywhere = Distribution::Uniform { low: 0.0, high: (self.ids.len() - length) as f64 };
        let starts = dev.sample::<Rank1<BATCH>, i64>(anywhere).array();
        let stretches = starts.map(|start| &self.ids[start as usize..][..=length]).concat();
        let stretches = dev.tensor_from_vec(stretches, (BATCH, length + 1))?;
        Ok((stretches.clone().slice::<1>(..length), stretches.slice::<1>(1..)))
    }
}

fn read(path: &Path) -> Result<String, Error> {
    let bytes = fs::read(path).map_err(|why| format!("{}: {why}", path.display()))?;
    // UTF-16 with no byte-order mark may pass for UTF-8, with a NUL beside each letter.
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let cure = "save it as UTF-8, or convert it with `iconv -f ENCODING -t UTF-8`";
    text.ok_or_else(|| {
        format!("{}: this is not UTF-8 text, or has NULs; {cure}", path.display()).into()
    })
}

fn train<D: Device>(
    dev: &D,
    corpus: &Corpus,
    steps: usize,
    monitor: &mut Monitor,
) -> Result<Gpt<D>, Error> {
    let mut gpt = Gpt::new(dev, corpus.alphabet.len())?;
    monitor.println(format!("{} characters, {} parameters", corpus.ids.len(), gpt.num_params()));
    let mut adam = AdamW::new(&gpt, AdamWConfig::default());
    let mut schedule = Schedule::one_cycle(5e-3, steps.max(1));

    for step in 1..=steps {
        let (ids, next) = corpus.batch(dev)?;
        let loss = cross_entropy(gpt.training(|gpt| gpt.predict(ids.traced(), None))?, next);
        monitor.step([("loss", loss.item())])?;
        if step == 1 || step % 100 == 0 || step == steps {
            monitor.println(format!("step {step}: loss {:.3}", loss.item()));
        }
        let mut gradients = loss.backward();
        gradients.clip_norm(&gpt, 1.0);
        schedule.apply(&mut adam);
        adam.update(&mut gpt, &gradients)?;
    }
    Ok(gpt)
}

/// Continues the text's first character. The cache lets each step read only the newest one.
fn sample<D: Device>(dev: &D, gpt: &Gpt<D>, corpus: &Corpus, args: &Args) -> Result<String, Error> {
    let (mut ids, mut past) = (vec![corpus.ids[0]], Past::default());
    for _ in 0..args.length {
        let mut unread = 1;
        if past[0].len() == CONTEXT {
            // The positions have run out, so start again from the latest half of them.
            (past, unread) = (Past::default(), CONTEXT / 2);
        }
        let input = dev.tensor_from_slice(&ids[ids.len() - unread..], (1, unread))?;
        let logits = gpt.predict(input, Some(&mut past))?.select::<1>(unread - 1).select::<0>(0);
        ids.push(logits.sample_logits::<0>(args.temperature).item());
    }
    Ok(ids.into_iter().map(|id| corpus.alphabet[id as usize]).collect())
}

fn run<D: Device>(dev: D, args: &Args) -> Result<(), Error> {
    if !(0.0..f64::INFINITY).contains(&args.temperature) {
        return Err(format!("the temperature must be 0 or more, not {}", args.temperature).into());
    }
    let text = match &args.file {
        Some(path) => read(path)?,
        None => include_str!("text.txt").into(),
    };
    let corpus = Corpus::new(&text)?;
    let mut monitor = Monitor::new(args.steps);
    let gpt = train(&dev, &corpus, args.steps, &mut monitor)?;
    monitor.println(format!("\n{}", sample(&dev, &gpt, &corpus, args)?));
    monitor.finish()
}

fn main() -> Result<(), Error> {
    let args: Args = argh::from_env();
    match args.device {
        Hardware::Cpu => run(Cpu::seeded(args.seed), &args),
        #[cfg(feature = "cuda")]
        Hardware::Cuda => run(Cuda::seeded(0, args.seed)?, &args),
    }
}
