//! Asking Flux to act now. By itself it looks at a Secret, an index or a deleted object only at its next interval, and
//! at a release that has run out of attempts not at all.
//!
//! A request is a new value of Flux's `requestedAt` annotation, which Flux copies into status once it has acted. What
//! we asked about is kept beside it, so that nothing is asked twice, even after a restart.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use platform_api::names;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::inventory::{self, Contents};
use super::{HELM_RELEASE, HELM_REPOSITORY, is_registry, is_suspended, status, values};
use crate::kube::{Object, ObjectKey, View, digest, edit, or, text};

pub(super) const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";
/// With the same value as [`REQUESTED_AT`], it gives a HelmRelease its attempts back.
pub(super) const RESET_AT: &str = "reconcile.fluxcd.io/resetAt";
pub(super) const REQUEST: &str = "platform-operator.dev/flux-request";

/// What we last asked of Flux about one object.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Request {
    /// The value of [`REQUESTED_AT`] that Flux must handle before the object's status counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    awaited: Option<String>,
    /// The Platform's retry annotation.
    #[serde(skip_serializing_if = "Option::is_none")]
    retry: Option<String>,
    /// For a repository: a digest of the chart versions for which its index was fetched.
    #[serde(skip_serializing_if = "Option::is_none")]
    charts: Option<String>,
    /// For a release: see [`values::digests`].
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    values: values::Digests,
    /// For a release: Flux's own digest of all its values, once it had read those.
    #[serde(skip_serializing_if = "Option::is_none")]
    config: Option<String>,
    /// For a release: the objects that Flux is to put back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    missing: Vec<String>,
    /// For a release: `spec.driftDetection` is ours, until those are back.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub restoring: bool,
}

impl Request {
    pub fn of(object: &Object) -> Self {
        object.annotation(REQUEST).and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default()
    }

    /// Whether the object's status is from before this request.
    pub fn is_awaited(&self, object: &Object) -> bool {
        self.awaited.is_some() && self.awaited.as_deref() == unhandled(object)
    }

    /// The Secret or ConfigMap whose present values Flux has not been asked to read, and has not read by itself.
    pub fn unread<'a>(&self, release: &Object, values: &'a values::Digests) -> Option<&'a str> {
        let is_as_it_was = self.config.is_none() || self.config == config_digest(release);
        values::changed(&self.values, values).filter(|_| is_as_it_was)
    }
}

/// The request that Flux has yet to handle, whoever made it.
fn unhandled(object: &Object) -> Option<&str> {
    object.annotation(REQUESTED_AT).filter(|it| *it != object.text("/status/lastHandledReconcileAt"))
}

fn config_digest(release: &Object) -> Option<String> {
    release.at("/status/lastAttemptedConfigDigest").as_str().map(Into::into)
}

/// What Flux is asked for, weakest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Ask {
    Nothing,
    /// To reconcile, as a precaution. The status that the object has stays good.
    Check,
    /// To reconcile, because the status is out of date.
    Reconcile,
    /// To forget its failed attempts, and reconcile.
    Reset,
}

/// See [`KindHandler::prompt`](crate::model::KindHandler::prompt).
pub(super) fn patch(live: &Object, retry: Option<&str>, view: &dyn View, now: Timestamp) -> Option<Value> {
    // Flux would call a request to a suspended object handled, and it never reconciles a registry.
    if is_suspended(live) || is_registry(live) || live.is_terminating() {
        return None;
    }
    let last = Request::of(live);
    let (mut next, mut patch, mut ask) = (last.clone(), json!({}), Ask::Nothing);
    if live.kind() == HELM_RELEASE {
        ask = follow_values(live, &mut next, view).max(restore(live, &mut next, &mut patch, view));
    } else if live.kind() == HELM_REPOSITORY {
        ask = refresh_index(live, &mut next, view);
    }
    if retry.is_some() && retry != last.retry.as_deref() {
        (next.retry, ask) = (retry.map(Into::into), Ask::Reset);
    }
    if next == last {
        return None;
    }
    let (token, mut annotations) = (now.to_string(), json!({}));
    if ask > Ask::Nothing {
        annotations[REQUESTED_AT] = json!(token);
        next.awaited = (ask > Ask::Check || last.is_awaited(live)).then(|| token.clone());
        if live.kind() == HELM_RELEASE && (ask == Ask::Reset || awaits_reset(live)) {
            annotations[RESET_AT] = json!(token);
        }
    }
    annotations[REQUEST] = json!(json!(next).to_string());
    edit::set(&mut patch, &["metadata", "annotations"], annotations);
    Some(patch)
}

