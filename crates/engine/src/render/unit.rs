//! Expanding one component, or one item of its `forEach`, into steps.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::Arc;

use platform_api::Component;
use serde::Deserialize;
use serde_json::{Value, json};

use super::context::Context;
use super::draft::{Composed, Intent, Outputs};
use super::rendering::{Inputs, Rendering};
use super::scope::{Binding, Evaluated, data};
use super::tab::Tab;
use super::{Type, finish, ineffective, schema_defaults};
use crate::compile::{Compiled, MAX_STEPS, check_schema};
use crate::expr::{Data, Reference};
use crate::kube::{ObjectKey, Path, Seen, Segment, Served, digest, edit, kinds, naming, suggest};
use crate::model::{Kinds, Problem, Reason, Rules, SecretKey, Step, Target, ledger};

/// One item of a `forEach`.
pub struct Item {
    pub key: String,
    pub each: Arc<Value>,
}

/// A component, or one item of its `forEach`.
#[derive(Clone, Copy)]
pub struct Unit<'a> {
    pub compiled: &'a Compiled,
    pub type_: &'a Type,
    pub item: Option<&'a Item>,
}

/// A unit's steps, and what it gives to the components after it.
pub struct Expanded {
    pub steps: Vec<Step>,
    pub outputs: Outputs,
    pub composed: Vec<(SecretKey, Composed)>,
    pub warnings: Vec<Problem>,
    /// A kind could not be read, which makes the steps a guess.
    pub is_guess: bool,
}

