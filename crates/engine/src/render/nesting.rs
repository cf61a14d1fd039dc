//! Keeping nested Platforms within their limits.

use std::collections::HashMap;
use std::sync::Arc;

use platform_api::{DRIVEN_BY_ANNOTATION, Platform};

use super::rendering::Rendering;
use crate::kube::{Kind, Path, kinds};
use crate::model::{Body, Nesting, Problem, Reason, Step, ledger};

/// Notes on each object that may be or drive a Platform where it would stand, and refuses one that is too far down.
pub fn mark(platform: &Platform, rendering: &mut Rendering) -> Result<(), Problem> {
    let own = Nesting::of(platform);
    // The parent of an instance of an own kind cannot always tell that it drives a Platform.
    if let Some(message) = own.excess() {
        return Err(Problem::new(Reason::NestedTooDeep, Path::of("spec"), message));
    }
    let own_kind = ledger::annotation(platform, DRIVEN_BY_ANNOTATION).and_then(Kind::parse);
    let is_platform = |kind: &Kind| *kind == kinds::PLATFORM || own_kind.as_ref() == Some(kind);
    let is_marked = |kind: &&Kind| is_platform(kind) || own.level > 0 && kind.group.contains('.');
    let mut counts: HashMap<Kind, usize> = HashMap::new();
    for kind in rendering.steps.iter().filter_map(Step::desired).map(|it| &it.target.key.kind).filter(is_marked) {
        *counts.entry(kind.clone()).or_default() += 1;
    }
    for index in (0..rendering.steps.len()).filter(|_| !counts.is_empty()) {
        let Body::Write(desired) = &mut rendering.steps[index].body else { continue };
        let Some(below) = counts.get(&desired.target.key.kind).map(|count| own.below(*count)) else { continue };
        if let Some(message) = below.excess().filter(|_| is_platform(&desired.target.key.kind)) {
            let problem = Problem::new(Reason::NestedTooDeep, Path::default(), message);
            return Err(rendering.problem_of(&rendering.steps[index], problem));
        }
        Arc::make_mut(desired).nesting = Some(below);
    }
    Ok(())
}
