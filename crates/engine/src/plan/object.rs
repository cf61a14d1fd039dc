//! One step that keeps an object: create it, update it, repair it, or hold back.

use std::sync::Arc;

use platform_api::{Adopt, DeletionPolicy, Phase};
use serde_json::Value;

use super::memory::Held;
use super::outcome::{Cause, Entry, Outcome};
use super::pass::Pass;
use super::payload::{Payload, REPLICAS, same_but_for_dials};
use super::{FailureKind, Note, Write, hibernate};
use crate::object::Object;
use crate::record::{self, Record};
use crate::render::{Desired, Rendering, Role, Step};
use crate::time::later;
use crate::view::Seen;
use crate::{digest, edit, prerequisite};

/// What stands between a step and its new spec.
#[derive(Clone, Default)]
pub struct Gate {
    /// Set while something that the step depends on is not Ready.
    pub closed: Option<Outcome>,
    /// Set while the whole Platform takes no new spec.
    pub frozen: Option<Outcome>,
}

/// A step that writes an object, in the course of a pass.
pub struct Turn<'t, 'a> {
    pub pass: &'t mut Pass<'a>,
    pub rendering: &'t Rendering<'t>,
    pub step: &'t Step,
    pub desired: &'t Desired,
    pub entry: &'t mut Entry,
    pub gate: Gate,
}