impl Unit<'_> {
    /// The start of its steps' names.
    pub fn name(&self) -> String {
        format!("{}{}", self.compiled.name, self.suffix())
    }

    fn suffix(&self) -> String {
        self.item.map(|item| format!("-{}", naming::fit(&item.key, naming::LABEL))).unwrap_or_default()
    }

    /// `earlier` holds the components before this one. `waiting` says why some of its values are not known yet.
    pub fn expand(
        &self,
        kinds: &dyn Kinds,
        inputs: Inputs,
        earlier: &Rendering,
        Evaluated { mut value, secrets, .. }: Evaluated,
        waiting: Option<&str>,
        tab: &mut Tab,
    ) -> Result<Expanded, Problem> {
        // A null in an override removes a field; anywhere else it only leaves one unset.
        let overrides = edit::take(&mut value, &["overrides"]).filter(|overrides| !overrides.is_null());
        edit::drop_nulls(&mut value);
        overrides.into_iter().for_each(|overrides| edit::set(&mut value, &["overrides"], overrides));
        tab.expanding(&value, self.type_.name)?;
        let component = typed(&value)?;
        let (unit, suffix) = (self.name(), &self.suffix());
        let context = Context {
            inputs,
            kinds,
            compiled: self.compiled,
            component: &component,
            written: &value,
            unit: &unit,
            suffix,
            secrets: &secrets,
            earlier: &earlier.steps,
            unreadable: Cell::new(None),
            warnings: Default::default(),
        };
        context.check_names()?;
        let rules = Arc::new(Rules {
            timeout: timeout(&component)?,
            adopt: component.adopt,
            approval: component.approval.map(|_| approval(&context, &value)),
            recreate: component.recreate,
            former_unit: component.renamed_from.as_ref().map(|former| format!("{former}{suffix}")),
            each: self.item.map(|item| item.each.clone()),
        });
        let expansion = (self.type_.expand)(&context)?;
        if expansion.drafts.len() > MAX_STEPS {
            return Err(too_many_steps());
        }
        finish::check_step_names(&component, &expansion.drafts)?;

        let start = earlier.steps.len();
        let mut steps = Vec::new();
        for draft in expansion.drafts {
            if let Intent::Write(manifest) = &draft.intent {
                tab.finishing(manifest, context.override_of(&draft.name), &inputs.platform.spec)?;
            }
            let step = Step {
                name: format!("{unit}.{}", draft.name),
                group: earlier.scope.bindings.len(),
                after: draft.after.iter().map(|(other, wait)| (start + other, *wait)).collect(),
                depends_on: Vec::new(),
                main: draft.main,
                body: finish::body(&context, self.type_.name, draft)?,
                waiting: None,
                rules: rules.clone(),
            };
            step.desired().map_or(Ok(()), |desired| tab.add(desired, self.type_.name))?;
            steps.push(step);
        }
        if let (Outputs::Live, Some(target)) =
            (&expansion.outputs, steps.iter().find(|it| it.main).and_then(Step::target))
        {
            self.check_references(target, &context)?;
        }

        schema_defaults::check(&context, self.type_, &mut steps);
        ineffective::check(&context, &steps);
        let unreadable = context.unreadable.take();
        let waiting =
            waiting.map(str::to_owned).or(unreadable.as_ref().map(|kind| format!("{kind} could not be read yet")));
        steps.iter_mut().for_each(|step| step.waiting.clone_from(&waiting));
        Ok(Expanded {
            steps,
            outputs: expansion.outputs,
            composed: expansion.composed,
            warnings: context.warnings.take(),
            is_guess: unreadable.is_some(),
        })
    }

    /// The references that others make to a component, with their paths made relative to this item of it.
    fn references(&self) -> Vec<(Arc<Path>, Reference)> {
        let Some(item) = self.item else { return self.compiled.referenced.clone() };
        let to_item = self.compiled.referenced.iter().filter(|(_, it)| it.path.first() == Some(&item.key));
        to_item.map(|(path, it)| (path.clone(), Reference { path: it.path[1..].to_vec(), ..it.clone() })).collect()
    }

    /// The main object as the cluster has it; `None` until it exists, or if nothing refers to it.
    pub fn live_outputs(&self, main: &Step, Inputs { view, platform, .. }: Inputs) -> Option<Binding> {
        let key = &main.target().filter(|_| !self.compiled.referenced.is_empty())?.key;
        if key.kind != kinds::SECRET {
            let seen = if main.desired().is_some() { view.child(key) } else { view.get(key) };
            return Some(Binding::Known { data: Data::Object(seen.object()?.clone()), live: true });
        }
        // A reference to a key needs only names, so dependents can be rendered before the Secret exists.
        let references = self.references();
        let mut keys: BTreeSet<&str> =
            references.iter().filter_map(|(_, it)| Some(it.path.first()?.as_str())).collect();
        let computed = references.iter().any(|(_, reference)| reference.path.is_empty() || reference.optional);
        let live = computed.then(|| view.get(key));
        match &live {
            Some(Seen::Present(secret)) => {
                keys = secret.at("/data").as_object().into_iter().flatten().map(|(key, _)| key.as_str()).collect()
            }
            Some(_) => return None,
            None => {}
        }
        let handle =
            |name: &str| (name.to_owned(), Data::Secret(SecretKey { secret: key.name.clone(), key: name.into() }));
        let mut outputs: std::collections::BTreeMap<_, _> = keys.into_iter().map(handle).collect();
        if key.namespace != ledger::namespace(platform) {
            // A pod can only read Secrets in its own namespace. A reference to this one would resolve to any Secret
            // there that has the same name.
            outputs.clear();
        }
        outputs.insert("secretName".into(), data(key.name.as_str()));
        outputs.insert("metadata".into(), data(json!({"name": key.name, "namespace": key.namespace})));
        Some(Binding::Known { data: Data::Map(outputs), live: computed })
    }

    /// Refuses a reference to a field for which the kind's schema has no room.
    fn check_references(&self, target: &Target, context: &Context) -> Result<(), Problem> {
        let (compiled, mut references) = (self.compiled, self.references());
        for expression in
            [&compiled.ready_when, &compiled.failed_when].into_iter().flatten().flat_map(|it| it.expressions())
        {
            let own = expression.references().iter().filter(|reference| reference.root == "self");
            let path = Arc::new(compiled.path.join(&expression.path.0));
            references.extend(own.map(|reference| (path.clone(), reference.clone())));
        }
        let kind = &target.key.kind;
        if *kind == kinds::SECRET && target.key.namespace != context.namespace() {
            let is_key = |it: &Reference| {
                it.root != "self" && it.path.first().is_some_and(|key| !["secretName", "metadata"].contains(&&**key))
            };
            if let Some((path, _)) = references.iter().find(|(_, reference)| is_key(reference)) {
                let ObjectKey { namespace, name, .. } = &target.key;
                let fix = format!(
                    "copy it into {}, by hand or with an operator that does so, and refer to the copy",
                    context.namespace()
                );
                let message =
                    format!("a pod cannot read Secret {name} of namespace {namespace}, only those of its own; {fix}");
                return Err(Problem {
                    absolute: true,
                    ..Problem::new(Reason::SecretMisplaced, Path::clone(path), message)
                });
            }
        }
        // A Secret gives its keys as outputs, not its fields.
        if references.is_empty() || *kind == kinds::SECRET || !matches!(context.inputs.view.served(kind), Served::As(_))
        {
            return Ok(());
        }
        let version = target.api_version.rsplit('/').next().unwrap_or_default();
        let Some(schema) = context.inputs.view.schema(kind, version) else {
            context.unreadable.set(Some(kind.clone()));
            return Ok(());
        };
        references.into_iter().try_for_each(|(path, reference)| {
            check_schema(&schema, &reference).map_err(|message| Problem {
                absolute: true,
                ..Problem::new(Reason::UnknownReference, Path::clone(&path), message)
            })
        })
    }
}

