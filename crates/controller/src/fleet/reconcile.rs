//! One turn of one Blueprint: check it, make its revision, serve its kind, and store the rollout's next step.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use platform_api::{Blueprint, BlueprintStatus, IN_USE_FINALIZER};
use platform_engine::blueprint;
use platform_engine::blueprint::revisions::Revisions;
use platform_engine::plan::Note;
use platform_engine::problem::{Path, Problem};
use platform_engine::rollout::{self, Decision, Member};
use serde_json::json;
use tokio::time::Instant;

use super::catalog::{self, Entry, Origin};
use super::{Outcome, kinds, revisions, roster};
use crate::Context;
use crate::api::ApiError;
use crate::queue::{Key, instant_of};

/// The least time between two turns, in which the changes of many Platforms gather into one write.
const PACE: Duration = Duration::from_millis(50);
/// How often a status is stored that only counts differently.
const REPORT_INTERVAL: Duration = Duration::from_secs(1);
/// When a write that the API server has refused is tried again.
pub const REFUSAL_PAUSE: Duration = Duration::from_secs(30);

/// What is kept of a Blueprint between its turns. None of it matters after a restart.
#[derive(Default)]
pub struct Between {
    checked: Option<Checked>,
    refused_revision: Option<(Instant, Problem)>,
    refused_definition: Option<kinds::Refusal>,
    stored_at: Option<Instant>,
}

struct Checked {
    /// The Blueprint's UID and generation.
    spec: (Option<String>, Option<i64>),
    /// The name of its revision, or what is wrong with it.
    verdict: Result<String, Vec<Problem>>,
}

pub async fn turn(cx: Arc<Context>, name: Key) -> Outcome {
    let Some(Ok(Entry { blueprint, revisions: known })) = cx.fleet.catalog.get(&name) else { return Ok(None) };
    let runs = super::runs(&cx, &name);
    let mut between = cx.fleet.between.lock().remove(&name).unwrap_or_default();
    let Some(blueprint) = blueprint.filter(|_| runs) else {
        cx.fleet.kinds.stop(&name);
        // Revisions without a Blueprint stay until someone deletes them: a restore brings them back first.
        if runs && cx.fleet.roster.watching_since().is_some() {
            let members = cx.fleet.roster.of(&name);
            let members: Vec<&Member> = members.iter().map(Arc::as_ref).collect();
            revisions::collect(&cx, &known, &[], &revisions::used(None, &members, &known)).await?;
        }
        return Ok(None);
    };
    let Some(watching_since) = cx.fleet.roster.watching_since() else { return Ok(None) };
    let started = Instant::now();
    let outcome = Pass { cx: &cx, name: &name, blueprint, known, between: &mut between }.run(watching_since).await;
    cx.fleet.between.lock().insert(name, between);
    // A large fleet makes a turn slow, and must not make it frequent too.
    tokio::time::sleep((started.elapsed() * 2).clamp(PACE, REPORT_INTERVAL)).await;
    outcome
}

struct Pass<'a> {
    cx: &'a Arc<Context>,
    name: &'a str,
    blueprint: Arc<Blueprint>,
    known: Arc<Revisions>,
    between: &'a mut Between,
}

