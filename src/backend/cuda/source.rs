//! The source of each module: the prelude, what is generated for its types, and a file of kernels.

use crate::element::{DType, random::GAMMA};
use crate::kernel::{Binary, Coefficients, Formula, Instruction, MAX_OPERANDS, MAX_STATE};
use crate::kernel::{Program, Rule, Unary};

/// The numbers in a `Coefficients`.
pub const COEFFICIENTS: usize = size_of::<Coefficients<f64>>() / size_of::<f64>();
/// The tensors in one launch of the update. Their descriptions must fit in 4 KiB.
pub const MEMBERS: usize = 25;
/// The weights that one block of the update takes.
pub const PIECE: usize = 1024;
/// The copies in one launch.
pub const COPIES: usize = 128;
/// The steps of a scan that a thread takes one after another.
pub const RUN: usize = 8;

/// What a pointwise kernel is compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Map {
    /// `None` copies the first operand.
    pub formula: Option<Formula>,
    pub working: DType,
    pub output: DType,
    /// `None` for a number, and past the last operand.
    pub inputs: [Option<DType>; MAX_OPERANDS],
    /// The elements that a thread takes.
    pub width: usize,
}

/// What is compiled at once: a file of `kernels/`, for one element type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Module {
    Map(Map),
    /// With the text of its `Links`.
    Chain(&'static str),
    /// The same, after a norm.
    NormChain(DType, &'static str),
    Update(DType, Rule),
    Random(DType),
    Copies,
    Fold {
        input: DType,
        output: DType,
    },
    Lines(DType),
    Running(DType),
    Index(DType),
    Softmax(DType),
    Norm(DType),
    Pool(DType),
    Attention {
        dtype: DType,
        depth: usize,
        bias: Option<DType>,
        drops: bool,
    },
}

macro_rules! files {
    ($($name:literal),*) => {
        concat!($("#line 1 \"", $name, ".cu\"\n", include_str!(concat!("kernels/", $name, ".cu"))),*)
    };
}

impl Module {
    pub fn source(self) -> String {
        let (none, prelude) = (String::new, files!("prelude", "integers"));
        let draws = || format!("constexpr u64 GAMMA = {GAMMA}ull;\n{}", files!("draws"));
        let linked = |links| draws() + files!("links") + links;
        let (dtype, given, kernels) = match self {
            Self::Map(map) => (map.output, map.definitions(), files!("map")),
            Self::Chain(links) => return [prelude, &linked(links), files!("chain")].concat(),
            Self::NormChain(dtype, links) => {
                (dtype, linked(links) + "#define HEADS_CHAIN\n", files!("spans", "norm"))
            }
            Self::Update(dtype, rule) => (dtype, update_definitions(rule), files!("update")),
            Self::Random(dtype) => {
                let bits = constants(&[("FRACTION_BITS", dtype.fraction_bits() as usize)]);
                (dtype, draws() + &bits, files!("random"))
            }
            Self::Copies => (DType::U8, constants(&[("COPIES", COPIES)]), files!("copies")),
            Self::Fold { input, output } => {
                (input, format!("using Output = {output};\n"), files!("fold"))
            }
            Self::Lines(dtype) => (dtype, none(), files!("lines")),
            Self::Running(dtype) => {
                let total = if dtype.is_float() { DType::F64 } else { DType::I64 };
                (
                    dtype,
                    constants(&[("RUN", RUN)]) + &format!("using Total = {total};\n"),
                    files!("running"),
                )
            }
            Self::Index(dtype) => (dtype, none(), files!("index")),
            Self::Softmax(dtype) => (dtype, none(), files!("spans", "softmax")),
            Self::Norm(dtype) => (dtype, none(), files!("spans", "norm")),
            Self::Pool(dtype) => (dtype, none(), files!("pool")),
            Self::Attention { dtype, depth, bias, drops } => {
                let settings =
                    [("DEPTH", depth), ("BIASED", bias.is_some().into()), ("DROPS", drops.into())];
                let given =
                    constants(&settings) + &format!("using Bias = {};\n", bias.unwrap_or(dtype));
                (dtype, given, files!("tiles", "attention"))
            }
        };
        let working = if let Self::Map(map) = self { map.working } else { dtype.working() };
        format!("{prelude}using T = {dtype};\nusing W = {working};\n{given}{kernels}")
    }

    /// Whether the compiler may round a product and a sum as one. In a chain it would do so across
    /// links, which separate kernels cannot, so no kernel that can be part of a chain lets it.
    pub fn contracts(self) -> bool {
        !matches!(self, Self::Map(_) | Self::Chain(_) | Self::Norm(_) | Self::NormChain(..))
    }
}

fn constants(values: &[(&str, usize)]) -> String {
    values.iter().map(|(name, value)| format!("constexpr int {name} = {value};\n")).collect()
}

fn function(body: &str) -> String {
    format!("inline void formula(const W* x, W* y) {{\n{body}}}\n")
}

impl Map {
    fn definitions(&self) -> String {
        let mut text = constants(&[("WIDTH", self.width)]);
        for (n, input) in self.inputs.iter().enumerate() {
            let name = input.map_or("void".into(), |dtype| dtype.to_string());
            text += &format!("using Input{n} = {name};\n");
        }
        text + &function(&formula_statements(self.formula, self.working))
    }
}

/// C++ that works out `y[0]` from the operands `x`. With no formula it copies the first.
pub fn formula_statements(formula: Option<Formula>, working: DType) -> String {
    match formula {
        None => "y[0] = x[0];\n".into(),
        Some(formula) if working.is_float() => statements(&Program::of(formula)),
        Some(formula) => format!("W a = x[0], b = x[1];\ny[0] = {};\n", on_integers(formula)),
    }
}

fn update_definitions(rule: Rule) -> String {
    let program = Program::trace(2 + MAX_STATE + COEFFICIENTS, |x| {
        let mut state = std::array::from_fn(|n| x[2 + n]);
        let mut rest = x[2 + MAX_STATE..].iter();
        let coefficients = Coefficients::<f64>::default().map(|_| *rest.next().expect("one each"));
        let weight = rule.apply(&coefficients, x[0], x[1], &mut state);
        [weight].into_iter().chain(state).collect()
    });
    let sizes = [
        ("STATES", rule.state_names().len()),
        ("MAX_STATE", MAX_STATE),
        ("COEFFICIENTS", COEFFICIENTS),
        ("MEMBERS", MEMBERS),
        ("PIECE", PIECE),
    ];
    constants(&sizes) + &function(&statements(&program))
}

/// A line of C++ for each instruction and each result.
fn statements(program: &Program) -> String {
    let steps = program.instructions.iter().enumerate();
    let steps = steps.map(|(n, &step)| format!("auto v{n} = {};\n", expression(step)));
    let results =
        program.outputs.iter().enumerate().map(|(n, from)| format!("y[{n}] = v{from};\n"));
    steps.chain(results).collect()
}

fn expression(instruction: Instruction) -> String {
    match instruction {
        Instruction::Input(n) => format!("x[{n}]"),
        Instruction::Constant(value) => {
            format!("W(__longlong_as_double({:#x}ull))", value.to_bits())
        }
        Instruction::Select(mask, then, otherwise) => format!("v{mask} ? v{then} : v{otherwise}"),
        Instruction::Unary(Unary::Sigmoid, x) => format!("1 / (1 + exp(-v{x}))"),
        Instruction::Unary(op, x) => {
            let name = match op {
                Unary::Abs => "fabs",
                Unary::Round => "rint",
                Unary::ExpM1 => "expm1",
                Unary::Ln => "log",
                Unary::Ln1p => "log1p",
                _ => op.name(),
            };
            format!("{name}(v{x})")
        }
        Instruction::Binary(Binary::Pow, a, b) => format!("pow(v{a}, v{b})"),
        Instruction::Binary(Binary::Fmod, a, b) => format!("fmod(v{a}, v{b})"),
        Instruction::Binary(op, a, b) => format!("v{a} {} v{b}", operator(op)),
    }
}

fn operator(op: Binary) -> &'static str {
    match op {
        Binary::Add => "+",
        Binary::Sub => "-",
        Binary::Mul => "*",
        Binary::Div => "/",
        Binary::Less => "<",
        Binary::LessOrEqual => "<=",
        Binary::Equal => "==",
        Binary::NotEqual => "!=",
        _ => unreachable!("C++ has no operator for {op:?}"),
    }
}

fn on_integers(formula: Formula) -> String {
    match formula {
        Formula::Select => "a != 0 ? b : x[2]".into(),
        Formula::Binary(Binary::Add) => "add(a, b)".into(),
        Formula::Binary(Binary::Sub) => "subtract(a, b)".into(),
        Formula::Binary(Binary::Mul) => "multiply(a, b)".into(),
        Formula::Binary(Binary::Div) => "quotient(a, b)".into(),
        Formula::Binary(Binary::Rem) => "modulo(a, b)".into(),
        Formula::Binary(Binary::Maximum) => "a < b ? b : a".into(),
        Formula::Binary(Binary::Minimum) => "a < b ? a : b".into(),
        Formula::Binary(op) => format!("a {} b", operator(op)),
        _ => unreachable!("{formula:?} is for floats"),
    }
}
