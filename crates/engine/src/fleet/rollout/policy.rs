//! `spec.rollout`, read and checked.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::core::{Selector, SelectorExt};
use platform_api::{Duration, OnFailure, Rollout, Wave};

use crate::problem::{Path, Problem};

/// The most Platforms that change at once, whatever `maxConcurrent` says. Each is listed in status.
const MOST_CONCURRENT: usize = 500;

pub struct Policy {
    /// The last selects every Platform.
    pub waves: Vec<WavePolicy>,
    pub max_failures: usize,
    pub on_failure: OnFailure,
    pub timeout: SignedDuration,
}

pub struct WavePolicy {
    pub name: String,
    /// It was not written, and takes those that no other wave selects.
    pub implied: bool,
    /// `None` for one that cannot be read, which selects nothing.
    selector: Option<Selector>,
    limit: Limit,
    pub soak: Option<SignedDuration>,
    pub needs_approval: bool,
    pub max_failures: Option<usize>,
}

#[derive(Clone, Copy)]
enum Limit {
    Count(usize),
    Percent(usize),
}

impl WavePolicy {
    /// How many may be changing at once, of `total` that take part.
    pub fn limit(&self, total: usize) -> usize {
        match self.limit {
            Limit::Count(count) => count,
            Limit::Percent(percent) => total * percent / 100,
        }
        .clamp(1, MOST_CONCURRENT)
    }
}

impl Policy {
    /// A field that is at fault gets its default, so that a rollout can still be reported.
    pub fn of(rollout: &Rollout) -> (Self, Vec<Problem>) {
        let root = Path::of("spec.rollout");
        let mut reader = Reader::default();
        let limit = reader.limit(rollout.max_concurrent.as_ref(), &root).unwrap_or(Limit::Percent(10));
        let mut waves: Vec<WavePolicy> = Vec::new();
        let selects_all = |wave: &WavePolicy| wave.selector.as_ref().is_some_and(Selector::selects_all);
        for (index, wave) in rollout.waves.iter().enumerate() {
            let path = root.key("waves").index(index);
            if let Some(earlier) = waves.iter().find(|wave| selects_all(wave)) {
                let message =
                    format!("`{}` has no selector and leaves no Platform for this wave; put it last", earlier.name);
                reader.0.push(Problem::invalid(path.clone(), message));
            }
            waves.push(reader.wave(wave, limit, &path));
        }
        if !waves.last().is_some_and(selects_all) {
            let mut name = String::from(if waves.is_empty() { "all" } else { "rest" });
            while waves.iter().any(|wave| wave.name == name) {
                name += "-too";
            }
            waves.push(WavePolicy { implied: true, ..reader.wave(&Wave { name, ..Wave::default() }, limit, &root) });
        }
        let timeout = reader.duration(rollout.timeout.as_ref(), root.key("timeout"));
        let timeout = timeout.filter(|it| !it.is_zero()).unwrap_or(SignedDuration::from_mins(30));
        (Self { waves, max_failures: rollout.max_failures as usize, on_failure: rollout.on_failure, timeout }, reader.0)
    }

    /// The place of the first wave that selects a Platform.
    pub fn wave_of(&self, labels: &BTreeMap<String, String>) -> usize {
        let selects = |wave: &WavePolicy| wave.selector.as_ref().is_some_and(|selector| selector.matches(labels));
        self.waves.iter().position(selects).unwrap_or(self.waves.len() - 1)
    }
}

#[derive(Default)]
struct Reader(Vec<Problem>);

impl Reader {
    fn wave(&mut self, wave: &Wave, limit: Limit, path: &Path) -> WavePolicy {
        let selector = Selector::try_from(wave.selector.clone().unwrap_or_default()).ok();
        if selector.is_none() {
            let message = "an operator is In or NotIn, with values, or Exists or DoesNotExist";
            self.0.push(Problem::invalid(path.key("selector").key("matchExpressions"), message));
        }
        WavePolicy {
            name: wave.name.clone(),
            implied: false,
            selector,
            limit: self.limit(wave.max_concurrent.as_ref(), path).unwrap_or(limit),
            soak: self.duration(wave.soak.as_ref(), path.key("soak")).filter(|it| !it.is_zero()),
            needs_approval: wave.approval.is_some(),
            max_failures: wave.max_failures.map(|count| count as usize),
        }
    }

    fn limit(&mut self, written: Option<&IntOrString>, parent: &Path) -> Option<Limit> {
        let limit = match written? {
            IntOrString::Int(count) => usize::try_from(*count).ok().filter(|it| *it > 0).map(Limit::Count),
            IntOrString::String(text) => text
                .strip_suffix('%')
                .and_then(|it| it.parse().ok())
                .filter(|it| (1..=100).contains(it))
                .map(Limit::Percent),
        };
        if limit.is_none() {
            let message = "write a count of 1 or more, or a percentage from 1% to 100%; to stop, set rollout.paused";
            self.0.push(Problem::invalid(parent.key("maxConcurrent"), message));
        }
        limit
    }

    fn duration(&mut self, written: Option<&Duration>, path: Path) -> Option<SignedDuration> {
        let length = written?.0.parse().ok().filter(|it: &SignedDuration| !it.is_negative());
        if length.is_none() {
            self.0.push(Problem::invalid(path, "this is not a length of time; write one such as 90s, 10m or 1h30m"));
        }
        length
    }
}
