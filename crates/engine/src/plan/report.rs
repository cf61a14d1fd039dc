//! From outcomes to status, by kstatus' conventions.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::Timestamp;
use platform_api::{Any, Condition, ConditionStatus, Phase, PlatformStatus, StepStatus};

use super::memory::Remembered;
use super::outcome::{Cause, Entry, Outcome};
use super::pass::Pass;
use super::teardown::DELETING;
use super::{Note, Plan, hibernate, inventory};
use crate::problem::Problem;
use crate::readiness::{State, Verdict};
use crate::render::Rendering;
use crate::time::whole_seconds;

const REASON_LIMIT: usize = 64;
const MESSAGE_LIMIT: usize = 1024;
/// Shared among the steps' messages, so that 500 failing steps still fit in etcd.
const ALL_MESSAGES_LIMIT: usize = 128 * 1024;

/// A message on one line, with no control characters, of at most `limit` bytes.
pub fn clean(message: &str, limit: usize) -> String {
    if message.len() <= limit && message.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return message.into();
    }
    let mut text: String = message.chars().take(limit + 1).map(|c| if c.is_control() { ' ' } else { c }).collect();
    if text.len() > limit {
        text.truncate(text.floor_char_boundary(limit.saturating_sub(3)));
        text += "...";
    }
    text
}

/// A condition that keeps the transition time of `before` if its status is the same. Reasons and messages may be
/// another operator's text, so both are cleaned.
pub fn condition(
    before: Option<&Condition>,
    (type_, status): (&str, ConditionStatus),
    (reason, message): (&str, &str),
    generation: i64,
    now: Timestamp,
) -> Condition {
    let letters = reason.chars().filter(char::is_ascii_alphanumeric).skip_while(char::is_ascii_digit);
    let mut word = String::with_capacity(reason.len().min(REASON_LIMIT));
    word.extend(letters.take(REASON_LIMIT));
    Condition {
        type_: type_.into(),
        status,
        reason: if word.is_empty() { "Unknown".into() } else { word },
        message: clean(message, MESSAGE_LIMIT),
        last_transition_time: before
            .filter(|it| it.status == status)
            .map_or(whole_seconds(now), |it| it.last_transition_time),
        observed_generation: generation,
    }
}

/// The outcome that best explains why some entries are not all done, with its step's name in front.
fn headline<'a>(entries: impl Iterator<Item = &'a Entry> + Clone) -> Option<Outcome> {
    let open = entries.filter(|entry| !matches!(entry.outcome.phase, Phase::Ready | Phase::Skipped | Phase::Retained));
    let best = open.clone().map(|entry| entry.outcome.cause).max()?;
    let entry = open.into_iter().find(|entry| entry.outcome.cause == best)?;
    let Outcome { phase, cause, reason, message } = &entry.outcome;
    let reason = match (cause, phase) {
        (Cause::Work, Phase::Degraded) => "Degraded",
        (Cause::Work, Phase::Deleting) => DELETING,
        (Cause::Work, _) | (Cause::Elsewhere, Phase::Progressing | Phase::Degraded) => "Progressing",
        _ => reason,
    };
    Some(Outcome::new(*phase, *cause, reason, format!("{}: {message}", entry.status.name)))
}

fn health(verdict: &Verdict) -> ConditionStatus {
    match verdict.state {
        State::Ready => ConditionStatus::True,
        State::Failed => ConditionStatus::False,
        State::Progressing | State::Unknown => ConditionStatus::Unknown,
    }
}

fn message_limit(steps: usize) -> usize {
    (ALL_MESSAGES_LIMIT / steps.max(1)).min(MESSAGE_LIMIT)
}

