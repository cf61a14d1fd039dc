//! Rendering one component, or one item of its `forEach`.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::Arc;

use platform_api::Component;
use serde::Deserialize;
use serde_json::{Value, json};

use super::reuse::{Answer, Reading, Witness};
use super::scope::{self, Binding, Evaluated, Locals};
use super::{Inputs, Item, Renderer, Rules, Step, Target, finish};
use crate::compile::{Compiled, shape};
use crate::component::{Context, Outputs};
use crate::expr::{Data, Piece, Reference, SecretKey};
use crate::problem::{Path, Problem, Segment, suggest};
use crate::view::{Seen, Served};
use crate::{digest, edit, kinds, naming};

/// The steps of one component or item, and what it gives to those after it.
pub(super) struct Expanded {
    steps: Vec<Step>,
    outputs: Outputs,
    composed: Vec<(SecretKey, Vec<Piece>)>,
    /// A kind could not be read, which makes the steps a guess.
    blind: bool,
    /// What its expressions took of the budget.
    cost: usize,
}

impl Renderer<'_, '_> {
    pub(super) fn unit(&mut self, compiled: &Compiled, item: Option<&Item>) -> Binding {
        let suffix = item.map(|item| format!("-{}", naming::fit(&item.key, naming::LABEL))).unwrap_or_default();
        let unit = format!("{}{suffix}", compiled.name);
        let locals = Locals { each: item.map(|item| &item.each), this: None };
        if let Some(binding) = compiled.when.as_ref().and_then(|when| self.unless(compiled, &unit, when, locals)) {
            return binding;
        }
        let (start, spent) = (self.out.steps.len(), self.budget.spent());
        let known = self.reuse.get(start, locals.each, &self.out.scope, self.inputs.view);
        if let Some(expanded) = known.filter(|it| self.budget.repeat(it.cost)) {
            return self.add(compiled, item, &expanded);
        }
        let mut evaluated = self.out.scope.evaluate(&compiled.body, locals, &mut self.budget);
        let waiting = evaluated.unknown.first().map(|(path, why)| format!("{path}: {why}"));
        let mut problems = std::mem::take(&mut evaluated.problems);
        if problems.is_empty() && evaluated.unknown.iter().all(|(path, _)| leaves_identity_alone(path)) {
            let witness = Witness::new(self.inputs.view);
            match self.expand(compiled, (&suffix, item), evaluated, waiting.as_deref(), &witness) {
                Ok(expanded) => {
                    let expanded = Arc::new(Expanded { cost: self.budget.spent() - spent, ..expanded });
                    if let Some(answers) = witness.answers() {
                        self.reuse.keep(start, self.reading(compiled, item, answers), expanded.clone());
                    }
                    return self.add(compiled, item, &expanded);
                }
                Err(problem) if waiting.is_some() && problem.message.contains(super::UNKNOWN) => {}
                Err(problem) => problems.push(problem),
            }
        }
        self.problems.extend(problems.into_iter().map(|problem| problem.under(&compiled.path)));
        self.undecided(compiled, &unit, waiting.unwrap_or_default())
    }

    fn reading(&self, compiled: &Compiled, item: Option<&Item>, answers: Vec<Answer>) -> Reading {
        let scope = &self.out.scope;
        let read = scope.reads(&compiled.body).into_iter();
        Reading {
            group: scope.bindings.len(),
            each: item.map(|item| item.each.clone()),
            bindings: read.filter_map(|group| Some((group, scope.bindings.get(group)?.clone()))).collect(),
            composed: scope.composed.clone(),
            answers,
        }
    }

    /// Adds a unit's steps, and gives what its name stands for.
    fn add(&mut self, compiled: &Compiled, item: Option<&Item>, expanded: &Expanded) -> Binding {
        let main = expanded.steps.iter().find(|step| step.main);
        let binding = match (&expanded.outputs, main.and_then(Step::target)) {
            (Outputs::Fixed(data), _) => Binding::Known { data: data.clone(), live: false },
            (Outputs::Live, Some(target)) => {
                let seen = || match main.and_then(Step::desired) {
                    Some(_) => self.inputs.view.child(&target.key),
                    None => self.inputs.view.get(&target.key),
                };
                self.live(compiled, item, target, seen)
            }
            (Outputs::Live, None) => Binding::Pending,
        };
        self.out.steps.extend_from_slice(&expanded.steps);
        self.out.scope.composed.extend(expanded.composed.iter().cloned());
        if let Some(group) = self.out.groups.last_mut().filter(|_| expanded.blind) {
            group.complete = false;
            // Outputs may rest on what was pinned in an object that could not be read.
            return Binding::Pending;
        }
        binding
    }

