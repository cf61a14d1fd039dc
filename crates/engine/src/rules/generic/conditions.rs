//! What a status says in its conditions.

use std::collections::HashSet;

use serde_json::Value;

use super::words::{self, BUSY, FAILED, Vocabulary, WELL};
use super::{Report, Sign};
use crate::kube::{items, or, text};
use crate::model::{Reason, State, Verdict};
use crate::rules::freshness::{self, Freshness};

/// The conditions that sum an object up, best first. The first that an object has must be true.
const SUMMARIES: &str = "ready available healthy programmed established succeeded successful success complete \
                         completed reconciled accepted admitted applied deployed valid";
/// These must not be false either. `Synced` alone proves nothing: it says that the spec was taken, not that it works.
const REQUIRED: Vocabulary =
    Vocabulary("ready available healthy programmed synced synchronized reconciled accepted admitted applied valid");
/// Conditions that are true when something is wrong, besides [`FAILED`] and [`BUSY`].
const NEGATIVE: Vocabulary =
    Vocabulary("degraded unhealthy unavailable unschedulable paused suspended stopped notready");
/// The last word of a condition that is true when a part of the object is well, such as `IngressReady`.
const PART: Vocabulary = Vocabulary("ready available healthy synced synchronized succeeded success complete scheduled");
/// The parts without which no object is well.
const VITAL: Vocabulary =
    Vocabulary("spec config configuration validate validation sync reconcile reconciliation replicas pods deployment");

/// What the conditions that sum the object up say.
#[derive(Clone, Copy, PartialEq)]
pub enum Summary {
    /// There are some, and they outrank any field that is only guessed at.
    Given,
    Absent,
}

struct Condition<'a> {
    json: &'a Value,
    /// The words of its type, without those that only name the object: `ClusterReady` gives `ready`.
    words: Vec<String>,
    /// Those words as one.
    name: String,
    holds: Option<bool>,
    is_stale: bool,
}

impl<'a> Condition<'a> {
    fn new(json: &'a Value, report: Report, kind: &[String]) -> Self {
        let mut words = words::split(text(json, "/type"));
        let last = words.pop();
        words.retain(|word| !words::is_filler(word, kind) && word != "reconciliation");
        words.extend(last);
        let holds = json["status"].as_bool().or_else(|| text(json, "/status").to_lowercase().parse().ok());
        let is_stale = Freshness::of_condition(json, report.object) == Freshness::Stale;
        Self { json, name: words.concat(), words, holds, is_stale }
    }

    fn sign(&self, state: State, report: Report) -> Sign {
        let type_ = text(self.json, "/type");
        let status =
            self.holds.map_or(or(text(self.json, "/status"), "Unknown"), |holds| if holds { "True" } else { "False" });
        let verdict = match state {
            State::Ready => Verdict::ready(or(text(self.json, "/message"), type_)),
            _ => {
                let reason = if state == State::Failed { Reason::Failed } else { Reason::Progressing };
                let plain = format!("{type_} is {status}");
                Verdict::new(
                    state,
                    or(text(self.json, "/reason"), reason.as_str()),
                    or(text(self.json, "/message"), &plain),
                )
            }
        };
        Sign::new(verdict, format!("{}.conditions: {type_} is {status}", report.path))
    }

    fn reason(&self) -> Vec<String> {
        words::split(text(self.json, "/reason"))
    }

    /// Whether it counts although it may be about a mere part of the object, such as `BackupFailed`. An operator that
    /// says `Ready` has weighed its parts already.
    fn is_heeded(&self, main: Option<&Self>) -> bool {
        main.is_none_or(|it| it.name != "ready") || VITAL.has_any(&words::split(text(self.json, "/type")))
    }

    /// The state that it puts the object in by being true.
    fn harm(&self, main: Option<&Self>) -> Option<State> {
        // A Deployment's `Progressing` stays true once it has finished, and many operators copy that.
        let has_finished = || self.reason().last().is_some_and(|it| WELL.has(it));
        // `ScalingActive` and `ScalingLimited` are steady states.
        let is_steady = self.words.last().is_some_and(|it| WELL.has(it) || it == "limited" || it == "enabled");
        let is_busy = self.words.iter().any(|it| BUSY.has(it) && (it.ends_with("ing") || it == "progress"));
        match () {
            () if self.holds != Some(true) || self.words.first().is_some_and(|it| it == "no" || it == "last") => None,
            () if FAILED.has(&self.name) => Some(State::Failed),
            () if self.name == "progressing" && has_finished() => None,
            () if NEGATIVE.has(&self.name) || is_busy && !is_steady => Some(State::Progressing),
            () if !self.is_heeded(main) => None,
            () => (FAILED.has_any(&self.words) || NEGATIVE.has_any(&self.words)).then_some(State::Progressing),
        }
    }

    /// The state that it puts the object in by not being true.
    fn shortfall(&self, main: Option<&Self>) -> Option<State> {
        let is_part = self.words.last().is_some_and(|it| PART.has(it)) && self.is_heeded(main);
        let is_needed = (REQUIRED.has(&self.name) || is_part) && !self.words.iter().any(|word| word == "not");
        // As in a Deployment, `Progressing` turns false when a rollout is given up, while the old pods stay available.
        let has_given_up = || FAILED.has_any(&self.reason()) || self.reason().iter().any(|it| it == "deadline");
        let is_stuck = self.name == "progressing" && (self.json["status"] == "Unknown" || has_given_up());
        (self.holds != Some(true) && (is_needed || is_stuck && self.is_heeded(main))).then_some(State::Progressing)
    }
}

pub fn signs(report: Report) -> (Vec<Sign>, Summary) {
    let mut written = items(report.fields, "/conditions");
    // Where a type repeats, the list is a log of states, and only its last entry is the present one.
    let mut types = HashSet::new();
    if !written.iter().all(|it| types.insert(text(it, "/type"))) {
        written = &written[written.len() - 1..];
    }
    let kind = words::split(report.object.text("/kind"));
    let all: Vec<_> = written.iter().map(|json| Condition::new(json, report, &kind)).collect();
    // `Ready` itself goes before `ClusterReady`.
    let named = |name: &str| all.iter().filter(|it| it.name == name).min_by_key(|it| text(it.json, "/type").len());
    let main = SUMMARIES.split(' ').find_map(named);
    let summary = if main.is_some() { Summary::Given } else { Summary::Absent };

    let current = || all.iter().filter(|it| !it.is_stale);
    let harms = current().filter_map(|it| Some(it.sign(it.harm(main)?, report)));
    let of_main = main.map(|main| match main.holds {
        _ if main.is_stale => Sign::new(Verdict::unobserved(), freshness::CLAUSE),
        Some(true) => main.sign(State::Ready, report),
        Some(false) if main.name == "succeeded" && FAILED.has_any(&main.reason()) => main.sign(State::Failed, report),
        _ => main.sign(State::Progressing, report),
    });
    let shortfalls = current().filter_map(|it| Some(it.sign(it.shortfall(main)?, report)));
    (harms.chain(of_main).chain(shortfalls).collect(), summary)
}
