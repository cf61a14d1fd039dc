//! One turn of one instance of an own kind: it drives the Platform of its name, and mirrors that Platform's status.
//!
//! As with a Platform's children there is no owner reference; a finalizer deletes the Platform and waits for it.

use std::sync::Arc;

use jiff::Timestamp;
use platform_api::names::FINALIZER;
use platform_api::{DRIVEN_BY_ANNOTATION, PlatformStatus};
use platform_engine::blueprint::own_kind::{self, Report};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Outcome;
use super::kinds::Watched;
use super::reconcile::REFUSAL_PAUSE;
use crate::api::{ApiError, Verb, version_of};
use crate::queue::Key;
use crate::{Context, platforms};

pub async fn turn(cx: Arc<Context>, key: Key) -> Outcome {
    let (blueprint, id) = key.split_once('/').unwrap_or_default();
    let Some(watched) = cx.fleet.kinds.get(blueprint) else { return Ok(None) };
    let Some(instance) = watched.instances.get(id) else { return Ok(None) };
    let (namespace, name) = id.split_once('/').unwrap_or_default();
    let path = watched.endpoint.object(namespace, name);
    Pass { cx: &cx, watched: &watched, id, path, instance }.run(blueprint).await
}

struct Pass<'a> {
    cx: &'a Context,
    watched: &'a Watched,
    id: &'a str,
    path: String,
    instance: Value,
}

fn is_deleted(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

impl Pass<'_> {
    async fn run(&mut self, blueprint: &str) -> Outcome {
        let (cx, kind) = (self.cx, own_kind::qualified(&self.watched.api));
        let deleted = is_deleted(&self.instance);
        if !deleted {
            self.hold(true).await?;
        }
        let live = match cx.fleet.roster.driven.get(self.id) {
            Some(platform) => Some(platform),
            None => cx.api.find(&platforms::path(self.id)).await?,
        };
        let is_ours = live.as_ref().is_some_and(|it| it["metadata"]["annotations"][DRIVEN_BY_ANNOTATION] == kind);
        if deleted && !is_ours {
            return self.hold(false).await.map(|()| None);
        }
        if live.is_some() && !is_ours {
            let fix = format!("choose another name, or hand it over with the annotation {DRIVEN_BY_ANNOTATION}={kind}");
            return self
                .report(Report::Stalled("PlatformExists", &format!("a Platform of this name exists; {fix}")))
                .await;
        }

        // Also before a deletion, which must follow the latest `deletionPolicy`.
        let mut desired = own_kind::platform(blueprint, &self.instance);
        // For a second after its CRD has changed, the watch drops the fields that are new, so an edit is read live.
        let is_edited = self.instance["metadata"]["generation"] != self.instance["status"]["observedGeneration"];
        if is_edited || !live.as_ref().is_some_and(|live| includes(live, &desired)) {
            match cx.api.find(&self.path).await? {
                Some(read) if version_of(&read) == version_of(&self.instance) => self.instance = read,
                // The watch is about to bring the news, and another turn.
                _ => return Ok(None),
            }
            desired = own_kind::platform(blueprint, &self.instance);
        }
        let platform = match self.drive(&desired, live).await {
            Ok(platform) => platform,
            Err(error) if super::is_refusal(&error) => {
                self.report(Report::Stalled("PlatformRefused", &error.message)).await?;
                return Ok(Some(Instant::now() + REFUSAL_PAUSE));
            }
            Err(error) => return Err(error),
        };
        if deleted && !is_deleted(&platform) {
            let options = json!({"preconditions": {"uid": platform["metadata"]["uid"]}});
            cx.api.send(Verb::Delete, &platforms::path(self.id), &options).await?;
            return self.report(Report::Waiting("Deleting", "deleting the Platform")).await;
        }
        let status = PlatformStatus::deserialize(&platform["status"]).ok();
        match status.filter(|status| platform["metadata"]["generation"] == status.observed_generation) {
            Some(status) => self.report(Report::Mirror(&status)).await,
            None => self.report(Report::Waiting("Progressing", "the Platform has not seen its spec yet")).await,
        }
    }

    /// Gives the Platform as it is afterwards.
    async fn drive(&self, desired: &Value, live: Option<Value>) -> Result<Value, ApiError> {
        let mut manifest = desired.clone();
        match live {
            Some(live) if includes(&live, desired) => return Ok(live),
            Some(live) => manifest["metadata"]["uid"] = live["metadata"]["uid"].clone(),
            // This creates, and never overwrites.
            None => manifest["metadata"]["resourceVersion"] = "1".into(),
        }
        let platform = super::send(self.cx, Verb::Apply, &platforms::path(self.id), &manifest).await?;
        self.cx.fleet.roster.driven.learn(platform.clone());
        Ok(platform)
    }

    async fn hold(&mut self, on: bool) -> Result<(), ApiError> {
        if let Some(answer) = super::hold(self.cx, &self.path, &self.instance["metadata"], FINALIZER, on).await? {
            self.watched.instances.learn(answer.clone());
            self.instance = answer;
        }
        Ok(())
    }

    async fn report(&self, report: Report<'_>) -> Outcome {
        let metadata = &self.instance["metadata"];
        let before = PlatformStatus::deserialize(&self.instance["status"]).unwrap_or_default();
        let status = own_kind::status(&before, metadata["generation"].as_i64().unwrap_or(0), report, Timestamp::now());
        if status != before {
            let answer = super::store_status(self.cx, &self.path, &metadata["resourceVersion"], json!(status)).await?;
            self.watched.instances.learn(answer);
        }
        Ok(None)
    }
}

/// Whether an object still has all that we applied. What we have since dropped shows in the digest annotation.
fn includes(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().all(|(key, value)| includes(&whole[key], value)),
        _ => whole == part,
    }
}
