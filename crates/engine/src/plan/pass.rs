//! The state of one pass, and the ways of looking and writing that every stage shares.

use jiff::{SignedDuration, Timestamp};
use platform_api::{Phase, Platform, StepStatus, names};

use super::outcome::{Cause, Outcome};
use super::{Memory, Note, Op, Write};
use crate::kinds;
use crate::ledger::{self, Ledger};
use crate::object::{Kind, Object, ObjectKey};
use crate::record::Record;
use crate::render::{Inputs, Target};
use crate::time::later;
use crate::view::{Seen, Served, View};

pub struct Pass<'a> {
    pub inputs: Inputs<'a>,
    pub platform: &'a Platform,
    pub view: &'a dyn View,
    pub now: Timestamp,
    pub memory: &'a mut Memory,
    pub ledger: Ledger,
    pub writes: Vec<Write>,
    pub notes: Vec<Note>,
    pub wake_at: Option<Timestamp>,
    /// The retry annotation has a new value.
    pub retrying: bool,
}

impl<'a> Pass<'a> {
    pub fn new(inputs: Inputs<'a>, memory: &'a mut Memory) -> Self {
        let Inputs { platform, view, now, .. } = inputs;
        let handled = platform.status.as_ref().and_then(|status| status.last_handled_retry.as_deref());
        let retrying = ledger::annotation(platform, names::RETRY).is_some_and(|retry| Some(retry) != handled);
        if retrying {
            memory.forgive();
        }
        let (ledger, writes, notes) = (Ledger::of(platform), Vec::new(), Vec::new());
        Self { inputs, platform, view, now, memory, ledger, writes, notes, wake_at: None, retrying }
    }

    pub fn wake(&mut self, at: Timestamp) {
        self.wake_at = Some(self.wake_at.map_or(at, |earlier| earlier.min(at)));
    }

    /// The safety net for what no watch reports: looks again, less often the longer it has been.
    pub fn look_again(&mut self, since: Option<Timestamp>) {
        let age = since.map_or(SignedDuration::ZERO, |since| self.now.duration_since(since));
        self.wake(later(self.now, (age / 2).clamp(SignedDuration::from_secs(5), SignedDuration::from_mins(2))));
    }

