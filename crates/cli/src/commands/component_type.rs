//! `type push`: ComponentTypes, with their modules, from files into a cluster.

use std::sync::Arc;

use anyhow::{Result, ensure};
use platform_engine::kube::{FixedView, View, text};
use platform_inspect::rules::Rules;
use platform_inspect::types::{self, COMPONENT_TYPE};
use platform_inspect::view::LiveView;

use crate::connection::Connection;
use crate::input::Files;
use crate::manifest::{self, Context, Modules, Purpose};
use crate::term::{self, Format, GREEN, Line, PLAIN};
use crate::widgets::count;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check the ComponentTypes in files, and create them with their modules
    Push(Push),
}

#[derive(clap::Args)]
pub struct Push {
    #[command(flatten)]
    files: Files,
    /// Print the objects instead, for a GitOps tool to apply
    #[arg(long)]
    dry_run: bool,
}

pub fn run(Command::Push(args): &Command, connection: &Connection) -> Result<()> {
    let mut input = args.files.read()?;
    input.documents.retain(|it| it.kind() == COMPONENT_TYPE);
    ensure!(!(input.documents.is_empty() && input.problems.is_empty()), "the files hold no ComponentType");
    let Modules { compiled, files } = Modules::read(&mut input);
    let cluster = (!args.dry_run).then(|| connection.connect()).transpose()?;
    let (fixed, live) =
        (FixedView::default(), cluster.as_ref().map(|it| LiveView::with_modules(it, Arc::new(compiled.into()))));
    let view = live.as_ref().map_or(&fixed as &dyn View, |it| it);
    let context = Context {
        view,
        rules: &Rules::default(),
        cluster: cluster.as_ref(),
        asked_namespace: None,
        purpose: Purpose::Validate,
    };
    for manifest in manifest::load(input, &context)?.valid()?.component_types {
        let (name, sha256) = (text(&manifest, "/metadata/name"), text(&manifest, "/spec/wasm/sha256"));
        let module = files.get(sha256).map(Vec::as_slice);
        let is_there = || view.module(sha256).is_some_and(|it| it.is_ok());
        ensure!(
            sha256.is_empty() || module.is_some() || is_there(),
            "{name} has no module to upload; set spec.wasm.file"
        );
        let objects = types::objects(&manifest, module)?;
        let Some(cluster) = &cluster else {
            objects.iter().try_for_each(|it| term::write(&format!("---\n{}", Format::Yaml.text(it)?)))?;
            continue;
        };
        let done = match (types::push(cluster, &objects)?, module) {
            (0, _) => "is there already".into(),
            (_, Some(bytes)) => format!(
                "pushed, with a module of {} KiB in {}",
                bytes.len().div_ceil(1024),
                count(objects.len() - 1, "part")
            ),
            (_, None) => "pushed".into(),
        };
        term::print([Line::new(GREEN, "✓ ").add(PLAIN, format!("ComponentType {name} {done}"))])?;
    }
    Ok(())
}
