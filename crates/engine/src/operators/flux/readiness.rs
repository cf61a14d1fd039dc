//! Readiness of Flux's sources, HelmReleases and Kustomizations.
//!
//! Flux keeps the API conventions, with two habits that the general rule would misread. While it retries, it leaves
//! `status.observedGeneration` behind and puts the error in `Ready`. And it raises `Reconciling` at every interval,
//! also when nothing has changed.

use super::inventory::Contents;
use super::request::Request;
use super::status::{current, is_released};
use super::{HELM_RELEASE, is_registry, is_suspended, values};
use crate::kube::{Object, View, or, text};
use crate::model::{Proof, Reason, State, Verdict, known, require};
use crate::operators::{require_or, stop_on, wait_until};

pub(super) fn verdict(object: &Object, view: &dyn View) -> Proof<Verdict> {
    if is_registry(object) {
        // Flux gives an OCI repository no status. A wrong address shows in the HelmRelease.
        return Ok(Verdict::ready("Exists"));
    }
    let request = Request::of(object);
    let if_true = |type_| current(object, type_).filter(|condition| condition["status"] == "True");
    let ready = current(object, "Ready");
    if request.is_awaited(object) && !is_suspended(object) {
        stop_on(ready.filter(|it| it["status"] == "Unknown"), State::Progressing)?;
        return Ok(Verdict::working("Waiting for Flux to reconcile it again"));
    }
    // Stalled says only that the retries ran out, so quote Ready, which says why they failed.
    stop_on(if_true("Stalled").map(|it| ready.filter(|it| it["status"] == "False").unwrap_or(it)), State::Failed)?;
    if let Some(ready) = ready.filter(|_| is_released(object)) {
        if object.kind() == HELM_RELEASE {
            in_effect(object, &request, view)?;
        }
        return Ok(Verdict::ready(or(text(ready, "/message"), "Ready")));
    }
    // Flux advances a suspended object's `observedGeneration` but not its conditions, so it would wait unexplained.
    require_or(!is_suspended(object), Reason::Suspended, "Flux does not act on it while its spec.suspend is set")?;
    require(!object.items("/status/conditions").is_empty(), Verdict::no_status)?;
    let busy = ready.filter(|it| it["status"] != "True").or_else(|| if_true("Reconciling"));
    Ok(busy.map_or_else(Verdict::unobserved, |busy| Verdict::quoting(State::Progressing, busy)))
}

/// Checks what a HelmRelease's `Ready` does not: that the release has the present values, and its workloads.
fn in_effect(release: &Object, request: &Request, view: &dyn View) -> Proof {
    let (values, contents) = (values::digests(release, view), Contents::of(release, view));
    let (values, contents) = (known(values, "its valuesFrom")?, known(contents, "the release's objects")?);
    let unread = request.unread(release, &values);
    wait_until(unread.is_none(), format_args!("Flux has yet to read the new {}", unread.unwrap_or_default()))?;
    if let Some(missing) = contents.missing.first() {
        return require_or(false, Reason::Drifted, format_args!("{missing} of the release is gone"));
    }
    require_or(!request.restoring, Reason::Drifted, "Flux has put back what was gone")?;
    // Whoever turns off Helm's wait may have a chart that cannot start before its dependents.
    let waits = ["/spec/install/disableWait", "/spec/upgrade/disableWait"].iter().all(|it| release.at(it) != true);
    match contents.down().filter(|_| waits) {
        Some(workload) => wait_until(false, format_args!("{workload} of the release has no ready pod")),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::kube::{FixedView, Kind};
    use crate::model::State::{Failed, Progressing, Ready};
    use crate::operators::testing::{judge, object};

    #[test]
    fn a_release_is_judged_by_the_conditions_of_its_generation() {
        let is = |type_: &str, status: &str, reason: &str, generation: i64| json!({"type": type_, "status": status, "reason": reason, "observedGeneration": generation});
        let ready = |generation| is("Ready", "True", "InstallSucceeded", generation);
        let busy = is("Reconciling", "True", "Progressing", 2);
        let stalled = |generation| is("Stalled", "True", "RetriesExceeded", generation);
        let failed = |generation| is("Ready", "False", "UpgradeFailed", generation);
        let cases: [(&str, bool, i64, Vec<Value>, _); 11] = [
            ("the CRD's default", false, -1, vec![], (Progressing, "NoStatus")),
            ("installed", false, 2, vec![ready(2)], (Ready, "Ready")),
            ("a routine check", false, 2, vec![busy.clone(), ready(2)], (Ready, "Ready")),
            ("a new spec", false, 1, vec![ready(1)], (Progressing, "SpecNotObserved")),
            ("a new spec, begun", false, 1, vec![busy.clone(), ready(1)], (Progressing, "Progressing")),
            ("released, not yet tested", false, 1, vec![ready(2)], (Progressing, "SpecNotObserved")),
            ("retrying", false, 1, vec![busy, failed(2)], (Progressing, "UpgradeFailed")),
            ("out of retries", false, 2, vec![stalled(2), failed(2)], (Failed, "UpgradeFailed")),
            ("stalled for another cause", false, 2, vec![stalled(2), ready(1)], (Failed, "RetriesExceeded")),
            ("a failure of the old spec", false, 1, vec![stalled(1), failed(1)], (Progressing, "SpecNotObserved")),
            ("suspended", true, 2, vec![ready(1)], (Progressing, "Suspended")),
        ];
        for (name, suspend, observed, conditions, expected) in cases {
            let status = json!({"observedGeneration": observed, "conditions": conditions});
            let kind = Kind::known("helm.toolkit.fluxcd.io", "HelmRelease");
            let release = object(kind, "x", json!({"spec": {"suspend": suspend}, "status": status}));
            let verdict = judge(&release.into(), &FixedView::default());
            assert_eq!((verdict.state, verdict.reason.as_str()), expected, "{name}");
        }
    }

    #[test]
    fn only_a_registry_is_ready_without_a_status() {
        for (type_, expected) in [("oci", Ready), ("default", Progressing)] {
            let rest = json!({"spec": {"type": type_}, "status": {"observedGeneration": -1}});
            let source = object(Kind::known("source.toolkit.fluxcd.io", "HelmRepository"), "x", rest);
            assert_eq!(judge(&source.into(), &FixedView::default()).state, expected, "{type_}");
        }
    }
}
