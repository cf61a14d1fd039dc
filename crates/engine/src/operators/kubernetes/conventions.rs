//! Readiness of kinds that are known to follow the API conventions (`observedGeneration`, `Stalled`, `Reconciling`,
//! `Ready`), and of Gateway routes.

use serde_json::Value;

use crate::kube::{Kind, Object, Served, View, items, or, text};
use crate::model::{Proof, State, Verdict, require};
use crate::operators::stop_on;

/// An object's overall condition is the first of these that it has.
const SUMMARIES: &[&str] = &["Ready", "Available", "Programmed", "Established", "Accepted"];

/// Kubernetes' own groups that have a dot, without their ending `.k8s.io`. Groups of custom resources always have one.
const BUILT_IN_GROUPS: &str = "admissionregistration apiextensions apiregistration certificates coordination discovery \
                               events flowcontrol.apiserver networking node rbac.authorization resource scheduling storage";
/// Those whose kinds only hold settings for others to read, so that their status may stay empty for ever.
const PASSIVE_GROUPS: &[&str] = &["networking.k8s.io", "storage.k8s.io", "admissionregistration.k8s.io"];

pub(super) fn is_built_in(kind: &Kind) -> bool {
    let is_listed = |start: &str| BUILT_IN_GROUPS.split(' ').any(|it| it == start);
    !kind.group.contains('.') || kind.group.strip_suffix(".k8s.io").is_some_and(is_listed)
}

/// Ready unless the status says otherwise, or the kind has a status and the object has not been given one.
pub fn by_conventions(object: &Object, view: &dyn View) -> Proof<Verdict> {
    let kind = object.kind();
    if !object.has_status() && kind.group.contains('.') && !PASSIVE_GROUPS.contains(&&*kind.group) {
        match view.served(&kind) {
            Served::Unknown => return Ok(Verdict::unknown("its kind")),
            Served::As(api) if api.has_status => return Ok(Verdict::no_status()),
            Served::As(_) | Served::Missing => {}
        }
    }
    by_conditions(object)
}

/// Ready unless the status says otherwise.
pub fn by_conditions(object: &Object) -> Proof<Verdict> {
    require(is_current(object.at("/status"), object), Verdict::unobserved)?;
    let if_true = |type_| object.if_true(type_).filter(|it| is_current(it, object));
    stop_on(if_true("Stalled"), State::Failed)?;
    stop_on(if_true("Reconciling").or_else(|| if_true("NotReady")), State::Progressing)?;
    let Some(summary) = SUMMARIES.iter().find_map(|type_| object.condition(type_)) else {
        require(object.items("/status/conditions").iter().all(|it| is_current(it, object)), Verdict::unobserved)?;
        return Ok(Verdict::ready("Exists"));
    };
    require(is_current(summary, object), Verdict::unobserved)?;
    require(summary["status"] == "True", || Verdict::quoting(State::Progressing, summary))?;
    Ok(Verdict::ready(or(text(summary, "/message"), text(summary, "/type"))))
}

/// Whether a status or condition is about the current spec. One without `observedGeneration` counts as such.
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
        // A parent that has changed its controller has a report from each, and the earlier one is left behind.
        let is_kept_up = |report: &&Value| items(report, "/conditions").iter().any(|it| is_current(it, route));
        let mut own = reports.iter().filter(|report| same_parent(parent, &report["parentRef"], route));
        let report = own.find(is_kept_up).ok_or_else(waiting)?;
        let condition =
            |type_: &str| items(report, "/conditions").iter().find(|it| it["type"] == type_ && is_current(it, route));
        let accepted = condition("Accepted").ok_or_else(waiting)?;
        let refused = accepted["status"] == "False" && accepted["reason"] != "Pending";
        require(!refused, || Verdict::quoting(State::Failed, accepted))?;
        require(accepted["status"] == "True", waiting)?;
        stop_on(condition("ResolvedRefs").filter(|it| it["status"] != "True"), State::Progressing)?;
    }
    Ok(Verdict::ready("Accepted"))
}

fn same_parent(a: &Value, b: &Value, route: &Object) -> bool {
    let defaults = [("/name", ""), ("/sectionName", ""), ("/kind", "Gateway"), ("/namespace", route.namespace())];
    let same = |(field, default)| or(text(a, field), default) == or(text(b, field), default);
    defaults.into_iter().all(same) && a["port"] == b["port"]
}
