//! Kubernetes' own kinds, and every kind that no other operator lists, which the generic rule judges.

mod claims;
mod conventions;
mod readiness;
#[cfg(test)]
mod tests;
mod workload;

use std::sync::Arc;

use jiff::Timestamp;
use platform_api::names;
use serde_json::{Value, json};

pub(super) use self::conventions::by_conditions;
pub use self::conventions::by_conventions;
pub(super) use self::readiness::deployment;
use super::diagnose::job;
use super::operator::*;
use super::volume::{self, Layout, Volume};
use crate::kube::{Found, Kind, Object, View, at, edit, kinds, naming, text};
use crate::model::{
    ANY_OPERATOR, Allows, ApiGroup, Cleanup, Content, Hibernation, KindHandler, Objection, PodEditor, Proof, Pruner,
    Traits, Verdict, fill,
};
use crate::rules::generic;

pub(super) struct Kubernetes;

const fn group(name: &'static str, installed_by: &'static str, kinds: &'static [&'static str]) -> ApiGroup {
    ApiGroup::new(name, installed_by, Allows::Kinds(kinds))
}

/// The allowed kinds stay within the `edit` role, so that a Platform gives its author no further rights.
static GROUPS: &[ApiGroup] = &[
    group("", ANY_OPERATOR, &["ConfigMap", "PersistentVolumeClaim", "Secret", "Service", "ServiceAccount"]),
    group("apps", ANY_OPERATOR, &["DaemonSet", "Deployment", "StatefulSet"]),
    group("autoscaling", ANY_OPERATOR, &["HorizontalPodAutoscaler"]),
    group("batch", ANY_OPERATOR, &["CronJob", "Job"]),
    group("cert-manager.io", "cert-manager", &["Certificate"]),
    group(GATEWAY, "the Gateway API CRDs", &["GRPCRoute", "HTTPRoute", "TCPRoute", "TLSRoute", "UDPRoute"]),
    group("monitoring.coreos.com", "the Prometheus operator", &[]),
    group("networking.k8s.io", ANY_OPERATOR, &["Ingress", "NetworkPolicy"]),
    group(names::GROUP, ANY_OPERATOR, &["Platform"]),
    group("policy", ANY_OPERATOR, &["PodDisruptionBudget"]),
    ApiGroup::new(RBAC, ANY_OPERATOR, Allows::Nothing),
];

static PROFILE: Profile = Profile {
    finalizers: &[
        Finalizer { name: "foregroundDeletion", fix: "Its pods or other dependents are still stopping: look at those" },
        Finalizer { name: "kubernetes.io/pvc-protection", fix: "Stop the pods that use the claim" },
    ],
    pruners: &[
        Pruner {
            marks: &["meta.helm.sh/release-name", "meta.helm.sh/release-namespace"],
            annotation: "helm.sh/resource-policy",
            options: &["keep"],
            caveat: helm_uninstall,
        },
        Pruner {
            marks: &["argocd.argoproj.io/tracking-id", "argocd.argoproj.io/instance", "app.kubernetes.io/instance"],
            annotation: "argocd.argoproj.io/sync-options",
            options: &["Prune=false", "Delete=false"],
            caveat: |_| None,
        },
    ],
    disruptions: &[Edit::Touches(&["spec.template"]).on(ROLLING, "its pods restart")],
    ..Profile::EMPTY
};

/// An upgrade reads `helm.sh/resource-policy` from the object, but an uninstall reads it from the stored release.
fn helm_uninstall(object: &Object) -> Option<String> {
    let release = object.annotation("meta.helm.sh/release-name").filter(|it| naming::is_label_value(it))?;
    let namespace = object.annotation("meta.helm.sh/release-namespace").filter(|it| naming::is_label(it))?;
    let fix = format!("kubectl delete secret -n {namespace} -l owner=helm,name={release}");
    Some(format!("helm uninstall {release} would still delete {}; to make Helm forget it: {fix}", object.key()))
}

