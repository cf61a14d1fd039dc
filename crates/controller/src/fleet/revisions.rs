//! Making, marking and collecting a Blueprint's revisions.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use platform_api::{BlueprintStatus, IN_USE_FINALIZER, PROVED_ANNOTATION, Release};
use platform_engine::blueprint::revisions::{self, Revisions};
use platform_engine::rollout::Member;
use serde_json::json;

use super::catalog::{self, Origin};
use crate::Context;
use crate::api::{ApiError, Verb};

fn path(name: &str) -> String {
    catalog::revisions().object("", name)
}

pub async fn create(cx: &Context, blueprint: &str, release: &Release, known: &Revisions) -> Result<(), ApiError> {
    let revision = json!(known.next(blueprint, release));
    let made = super::send(cx, Verb::Create, &catalog::revisions().collection(""), &revision).await?;
    tracing::info!(revision = made["metadata"]["name"].as_str(), "made a revision");
    catalog::put_revision(cx, made, Origin::Event);
    Ok(())
}

/// Records the stable revision outside the Blueprint's status, which a restore drops.
pub async fn mark_stable(cx: &Context, stable: &str, known: &Revisions) -> Result<(), ApiError> {
    if known.last_proved() == Some(stable) || known.get(stable).is_none() {
        return Ok(());
    }
    // The last mark may have been made by a clock that is ahead of ours.
    let last = known.0.values().filter_map(|it| revisions::proved_at(it)).max();
    let at = Timestamp::now()
        .max(last.and_then(|it| it.checked_add(SignedDuration::from_millis(1)).ok()).unwrap_or_default());
    let patch = json!({"metadata": {"annotations": {PROVED_ANNOTATION: at}}});
    catalog::put_revision(cx, super::send(cx, Verb::MergePatch, &path(stable), &patch).await?, Origin::Update);
    Ok(())
}

/// The revisions that a rollout or a Platform needs.
pub fn used<'a>(
    status: Option<&'a BlueprintStatus>,
    members: &[&'a Member],
    known: &'a Revisions,
) -> BTreeSet<&'a str> {
    let pins: BTreeSet<&str> = members.iter().filter_map(|member| member.pin.as_deref()).collect();
    let mut used: BTreeSet<&str> = members.iter().flat_map(|member| member.revisions()).collect();
    used.extend(pins.into_iter().filter_map(|version| known.of_version(version)));
    if let Some(status) = status {
        used.extend([&status.revision, &status.stable_revision].into_iter().filter_map(Option::as_deref));
        used.extend(status.moves.iter().map(|granted| granted.revision.as_str()));
    }
    used
}

/// Deletes the revisions in `doomed`, and lets go of those that are being deleted and are not in `used`.
pub async fn collect(cx: &Context, known: &Revisions, doomed: &[&str], used: &BTreeSet<&str>) -> Result<(), ApiError> {
    for (name, revision) in known.0.iter().filter(|(name, _)| !used.contains(name.as_str())) {
        let mut metadata = json!(revision.metadata);
        if revision.metadata.deletion_timestamp.is_none() {
            if !doomed.contains(&name.as_str()) {
                continue;
            }
            let options = json!({"preconditions": {"uid": revision.metadata.uid}});
            metadata = match cx.api.send(Verb::Delete, &path(name), &options).await {
                Err(error) if error.is_not_found() => continue,
                answer => answer?["metadata"].take(),
            };
            tracing::info!(revision = name, "removed a revision");
        }
        super::hold(cx, &path(name), &metadata, IN_USE_FINALIZER, false).await?;
    }
    Ok(())
}
