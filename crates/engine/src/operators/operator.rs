//! The trait that each operator's folder implements.

use jiff::Timestamp;
use serde_json::Value;

use crate::kube::{Kind, Object, View};
use crate::model::{Cause, KindHandler, Proof, Reason, Verdict};
use crate::operators::Beneath;
use crate::render::Type;

/// All that we know about one operator: what planning needs ([`KindHandler`]), and what explains it to a person.
#[allow(unused_variables)]
pub trait Operator: KindHandler {
    /// What is the same for all of its kinds.
    fn profile(&self) -> &'static Profile {
        &Profile::EMPTY
    }

    /// The workloads, pods and claims that an object's readiness rests on; `None` while the view cannot tell.
    fn beneath(&self, object: &Object, view: &dyn View, now: Timestamp) -> Option<Beneath> {
        Some(Beneath::default())
    }

    /// The likely cause when an object has gone without a status for long; `None` if that is no fault.
    fn why_untouched(&self, object: &Object, view: &dyn View) -> Option<Suspicion> {
        Suspicion::not_running(object, self.verdict(object, view))
    }

    /// Why the operator has stopped working on an object, if it has.
    fn why_halted(&self, object: &Object, view: &dyn View) -> Option<Cause> {
        None
    }

    /// Who picks images that a manifest does not name. An air-gapped cluster needs those mirrored too.
    fn image_chooser(&self, kind: &Kind, named_images: usize) -> Option<&'static str> {
        None
    }
}

/// What is the same for all of an operator's kinds.
pub struct Profile {
    /// Its component types.
    pub components: &'static [Type],
    /// The kinds that its components write, if its API group allows all. Metrics may use these as label values.
    pub kinds: &'static [Kind],
    /// Its parts that an admin installs.
    pub installations: &'static [Installation],
    /// How to find the database or broker pods that it runs.
    pub servers: Option<Servers>,
    /// Its finalizers.
    pub finalizers: &'static [Finalizer],
    /// What a running system notices of an edit.
    pub disruptions: &'static [Disruption],
    /// What to check when backups fail.
    pub backup_advice: &'static [&'static str],
    /// Its annotations that repeat a whole manifest, and so may hold secret values.
    pub manifest_annotations: &'static [&'static str],
    /// Where its pods' JSON log lines keep the message and level of the program that they wrap.
    pub log_format: Option<LogFormat>,
}

impl Profile {
    /// The profile of an operator about which there is nothing to say.
    pub const EMPTY: Self = Self {
        components: &[],
        kinds: &[],
        installations: &[],
        servers: None,
        finalizers: &[],
        disruptions: &[],
        backup_advice: &[],
        manifest_annotations: &[],
        log_format: None,
    };
}

/// How an operator, or a plugin of one, is installed in a cluster.
#[derive(Debug)]
pub struct Installation {
    /// Its name.
    pub name: &'static str,
    /// A kind that it serves.
    pub kind: Kind,
    /// The labels of its Deployment, in its own chart and manifests.
    pub selector: &'static str,
    /// The environment variable that lists the namespaces which it watches.
    pub scope_variable: Option<&'static str>,
    /// The oldest major and minor version whose schemas we are tested against.
    pub oldest: Option<(u32, u32)>,
    /// How to install it.
    pub install: &'static str,
    /// Whether a component, as written, needs it.
    pub needed_by: fn(&Value) -> bool,
}

/// The label by which an operator marks what it makes for a server.
#[derive(Debug)]
pub struct Servers {
    /// The kind that describes a server.
    pub kind: Kind,
    /// The label that holds the server's name.
    pub label: &'static str,
    /// The operator's own kinds that carry the label, besides pods, claims and workloads.
    pub parts: &'static [Kind],
}

/// A finalizer, and what to do when it holds a deletion.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Finalizer {
    pub name: &'static str,
    pub fix: &'static str,
}

/// JSON pointers into a log line.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct LogFormat {
    pub message: &'static str,
    pub level: &'static str,
}

/// What a running system notices of an edit to some kinds.
#[derive(Debug)]
pub struct Disruption {
    /// The kinds.
    pub kinds: &'static [Kind],
    /// The edit.
    pub when: Edit,
    /// What happens.
    pub effect: &'static str,
}

/// A sort of edit. Fields are written with dots.
#[derive(Debug)]
pub enum Edit {
    /// Any change to a field whose path starts with one of these.
    Touches(&'static [&'static str]),
    /// A smaller number in this field.
    Lowers(&'static str),
}

/// The likely cause of a stall, where nothing proves it.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Suspicion {
    pub likely: String,
    pub fix: String,
}

impl Suspicion {
    pub(crate) fn new(likely: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { likely: likely.into(), fix: fix.into() }
    }

    /// For a custom resource whose verdict is that its first status has yet to come.
    pub(crate) fn not_running(object: &Object, verdict: Proof<Verdict>) -> Option<Self> {
        let group = object.kind().group;
        let is_waiting = group.contains('.') && verdict.unwrap_or_else(|it| *it).reason == Reason::NoStatus;
        let fix = "Start the operator or widen what it watches. If the kind never gets a status, set readyWhen";
        is_waiting.then(|| Self::new(format!("the operator for {group} is not running, or does not watch it"), fix))
    }
}

/// A component's field of a type, unless it names a server that runs elsewhere.
pub fn managed<'a>(component: &'a Value, type_name: &str) -> Option<&'a Value> {
    component.get(type_name).filter(|body| body.get("external").is_none())
}
