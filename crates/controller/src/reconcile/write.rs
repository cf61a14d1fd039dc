//! Sending one write of a plan.

use std::sync::Arc;
use std::time::Instant;

use platform_api::names::FIELD_MANAGER;
use platform_engine::object::Object;
use platform_engine::plan::{Failure, Op, Precondition, Write};
use platform_engine::{edit, kinds};
use serde_json::{Value, json};

use super::{failure, secret};
use crate::Context;
use crate::api::{Api, ApiError, Endpoint, Verb};
use crate::cache;
use crate::observe::Observer;

pub enum Sent {
    Done {
        /// `None` once it is gone.
        object: Option<Arc<Object>>,
        /// The fields that a repair took back, with their managers.
        conflict: Option<String>,
    },
    /// The object to create exists already.
    Exists,
    /// The object is no longer what the plan saw.
    Outdated,
    Failed(Failure),
}

pub async fn send(cx: &Context, view: &Observer<'_>, write: &Write) -> Sent {
    let key = &write.target.key;
    let Some(endpoint) = view.endpoint_at(&key.kind, write.target.api_version.rsplit('/').next()) else {
        return Sent::Outdated;
    };
    let request = Request { api: view.api(), path: endpoint.object(&key.namespace, &key.name), write };
    let (sent_at, mut values) = (Instant::now(), Vec::new());
    let result = request.send(&mut values).await;
    match (&write.op, result) {
        (Op::Delete { precondition, .. }, result) if is_gone(&result) => {
            view.deleted(key, precondition.resource_version.parse().unwrap_or(u64::MAX));
            Sent::Done { object: None, conflict: None }
        }
        (_, Ok((json, conflict))) => done(view, &endpoint, write, json, conflict, sent_at),
        (Op::Create(_), Err(error)) if error.is_conflict() => {
            view.distrust(key);
            Sent::Exists
        }
        (Op::Update { .. } | Op::Patch { .. }, Err(error)) if error.is_not_found() => Sent::Outdated,
        (_, Err(error)) if error.is_conflict() => Sent::Outdated,
        (_, Err(error)) => {
            if error.is_not_found() {
                cx.discovery.forget(&key.kind.group);
            }
            Sent::Failed(failure::classify(&ApiError { message: secret::redact(error.message, &values), ..error }))
        }
    }
}

fn done(
    view: &Observer,
    endpoint: &Endpoint,
    write: &Write,
    json: Value,
    conflict: Option<String>,
    sent_at: Instant,
) -> Sent {
    let object = Some(Arc::new(cache::admit(endpoint, json)));
    view.learn(endpoint, &write.target.key, object.clone(), sent_at, None);
    Sent::Done { object, conflict }
}

/// A delete answers with a Status, or with the object: marked if something holds it, and unmarked if it is gone.
fn is_gone(result: &Result<(Value, Option<String>), ApiError>) -> bool {
    match result {
        Ok((json, _)) => json["metadata"]["deletionTimestamp"].is_null(),
        Err(error) => error.is_not_found(),
    }
}

struct Request<'a> {
    api: Api,
    path: String,
    write: &'a Write,
}

impl Request<'_> {
    /// `values` receives the secret values that were sent.
    async fn send(&self, values: &mut Vec<String>) -> Result<(Value, Option<String>), ApiError> {
        let Self { api, path, write } = self;
        let answer = match &write.op {
            Op::Create(manifest) => {
                let mut body = self.body(manifest, &Value::Null, values)?;
                // No object has this version, so the apply either creates or meets a conflict.
                edit::set(&mut body, &["metadata", "resourceVersion"], "1");
                self.apply(&body, true).await
            }
            Op::Update { manifest, precondition, repair } => {
                // The precondition makes sure that these are still its values when the apply arrives.
                let live = if write.generate.is_empty() { Value::Null } else { api.get(path).await? };
                let body = guarded(self.body(manifest, &live, values)?, precondition);
                match self.apply(&body, !repair).await {
                    // The refusal is the only place where the server names the other manager and the field.
                    Err(error) if error.is_conflict() && error.message.starts_with("Apply failed") => {
                        return Ok((self.apply(&body, true).await?, Some(failure::conflict(&error.message))));
                    }
                    answer => answer,
                }
            }
            Op::Patch { patch, precondition } => {
                let path = format!("{path}?fieldManager={FIELD_MANAGER}");
                api.send(Verb::MergePatch, &path, &guarded(patch.clone(), precondition)).await
            }
            Op::Delete { precondition: Precondition { uid, resource_version }, foreground } => {
                let options = json!({
                    "preconditions": {"uid": uid, "resourceVersion": resource_version},
                    "propagationPolicy": if *foreground { "Foreground" } else { "Background" },
                });
                api.send(Verb::Delete, path, &options).await
            }
        };
        Ok((answer?, None))
    }

    fn body(&self, manifest: &Value, live: &Value, values: &mut Vec<String>) -> Result<Value, ApiError> {
        let mut body = manifest.clone();
        if self.write.target.key.kind == kinds::SECRET {
            secret::fill(&mut body, live, &self.write.generate)
                .map_err(|error| ApiError::unanswered(format!("cannot get random bytes: {error}")))?;
            *values = secret::values(&body);
        }
        Ok(body)
    }

    async fn apply(&self, body: &Value, force: bool) -> Result<Value, ApiError> {
        let path = format!("{}?fieldManager={FIELD_MANAGER}&force={force}&fieldValidation=Strict", self.path);
        self.api.send(Verb::Apply, &path, body).await
    }
}

fn guarded(mut body: Value, precondition: &Precondition) -> Value {
    edit::set(&mut body, &["metadata", "uid"], &*precondition.uid);
    edit::set(&mut body, &["metadata", "resourceVersion"], &*precondition.resource_version);
    body
}
