//! Rendering one use of a type, in place. Its components become groups of the Platform, in a scope of their own.

use std::collections::BTreeMap;
use std::mem::swap;
use std::sync::Arc;

use platform_api::Component;
use serde_json::{Value, json};

use super::Renderer;
use crate::compile::{CompiledType, Program, TypeBody};
use crate::expr::validate::Checker;
use crate::expr::{Data, Piece};
use crate::kube::{Path, limits, schema, size, suggest};
use crate::model::{Problem, Reason, UNKNOWN, ledger};
use crate::render::frame::Frame;
use crate::render::ineffective;
use crate::render::scope::{Binding, Evaluated, Held, Locals, Scope, Sinks};
use crate::render::tab::check_depth;
use crate::render::unit::Unit;

/// A type's arguments, with their defaults.
#[derive(Clone)]
pub(super) struct Arguments {
    /// It has [`UNKNOWN`] where a string holds secrets.
    pub plain: Value,
    pub secrets: Vec<(Path, Vec<Piece>)>,
}

/// One use of a type, before its body is known.
pub(super) struct Instance<'a> {
    pub unit: Unit<'a>,
    pub type_: &'a CompiledType,
    pub component: Component,
    pub frame: Frame,
    pub arguments: Arguments,
}

/// Why a use of a type has no steps.
pub(super) enum Obstacle {
    Waits(String),
    /// The problems have been reported.
    Invalid,
}

impl Renderer<'_, '_> {
    /// `evaluated` is the `use` component, with every value known.
    pub(super) fn instance(&mut self, unit: Unit, type_: &CompiledType, evaluated: Evaluated) -> Binding {
        let (problems, warnings) = (self.problems.len(), self.out.warnings.len());
        let rendered = self.prepare(unit, type_, evaluated).and_then(|instance| match &type_.body {
            TypeBody::Components(program) => {
                if type_.schema.is_none() {
                    let with = unit.compiled.path.key("use").key("with");
                    self.out.warnings.extend(ineffective::unread(program, &instance.arguments.plain, &with));
                }
                Ok(self.body(&instance, program.clone()))
            }
            TypeBody::Module(module) => self.module(&instance, module),
        });
        for (all, from) in [(&mut self.problems, problems), (&mut self.out.warnings, warnings)] {
            for new in all.split_off(from).into_iter().map(|it| it.used_by(&unit.compiled.path)) {
                // Each item of a `forEach` would repeat it.
                if all.len() < limits::PROBLEMS
                    && !all.iter().any(|it| (&it.path, &it.used_at) == (&new.path, &new.used_at))
                {
                    all.push(new);
                }
            }
        }
        rendered.unwrap_or_else(|obstacle| match obstacle {
            Obstacle::Waits(why) => self.undecided(unit, why),
            Obstacle::Invalid => self.undecided(unit, String::new()),
        })
    }

    pub(super) fn refuse(&mut self, problems: impl IntoIterator<Item = Problem>) -> Obstacle {
        self.problems.extend(problems);
        Obstacle::Invalid
    }

