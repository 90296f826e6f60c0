//! Writes the trait impls that are too many to keep by hand. `src/shape` includes them.

mod ranks;
mod sizes;

use std::{env, fs, io, path::PathBuf};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build");
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(folder.join("sizes.rs"), sizes::impls())?;
    fs::write(folder.join("ranks.rs"), ranks::impls())
}
