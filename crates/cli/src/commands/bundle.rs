//! `support-bundle`: one archive that lets someone without access to the cluster see what `why` sees.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result};
use flate2::write::GzEncoder;
use jiff::Timestamp;
use platform_inspect::bundle::Bundle;
use platform_inspect::cluster::Cluster;
use platform_inspect::rules::Rules;
use platform_inspect::status::LivePlatform;
use platform_inspect::{doctor, why};

use crate::follow::Report;
use crate::term::{self, Format, Line, Size};
use crate::widgets::count;

#[derive(clap::Args)]
pub struct Args {
    /// The Platform
    name: String,
    /// The archive to create; by default NAME-TIME.tar.gz
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Add the last 500 lines of each container's log, redacted
    #[arg(long)]
    logs: bool,
}

pub fn run(args: &Args, cluster: &Cluster) -> Result<()> {
    let (platform, now) = (LivePlatform::new(cluster.platform(&args.name)?)?, Timestamp::now());
    let mut bundle = Bundle::collect(cluster, &platform);
    let mut files = if args.logs { bundle.logs(cluster)? } else { BTreeMap::new() };
    let plain = |lines: Vec<Line>| bundle.redact(&lines.iter().map(|line| format!("{line:#}\n")).collect::<String>());
    let checks = doctor::examine(cluster, &Rules::read(cluster), std::slice::from_ref(&platform.object))?;
    files.extend([
        ("status.txt".into(), plain(platform.lines(now, Size::unlimited_height(usize::MAX), true))),
        ("why.txt".into(), plain(super::why::lines(&why::explain(cluster, &platform, 0), usize::MAX))),
        ("doctor.txt".into(), plain(super::doctor::lines(&checks, usize::MAX))),
    ]);
    for (key, json) in bundle.objects() {
        let namespace = if key.namespace.is_empty() { "cluster" } else { &key.namespace };
        files.insert(format!("objects/{namespace}/{}/{}.yaml", key.kind, key.name), Format::Yaml.text(&json)?);
    }
    if !bundle.gaps.is_empty() {
        files.insert("gaps.txt".into(), plain(bundle.gaps.iter().map(Line::plain).collect()));
        term::warn(format!("{} could not be read; see gaps.txt in the archive", count(bundle.gaps.len(), "thing")));
    }

    let root = format!("{}-{}", platform.object.name(), now.strftime("%Y%m%d-%H%M%S"));
    let path = args.output.clone().unwrap_or_else(|| format!("{root}.tar.gz").into());
    let file = File::create_new(&path).with_context(|| format!("cannot create {}", path.display()))?;
    pack(file, &root, &files, now).with_context(|| format!("cannot write {}", path.display()))?;
    let summary = format!("Wrote {} ({}). Read it before you send it.", path.display(), count(files.len(), "file"));
    term::print([Line::plain(summary)])
}

fn pack(file: File, root: &str, files: &BTreeMap<String, String>, now: Timestamp) -> Result<()> {
    let mut archive = tar::Builder::new(GzEncoder::new(file, flate2::Compression::default()));
    for (name, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        header.set_mtime(now.as_second().unsigned_abs());
        archive.append_data(&mut header, format!("{root}/{name}"), content.as_bytes())?;
    }
    Ok(archive.into_inner()?.finish()?.sync_all()?)
}
