//! Readiness of the Operator Lifecycle Manager's kinds.
//!
//! A Subscription has neither a `Ready` condition nor an observed generation, and reports `AtLatestKnown` as soon as
//! its ClusterServiceVersion (CSV) exists. Only that CSV's phase shows that the operator runs.

use serde_json::Value;

use crate::kube::{Kind, Object, ObjectKey, Seen, View, or, text};
use crate::model::{Proof, Reason, State, Verdict, require};
use crate::operators::stop_on;

const CSV: Kind = Kind::known("operators.coreos.com", "ClusterServiceVersion");

pub(super) fn subscription(subscription: &Object, view: &dyn View) -> Proof<Verdict> {
    require(subscription.has_status(), Verdict::no_status)?;
    let if_true = |type_| subscription.if_true(type_);
    let unresolved = if_true("ResolutionFailed");
    stop_on(if_true("InstallPlanFailed"), State::Failed)?;
    stop_on(unresolved.filter(|condition| blames(condition, subscription.name())), State::Failed)?;

    let installed = subscription.text("/status/installedCSV");
    let pending = if_true("InstallPlanPending");
    let unapproved = pending.is_some_and(|condition| condition["reason"] == "RequiresApproval");
    // Leaving an upgrade unapproved is how OLM's users pin a version.
    let wanted = if unapproved { installed } else { or(subscription.text("/status/currentCSV"), installed) };
    let seen =
        if wanted.is_empty() { Seen::Absent } else { view.get(&ObjectKey::new(CSV, subscription.namespace(), wanted)) };
    // OLM reports a bundle's failure on every Subscription in the namespace, and does not say whose bundle it is. It
    // then installs nothing there, but an operator that is installed runs on.
    let stuck = if_true("BundleUnpackFailed").map(|condition| {
        format!(
            "OLM installs nothing in this namespace while a bundle of any Subscription fails: {}",
            text(condition, "/message")
        )
    });
    if let (Seen::Absent, Some(message)) = (&seen, &stuck) {
        return Ok(Verdict::failed("BundleUnpackFailed", message));
    }
    Ok(match seen {
        Seen::Present(found) => {
            let mut verdict = csv(&found)?;
            verdict.message.extend(stuck.map(|message| format!("; {message}")));
            let upgrading = !unapproved && subscription.text("/status/state") == "UpgradePending";
            require(!upgrading, || Verdict::of(Reason::UpgradePending, "OLM is installing a newer version"))?;
            // No field shows that OLM has seen an edit, so Ready must hold for a while: it may be about the old spec.
            verdict.settling_if(subscription.generation() > 1)
        }
        Seen::Unknown => match view.trouble(&CSV) {
            Some(trouble) if trouble.forbidden => Verdict::of(Reason::Forbidden, trouble.message),
            _ => Verdict::unknown("its ClusterServiceVersion"),
        },
        Seen::Absent if unapproved => {
            let plan = subscription.text("/status/installPlanRef/name");
            Verdict::of(Reason::RequiresApproval, format!("Set spec.approved on InstallPlan {plan}"))
        }
        Seen::Absent => {
            let waits = [pending, unresolved, if_true("InstallPlanMissing"), if_true("CatalogSourcesUnhealthy")];
            stop_on(waits.into_iter().flatten().find(|it| !text(it, "/message").is_empty()), State::Progressing)?;
            let what = or(wanted, subscription.text("/spec/name"));
            Verdict::of(Reason::Installing, format!("Waiting for OLM to install {what}"))
        }
    })
}

/// Whether a failure names this Subscription. OLM reports one Subscription's fault on all in its namespace.
fn blames(unresolved: &Value, name: &str) -> bool {
    let words: Vec<_> = text(unresolved, "/message").split([' ', ',']).collect();
    unresolved["reason"] == "ConstraintsNotSatisfiable" && words.windows(2).any(|pair| pair == ["subscription", name])
}

/// Any verdict but Ready is an `Err`, so that `?` passes it on to the Subscription.
pub(super) fn csv(csv: &Object) -> Proof<Verdict> {
    let phase = or(csv.text("/status/phase"), "Pending");
    let reason = or(csv.text("/status/reason"), phase);
    let message = || format!("{}: {}", csv.name(), or(csv.text("/status/message"), phase));
    require(phase != "Failed", || Verdict::failed(reason, message()))?;
    require(phase == "Succeeded", || Verdict::progressing(reason, message()))?;
    Ok(Verdict::ready(format!("{} is installed", csv.name())))
}

