//! A chain of pointwise calls as one generated kernel, or as the end of a norm's.
//!
//! Each link casts its operands, evaluates its formula and rounds its result as `map.cu` does, so the
//! bits are those of the separate kernels. Sizes, strides and numbers are read from a table, so the
//! same code serves other shapes.

use super::gpu::Gpu;
use super::launch;
use super::library::lock;
use super::map::{WIDTH, word_of, working_type_of};
use super::norm::Norm;
use super::source::{Module, formula_statements};
use super::step::bar;
use crate::array::Array;
use crate::backend::{Buffers, Prepared};
use crate::element::{DType, Distribution, random::Key};
use crate::error::Result;
use crate::kernel::{Argument, Call, DynamicArguments, MAX_OPERANDS, Op, Region, Role};
use crate::shape::{Layout, Walk};
use std::collections::{BTreeSet, HashMap};
use std::sync::Mutex;

/// An update is no link, because its own kernel takes many tensors at once. Dropout's draw is one.
pub fn role(call: &Call<'_>) -> Role {
    match call.op {
        Op::Map { .. } | Op::Fill { .. } | Op::Copy { .. } => Role::Link,
        Op::Random { distribution: Distribution::Bernoulli(_), .. } => Role::Link,
        _ if head(call).is_some() => Role::Head,
        _ => Role::Plain,
    }
}

/// The norm that `call` is, if it can head a chain. Only its first result is there for the links to
/// read, so the others must not pass for it by their size.
fn head(call: &Call<'_>) -> Option<Norm> {
    let (x, [y, others @ ..]) = (reads(call).next()?, call.outputs) else { return None };
    let norm = Norm::of(call.op, x.layout.dims, x.dtype)?;
    let suits = |(y, (layout, dtype)): (&Region, _)| {
        y.layout.steps_like(&layout) && y.dtype == dtype && !y.is_temporary
    };
    let is_served = others.len() == 2 && call.outputs.iter().zip(norm.results()).all(suits);
    (is_served && others.iter().all(|other| other.count() < y.count())).then_some(norm)
}

/// The door has checked each call's operands.
pub fn prepare(gpu: &'static Gpu, calls: &[Call<'_>]) -> Result<Box<dyn Prepared>> {
    let (first, count) = (&calls[0], calls[0].outputs[0].count());
    let is_link = |call: &Call<'_>| {
        let (y, dims) = (&call.outputs[0], call.space().dims);
        let fits = |x: &Region| x.layout.dims.broadcast(&dims) == Some(dims);
        role(call) == Role::Link
            && y.count() == count
            && y.layout.is_packed()
            && reads(call).all(fits)
    };
    let head = head(first).map(|norm| Head {
        norm,
        inputs: reads(first).copied().collect(),
        results: [0, 1, 2].map(|n| first.outputs[n]),
    });
    if let Some(call) = calls[head.iter().len()..].iter().find(|call| !is_link(call)) {
        return Err(call.op.refusal(&[], "it is no link of its chain"));
    }
    let code = Code::of(calls);
    let module = code.module();
    // The code is compiled now, so that a replay cannot fail for it.
    let any_kernel = if head.is_some() { c"row_norm" } else { c"chain" };
    let kernel = (module, any_kernel);
    gpu.with_room(&mut *gpu.enter()?, |state| state.functions.get(kernel, gpu.architecture))?;
    let table = Array::from_slice(gpu.place(), &[code.table.len()], &code.table)?;
    let Code { ports, written, draws, width, .. } = code;
    let threads = count / width;
    Ok(Box::new(Chain { gpu, module, head, threads, table, ports, written, draws }))
}

struct Head {
    norm: Norm,
    inputs: Vec<Region>,
    results: [Region; 3],
}

struct Chain {
    gpu: &'static Gpu,
    module: Module,
    head: Option<Head>,
    threads: usize,
    table: Array,
    ports: Vec<Region>,
    written: Vec<usize>,
    draws: Vec<usize>,
}

