//! Whether an object may be deleted when it leaves the spec, or when its Platform goes.
//!
//! Status has the policy with which the object was last rendered. But the edit that stops rendering it may also change
//! that policy, or may not render at all.

use platform_api::{DeletionPolicy, Phase, PlatformDeletionPolicy, Retention, StepStatus};
use serde_json::Value;

use crate::compile::Program;
use crate::kube::{Kind, ObjectKey, kinds};
use crate::model::{Body, Content, Desired, Problem, Reason, Stated, StatedPolicy, Step, Target};
use crate::plan::pass::{Pass, stem};
use crate::render::Rendering;

/// Proof that the user has let an object go. Only [`Policies::consent`] gives one.
#[derive(Clone, Debug)]
pub struct Consent(ObjectKey);

impl Consent {
    pub fn object(&self) -> &ObjectKey {
        &self.0
    }
}

/// What the spec says about deletion, as far as it can be read.
pub struct Policies<'a> {
    pub rendering: Option<&'a Rendering<'a>>,
    components: Vec<StatedPolicy>,
    /// The components cannot be read, or are those of a new revision that does not compile. They may say anything.
    is_unread: bool,
}

impl<'a> Policies<'a> {
    pub fn rendered(rendering: &'a Rendering<'a>) -> Self {
        Self { rendering: Some(rendering), components: rendering.stated.clone(), is_unread: false }
    }

    /// For a spec that does not render.
    pub fn unrendered(program: Result<&Program, &[Problem]>, pass: &Pass) -> Self {
        let hides_policies = |it: &Problem| it.reason == Reason::Unreadable && it.path.key_at(1) != "parameters";
        let (is_hidden, program) = (program.err().is_some_and(|all| all.iter().any(hides_policies)), program.ok());
        let platform = pass.platform;
        let is_moving = platform.status.as_ref().is_some_and(|status| status.target_revision != status.revision);
        let components = match program {
            Some(program) => program.stated(),
            None => {
                let patches = platform.spec.patches.iter();
                let patches =
                    patches.filter(|it| it.patch.0.keys().any(|key| key == "deletionPolicy" || key == "existing"));
                let patched = patches.map(|it| {
                    let mut component = Value::Object(it.patch.0.clone());
                    component["name"] = it.component.as_str().into();
                    StatedPolicy::of(&component)
                });
                // A Blueprint's expression may now say `Retain`, through the very parameters that do not compile.
                let computed = pass.ledger.computed.iter().filter(|_| platform.spec.blueprint.is_some());
                let computed = computed.map(|name| StatedPolicy::unknown(name));
                computed.chain(platform.spec.components.iter().map(StatedPolicy::of)).chain(patched).collect()
            }
        };
        Self { rendering: None, components, is_unread: is_hidden || program.is_none() && is_moving }
    }

    /// The components that run before the Platform is deleted.
    pub fn hooks(&self) -> impl Iterator<Item = &str> {
        self.components.iter().filter(|it| it.is_hook).map(|it| it.name.as_str())
    }

    /// Notes in the ledger what a teardown must know if the Blueprint cannot be read by then.
    pub fn note(pass: &mut Pass, rendering: &Rendering) {
        let components = rendering.scope.program.stated().into_iter();
        let computed = components.filter(|it| it.policy == Stated::Unknown && pass.platform.spec.blueprint.is_some());
        pass.ledger.computed = computed.map(|it| it.name).collect();
    }

    /// Decides whether a step's object may be deleted; `None` if it stays.
    pub fn consent(&self, pass: &Pass, step: &StepStatus) -> Option<Consent> {
        let key = Target::owned_by(step, pass.platform)?.key;
        let retention = self.retention(pass, step, &key, step.retention?);
        let says_retain = retention.policy == DeletionPolicy::Retain;
        let stays = if says_retain && pass.kinds.traits(&key.kind).content == Content::Backup {
            true
        } else if pass.is_deleting() {
            let offboards = pass.platform.spec.deletion_policy == Some(PlatformDeletionPolicy::Delete);
            says_retain && (retention.explicit || !offboards)
        } else {
            self.rendering.is_none() || self.desired(&key).is_some() || self.outlasts_edit(step, retention)
        };
        (!stays).then_some(Consent(key))
    }

    fn outlasts_edit(&self, step: &StepStatus, retention: Retention) -> bool {
        let says_retain = retention.policy == DeletionPolicy::Retain;
        match self.main_of(step) {
            None => says_retain,
            // The component now awaits its server, and clients may still need that one's databases and users.
            Some(main) if main.desired().is_none() => says_retain || retention.data,
            // After a restore the list still has this entry, with a new object. Deleting the old one would drop a
            // database of the server that was kept to go back to.
            Some(_) if self.steps().any(|it| it.name == stem(step)) => retention.data,
            // Only one of the component's list entries goes. A slip in a list is the usual way to lose data, so only
            // the entry's own policy can delete that, never the component's.
            Some(_) => retention.data && !retention.delete_with_entry,
        }
    }

    /// Gives a step from status the retention that counts now.
    pub fn settle(&self, pass: &Pass, step: &mut StepStatus) {
        if let Some((target, stored)) = Target::owned_by(step, pass.platform).zip(step.retention) {
            step.retention = Some(self.retention(pass, step, &target.key, stored));
        }
    }

    /// Keeps a `Retain` of an invalid spec in status, since the edit that mends the spec may remove the component.
    pub fn keep_retain(&self, pass: &Pass, step: &mut StepStatus) {
        if step.retention.is_some_and(|stored| self.stated(step, stored) == Some(Stated::Retain)) {
            self.settle(pass, step);
        }
    }

