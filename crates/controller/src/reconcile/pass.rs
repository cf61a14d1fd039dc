//! The rounds of one turn: run the engine, store what must be stored first, and send its writes.

use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use platform_api::{Phase, PlatformStatus};
use platform_engine::digest;
use platform_engine::plan::{self, Note, Op, Plan, Write};
use platform_engine::render::Inputs;
use tokio::time::Instant;

use super::subject::Subject;
use super::write::{self, Sent};
use super::{Between, Halt, REPORT_INTERVAL, claim};
use crate::Context;
use crate::api::ApiError;
use crate::observe::{Observer, PARALLEL};
use crate::queue::{Turn, instant_of};
use crate::source::Resolved;

/// After this many rounds of writes, other Platforms get a turn.
const ROUNDS: usize = 16;
/// How often the engine may ask for more before one plan stands.
const LOOKUPS: usize = 64;
/// For how long a failing lookup is retried in silence, so that a hiccup does not make a settled fleet unready.
const TROUBLE_PATIENCE: Duration = Duration::from_secs(15);

pub(super) struct Pass<'a, 'b> {
    pub cx: &'a Context,
    pub turn: &'a Turn,
    pub subject: Subject,
    pub view: Observer<'a>,
    pub between: &'b mut Between,
    pub unstored_since: Option<Instant>,
}

impl Pass<'_, '_> {
    /// Gives the time at which the Platform wants its next turn.
    pub async fn run(&mut self) -> Result<Option<Instant>, Halt> {
        // The write that takes off the last finalizer is never stored, so it shows until the watch says that all is gone.
        self.between.released |= self.subject.is_deleted() && !self.subject.has_finalizer();
        if self.between.released {
            return Ok(None);
        }
        if let Some(later) = claim::take(self.cx, &mut self.subject, &mut self.between.claim).await? {
            self.subject.platform.status.clone_from(&self.subject.stored_status);
            return Ok(Some(later));
        }
        let mut written = Vec::new();
        for _ in 0..ROUNDS {
            if self.cx.queue.take_wake(&self.turn.key) {
                self.view.forget_answers();
            }
            let resolved =
                self.subject.source.resolve(self.cx, &self.subject.platform, &|topic| self.view.follow(topic));
            let Plan { status, ledger, writes, notes, release, wake_at } =
                self.plan(&resolved.ok_or(Halt::Waiting)?).await?;
            if self.subject.is_outdated() {
                return Err(Halt::Yield);
            }
            self.publish_new(&notes);
            self.adopt(status);
            if release {
                self.subject.release().await?;
                tracing::info!("released");
                self.between.released = true;
                return Ok(None);
            }
            self.subject.store_ledger(&ledger).await?;
            if writes.is_empty() {
                let wanted = self.turn.report || self.subject.has_urgent_status();
                if wanted && self.subject.has_unstored_status() && self.between.may_report_at().is_none() {
                    self.store_status().await?;
                }
                return Ok(wake_at.and_then(instant_of));
            }
            let Subject { platform, stored_status, .. } = &self.subject;
            if writes.iter().any(|write| write.needs_inventory(platform, stored_status.as_ref())) {
                self.store_status().await?;
            }
            written.push(writes.iter().map(|write| (write.step.clone(), write.intent.clone())).collect::<Vec<_>>());
            let awaited = self.write(writes).await?;
            // The operators' answers bring the next turn, or else the time to store the status does.
            if awaited && !self.turn.report && self.subject.has_unstored_status() && !self.subject.has_urgent_status() {
                return Ok(wake_at.and_then(instant_of));
            }
        }
        if self.turn.report && self.subject.has_unstored_status() {
            self.store_status().await?;
        }
        match written.split_last() {
            Some((last, earlier)) if earlier.iter().filter(|it| *it == last).count() > 2 => {
                Err(Halt::Failed(ApiError::unanswered(format!("writing {} again and again has no effect", last[0].0))))
            }
            _ => Err(Halt::Yield),
        }
    }

