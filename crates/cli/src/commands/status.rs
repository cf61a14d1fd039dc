//! `status`: the steps as a tree, redrawn in place on a terminal and as one line per change elsewhere.

use std::collections::HashMap;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use platform_api::{Phase, StepStatus};

use crate::cluster::{self, Change, Cluster};
use crate::term::{self, BOLD, DIM, Format, Line, PLAIN, Screen};
use crate::tracked::{self, Health, Tracked, look};

const STALLED: u8 = 1;
const TIMED_OUT: u8 = 3;
const DELETED: u8 = 4;

#[derive(clap::Args)]
pub struct Args {
    /// The Platform
    name: String,
    /// Keep showing changes
    #[arg(short, long)]
    watch: bool,
    /// Show changes until the Platform is Ready (exit 0), is Stalled (1), times out (3) or is deleted (4)
    #[arg(long)]
    wait: bool,
    /// How long to wait; 0 means for ever
    #[arg(long, default_value = "30m", value_name = "DURATION", value_parser = cluster::duration, requires = "wait")]
    timeout: Duration,
    /// Print the status as data
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub fn run(args: &Args, cluster: &Cluster) -> Result<ExitCode> {
    let mut platform = Tracked::new(cluster.platform(&args.name)?)?;
    if !args.watch && !args.wait {
        match args.output {
            Some(format) => format.print(platform.object.at("/status"))?,
            None => term::print_fitted(report(&platform, Timestamp::now(), term::width(), usize::MAX))?,
        }
        return Ok(ExitCode::SUCCESS);
    }

    let started = Instant::now();
    let mut watch = cluster.watch(&platform.object);
    let (mut screen, mut journal, mut interruption) = (Screen::default(), Journal::default(), None);
    let mut changed = true;
    loop {
        let ending = match platform.health() {
            _ if !args.wait => None,
            _ if platform.is_ready() => Some((0, "")),
            Health::Stalled => Some((STALLED, "is stalled")),
            _ => (started.elapsed() >= args.timeout).then_some((TIMED_OUT, "is not ready in time")),
        };
        match (args.output, term::size()) {
            (Some(format), _) if ending.is_some() || changed && !args.wait => {
                term::write(if format == Format::Yaml && !args.wait { "---\n" } else { "" })?;
                format.print(platform.object.at("/status"))?;
            }
            (Some(_), _) => {}
            (None, Some(size)) => {
                // The last frame is never redrawn, so it may be taller than the screen.
                let height = if ending.is_some() { usize::MAX } else { size.rows.saturating_sub(2) };
                let mut lines = report(&platform, Timestamp::now(), size.columns.saturating_sub(1), height);
                lines
                    .extend(interruption.iter().map(|cause| Line::new(term::YELLOW, format!("Reconnecting: {cause}"))));
                screen.draw(lines, size)?;
            }
            (None, None) => term::print(journal.news(&platform, started.elapsed()))?,
        }
        if let Some((code, what)) = ending {
            if code != 0 {
                term::note(Line::plain(format!("{} {what}; run: {}", platform.object.name(), platform.command("why"))));
            }
            return Ok(code.into());
        }

        changed = false;
        match watch.next(Duration::from_millis(250))? {
            Change::None => {}
            Change::Became(object) if object.uid() == platform.object.uid() => {
                changed = object.at("/status") != platform.object.at("/status");
                (platform, interruption) = (Tracked::new(object)?, None);
            }
            Change::Interrupted(cause) => {
                if interruption.is_none() && term::size().is_none() {
                    term::warn(format!("reconnecting: {cause}"));
                }
                interruption = Some(cause);
            }
            Change::Became(_) | Change::Gone => {
                term::note(Line::plain(format!("{} was deleted", platform.object.name())));
                return Ok(if args.wait { DELETED.into() } else { ExitCode::SUCCESS });
            }
        }
    }
}

/// The whole picture in at most `height` lines.
pub fn report(platform: &Tracked, now: Timestamp, width: usize, height: usize) -> Vec<Line> {
    let mut lines = vec![heading(platform)];
    if platform.health() != Health::Ready {
        let explanation = Line::default().wrap(PLAIN, platform.message(), width);
        lines.extend(explanation.into_iter().take(if height == usize::MAX { height } else { 2 }));
    }
    if !platform.status.steps.is_empty() {
        lines.push(Line::default());
        lines.extend(tree(&platform.status.steps, now, height.saturating_sub(lines.len())));
    }
    let warnings = platform.status.condition("BackupHealthy").filter(|condition| !condition.is_true());
    let mut footer: Vec<_> =
        warnings.iter().map(|it| Line::new(term::YELLOW, "Backups: ").add(PLAIN, &it.message)).collect();
    footer.extend(platform.status.outputs.iter().map(|(name, value)| {
        let text = value.0.as_str().map_or_else(|| value.0.to_string(), str::to_owned);
        Line::new(BOLD, format!("{name}: ")).add(PLAIN, text)
    }));
    if !footer.is_empty() {
        lines.push(Line::default());
        lines.extend(footer);
    }
    lines.truncate(height);
    lines
}

fn heading(platform: &Tracked) -> Line {
    const BAR: usize = 20;
    let health = platform.health();
    let line = Line::new(BOLD, platform.object.name()).add(health.style().bold(), format!("  {health:?}"));
    let Some((ready, all @ 1..)) = platform.progress() else { return line };
    let done = ready.min(all).saturating_mul(BAR) / all;
    line.add(health.style(), format!("  {}", "█".repeat(done)))
        .add(DIM, "░".repeat(BAR - done))
        .add(PLAIN, format!("  {ready}/{all} steps ready"))
}

/// Components in graph order, each with its steps. When that is too tall, quiet steps fold into their component.
fn tree(steps: &[StepStatus], now: Timestamp, height: usize) -> Vec<Line> {
    let mut units: Vec<Vec<&StepStatus>> = Vec::new();
    for step in steps {
        match units.iter_mut().find(|unit| unit[0].unit() == step.unit()) {
            Some(unit) => unit.push(step),
            None => units.push(vec![step]),
        }
    }
    let rows = |fold: bool| units.iter().flat_map(|unit| branch(unit, now, fold)).collect::<Vec<_>>();
    let mut rows = Some(rows(false)).filter(|rows| rows.len() <= height).unwrap_or_else(|| rows(true));
    if rows.len() <= height {
        return term::table(rows.into_iter().map(|(_, cells)| cells).collect());
    }
    let hidden = rows.len() + 1 - height;
    let mut order: Vec<_> = (0..rows.len()).collect();
    order.sort_by_key(|index| tracked::urgency(rows[*index].0));
    order.truncate(height.saturating_sub(1));
    order.sort_unstable();
    let mut lines = term::table(order.into_iter().map(|index| std::mem::take(&mut rows[index].1)).collect());
    lines.push(Line::new(DIM, format!("... and {hidden} more")));
    lines
}

fn branch(unit: &[&StepStatus], now: Timestamp, fold: bool) -> Vec<(Phase, Vec<Line>)> {
    let row = |prefix: &str, name: &str, phase: Phase, time: String, message: &str| {
        let (symbol, style) = look(phase);
        let name = Line::new(DIM, prefix)
            .add(style, symbol)
            .add(PLAIN, " ")
            .add(if prefix.is_empty() { BOLD } else { PLAIN }, name);
        let quiet = matches!(phase, Phase::Ready | Phase::Pending | Phase::Skipped);
        let message = Line::new(if quiet { DIM } else { PLAIN }, message);
        (phase, vec![name.fit(40), Line::new(style, format!("{phase:?}")), Line::new(DIM, time), message])
    };
    if let [step] = unit {
        return vec![row("", &step.name, step.phase, duration(step, now), tracked::message(step))];
    }
    let phase = unit.iter().map(|step| step.phase).min_by_key(|phase| tracked::urgency(*phase)).unwrap_or_default();
    let shown = |step: &&&StepStatus| !fold || !(tracked::is_settled(step) || step.phase == Phase::Pending);
    let shown: Vec<_> = unit.iter().filter(shown).collect();
    let ready = unit.iter().filter(|step| step.phase == Phase::Ready).count();
    let summary = if fold { format!("{ready}/{} steps ready", unit.len()) } else { String::new() };
    let mut rows = vec![row("", unit[0].unit(), phase, String::new(), &summary)];
    rows.extend(shown.iter().enumerate().map(|(index, step)| {
        let name = step.name.split_once('.').map_or(step.name.as_str(), |(_, name)| name);
        let prefix = if index + 1 == shown.len() { "└─ " } else { "├─ " };
        row(prefix, name, step.phase, duration(step, now), tracked::message(step))
    }));
    rows
}

/// How long a Ready step took, or how long an unready one has been at it.
pub fn duration(step: &StepStatus, now: Timestamp) -> String {
    let transition = step.ready().map(|condition| condition.last_transition_time);
    let span = match step.phase {
        Phase::Pending | Phase::Skipped | Phase::Retained => None,
        Phase::Ready => step.started_at.zip(transition).filter(|(start, end)| start <= end),
        _ => step.started_at.or(transition).map(|start| (start, now)),
    };
    span.map(|(start, end)| term::elapsed(start, end)).unwrap_or_default()
}

/// What has been printed so far, so that only changes are.
#[derive(Default)]
struct Journal {
    steps: HashMap<String, (Phase, String)>,
    heading: String,
}

impl Journal {
    fn news(&mut self, platform: &Tracked, elapsed: Duration) -> Vec<Line> {
        let width = platform.status.steps.iter().map(|step| step.name.len()).max().unwrap_or(0).min(40);
        let stamp = || Line::plain(format!("{:>4}s  ", elapsed.as_secs()));
        let mut lines = Vec::new();
        let mut before = std::mem::take(&mut self.steps);
        for step in &platform.status.steps {
            let state = (step.phase, tracked::message(step).to_owned());
            if before.remove(&step.name).as_ref() != Some(&state) {
                lines.push(
                    stamp().add(PLAIN, format!("{:width$}  {:11}  {}", step.name, format!("{:?}", state.0), state.1)),
                );
            }
            self.steps.insert(step.name.clone(), state);
        }
        let mut gone: Vec<_> = before.into_keys().collect();
        gone.sort();
        lines.extend(gone.iter().map(|name| stamp().add(PLAIN, format!("{name:width$}  Gone"))));

        let health = platform.health();
        let mut heading = format!("{} is {health:?}", platform.object.name());
        if let (Health::Ready, Some((ready, all))) = (health, platform.progress()) {
            heading += &format!(" ({ready}/{all} steps)");
        } else if matches!(health, Health::Stalled | Health::Unobserved) {
            heading += &format!(": {}", platform.message());
        }
        if heading != self.heading {
            lines.push(stamp().add(PLAIN, &heading));
            self.heading = heading;
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tall_tree_fits_the_screen_and_keeps_what_is_wrong() {
        let step = |n: usize| StepStatus {
            name: format!("c{}.s{n}", n / 5),
            phase: if n == 403 { Phase::Failed } else { Phase::Ready },
            ..Default::default()
        };
        let steps: Vec<_> = (0..500).map(step).collect();
        for height in [3, 20, 101, 600] {
            let lines = tree(&steps, Timestamp::UNIX_EPOCH, height);
            assert!(lines.len() <= height);
            assert!(lines.iter().any(|line| format!("{line:#}").contains("✗ s403")), "{height}");
        }
    }
}
