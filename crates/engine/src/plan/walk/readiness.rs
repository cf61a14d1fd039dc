//! From an object's verdict to its step's outcome.

use std::sync::Arc;

use jiff::SignedDuration;
use platform_api::{Phase, Unverified, names};
use serde_json::{Value, json};

use crate::compile::Node;
use crate::expr::Data;
use crate::kube::Object;
use crate::kube::time::later;
use crate::model::{Note, Problem, Reason, Remedy, Severity, State, Step, Verdict, Write};
use crate::plan::memory::Settling;
use crate::plan::outcome::{Entry, Outcome};
use crate::plan::pass::Pass;
use crate::plan::safety::{self, Ground};
use crate::render::Rendering;
use crate::render::scope::Locals;
use crate::rules::{Judgement, Source};

/// How many times an operator is nudged about one change. The last nudge comes after its own two-minute resync.
const NUDGES: u32 = 6;

/// Judges an object that has its current spec.
pub fn judge(pass: &mut Pass, rendering: &Rendering, step: &Step, live: &Arc<Object>, entry: &mut Entry) -> Outcome {
    let kind = live.kind();
    let handler = pass.kinds.handler(&kind);
    let spec_has_been_ready = entry.status.applied.as_ref().map(|applied| applied.ready);
    let has_been_ready = spec_has_been_ready.unwrap_or(matches!(entry.status.phase, Phase::Ready | Phase::Degraded));
    let mut verdict = by_rules(pass, rendering, step, live, has_been_ready);
    if let Some(remedy) = verdict.remedy.take().filter(|_| step.desired().is_some() && !pass.platform.spec.suspend) {
        apply_remedy(pass, step, live, remedy);
    }
    if step.desired().is_some() && !pass.platform.spec.suspend {
        prompt(pass, step, live, verdict.state);
    }
    entry.applied = true;
    entry.needs_dependents = pass.kinds.needs_dependents(live, &verdict);
    entry.backups = handler.backup_health(live, pass.view);
    let status = &mut entry.status;
    let is_by_proof = matches!(pass.judge.decider(&kind), Source::Proof) && verdict.reason != Reason::KindRuleInvalid;
    if spec_has_been_ready == Some(true) && verdict.state == State::Progressing && is_by_proof {
        verdict = step.desired().and_then(|desired| handler.still_serves(&desired.manifest, live)).unwrap_or(verdict);
    }
    if verdict.reason == Reason::Forbidden {
        // No watch reports that a right has been granted.
        pass.poll(None);
    }
    if step.main {
        verdict = with_user_rules(pass, verdict, rendering, step, live);
    }
    if verdict.reason == Reason::Unverified && pass.platform.spec.unverified == Some(Unverified::Wait) {
        let message = format!("waiting for a KindRule for {kind}: {}", verdict.message);
        verdict = Verdict::progressing(Reason::Unverified, message);
    }
    if status.phase == Phase::Ready && spec_has_been_ready != Some(false) {
        verdict.settle = None;
    }
    let verdict = once_settled(pass, verdict, live);

    let mut outcome = match verdict.state {
        State::Unknown => return Outcome { message: verdict.message, ..pass.cannot_read(&kind) },
        State::Ready => {
            status.applied.iter_mut().for_each(|applied| (applied.ready, applied.unused) = (true, false));
            return verdict.into();
        }
        State::Progressing if has_been_ready => Outcome::from(verdict).in_phase(Phase::Degraded),
        State::Progressing | State::Failed => verdict.into(),
    };
    if outcome.reason == Reason::Unverified || outcome.reason == Reason::KindRuleInvalid {
        outcome.severity = Severity::Blocked;
        return outcome;
    }
    let mut outcome = pass.with_root_cause(outcome, live);
    if entry.needs_dependents && outcome.severity == Severity::Working {
        outcome.severity = Severity::Idle;
    }
    outcome
}