    fn expand(
        &self,
        compiled: &Compiled,
        (suffix, item): (&str, Option<&Item>),
        Evaluated { mut value, secrets, .. }: Evaluated,
        waiting: Option<&str>,
        witness: &Witness,
    ) -> Result<Expanded, Problem> {
        // A null in an override removes a field; anywhere else it only leaves one unset.
        let overrides = edit::take(&mut value, &["overrides"]).filter(|overrides| !overrides.is_null());
        edit::drop_nulls(&mut value);
        overrides.into_iter().for_each(|overrides| edit::set(&mut value, &["overrides"], overrides));
        let component = typed(&value)?;
        let unit = format!("{}{suffix}", compiled.name);
        let context = Context {
            inputs: Inputs { view: witness, ..self.inputs },
            component: &component,
            unit: &unit,
            suffix,
            secrets: &secrets,
            earlier: &self.out.steps,
            is_fleeting: &witness.fleeting,
            blind: Cell::new(None),
        };
        context.check_names()?;
        let rules = Arc::new(Rules {
            timeout: timeout(&component)?,
            adopt: component.adopt,
            approval: component.approval.map(|_| self.approval(&context, &value)),
            recreate: component.recreate,
            former_unit: component.renamed_from.as_ref().map(|former| format!("{former}{suffix}")),
            ready_when: compiled.ready_when.clone(),
            failed_when: compiled.failed_when.clone(),
            each: item.map(|item| item.each.clone()),
        });
        let expansion = (compiled.type_.expand)(&context)?;
        finish::check_step_names(&component, &expansion.drafts)?;

        let start = self.out.steps.len();
        let mut steps = Vec::new();
        for draft in expansion.drafts {
            steps.push(Step {
                name: format!("{unit}.{}", draft.name),
                group: self.out.scope.bindings.len(),
                after: draft.after.iter().map(|(other, wait)| (start + other, *wait)).collect(),
                depends_on: Vec::new(),
                main: draft.main,
                body: finish::body(&context, compiled.type_.name, draft)?,
                waiting: None,
                rules: rules.clone(),
            });
        }
        if let (Outputs::Live, Some(target)) =
            (&expansion.outputs, steps.iter().find(|it| it.main).and_then(Step::target))
        {
            self.check_references(compiled, item, target, &context)?;
        }

        let blind = context.blind.take();
        let waiting = waiting.map(str::to_owned).or(blind.as_ref().map(|kind| format!("{kind} could not be read yet")));
        steps.iter_mut().for_each(|step| step.waiting.clone_from(&waiting));
        Ok(Expanded {
            steps,
            outputs: expansion.outputs,
            composed: expansion.composed,
            blind: blind.is_some(),
            cost: 0,
        })
    }

    /// Binds an approval to all that the user wrote which reaches this component's objects.
    fn approval(&self, context: &Context, fields: &Value) -> String {
        let spec = &self.inputs.platform.spec;
        let secrets: Vec<_> = context.secrets.iter().collect();
        let pods = json!([spec.image_pull_secrets, spec.image_mirrors, spec.pod_defaults]);
        let digest = digest::of(&json!([fields, secrets, pods, spec.common_labels, spec.common_annotations]));
        format!("{}@{}", context.unit, &digest[..10])
    }

    /// The references that others make to a component, with their paths made relative to this item of it.
    fn references_to(&self, compiled: &Compiled, item: Option<&Item>) -> Vec<(Path, Reference)> {
        let mut found = compiled.referenced.clone();
        if let Some(item) = item {
            found.retain(|(_, reference)| reference.path.first() == Some(&item.key));
            found.iter_mut().for_each(|(_, reference)| drop(reference.path.remove(0)));
        }
        found
    }

