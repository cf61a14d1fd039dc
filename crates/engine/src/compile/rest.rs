//! Compiling what is left of a faulty spec, so that one check also finds the faults that only rendering shows.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Program, Signature, Source};
use crate::kube::Path;
use crate::model::{Problem, Reason};

/// Each round drops what reads from the last round's faults, and costs a compile.
const ROUNDS: usize = 8;

/// The program of the components that have no fault, and that read from none that has.
pub(crate) fn run(signatures: &[Signature], mut source: Source) -> Option<Program> {
    for _ in 0..ROUNDS {
        let problems = match super::run(signatures, &source) {
            Ok(program) => return Some(program),
            Err(problems) => problems,
        };
        if problems.iter().any(|it| it.reason == Reason::TooLarge || it.reason == Reason::TooManySteps) {
            return None;
        }
        drop_faulty(&mut source, &problems)?;
    }
    None
}

/// `None` if the faults are in nothing that can be dropped.
fn drop_faulty(source: &mut Source, problems: &[Problem]) -> Option<()> {
    let is_sound = |path: &Path| !problems.iter().any(|it| it.outermost().0.starts_with(&path.0));
    let size = |it: &Source| it.components.len() + it.vars.len() + it.outputs.len() + it.defaults.iter().len();
    let before = size(source);
    source.components.retain(|(path, _)| is_sound(path));
    source.vars.retain(|(_, path, _)| is_sound(path));
    source.outputs.retain(|(_, path, _)| is_sound(path));
    source.defaults.take_if(|(path, _)| !["podDefaults", "commonLabels"].iter().all(|it| is_sound(&path.key(it))));

    let left = BTreeSet::from_iter(source.components.iter().map(|(_, it)| it["name"].to_string()));
    for (_, component) in &mut source.components {
        if let Some(Value::Array(names)) = component.get_mut("dependsOn") {
            names.retain(|name| left.contains(&name.to_string()));
        }
    }
    (size(source) < before).then_some(())
}
