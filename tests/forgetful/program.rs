//! One random program: it is made up, run and checked a statement at a time.

use crate::formula::{Formula::*, Formulas, Term};
use crate::scalar::{Plain, Scalar, Traced};
use shapegrad::element::Generator;
use shapegrad::prelude::*;
use shapegrad::rand::RngExt;

const RATE: f64 = 0.1;

/// The parameters are `[a, b, a.tied()]`.
const OWNER: [usize; 3] = [0, 1, 0];

/// A value in the program, and what the user means by it.
#[derive(Clone)]
struct Known {
    scalar: Scalar,
    term: Term,
}

/// A parameter or an input.
struct Leaf {
    tensor: Plain,
    term: Term,
    /// Whether the program has computed with it, so that it makes sense to ask for its gradient.
    used: bool,
}

pub struct Program {
    random: Generator,
    /// The chance that the user leaves out each `trace`, and each other step that a gradient needs.
    forgetfulness: f64,
    /// Whether it takes second derivatives, which `custom_op` lacks.
    higher: bool,
    model: Vec<Plain>,
    /// The handles of the parameters that the forward pass uses.
    worker: Vec<Plain>,
    formulas: Formulas,
    /// The worker's parameters, and then the inputs.
    leaves: Vec<Leaf>,
    /// The terms of those parameters that an update has left behind.
    stale: Vec<Term>,
    results: Vec<Known>,
    /// What it has done, for a report.
    pub log: Vec<String>,
    pub gradients_checked: usize,
    /// The gradients that were wrong.
    pub faults: Vec<String>,
}

impl Program {
    pub fn new(seed: u64, forgetfulness: f64) -> Self {
        let mut program = Self {
            random: Generator::seeded(seed),
            forgetfulness,
            higher: !seed.is_multiple_of(4),
            model: Vec::new(),
            worker: Vec::new(),
            formulas: Formulas::default(),
            leaves: Vec::new(),
            stale: Vec::new(),
            results: Vec::new(),
            log: Vec::new(),
            gradients_checked: 0,
            faults: Vec::new(),
        };
        let [a, b] = [(); 2].map(|()| program.tensor().trainable());
        program.model = vec![a.clone(), b, a.tied()];
        program.worker = program.model.clone();
        program
    }

    /// One to three training steps.
    pub fn run(&mut self) {
        let inputs = [(); 3].map(|()| self.tensor());
        for _ in 0..=self.below(3) {
            self.begin_step(&inputs);
            for _ in 0..=self.below(7) {
                self.statement();
            }
            self.end_step();
        }
    }

    fn below(&self, limit: usize) -> usize {
        self.random.rng().random_range(0..limit)
    }

    fn tensor(&self) -> Plain {
        Cpu::default().tensor(self.random.rng().random_range(0.3..1.3f64))
    }

    fn forgets(&mut self, what: &str) -> bool {
        let forgets = self.random.rng().random_bool(self.forgetfulness);
        if forgets {
            self.log.push(format!("  (forgets {what})"));
        }
        forgets
    }

    fn check(&mut self, what: &str, found: f64, expected: f64) {
        self.gradients_checked += 1;
        let close = (found - expected).abs() <= 1e-6 * (1.0 + expected.abs());
        if !close {
            self.faults.push(format!("{what} is wrong: {found}, and not {expected}"));
        }
    }

    fn begin_step(&mut self, inputs: &[Plain]) {
        self.log.push("a step".into());
        self.formulas = Formulas::default();
        self.results.clear();
        self.leaves.clear();
        self.stale.clear();
        if !self.forgets("to renew its clone of the model") {
            self.worker = self.model.clone();
        }
        let terms = [0, 1].map(|n| self.formulas.push(Number(self.model[n].item())));
        for (tensor, owner) in self.worker.clone().into_iter().zip(OWNER) {
            let mut term = terms[owner];
            if tensor.item() != self.model[owner].item() {
                term = self.formulas.push(Number(tensor.item()));
                self.stale.push(term);
            }
            self.leaves.push(Leaf { tensor, term, used: false });
        }
        for tensor in inputs.iter().cloned() {
            let term = self.formulas.push(Number(tensor.item()));
            self.leaves.push(Leaf { tensor, term, used: false });
        }
    }

