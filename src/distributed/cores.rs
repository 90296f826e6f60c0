//! How the ranks on one host share its cores.

use super::transport::all_gather_text;
use mpi::topology::SimpleCommunicator;
use mpi::traits::Communicator;

/// Sizes rayon's global pool to this rank's share of the cores, unless the user has sized it.
///
/// A launcher may have bound each rank to cores of its own, several to one socket, or none at all.
/// So a rank divides the cores that it may use among those ranks of `host` that have the same.
pub(super) fn share(host: &SimpleCommunicator) {
    // Only Linux has this file. Elsewhere all ranks give the same answer, and so share all cores.
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let allowed = status.lines().find(|line| line.starts_with("Cpus_allowed_list")).unwrap_or("");
    let all = all_gather_text(host, allowed);
    let sharing = |ranks: &[String]| ranks.iter().filter(|cores| *cores == allowed).count();
    let (sharers, earlier) = (sharing(&all), sharing(&all[..host.rank() as usize]));
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let threads = (cores / sharers + usize::from(earlier < cores % sharers)).max(1);
    if std::env::var_os("RAYON_NUM_THREADS").is_none() {
        // This fails only if the pool has been made already, and then that one stands.
        drop(rayon::ThreadPoolBuilder::new().num_threads(threads).build_global());
    }
}
