//! A cluster held in memory, for work without a cluster and for tests.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::kinds;
use super::object::{Kind, Object, ObjectKey};
use super::view::{ApiInfo, LoadedModule, Seen, Selection, Served, View};

const CLUSTER_SCOPED: &[(&str, &[&str])] = &[
    ("", &["Namespace", "Node", "PersistentVolume"]),
    (
        "admissionregistration.k8s.io",
        &[
            "MutatingAdmissionPolicy",
            "MutatingAdmissionPolicyBinding",
            "MutatingWebhookConfiguration",
            "ValidatingAdmissionPolicy",
            "ValidatingAdmissionPolicyBinding",
            "ValidatingWebhookConfiguration",
        ],
    ),
    ("apiextensions.k8s.io", &["CustomResourceDefinition"]),
    ("apiregistration.k8s.io", &["APIService"]),
    ("certificates.k8s.io", &["CertificateSigningRequest"]),
    ("flowcontrol.apiserver.k8s.io", &["FlowSchema", "PriorityLevelConfiguration"]),
    ("networking.k8s.io", &["IPAddress", "IngressClass", "ServiceCIDR"]),
    ("node.k8s.io", &["RuntimeClass"]),
    ("rbac.authorization.k8s.io", &["ClusterRole", "ClusterRoleBinding"]),
    ("resource.k8s.io", &["DeviceClass", "ResourceSlice"]),
    ("scheduling.k8s.io", &["PriorityClass"]),
    ("storage.k8s.io", &["CSIDriver", "CSINode", "StorageClass", "VolumeAttachment", "VolumeAttributesClass"]),
];

/// A view that knows every answer: it holds what was inserted and nothing else.
///
/// Unless told otherwise it serves every kind, as `v1` and without a status subresource.
#[derive(Clone, Debug, Default)]
pub struct FixedView {
    objects: BTreeMap<ObjectKey, Arc<Object>>,
    served: BTreeMap<Kind, Served>,
    schemas: BTreeMap<(Kind, String), Arc<Value>>,
    modules: BTreeMap<String, LoadedModule>,
}

impl FixedView {
    /// Adds an object, or replaces the one with its key.
    pub fn insert(&mut self, object: impl Into<Object>) {
        let object = object.into();
        self.objects.insert(object.key(), Arc::new(object));
    }

    /// Removes an object and returns it.
    pub fn remove(&mut self, key: &ObjectKey) -> Option<Arc<Object>> {
        self.objects.remove(key)
    }

    /// An empty view in which some kinds have a status subresource.
    pub fn expecting_status(kinds: impl IntoIterator<Item = Kind>) -> Self {
        let mut view = Self::default();
        for kind in kinds {
            if let Served::As(api) = view.served(&kind) {
                view.serve(kind, Served::As(Arc::new(ApiInfo { has_status: true, ..ApiInfo::clone(&api) })));
            }
        }
        view
    }

    /// Sets what discovery says about a kind.
    pub fn serve(&mut self, kind: Kind, served: Served) {
        self.served.insert(kind, served);
    }

    /// Sets the OpenAPI schema of a kind at one version.
    pub fn set_schema(&mut self, kind: Kind, version: &str, schema: Value) {
        self.schemas.insert((kind, version.to_owned()), Arc::new(schema));
    }

    /// Adds the module with a SHA-256.
    pub fn set_module(&mut self, sha256: &str, module: LoadedModule) {
        self.modules.insert(sha256.into(), module);
    }

    /// Every object, in the order of their keys.
    pub fn objects(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.objects.values()
    }

    fn all_of(&self, kind: &Kind, namespace: &str) -> impl Iterator<Item = &Arc<Object>> {
        self.objects
            .range(ObjectKey::new(kind.clone(), namespace, "")..)
            .take_while(move |(key, _)| key.kind == *kind && key.namespace == namespace)
            .map(|(_, object)| object)
    }
}

impl FromIterator<Value> for FixedView {
    fn from_iter<I: IntoIterator<Item = Value>>(objects: I) -> Self {
        let mut view = Self::default();
        objects.into_iter().for_each(|object| view.insert(object));
        view
    }
}

impl View for FixedView {
    fn module(&self, sha256: &str) -> Option<LoadedModule> {
        self.modules.get(sha256).cloned()
    }

    fn served(&self, kind: &Kind) -> Served {
        self.served.get(kind).cloned().unwrap_or_else(|| {
            let cluster_scoped =
                CLUSTER_SCOPED.iter().any(|(group, names)| kind.group == *group && names.contains(&&*kind.name));
            Served::As(Arc::new(ApiInfo {
                versions: vec![if kind.group == "autoscaling" { "v2" } else { "v1" }.to_owned()],
                plural: plural(&kind.name),
                namespaced: !cluster_scoped,
                has_status: false,
            }))
        })
    }

    fn child(&self, key: &ObjectKey) -> Seen {
        self.get(key)
    }

    fn get(&self, key: &ObjectKey) -> Seen {
        self.objects.get(key).cloned().map_or(Seen::Absent, Seen::Present)
    }

    fn read(&self, key: &ObjectKey) -> Seen {
        self.get(key)
    }

    fn select(&self, selection: &Selection) -> Option<Vec<Arc<Object>>> {
        let all = self.all_of(&selection.kind, &selection.namespace);
        Some(all.filter(|object| object.label(selection.label) == Some(&selection.value)).cloned().collect())
    }

    fn warnings(&self, about: &Object) -> Option<Vec<Arc<Object>>> {
        let mut events: Vec<_> = self
            .all_of(&kinds::EVENT, about.namespace())
            .filter(|event| event.text("/type") == "Warning")
            .filter(|event| event.at("/involvedObject/kind") == about.at("/kind"))
            .filter(|event| event.text("/involvedObject/name") == about.name())
            .cloned()
            .collect();
        events.sort_by_key(|event| event.time("/lastTimestamp"));
        Some(events)
    }

    fn schema(&self, kind: &Kind, version: &str) -> Option<Arc<Value>> {
        Some(self.schemas.get(&(kind.clone(), version.to_owned())).cloned().unwrap_or_default())
    }
}

/// The usual resource name of a kind. Only discovery knows for sure.
fn plural(kind: &str) -> String {
    let name = kind.to_lowercase();
    match name.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{stem}ies"),
        _ if name.ends_with(['s', 'x']) => format!("{name}es"),
        _ => format!("{name}s"),
    }
}
