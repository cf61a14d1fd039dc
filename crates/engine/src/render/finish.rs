//! What every generated object gets: overrides, its place, labels, pod settings and a retention.

use std::sync::OnceLock;

use platform_api::{Component, DeletionPolicy, Retention, names};
use serde_json::Value;

use super::context::Context;
use super::draft::{Draft, Holds, Intent};
use crate::kube::field::Field;
use crate::kube::{Kind, ObjectKey, Path, Served, edit, kinds, naming, suggest, text};
use crate::model::{Body, Content, Desired, Kinds, PodEditor, Problem, Reason, Role, Stamp, Step, Target, ledger};

/// Refuses `overrides` and `ignoreFields` that would silently do nothing.
pub fn check_step_names(component: &Component, drafts: &[Draft]) -> Result<(), Problem> {
    let written = || drafts.iter().filter(|it| matches!(it.intent, Intent::Write(_))).map(|it| it.name.as_str());
    let check = |step: &str, path: Path| match written().any(|name| name == step) {
        true => Ok(()),
        false => {
            Err(Problem::invalid(path, format!("this component writes no step `{step}`{}", suggest(step, written()))))
        }
    };
    component.overrides.keys().try_for_each(|step| check(step, Path::of("overrides").key(step)))?;
    for (index, entry) in component.ignore_fields.iter().enumerate() {
        let path = Path::of("ignoreFields").index(index);
        let (step, field) = ignored(entry);
        step.map_or(Ok(()), |step| check(step, path.clone()))?;
        if Field::parse(field).is_none() {
            let fix = "write one such as spec.replicas or spec.template.spec.containers[name=main].resources";
            return Err(Problem::invalid(path, format!("`{field}` is not a field's path; {fix}")));
        }
    }
    Ok(())
}

fn ignored(entry: &str) -> (Option<&str>, &str) {
    entry.split_once(':').filter(|(step, _)| !step.contains('[')).map_or((None, entry), |(step, it)| (Some(step), it))
}

pub fn body(context: &Context, type_name: &str, draft: Draft) -> Result<Body, Problem> {
    let mut manifest = match draft.intent {
        Intent::Write(manifest) => manifest,
        Intent::Await(stub) => return Ok(Body::Await(place(context, type_name, &stub)?)),
        Intent::Kinds(kinds) => return Ok(Body::Kinds(kinds)),
    };
    let (platform, component) = (context.inputs.platform, context.component);
    edit::drop_nulls(&mut manifest);
    if let Some(patch) = component.overrides.get(&draft.name) {
        let identity = ObjectKey::of(&manifest);
        edit::merge(&mut manifest, &Value::Object(patch.0.clone()));
        edit::drop_nulls(&mut manifest);
        if ObjectKey::of(&manifest) != identity {
            let message = "an override cannot change an object's kind, name or namespace; for the name use objectName";
            return Err(Problem::invalid(Path::of("overrides").key(&draft.name), message));
        }
    }
    let target = place(context, type_name, &manifest)?;
    let key = &target.key;
    if key.namespace.is_empty() {
        edit::take(&mut manifest, &["metadata", "namespace"]);
    } else {
        edit::set(&mut manifest, &["metadata", "namespace"], key.namespace.as_str());
    }
    let handler = context.kinds.handler(&key.kind);
    handler.enforce(&mut manifest, platform).map_err(|message| Problem::invalid(Path::of(type_name), message))?;

    for (field, common) in
        [("labels", &platform.spec.common_labels), ("annotations", &platform.spec.common_annotations)]
    {
        for (name, value) in common {
            if edit::get(&manifest, &["metadata", field, name]).is_null() {
                edit::set(&mut manifest, &["metadata", field, name], value.as_str());
            }
        }
    }
    edit::set(&mut manifest, &["metadata", "labels", names::PLATFORM], ledger::name(platform));
    edit::set(&mut manifest, &["metadata", "labels", names::COMPONENT], component.name.as_str());
    let configure = |pods: &mut PodEditor| handler.configure_pods(&key.kind, pods);
    let unset = PodEditor::run(&mut manifest, &platform.spec, context.inputs.view, configure).unwrap_or_else(|| {
        context.unreadable.set(Some(key.kind.clone()));
        Vec::new()
    });

    let mut ignore: Vec<String> = draft.ignore.iter().map(|field| (*field).to_owned()).collect();
    let asked = component.ignore_fields.iter().map(|entry| ignored(entry));
    ignore
        .extend(asked.filter(|(step, _)| step.map_or(draft.main, |it| it == draft.name)).map(|(_, it)| it.to_owned()));
    let retention = retention(context, draft.holds, &draft.role, &key.kind);
    Ok(Body::Write(
        Desired { target, manifest, retention, ignore, role: draft.role, unset, digest: OnceLock::new() }.into(),
    ))
}