    fn prepare<'a>(
        &mut self,
        unit: Unit<'a>,
        type_: &'a CompiledType,
        evaluated: Evaluated,
    ) -> Result<Instance<'a>, Obstacle> {
        let (Evaluated { mut value, embedded, .. }, compiled) = (evaluated, unit.compiled);
        let read = unit.read(&self.out.scope.frame, &mut value);
        let (component, _) = read.map_err(|found| self.refuse(found.into_iter().map(|it| it.under(&compiled.path))))?;
        let scope = &self.out.scope;
        let deciders = [Some(&compiled.body), compiled.when.as_ref(), compiled.for_each.as_ref()].into_iter().flatten();
        let decided_by = Vec::from_iter(deciders.flat_map(|node| scope.live_reads(node)));

        let (outer, suffix) = (&scope.frame, unit.suffix());
        let first_name = component.renamed_from.as_ref().unwrap_or(&compiled.name);
        let stem =
            || format!("{}-{first_name}{suffix}", outer.stem.as_deref().unwrap_or(ledger::name(self.inputs.platform)));
        let with = value["use"]["with"].take();
        let frame = Frame {
            index: None,
            component: format!("{}{}.", outer.component, compiled.name),
            unit: format!("{}.", unit.name(outer)),
            former_unit: outer
                .former_unit_of(&compiled.name, component.renamed_from.as_deref(), &suffix)
                .map(|it| it + "."),
            stem: Some(component.object_name.clone().unwrap_or_else(stem)),
            depends_on: self.dependencies(compiled),
            decided_by,
            stated: None,
            fields: value.as_object().cloned().unwrap_or_default(),
            used_at: [compiled.path.key("use")].into_iter().chain(outer.used_at.iter().cloned()).collect(),
            revision: outer.revision.clone(),
            edition: outer.edition.clone(),
        };
        let frame = Frame { stated: Some(self.stated(compiled)), ..frame };
        let secrets = Vec::from_iter(embedded.into_iter().map(|(path, pieces)| (Path(path.0[2..].to_vec()), pieces)));
        let mut arguments = Arguments { plain: if with.is_null() { json!({}) } else { with }, secrets };
        self.check_arguments(unit, type_, &mut arguments)?;
        Ok(Instance { unit, type_, component, frame, arguments })
    }

    fn check_arguments(&mut self, unit: Unit, type_: &CompiledType, arguments: &mut Arguments) -> Result<(), Obstacle> {
        let (compiled, with, plain) = (unit.compiled, Path::of("use.with"), &mut arguments.plain);
        if !plain.is_object() {
            let problem = Problem::invalid(with, "this must be a map of arguments, such as {storage: 2Gi}");
            return Err(self.refuse([problem.of_type().under(&compiled.path)]));
        }
        for (path, _) in &arguments.secrets {
            path.in_document(plain).into_iter().for_each(|place| *place = UNKNOWN.into());
        }
        let Some(schema) = &type_.schema else { return Ok(()) };
        schema::settle_while(plain, schema, &mut |bytes| self.budget.hold(bytes));
        let faults = Checker::for_parameters().check_within(plain, schema, &with, self.budget);
        let expressions = compiled.body.expressions();
        let computed = |field: &Path| {
            Vec::from_iter(expressions.iter().filter(|it| it.path.overlaps(field)).flat_map(|it| it.references()))
        };
        let scope = &self.out.scope;
        let is_live = |root: &String| scope.program.variables.get(root).is_some_and(|it| scope.is_live(*it));
        // What another operator has put in a status so far must not stall the whole Platform.
        if let Some(fault) =
            faults.iter().find(|fault| !fault.in_key && computed(&fault.path).iter().any(|it| is_live(&it.root)))
        {
            return Err(Obstacle::Waits(format!("{}: {}", fault.path, fault.message)));
        }
        let problem = |fault: crate::expr::validate::Fault| {
            let is_type_error = fault.in_key || computed(&fault.path).is_empty();
            let problem =
                Problem::new(Reason::InvalidParameters, fault.path, format!("for {}: {}", type_.id, fault.message));
            Problem { in_key: fault.in_key, is_type_error, ..problem }.under(&compiled.path)
        };
        if faults.is_empty() { Ok(()) } else { Err(self.refuse(Vec::from_iter(faults.into_iter().map(problem)))) }
    }

    /// Renders a type's components, and gives its outputs.
    pub(super) fn body(&mut self, instance: &Instance, program: Arc<Program>) -> Binding {
        let (index, first_step) = (self.out.inner.len(), self.out.steps.len());
        let (first_group, Arguments { plain, secrets }) = (self.out.groups.len(), instance.arguments.clone());
        self.budget.hold(size::of(&plain).bytes + size::stored(&instance.frame.fields));
        let (frame, params) =
            (Frame { index: Some(index), ..instance.frame.clone() }, Data::with_secrets(plain, secrets));
        self.out.inner.push(Scope::of(Held::OfType(program.clone()), frame, self.out.scope.platform.clone(), params));

        let first_problem = self.problems.len();
        swap(&mut self.out.scope, &mut self.out.inner[index]);
        let is_whole = self.components(&program).is_ok();
        let binding = if is_whole { self.outputs_of_type(&program) } else { Binding::Pending };
        swap(&mut self.out.scope, &mut self.out.inner[index]);

        place_at_overrides(instance, &program, &mut self.problems[first_problem..]);
        if self.out.groups[first_group..].iter().all(|group| group.complete) {
            self.check_inner_names(instance, &program, first_step);
        }
        binding
    }

    /// An output that has no value yet is left out, so that only its own readers wait.
    fn outputs_of_type(&mut self, program: &Program) -> Binding {
        let (mut outputs, mut live) = (BTreeMap::new(), false);
        for output in &program.outputs {
            let scope = &self.out.scope;
            let Evaluated { value, embedded, unknown, mut problems, .. } =
                scope.evaluate_with(Sinks::Anywhere, &output.value, Locals::default(), self.budget);
            live |= !unknown.is_empty() || !scope.live_reads(&output.value).is_empty();
            problems.extend(check_depth(size::of(&value), Path::default).err());
            if unknown.is_empty() {
                outputs.insert(output.name.clone(), Data::with_secrets(value, embedded));
            }
            self.problems.extend(problems.into_iter().map(|problem| problem.under(&output.path)));
        }
        Binding::Known { data: Data::Map(outputs), live }
    }

    /// Refuses `overrides` and `ignoreFields` that name no inner component. That component checks the rest of the name.
    fn check_inner_names(&mut self, instance: &Instance, program: &Program, first_step: usize) {
        let Instance { component, frame, unit, type_, .. } = instance;
        let overridden = component.overrides.keys().map(|key| (key, Path::of("overrides").key(key)));
        let ignored =
            component.ignore_fields.iter().enumerate().map(|(at, it)| (it, Path::of("ignoreFields").index(at)));
        let steps = || self.out.steps[first_step..].iter().filter_map(|it| it.name.strip_prefix(&frame.unit));
        for (entry, path) in overridden.chain(ignored).take(limits::PROBLEMS) {
            let is_known = entry.split_once('.').is_some_and(|(name, _)| {
                program.components.iter().any(|it| it.name == name)
                    || steps().any(|it| it.split('.').next() == Some(name))
            });
            if !is_known {
                let step = entry.split(':').next().unwrap_or_default();
                let message = format!("{} has no step `{step}`{}", type_.id, suggest(step, steps()));
                self.problems.push(Problem::invalid(path, message).under(&unit.compiled.path));
            }
        }
    }
}

/// A fault in an override that the `use` has passed on is shown where it was written, not in the type.
fn place_at_overrides(Instance { component, unit, .. }: &Instance, program: &Program, problems: &mut [Problem]) {
    for problem in problems {
        let written = component.overrides.keys().find_map(|key| {
            let (name, step) = key.split_once('.')?;
            let passed = program.components.iter().find(|it| it.name == name)?.path.key("overrides").key(step);
            Some(unit.compiled.path.key("overrides").key(key).join(problem.path.0.strip_prefix(&passed.0[..])?))
        });
        if let Some(path) = written {
            (problem.path, problem.used_at) = (path, Vec::new());
        }
    }
}
