//! Charging the budget for what one component, or one item of its `forEach`, expands to. Whatever could be many times
//! larger than its input is charged before it is made.

use platform_api::PlatformSpec;
use serde_json::{Map, Value};

use crate::expr::Budget;
use crate::kube::limits::DEPTH;
use crate::kube::merge::{Place, merge_effort, removal_effort};
use crate::kube::{Path, size};
use crate::model::{Desired, Problem, Reason};

/// How many comparisons of list items make one unit of cost.
const COMPARISONS: usize = 8;
/// Searching lists that are no longer than this costs less than counting them would.
const SHORT_LIST: usize = 128;
/// The most memory that one entry of a component, such as a file or a topic, expands to.
const ENTRY: usize = 4096;

pub struct Tab<'a> {
    pub budget: &'a mut Budget,
    /// The component.
    pub path: &'a Path,
    /// What its evaluated fields have been charged. They become part of its objects, and are not paid for twice.
    pub prepaid: usize,
}

impl Tab<'_> {
    /// Before a component's type expands its `field`.
    pub fn expanding(&mut self, component: &Value, field: &str) -> Result<(), Problem> {
        self.budget.borrow(ENTRY * entries(field, &component[field]));
        self.check(field, "this has too many entries; split the component")
    }

    /// Before a manifest gets its override and the Platform's pod settings.
    pub fn finishing(&mut self, manifest: &Value, patch: &Value, spec: &PlatformSpec) -> Result<(), Problem> {
        self.budget.work(merge_effort(manifest, patch) / COMPARISONS);
        self.check("overrides", "these lists are too long to merge; write the whole list in the component")?;
        let context = spec.pod_defaults.as_ref().and_then(|it| it.container_security_context.as_ref());
        if context.is_some() || !spec.image_mirrors.is_empty() {
            let count = containers(manifest) + containers(patch);
            let each = context.map_or(0, |it| it.0.iter().map(|(key, it)| key.len() + size::of(it).bytes).sum());
            self.budget.borrow(count.saturating_mul(each));
            self.budget.work(count.saturating_mul(spec.image_mirrors.len()));
        }
        self.check("", "podDefaults or imageMirrors are too large for this many containers; shorten them")
    }

    /// Charges for a finished object, and refuses one that could not be read back.
    pub fn add(&mut self, desired: &Desired, field: &str) -> Result<(), Problem> {
        let size = size::of(&desired.manifest);
        let bytes = size.bytes + desired.ignore.iter().map(|it| size::VALUE + it.len()).sum::<usize>();
        self.budget.hold(bytes.saturating_sub(self.prepaid));
        self.prepaid = self.prepaid.saturating_sub(bytes);
        self.budget.check(|| self.path.clone())?;
        if size.longest_list > SHORT_LIST {
            let place = Place::manifest(&desired.target.key.kind, &Value::Null, &[]);
            self.budget.work(removal_effort(&desired.manifest, place) / COMPARISONS);
            self.check(field, "a list of variables, ports or volumes here is too long to keep up to date; shorten it")?;
        }
        check_depth(size, || Path::of(field))
    }

    fn check(&mut self, field: &str, message: &str) -> Result<(), Problem> {
        let path = || if field.is_empty() { self.path.clone() } else { self.path.key(field) };
        self.budget.check_with(|| Problem::new(Reason::TooLarge, path(), message))
    }
}

/// A manifest, and a chart's values, are copied as they are.
fn entries(key: &str, value: &Value) -> usize {
    match value {
        _ if matches!(key, "resource" | "values") => 0,
        Value::Array(items) => items.iter().map(|item| 1 + entries("", item)).sum(),
        Value::Object(fields) => fields.iter().map(|(key, it)| 1 + entries(key, it)).sum(),
        _ => 0,
    }
}

fn containers(value: &Value) -> usize {
    let count = |(key, value): (&String, &Value)| match value {
        Value::Array(list) if matches!(key.as_str(), "containers" | "initContainers") => list.len(),
        _ => containers(value),
    };
    value.as_object().into_iter().flat_map(Map::iter).map(count).sum()
}

pub fn check_depth(size: size::Size, path: impl FnOnce() -> Path) -> Result<(), Problem> {
    if size.depth <= DEPTH {
        return Ok(());
    }
    Err(Problem::new(
        Reason::TooLarge,
        path(),
        format!("this is nested {} levels deep; keep it within {DEPTH}", size.depth),
    ))
}