pub fn too_many_steps() -> Problem {
    let message = format!("this brings the Platform to more than {MAX_STEPS} steps; split it");
    Problem::new(Reason::TooManySteps, Path::default(), message)
}

fn timeout(component: &Component) -> Result<Option<jiff::SignedDuration>, Problem> {
    let Some(timeout) = &component.timeout else { return Ok(None) };
    let message = || format!("`{}` is not a length of time; write one such as 90s, 10m or 1h30m", timeout.0);
    timeout.parse().map(Some).ok_or_else(|| Problem::invalid(Path::of("timeout"), message()))
}

fn typed(fields: &Value) -> Result<Component, Problem> {
    // Tracking each field's path doubles the cost of deserialising, so that is done only to explain an error.
    Component::deserialize(fields).or_else(|_| serde_path_to_error::deserialize(fields)).map_err(|error| {
        let path = error.path().iter().filter_map(|segment| match segment {
            serde_path_to_error::Segment::Seq { index } => Some(Segment::Index(*index)),
            serde_path_to_error::Segment::Map { key } => Some(Segment::Key(key.clone())),
            _ => None,
        });
        let message = error.inner().to_string();
        // serde writes: unknown field `x`, expected one of `a`, `b`
        let mut quoted = message.split('`').skip(1).step_by(2);
        let in_key = message.starts_with("unknown field");
        let is_type_error = in_key || message.starts_with("invalid type") || message.starts_with("missing field");
        let message = match quoted.next() {
            Some(name) if in_key => {
                format!("unknown field `{name}`{}", suggest(name, quoted))
            }
            Some(name) if message.starts_with("unknown variant") => {
                format!("unknown value `{name}`{}", suggest(name, quoted))
            }
            _ => message.replace("expected u32", "expected a whole number").replace("expected u16", "expected a port"),
        };
        Problem { in_key, is_type_error, ..Problem::invalid(Path(path.collect()), message) }
    })
}

/// The approval token. It covers all that the user wrote for this component's objects, so any edit needs a new one.
fn approval(context: &Context, fields: &Value) -> String {
    let spec = &context.inputs.platform.spec;
    let secrets: Vec<_> = context.secrets.iter().collect();
    let pods = json!([spec.image_pull_secrets, spec.image_mirrors, spec.pod_defaults]);
    let digest = digest::of(&json!([fields, secrets, pods, spec.common_labels, spec.common_annotations]));
    format!("{}@{}", context.unit, &digest[..10])
}
