//! A model of the controller: one pass as the planner's documentation describes it, which can fail at every request.

use platform_api::{PlatformStatus, names};
use platform_engine::access::Access;
use platform_engine::kube::digest;
use platform_engine::ledger::Ledger;
use platform_engine::plan::{self, Failure, FailureKind, Memory, Op, Write};
use platform_engine::render::Inputs;
use serde_json::{Value, json};

use crate::oracle::{Check, Violation, ensure};
use crate::run::Run;
use crate::sabotage::Sabotage;

#[derive(Clone, Copy, PartialEq)]
pub enum Activity {
    /// There was nothing to write, to read or to wait for.
    Idle,
    Busy,
}

/// What can follow a write.
#[derive(PartialEq)]
enum Next {
    /// Nothing, until another operator has acted on it.
    AwaitOperator,
    PlanAgain,
}

/// Why a pass ended early.
enum Stop {
    Interrupted,
    Violated(Violation),
}

impl Run {
    pub fn pass(&mut self) -> Result<Activity, Violation> {
        self.coverage.count("pass");
        let distrusted = self.cluster.distrusted.clone();
        let result = self.try_pass();
        self.cluster.distrusted.retain(|key| !distrusted.contains(key));
        match result {
            Ok(activity) => Ok(activity),
            Err(Stop::Interrupted) => {
                self.partial = Default::default();
                Ok(Activity::Busy)
            }
            Err(Stop::Violated(violation)) => Err(violation),
        }
    }

    fn try_pass(&mut self) -> Result<Activity, Stop> {
        let reads = self.cluster.reads.get();
        let access = Access { any_kind: true, ..Access::default() };
        if let Some(release) = self.spec.release_json() {
            let status = self.platform.status.get_or_insert_default();
            status.target_revision = Some(digest::of(&release));
            let is_unread = self.spec.invalid && status.revision != status.target_revision;
            self.oracle.is_revision_unread |= is_unread && self.platform.metadata.deletion_timestamp.is_some();
        }
        let (platform, now) = (&self.platform, self.cluster.now);
        let params = Value::Object(platform.spec.parameters.0.clone());
        let inputs = Inputs { platform, params: &params, view: &self.cluster, access: &access, now };
        let program = self.program.as_ref().map_err(Vec::as_slice);
        let planned = self.partial.plan(program, inputs, &self.cluster, &mut self.memory);
        let (plan, could_be_partial) = planned.map_err(Stop::Violated)?;
        if could_be_partial {
            self.coverage.count("partial pass");
        }
        self.oracle.planning(&self.spec, &self.cluster);
        let mut status = plan.status;
        status.ledger.take_if(|_| self.sabotage == Some(Sabotage::LedgerIsLost));
        let idle = plan.writes.is_empty()
            && plan.wake_at.is_none()
            && self.cluster.reads.get() == reads
            && self.stored.as_ref() == Some(&status);

        if plan.ledger != Ledger::of(&self.platform) && self.sabotage != Some(Sabotage::LedgerIsLost) {
            self.request()?;
            self.annotate(names::LEDGER, json!(plan.ledger).to_string());
            self.is_ledger_old = false;
            self.maybe_crash()?;
        }
        if plan.writes.iter().any(|write| write.needs_inventory(&self.platform, self.stored.as_ref())) {
            self.store(&status)?;
        }
        // The writes of one plan are independent of each other, so they may land in any order.
        let mut writes = plan.writes;
        self.random.shuffle(&mut writes);
        if self.sabotage == Some(Sabotage::KeysAreNotKept) {
            writes.iter_mut().for_each(|write| write.keep.clear());
        }
        self.platform.status = Some(status.clone());
        let mut awaited = !writes.is_empty() && plan.wake_at.is_none_or(|at| at > now);
        for write in &writes {
            awaited &= self.write(write, &mut status)? == Next::AwaitOperator;
            self.platform.status = Some(status.clone());
        }
        if awaited {
            self.check_early_end(&writes, &access).map_err(Stop::Violated)?;
        }
        if plan.release {
            self.request()?;
            self.released = true;
        }
        if self.random.f32() >= self.odds.unsaved {
            self.store(&status)?;
        }
        Ok(if idle { Activity::Idle } else { Activity::Busy })
    }

