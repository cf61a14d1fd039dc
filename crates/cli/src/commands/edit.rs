//! The commands that change a Platform.

use std::process::ExitCode;

use anyhow::{Result, bail};
use platform_engine::kube::Object;
use platform_inspect::cluster::Cluster;
use platform_inspect::edit::platform::{self, Approval};

use crate::term::{self, Line};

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

impl Targets {
    /// Edits each Platform. One that fails is reported, and the others are still edited.
    pub fn each(&self, cluster: &Cluster, edit: impl Fn(&Cluster, Object) -> Result<String>) -> Result<ExitCode> {
        let objects = if self.names.is_empty() {
            let namespace = if self.all_namespaces { "" } else { &cluster.namespace };
            cluster.platforms(namespace, self.selector.as_deref().unwrap_or_default())?
        } else {
            self.names.iter().map(|name| cluster.platform(name)).collect::<Result<_>>()?
        };
        if objects.is_empty() {
            term::note(Line::plain("No Platform matches."));
        }
        let results = objects.into_iter().map(|object| term::print([Line::plain(edit(cluster, object)?)]));
        Ok(results.filter_map(Result::err).fold(ExitCode::SUCCESS, |_, error| term::fail(&error)))
    }
}

pub fn release(args: &Release, cluster: &Cluster) -> Result<ExitCode> {
    args.targets.each(cluster, |cluster, object| {
        if !object.is_terminating() && !args.force {
            let name = object.name();
            bail!("{name} is not being deleted; delete it first, or pass --force (a running controller takes it back)");
        }
        platform::release(cluster, object)
    })
}

pub fn approve(args: &Approve, cluster: &Cluster) -> Result<()> {
    let approval = match &args.skip_wait {
        Some(component) => Approval::SkipWait(component),
        None if args.all => Approval::All,
        None => Approval::Named(&args.components),
    };
    term::print([Line::plain(platform::approve(cluster, cluster.platform(&args.name)?, &approval)?)])
}
