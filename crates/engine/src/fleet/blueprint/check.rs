//! Validating a Blueprint or a ComponentType before any Platform uses it.

use std::sync::Arc;

use platform_api::{BlueprintSpec, ComponentTypeSpec};
use serde_json::json;

use super::schema::{self, Findings};
use super::version::{self, Range};
use super::{own_kind, source, trial};
use crate::BUILT_IN;
use crate::compile::{Program, Source, Types};
use crate::fleet::policy::Policy;
use crate::kube::Path;
use crate::model::{Problem, in_type};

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
    review_with(spec, &Types::default())
}

/// As [`review`], in a cluster that has some types.
pub fn review_with(spec: &BlueprintSpec, types: &Types) -> Review {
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

    let source = Source { types: types.clone(), ..source::of_release(trial::EXAMPLE, release, &root) };
    review_source(source, &root.key("schema"), problems)
}

/// All that is wrong with a type by itself. The paths of its own faults are within the ComponentType.
pub fn review_type(spec: &ComponentTypeSpec, types: &Types) -> Findings {
    let (id, user) = (spec.id(), Path::of("spec"));
    let component =
        json!({"name": trial::EXAMPLE, "use": {"type": id.type_, "version": id.version, "with": "${params}"}});
    let source = Source {
        components: vec![(user.clone(), component)],
        schema: spec.schema.as_ref().map(|schema| schema.0.clone().into()),
        types: [Arc::new(spec.clone())].into_iter().chain(types.iter().cloned()).collect(),
        ..Source::default()
    };
    let own = |path: Path| in_type(&path).filter(|(of, _)| *of == id).map_or(path, |(_, path)| path);
    let relocate = |all: Vec<Problem>| {
        // What is said of the made-up arguments is no fault of the type.
        let about_type = all
            .into_iter()
            .filter(|it| !it.path.0.starts_with(&user.key("use").0) && it.path.key_at(1) != "parameters");
        Vec::from_iter(about_type.map(|mut problem| {
            problem.used_at.pop_if(|last| *last == user.key("use"));
            Problem { path: own(problem.path), used_at: problem.used_at.into_iter().map(own).collect(), ..problem }
        }))
    };
    let Review { program, warnings } = review_source(source, &user.key("schema"), Vec::new());
    Findings { problems: relocate(program.err().unwrap_or_default()), warnings: relocate(warnings) }
}

fn review_source(mut source: Source, schema: &Path, mut problems: Vec<Problem>) -> Review {
    let Findings { problems: faults, mut warnings } =
        source.schema.as_ref().map(|it| schema::check(it, schema)).unwrap_or_default();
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
        Err(found) => {
            let schema = source.schema.clone();
            let rest = BUILT_IN.compile_rest(source).filter(|_| schema_is_valid);
            Err([problems, found, rest.map(|it| trial::run(&it, schema.as_ref()).problems).unwrap_or_default()]
                .concat())
        }
    };
    Review { program, warnings }
}
