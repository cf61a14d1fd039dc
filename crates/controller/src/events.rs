//! Kubernetes Events. They are sent in the background, so that a reconcile never waits or fails for one.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;
use kube::core::ObjectMeta;
use parking_lot::Mutex;
use platform_api::{Phase, PlatformStatus, StepStatus, names};
use platform_engine::kube::text;
use platform_engine::model::{Note, Reason, clean};
use serde_json::{Value, json};

use crate::client::{ApiError, Client, EVENTS, Verb};

/// When this many Events of one namespace wait to be sent, or four times as many in all, further ones are dropped.
const BACKLOG: usize = 1024;
/// How many Events of one namespace are sent at once. A slow webhook there holds up no other namespace's.
const SENDERS: usize = 4;
/// This many failed writes in a row are not yet worth an Event. An API server that has just started refuses everything.
pub const HICCUPS: u32 = 3;
/// Events expire after an hour, so the one about failing writes is repeated after this many more.
pub const REPORT_EVERY: u32 = 60;
/// One status write gives Warnings about at most this many steps.
const WARNINGS: usize = 5;
/// A Platform that is not Ready for one of these reasons gets no Warning.
const ROUTINE: [Reason; 4] = [Reason::Progressing, Reason::Deleting, Reason::Suspended, Reason::Hibernated];

#[derive(Clone)]
pub struct Recorder {
    client: Client,
    namespaces: Arc<Mutex<HashMap<String, Backlog>>>,
}

#[derive(Default)]
struct Backlog {
    events: VecDeque<Value>,
    senders: usize,
}

impl Recorder {
    pub fn new(client: Client) -> Self {
        Self { client, namespaces: Arc::default() }
    }

    /// An Event about an object of one of our kinds.
    pub fn publish<K: kube::Resource<DynamicType = ()>>(&self, object: &K, note: &Note) {
        let ObjectMeta { namespace, name, uid, .. } = object.meta();
        let metadata = json!({"namespace": namespace, "name": name, "uid": uid});
        self.publish_about(
            &json!({"apiVersion": names::API_VERSION, "kind": K::kind(&()), "metadata": metadata}),
            note,
        );
    }

    /// An Event about any object.
    pub fn publish_about(&self, object: &Value, note: &Note) {
        let (about, now) = (&object["metadata"], Timestamp::now());
        let (namespace, time) = (about["namespace"].as_str().unwrap_or("default"), now.strftime("%FT%TZ").to_string());
        let event = json!({
            "metadata": {"name": format!("{}.{:x}", text(about, "/name"), now.as_nanosecond()), "namespace": namespace},
            "involvedObject": {
                "apiVersion": object["apiVersion"],
                "kind": object["kind"],
                "namespace": about["namespace"],
                "name": about["name"],
                "uid": about["uid"],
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
        let mut all = self.namespaces.lock();
        let waiting: usize = all.values().map(|backlog| backlog.events.len()).sum();
        if waiting >= 4 * BACKLOG || all.get(namespace).is_some_and(|backlog| backlog.events.len() >= BACKLOG) {
            return tracing::debug!("dropped an Event: too many are waiting");
        }
        let backlog = all.entry(namespace.into()).or_default();
        backlog.events.push_back(event);
        if backlog.senders < SENDERS {
            backlog.senders += 1;
            tokio::spawn(self.clone().send_all(namespace.into()));
        }
    }

    async fn send_all(self, namespace: String) {
        while let Some(event) = self.next_or_retire(&namespace) {
            if let Err(error) = self.client.send(Verb::Create, &EVENTS.collection(&namespace), &event).await {
                tracing::debug!(%error, "cannot publish an Event");
            }
        }
    }

    fn next_or_retire(&self, namespace: &str) -> Option<Value> {
        let mut all = self.namespaces.lock();
        let backlog = all.get_mut(namespace)?;
        let next = backlog.events.pop_front();
        backlog.senders -= usize::from(next.is_none());
        if backlog.senders == 0 {
            all.remove(namespace);
        }
        next
    }
}

/// The Warning about an object that the API server will not let us write. Its status may be unable to say so.
pub fn cannot_store(error: &ApiError) -> Note {
    Note::warning(Reason::CannotStore, format!("cannot store its status or metadata: {error}"))
}

/// The Events for a change of status. Each Event costs a request, so the steps that turned Ready share one.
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
            Phase::AwaitingApproval if !after.is("Stalled") => notes.push(Note::normal(reason(step), message)),
            Phase::Failed | Phase::Degraded | Phase::AwaitingApproval => {
                notes.push(Note::warning(reason(step), message))
            }
            Phase::Pending | Phase::Progressing | Phase::Skipped | Phase::Deleting => {}
        }
    }
    notes.truncate(WARNINGS);

    let (was, is) = (before.condition("Ready"), after.condition("Ready"));
    let changed = is.filter(|is| was.is_none_or(|was| (was.status, &was.reason) != (is.status, &is.reason)));
    let is_routine = |reason: &str| Reason::parse(reason).is_some_and(|reason| ROUTINE.contains(&reason));
    if let Some(is) = changed.filter(|is| !is.is_true() && !is_routine(&is.reason) && notes.is_empty()) {
        notes.push(Note::warning(&is.reason, is.message.clone()));
    }
    let steps = (!ready.is_empty()).then(|| format!("now ready: {}", ready.join(", ")));
    match (is.filter(|is| is.is_true()), steps) {
        (Some(is), Some(steps)) => notes.push(Note::normal(&is.reason, format!("{}; {steps}", is.message))),
        (Some(is), None) if changed.is_some() => notes.push(Note::normal(&is.reason, is.message.clone())),
        (_, steps) => notes.extend(steps.map(|steps| Note::normal(Reason::StepsReady, steps))),
    }

    let listed: HashSet<&str> = after.steps.iter().filter_map(|step| Some(&*step.object.as_ref()?.name)).collect();
    let is_gone = |step: &&StepStatus| {
        step.retention.is_some()
            && step.object.as_ref().is_some_and(|it| it.uid.is_some() && !listed.contains(&*it.name))
    };
    let gone: Vec<&str> = before.steps.iter().filter(is_gone).map(|step| &*step.name).collect();
    for (reason, what, steps) in [(Reason::Retained, "left in place", retained), (Reason::Removed, "removed", gone)] {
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
