//! Reading our own kinds from JSON. One bad field must not hide an object, or it could get no status and never be
//! deleted.

use platform_api::{Blueprint, Platform};
use platform_engine::kube::edit;
use platform_engine::kube::unreadable::Unreadable;
use platform_engine::model::{Problem, Reason};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// An object, as far as it could be read.
pub struct Typed<T> {
    pub object: T,
    /// The field of its spec that it lacks.
    pub problem: Option<Problem>,
}

pub fn platform(json: Value) -> Option<Typed<Platform>> {
    let has_policy = !json["spec"]["deletionPolicy"].is_null();
    let mut read = typed::<Platform>(json, json!({}))?;
    // A policy that this release does not know may say to keep everything.
    read.object.spec.suspend |= has_policy && read.object.spec.deletion_policy.is_none();
    Some(read)
}

pub fn blueprint(json: Value) -> Option<Typed<Blueprint>> {
    let mut read = typed::<Blueprint>(json, json!({"version": "unknown"}))?;
    // Its waves may be what is lost, and without them a rollout would reach everyone.
    read.object.spec.rollout.paused |= read.problem.is_some();
    Some(read)
}

/// `least_spec` is a spec with only the required fields. A status that cannot be read counts as lost.
fn typed<T: DeserializeOwned>(mut json: Value, least_spec: Value) -> Option<Typed<T>> {
    edit::take(&mut json, &["metadata", "managedFields"]);
    let object = T::deserialize(&json).or_else(|_| {
        let error_with = |field: &[&str], value: &Value| {
            let mut least = json!({"metadata": {}, "spec": least_spec});
            edit::set(&mut least, field, value.clone());
            T::deserialize(&least).err()
        };
        if error_with(&["status"], &json["status"]).is_some() {
            edit::take(&mut json, &["status"]);
        }
        let fields = json["spec"].as_object().into_iter().flatten();
        let faults =
            Vec::from_iter(fields.filter_map(|(key, it)| Some((key.clone(), error_with(&["spec", key], it)?))));
        for (key, error) in faults {
            let why = format!("{error}; correct it, and check that the CRDs are those of this release");
            Unreadable::drop_field(&mut json, &["spec", &key], &why);
        }
        let mut spec = least_spec.clone();
        json["spec"].as_object().into_iter().flatten().for_each(|(key, it)| spec[key] = it.clone());
        edit::set(&mut json, &["spec"], spec);
        T::deserialize(&json)
    });
    let object = object.inspect_err(|error| tracing::error!(%error, "cannot read {}", super::key_of(&json))).ok()?;
    Some(Typed { object, problem: problem_of(&json) })
}

/// Why an object of ours cannot be acted on. Our next write replaces a status, so an unreadable one is no obstacle.
pub fn problem_of(json: &Value) -> Option<Problem> {
    let Unreadable { field, why } = Unreadable::of(json).filter(|it| it.field.key_at(0) != "status")?;
    Some(Problem::new(Reason::Unreadable, field, format!("this cannot be read: {why}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(spec: Value, status: Value) -> Value {
        json!({"metadata": {"name": "a"}, "spec": spec, "status": status})
    }

    #[test]
    fn a_status_that_cannot_be_read_counts_as_lost() {
        let read = platform(object(json!({"hibernate": true}), json!({"steps": [{"phase": "Later"}]}))).unwrap();
        assert!(read.problem.is_none() && read.object.status.is_none() && read.object.spec.hibernate);
    }

    #[test]
    fn an_unknown_deletion_policy_deletes_nothing() {
        let read = platform(object(json!({"deletionPolicy": "Archive"}), json!({}))).unwrap();
        assert!(read.object.spec.suspend);
        assert!(
            read.problem.unwrap().to_string().starts_with("spec.deletionPolicy: this cannot be read: unknown variant")
        );
    }

    #[test]
    fn a_blueprint_without_its_waves_rolls_nothing_out() {
        let read = blueprint(object(json!({"version": "1", "rollout": {"waves": 3}}), Value::Null)).unwrap();
        assert_eq!((&*read.object.spec.release.version, read.object.spec.rollout.paused), ("1", true));
        assert_eq!(read.problem.unwrap().path.to_string(), "spec.rollout");
    }
}
