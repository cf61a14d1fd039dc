//! `rollout status`: the waves, and the Platforms that are not where the rollout wants them.

use std::sync::Arc;

use anstyle::Style;
use anyhow::{Context, Result};
use jiff::Timestamp;
use platform_api::{BlueprintStatus, Condition, Finding, Phase, WavePhase, WaveStatus, names};
use platform_engine::object::Object;
use serde::Deserialize;

use crate::follow::{Fate, Subject};
use crate::term::{self, BOLD, CYAN, DIM, GREEN, Line, PLAIN, RED, Size, YELLOW};
use crate::tracked::look;

/// How many Platforms are named under each heading.
const NAMED: usize = 5;

pub struct Rollout {
    pub object: Arc<Object>,
    pub status: BlueprintStatus,
}

impl Rollout {
    /// The condition that explains its state; none while the controller has yet to see the spec or a retry.
    pub fn headline(&self) -> Option<&Condition> {
        let retry = self.object.annotation(names::RETRY);
        let retrying = retry.is_some() && retry != self.status.last_handled_retry.as_deref();
        self.status
            .condition("Ready")
            .filter(|_| self.status.observed_generation >= self.object.generation() && !retrying)
    }

    pub fn is_paused(&self) -> bool {
        *self.object.at("/spec/rollout/paused") == true
    }

    pub fn command(&self, verb: &str) -> String {
        format!("kubectl platform rollout {verb} {}", self.object.name())
    }

    fn state(&self) -> (&str, Style) {
        let reason = self.headline().map_or("Unobserved", |condition| &condition.reason);
        let style = match (self.fate(), reason) {
            (Fate::Ready, _) => GREEN,
            (Fate::Stalled, _) => RED,
            (Fate::Open, "Progressing" | "Soaking") => CYAN,
            (Fate::Open, _) => YELLOW,
        };
        (reason, style)
    }

    fn message(&self) -> &str {
        self.headline().map_or("Waiting for the controller", |condition| &condition.message)
    }

    fn revisions(&self) -> Option<Line> {
        let (target, stable) = (self.status.revision.as_ref()?, self.status.stable_revision.as_ref()?);
        Some(match () {
            () if target == stable => Line::new(DIM, target),
            () if self.status.rolled_back => Line::new(DIM, format!("{target} → back to {stable}")),
            () => Line::new(DIM, format!("{stable} → {target}")),
        })
    }

    fn next(&self) -> Vec<String> {
        let why = self.status.failures.first().and_then(|it| it.platform.split_once('/'));
        let why = why.map(|(namespace, name)| format!("kubectl platform why {name} -n {namespace}"));
        let is_invalid = self.status.condition("Valid").is_some_and(|it| !it.is_true());
        match self.state().0 {
            "Unobserved" => Vec::new(),
            _ if is_invalid => vec!["kubectl platform validate -f FILE".into(), self.command("undo")],
            _ if self.is_paused() => vec![self.command("resume")],
            "AwaitingApproval" => vec![self.command("promote")],
            "Halted" => why.into_iter().chain([self.command("retry"), self.command("undo")]).collect(),
            "RolledBack" | "StatusLost" => vec![self.command("retry"), self.command("undo")],
            _ => why.into_iter().collect(),
        }
    }
}

fn counts(wave: &WaveStatus) -> String {
    let others = [(wave.updating, "updating"), (wave.failed, "failed"), (wave.skipped, "skipped")];
    let others = others.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!(", {count} {what}"));
    format!("{}/{} updated{}", wave.updated, wave.total, others.collect::<String>())
}

fn wave_row(wave: &WaveStatus, now: Timestamp) -> Vec<Line> {
    let (symbol, style) = look(match wave.phase {
        WavePhase::Pending => Phase::Pending,
        WavePhase::AwaitingApproval => Phase::AwaitingApproval,
        WavePhase::Progressing | WavePhase::Soaking => Phase::Progressing,
        WavePhase::Complete => Phase::Ready,
        WavePhase::Halted => Phase::Failed,
    });
    let soak = wave.soak_until.filter(|_| wave.phase == WavePhase::Soaking);
    let soak = soak.map(|until| format!("; {} to go", term::elapsed(now, until))).unwrap_or_default();
    vec![
        Line::new(style, symbol).add(BOLD, format!(" {}", wave.name)).fit(40),
        Line::new(style, format!("{:?}", wave.phase)),
        Line::plain(counts(wave) + &soak),
    ]
}

