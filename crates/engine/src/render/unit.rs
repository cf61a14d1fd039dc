//! Expanding one component, or one item of its `forEach`, into steps.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::Arc;

use platform_api::Component;
use serde_json::{Value, json};

use super::checks::ensure;
use super::context::Context;
use super::draft::{Composed, Intent, Outputs};
use super::frame::Frame;
use super::rendering::{Inputs, Rendering};
use super::scope::{Binding, Evaluated, data};
use super::tab::Tab;
use super::{Type, finish, ineffective, schema_defaults, typed};
use crate::compile::{Compiled, MAX_STEPS, check_schema};
use crate::expr::{Data, Reference};
use crate::kube::{ObjectKey, Path, Seen, Served, digest, edit, kinds, naming};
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
    pub fn name(&self, frame: &Frame) -> String {
        format!("{}{}{}", frame.unit, self.compiled.name, self.suffix())
    }

    /// Completes a component's evaluated fields and checks their types. Also names the fields that it has inherited.
    pub fn read(&self, frame: &Frame, value: &mut Value) -> Result<(Component, Vec<&'static str>), Vec<Problem>> {
        // A null in an override removes a field; anywhere else it only leaves one unset.
        let overrides = edit::take(value, &["overrides"]).filter(|overrides| !overrides.is_null());
        edit::drop_nulls(value);
        overrides.into_iter().for_each(|overrides| edit::set(value, &["overrides"], overrides));
        let name = &self.compiled.name;
        let inherited = frame.pass_on(value, [name, &format!("{name}{}", self.suffix())]);
        let component = typed::component(value)?;
        let problems = [check_names(&component).err(), timeout(&component).err()];
        if problems.iter().any(Option::is_some) {
            Err(problems.into_iter().flatten().collect())
        } else {
            Ok((component, inherited))
        }
    }

    pub fn suffix(&self) -> String {
        self.item.map(|item| format!("-{}", naming::fit(&item.key, naming::LABEL))).unwrap_or_default()
    }

    /// `earlier` holds the components before this one. `waiting` says why some of its values are not known yet.
    pub fn expand(
        &self,
        kinds: &dyn Kinds,
        inputs: Inputs,
        earlier: &Rendering,
        mut evaluated: Evaluated,
        waiting: Option<&str>,
        tab: &mut Tab,
    ) -> Result<Expanded, Vec<Problem>> {
        edit::drop_nulls(&mut evaluated.value[self.type_.name]);
        tab.expanding(&evaluated.value, self.type_.name).map_err(|problem| vec![problem])?;
        let frame = &earlier.scope.frame;
        let (component, inherited) = self.read(frame, &mut evaluated.value)?;
        let (unit, suffix) = (self.name(frame), &self.suffix());
        let former_unit = frame.former_unit_of(&component.name, component.renamed_from.as_deref(), suffix);
        let context = Context {
            inputs,
            kinds,
            compiled: self.compiled,
            component: &component,
            written: &evaluated.value,
            unit: &unit,
            suffix,
            former_unit: former_unit.as_deref(),
            frame,
            secrets: &evaluated.secrets,
            embedded: &evaluated.embedded,
            earlier: &earlier.steps,
            unreadable: Cell::new(None),
            warnings: Default::default(),
            problems: Default::default(),
        };
        let expanded = self.steps(&context, earlier.groups.len() - 1, waiting, tab);
        let mut problems = context.problems.take();
        match expanded {
            Ok(mut expanded) if problems.is_empty() => {
                // A field of a `use` is for all the type's components, and need not mean something to each.
                expanded.warnings.retain(|it| !inherited.contains(&it.path.key_at(0)));
                Ok(expanded)
            }
            other => {
                problems.extend(other.err());
                Err(problems)
            }
        }
    }

    fn steps(
        &self,
        context: &Context,
        group: usize,
        waiting: Option<&str>,
        tab: &mut Tab,
    ) -> Result<Expanded, Problem> {
        let Context { component, inputs, unit, .. } = *context;
        let rules = Arc::new(Rules {
            timeout: timeout(component)?,
            adopt: component.adopt,
            approval: component.approval.map(|_| approval(context)),
            recreate: component.recreate,
            former_unit: context.former_unit.map(Into::into),
            each: self.item.map(|item| item.each.clone()),
            depth: context.frame.depth(),
            irreversible: component.job.as_ref().is_some_and(|job| job.irreversible),
        });
        let expansion = (self.type_.expand)(context)?;
        if expansion.drafts.len() > MAX_STEPS {
            return Err(too_many_steps());
        }
        finish::check_step_names(component, &expansion.drafts)?;

        let start = context.earlier.len();
        let mut steps = Vec::new();
        for draft in expansion.drafts {
            if let Intent::Write(manifest) = &draft.intent {
                tab.finishing(manifest, context.override_of(&draft.name), &inputs.platform.spec)?;
            }
            let step = Step {
                name: format!("{unit}.{}", draft.name),
                group,
                after: draft.after.iter().map(|(other, wait)| (start + other, *wait)).collect(),
                depends_on: Vec::new(),
                main: draft.main,
                body: finish::body(context, self.type_.name, draft)?,
                waiting: None,
                rules: rules.clone(),
            };
            step.desired().map_or(Ok(()), |desired| tab.add(desired, self.type_.name))?;
            steps.push(step);
        }
        if let (Outputs::Live, Some(target)) =
            (&expansion.outputs, steps.iter().find(|it| it.main).and_then(Step::target))
        {
            self.check_references(target, context)?;
        }

        schema_defaults::check(context, self.type_, &mut steps);
        ineffective::check(context, &steps);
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

fn check_names(Component { object_name, renamed_from, .. }: &Component) -> Result<(), Problem> {
    let valid = object_name.as_deref().is_none_or(naming::is_object_name);
    ensure(valid, || Path::of("objectName"), "a name is lower-case letters, digits, dashes and dots")?;
    let valid = renamed_from.as_deref().is_none_or(naming::is_label);
    ensure(valid, || Path::of("renamedFrom"), "this must be the component's first name")
}

/// The approval token. It covers all that the user wrote for this component's objects, so any edit needs a new one.
fn approval(context: &Context) -> String {
    let (spec, fields) = (&context.inputs.platform.spec, context.written);
    let embedded = context.embedded.iter().map(|(path, pieces)| json!([path.to_string(), pieces]));
    let secrets: Vec<_> = context.secrets.iter().map(|it| json!(it)).chain(embedded).collect();
    let pods = json!([spec.image_pull_secrets, spec.image_mirrors, spec.pod_defaults]);
    let digest = digest::of(&json!([fields, secrets, pods, spec.common_labels, spec.common_annotations]));
    format!("{}@{}", context.unit, &digest[..10])
}
