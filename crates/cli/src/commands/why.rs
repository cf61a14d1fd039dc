//! `why`: the root cause first, then the next thing to do.
//!
//! Status says which steps are stuck; the engine's diagnosis, run afresh on the live objects, says why. To that this
//! adds what status must not or cannot hold: log lines, events, and whether the operators are running at all.

use std::collections::HashSet;
use std::process::ExitCode;

use anyhow::Result;
use jiff::Timestamp;
use platform_api::{ConditionStatus, Phase, StepStatus};
use platform_engine::object::{Object, ObjectKey, text};
use platform_engine::view::View;
use platform_engine::{diagnose, kinds};
use serde::Serialize;

use super::status;
use crate::advice;
use crate::cluster::Cluster;
use crate::excerpt;
use crate::live::LiveView;
use crate::operators::{CONTROLLER, Operator};
use crate::term::{self, BOLD, CYAN, DIM, Format, Line, PLAIN, some_of};
use crate::tracked::{self, Health, Tracked};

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

#[derive(Serialize)]
pub struct Explanation {
    name: String,
    state: Health,
    progress: String,
    #[serde(skip)]
    revisions: Option<String>,
    causes: Vec<Finding>,
    /// What could not be looked at.
    unread: Vec<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Finding {
    step: Option<String>,
    phase: Option<Phase>,
    duration: String,
    reason: String,
    message: String,
    /// The step's object, then the one at fault below it.
    objects: Vec<String>,
    /// Other steps with the same fault.
    likewise: Vec<String>,
    /// The steps that wait for these.
    blocks: Vec<String>,
    events: Vec<String>,
    log: Vec<String>,
    next: Vec<String>,
    /// Whether something is wrong, rather than under way.
    fault: bool,
    /// The message without the name of the object at fault.
    #[serde(skip)]
    gist: String,
}

pub fn run(args: &Args, cluster: &Cluster) -> Result<ExitCode> {
    let explanation = explain(cluster, &Tracked::new(cluster.platform(&args.name)?)?, args.tail);
    match args.output {
        Some(format) => format.print(&serde_json::to_value(&explanation)?)?,
        None => term::print(explanation.lines(term::width()))?,
    }
    Ok(ExitCode::SUCCESS)
}

pub fn explain(cluster: &Cluster, platform: &Tracked, tail: usize) -> Explanation {
    let inquiry = Inquiry { cluster, platform, view: LiveView::new(cluster), now: Timestamp::now(), tail };
    let mut causes = Vec::new();
    // The steps of an unobserved Platform describe an earlier spec.
    if platform.health() != Health::Unobserved {
        let suspects = platform.status.steps.iter().filter(|step| is_suspect(step, &platform.status.steps));
        causes.extend(suspects.map(|step| inquiry.step(step)));
    }
    if let Some(finding) = inquiry.whole(&causes) {
        causes.insert(0, finding);
    }
    let mut causes = fold(causes);
    if causes.iter().any(|finding| finding.fault) {
        causes.retain(|finding| finding.fault);
    }
    Explanation {
        name: platform.object.name().to_owned(),
        state: platform.health(),
        progress: platform.status.progress.clone(),
        revisions: platform.revisions(),
        causes,
        unread: inquiry.view.failures(),
    }
}

/// Steps are in graph order, so a cause comes before its effects, and the first to name a fault keeps it.
fn fold(findings: Vec<Finding>) -> Vec<Finding> {
    let mut kept: Vec<Finding> = Vec::new();
    for finding in findings {
        let same = |it: &&mut Finding| {
            it.fault
                && finding.fault
                && (&it.gist, &it.log, it.next.first()) == (&finding.gist, &finding.log, finding.next.first())
        };
        let Some(first) = kept.iter_mut().find(same) else {
            kept.push(finding);
            continue;
        };
        first.likewise.extend(finding.step);
        let blocked: Vec<_> = finding.blocks.into_iter().filter(|step| !first.blocks.contains(step)).collect();
        first.blocks.extend(blocked);
    }
    kept
}

/// Whether a step is unsettled for a reason of its own, rather than behind another.
fn is_suspect(step: &StepStatus, steps: &[StepStatus]) -> bool {
    let behind = || {
        let mut unsettled = steps.iter().filter(|other| !tracked::is_settled(other));
        unsettled.any(|other| step.depends_on.iter().any(|name| other.is_named_by(name)))
    };
    let reason = step.ready().map_or("", |condition| &condition.reason);
    !tracked::is_settled(step) && (step.phase != Phase::Pending || advice::is_fault(reason) || !behind())
}

/// The Pending steps that depend on a step, however indirectly.
fn blocked_by(step: &StepStatus, steps: &[StepStatus]) -> Vec<String> {
    let mut reached = vec![step];
    for other in steps {
        if other.depends_on.iter().any(|name| reached.iter().any(|known| known.is_named_by(name))) {
            reached.push(other);
        }
    }
    reached[1..].iter().filter(|other| other.phase == Phase::Pending).map(|other| other.name.clone()).collect()
}

struct Inquiry<'a> {
    cluster: &'a Cluster,
    platform: &'a Tracked,
    view: LiveView<'a>,
    now: Timestamp,
    tail: usize,
}

