//! A recorded step: the graph, and how each replay gets its inputs and live values.

use super::state::{assign, copy_of, uncapturable};
use crate::array::{Array, Place};
use crate::autodiff::Var;
use crate::backend::cuda::{Address, Gpu, Graph, Live};
use crate::element::{Generator, random::Key, watch_draws};
use crate::error::Result;
use crate::kernel::Coefficients;
use crate::module::{Params, Paths, entries, tensors_mut};

pub struct Plan {
    graph: Graph,
    /// Where the graph reads its inputs.
    inputs: Vec<Array>,
    /// The stream of each draw that the step makes, in order.
    streams: Vec<Generator>,
    /// For each of the graph's keys, the draw that it comes from. A recomputed one comes twice.
    draws: Vec<usize>,
}

/// Makes each tensor of `value` a new one, with a buffer of its own.
pub fn own_copies(value: &mut dyn Params) -> Result<Vec<Array>> {
    let copy = |var: &mut Var| {
        *var = Var::leaf(copy_of(var.array())?, false);
        Ok(var.array().clone())
    };
    tensors_mut(value)?.into_iter().map(copy).collect()
}

/// Writes `source` where `target` is, whoever else holds that.
fn overwrite(target: &Array, source: &Array) {
    Address::of(target).array().write(*target.layout(), source);
}

/// Where each tensor of `state` on the GPU at `place` is.
fn homes(state: &mut dyn Params, place: Place) -> Result<Vec<Option<Address>>> {
    let home = |var: &mut Var| (var.array().place() == place).then(|| Address::of(var.array()));
    Ok(tensors_mut(state)?.into_iter().map(home).collect())
}

/// The graph reads each tensor where it was at the start. So one that the step has replaced, such as
/// a running mean, is copied back there, as the graph's last work.
fn carry_over(state: &mut dyn Params, homes: &[Option<Address>], place: Place) -> Result<()> {
    let mut vars = tensors_mut(state)?;
    let differently = || uncapturable("it changes the state in another way on each call");
    if vars.len() != homes.len() {
        return Err(differently());
    }
    let mut moves = Vec::new();
    for (position, (var, home)) in vars.iter().zip(homes).enumerate() {
        let (Some(home), new) = (home, var.array()) else { continue };
        let old = home.array();
        if (new.place(), new.dims(), new.dtype()) != (place, old.dims(), old.dtype()) {
            return Err(differently());
        }
        if !home.holds(new) {
            // A value that lies in some tensor's home must get out before that is overwritten.
            let in_the_way = homes.iter().flatten().any(|home| home.overlaps(new));
            moves.push((position, old, if in_the_way { copy_of(new)? } else { new.clone() }));
        }
    }
    for (position, old, new) in moves {
        overwrite(&old, &new);
        assign(&mut vars, position, old);
    }
    Ok(())
}

impl Plan {
    /// Records `step` and launches it once. Each launch leaves its results in the tensors returned.
    pub fn record<S: Params, X: Params, Y: Params>(
        gpu: &'static Gpu,
        state: &mut S,
        mut inputs: X,
        step: impl FnOnce(&mut S, X) -> Result<Y>,
    ) -> Result<(Self, Y)> {
        let (slots, homes) = (own_copies(&mut inputs)?, homes(state, gpu.place())?);
        let (graph, (outputs, draws)) = Graph::record(gpu, || {
            let (outputs, draws) = watch_draws(|| step(state, inputs));
            let mut outputs = outputs?;
            own_copies(&mut outputs)?;
            carry_over(state, &homes, gpu.place())?;
            Ok((outputs, draws))
        })?;
        graph.launch()?;
        Ok((Self::new(graph, slots, draws)?, outputs))
    }

    fn new(mut graph: Graph, inputs: Vec<Array>, made: Vec<(Generator, Key)>) -> Result<Self> {
        let mut used = vec![false; made.len()];
        let mut draws = Vec::new();
        for live in graph.live() {
            let Live::Key(key) = *live else { continue };
            // Two streams with one seed give the same keys, so an unused draw comes first.
            let matches = (0..made.len()).filter(|&n| made[n].1 == key);
            let draw = matches.min_by_key(|&n| used[n]);
            let draw =
                draw.ok_or_else(|| uncapturable("it uses a random draw from before it began"))?;
            used[draw] = true;
            draws.push(draw);
        }
        if used.contains(&false) {
            return Err(uncapturable("it draws random numbers on the host, or forks a device"));
        }
        Ok(Self {
            graph,
            inputs,
            streams: made.into_iter().map(|(stream, _)| stream).collect(),
            draws,
        })
    }

    /// Launches the graph on `inputs`, with the `coefficients` of each tensor that it updates.
    pub fn replay(
        &mut self,
        inputs: &dyn Params,
        coefficients: Vec<Coefficients<f64>>,
    ) -> Result<()> {
        let (recorded, given) = (self.graph.live().len() - self.draws.len(), coefficients.len());
        if recorded != given {
            return Err(uncapturable(&format!(
                "it updates {recorded} tensors, but one update of its optimizer has {given}"
            )));
        }
        let keys: Vec<Key> = self.streams.iter().map(Generator::draw).collect();
        let mut keys = self.draws.iter().map(|&draw| Live::Key(keys[draw]));
        let mut coefficients = coefficients.into_iter().map(Live::Coefficients);
        for live in self.graph.live() {
            let next = if matches!(live, Live::Key(_)) { keys.next() } else { coefficients.next() };
            *live = next.expect("they were counted");
        }
        let inputs = entries(inputs, Paths::Unnamed);
        for (slot, var) in self.inputs.iter().zip(inputs.iter().filter_map(|entry| entry.tensor()))
        {
            overwrite(slot, var.array());
        }
        self.graph.launch()
    }
}
