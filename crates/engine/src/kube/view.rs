//! What the engine knows of a cluster.
//!
//! The engine asks and never waits. A question that the caller cannot answer yet gets an `Unknown`; the caller
//! notes it, finds the answer, and runs the engine again. That keeps the engine pure while letting it decide what
//! is worth looking at.

use std::sync::Arc;

use serde_json::Value;

use super::kinds;
use super::object::{Kind, Object, ObjectKey};
use crate::wasm::Module;

/// The answer to a question about one object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Seen {
    /// Not looked up yet, or the lookup failed.
    Unknown,
    /// There is no such object.
    Absent,
    /// The object, possibly a little out of date.
    Present(Arc<Object>),
}

impl Seen {
    /// The object, if there is one.
    pub fn object(&self) -> Option<&Arc<Object>> {
        match self {
            Self::Present(object) => Some(object),
            Self::Unknown | Self::Absent => None,
        }
    }

    /// Looks again in another way if the object seems absent.
    pub(crate) fn or_else(self, look: impl FnOnce() -> Self) -> Self {
        if matches!(self, Self::Absent) { look() } else { self }
    }
}

/// What discovery says about a kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Served {
    /// Not looked up yet, or discovery failed.
    Unknown,
    /// The cluster has no such kind.
    Missing,
    /// The cluster serves it.
    As(Arc<ApiInfo>),
}

/// How a cluster serves a kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApiInfo {
    /// Served versions, the preferred one first.
    pub versions: Vec<String>,
    /// The resource name in URLs and RBAC rules.
    pub plural: String,
    /// Whether its objects live in namespaces.
    pub namespaced: bool,
    /// Whether it has a status subresource.
    pub has_status: bool,
}

/// The objects of one kind in one namespace that carry one label value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Selection {
    /// Their kind.
    pub kind: Kind,
    /// Their namespace.
    pub namespace: String,
    /// The label's key. The controller keeps one watch for each kind and key, so use few.
    pub label: &'static str,
    /// The label's value.
    pub value: String,
}

/// A read-only view of a cluster.
pub trait View {
    /// How a kind is served.
    fn served(&self, kind: &Kind) -> Served;

    /// An object that we manage. It may be reported absent merely because it lacks our label.
    fn child(&self, key: &ObjectKey) -> Seen;

    /// Any object, whoever made it. A Secret comes with digests in place of its values.
    fn get(&self, key: &ObjectKey) -> Seen;

    /// An object that only serves to judge the Platform's own, such as a StorageClass. The Platform's account needs no
    /// right to it, so it must never reach an expression.
    fn evidence(&self, key: &ObjectKey) -> Seen {
        self.get(key)
    }

    /// An object as the API server has it now, past every cache. Each call costs a request.
    fn read(&self, key: &ObjectKey) -> Seen;

    /// The objects in a selection, sorted by name; `None` while unknown. A kind that is not served has none.
    fn select(&self, selection: &Selection) -> Option<Vec<Arc<Object>>>;

    /// The Warning events about an object, oldest first; `None` while unknown. Each call costs a request.
    fn warnings(&self, _about: &Object) -> Option<Vec<Arc<Object>>> {
        Some(Vec::new())
    }

    /// The OpenAPI schema of a custom kind at one version; `None` while unknown, `Null` if it cannot be read.
    fn schema(&self, _kind: &Kind, _version: &str) -> Option<Arc<Value>> {
        Some(Arc::new(Value::Null))
    }

    /// The module with a SHA-256; `None` while unknown.
    fn module(&self, _sha256: &str) -> Option<LoadedModule> {
        None
    }

    /// Says which component the next questions are for, by its place in dependency order; `None` for the whole
    /// Platform.
    fn focus(&self, _component: Option<usize>) {}

    /// Why questions about a kind go unanswered, if a lookup has failed.
    fn trouble(&self, _kind: &Kind) -> Option<Trouble> {
        None
    }
}

/// A compiled module, or why there is none.
pub type LoadedModule = Result<Arc<Module>, String>;

/// A failed lookup.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trouble {
    /// The account lacks the right, so waiting will not help.
    pub forbidden: bool,
    /// What went wrong.
    pub message: String,
}

/// Some objects, or `None` while the view cannot tell.
pub type Found = Option<Vec<Arc<Object>>>;

impl dyn View + '_ {
    pub(crate) fn labelled(&self, kind: Kind, namespace: &str, label: &'static str, value: &str) -> Found {
        self.select(&Selection { kind, namespace: namespace.to_owned(), label, value: value.to_owned() })
    }

    /// An object that is probably a child. Those are watched already, so asking for a child first saves a watch.
    pub(crate) fn find(&self, key: &ObjectKey) -> Seen {
        if key.name.is_empty() { Seen::Absent } else { self.child(key).or_else(|| self.get(key)) }
    }

    /// A child. The cache may lag, or the child may have lost our label, so the API server confirms an absence.
    pub(crate) fn confirmed_child(&self, key: &ObjectKey) -> Seen {
        self.child(key).or_else(|| self.read(key))
    }

    pub(crate) fn storage_class(&self, name: &str) -> Seen {
        if name.is_empty() { Seen::Absent } else { self.evidence(&ObjectKey::new(kinds::STORAGE_CLASS, "", name)) }
    }
}