impl Inquiry<'_> {
    /// What is wrong with the Platform as a whole, beyond its steps.
    fn whole(&self, steps: &[Finding]) -> Option<Finding> {
        let platform = self.platform;
        let finding = |reason: &str, message: &str, next| {
            Some(Finding { reason: reason.into(), message: message.into(), next, fault: true, ..Default::default() })
        };
        let obstacle = || self.obstacle(&CONTROLLER, platform.object.namespace());
        let release = platform
            .object
            .is_terminating()
            .then(|| format!("If it is gone for good: {}", platform.command("release")));
        if matches!(platform.health(), Health::Ready | Health::Hibernated) {
            let backups =
                platform.status.condition("BackupHealthy").filter(|it| it.status == ConditionStatus::False)?;
            let next = vec![
                "Check the backup's ObjectStore or snapshot class, and its credentials".into(),
                "The Barman Cloud plugin gives its errors in full in the primary's container plugin-barman-cloud"
                    .into(),
            ];
            return finding(&backups.reason, &backups.message, next);
        }
        if platform.object.is_terminating()
            && !platform.object.items("/metadata/finalizers").iter().any(|it| it == platform_api::names::FINALIZER)
        {
            let cause = diagnose::cause(&platform.object, &self.view, Timestamp::MAX)?;
            return finding(cause.reason, &cause.message, vec![cause.fix]);
        }
        if let Some((problem, fix)) = obstacle() {
            return finding("ControllerNotRunning", &problem, [fix].into_iter().chain(release).collect());
        }
        if platform.health() == Health::Unobserved {
            let message = "the controller has not acted on the latest change";
            let check = format!(
                "If this lasts, check that it runs: kubectl platform doctor -n {}",
                platform.object.namespace()
            );
            return finding("NotObserved", message, [check].into_iter().chain(release).collect());
        }
        if platform.is_suspended() {
            return finding("Suspended", "it is suspended, so nothing is written", vec![platform.command("resume")]);
        }
        let headline = platform.headline()?;
        let explained = steps.iter().any(|step| {
            step.fault
                && (step.reason == headline.reason
                    || step.step.as_ref().is_some_and(|name| headline.message.contains(name)))
        });
        if explained || !(platform.health() == Health::Stalled || steps.is_empty()) {
            return None;
        }
        let next = advice::next(&headline.reason, platform, None);
        Some(Finding {
            fault: platform.health() == Health::Stalled,
            ..finding(&headline.reason, &headline.message, next)?
        })
    }

    fn obstacle(&self, operator: &Operator, namespace: &str) -> Option<(String, String)> {
        operator.obstacle(&operator.deployments(self.cluster).ok()?, namespace)
    }

    fn step(&self, step: &StepStatus) -> Finding {
        let (reason, message) = (step.ready().map_or("", |condition| &condition.reason), tracked::message(step));
        let key = self.platform.key_of(step);
        let mut finding = Finding {
            step: Some(step.name.clone()),
            phase: Some(step.phase),
            duration: status::duration(step, self.now),
            reason: reason.to_owned(),
            message: message.to_owned(),
            gist: message.to_owned(),
            objects: key.iter().map(ToString::to_string).collect(),
            blocks: blocked_by(step, &self.platform.status.steps),
            next: advice::next(reason, self.platform, Some(step)),
            fault: advice::is_fault(reason)
                || matches!(step.phase, Phase::Failed | Phase::Degraded | Phase::AwaitingApproval),
            ..Default::default()
        };
        // When our own write is held or refused, the object's state is beside the point.
        if advice::is_about_our_write(reason) || matches!(step.phase, Phase::Pending | Phase::AwaitingApproval) {
            return finding;
        }
        let Some(object) = key.and_then(|key| self.view.get(&key).object().cloned()) else { return finding };
        let Some(cause) = diagnose::cause(&object, &self.view, self.now) else {
            finding.events = self.events(&object);
            return finding;
        };
        (finding.reason, finding.message, finding.fault) = (cause.reason.to_owned(), cause.message, true);
        finding.next = vec![cause.fix];
        if cause.reason == "OperatorNotWatching"
            && let Some((problem, fix)) =
                Operator::of(&object.kind()).and_then(|it| self.obstacle(&it, object.namespace()))
        {
            (finding.message, finding.next) = (problem, vec![fix]);
        }
        if let Some(culprit) = &cause.culprit {
            finding.gist = finding.message.replacen(&format!(" {}", culprit.name), "", 1);
            finding.objects.extend((*culprit != object.key()).then(|| culprit.to_string()));
            self.look_at(culprit, cause.container.as_deref(), &mut finding);
        }
        if step.phase == Phase::Failed && object.kind() == kinds::JOB {
            finding.next.push(self.platform.command("retry"));
        }
        finding
    }

    /// Adds the culprit's own words, and the command that shows more of them.
    fn look_at(&self, key: &ObjectKey, container: Option<&str>, finding: &mut Finding) {
        let Some(culprit) = self.view.get(key).object().cloned() else { return };
        let statuses =
            [culprit.items("/status/initContainerStatuses"), culprit.items("/status/containerStatuses")].concat();
        let status = statuses.iter().find(|status| status["name"].as_str() == container);
        // A container that has started again has not yet said why it stopped.
        let previous = |status: &serde_json::Value| {
            status["state"].get("terminated").is_none()
                && status["lastState"].get("terminated").is_some()
                && finding.reason != "ProbeFailing"
        };
        let Some(status) = status.filter(|status| previous(status) || status["state"].get("waiting").is_none()) else {
            // The event about a missing class says nothing more.
            if finding.reason != "StorageClassMissing" {
                finding.events = self.events(&culprit);
                finding.events.retain(|event| !repeats(event, &finding.message));
            }
            finding.next.push(advice::describe(key));
            return;
        };
        let (container, previous) = (text(status, "/name"), previous(status));
        if finding.reason == "ProbeFailing" && self.tail > 0 {
            finding.events = self.events(&culprit);
        }
        if self.tail > 0 {
            // The kubelet keeps one dead container, and answers for a collected one with a notice in place of the log.
            let read = |previous| self.cluster.log(&culprit, container, previous, self.tail.max(excerpt::SEARCHED));
            let log = read(previous).and_then(|log| {
                if log.starts_with("unable to retrieve container logs") { read(!previous) } else { Ok(log) }
            });
            finding.log = match log {
                Ok(log) => excerpt::of(&log, self.tail),
                Err(error) => vec![format!("(not available: {error})")],
            };
        }
        let flag = if previous { " --previous" } else { "" };
        finding.next.push(format!("kubectl logs {} -c {container}{flag} -n {}", key.name, key.namespace));
    }

    /// The two latest distinct warnings about an object.
    fn events(&self, object: &Object) -> Vec<String> {
        let mut seen = HashSet::new();
        let events = self.view.warnings(object).unwrap_or_default();
        let messages = events.iter().rev().map(|event| event.text("/message").to_owned());
        messages.filter(|message| !message.starts_with("Error: ") && seen.insert(message.clone())).take(2).collect()
    }
}