    /// Runs the engine until it has asked for nothing that could be found out.
    async fn plan(&mut self, resolved: &Resolved) -> Result<Plan, Halt> {
        if let Some(status) = &mut self.subject.platform.status {
            resolved.enter(status);
        }
        let (program, params, access) =
            (resolved.program.as_ref().as_ref().map_err(Vec::as_slice), &*resolved.params, &self.cx.access);
        for _ in 0..LOOKUPS {
            let platform = &self.subject.platform;
            self.view.begin_round(platform);
            // A plan that is thrown away must leave no trace.
            let mut memory = self.between.memory.clone();
            let mut plan = plan::plan_reusing(
                program,
                Inputs { platform, params, view: &self.view, access, now: Timestamp::now() },
                &mut memory,
                &mut self.subject.reuse,
            );
            if self.view.answer().await {
                continue;
            }
            if self.view.is_waiting_for_a_watch() {
                return Err(Halt::Waiting);
            }
            match self.view.passing_trouble() {
                Some(error)
                    if self.between.troubled_since.get_or_insert_with(Instant::now).elapsed() < TROUBLE_PATIENCE =>
                {
                    return Err(Halt::Failed(error));
                }
                Some(_) => {}
                None => self.between.troubled_since = None,
            }
            self.between.memory = memory;
            plan.ledger.revision.clone_from(&resolved.revision);
            return Ok(plan);
        }
        Err(Halt::Outdated)
    }

    /// Makes a plan's status the newest, and notes the steps whose phase it changes.
    fn adopt(&mut self, status: PlatformStatus) {
        let before = self.subject.platform.status.take().unwrap_or_default();
        for (index, step) in status.steps.iter().enumerate() {
            let earlier = before.steps.get(index).filter(|it| it.name == step.name).or_else(|| before.step(&step.name));
            if earlier.map_or(Phase::Pending, |earlier| earlier.phase) == step.phase {
                continue;
            }
            let message = step.ready().map_or("", |ready| &ready.message);
            match step.phase {
                Phase::Pending | Phase::Progressing | Phase::Skipped | Phase::Deleting => {
                    tracing::debug!(step = step.name, phase = ?step.phase, "{message}");
                }
                _ => tracing::info!(step = step.name, phase = ?step.phase, "{message}"),
            }
            if let (Phase::Ready, Some(started), Some(object)) = (step.phase, step.started_at, &step.object) {
                self.cx.metrics.step_ready(object, Timestamp::now().duration_since(started));
            }
        }
        self.subject.platform.status = Some(status);
    }

    fn publish_new(&mut self, notes: &[Note]) {
        let digests: Vec<_> = notes.iter().map(|note| digest::of_bytes(&note.message)).collect();
        for (note, _) in notes.iter().zip(&digests).filter(|(_, digest)| !self.between.noted.contains(digest)) {
            self.cx.events.about_platform(&self.subject.platform, note);
        }
        self.between.noted = digests;
    }

    async fn store_status(&mut self) -> Result<(), ApiError> {
        self.subject.store_status().await?;
        self.unstored_since = None;
        self.between.reports_until =
            self.between.reports_until.max(Some(Instant::now())).map(|at| at + REPORT_INTERVAL);
        Ok(())
    }

    /// Says whether all the writes now wait for other operators.
    async fn write(&mut self, writes: Vec<Write>) -> Result<bool, Halt> {
        let (cx, view, subject) = (self.cx, &self.view, &self.subject);
        let sends = futures::stream::iter(writes).map(|write| async move {
            // A long list of writes stops when the Platform is edited, or moves to another shard.
            let sent = if subject.is_outdated() { Sent::Outdated } else { write::send(cx, view, &write).await };
            (write, sent)
        });
        let results: Vec<_> = sends.buffer_unordered(PARALLEL).collect().await;

        let awaited = results.iter().all(|(write, sent)| match sent {
            Sent::Done { object: Some(object), .. } => write.awaits_operator(object, view),
            _ => false,
        });
        let (mut outcome, now) = (Ok(awaited), Timestamp::now());
        for (write, sent) in results {
            let (step, object) = (&write.step, &write.target.key);
            match sent {
                Sent::Done { object: result, conflict } => {
                    let done = match write.op {
                        Op::Create(_) => "created",
                        Op::Update { repair: true, .. } => "restored",
                        Op::Update { .. } | Op::Patch { .. } => "updated",
                        Op::Delete { .. } => "deleted",
                    };
                    tracing::info!(step, "{done} {object}");
                    let status = self.subject.platform.status.get_or_insert_default();
                    self.between.memory.succeeded(status, &write, result.as_deref(), conflict, now);
                    write.note.iter().for_each(|note| cx.events.about_platform(&self.subject.platform, note));
                }
                Sent::Exists => {}
                Sent::Outdated => outcome = Err(Halt::Outdated),
                Sent::Failed(failure) => {
                    tracing::warn!(step, error = failure.message, "cannot write {object}");
                    self.between.memory.failed(&write, failure, now);
                }
            }
        }
        outcome
    }
}
