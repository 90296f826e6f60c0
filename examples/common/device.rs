//! The `--device` option.

use std::str::FromStr;

/// Where to train. Match on it once, and call a function that is generic over `D: Device`.
#[derive(Clone, Copy)]
pub enum Hardware {
    Cpu,
    #[cfg(feature = "cuda")]
    Cuda,
}

impl FromStr for Hardware {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "cpu" => Ok(Self::Cpu),
            #[cfg(feature = "cuda")]
            "cuda" => Ok(Self::Cuda),
            #[cfg(not(feature = "cuda"))]
            "cuda" => Err("build with `--features cuda` to use a GPU"),
            _ => Err("expected `cpu` or `cuda`"),
        }
    }
}
