//! `why`: the root cause first, then the next thing to do.

use anyhow::Result;
use platform_api::Phase;
use platform_inspect::cluster::Cluster;
use platform_inspect::status::{LivePlatform, Suggestion};
use platform_inspect::why::{Cause, Explanation, explain};
use serde_json::json;

use crate::term::{self, BOLD, CYAN, DIM, Format, Line, PLAIN, YELLOW};
use crate::widgets::{health_style, phase_symbol, some_of};

/// How many causes are shown in full.
const SHOWN: usize = 3;
const ROWS_PER_LOG_LINE: usize = 3;

#[derive(clap::Args)]
pub struct Args {
    /// The Platform
    name: String,
    /// How many log lines to show of a container at fault
    #[arg(long, default_value_t = 8, value_name = "LINES")]
    tail: usize,
    /// Print the causes as data
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub fn run(args: &Args, cluster: &Cluster) -> Result<()> {
    let explanation = explain(cluster, &LivePlatform::new(cluster.platform(&args.name)?)?, args.tail);
    term::answer(args.output, json!(explanation), lines(&explanation, term::width()))
}

pub fn lines(explanation: &Explanation, width: usize) -> Vec<Line> {
    let Explanation { name, state, progress, revisions, causes, unread } = explanation;
    let progress = if progress.is_empty() { String::new() } else { format!(" ({progress} steps ready)") };
    let heading = Line::new(BOLD, name).add(PLAIN, " is ").add(health_style(*state).bold(), format!("{state:?}"));
    let mut lines = vec![heading.add(PLAIN, progress)];
    lines.extend(revisions.iter().map(|text| Line::new(DIM, text)));
    lines.extend(causes.iter().take(SHOWN).flat_map(|cause| cause_lines(cause, width)));
    if let Some(rest @ [_, ..]) = causes.get(SHOWN..) {
        let steps = some_of(&rest.iter().filter_map(|cause| cause.step.clone()).collect::<Vec<_>>());
        lines.push(Line::default());
        lines.extend(Line::new(DIM, "Other causes: ").wrap(PLAIN, &format!("{steps} (see -o yaml)"), width));
    }
    lines.extend(unread.iter().flat_map(|error| Line::new(YELLOW, "Not checked: ").wrap(PLAIN, error, width)));
    lines
}

fn cause_lines(cause: &Cause, width: usize) -> Vec<Line> {
    let is_failure = cause.fault && cause.phase != Some(Phase::AwaitingApproval);
    let phase = if is_failure { Phase::Failed } else { cause.phase.unwrap_or(Phase::Progressing) };
    let (symbol, style) = phase_symbol(phase);
    let step = cause.step.as_ref().map(|step| format!("{step}: ")).unwrap_or_default();
    let duration = if cause.duration.is_empty() { String::new() } else { format!(" ({})", cause.duration) };
    let heading = Line::new(style, symbol).add(BOLD, format!(" {step}")).add(style.bold(), &cause.reason);
    let mut lines = vec![Line::default(), heading.add(DIM, duration)];
    lines.extend(Line::plain("  ").wrap(PLAIN, &cause.message, width));
    lines.push(Line::default());

    let label = |name: &str, row: usize| Line::new(DIM, format!("  {:8}", if row == 0 { name } else { "" }));
    let facts =
        [("Where", cause.objects.join(" → ")), ("Also", some_of(&cause.likewise)), ("Blocks", some_of(&cause.blocks))];
    let facts = facts.iter().filter(|(_, text)| !text.is_empty());
    lines.extend(facts.flat_map(|(name, text)| label(name, 0).wrap(PLAIN, text, width)));
    lines.extend(cause.events.iter().enumerate().flat_map(|(row, it)| label("Events", row).wrap(PLAIN, it, width)));
    for (row, text) in cause.log.iter().enumerate() {
        let margin = label("Log", row).add(DIM, "│ ");
        let whole = margin.clone().add(PLAIN, text);
        // Wrapping drops a log line's indentation, so only a line that is too long is wrapped.
        let rows = if whole.width() <= width { vec![whole] } else { margin.wrap(PLAIN, text, width) };
        lines.extend(rows.into_iter().take(ROWS_PER_LOG_LINE).map(|row| row.fit(width)));
    }
    lines.extend(cause.next.iter().enumerate().flat_map(|(row, next)| match next {
        // A command stays on one line, so that it can be copied.
        Suggestion::Command(command) => vec![label("Next", row).add(CYAN, command)],
        Suggestion::Advice(text) => label("Next", row).wrap(PLAIN, text, width),
    }));
    lines
}
