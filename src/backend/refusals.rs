//! Sends ill-formed calls to the door, for every `Op`.
//!
//! Each case is a well-formed call, with its operands written as `type:axes`. An axis is a letter,
//! whose size is drawn at random, or a digit. The test spoils one operand at a time.

use super::door::call;
use crate::array::{Array, Place};
use crate::element::{DType, Distribution, Generator, random::Key};
use crate::error::Error;
use crate::kernel::{Binary, Coefficients, Formula, Op, Operand, Recurrence, Reduction};
use crate::kernel::{Loss, Resampling, Rule, Step, Terms, Unary, Window};
use crate::shape::{Axes, Dims, Layout};
use rand::RngExt;
use std::collections::BTreeSet;
use std::sync::Arc;

/// The types are `f` for the call's float type, `w` for its working type, `i` for `i64`, `s` for
/// `i32`, `b` for `bool`, `*` for any, and `n` for a number. After the type, `!` marks a target, `?`
/// an operand that may be left out, and `~` one that may have any rank. A capital axis may have any
/// size.
fn cases() -> Vec<(Op, &'static str)> {
    use Op::*;
    let dims = Dims::new(&[2, 3]);
    let layout = Layout::contiguous(dims);
    let (dtype, working) = (DType::F32, DType::F32);
    let window = Window { kernel: [2, 3], stride: [1; 2], padding: [0; 2], dilation: [1; 2] };
    let (epsilon, groups, ignore, image) = (1e-5, 2, None, [4, 5]);
    let (causal, scale, centre, log) = (true, 1.0, true, false);
    let attention_gradient =
        |dropout, bias_gradient| AttentionGradient { causal, scale, dropout, bias_gradient };
    let lstm = self::Recurrence { step: Step::Lstm, reverse: false, lengths: Some(vec![1; 3]) };
    let gru = self::Recurrence { step: Step::Gru, reverse: true, lengths: None };
    let sides = [3, 4].map(only_position);
    let coefficients = vec![Coefficients::default(); 2];
    let mixed_update = MixedUpdate { rule: Rule::Momentum, coefficients: coefficients.clone() };
    vec![
        (Empty { layout, dtype }, ""),
        (Fill { dims, dtype }, "n:"),
        (Random { dims, dtype, distribution: Distribution::Bernoulli(0.5), key: Key(1) }, ""),
        (Copy { layout, dtype }, "*:23"),
        (Write { region: layout }, "*!~:XY *:23"),
        (Concat { axis: 1 }, "f:aX f:aY f?:aZ"),
        (Pad { axis: 1, start: 1, step: 2, size: 6 }, "*~:X3 n:"),
        (Map { formula: Formula::Binary(Binary::Add), working, dtype }, "*~:ab *~:ab"),
        (Map { formula: Formula::Gradient(Unary::Powf), working, dtype }, "*~:a *~:a n:"),
        (Reduce { reduction: Reduction::Max, axes: Axes::one(1) }, "*~:XY"),
        (ArgExtreme { axis: 1, largest: true }, "*~:XY"),
        (ArgSort { axis: 1, descending: true, count: 2 }, "*~:XY"),
        (Scan { axis: 1, decay: 0.5, reverse: true }, "f~:XY"),
        (LinearScan { axis: 1, reverse: true }, "w:ab w?:ab"),
        (RunningArgMax { axis: 1 }, "w~:XY"),
        (Gather { axis: 0 }, "*:Xa i:Ya"),
        (ScatterAdd { axis: 0 }, "f:Xa i:ba f:ba"),
        (ScatterMax { axis: 0 }, "f:Xa i:ba f:ba"),
        (Matmul, "f:aXk f:akn f?:n"),
        (Update { rule: Rule::Momentum, coefficients }, "w!:ab w:ab w!:ab w!:c w:c w!:c"),
        #[cfg(feature = "fft")]
        (transform_of_four(), "w:a4 w:a4"),
        (Flip { axis: 1 }, "*~:XY"),
        (Triangle { lower: true, diagonal: 1 }, "*~:XY"),
        (MapSum { formula: Formula::Loss(Loss::Squared) }, "f~:ab *~:ab"),
        (Softmax { log }, "f~:XY"),
        (SoftmaxGradient { log }, "f:ab f:ab"),
        (CrossEntropy { ignore }, "f:aX i:a"),
        (CrossEntropyGradient { ignore }, "w:a f:aX i:a w:a2"),
        (RowNorm { epsilon, centre }, "f~:Xa f?:a f?:a"),
        (RowNormGradient { epsilon, centre }, "f:ab f:ab w:a w:a f?:b"),
        (BatchNorm { epsilon }, "f~:Xa f:a f:a"),
        (BatchNormGradient { epsilon }, "f:abc f:abc w:b w:b f:b"),
        (GroupNorm { groups, epsilon }, "f~:X4 f:4 f:4"),
        (GroupNormGradient { groups, epsilon }, "f:24c f:24c w:8 w:8 f:4"),
        (Attention { causal, scale, dropout: 0.0 }, "f:a4qd f:a2kd f:a2kX b?:a4qk *?:a4qk"),
        (Attention { causal, scale, dropout: 0.5 }, "f:a43d f:a25d f:a25X s:a48"),
        (attention_gradient(0.0, false), "f:a4qv f:a4qv *:a42= f:a4qd f:a2kd f:a2kv b?:a4qk"),
        (attention_gradient(0.0, true), "f:a4qv f:a4qv *:a42= f:a4qd f:a2kd f:a2kv *:a4qk"),
        (attention_gradient(0.5, false), "f:a43v f:a43v *:a42= f:a43d f:a25d f:a25v s:a48"),
        (Conv { window, groups }, "f:X4YZ f:6223 f?:6"),
        (ConvInputGradient { window, groups, image }, "f:X633 f:6Y23"),
        (ConvWeightGradient { window, groups }, "f:a633 f:a445"),
        (MaxPool { window }, "f:WXYZ"),
        (MaxPoolGradient { window, image }, "f:ab33 *:ab33"),
        (Resample(Arc::new(Resampling { image, sides })), "f:XY45"),
        (Op::Recurrence(lstm.clone()), "w:3X8 w:82 w:8 w:32 w:32"),
        (Op::Recurrence(gru.clone()), "w:aX6 w:62 w:6 w:a2"),
        (RecurrenceGradient(lstm), "w:3l2 w:32 w:32 w:82 w:3l2 w:3l8 w:3l2"),
        (RecurrenceGradient(gru), "w:al2 w:a2 w:62 w:al2 w:al6 w:al2"),
        (mixed_update, "w!:ab f:ab w!:ab f!:ab w!:c f:c w!:c f!:c"),
    ]
}