/// Whether `readyWhen` or a rule takes the place of the kind's own proof. A component type relies on that proof.
fn is_proof_replaced(pass: &Pass, rendering: &Rendering, step: &Step, live: &Object) -> bool {
    matches!(rendering.groups[step.group].type_name, "resource" | "existing")
        && !pass.kinds.traits(&live.kind()).strict_readiness
}

/// The verdict of a KindRule, the catalog, the kind's proof or the generic rule.
fn by_rules(pass: &mut Pass, rendering: &Rendering, step: &Step, live: &Arc<Object>, has_been_ready: bool) -> Verdict {
    let (component, replaces) = (rendering.component_of(step), is_proof_replaced(pass, rendering, step, live));
    let Judgement { mut verdict, source, .. } = pass.judge.judge_for(live, !replaces, pass.view, pass.budget);
    if source.rule().is_some() {
        let message = || format!("with {source}, this Platform's expressions cost too much; simplify the rule");
        _ = pass.budget.check_with(|| Problem::new(Reason::InvalidExpression, component.path.clone(), message()));
    }
    // A failure that nobody asked us to look for must not stall a Platform that has been running, nor overrule its
    // `readyWhen`. `Stalled` is the operator's own request for help.
    let is_unasked = matches!(source, Source::Generic | Source::Catalog(_)) && !live.is("Stalled");
    if verdict.state == State::Failed && is_unasked && (has_been_ready || component.ready_when.is_some()) {
        verdict.state = State::Progressing;
    }
    verdict
}

/// Holds back a Ready verdict until it has lasted: some operators say Ready for a moment in the middle of a change.
fn once_settled(pass: &mut Pass, verdict: Verdict, live: &Object) -> Verdict {
    let Some(settle) = verdict.settle.filter(|_| verdict.state == State::Ready) else {
        if verdict.state != State::Unknown {
            pass.memory.update(&live.key(), |it| it.settling = None);
        }
        return verdict;
    };
    let (settling, generation) = (&mut pass.memory.entry(&live.key()).settling, live.generation());
    settling.take_if(|it| it.generation != generation);
    let until = later(settling.get_or_insert(Settling { generation, since: pass.now }).since, settle);
    if until <= pass.now {
        return verdict;
    }
    pass.requeue_at(until);
    Verdict::of(Reason::Settling, "looks finished; checking that it stays so")
}

/// Sends what the object's handler asks for to make its operator act, such as on a retry.
fn prompt(pass: &mut Pass, step: &Step, live: &Object, state: State) {
    let key = live.key();
    let is_due = pass.retrying && state != State::Ready || pass.memory.get(&key).is_some_and(|it| it.owes_retry);
    match pass.kinds.handler(&key.kind).prompt(
        live,
        pass.retry_token.as_deref().filter(|_| is_due),
        pass.view,
        pass.now,
    ) {
        Some(patch) => {
            // Status takes the retry for handled after this pass, whether or not the patch lands.
            pass.memory.entry(&key).owes_retry = is_due;
            pass.request(Write::patch(&step.name, live, patch));
        }
        None => pass.memory.update(&key, |it| it.owes_retry = false),
    }
}

fn apply_remedy(pass: &mut Pass, step: &Step, live: &Object, remedy: Remedy) {
    let write = match remedy {
        Remedy::Nudge { token } => next_nudge(pass, live, &token)
            .map(|nudge| Write::patch(&step.name, live, json!({"metadata": {"annotations": {names::NUDGE: nudge}}}))),
        Remedy::DeletePod { name, uid, why } => {
            let pods = pass.kinds.handler(&live.kind()).pods(live, pass.view).unwrap_or_default();
            let note = Note::warning(Reason::ReplicaDeleted, format!("{}: deleted pod {name}: {why}", step.name));
            let pod = pods.iter().find(|pod| pod.uid() == uid);
            pod.and_then(|pod| safety::deletion(pass, &step.name, pod, Ground::Stuck).ok()).map(|it| it.noting(note))
        }
    };
    write.into_iter().for_each(|write| drop(pass.request(write)));
}

