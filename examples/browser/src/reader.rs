//! The network and its training. Nothing here knows that it runs in a browser.

use crate::digits::{self, Samples};
use crate::warp::Warp;
use shapegrad::prelude::*;
use shapegrad::rand::seq::IndexedRandom;

const SAMPLES_PER_STEP: usize = 24;
const STYLES_PER_STEP: usize = 8;

type Network = (
    (Conv2d<1, 16, 3, 1, 1>, ReLU),
    (Conv2d<16, 32, 3, 1, 1>, ReLU, MaxPool2d<2>),
    (Flatten, Linear<{ 32 * 4 * 4 }, 64>, ReLU, Linear<64, 10>),
);

type Images = Tensor<(usize, Const<1>, Const<8>, Const<8>)>;

pub struct Reader {
    dev: Cpu,
    network: Network,
    adam: Adam,
    schedule: Schedule,
    batches: Batches<Samples, usize>,
    test_set: Samples,
    styles: Vec<([f32; 64], i64)>,
}

impl Reader {
    pub fn new(seed: u64, steps: usize) -> Result<Self, Error> {
        let dev = Cpu::seeded(seed);
        let (train_set, test_set) = digits::load(&dev)?;
        let batches = Batches::new(train_set, SAMPLES_PER_STEP)?.shuffled(seed);
        let network: Network = dev.build();
        let adam = Adam::new(&network, AdamConfig::default());
        let schedule = Schedule::cosine(0.005, steps, 0.0);
        Ok(Self { dev, network, adam, schedule, batches, test_set, styles: Vec::new() })
    }

    /// Adds a way to write `digit` that the data lacks.
    pub fn add_style(&mut self, pixels: [f32; 64], digit: u8) {
        self.styles.push((pixels, digit.into()));
    }

    pub fn step(&mut self) -> Result<f32, Error> {
        // The batches pause with a `None` at the end of each epoch.
        let batch = self.batches.next().or_else(|| self.batches.next());
        let (pixels, labels) = batch.expect("an epoch has batches")?;

        let (mut pixels, mut labels) = (pixels.to_vec(), labels.to_vec());
        let mut rng = self.dev.generator().rng();
        for (style, digit) in self.styles.sample(&mut rng, STYLES_PER_STEP) {
            pixels.extend(style);
            labels.push(*digit);
        }

        // The data's writers were few, and a visitor's hand is another. So bend each image anew.
        let bend = |image: &[f32]| Warp::random(&mut rng).apply(image);
        let images = self.images(&Vec::from_iter(pixels.chunks(64).flat_map(bend)))?;
        let labels = self.dev.tensor_from_slice(&labels, (labels.len(),))?;

        let loss = cross_entropy(self.network.forward_mut(images.traced()), &labels);
        let value = loss.item();
        self.schedule.apply(&mut self.adam);
        self.adam.update(&mut self.network, &loss.backward())?;
        Ok(value)
    }

    pub fn accuracy(&self) -> Result<f32, Error> {
        let (pixels, labels) = &self.test_set;
        let guesses = self.network.forward(self.images(&pixels.to_vec())?).argmax::<1>();
        Ok(guesses.eq(labels).cast::<f32>().mean().item())
    }

    /// The probability of each digit.
    pub fn read(&self, pixels: &[f32; 64]) -> Result<[f32; 10], Error> {
        let scores = self.network.forward(self.images(pixels)?);
        Ok(scores.select::<0>(0).softmax::<0>().array())
    }

    fn images(&self, pixels: &[f32]) -> Result<Images, Error> {
        self.dev.tensor_from_slice(pixels, (pixels.len() / 64, Const, Const, Const))
    }
}
