//! The commands that change a Platform.

use std::process::ExitCode;

use anyhow::{Result, bail};
use jiff::Timestamp;
use platform_api::{DRIVEN_BY_ANNOTATION, Phase, StepStatus, names};
use platform_engine::blueprint::own_kind;
use platform_engine::object::{Kind, Object, ObjectKey};
use serde_json::json;

use crate::change::{self, Edit};
use crate::cluster::Cluster;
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

fn edit(cluster: &Cluster, platform: Object, decide: &dyn Fn(&Tracked) -> Result<Edit>) -> Result<()> {
    change::apply(cluster, platform, &|object| decide(&Tracked::new(object)?))
}

impl Targets {
    fn edit(&self, cluster: &Cluster, decide: &dyn Fn(&Tracked) -> Result<Edit>) -> Result<ExitCode> {
        self.each(cluster, &|platform| edit(cluster, platform, decide))
    }

    /// A target that fails does not keep the others from their turn.
    fn each(&self, cluster: &Cluster, act: &dyn Fn(Object) -> Result<()>) -> Result<ExitCode> {
        let objects = if self.names.is_empty() {
            let namespace = if self.all_namespaces { "" } else { &cluster.namespace };
            cluster.platforms(namespace, self.selector.as_deref().unwrap_or_default())?
        } else {
            self.names.iter().map(|name| cluster.platform(name)).collect::<Result<_>>()?
        };
        if objects.is_empty() {
            term::note(Line::plain("No Platform matches."));
        }
        let results = objects.into_iter().map(act);
        Ok(results.filter_map(Result::err).map(|error| crate::fail(&error)).fold(ExitCode::SUCCESS, |_, code| code))
    }
}

/// Sets or removes `spec.suspend`: in the object that drives the Platform, if one does, since that has the last word.
pub fn suspend(targets: &Targets, cluster: &Cluster, suspend: bool) -> Result<ExitCode> {
    let (fields, done) = (json!({"suspend": suspend.then_some(true)}), if suspend { "suspended" } else { "resumed" });
    targets.each(cluster, &|platform| {
        let kind = platform.annotation(DRIVEN_BY_ANNOTATION).and_then(Kind::parse);
        let driver = kind.map(|kind| cluster.get(&ObjectKey { kind, ..platform.key() })).transpose()?.flatten();
        let (object, spec) = match driver {
            Some(driver) => (driver.into(), json!({own_kind::PLATFORM_FIELD: fields})),
            None => (platform, fields.clone()),
        };
        change::apply(cluster, object, &|_| Ok(Edit::merge(json!({"spec": spec}), done)))
    })
}

pub fn retry(targets: &Targets, cluster: &Cluster) -> Result<ExitCode> {
    targets.edit(cluster, &|platform| {
        let done = if platform.is_suspended() { "will be retried once it is resumed" } else { "will be retried" };
        Ok(Edit::annotate(names::RETRY, &Timestamp::now().to_string(), done))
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
        Ok(Edit::merge(json!({"metadata": {"finalizers": others}}), "released; its objects stay as they are"))
    })
}

pub fn approve(args: &Approve, cluster: &Cluster) -> Result<ExitCode> {
    let platform = cluster.platform(&args.name)?;
    let generation = platform.generation();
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
    Ok(Edit::annotate(names::SKIP_WAIT, &format!("{component}@{generation}"), done))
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
    let tokens = chosen.iter().filter_map(|step| step.approval.as_deref()).collect();
    let what: Vec<_> = chosen.iter().map(|step| format!("{} ({})", step.name, tracked::message(step))).collect();
    Ok(Edit::approve(&platform.object, tokens, format!("approved: {}", what.join(", "))))
}
