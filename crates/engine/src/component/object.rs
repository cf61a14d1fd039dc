//! `resource` and `existing`: one object of any kind, which we write or await.

use serde_json::{Value, json};

use super::secret::any_secret;
use crate::compile::Shape;
use crate::kube::{Kind, Path, Served, digest, edit, kinds, naming, scalar_text, text};
use crate::model::{Problem, Role, Run, RunId};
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
    let role = if kind == kinds::JOB {
        let id = RunId::Fields(digest::of(&json!([manifest["spec"], context.component.overrides])));
        Role::Job(Run { job: text(&manifest, "/metadata/name").into(), id, before_delete: false })
    } else {
        Role::Plain
    };
    Ok(with_live_outputs(Draft::write("object", manifest, Holds::Anything).role(role)))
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
