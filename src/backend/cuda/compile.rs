//! Turns a module's source into machine code with NVRTC, through a cache on disk.

use super::library::{Handle, Owned, Status, obtain};
use super::source::Module;
use crate::error::{Error, Result};
use cudarc::driver::sys as driver;
use cudarc::nvrtc::sys::{self, nvrtcResult};
use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char};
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
    Program::compile(source, &options, architecture)?.code()
}

struct Program(Owned<sys::_nvrtcProgram, nvrtcResult>);

/// The calls that give the size of one of a program's products, and its bytes.
type Measure = unsafe fn(sys::nvrtcProgram, *mut usize) -> nvrtcResult;
type Fetch = unsafe fn(sys::nvrtcProgram, *mut c_char) -> nvrtcResult;

impl Program {
    fn compile(source: &str, options: &[&CStr], architecture: i32) -> Result<Self> {
        let text = |text: &str| CString::new(text).expect("it has no NUL");
        let source = text(source);
        let target = text(&format!("--gpu-architecture=sm_{architecture}"));
        let options: Vec<_> = options.iter().copied().chain([&*target]).map(CStr::as_ptr).collect();
        // SAFETY: the strings outlive the calls.
        unsafe {
            let program = Self(Owned::new(
                |out| sys::nvrtcCreateProgram(out, source.as_ptr(), null(), 0, null(), null()),
                |mut program| sys::nvrtcDestroyProgram(&mut program),
            )?);
            match sys::nvrtcCompileProgram(program.0.get(), options.len() as i32, options.as_ptr())
            {
                nvrtcResult::SUCCESS => Ok(program),
                status => Err(Error::Device(format!(
                    "NVRTC failed for sm_{architecture}: {status:?}\n{}",
                    program.log()?
                ))),
            }
        }
    }

    fn bytes(&self, measure: Measure, fetch: Fetch) -> Result<Vec<u8>> {
        let action = "give a compiled kernel";
        // SAFETY: the buffer has the size that NVRTC asked for.
        unsafe {
            let mut bytes = vec![0u8; obtain(action, |out| measure(self.0.get(), out))?];
            fetch(self.0.get(), bytes.as_mut_ptr().cast()).check(action).map(|()| bytes)
        }
    }

    fn text(&self, measure: Measure, fetch: Fetch) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(measure, fetch)?).trim_end_matches('\0').into())
    }

    fn code(&self) -> Result<Vec<u8>> {
        self.bytes(sys::nvrtcGetCUBINSize, sys::nvrtcGetCUBIN)
    }

    fn log(&self) -> Result<String> {
        self.text(sys::nvrtcGetProgramLogSize, sys::nvrtcGetProgramLog)
    }
}

#[cfg(test)]
mod tests {
    use super::super::chain::Code;
    use super::super::source::{Map, Module};
    use super::*;
    use crate::array::Place;
    use crate::element::DType::{self, *};
    use crate::element::{Distribution, random::Key};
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

    /// A chain that draws a mask.
    fn dropout() -> Module {
        let (dims, dtype) = (Dims::new(&[8]), F32);
        let op =
            Op::Random { dims, dtype, distribution: Distribution::Bernoulli(0.5), key: Key(0) };
        module_of(&[(op, &[], &[Region::new(0, Layout::contiguous(dims), dtype, Place::Cpu)])])
    }

    /// `relu(batch_norm(x) + x)` for a matrix with these `columns`.
    fn norm_chain(dtype: DType, columns: usize) -> Module {
        let region = |buffer, dims: &[usize], dtype| {
            Region::new(buffer, Layout::contiguous(Dims::new(dims)), dtype, Place::Cpu)
        };
        let [x, y, sum, output] = [0, 1, 2, 3].map(|buffer| region(buffer, &[2, columns], dtype));
        let [mean, variance] = [4, 5].map(|buffer| region(buffer, &[columns], dtype.working()));
        let weight = region(6, &[columns], dtype);
        let map = |formula| Op::Map { formula, working: dtype.working(), dtype };
        module_of(&[
            (Op::BatchNorm { epsilon: 0.0 }, &[x, weight, weight], &[y, mean, variance]),
            (map(Formula::Binary(Binary::Add)), &[y, x], &[sum]),
            (map(Formula::Unary(Unary::Relu)), &[sum], &[output]),
        ])
    }

    fn module_of(calls: &[(Op, &[Region], &[Region])]) -> Module {
        let arguments = |inputs: &[Region]| inputs.iter().copied().map(Argument::Region).collect();
        let inputs: Vec<Vec<_>> = calls.iter().map(|(_, inputs, _)| arguments(inputs)).collect();
        let calls = calls.iter().zip(&inputs);
        let calls =
            calls.map(|((op, _, outputs), inputs)| Call { op, inputs, outputs, dynamic: 0 });
        Code::of(&calls.collect::<Vec<_>>()).module()
    }

