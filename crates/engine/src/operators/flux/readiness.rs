//! Readiness of Flux's sources, HelmReleases and Kustomizations.
//!
//! Flux keeps the API conventions, with two habits that the general rule would misread. While it retries, it leaves
//! `status.observedGeneration` behind and puts the error in `Ready`. And it raises `Reconciling` at every interval,
//! also when nothing has changed.

use crate::kube::{Object, or, text};
use crate::model::{Proof, Reason, State, Verdict, require};
use crate::operators::{require_or, stop_on};

pub(super) fn verdict(object: &Object) -> Proof<Verdict> {
    if object.text("/kind") == "HelmRepository" && object.text("/spec/type") == "oci" {
        // Flux gives an OCI repository no status. A wrong address shows in the HelmRelease.
        return Ok(Verdict::ready("Exists"));
    }
    let current = |type_| {
        let condition = object.condition(type_)?;
        (condition["observedGeneration"].as_i64()? >= object.generation()).then_some(condition)
    };
    let if_true = |type_| current(type_).filter(|condition| condition["status"] == "True");
    let ready = current("Ready");
    // Stalled says only that the retries ran out, so quote Ready, which says why they failed.
    stop_on(if_true("Stalled").map(|it| ready.filter(|it| it["status"] == "False").unwrap_or(it)), State::Failed)?;
    if let Some(ready) = if_true("Ready").filter(|_| object.is_observed()) {
        return Ok(Verdict::ready(or(text(ready, "/message"), "Ready")));
    }
    // Flux advances a suspended object's `observedGeneration` but not its conditions, so it would wait unexplained.
    let message = "Flux does not act on it while its spec.suspend is set";
    require_or(object.at("/spec/suspend") != true, Reason::Suspended, message)?;
    require(!object.items("/status/conditions").is_empty(), Verdict::no_status)?;
    let busy = ready.filter(|it| it["status"] != "True").or_else(|| if_true("Reconciling"));
    Ok(busy.map_or_else(Verdict::unobserved, |busy| Verdict::quoting(State::Progressing, busy)))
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
