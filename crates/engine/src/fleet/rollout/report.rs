//! The rollout's part of a Blueprint's status.

use platform_api::{BlueprintStatus, Finding, WavePhase, WaveStatus, names};

use super::conditions::{self, platforms};
use super::context::Context;
use super::member::Rest;
use super::state::MemberPhase::{Degraded, Failed, Moving, Skipped, Updated, Waiting};
use super::state::Skip;
use super::waves::Progress;
use crate::fleet::kstatus::State::{Ready, Reconciling, Stalled};
use crate::fleet::kstatus::Summary;

/// The longest that `status.failures` and `status.skipped` get.
const MAX_FINDINGS: usize = 20;

/// `at_verdict` is the progress just before this decision made the candidate stable or rolled it back, if it did.
pub fn status(cx: &Context, progress: &Progress, at_verdict: Option<&Progress>) -> BlueprintStatus {
    let (mut waves, mut failures) = (progress.waves.clone(), list_failures(progress));
    let summary = if cx.rolled_back {
        // The Platforms recover, but status must still say why the target was given up. So it keeps the failures that
        // began the rollback, and its waves describe the target.
        let mut causes = at_verdict.map_or_else(|| cx.previous.failures.clone(), list_failures);
        causes.retain(|it| !cannot_go_back(it));
        let failed_waves = at_verdict.map_or(&cx.previous.waves, |it| &it.waves);
        for (index, wave) in waves.iter_mut().enumerate() {
            let left = progress.count(|it| it.wave == index && !it.is_skipped() && it.member.has_reached(cx.target));
            wave.updated = left as u32;
            wave.failed = failed_waves.iter().find(|it| it.name == wave.name).map_or(0, |it| it.failed);
            wave.phase = if wave.failed > 0 { WavePhase::Halted } else { WavePhase::Pending };
        }
        let summary = rollback_summary(cx, progress, causes.first(), &failures);
        // Platforms that cannot go back get up to half of the list, so that the causes do not crowd them out.
        failures.retain(cannot_go_back);
        causes.truncate(MAX_FINDINGS - failures.len().min(MAX_FINDINGS / 2));
        failures = causes.into_iter().chain(failures).take(MAX_FINDINGS).collect();
        summary
    } else {
        rollout_summary(cx, progress, &failures)
    };
    // The implicit last wave is shown only if it has Platforms.
    let has_implicit = waves.len() > cx.inputs.blueprint.spec.rollout.waves.len();
    waves.pop_if(|last| has_implicit && last.total + last.skipped == 0);
    let sum = |field: fn(&WaveStatus) -> u32| waves.iter().map(field).sum::<u32>();
    BlueprintStatus {
        revision: Some(cx.target.into()),
        started_at: Some(cx.started_at()),
        stable_revision: Some(cx.stable.into()),
        progress: format!("{}/{}", sum(|wave| wave.updated), sum(|wave| wave.total)),
        waves,
        failures,
        skipped: list_skipped(cx, progress),
        rolled_back: cx.rolled_back,
        status_lost: cx.status_lost,
        moves: progress.moves(),
        ..conditions::status(cx.inputs, cx.previous, summary)
    }
}

fn list_failures(progress: &Progress) -> Vec<Finding> {
    let present = progress.members.iter().filter(|it| it.phase == Failed).map(|state| {
        let member = state.member;
        let (reason, message) = match &state.active_move {
            Some(it) if !member.follows(&it.revision) => {
                ("NotPickedUp", "no controller has acted on its move; is its shard running?".into())
            }
            _ if member.health.is_stalled() => (member.reason.as_str(), member.message.clone()),
            _ => ("Timeout", format!("not Ready within rollout.timeout: {}", member.message)),
        };
        let reason = if state.is_going_back() { "CannotGoBack" } else { reason };
        Finding { platform: member.id.clone(), reason: reason.into(), message }
    });
    progress.departed_failures.iter().cloned().chain(present).take(MAX_FINDINGS).collect()
}

fn cannot_go_back(failure: &Finding) -> bool {
    failure.reason == "CannotGoBack"
}

fn list_skipped(cx: &Context, progress: &Progress) -> Vec<Finding> {
    let behind = progress.members.iter().filter(|it| it.member.following.is_some() && !it.member.follows(cx.desired()));
    let mut found = Vec::from_iter(behind.filter_map(|it| match &it.phase {
        Skipped(skip) if *skip != Skip::Inactive(Rest::Deleting) => Some((skip, it.member)),
        _ => None,
    }));
    found.sort_by_key(|(skip, _)| *skip);
    found.into_iter().take(MAX_FINDINGS).map(|(skip, member)| skip.explain(member)).collect()
}

