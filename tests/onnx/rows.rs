//! Each row of the op table. The axes that the row varies are dynamic in its file.

use crate::cases::Cases;
use crate::erased::Any;
use crate::suite::layout::Layout;
use crate::suite::table::{Row, Values};
use shapegrad::prelude::*;

/// The size of the example, and those at which the file is run.
const EXAMPLE: usize = 5;
const SIZES: [usize; 4] = [1, 2, 12, 47];

/// The rows that export only at a fixed size, with a word of the error that they get otherwise.
const FIXED: &[(&str, &str)] = &[
    // The size is the width, which the table of frequencies is made for.
    ("rotary", "made on the host"),
    ("rotary, interleaved", "made on the host"),
    // The size is a setting of the op, or one axis must be twice another.
    ("conv, depthwise", "other ops"),
    ("gru, padded and reversed", "other ops"),
    ("conv_transpose", "no other size"),
];

/// The rows that draw random numbers.
const RANDOM: &[&str] = &[
    "Dropout",
    "DropPath",
    "transformer encoder",
    "attention, with dropout and a bias for each query",
];

fn draw(row: &Row, size: usize) -> Vec<Any> {
    let source = Cpu::seeded(size as u64 + 100);
    (row.inputs)(size.max(row.least)).iter().map(|input| input.draw(&source)).collect()
}

fn values(inputs: Vec<Any>) -> Values {
    inputs.iter().map(|x| x.values.detach()).collect()
}

/// Options that fix each axis of `example`, except where `other` has another size.
fn fixing(example: &Values, other: &Values) -> Onnx {
    let names: Vec<_> = (0..example.len()).map(|n| format!("x{n}")).collect();
    let axes = (0..example.len()).flat_map(|n| (0..8).map(move |axis| (n, axis)));
    axes.filter(|&(n, axis)| example[n].dims()[axis] == other[n].dims()[axis])
        .fold(Onnx::new().inputs(&names), |options, (n, axis)| options.fix(&names[n], axis))
}

fn add_row(cases: &mut Cases, row: &Row) -> Result<(), Error> {
    let forms = draw(row, EXAMPLE);
    let served = compile_inference((), |(), values: Values| {
        let input = |(form, values): (&Any, Tensor<_, f64>)| Any {
            dims: values.dims()[8 - form.dims.len()..].to_vec(),
            values: values.traced(),
            dtype: form.dtype,
        };
        let inputs: Vec<_> = forms.iter().zip(values).map(input).collect();
        Ok((row.function)(&inputs, Layout::Plain).values.detach())
    });
    let (example, path) = (values(forms.clone()), cases.next_path());
    let saved =
        fixing(&example, &values(draw(row, EXAMPLE + 1))).save(&served, &path, example.clone());
    let is_refused = |word: &str| match &saved {
        Err(error) if error.to_string().contains(word) && !path.exists() => Ok(()),
        other => Err(Error::from(format!("{other:?} is no refusal with {word:?}"))),
    };
    if RANDOM.contains(&row.name.as_str()) {
        return is_refused("`random`");
    }
    // A row of a host op is called `feature: op`, and then perhaps a comma and more.
    if let Some(("fft" | "linalg", rest)) = row.name.split_once(": ") {
        return is_refused(&format!("the op `{}`", rest.split(',').next().unwrap_or(rest)));
    }
    if let Some((_, word)) = FIXED.iter().find(|(name, _)| *name == row.name) {
        is_refused(word)?;
        fixing(&example, &example).save(&served, &path, example.clone())?;
        let source = Cpu::seeded(0);
        let other = (row.inputs)(EXAMPLE).iter().map(|input| input.draw(&source)).collect();
        cases.add_saved(&row.name, &served, [values(other)]);
        return Ok(());
    }
    saved?;
    cases.add_saved(&row.name, &served, SIZES.map(|size| values(draw(row, size))));
    Ok(())
}

pub fn add(cases: &mut Cases) {
    for row in &crate::suite::rows::<f32>() {
        if let Err(error) = add_row(cases, row) {
            cases.faults.push(format!("{}: {error}", row.name));
            _ = std::fs::remove_file(cases.next_path());
        }
    }
}
