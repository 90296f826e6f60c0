//! Collectives on arrays, by the engine that suits their device. The ranks have agreed on them.

use crate::array::{Array, Place};
use crate::element::{Number, Working};
use crate::error::Result;
use crate::kernel::Reduction;
use crate::shape::Layout;
use mpi::collective::SystemOperation;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Equivalence, Root};
#[cfg(feature = "cuda")]
use {crate::backend::cuda::Communicator as Nccl, crate::error::Error, std::cell::OnceCell};

/// The most elements in one call, since MPI counts them in a C `int`.
pub(super) const MAX_COUNT: usize = i32::MAX as usize;

pub(super) struct Transport {
    pub world: SimpleCommunicator,
    /// Made by the first collective on a GPU, for that GPU.
    #[cfg(feature = "cuda")]
    nccl: OnceCell<(Place, Nccl)>,
}

impl Transport {
    pub fn new(world: SimpleCommunicator) -> Self {
        Self {
            world,
            #[cfg(feature = "cuda")]
            nccl: OnceCell::new(),
        }
    }

    #[cfg(feature = "cuda")]
    fn nccl(&self, place: Place) -> Result<&Nccl> {
        let (rank, size) = (self.world.rank() as usize, self.world.size() as usize);
        if self.nccl.get().is_none() {
            let mut id = if rank == 0 { Nccl::unique_id()? } else { [0; 128] };
            self.world.process_at_rank(0).broadcast_into(&mut id[..]);
            let made = Nccl::new(place, id, rank, size)?;
            self.nccl.get_or_init(|| (place, made));
        }
        let found = self.nccl.get().filter(|(own, _)| *own == place).map(|(_, nccl)| nccl);
        found
            .ok_or_else(|| Error::Device(format!("a rank uses one GPU, and {place:?} is a second")))
    }

    /// The elementwise reduction of every rank's `x`: in `f32` for a half type, and in `i64` for
    /// integers.
    pub fn all_reduce(&self, x: Array, reduction: Reduction) -> Result<Array> {
        let dtype = x.dtype().working();
        let x = x.contiguous_as(dtype);
        #[cfg(feature = "cuda")]
        if x.place() != Place::Cpu {
            return self.nccl(x.place())?.all_reduce(&x, reduction);
        }
        let mut total = Array::empty(Place::Cpu, Layout::contiguous(*x.dims()), dtype)?;
        match dtype.working_type() {
            Working::F64 => self.reduce_as::<f64>(&x, &mut total, reduction),
            Working::F32 => self.reduce_as::<f32>(&x, &mut total, reduction),
            Working::I64 => self.reduce_as::<i64>(&x, &mut total, reduction),
        }
        Ok(total)
    }

    fn reduce_as<T: Number + Equivalence>(&self, x: &Array, total: &mut Array, how: Reduction) {
        let op = match how {
            Reduction::Sum => SystemOperation::sum(),
            Reduction::Max => SystemOperation::max(),
            Reduction::Min => SystemOperation::min(),
        };
        let pieces = x.elements::<T>().chunks(MAX_COUNT);
        for (own, total) in pieces.zip(total.elements_mut::<T>().chunks_mut(MAX_COUNT)) {
            self.world.all_reduce_into(own, total, op);
        }
    }

    /// The `x` of `root`.
    pub fn broadcast(&self, x: &Array, root: usize) -> Result<Array> {
        #[cfg(feature = "cuda")]
        if x.place() != Place::Cpu {
            return self.nccl(x.place())?.broadcast(x, root);
        }
        let sender = self.world.process_at_rank(root as i32);
        Array::upload(Place::Cpu, *x.dims(), x.dtype(), &mut |bytes| {
            if self.world.rank() == sender.rank() {
                x.read_bytes(&mut |own| {
                    bytes.copy_from_slice(own);
                    Ok(())
                })?;
            }
            bytes.chunks_mut(MAX_COUNT).for_each(|piece| sender.broadcast_into(piece));
            Ok(())
        })
    }

    /// Each rank's `x`, of rank 1, as the rows of a matrix of at most `MAX_COUNT` bytes.
    pub fn all_gather(&self, x: &Array) -> Result<Array> {
        #[cfg(feature = "cuda")]
        if x.place() != Place::Cpu {
            return self.nccl(x.place())?.all_gather(x);
        }
        let dims = x.dims().inserted(0, self.world.size() as usize);
        Array::upload(Place::Cpu, dims, x.dtype(), &mut |all| {
            x.read_bytes(&mut |own| {
                self.world.all_gather_into(own, &mut *all);
                Ok(())
            })
        })
    }
}

/// Each rank's `text`.
pub(super) fn all_gather_text(ranks: &SimpleCommunicator, text: &str) -> Vec<String> {
    let mut lengths = vec![0; ranks.size() as usize];
    ranks.all_gather_into(&text.len(), &mut lengths[..]);
    let width = lengths.iter().fold(1, |width, &length| width.max(length));
    let (mut own, mut all) = (text.as_bytes().to_vec(), vec![0u8; width * lengths.len()]);
    own.resize(width, 0);
    ranks.all_gather_into(&own[..], &mut all[..]);
    let text = |(bytes, length): (&[u8], usize)| String::from_utf8_lossy(&bytes[..length]).into();
    all.chunks(width).zip(lengths).map(text).collect()
}
