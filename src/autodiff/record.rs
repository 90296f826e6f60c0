//! How an op puts itself on the tape.
//!
//! ```text
//! let record = Record::of("exp", [&x], Save::Output);
//! record.finish(kernel(x.into_array()), |cx, dy| [Some(dy * cx.output())])
//! ```

use super::anomaly::Watch;
use super::graph::{Backward, Node, Output};
use super::identity::Identity;
use super::var::Origin;
use super::{Context, Edge, Var};
use crate::array::Array;
use crate::error::Result;
use std::sync::Arc;

/// What the derivative needs. What is not saved is freed, or overwritten in place.
#[derive(Clone, Copy, PartialEq)]
pub enum Save {
    Nothing,
    Inputs,
    Output,
    InputsAndOutput,
    /// For a product of the first two inputs: each, if the other gets a gradient.
    Factors,
}

/// An op that has begun. It is made before the kernel runs, which may then consume the inputs.
pub struct Record(State, Option<Box<Watch>>);

enum State {
    /// There is nothing to record, and the outputs will have this origin.
    Unrecorded(Origin),
    Live {
        name: &'static str,
        inputs: Vec<Edge>,
        saved: Vec<Option<Array>>,
        save: Save,
    },
}

impl Record {
    pub fn of<'a>(
        name: &'static str,
        vars: impl IntoIterator<Item = &'a Var, IntoIter: Clone>,
        save: Save,
    ) -> Self {
        let vars = vars.into_iter();
        let watch = Watch::forward(name, vars.clone());
        if !vars.clone().any(Var::is_traced) {
            let tainted = vars.clone().any(Var::taints);
            return Self(
                State::Unrecorded(if tainted { Origin::OffTape } else { Origin::Plain }),
                watch,
            );
        }
        let mut inputs = Vec::with_capacity(vars.size_hint().0);
        for var in vars.clone() {
            match var.edge(name, false) {
                Ok(edge) => inputs.push(edge),
                Err(mistake) => return Self(State::Unrecorded(mistake), watch),
            }
        }
        let live = |n: usize| !matches!(inputs[n], Edge::Constant(_));
        if !(0..inputs.len()).any(live) {
            // The result is a constant. It stands for the one named tensor that went into it, in
            // case that is traced later; to stand for several takes a node.
            let mut named = inputs.iter().filter(|edge| matches!(edge, Edge::Constant(Some(_))));
            if let (edge, None) = (named.next(), named.next()) {
                let edge = edge.cloned().unwrap_or(Edge::Constant(None));
                return Self(State::Unrecorded(Origin::Traced(edge)), watch);
            }
        }
        let saved = match save {
            Save::Nothing | Save::Output => Vec::new(),
            Save::Inputs | Save::InputsAndOutput => vars.map(|x| Some(x.array().clone())).collect(),
            Save::Factors => {
                vars.zip([1, 0]).map(|(x, other)| live(other).then(|| x.array().clone())).collect()
            }
        };
        Self(State::Live { name, inputs, saved, save }, watch)
    }

    pub(super) fn from_edges(name: &'static str, inputs: Vec<Edge>) -> Self {
        Self(State::Live { name, inputs, saved: Vec::new(), save: Save::Nothing }, None)
    }

    /// Whether a backward closure may be called.
    pub fn is_live(&self) -> bool {
        matches!(self.0, State::Live { .. })
    }

    /// Ends an op of one output. `backward` gives a gradient for each input in order, with that
    /// input's dims and type; `None` stands for zero, or for one that is not wanted.
    #[inline]
    pub fn finish<G: IntoIterator<Item = Option<Var>>>(
        self,
        output: Array,
        backward: impl Fn(&Context<'_>, Var) -> G + Send + Sync + 'static,
    ) -> Var {
        if !self.is_live() || !output.dtype().is_float() {
            return self.unrecorded(output);
        }
        self.finish_boxed(
            output,
            Box::new(move |cx, dys, give| {
                hand_out(backward(cx, dys[0].take().expect("the only output has one")), give);
                Ok(())
            }),
        )
    }

    fn finish_boxed(self, output: Array, backward: Backward) -> Var {
        let identity = Identity::fresh();
        let node =
            self.node(std::slice::from_ref(&output), std::slice::from_ref(&identity), backward);
        let edge = Edge::Node(identity.id, node);
        Var::new(output, Some(identity), Origin::Traced(edge))
    }

    /// Ends an op of any number of outputs. `backward` is given the gradient of each that has one.
    pub fn finish_many(
        self,
        outputs: Vec<Array>,
        backward: impl Fn(&Context<'_>, Vec<Option<Var>>) -> Result<Vec<Option<Var>>>
        + Send
        + Sync
        + 'static,
    ) -> Vec<Var> {
        if !self.is_live() || outputs.is_empty() {
            return outputs.into_iter().map(|output| self.unrecorded(output)).collect();
        }
        let identities: Vec<_> = outputs.iter().map(|_| Identity::fresh()).collect();
        let backward: Backward = Box::new(move |cx, dys, give| {
            hand_out(backward(cx, dys.iter_mut().map(Option::take).collect())?, give);
            Ok(())
        });
        let node = self.node(&outputs, &identities, backward);
        let attach = |(output, identity): (Array, Arc<Identity>)| {
            let edge = match output.dtype().is_float() {
                true => Edge::Node(identity.id, Arc::clone(&node)),
                false => Edge::Constant(None),
            };
            Var::new(output, Some(identity), Origin::Traced(edge))
        };
        outputs.into_iter().zip(identities).map(attach).collect()
    }

    #[inline]
    fn inspect(&self, outputs: &[Array]) {
        if let Some(watch) = &self.1 {
            outputs.iter().for_each(|output| watch.inspect(output));
        }
    }

    /// An integer result is a constant, though it stays traced.
    fn unrecorded(&self, output: Array) -> Var {
        self.inspect(std::slice::from_ref(&output));
        let origin = match &self.0 {
            State::Unrecorded(Origin::OffTape) if !output.dtype().is_float() => Origin::Plain,
            State::Unrecorded(origin) => origin.clone(),
            State::Live { .. } => Origin::Traced(Edge::Constant(None)),
        };
        Var::new(output, None, origin)
    }

    fn node(self, arrays: &[Array], identities: &[Arc<Identity>], backward: Backward) -> Arc<Node> {
        self.inspect(arrays);
        let State::Live { name, inputs, mut saved, save } = self.0 else { unreachable!() };
        if matches!(save, Save::Output | Save::InputsAndOutput) {
            saved.reserve_exact(inputs.len() + arrays.len() - saved.len());
            saved.resize(inputs.len(), None);
            saved.extend(arrays.iter().cloned().map(Some));
        }
        let output = |identity: &Arc<Identity>| Output {
            id: identity.id,
            holders: Arc::downgrade(identity),
        };
        let outputs = identities.iter().map(output).collect();
        Arc::new(Node { name, inputs, outputs, saved, backward })
    }
}

fn hand_out(gradients: impl IntoIterator<Item = Option<Var>>, give: &mut dyn FnMut(usize, Var)) {
    for (input, gradient) in gradients.into_iter().enumerate() {
        if let Some(gradient) = gradient {
            give(input, gradient);
        }
    }
}
