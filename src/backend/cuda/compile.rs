//! Turns a module's source into machine code with NVRTC, through a cache on disk.

use super::library::{Handle, Owned, Status, obtain};
use super::source::Module;
use crate::error::{Error, Result};
use cudarc::driver::sys as driver;
use cudarc::nvrtc::sys::{self, nvrtcResult};
use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fs, ptr::null};

impl Status for nvrtcResult {
    const SUCCESS: Self = Self::NVRTC_SUCCESS;
}

/// A module, and the name of a kernel in it.
pub type Kernel = (Module, &'static CStr);

/// The kernels that one GPU has loaded.
#[derive(Default)]
pub struct Functions {
    modules: HashMap<Module, Handle<driver::CUmod_st>>,
    kernels: HashMap<Kernel, Handle<driver::CUfunc_st>>,
}

impl Functions {
    /// The GPU's context must be current.
    pub fn get(&mut self, kernel: Kernel, architecture: i32) -> Result<driver::CUfunction> {
        if let Some(function) = self.kernels.get(&kernel) {
            return Ok(function.0);
        }
        let (module, name) = kernel;
        let loaded = match self.modules.get(&module) {
            Some(loaded) => loaded.0,
            None => {
                let code = cached(cache_folder().as_deref(), &module.source(), architecture)?;
                let load = |out| {
                    // SAFETY: the code is what NVRTC made.
                    unsafe { driver::cuModuleLoadData(out, code.as_ptr().cast()) }
                };
                // SAFETY: the call writes the handle.
                let loaded = unsafe { obtain("load a kernel", load) }?;
                self.modules.entry(module).or_insert(Handle(loaded)).0
            }
        };
        // SAFETY: modules are never unloaded, and the call writes the handle.
        let function = unsafe {
            obtain("find a kernel", |out| driver::cuModuleGetFunction(out, loaded, name.as_ptr()))
        }?;
        Ok(self.kernels.entry(kernel).or_insert(Handle(function)).0)
    }
}

fn cache_folder() -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    variable("SHAPEGRAD_CACHE").or_else(|| {
        let caches = variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        Some(caches?.join("shapegrad"))
    })
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// A file is the code and its checksum, so one that is damaged or half written is only a miss.
pub fn cached(folder: Option<&Path>, source: &str, architecture: i32) -> Result<Vec<u8>> {
    let Some(folder) = folder else { return compile(source, architecture) };
    let mut major = 0;
    let mut minor = 0;
    // SAFETY: the call writes two `int`s.
    unsafe { sys::nvrtcVersion(&mut major, &mut minor) }.check("tell NVRTC's version")?;
    let key = hash((source, OPTIONS));
    let path = folder.join(format!("nvrtc{major}.{minor}-sm{architecture}-{key:016x}"));
    if let Ok(file) = fs::read(&path)
        && let Some((code, checksum)) = file.split_last_chunk()
        && hash(code).to_le_bytes() == *checksum
    {
        return Ok(code.to_vec());
    }
    let code = compile(source, architecture)?;
    let file = [&code[..], &hash(&code[..]).to_le_bytes()].concat();
    // A cache that cannot be written costs only time.
    _ = fs::create_dir_all(folder).and_then(|()| fs::write(path, file));
    Ok(code)
}

const OPTIONS: [&CStr; 2] = [c"--std=c++17", c"--device-as-default-execution-space"];

pub fn compile(source: &str, architecture: i32) -> Result<Vec<u8>> {
    let text = |text: &str| CString::new(text).expect("it has no NUL");
    let source = text(source);
    let target = text(&format!("--gpu-architecture=sm_{architecture}"));
    let options = [OPTIONS[0], OPTIONS[1], &target].map(CStr::as_ptr);
    // SAFETY: the strings outlive the calls, and each buffer has the size that NVRTC asked for.
    unsafe {
        let program = Owned::new(
            |out| sys::nvrtcCreateProgram(out, source.as_ptr(), null(), 0, null(), null()),
            |mut program| sys::nvrtcDestroyProgram(&mut program),
        )?;
        let status =
            sys::nvrtcCompileProgram(program.get(), options.len() as i32, options.as_ptr());
        let action = "give a compiled kernel";
        if status != nvrtcResult::SUCCESS {
            let mut log =
                vec![0u8; obtain(action, |out| sys::nvrtcGetProgramLogSize(program.get(), out))?];
            sys::nvrtcGetProgramLog(program.get(), log.as_mut_ptr().cast()).check(action)?;
            let log = String::from_utf8_lossy(&log[..log.len().saturating_sub(1)]);
            return Err(Error::Device(format!(
                "NVRTC failed for sm_{architecture}: {status:?}\n{log}"
            )));
        }
        let mut code = vec![0u8; obtain(action, |out| sys::nvrtcGetCUBINSize(program.get(), out))?];
        sys::nvrtcGetCUBIN(program.get(), code.as_mut_ptr().cast()).check(action)?;
        Ok(code)
    }
}

#[cfg(test)]
mod tests {
    use super::super::source::{Map, Module};
    use super::*;
    use crate::element::DType::{self, *};
    use crate::kernel::{Binary, Formula, Rule, Unary};
    use rayon::prelude::*;

    fn map(formula: Option<Formula>, input: DType, output: DType, width: usize) -> Module {
        let inputs = [Some(input), Some(input), None, None];
        Module::Map(Map { formula, working: input.working(), output, inputs, width })
    }

    /// Each file for each type, each formula and rule in both precisions, and a cast to each type.
    fn modules() -> Vec<Module> {
        use Binary::*;
        let mut all = Vec::new();
        for &dtype in DType::ALL {
            all.extend([Module::Random(dtype), Module::Lines(dtype), Module::Index(dtype)]);
            all.extend([dtype, dtype.working()].map(|input| Module::Fold { input, output: dtype }));
            all.extend([map(None, F32, dtype, 4), map(None, dtype, I16, 1)]);
        }
        for &dtype in DType::ALL.iter().filter(|dtype| dtype.is_float()) {
            all.extend([Module::Softmax(dtype), Module::Norm(dtype), Module::Pool(dtype)]);
        }
        all.extend(
            [(F16, 16), (BF16, 64), (BF16, 128)]
                .map(|(dtype, depth)| Module::Attention { dtype, depth }),
        );
        let shared =
            [Add, Sub, Mul, Div, Rem, Maximum, Minimum, Less, LessOrEqual, Equal, NotEqual];
        let shared = shared.map(Formula::Binary).into_iter().chain([Formula::Select]);
        all.extend(shared.clone().map(|formula| map(Some(formula), I32, I32, 4)));
        for dtype in [F64, F32] {
            let unary =
                Unary::ALL.iter().flat_map(|&op| [Formula::Unary(op), Formula::Gradient(op)]);
            let floats = [Formula::Binary(Fmod), Formula::Binary(Pow), Formula::MulAdd];
            let formulas = unary.chain(floats).chain(shared.clone());
            all.extend(formulas.map(|formula| map(Some(formula), dtype, dtype, 1)));
            let rules = [Rule::Sgd, Rule::Momentum, Rule::Nesterov, Rule::Adam, Rule::Adagrad];
            let rms = [0, 1, 2, 3].map(|n| Rule::RmsProp { momentum: n % 2 == 1, centered: n > 1 });
            all.extend(rules.into_iter().chain(rms).map(|rule| Module::Update(dtype, rule)));
        }
        all
    }

    #[test]
    #[ignore = "needs NVRTC on the library path"]
    fn nvrtc_compiles_every_kernel() {
        let is_elf = |code: Vec<u8>| code.starts_with(b"\x7fELF");
        modules().into_par_iter().for_each(|module| {
            assert!(is_elf(
                compile(&module.source(), 80).unwrap_or_else(|error| panic!("{module:?}: {error}"))
            ));
        });
        for architecture in [90, 120] {
            assert!(is_elf(
                compile(&Module::Attention { dtype: BF16, depth: 32 }.source(), architecture)
                    .unwrap()
            ));
        }
    }

    #[test]
    #[ignore = "needs NVRTC on the library path"]
    fn nvrtc_output_is_cached_and_a_damaged_file_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let source = Module::Index(F32).source();
        let fetch = || cached(Some(folder.path()), &source, 80).unwrap();
        let code = fetch();
        let path = fs::read_dir(&folder).unwrap().next().unwrap().unwrap().path();
        fs::write(&path, [&b"planted"[..], &hash(&b"planted"[..]).to_le_bytes()].concat()).unwrap();
        assert_eq!(fetch(), b"planted");
        fs::write(&path, &code[..code.len() / 2]).unwrap();
        assert_eq!(fetch(), code);
        assert!(compile("not C++", 80).unwrap_err().to_string().contains("error"));
    }
}