impl Pass<'_> {
    fn generation(&self) -> i64 {
        self.platform.metadata.generation.unwrap_or(0)
    }

    fn before(&self) -> &[Condition] {
        self.platform.status.as_ref().map_or(&[], |status| &status.conditions)
    }

    fn condition(
        &self,
        before: &[Condition],
        type_: &str,
        status: impl Into<ConditionStatus>,
        why: (&str, &str),
    ) -> Condition {
        condition(before.iter().find(|it| it.type_ == type_), (type_, status.into()), why, self.generation(), self.now)
    }

    pub fn finish_step(&self, Entry { mut status, outcome, backups, .. }: Entry, limit: usize) -> StepStatus {
        let message = clean(&outcome.message, limit.min(MESSAGE_LIMIT));
        let ready =
            self.condition(&status.conditions, "Ready", outcome.phase == Phase::Ready, (&outcome.reason, &message));
        let backups = backups
            .map(|it| self.condition(&status.conditions, "BackupHealthy", health(&it), (&it.reason, &it.message)));
        status.conditions = [ready].into_iter().chain(backups).collect();
        status.phase = outcome.phase;
        status
    }

    fn finish_steps(&self, entries: Vec<Entry>) -> Vec<StepStatus> {
        let limit = message_limit(entries.len());
        entries.into_iter().map(|entry| self.finish_step(entry, limit)).collect()
    }

    /// A status with the three conditions of kstatus, and otherwise as it was.
    fn summary(&self, steps: Vec<StepStatus>, outcome: &Outcome) -> PlatformStatus {
        let (ready, stalled) = (outcome.phase == Phase::Ready, outcome.cause == Cause::Stall);
        let why = (outcome.reason.as_str(), outcome.message.as_str());
        let conditions =
            [("Ready", ready), ("Reconciling", !ready && !stalled), ("Stalled", stalled)].map(|(type_, holds)| {
                self.condition(self.before(), type_, holds, if holds || type_ == "Ready" { why } else { (why.0, "") })
            });
        let before = self.platform.status.as_ref();
        PlatformStatus {
            observed_generation: self.generation(),
            progress: before.map(|it| it.progress.clone()).unwrap_or_default(),
            conditions: conditions.into(),
            steps,
            outputs: before.map(|it| it.outputs.clone()).unwrap_or_default(),
            revision: before.and_then(|it| it.revision.clone()),
            target_revision: before.and_then(|it| it.target_revision.clone()),
            last_handled_retry: self.retry_token().map(Into::into),
        }
    }

    fn into_plan(mut self, status: PlatformStatus, release: bool) -> Plan {
        if !status.steps.is_empty() {
            inventory::update_ledger(&mut self.ledger, &status, self.platform);
        }
        if !self.memory.objects.is_empty() {
            let listed: HashSet<&str> =
                status.steps.iter().filter_map(|step| Some(step.object.as_ref()?.name.as_str())).collect();
            // A failure may concern a pod or claim below a step.
            let matters =
                |name: &str, it: &Remembered| listed.contains(name) || it.failed.is_some() && !status.is("Ready");
            self.memory.objects.retain(|key, it| *it != Remembered::default() && matters(&key.name, it));
            self.memory.objects.shrink_to_fit();
        }
        Plan { status, ledger: self.ledger, writes: self.writes, notes: self.notes, release, wake_at: self.wake_at }
    }

    /// Reports an outcome of the whole Platform, and leaves the steps as they are.
    pub fn report_hold(self, steps: Vec<StepStatus>, outcome: Outcome) -> Plan {
        let mut status = self.summary(steps, &outcome);
        // What was true of a component may no longer be, and nothing has looked.
        let others = self.before().iter().filter(|it| it.type_.ends_with("/Ready"));
        let unknown = others.map(|it| {
            self.condition(std::slice::from_ref(it), &it.type_, ConditionStatus::Unknown, (&outcome.reason, ""))
        });
        let lasting = self.before().iter().filter(|it| it.type_ == DELETING);
        status.conditions.extend(
            unknown.chain(lasting.map(|it| Condition { observed_generation: self.generation(), ..it.clone() })),
        );
        self.into_plan(status, false)
    }

    pub fn report_unobserved(mut self) -> Plan {
        let kinds: Vec<_> = self.ledger.places("").map(|(kind, _)| kind).collect();
        let troubled = kinds.into_iter().find(|kind| self.view.trouble(kind).is_some());
        let outcome = self.unobserved(&troubled.unwrap_or(crate::kinds::NAMESPACE));
        let steps = self.platform.status.as_ref().map(|status| status.steps.clone()).unwrap_or_default();
        self.report_hold(steps, outcome)
    }

    pub fn report_problems(self, steps: Vec<StepStatus>, problems: &[Problem]) -> Plan {
        // A Blueprint may be applied a moment after its Platform, and tools give up at once on Stalled.
        if let [problem] = problems
            && problem.reason == crate::fleet::blueprint::AWAITING_BLUEPRINT
        {
            return self.report_hold(steps, Outcome::pending(problem.reason, &problem.message));
        }
        let shown: Vec<String> = problems.iter().take(3).map(Problem::to_string).collect();
        let more = if problems.len() > shown.len() {
            format!(" | and {} more", problems.len() - shown.len())
        } else {
            String::new()
        };
        let reason = problems.first().map_or("InvalidSpec", |problem| problem.reason);
        self.report_hold(steps, Outcome::failed(reason, shown.join(" | ") + &more))
    }

    pub fn report_release(self, steps: Vec<StepStatus>) -> Plan {
        let status = self.summary(steps, &Outcome::new(Phase::Deleting, Cause::Work, DELETING, "letting go"));
        self.into_plan(status, true)
    }

    pub fn report_teardown(mut self, entries: Vec<Entry>) -> Plan {
        let Some(outcome) = headline(entries.iter().rev()) else {
            let kept: Vec<String> = entries
                .iter()
                .filter_map(|it| it.status.object.as_ref())
                .map(|it| format!("{} {}", it.kind, it.name))
                .collect();
            if !kept.is_empty() {
                self.notes.push(Note::normal("Retained", format!("left in place: {}", kept.join(", "))));
            }
            let steps = self.finish_steps(entries);
            return self.report_release(steps);
        };
        let mut status = self.summary(self.finish_steps(entries), &outcome);
        status.progress.clear();
        status.conditions.push(self.condition(self.before(), DELETING, true, (DELETING, "")));
        self.into_plan(status, false)
    }

    /// `blockers` says for each group whether it fails to pass.
    pub fn report_walk(mut self, rendering: &Rendering, entries: Vec<Entry>, blockers: &[Option<usize>]) -> Plan {
        let spec = &self.platform.spec;
        let current = entries[..rendering.steps.len()].iter().filter(|entry| entry.outcome.phase != Phase::Skipped);
        let (ready, total) =
            (current.clone().filter(|entry| entry.outcome.phase == Phase::Ready).count(), current.count());
        let outcome = if spec.hibernate {
            // What rests on a stopped app or database cannot be Ready, and is not expected to be.
            let sleepers = rendering.steps.iter().zip(&entries).filter(|(step, entry)| {
                step.desired().is_some_and(|it| hibernate::affects(&it.target.key.kind))
                    && entry.outcome.reason != hibernate::REASON
            });
            headline(sleepers.map(|(_, entry)| entry)).unwrap_or_else(|| match headline(entries.iter()) {
                Some(rest) => {
                    Outcome::held(hibernate::REASON, format!("apps and databases are stopped; {}", rest.message))
                }
                None => Outcome::ready(hibernate::REASON, "apps and databases are stopped"),
            })
        } else {
            let suspended = if spec.suspend { "; suspended" } else { "" };
            let steps = if total == 1 { "1 step is".into() } else { format!("{total} steps are") };
            headline(entries.iter()).unwrap_or_else(|| Outcome::ready("Ready", format!("{steps} ready{suspended}")))
        };

        let mut conditions = Vec::new();
        let backups = entries.iter().filter_map(|entry| Some((&entry.status.name, entry.backups.as_ref()?)));
        if let Some((step, worst)) = backups.max_by_key(|(_, it)| (it.state == State::Failed, it.state != State::Ready))
        {
            let why = (worst.reason.as_str(), &*format!("{step}: {}", worst.message));
            let backups = self.condition(self.before(), "BackupHealthy", health(worst), why);
            let known = self.before().iter().any(|it| it.type_ == backups.type_ && it.reason == backups.reason);
            if worst.state == State::Failed && !known {
                self.notes.push(Note::warning(&backups.reason, backups.message.clone()));
            }
            conditions.push(backups);
        }
        let before: HashMap<&str, &Condition> = self.before().iter().map(|it| (it.type_.as_str(), it)).collect();
        for group in &rendering.groups {
            let own = &entries[group.steps.clone()];
            let reason = match own {
                _ if own.iter().all(|entry| entry.outcome.phase == Phase::Skipped) => "Skipped",
                _ if own.iter().any(|entry| entry.outcome.reason == hibernate::REASON) => hibernate::REASON,
                _ => "Ready",
            };
            let outcome = headline(own.iter()).unwrap_or_else(|| Outcome::ready(reason, ""));
            let (type_, message) =
                (format!("{}/Ready", group.name), clean(&outcome.message, message_limit(entries.len())));
            let holds = (type_.as_str(), (outcome.phase == Phase::Ready).into());
            conditions.push(condition(
                before.get(&*type_).copied(),
                holds,
                (&outcome.reason, &message),
                self.generation(),
                self.now,
            ));
        }

        let mut status = self.summary(self.finish_steps(entries), &outcome);
        status.conditions.extend(conditions);
        status.progress = format!("{ready}/{total}");
        status.outputs = outputs(rendering, blockers, &status.outputs);
        if outcome.phase == Phase::Ready && !spec.hibernate {
            status.revision.clone_from(&status.target_revision);
        }
        self.into_plan(status, false)
    }
}

/// An output keeps its last value while what it reads is changing.
fn outputs(rendering: &Rendering, blockers: &[Option<usize>], before: &BTreeMap<String, Any>) -> BTreeMap<String, Any> {
    let values = rendering.outputs.iter().filter_map(|output| {
        let fresh = output.value.clone().filter(|_| output.reads.iter().all(|group| blockers[*group].is_none()));
        let value = fresh.map(Any).or_else(|| before.get(&output.name).cloned())?;
        (!value.0.is_null()).then(|| (output.name.clone(), value))
    });
    values.collect()
}
