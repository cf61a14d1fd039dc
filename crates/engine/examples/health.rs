//! Scores the readiness rules on a corpus of labelled objects, and fails if a figure is past its limit.
//!
//! Each line of the corpus is `{label, case, object}`. docs/readiness.md has the method.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use platform_engine::BUILT_IN;
use platform_engine::kube::{FixedView, Kind, Object};
use platform_engine::model::{Reason, State, Verdict};
use platform_engine::operators::by_conventions;
use platform_engine::rules::{Judge, RuleSet, Source};
use serde::Deserialize;
use serde_json::Value;

/// Scores the readiness rules on a corpus of labelled objects.
#[derive(Parser)]
struct Options {
    /// The corpus, with one JSON object on each line
    corpus: PathBuf,
    /// Also list each case whose verdict differs from its label
    #[arg(long)]
    cases: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
enum Label {
    Healthy,
    Progressing,
    Degraded,
    /// Stopped on purpose, which says nothing of whether it should count as Ready. These are not scored.
    Suspended,
}

#[derive(Deserialize)]
struct Line {
    label: Label,
    case: String,
    object: Value,
}

struct Case {
    label: Label,
    name: String,
    object: Arc<Object>,
}

impl Case {
    fn is_misjudged(&self, verdict: &Verdict) -> bool {
        verdict.reason != Reason::Unverified && (verdict.state == State::Ready) != (self.label == Label::Healthy)
    }
}

#[derive(Default)]
struct Share {
    count: usize,
    of: usize,
}

impl Share {
    fn add(&mut self, holds: bool) {
        (self.count, self.of) = (self.count + usize::from(holds), self.of + 1);
    }

    fn percent(&self) -> f64 {
        100.0 * self.count as f64 / self.of.max(1) as f64
    }
}

#[derive(Default)]
struct Score {
    false_ready: Share,
    never_ready: Share,
    unverified: Share,
}

impl Score {
    fn of<'a>(cases: impl IntoIterator<Item = &'a Case>, judge: impl Fn(&Case) -> Verdict) -> Self {
        let mut score = Self::default();
        for case in cases {
            let verdict = judge(case);
            let errors = if case.label == Label::Healthy { &mut score.never_ready } else { &mut score.false_ready };
            errors.add(case.is_misjudged(&verdict));
            score.unverified.add(verdict.reason == Reason::Unverified);
        }
        score
    }

    fn shares(&self) -> [&Share; 3] {
        [&self.false_ready, &self.never_ready, &self.unverified]
    }

    fn print(&self, name: &str) {
        let cells = self.shares().map(|it| format!("{:.1}% ({} of {})", it.percent(), it.count, it.of));
        println!("| {name} | {} |", cells.join(" | "));
    }
}

fn heading(first: &str) {
    println!("\n| {first} | Unhealthy called Ready, `Unverified` aside | Healthy never Ready | `Unverified` |");
    println!("|---|---|---|---|");
}

/// The last two labels of a kind's API group. A project's kinds share their habits, so they stay in one half.
fn project(kind: &Kind) -> String {
    let labels: Vec<_> = kind.group.split('.').collect();
    labels[labels.len().saturating_sub(2)..].join(".")
}

fn main() -> Result<()> {
    let Options { corpus, cases: lists_cases } = Options::parse();
    let text = std::fs::read_to_string(&corpus).with_context(|| format!("cannot read {}", corpus.display()))?;
    let lines: Vec<Line> = serde_json::Deserializer::from_str(&text).into_iter().collect::<Result<_, _>>()?;
    let kinds: BTreeSet<Kind> = lines.iter().map(|line| Kind::of(&line.object)).collect();
    let scored = lines.into_iter().filter(|line| line.label != Label::Suspended);
    let cases =
        Vec::from_iter(scored.map(|it| Case { label: it.label, name: it.case, object: Arc::new(it.object.into()) }));

    // The corpus has no CRDs, so each kind is taken to have a status subresource and no schema.
    let view = FixedView::expecting_status(kinds.iter().cloned());
    // The generic rule was fitted on every other project, in the order of their names.
    let fitted: BTreeSet<_> = BTreeSet::from_iter(kinds.iter().map(project)).into_iter().step_by(2).collect();

    let none = RuleSet::default();
    let whole = BUILT_IN.judge(&none);
    let alone = Judge { catalog: &none, ..whole };
    let by = |judge: Judge, case: &Case| judge.judge(&case.object, &view, &mut Default::default()).verdict;
    let in_catalog = |case: &&Case| matches!(whole.decider(&case.object.kind()), Source::Catalog(_));
    let generic = cases.iter().filter(|case| matches!(alone.decider(&case.object.kind()), Source::Generic));
    let (seen, unseen): (Vec<_>, Vec<_>) = generic.partition(|case| fitted.contains(&project(&case.object.kind())));

    heading("Kind, and what judges it");
    let mut by_kind: BTreeMap<Kind, Vec<&Case>> = BTreeMap::new();
    cases.iter().for_each(|case| by_kind.entry(case.object.kind()).or_default().push(case));
    for (kind, cases) in by_kind {
        Score::of(cases, |case| by(whole, case)).print(&format!("{kind}: {}", whole.decider(&kind)));
    }
    for case in cases.iter().filter(|_| lists_cases) {
        let Verdict { state, message, .. } = &by(whole, case);
        if case.is_misjudged(&by(whole, case)) {
            println!("{}, {}: labelled {:?}, judged {state:?}: {message}", case.object.kind(), case.name, case.label);
        }
    }

    let conventional = |case: &Case| by_conventions(&case.object, &view).unwrap_or_else(|verdict| *verdict);
    let rows = [
        ("The `Ready` condition and its like alone", Score::of(&cases, conventional), None),
        ("All rules together", Score::of(&cases, |it| by(whole, it)), None),
        (
            "Kinds in the catalog",
            Score::of(cases.iter().filter(in_catalog), |it| by(whole, it)),
            Some([2.0, 3.0, 20.0]),
        ),
        ("The generic rule alone, on kinds that it was fitted on", Score::of(seen, |it| by(alone, it)), None),
        (
            "The generic rule alone, on kinds that it was not fitted on",
            Score::of(unseen, |it| by(alone, it)),
            Some([10.0, 8.0, 20.0]),
        ),
    ];
    heading("Of the corpus");
    rows.iter().for_each(|(name, score, _)| score.print(name));
    for (name, score, limits) in &rows {
        for (share, limit) in score.shares().into_iter().zip(limits.iter().flatten()) {
            ensure!(share.percent() <= *limit, "{name}: {:.1}% is past the limit of {limit}%", share.percent());
        }
    }
    Ok(())
}