const ROLLING: &[Kind] = &[kinds::DEPLOYMENT, kinds::STATEFUL_SET, kinds::DAEMON_SET];
const RBAC: &str = "rbac.authorization.k8s.io";
const GATEWAY: &str = "gateway.networking.k8s.io";

impl KindHandler for Kubernetes {
    fn groups(&self) -> &'static [ApiGroup] {
        GROUPS
    }

    fn verdict(&self, object: &Object, view: &dyn View) -> Proof<Verdict> {
        let kind = object.kind();
        match (&*kind.group, &*kind.name) {
            ("apps", "Deployment") => readiness::deployment(object),
            ("apps", "StatefulSet") => readiness::stateful_set(object),
            ("apps", "DaemonSet") => readiness::daemon_set(object),
            ("apps", "ReplicaSet") | ("", "ReplicationController") => readiness::replica_set(object),
            ("batch", "Job") => readiness::job(object),
            ("", "Pod") => readiness::pod(object),
            ("", "PersistentVolumeClaim") => readiness::claim(object, view),
            ("", "Service") => readiness::service(object),
            ("apiextensions.k8s.io", "CustomResourceDefinition") => readiness::crd(object),
            (GATEWAY, name) if name.ends_with("Route") => conventions::route(object),
            _ if is_foreign(&kind) => Ok(generic::judge(object, view).verdict),
            _ => by_conventions(object, view),
        }
    }

    fn traits(&self, kind: &Kind) -> Traits {
        Traits {
            // Their controllers add 11 characters for the Jobs and revisions that they make.
            name_limit: [kinds::CRON_JOB, kinds::STATEFUL_SET].contains(kind).then_some(52),
            generic: is_foreign(kind),
            names_a_service: *kind == kinds::SERVICE,
            content: if is_stateless(kind) { Content::Nothing } else { Content::Data },
            guarded: *kind == kinds::PERSISTENT_VOLUME_CLAIM,
            scalable: [kinds::DEPLOYMENT, kinds::STATEFUL_SET].contains(kind),
            hibernation: match (&*kind.group, &*kind.name) {
                ("apps", "Deployment") | ("batch", "CronJob") => Hibernation::ScalesToZero,
                ("batch", "Job") => Hibernation::Finishes,
                ("apps", "StatefulSet" | "DaemonSet") => Hibernation::KeepsRunning,
                _ => Hibernation::Unaffected,
            },
            ..Traits::default()
        }
    }

    fn configure_pods(&self, kind: &Kind, editor: &mut PodEditor) -> Option<()> {
        match (&*kind.group, &*kind.name) {
            ("", "Pod") => editor.pod_spec("/spec"),
            ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet")
            | ("batch", "Job")
            | ("", "ReplicationController") => editor.pod_spec("/spec/template/spec"),
            ("batch", "CronJob") => editor.pod_spec("/spec/jobTemplate/spec/template/spec"),
            (names::GROUP, "Platform") => platform(editor),
            _ => {}
        }
        Some(())
    }

    fn check_write(&self, desired: &Value, live: Option<&Object>, view: &dyn View) -> Result<(), Objection> {
        let Some(claim) = live.filter(|_| Kind::of(desired) == kinds::PERSISTENT_VOLUME_CLAIM) else { return Ok(()) };
        volume::check_change(&volume_of(&claim.json), &volume_of(desired), || Some(vec![Arc::new(claim.clone())]), view)
    }

    /// A Deployment that has as many pods as we asked for is Ready, whatever an autoscaler or a restart is adding.
    fn still_serves(&self, desired: &Value, live: &Object) -> Option<Verdict> {
        let asked = desired["spec"]["replicas"].as_i64().unwrap_or(1).max(1);
        let available = live.count("availableReplicas");
        let serves = live.kind() == kinds::DEPLOYMENT && !live.is_terminating() && available >= asked;
        serves.then(|| Verdict::ready(format!("{available} replicas available")))
    }

    fn before_delete(&self, live: &Object, _: &dyn Fn(&Kind) -> Found, view: &dyn View) -> Vec<Cleanup> {
        if live.kind() == kinds::STATEFUL_SET { claims::before_stateful_set(live, view) } else { Vec::new() }
    }

    fn before_recreate(&self, live: &Object, desired: &Value, view: &dyn View) -> Vec<Cleanup> {
        if live.kind() == kinds::STATEFUL_SET { claims::abandoned(live, desired, view) } else { Vec::new() }
    }

    fn hibernate(&self, manifest: &mut Value) {
        if Kind::of(manifest) == kinds::CRON_JOB {
            edit::set(manifest, &["spec", "suspend"], true);
        } else {
            edit::set(manifest, &["spec", "replicas"], 0);
        }
    }

    fn is_stopped(&self, live: &Object, view: &dyn View) -> bool {
        match &*live.kind().name {
            "Job" => live.is("Complete") || live.is("Failed"),
            "CronJob" => live.at("/spec/suspend") == true && live.items("/status/active").is_empty(),
            _ => workload::is_stopped(live, view),
        }
    }
}

