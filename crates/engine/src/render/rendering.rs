//! What a render produces.

use std::ops::Range;

use jiff::Timestamp;
use platform_api::{Platform, StepStatus};
use serde_json::Value;

use super::scope::Scope;
use crate::compile::Compiled;
use crate::kube::View;
use crate::model::{Access, Step};
use crate::model::{Problem, StatedPolicy};

/// What a render reads besides the program.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    /// The Platform, with its latest status.
    pub platform: &'a Platform,
    /// The value of `params`.
    pub params: &'a Value,
    /// The cluster.
    pub view: &'a dyn View,
    /// What the Platform may touch.
    pub access: &'a Access,
    /// The time.
    pub now: Timestamp,
}

/// A Platform, expanded.
pub struct Rendering<'a> {
    /// The components, in dependency order.
    pub groups: Vec<Group>,
    /// The steps, in dependency order.
    pub steps: Vec<Step>,
    /// The Platform's outputs.
    pub outputs: Vec<Output>,
    /// The fields that have no effect, or cannot work. They hold nothing back.
    pub warnings: Vec<Problem>,
    /// For each of `outputs`: why it has no value.
    pub(crate) output_errors: Vec<Option<Problem>>,
    /// What the components say about deletion. Of two entries for one component, the later counts.
    pub(crate) stated: Vec<StatedPolicy>,
    pub(crate) scope: Scope<'a>,
    /// One for each use of a type.
    pub(crate) inner: Vec<Scope<'a>>,
}

/// How far a rendering had come.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    groups: usize,
    pub steps: usize,
    warnings: usize,
    stated: usize,
    inner: usize,
}

impl<'a> Rendering<'a> {
    pub(super) fn empty(scope: Scope<'a>) -> Self {
        let (groups, steps, outputs, warnings, output_errors, stated, inner) = Default::default();
        Self { groups, steps, outputs, warnings, output_errors, stated, scope, inner }
    }

    pub(super) fn mark(&self) -> Mark {
        let Self { groups, steps, warnings, stated, inner, .. } = self;
        Mark {
            groups: groups.len(),
            steps: steps.len(),
            warnings: warnings.len(),
            stated: stated.len(),
            inner: inner.len(),
        }
    }

    pub(super) fn truncate(&mut self, mark: Mark) {
        self.groups.truncate(mark.groups);
        self.steps.truncate(mark.steps);
        self.warnings.truncate(mark.warnings);
        self.stated.truncate(mark.stated);
        self.inner.truncate(mark.inner);
    }

    /// The main step of the component that a step in status belongs to, if the spec still has that component.
    pub(crate) fn main_step_of(&self, entry: &StepStatus) -> Option<&Step> {
        let same = |step: &Step| step.unit() == entry.unit() || step.rules.former_unit.as_deref() == Some(entry.unit());
        self.steps.iter().find(|step| step.main && step.target().is_some() && same(step))
    }

    /// The compiled component of a step.
    pub(crate) fn component_of(&self, step: &Step) -> &Compiled {
        &self.scope_of(step).program.components[self.groups[step.group].place.1]
    }

    /// What the expressions of a step's component can read.
    pub(crate) fn scope_of(&self, step: &Step) -> &Scope<'a> {
        self.groups[step.group].place.0.map_or(&self.scope, |index| &self.inner[index])
    }

    /// A problem whose path was relative to a step's component.
    pub fn problem_of(&self, step: &Step, problem: Problem) -> Problem {
        Problem { used_at: self.scope_of(step).frame.used_at.clone(), ..problem.under(&self.component_of(step).path) }
    }

    /// Whether a step's component has a `readyWhen`.
    pub fn has_ready_when(&self, step: &Step) -> bool {
        self.component_of(step).ready_when.is_some()
    }
}

/// One component, expanded.
#[derive(Debug)]
pub struct Group {
    /// The component's name. Inside a type it is `<component>.<inner>`, and each item of the outer `forEach` repeats it.
    pub name: String,
    /// Its type, such as `app`.
    pub type_name: &'static str,
    /// The groups that it waits for. They come earlier.
    pub depends_on: Vec<usize>,
    /// Its steps, with those of its members.
    pub steps: Range<usize>,
    /// The groups whose live objects its `when` and `forEach` read. Until they are Ready, being skipped means nothing.
    pub decided_by: Vec<usize>,
    /// Whether it is known which objects it has.
    pub complete: bool,
    /// If it uses a type: the groups that it has expanded to. They come just before it.
    pub members: Range<usize>,
    /// Whether it is one of another group's members.
    pub is_member: bool,
    /// Its scope's place in `inner`, and its component's place in that scope's program.
    pub(crate) place: (Option<usize>, usize),
}

impl Group {
    /// Its steps, without those of its members.
    pub fn own_steps(&self) -> Range<usize> {
        if self.members.is_empty() { self.steps.clone() } else { self.steps.end..self.steps.end }
    }
}

/// A value for `status.outputs`.
#[derive(Debug)]
pub struct Output {
    /// Its name.
    pub name: String,
    /// Its value, once that is known.
    pub value: Option<Value>,
    /// The groups that it reads.
    pub reads: Vec<usize>,
}
