//! Telling Platforms to move, within the budget.

use platform_api::{Move, Purpose, WavePhase};

use super::standing::{Queue, Seat, Standing};
use super::waves::Survey;
use super::{Health, Member, Round};

/// Bounds the size of status, failed moves included.
const MOST_MOVES: usize = 1500;

pub fn to_goal(round: &Round, member: &Member, purpose: Purpose) -> Move {
    Move { platform: member.id.clone(), revision: round.goal().into(), since: round.now(), purpose, timed_out: false }
}

/// Says whether any Platform was told to move.
pub fn grant(round: &Round, seats: &mut [Seat], survey: &Survey) -> bool {
    let listed = seats.iter().filter(|seat| seat.granted.is_some()).count();
    let mut granter = Granter { round, room: MOST_MOVES.saturating_sub(listed), any: false };
    if !round.is_proving() {
        // The way to a revision that proved good disturbs no one more who is down or changing already.
        let urgent = |seat: &&mut Seat| matches!(seat.standing, Standing::Waiting(Queue::Underway | Queue::Harmed));
        seats.iter_mut().filter(urgent).for_each(|seat| granter.send(seat));
    }
    match survey.current {
        _ if survey.halted || survey.wary => {}
        Some(wave) if survey.waves[wave].phase == WavePhase::Progressing => granter.fill(seats, survey, wave),
        None if !round.is_proving() => granter.catch_up(seats, survey),
        _ => {}
    }
    granter.any
}

struct Granter<'r, 'a> {
    round: &'r Round<'a>,
    room: usize,
    any: bool,
}

impl Granter<'_, '_> {
    fn list(&mut self, seat: &mut Seat, purpose: Purpose) -> bool {
        if seat.granted.is_none() {
            let Some(room) = self.room.checked_sub(1) else { return false };
            self.room = room;
        }
        let granted = to_goal(self.round, seat.member, purpose);
        self.round.has_timed_out(granted.since);
        (seat.granted, self.any) = (Some(granted), true);
        true
    }

    fn send(&mut self, seat: &mut Seat) {
        let round = self.round;
        let heading = seat.granted.as_ref().map(|it| it.revision.as_str());
        let is_back =
            !round.is_proving() && heading.into_iter().chain(seat.member.revisions()).any(|it| round.is_ahead(it));
        if self.list(seat, if is_back { Purpose::Back } else { Purpose::Forward }) {
            seat.standing = Standing::Moving;
        }
    }

    fn fill(&mut self, seats: &mut [Seat], survey: &Survey, wave: usize) {
        let mut totals: Vec<usize> = survey.waves.iter().map(|wave| wave.total as usize).collect();
        // One that is broken where the others are headed counts as updated, but must not widen the budget.
        let is_down = |seat: &&Seat| seat.standing == Standing::Updated && seat.member.health != Health::Ready;
        seats.iter().filter(is_down).for_each(|seat| totals[seat.wave] -= 1);
        let limit = |wave: usize| self.round.policy.waves[wave].limit(totals[wave]);
        let changing: Vec<usize> = seats.iter().filter(|seat| seat.is_changing()).map(|seat| seat.wave).collect();
        // Moves of a later wave, left from an earlier edit, are part of the same budget.
        let overall = changing.iter().copied().chain([wave]).map(limit).max().unwrap_or(1);
        let in_wave = changing.iter().filter(|other| **other == wave).count();
        let mut free = limit(wave).saturating_sub(in_wave).min(overall.saturating_sub(changing.len()));

        let waiting = seats.iter_mut().filter(|seat| seat.wave == wave).filter_map(|seat| match seat.standing {
            Standing::Waiting(queue) if queue != Queue::Busy => Some((queue, seat)),
            _ => None,
        });
        let mut waiting: Vec<_> = waiting.collect();
        waiting.sort_by_key(|(queue, _)| *queue);
        for (queue, seat) in waiting {
            if queue != Queue::Underway {
                let Some(left) = free.checked_sub(1) else { break };
                free = left;
            }
            self.send(seat);
        }
    }

    /// Those that were already broken follow last: the new revision may be what they wait for.
    fn catch_up(&mut self, seats: &mut [Seat], survey: &Survey) {
        let round = self.round;
        let underway = seats.iter().filter(|it| it.granted.is_some() && it.standing != Standing::Failed).count();
        let left = seats.iter_mut().filter(|seat| seat.is_left_broken(round));
        for (ahead, seat) in (underway..).zip(left) {
            let wave = &survey.waves[seat.wave];
            if ahead >= round.policy.waves[seat.wave].limit((wave.total + wave.skipped) as usize) {
                break;
            }
            self.list(seat, Purpose::CatchUp);
        }
    }
}
