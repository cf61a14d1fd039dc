//! What the planner remembers between passes and can afford to forget.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use platform_api::{Applied, Phase, Platform, PlatformStatus, StepStatus};

use super::loops::Loops;
use crate::kube::time::{later, whole_seconds};
use crate::kube::{Object, ObjectKey};
use crate::model::{Failure, FailureKind, Op, Target, Write};

/// This many repairs in quick succession mean that another controller wants the field, and we start to back off.
const REPAIRS_BEFORE_BACKOFF: u32 = 4;

/// One Platform's short-term memory.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    objects: HashMap<ObjectKey, ObjectMemory>,
    /// By step: the loss of data that the last pass asked a person to accept.
    pub(super) risks: BTreeMap<String, String>,
    pub(super) loops: Loops,
    has_begun: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct ObjectMemory {
    pub failed: Option<FailedWrite>,
    pub previous: Option<PreviousSpec>,
    pub repairs: Option<Repairs>,
    pub settling: Option<Settling>,
    /// Since when a deletion has waited for the operator to act on this object.
    pub waiting_since: Option<Timestamp>,
    /// The intents of writes that got no answer, and may have landed.
    pub unanswered: BTreeSet<String>,
    /// An earlier controller may have written it and died before storing the status. Cleared once the object is seen.
    pub may_have_unrecorded_write: bool,
    /// A person has asked for a retry, and the object's operator has yet to be told.
    pub owes_retry: bool,
}

/// An object has looked Ready at one generation since some time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Settling {
    pub generation: i64,
    pub since: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct FailedWrite {
    pub failure: Failure,
    pub intent: String,
    pub attempts: u32,
    pub retry_at: Timestamp,
}

/// The spec that is running while a new one waits. If the object is deleted meanwhile, this is what we put back.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct PreviousSpec {
    /// As JSON: a wait can be long, and a parsed manifest takes many times the memory.
    pub applied: Arc<str>,
    pub waiting: Option<WaitingSpec>,
}

/// A workload's new spec when it was last looked at.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct WaitingSpec {
    pub release: String,
    pub replicas: Option<i64>,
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
        let seconds = self.count.checked_sub(REPAIRS_BEFORE_BACKOFF).map_or(0, |beyond| (5 << beyond.min(6)).min(300));
        SignedDuration::from_secs(seconds)
    }
}

impl Memory {
    /// What approving a step would lose, if the last pass asked for that approval because of data.
    pub fn risk_of(&self, step: &str) -> Option<&str> {
        self.risks.get(step).map(String::as_str)
    }

    /// Changes what is remembered of an object, if anything is.
    pub(super) fn update(&mut self, key: &ObjectKey, change: impl FnOnce(&mut ObjectMemory)) {
        self.objects.get_mut(key).map(change);
    }

    pub(super) fn get(&self, key: &ObjectKey) -> Option<&ObjectMemory> {
        self.objects.get(key)
    }

    pub(super) fn entry(&mut self, key: &ObjectKey) -> &mut ObjectMemory {
        self.objects.entry(key.clone()).or_default()
    }

    /// On the first pass after a start, marks the steps whose stored status may be missing a write.
    pub(super) fn begin(&mut self, steps: &[StepStatus], platform: &Platform) {
        if std::mem::replace(&mut self.has_begun, true) {
            return;
        }
        let is_current =
            |step: &StepStatus| step.ready().map(|it| it.observed_generation) == platform.metadata.generation;
        let at_rest = |step: &StepStatus| matches!(step.phase, Phase::Ready | Phase::Degraded) && is_current(step);
        let open = steps.iter().filter(|step| step.applied.is_some() && !at_rest(step));
        for target in open.filter_map(|step| Target::owned_by(step, platform)) {
            self.entry(&target.key).may_have_unrecorded_write = true;
        }
    }

    /// Whether a write that status does not record may have given an object a spec other than this one.
    pub(super) fn may_have_other_spec(&self, key: &ObjectKey, hash: &str) -> bool {
        self.get(key)
            .is_some_and(|it| it.may_have_unrecorded_write || it.unanswered.iter().any(|intent| intent != hash))
    }

    /// Forgets the objects that a status no longer lists, so that memory does not grow with a Platform's history.
    pub(super) fn forget_unlisted(&mut self, status: &PlatformStatus) {
        if status.is("Ready") {
            self.loops.settle();
        }
        if self.objects.is_empty() {
            return;
        }
        let listed: HashSet<&str> =
            status.steps.iter().filter_map(|step| Some(step.object.as_ref()?.name.as_str())).collect();
        // A failed write may be to a pod or claim, which status does not list. Forgetting it would undo the backoff.
        let matters =
            |name: &str, it: &ObjectMemory| listed.contains(name) || it.failed.is_some() && !status.is("Ready");
        self.objects.retain(|key, it| *it != ObjectMemory::default() && matters(&key.name, it));
        self.objects.shrink_to_fit();
    }

    /// Forgets failures and field conflicts, so that everything is tried again at once.
    pub(super) fn reset_backoff(&mut self) {
        self.loops.clear();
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
        self.loops.count(status, write, now);
        let remembered = self.entry(&write.target.key);
        // The write's precondition held, so no earlier write can have landed without our knowing.
        (remembered.failed, remembered.unanswered, remembered.may_have_unrecorded_write) = Default::default();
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
        let remembered = self.entry(&write.target.key);
        if failure.kind == FailureKind::Unavailable && !matches!(write.op, Op::Patch { .. }) {
            remembered.unanswered.insert(write.intent.clone());
        }
        let same = remembered.failed.as_ref().filter(|failed| failed.intent == write.intent);
        let attempts = same.map_or(0, |failed| failed.attempts.saturating_add(1));
        let retry_at = later(now, SignedDuration::from_millis((500 << attempts.min(7)).min(60_000)));
        remembered.failed = Some(FailedWrite { failure, intent: write.intent.clone(), attempts, retry_at });
    }
}
