//! Where each wave stands, and whether the rollout may go on.

use platform_api::{Finding, WavePhase, WaveStatus};

use super::Round;
use super::policy::WavePolicy;
use super::standing::{Seat, Skip, Standing};
use crate::time::later;

pub struct Survey {
    /// One for each wave of the policy.
    pub waves: Vec<WaveStatus>,
    /// The first wave that is not complete.
    pub current: Option<usize>,
    /// Too many have failed.
    pub halted: bool,
    /// Too many would have, if those that are unwell failed too.
    pub wary: bool,
    /// Those whose failure halted the rollout, and that have since left it.
    pub departed: Vec<Finding>,
}

pub fn survey(round: &Round, seats: &[Seat]) -> Survey {
    let any = |test: fn(&Standing) -> bool| seats.iter().any(|seat| test(&seat.standing));
    let none_left = !any(|it| !matches!(it, Standing::Failed | Standing::Skipped(_)));
    let departed = departed(round, seats);
    let halted = exceeds(round, seats, Seat::counts_as_failure)
        || !departed.is_empty()
        || round.is_proving() && none_left && any(|it| *it == Standing::Failed);
    let wary = exceeds(round, seats, |seat| seat.counts_as_failure() || seat.standing == Standing::Unwell);

    let mut survey = Survey { waves: Vec::new(), current: None, halted, wary, departed };
    for (index, policy) in round.policy.waves.iter().enumerate() {
        let own: Vec<&Seat> = seats.iter().filter(|seat| seat.wave == index).collect();
        // With nobody to move there is nothing to approve.
        let mut wave = judge(round, policy, &own, survey.current.is_none(), !none_left);
        let was_halted = round.before.waves.iter().any(|it| it.name == wave.name && it.phase == WavePhase::Halted);
        if halted && own.iter().any(|seat| seat.counts_as_failure()) || was_halted && !survey.departed.is_empty() {
            (wave.phase, wave.approval, wave.soak_since, wave.soak_until) = (WavePhase::Halted, None, None, None);
        }
        if wave.phase != WavePhase::Complete {
            survey.current.get_or_insert(index);
        }
        survey.waves.push(wave);
    }
    survey
}

/// Pinning a failed canary back is first aid for that customer. It must not send the release on to the others.
fn departed(round: &Round, seats: &[Seat]) -> Vec<Finding> {
    let was_halted = round.before.condition("Stalled").is_some_and(|it| it.is_true() && it.reason == "Halted")
        || round.before.waves.iter().any(|wave| wave.phase == WavePhase::Halted);
    if !was_halted || !round.is_proving() || round.afresh || round.retrying {
        return Vec::new();
    }
    let takes_part =
        |id: &str| seats.iter().any(|it| it.member.id == id && !matches!(it.standing, Standing::Skipped(_)));
    round.before.failures.iter().filter(|it| !takes_part(&it.platform)).cloned().collect()
}

/// A wave with a limit of its own answers to that; the others share the rollout's.
fn exceeds<'a>(round: &Round, seats: &[Seat<'a>], counts: impl Fn(&Seat<'a>) -> bool) -> bool {
    let mut by_wave = vec![0; round.policy.waves.len()];
    seats.iter().filter(|seat| counts(seat)).for_each(|seat| by_wave[seat.wave] += 1);
    let waves = || round.policy.waves.iter().zip(&by_wave);
    let shared: usize = waves().filter(|(wave, _)| wave.max_failures.is_none()).map(|(_, count)| count).sum();
    shared > round.policy.max_failures
        || waves().any(|(wave, count)| wave.max_failures.is_some_and(|most| *count > most))
}

/// `has_turn` says that every earlier wave is complete.
fn judge(round: &Round, policy: &WavePolicy, seats: &[&Seat], has_turn: bool, may_ask: bool) -> WaveStatus {
    let count = |test: fn(&Seat) -> bool| seats.iter().filter(|seat| test(seat)).count() as u32;
    let skipped = count(|seat| matches!(seat.standing, Standing::Skipped(_)));
    let mut wave = WaveStatus {
        name: policy.name.clone(),
        total: seats.len() as u32 - skipped,
        updated: count(|seat| seat.standing == Standing::Updated),
        updating: count(|seat| seat.is_changing()),
        failed: count(|seat| seat.standing == Standing::Failed),
        skipped,
        ..WaveStatus::default()
    };
    let settled = wave.updated + wave.failed == wave.total;
    let before = round.before.waves.iter().find(|it| it.name == policy.name && !round.afresh);
    let is_open = |it: &&WaveStatus| !matches!(it.phase, WavePhase::Pending | WavePhase::AwaitingApproval);
    let started = before.filter(is_open).is_some_and(|it| it.updated + it.updating + it.failed > 0);
    let token = format!("{}@{}", policy.name, round.target);
    // Those that sleep now will follow without being asked once the revision is stable.
    let has_more =
        seats.iter().any(|it| it.standing != Standing::Skipped(Skip::Pinned) && !it.member.follows(round.target));
    let gated =
        round.is_proving() && policy.needs_approval && may_ask && has_more && !started && !round.is_approved(&token);

    wave.phase = match () {
        () if !round.is_proving() && settled => WavePhase::Complete,
        () if !has_turn && !started => WavePhase::Pending,
        () if gated => WavePhase::AwaitingApproval,
        () if settled => WavePhase::Complete,
        () => WavePhase::Progressing,
    };
    wave.approval = (wave.phase == WavePhase::AwaitingApproval).then_some(token);
    if round.is_proving() {
        soak(round, policy, seats, before, &mut wave);
    }
    wave
}

fn soak(round: &Round, policy: &WavePolicy, seats: &[&Seat], before: Option<&WaveStatus>, wave: &mut WaveStatus) {
    let Some(length) = policy.soak else { return };
    // A soak that is over stays over: a newcomer or a blip days later must not start it again.
    if let Some(before) = before.filter(|it| it.phase != WavePhase::Soaking && it.soak_until.is_some()) {
        (wave.soak_since, wave.soak_until) = (before.soak_since, before.soak_until);
        return;
    }
    if wave.phase != WavePhase::Complete || wave.updated == 0 {
        return;
    }
    // A Platform's own time shows a blip that happened while no controller was looking.
    let ready_since =
        seats.iter().filter(|seat| seat.standing == Standing::Updated).map(|seat| seat.member.since).max();
    let since = before.and_then(|it| it.soak_since).unwrap_or(round.now()).max(ready_since.unwrap_or_default());
    let token = format!("{}:soak@{}", policy.name, round.target);
    let until = if round.is_approved(&token) { round.now() } else { later(since, length) };
    (wave.soak_since, wave.soak_until) = (Some(since), Some(until));
    if !round.has_come(until) {
        (wave.phase, wave.approval) = (WavePhase::Soaking, Some(token));
    }
}
