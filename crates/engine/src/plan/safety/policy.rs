//! The deletion policy of an object that the spec no longer renders.
//!
//! Status has the policy with which the object was last rendered. But the edit that stops rendering it may also change
//! that policy, or may not render at all.

use platform_api::{DeletionPolicy, Phase, Platform, Retention, StepStatus};
use serde_json::Value;

use crate::compile::Program;
use crate::kube::{ObjectKey, kinds};
use crate::model::{Body, Content, Stated, StatedPolicy, Step, Target};
use crate::plan::pass::Pass;
use crate::plan::pass::stem;
use crate::render::Rendering;

/// What the spec says about deletion, as far as it can be read.
pub struct Policies<'a> {
    pub rendering: Option<&'a Rendering<'a>>,
    components: Vec<StatedPolicy>,
    /// The Platform has moved to a revision that does not compile for it, and that may say anything.
    is_unread: bool,
}

impl<'a> Policies<'a> {
    pub fn rendered(rendering: &'a Rendering<'a>) -> Self {
        Self { rendering: Some(rendering), components: rendering.stated.clone(), is_unread: false }
    }

    /// For a spec that does not render. `program` is there if it compiles.
    pub fn unrendered(program: Option<&Program>, platform: &Platform) -> Self {
        let is_moving = platform.status.as_ref().is_some_and(|status| status.target_revision != status.revision);
        let components = match program {
            Some(program) => program.components.iter().map(|it| it.stated.clone()).collect(),
            None => {
                let patches = platform.spec.patches.iter().filter(|it| it.patch.0.contains_key("deletionPolicy"));
                let patched = patches.map(|it| {
                    let mut component = Value::Object(it.patch.0.clone());
                    component["name"] = it.component.as_str().into();
                    StatedPolicy::of(&component)
                });
                platform.spec.components.iter().map(StatedPolicy::of).chain(patched).collect()
            }
        };
        Self { rendering: None, components, is_unread: program.is_none() && is_moving }
    }

    /// The components that run before the Platform is deleted.
    pub fn hooks(&self) -> impl Iterator<Item = &str> {
        self.components.iter().filter(|it| it.is_hook).map(|it| it.name.as_str())
    }

    /// Gives a step from status the retention that counts now.
    pub fn settle(&self, pass: &Pass, step: &mut StepStatus) {
        let Some((Target { key, .. }, stored)) = Target::owned_by(step, pass.platform).zip(step.retention) else {
            return;
        };
        let steps = || self.rendering.into_iter().flat_map(|it| &it.steps);
        if let Some(desired) = steps().filter_map(Step::desired).find(|it| it.target.key == key) {
            step.retention = Some(desired.retention);
        } else if steps().any(|it| matches!(&it.body, Body::Await(awaited) if awaited.key == key)) {
            // The spec now expects someone else to provide this very object.
            step.retention = Some(retained(stored, true));
        } else {
            step.retention = Some(self.safest(pass, step, &key, self.inherited(step, stored)));
        }
    }

    fn main_of(&self, step: &StepStatus) -> Option<&Step> {
        self.rendering?.main_step_of(step)
    }

    /// A dropped step follows its component's present policy, unless its list entry said `Delete` or it was explicitly
    /// retained.
    fn inherited(&self, step: &StepStatus, stored: Retention) -> Retention {
        let is_decided = stored.delete_with_entry || stored.explicit && stored.policy == DeletionPolicy::Retain;
        match self.main_of(step).and_then(Step::desired).map(|main| main.retention) {
            Some(current) if current.data && !is_decided => {
                Retention { policy: current.policy, explicit: current.explicit, ..stored }
            }
            _ => stored,
        }
    }

    fn safest(&self, pass: &Pass, step: &StepStatus, key: &ObjectKey, stored: Retention) -> Retention {
        let content = pass.kinds.traits(&key.kind).content;
        // A `resource` counts as data whenever it is retained. A pooler or a user is only retained beside data.
        let is_resource =
            stem(step).split_once('.').is_some_and(|(_, name)| name == "object") && key.kind != kinds::JOB;
        let is_kept = stored.policy == DeletionPolicy::Retain;
        match self.stated(step, stored) {
            _ if content == Content::Backup => stored,
            Some(Stated::Retain) => retained(stored, is_resource || self.is_superseded(pass, step)),
            Some(Stated::Unknown) if content == Content::Data => retained(stored, is_resource),
            Some(Stated::Unset) if content == Content::Data && !is_kept => {
                Retention { explicit: false, ..retained(stored, is_resource) }
            }
            Some(_) => stored,
            None => recorded(pass, step, key).filter(|it| safety(*it) > safety(stored)).unwrap_or(stored),
        }
    }

    /// What the spec says of a step; `None` if it no longer has the step's component.
    fn stated(&self, step: &StepStatus, stored: Retention) -> Option<Stated> {
        let Some(component) = self.components.iter().rfind(|it| it.covers(step)) else {
            return self.is_unread.then_some(Stated::Unknown);
        };
        // The component's policy may differ from one item of a `forEach` to the next.
        let of_unit = self.main_of(step).and_then(Step::desired).map(|main| match main.retention {
            Retention { explicit: false, .. } => Stated::Unset,
            Retention { policy: DeletionPolicy::Retain, .. } => Stated::Retain,
            Retention { policy: DeletionPolicy::Delete, .. } => Stated::Delete,
        });
        Some(match component.of_entry(stem(step)) {
            None if stored.delete_with_entry => Stated::Delete,
            None | Some(Stated::Unset) => of_unit.unwrap_or(component.policy),
            Some(of_entry) => of_entry,
        })
    }

    /// Whether a step's component goes on with another main object or another type, and not merely without this step.
    fn is_superseded(&self, pass: &Pass, step: &StepStatus) -> bool {
        let is_new = |main: &Step| pass.platform.status.as_ref().is_none_or(|it| it.step(&main.name).is_none());
        self.main_of(step).is_some_and(|main| main.name == stem(step) || is_new(main) && main.unit() == step.unit())
    }
}

fn retained(stored: Retention, is_data: bool) -> Retention {
    Retention { policy: DeletionPolicy::Retain, explicit: true, data: stored.data || is_data, delete_with_entry: false }
}

/// An explicit `Retain` is the safest, since the Platform's `deletionPolicy: Delete` does not override it.
fn safety(retention: Retention) -> u8 {
    if retention.policy == DeletionPolicy::Retain { 1 + u8::from(retention.explicit) } else { 0 }
}

/// The retention on the object itself. It is the newer one if the controller died between that write and status.
fn recorded(pass: &Pass, step: &StepStatus, key: &ObjectKey) -> Option<Retention> {
    // A retained step has followed its component's later policies, which its record has not.
    let is_readable = step.phase != Phase::Retained && pass.may_touch(key).is_ok();
    Some(pass.own_record(is_readable.then(|| pass.view.child(key))?.object()?)?.retention)
}
