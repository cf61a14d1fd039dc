//! Which steps may still be using an object.
//!
//! Status lists the dependencies of the newest spec. An object whose new spec is held back, or has not rolled out,
//! still relies on those of the old one. Its record has them, and also outlives a lost status.

use std::collections::{BTreeSet, HashMap, HashSet};

use platform_api::{Phase, StepStatus};

use crate::kube::{Seen, Served};
use crate::model::Target;
use crate::plan::pass::Pass;
use crate::plan::pass::stem;

/// A step's object cannot be read now, so it may be using any other.
pub struct Unreadable;

/// Adds the dependencies in the record of a step's object.
pub fn add_recorded(pass: &Pass, step: &mut StepStatus) -> Result<(), Unreadable> {
    let in_reach =
        |Target { key, .. }: &Target| pass.may_touch(key).is_ok() && pass.view.served(&key.kind) != Served::Missing;
    let Some(Target { key, .. }) = Target::owned_by(step, pass.platform).filter(in_reach) else { return Ok(()) };
    let seen = match pass.partial_view().child(&key) {
        // We no longer write to a retained object, so its cached record cannot be out of date.
        Seen::Present(_) if step.phase != Phase::Retained => Pass::observe_in(pass.partial_view(), &key, step),
        seen => seen,
    };
    let record = seen.object().and_then(|live| pass.own_record(live));
    add(step, record.into_iter().flat_map(|record| record.depends_on.into_iter().chain(record.depended_on)));
    if seen == Seen::Unknown && step.applied.is_some() { Err(Unreadable) } else { Ok(()) }
}

pub fn add(step: &mut StepStatus, edges: impl IntoIterator<Item = String>) {
    let mut known: HashSet<String> = step.depends_on.iter().cloned().collect();
    step.depends_on.extend(edges.into_iter().filter(|name| known.insert(name.clone())));
}

/// The places of the steps that each step depends on, in rising order.
pub fn used_by_each(steps: &[StepStatus]) -> Vec<Vec<usize>> {
    let mut places: HashMap<String, Vec<usize>> = HashMap::new();
    for (place, step) in steps.iter().enumerate() {
        names_of(step).for_each(|name| places.entry(name).or_default().push(place));
    }
    let used =
        |step: &StepStatus| BTreeSet::from_iter(step.depends_on.iter().filter_map(|it| places.get(it)).flatten());
    steps.iter().map(|step| used(step).into_iter().copied().collect()).collect()
}

/// The names by which others may depend on a step.
fn names_of(step: &StepStatus) -> impl Iterator<Item = String> {
    [step.name.clone(), stem(step).into()].into_iter().chain(step.components().map(|it| format!("{it}.*")))
}

/// Puts each step after those that it uses. Old and new dependencies together may form a cycle,
/// which is broken at an arbitrary edge.
pub fn in_order(steps: Vec<StepStatus>) -> Vec<StepStatus> {
    fn visit(index: usize, used: &[Vec<usize>], rest: &mut [Option<StepStatus>], sorted: &mut Vec<StepStatus>) {
        let Some(step) = rest[index].take() else { return };
        used[index].iter().for_each(|other| visit(*other, used, rest, sorted));
        sorted.push(step);
    }
    let used = used_by_each(&steps);
    let (mut rest, mut sorted) = (steps.into_iter().map(Some).collect::<Vec<_>>(), Vec::new());
    (0..rest.len()).for_each(|index| visit(index, &used, &mut rest, &mut sorted));
    sorted
}

/// For each dependency, the first step found that needs it, directly or through others.
#[derive(Default)]
pub struct NeededBy(HashMap<String, String>);

impl NeededBy {
    pub fn get(&self, step: &StepStatus) -> Option<String> {
        names_of(step).find_map(|name| self.0.get(&name)).cloned()
    }

    /// Notes that all of a step's dependencies are needed by `user`.
    pub fn pass_on(&mut self, step: &StepStatus, user: &str) {
        for name in &step.depends_on {
            self.0.entry(name.clone()).or_insert_with(|| user.into());
        }
    }
}
