//! `plan`: what applying the files would create, change, prune or retain.

use std::collections::BTreeMap;
use std::process::ExitCode;

use anstyle::Style;
use anyhow::Result;
use platform_api::Finding;
use platform_engine::ledger;
use serde_json::json;

use crate::cluster::Cluster;
use crate::input::Files;
use crate::live::LiveView;
use crate::manifest::{self, Expanded, Loaded, Purpose, Setting};
use crate::preview::fleet::{Fleet, fleet};
use crate::preview::group::Group;
use crate::preview::{self, Action, Change, Effect, Preview};
use crate::term::{self, BOLD, CYAN, DIM, Format, GREEN, Line, PLAIN, RED, YELLOW, count, some_of};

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
    let setting = Setting { view: &view, cluster: Some(cluster), asked_namespace, purpose: Purpose::Check };
    let Loaded { blueprints, mut platforms, .. } = manifest::load(&documents, problems, &setting)?.valid()?;
    let mut fleets = Vec::new();
    for blueprint in blueprints {
        let follows = |it: &mut Expanded| {
            let wanted = it.platform.spec.blueprint.as_ref().filter(|wanted| wanted.version.is_none());
            wanted.is_some_and(|wanted| Some(&wanted.name) == blueprint.metadata.name.as_ref())
        };
        let members = platforms.extract_if(.., follows).map(|it| it.platform).collect();
        let mut fleet = fleet(cluster, blueprint, members)?;
        // A pinned Platform in the files has a plan of its own.
        fleet.left_behind.retain(|left| platforms.iter().all(|it| ledger::platform_id(&it.platform) != left.platform));
        fleets.push(fleet);
    }
    let previews = platforms.into_iter().map(|it| preview::of_file(cluster, &view, it)).collect::<Result<Vec<_>>>()?;
    match args.output {
        Some(format) => format.print(&json!({"blueprints": fleets, "items": previews}))?,
        None => {
            let sections: Vec<_> = fleets.iter().map(of_fleet).chain(previews.iter().map(of_platform)).collect();
            term::print(sections.join(&Line::default()))?;
        }
    }
    for failure in view.failures().iter().chain(fleets.iter().flat_map(|fleet| &fleet.unread)) {
        term::warn(format!("not checked: {failure}"));
    }
    let refused = fleets.iter().any(Fleet::is_refused) || previews.iter().any(|it| it.effect.is_refused());
    let differs = fleets.iter().any(Fleet::differs) || previews.iter().any(|it| it.effect.differs());
    Ok(if refused { 2 } else { u8::from(differs) }.into())
}

fn of_platform(Preview { name, namespace, revision, effect }: &Preview) -> Vec<Line> {
    let revision = revision.as_ref().map(|revision| format!(", revision {revision}")).unwrap_or_default();
    let new = if effect.new { ", new" } else { "" };
    let mut lines = vec![Line::new(BOLD, name).add(DIM, format!(" (namespace {namespace}{revision}{new})"))];
    lines.extend(remarks("", &effect.warnings, &effect.errors));
    for wave in effect.changes.chunk_by(|a, b| a.wave == b.wave) {
        lines.extend([Line::default(), Line::new(DIM, format!("Wave {}", wave[0].wave))]);
        lines.extend(wave.iter().flat_map(|it| change(it, name_width(effect))));
    }
    let counts =
        ACTIONS.map(|(action, .., words)| (effect.changes.iter().filter(|it| it.action == action).count(), words));
    lines.push(Line::default());
    lines.push(match () {
        () if effect.is_refused() => Line::new(RED.bold(), "This would be refused. Mend what is marked ✗ first."),
        () if !effect.changes.is_empty() => {
            Line::new(BOLD, tally(&[&counts[..], &[(effect.unchanged.unwrap_or(0), "unchanged")]].concat()))
        }
        () if effect.spec_changes && effect.unchanged > Some(0) => {
            Line::new(BOLD, "The spec changes, but none of its objects.")
        }
        () if effect.spec_changes => Line::new(BOLD, "The spec changes."),
        () => Line::new(BOLD, "No changes."),
    });
    lines
}