    /// `scalar` traced, if it is not already and the user remembers.
    fn trace(&mut self, scalar: Scalar) -> Scalar {
        match scalar.is_traced() || self.forgets("`trace`") {
            true => scalar,
            false => scalar.traced().into(),
        }
    }

    /// A parameter or an input, or an earlier result.
    fn operand(&mut self) -> Known {
        if !self.results.is_empty() && self.below(2) == 0 {
            let n = self.below(self.results.len());
            self.log.push(format!("  result {n}"));
            return self.results[n].clone();
        }
        let n = self.below(self.leaves.len());
        self.log.push(format!("  leaf {n}"));
        self.leaves[n].used = true;
        let scalar = self.trace(self.leaves[n].tensor.clone().into());
        Known { scalar, term: self.leaves[n].term }
    }

    /// The tensors whose gradients the user may ask for.
    fn askable(&self) -> Vec<Known> {
        let leaves = self.leaves.iter().filter(|leaf| leaf.used && self.stale.is_empty());
        let leaves =
            leaves.map(|leaf| Known { scalar: leaf.tensor.clone().into(), term: leaf.term });
        let results = self.results.iter().filter(|result| result.scalar.is_traced());
        leaves.chain(results.cloned()).collect()
    }

    fn statement(&mut self) {
        type Statement = fn(&mut Program, Known, Known) -> Known;
        const STATEMENTS: [(&str, Statement); 14] = [
            ("sin", Program::sine),
            ("add", Program::sum),
            ("mul", Program::product),
            ("mul", Program::product),
            ("Value", Program::as_values),
            ("loss", Program::loss),
            ("detach", Program::detached),
            ("temporary", Program::temporary),
            ("assign", Program::assigned),
            ("split_tape", Program::split),
            ("checkpoint", Program::checkpointed),
            ("custom_op", Program::custom),
            ("loss.grad", Program::slope),
            ("grad", Program::transformed),
        ];
        let (name, statement) = STATEMENTS[self.below(STATEMENTS.len())];
        self.log.push(format!("result {} = {name}", self.results.len()));
        let (a, b) = (self.operand(), self.operand());
        let Known { scalar, term } = statement(self, a, b);
        // This keeps the differences accurate, and gives the result an id of its own.
        let factor = scalar.item().abs().max(1.0).recip();
        let term = self.formulas.scaled(term, factor);
        self.results.push(Known { scalar: scalar.scaled(factor), term });
    }

    fn sine(&mut self, a: Known, _: Known) -> Known {
        Known { scalar: a.scalar.sin(), term: self.formulas.push(Sin(a.term)) }
    }

    fn sum(&mut self, a: Known, b: Known) -> Known {
        Known { scalar: a.scalar.plus(b.scalar), term: self.formulas.push(Add(a.term, b.term)) }
    }

    fn product(&mut self, a: Known, b: Known) -> Known {
        Known { scalar: a.scalar.times(b.scalar), term: self.formulas.push(Mul(a.term, b.term)) }
    }

    /// `a · sin b`
    fn wave(&mut self, a: Term, b: Term) -> Term {
        let sine = self.formulas.push(Sin(b));
        self.formulas.push(Mul(a, sine))
    }

    fn as_values(&mut self, a: Known, b: Known) -> Known {
        let scalar = (a.scalar.value() * b.scalar.value().sin()).into();
        Known { scalar, term: self.wave(a.term, b.term) }
    }

    fn loss(&mut self, a: Known, b: Known) -> Known {
        let (x, y) = (a.scalar, b.scalar);
        let scalar = match self.below(2) {
            0 => typed!(|x, y| mse_loss(x, y).into()),
            _ => x.value().squared_error(y.value()).into(),
        };
        let minus_b = self.formulas.scaled(b.term, -1.0);
        let gap = self.formulas.push(Add(a.term, minus_b));
        Known { scalar, term: self.formulas.push(Mul(gap, gap)) }
    }

