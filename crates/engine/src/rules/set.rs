//! A set of rules, and which of them apply to a kind.

use std::collections::HashMap;
use std::sync::Arc;

use super::pattern::Pattern;
use super::rule::Rule;
use crate::kube::Kind;

/// The KindRules of a cluster, or the catalog. Of two that decide for one kind, the older does.
#[derive(Clone, Debug, Default)]
pub struct RuleSet {
    /// Oldest first.
    rules: Vec<Arc<Rule>>,
    /// The places of the rules that name each API group or domain.
    by_group: HashMap<String, Vec<usize>>,
}

impl FromIterator<Arc<Rule>> for RuleSet {
    /// Of rules with one name, the last is kept.
    fn from_iter<I: IntoIterator<Item = Arc<Rule>>>(rules: I) -> Self {
        let by_name: HashMap<String, Arc<Rule>> = rules.into_iter().map(|it| (it.name.clone(), it)).collect();
        let mut rules = Vec::from_iter(by_name.into_values());
        rules.sort_by(|a, b| a.age().cmp(&b.age()));
        let mut by_group: HashMap<String, Vec<usize>> = HashMap::new();
        for (place, rule) in rules.iter().enumerate() {
            rule.patterns().iter().for_each(|it| by_group.entry(it.group().into()).or_default().push(place));
        }
        by_group.values_mut().for_each(Vec::dedup);
        Self { rules, by_group }
    }
}

impl RuleSet {
    /// Every rule, oldest first.
    pub fn rules(&self) -> &[Arc<Rule>] {
        &self.rules
    }

    /// The rule of a name.
    pub fn get(&self, name: &str) -> Option<&Arc<Rule>> {
        self.rules.iter().find(|rule| rule.name == name)
    }

    /// The set as it would be after applying some rules. One that exists keeps its age.
    pub fn with(&self, applied: impl IntoIterator<Item = Rule>) -> Self {
        let aged = applied.into_iter().map(|mut rule| {
            rule.created = self.get(&rule.name).map_or(rule.created, |live| live.created);
            Arc::new(rule)
        });
        self.rules.iter().cloned().chain(aged).collect()
    }

    fn of_group(&self, group: &str) -> impl Iterator<Item = &Rule> + Clone {
        self.by_group.get(group).into_iter().flatten().map(|place| &*self.rules[*place])
    }

    /// The rules that apply to a kind, most specific first. The last one decides, unless none does.
    pub(super) fn applying_to(&self, kind: &Kind) -> Vec<&Rule> {
        let domains = std::iter::successors(Some(&*kind.group), |group| Some(group.split_once('.')?.1));
        let ranked = |rule: &'_ Rule| rule.patterns().iter().filter_map(|it| it.rank(kind)).min();
        let mut found: Vec<&Rule> =
            domains.flat_map(|it| self.of_group(it)).filter(|it| ranked(it).is_some()).collect();
        found.sort_by_key(|rule| (ranked(rule), rule.decides(), rule.age()));
        found.dedup_by_key(|rule| rule.name.as_str());
        found.truncate(found.iter().position(|rule| rule.decides()).map_or(found.len(), |place| place + 1));
        found
    }

    /// An entry of a rule's `kinds` for which an older rule decides in its place, with that rule.
    pub fn conflict<'a>(&'a self, rule: &'a Rule) -> Option<(&'a Pattern, &'a Rule)> {
        rule.patterns().iter().filter(|_| rule.decides()).find_map(|pattern| {
            let first = self.of_group(pattern.group()).find(|it| it.decides() && it.patterns().contains(pattern))?;
            (first.name != rule.name).then_some((pattern, first))
        })
    }
}
