//! The objects of a Helm release. Flux looks at them only while it installs or upgrades, and stays Ready afterwards.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::kube::{Found, Kind, Object, ObjectKey, Seen, View, kinds, naming, or, text};
use crate::operators::kubernetes::Kubernetes;
use crate::operators::{Descendants, Operator, filtered};

/// Flux puts these labels on every object of a release, but not on its pods.
pub(super) const RELEASE_NAME: &str = "helm.toolkit.fluxcd.io/name";
pub(super) const RELEASE_NAMESPACE: &str = "helm.toolkit.fluxcd.io/namespace";

const WORKLOADS: [Kind; 3] = [kinds::DEPLOYMENT, kinds::STATEFUL_SET, kinds::DAEMON_SET];

/// The kinds that are put back. A claim or a database would come back empty, and a Job would run again.
const RESTORED: &[Kind] = &[
    kinds::CONFIG_MAP,
    kinds::CRON_JOB,
    kinds::DAEMON_SET,
    kinds::DEPLOYMENT,
    kinds::SERVICE,
    kinds::STATEFUL_SET,
    Kind::known("", "ServiceAccount"),
    Kind::known("autoscaling", "HorizontalPodAutoscaler"),
    Kind::known("networking.k8s.io", "Ingress"),
    Kind::known("policy", "PodDisruptionBudget"),
];

/// What has become of a release's objects of the [`RESTORED`] kinds.
#[derive(Default)]
pub(super) struct Contents {
    pub present: Vec<Arc<Object>>,
    pub missing: Vec<ObjectKey>,
}

impl Contents {
    /// `None` while the view cannot tell. It leaves out what the Platform's account may not read.
    pub fn of(release: &Object, view: &dyn View) -> Option<Self> {
        let (mut contents, mut is_complete) = (Self::default(), true);
        for key in entries(release).filter(|key| RESTORED.contains(&key.kind) && !is_remote(release)) {
            let Some(found) = labelled(release, &key.kind, &key.namespace, view) else {
                is_complete &= is_forbidden(&key.kind, view);
                continue;
            };
            let cached = found.into_iter().find(|object| object.name() == key.name);
            // The cache may lag behind Flux's status, so the API server confirms an absence.
            match cached.map_or_else(|| view.read(&key), Seen::Present) {
                Seen::Present(object) => contents.present.push(object),
                Seen::Absent => contents.missing.push(key),
                Seen::Unknown => is_complete &= is_forbidden(&key.kind, view),
            }
        }
        is_complete.then_some(contents)
    }

    /// A workload that should have pods, and has none that is ready. One that restarts or scales still serves.
    pub fn down(&self) -> Option<ObjectKey> {
        let is_down = |workload: &Object| match workload.kind() == kinds::DAEMON_SET {
            true => workload.count("numberReady") == 0 && workload.count("desiredNumberScheduled") > 0,
            false => workload.count("readyReplicas") == 0 && workload.int("/spec/replicas") != Some(0),
        };
        self.present.iter().find(|it| WORKLOADS.contains(&it.kind()) && is_down(it)).map(|it| it.key())
    }
}

/// The objects in `status.inventory`, which helm-controller has written since 1.5.
fn entries(release: &Object) -> impl Iterator<Item = ObjectKey> {
    release.items("/status/inventory/entries").iter().filter_map(|entry| {
        let id = text(entry, "/id");
        let ((namespace, _), (rest, kind)) = (id.split_once('_')?, id.rsplit_once('_')?);
        let (name, group) = rest.strip_prefix(namespace)?.strip_prefix('_')?.rsplit_once('_')?;
        let kind = Kind { group: group.to_owned().into(), name: kind.to_owned().into() };
        // These become part of a request's path.
        let is_valid = naming::is_label(namespace) && naming::is_object_name(name);
        (is_valid || !RESTORED.contains(&kind)).then(|| ObjectKey::new(kind, namespace, name))
    })
}

fn is_remote(release: &Object) -> bool {
    !release.at("/spec/kubeConfig").is_null()
}

fn is_forbidden(kind: &Kind, view: &dyn View) -> bool {
    view.trouble(kind).is_some_and(|it| it.forbidden)
}

fn labelled(release: &Object, kind: &Kind, namespace: &str, view: &dyn View) -> Found {
    let found = view.labelled(kind.clone(), namespace, RELEASE_NAME, release.name());
    filtered(found, |object| object.label(RELEASE_NAMESPACE) == Some(release.namespace()))
}

/// A `spec.driftDetection` that makes missing objects of the [`RESTORED`] kinds, and leaves those that run as they are.
pub(super) fn only_restoring(release: &Object) -> Value {
    let others: BTreeSet<Kind> = entries(release).map(|key| key.kind).filter(|it| !RESTORED.contains(it)).collect();
    let skipped = others.iter().map(|it| json!({"paths": [""], "target": {"group": it.group, "kind": it.name}}));
    let contents = json!({"paths": ["/spec", "/data", "/binaryData", "/secrets", "/imagePullSecrets"]});
    json!({"mode": "enabled", "ignore": Vec::from_iter([contents].into_iter().chain(skipped))})
}

/// The release's workloads and hooks, with their pods. They are found by label, since a first install has no inventory.
pub(super) fn descendants(release: &Object, view: &dyn View, now: Timestamp) -> Option<Descendants> {
    let (mut all, namespace) = (Descendants::default(), or(release.text("/spec/targetNamespace"), release.namespace()));
    if is_remote(release) || !naming::is_label(namespace) {
        return Some(all);
    }
    let found = WORKLOADS.into_iter().chain([kinds::JOB]).map(|kind| labelled(release, &kind, namespace, view));
    // Ask for all kinds before giving up on one, so that their watches start together.
    for workload in Vec::from_iter(found).into_iter().collect::<Option<Vec<_>>>()?.concat() {
        let Descendants { workloads, pods, .. } = Kubernetes.descendants(&workload, view, now)?;
        all.workloads.extend(workloads);
        all.pods.extend(pods);
    }
    Some(all)
}
