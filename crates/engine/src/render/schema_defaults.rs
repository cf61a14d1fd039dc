//! Refusing an adoption that one of the CRD's defaults would change.
//!
//! The API server fills in `replicas: 1` and its like before we see a Platform. So such a value may be the user's, or may
//! stand for "unset", which on an adopted object means "as it runs". Where the two differ, we ask.

use std::sync::LazyLock;

use serde_json::Value;

use super::context::{Context, Origin};
use super::{Type, finish};
use crate::kube::field::Field;
use crate::kube::{Path, Segment, at, plain};
use crate::model::{Body, Desired, Objection, Reason, Step};

static COMPONENT_SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let pointer = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/components/items";
    at(&platform_api::crds()[0], pointer).clone()
});

/// Expands the component again without each value that equals its default, and objects wherever that makes a difference
/// to an object which is about to be adopted.
pub fn check(context: &Context, type_: &Type, steps: &mut [Step]) {
    let foreign =
        |step: &Step| context.adoptable(&step.desired()?.target.key).filter(|it| it.origin == Origin::Foreign)?.live;
    if context.component.adopt.is_none() || steps.iter().all(|step| foreign(step).is_none()) {
        return;
    }
    for field in defaulted(context.written, &COMPONENT_SCHEMA, &Path::default()) {
        let written = without(context.written, &field);
        let unset = Context {
            written: &written,
            unreadable: Default::default(),
            warnings: Default::default(),
            problems: Default::default(),
            ..*context
        };
        for draft in (type_.expand)(&unset).map(|expansion| expansion.drafts).unwrap_or_default() {
            let name = draft.name.clone();
            let Ok(Body::Write(kept)) = finish::body(&unset, type_.name, draft) else { continue };
            let Some(step) = steps.iter_mut().find(|it| it.target() == Some(&kept.target)) else { continue };
            if let (Some(live), Body::Write(desired)) = (foreign(step), &mut step.body)
                && let Some(objection) = objection(desired, &kept, &live.json, &field, &name)
            {
                std::sync::Arc::make_mut(desired).objection.get_or_insert(objection);
            }
        }
    }
}

/// The fields whose values equal their defaults.
fn defaulted(value: &Value, schema: &Value, path: &Path) -> Vec<Path> {
    match value {
        _ if schema.is_null() => Vec::new(),
        _ if schema.get("default") == Some(value) => vec![path.clone()],
        Value::Object(fields) => {
            fields.iter().flat_map(|(key, it)| defaulted(it, &schema["properties"][key], &path.key(key))).collect()
        }
        Value::Array(list) => list
            .iter()
            .enumerate()
            .flat_map(|(index, it)| defaulted(it, &schema["items"], &path.index(index)))
            .collect(),
        _ => Vec::new(),
    }
}

fn without(component: &Value, field: &Path) -> Value {
    let mut copy = component.clone();
    let slot = field.0.iter().try_fold(&mut copy, |value, segment| match segment {
        Segment::Key(key) => value.get_mut(key),
        Segment::Index(index) => value.get_mut(index),
    });
    slot.map(Value::take);
    copy
}

fn objection(written: &Desired, kept: &Desired, live: &Value, field: &Path, step: &str) -> Option<Objection> {
    let mut manifest = written.manifest.clone();
    written.ignore.iter().filter_map(|it| Field::parse(it)).for_each(|ignored| ignored.copy(live, &mut manifest));
    let Change { path, from, to } =
        change([&manifest["spec"], &kept.manifest["spec"], &live["spec"]], Path::of("spec"))?;
    let fix = match from {
        Value::Null => format!("write what it has now in overrides.{step}"),
        _ => format!("adopt it with {}: {}, then change that", field.key_at(field.0.len() - 1), plain(from)),
    };
    let shrinks = to.as_i64().zip(from.as_i64()).is_some_and(|(to, from)| to < from);
    let (object, from) = (&written.target.key, if from.is_null() { "nothing".into() } else { plain(from) });
    Some(Objection::Refused {
        reason: if shrinks { Reason::AdoptionShrinks } else { Reason::AdoptionUnclear },
        message: format!(
            "adopting {object} would take {path} from {from} to {}, the default of {field}; {fix}",
            plain(to)
        ),
    })
}

struct Change<'a> {
    path: Path,
    from: &'a Value,
    to: &'a Value,
}

/// The first value that the manifest as written would change, and the one without the field would not.
fn change<'a>([written, kept, live]: [&'a Value; 3], path: Path) -> Option<Change<'a>> {
    match written {
        _ if written == kept || written == live => None,
        Value::Object(fields) => {
            fields.iter().find_map(|(key, it)| change([it, &kept[key], &live[key]], path.key(key)))
        }
        Value::Array(list) if list.iter().any(Value::is_object) => {
            list.iter().enumerate().find_map(|(index, it)| change([it, &kept[index], &live[index]], path.index(index)))
        }
        _ => Some(Change { path, from: live, to: written }),
    }
}
