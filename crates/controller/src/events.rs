//! Kubernetes Events. Each costs a request and is never worth failing or waiting for.

use std::collections::{HashMap, HashSet};

use futures::StreamExt;
use jiff::Timestamp;
use platform_api::{Phase, Platform, PlatformStatus, StepStatus, names};
use platform_engine::kinds;
use platform_engine::object::text;
use platform_engine::plan::{Note, clean};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::api::{Api, Endpoint, Verb};

const BACKLOG: usize = 1024;
/// One status write gives Warnings about at most this many steps.
const WARNINGS: usize = 5;

pub struct Events(mpsc::Sender<Value>);

impl Events {
    pub fn start(api: Api) -> Self {
        let (sender, mut receiver) = mpsc::channel::<Value>(BACKLOG);
        let events = futures::stream::poll_fn(move |cx| receiver.poll_recv(cx));
        tokio::spawn(events.for_each_concurrent(4, move |event| {
            let api = api.clone();
            async move {
                let path = Endpoint::new(kinds::EVENT, "v1", "events").collection(text(&event, "/metadata/namespace"));
                if let Err(error) = api.send(Verb::Create, &path, &event).await {
                    tracing::debug!(%error, "cannot publish an Event");
                }
            }
        }));
        Self(sender)
    }

    pub fn about_platform(&self, platform: &Platform, note: &Note) {
        self.publish("Platform", &platform.metadata, note);
    }

    /// An Event about an object of one of our kinds.
    pub fn publish(&self, kind: &str, about: &kube::core::ObjectMeta, note: &Note) {
        let (name, now) = (about.name.as_deref().unwrap_or_default(), Timestamp::now());
        let time = now.strftime("%FT%TZ").to_string();
        let event = json!({
            "metadata": {
                "name": format!("{name}.{:x}", now.as_nanosecond()),
                "namespace": about.namespace.as_deref().unwrap_or("default"),
            },
            "involvedObject": {
                "apiVersion": names::API_VERSION,
                "kind": kind,
                "namespace": about.namespace,
                "name": name,
                "uid": about.uid,
            },
            "type": if note.warning { "Warning" } else { "Normal" },
            "reason": note.reason,
            "message": clean(&note.message, 1024),
            "source": {"component": names::FIELD_MANAGER},
            "reportingComponent": names::FIELD_MANAGER,
            "firstTimestamp": time,
            "lastTimestamp": time,
            "count": 1,
        });
        if self.0.try_send(event).is_err() {
            tracing::debug!("dropped an Event: too many are waiting");
        }
    }
}

/// The Events for a change of status. Steps that went well share one.
pub fn transitions(before: &PlatformStatus, after: &PlatformStatus) -> Vec<Note> {
    let earlier: HashMap<&str, &StepStatus> = before.steps.iter().map(|step| (&*step.name, step)).collect();
    let reason = |step: &StepStatus| step.ready().map(|ready| ready.reason.clone()).unwrap_or_default();
    let hash = |step: &StepStatus| step.applied.as_ref().map(|applied| applied.hash.clone());
    let changed = after.steps.iter().filter(|step| {
        earlier
            .get(&*step.name)
            .is_none_or(|it| it.phase != step.phase || reason(it) != reason(step) || hash(it) != hash(step))
    });
    let (mut notes, mut ready, mut retained) = (Vec::new(), Vec::new(), Vec::new());
    for step in changed {
        let message = format!("{}: {}", step.name, step.ready().map_or("", |ready| &ready.message));
        match step.phase {
            Phase::Ready => ready.push(&*step.name),
            Phase::Retained => retained.push(&*step.name),
            Phase::AwaitingApproval if !after.is("Stalled") => notes.push(Note::normal(&reason(step), message)),
            Phase::Failed | Phase::Degraded | Phase::AwaitingApproval => {
                notes.push(Note::warning(&reason(step), message))
            }
            Phase::Pending | Phase::Progressing | Phase::Skipped | Phase::Deleting => {}
        }
    }
    notes.truncate(WARNINGS);

    let (was, is) = (before.condition("Ready"), after.condition("Ready"));
    let news = is.filter(|is| was.is_none_or(|was| (was.status, &was.reason) != (is.status, &is.reason)));
    let is_routine = |reason: &str| ["Progressing", "Deleting", "Suspended", "Hibernated"].contains(&reason);
    match news {
        Some(is) if !is.is_true() && !is_routine(&is.reason) && notes.is_empty() => {
            notes.push(Note::warning(&is.reason, is.message.clone()));
        }
        _ => {}
    }
    let steps = (!ready.is_empty()).then(|| format!("now ready: {}", ready.join(", ")));
    match (is.filter(|is| is.is_true()), steps) {
        (Some(is), Some(steps)) => notes.push(Note::normal(&is.reason, format!("{}; {steps}", is.message))),
        (Some(is), None) if news.is_some() => notes.push(Note::normal(&is.reason, is.message.clone())),
        (_, steps) => notes.extend(steps.map(|steps| Note::normal("StepsReady", steps))),
    }

    let listed: HashSet<&str> = after.steps.iter().filter_map(|step| Some(&*step.object.as_ref()?.name)).collect();
    let is_gone = |step: &&StepStatus| {
        step.retention.is_some()
            && step.object.as_ref().is_some_and(|it| it.uid.is_some() && !listed.contains(&*it.name))
    };
    let gone: Vec<&str> = before.steps.iter().filter(is_gone).map(|step| &*step.name).collect();
    for (reason, what, steps) in [("Retained", "left in place", retained), ("Removed", "removed", gone)] {
        notes.extend((!steps.is_empty()).then(|| Note::normal(reason, format!("{what}: {}", steps.join(", ")))));
    }
    notes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status(ready: (&str, &str), steps: &[(&str, &str)]) -> PlatformStatus {
        let condition = |(status, reason): (&str, &str)| {
            let time = "2026-01-01T00:00:00Z";
            json!([{"type": "Ready", "status": status, "reason": reason, "message": "why", "lastTransitionTime": time}])
        };
        let step = |(name, phase): &(&str, &str)| json!({"name": name, "phase": phase, "conditions": condition(("False", phase))});
        serde_json::from_value(
            json!({"conditions": condition(ready), "steps": steps.iter().map(step).collect::<Value>()}),
        )
        .unwrap()
    }

    #[test]
    fn each_transition_is_told_once() {
        let working = ("False", "Progressing");
        let before = status(working, &[("a", "Progressing"), ("b", "Pending")]);
        for (after, expected) in [
            (status(working, &[("a", "Progressing"), ("b", "Progressing")]), vec![]),
            (status(working, &[("a", "Ready"), ("b", "Pending")]), vec!["StepsReady now ready: a"]),
            (status(("True", "Ready"), &[("a", "Ready"), ("b", "Ready")]), vec!["Ready why; now ready: a, b"]),
            (status(("False", "Failed"), &[("a", "Failed"), ("b", "Pending")]), vec!["Failed a: why"]),
            (status(("False", "InvalidSpec"), &[("a", "Progressing")]), vec!["InvalidSpec why"]),
        ] {
            let told: Vec<_> =
                transitions(&before, &after).iter().map(|it| format!("{} {}", it.reason, it.message)).collect();
            assert_eq!(told, expected);
            assert_eq!(transitions(&after, &after), []);
        }
    }
}
