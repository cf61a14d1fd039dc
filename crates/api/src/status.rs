//! A Platform's status. It follows kstatus, and its steps are also the inventory that deletion works from.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Any, DeletionPolicy, is_default};

/// Where the Platform stands.
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlatformStatus {
    /// The generation that this status describes.
    #[serde(default)]
    #[schemars(extend("default" = -1))]
    pub observed_generation: i64,
    /// Steps that are ready, out of all that are not skipped or leaving, such as `5/8`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub progress: String,
    /// `Ready`, `Reconciling` and `Stalled`, `BackupHealthy` where backups are set up, `Warning` while a field has no
    /// effect, then `<component>/Ready`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    /// Every step in graph order, then those that are leaving or retained.
    #[serde(default, skip_serializing_if = "is_default")]
    pub steps: Vec<StepStatus>,
    /// The values of `spec.outputs`, each once the components that it reads are Ready.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outputs: BTreeMap<String, Any>,
    /// The BlueprintRevision on which the Platform was last Ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// The BlueprintRevision that it is headed for, or is on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_revision: Option<String>,
    /// The last value of the retry annotation that was acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_handled_retry: Option<String>,
    /// A copy of the runs and generated values in the ledger annotation, which `kubectl replace` would drop.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ledger: Option<String>,
}

impl PlatformStatus {
    /// The condition of a type.
    pub fn condition(&self, type_: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == type_)
    }

    /// Whether the condition of a type is `True`.
    pub fn is(&self, type_: &str) -> bool {
        self.condition(type_).is_some_and(Condition::is_true)
    }

    /// The step of a name.
    pub fn step(&self, name: &str) -> Option<&StepStatus> {
        self.steps.iter().find(|step| step.name == name)
    }
}

/// One aspect of an object's state.
#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// The aspect.
    #[serde(rename = "type")]
    pub type_: String,
    /// Whether it holds.
    pub status: ConditionStatus,
    /// Why, in one word for programs.
    pub reason: String,
    /// Why, for people.
    #[serde(default)]
    pub message: String,
    /// When `status` last changed.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub last_transition_time: Timestamp,
    /// The generation that this condition describes.
    #[serde(default)]
    pub observed_generation: i64,
}

impl Condition {
    /// Whether it holds.
    pub fn is_true(&self) -> bool {
        self.status == ConditionStatus::True
    }
}

/// Whether a condition holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
pub enum ConditionStatus {
    True,
    False,
    Unknown,
}

impl From<bool> for ConditionStatus {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

/// One step: one Kubernetes object.
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StepStatus {
    /// `<component>.<step>`. An object that another has replaced in its step has `@<object name>` added.
    pub name: String,
    /// The component, where `forEach` makes the name start with something else. In a type it is `<component>.<inner>`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub component: Option<String>,
    /// The object, once its name is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<ObjectRef>,
    /// The steps that it waits for. `<component>.*` stands for all steps of a large component.
    #[serde(default)]
    #[schemars(!default)]
    pub depends_on: Vec<String>,
    /// Where it stands.
    pub phase: Phase,
    /// `Ready`, and `BackupHealthy` for a PostgreSQL cluster with backups.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    /// When it began working towards its current spec, or last stopped being Ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub started_at: Option<Timestamp>,
    /// The token that approves what it waits for, through the annotation `platform-operator.dev/approve`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<String>,
    /// What becomes of the object when it leaves. Unset for an object that is not ours.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention: Option<Retention>,
    /// The last write.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applied: Option<Applied>,
    /// Set once the step has left the spec: the components that must be Ready before its object may go.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub former_dependents: Option<Vec<String>>,
}

impl StepStatus {
    /// Its `Ready` condition.
    pub fn ready(&self) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == "Ready")
    }

    /// The start of its name: the component, with the item of a `forEach`.
    pub fn unit(&self) -> &str {
        unit_of(&self.name, self.component.as_deref().map_or(0, |it| it.matches('.').count()))
    }

    /// The component that it belongs to.
    pub fn component(&self) -> &str {
        self.component.as_deref().unwrap_or_else(|| self.unit())
    }

    /// Its component, after the components of the types that this is inside: `a`, `a.b`, `a.b.c`.
    pub fn components(&self) -> impl DoubleEndedIterator<Item = &str> {
        enclosing(self.component())
    }

    /// Whether an entry of another step's `dependsOn` means this step.
    pub fn is_named_by(&self, dependency: &str) -> bool {
        dependency == self.name
            || dependency.strip_suffix(".*").is_some_and(|all| self.components().any(|it| it == all))
    }
}

/// The start of a step's name that stands for its component, which is `depth` types deep.
pub fn unit_of(step: &str, depth: usize) -> &str {
    step.match_indices('.').nth(depth).map_or(step, |(end, _)| &step[..end])
}

/// For the component `a.b.c`: `a`, `a.b` and itself.
pub fn enclosing(component: &str) -> impl DoubleEndedIterator<Item = &str> {
    component.match_indices('.').map(|(end, _)| &component[..end]).chain([component])
}

/// Where a step stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
pub enum Phase {
    #[default]
    Pending,
    AwaitingApproval,
    Progressing,
    Ready,
    Degraded,
    Failed,
    Skipped,
    Deleting,
    Retained,
}

/// Names an object.
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObjectRef {
    /// Its API version.
    pub api_version: String,
    /// Its kind.
    pub kind: String,
    /// Its namespace, if not the Platform's; empty for a cluster-scoped object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Its name.
    pub name: String,
    /// Its UID, once it has been seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
}

/// What becomes of an object when it leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Retention {
    /// What happens when its component or the Platform goes.
    pub policy: DeletionPolicy,
    /// The user wrote this policy, so the Platform's `deletionPolicy: Delete` does not override it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub explicit: bool,
    /// It may hold data: it is not remade unasked, and it stays when its component merely stops listing it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub data: bool,
    /// Its own list entry said `Delete`, so removing that entry deletes it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub delete_with_entry: bool,
}

/// The last write to an object.
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Applied {
    /// A digest of the manifest.
    pub hash: String,
    /// The generation that the write produced. An older observation is not trusted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub generation: i64,
    /// A digest of the fields that the write owned. When it changes, someone has edited the object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fields: Option<String>,
    /// The object has been Ready with this manifest.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ready: bool,
    /// The object has never been Ready since we made it, so nothing has used it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unused: bool,
}