/// Status lists only the first of `total` findings.
fn findings(title: Line, found: &[Finding], total: usize, width: usize) -> Vec<Line> {
    if found.is_empty() {
        return Vec::new();
    }
    let mut lines = vec![Line::default(), title];
    let name_width = found.iter().take(NAMED).map(|it| it.platform.len()).max().unwrap_or(0).min(32);
    for Finding { platform, message, .. } in found.iter().take(NAMED) {
        let name = Line::plain(format!("  {platform:name_width$}  "));
        lines.extend(name.wrap(PLAIN, message, width));
    }
    let more = total.max(found.len()).saturating_sub(NAMED);
    lines.extend((more > 0).then(|| Line::new(DIM, format!("  ... and {more} more"))));
    lines
}

impl Subject for Rollout {
    fn read(object: Arc<Object>) -> Result<Self> {
        let status = Option::deserialize(object.at("/status"))
            .with_context(|| format!("cannot read the status of {}; upgrade kubectl-platform", object.name()))?;
        Ok(Self { object, status: status.unwrap_or_default() })
    }

    fn fate(&self) -> Fate {
        match self.headline() {
            Some(ready) if ready.is_true() => Fate::Ready,
            Some(_) if self.status.condition("Stalled").is_some_and(Condition::is_true) => Fate::Stalled,
            _ => Fate::Open,
        }
    }

    fn picture(&self, now: Timestamp, room: Size) -> Vec<Line> {
        let ((state, style), status) = (self.state(), &self.status);
        let heading = Line::new(BOLD, self.object.name()).add(style.bold(), format!("  {state}"));
        let mut lines = vec![heading.join(term::progress(&status.progress, style, "Platforms updated"))];
        lines.extend(self.revisions());
        // The rest of such a message is the first failure, or an annotation, and both are shown better below.
        let is_echoed = matches!(state, "Halted" | "RolledBack" | "AwaitingApproval" | "Soaking");
        lines.extend(
            (!is_echoed).then(|| Line::default().wrap(PLAIN, self.message(), room.columns)).into_iter().flatten(),
        );
        if let Some(unserved) =
            status.condition("Served").filter(|it| !it.is_true() && !self.message().contains(&it.message))
        {
            lines.extend(Line::new(YELLOW, "Its own kind: ").wrap(PLAIN, &unserved.message, room.columns));
        }
        if !status.waves.is_empty() {
            lines.push(Line::default());
            lines.extend(term::table(status.waves.iter().map(|wave| wave_row(wave, now)).collect()));
        }
        let failed = status.waves.iter().map(|wave| wave.failed as usize).sum();
        lines.extend(findings(Line::new(RED.bold(), "Failed"), &status.failures, failed, room.columns));
        lines.extend(findings(Line::new(BOLD, "Left behind"), &status.skipped, 0, room.columns));
        for (row, command) in self.next().into_iter().enumerate() {
            lines.extend((row == 0).then(Line::default));
            lines.push(Line::new(DIM, if row == 0 { "Next  " } else { "      " }).add(CYAN, command));
        }
        lines
    }

    fn parts(&self) -> Vec<(String, String)> {
        let waves = self.status.waves.iter();
        let waves =
            waves.map(|it| (format!("wave {}", it.name), format!("{:11}  {}", format!("{:?}", it.phase), counts(it))));
        let failures = self.status.failures.iter();
        waves.chain(failures.map(|it| (it.platform.clone(), format!("{:11}  {}", "Failed", it.message)))).collect()
    }

    fn summary(&self) -> String {
        match self.state().0 {
            "Progressing" => format!("{} is Progressing", self.object.name()),
            state => format!("{} is {state}: {}", self.object.name(), self.message()),
        }
    }

    fn next_command(&self) -> String {
        self.next().into_iter().next().unwrap_or_else(|| self.command("status"))
    }
}
