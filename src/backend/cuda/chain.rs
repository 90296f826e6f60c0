//! A chain of pointwise calls as one generated kernel.
//!
//! Each link casts its operands, evaluates its formula and rounds its result as `map.cu` does, so the
//! bits are those of the separate kernels. Sizes, strides and numbers are read from a table, so the
//! same code serves other shapes.

use super::compile::Kernel;
use super::gpu::Gpu;
use super::library::lock;
use super::map::{WIDTH, word_of, working_type_of};
use super::source::{Module, formula_statements};
use crate::array::Array;
use crate::backend::{Buffers, Prepared};
use crate::error::Result;
use crate::kernel::{Argument, Call, DynamicArguments, MAX_OPERANDS, Op, Region, Role};
use crate::shape::{Layout, Walk};
use std::collections::{BTreeSet, HashMap};
use std::sync::Mutex;

/// An update is no link, because its own kernel takes many tensors at once.
pub fn role(call: &Call<'_>) -> Role {
    match call.op {
        Op::Map { .. } | Op::Fill { .. } | Op::Copy { .. } => Role::Link,
        _ => Role::Plain,
    }
}

/// The door has checked each call's operands.
pub fn prepare(gpu: &'static Gpu, calls: &[Call<'_>]) -> Result<Box<dyn Prepared>> {
    let count = calls[0].outputs[0].count();
    let is_link = |call: &Call<'_>| {
        let (y, dims) = (&call.outputs[0], call.space().dims);
        let fits = |x: &Region| x.layout.dims.broadcast(&dims) == Some(dims);
        role(call) == Role::Link
            && y.count() == count
            && y.layout.is_packed()
            && reads(call).all(fits)
    };
    if let Some(call) = calls.iter().find(|call| !is_link(call)) {
        return Err(call.op.refusal(&[], "it is no link of its chain"));
    }
    let code = Code::of(calls);
    let kernel = (code.module(), c"chain");
    gpu.enter()?.functions.get(kernel, gpu.architecture)?;
    let table = Array::from_slice(gpu.place(), &[code.table.len()], &code.table)?;
    let Code { ports, written, width, .. } = code;
    Ok(Box::new(Chain { gpu, kernel, threads: count / width, table, ports, written }))
}

struct Chain {
    gpu: &'static Gpu,
    kernel: Kernel,
    threads: usize,
    table: Array,
    ports: Vec<Region>,
    written: Vec<usize>,
}

impl Prepared for Chain {
    fn run(&self, buffers: &mut Buffers, _: &DynamicArguments) -> Result<()> {
        self.written.iter().try_for_each(|&buffer| buffers.own(buffer))?;
        let ports: Vec<Array> = self.ports.iter().map(|port| buffers.view(port)).collect();
        self.gpu.launch_each(self.kernel, self.threads, &[&self.table, &ports]);
        Ok(())
    }
}

fn reads<'a>(call: &Call<'a>) -> impl Iterator<Item = &'a Region> + use<'a> {
    call.inputs.iter().filter_map(Argument::region)
}

/// How a link over `space` steps through `x`, unless that is in step with it.
fn walk(space: &Layout, x: &Region) -> Option<Walk<2>> {
    let layout = x.layout.broadcast(space.dims);
    (!layout.steps_like(space)).then(|| Walk::new([space, &layout]))
}

/// A chain's source, and what its kernel takes.
#[derive(Default)]
pub struct Code {
    statements: String,
    /// The positions that a thread takes.
    width: usize,
    table: Vec<i64>,
    /// The regions whose addresses the kernel is given.
    ports: Vec<Region>,
    /// The buffers of those that it writes.
    written: Vec<usize>,
    /// The variable that has this thread's part of a region that is in step with the chain.
    variables: HashMap<Start, String>,
}

/// Where a region starts.
#[derive(PartialEq, Eq, Hash)]
struct Start {
    is_temporary: bool,
    buffer: usize,
    offset: usize,
}

impl Start {
    fn of(region: &Region) -> Self {
        let Region { is_temporary, buffer, layout, .. } = *region;
        Self { is_temporary, buffer, offset: layout.offset }
    }
}

