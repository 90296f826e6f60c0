//! A row under `vmap`, and under a loop over the samples.

use super::layout::Layout;
use super::table::{Row, leaves};
use crate::common::compare;
use crate::erased::{Any, Dyn1, Dyn2, Traced};
use shapegrad::prelude::*;
use std::ops::Range;

pub const SAMPLES: usize = 4;

type Samples = Vec<Traced<Dyn1>>;
type Batches = Vec<Traced<Dyn2>>;
type Map = fn(Batches, &dyn Fn(Samples) -> Samples) -> Batches;

fn looped(batches: Batches, f: &dyn Fn(Samples) -> Samples) -> Batches {
    let sample = |n| f(batches.iter().map(|batch| batch.clone().select::<0>(n)).collect());
    let results: Vec<Samples> = (0..SAMPLES).map(sample).collect();
    let batch = |n: usize| results.iter().map(|y| &y[n]).collect::<Vec<_>>().stack::<0>();
    (0..results[0].len()).map(batch).collect()
}

fn mapped(batches: Batches, f: &dyn Fn(Samples) -> Samples) -> Batches {
    vmap(batches, f)
}

fn nested(batches: Batches, f: &dyn Fn(Samples) -> Samples) -> Batches {
    let pairs = batches.into_iter().map(|x| {
        let shape = (SAMPLES / 2, 2usize, x.dims()[1]);
        x.reshape_shaped(shape)
    });
    let results = vmap(pairs.collect::<Vec<_>>(), |pair| vmap(pair, f));
    results.iter().map(|y| y.clone().reshape_shaped((SAMPLES, y.dims()[2]))).collect()
}

pub struct Mapping<'a> {
    pub inputs: &'a [Any],
    pub layout: Layout,
    /// The inputs that `batches` take the place of. The others are captured.
    pub own: Range<usize>,
    pub batches: Batches,
    /// A number for each element of a sample's output.
    pub weights: &'a Any,
}

impl Mapping<'_> {
    /// If `fully`, it checks second derivatives too, and `vmap` inside `vmap`.
    pub fn check(&self, row: &Row, fully: bool, tolerance: f64) -> Result<(), Error> {
        let expected = self.results(row, looped, fully);
        let maps: [(&str, Map); 2] = [("vmap", mapped), ("nested vmap", nested)];
        for (name, map) in maps.into_iter().take(1 + usize::from(fully)) {
            for ((what, found), (_, expected)) in
                self.results(row, map, fully).iter().zip(&expected)
            {
                compare(found, expected, tolerance)
                    .map_err(|fault| format!("{name} of inputs {:?}, {what}: {fault}", self.own))?;
            }
        }
        Ok(())
    }

    /// The output of one sample, and then the gradients of its inputs.
    fn sample(&self, row: &Row, samples: Samples) -> Samples {
        let mut inputs = self.inputs.to_vec();
        for (input, sample) in inputs[self.own.clone()].iter_mut().zip(samples) {
            input.values = sample.reshape_shaped(input.values.shape());
        }
        let output = (row.function)(&inputs, self.layout);
        let gradients = output.dot(self.weights).backward();
        let slope = |x: Traced<_>| gradients.try_get(&x).unwrap_or_else(|| x.zeros_like()).traced();
        let slopes = leaves(&inputs).into_iter().map(slope);
        [output.values].into_iter().chain(slopes).map(Tensor::flatten::<0>).collect()
    }

    fn results(&self, row: &Row, map: Map, twice: bool) -> Vec<(String, Vec<f64>)> {
        let outputs = map(self.batches.clone(), &|samples| self.sample(row, samples));
        let mut results = vec![("the output".into(), outputs[0].to_vec())];
        let inside = outputs[1..].iter().enumerate();
        results.extend(inside.map(|(n, y)| (format!("each sample's gradient {n}"), y.to_vec())));

        let mut differentiate = |order: &str, loss: Traced<()>| {
            let gradients = loss.backward();
            let own = self
                .batches
                .iter()
                .map(|x| gradients.try_get(x).unwrap_or(x.zeros_like()).to_vec());
            let captured = self
                .inputs
                .iter()
                .map(|x| gradients.try_get(&x.values).unwrap_or(x.values.zeros_like()).to_vec());
            let parameters = row.layer.iter().map(|layer| layer.slopes(&gradients));
            let all = own.chain(captured).chain(parameters).enumerate();
            results.extend(all.map(|(n, slopes)| (format!("{order} derivative {n}"), slopes)));
        };
        let loss = (&outputs[0] + self.weights.values.detach().flatten::<0>()).square().sum();
        differentiate("first", loss.clone());
        if twice {
            let (own, captured) = loss.grad((self.batches.clone(), leaves(self.inputs)));
            let squares = own.into_iter().map(|slope| slope.square().sum());
            let squares = squares.chain(captured.into_iter().map(|slope| slope.square().sum()));
            differentiate("second", squares.fold(loss, |sum, square| sum + square));
        }
        results
    }
}
