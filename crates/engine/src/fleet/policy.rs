//! A Blueprint's `spec.rollout`, parsed and checked.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::core::{Selector, SelectorExt};
use platform_api::{Duration, Rollout, Wave};

use crate::kube::Path;
use crate::model::Problem;

/// The most Platforms that change at once, whatever `maxConcurrent` says. Each is listed in status.
const MAX_CONCURRENT: usize = 500;

#[derive(Default)]
pub struct Policy {
    /// The spec's waves. Unless the last of them selects every Platform, an implicit wave that does so follows.
    pub waves: Vec<WavePolicy>,
    pub timeout: SignedDuration,
    /// The invalid fields. Each has its default instead, so that the rollout can still be reported.
    pub problems: Vec<Problem>,
}

pub struct WavePolicy {
    pub name: String,
    /// `None` for an invalid selector, which selects nothing.
    selector: Option<Selector>,
    limit: Limit,
    pub soak: Option<SignedDuration>,
    pub needs_approval: bool,
    pub max_failures: Option<u32>,
}

#[derive(Clone, Copy)]
enum Limit {
    Count(usize),
    Percent(usize),
}

impl WavePolicy {
    /// How many Platforms may be changing at once, of `total` that take part.
    pub fn max_concurrent(&self, total: usize) -> usize {
        match self.limit {
            Limit::Count(count) => count,
            Limit::Percent(percent) => total * percent / 100,
        }
        .clamp(1, MAX_CONCURRENT)
    }
}

impl Policy {
    pub fn of(rollout: &Rollout) -> Self {
        let root = Path::of("spec.rollout");
        let mut policy = Self::default();
        let limit = policy.parse_limit(rollout.max_concurrent.as_ref(), &root).unwrap_or(Limit::Percent(10));
        let selects_all = |wave: &WavePolicy| wave.selector.as_ref().is_some_and(Selector::selects_all);
        for (index, wave) in rollout.waves.iter().enumerate() {
            let path = root.key("waves").index(index);
            if let Some(WavePolicy { name, .. }) = policy.waves.iter().find(|wave| selects_all(wave)) {
                let message = format!("`{name}` has no selector and leaves no Platform for this wave; put it last");
                policy.problems.push(Problem::invalid(path.clone(), message));
            }
            policy.add_wave(wave, limit, &path);
        }
        if !policy.waves.last().is_some_and(selects_all) {
            let mut name = String::from(if policy.waves.is_empty() { "all" } else { "rest" });
            while policy.waves.iter().any(|wave| wave.name == name) {
                name += "-too";
            }
            policy.add_wave(&Wave { name, ..Wave::default() }, limit, &root);
        }
        let timeout = policy.parse_duration(rollout.timeout.as_ref(), root.key("timeout"));
        Self { timeout: timeout.unwrap_or(SignedDuration::from_mins(30)), ..policy }
    }

    /// The index of the first wave that selects a Platform.
    pub fn wave_of(&self, labels: &BTreeMap<String, String>) -> usize {
        let selects = |wave: &WavePolicy| wave.selector.as_ref().is_some_and(|selector| selector.matches(labels));
        self.waves.iter().position(selects).unwrap_or(self.waves.len() - 1)
    }

    fn add_wave(&mut self, wave: &Wave, default_limit: Limit, path: &Path) {
        let selector = Selector::try_from(wave.selector.clone().unwrap_or_default()).ok();
        if selector.is_none() {
            let message = "an operator is In or NotIn, with values, or Exists or DoesNotExist";
            self.problems.push(Problem::invalid(path.key("selector").key("matchExpressions"), message));
        }
        let limit = self.parse_limit(wave.max_concurrent.as_ref(), path).unwrap_or(default_limit);
        let soak = self.parse_duration(wave.soak.as_ref(), path.key("soak"));
        let (needs_approval, max_failures) = (wave.approval.is_some(), wave.max_failures);
        self.waves.push(WavePolicy { name: wave.name.clone(), selector, limit, soak, needs_approval, max_failures });
    }

    fn parse_limit(&mut self, written: Option<&IntOrString>, parent: &Path) -> Option<Limit> {
        let percent = |text: &str| text.strip_suffix('%')?.parse().ok();
        let limit = match written? {
            IntOrString::Int(count) => usize::try_from(*count).ok().filter(|it| *it > 0).map(Limit::Count),
            IntOrString::String(text) => percent(text).filter(|it| (1..=100).contains(it)).map(Limit::Percent),
        };
        if limit.is_none() {
            let message = "write a count of 1 or more, or a percentage from 1% to 100%; to stop, set rollout.paused";
            self.problems.push(Problem::invalid(parent.key("maxConcurrent"), message));
        }
        limit
    }

    /// Zero counts as unset.
    fn parse_duration(&mut self, written: Option<&Duration>, path: Path) -> Option<SignedDuration> {
        let length = written?.0.parse().ok().filter(|it: &SignedDuration| !it.is_negative());
        if length.is_none() {
            let message = "this is not a length of time; write one such as 90s, 10m or 1h30m";
            self.problems.push(Problem::invalid(path, message));
        }
        length.filter(|it| !it.is_zero())
    }
}
