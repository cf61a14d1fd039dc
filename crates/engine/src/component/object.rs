//! `resource` and `existing`: one object of any kind, which we write or await.

use serde_json::{Value, json};

use super::{Context, Draft, Expansion, Holds, Intent, Outputs, Type, given, require};
use crate::compile::shape::Shape;
use crate::ledger::RunId;
use crate::object::{Kind, text};
use crate::problem::{Path, Problem};
use crate::render::{Role, Run};
use crate::{digest, edit, kinds, naming};

pub const RESOURCE: Type = Type { name: "resource", main: "object", outputs, expand: resource };
pub const EXISTING: Type = Type { name: "existing", main: "object", outputs, expand: existing };

/// What `kubectl get -o yaml` adds to a manifest.
const SET_BY_THE_SERVER: [&str; 7] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "managedFields", "selfLink"];

fn outputs(written: &Value) -> Shape {
    if Kind::of(written) == kinds::SECRET { super::secret::any_secret() } else { Shape::Any }
}

fn resource(context: &Context) -> Result<Expansion, Problem> {
    let mut manifest = Value::Object(given(&context.component.resource, "resource")?.0.clone());
    let metadata = Path::of("resource.metadata");
    require(
        manifest["metadata"].is_object() || manifest["metadata"].is_null(),
        || metadata.clone(),
        "this must be a map",
    )?;
    require(
        manifest["metadata"]["generateName"].is_null(),
        || metadata.key("generateName"),
        "names must be stable; use name, or leave it out",
    )?;
    for field in ["labels", "annotations"] {
        for (key, value) in manifest["metadata"][field].as_object().into_iter().flatten() {
            require(value.is_string(), || metadata.key(field).key(key), "this must be text; put it in quotes")?;
        }
    }
    edit::take(&mut manifest, &["status"]);
    SET_BY_THE_SERVER.iter().for_each(|field| drop(edit::take(&mut manifest, &["metadata", field])));

    let kind = Kind::of(&manifest);
    let name = match (super::text(&manifest["metadata"]["name"]), &context.component.object_name) {
        (Some(name), other) => {
            require(
                other.as_ref().is_none_or(|other| *other == name),
                || metadata.key("name"),
                "this differs from objectName; keep one",
            )?;
            name
        }
        (None, _) if kind == kinds::CLUSTER => context.service_name(43),
        (None, _) if kind == kinds::KAFKA => context.service_name(47),
        (None, _) if kind == kinds::SERVICE => context.service_name(naming::LABEL),
        (None, _) if kind == kinds::CRON_JOB || kind == kinds::STATEFUL_SET => context.name(52),
        (None, _) => context.name(naming::LABEL),
    };
    edit::set(&mut manifest, &["metadata", "name"], name);
    let role = if kind == kinds::JOB {
        let id = RunId::Fields(digest::of(&json!([manifest["spec"], context.component.overrides])));
        Role::Job(Run { job: text(&manifest, "/metadata/name").into(), id, before_delete: false })
    } else {
        Role::Plain
    };
    Ok(live(Draft::write("object", manifest, Holds::Anything).role(role)))
}

fn existing(context: &Context) -> Result<Expansion, Problem> {
    let existing = given(&context.component.existing, "existing")?;
    let metadata = json!({"name": existing.name, "namespace": existing.namespace});
    let stub = json!({"apiVersion": existing.api_version, "kind": existing.kind, "metadata": metadata});
    Ok(live(Draft::new("object", Intent::Await(stub), Holds::Nothing)))
}

fn live(draft: Draft) -> Expansion {
    Expansion { drafts: vec![draft.main()], outputs: Outputs::Live, composed: Vec::new() }
}