    fn detached(&mut self, a: Known, _: Known) -> Known {
        let term = self.formulas.push(Number(a.scalar.item()));
        Known { scalar: a.scalar.detach().into(), term }
    }

    /// A traced value from a tensor that nobody keeps.
    fn temporary(&mut self, _: Known, _: Known) -> Known {
        let tensor = self.tensor();
        let term = self.formulas.push(Number(tensor.item()));
        Known { scalar: tensor.traced().into(), term }
    }

    /// Writes `a` into a new input. A write of untraced numbers is a constant, as the manual says;
    /// who writes a traced value means its gradient to pass.
    fn assigned(&mut self, a: Known, b: Known) -> Known {
        let mut tensor = self.tensor();
        let term = match a.scalar {
            Scalar::Traced(source) if self.forgets("`detach`") => {
                tensor.assign(source);
                self.formulas.scaled(a.term, 1.0)
            }
            source => {
                tensor.assign(source.detach());
                self.formulas.push(Number(source.item()))
            }
        };
        self.leaves.push(Leaf { tensor: tensor.clone(), term, used: true });
        let scalar = self.trace(tensor.into());
        self.product(Known { scalar, term }, b)
    }

    fn split(&mut self, a: Known, b: Known) -> Known {
        let Scalar::Traced(whole) = a.scalar else { return self.product(a, b) };
        let (value, tape) = whole.split_tape();
        let scalar = self.trace(value.into());
        let Known { scalar, term } = self.product(Known { scalar, term: a.term }, b);
        let scalar = match scalar {
            _ if self.forgets("`put_tape`") => scalar,
            Scalar::Plain(y) => y.put_tape(tape).into(),
            Scalar::Traced(y) => {
                let (y, own) = y.split_tape();
                y.put_tape(own.merge(tape)).into()
            }
        };
        Known { scalar, term }
    }

    /// `a · sin b + sin p`, for a parameter `p`.
    fn checkpointed(&mut self, a: Known, b: Known) -> Known {
        let n = self.below(OWNER.len());
        let module = self.leaves[n].tensor.clone();
        let traces = !self.forgets("`trace` in the segment");
        let segment = move |p: &Plain, x: Scalar, y: Scalar| {
            let p: Scalar = if traces { p.trace().into() } else { p.clone().into() };
            x.times(y.sin()).plus(p.sin()).traced()
        };
        let (x, y) = (self.trace(a.scalar), b.scalar);
        let scalar: Traced = match self.forgets("to hand over an input") {
            true => {
                typed!(|x| { checkpoint(&module, x, move |p, x| segment(p, x.into(), y.clone())) })
            }
            false => typed!(|x, y| {
                checkpoint(&module, (x, y), move |p, (x, y)| segment(p, x.into(), y.into()))
            }),
        };
        let wave = self.wave(a.term, b.term);
        let sine = self.formulas.push(Sin(self.leaves[n].term));
        Known { scalar: scalar.into(), term: self.formulas.push(Add(wave, sine)) }
    }

    fn custom(&mut self, a: Known, b: Known) -> Known {
        fn slopes<T: Tape>(
            (x, y): (Tensor<(), f64, Cpu, T>, Tensor<(), f64, Cpu, T>),
            _: Tensor<(), f64, Cpu, T>,
            dz: Tensor<(), f64, Cpu, T>,
        ) -> (Tensor<(), f64, Cpu, T>, Tensor<(), f64, Cpu, T>) {
            (y.clone().sin() * &dz, x * y.cos() * dz)
        }
        let wave = |(x, y): (Plain, Plain)| x * y.sin();
        let x = a.scalar;
        let scalar = match b.scalar {
            Scalar::Plain(y) if self.forgets("to hand over an input") => {
                let kept = y.clone();
                let backward = move |_, _, dz: Traced| dz * kept.clone().sin();
                typed!(|x| custom_op_traced("wave", x, |x| wave((x, y)), backward).into())
            }
            y if self.higher => {
                typed!(|x, y| custom_op_traced("wave", (x, y), wave, slopes).into())
            }
            y => typed!(|x, y| custom_op("wave", (x, y), wave, slopes).into()),
        };
        Known { scalar, term: self.wave(a.term, b.term) }
    }

