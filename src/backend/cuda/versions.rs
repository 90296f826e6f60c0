//! Checks that each of NVIDIA's libraries is there, in a version that works with the driver.
//!
//! cudarc opens the first file that it finds by a library's name, and panics if there is none. So
//! one of these comes before any other call to a library.

use super::library::{Status, obtain};
use crate::error::{Error, Result};
use cudarc::{cublas, cublaslt, cudnn, driver, nccl, nvrtc};

/// The major versions of CUDA in which our calls are known to be the same.
const OLDEST_CUDA: usize = 12;
const NEWEST_CUDA: usize = 13;

struct Library {
    name: &'static str,
    file: &'static str,
    is_present: unsafe fn() -> bool,
    /// What to install.
    remedy: String,
}

impl Library {
    fn require(&self) -> Result<()> {
        let Self { name, file, is_present, remedy } = self;
        // SAFETY: it only tries to open one of NVIDIA's libraries.
        match unsafe { is_present() } {
            true => Ok(()),
            false => Err(Error::Device(format!(
                "{name} ({file}) was not found. Install {remedy}, and put its folder on the library \
                 path (LD_LIBRARY_PATH on Linux)"
            ))),
        }
    }

    fn unfit(&self, fault: String) -> Error {
        let Self { name, file, remedy, .. } = self;
        Error::Device(format!(
            "the {name} that was found {fault}. Install {remedy}. A file named {file} is opened \
             before any whose name has a version, so put a link of that name to the right one first \
             on the library path"
        ))
    }

    /// A driver runs the libraries of its own major version of CUDA, and older ones.
    fn require_cuda(&self, major: usize) -> Result<()> {
        let newest = newest_cuda()?;
        if (OLDEST_CUDA..=newest).contains(&major) {
            return Ok(());
        }
        let older = if newest > OLDEST_CUDA { format!("{OLDEST_CUDA} or ") } else { String::new() };
        Err(self.unfit(format!("is for CUDA {major}, but this driver needs {older}{newest}")))
    }
}

/// The newest major version of CUDA that both we and the driver can use. An old driver is an error.
pub fn newest_cuda() -> Result<usize> {
    let remedy = "NVIDIA's driver, version 525 or later";
    let is_present = driver::sys::is_culib_present;
    Library { name: "The NVIDIA driver", file: "libcuda.so.1", is_present, remedy: remedy.into() }
        .require()?;
    // SAFETY: the library is there, and the call writes one `int`.
    let version =
        unsafe { obtain("tell its version", |out| driver::sys::cuDriverGetVersion(out)) }?;
    let major = version as usize / 1000;
    if major < OLDEST_CUDA {
        let minor = version % 1000 / 10;
        return Err(Error::Device(format!(
            "the driver has CUDA {major}.{minor}, but {OLDEST_CUDA} or later is needed. Install \
             {remedy}"
        )));
    }
    Ok(major.min(NEWEST_CUDA))
}

/// For a part of the toolkit. The names of its wheels lost their suffix with CUDA 13.
fn toolkit_or(wheel: &str) -> Result<String> {
    let cuda = newest_cuda()?;
    let suffix = if cuda == 12 { "-cu12" } else { "" };
    Ok(format!("the latest CUDA {cuda} toolkit, or PyPI's {wheel}{suffix}"))
}

/// It must also know the GPU's `architecture`: 90 for compute capability 9.0.
pub fn require_nvrtc(architecture: i32) -> Result<()> {
    let library = Library {
        name: "NVRTC",
        file: "libnvrtc.so",
        is_present: nvrtc::sys::is_culib_present,
        remedy: toolkit_or("nvidia-cuda-nvrtc")?,
    };
    library.require()?;
    let action = "tell NVRTC's version";
    let mut minor = 0;
    // SAFETY: the library is there, and the list has the length that it asked for.
    let (major, known) = unsafe {
        let major = obtain(action, |out| nvrtc::sys::nvrtcVersion(out, &mut minor))?;
        library.require_cuda(major as usize)?;
        let count = obtain(action, |out| nvrtc::sys::nvrtcGetNumSupportedArchs(out))?;
        let mut known = vec![0; count as usize];
        nvrtc::sys::nvrtcGetSupportedArchs(known.as_mut_ptr()).check(action)?;
        (major, known)
    };
    match known.contains(&architecture) {
        true => Ok(()),
        false => Err(library.unfit(format!(
            "is version {major}.{minor}, which cannot compile for this GPU (sm_{architecture})"
        ))),
    }
}

pub fn require_cublaslt() -> Result<()> {
    let library = Library {
        name: "cuBLASLt",
        file: "libcublasLt.so",
        is_present: cublaslt::sys::is_culib_present,
        remedy: toolkit_or("nvidia-cublas")?,
    };
    library.require()?;
    // SAFETY: the library is there.
    library.require_cuda(unsafe { cublaslt::sys::cublasLtGetVersion() } / 10_000)
}

pub fn require_cublas() -> Result<()> {
    let library = Library {
        name: "cuBLAS",
        file: "libcublas.so",
        is_present: cublas::sys::is_culib_present,
        remedy: toolkit_or("nvidia-cublas")?,
    };
    library.require()?;
    let property = cublas::sys::libraryPropertyType::MAJOR_VERSION;
    // SAFETY: the library is there, and the call writes one `int`.
    let major = unsafe {
        obtain("tell cuBLAS's version", |out| cublas::sys::cublasGetProperty(property, out))
    }?;
    library.require_cuda(major as usize)
}

/// Only version 9 will do, because 8 numbers its statuses differently.
pub fn require_cudnn() -> Result<()> {
    let cuda = newest_cuda()?;
    let library = Library {
        name: "cuDNN",
        file: "libcudnn.so",
        is_present: cudnn::sys::is_culib_present,
        remedy: format!("cuDNN 9 for CUDA {cuda}, such as PyPI's nvidia-cudnn-cu{cuda}"),
    };
    library.require()?;
    // SAFETY: the library is there.
    let (version, runtime) =
        unsafe { (cudnn::sys::cudnnGetVersion(), cudnn::sys::cudnnGetCudartVersion()) };
    // 8.9.7 is 8907, and 9.1.0 is 90100.
    match if version < 10_000 { version / 1000 } else { version / 10_000 } {
        9 => library.require_cuda(runtime / 1000),
        major => Err(library.unfit(format!("is version {major}, not 9"))),
    }
}

pub fn require_nccl() -> Result<()> {
    let library = Library {
        name: "NCCL",
        file: "libnccl.so",
        is_present: nccl::sys::is_culib_present,
        remedy: "NCCL 2 with the link libnccl.so (Debian and Ubuntu: libnccl-dev)".into(),
    };
    library.require()?;
    // SAFETY: the library is there, and the call writes one `int`.
    let version = unsafe { obtain("tell NCCL's version", |out| nccl::sys::ncclGetVersion(out)) }?;
    // 2.8.4 is 2804, and 2.9.0 is 20900.
    match if version < 10_000 { version / 1000 } else { version / 10_000 } {
        2 => Ok(()),
        major => Err(library.unfit(format!("is version {major}, not 2"))),
    }
}
