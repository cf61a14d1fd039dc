//! Steps that run to completion: Jobs, and the Backups that come before them.

use std::sync::Arc;

use platform_api::Phase;

use super::object::Turn;
use super::outcome::Outcome;
use super::{Note, Write};
use crate::object::{Object, ObjectKey};
use crate::readiness::{self, State};
use crate::record::Record;
use crate::render::{Role, Run};
use crate::view::Seen;
use crate::{diagnose, kinds};

impl Turn<'_, '_> {
    pub fn task(&mut self, run: &Run, live: Option<Arc<Object>>, had: Option<Record>) -> Outcome {
        let is_job = matches!(self.desired.role, Role::Job(_));
        let ran = had.as_ref().and_then(|had| had.run.as_deref());
        let done = self.step.waiting.is_none() && self.pass.ledger.is_done(&run.job, &run.id);
        let Some(live) = live else {
            // Forgetting the object saves confirming its absence on every pass.
            self.entry.status.applied = None;
            self.entry.status.object.iter_mut().for_each(|reference| reference.uid = None);
            if done {
                return self.finished(is_job);
            }
            if let Some(outcome) = (!is_job).then(|| self.earlier_run(run)).flatten() {
                return outcome;
            }
            return match self.hold(None).map_or_else(|| self.payload(None), Err) {
                Ok(payload) => self.pass.emit(payload.create(self.step)),
                Err(outcome) => outcome,
            };
        };
        self.saw(&live);
        let payload = match self.payload(None) {
            Ok(payload) => payload,
            Err(outcome) => return outcome,
        };
        let known = self.step.waiting.is_none();
        let same_run = known && (!is_job || ran == payload.record.run.as_deref());
        let same_spec = same_run && had.as_ref().is_some_and(|had| had.hash == payload.record.hash);
        let (complete, failed) = match is_job {
            true => (live.is("Complete"), live.is("Failed")),
            false => (false, readiness::judge(&live, self.pass.view).state == State::Failed),
        };
        let retried =
            self.pass.retry_token().is_some_and(|it| had.as_ref().and_then(|had| had.retry.as_deref()) != Some(it));
        let running = !complete && !failed;
        let stillborn = is_job && running && !same_spec && self.cannot_start(&live);

        if done && (complete || !is_job) {
            return if is_job { self.judged(&live) } else { self.finished(false) };
        }
        if running && !stillborn && !same_run {
            // Stopping a migration halfway, or starting a second beside it, could damage the data.
            let message = format!("an earlier run of {} has not finished; delete that Job to stop it", live.key());
            return self.pass.diagnosed(Outcome::progressing("EarlierRunActive", message), &live);
        }
        if running && !stillborn || failed && !done && same_spec && !retried {
            let mut outcome = self.judged(&live);
            if outcome.phase == Phase::Failed {
                outcome.message += &format!("; change it, or set {} to a new value", platform_api::names::RETRY);
            }
            return outcome;
        }
        // A run that was given up is removed even if nothing takes its place, so that coming back to it runs it.
        if let Some(hold) = (!done).then(|| self.hold(had.as_ref())).flatten() {
            return hold;
        }
        let mut write = Write::delete(&self.step.name, &live);
        if !complete {
            write = write
                .noting(Note::normal("Replaced", format!("{}: removed the unfinished {}", self.step.name, live.key())));
        }
        self.pass.emit(write)
    }

    /// A backup taken in the middle of an earlier migration would not be one to go back to.
    fn earlier_run(&mut self, run: &Run) -> Option<Outcome> {
        let key = ObjectKey::new(kinds::JOB, &self.desired.target.key.namespace, &run.job);
        let job = match self.pass.view.child(&key) {
            Seen::Unknown => return Some(self.pass.unobserved(&key.kind)),
            seen => seen.object()?.clone(),
        };
        let active = !job.is("Complete") && !job.is("Failed") && !self.cannot_start(&job);
        active.then(|| Outcome::held("EarlierRunActive", format!("waiting for {key} to finish")))
    }

    fn judged(&mut self, live: &Arc<Object>) -> Outcome {
        self.entry.applied = true;
        self.pass.judge(self.rendering, self.step, live, self.entry)
    }

    fn finished(&mut self, is_job: bool) -> Outcome {
        self.entry.applied = true;
        Outcome::ready("Completed", if is_job { "completed earlier" } else { "the job has completed" })
    }

    /// Whether replacing a Job interrupts nothing: its pods are stuck before their start, or are being refused.
    fn cannot_start(&self, job: &Object) -> bool {
        let refused = |reason: &str| {
            ["QuotaExceeded", "PodSecurityRefused", "PolicyRefused", "ServiceAccountMissing", "PodRefused"]
                .contains(&reason)
                || reason.starts_with("Webhook")
        };
        diagnose::never_started(job, self.pass.view)
            || job.int("/status/active").unwrap_or(0) == 0
                && diagnose::cause(job, self.pass.view, self.pass.now).is_some_and(|cause| refused(cause.reason))
    }
}
