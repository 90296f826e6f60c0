//! Exported files with the results that they must give, which `check.py` goes through in one process.

use serde_json::{Value as Json, json};
use shapegrad::compile::StepTensors;
use shapegrad::prelude::*;
use std::path::PathBuf;
use std::process::Command;

/// Inputs or outputs, which can be written down.
pub trait Listed: StepTensors {
    fn list(&self) -> Vec<Json>;
}

impl<S: Shape, E: Element> Listed for Tensor<S, E> {
    fn list(&self) -> Vec<Json> {
        // As text, since JSON has no NaN.
        let values: Vec<_> = self.cast::<f64>().to_vec().iter().map(f64::to_string).collect();
        vec![json!({ "dims": self.dims().to_vec(), "values": values.join(" ") })]
    }
}

impl<T: Listed> Listed for Vec<T> {
    fn list(&self) -> Vec<Json> {
        self.iter().flat_map(T::list).collect()
    }
}

impl<A: Listed, B: Listed> Listed for (A, B) {
    fn list(&self) -> Vec<Json> {
        [self.0.list(), self.1.list()].concat()
    }
}

pub struct Case(Json);

impl Case {
    /// Asks `check.py` for a further fact about the file. It lists those that it knows.
    pub fn expect(&mut self, fact: &str, value: impl Into<Json>) -> &mut Self {
        self.0[fact] = value.into();
        self
    }
}

pub struct Cases {
    folder: tempfile::TempDir,
    cases: Vec<Case>,
    pub faults: Vec<String>,
}

impl Cases {
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), cases: Vec::new(), faults: Vec::new() }
    }

    /// Where the next case's file goes.
    pub fn next_path(&self) -> PathBuf {
        self.folder.path().join(format!("{}.onnx", self.cases.len()))
    }

    /// A case for the file at `next_path`. For each of `inputs` it must do as `served` does, which
    /// is to give the same results or to fail.
    pub fn add_saved<M: Params, X: Listed, Y: Listed, F: Fn(&M, X) -> Result<Y, Error>>(
        &mut self,
        name: &str,
        served: &Inference<M, X, Y, F>,
        inputs: impl IntoIterator<Item = X>,
    ) -> &mut Case {
        let run =
            |x: X| json!({ "inputs": x.list(), "outputs": served.run(x).ok().map(|y| y.list()) });
        let runs: Vec<_> = inputs.into_iter().map(run).collect();
        self.cases.push(Case(json!({ "name": name, "path": self.next_path(), "runs": runs })));
        self.cases.last_mut().expect("it was just added")
    }

    /// Exports `served` for `example`, and adds the case.
    pub fn add<M: Params, X: Listed, Y: Listed, F: Fn(&M, X) -> Result<Y, Error>>(
        &mut self,
        name: &str,
        served: &Inference<M, X, Y, F>,
        options: Onnx,
        example: X,
        inputs: impl IntoIterator<Item = X>,
    ) -> &mut Case {
        if let Err(error) = options.save(served, self.next_path(), example) {
            self.faults.push(format!("{name}: {error}"));
        }
        self.add_saved(name, served, inputs)
    }

    /// The same for a function with no model. The first of `inputs` is the example.
    pub fn function<X: Listed, Y: Listed>(
        &mut self,
        name: &str,
        inputs: impl IntoIterator<Item = X>,
        function: fn(X) -> Result<Y, Error>,
    ) -> &mut Case {
        let inputs: Vec<X> = inputs.into_iter().collect();
        let served = compile_inference((), move |(), x| function(x));
        self.add(name, &served, Onnx::new(), inputs[0].clone(), inputs)
    }

    pub fn check(self) {
        let list = self.folder.path().join("cases.json");
        let cases = Json::from_iter(self.cases.into_iter().map(|case| case.0));
        std::fs::write(&list, cases.to_string()).unwrap();
        let python = std::env::var_os("PYTHON").unwrap_or("python3".into());
        let status = Command::new(python).arg("tests/onnx/check.py").arg(list).status();
        assert!(self.faults.is_empty(), "{}", self.faults.join("\n"));
        assert!(status.expect("Python starts").success(), "check.py has listed the faults");
    }
}