impl Pass<'_> {
    async fn run(&mut self, watching_since: Timestamp) -> Outcome {
        let cx = self.cx;
        let deleted = self.blueprint.metadata.deletion_timestamp.is_some();
        if !deleted && self.hold(true).await? {
            return Ok(None);
        }
        let mut verdict = self.check().await?;
        let serving =
            kinds::serve(cx, &self.blueprint, verdict.is_ok(), &self.known, &mut self.between.refused_definition);
        let Some(serving) = serving.await? else { return Ok(None) };
        if !serving.problems.is_empty() {
            verdict = Err(serving.problems);
        }
        let members = cx.fleet.roster.of(self.name);
        let members: Vec<&Member> = members.iter().map(Arc::as_ref).collect();
        if deleted && members.is_empty() && !cx.fleet.kinds.has_instances(self.name) {
            return self.release().await;
        }
        if verdict.as_ref().is_ok_and(|name| self.known.get(name).is_none()) {
            match self.make_revision().await? {
                // Taking it in has queued the next turn.
                None => return Ok(None),
                Some(refusal) => verdict = Err(vec![refusal]),
            }
        }

        let Decision { status, wake_at } = rollout::decide(rollout::Inputs {
            blueprint: &self.blueprint,
            revision: verdict.as_deref().map_err(Vec::as_slice),
            revisions: &self.known,
            members: &members,
            served: serving.served.as_ref(),
            watching_since,
            now: Timestamp::now(),
        });
        let postponed = self.store(&status).await?;
        if let Some(stable) = &status.stable_revision {
            revisions::mark_stable(cx, stable, &self.known).await?;
        }
        let used = revisions::used(Some(&status), &members, &self.known);
        revisions::collect(cx, &self.known, &self.known.collectable(&used), &used).await?;

        let Between { refused_revision, refused_definition, .. } = &*self.between;
        let timers = [
            wake_at.and_then(instant_of),
            postponed,
            refused_revision.as_ref().map(|(until, _)| *until),
            refused_definition.as_ref().map(|refusal| refusal.until),
        ];
        Ok(timers.into_iter().flatten().min())
    }

    fn path(&self) -> String {
        catalog::blueprints().object("", self.name)
    }

    /// Says whether that took a write, whose answer queues the next turn.
    async fn hold(&self, on: bool) -> Result<bool, ApiError> {
        let answer = super::hold(self.cx, &self.path(), &json!(self.blueprint.metadata), IN_USE_FINALIZER, on).await?;
        Ok(answer.map(|answer| catalog::put_blueprint(self.cx, answer, Origin::Update)).is_some())
    }

    async fn check(&mut self) -> Result<Result<String, Vec<Problem>>, ApiError> {
        let spec = (self.blueprint.metadata.uid.clone(), self.blueprint.metadata.generation);
        if let Some(checked) = self.between.checked.as_ref().filter(|checked| checked.spec == spec) {
            return Ok(checked.verdict.clone());
        }
        let (subject, name) = (self.blueprint.clone(), self.name.to_owned());
        let check =
            move || blueprint::check(&subject.spec).map(|_| blueprint::revisions::name(&name, &subject.spec.release));
        let verdict = tokio::task::spawn_blocking(check).await.map_err(ApiError::unanswered)?;
        self.between.checked = Some(Checked { spec, verdict: verdict.clone() });
        self.between.refused_revision = None;
        Ok(verdict)
    }

    /// Gives the API server's refusal, if there is one.
    async fn make_revision(&mut self) -> Result<Option<Problem>, ApiError> {
        self.between.refused_revision.take_if(|(until, _)| *until <= Instant::now());
        if self.between.refused_revision.is_none() {
            match revisions::create(self.cx, self.name, &self.blueprint.spec.release, &self.known).await {
                Err(error) if super::is_refusal(&error) => {
                    let problem = Problem::new("RevisionRefused", Path::of("spec"), error.message);
                    self.between.refused_revision = Some((Instant::now() + REFUSAL_PAUSE, problem));
                }
                answer => answer?,
            }
        }
        Ok(self.between.refused_revision.as_ref().map(|(_, problem)| problem.clone()))
    }

    /// The CRD of an own kind stays: removing it would delete any instance made meanwhile.
    async fn release(&self) -> Outcome {
        if roster::is_in_use(self.cx, self.name).await? {
            return Ok(Some(Instant::now() + REPORT_INTERVAL));
        }
        let all: Vec<&str> = self.known.0.keys().map(String::as_str).collect();
        revisions::collect(self.cx, &self.known, &all, &Default::default()).await?;
        self.hold(false).await?;
        Ok(None)
    }

    /// The precondition is what keeps the budget: moves granted from an outdated status are never stored.
    ///
    /// Gives the time at which to store a status that can wait.
    async fn store(&mut self, status: &BlueprintStatus) -> Outcome {
        let before = self.blueprint.status.clone().unwrap_or_default();
        if *status == before {
            return Ok(None);
        }
        let due = self.between.stored_at.map(|at| at + REPORT_INTERVAL).filter(|at| *at > Instant::now());
        if due.is_some() && without_counts(status) == without_counts(&before) {
            return Ok(due);
        }
        let version = json!(self.blueprint.metadata.resource_version);
        let answer = super::store_status(self.cx, &self.path(), &version, json!(status)).await?;
        self.between.stored_at = Some(Instant::now());
        catalog::put_blueprint(self.cx, answer, Origin::Update);

        let is_news = |it: &&platform_api::Condition| {
            before.revision != status.revision || before.condition("Ready").is_none_or(|old| old.reason != it.reason)
        };
        if let Some(ready) = status.condition("Ready").filter(is_news) {
            tracing::info!(reason = ready.reason, "{}", ready.message);
            let warning = status.condition("Stalled").is_some_and(|it| it.is_true());
            let note = Note { warning, ..Note::normal(&ready.reason, ready.message.clone()) };
            self.cx.events.publish("Blueprint", &self.blueprint.metadata, &note);
        }
        Ok(None)
    }
}

/// A status without the parts that no decision and no waiting tool reads.
fn without_counts(status: &BlueprintStatus) -> BlueprintStatus {
    let mut status = BlueprintStatus { progress: String::new(), skipped: Vec::new(), ..status.clone() };
    status.conditions.iter_mut().for_each(|condition| condition.message.clear());
    status.failures.iter_mut().for_each(|failure| failure.message.clear());
    for wave in &mut status.waves {
        (wave.total, wave.updated, wave.updating, wave.skipped) = (wave.total.min(1), 0, 0, 0);
    }
    status
}
