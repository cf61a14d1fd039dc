//! Validating a Blueprint before any Platform uses it.

use platform_api::BlueprintSpec;

use super::schema::{self, Findings};
use super::version::{self, Range};
use super::{own_kind, source, trial};
use crate::BUILT_IN;
use crate::compile::Program;
use crate::fleet::policy::Policy;
use crate::kube::Path;
use crate::model::Problem;

/// All that is known of a Blueprint by itself.
pub struct Review {
    /// Its program, or all that is wrong with it.
    pub program: Result<Program, Vec<Problem>>,
    /// The fields that have no effect, or cannot work. They do not make it invalid.
    pub warnings: Vec<Problem>,
}

/// Compiles a Blueprint, or returns all that is wrong with it.
pub fn check(spec: &BlueprintSpec) -> Result<Program, Vec<Problem>> {
    review(spec).program
}

/// As [`check`], with the warnings too.
pub fn review(spec: &BlueprintSpec) -> Review {
    let root = Path::of("spec");
    let release = &spec.release;
    let mut problems = Policy::of(&spec.rollout).problems;
    if release.upgrade_from.as_deref().is_some_and(|range| Range::parse(range).is_none()) {
        let message = "this is not a semver range; write one such as \">=1.3.0\", \">=1.3.0 <2.0.0\" or \"1.3.x\"";
        problems.push(Problem::invalid(root.key("upgradeFrom"), message));
    }
    if release.upgrade_from.is_some() && version::parse(&release.version).is_none() {
        problems.push(Problem::invalid(root.key("version"), "upgradeFrom needs a semantic version, such as 1.4.0"));
    }
    if release.components.is_empty() {
        // Rolling out an empty release would remove every component of every Platform.
        problems.push(Problem::invalid(root.key("components"), "a Blueprint needs at least one component"));
    }
    problems.extend(own_kind::check(spec));

    let mut source = source::of_release(trial::EXAMPLE, release, &root);
    let Findings { problems: faults, mut warnings } =
        source.schema.as_ref().map(|it| schema::check(it, &root.key("schema"))).unwrap_or_default();
    let schema_is_valid = faults.is_empty();
    source.schema = source.schema.filter(|_| schema_is_valid);
    problems.extend(faults);
    let program = match BUILT_IN.compile(&source) {
        Ok(program) => {
            if schema_is_valid {
                let found = trial::run(&program, source.schema.as_ref());
                problems.extend(found.problems);
                warnings.extend(found.warnings);
            }
            if problems.is_empty() { Ok(program) } else { Err(problems) }
        }
        Err(found) => Err([problems, found].concat()),
    };
    Review { program, warnings }
}
