//! Which rule decides about an object, and what it says.

use std::fmt;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::clause::{self, Answer};
use super::freshness::{self, Freshness};
use super::generic::{self, Sign};
use super::guard::Edit;
use super::rule::Rule;
use super::set::RuleSet;
use crate::expr::{Budget, Data};
use crate::kube::{Kind, Object, View, scalar_text, size};
use crate::model::{Cause, Kinds, Objection, Reason, State, Verdict, record};

/// Looking up pods by a rule's label opens a watch, which is not worth it during a normal start.
const PODS_GRACE: SignedDuration = SignedDuration::from_secs(5);

/// All that can decide about an object, in order: KindRules, the catalog, then its kind's proof or the generic rule.
#[derive(Clone, Copy)]
pub struct Judge<'a> {
    /// The proofs that are written in code.
    pub kinds: &'a dyn Kinds,
    /// The cluster's KindRules.
    pub installed: &'a RuleSet,
    /// The rules that are compiled in.
    pub catalog: &'a RuleSet,
}

/// Where a verdict comes from.
#[derive(Clone, Copy, Debug)]
pub enum Source<'a> {
    /// A KindRule.
    KindRule(&'a Rule),
    /// An entry of the catalog.
    Catalog(&'a Rule),
    /// Code that knows the kind.
    Proof,
    /// The generic rule.
    Generic,
}

impl<'a> Source<'a> {
    /// Its rule, if it is data.
    pub fn rule(self) -> Option<&'a Rule> {
        if let Self::KindRule(rule) | Self::Catalog(rule) = self { Some(rule) } else { None }
    }
}

impl fmt::Display for Source<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::KindRule(rule) => write!(f, "KindRule {}", rule.name),
            Self::Catalog(rule) => write!(f, "catalog rule {}", rule.name),
            Self::Proof => f.write_str("the built-in proof"),
            Self::Generic => f.write_str("the generic rule"),
        }
    }
}

/// A verdict, with what gave it.
#[derive(Debug)]
pub struct Judgement<'a> {
    /// The verdict.
    pub verdict: Verdict,
    /// The rule.
    pub source: Source<'a>,
    /// The part of the rule; empty for a proof.
    pub clause: String,
}