    fn attention_with_everything(depth: usize) -> Module {
        Module::Attention { dtype: BF16, depth, bias: Some(F32), drops: true }
    }

    /// Each file for each type, each formula and rule in both precisions, and a cast to each type.
    fn modules() -> Vec<Module> {
        use Binary::*;
        let mut all = Vec::new();
        for &dtype in DType::ALL {
            all.extend([Module::Random(dtype), Module::Lines(dtype), Module::Index(dtype)]);
            all.push(Module::Running(dtype));
            all.extend([dtype, dtype.working()].map(|input| Module::Fold { input, output: dtype }));
            all.extend([map(None, F32, dtype, 4), map(None, dtype, I16, 1)]);
            all.extend([chain(dtype, 8), chain(dtype, 3)]);
        }
        for &dtype in DType::ALL.iter().filter(|dtype| dtype.is_float()) {
            all.extend([Module::Softmax(dtype), Module::Norm(dtype), Module::Pool(dtype)]);
        }
        all.extend([F16, BF16].map(|dtype| Module::Update(dtype, Rule::Adam)));
        // The deepest heads on either side of each limit in the kernels are the shortest of registers.
        all.extend([(F16, 16), (BF16, 64), (BF16, 128)].map(|(dtype, depth)| Module::Attention {
            dtype,
            depth,
            bias: None,
            drops: depth > 64,
        }));
        all.extend([80, 96, 128].map(attention_with_everything));
        all.extend([Module::Copies, dropout(), norm_chain(BF16, 8), norm_chain(F32, 3)]);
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

    /// Compiles `module`, and reads what the assembler says of it, and its PTX.
    fn inspect(module: Module, architecture: i32) {
        let options = [&options(module)[..], &[c"--ptxas-options=--verbose"]].concat();
        let program = Program::compile(&module.source(), &options, architecture);
        let program = program.unwrap_or_else(|error| panic!("{module:?}: {error}"));
        assert!(program.code().unwrap().starts_with(b"\x7fELF"));

        let log = program.log().unwrap();
        let reports = log.matches(" bytes spill stores").count();
        let is_clean = reports > 0 && log.matches(" 0 bytes spill stores").count() == reports;
        assert!(is_clean, "{module:?} spills registers on sm_{architecture}:\n{log}");

        let ptx = program.text(sys::nvrtcGetPTXSize, sys::nvrtcGetPTX).unwrap();
        assert!(!ptx.contains("atom.global.add") && !ptx.contains("red.global"), "{module:?}");
        if let Module::Softmax(_) | Module::Norm(_) | Module::NormChain(..) = module {
            ptx.split(".entry ").skip(1).for_each(|kernel| inspect_row_kernel(module, kernel));
        }
    }

    /// It moves 16 bytes at once, and a batch norm finds its channels with no 64-bit division.
    fn inspect_row_kernel(module: Module, ptx: &str) {
        let name = ptx.split('(').next().unwrap();
        let has = |operation: &str, kinds: &[&str]| {
            kinds.iter().any(|kind| ptx.contains(&format!("{operation}.{kind}")))
        };
        let wide = ["v4.u32", "v4.b32", "v4.f32", "v2.u64", "v2.b64", "v2.f64"];
        assert!(has("ld.global", &wide), "{name} of {module:?} has no 16-byte load");
        let only_sums =
            ["_sums", "_moments", "cross_entropy"].iter().any(|end| name.ends_with(end));
        assert!(only_sums || has("st.global", &wide), "{name} of {module:?} has no 16-byte store");
        let divides = has("rem", &["s64", "u64"]) || has("div", &["s64", "u64"]);
        assert!(!(divides && name.starts_with("batch_norm")), "{name} of {module:?} divides");
    }

    #[test]
    #[ignore = "needs NVRTC on the library path"]
    fn nvrtc_compiles_every_kernel_without_spills() {
        let oldest = modules().into_iter().map(|module| (module, 80));
        let later = [90, 120].map(|architecture| (attention_with_everything(128), architecture));
        let all: Vec<_> = oldest.chain(later).collect();
        all.into_par_iter().for_each(|(module, architecture)| inspect(module, architecture));
    }

    #[test]
    #[ignore = "needs NVRTC on the library path, and takes minutes"]
    fn attention_spills_at_no_depth() {
        let variants = [(None, false), (None, true), (Some(BF16), false), (Some(F32), true)];
        (1..=8).into_par_iter().for_each(|n| {
            for (bias, drops) in variants {
                let module = Module::Attention { dtype: BF16, depth: 16 * n, bias, drops };
                [80, 90].into_iter().for_each(|architecture| inspect(module, architecture));
            }
        });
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
