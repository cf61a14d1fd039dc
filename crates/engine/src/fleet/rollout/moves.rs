//! Which of the stored moves still stand.

use std::collections::HashMap;

use platform_api::{Move, Purpose};

use super::{Health, Member, Round};
use crate::time::later;

/// Whether a move will not succeed by itself. Until the Platform has taken it up, its health is about another revision.
pub fn has_failed(granted: &Move, member: &Member) -> bool {
    granted.timed_out || member.follows(&granted.revision) && member.health.is_stalled()
}

pub fn carry_over(round: &Round) -> Vec<Move> {
    if round.before.moves.is_empty() {
        return Vec::new();
    }
    let members: HashMap<&str, &Member> = round.inputs.members.iter().map(|it| (it.id.as_str(), *it)).collect();
    let standing = round.before.moves.iter().filter_map(|granted| {
        let member = members.get(granted.platform.as_str())?;
        let takes_part = member.pin.is_none() && member.rest.is_none() && member.following.is_some();
        let arrived = member.has_reached(&granted.revision) && member.health == Health::Ready;
        if !takes_part || arrived || round.inputs.revisions.get(&granted.revision).is_none() {
            return None;
        }
        let granted = timed(round, granted.clone(), member);
        let (failed, superseded) = (has_failed(&granted, member), granted.revision != round.goal());
        let over = match granted.purpose {
            Purpose::CatchUp => failed || superseded,
            // It failed on a revision that proved good, so for the next one it is already broken.
            Purpose::Forward => failed && superseded && granted.revision == round.stable,
            Purpose::Back => false,
        };
        (!over).then_some(granted)
    });
    standing.collect()
}

fn timed(round: &Round, mut granted: Move, member: &Member) -> Move {
    // Time spent waiting for a person is no sign of harm: the clock is wound back whenever it is half run down.
    let waits = member.follows(&granted.revision) && member.health == Health::AwaitingApproval;
    let half = (round.policy.timeout / 2).max(jiff::SignedDuration::from_secs(1));
    if round.retrying || waits && round.inputs.now >= later(granted.since, half) {
        (granted.since, granted.timed_out) = (round.now(), false);
    }
    if waits {
        round.has_come(later(granted.since, half));
    } else if !has_failed(&granted, member) {
        granted.timed_out = round.has_timed_out(granted.since);
    }
    granted
}