impl<'a> Judge<'a> {
    /// The rules that apply to a kind, most specific first. The last one decides, unless none does.
    pub fn rules_for(&self, kind: &Kind) -> Vec<Source<'a>> {
        let mut rules: Vec<_> = self.installed.applying_to(kind).into_iter().map(Source::KindRule).collect();
        if !rules.iter().filter_map(|it| it.rule()).any(Rule::decides) {
            rules.extend(self.catalog.applying_to(kind).into_iter().map(Source::Catalog));
        }
        rules
    }

    /// What says when a kind is Ready. A rule for a kind with a strict proof adds to that.
    pub fn decider(&self, kind: &Kind) -> Source<'a> {
        let rule = self.rules_for(kind).pop().filter(|it| it.rule().is_some_and(Rule::decides));
        rule.unwrap_or(if self.kinds.traits(kind).generic { Source::Generic } else { Source::Proof })
    }

    /// Judges an object as a `resource` or `existing` component has it.
    pub fn judge(&self, object: &Arc<Object>, view: &dyn View, budget: &mut Budget) -> Judgement<'a> {
        self.judge_for(object, self.kinds.traits(&object.kind()).strict_readiness, view, budget)
    }

    /// With `keeps_proof`, a rule can only add to what the kind's own proof asks.
    pub(crate) fn judge_for(
        &self,
        object: &Arc<Object>,
        keeps_proof: bool,
        view: &dyn View,
        budget: &mut Budget,
    ) -> Judgement<'a> {
        let kind = object.kind();
        let rules = if object.is_terminating() { Vec::new() } else { self.rules_for(&kind) };
        let built_in = || match self.kinds.traits(&kind).generic && !object.is_terminating() {
            true => {
                let Sign { verdict, clause } = generic::judge(object, view);
                Judgement { verdict, source: Source::Generic, clause }
            }
            false => {
                Judgement { verdict: self.kinds.judge(object, view), source: Source::Proof, clause: String::new() }
            }
        };
        if rules.is_empty() {
            return built_in();
        }
        let (subject, proof) = (Subject::new(object, &rules, budget), keeps_proof.then(built_in));
        match (subject.judge(budget), proof) {
            (Some(ruled), Some(proof)) => both(ruled, proof),
            (Some(ruled), None) => ruled,
            (None, proof) => subject.dressed(proof.unwrap_or_else(built_in), budget),
        }
    }

    /// Whether a rule may refuse an edit of a kind.
    pub fn guards(&self, kind: &Kind) -> bool {
        self.rules_for(kind).iter().filter_map(|it| it.rule()).any(|rule| !rule.compiled().guards.is_empty())
    }

    /// Refuses an update that a rule's `growOnly` or `immutable` forbids.
    pub fn check_update(&self, desired: &Value, live: &Object) -> Result<(), Objection> {
        let (rules, mut applied) = (self.rules_for(&live.kind()), None);
        for (source, rule) in rules.iter().filter_map(|it| Some((it, it.rule()?))) {
            for (_, guard) in &rule.compiled().guards {
                let applied = applied.get_or_insert_with(|| record::last_applied(live).unwrap_or_default());
                guard.check(Edit { desired, live: &live.json, applied }, &source.to_string())?;
            }
        }
        Ok(())
    }

    /// The root cause for an object that is not Ready, which may lie in the pods that a rule names.
    pub fn root_cause(
        &self,
        object: &Arc<Object>,
        view: &dyn View,
        now: Timestamp,
        budget: &mut Budget,
    ) -> Option<Cause> {
        let among_pods = |budget| {
            let selector =
                self.rules_for(&object.kind()).into_iter().find_map(|it| it.rule()?.compiled().pods.as_ref())?;
            object.time("/metadata/creationTimestamp").filter(|it| now.duration_since(*it) >= PODS_GRACE)?;
            let pods = selector.select(object, &Data::Object(object.clone()), view, budget)?;
            self.kinds.cause_among(pods, view, now)
        };
        let cause = self.kinds.root_cause(object, view, now);
        // An operator that has made pods is running, even if it writes no status until they are ready.
        let is_a_guess = cause.as_ref().is_none_or(|it| it.reason == Reason::OperatorNotWatching);
        if is_a_guess && !object.is_terminating() { among_pods(budget).or(cause) } else { cause }
    }
}

/// The judgement of a rule that adds to a proof.
fn both<'a>(ruled: Judgement<'a>, mut proof: Judgement<'a>) -> Judgement<'a> {
    match (ruled.verdict.state, proof.verdict.state) {
        (State::Ready, State::Ready) => {
            proof.verdict.settle = proof.verdict.settle.max(ruled.verdict.settle);
            Judgement { verdict: proof.verdict, ..ruled }
        }
        (State::Failed, State::Progressing) | (_, State::Ready) => {
            Judgement { verdict: Verdict { remedy: proof.verdict.remedy, ..ruled.verdict }, ..ruled }
        }
        _ => proof,
    }
}

/// An object, with the rules that apply to it.
struct Subject<'a, 'r> {
    object: &'r Object,
    rules: &'r [Source<'a>],
    freshness: Freshness,
    /// The value of `self`.
    this: Data,
}