    pub fn retry_token(&self) -> Option<&'a str> {
        ledger::annotation(self.platform, names::RETRY)
    }

    /// Whether an annotation of the Platform lists a token.
    pub fn lists(&self, annotation: &str, token: &str) -> bool {
        ledger::annotation(self.platform, annotation).is_some_and(|list| ledger::lists(list, token))
    }

    /// `None` if the token has been approved; otherwise an outcome that asks for it.
    pub fn ask(&self, status: &mut StepStatus, token: &str, cause: Cause, reason: &str, what: &str) -> Option<Outcome> {
        if self.lists(names::APPROVE, token) {
            return None;
        }
        status.approval = Some(token.into());
        let message = format!("{what} annotate the Platform with {}={token}", names::APPROVE);
        Some(Outcome::new(Phase::AwaitingApproval, cause, reason, message))
    }

    /// Asks for a write, unless the Platform is suspended or the same write has just failed.
    pub fn emit(&mut self, write: Write) -> Outcome {
        let key = &write.target.key;
        let verb = match write.op {
            Op::Create(_) => "creating",
            Op::Update { .. } | Op::Patch { .. } => "updating",
            Op::Delete { .. } => "deleting",
        };
        if self.platform.spec.suspend {
            return Outcome::pending("Suspended", format!("not {verb} {key} while spec.suspend is set"));
        }
        let failed = self.memory.get(key).and_then(|it| it.failed.clone()).filter(|it| it.intent == write.intent);
        let outcome = match &failed {
            Some(failed) => Outcome::of_failure(&failed.failure, matches!(write.op, Op::Create(_))),
            None => Outcome::progressing("Progressing", format!("{verb} {key}")),
        };
        match failed {
            Some(failed) if failed.retry_at > self.now => self.wake(failed.retry_at),
            _ => self.writes.push(write),
        }
        outcome
    }

    /// The outcome for a step that needs an answer about a kind which the view does not have.
    pub fn unobserved(&mut self, kind: &Kind) -> Outcome {
        self.look_again(None);
        match self.view.trouble(kind) {
            Some(trouble) if trouble.forbidden => Outcome::failed("Forbidden", trouble.message),
            Some(trouble) => Outcome::pending("ApiUnavailable", trouble.message),
            None => Outcome::new(Phase::Pending, Cause::Work, "Unobserved", format!("reading {kind}")),
        }
    }

    /// `None` if the cluster serves a kind, and at `api_version` if one is given.
    pub fn unserved(&mut self, kind: &Kind, api_version: Option<&str>) -> Option<Outcome> {
        let message = match (self.view.served(kind), api_version) {
            (Served::Unknown, _) => return Some(self.unobserved(kind)),
            (Served::As(api), Some(asked)) if !api.versions.iter().any(|it| kind.api_version(it) == asked) => {
                format!("this cluster serves {kind} at {}, not at {asked}; change apiVersion", api.versions.join(", "))
            }
            (Served::As(_), _) => return None,
            (Served::Missing, _) => format!("this cluster does not serve {kind}; install {}", operator_of(kind)),
        };
        Some(Outcome::pending("MissingCRD", message))
    }

    /// Looks at a child, and past the cache if that disagrees with our own last write.
    pub fn observe(&self, target: &Target, status: &StepStatus) -> Seen {
        let uid = status.object.as_ref().and_then(|object| object.uid.as_deref());
        let seen = self.view.child(&target.key);
        let doubtful = match (&seen, &status.applied) {
            // A removed label looks like a deletion.
            (Seen::Absent, _) => uid.is_some(),
            (Seen::Present(live), Some(applied)) => {
                uid != Some(live.uid())
                    || live.generation() < applied.generation
                    || live.annotation(names::RECORD).is_none_or(|record| !record.contains(&applied.hash))
            }
            _ => false,
        };
        if doubtful { self.view.read(&target.key) } else { seen }
    }

    /// Notes in the ledger that one of our Jobs has completed, if it has.
    pub fn note_completion(&mut self, live: &Object, record: Option<&Record>) {
        if let Some(run) = record.and_then(|it| it.run.as_deref()).filter(|_| live.is("Complete")) {
            self.ledger.complete(live.name(), run);
        }
    }

    /// Whether an object is this Platform's: its record says so, or it is the one that we wrote, stripped of that.
    pub fn owns(&self, live: &Object, record: Option<&Record>, status: &StepStatus) -> bool {
        let written =
            status.applied.is_some() && status.object.as_ref().and_then(|it| it.uid.as_deref()) == Some(live.uid());
        record.map_or(written, |record| record.platform == self.ledger.platform)
    }

    /// Whether another Platform, named in a record, still has a step for an object; `None` while unknown.
    pub fn is_claimed(&self, record: &Record, key: &ObjectKey) -> Option<bool> {
        let valid =
            |(namespace, name): &(&str, &str)| [namespace, name].into_iter().all(|it| crate::naming::is_subdomain(it));
        let Some((namespace, name)) = record.platform.split_once('/').filter(valid) else { return Some(false) };
        match self.view.read(&ObjectKey::new(Kind::known(names::GROUP, "Platform"), namespace, name)) {
            Seen::Unknown => None,
            Seen::Absent => Some(false),
            Seen::Present(other) => Some(
                other.items("/status/steps").is_empty()
                    || other.items("/status/steps").iter().any(|step| {
                        step["object"]["name"] == key.name
                            && step["object"]["kind"] == *key.kind.name
                            && step["phase"] != "Retained"
                    }),
            ),
        }
    }
}

fn operator_of(kind: &Kind) -> &'static str {
    match &*kind.group {
        kinds::CNPG => "CloudNativePG",
        kinds::STRIMZI => "Strimzi",
        "barmancloud.cnpg.io" => "CloudNativePG's Barman Cloud plugin",
        "cert-manager.io" => "cert-manager",
        "gateway.networking.k8s.io" => "the Gateway API CRDs",
        "monitoring.coreos.com" => "the Prometheus operator",
        "operators.coreos.com" => "the Operator Lifecycle Manager",
        group if group.ends_with(".toolkit.fluxcd.io") => "Flux",
        _ => "the operator that defines it",
    }
}
