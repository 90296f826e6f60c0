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
                let code = cached(cache_folder().as_deref(), module, architecture)?;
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
fn cached(folder: Option<&Path>, module: Module, architecture: i32) -> Result<Vec<u8>> {
    let (source, options) = (module.source(), options(module));
    let Some(folder) = folder else { return compile(&source, options, architecture) };
    let mut major = 0;
    let mut minor = 0;
    // SAFETY: the call writes two `int`s.
    unsafe { sys::nvrtcVersion(&mut major, &mut minor) }.check("tell NVRTC's version")?;
    let key = hash((&source, options));
    let path = folder.join(format!("nvrtc{major}.{minor}-sm{architecture}-{key:016x}"));
    if let Ok(file) = fs::read(&path)
        && let Some((code, checksum)) = file.split_last_chunk()
        && hash(code).to_le_bytes() == *checksum
    {
        return Ok(code.to_vec());
    }
    let code = compile(&source, options, architecture)?;
    let file = [&code[..], &hash(&code[..]).to_le_bytes()].concat();
    // A cache that cannot be written costs only time.
    _ = fs::create_dir_all(folder).and_then(|()| fs::write(path, file));
    Ok(code)
}

fn options(module: Module) -> [&'static CStr; 3] {
    let contraction = if module.contracts() { c"--fmad=true" } else { c"--fmad=false" };
    [c"--std=c++17", c"--device-as-default-execution-space", contraction]
}

fn compile(source: &str, options: [&CStr; 3], architecture: i32) -> Result<Vec<u8>> {
    let text = |text: &str| CString::new(text).expect("it has no NUL");
    let source = text(source);
    let target = text(&format!("--gpu-architecture=sm_{architecture}"));
    let options = [options[0], options[1], options[2], &target].map(CStr::as_ptr);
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
    use super::super::chain::Code;
    use super::super::source::{Map, Module};
    use super::*;
    use crate::array::Place;
    use crate::element::DType::{self, *};
    use crate::kernel::{Argument, Binary, Call, Formula, Loss, Op, Region, Rule, Unary};
    use crate::shape::{Dims, Layout};
    use rayon::prelude::*;

    fn map(formula: Option<Formula>, input: DType, output: DType, width: usize) -> Module {
        let inputs = [Some(input), Some(input), None, None];
        Module::Map(Map { formula, working: input.working(), output, inputs, width })
    }

    /// `(x * row + 2) as i16` for a matrix with these `columns`, in which the product is not stored.
    fn chain(dtype: DType, columns: usize) -> Module {
        let region = |buffer, dims: &[usize], dtype| {
            let layout = Layout::contiguous(Dims::new(dims));
            Region { is_temporary: buffer == 2, ..Region::new(buffer, layout, dtype, Place::Cpu) }
        };
        let [x, product, sum] = [0, 2, 3].map(|buffer| region(buffer, &[2, columns], dtype));
        let (row, y) = (region(1, &[columns], dtype), region(4, &[2, columns], I16));
        let map = |op| Op::Map { formula: Formula::Binary(op), working: dtype.working(), dtype };
        let links = [
            (map(Binary::Mul), vec![Argument::Region(x), Argument::Region(row)], [product]),
            (map(Binary::Add), vec![Argument::Region(product), Argument::Scalar(2.into())], [sum]),
            (Op::Copy { layout: y.layout, dtype: I16 }, vec![Argument::Region(sum)], [y]),
        ];
        let calls =
            links.iter().map(|(op, inputs, outputs)| Call { op, inputs, outputs, dynamic: 0 });
        Code::of(&calls.collect::<Vec<_>>()).module()
    }

    /// Each file for each type, each formula and rule in both precisions, and a cast to each type.
    fn modules() -> Vec<Module> {
        use Binary::*;
        let mut all = Vec::new();
        for &dtype in DType::ALL {
            all.extend([Module::Random(dtype), Module::Lines(dtype), Module::Index(dtype)]);
            all.extend([dtype, dtype.working()].map(|input| Module::Fold { input, output: dtype }));
            all.extend([map(None, F32, dtype, 4), map(None, dtype, I16, 1)]);
            all.extend([chain(dtype, 8), chain(dtype, 3)]);
        }
        for &dtype in DType::ALL.iter().filter(|dtype| dtype.is_float()) {
            all.extend([Module::Softmax(dtype), Module::Norm(dtype), Module::Pool(dtype)]);
        }
        all.extend(
            [(F16, 16), (BF16, 64), (BF16, 128)]
                .map(|(dtype, depth)| Module::Attention { dtype, depth }),
        );
        all.extend([F64, F32, DType::I64].map(Module::Running));
        let shared =
            [Add, Sub, Mul, Div, Rem, Maximum, Minimum, Less, LessOrEqual, Equal, NotEqual];
        let shared = shared.map(Formula::Binary).into_iter().chain([Formula::Select]);
        all.extend(shared.clone().map(|formula| map(Some(formula), I32, I32, 4)));
        for dtype in [F64, F32] {
            let unary =
                Unary::ALL.iter().flat_map(|&op| [Formula::Unary(op), Formula::Gradient(op)]);
            let floats = [Formula::Binary(Fmod), Formula::Binary(Pow), Formula::MulAdd];
            let special = crate::kernel::Special::ALL.map(Formula::Special);
            let losses = Loss::ALL.map(|loss| [Formula::Loss(loss), Formula::LossGradient(loss)]);
            let formulas = unary.chain(floats).chain(special).chain(shared.clone());
            let formulas = formulas.chain(losses.into_iter().flatten());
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
        let check = |module, architecture| {
            let code = cached(None, module, architecture);
            let code = code.unwrap_or_else(|error| panic!("{module:?}: {error}"));
            assert!(code.starts_with(b"\x7fELF"));
        };
        modules().into_par_iter().for_each(|module| check(module, 80));
        for architecture in [90, 120] {
            check(Module::Attention { dtype: BF16, depth: 32 }, architecture);
        }
    }

    /// The emulator's compiler never contracts, so its tests cannot see this.
    #[test]
    #[ignore = "needs NVRTC on the library path"]
    fn nvrtc_rounds_each_link_of_a_chain() {
        let module = chain(F32, 3);
        let with = |contraction| {
            let [standard, space, _] = options(module);
            compile(&module.source(), [standard, space, contraction], 80).unwrap()
        };
        let code = cached(None, module, 80).unwrap();
        assert!(code == with(c"--fmad=false") && code != with(c"--fmad=true"));
    }

    #[test]
    #[ignore = "needs NVRTC on the library path"]
    fn nvrtc_output_is_cached_and_a_damaged_file_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let module = Module::Index(F32);
        let fetch = || cached(Some(folder.path()), module, 80).unwrap();
        let code = fetch();
        let path = fs::read_dir(&folder).unwrap().next().unwrap().unwrap().path();
        fs::write(&path, [&b"planted"[..], &hash(&b"planted"[..]).to_le_bytes()].concat()).unwrap();
        assert_eq!(fetch(), b"planted");
        fs::write(&path, &code[..code.len() / 2]).unwrap();
        assert_eq!(fetch(), code);
        let error = compile("not C++", options(module), 80).unwrap_err();
        assert!(error.to_string().contains("error"));
    }
}