    /// The controller does not plan again after writes that all await operators. Doing so must find nothing new to
    /// write.
    fn check_early_end(&mut self, sent: &[Write], access: &Access) -> Result<(), Violation> {
        self.coverage.count("awaited");
        self.cluster.answered = sent.iter().map(|write| write.target.key.clone()).collect();
        let (platform, now) = (&self.platform, self.cluster.now);
        let params = Value::Object(platform.spec.parameters.0.clone());
        let inputs = Inputs { platform, params: &params, view: &self.cluster, access, now };
        let next = plan::plan(self.program.as_ref().map_err(Vec::as_slice), inputs, &mut self.memory.clone());
        let answered = std::mem::take(&mut self.cluster.answered);
        // Nothing waits for the TTL of a finished Job, so that may come with the operator's answer.
        let sets_ttl = |patch: &Value| patch["spec"]["ttlSecondsAfterFinished"].is_number();
        let urgent = next.writes.iter().filter(|it| !matches!(&it.op, Op::Patch { patch, .. } if sets_ttl(patch)));
        let delayed = Vec::from_iter(urgent.map(|it| &it.target.key).filter(|it| !answered.contains(it)));
        ensure(delayed.is_empty(), Check::ShortCut, || format!("writing {answered:?} would have delayed {delayed:?}"))
    }

    fn write(&mut self, write: &Write, status: &mut PlatformStatus) -> Result<Next, Stop> {
        let verb = match write.op {
            Op::Create(_) => "create",
            Op::Update { .. } => "update",
            Op::Patch { .. } => "patch",
            Op::Delete { .. } => "delete",
        };
        let (key, now) = (&write.target.key, self.cluster.now);
        let unavailable = Failure { kind: FailureKind::Unavailable, message: "no answer".into() };
        if self.request().is_err() {
            self.memory.failed(write, unavailable, now);
            return Ok(Next::PlanAgain);
        }
        if self.cluster.admits(write).is_err() {
            self.log("conflict", format!("{verb} {key}"));
            if matches!(write.op, Op::Create(_)) {
                self.cluster.distrusted.push(key.clone());
            }
            return Err(Stop::Interrupted);
        }
        match (self.sabotage, verb) {
            (Some(Sabotage::UpdatesAreSkipped), "update") => return Ok(Next::PlanAgain),
            (Some(Sabotage::DeletesAreSkipped), "delete") if key.kind.name != "Job" => {
                status.steps.retain(|step| step.name != write.step);
                return Ok(Next::PlanAgain);
            }
            _ => {}
        }
        self.log(verb, format!("{}/{key}", key.namespace));
        self.coverage.writing(write, &self.spec, &self.cluster);
        self.oracle.writing(write, &self.spec, &self.platform, &self.cluster).map_err(Stop::Violated)?;
        let (revision, before) = (self.cluster.revision, self.cluster.live(key));
        let result = self.cluster.execute(write);
        if let Some(after) = &result {
            self.oracle.landed(before.as_deref(), after, &self.platform).map_err(Stop::Violated)?;
        }
        self.oracle.watch(&self.cluster);
        if self.cluster.revision != revision {
            self.maybe_crash()?;
        }
        // The write has landed, but its answer may not.
        if self.fails(self.odds.lost_answer) {
            self.memory.failed(write, unavailable, now);
            return Ok(Next::PlanAgain);
        }
        self.memory.succeeded(status, write, result.as_deref(), None, now);
        let awaits = result.is_some_and(|result| write.awaits_operator(&result, &self.cluster));
        Ok(if awaits { Next::AwaitOperator } else { Next::PlanAgain })
    }

    fn store(&mut self, status: &PlatformStatus) -> Result<(), Stop> {
        if self.stored.as_ref() == Some(status) {
            return Ok(());
        }
        self.request()?;
        let reason = |step: &platform_api::StepStatus| step.ready().map(|it| it.reason.clone()).unwrap_or_default();
        let steps: Vec<_> = status.steps.iter().map(|step| format!("{}={}", step.name, reason(step))).collect();
        self.log("status", steps.join(" "));
        (self.platform.status, self.stored) = (Some(status.clone()), Some(status.clone()));
        self.coverage.stored(&self.spec, &self.platform);
        self.oracle.stored(&self.spec, &self.platform, &self.cluster).map_err(Stop::Violated)?;
        self.maybe_crash()
    }

    fn request(&mut self) -> Result<(), Stop> {
        if self.fails(self.odds.failure) { Err(Stop::Interrupted) } else { Ok(()) }
    }

    fn fails(&mut self, odds: f32) -> bool {
        let fails = self.random.f32() < odds;
        if fails {
            self.log("failed request", String::new());
        }
        fails
    }

    fn maybe_crash(&mut self) -> Result<(), Stop> {
        if self.random.f32() >= self.odds.crash {
            return Ok(());
        }
        self.crash();
        Err(Stop::Interrupted)
    }

    /// A new process remembers nothing, and lists everything afresh.
    pub fn crash(&mut self) {
        self.log("crash", String::new());
        (self.memory, self.platform.status) = (Memory::default(), self.stored.clone());
        self.partial = Default::default();
        self.cluster.distrusted.clear();
        self.cluster.catch_up();
    }
}
