//! Any other kind, by the API conventions: `observedGeneration`, then `Stalled`, `Reconciling` and `Ready`.

use serde_json::Value;

use crate::kube::{Kind, Object, Served, View, items, or, text};
use crate::model::{Proof, State, Verdict, require};

/// The condition that sums an object up is the first of these that it has.
const SUMMARIES: &[&str] = &["Ready", "Available", "Programmed", "Established", "Accepted"];

/// Kubernetes' own groups that have a dot. Groups of custom resources always have one.
const BUILT_IN_GROUPS: &[&str] = &["networking.k8s.io", "storage.k8s.io", "admissionregistration.k8s.io"];

/// As [`by_conditions`], but an object whose kind has a status is not Ready until it has been given one.
pub fn by_conventions(object: &Object, view: &dyn View) -> Proof<Verdict> {
    let kind = object.kind();
    if !object.has_status() && !is_passive(&kind) {
        match view.served(&kind) {
            Served::Unknown => return Ok(Verdict::unknown("its kind")),
            Served::As(api) if api.has_status => return Ok(Verdict::no_status()),
            Served::As(_) | Served::Missing => {}
        }
    }
    by_conditions(object)
}

/// Whether a kind only holds settings for others to read, so that its status may stay empty for ever.
fn is_passive(kind: &Kind) -> bool {
    match (&*kind.group, &*kind.name) {
        ("monitoring.coreos.com", "PodMonitor" | "Probe" | "PrometheusRule" | "ServiceMonitor") => true,
        (group, _) => !group.contains('.') || BUILT_IN_GROUPS.contains(&group),
    }
}

/// Ready unless the status says otherwise.
pub fn by_conditions(object: &Object) -> Proof<Verdict> {
    require(is_current(object.at("/status"), object), Verdict::unobserved)?;
    let raised = |type_| object.if_true(type_).filter(|it| is_current(it, object));
    if let Some(stalled) = raised("Stalled") {
        return Ok(Verdict::quoting(State::Failed, stalled));
    }
    if let Some(busy) = raised("Reconciling").or_else(|| raised("NotReady")) {
        return Ok(Verdict::quoting(State::Progressing, busy));
    }
    let Some(summary) = SUMMARIES.iter().find_map(|type_| object.condition(type_)) else {
        require(object.items("/status/conditions").iter().all(|it| is_current(it, object)), Verdict::unobserved)?;
        return Ok(Verdict::ready("Exists"));
    };
    require(is_current(summary, object), Verdict::unobserved)?;
    require(summary["status"] == "True", || Verdict::quoting(State::Progressing, summary))?;
    Ok(Verdict::ready(or(text(summary, "/message"), text(summary, "/type"))))
}

/// Whether a status or condition is about the current spec, or does not say.
fn is_current(part: &Value, object: &Object) -> bool {
    // Some operators write the number as a string.
    let observed = &part["observedGeneration"];
    let observed = observed.as_i64().or_else(|| observed.as_str()?.parse().ok());
    observed.is_none_or(|observed| observed >= object.generation())
}

/// A Gateway API route has no conditions of its own: each parent reports on it.
pub(super) fn route(route: &Object) -> Proof<Verdict> {
    let reports = route.items("/status/parents");
    require(!reports.is_empty(), Verdict::no_status)?;
    for parent in route.items("/spec/parentRefs") {
        let name = text(parent, "/name");
        let waiting = || Verdict::working(format!("Waiting for {name} to accept the route"));
        let report =
            reports.iter().find(|report| same_parent(parent, &report["parentRef"], route)).ok_or_else(waiting)?;
        let condition =
            |type_: &str| items(report, "/conditions").iter().find(|it| it["type"] == type_ && is_current(it, route));
        let accepted = condition("Accepted").ok_or_else(waiting)?;
        let refused = accepted["status"] == "False" && accepted["reason"] != "Pending";
        require(!refused, || Verdict::quoting(State::Failed, accepted))?;
        require(accepted["status"] == "True", waiting)?;
        if let Some(unresolved) = condition("ResolvedRefs").filter(|it| it["status"] != "True") {
            return Ok(Verdict::quoting(State::Progressing, unresolved));
        }
    }
    Ok(Verdict::ready("Accepted"))
}

fn same_parent(a: &Value, b: &Value, route: &Object) -> bool {
    [("/name", ""), ("/sectionName", ""), ("/kind", "Gateway"), ("/namespace", route.namespace())]
        .into_iter()
        .all(|(field, default)| or(text(a, field), default) == or(text(b, field), default))
        && a["port"] == b["port"]
}
