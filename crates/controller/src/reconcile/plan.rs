//! Stage 3: run the engine's planner, and make the status that it gives the Platform's newest.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use platform_api::{Phase, PlatformStatus, StepStatus};
use platform_engine::BUILT_IN;
use platform_engine::fleet::blueprint;
use platform_engine::kube::digest;
use platform_engine::model::Note;
use platform_engine::plan::Plan;
use platform_engine::render::Inputs;
use tokio::time::Instant;

use super::advance::{self, Kept};
use super::source::Source;
use super::view::{Readers, Snapshot};
use super::{Interrupt, Reconcile, Reconciler};

/// How often the planner may ask for more objects before the reconcile starts over.
const MAX_LOOKUPS: usize = 64;
/// For how long a failing lookup is retried before status shows it, so that a hiccup does not make a fleet unready.
const LOOKUP_GRACE: Duration = Duration::from_secs(15);

impl Reconcile<'_> {
    /// The plan's status is moved into the Platform.
    pub(super) async fn plan(&mut self, source: &Source) -> Result<Plan, Interrupt> {
        match (&mut self.loaded.platform.status, &source.choice) {
            (Some(status), Some(choice)) => blueprint::enter(status, choice),
            (Some(status), None) => status.target_revision = None,
            (None, _) => {}
        }
        let mut plan = self.plan_until_nothing_is_missing(source).await?;
        if self.is_outdated() {
            return Err(Interrupt::Requeue);
        }
        plan.ledger.revision = source.revision().cloned();
        self.publish_new_events(&plan.notes);
        self.set_status(std::mem::take(&mut plan.status));
        self.is_partial = false;
        Ok(plan)
    }

    /// The planner never waits. Whatever it asked for that no cache holds is fetched, and then it runs again.
    async fn plan_until_nothing_is_missing(&mut self, source: &Source) -> Result<Plan, Interrupt> {
        let Self { shared, request, loaded, state, view, .. } = self;
        let program = source.compiled.program.as_ref().map_err(Vec::as_slice);
        let (platform, params, access) = (&loaded.platform, &*source.params, &shared.access);
        let is_large = program.is_ok_and(|it| it.component_count() >= advance::LARGE);
        for _ in 0..MAX_LOOKUPS {
            let turn =
                if program.is_ok_and(|it| it.has_modules()) { shared.module_runs.acquire().await.ok() } else { None };
            view.snapshot = Snapshot::new(platform, is_large.then(Readers::default));
            view.unpacked.get_mut().forget_replaced();
            // Plan on a copy, so that a plan which is thrown away leaves nothing in memory.
            let mut memory = state.memory.clone();
            let inputs = Inputs { platform, params, view, access, now: Timestamp::now() };
            let mut budget = source.spent.continued(request.share);
            let rules = shared.cache.kind_rules.in_effect();
            let (plan, last) = BUILT_IN.plan_within(program, inputs, &rules, &mut memory, &mut budget);
            drop(turn);
            if let Some(larger) = request.share.larger().filter(|_| budget.is_spent() || view.needs_larger_share()) {
                return Err(Interrupt::Outgrown(larger));
            }
            // A rule that changed during a Platform's first plan did not know to queue it.
            if view.has_misses() || !Arc::ptr_eq(&rules, &shared.cache.kind_rules.in_effect()) {
                view.fetch_misses().await;
                continue;
            }
            if view.awaits_sync() {
                return Err(Interrupt::NotSynced);
            }
            match view.transient_error() {
                Some(error)
                    if state.lookups_failing_since.get_or_insert_with(Instant::now).elapsed() < LOOKUP_GRACE =>
                {
                    return Err(Interrupt::Failed(error));
                }
                Some(_) => {}
                None => state.lookups_failing_since = None,
            }
            (state.memory, state.share) = (memory, budget.used().max(view.share_used()));
            view.take_own_changes();
            let (compiled, size) = (source.compiled.clone(), budget.held());
            let kept = last.zip(view.snapshot.take_readers()).filter(|_| view.has_answered_all());
            loaded.kept = kept
                .map(|(last, readers)| Box::new(Kept { compiled, last, readers, written: Default::default(), size }));
            return Ok(plan);
        }
        Err(Interrupt::Conflict)
    }

    fn publish_new_events(&mut self, notes: &[Note]) {
        let digests: Vec<_> = notes.iter().map(|note| digest::of_bytes(&note.message)).collect();
        for (note, _) in notes.iter().zip(&digests).filter(|(_, digest)| !self.state.published.contains(digest)) {
            self.shared.events.publish(&self.loaded.platform, note);
        }
        self.state.published = digests;
    }

    fn set_status(&mut self, status: PlatformStatus) {
        let before = self.loaded.platform.status.take().unwrap_or_default();
        for (index, step) in status.steps.iter().enumerate() {
            let earlier = before.steps.get(index).filter(|it| it.name == step.name).or_else(|| before.step(&step.name));
            self.shared.note_phase(earlier, step);
        }
        self.loaded.platform.status = Some(status);
    }
}

impl Reconciler {
    /// Logs and measures a step whose phase changes.
    pub(super) fn note_phase(&self, earlier: Option<&StepStatus>, step: &StepStatus) {
        let message = || step.ready().map_or("", |ready| &ready.message);
        match step.phase {
            phase if phase == earlier.map_or(Phase::Pending, |earlier| earlier.phase) => return,
            Phase::Pending | Phase::Progressing | Phase::Skipped | Phase::Deleting => {
                tracing::debug!(step = step.name, phase = ?step.phase, "{}", message());
            }
            _ => tracing::info!(step = step.name, phase = ?step.phase, "{}", message()),
        }
        if let (Phase::Ready, Some(started), Some(object)) = (step.phase, step.started_at, &step.object) {
            self.metrics.step_ready(object, Timestamp::now().duration_since(started));
        }
    }
}
