//! Which of the stored moves are still active.

use std::collections::HashMap;

use platform_api::{Move, Purpose};

use super::context::Context;
use super::member::{Health, Member};
use crate::time::later;

pub fn carry_over(cx: &Context) -> Vec<Move> {
    if cx.previous.moves.is_empty() {
        return Vec::new();
    }
    let members: HashMap<&str, &Member> = cx.inputs.members.iter().map(|it| (it.id.as_str(), *it)).collect();
    cx.previous.moves.iter().filter_map(|it| keep(cx, it.clone(), members.get(it.platform.as_str())?)).collect()
}

fn keep(cx: &Context, mut stored: Move, member: &Member) -> Option<Move> {
    let arrived = member.has_reached(&stored.revision) && member.health == Health::Ready;
    let revision_exists = cx.inputs.revisions.get(&stored.revision).is_some();
    if !member.is_movable() || member.following.is_none() || arrived || !revision_exists {
        return None;
    }
    update_timeout(cx, &mut stored, member);
    let (failed, superseded) = (member.has_failed(&stored), stored.revision != cx.desired());
    let is_over = match stored.purpose {
        Purpose::CatchUp => failed || superseded,
        // The Platform failed on the stable revision, so the next rollout treats it as already broken.
        Purpose::Forward => failed && superseded && stored.revision == cx.stable,
        Purpose::Back => false,
    };
    (!is_over).then_some(stored)
}

fn update_timeout(cx: &Context, active: &mut Move, member: &Member) {
    // A Platform that waits for a person must not time out, so its timeout restarts whenever half of it has passed.
    let awaits_approval = member.follows(&active.revision) && member.health == Health::AwaitingApproval;
    let half = (cx.policy.timeout / 2).max(jiff::SignedDuration::from_secs(1));
    if cx.retry_requested || awaits_approval && cx.inputs.now >= later(active.since, half) {
        (active.since, active.timed_out) = (cx.now(), false);
    }
    if awaits_approval {
        cx.poll_deadline(later(active.since, half));
    } else if !member.has_failed(active) {
        active.timed_out = cx.poll_timeout(active.since);
    }
}
