//! Where a Platform would stand in the rollout of a release that has not been applied.

use platform_api::{Finding, Release, Rollout};

use super::standing::Skip;
use super::{Health, Member, Policy};
use crate::fleet::blueprint::revisions::Revisions;

/// A Platform's place in a rollout to come.
#[derive(Clone, Debug, PartialEq)]
pub struct Placement {
    /// Its wave.
    pub wave: String,
    /// Why it would take no part, as it is now.
    pub left_out: Option<Finding>,
}

/// Places a Platform.
pub fn preview(rollout: &Rollout, release: &Release, member: &Member, revisions: &Revisions) -> Placement {
    let mut policy = Policy::of(rollout).0;
    let blocked = || revisions.obstacle(member.ready_on.as_deref().or(member.following.as_deref())?, release);
    let skip = (member.pin.as_ref().map(|_| Skip::Pinned))
        .or(member.rest.map(Skip::Resting))
        .or_else(|| blocked().map(Skip::Blocked))
        .or((member.health != Health::Ready).then_some(Skip::Broken));
    let wave = policy.wave_of(&member.labels);
    Placement { wave: policy.waves.swap_remove(wave).name, left_out: skip.map(|skip| skip.explain(member)) }
}