/// Whether an event only says what the cause already does.
fn repeats(event: &str, cause: &str) -> bool {
    let gist = cause.rsplit_once(": ").map_or(cause, |(_, gist)| gist);
    event.contains(gist)
}

impl Explanation {
    pub fn lines(&self, width: usize) -> Vec<Line> {
        let progress =
            if self.progress.is_empty() { String::new() } else { format!(" ({} steps ready)", self.progress) };
        let state = Line::new(self.state.style().bold(), format!("{:?}", self.state));
        let mut lines = vec![Line::new(BOLD, &self.name).add(PLAIN, " is ").join(state).add(PLAIN, progress)];
        lines.extend(self.revisions.iter().map(|text| Line::new(DIM, text)));
        for finding in self.causes.iter().take(SHOWN) {
            lines.push(Line::default());
            lines.extend(finding.lines(width));
        }
        if let Some(rest @ [_, ..]) = self.causes.get(SHOWN..) {
            let names: Vec<_> = rest.iter().filter_map(|finding| finding.step.clone()).collect();
            lines.push(Line::default());
            lines.extend(Line::new(DIM, "Other causes: ").wrap(
                PLAIN,
                &format!("{} (see -o yaml)", some_of(&names)),
                width,
            ));
        }
        lines.extend(
            self.unread.iter().flat_map(|error| Line::new(term::YELLOW, "Not checked: ").wrap(PLAIN, error, width)),
        );
        lines
    }
}

