//! `doctor`: whether a cluster has what Platforms need.

use std::process::ExitCode;

use anyhow::Result;
use platform_engine::kube::kinds::PLATFORM;
use platform_inspect::cluster::{BLUEPRINT, Cluster};
use platform_inspect::doctor::{Check, Outcome, examine};
use platform_inspect::view::LiveView;
use serde_json::json;

use crate::input::{self, Files, Input};
use crate::manifest::kind_rules;
use crate::term::{self, BOLD, Format, GREEN, Line, PLAIN, RED, YELLOW};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: Files,
    /// Print the checks as data
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub fn run(args: &Args, cluster: &Cluster) -> Result<ExitCode> {
    let Input { documents, mut problems } =
        if args.files.paths.is_empty() { Input::default() } else { args.files.read()? };
    let is_readable = problems.is_empty();
    let rules = kind_rules(&documents, &LiveView::new(cluster), Some(cluster), &mut problems);
    input::report(&problems);
    anyhow::ensure!(is_readable, "cannot read the manifests");
    let manifests = if args.files.paths.is_empty() {
        cluster.list(&PLATFORM, &cluster.namespace, "", "").unwrap_or_default()
    } else {
        let ours = documents.into_iter().filter(|document| [PLATFORM, BLUEPRINT].contains(&document.kind()));
        ours.map(|document| document.value.into()).collect()
    };
    let checks = examine(cluster, &rules, &manifests)?;
    term::answer(args.output, json!({"items": checks}), lines(&checks, term::width()))?;
    Ok(u8::from(checks.iter().any(|check| check.outcome == Outcome::Failed)).into())
}

pub fn lines(checks: &[Check], width: usize) -> Vec<Line> {
    let line = |check: &Check| {
        let mark = match check.outcome {
            Outcome::Ok => Line::new(GREEN, "✓"),
            Outcome::Warning => Line::new(YELLOW, "!"),
            Outcome::Failed => Line::new(RED, "✗"),
        };
        mark.add(BOLD, format!(" {:21}", check.check)).wrap(PLAIN, &check.message, width)
    };
    checks.iter().flat_map(line).collect()
}