#[cfg(feature = "fft")]
fn transform_of_four() -> Op {
    use crate::kernel::{Fourier, FourierKind, HostOp, Routine};
    let transform = Fourier { kind: FourierKind::Forward, len: 4, scale: 1.0, mirrored: 1.0 };
    let (routine, lines) = (Routine::Fourier(transform), vec![Dims::new(&[4]); 2]);
    Op::Host(Arc::new(HostOp { name: "fft", routine, operands: lines.clone(), results: lines }))
}

/// A side that shrinks to its position `old`.
fn only_position(old: usize) -> Terms {
    Terms { all: vec![(old, 1.0)], starts: vec![0, 1] }
}

#[derive(Clone, Debug)]
struct Spec {
    marks: &'static str,
    axes: &'static str,
    /// `None` for a number.
    dtype: Option<DType>,
    dims: Vec<usize>,
    place: Place,
    shared: bool,
}

fn parse(text: &'static str, float: DType, sizes: &[usize; 128]) -> Spec {
    let (marks, axes) = text.split_once(':').unwrap();
    let dtype = match marks.as_bytes()[0] {
        b'n' => None,
        b'i' => Some(DType::I64),
        b's' => Some(DType::I32),
        b'b' => Some(DType::Bool),
        b'w' => Some(float.working()),
        _ => Some(float),
    };
    let size = |axis: u8| match axis {
        b'0'..=b'9' => usize::from(axis - b'0'),
        b'=' => 16,
        _ => sizes[usize::from(axis)],
    };
    Spec {
        marks,
        axes,
        dtype,
        dims: axes.bytes().map(size).collect(),
        place: Place::Cpu,
        shared: false,
    }
}