impl Prepared for Chain {
    fn run(&self, buffers: &mut Buffers, dynamic: &DynamicArguments) -> Result<()> {
        self.written.iter().try_for_each(|&buffer| buffers.own(buffer))?;
        let ports: Vec<Array> = self.ports.iter().map(|port| buffers.view(port)).collect();
        let keys: Vec<Key> = self.draws.iter().map(|&draw| dynamic.keys[draw]).collect();
        let links: &[&dyn launch::Argument] = match self.module {
            Module::Norm(_) => &[],
            _ => &[&self.table, &ports, &keys],
        };
        match &self.head {
            Some(Head { norm, inputs, results }) => {
                let results = results.each_ref().map(|result| buffers.view(result));
                let inputs = inputs.iter().map(|input| buffers.view(input));
                norm.launch(self.gpu, self.module, inputs, &results, links);
            }
            None => self.gpu.launch_each((self.module, c"chain"), self.threads, links),
        }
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
    /// The type of the norm that it follows, if any.
    head: Option<DType>,
    /// The positions that a thread takes.
    width: usize,
    table: Vec<i64>,
    /// The regions whose addresses the kernel is given.
    ports: Vec<Region>,
    /// The buffers that it writes.
    written: Vec<usize>,
    /// Where the key of each of its draws stands among the dynamic arguments.
    draws: Vec<usize>,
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
        let (norm, results) = (head(&calls[0]), calls[0].outputs);
        let links = &calls[norm.iter().len()..];
        let (widest, line) =
            norm.map_or((WIDTH, results[0].count()), |norm| (norm.span(), norm.columns));
        let walks = links.iter().flat_map(|call| reads(call).filter_map(|x| walk(call.space(), x)));
        let mut runs = walks.map(|walk| walk.sizes[0]).chain([line]);
        let width = if runs.all(|len| len % widest == 0) { widest } else { 1 };
        let mut code = Self { width, head: norm.map(|norm| norm.dtype), ..Self::default() };
        if norm.is_some() {
            code.written.extend(results.iter().map(|result| result.buffer));
            code.variables.insert(Start::of(&results[0]), "head".into());
        }
        (0..).zip(links).for_each(|(n, call)| code.add_link(format!("link{n}"), call));
        code
    }

    fn add_port(&mut self, region: &Region) -> String {
        self.ports.push(*region);
        format!("ports[{}]", self.ports.len() - 1)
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

    /// The expression of one lane of a Bernoulli draw, whose result is contiguous.
    fn draw(&mut self, dynamic: usize, probability: f64) -> String {
        self.draws.push(dynamic);
        self.table.push(bar(probability) as i64);
        format!("W(key{}.trial(n + lane, table[{}]))", self.draws.len() - 1, self.table.len() - 1)
    }

    fn add_link(&mut self, name: String, call: &Call<'_>) {
        let (formula, working) = match (call.op, call.inputs.first()) {
            (&Op::Map { formula, working, .. }, _) => (Some(formula), working),
            (_, Some(Argument::Region(x))) => (None, x.dtype.working()),
            (_, Some(Argument::Scalar(value))) => (None, working_type_of(*value)),
            (_, None) => (None, call.outputs[0].dtype.working()),
        };
        let mut operands = Vec::new();
        for input in call.inputs {
            operands.push(match input {
                Argument::Region(x) => {
                    format!("cast<W>({}.lanes[lane])", self.load(call.space(), x))
                }
                Argument::Scalar(value) => {
                    self.table.push(word_of(*value, working) as i64);
                    format!("number<W>(table[{}])", self.table.len() - 1)
                }
            });
        }
        if let Op::Random { distribution: Distribution::Bernoulli(probability), .. } = *call.op {
            operands.push(self.draw(call.dynamic, probability));
        }
        let operands = operands.join(", ");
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
        if let Some(dtype) = self.head.filter(|_| ports == 0) {
            return Module::Norm(dtype);
        }
        let keys: String = (0..self.draws.len()).map(|n| format!("Key key{n};\n")).collect();
        let head = self.head.map_or(String::new(), |dtype| format!(", Pack<{dtype}, WIDTH> head"));
        let text = format!(
            "constexpr int WIDTH = {width};\n\
             struct Links {{\n\
             const u64* __restrict__ table;\n\
             u64 ports[{ports}];\n\
             {keys}\
             void run(i64 n{head}) const {{\n\
             {statements}}}\n\
             }};\n"
        );
        let mut texts = lock(&TEXTS);
        let text = texts.get(text.as_str()).copied().unwrap_or_else(|| text.leak());
        texts.insert(text);
        self.head.map_or(Module::Chain(text), |dtype| Module::NormChain(dtype, text))
    }
}
