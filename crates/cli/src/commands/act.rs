//! The commands that change a Platform. Each is one merge patch, which plain kubectl could send too.

use std::process::ExitCode;

use anyhow::{Result, bail};
use jiff::Timestamp;
use platform_api::{Phase, StepStatus, names};
use serde_json::{Value, json};

use crate::cluster::{self, Cluster};
use crate::term::{self, Line};
use crate::tracked::{self, Tracked};

/// One Platform by name, or several by label.
#[derive(clap::Args)]
pub struct Targets {
    /// The Platforms
    #[arg(value_name = "NAME", required_unless_present_any = ["selector", "all"], conflicts_with_all = ["selector", "all"])]
    names: Vec<String>,
    /// The Platforms with these labels, such as tier=gold
    #[arg(short = 'l', long, value_name = "LABELS", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    selector: Option<String>,
    /// Every Platform in the namespace
    #[arg(long)]
    all: bool,
    /// With -l or --all, look in every namespace
    #[arg(short = 'A', long, conflicts_with = "names")]
    all_namespaces: bool,
}

#[derive(clap::Args)]
pub struct Approve {
    /// The Platform
    name: String,
    /// The components or steps to approve; not needed when only one change waits
    #[arg(value_name = "COMPONENT")]
    components: Vec<String>,
    /// Approve everything that waits
    #[arg(long, conflicts_with = "components")]
    all: bool,
    /// Instead, let this component take the current spec without waiting for its dependencies
    #[arg(long, value_name = "COMPONENT", conflicts_with_all = ["components", "all"])]
    skip_wait: Option<String>,
}

#[derive(clap::Args)]
pub struct Release {
    #[command(flatten)]
    targets: Targets,
    /// Also release a Platform that is not being deleted
    #[arg(long)]
    force: bool,
}

/// A patch, and the word for what it did.
type Edit = (Value, String);

/// Patches a Platform as it was read. The controller writes status all the time, so a conflict means "read again".
fn edit(cluster: &Cluster, mut platform: Tracked, decide: &dyn Fn(&Tracked) -> Result<Edit>) -> Result<()> {
    const ATTEMPTS: usize = 10;
    let key = platform.object.key();
    for _ in 0..ATTEMPTS {
        let (mut patch, done) = decide(&platform)?;
        patch["metadata"]["resourceVersion"] = platform.object.resource_version().into();
        match cluster.merge(&key, &patch) {
            Ok(_) => return term::print([Line::plain(format!("platform/{} {done}", key.name))]),
            Err(error) if cluster::code(&error) != Some(409) => return Err(error),
            Err(_) => match cluster.get(&key)?.map(platform_engine::object::Object::from) {
                Some(object) if object.uid() == platform.object.uid() => platform = Tracked::new(object)?,
                _ => bail!("{} was deleted meanwhile", key.name),
            },
        }
    }
    bail!("{} keeps changing; try again", key.name)
}

impl Targets {
    /// Edits each target. One that fails does not keep the others from their turn.
    fn edit(&self, cluster: &Cluster, decide: &dyn Fn(&Tracked) -> Result<Edit>) -> Result<ExitCode> {
        let objects = if self.names.is_empty() {
            let namespace = if self.all_namespaces { "" } else { &cluster.namespace };
            cluster.platforms(namespace, self.selector.as_deref().unwrap_or_default())?
        } else {
            self.names.iter().map(|name| cluster.platform(name)).collect::<Result<_>>()?
        };
        if objects.is_empty() {
            term::note(Line::plain("No Platform matches."));
        }
        let results = objects.into_iter().map(|object| edit(cluster, Tracked::new(object)?, decide));
        Ok(results.filter_map(Result::err).map(|error| crate::fail(&error)).fold(ExitCode::SUCCESS, |_, code| code))
    }
}

