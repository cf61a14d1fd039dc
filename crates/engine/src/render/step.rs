//! What a render produces.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use jiff::SignedDuration;
use platform_api::{Adopt, Retention};
use serde_json::Value;

use crate::compile::Node;
use crate::digest;
use crate::expr::{Data, SecretKey};
use crate::ledger::RunId;
use crate::object::{Kind, ObjectKey};

/// One component, expanded.
#[derive(Debug)]
pub struct Group {
    /// The component's name.
    pub name: String,
    /// Its type, such as `postgres`.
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

/// One step.
#[derive(Clone, Debug)]
pub struct Step {
    /// `<component>.<step>`.
    pub name: String,
    /// Its group.
    pub group: usize,
    /// Steps of the same component that it waits for. They come earlier.
    pub after: Vec<(usize, Wait)>,
    /// Its dependencies, as status and records list them.
    pub depends_on: Vec<String>,
    /// What it does.
    pub body: Body,
    /// Whether this is the component's main object.
    pub main: bool,
    /// Why some of its values are not known yet. They stand in the manifest as [`super::UNKNOWN`].
    pub waiting: Option<String>,
    /// The component's settings.
    pub rules: Arc<Rules>,
}

impl Step {
    /// The object that it writes.
    pub fn desired(&self) -> Option<&Desired> {
        if let Body::Write(desired) = &self.body { Some(desired) } else { None }
    }

    /// The object that it writes or awaits.
    pub fn target(&self) -> Option<&Target> {
        match &self.body {
            Body::Write(desired) => Some(&desired.target),
            Body::Await(target) => Some(target),
            Body::Skipped(_) | Body::Undecided | Body::Kinds(_) => None,
        }
    }

    /// The start of its name: the component, with the item of a `forEach`.
    pub fn unit(&self) -> &str {
        self.name.split_once('.').map_or(&self.name, |(unit, _)| unit)
    }
}

/// What an edge waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// The current spec has been written.
    Applied,
    /// The current spec has taken effect.
    Ready,
}

/// What a step does.
#[derive(Clone, Debug)]
pub enum Body {
    /// Nothing, for this reason.
    Skipped(&'static str),
    /// It depends on values that are not known yet.
    Undecided,
    /// Writes an object.
    Write(Arc<Desired>),
    /// Waits for an object that someone else makes.
    Await(Target),
    /// Waits until kinds are served.
    Kinds(Vec<Kind>),
}

/// An object, and the version at which we use it.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    /// Its identity.
    pub key: ObjectKey,
    /// Its `apiVersion`.
    pub api_version: String,
}

/// An object that we write.
#[derive(Clone, Debug)]
pub struct Desired {
    /// Which object.
    pub target: Target,
    /// Its manifest, without our annotations.
    pub manifest: Value,
    /// What becomes of it when it leaves.
    pub retention: Retention,
    /// Fields that are left to others once it exists.
    pub ignore: Vec<String>,
    /// How it is handled.
    pub role: Role,
    /// Settings of the Platform that this kind has no place for.
    pub unset: Vec<String>,
    pub(super) digest: OnceLock<String>,
}

impl Desired {
    /// The digest of its manifest.
    pub fn digest(&self) -> &str {
        self.digest.get_or_init(|| digest::of(&self.manifest))
    }

    pub(super) fn manifest_mut(shared: &mut Arc<Self>) -> &mut Value {
        let own = Arc::make_mut(shared);
        own.digest = OnceLock::new();
        &mut own.manifest
    }
}

/// How an object is handled.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Role {
    /// Applied, and kept so.
    #[default]
    Plain,
    /// A Cluster built from a backup: it replaces its predecessor without an approval.
    Restored,
    /// A Deployment whose pods are replaced when these values change.
    App(Vec<SecretKey>),
    /// A Secret whose keys get random values of these lengths.
    Generated(BTreeMap<String, u32>),
    /// A Job.
    Job(Run),
    /// A Backup that comes before a run.
    Backup(Run),
}

/// One run of a job.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    /// The Job's name.
    pub job: String,
    /// Which run.
    pub id: RunId,
    /// It runs only when the Platform is deleted.
    pub before_delete: bool,
}

/// The settings that a component's steps share.
#[derive(Debug, Default)]
pub struct Rules {
    /// How long a step may stay unready.
    pub timeout: Option<SignedDuration>,
    /// Whether existing objects may be taken over.
    pub adopt: Option<Adopt>,
    /// The token that approves the component as it is now written, if it needs approval.
    pub approval: Option<String>,
    /// Whether a change to an immutable field remakes the object.
    pub recreate: bool,
    /// What the start of its step names was before a rename.
    pub former_unit: Option<String>,
    pub(crate) ready_when: Option<Arc<Node>>,
    pub(crate) failed_when: Option<Arc<Node>>,
    pub(crate) each: Option<Data>,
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
