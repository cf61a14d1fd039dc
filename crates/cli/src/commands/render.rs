//! `render`: the objects that Platforms expand to, or just their images.

use std::collections::BTreeSet;

use anyhow::Result;
use platform_engine::model::{Body, Step, UNKNOWN};
use platform_engine::operators;
use platform_inspect::text::clean;
use serde_json::{Value, json};

use crate::connection::Connection;
use crate::manifest::{Purpose, Sources};
use crate::term::{self, Format, Line};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sources: Sources,
    /// List the container images instead, for mirroring
    #[arg(long)]
    images: bool,
    /// The format; by default YAML documents, or one image a line
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub fn run(args: &Args, connection: &Connection) -> Result<()> {
    let platforms = args.sources.load(connection, Purpose::Show)?.valid()?.platforms;
    let steps: Vec<_> = platforms.iter().flat_map(|platform| &platform.steps).collect();
    for step in steps.iter().filter(|step| matches!(step.body, Body::Undecided)) {
        term::warn(format!("{} is left out: {}", step.name, step.waiting.as_deref().unwrap_or_default()));
    }
    let mut manifests = steps.iter().filter_map(|step| Some((step, &step.desired()?.manifest)));
    if args.images {
        let images = images(&steps);
        return term::answer(args.output, json!({"images": images}), images.iter().map(Line::plain));
    }
    if args.output == Some(Format::Json) {
        let items: Vec<_> = manifests.map(|(_, manifest)| manifest).collect();
        return Format::Json.print(&json!({"apiVersion": "v1", "kind": "List", "items": items}));
    }
    manifests
        .try_for_each(|(step, it)| term::write(&format!("---\n# {}\n{}", clean(&step.name), Format::Yaml.text(it)?)))
}

fn images<'a>(steps: &[&'a Step]) -> BTreeSet<&'a str> {
    let mut all = BTreeSet::new();
    for (step, desired) in steps.iter().filter_map(|step| Some((step, step.desired()?))) {
        let mut found = BTreeSet::new();
        find_images(&desired.manifest["spec"], &mut found);
        if found.iter().any(|image| image.contains(UNKNOWN)) {
            term::warn(format!("an image of {} is not known yet", step.name));
        }
        let kind = &desired.target.key.kind;
        if let Some(chooser) = operators::of(kind).image_chooser(kind, found.len()) {
            term::warn(format!("{} also needs the images that {chooser} chooses", step.name));
        }
        all.extend(found.into_iter().filter(|image| !image.contains(UNKNOWN)));
    }
    all
}

fn find_images<'a>(value: &'a Value, found: &mut BTreeSet<&'a str>) {
    for (key, inner) in value.as_object().into_iter().flatten() {
        found.extend(inner.as_str().filter(|_| key == "image" || key == "imageName"));
        if key != "metadata" && key != "selector" {
            find_images(inner, found);
        }
    }
    value.as_array().into_iter().flatten().for_each(|item| find_images(item, found));
}
