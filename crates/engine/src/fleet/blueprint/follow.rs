//! Which revision a Platform follows: its pin, else its move, else the one it has, else the stable one.

use std::collections::BTreeSet;

use platform_api::{Blueprint, DeletionPolicy, Platform, PlatformStatus, Purpose, Retention};

use super::revisions::Revisions;
use crate::ledger::{self, Ledger};
use crate::problem::{Path, Problem};

/// The reason of a problem that is no fault: the Blueprint's controller has not caught up yet.
pub const AWAITING_BLUEPRINT: &str = "AwaitingBlueprint";

/// The revision that a Platform is to follow.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Choice {
    /// The revision's name. It is among the given revisions.
    pub revision: String,
    /// It is earlier than the one that the Platform's status describes.
    pub back: bool,
}

/// The revision that a Platform's steps follow now.
pub fn current_revision(platform: &Platform) -> Option<String> {
    Ledger::of(platform).revision.or_else(|| platform.status.as_ref()?.target_revision.clone())
}

/// Chooses the revision for a Platform that names a Blueprint. `revisions` are that Blueprint's.
pub fn follow(platform: &Platform, blueprint: Option<&Blueprint>, revisions: &Revisions) -> Result<Choice, Problem> {
    let field = Path::of("spec.blueprint");
    let (name, pin) = platform.spec.blueprint.as_ref().map_or(("", None), |it| (&*it.name, it.version.as_deref()));
    let status = platform.status.as_ref();
    let rollout = blueprint.and_then(|blueprint| blueprint.status.as_ref());
    let current = current_revision(platform);
    // A revision of another Blueprint is one that the Platform has been told to leave.
    let lost = current.clone().filter(|it| revisions.get(it).is_none() && is_revision_of(it, name));
    let current = current.filter(|it| revisions.get(it).is_some());
    let awaiting = |message: String| Problem::new(AWAITING_BLUEPRINT, field.clone(), message);

    let id = ledger::platform_id(platform);
    let spec = &platform.spec;
    let movable = pin.is_none() && (current.is_some() || lost.is_some()) && !spec.suspend && !spec.hibernate;
    let moves = rollout.iter().flat_map(|it| &it.moves);
    let granted = moves.into_iter().find(|it| it.platform == id).filter(|it| {
        movable && platform.metadata.deletion_timestamp.is_none() && revisions.get(&it.revision).is_some()
    });

    let revision = match (pin, granted, &current) {
        (Some(version), ..) if !revisions.0.is_empty() => {
            let unseen = blueprint.is_some_and(|it| it.spec.release.version == version && !is_observed(it));
            match pinned(version, current.as_deref(), status, revisions) {
                Err(problem) if unseen && problem.reason == "VersionNotFound" => {
                    return Err(awaiting(format!("waiting for the revision of version {version}")));
                }
                found => found?,
            }
        }
        (_, Some(granted), _) => granted.revision.clone(),
        (_, _, Some(current)) => current.clone(),
        _ => match (blueprint, rollout.and_then(|it| it.stable_revision.as_ref()), lost) {
            (None, ..) => {
                let message = format!("there is no Blueprint `{name}`; apply it, or correct the name");
                return Err(Problem::new("BlueprintNotFound", field.key("name"), message));
            }
            // Falling back to another revision could skip a mandatory release, or go back by several.
            (_, Some(_), Some(lost)) => {
                let message = format!("the BlueprintRevision {lost} is gone; restore it, or choose a version here");
                return Err(Problem::new("RevisionNotFound", field.key("version"), message));
            }
            (_, Some(stable), None) if revisions.get(stable).is_some() => stable.clone(),
            (Some(blueprint), stable, _) => {
                let invalid = rollout.and_then(|it| it.condition("Valid")).filter(|it| !it.is_true());
                return Err(match invalid.filter(|_| stable.is_none() && is_observed(blueprint)) {
                    Some(why) => {
                        let message = format!("the Blueprint `{name}` has never been valid: {}", why.message);
                        Problem::new("BlueprintInvalid", field, message)
                    }
                    None => awaiting(format!("waiting for the Blueprint `{name}` to have a revision")),
                });
            }
        },
    };
    let number = |name: &str| revisions.get(name).map(|it| it.number);
    let leaving =
        status.and_then(|it| it.target_revision.as_deref()).or(current.as_deref()).filter(|it| *it != revision);
    let sent_back = granted.is_some_and(|it| it.purpose == Purpose::Back);
    Ok(Choice { back: leaving.is_some_and(|leaving| sent_back || number(leaving) > number(&revision)), revision })
}

fn is_observed(blueprint: &Blueprint) -> bool {
    blueprint.status.as_ref().map(|status| status.observed_generation) == blueprint.metadata.generation
}

/// Errs towards yes for a Blueprint whose name starts with another's, which only asks the user to choose a version.
fn is_revision_of(revision: &str, blueprint: &str) -> bool {
    revision.strip_prefix(blueprint).is_some_and(|rest| rest.starts_with('-'))
}

/// A pinned Platform stays put when its version is edited in place: no rollout would watch over that change.
fn pinned(
    version: &str,
    current: Option<&str>,
    status: Option<&PlatformStatus>,
    revisions: &Revisions,
) -> Result<String, Problem> {
    let field = Path::of("spec.blueprint.version");
    let ready_on = status.and_then(|status| status.revision.as_deref());
    let of_version = || revisions.0.iter().filter(|(_, it)| it.spec.release.version == version);
    if let Some(current) = current.filter(|name| of_version().any(|(other, _)| other == name)) {
        let never_worked = ready_on != Some(current) && status.is_some_and(|status| status.is("Stalled"));
        let newest = of_version().max_by_key(|(_, it)| it.spec.number).filter(|_| never_worked);
        return Ok(newest.map_or(current, |(name, _)| name).into());
    }
    let Some((name, revision)) = revisions.of_version(version).and_then(|name| Some((name, revisions.get(name)?)))
    else {
        let known: BTreeSet<&str> = revisions.0.values().map(|it| it.spec.release.version.as_str()).collect();
        let known: Vec<&str> = known.into_iter().collect();
        let message = format!("the Blueprint has no revision of version {version}; it has {}", known.join(", "));
        return Err(Problem::new("VersionNotFound", field, message));
    };
    match ready_on.or(current).and_then(|from| revisions.obstacle(from, &revision.release)) {
        Some(message) => Err(Problem::new("UpgradeBlocked", field, message)),
        None => Ok(name.into()),
    }
}

/// Records a choice in the status that the planner is about to read.
///
/// Going back deletes no data: what only the later revision had is retained, even if that revision said `Delete`. Steps
/// that the earlier revision has too get their own policy again from the planner.
pub fn enter(status: &mut PlatformStatus, choice: &Choice) {
    status.target_revision = Some(choice.revision.clone());
    for step in status.steps.iter_mut().filter(|_| choice.back) {
        let is_job = step.object.as_ref().is_some_and(|object| object.kind == "Job");
        let may_lose = |it: &&mut Retention| it.policy == DeletionPolicy::Delete && (it.data || it.explicit) && !is_job;
        if let Some(retention) = step.retention.as_mut().filter(may_lose) {
            *retention =
                Retention { policy: DeletionPolicy::Retain, explicit: false, data: true, delete_with_entry: false };
        }
    }
}
