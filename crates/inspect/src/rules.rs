//! Which rule decides about a kind, and what it says of an object.

use std::sync::Arc;

use anyhow::{Result, bail};
use platform_api::{Phase, StepStatus, names};
use platform_engine::BUILT_IN;
use platform_engine::expr::Budget;
use platform_engine::kube::kinds::KIND_RULE;
use platform_engine::kube::{FixedView, Kind, Object, ObjectKey, View, nearest};
use platform_engine::model::{Reason, State, Step};
use platform_engine::operators::catalog::{self, Provenance};
use platform_engine::render::Rendering;
use platform_engine::rules::{self, Judge, Judgement, Pattern, Rule, RuleSet, Source};
use serde::Serialize;
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::status;
use crate::view::{LiveView, for_engine};

/// The KindRules that are known.
#[derive(Default)]
pub struct Rules {
    set: RuleSet,
    /// Why the cluster's own are not among them.
    pub unread: Option<String>,
}

impl Rules {
    /// Those of a cluster. Someone who may not list them gets none.
    pub fn read(cluster: &Cluster) -> Self {
        match cluster.list(&KIND_RULE, "", "", "") {
            Ok(all) => Self { set: all.iter().map(|it| Arc::new(Rule::new(&it.json))).collect(), unread: None },
            Err(error) => Self { set: RuleSet::default(), unread: Some(error.to_string()) },
        }
    }

    /// These, once some more have been applied.
    pub fn with(self, manifests: &[Value]) -> Self {
        Self { set: self.set.with(manifests.iter().map(Rule::new)), ..self }
    }

    #[allow(missing_docs)]
    pub fn set(&self) -> &RuleSet {
        &self.set
    }

    /// What judges by them.
    pub fn judge(&self) -> Judge<'_> {
        BUILT_IN.judge(&self.set)
    }

    /// Why the objects of a `resource` or `existing` component, as it is written, may be unverified.
    pub fn doubt_about(&self, component: &Value, view: &dyn View) -> Option<(Kind, String)> {
        let body =
            component.get("resource").or(component.get("existing")).filter(|_| component["readyWhen"].is_null())?;
        let kind = Some(Kind::of(body)).filter(Kind::is_valid)?;
        let doubt = self.judge().doubt(body["apiVersion"].as_str()?, &kind.name, None, view)?;
        Some((kind.clone(), self.with_advice(doubt, &kind)))
    }

    /// Why a step of a component is or may be unverified, and what to do.
    pub fn doubt_about_step(&self, rendering: &Rendering, step: &Step, view: &dyn View) -> Option<String> {
        let target = step.target().filter(|_| !rendering.has_ready_when(step))?;
        let kind = Some(&target.key.kind).filter(|kind| matches!(self.judge().decider(kind), Source::Generic))?;
        let doubt = self.judge().doubt(&target.api_version, &kind.name, view.get(&target.key).object(), view)?;
        Some(self.with_advice(doubt, kind))
    }

    fn with_advice(&self, doubt: String, kind: &Kind) -> String {
        let unread = self.unread.as_ref().map_or("", |_| " (you may not list the cluster's KindRules)");
        format!("{doubt}{unread}; {}", rules::advice(kind))
    }

    /// The kind that a person means by `Widget.example.com`, `widgets.example.com` or `widget`.
    pub fn kind_named(&self, written: &str, cluster: Option<&Cluster>) -> Result<Kind> {
        let (name, group) = written.split_once('.').map_or((written, None), |(name, group)| (name, Some(group)));
        let mut found = cluster.map(|it| it.kinds_named(name, group)).transpose()?.unwrap_or_default();
        let patterns = self.set.rules().iter().chain(BUILT_IN.catalog.rules()).flat_map(|rule| rule.patterns());
        let known: Vec<_> = patterns.filter_map(Pattern::kind).collect();
        if found.is_empty() {
            let fits = |it: &&Kind| it.name.eq_ignore_ascii_case(name) && group.is_none_or(|group| it.group == group);
            found.extend(known.iter().filter(fits).cloned());
        }
        found.sort();
        found.dedup();
        // As in kubectl, `Service` means Kubernetes' own.
        match (&found[..], Kind::parse(written).filter(|_| group.is_some())) {
            ([kind], _) => Ok(kind.clone()),
            ([first, ..], _) if first.group.is_empty() => Ok(first.clone()),
            ([], Some(kind)) => Ok(kind),
            ([], None) => {
                let hint = nearest(written, known.iter().map(|it| &*it.name)).map(|it| format!("; did you mean {it}?"));
                let fix = hint.unwrap_or_else(|| "; write it as Kind.group, such as Widget.example.com".into());
                bail!("no kind is known as \"{written}\"{fix}")
            }
            (several, _) => {
                let several: Vec<_> = several.iter().map(Kind::to_string).collect();
                bail!("\"{written}\" may mean {}; name one", several.join(" or "))
            }
        }
    }

    /// The rules for a kind. A cluster's objects of that kind help to draft one where there is none.
    pub fn show(&self, kind: &Kind, cluster: Option<&Cluster>) -> Shown {
        let (judge, decider) = (self.judge(), self.judge().decider(kind));
        let draft = matches!(decider, Source::Generic).then(|| {
            let Some(cluster) = cluster else {
                return json!(judge.draft(kind, &[], &FixedView::expecting_status([kind.clone()])));
            };
            let samples = objects(cluster, kind, &cluster.namespace, None).unwrap_or_default();
            json!(judge.draft(kind, &samples, &LiveView::new(cluster)))
        });
        let shown = |source: Source| {
            let rule = source.rule()?;
            let manifest = json!(platform_api::KindRule::new(&rule.name, rule.spec.clone()));
            let written_from = catalog::provenance(&rule.name).filter(|_| matches!(source, Source::Catalog(_)));
            let problems = rule.problems().iter().map(ToString::to_string).collect();
            Some(ShownRule { source: source.into(), written_from, problems, manifest })
        };
        let rules = judge.rules_for(kind).into_iter().filter_map(shown).collect();
        let keeps_proof = judge.kinds.traits(kind).strict_readiness;
        Shown { kind: kind.to_string(), decided_by: decider.into(), keeps_proof, rules, draft }
    }

    /// Judges one object.
    pub fn test(&self, object: &Arc<Object>, view: &dyn View) -> Tested {
        let Judgement { verdict, source, clause } = self.judge().judge(object, view, &mut Budget::default());
        let answer = match verdict.state {
            State::Ready if verdict.reason == Reason::Unverified => Answer::Unverified,
            State::Ready => Answer::Ready,
            State::Failed => Answer::Failed,
            State::Progressing if verdict.reason == Reason::KindRuleInvalid => Answer::Broken,
            State::Progressing | State::Unknown => Answer::Progressing,
        };
        Tested {
            kind: object.kind().to_string(),
            namespace: object.namespace().into(),
            name: object.name().into(),
            verdict: answer,
            reason: verdict.reason,
            message: verdict.message,
            decided_by: source.into(),
            clause,
            expected: object.annotation(names::EXPECT).map(Into::into),
        }
    }
}

