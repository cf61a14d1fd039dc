//! Steps that run to completion: Jobs, and the backups that come before them.

use std::sync::Arc;

use platform_api::{Phase, names};
use serde_json::json;

use super::writer::Writer;
use crate::kube::{Object, ObjectKey, Seen, edit, kinds};
use crate::model::ledger::Barrier;
use crate::model::{Note, Reason, Record, Role, Run, RunId, State, Write};
use crate::plan::outcome::{Outcome, Permit};
use crate::plan::pass::Pass;
use crate::plan::payload::JOB_TTL;
use crate::plan::safety::{self, Ground};

fn is_job(writer: &Writer) -> bool {
    matches!(writer.desired.role, Role::Job(_))
}

fn is_done(writer: &Writer, run: &Run) -> bool {
    writer.step.waiting.is_none() && writer.pass.ledger.is_done(&name_in_ledger(writer, run), &run.id)
}

fn name_in_ledger(writer: &Writer, run: &Run) -> String {
    writer.pass.ledger.name_in(&writer.key().namespace, &run.job)
}

fn retry_advice() -> String {
    format!("change it, or set {} to a new value", names::RETRY)
}

fn completed(writer: &mut Writer) -> Outcome {
    writer.entry.applied = true;
    Outcome::new(Reason::Completed, if is_job(writer) { "completed earlier" } else { "the job has completed" })
}

/// Whether what status says of the step is about this run. Any run will do for a job that runs once.
fn status_is_about(writer: &Writer, run: &Run) -> bool {
    let is_same_revision = writer.pass.platform.status.as_ref().is_some_and(|it| it.revision == it.target_revision);
    let is_same_spec = writer.entry.status.ready().is_some_and(|it| it.observed_generation == writer.pass.generation());
    run.id == RunId::Once || is_same_spec && is_same_revision
}

/// Release 0.1.0 kept no copy of the ledger, so after `kubectl replace` only the step's status may know of a run.
fn recall_from_status(writer: &mut Writer, run: &Run) {
    let (name, status) = (name_in_ledger(writer, run), &writer.entry.status);
    let has_completed = status.phase == Phase::Ready;
    let is_forgotten = is_job(writer) && !writer.pass.ledger.jobs.contains_key(&name);
    if has_completed && is_forgotten && writer.step.waiting.is_none() && status_is_about(writer, run) {
        writer.pass.ledger.complete(&name, &run.id.text());
    }
}

/// The step's object does not exist.
pub fn start(writer: &mut Writer, run: &Run) -> Permit<Outcome> {
    recall_from_status(writer, run);
    // With its UID in status, every pass would spend a request on confirming that the object is gone.
    writer.forget_object();
    let job = ObjectKey::new(kinds::JOB, &writer.key().namespace, &run.job);
    // A backup is planned before its job, whose step has yet to note a run that has just completed.
    if !is_job(writer)
        && let Seen::Present(job) = writer.pass.view.child(&job)
        && job.is("Complete")
    {
        writer.pass.note_end(&job, writer.pass.own_record(&job).as_ref());
    }
    let name = name_in_ledger(writer, run);
    if is_done(writer, run) {
        writer.pass.ledger.failed.remove(&name);
        return Ok(completed(writer));
    }
    if let Some(failed) = writer.pass.ledger.failed.get(&name).filter(|_| is_job(writer)).cloned() {
        let new = writer.payload(None, None)?.record;
        if failed.hash == new.hash && (new.retry.is_none() || new.retry == failed.retry) {
            let message = format!("{} failed, and has since been deleted; {}", writer.key(), retry_advice());
            return Err(Outcome::new(Reason::Failed, message));
        }
    }
    if !is_job(writer) {
        require_no_active_run(writer.pass, &job)?;
    }
    writer.pass_gate(None)?;
    let write = writer.payload(None, None)?.create(writer.step);
    if is_job(writer) && !writer.pass.platform.spec.suspend {
        writer.pass.ledger.failed.remove(&name);
        raise_barrier(writer, run);
    }
    Ok(writer.pass.request(write))
}

/// The ledger is stored before the Job is made, so even a run that stops halfway keeps the Platform from going back.
fn raise_barrier(writer: &mut Writer, run: &Run) {
    let revision = writer.rendering.scope.program.revision.as_ref();
    let Some(revision) = revision.filter(|_| writer.step.rules.irreversible && !run.before_delete) else { return };
    if Barrier::of(writer.pass.platform).is_none_or(|it| it.revision != *revision) {
        let ledger = &mut writer.pass.ledger;
        ledger.barrier =
            Some(Barrier { revision: revision.clone(), step: writer.step.name.clone(), serial: ledger.serial });
    }
}