fn version<'a>(cx: &Context<'a>, revision: &'a str) -> &'a str {
    cx.inputs.revisions.get(revision).map_or(revision, |it| &it.release.version)
}

fn describe(failure: Option<&Finding>) -> String {
    failure.map(|it| format!("{}: {}", it.platform, it.message)).unwrap_or_default()
}

fn rollback_summary(cx: &Context, progress: &Progress, cause: Option<&Finding>, failures: &[Finding]) -> Summary {
    let stable = version(cx, cx.stable);
    let why = format!("{} failed on {}", version(cx, cx.target), describe(cause));
    let left = progress.count(|it| matches!(it.phase, Moving | Waiting(_)));
    if left > 0 && !progress.halted {
        let paused = if cx.is_frozen { ", paused" } else { "" };
        Reconciling.because("RollingBack", format!("returning {} to {stable}{paused}; {why}", platforms(left)))
    } else if failures.is_empty() {
        Stalled.because("RolledBack", format!("went back to {stable}; {why}"))
    } else {
        let (stuck, first) = (platforms(progress.count(|it| it.phase == Failed)), describe(failures.first()));
        Stalled.because("RollbackIncomplete", format!("{stuck} cannot go back to {stable}; {first}; {why}"))
    }
}

fn rollout_summary(cx: &Context, progress: &Progress, failures: &[Finding]) -> Summary {
    let version = version(cx, cx.target);
    let failed = progress.count(|it| it.phase == Failed);
    let retry = format!("set {} to a new value", names::RETRY);
    if cx.status_lost {
        let fix = format!("to go on once every Platform is back, {retry}");
        return Stalled.because("StatusLost", format!("the status was lost before {version} had proved good; {fix}"));
    }
    if progress.halted {
        let fix = if failed == 0 { format!("; to go on, {retry}") } else { String::new() };
        let failed = platforms(failed + progress.departed_failures.len());
        return Stalled.because("Halted", format!("{version} failed on {failed}{fix}; {}", describe(failures.first())));
    }
    if let Some(index) = progress.current {
        return wave_summary(cx, progress, index);
    }
    if let stuck @ Some(_) = failures.iter().find(|it| cannot_go_back(it)) {
        return Stalled.because("RollbackIncomplete", format!("cannot go back to {version}: {}", describe(stuck)));
    }
    let mention = |count: usize, what: &str| if count > 0 { format!(", {count} {what}") } else { String::new() };
    let others = mention(failed, "failed") + &mention(progress.count(|it| it.is_skipped()), "skipped");
    if !cx.has_candidate() {
        let updated = platforms(progress.count(|it| it.phase == Updated));
        Ready.because("RolledOut", format!("{version} is on {updated}{others}"))
    } else if cx.is_frozen {
        Reconciling.because("Paused", format!("{version} is not stable yet, and rollout.paused is set"))
    } else {
        Ready.because("Unproven", format!("no Platform can take {version} yet{others}"))
    }
}

/// What the current wave waits for.
fn wave_summary(cx: &Context, progress: &Progress, index: usize) -> Summary {
    let wave = &progress.waves[index];
    let approve =
        format!("annotate the Blueprint with {}={}", names::APPROVE, wave.approval.as_deref().unwrap_or_default());
    let degraded = progress.members.iter().find(|it| it.phase == Degraded);
    let degraded = degraded.filter(|it| progress.has_unready_member || it.wave == index).map(|it| it.member);
    let (reason, detail) = match (wave.phase, degraded) {
        _ if cx.is_frozen => ("Paused", "rollout.paused is set".into()),
        (_, Some(it)) => ("Progressing", format!("waiting for {} to recover: {}", it.id, it.message)),
        (WavePhase::AwaitingApproval, _) => ("AwaitingApproval", format!("to start it, {approve}")),
        (WavePhase::Soaking, _) => ("Soaking", format!("soaking until {}", wave.soak_until.unwrap_or_default())),
        _ => match progress.members.iter().find(|it| it.uses_budget()).filter(|_| wave.updating == 0) {
            Some(it) => ("Progressing", format!("waiting for {} to finish an earlier move", it.member.id)),
            None => ("Progressing", format!("{}/{} updated, {} updating", wave.updated, wave.total, wave.updating)),
        },
    };
    Reconciling.because(reason, format!("{}, wave {}: {detail}", version(cx, cx.target), wave.name))
}
