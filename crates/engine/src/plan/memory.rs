//! What the planner remembers between passes and can afford to forget.

use std::collections::{BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp};
use platform_api::{Applied, Phase, Platform, PlatformStatus, StepStatus};
use serde_json::Value;

use super::inventory::owned;
use super::{Op, Write};
use crate::object::{Object, ObjectKey};
use crate::time::{later, whole_seconds};

/// This many repairs in quick succession mean that another controller wants the field.
const FIGHT: u32 = 4;

/// One Platform's short-term memory.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    pub(super) objects: HashMap<ObjectKey, Remembered>,
    has_begun: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Remembered {
    pub failed: Option<Failed>,
    pub held: Option<Held>,
    pub repairs: Option<Repairs>,
    /// The generation that has looked finished, and since when.
    pub settling: Option<(i64, Timestamp)>,
    /// Since when Strimzi has been asked to take ownership of a pool's claims.
    pub handing_over: Option<Timestamp>,
    /// The intents of writes that got no answer, and may have landed.
    pub unanswered: BTreeSet<String>,
    /// An earlier process may have written it and died before it stored the status. Seeing it settles that.
    pub unseen: bool,
}

/// Why the API server did not take a write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// What sort of failure it is.
    pub kind: FailureKind,
    /// The server's words.
    pub message: String,
}

/// What sort of failure a write met.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// The server was busy or out of reach.
    Unavailable,
    /// An admission webhook did not answer.
    WebhookUnavailable,
    /// An admission webhook or policy said no.
    Refused,
    /// The account lacks the right.
    Forbidden,
    /// A quota is used up.
    QuotaExceeded,
    /// The manifest changes a field that cannot change.
    Immutable,
    /// The manifest is not valid.
    Invalid,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Failed {
    pub failure: Failure,
    pub intent: String,
    pub attempts: u32,
    pub retry_at: Timestamp,
}

/// Kept while a new spec waits, so that the old one can be put back even if the object is deleted.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Held {
    pub applied: Value,
    /// The new spec when it was last looked at.
    pub waiting: Option<Value>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Repairs {
    pub count: u32,
    pub last: Timestamp,
    /// The fields and managers that the last repair met.
    pub conflict: Option<String>,
}

impl Repairs {
    /// How long to leave the object alone after the last repair.
    pub fn pause(&self) -> SignedDuration {
        let seconds = self.count.checked_sub(FIGHT).map_or(0, |beyond| (5 << beyond.min(6)).min(300));
        SignedDuration::from_secs(seconds)
    }
}

impl Memory {
    pub(super) fn get(&self, key: &ObjectKey) -> Option<&Remembered> {
        self.objects.get(key)
    }

    pub(super) fn about(&mut self, key: &ObjectKey) -> &mut Remembered {
        self.objects.entry(key.clone()).or_default()
    }

    /// Notes, on the first pass, which entries were stored while a write may have been due.
    pub(super) fn begin(&mut self, steps: &[StepStatus], platform: &Platform) {
        if std::mem::replace(&mut self.has_begun, true) {
            return;
        }
        let is_current =
            |step: &StepStatus| step.ready().map(|it| it.observed_generation) == platform.metadata.generation;
        let at_rest = |step: &StepStatus| matches!(step.phase, Phase::Ready | Phase::Degraded) && is_current(step);
        let open = steps.iter().filter(|step| step.applied.is_some() && !at_rest(step));
        for target in open.filter_map(|step| owned(step, platform)) {
            self.about(&target.key).unseen = true;
        }
    }

    /// Whether an object may have been given a spec other than this one, with nothing to show for it.
    pub(super) fn doubts(&self, key: &ObjectKey, hash: &str) -> bool {
        self.get(key).is_some_and(|it| it.unseen || it.unanswered.iter().any(|intent| intent != hash))
    }

    /// Forgets failures and fights, so that everything is tried again at once.
    pub(super) fn forgive(&mut self) {
        for remembered in self.objects.values_mut() {
            (remembered.failed, remembered.repairs) = (None, None);
        }
    }

    /// Records a write in `status`. `result` is the object that an apply returned, and `conflict` names the fields
    /// that a repair took back, with their managers.
    pub fn succeeded(
        &mut self,
        status: &mut PlatformStatus,
        write: &Write,
        result: Option<&Object>,
        conflict: Option<String>,
        now: Timestamp,
    ) {
        let remembered = self.about(&write.target.key);
        // Its precondition has shown that nothing landed unseen.
        (remembered.failed, remembered.unanswered, remembered.unseen) = Default::default();
        let step = status.steps.iter_mut().find(|step| step.name == write.step);
        let (Some(step), Some(object), Some(_)) = (step, result, write.manifest()) else { return };
        let before = step.applied.take();
        let created = matches!(write.op, Op::Create(_));
        let again = before.as_ref().is_some_and(|before| before.hash == write.intent);
        if matches!(write.op, Op::Update { repair: true, .. }) || created && again {
            let recent = |it: &&Repairs| now < later(it.last, it.pause() + SignedDuration::from_secs(30));
            let count = remembered.repairs.as_ref().filter(recent).map_or(1, |it| it.count.saturating_add(1));
            remembered.repairs = Some(Repairs { count, last: now, conflict });
        } else if !again {
            remembered.repairs = None;
        }
        let unchanged = again && !created && before.as_ref().is_some_and(|it| it.generation == object.generation());
        step.applied = Some(Applied {
            hash: write.intent.clone(),
            generation: object.generation(),
            fields: object.owned_fields.clone(),
            ready: unchanged && before.as_ref().is_some_and(|before| before.ready),
            unused: before.map_or(created, |before| before.unused),
        });
        if !again || created {
            step.started_at = Some(whole_seconds(now));
        }
        step.object.iter_mut().for_each(|reference| reference.uid = Some(object.uid().into()));
    }

    /// Records a failed write. A conflict is not a failure: it only means that the view was out of date.
    pub fn failed(&mut self, write: &Write, failure: Failure, now: Timestamp) {
        let remembered = self.about(&write.target.key);
        if failure.kind == FailureKind::Unavailable && !matches!(write.op, Op::Patch { .. }) {
            remembered.unanswered.insert(write.intent.clone());
        }
        let same = remembered.failed.as_ref().filter(|failed| failed.intent == write.intent);
        let attempts = same.map_or(0, |failed| failed.attempts.saturating_add(1));
        let retry_at = later(now, SignedDuration::from_millis((500 << attempts.min(7)).min(60_000)));
        remembered.failed = Some(Failed { failure, intent: write.intent.clone(), attempts, retry_at });
    }
}