/// Works out where an object lives, and checks that the Platform may reach it.
fn place(context: &Context, type_name: &str, manifest: &Value) -> Result<Target, Problem> {
    let inputs = context.inputs;
    let field = Path::of(type_name);
    let api_version = text(manifest, "/apiVersion");
    let mut key = ObjectKey::of(manifest);
    if !naming::is_label(api_version.split_once('/').map_or(api_version, |(_, version)| version)) {
        return Err(Problem::invalid(field.key("apiVersion"), "set an API version such as v1 or cert-manager.io/v1"));
    }
    if !key.kind.is_valid() {
        return Err(Problem::invalid(field.key("kind"), "set a kind such as ConfigMap, in a valid API group"));
    }
    if !naming::is_object_name(&key.name) {
        return Err(Problem::invalid(field, format!("{:?} is not an object's name", key.name)));
    }
    if key.namespace.is_empty() {
        ledger::namespace(inputs.platform).clone_into(&mut key.namespace);
    } else if !naming::is_label(&key.namespace) {
        return Err(Problem::invalid(field, format!("{:?} is not a namespace's name", key.namespace)));
    }
    match inputs.view.served(&key.kind) {
        Served::As(api) if !api.namespaced => key.namespace.clear(),
        Served::Unknown => context.unreadable.set(Some(key.kind.clone())),
        Served::As(_) | Served::Missing => {}
    }
    inputs
        .access
        .check(context.kinds, inputs.platform, &key)
        .map_err(|message| Problem::new(Reason::NotAllowed, field, message))?;
    Ok(Target { key, api_version: api_version.into() })
}

fn retention(context: &Context, holds: Holds, role: &Role, kind: &Kind) -> Retention {
    use DeletionPolicy::{Delete, Retain};
    let entry = if let Holds::Data { entry } = holds { entry } else { None };
    // A job's deletionPolicy is about the Job. Applied to the backups taken before it, `Delete` would destroy them too.
    let written = entry.or(context.component.deletion_policy).filter(|_| !matches!(role, Role::Backup(_)));
    let default = match holds {
        Holds::Nothing => Delete,
        Holds::Anything if context.kinds.traits(kind).content == Content::Nothing => Delete,
        Holds::Anything | Holds::Data { .. } | Holds::Companion => Retain,
    };
    let policy = written.unwrap_or(default);
    let data = match holds {
        Holds::Data { .. } => true,
        Holds::Anything => policy == Retain && *kind != kinds::JOB,
        Holds::Nothing | Holds::Companion => false,
    };
    Retention { policy, explicit: written.is_some(), data, delete_with_entry: entry == Some(Delete) }
}

/// Adds the hashes by which readiness can tell that an operator has seen our spec. They go on by kind, so an object
/// given as a `resource` gets them too.
pub fn stamp(kinds: &dyn Kinds, steps: &mut [Step]) {
    for index in 0..steps.len() {
        let stamp = steps[index].desired().and_then(|it| kinds.handler(&it.target.key.kind).stamp(it, steps));
        if let (Some(Stamp { path, hash }), Body::Write(desired)) = (stamp, &mut steps[index].body) {
            edit::set(Desired::manifest_mut(desired), path, hash);
        }
    }
}
