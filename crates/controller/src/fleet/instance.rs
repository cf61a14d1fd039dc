//! One reconcile of an instance of an own kind: it drives the Platform of its name, and mirrors that Platform's status.
//!
//! As with a Platform's children there is no owner reference; a finalizer deletes the Platform and waits for it.

use std::sync::Arc;

use jiff::Timestamp;
use platform_api::names::FINALIZER;
use platform_api::{DRIVEN_BY_ANNOTATION, PlatformStatus};
use platform_engine::fleet::blueprint::own_kind::{self, Report};
use platform_engine::kube::text;
use platform_engine::model::Reason;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::own_kinds::Instances;
use super::{Fleet, Outcome, RETRY_REFUSED_AFTER};
use crate::client::{ApiResult, PLATFORMS, Verb};
use crate::queue::Key;
use crate::watch::{Origin, typed, version_of};

impl Fleet {
    pub(super) fn instance_named(&self, key: &str) -> Option<Value> {
        let (blueprint, key) = key.split_once('/')?;
        self.own_kinds.instances(blueprint)?.objects.get(key)
    }

    pub(super) async fn reconcile_instance(self: Arc<Self>, key: Key) -> Outcome {
        let (blueprint, key) = key.split_once('/').unwrap_or_default();
        let Some(all) = self.own_kinds.instances(blueprint) else { return Ok(None) };
        let Some(instance) = all.objects.get(key) else { return Ok(None) };
        Reconcile { fleet: &self, all: &all, key, path: all.endpoint.by_key(key), instance }.run(blueprint).await
    }
}

struct Reconcile<'a> {
    fleet: &'a Fleet,
    all: &'a Instances,
    /// The `namespace/name` of both the instance and its Platform.
    key: &'a str,
    path: String,
    instance: Value,
}

impl Reconcile<'_> {
    async fn run(&mut self, blueprint: &str) -> Outcome {
        let (client, kind, deleted) =
            (&self.fleet.client, own_kind::qualified(&self.all.api), is_deleted(&self.instance));
        if !deleted
            && let Some(written) = client.add_finalizer(&self.path, &self.instance["metadata"], FINALIZER).await?
        {
            self.all.objects.put(written.clone(), Origin::Update);
            self.instance = written;
        }
        let live = match self.fleet.members.driven.get(self.key) {
            Some(platform) => Some(platform),
            None => client.get_opt(&PLATFORMS.by_key(self.key)).await?,
        };
        let is_ours = live.as_ref().is_some_and(|it| it["metadata"]["annotations"][DRIVEN_BY_ANNOTATION] == kind);
        if deleted && !is_ours {
            let written = client.remove_finalizer(&self.path, &self.instance["metadata"], FINALIZER).await?;
            written.map(|written| self.all.objects.put(written, Origin::Update));
            return Ok(None);
        }
        if live.is_some() && !is_ours {
            let fix = format!("choose another name, or hand it over with the annotation {DRIVEN_BY_ANNOTATION}={kind}");
            let message = format!("a Platform of this name exists; {fix}");
            return self.write_status(Report::Stalled(Reason::PlatformExists.as_str(), &message)).await;
        }

        let platform = match (typed::problem_of(&self.instance), live) {
            (Some(_), Some(live)) if deleted => live,
            (Some(problem), _) => {
                return self.write_status(Report::Stalled(problem.reason, &problem.to_string())).await;
            }
            // The spec is applied even for a deleted instance, so that teardown follows the latest `deletionPolicy`.
            (None, live) => match self.drive(blueprint, live).await {
                Ok(Some(platform)) => platform,
                Ok(None) => return Ok(None),
                Err(error) if error.is_refusal() => {
                    self.write_status(Report::Stalled(Reason::PlatformRefused.as_str(), &error.message)).await?;
                    return Ok(Some(Instant::now() + RETRY_REFUSED_AFTER));
                }
                Err(error) => return Err(error),
            },
        };
        if deleted && !is_deleted(&platform) {
            let options = json!({"preconditions": {"uid": platform["metadata"]["uid"]}});
            client.send(Verb::Delete, &PLATFORMS.by_key(self.key), &options).await?;
            return self.write_status(Report::Waiting(Reason::Deleting.as_str(), "deleting the Platform")).await;
        }
        let status = PlatformStatus::deserialize(&platform["status"]).ok();
        let status = status.filter(|status| platform["metadata"]["generation"] == status.observed_generation);
        let unobserved = Report::Waiting(Reason::Progressing.as_str(), "the Platform has not seen its spec yet");
        self.write_status(status.as_ref().map_or(unobserved, Report::Mirror)).await
    }

    /// Gives the Platform the instance's spec. `None` if the instance has changed again: its watch event will queue it.
    async fn drive(&mut self, blueprint: &str, live: Option<Value>) -> ApiResult<Option<Value>> {
        let driven = |instance: &Value| {
            own_kind::steer_once(own_kind::platform(blueprint, instance), live.as_ref().unwrap_or(&Value::Null))
        };
        let mut desired = driven(&self.instance);
        // For a second after its CRD has changed, the watch drops the fields that are new, so an edit is read live.
        let is_edited = self.instance["metadata"]["generation"] != self.instance["status"]["observedGeneration"];
        if is_edited || !live.as_ref().is_some_and(|live| includes(live, &desired)) {
            let is_same = |it: &Value| version_of(it) == version_of(&self.instance) && typed::problem_of(it).is_none();
            let Some(read) = self.fleet.client.get_opt(&self.path).await?.filter(is_same) else { return Ok(None) };
            (desired, self.instance) = (driven(&read), read);
        }
        self.apply_platform(desired, live).await.map(Some)
    }

    /// Gives the Platform as it is afterwards.
    async fn apply_platform(&self, mut desired: Value, live: Option<Value>) -> ApiResult<Value> {
        match live {
            Some(live) if includes(&live, &desired) => return Ok(live),
            Some(live) if own_kind::steers(&desired) => {
                desired["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
            }
            Some(live) => desired["metadata"]["uid"] = live["metadata"]["uid"].clone(),
            // No object has this version, so the apply either creates or meets a conflict.
            None => desired["metadata"]["resourceVersion"] = "1".into(),
        }
        let platform = self.fleet.client.send(Verb::ForceApply, &PLATFORMS.by_key(self.key), &desired).await?;
        self.fleet.members.driven.put(platform.clone(), Origin::Update);
        Ok(platform)
    }

    async fn write_status(&self, report: Report<'_>) -> Outcome {
        let metadata = &self.instance["metadata"];
        let before = PlatformStatus::deserialize(&self.instance["status"]).unwrap_or_default();
        let status = own_kind::status(&before, metadata["generation"].as_i64().unwrap_or(0), report, Timestamp::now());
        if status != before {
            let written = self.fleet.client.patch_status(&self.path, text(metadata, "/resourceVersion"), json!(status));
            self.all.objects.put(written.await?, Origin::Update);
        }
        Ok(None)
    }
}

fn is_deleted(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

/// Whether an object has every field of a manifest. A dropped field shows as a change of the digest annotation.
fn includes(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().all(|(key, value)| includes(&whole[key], value)),
        _ => whole == part,
    }
}