    fn slope(&mut self, a: Known, b: Known) -> Known {
        let askable = self.askable();
        if !self.higher || askable.is_empty() {
            return self.sum(a, b);
        }
        let n = self.below(askable.len());
        self.log.push(format!("  for askable {n}"));
        let Known { scalar: x, term } = askable[n].clone();
        let y = self.product(a, b);
        let loss = y.scalar.traced();
        let scalar: Scalar = match self.below(2) {
            0 => typed!(|x| loss.grad(&x).into()),
            _ => Value::from(loss).grad(&x.value()).into(),
        };
        self.check("`loss.grad`", scalar.item(), self.formulas.difference(y.term, term));
        Known { scalar, term: self.formulas.derivative(y.term, term) }
    }

    /// The transform `grad`, of a function that captures `b`.
    fn transformed(&mut self, a: Known, b: Known) -> Known {
        let x = self.trace(a.scalar);
        let f = |x: Traced| b.scalar.times(x.sin().into()).traced();
        let scalar: Scalar = typed!(|x| grad(x, f).into());
        let argument = self.formulas.scaled(a.term, 1.0);
        let y = self.wave(b.term, argument);
        self.check("`grad`", scalar.item(), self.formulas.difference(y, argument));
        Known { scalar, term: self.formulas.derivative(y, argument) }
    }

    /// Differentiates a loss, asks for some gradients, and updates the model.
    fn end_step(&mut self) {
        self.log.push("the loss".into());
        let (last, other) = (self.results[self.results.len() - 1].clone(), self.operand());
        let Known { scalar, term: loss } = self.sum(last, other);
        let everything = self.below(3) > 0;
        let gradients = match (everything, self.below(2)) {
            (true, 0) => scalar.traced().backward(),
            (true, _) => scalar.value().traced().backward().unwrap(),
            (false, _) => scalar.traced().backward_for(&self.model),
        };
        for (n, Known { scalar: x, term }) in self.askable().into_iter().enumerate() {
            if !everything || self.below(2) == 0 {
                continue;
            }
            let expected = self.formulas.difference(loss, term);
            self.log.push(format!("  asks for askable {n}"));
            // A gradient that should be there is asked for with `get`, which must give it or say why.
            let found = match expected.abs() > 1e-6 {
                true => typed!(|x| gradients.get(&x).item()),
                false => typed!(|x| gradients.try_get(&x).map_or(0.0, |found| found.item())),
            };
            self.check("the gradient", found, expected);
        }
        self.update(loss, &gradients);
    }

    fn update(&mut self, loss: Term, gradients: &Gradients) {
        self.log.push("the update".into());
        let before = [0, 1].map(|n| self.model[n].item());
        let count = if self.forgets("to give the tie to the optimizer") { 2 } else { 3 };
        let mut part: Vec<Plain> = self.model.drain(..count).collect();
        let config = SgdConfig { lr: RATE, ..Default::default() };
        Sgd::new(&part, config).allow_missing_gradients().update(&mut part, gradients).unwrap();
        self.model.splice(..0, part);

        // `begin_step` makes the terms of the two parameters first.
        for n in [0, 1] {
            let step = (before[n] - self.model[n].item()) / RATE;
            self.check("the step", step, self.formulas.difference(loss, n));
        }
        if self.stale.iter().any(|&term| self.formulas.difference(loss, term).abs() > 1e-6) {
            self.faults.push("a gradient at weights from before an update was applied".into());
        }
        if count == 3 && self.model[0].item() != self.model[2].item() {
            self.faults.push("a tie came apart".into());
        }
    }
}
