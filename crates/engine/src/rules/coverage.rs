//! The kinds that no rule covers, and the KindRule to write for them.

use std::sync::Arc;

use platform_api::{KindRule, KindRuleSpec};
use serde_json::Value;

use super::generic::{is_telling, overall_words};
use super::judge::{Judge, Source};
use crate::expr::Budget;
use crate::kube::{Kind, Object, Served, View, naming, text};
use crate::model::{Reason, State};

impl Judge<'_> {
    /// Why objects of a kind are, or may be, `Unverified`. A `live` one that is Ready shows it. Otherwise only a schema
    /// with conditions, or the like, gives reason to trust the generic rule.
    pub fn doubt(&self, api_version: &str, kind: &str, live: Option<&Arc<Object>>, view: &dyn View) -> Option<String> {
        let (kind, version) = (Kind::new(api_version, kind), api_version.rsplit('/').next().unwrap_or_default());
        matches!(self.decider(&kind), Source::Generic).then_some(())?;
        let verdict = live.map(|live| self.judge(live, view, &mut Budget::default()).verdict);
        if let Some(verdict) = verdict.filter(|it| it.state == State::Ready) {
            return (verdict.reason == Reason::Unverified)
                .then(|| format!("{kind} is unverified: {}", verdict.message));
        }
        let schema = view.schema(&kind, version).unwrap_or_default();
        let status = &schema["properties"]["status"];
        let why = match status["properties"].as_object() {
            Some(fields) if fields.keys().any(|field| is_telling(field)) => return None,
            _ if schema.is_null() => "no rule covers it",
            _ if status.is_null() => "no rule covers it, and its CRD describes no status",
            _ => "no rule covers it, and its CRD describes no conditions",
        };
        Some(format!("{kind} may be unverified: {why}"))
    }

    /// A KindRule to start from, given some objects of the kind.
    pub fn draft(&self, kind: &Kind, samples: &[Arc<Object>], view: &dyn View) -> KindRule {
        let seems_well = |it: &&Arc<Object>| self.judge(it, view, &mut Budget::default()).verdict.state == State::Ready;
        let well: Vec<_> = samples.iter().filter(seems_well).collect();
        let statusless = !well.is_empty() && well.iter().all(|it| !it.has_status());
        let schema = || match view.served(kind) {
            Served::As(api) => view.schema(kind, api.versions.first()?),
            Served::Unknown | Served::Missing => None,
        };
        let guess = well.iter().find_map(|it| guess_from_sample(it));
        let ready_when =
            (!statusless).then(|| guess.unwrap_or_else(|| guess_from_schema(&schema().unwrap_or_default())));
        let name = naming::fit(&kind.to_string().to_lowercase().replace('.', "-"), naming::LABEL);
        KindRule::new(
            &name,
            KindRuleSpec { kinds: vec![kind.to_string()], ready_when, statusless, ..Default::default() },
        )
    }
}

/// What to do about a kind that is unverified.
pub fn advice(kind: &Kind) -> String {
    format!("write a KindRule with `kinds: [{kind}]`; `kubectl platform rule show {kind}` drafts one")
}

/// A guess at `readyWhen`, from the status of an object that seems to work.
fn guess_from_sample(sample: &Object) -> Option<String> {
    let is_plain = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || " _-".contains(c));
    let phase = overall_words(sample).into_iter().find(|(field, word)| is_plain(field) && is_plain(word));
    let holding = sample.items("/status/conditions").iter().filter(|it| it["status"] == "True");
    let condition = holding.map(|it| text(it, "/type")).filter(|it| is_plain(it)).min_by_key(|it| *it != "Ready");
    phase.map(|(field, word)| has_phase(field, word)).or(condition.map(has_condition))
}

fn guess_from_schema(schema: &Value) -> String {
    let fields = &schema["properties"]["status"]["properties"];
    let phase = ["phase", "state", "status"].into_iter().find(|it| fields[it].is_object());
    if fields["conditions"].is_object() { has_condition("Ready") } else { has_phase(phase.unwrap_or("phase"), "Ready") }
}

fn has_phase(field: &str, word: &str) -> String {
    format!("self.status.{field} == '{word}'")
}

fn has_condition(type_: &str) -> String {
    format!("self.status.conditions.exists(c, c.type == '{type_}' && c.status == 'True')")
}
