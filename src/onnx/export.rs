//! The steps of an export, and the names and sizes with which the file meets its user.

use super::probes::{DynamicAxis, Group, Probes};
use super::proto::{self, Dimension, ValueInfo};
use super::template::Template;
use super::trace::{Function, refusal};
use super::translate::{Names, translate};
use super::{file, verify::verify};
use crate::array::Array;
use crate::error::Result;
use std::collections::HashSet;
use std::path::Path;

/// What the user has said of one axis of an input.
#[derive(Clone, Debug)]
pub struct AxisSetting {
    pub input: String,
    pub axis: usize,
    /// With none, the axis is fixed.
    pub name: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub inputs: Option<Vec<String>>,
    pub outputs: Option<Vec<String>>,
    pub axes: Vec<AxisSetting>,
    pub largest_file: Option<u64>,
}

/// A model and its function, without their types.
pub struct Subject<'a> {
    pub function: Function<'a>,
    pub example: Vec<Array>,
    /// For each input, the sizes that its type gives its axes.
    pub static_sizes: Vec<&'static [Option<usize>]>,
    pub parameters: Vec<(String, Array)>,
}

pub fn export(subject: Subject<'_>, settings: &Settings, path: &Path) -> Result<()> {
    let inputs = names_of("input", settings.inputs.as_ref(), subject.example.len())?;
    let axes = dynamic_axes(&subject, &inputs, &settings.axes)?;
    let probes = Probes::record(subject.function, &subject.example, axes)?;
    let template = Template::fit(&probes.traces)?;
    for inputs in probes.further_inputs() {
        verify(&template, subject.function, inputs?)?;
    }
    for group in &probes.groups {
        for inputs in probes.distant_inputs(group) {
            if verify(&template, subject.function, inputs?)? {
                break;
            }
        }
    }

    if template.outputs.is_empty() {
        return Err(refusal("the function returns no tensor"));
    }
    let outputs = names_of("output", settings.outputs.as_ref(), template.outputs.len())?;
    let names = Names { inputs, outputs, parameters: subject.parameters };
    check_names(&names)?;
    let (node, initializers) = translate(&template, &names)?;

    let symbols = symbols(&probes.groups, &names.inputs);
    let describe = |(name, position): (&String, usize)| {
        let node = &template.nodes[position];
        let dimension = |axis: usize| {
            let is_equal = |group: &Group| {
                let DynamicAxis { input, axis: its, .. } = group.axes[0];
                template.nodes[input].dims[its] == node.dims[axis]
            };
            let symbol = probes.groups.iter().position(is_equal).map(|n| symbols[n].clone());
            let dim_value = node.fixed(axis);
            let dim_param =
                symbol.or_else(|| dim_value.is_none().then(|| format!("{name}_{axis}")));
            Dimension { dim_value, dim_param }
        };
        ValueInfo::new(name, node.step.dtype, Some((0..node.dims.len()).map(dimension).collect()))
    };
    let graph = proto::Graph {
        node,
        name: "main".into(),
        initializer: Vec::new(),
        input: names.inputs.iter().zip(0..).map(describe).collect(),
        output: names.outputs.iter().zip(template.outputs.iter().copied()).map(describe).collect(),
    };
    file::save(path, graph, &initializers, settings.largest_file.unwrap_or(file::LARGEST_FILE))
}

/// The names of `count` inputs or outputs.
fn names_of(role: &str, given: Option<&Vec<String>>, count: usize) -> Result<Vec<String>> {
    match given {
        None if count == 1 => Ok(vec![role.into()]),
        None => Ok((0..count).map(|n| format!("{role}_{n}")).collect()),
        Some(names) if names.len() == count => Ok(names.clone()),
        Some(names) => Err(refusal(format!(
            "the function has {count} {role} tensors, but their names are {names:?}"
        ))),
    }
}

fn check_names(names: &Names) -> Result<()> {
    let mut taken = HashSet::new();
    let paths = names.parameters.iter().map(|(path, _)| path);
    for name in paths.chain(&names.inputs).chain(&names.outputs) {
        if name.is_empty() || name.starts_with('/') {
            return Err(refusal(format!("the name {name:?} is empty or starts with a slash")));
        }
        if !taken.insert(name) {
            return Err(refusal(format!(
                "two of the inputs, outputs and parameters are called `{name}`. Choose other names \
                 with `Onnx::inputs` and `Onnx::outputs`"
            )));
        }
    }
    Ok(())
}

/// The `usize` axes that the user has not fixed.
fn dynamic_axes(
    subject: &Subject<'_>,
    inputs: &[String],
    settings: &[AxisSetting],
) -> Result<Vec<DynamicAxis>> {
    let mut axes = Vec::new();
    for (input, sizes) in subject.static_sizes.iter().enumerate() {
        for axis in (0..sizes.len()).filter(|&axis| sizes[axis].is_none()) {
            let description = format!("axis {axis} of `{}`", inputs[input]);
            axes.push(DynamicAxis { input, axis, name: None, description });
        }
    }
    for AxisSetting { input, axis, name } in settings {
        let is_meant = |it: &DynamicAxis| inputs[it.input] == *input && it.axis == *axis;
        let Some(position) = axes.iter().position(is_meant) else {
            let known: Vec<_> = axes.iter().map(|it| it.description.as_str()).collect();
            let known = if known.is_empty() { "none".into() } else { known.join(", ") };
            return Err(refusal(format!(
                "axis {axis} of `{input}` is not among the dynamic axes: {known}"
            )));
        };
        match name {
            Some(_) => axes[position].name = name.clone(),
            None => drop(axes.remove(position)),
        }
    }
    let size = |it: &DynamicAxis| subject.example[it.input].dims()[it.axis];
    for a in axes.iter().filter(|it| it.name.is_some()) {
        if let Some(b) = axes.iter().find(|b| b.name == a.name && size(b) != size(a)) {
            let (a, b) = (&a.description, &b.description);
            return Err(refusal(format!(
                "{a} and {b} have one name, but two sizes in the example"
            )));
        }
    }
    Ok(axes)
}

/// The name in the file of each group's size.
fn symbols(groups: &[Group], inputs: &[String]) -> Vec<String> {
    let symbol = |group: &Group| {
        let DynamicAxis { input, axis, .. } = group.axes[0];
        let given = group.axes.iter().find_map(|it| it.name.clone());
        given.unwrap_or_else(|| format!("{}_{axis}", inputs[input]))
    };
    groups.iter().map(symbol).collect()
}
