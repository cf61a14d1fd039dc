//! `plan`: what applying the files would create, change, prune or retain.

use std::process::ExitCode;

use anstyle::Style;
use anyhow::Result;
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::input::Files;
use crate::live::LiveView;
use crate::manifest;
use crate::preview::diff::Difference;
use crate::preview::{Action, Change, Preview, preview};
use crate::term::{self, BOLD, CYAN, DIM, Format, GREEN, Line, PLAIN, RED, YELLOW};

const ACTIONS: [(Action, &str, Style, &str); 6] = [
    (Action::Create, "+", GREEN, "to create"),
    (Action::Update, "~", YELLOW, "to update"),
    (Action::Replace, "±", YELLOW, "to replace"),
    (Action::Delete, "-", RED, "to delete"),
    (Action::Retain, "■", CYAN, "to retain"),
    (Action::Unknown, "?", DIM, "not known yet"),
];

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: Files,
    /// Print the plan as data
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub fn run(args: &Args, cluster: &Cluster, asked_namespace: Option<&str>) -> Result<ExitCode> {
    let (documents, problems) = args.files.read()?;
    cluster.require_platforms()?;
    let view = LiveView::new(cluster);
    let platforms = manifest::load(&documents, problems, &view, asked_namespace, &cluster.namespace)?.valid()?;
    let previews = platforms.into_iter().map(|it| preview(cluster, &view, it.platform)).collect::<Result<Vec<_>>>()?;
    match args.output {
        Some(format) => format.print(&json!({"items": previews}))?,
        None => term::print(previews.iter().map(lines).collect::<Vec<_>>().join(&Line::default()))?,
    }
    view.failures().iter().for_each(|failure| term::warn(format!("not checked: {failure}")));
    let differs = previews.iter().any(|it| it.spec_changes || !it.changes.is_empty());
    Ok(if previews.iter().any(Preview::is_refused) { 2 } else { u8::from(differs) }.into())
}

fn lines(preview: &Preview) -> Vec<Line> {
    let state = if preview.new { ", new" } else { "" };
    let mut lines = vec![Line::new(BOLD, &preview.name).add(DIM, format!(" (namespace {}{state})", preview.namespace))];
    lines.extend(remarks("", &preview.warnings, &preview.errors));
    let width = preview.changes.iter().map(|change| change.step.len()).max().unwrap_or(0).min(32);
    for wave in preview.changes.chunk_by(|a, b| a.wave == b.wave) {
        lines.extend([Line::default(), Line::new(DIM, format!("Wave {}", wave[0].wave))]);
        lines.extend(wave.iter().flat_map(|it| change(it, width)));
    }
    let counts = ACTIONS
        .iter()
        .map(|(action, .., words)| (preview.changes.iter().filter(|it| it.action == *action).count(), *words));
    let counts = counts.chain([(preview.unchanged, "unchanged")]).filter(|(count, _)| *count > 0);
    let counts = counts.map(|(count, words)| format!("{count} {words}")).collect::<Vec<_>>().join(", ");
    lines.push(Line::default());
    lines.push(match () {
        () if preview.is_refused() => Line::new(RED.bold(), "This would be refused. Mend what is marked ✗ first."),
        () if !preview.changes.is_empty() => Line::new(BOLD, counts + "."),
        () if preview.spec_changes && preview.unchanged > 0 => {
            Line::new(BOLD, "The spec changes, but none of its objects.")
        }
        () if preview.spec_changes => Line::new(BOLD, "The spec changes."),
        () => Line::new(BOLD, "No changes."),
    });
    lines
}

fn change(change: &Change, width: usize) -> Vec<Line> {
    let (_, symbol, style, _) = ACTIONS.into_iter().find(|(action, ..)| *action == change.action).unwrap_or(ACTIONS[0]);
    let kept = if change.action == Action::Retain { " is left in place" } else { "" };
    let heading =
        Line::new(style, format!("  {symbol} {:width$}", change.step)).add(DIM, format!("  {}{kept}", change.object));
    let fields = change.fields.iter().flat_map(field);
    [heading].into_iter().chain(fields).chain(remarks("      ", &change.warnings, change.error.as_slice())).collect()
}

fn field(Difference { path, from, to }: &Difference) -> Vec<Line> {
    let show = |value: &Value| match value.as_str() {
        Some(text) if text.starts_with('(') && text.ends_with(')') => text.to_owned(),
        _ => value.to_string(),
    };
    let values = match (from, to) {
        (Some(from), Some(to)) => Line::new(RED, show(from)).add(PLAIN, " → ").add(GREEN, show(to)),
        (Some(from), None) => Line::new(RED, format!("- {}", show(from))),
        (None, to) => Line::new(GREEN, format!("+ {}", to.as_ref().map(show).unwrap_or_default())),
    };
    let label = Line::plain(format!("      {path}:"));
    if label.width() + 1 + values.width() <= term::width() {
        vec![label.add(PLAIN, " ").join(values)]
    } else {
        vec![label, Line::plain("        ").join(values)]
    }
}

fn remarks(indent: &str, warnings: &[String], errors: &[String]) -> Vec<Line> {
    let marked = warnings.iter().map(|text| ("!", YELLOW, text)).chain(errors.iter().map(|text| ("✗", RED, text)));
    marked
        .flat_map(|(mark, style, text)| Line::new(style, format!("{indent}{mark} ")).wrap(style, text, term::width()))
        .collect()
}