    fn retention(&self, pass: &Pass, step: &StepStatus, key: &ObjectKey, stored: Retention) -> Retention {
        match self.desired(key) {
            Some(desired) => desired.retention,
            None if self.is_awaited(step, key) => retained(stored, true),
            None => self.safest(pass, step, key, self.inherited(step, key, stored)),
        }
    }

    fn steps(&self) -> impl Iterator<Item = &Step> {
        self.rendering.into_iter().flat_map(|it| &it.steps)
    }

    fn desired(&self, key: &ObjectKey) -> Option<&Desired> {
        self.steps().filter_map(Step::desired).find(|it| it.target.key == *key)
    }

    fn main_of(&self, step: &StepStatus) -> Option<&Step> {
        self.rendering?.main_step_of(step)
    }

    /// Whether the spec expects someone else to provide this very object, or may do so once it renders.
    fn is_awaited(&self, step: &StepStatus, key: &ObjectKey) -> bool {
        let is_rendered = |name: &str| self.steps().any(|it| it.unit() == name && it.target().is_some());
        self.steps().any(|it| matches!(&it.body, Body::Await(awaited) if awaited.key == *key))
            || self.components.iter().any(|it| it.may_await(step, key) && !is_rendered(&it.name))
    }

    /// A dropped step follows its component's present policy, unless its list entry said `Delete` or it was explicitly
    /// retained. A policy that was written for another type of component says nothing about it.
    fn inherited(&self, step: &StepStatus, key: &ObjectKey, stored: Retention) -> Retention {
        let is_decided = stored.delete_with_entry || stored.explicit && stored.policy == DeletionPolicy::Retain;
        match self.main_of(step).and_then(Step::desired) {
            Some(main) if main.retention.data && !is_decided && is_same_type(&main.target.key.kind, &key.kind) => {
                Retention { policy: main.retention.policy, explicit: main.retention.explicit, ..stored }
            }
            _ => stored,
        }
    }

    fn safest(&self, pass: &Pass, step: &StepStatus, key: &ObjectKey, stored: Retention) -> Retention {
        let content = pass.kinds.traits(&key.kind).content;
        // A `resource` counts as data whenever it is retained. A pooler or a user is only retained beside data.
        let is_resource = within_unit(step) == "object" && key.kind != kinds::JOB;
        let is_kept = stored.policy == DeletionPolicy::Retain;
        match self.stated(step, stored) {
            _ if content == Content::Backup => stored,
            Some(Stated::Retain) => retained(stored, is_resource || self.is_superseded(pass, step)),
            Some(Stated::Unknown) if content == Content::Data => retained(stored, is_resource),
            Some(Stated::Unset) if content == Content::Data && !is_kept => {
                Retention { explicit: false, ..retained(stored, is_resource) }
            }
            Some(_) => stored,
            None => recorded(pass, step, key).filter(|it| is_safer(*it, stored)).unwrap_or(stored),
        }
    }

    /// What the spec says of a step; `None` if it no longer has the step's component.
    fn stated(&self, step: &StepStatus, stored: Retention) -> Option<Stated> {
        let Some(component) = self.components.iter().rfind(|it| it.covers(step)) else {
            // A type that cannot be compiled may say anything. One that has dropped the component says nothing.
            let outer = self.components.iter().filter(|it| it.encloses(step)).map(|it| it.policy);
            let outer =
                outer.map(|it| if it == Stated::Unset && self.rendering.is_none() { Stated::Unknown } else { it });
            let outer = Some(outer.fold(Stated::Unset, Stated::inside))
                .filter(|it| matches!(it, Stated::Retain | Stated::Unknown));
            return outer.or(self.is_unread.then_some(Stated::Unknown));
        };
        // The component's policy may differ from one item of a `forEach` to the next.
        let of_unit = self.main_of(step).and_then(Step::desired).map(|main| match main.retention {
            Retention { explicit: false, .. } => Stated::Unset,
            Retention { policy: DeletionPolicy::Retain, .. } => Stated::Retain,
            Retention { policy: DeletionPolicy::Delete, .. } => Stated::Delete,
        });
        Some(match component.of_entry(within_unit(step)) {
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

/// A step's name within its component, such as `topic.orders`.
fn within_unit(step: &StepStatus) -> &str {
    stem(step).get(step.unit().len() + 1..).unwrap_or_default()
}

fn retained(stored: Retention, is_data: bool) -> Retention {
    Retention { policy: DeletionPolicy::Retain, explicit: true, data: stored.data || is_data, delete_with_entry: false }
}

/// An explicit `Retain` is the safest, since the Platform's `deletionPolicy: Delete` does not override it.
pub fn is_safer(one: Retention, other: Retention) -> bool {
    let safety = |it: Retention| if it.policy == DeletionPolicy::Retain { 1 + u8::from(it.explicit) } else { 0 };
    safety(one) > safety(other)
}

/// Whether two kinds can belong to one type of component, as a Cluster and a Database do.
pub(super) fn is_same_type(one: &Kind, other: &Kind) -> bool {
    one == other || one.group == other.group && one.group.contains('.')
}

/// The retention on the object itself. It is the newer one if the controller died between that write and status.
fn recorded(pass: &Pass, step: &StepStatus, key: &ObjectKey) -> Option<Retention> {
    // A retained step has followed its component's later policies, which its record has not.
    let is_readable = step.phase != Phase::Retained && pass.may_touch(key).is_ok();
    Some(pass.own_record(is_readable.then(|| pass.partial_view().confirmed_child(key))?.object()?)?.retention)
}