impl<'a, 'r> Subject<'a, 'r> {
    /// A rule does not see the conditions that are about an earlier spec.
    fn new(object: &'r Arc<Object>, rules: &'r [Source<'a>], budget: &mut Budget) -> Self {
        let is_stale = |condition: &Value| Freshness::of_condition(condition, object) == Freshness::Stale;
        let mut seen = object.clone();
        if object.items("/status/conditions").iter().any(is_stale) && budget.borrow(size::of(&object.json).bytes) {
            let conditions = Arc::make_mut(&mut seen).json.pointer_mut("/status/conditions");
            conditions.and_then(Value::as_array_mut).into_iter().for_each(|all| all.retain(|it| !is_stale(it)));
        }
        Self { object, rules, freshness: Freshness::of(object), this: Data::Object(seen) }
    }

    fn each(&self) -> impl Iterator<Item = (Source<'a>, &'a Rule)> {
        self.rules.iter().filter_map(|source| Some((*source, source.rule()?)))
    }

    /// `None` if the rules leave the verdict to a proof or to the generic rule.
    fn judge(&self, budget: &mut Budget) -> Option<Judgement<'a>> {
        if let Some((source, problem)) = self.each().find_map(|(source, rule)| Some((source, rule.problems().first()?)))
        {
            return Some(broken(source, problem.to_string()));
        }
        let is_stale = self.freshness == Freshness::Stale;
        for (source, rule) in self.each().filter(|_| !is_stale) {
            match rule.compiled().failed_when.as_ref().map(|it| it.answer(&self.this, budget)) {
                Some(Ok(Answer::Decided(part))) => {
                    return Some(self.unready(
                        source,
                        Reason::FailedWhen,
                        format!("failedWhen is true: {part}"),
                        budget,
                    ));
                }
                Some(Err(error)) => return Some(broken(source, format!("spec.failedWhen: {error}"))),
                _ => {}
            }
        }
        let (source, rule) = self.each().last().filter(|(_, rule)| rule.decides())?;
        let of = |verdict, clause: &str| Judgement { verdict, source, clause: clause.into() };
        let Some(ready_when) = &rule.compiled().ready_when else {
            return Some(self.dressed(of(Verdict::ready("Exists"), "statusless is true"), budget));
        };
        if is_stale {
            return Some(of(Verdict::unobserved(), freshness::CLAUSE));
        }
        Some(match ready_when.answer(&self.this, budget) {
            Err(error) => broken(source, format!("spec.readyWhen: {error}")),
            Ok(Answer::Missing(why)) if !self.object.has_status() => {
                of(Verdict::no_status(), &format!("readyWhen: {why}"))
            }
            Ok(Answer::Missing(why)) => self.unready(source, Reason::ReadyWhen, format!("readyWhen: {why}"), budget),
            Ok(Answer::Decided(part)) => {
                self.unready(source, Reason::ReadyWhen, format!("readyWhen is false: {part}"), budget)
            }
            Ok(Answer::Undecided) => {
                let agreeing = generic::read(self.object).map(|it| it.verdict).filter(|it| it.reason == Reason::Ready);
                let message = self.message(budget).or(agreeing.map(|it| it.message));
                let verdict = Verdict::ready(message.unwrap_or_else(|| "readyWhen is true".into()));
                of(self.settled(self.freshness.qualify(verdict, self.object)), "readyWhen is true")
            }
        })
    }

    /// The operator's own words say more than a clause: those that the rule names, or else that the generic rule finds.
    fn unready(&self, source: Source<'a>, reason: Reason, clause: String, budget: &mut Budget) -> Judgement<'a> {
        let own = Verdict::of(reason, format!("{clause} ({source})"));
        let quoted = || generic::read(self.object).map(|it| it.verdict).filter(|it| it.state != State::Ready);
        let verdict = match (self.message(budget), source) {
            (Some(message), Source::Catalog(_)) => Verdict { message, ..own },
            (Some(message), _) => Verdict { message: format!("{message}; {}", own.message), ..own },
            (None, Source::Catalog(_)) => quoted().map_or(own.clone(), |it| Verdict { state: own.state, ..it }),
            (None, _) => own,
        };
        Judgement { verdict, source, clause }
    }

    /// A message is a courtesy, so one that cannot be worked out is left out.
    fn message(&self, budget: &mut Budget) -> Option<String> {
        let template = self.each().find_map(|(_, rule)| rule.compiled().message.as_ref())?;
        scalar_text(&clause::evaluate(template, &self.this, budget).ok()?).filter(|it| !it.trim().is_empty())
    }

    fn settled(&self, verdict: Verdict) -> Verdict {
        let settle = self.each().find_map(|(_, rule)| rule.compiled().settle);
        Verdict { settle: settle.or(verdict.settle), ..verdict }
    }

    /// Gives the rules' `message` and `settle` to a verdict that no `readyWhen` gave. Neither weakens a proof.
    fn dressed(&self, mut judgement: Judgement<'a>, budget: &mut Budget) -> Judgement<'a> {
        let (before, is_proof) = (judgement.verdict.settle, matches!(judgement.source, Source::Proof));
        judgement.verdict = self.settled(judgement.verdict);
        judgement.verdict.settle = judgement.verdict.settle.max(before.filter(|_| is_proof));
        if let Some(message) = self.message(budget) {
            judgement.verdict.message = format!("{message}; {}", judgement.verdict.message);
        }
        judgement
    }
}

fn broken(source: Source, clause: String) -> Judgement {
    Judgement { verdict: Verdict::of(Reason::KindRuleInvalid, format!("{source} is broken: {clause}")), source, clause }
}