impl Finding {
    fn lines(&self, width: usize) -> Vec<Line> {
        let (symbol, style) = if self.fault && self.phase != Some(Phase::AwaitingApproval) {
            tracked::look(Phase::Failed)
        } else {
            tracked::look(self.phase.unwrap_or(Phase::Progressing))
        };
        let step = self.step.as_ref().map(|step| format!("{step}: ")).unwrap_or_default();
        let duration = if self.duration.is_empty() { String::new() } else { format!(" ({})", self.duration) };
        let mut lines = vec![
            Line::new(style, symbol).add(BOLD, format!(" {step}")).add(style.bold(), &self.reason).add(DIM, duration),
        ];
        lines.extend(Line::plain("  ").wrap(PLAIN, &self.message, width));
        lines.push(Line::default());

        let label = |name: &str, row: usize| Line::new(DIM, format!("  {:8}", if row == 0 { name } else { "" }));
        for (name, text) in
            [("Where", self.objects.join(" → ")), ("Also", some_of(&self.likewise)), ("Blocks", some_of(&self.blocks))]
        {
            lines.extend((!text.is_empty()).then(|| label(name, 0).wrap(PLAIN, &text, width)).into_iter().flatten());
        }
        lines.extend(
            self.events.iter().enumerate().flat_map(|(row, text)| label("Events", row).wrap(PLAIN, text, width)),
        );
        for (row, text) in self.log.iter().enumerate() {
            let margin = label("Log", row).add(DIM, "│ ");
            let whole = margin.clone().add(PLAIN, text);
            // Wrapping loses indentation, so it is only for a line that needs it.
            let rows = if whole.width() <= width { vec![whole] } else { margin.wrap(PLAIN, text, width) };
            lines.extend(rows.into_iter().take(ROWS_PER_LOG_LINE).map(|row| row.fit(width)));
        }
        for (row, text) in self.next.iter().enumerate() {
            // A command stays on one line, so that it can be copied.
            if text.starts_with("kubectl ") {
                lines.push(label("Next", row).add(CYAN, text));
            } else {
                lines.extend(label("Next", row).wrap(PLAIN, text, width));
            }
        }
        lines
    }
}
