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
    for step in rendering.steps.iter_mut().filter(|_| !counts.is_empty()) {
        let Body::Write(desired) = &mut step.body else { continue };
        let Some(below) = counts.get(&desired.target.key.kind).map(|count| own.below(*count)) else { continue };
        if let Some(message) = below.excess().filter(|_| is_platform(&desired.target.key.kind)) {
            let path = rendering.scope.program.components[step.group].path.clone();
            return Err(Problem::new(Reason::NestedTooDeep, path, message));
        }
        Arc::make_mut(desired).nesting = Some(below);
    }
    Ok(())
}