/// Holds a backup while the job's earlier run is active: nobody could go back to a half-migrated database.
fn require_no_active_run(pass: &mut Pass, key: &ObjectKey) -> Permit {
    let is_active = |job: &Object| !job.is("Complete") && !job.is("Failed");
    match pass.view.child(key) {
        Seen::Unknown => Err(pass.cannot_read(&key.kind)),
        Seen::Present(job) if is_active(&job) && !pass.kinds.cannot_start(&job, pass.view, pass.now) => {
            Err(Outcome::waiting(Reason::EarlierRunActive, format!("waiting for {key} to finish")))
        }
        Seen::Present(_) | Seen::Absent => Ok(()),
    }
}

/// The step's object exists, for this run or an earlier one. `Err` says why it cannot be dealt with yet.
pub fn follow(writer: &mut Writer, run: &Run, live: &Arc<Object>, old: Option<&Record>) -> Permit<Outcome> {
    let Pass { kinds, view, now, .. } = *writer.pass;
    let new = writer.payload(None, None)?.record;
    // Someone has removed the Job's record. Status still knows that we made it from this manifest.
    let is_stripped = old.is_none() && writer.entry.status.applied.as_ref().is_some_and(|it| it.hash == new.hash);
    let restored = (is_stripped && status_is_about(writer, run)).then(|| new.clone());
    writer.pass.note_end(live, restored.as_ref());
    let (old, is_job, is_done) = (old.or(restored.as_ref()), is_job(writer), is_done(writer, run));
    let same_run =
        writer.step.waiting.is_none() && (!is_job || old.and_then(|old| old.run.as_ref()) == new.run.as_ref());
    let same_spec = same_run && old.is_some_and(|old| old.hash == new.hash);
    let complete = is_job && live.is("Complete");
    let failed = if is_job { live.is("Failed") } else { kinds.judge(live, view).state == State::Failed };
    let retried = new.retry.is_some() && old.and_then(|old| old.retry.as_ref()) != new.retry.as_ref();
    // An outdated Job that has never started can be replaced at once: that interrupts nothing.
    let running = !complete && !failed && (!is_job || same_spec || !kinds.cannot_start(live, view, now));

    if is_done && (complete || !is_job) {
        start_ttl(writer, live);
        return Ok(if is_job { writer.judge(live) } else { completed(writer) });
    }
    if running && !same_run {
        // Stopping a migration halfway, or starting a second beside it, could damage the data.
        let message = format!("an earlier run of {} has not finished; delete that Job to stop it", live.key());
        return Err(writer.pass.with_root_cause(Outcome::new(Reason::EarlierRunActive, message), live));
    }
    if running || failed && !is_done && same_spec && !retried {
        let mut outcome = writer.judge(live);
        if failed {
            start_ttl(writer, live);
        } else if let Some(old) = old.filter(|_| retried) {
            // A retry that comes during a run is meant for another step. It must not rerun this one if that fails later.
            let record = json!(Record { retry: new.retry, ..old.clone() }).to_string();
            let patch = json!({"metadata": {"annotations": {names::RECORD: record}}});
            writer.pass.request(Write::patch(&writer.step.name, live, patch));
        }
        if outcome.phase == Phase::Failed {
            outcome.message += &format!("; {}", retry_advice());
        }
        return Ok(outcome);
    }
    // If the spec has gone back to a run that is done, the abandoned Job is deleted at once. Left in place, its failure
    // would stand when the spec comes to that run again.
    if !is_done {
        writer.pass_gate(old)?;
    }
    let name = &writer.step.name;
    let note =
        (!complete).then(|| Note::normal(Reason::Replaced, format!("{name}: removed the unfinished {}", live.key())));
    let write = safety::deletion(writer.pass, name, live, Ground::Rerun)?;
    // `leaves` has status stored first, so that the ledger annotation is never the only memory of a completed run.
    Ok(writer.pass.request(Write { note, leaves: complete, ..write }))
}

/// Gives a finished Job its `ttlSecondsAfterFinished`, once the ledger and its copy in status have the result.
fn start_ttl(writer: &mut Writer, job: &Object) {
    let ttl = edit::get(&writer.desired.manifest, JOB_TTL);
    if is_job(writer) && !writer.pass.is_deleting() && ttl.is_number() && edit::get(&job.json, JOB_TTL).is_null() {
        let mut patch = json!({});
        edit::set(&mut patch, JOB_TTL, ttl.clone());
        writer.pass.request(Write { leaves: true, ..Write::patch(&writer.step.name, job, patch) });
    }
}