fn of_fleet(fleet: &Fleet) -> Vec<Line> {
    let versions = match &fleet.from_version {
        None => format!("{}, new", fleet.version),
        Some(from) if *from == fleet.version => from.clone(),
        Some(from) => format!("{from} → {}", fleet.version),
    };
    let heading = Line::new(BOLD, format!("Blueprint {}", fleet.blueprint));
    let mut lines = vec![heading.add(DIM, format!(" ({versions}, revision {})", fleet.revision))];
    lines.extend(fleet.settings.iter().flat_map(|field| field.lines("  ")));
    lines.extend(remarks("", &fleet.warnings, &fleet.errors));
    let mut waves: Vec<_> = fleet.waves.iter().map(|wave| format!("{} ({})", wave.name, wave.platforms)).collect();
    waves.extend(
        (fleet.later > 0).then(|| format!("those that are suspended, hibernated or not Ready ({})", fleet.later)),
    );
    if !waves.is_empty() {
        lines.extend(Line::new(DIM, "Rollout: ").wrap(PLAIN, &waves.join(" → "), term::width()));
    }

    let (mut changing, mut refused, mut unchanged) = (0, 0, fleet.up_to_date);
    for Group { platforms, effect } in &fleet.groups {
        let (total, title) = match () {
            () if effect.is_refused() => (&mut refused, Line::new(RED.bold(), "would refuse it")),
            () if effect.new => (&mut changing, Line::new(BOLD, "to create")),
            () if effect.changes.is_empty() && effect.warnings.is_empty() => {
                (&mut unchanged, Line::new(BOLD, "with no object to change"))
            }
            () => (&mut changing, Line::new(BOLD, "to change")),
        };
        *total += platforms.len();
        lines.extend([Line::default(), Line::new(BOLD, count(platforms.len(), "Platform") + " ").join(title)]);
        lines.extend(Line::plain("  ").wrap(DIM, &some_of(platforms), term::width()));
        lines.extend(remarks("  ", &effect.warnings, &effect.errors));
        lines.extend(effect.changes.iter().flat_map(|it| change(it, name_width(effect))));
    }
    lines.extend(left_behind(&fleet.left_behind));

    let counts = [
        (changing, "to change"),
        (unchanged, "unchanged"),
        (refused, "refusing"),
        (fleet.left_behind.len(), "left behind"),
    ];
    lines.push(Line::default());
    lines.push(match () {
        () if !fleet.errors.is_empty() => Line::new(RED.bold(), "This would be refused. Mend what is marked ✗ first."),
        () if !fleet.differs() && refused == 0 => Line::new(BOLD, "No changes."),
        () if counts.iter().all(|(count, _)| *count == 0) => Line::new(BOLD, "No Platform uses it."),
        () => Line::new(if refused > 0 { RED.bold() } else { BOLD }, format!("Platforms: {}", tally(&counts))),
    });
    lines
}

fn left_behind(findings: &[Finding]) -> Vec<Line> {
    let mut by_cause: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    findings.iter().for_each(|it| by_cause.entry(&it.message).or_default().push(it.platform.clone()));
    let section = |(message, platforms): (&str, Vec<String>)| {
        let mut lines = vec![Line::default(), Line::new(BOLD, count(platforms.len(), "Platform") + " left behind")];
        lines.extend(Line::plain("  ").wrap(DIM, &some_of(&platforms), term::width()));
        lines.extend(Line::plain("  ").wrap(PLAIN, message, term::width()));
        lines
    };
    by_cause.into_iter().flat_map(section).collect()
}

fn tally(counts: &[(usize, &str)]) -> String {
    let counts = counts.iter().filter(|(count, _)| *count > 0).map(|(count, words)| format!("{count} {words}"));
    counts.collect::<Vec<_>>().join(", ") + "."
}

fn name_width(effect: &Effect) -> usize {
    effect.changes.iter().map(|change| change.step.len()).max().unwrap_or(0).min(32)
}

fn change(change: &Change, width: usize) -> Vec<Line> {
    let (_, symbol, style, _) = ACTIONS.into_iter().find(|(action, ..)| *action == change.action).unwrap_or(ACTIONS[0]);
    let kept = if change.action == Action::Retain { " is left in place" } else { "" };
    let heading =
        Line::new(style, format!("  {symbol} {:width$}", change.step)).add(DIM, format!("  {}{kept}", change.object));
    let fields = change.fields.iter().flat_map(|field| field.lines("      "));
    [heading].into_iter().chain(fields).chain(remarks("      ", &change.warnings, change.error.as_slice())).collect()
}

fn remarks(indent: &str, warnings: &[String], errors: &[String]) -> Vec<Line> {
    let marked = warnings.iter().map(|text| ("!", YELLOW, text)).chain(errors.iter().map(|text| ("✗", RED, text)));
    marked
        .flat_map(|(mark, style, text)| Line::new(style, format!("{indent}{mark} ")).wrap(style, text, term::width()))
        .collect()
}
