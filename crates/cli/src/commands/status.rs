//! `status`: a Platform's steps as a tree.

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use platform_api::{Phase, StepStatus};
use platform_engine::object::Object;

use crate::cluster::Cluster;
use crate::follow::{self, Fate, Subject};
use crate::term::{self, BOLD, DIM, Line, PLAIN, Size};
use crate::tracked::{self, Health, Tracked, look};

#[derive(clap::Args)]
pub struct Args {
    /// The Platform
    name: String,
    #[command(flatten)]
    options: follow::Options,
}

pub fn run(args: &Args, cluster: &Cluster) -> Result<ExitCode> {
    follow::show::<Tracked>(&args.options, cluster, cluster.platform(&args.name)?)
}

impl Subject for Tracked {
    fn read(object: Arc<Object>) -> Result<Self> {
        Self::new(object)
    }

    fn fate(&self) -> Fate {
        match self.health() {
            _ if self.is_ready() => Fate::Ready,
            Health::Stalled => Fate::Stalled,
            _ => Fate::Open,
        }
    }

    fn picture(&self, now: Timestamp, room: Size) -> Vec<Line> {
        let (health, status) = (self.health(), &self.status);
        let heading = Line::new(BOLD, self.object.name()).add(health.style().bold(), format!("  {health:?}"));
        let mut lines = vec![heading.join(term::progress(&status.progress, health.style(), "steps ready"))];
        lines.extend(self.revisions().map(|text| Line::new(DIM, text)));
        if health != Health::Ready {
            let explanation = Line::default().wrap(PLAIN, self.message(), room.columns);
            lines.extend(explanation.into_iter().take(if room.is_tall() { room.rows } else { 2 }));
        }
        if !status.steps.is_empty() {
            lines.push(Line::default());
            lines.extend(tree(&status.steps, now, room.below(lines.len())));
        }
        let backups = status.condition("BackupHealthy").filter(|condition| !condition.is_true());
        let mut footer = Vec::from_iter(backups.map(|it| Line::new(term::YELLOW, "Backups: ").add(PLAIN, &it.message)));
        footer.extend(status.outputs.iter().map(|(name, value)| {
            let text = value.0.as_str().map_or_else(|| value.0.to_string(), str::to_owned);
            Line::new(BOLD, format!("{name}: ")).add(PLAIN, text)
        }));
        if !footer.is_empty() {
            lines.push(Line::default());
            lines.extend(footer);
        }
        lines
    }

    fn parts(&self) -> Vec<(String, String)> {
        let state = |step: &StepStatus| format!("{:11}  {}", format!("{:?}", step.phase), tracked::message(step));
        self.status.steps.iter().map(|step| (step.name.clone(), state(step))).collect()
    }

    fn summary(&self) -> String {
        let detail = match self.health() {
            Health::Ready => format!(" ({} steps)", self.status.progress),
            Health::Stalled | Health::Blocked | Health::Unobserved => format!(": {}", self.message()),
            _ => String::new(),
        };
        format!("{} is {:?}{detail}", self.object.name(), self.health())
    }

    fn next_command(&self) -> String {
        self.command("why")
    }
}

/// Components in graph order, each with its steps. When that is too tall, quiet steps fold into their component.
fn tree(steps: &[StepStatus], now: Timestamp, room: Size) -> Vec<Line> {
    let height = room.rows;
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
        return table(rows, room);
    }
    let hidden = rows.len() + 1 - height;
    let mut order: Vec<_> = (0..rows.len()).collect();
    order.sort_by_key(|index| tracked::urgency(rows[*index].phase));
    order.truncate(height.saturating_sub(1));
    order.sort_unstable();
    let mut lines = table(order.into_iter().map(|index| std::mem::take(&mut rows[index])).collect(), room);
    lines.push(Line::new(DIM, format!("... and {hidden} more")));
    lines
}

#[derive(Default)]
struct Row {
    phase: Phase,
    cells: Vec<Line>,
    message: String,
}

/// Messages wrap where there is room for that, in height and in width.
fn table(mut rows: Vec<Row>, room: Size) -> Vec<Line> {
    const NARROWEST: usize = 30;
    let starts = term::table(rows.iter_mut().map(|row| std::mem::take(&mut row.cells)).collect());
    let lines = starts.into_iter().zip(rows).flat_map(|(start, Row { phase, message, .. })| {
        let style = if matches!(phase, Phase::Ready | Phase::Pending | Phase::Skipped) { DIM } else { PLAIN };
        let wraps = room.is_tall() && start.width() + NARROWEST <= room.columns;
        start.wrap(style, &message, if wraps { room.columns } else { usize::MAX })
    });
    lines.collect()
}

fn branch(unit: &[&StepStatus], now: Timestamp, fold: bool) -> Vec<Row> {
    let row = |prefix: &str, name: &str, phase: Phase, time: String, message: &str| {
        let (symbol, style) = look(phase);
        let name = Line::new(DIM, prefix)
            .add(style, symbol)
            .add(PLAIN, " ")
            .add(if prefix.is_empty() { BOLD } else { PLAIN }, name);
        let cells = vec![name.fit(40), Line::new(style, format!("{phase:?}")), Line::new(DIM, time), Line::default()];
        Row { phase, cells, message: message.into() }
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
            let lines = tree(&steps, Timestamp::UNIX_EPOCH, Size { columns: 80, rows: height });
            assert!(lines.len() <= height);
            assert!(lines.iter().any(|line| format!("{line:#}").contains("✗ s403")), "{height}");
        }
    }
}