    fn live(&self, compiled: &Compiled, item: Option<&Item>, target: &Target, seen: impl Fn() -> Seen) -> Binding {
        if compiled.referenced.is_empty() {
            return Binding::Pending;
        }
        let key = &target.key;
        if key.kind != kinds::SECRET {
            return seen()
                .object()
                .map_or(Binding::Pending, |it| Binding::Known { data: Data::Object(it.clone()), live: true });
        }
        // A handle needs only names, so it is known before the Secret exists.
        let references = self.references_to(compiled, item);
        let mut keys: BTreeSet<&str> =
            references.iter().filter_map(|(_, it)| Some(it.path.first()?.as_str())).collect();
        let computed = references.iter().any(|(_, reference)| reference.path.is_empty() || reference.optional);
        let live = computed.then(|| self.inputs.view.get(key));
        match &live {
            Some(Seen::Present(secret)) => {
                keys = secret.at("/data").as_object().into_iter().flatten().map(|(key, _)| key.as_str()).collect()
            }
            Some(_) => return Binding::Pending,
            None => {}
        }
        let handle =
            |name: &str| (name.to_owned(), Data::Secret(SecretKey { secret: key.name.clone(), key: name.into() }));
        let mut outputs: std::collections::BTreeMap<_, _> = keys.into_iter().map(handle).collect();
        if key.namespace != crate::ledger::namespace(self.inputs.platform) {
            // A pod reads Secrets of its own namespace only, and would get a namesake's value.
            outputs.clear();
        }
        outputs.insert("secretName".into(), scope::json(key.name.as_str()));
        outputs.insert("metadata".into(), scope::json(json!({"name": key.name, "namespace": key.namespace})));
        Binding::Known { data: Data::Map(outputs), live: computed }
    }

    /// Refuses a reference to a field for which the kind's schema has no room.
    fn check_references(
        &self,
        compiled: &Compiled,
        item: Option<&Item>,
        target: &Target,
        context: &Context,
    ) -> Result<(), Problem> {
        let mut references = self.references_to(compiled, item);
        for expression in
            [&compiled.ready_when, &compiled.failed_when].into_iter().flatten().flat_map(|it| it.expressions())
        {
            let own = expression.references().iter().filter(|reference| reference.root == "self");
            references.extend(own.map(|reference| (compiled.path.join(&expression.path.0), reference.clone())));
        }
        let kind = &target.key.kind;
        // A Secret gives its keys as outputs, not its fields.
        if references.is_empty() || *kind == kinds::SECRET || !matches!(context.inputs.view.served(kind), Served::As(_))
        {
            return Ok(());
        }
        let version = target.api_version.rsplit('/').next().unwrap_or_default();
        let Some(schema) = context.inputs.view.schema(kind, version) else {
            context.blind.set(Some(kind.clone()));
            return Ok(());
        };
        references.into_iter().try_for_each(|(path, reference)| {
            shape::check_schema(&schema, &reference)
                .map_err(|message| Problem::absolute("UnknownReference", path, message))
        })
    }
}

/// Whether a field has no say in which objects a component has, nor in its outputs.
fn leaves_identity_alone(path: &Path) -> bool {
    match (path.key_at(0), path.key_at(1)) {
        ("resource", "metadata") => matches!(path.key_at(2), "labels" | "annotations"),
        ("resource", field) => !matches!(field, "" | "apiVersion" | "kind"),
        ("overrides", _) => path.0.len() > 2,
        (_, field) => matches!(field, "env" | "files" | "args" | "command" | "image" | "config" | "values" | "runKey"),
    }
}

fn timeout(component: &Component) -> Result<Option<jiff::SignedDuration>, Problem> {
    let Some(timeout) = &component.timeout else { return Ok(None) };
    let message = || format!("`{}` is not a length of time; write one such as 90s, 10m or 1h30m", timeout.0);
    timeout.parse().map(Some).ok_or_else(|| Problem::invalid(Path::of("timeout"), message()))
}

fn typed(fields: &Value) -> Result<Component, Problem> {
    // Tracking the path doubles the cost, and only an error needs it.
    Component::deserialize(fields).or_else(|_| serde_path_to_error::deserialize(fields)).map_err(|error| {
        let path = error.path().iter().filter_map(|segment| match segment {
            serde_path_to_error::Segment::Seq { index } => Some(Segment::Index(*index)),
            serde_path_to_error::Segment::Map { key } => Some(Segment::Key(key.clone())),
            _ => None,
        });
        let message = error.inner().to_string();
        // serde writes: unknown field `x`, expected one of `a`, `b`
        let mut quoted = message.split('`').skip(1).step_by(2);
        let message = match quoted.next() {
            Some(name) if message.starts_with("unknown field") => {
                format!("unknown field `{name}`{}", suggest(name, quoted))
            }
            Some(name) if message.starts_with("unknown variant") => {
                format!("unknown value `{name}`{}", suggest(name, quoted))
            }
            _ => message.replace("expected u32", "expected a whole number").replace("expected u16", "expected a port"),
        };
        Problem::invalid(Path(path.collect()), message)
    })
}