impl Code {
    pub fn of(calls: &[Call<'_>]) -> Self {
        let walks = calls.iter().flat_map(|call| reads(call).filter_map(|x| walk(call.space(), x)));
        let mut runs = walks.map(|walk| walk.sizes[0]).chain([calls[0].outputs[0].count()]);
        let width = if runs.all(|len| len % WIDTH == 0) { WIDTH } else { 1 };
        let mut code = Self { width, ..Self::default() };
        (0..).zip(calls).for_each(|(n, call)| code.add_link(format!("link{n}"), call));
        code
    }

    fn add_port(&mut self, region: &Region) -> String {
        self.ports.push(*region);
        format!("ports.addresses[{}]", self.ports.len() - 1)
    }

    /// The name of a variable with this thread's part of `x`.
    fn load(&mut self, space: &Layout, x: &Region) -> String {
        let walk = walk(space, x);
        if let (None, Some(known)) = (walk, self.variables.get(&Start::of(x))) {
            return known.clone();
        }
        assert!(!x.is_temporary, "a temporary is made in its chain, and read in step with it");
        let (name, dtype) = (format!("input{}", self.ports.len()), x.dtype);
        let port = self.add_port(x);
        let value = match walk {
            None => {
                self.variables.insert(Start::of(x), name.clone());
                format!("load<{dtype}, WIDTH>({port}, n)")
            }
            Some(Walk { rank, sizes, strides }) => {
                let start = self.table.len();
                let axes = (0..rank).flat_map(|axis| [sizes[axis], strides[axis][1]]);
                self.table.extend(axes.map(|number| number as i64));
                format!("load_strided<{dtype}, WIDTH, {rank}>({port}, n, table + {start})")
            }
        };
        self.statements += &format!("auto {name} = {value};\n");
        name
    }

    fn add_link(&mut self, name: String, call: &Call<'_>) {
        let (formula, working) = match (call.op, &call.inputs[0]) {
            (&Op::Map { formula, working, .. }, _) => (Some(formula), working),
            (_, Argument::Region(x)) => (None, x.dtype.working()),
            (_, Argument::Scalar(value)) => (None, working_type_of(*value)),
        };
        let operand = |input: &Argument| match input {
            Argument::Region(x) => format!("cast<W>({}.lanes[lane])", self.load(call.space(), x)),
            Argument::Scalar(value) => {
                self.table.push(word_of(*value, working) as i64);
                format!("number<W>(table[{}])", self.table.len() - 1)
            }
        };
        let operands = call.inputs.iter().map(operand).collect::<Vec<_>>().join(", ");
        let y = &call.outputs[0];
        let (dtype, formula) = (y.dtype, formula_statements(formula, working));
        self.statements += &format!(
            "Pack<{dtype}, WIDTH> {name};\n\
             #pragma unroll\n\
             for (int lane = 0; lane < WIDTH; lane++) {{\n\
             using W = {working};\n\
             W x[{MAX_OPERANDS}] = {{{operands}}}, y[1];\n\
             {formula}\
             {name}.lanes[lane] = cast<{dtype}>(y[0]);\n\
             }}\n"
        );
        if !y.is_temporary {
            let port = self.add_port(y);
            self.written.push(y.buffer);
            self.statements += &format!("store({port}, n, {name});\n");
        }
        self.variables.insert(Start::of(y), name);
    }

    pub fn module(&self) -> Module {
        // A module is never unloaded, so its text is kept for good too.
        static TEXTS: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
        let (width, ports, statements) = (self.width, self.ports.len(), &self.statements);
        let text = format!(
            "constexpr int WIDTH = {width};\n\
             struct Ports {{ u64 addresses[{ports}]; }};\n\
             KERNEL(256) chain(i64 threads, const u64* __restrict__ table, Ports ports) {{\n\
             if (thread_number() >= threads) return;\n\
             i64 n = thread_number() * WIDTH;\n\
             {statements}}}\n"
        );
        let mut texts = lock(&TEXTS);
        let text = texts.get(text.as_str()).copied().unwrap_or_else(|| text.leak());
        texts.insert(text);
        Module::Chain(text)
    }
}
