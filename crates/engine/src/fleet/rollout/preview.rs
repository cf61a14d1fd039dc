//! What the rollout of a release that has not been applied would do with a Platform.

use platform_api::{Finding, Release, Rollout};

use super::member::{Health, Member};
use super::state::Skip;
use crate::fleet::blueprint::revisions::Revisions;
use crate::fleet::policy::Policy;

/// A Platform's place in a rollout to come.
#[derive(Clone, Debug, PartialEq)]
pub struct Placement {
    /// Its wave.
    pub wave: String,
    /// Why it would take no part, as it is now.
    pub left_out: Option<Finding>,
}

/// Finds a Platform's wave, and whether the rollout would skip it.
pub fn preview(rollout: &Rollout, release: &Release, member: &Member, revisions: &Revisions) -> Placement {
    let mut policy = Policy::of(rollout);
    let skip = (member.pin.as_ref().map(|_| Skip::Pinned))
        .or(member.rest.map(Skip::Inactive))
        .or_else(|| member.barred_from(revisions.of_release(release)?, revisions).map(Skip::Irreversible))
        .or_else(|| member.upgrade_obstacle(revisions, release).map(Skip::UpgradeBlocked))
        .or((member.health != Health::Ready).then_some(Skip::AlreadyBroken));
    let wave = policy.wave_of(&member.labels);
    Placement { wave: policy.waves.swap_remove(wave).name, left_out: skip.map(|skip| skip.explain(member)) }
}