impl<'t> Turn<'t, '_> {
    /// `sleep` is set while the Platform hibernates.
    pub fn run(&mut self, sleep: Option<&hibernate::Progress>) -> Outcome {
        let target = &self.desired.target;
        if let Some(outcome) = self.pass.unserved(&target.key.kind, Some(&target.api_version)) {
            return outcome;
        }
        let (live, record) = match self.observe() {
            Seen::Unknown => return self.pass.unobserved(&target.key.kind),
            Seen::Absent => (None, None),
            Seen::Present(live) => (Some(live.clone()), Record::of(&live)),
        };
        if live.is_some() && self.pass.memory.get(&target.key).is_some_and(|it| it.unseen) {
            self.pass.memory.about(&target.key).unseen = false;
        }
        let ours = live.as_ref().is_none_or(|live| self.pass.owns(live, record.as_ref(), &self.entry.status));
        if let Some(live) = live.as_ref().filter(|_| ours) {
            self.pass.note_completion(live, record.as_ref());
        }
        match (&self.desired.role, live) {
            (_, Some(live)) if !ours => self.foreign(&live, record.as_ref()),
            (_, Some(live)) if live.is_terminating() => self.terminating(&live),
            (Role::Job(run) | Role::Backup(run), live) => self.task(run, live, record),
            (_, None) => self.absent(),
            (_, Some(live)) => {
                self.saw(&live);
                let asleep = sleep.and_then(|progress| self.hibernate(&live, record.as_ref(), progress));
                asleep.unwrap_or_else(|| self.present(&live, record))
            }
        }
    }

    fn observe(&self) -> Seen {
        let (view, key, status) = (self.pass.view, &self.desired.target.key, &self.entry.status);
        match self.pass.observe(&self.desired.target, status) {
            // Someone else's object has no label of ours, so the watch of children does not show it.
            Seen::Absent if status.ready().is_some_and(|it| matches!(&*it.reason, "NotOurs" | "NothingToAdopt")) => {
                view.get(key)
            }
            Seen::Absent if self.step.rules.adopt.is_some() => view.read(key),
            seen => seen,
        }
    }

    /// Notes which incarnation of the object this is. One that a backup tool put back has a new UID.
    pub fn saw(&mut self, live: &Object) {
        let status = &mut self.entry.status;
        if let Some(reference) = status.object.as_mut().filter(|it| it.uid.as_deref() != Some(live.uid())) {
            reference.uid = Some(live.uid().into());
            status.applied = None;
        }
    }

    /// Why a new spec may not be written now. `had` is the record of the spec that it would replace.
    pub fn hold(&mut self, had: Option<&Record>) -> Option<Outcome> {
        let approval = self.approval(had);
        let waiting = || self.step.waiting.as_ref().map(|why| Outcome::pending("AwaitingValue", why));
        self.gate.frozen.clone().or_else(|| self.gate.closed.clone()).or_else(waiting).or(approval)
    }

    /// Why a new spec may not be written yet, although nothing holds it: it names something that is not there.
    fn unprovided(&mut self, live: Option<&Object>) -> Option<Outcome> {
        let cluster = &self.desired.target.key;
        prerequisite::added(&self.desired.manifest, live.map(|live| &live.json)).iter().find_map(|key| {
            self.pass.unserved(&key.kind, None).or_else(|| match self.pass.view.get(key) {
                Seen::Present(_) => None,
                // A Platform's account need not be able to read what only the operator uses.
                Seen::Unknown if self.pass.view.trouble(&key.kind).is_some_and(|it| it.forbidden) => None,
                Seen::Unknown => Some(self.pass.unobserved(&key.kind)),
                Seen::Absent => {
                    let message = format!("waiting for {key}, which does not exist: {cluster} would halt without it");
                    Some(Outcome::pending(prerequisite::reason(key), message))
                }
            })
        })
    }

    fn approval(&mut self, had: Option<&Record>) -> Option<Outcome> {
        let token = self.step.rules.approval.as_ref().filter(|_| self.step.waiting.is_none())?;
        if had.is_some_and(|had| had.approved.as_ref() == Some(token)) {
            return None;
        }
        self.pass.ask(&mut self.entry.status, token, Cause::Named, "ApprovalRequired", "to approve this change,")
    }

    pub fn payload(&mut self, live: Option<(&Object, Option<&Record>)>) -> Result<Payload<'t>, Outcome> {
        Payload::current(self.pass, self.step, &self.entry.status, self.desired, live)
            .ok_or_else(|| self.pass.unobserved(&crate::kinds::SECRET))
    }

    fn absent(&mut self) -> Outcome {
        let key = &self.desired.target.key;
        let uid = self.entry.status.object.as_ref().and_then(|object| object.uid.clone());
        if self.desired.retention.data && (uid.is_some() || self.pass.ledger.data.contains(&key.short())) {
            if matches!(self.pass.view.read(key), Seen::Unknown) {
                return self.pass.unobserved(&key.kind);
            }
            let lost = uid.clone().or_else(|| self.pass.platform.metadata.uid.clone()).unwrap_or_default();
            if let Some(outcome) = self.ask_to_remake(&format!("{key} is gone"), &lost) {
                // Putting it back is no event of the watch of children, if it comes without our label.
                self.pass.look_again(self.entry.status.ready().map(|it| it.last_transition_time));
                return outcome;
            }
        } else if uid.is_none() && self.step.main && self.step.rules.adopt == Some(Adopt::Required) {
            self.pass.look_again(self.entry.status.ready().map(|it| it.last_transition_time));
            return Outcome::failed(
                "NothingToAdopt",
                format!("there is no {key} to adopt; check objectName, or set adopt: IfPresent"),
            );
        }
        let applied = self.entry.status.applied.as_ref().map(|applied| applied.hash.clone());
        let hold = self.hold(None).or_else(|| self.unprovided(None));
        // The Secrets that it uses are not looked at before their makers are Ready.
        if let (Some(hold), None) = (&hold, &applied) {
            return hold.clone();
        }
        let payload = match self.payload(None) {
            Ok(payload) => payload,
            Err(outcome) => return outcome,
        };
        // Only the spec that it is known to have had may pass a closed gate.
        let had = |hash: &str| !self.pass.memory.doubts(key, hash);
        let repair = self.step.waiting.is_none() && applied.is_some_and(|it| it == payload.record.hash && had(&it));
        let held = self.pass.memory.get(key).and_then(|it| it.held.clone()).filter(|it| had(&digest::of(&it.applied)));
        let payload = match (hold.filter(|_| !repair), held) {
            (None, _) => payload,
            (Some(_), Some(held)) => {
                Payload::earlier(self.desired, held.applied, Record { approved: None, ..payload.record })
            }
            (Some(hold), None) => return hold,
        };
        self.entry.status.approval = None;
        let mut write = payload.create(self.step);
        if uid.is_some() {
            if let Some(outcome) = self.back_off("deleting it") {
                return outcome;
            }
            write = write.noting(Note::normal("Restored", format!("{}: made {key} again", self.step.name)));
        }
        self.pass.emit(write)
    }

    fn ask_to_remake(&mut self, what: &str, lost: &str) -> Option<Outcome> {
        let token = format!("{}@{}", self.step.unit(), &digest::of_bytes(format!("{what} {lost}"))[..10]);
        let what =
            format!("{what}, and would come back without its data; put it back from a backup or, to start afresh,");
        self.pass.ask(&mut self.entry.status, &token, Cause::Stall, "DataLost", &what)
    }

    fn foreign(&mut self, live: &Object, record: Option<&Record>) -> Outcome {
        let key = &self.desired.target.key;
        let controller = live.items("/metadata/ownerReferences").iter().find(|owner| owner["controller"] == true);
        let adoptable = self.step.rules.adopt.is_some() && !matches!(self.desired.role, Role::Job(_) | Role::Backup(_));
        let rename = "give this component another objectName";
        let refusal = match (controller, record) {
            (Some(owner), _) => {
                Some(format!("{key} belongs to {} {}; {rename}", text(&owner["kind"]), text(&owner["name"])))
            }
            (None, Some(record)) if !adoptable => Some(format!(
                "{key} belongs to Platform {}; {rename}, or adopt it once that has let go",
                record.platform
            )),
            (None, Some(record)) => match self.pass.is_claimed(record, key) {
                None => {
                    return self.pass.unobserved(&crate::object::Kind::known(platform_api::names::GROUP, "Platform"));
                }
                Some(claimed) => claimed.then(|| format!("{key} belongs to Platform {}; {rename}", record.platform)),
            },
            (None, None) if !adoptable => {
                Some(format!("{key} exists and is not ours; set adopt: IfPresent to take it over, or {rename}"))
            }
            (None, None) => None,
        };
        let status = &mut self.entry.status;
        status.applied = None;
        status.object.iter_mut().for_each(|reference| reference.uid = None);
        if let Some(message) = refusal {
            status.retention = None;
            self.pass.look_again(status.ready().map(|it| it.last_transition_time));
            return Outcome::failed("NotOurs", message);
        }
        let hold = self.hold(None).or_else(|| self.unprovided(Some(live)));
        match hold.map_or_else(|| self.payload(Some((live, None))), Err) {
            Ok(payload) => {
                let note = Note::normal("Adopted", format!("{}: took over {key}", self.step.name));
                self.pass.emit(payload.update(self.step, live, false).noting(note))
            }
            Err(outcome) => outcome,
        }
    }

    fn terminating(&mut self, live: &Object) -> Outcome {
        let outcome = Outcome::progressing("Terminating", format!("waiting for the old {} to go", live.key()));
        self.pass.diagnosed(outcome, live)
    }

    fn present(&mut self, live: &Arc<Object>, had: Option<Record>) -> Outcome {
        let key = &self.desired.target.key;
        if let (Role::Generated(keys), Some(had)) = (&self.desired.role, &had)
            && let Some(lost) = had.keys.iter().find(|it| keys.contains_key(*it) && live.json["data"][it].is_null())
            && let Some(outcome) = self.ask_to_remake(&format!("key {lost} of {key} is gone"), live.resource_version())
        {
            return outcome;
        }
        let payload = match self.payload(Some((live, had.as_ref()))) {
            Ok(payload) => payload,
            Err(outcome) => return outcome,
        };
        // With its record stripped, the object is still what we last wrote.
        let applied = had.as_ref().map(|had| &had.hash).or(self.entry.status.applied.as_ref().map(|it| &it.hash));
        if self.step.waiting.is_some() || applied != Some(&payload.record.hash) {
            return self.change(live, had, &payload);
        }
        if self.pass.memory.get(key).is_some_and(|it| it.held.is_some()) {
            self.pass.memory.about(key).held = None;
        }
        if let Some(outcome) = self.repair(live, &payload) {
            return outcome;
        }
        let quiet = self.gate.closed.is_some() || self.gate.frozen.is_some() || self.pass.platform.spec.suspend;
        if !quiet && had.is_some_and(|had| payload.outdates(&had)) {
            return self.pass.emit(payload.update(self.step, live, false));
        }
        self.entry.applied = true;
        let outcome = self.pass.judge(self.rendering, self.step, live, self.entry);
        if outcome.phase == Phase::Ready && !quiet && !payload.record.depended_on.is_empty() {
            // Its record can now let go of what the earlier spec used.
            self.pass.wake(self.pass.now);
        }
        outcome
    }

    /// The object has a spec other than the current one.
    fn change(&mut self, live: &Object, had: Option<Record>, payload: &Payload) -> Outcome {
        let key = &self.desired.target.key;
        let hold = self.hold(had.as_ref()).or_else(|| self.unprovided(Some(live)));
        let Some(hold) = hold else { return self.update(live, payload) };
        let (Some(mut applied), Some(had)) = (record::last_applied(live), had) else { return hold };
        let waiting = self.step.waiting.is_none().then(|| payload.manifest.clone().into_owned());
        let before = self.pass.memory.get(key).and_then(|it| it.held.as_ref()).and_then(|held| held.waiting.clone());

        // Scaling and secret rotation reach the running spec even while a newer one waits.
        if let Some(waiting) =
            waiting.as_ref().filter(|_| self.entry.status.approval.is_none() && !hibernate::is_marked(&applied))
        {
            if same_but_for_dials(key, &applied, waiting) {
                return self.update(live, payload);
            }
            let before = before.filter(|before| same_but_for_dials(key, before, waiting));
            let replicas = edit::get(waiting, REPLICAS);
            if before.is_some_and(|it| edit::get(&it, REPLICAS) != replicas)
                && edit::get(&applied, REPLICAS) != replicas
            {
                edit::set(&mut applied, REPLICAS, replicas.clone());
                edit::drop_nulls(&mut applied);
                self.pass.emit(Payload::earlier(self.desired, applied, had).update(self.step, live, false));
                return hold;
            }
        }
        if let Some(rotated) = Payload::rotated(self.pass, self.desired, &applied, &had) {
            self.pass.emit(rotated.update(self.step, live, false));
            return hold;
        }
        self.pass.memory.about(key).held = Some(Held { applied: applied.clone(), waiting });
        let repaired = self.repair(live, &Payload::earlier(self.desired, applied, had));
        repaired.filter(|outcome| outcome.cause > Cause::Work).unwrap_or(hold)
    }

    fn update(&mut self, live: &Object, payload: &Payload) -> Outcome {
        let key = &self.desired.target.key;
        // Once this has been sent, the earlier spec is no longer the one to put back.
        self.pass.memory.about(key).held = None;
        let failed = self.pass.memory.get(key).and_then(|it| it.failed.as_ref());
        let immutable =
            failed.is_some_and(|it| it.intent == payload.record.hash && it.failure.kind == FailureKind::Immutable);
        let deleting = failed.is_some_and(|it| it.intent == "delete");
        let retention = self.desired.retention;
        if (immutable || deleting)
            && self.step.rules.recreate
            && retention.policy == DeletionPolicy::Delete
            && !retention.data
        {
            let note =
                Note::normal("Recreating", format!("{}: deleted {key} to change an immutable field", self.step.name));
            return self.pass.emit(Write::delete(&self.step.name, live).noting(note));
        }
        self.write_unless_fought(live, payload)
    }

    pub fn write_unless_fought(&mut self, live: &Object, payload: &Payload) -> Outcome {
        // If we have written this spec before, someone has undone it.
        let reverted = self.entry.status.applied.as_ref().is_some_and(|applied| applied.hash == payload.record.hash);
        let paused = if reverted { self.back_off("changing it") } else { None };
        paused.unwrap_or_else(|| self.pass.emit(payload.update(self.step, live, reverted)))
    }

    /// Applies again if someone has changed our fields, or if nothing says which fields those were. After an unanswered
    /// write the cache may be behind, which the precondition of this one finds out.
    pub fn repair(&mut self, live: &Object, payload: &Payload) -> Option<Outcome> {
        let (key, hash) = (&self.desired.target.key, &payload.record.hash);
        let known =
            self.entry.status.applied.as_ref().filter(|it| it.hash == *hash && !self.pass.memory.doubts(key, hash));
        if self.pass.platform.spec.suspend || known.is_some_and(|applied| applied.fields == live.owned_fields) {
            return None;
        }
        let edited = known.is_some();
        let mut write = payload.update(self.step, live, edited);
        if edited {
            write =
                write.noting(Note::normal("Restored", format!("{}: undid an edit of {}", self.step.name, live.key())));
        }
        Some(self.back_off("removing a field of ours").unwrap_or_else(|| self.pass.emit(write)))
    }

    fn back_off(&mut self, otherwise: &str) -> Option<Outcome> {
        let key = &self.desired.target.key;
        let repairs = self.pass.memory.get(key)?.repairs.clone()?;
        let until = Some(later(repairs.last, repairs.pause())).filter(|until| *until > self.pass.now)?;
        self.pass.wake(until);
        let what = repairs.conflict.unwrap_or_else(|| format!("something keeps {otherwise}"));
        let message = format!("backing off from {key}: {what}; stop that writer, or list the field in ignoreFields");
        Some(Outcome::new(Phase::Degraded, Cause::Named, "FieldConflict", message))
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