pub(super) fn catalog(catalog: &Object) -> Proof<Verdict> {
    require(catalog.has_status(), Verdict::no_status)?;
    let state = or(catalog.text("/status/connectionState/lastObservedState"), "not open");
    let waiting = format!("OLM's connection to it is {state}");
    require(state == "READY", || Verdict::of(Reason::Connecting, or(catalog.text("/status/message"), &waiting)))?;
    Ok(Verdict::ready("Connected"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::State::{Failed, Progressing, Ready};
    use crate::operators::testing::{judge, named, object, world};

    fn kind(name: &'static str) -> Kind {
        Kind::known("operators.coreos.com", name)
    }

    #[test]
    fn a_subscription_is_ready_when_its_csv_has_succeeded() {
        let status = json!({"state": "AtLatestKnown", "currentCSV": "v1", "installedCSV": "v1"});
        let objects = vec![
            object(kind("Subscription"), "sub", json!({"spec": {"name": "widgets"}, "status": status})),
            object(CSV, "v1", json!({"status": {"phase": "Succeeded"}})),
        ];
        let raised = |type_: &str, reason: &str, message: &str| json!([{"type": type_, "status": "True", "reason": reason, "message": message}]);
        let sub = |status: Value| json!({"sub": {"status": status}});
        let upgrade = |conditions| json!({"state": "UpgradePending", "currentCSV": "v2", "conditions": conditions});
        let unsolved = |message| raised("ResolutionFailed", "ConstraintsNotSatisfiable", message);
        let approval = raised("InstallPlanPending", "RequiresApproval", "");
        let unpacking = raised("BundleUnpackFailed", "BundleUnpackFailed", "DeadlineExceeded");
        let first = |conditions| sub(json!({"installedCSV": null, "currentCSV": null, "conditions": conditions}));
        let cases = [
            (json!({}), Ready, "v1 is installed"),
            (sub(Value::Null), Progressing, "first status"),
            (json!({"v1": null}), Progressing, "to install v1"),
            (json!({"v1": {"status": null}}), Progressing, "v1: Pending"),
            (json!({"v1": {"status": {"phase": "Replacing"}}}), Progressing, "v1: Replacing"),
            (json!({"v1": {"status": {"phase": "Failed", "message": "timeout"}}}), Failed, "v1: timeout"),
            (sub(upgrade(json!([]))), Progressing, "to install v2"),
            (sub(json!({"state": "UpgradePending"})), Progressing, "newer version"),
            (sub(upgrade(approval.clone())), Ready, "v1 is installed"),
            (sub(upgrade(raised("InstallPlanFailed", "InstallComponentFailed", "bad CRD"))), Failed, "bad CRD"),
            (sub(json!({"conditions": unsolved("no channel x, subscription sub exists")})), Failed, "no channel x"),
            (sub(json!({"conditions": unsolved("subscription sub-2 exists")})), Ready, "v1"),
            (sub(json!({"conditions": raised("CatalogSourcesUnhealthy", "Unhealthy", "down")})), Ready, "v1"),
            (sub(json!({"conditions": unpacking.clone()})), Ready, "v1 is installed; OLM installs nothing"),
            (first(unpacking), Failed, "any Subscription fails: DeadlineExceeded"),
            (first(json!([])), Progressing, "to install widgets"),
            (first(approval), Progressing, "spec.approved"),
            (first(unsolved("subscription other exists")), Progressing, "subscription other"),
            (first(raised("InstallPlanPending", "Installing", "no operator group")), Progressing, "no operator group"),
        ];
        for (patches, state, phrase) in cases {
            let view = world(objects.clone(), &patches);
            let verdict = judge(&named(&view, "sub"), &view);
            assert!(verdict.state == state && verdict.message.contains(phrase), "{patches}: {verdict:?}");
        }
    }

    #[test]
    fn a_catalog_is_ready_once_connected() {
        for (state, expected) in [("READY", Ready), ("TRANSIENT_FAILURE", Progressing)] {
            let status = json!({"status": {"connectionState": {"lastObservedState": state}}});
            let view = world(vec![object(kind("CatalogSource"), "x", status)], &json!({}));
            assert_eq!(judge(&named(&view, "x"), &view).state, expected, "{state}");
        }
    }
}
