//! `resource` and `existing`: one object of any kind, which we write or await.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::secret::any_secret;
use crate::compile::Shape;
use crate::kube::{Kind, Path, Served, digest, edit, kinds, naming, scalar_text, text};
use crate::model::{Problem, Reason, Role, Run, RunId, SecretKey};
use crate::render::secrets::{Variable, keys_in, variable};
use crate::render::{Context, Draft, Expansion, Holds, Intent, Outputs, Type, ensure, given};

pub const RESOURCE: Type = Type { name: "resource", main: "object", outputs, expand: resource };
pub const EXISTING: Type = Type { name: "existing", main: "object", outputs, expand: existing };

/// What `kubectl get -o yaml` adds to a manifest.
const SET_BY_THE_SERVER: [&str; 7] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "managedFields", "selfLink"];

fn outputs(written: &Value) -> Shape {
    if Kind::of(written) == kinds::SECRET { any_secret() } else { Shape::Any }
}

fn resource(context: &Context) -> Result<Expansion, Problem> {
    let mut manifest = Value::Object(given(&context.component.resource, "resource")?.0.clone());
    let metadata = Path::of("resource.metadata");
    let written = &manifest["metadata"];
    ensure(written.is_object() || written.is_null(), || metadata.clone(), "this must be a map")?;
    let message = "names must be stable; use name, or leave it out";
    ensure(written["generateName"].is_null(), || metadata.key("generateName"), message)?;
    for field in ["labels", "annotations"] {
        for (key, value) in written[field].as_object().into_iter().flatten() {
            ensure(value.is_string(), || metadata.key(field).key(key), "this must be text; put it in quotes")?;
        }
    }
    let sets_status = edit::take(&mut manifest, &["status"]).is_some_and(|status| says_something(&status));
    context.warn_of(
        &Path::of("resource"),
        &[("status", sets_status)],
        "an object's status is its controller's to write",
    );
    SET_BY_THE_SERVER.iter().for_each(|field| drop(edit::take(&mut manifest, &["metadata", field])));

    let kind = Kind::of(&manifest);
    let traits = context.kinds.traits(&kind);
    let limit = traits.name_limit.unwrap_or(naming::LABEL);
    let default = if traits.names_a_service { context.service_name(limit) } else { context.name(limit) };
    let name = scalar_text(&manifest["metadata"]["name"]).unwrap_or(default);
    let agrees = context.component.object_name.as_ref().is_none_or(|other| *other == name);
    ensure(agrees, || metadata.key("name"), "this differs from objectName; keep one")?;
    edit::set(&mut manifest, &["metadata", "name"], name);
    let keys = refer_to_secrets(context, &mut manifest)?;
    let role = if kind == kinds::JOB {
        let id = RunId::Fields(digest::of(&json!([manifest["spec"], context.component.overrides])));
        Role::Job(Run { job: text(&manifest, "/metadata/name").into(), id, before_delete: false })
    } else if kind.group == "apps" && !keys.is_empty() {
        Role::App(keys)
    } else {
        Role::Plain
    };
    Ok(with_live_outputs(Draft::write("object", manifest, Holds::Anything).role(role)))
}

/// Turns each variable that holds secret outputs into references, and gives the keys that they read.
fn refer_to_secrets(context: &Context, manifest: &mut Value) -> Result<Vec<SecretKey>, Problem> {
    let is_at_home = manifest["metadata"]["namespace"].as_str().is_none_or(|it| it == context.namespace());
    let mut helpers: BTreeMap<String, (Path, Vec<Value>)> = BTreeMap::new();
    for (path, pieces) in context.embedded {
        let misplaced = |message: &str| Problem::new(Reason::SecretMisplaced, path.clone(), message);
        if !is_at_home {
            return Err(misplaced(
                "a pod in another namespace cannot read the Platform's Secrets; copy the Secret there",
            ));
        }
        // The path is `resource`, the way to the list, an index, and `value`.
        let [list, entry] = [2, 1].map(|cut| Path(path.0[1..path.0.len() - cut].to_vec()));
        let entry = entry.in_document(manifest).filter(|it| it["name"].is_string() && it["valueFrom"].is_null());
        let entry =
            entry.ok_or_else(|| misplaced("a variable with a secret has a name and a value, and no valueFrom"))?;
        let Variable { mut references, text: joined } = variable(text(entry, "/name"), pieces);
        *entry = joined.or_else(|| references.pop()).unwrap_or_default();
        helpers.entry(list.to_string()).or_insert((list, Vec::new())).1.extend(references);
    }
    for (list, mut references) in helpers.into_values() {
        references.sort_by_cached_key(|it| text(it, "/name").to_owned());
        references.dedup();
        if let Some(Value::Array(all)) = list.in_document(manifest) {
            all.splice(..0, references);
        }
    }
    Ok(Vec::from_iter(BTreeSet::from_iter(context.embedded.iter().flat_map(|(_, it)| keys_in(it)).cloned())))
}

/// Generators leave an empty status in a manifest, such as `{loadBalancer: {}}`.
fn says_something(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().any(says_something),
        Value::Array(items) => !items.is_empty(),
        other => !other.is_null() && other != "" && other != 0,
    }
}

fn existing(context: &Context) -> Result<Expansion, Problem> {
    let existing = given(&context.component.existing, "existing")?;
    let kind = Kind::new(&existing.api_version, &existing.kind);
    let is_cluster_scoped = || matches!(context.inputs.view.served(&kind), Served::As(api) if !api.namespaced);
    let is_void = existing.namespace.is_some() && kind.is_valid() && is_cluster_scoped();
    context.warn_of(&Path::of("existing"), &[("namespace", is_void)], &format!("{kind} is cluster-scoped"));
    let metadata = json!({"name": existing.name, "namespace": existing.namespace});
    let stub = json!({"apiVersion": existing.api_version, "kind": existing.kind, "metadata": metadata});
    Ok(with_live_outputs(Draft::new("object", Intent::Await(stub), Holds::Nothing)))
}

fn with_live_outputs(draft: Draft) -> Expansion {
    Expansion { drafts: vec![draft.main()], outputs: Outputs::Live, composed: Vec::new() }
}