impl Operator for Kubernetes {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn descendants(&self, object: &Object, view: &dyn View, now: Timestamp) -> Option<Descendants> {
        let (kind, mut found) = (object.kind(), Descendants::default());
        let itself = || vec![Arc::new(object.clone())];
        match (&*kind.group, &*kind.name) {
            ("batch", "Job") => (found.workloads, found.pods) = (itself(), job::pods(object, view)?),
            ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet") if object.is_observed() => {
                (found.workloads, found.pods) = (itself(), workload::pods(object, view, now)?);
            }
            ("", "Pod") => found.pods = itself(),
            ("", "PersistentVolumeClaim") => found.claims = itself(),
            _ => {}
        }
        Some(found)
    }

    fn picked_images(&self, manifest: &Value, _: &dyn Fn(&str) -> Option<String>) -> Vec<PickedImage> {
        let how = "its operator may start pods; see that operator's documentation";
        Vec::from_iter(is_foreign(&Kind::of(manifest)).then(|| PickedImage::new("another operator's kind", None, how)))
    }
}

/// Whether a kind is one of another operator's custom resources, of which no code here knows anything.
fn is_foreign(kind: &Kind) -> bool {
    let is_route = kind.group == GATEWAY && kind.name.ends_with("Route");
    !conventions::is_built_in(kind) && !is_route && kind.group != names::GROUP
}

/// Built-in kinds whose objects can be recreated from their manifests with nothing lost.
fn is_stateless(kind: &Kind) -> bool {
    match &*kind.group {
        "" => ["ConfigMap", "Endpoints", "LimitRange", "Pod", "ResourceQuota", "Service", "ServiceAccount"]
            .contains(&&*kind.name),
        "apps" => *kind != kinds::STATEFUL_SET,
        "autoscaling" | "batch" | "discovery.k8s.io" | "networking.k8s.io" | "policy" | RBAC => true,
        // Retained without the Service that answers for it, a webhook or an APIService would fail every request.
        "admissionregistration.k8s.io" | "apiregistration.k8s.io" => true,
        // A retained route would keep sending traffic to a Service that is gone.
        GATEWAY => kind.name.ends_with("Route"),
        _ => false,
    }
}

fn volume_of(claim: &Value) -> Volume<'_> {
    let layout = &Layout {
        size_field: "resources.requests.storage",
        class_field: "storageClassName",
        workaround: "copy the data to a new claim",
        class_is_fixed: false,
    };
    let (size, class) = (at(claim, "/spec/resources/requests/storage"), text(claim, "/spec/storageClassName"));
    Volume { field: "spec".into(), size, class, layout, selects: Box::new(|_| true) }
}

/// A nested Platform inherits the outer one's pod settings, and applies them to its own pods.
fn platform(editor: &mut PodEditor) {
    editor.put("imagePullSecrets", "/spec/imagePullSecrets");
    for setting in editor.given().iter().filter(|setting| *setting != "imagePullSecrets") {
        editor.put(setting, &format!("/spec/podDefaults/{setting}"));
    }
    if !editor.mirrors.is_empty() {
        fill(editor.manifest, "/spec/imageMirrors", &json!(editor.mirrors));
    }
}
