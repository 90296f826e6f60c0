//! Data-parallel training: every rank holds the same model, and makes the same update.

use super::ProcessGroup;
use super::collectives::{Term, total_samples};
use super::group::Remarks;
use super::transport::Transport;
use crate::array::{Array, Place};
use crate::autodiff::{Gradients, Var};
use crate::element::{Generator, random::Key};
use crate::error::{Error, Result};
use crate::kernel::{Binary, Operand, Reduction};
use crate::module::{Kind, Params, Paths, Slot, entries_mut, trainables};
use crate::shape::{Dims, Layout};
use crate::tensor::Device;
use std::collections::HashMap;

/// Gradients travel together until they have this many elements: enough to hide a message's
/// latency, and little beside a large model.
const BUCKET: usize = 1 << 22;

impl ProcessGroup {
    /// Gives every rank the `state` of rank 0: weights, buffers, and whatever else is saved with
    /// them, such as an optimizer's moments and the position in the data. Call it before training,
    /// and after rank 0 has loaded a checkpoint.
    ///
    /// Streams of random numbers are the exception: that of `device`, and any in `state`. Each rank
    /// gets its own, derived from rank 0's, so dropout differs by rank and still resumes exactly.
    ///
    /// If the ranks' models differ, all get an error that names the tensor, and nothing changes.
    pub fn synchronize(
        &self,
        device: &impl Device,
        state: &mut (impl Params + ?Sized),
    ) -> Result<(), Error> {
        self.synchronize_erased(device.generator().clone(), &mut { state })
    }

    fn synchronize_erased(&self, mut stream: Generator, state: &mut dyn Params) -> Result<()> {
        // Ties are one tensor, but a clone that has gone stale is another.
        let tensor = |var: &Var| (var.id(), var.version());
        let mut entries = entries_mut(&mut stream, Paths::Named)?;
        entries.extend(entries_mut(state, Paths::Named)?);
        let (mut first_paths, mut names, mut arrays) = (HashMap::new(), Vec::new(), Vec::new());
        for entry in &entries {
            let (first, array) = match &entry.slot {
                Slot::Tensor(var) => {
                    (*first_paths.entry(tensor(var)).or_insert(&entry.path), var.array().clone())
                }
                Slot::State(state) => (&entry.path, state.pack()?),
            };
            let tie = if *first == entry.path { String::new() } else { format!(" = {first}") };
            names.push(format!("{}{tie}", entry.path));
            arrays.push(array);
        }
        let terms: Vec<_> = (names.iter().zip(&arrays).zip(&entries))
            .map(|((name, array), entry)| Term { name, array, kind: entry.kind })
            .collect();
        self.agree("synchronize", &terms, Remarks::default())?;

        let rank = self.rank() as u64;
        self.transfer(|transport| {
            let mut written = HashMap::<_, &Var>::new();
            for (entry, own) in entries.iter_mut().zip(arrays) {
                let received = transport.broadcast(&own, 0)?;
                match &mut entry.slot {
                    _ if rank == 0 => {}
                    Slot::Tensor(var) => {
                        let key = tensor(var);
                        match written.get(&key) {
                            Some(tied) => var.follow(tied),
                            None => *var.array_mut() = received,
                        }
                        written.insert(key, var);
                    }
                    Slot::State(state) => {
                        state.unpack(&received)?;
                        if let Some(generator) = state.generator() {
                            let [seed, draws] = generator.state();
                            generator.restore([Key(seed).word(rank), draws]);
                        }
                    }
                }
            }
            Ok(())
        });
        Ok(())
    }

    /// Replaces the gradients of `model` with their mean over the ranks, each weighted by its
    /// `samples`. For a loss that is a mean over those, this is the gradient of the combined batch.
    ///
    /// A rank with no samples adds nothing, and nor does one that has no gradient for some tensor.
    /// A tensor with no gradient on any rank is left without. Half types are averaged in `f32`.
    pub fn average_gradients(
        &self,
        gradients: &mut Gradients,
        model: &(impl Params + ?Sized),
        samples: usize,
    ) -> Result<(), Error> {
        self.average_erased(gradients, &model, samples)
    }

    fn average_erased(
        &self,
        gradients: &mut Gradients,
        model: &dyn Params,
        samples: usize,
    ) -> Result<()> {
        let (paths, mut vars): (Vec<_>, Vec<_>) = trainables(model, Paths::Named).unzip();
        let terms: Vec<_> = (paths.iter().zip(&vars))
            .map(|(name, var)| Term { name, array: var.array(), kind: Kind::Trainable })
            .collect();
        let has: Vec<_> = vars.iter().map(|var| gradients.arrays.contains_key(&var.id())).collect();
        let remarks = [samples as u64, has.contains(&false).into()];
        let all = self.agree("average_gradients", &terms, remarks)?;
        let share = samples as f64 / total_samples("average_gradients", &all)?;
        if self.size() == 1 {
            return Ok(());
        }
        self.transfer(|transport| {
            if all.iter().any(|[_, lacks_some]| *lacks_some != 0) {
                let own = Array::from_slice(Place::Cpu, &[has.len()], &has)?;
                let mut any = transport.all_reduce(own, Reduction::Max)?.to_vec()?.into_iter();
                vars.retain(|_| any.next() == Some(true));
            }
            buckets(&vars).try_for_each(|bucket| average(transport, gradients, bucket, share))
        });
        Ok(())
    }
}

/// Runs of tensors that have one device and working type, and fit a bucket or stand alone.
fn buckets<'a>(mut vars: &'a [&'a Var]) -> impl Iterator<Item = &'a [&'a Var]> {
    let kind = |var: &Var| (var.array().place(), var.dtype().working());
    std::iter::from_fn(move || {
        let (first, rest) = vars.split_first()?;
        let mut count = first.dims().count();
        let joins = |var: &&&Var| {
            count += var.dims().count();
            count <= BUCKET && kind(var) == kind(first)
        };
        vars.split_off(..1 + rest.iter().take_while(joins).count())
    })
}

/// Sums `share` times the gradients of `vars` over the ranks. They are copied once, into a flat
/// array, and come back as views of the sum.
fn average(
    transport: &Transport,
    gradients: &mut Gradients,
    vars: &[&Var],
    share: f64,
) -> Result<()> {
    let mut end = 0;
    let region = |var: &&Var| {
        let offset = end;
        end += var.dims().count();
        Layout { offset, ..Layout::contiguous(*var.dims()) }
    };
    let regions: Vec<_> = vars.iter().map(region).collect();
    let (place, dtype) = (vars[0].array().place(), vars[0].dtype().working());
    let mut flat = Array::empty(place, Layout::contiguous(Dims::new(&[end])), dtype)?;
    for (var, region) in vars.iter().zip(&regions) {
        // The gradient of an empty batch may be NaN, which a share of 0 would not clear.
        let own = gradients.arrays.remove(&var.id()).filter(|_| share > 0.0);
        flat.write(*region, own.map_or(0.into(), Operand::Owned));
    }
    let sum = transport.all_reduce(flat.binary(Binary::Mul, share), Reduction::Sum)?;
    let views = regions.into_iter().map(|region| sum.clone().view(region));
    gradients.arrays.extend(vars.iter().map(|var| var.id()).zip(views));
    Ok(())
}