/// The annotation `<token> <count> <time>`, if a nudge is due. A nudge that goes unheeded is repeated with backoff.
fn next_nudge(pass: &mut Pass, live: &Object, token: &str) -> Option<String> {
    let last = live.annotation(names::NUDGE).and_then(|it| it.strip_prefix(token)?.trim_start().split_once(' '));
    let last = last.and_then(|(count, time)| count.parse::<u32>().ok().zip(time.parse().ok()));
    if let Some((count, time)) = last {
        let due = (count < NUDGES).then(|| later(time, SignedDuration::from_secs(2 << count)))?;
        if due > pass.now {
            pass.requeue_at(due);
            return None;
        }
    }
    Some(format!("{token} {} {:.0}", last.map_or(1, |(count, _)| count + 1), pass.now))
}

/// Applies `failedWhen` and `readyWhen`.
fn with_user_rules(
    pass: &mut Pass,
    verdict: Verdict,
    rendering: &Rendering,
    step: &Step,
    live: &Arc<Object>,
) -> Verdict {
    let rules = rendering.component_of(step);
    if rules.ready_when.is_none() && rules.failed_when.is_none() || live.is_terminating() {
        return verdict;
    }
    // A rule that read the status of an earlier spec would call the new one Ready before it has begun.
    let reported = [
        live.at("/status/observedGeneration"),
        live.condition("Ready").map_or(&Value::Null, |it| &it["observedGeneration"]),
    ];
    if reported.iter().filter_map(|it| it.as_i64()).any(|seen| seen < live.generation()) {
        let stale = || Verdict::of(Reason::NotObserved, "its status describes an earlier spec");
        return if verdict.state == State::Progressing { verdict } else { stale() };
    }
    let replaces = is_proof_replaced(pass, rendering, step, live);
    let (this, each) = (Data::Object(live.clone()), step.rules.each.clone().map(Data::Json));
    let mut holds = |rule: &Node, field: &str| -> Result<bool, Box<Verdict>> {
        let result =
            rendering.scope_of(step).evaluate(rule, Locals { each: each.as_ref(), this: Some(&this) }, pass.budget);
        pass.budget
            .check(|| rules.path.key(field))
            .map_err(|it| Verdict::of(Reason::InvalidExpression, it.to_string()))?;
        match (result.problems.first(), result.unknown.into_iter().next(), result.value) {
            (Some(problem), ..) => Err(Verdict::of(Reason::InvalidExpression, problem.to_string()).into()),
            (_, Some((path, why)), _) => Err(Verdict::of(Reason::ReadyWhen, format!("{path}: {why}")).into()),
            (.., Value::Bool(holds)) => Ok(holds),
            _ => Err(Verdict::of(Reason::InvalidExpression, "readyWhen and failedWhen must give true or false").into()),
        }
    };
    match rules.failed_when.as_ref().map(|rule| (rule, holds(rule, "failedWhen"))) {
        Some((rule, Ok(true))) => {
            let detail = if verdict.state == State::Ready { String::new() } else { format!("; {}", verdict.message) };
            return Verdict::of(Reason::FailedWhen, format!("failedWhen is true: {rule}{detail}"));
        }
        Some((_, Err(error))) if error.state == State::Failed => return *error,
        _ => {}
    }
    let Some(rule) = &rules.ready_when else { return verdict };
    match holds(rule, "readyWhen") {
        _ if !replaces && verdict.state != State::Ready => verdict,
        Ok(true) if replaces => Verdict::ready("readyWhen is true"),
        Ok(true) => verdict,
        _ if verdict.state == State::Failed => verdict,
        Ok(false) => Verdict::of(Reason::ReadyWhen, format!("readyWhen is false: {rule}")),
        Err(other) => *other,
    }
}
