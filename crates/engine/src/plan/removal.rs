//! Removing objects, dependents first: for pruning and for teardown. It needs nothing but the inventory.

use platform_api::{Phase, StepStatus};

use super::edges::{self, Marks};
use super::inventory::owned;
use super::outcome::{Cause, Entry, Outcome};
use super::pass::Pass;
use super::retention::{self, Fate, Keeps};
use super::{Note, Write, claims};
use crate::kinds;
use crate::object::{Object, ObjectKey};
use crate::readiness::{self, State};
use crate::record::Record;
use crate::render::Rendering;
use crate::view::{Seen, Served};

/// `wait` says why an entry may not go yet.
pub fn prune(
    pass: &mut Pass,
    rendering: &Rendering,
    mut dropped: Vec<StepStatus>,
    wait: &dyn Fn(&StepStatus) -> Option<Outcome>,
) -> Vec<Entry> {
    dropped.iter_mut().for_each(|entry| retention::inherit_policy(rendering, entry));
    sweep(pass, dropped, &|entry, it| retention::outlasts_edit(rendering, entry, it), wait)
}

/// Returns the entries that are still there.
pub fn sweep(
    pass: &mut Pass,
    mut steps: Vec<StepStatus>,
    keeps: Keeps,
    wait: &dyn Fn(&StepStatus) -> Option<Outcome>,
) -> Vec<Entry> {
    // An object that cannot be read may be using any other.
    let mut unread = Vec::new();
    for step in &mut steps {
        if !edges::add_recorded(pass, step) {
            unread.push(step.name.clone());
        }
    }
    let steps = edges::in_order(steps);
    let fates = retention::fates(pass, &steps, keeps);
    let mut blockers = Marks::default();
    let mut outcomes = vec![None; steps.len()];
    for (index, step) in steps.iter().enumerate().rev() {
        let blocker = blockers.on(step);
        let target = owned(step, pass.platform);
        let settled = matches!(step.phase, Phase::Retained | Phase::Deleting);
        let is_backup = target.as_ref().is_some_and(|target| target.key.kind == kinds::BACKUP);
        let (outcome, blocks) = match (&fates[index], target) {
            // Every run leaves a Backup, so they would pile up in status.
            (Fate::Stays(_) | Fate::Lost, _) if is_backup => (None, false),
            (Fate::Stays(why), Some(_)) => {
                let outcome = (!settled).then(|| wait(step)).flatten();
                (
                    Some(outcome.unwrap_or_else(|| Outcome::new(Phase::Retained, Cause::Elsewhere, "Retained", why))),
                    false,
                )
            }
            (_, None) => (None, false),
            // Until nothing needs it, its name is where a restore looks for the archive.
            (Fate::Lost, _) => ((!settled).then(|| wait(step)).flatten(), false),
            (Fate::Goes, Some(target)) => {
                let waiting =
                    blocker.as_ref().map(|name| deleting(Cause::Elsewhere, format!("waiting for {name} to go")));
                let blind = unread.first().filter(|_| !unread.contains(&step.name));
                let blind = blind.map(|name| deleting(Cause::Elsewhere, format!("waiting until {name} can be read")));
                if blind.is_some() {
                    pass.look_again(None);
                }
                match wait(step).or(waiting).or(blind) {
                    // Its deletion may have been sent, and status must not forget that.
                    Some(outcome) if step.phase == Phase::Deleting => {
                        (Some(Outcome { phase: Phase::Deleting, ..outcome }), true)
                    }
                    Some(outcome) => (Some(outcome), true),
                    None => remove(pass, step, &target.key, &steps, &fates),
                }
            }
        };
        if let Some(mark) = blocker.as_deref().or(blocks.then_some(&step.name)) {
            blockers.spread(step, mark);
        }
        outcomes[index] = outcome;
    }

    // Those that stay take over the edges of those that go, or order and retention would be lost with them.
    let mut gone: Vec<StepStatus> = Vec::new();
    let mut entries = Vec::new();
    for (mut step, outcome) in steps.into_iter().zip(outcomes) {
        let through = gone.iter().filter(|gone| edges::uses(&step, gone));
        let through: Vec<_> = through.flat_map(|gone| gone.depends_on.clone()).collect();
        edges::add(&mut step, through);
        match outcome {
            Some(outcome) => entries.push(Entry { outcome, ..Entry::of(step) }),
            None => gone.push(step),
        }
    }
    entries
}

pub fn deleting(cause: Cause, message: String) -> Outcome {
    Outcome::new(Phase::Deleting, cause, "Deleting", message)
}

/// The outcome, or `None` once the object is gone; and whether its dependencies must wait for it.
fn remove(
    pass: &mut Pass,
    step: &StepStatus,
    key: &ObjectKey,
    steps: &[StepStatus],
    fates: &[Fate],
) -> (Option<Outcome>, bool) {
    let seen = match (pass.view.served(&key.kind), pass.inputs.access.check(pass.platform, key)) {
        (Served::Missing, _) => return (None, false),
        (_, Err(message)) => {
            return (Some(Outcome { phase: Phase::Deleting, ..Outcome::failed("NotAllowed", message) }), true);
        }
        (Served::Unknown, _) => Seen::Unknown,
        _ => match pass.view.child(key) {
            Seen::Absent => pass.view.read(key),
            seen => seen,
        },
    };
    if let Some(live) = seen.object() {
        // A job that leaves may come back, and must not run again then.
        let record = Record::of(live).filter(|record| record.platform == pass.ledger.platform);
        pass.note_completion(live, record.as_ref());
    }
    let mut blocks = true;
    let outcome = match seen {
        Seen::Unknown => pass.unobserved(&key.kind),
        Seen::Absent => match claims::outlasting(pass, step, key) {
            Some(outcome) => outcome,
            None => return (None, false),
        },
        Seen::Present(live) if !pass.owns(&live, Record::of(&live).as_ref(), step) => return (None, false),
        Seen::Present(live) if live.is_terminating() => {
            blocks = !needs_its_cluster_deleted(pass, &live);
            let finalizers: Vec<&str> =
                live.items("/metadata/finalizers").iter().filter_map(|it| it.as_str()).collect();
            let held =
                if finalizers.is_empty() { String::new() } else { format!(" (finalizers: {})", finalizers.join(", ")) };
            pass.look_again(live.time("/metadata/deletionTimestamp"));
            pass.diagnosed(deleting(Cause::Work, format!("waiting for {key} to go{held}")), &live)
        }
        Seen::Present(live) => {
            let first =
                claims::hand_over(pass, step, key, steps, fates).or_else(|| claims::tie_to_pool(pass, step, &live));
            first.unwrap_or_else(|| {
                let pruned = pass.platform.metadata.deletion_timestamp.is_none();
                let note = pruned.then(|| Note::normal("Pruned", format!("{}: deleted {key}", step.name)));
                pass.memory.about(key).held = None;
                pass.emit(Write { note, leaves: true, ..Write::delete(&step.name, &live) })
            })
        }
    };
    let reason = if outcome.reason == "Progressing" { "Deleting".into() } else { outcome.reason };
    (Some(Outcome { phase: Phase::Deleting, reason, ..outcome }), blocks)
}

/// Only a running primary, or the Cluster's own deletion, releases a Database's finalizer.
fn needs_its_cluster_deleted(pass: &Pass, live: &Object) -> bool {
    let cluster =
        || pass.view.child(&ObjectKey::new(kinds::CLUSTER, live.namespace(), live.text("/spec/cluster/name")));
    live.kind() == kinds::DATABASE
        && cluster().object().is_some_and(|it| readiness::judge(it, pass.view).state != State::Ready)
}
