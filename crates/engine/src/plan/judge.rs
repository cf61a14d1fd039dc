//! From an object's readiness to its step's phase.

use std::sync::Arc;

use jiff::SignedDuration;
use platform_api::{Phase, names};
use serde_json::{Value, json};

use super::outcome::{Cause, Entry, Outcome};
use super::pass::Pass;
use super::{Note, Write};
use crate::compile::Node;
use crate::expr::{Budget, Data};
use crate::object::{Object, ObjectKey};
use crate::readiness::{self, Remedy, State, Verdict};
use crate::render::scope::Locals;
use crate::render::{Rendering, Step};
use crate::time::later;
use crate::view::Selection;
use crate::{diagnose, kinds};

/// By the last of these, Strimzi's own resync has come.
const NUDGES: u32 = 6;

impl Pass<'_> {
    /// Judges an object that has its current spec.
    pub fn judge(&mut self, rendering: &Rendering, step: &Step, live: &Arc<Object>, entry: &mut Entry) -> Outcome {
        let key = live.key();
        let mut verdict = readiness::judge(live, self.view);
        if let Some(remedy) = verdict.remedy.take().filter(|_| step.desired().is_some() && !self.platform.spec.suspend)
        {
            self.remedy(step, live, remedy);
        }
        entry.lets_through = lets_through(&key, &verdict);
        entry.backups = (key.kind == kinds::CLUSTER).then(|| readiness::backup_health(live)).flatten();
        let proven = entry.status.applied.as_ref().is_some_and(|applied| applied.ready);
        if proven && verdict.state == State::Progressing && has_enough_pods(step, live) {
            verdict = Verdict::ready(format!("{} replicas available", live.at("/status/availableReplicas")));
        }
        if verdict.reason == "Forbidden" {
            // Granting a right is no event of any watch.
            self.look_again(None);
        }
        if step.main {
            verdict = with_rules(verdict, rendering, step, live);
        }
        let was_ready = entry.status.phase == Phase::Ready && entry.status.applied.as_ref().is_none_or(|it| it.ready);
        let verdict = self.settled(verdict, live, was_ready);

        let has_been_ready = match &entry.status.applied {
            Some(applied) => applied.ready,
            None => matches!(entry.status.phase, Phase::Ready | Phase::Degraded),
        };
        let outcome = match verdict.state {
            State::Unknown => return Outcome { message: verdict.message, ..self.unobserved(&key.kind) },
            State::Ready => {
                entry.status.applied.iter_mut().for_each(|applied| (applied.ready, applied.unused) = (true, false));
                return Outcome::ready(&verdict.reason, verdict.message);
            }
            State::Failed => Outcome::failed(&verdict.reason, verdict.message),
            State::Progressing if has_been_ready => {
                Outcome::new(Phase::Degraded, Cause::Work, &verdict.reason, verdict.message)
            }
            State::Progressing => Outcome::progressing(&verdict.reason, verdict.message),
        };
        let outcome = self.diagnosed(outcome, live);
        if entry.lets_through && outcome.cause == Cause::Work {
            Outcome { cause: Cause::Elsewhere, ..outcome }
        } else {
            outcome
        }
    }

    /// Some operators say Ready for a moment in the middle of a change.
    fn settled(&mut self, verdict: Verdict, live: &Object, was_ready: bool) -> Verdict {
        let key = live.key();
        let Some(settle) = verdict.settle.filter(|_| verdict.state == State::Ready && !was_ready) else {
            if verdict.state != State::Unknown && self.memory.get(&key).is_some_and(|it| it.settling.is_some()) {
                self.memory.about(&key).settling = None;
            }
            return verdict;
        };
        let settling = &mut self.memory.about(&key).settling;
        let since =
            settling.filter(|(generation, _)| *generation == live.generation()).map_or(self.now, |(_, since)| since);
        *settling = Some((live.generation(), since));
        if later(since, settle) <= self.now {
            return verdict;
        }
        self.wake(later(since, settle));
        Verdict::progressing("Settling", "looks finished; checking that it stays so")
    }

    /// Puts the root cause in place of the symptom, where one can be seen.
    pub fn diagnosed(&mut self, outcome: Outcome, live: &Object) -> Outcome {
        match diagnose::cause(live, self.view, self.now) {
            Some(cause) if outcome.phase != Phase::Failed => {
                Outcome::new(outcome.phase, Cause::Named.max(outcome.cause), cause.reason, cause.message)
            }
            // That a Job has used up its retries goes without saying.
            Some(cause) if outcome.reason != "BackoffLimitExceeded" && !cause.message.contains(&outcome.message) => {
                Outcome { message: format!("{}: {}", outcome.message, cause.message), ..outcome }
            }
            Some(cause) => Outcome { message: cause.message, ..outcome },
            None => outcome,
        }
    }

    /// The annotation `<token> <count> <time>`, if a nudge is due. An unheeded one is repeated ever less often.
    fn next_nudge(&mut self, live: &Object, token: &str) -> Option<String> {
        let last = live.annotation(names::NUDGE).and_then(|it| it.strip_prefix(token)?.trim_start().split_once(' '));
        let last = last.and_then(|(count, time)| count.parse::<u32>().ok().zip(time.parse().ok()));
        if let Some((count, time)) = last {
            let due = (count < NUDGES).then(|| later(time, SignedDuration::from_secs(2 << count)))?;
            if due > self.now {
                self.wake(due);
                return None;
            }
        }
        Some(format!("{token} {} {:.0}", last.map_or(1, |(count, _)| count + 1), self.now))
    }

    fn remedy(&mut self, step: &Step, live: &Object, remedy: Remedy) {
        let write = match remedy {
            Remedy::Nudge { token } => self.next_nudge(live, &token).map(|nudge| {
                Write::patch(&step.name, live, json!({"metadata": {"annotations": {names::NUDGE: nudge}}}))
            }),
            Remedy::DeletePod { name, uid, why } => {
                let (namespace, value) = (live.namespace().into(), live.name().into());
                let pods =
                    self.view.select(&Selection { kind: kinds::POD, namespace, label: "cnpg.io/cluster", value });
                let note = Note::warning("ReplicaDeleted", format!("{}: deleted pod {name}: {why}", step.name));
                pods.iter()
                    .flatten()
                    .find(|pod| pod.uid() == uid)
                    .map(|pod| Write::delete(&step.name, pod).noting(note))
            }
        };
        write.into_iter().for_each(|write| drop(self.emit(write)));
    }
}

