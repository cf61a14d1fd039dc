//! From a [`Program`] to steps with their manifests, as far as the cluster's present state allows.
//!
//! Components are rendered in dependency order, so each sees the outputs of those before it. A value that comes from
//! an object which does not exist yet is [`UNKNOWN`], and its step waits. If such a value decides *which* objects a
//! component has, the component is incomplete, and nothing of it may be pruned.

mod adoption;
mod again;
mod checks;
mod context;
mod draft;
mod finish;
mod ineffective;
mod nesting;
mod outputs;
mod renderer;
mod rendering;
mod rules;
mod schema_defaults;
pub(crate) mod scope;
mod tab;
mod unit;

use serde_json::Value;

pub(crate) use self::again::Detached;
pub(crate) use self::checks::*;
pub(crate) use self::context::{Context, Origin, Pinned};
pub(crate) use self::draft::*;
use self::renderer::Renderer;
pub use self::rendering::{Group, Inputs, Output, Rendering};
use self::scope::Scope;
use crate::compile;
use crate::compile::{MAX_STEPS, Program, Shape, Signature, Source};
use crate::expr::Budget;
use crate::kube::{Path, limits, naming, size};
use crate::model::{Kinds, Problem, Reason};
use crate::rules::{Judge, RuleSet};

/// A component type.
#[derive(Clone, Copy, Debug)]
pub struct Type {
    /// Its field in a component.
    pub name: &'static str,
    /// The name of its main step.
    pub(crate) main: &'static str,
    /// Its outputs, from its field as written, with expressions unevaluated.
    pub(crate) outputs: fn(&Value) -> Shape,
    /// The paths of its problems are relative to the component.
    pub(crate) expand: fn(&Context) -> Result<Expansion, Problem>,
}

/// The component types and the table of kinds that a spec is compiled, rendered and planned with.
pub struct Registry {
    /// The component types.
    pub types: Vec<Type>,
    /// The table of kinds.
    pub kinds: Box<dyn Kinds>,
    /// The rules for other operators' kinds.
    pub catalog: RuleSet,
}

impl Registry {
    /// What judges objects in a cluster that has these KindRules.
    pub fn judge<'a>(&'a self, installed: &'a RuleSet) -> Judge<'a> {
        Judge { kinds: &*self.kinds, installed, catalog: &self.catalog }
    }

    /// Compiles a spec, or returns all that is wrong with it.
    pub fn compile(&self, source: &Source) -> Result<Program, Vec<Problem>> {
        let types: Vec<_> = self.types.iter().map(|it| Signature { name: it.name, outputs: it.outputs }).collect();
        compile::run(&types, source)
    }

    /// Expands a program, or returns all that is wrong with it.
    pub fn render<'a>(&self, program: &'a Program, inputs: Inputs) -> Result<Rendering<'a>, Vec<Problem>> {
        self.render_within(program, inputs, &mut Budget::default())
    }

    /// As [`Self::render`], drawing on a budget.
    pub(crate) fn render_within<'a>(
        &self,
        program: &'a Program,
        inputs: Inputs,
        budget: &mut Budget,
    ) -> Result<Rendering<'a>, Vec<Problem>> {
        budget.hold(size::of(inputs.params).bytes);
        budget.check(|| Path::of("spec.parameters")).map_err(|problem| vec![problem])?;
        let scope = Scope::new(program, inputs.platform, inputs.params);
        let mut out =
            Rendering { warnings: ineffective::of_platform(program, inputs.platform), ..Rendering::empty(scope) };
        let (kinds, problems) = (&*self.kinds, check_platform(inputs));
        let mut renderer = Renderer { kinds, inputs, out: &mut out, budget, problems };
        for component in &program.components {
            let Some(type_) = self.types.iter().find(|it| it.name == component.type_.name) else {
                return Err(vec![Problem::invalid(component.path.clone(), "this registry has no such component type")]);
            };
            renderer.component(component, type_);
            renderer.budget.check(|| component.path.clone()).map_err(|problem| vec![problem])?;
            if renderer.out.steps.len() > MAX_STEPS {
                return Err(vec![unit::too_many_steps().under(&component.path)]);
            }
        }
        renderer.outputs();
        renderer.try_rules();
        renderer.budget.check(Path::default).map_err(|problem| vec![problem])?;
        renderer.check_collisions();
        let mut problems = renderer.problems;
        problems.extend(nesting::mark(inputs.platform, &mut out).err());
        if !problems.is_empty() {
            problems.dedup();
            problems.truncate(limits::PROBLEMS);
            return Err(problems);
        }
        let all = 0..out.steps.len();
        finish::stamp(kinds, &mut out.steps, all);
        Ok(out)
    }
}

fn check_platform(Inputs { platform, access, .. }: Inputs) -> Vec<Problem> {
    let spec = &platform.spec;
    let mut problems = Vec::new();
    if access.require_service_account && spec.service_account_name.is_none() {
        let message = "this controller acts only as a ServiceAccount; name one of this namespace";
        problems.push(Problem::new(Reason::ServiceAccountRequired, Path::of("spec.serviceAccountName"), message));
    }
    for (field, entries) in [("commonLabels", &spec.common_labels), ("commonAnnotations", &spec.common_annotations)] {
        for (key, value) in entries {
            let message = if !naming::is_label_key(key) {
                "a key is up to 63 letters, digits, dashes, dots and underscores, after an optional domain and slash"
            } else if field == "commonLabels" && !naming::is_label_value(value) {
                "a label's value is up to 63 letters, digits, dashes, dots and underscores"
            } else {
                continue;
            };
            problems.push(Problem::invalid(Path::of("spec").key(field).key(key), message));
        }
    }
    problems
}
