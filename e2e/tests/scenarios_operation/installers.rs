//! Stand-ins for Flux and OLM: small CRDs, and the statuses that their controllers write.
//!
//! `UPSTREAM_CRDS` may name folders with the real CRDs, which then take the small ones' place.

use std::sync::Once;

use platform_e2e::*;

const LONG_AGO: &str = "2026-01-01T00:00:00Z";

/// A scenario on a cluster that serves Flux's and OLM's kinds. The controller's own role covers none of them.
pub fn scenario() -> Scenario {
    static INSTALL: Once = Once::new();
    let s = Scenario::start();
    INSTALL.call_once(|| {
        let mut crds = [
            ("source.toolkit.fluxcd.io", "v1", "HelmRepository", "helmrepositories"),
            ("helm.toolkit.fluxcd.io", "v2", "HelmRelease", "helmreleases"),
            ("operators.coreos.com", "v1alpha1", "Subscription", "subscriptions"),
            ("operators.coreos.com", "v1alpha1", "ClusterServiceVersion", "clusterserviceversions"),
        ]
        .map(|(group, version, kind, plural)| {
            let mut crd = crds::minimal(group, kind);
            crd["metadata"]["name"] = format!("{plural}.{group}").into();
            crd["spec"]["names"]["plural"] = plural.into();
            let served = &mut crd["spec"]["versions"][0];
            served["name"] = version.into();
            if group.ends_with("fluxcd.io") {
                // So an object that Flux has never seen still has a status.
                served["schema"]["openAPIV3Schema"]["properties"] = yaml(
                    "status: {type: object, x-kubernetes-preserve-unknown-fields: true, default: {observedGeneration: -1}}",
                );
            }
            crd
        })
        .to_vec();
        crds.retain(|crd| s.find(&crd.id()).is_none());
        crds::install(&s.plane.api, &crds).expect("cannot install the CRDs");
    });
    s
}

/// What Flux has made of an object's current spec.
#[derive(Clone, Copy)]
pub enum Flux<'a> {
    Succeeded,
    /// It will try again, and until then leaves `status.observedGeneration` as it was.
    Retrying(&'a str),
    GaveUp(&'a str),
}

pub fn flux_reports(s: &Scenario, object: &str, outcome: Flux) {
    let live = s.exists(object);
    let generation = live.generation();
    let condition = |type_: &str, status: &str, reason: &str, message: &str| {
        json!({
            "type": type_, "status": status, "reason": reason, "message": message,
            "observedGeneration": generation, "lastTransitionTime": LONG_AGO,
        })
    };
    let mut status = match outcome {
        Flux::Succeeded => {
            json!({"observedGeneration": generation, "conditions": [condition("Ready", "True", "Succeeded", "done")]})
        }
        Flux::Retrying(error) => json!({"conditions": [
            condition("Reconciling", "True", "ProgressingWithRetry", "trying again"),
            condition("Ready", "False", "SourceNotReady", error),
        ]}),
        Flux::GaveUp(error) => json!({"observedGeneration": generation, "conditions": [
            condition("Stalled", "True", "RetriesExceeded", "out of attempts"),
            condition("Ready", "False", "UpgradeFailed", error),
        ]}),
    };
    status["lastHandledReconcileAt"] = live["metadata"]["annotations"]["reconcile.fluxcd.io/requestedAt"].clone();
    s.set_status(object, &status.to_string());
}

/// Merges YAML into a Subscription's status.
pub fn olm_reports(s: &Scenario, subscription: &str, status: &str) {
    let mut status = yaml(status);
    status["lastUpdated"] = LONG_AGO.into();
    s.set_status(subscription, &status.to_string());
}

/// Makes a ClusterServiceVersion, or moves it to another phase. It carries none of our labels.
pub fn csv_enters(s: &Scenario, name: &str, phase: &str, message: &str) {
    s.apply(&format!(
        "
        apiVersion: operators.coreos.com/v1alpha1
        kind: ClusterServiceVersion
        metadata: {{name: {name}}}
        spec: {{displayName: {name}, install: {{strategy: deployment}}}}"
    ));
    s.set_status(&format!("ClusterServiceVersion/{name}"), &json!({"phase": phase, "message": message}).to_string());
}

/// Sends the controller's first apply of an object again, as a dry run with strict validation.
pub fn assert_valid(s: &Scenario, object: &str) {
    let recorded =
        object.split_once('.').zip(object.split_once('/')).map(|((kind, _), (_, name))| [kind, name].join("/"));
    let mut manifest = s.writes().applied(recorded.as_deref().unwrap_or(object)).body.clone();
    merge(&mut manifest, &json!({"metadata": {"resourceVersion": null, "uid": null}}));
    let request = format!("{object}?fieldManager=platform-operator&force=true&fieldValidation=Strict&dryRun=All");
    s.try_send(Verb::Apply, &request, &manifest).unwrap_or_else(|refusal| panic!("{object}: {refusal}"));
}
