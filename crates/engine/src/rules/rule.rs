//! One KindRule, checked and compiled.

use std::sync::OnceLock;

use jiff::{SignedDuration, Timestamp};
use platform_api::KindRuleSpec;
use serde::Deserialize;
use serde_json::Value;

use super::clause::{Clauses, over_self};
use super::guard::Guard;
use super::pattern::Pattern;
use super::pods::Selector;
use crate::expr::Template;
use crate::kube::unreadable::Unreadable;
use crate::kube::{Path, items, text};
use crate::model::{Problem, Reason};

const LONGEST_SETTLE: SignedDuration = SignedDuration::from_hours(1);

/// A KindRule, from the cluster, a file or the catalog.
#[derive(Debug)]
pub struct Rule {
    /// Its `metadata.name`.
    pub name: String,
    /// Its spec, as written.
    pub spec: KindRuleSpec,
    pub(super) created: Option<Timestamp>,
    patterns: Vec<Pattern>,
    /// Why its spec has nothing but `kinds`.
    unreadable: Option<String>,
    /// Most of the catalog is never needed, so a rule is compiled on first use.
    compiled: OnceLock<Compiled>,
}

/// The parts of a rule that have no fault.
#[derive(Debug)]
pub(super) struct Compiled {
    pub ready_when: Option<Clauses>,
    pub failed_when: Option<Clauses>,
    pub message: Option<Template>,
    pub settle: Option<SignedDuration>,
    pub pods: Option<Selector>,
    /// Each with its place in the rule.
    pub guards: Vec<(Path, Guard)>,
    pub problems: Vec<Problem>,
}

impl Rule {
    /// Reads a KindRule's manifest. A broken one still names its kinds, so that it can hold them back.
    pub fn new(manifest: &Value) -> Self {
        let kinds: Vec<String> =
            items(manifest, "/spec/kinds").iter().filter_map(Value::as_str).map(Into::into).collect();
        let patterns = kinds.iter().filter_map(|it| it.parse().ok()).collect();
        let spec = match Unreadable::of(manifest) {
            Some(Unreadable { why, .. }) => Err(why),
            None => KindRuleSpec::deserialize(&manifest["spec"]).map_err(|error| error.to_string()),
        };
        Self {
            name: text(manifest, "/metadata/name").into(),
            created: text(manifest, "/metadata/creationTimestamp").parse().ok(),
            patterns,
            unreadable: spec.as_ref().err().cloned(),
            spec: spec.unwrap_or(KindRuleSpec { kinds, ..KindRuleSpec::default() }),
            compiled: OnceLock::new(),
        }
    }

    /// The kinds that it is for.
    pub fn patterns(&self) -> &[Pattern] {
        &self.patterns
    }

    /// All that is wrong with it. While there is anything, it turns nothing Ready.
    pub fn problems(&self) -> &[Problem] {
        &self.compiled().problems
    }

    /// Whether it says when an object is Ready. A rule that does not only adds to the next one.
    pub fn decides(&self) -> bool {
        self.spec.ready_when.is_some() || self.spec.statusless
    }

    /// Sorts the oldest first. A rule from a file has yet to be created, so it is the youngest.
    pub(super) fn age(&self) -> (bool, Option<Timestamp>, &str) {
        (self.created.is_none(), self.created, &self.name)
    }

    pub(super) fn compiled(&self) -> &Compiled {
        self.compiled.get_or_init(|| compile(&self.spec, self.unreadable.as_deref()))
    }
}

#[derive(Default)]
struct Problems(Vec<Problem>);

impl Problems {
    fn add(&mut self, path: Path, message: impl Into<String>) {
        self.0.push(Problem::new(Reason::KindRuleInvalid, path, message));
    }

    fn keep<T>(&mut self, path: Path, result: Result<T, String>) -> Option<T> {
        result.map_err(|message| self.add(path, message)).ok()
    }
}

fn compile(spec: &KindRuleSpec, unreadable: Option<&str>) -> Compiled {
    let (mut problems, at) = (Problems::default(), |field: &str| Path::of("spec").key(field));
    for (index, kind) in spec.kinds.iter().enumerate() {
        problems.keep(at("kinds").index(index), kind.parse::<Pattern>());
    }
    if let Some(why) = unreadable {
        problems.add(Path::of("spec"), format!("this cannot be read: {why}"));
    } else if spec.kinds.is_empty() {
        problems.add(at("kinds"), "name at least one kind, such as Widget.example.com");
    } else if *spec == (KindRuleSpec { kinds: spec.kinds.clone(), ..KindRuleSpec::default() }) {
        problems.add(Path::of("spec"), "this rule says nothing; set readyWhen, or statusless: true");
    } else if spec.statusless && spec.ready_when.is_some() {
        problems.add(at("statusless"), "this contradicts readyWhen; keep one");
    }
    let ready_when = spec.ready_when.as_deref().and_then(|it| problems.keep(at("readyWhen"), Clauses::all(it)));
    let failed_when = spec.failed_when.as_deref().and_then(|it| problems.keep(at("failedWhen"), Clauses::any(it)));
    let message = spec.message.as_deref().and_then(|it| problems.keep(at("message"), over_self(Template::parse(it))));
    let settle = spec.settle.as_deref().and_then(|it| problems.keep(at("settle"), settle(it)));
    let labels = spec.pods.iter().filter_map(|(key, it)| problems.keep(at("pods").key(key), Selector::label(key, it)));
    let pods = Selector::new(labels.collect());
    let mut guards = Vec::new();
    for (field, paths, make) in [
        ("growOnly", &spec.grow_only, Guard::grow_only as fn(&str) -> _),
        ("immutable", &spec.immutable, Guard::immutable),
    ] {
        for (index, path) in paths.iter().enumerate() {
            let place = at(field).index(index);
            guards.extend(problems.keep(place.clone(), make(path)).map(|guard| (place, guard)));
        }
    }
    Compiled { ready_when, failed_when, message, settle, pods, guards, problems: problems.0 }
}

fn settle(text: &str) -> Result<SignedDuration, String> {
    let parsed = text.parse().ok().filter(|it| (SignedDuration::ZERO..=LONGEST_SETTLE).contains(it));
    parsed.ok_or_else(|| format!("`{text}` is not a length of time of up to {LONGEST_SETTLE:#}; write one such as 5s"))
}
