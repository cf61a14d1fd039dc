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
    /// For each of `groups`: what it says about deletion.
    pub(crate) stated: Vec<StatedPolicy>,
    pub(crate) scope: Scope<'a>,
}

impl<'a> Rendering<'a> {
    pub(super) fn empty(scope: Scope<'a>) -> Self {
        let (groups, steps, outputs, warnings, output_errors, stated) = Default::default();
        Self { groups, steps, outputs, warnings, output_errors, stated, scope }
    }

    /// The main step of the component that a step in status belongs to, if the spec still has that component.
    pub(crate) fn main_step_of(&self, entry: &StepStatus) -> Option<&Step> {
        let same = |step: &Step| step.unit() == entry.unit() || step.rules.former_unit.as_deref() == Some(entry.unit());
        self.steps.iter().find(|step| step.main && step.target().is_some() && same(step))
    }

    /// The compiled component of a step.
    pub(crate) fn component_of(&self, step: &Step) -> &Compiled {
        &self.scope.program.components[step.group]
    }
}

/// One component, expanded.
#[derive(Debug)]
pub struct Group {
    /// The component's name.
    pub name: String,
    /// Its type, such as `app`.
    pub type_name: &'static str,
    /// The groups that it waits for. They come earlier.
    pub depends_on: Vec<usize>,
    /// Its steps.
    pub steps: Range<usize>,
    /// The groups whose live objects its `when` and `forEach` read. Until they are Ready, being skipped means nothing.
    pub decided_by: Vec<usize>,
    /// Whether it is known which objects it has.
    pub complete: bool,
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