fn attempt(op: &Op, specs: &[Spec]) -> Result<(), Error> {
    let make = |spec: &Spec| {
        let zeros = Array::full(Place::Cpu, Dims::new(&spec.dims), spec.dtype?, 0.into()).unwrap();
        Some(zeros.claiming_to_be_on(spec.place))
    };
    let mut arrays: Vec<Option<Array>> = specs.iter().map(make).collect();
    let shared = arrays.iter().zip(specs).filter(|(_, spec)| spec.shared);
    let _other_owners: Vec<_> = shared.map(|(array, _)| array.clone()).collect();
    let mut operands: Vec<Operand> = (arrays.iter_mut().zip(specs))
        .map(|(array, spec)| match (array, spec.marks.contains('!')) {
            (Some(array), true) => Operand::Target(array),
            (Some(array), false) => Operand::Borrowed(array),
            (None, _) => 1.0.into(),
        })
        .collect();
    call(Place::Cpu, op, &mut operands).map(drop)
}

/// The ways to spoil one operand.
fn spoiled(op: &Op, spec: &Spec, rng: &mut impl rand::Rng) -> Vec<Spec> {
    let with = |change: &dyn Fn(&mut Spec)| {
        let mut spec = spec.clone();
        change(&mut spec);
        spec
    };
    let is_pointwise = matches!(op, Op::Map { .. } | Op::MapSum { .. });
    if spec.dtype.is_none() {
        return Vec::from_iter(
            (!is_pointwise).then(|| with(&|spec| spec.dtype = Some(DType::F32))),
        );
    }
    let mut all = Vec::new();
    #[cfg(feature = "cuda")]
    all.push(with(&|spec| spec.place = Place::Cuda(0)));
    if !spec.marks.starts_with('*') {
        let other = [DType::I16, DType::U8][rng.random_range(0..2)];
        all.push(with(&|spec| spec.dtype = Some(other)));
    }
    if spec.marks.contains('!') {
        all.push(with(&|spec| spec.shared = true));
    }
    if !spec.marks.contains('~') {
        all.push(with(&|spec| spec.dims.push(1)));
        all.push(with(&|spec| _ = spec.dims.remove(0)));
    }
    if !is_pointwise {
        all.push(with(&|spec| spec.dims.clear()));
    }
    for (axis, _) in spec.axes.bytes().enumerate().filter(|(_, axis)| !axis.is_ascii_uppercase()) {
        let more = 2 * rng.random_range(0..3) + 1;
        all.push(with(&|spec| spec.dims[axis] += more));
    }
    all
}

