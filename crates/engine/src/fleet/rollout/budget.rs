//! Starting moves, within `maxConcurrent`.

use platform_api::{Purpose, WavePhase};

use super::context::Context;
use super::member::Health;
use super::state::MemberPhase::{Failed, Moving, Updated, Waiting};
use super::state::MemberState;
use super::state::Priority::{AlreadyMoving, BrokenByRelease, Healthy};
use super::waves::Progress;

/// The longest that `status.moves` gets, failed moves included, so that the Blueprint stays small enough to store.
const MAX_MOVES: usize = 1500;

pub fn start_moves(cx: &Context, progress: &mut Progress) {
    let room = &mut MAX_MOVES.saturating_sub(progress.count(|it| it.active_move.is_some()));
    if !cx.has_candidate() {
        // The desired revision is stable, so Platforms that are broken or mid-change may skip the budget: moving cannot
        // make them worse.
        let urgent = |it: &&mut MemberState| matches!(it.phase, Waiting(AlreadyMoving | BrokenByRelease));
        progress.members.iter_mut().filter(urgent).for_each(|it| start(cx, it, direction(cx, it), room));
    }
    match progress.current {
        _ if progress.halted || progress.has_unready_member => {}
        Some(wave) if progress.waves[wave].phase == WavePhase::Progressing => fill_wave(cx, progress, wave, room),
        None if !cx.has_candidate() => catch_up(cx, progress, room),
        _ => {}
    }
}

/// Gives a Platform a move to the desired revision, in place of any that it has. `room` is what is left of `MAX_MOVES`.
fn start(cx: &Context, state: &mut MemberState, purpose: Purpose, room: &mut usize) {
    let Some(left) = room.checked_sub(usize::from(state.active_move.is_none())) else { return };
    *room = left;
    state.active_move = Some(cx.new_move(state.member, purpose));
    cx.poll_timeout(cx.now());
    if purpose != Purpose::CatchUp {
        state.phase = Moving;
    }
}

/// Leaving an unproven revision for the stable one is a move back, which deletes no data.
fn direction(cx: &Context, state: &MemberState) -> Purpose {
    let mut revisions = state.active_move.iter().map(|it| it.revision.as_str()).chain(state.member.revisions());
    if !cx.has_candidate() && revisions.any(|it| cx.is_unproven(it)) { Purpose::Back } else { Purpose::Forward }
}

/// Starts a wave's waiting Platforms by priority. Redirecting one that is already moving takes no further slot.
fn fill_wave(cx: &Context, progress: &mut Progress, wave: usize, room: &mut usize) {
    let mut free = free_slots(cx, progress, wave);
    for priority in [AlreadyMoving, BrokenByRelease, Healthy] {
        for state in progress.members.iter_mut().filter(|it| it.wave == wave && it.phase == Waiting(priority)) {
            let Some(left) = free.checked_sub(usize::from(priority != AlreadyMoving)) else { return };
            free = left;
            start(cx, state, direction(cx, state), room);
        }
    }
}

fn free_slots(cx: &Context, progress: &Progress, wave: usize) -> usize {
    let mut totals: Vec<usize> = progress.waves.iter().map(|wave| wave.total as usize).collect();
    // A Platform that is broken on the desired revision counts as updated, but must not raise a percentage budget.
    let broken = progress.members.iter().filter(|it| it.phase == Updated && it.member.health != Health::Ready);
    broken.for_each(|it| totals[it.wave] -= 1);
    let limit = |wave: usize| cx.policy.waves[wave].max_concurrent(totals[wave]);
    let changing: Vec<usize> = progress.members.iter().filter(|it| it.uses_budget()).map(|it| it.wave).collect();
    // An earlier edit may have left moves running in other waves. They share one budget, or each edit would add to it.
    let overall = changing.iter().copied().chain([wave]).map(limit).max().unwrap_or(1);
    let in_wave = changing.iter().filter(|other| **other == wave).count();
    limit(wave).saturating_sub(in_wave).min(overall.saturating_sub(changing.len()))
}

/// Platforms that were already broken get a revision last, once it is stable: it may be the fix that they need.
fn catch_up(cx: &Context, progress: &mut Progress, room: &mut usize) {
    let running = progress.count(|it| it.active_move.is_some() && it.phase != Failed);
    for (running, state) in (running..).zip(progress.members.iter_mut().filter(|it| it.needs_catch_up(cx))) {
        let wave = &progress.waves[state.wave];
        if running >= cx.policy.waves[state.wave].max_concurrent((wave.total + wave.skipped) as usize) {
            break;
        }
        start(cx, state, Purpose::CatchUp, room);
    }
}