fn annotate(key: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

pub fn suspend(targets: &Targets, cluster: &Cluster) -> Result<ExitCode> {
    targets.edit(cluster, &|_| Ok((json!({"spec": {"suspend": true}}), "suspended".into())))
}

pub fn resume(targets: &Targets, cluster: &Cluster) -> Result<ExitCode> {
    targets.edit(cluster, &|_| Ok((json!({"spec": {"suspend": null}}), "resumed".into())))
}

pub fn retry(targets: &Targets, cluster: &Cluster) -> Result<ExitCode> {
    targets.edit(cluster, &|platform| {
        let done = if platform.is_suspended() { "will be retried once it is resumed" } else { "will be retried" };
        Ok((annotate(names::RETRY, &Timestamp::now().to_string()), done.into()))
    })
}

pub fn release(args: &Release, cluster: &Cluster) -> Result<ExitCode> {
    args.targets.edit(cluster, &|platform| {
        if !platform.object.is_terminating() && !args.force {
            let name = platform.object.name();
            bail!("{name} is not being deleted; delete it first, or pass --force (a running controller takes it back)");
        }
        let others: Vec<_> =
            platform.object.items("/metadata/finalizers").iter().filter(|it| *it != names::FINALIZER).collect();
        Ok((json!({"metadata": {"finalizers": others}}), "released; its objects stay as they are".into()))
    })
}

pub fn approve(args: &Approve, cluster: &Cluster) -> Result<ExitCode> {
    let platform = Tracked::new(cluster.platform(&args.name)?)?;
    let generation = platform.object.generation();
    edit(cluster, platform, &|platform| {
        if platform.object.generation() != generation || !platform.is_observed() {
            bail!("the controller has not reported on the latest spec; look again: {}", platform.command("status"));
        }
        match &args.skip_wait {
            Some(component) => skip_wait(platform, component),
            None => approval(platform, args),
        }
    })?;
    Ok(ExitCode::SUCCESS)
}

fn skip_wait(platform: &Tracked, component: &str) -> Result<Edit> {
    let mut known: Vec<_> = platform.status.steps.iter().map(StepStatus::component).collect();
    if !known.contains(&component) {
        known.sort_unstable();
        known.dedup();
        bail!("{} has no component \"{component}\"; it has {}", platform.object.name(), known.join(", "));
    }
    let generation = platform.object.generation();
    let done = format!("{component} will not wait for its dependencies in generation {generation}");
    Ok((annotate(names::SKIP_WAIT, &format!("{component}@{generation}")), done))
}

fn approval(platform: &Tracked, args: &Approve) -> Result<Edit> {
    let waiting: Vec<_> = platform.status.steps.iter().filter(|step| step.approval.is_some()).collect();
    let listing = waiting.iter().map(|step| step.name.as_str()).collect::<Vec<_>>().join(", ");
    if waiting.is_empty() {
        let pending = platform.status.steps.iter().any(|step| step.phase == Phase::Pending);
        let hint = if pending { "; to pass a dependency that is not ready, use --skip-wait COMPONENT" } else { "" };
        bail!("nothing in {} awaits approval{hint}", platform.object.name());
    }
    let names = |step: &StepStatus, name: &String| [&step.name, step.unit(), step.component()].contains(&name.as_str());
    if let Some(name) = args.components.iter().find(|name| !waiting.iter().any(|step| names(step, name))) {
        bail!("{name} does not await approval; these do: {listing}");
    }
    let chosen =
        |step: &&StepStatus| args.components.is_empty() || args.components.iter().any(|name| names(step, name));
    let chosen: Vec<_> = waiting.iter().copied().filter(chosen).collect();
    if args.components.is_empty() && !args.all && chosen.iter().any(|step| step.component() != chosen[0].component()) {
        bail!("several changes await approval: {listing}; name the components, or pass --all");
    }
    // Earlier tokens stay: the controller may not have finished acting on them.
    const KEPT: usize = 50;
    let mut tokens: Vec<_> = chosen.iter().filter_map(|step| step.approval.as_deref()).collect();
    let earlier = platform.object.annotation(names::APPROVE).unwrap_or_default().split(',').map(str::trim);
    tokens.extend(earlier.filter(|token| !token.is_empty()).take(KEPT));
    let mut seen = std::collections::HashSet::new();
    tokens.retain(|token| seen.insert(*token));
    let what: Vec<_> = chosen.iter().map(|step| format!("{} ({})", step.name, tracked::message(step))).collect();
    Ok((annotate(names::APPROVE, &tokens.join(",")), format!("approved: {}", what.join(", "))))
}