#[test]
fn the_door_refuses_every_ill_formed_call() {
    let mut rng = Generator::seeded(1).rng();
    for float in [DType::F32, DType::BF16, DType::F64, DType::F16].repeat(5) {
        let sizes = std::array::from_fn(|_| rng.random_range(3..7));
        for (op, text) in cases() {
            // Only the backend can judge this op's statistics, and it declines `f64` first.
            if float == DType::F64 && matches!(op, Op::AttentionGradient { .. }) {
                continue;
            }
            if float == float.working() && matches!(op, Op::MixedUpdate { .. }) {
                continue;
            }
            let good: Vec<Spec> =
                text.split_whitespace().map(|x| parse(x, float, &sizes)).collect();
            attempt(&op, &good).unwrap();
            let refuse = |specs: &[Spec]| match attempt(&op, specs) {
                Err(Error::Argument(text)) if text.contains("refuses") => {}
                outcome => panic!("{op:?} gave {outcome:?} for {specs:#?}"),
            };
            for (n, spec) in good.iter().enumerate() {
                for bad in spoiled(&op, spec, &mut rng) {
                    refuse(&[&good[..n], &[bad], &good[n + 1..]].concat());
                }
                // The call's other floats have another type.
                let peers = good.iter().filter(|other| other.marks.starts_with(['f', 'w'])).count();
                if spec.marks.starts_with(['f', 'w']) && peers > 1 {
                    let other = if float == DType::F64 { DType::F32 } else { DType::F64 };
                    let bad = Spec { dtype: Some(other), ..spec.clone() };
                    refuse(&[&good[..n], &[bad], &good[n + 1..]].concat());
                }
            }
            refuse(&[&good[..], &[parse("n:", float, &sizes)]].concat());
            let needed = good.iter().filter(|spec| !spec.marks.contains('?')).count();
            if needed > 0 && !matches!(op, Op::Concat { .. }) {
                refuse(&good[..needed - 1]);
            }
        }
    }
}

#[test]
fn settings_that_would_leave_a_buffer_are_refused() {
    let layout = Layout::contiguous(Dims::new(&[2, 3]));
    let strided = |strides: [usize; 2]| Layout { strides: Dims::new(&strides), ..layout };
    let window = Window { kernel: [2, 3], stride: [1; 2], padding: [0; 2], dilation: [1; 2] };
    let outside = Resampling { image: [4, 5], sides: [4, 0].map(only_position) };
    let (working, dtype) = (DType::I64, DType::I64);
    for (op, text) in [
        (Op::Copy { layout: strided([4, 1]), dtype }, "f:23"),
        (Op::Write { region: Layout { offset: 1, ..layout } }, "f!:23 n:"),
        (Op::Write { region: strided([usize::MAX, 1]) }, "f!:23 n:"),
        (Op::Write { region: strided([2, 1]) }, "f!:23 n:"),
        (Op::Write { region: strided([0, 1]) }, "f!:23 n:"),
        (Op::Fill { dims: Dims::new(&[1 << 40, 1 << 40]), dtype }, "n:"),
        (Op::Map { formula: Formula::MulAdd, working, dtype }, "i:2 i:2 i:2"),
        (Op::Reduce { reduction: Reduction::Max, axes: Axes::one(0) }, "f:02"),
        (Op::ArgSort { axis: 0, descending: true, count: 3 }, "f:2"),
        (Op::MaxPool { window: Window { stride: [0, 1], ..window } }, "f:1145"),
        (Op::MaxPool { window }, "f:1142"),
        (Op::Conv { window, groups: 0 }, "f:1145 f:1123"),
        (Op::Resample(Arc::new(outside)), "f:1145"),
    ] {
        let specs: Vec<Spec> = text.split(' ').map(|x| parse(x, DType::F32, &[0; 128])).collect();
        let error = attempt(&op, &specs).expect_err(&op.name());
        assert!(error.to_string().contains("refuses"), "{error}");
    }
}

#[test]
fn every_op_has_a_case() {
    let source = include_str!("../kernel/op.rs").split("pub enum Op {").nth(1).unwrap();
    let lines = source.lines().take_while(|line| *line != "}").map(str::trim);
    let variants = lines.filter(|line| line.starts_with(char::is_uppercase));
    let name = |line: &str| line.chars().take_while(char::is_ascii_alphanumeric).collect();
    let mut declared: BTreeSet<String> = variants.map(name).collect();
    declared.retain(|name| name != "Host" || cfg!(feature = "fft"));
    assert_eq!(declared, cases().iter().map(|(op, _)| op.name()).collect());
}