/// The objects of a kind in a namespace, or the one of a name, as the controller would see them.
pub fn objects(cluster: &Cluster, kind: &Kind, namespace: &str, name: Option<&str>) -> Result<Vec<Arc<Object>>> {
    if cluster.served(kind)?.is_none() {
        bail!("this cluster does not serve {kind}");
    }
    let found = match name {
        Some(name) => Vec::from_iter(cluster.get(&ObjectKey::new(kind.clone(), namespace, name))?),
        None => cluster.list(kind, namespace, "", "")?,
    };
    if found.is_empty() {
        let place = if namespace.is_empty() { String::new() } else { format!(" in namespace {namespace}") };
        bail!("there is no {kind}{}{place}", name.map(|it| format!(" \"{it}\"")).unwrap_or_default());
    }
    Ok(found.into_iter().map(for_engine).collect())
}

/// The kind of a step's object, if no rule can read that object's status.
pub fn unverified_kind(step: &StepStatus) -> Option<Kind> {
    let object =
        step.object.as_ref().filter(|_| step.phase != Phase::Retained && status::reason(step) == Reason::Unverified)?;
    Some(Kind::new(&object.api_version, &object.kind))
}

/// Where a verdict comes from.
#[derive(Serialize)]
pub struct Origin {
    /// `KindRule`, `Catalog`, `Proof` or `Generic`.
    #[serde(rename = "type")]
    pub type_: &'static str,
    /// The rule's name, if it has one.
    pub name: Option<String>,
    /// The same in words.
    #[serde(skip)]
    pub words: String,
}

impl From<Source<'_>> for Origin {
    fn from(source: Source) -> Self {
        let type_ = match source {
            Source::KindRule(_) => "KindRule",
            Source::Catalog(_) => "Catalog",
            Source::Proof => "Proof",
            Source::Generic => "Generic",
        };
        Self { type_, name: source.rule().map(|it| it.name.clone()), words: source.to_string() }
    }
}

/// What judges a kind.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs)]
pub struct Shown {
    pub kind: String,
    pub decided_by: Origin,
    /// A rule can only add to the kind's built-in proof.
    pub keeps_proof: bool,
    /// Most specific first.
    pub rules: Vec<ShownRule>,
    /// A KindRule to start from, if only the generic rule decides.
    pub draft: Option<Value>,
}

/// One rule for a kind.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs)]
pub struct ShownRule {
    pub source: Origin,
    pub written_from: Option<Provenance>,
    pub problems: Vec<String>,
    pub manifest: Value,
}

/// A verdict in one word.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[allow(missing_docs)]
pub enum Answer {
    Ready,
    Unverified,
    Progressing,
    Failed,
    /// The rule cannot be evaluated.
    Broken,
}

/// The verdict on one object.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs)]
pub struct Tested {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub verdict: Answer,
    pub reason: String,
    pub message: String,
    pub decided_by: Origin,
    pub clause: String,
    /// The verdict that the object's annotation asks for.
    pub expected: Option<String>,
}

impl Tested {
    /// Whether the rule worked, and gave the verdict that was expected, if any was.
    pub fn passes(&self) -> bool {
        self.verdict != Answer::Broken && self.expected.as_ref().is_none_or(|it| *it == format!("{:?}", self.verdict))
    }
}