/// A pool has no status before its Kafka, nor a claim a volume before its first pod.
pub fn lets_through(key: &ObjectKey, verdict: &Verdict) -> bool {
    key.kind == kinds::KAFKA_NODE_POOL || verdict.reason == "WaitForFirstConsumer"
}

/// Whether a Deployment serves with as many pods as we asked for. What an autoscaler or a restart adds is no fault.
fn has_enough_pods(step: &Step, live: &Object) -> bool {
    let asked = step.desired().map(|desired| desired.manifest["spec"]["replicas"].as_i64().unwrap_or(1).max(1));
    live.kind() == kinds::DEPLOYMENT
        && !live.is_terminating()
        && asked.is_some()
        && live.int("/status/availableReplicas") >= asked
}

/// Applies `failedWhen` and `readyWhen`.
fn with_rules(verdict: Verdict, rendering: &Rendering, step: &Step, live: &Arc<Object>) -> Verdict {
    let rules = &step.rules;
    if rules.ready_when.is_none() && rules.failed_when.is_none() || live.is_terminating() {
        return verdict;
    }
    // No rule may trust a status that describes an earlier spec.
    let reported = [
        live.at("/status/observedGeneration"),
        live.condition("Ready").map_or(&Value::Null, |it| &it["observedGeneration"]),
    ];
    if reported.iter().filter_map(|it| it.as_i64()).any(|seen| seen < live.generation()) {
        let stale = || Verdict::progressing("NotObserved", "its status describes an earlier spec");
        return if verdict.state == State::Progressing { verdict } else { stale() };
    }
    let this = Data::Object(live.clone());
    let holds = |rule: &Node| -> Result<bool, Box<Verdict>> {
        let result = rendering.scope.evaluate(
            rule,
            Locals { each: rules.each.as_ref(), this: Some(&this) },
            &mut Budget::default(),
        );
        match (result.problems.first(), result.unknown.into_iter().next(), result.value) {
            (Some(problem), ..) => Err(Verdict::failed("InvalidExpression", problem.to_string()).into()),
            (_, Some((path, why)), _) => Err(Verdict::progressing("ReadyWhen", format!("{path}: {why}")).into()),
            (.., Value::Bool(holds)) => Ok(holds),
            _ => Err(Verdict::failed("InvalidExpression", "readyWhen and failedWhen must give true or false").into()),
        }
    };
    match rules.failed_when.as_deref().map(|rule| (rule, holds(rule))) {
        Some((rule, Ok(true))) => {
            let detail = if verdict.state == State::Ready { String::new() } else { format!("; {}", verdict.message) };
            return Verdict::failed("FailedWhen", format!("failedWhen is true: {rule}{detail}"));
        }
        Some((_, Err(error))) if error.state == State::Failed => return *error,
        _ => {}
    }
    let Some(rule) = &rules.ready_when else { return verdict };
    let replaces = matches!(rendering.groups[step.group].type_name, "resource" | "existing")
        && ![kinds::CNPG, kinds::STRIMZI].contains(&&*live.kind().group);
    match holds(rule) {
        _ if !replaces && verdict.state != State::Ready => verdict,
        Ok(true) if replaces => Verdict::ready("readyWhen is true"),
        Ok(true) => verdict,
        _ if verdict.state == State::Failed => verdict,
        Ok(false) => Verdict::progressing("ReadyWhen", format!("readyWhen is false: {rule}")),
        Err(other) => *other,
    }
}
