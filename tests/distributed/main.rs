//! Jobs of several processes on this machine. They need Open MPI:
//! `cargo test --features mpi --test distributed`.
#![cfg(feature = "mpi")]

mod collectives;
#[path = "../common/mod.rs"]
mod common;
mod failures;
mod launch;
mod network;
mod training;
