//! Deleting one object, with whatever its operator needs before and after.

use std::convert::identity;

use platform_api::{Phase, StepStatus};

use crate::kube::time::later;
use crate::kube::{Found, Kind, Seen, Served};
use crate::model::{Cleanup, Note, Reason, Record, Target, Write};
use crate::plan::outcome::Outcome;
use crate::plan::pass::{Pass, uid_of};
use crate::plan::safety::{self, Consent, Ground};

/// How far a deletion has come.
pub enum Progress {
    Gone,
    /// The object's dependencies must wait for it.
    Going(Outcome),
    /// The object cannot go until its dependency is deleted too.
    NeedsDependencyDeleted(Outcome),
}

/// `doomed` holds every step whose object is to be deleted. `has_hooks` says that the Platform has `BeforeDelete` jobs.
pub fn run(pass: &mut Pass, step: &StepStatus, consent: &Consent, doomed: &[&StepStatus], has_hooks: bool) -> Progress {
    let key = consent.object();
    let (view, handler) = (pass.view, pass.kinds.handler(&key.kind));
    let seen = match (view.served(&key.kind), pass.may_touch(key)) {
        (Served::Missing, _) => return Progress::Gone,
        (_, Err(message)) => return going(Outcome::new(Reason::NotAllowed, message)),
        (Served::Unknown, _) => Seen::Unknown,
        _ => pass.partial_view().confirmed_child(key),
    };
    let live = match seen {
        Seen::Unknown => return going(pass.cannot_read(&key.kind)),
        Seen::Absent => {
            // Claims that merely share the name of an object which we never made, or never deleted, are not ours.
            let deleted_by_us = step.phase == Phase::Deleting && uid_of(step).is_some();
            let left_behind = if deleted_by_us { handler.after_delete(key, view) } else { Vec::new() };
            return clean_up(pass, &step.name, Some(consent), left_behind).map_or(Progress::Gone, going);
        }
        Seen::Present(live) => live,
    };
    let record = Record::of(&live);
    if !pass.owns(&live, record.as_ref(), step) {
        return Progress::Gone;
    }
    // A job that leaves the spec may come back, and must not run again then.
    pass.note_end(&live, record.as_ref());
    if live.is_terminating() {
        let finalizers: Vec<&str> = live.items("/metadata/finalizers").iter().filter_map(|it| it.as_str()).collect();
        let held =
            if finalizers.is_empty() { String::new() } else { format!(" (finalizers: {})", finalizers.join(", ")) };
        pass.poll(live.time("/metadata/deletionTimestamp"));
        let outcome = Outcome::new(Reason::Deleting, format!("waiting for {key} to go{held}"));
        let outcome = pass.with_root_cause(outcome, &live);
        let is_stuck = handler.needs_dependency_deleted(&live, view);
        return if is_stuck { Progress::NeedsDependencyDeleted(outcome) } else { Progress::Going(outcome) };
    }
    let first = handler.before_delete(&live, &|kind| own_objects(pass, doomed, kind), view);
    // A deleted Platform makes nothing again. So after a crash it must know that it has begun only if it would run a
    // hook without this object, or has to clean up after it.
    let has_leftovers = handler.traits(&key.kind).guarded || step.retention.is_some_and(|it| it.data);
    let leaves = !pass.is_deleting() || has_hooks || has_leftovers;
    going(clean_up(pass, &step.name, Some(consent), first).unwrap_or_else(|| {
        let note = (!pass.is_deleting()).then(|| Note::normal(Reason::Pruned, format!("{}: deleted {key}", step.name)));
        pass.memory.update(key, |it| it.previous = None);
        safety::deletion(pass, &step.name, &live, Ground::Unwanted(consent))
            .map_or_else(identity, |write| pass.request(Write { note, leaves, ..write }))
    }))
}

fn going(outcome: Outcome) -> Progress {
    let reason = if outcome.reason == Reason::Progressing { Reason::Deleting.into() } else { outcome.reason };
    Progress::Going(Outcome { phase: Phase::Deleting, reason, ..outcome })
}

/// The objects of one kind that some steps have, as far as they exist and are still ours.
fn own_objects(pass: &Pass, steps: &[&StepStatus], kind: &Kind) -> Found {
    let mut found = Vec::new();
    for step in steps {
        let Some(target) = Target::owned_by(step, pass.platform).filter(|it| it.key.kind == *kind) else { continue };
        match pass.partial_view().child(&target.key) {
            Seen::Unknown => return None,
            Seen::Present(live) if pass.owns(&live, Record::of(&live).as_ref(), step) => found.push(live),
            Seen::Present(_) | Seen::Absent => {}
        }
    }
    Some(found)
}

/// Carries out what a handler asks for; `None` if nothing is left to do or wait for. Without a `consent`, it
/// deletes nothing.
pub fn clean_up(pass: &mut Pass, step: &str, consent: Option<&Consent>, tasks: Vec<Cleanup>) -> Option<Outcome> {
    let (mut writes, mut waits) = (Vec::new(), Vec::new());
    for task in tasks {
        match task {
            Cleanup::Unknown(kind) => return Some(pass.cannot_read(&kind)),
            Cleanup::Patch { object, patch } => writes.push(pass.request(Write::patch(step, &object, patch))),
            Cleanup::Delete(object) => {
                let write = consent.and_then(|it| safety::deletion(pass, step, &object, Ground::Leftover(it)).ok());
                writes.extend(write.map(|it| pass.request(it)));
            }
            Cleanup::WaitUntilGone(object) => {
                pass.poll(object.time("/metadata/deletionTimestamp"));
                waits.push(format!("waiting for {} to go", object.key()));
            }
            Cleanup::WaitAtMost { patience, object, message } => {
                let until = later(*pass.memory.entry(&object).waiting_since.get_or_insert(pass.now), patience);
                if until > pass.now {
                    pass.requeue_at(until);
                    waits.push(message);
                }
            }
        }
    }
    let worst_write = writes.into_iter().max_by_key(|outcome| outcome.severity);
    worst_write.or_else(|| Some(Outcome::new(Reason::Deleting, waits.into_iter().next()?)))
}