/// Whether a reset is still to be handled. A later request would cancel it, unless it repeats it.
fn awaits_reset(release: &Object) -> bool {
    let reset = release.annotation(RESET_AT).filter(|it| *it != release.text("/status/lastHandledResetAt"));
    reset.is_some() && reset == release.annotation(REQUESTED_AT)
}

/// Flux upgrades a release only if its values differ, so a needless request restarts no pod.
fn follow_values(release: &Object, next: &mut Request, view: &dyn View) -> Ask {
    let Some(values) = values::digests(release, view) else { return Ask::Nothing };
    let ask = match values::changed(&next.values, &values) {
        Some(_) => Ask::Reconcile,
        // A source that is new to us may have changed just after Flux read it.
        None if values.keys().any(|source| !next.values.contains_key(source)) => Ask::Check,
        None => Ask::Nothing,
    };
    if ask > Ask::Nothing || values.is_empty() {
        next.config = None;
    } else if unhandled(release).is_none() {
        next.config = config_digest(release);
    }
    next.values = values;
    ask
}

/// Turns Flux's drift correction on for as long as objects are missing. A forced upgrade would put them back too, but
/// it runs the chart's hooks again, and makes its random passwords anew.
fn restore(release: &Object, next: &mut Request, patch: &mut Value, view: &dyn View) -> Ask {
    // In the middle of an upgrade the inventory is not yet the release's.
    let Some(contents) = status::is_released(release).then(|| Contents::of(release, view)).flatten() else {
        return Ask::Nothing;
    };
    let missing: Vec<String> = contents.missing.iter().map(ObjectKey::short).collect();
    let is_news = missing.iter().any(|it| !next.missing.contains(it));
    next.missing = missing;
    if next.missing.is_empty() && std::mem::take(&mut next.restoring) {
        patch["spec"] = json!({"driftDetection": null});
    } else if is_news && release.at("/spec/driftDetection").is_null() {
        next.restoring = true;
        patch["spec"] = json!({"driftDetection": inventory::only_restoring(release)});
    }
    if is_news { Ask::Reconcile } else { Ask::Nothing }
}

/// Fetches the index again when a release asks for another chart or version, or is retried: the index is kept for an
/// hour, and would lack a version that was just published.
fn refresh_index(repository: &Object, next: &mut Request, view: &dyn View) -> Ask {
    let platform = repository.label(names::PLATFORM).unwrap_or_default();
    let mut releases =
        view.labelled(HELM_RELEASE, repository.namespace(), names::PLATFORM, platform).unwrap_or_default();
    releases.retain(|release| source_of(release) == Some(repository.key()));
    let wanted = |release: &Object| {
        let chart = release.at("/spec/chart/spec");
        json!([chart["chart"], chart["version"], Request::of(release).retry])
    };
    let is_new = |release: &Object| {
        let times = [release, repository].map(|it| it.time("/metadata/creationTimestamp"));
        let came_together = matches!(times, [Some(a), Some(b)] if a.duration_since(b) < SignedDuration::from_mins(1));
        came_together && release.generation() == 1 && Request::of(release).retry.is_none()
    };
    if releases.iter().all(|release| status::is_released(release) || is_new(release)) {
        return Ask::Nothing;
    }
    let charts = Some(digest::of(&releases.iter().map(|release| wanted(release)).collect()));
    if std::mem::replace(&mut next.charts, charts) == next.charts { Ask::Nothing } else { Ask::Check }
}

/// The HelmRepository from which a release takes its chart.
pub(super) fn source_of(release: &Object) -> Option<ObjectKey> {
    let source = Some(release.at("/spec/chart/spec/sourceRef")).filter(|it| it["kind"] == *HELM_REPOSITORY.name)?;
    Some(ObjectKey::new(HELM_REPOSITORY, or(text(source, "/namespace"), release.namespace()), text(source, "/name")))
}
