//! `support-bundle`: one archive that lets someone without access to the cluster see what `why` sees.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use flate2::write::GzEncoder;
use jiff::Timestamp;
use platform_api::names;
use platform_engine::kinds;
use platform_engine::object::{Object, ObjectKey, text};
use serde_json::Value;

use super::{doctor, why};
use crate::cluster::{Cluster, REVISION};
use crate::follow::Subject;
use crate::redact::Redactor;
use crate::term::{self, Format, Line, Size};
use crate::tracked::Tracked;

const LOG_LINES: usize = 500;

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

struct Collector<'a> {
    cluster: &'a Cluster,
    objects: BTreeMap<ObjectKey, Object>,
    /// What could not be read. A bundle with gaps is still worth having.
    gaps: BTreeSet<String>,
}

pub fn run(args: &Args, cluster: &Cluster) -> Result<ExitCode> {
    let (platform, now) = (Tracked::new(cluster.platform(&args.name)?)?, Timestamp::now());
    let mut found = Collector { cluster, objects: BTreeMap::new(), gaps: BTreeSet::new() };
    found.gather(&platform);
    let (redactor, knows_every_secret) = found.redactor();

    let plain = |lines: Vec<Line>| redactor.text(&lines.iter().map(|line| format!("{line:#}\n")).collect::<String>());
    let checks = doctor::examine(cluster, std::slice::from_ref(&platform.object.json))?;
    let mut files = BTreeMap::from([
        ("status.txt".to_owned(), plain(platform.picture(now, Size::tall(usize::MAX)))),
        ("why.txt".to_owned(), plain(why::explain(cluster, &platform, 0).lines(usize::MAX))),
        ("doctor.txt".to_owned(), plain(doctor::lines(&checks, usize::MAX))),
    ]);
    for (key, object) in &found.objects {
        let mut json = object.json.clone();
        redactor.value(&mut json);
        let namespace = if key.namespace.is_empty() { "cluster" } else { &key.namespace };
        files.insert(format!("objects/{namespace}/{}/{}.yaml", key.kind, key.name), Format::Yaml.text(&json)?);
    }
    if args.logs {
        anyhow::ensure!(
            knows_every_secret,
            "logs are redacted by the values of the Platform's Secrets, which you may not read; leave out --logs"
        );
        files.extend(found.logs(&redactor));
    }
    if !found.gaps.is_empty() {
        files.insert("gaps.txt".to_owned(), plain(found.gaps.iter().map(Line::plain).collect()));
        term::warn(format!(
            "{} could not be read; see gaps.txt in the archive",
            term::count(found.gaps.len(), "thing")
        ));
    }

    let root = format!("{}-{}", platform.object.name(), now.strftime("%Y%m%d-%H%M%S"));
    let path = args.output.clone().unwrap_or_else(|| format!("{root}.tar.gz").into());
    let file = File::create_new(&path).with_context(|| format!("cannot create {}", path.display()))?;
    pack(file, &root, &files, now).with_context(|| format!("cannot write {}", path.display()))?;
    let summary =
        format!("Wrote {} ({}). Read it before you send it.", path.display(), term::count(files.len(), "file"));
    term::print([Line::plain(summary)]).map(|()| ExitCode::SUCCESS)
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

impl Collector<'_> {
    fn noting<T: Default>(&mut self, result: Result<T>) -> T {
        result.map_err(|error| self.gaps.insert(error.to_string())).unwrap_or_default()
    }

    fn add(&mut self, found: Result<impl IntoIterator<Item = Value> + Default>) {
        let objects = self.noting(found).into_iter().map(Object::from);
        self.objects.extend(objects.map(|object| (object.key(), object)));
    }

    fn gather(&mut self, platform: &Tracked) {
        let (cluster, namespace) = (self.cluster, platform.object.namespace());
        self.objects.insert(platform.object.key(), (*platform.object).clone());
        // Not the Blueprint itself: its status names other customers.
        for revision in [&platform.status.revision, &platform.status.target_revision].into_iter().flatten() {
            self.add(cluster.get(&ObjectKey::new(REVISION, "", revision)));
        }
        let mut selectors = BTreeSet::from([format!("{}={}", names::PLATFORM, platform.object.name())]);
        for key in platform.status.steps.iter().filter_map(|step| platform.key_of(step)) {
            self.add(cluster.get(&key));
            let labels = [(kinds::CLUSTER, "cnpg.io/cluster"), (kinds::KAFKA, "strimzi.io/cluster")];
            let label = labels.into_iter().find(|(kind, _)| *kind == key.kind);
            selectors.extend(label.map(|(_, label)| format!("{label}={}", key.name)));
        }
        let below = [kinds::POD, kinds::PERSISTENT_VOLUME_CLAIM, kinds::JOB, kinds::DEPLOYMENT, kinds::REPLICA_SET];
        for kind in below.into_iter().chain([kinds::STRIMZI_POD_SET, kinds::BACKUP]) {
            for selector in &selectors {
                self.add(cluster.list(&kind, namespace, selector, ""));
            }
        }
        self.add(cluster.list(&kinds::STORAGE_CLASS, "", "", ""));
        // Only the events about these objects: the namespace may hold other things.
        let uids: BTreeSet<_> = self.objects.values().map(|object| object.uid().to_owned()).collect();
        let mut events = self.noting(cluster.list(&kinds::EVENT, namespace, "", ""));
        events.retain(|event| uids.contains(text(event, "/involvedObject/uid")));
        self.add(Ok(events));
    }

    /// A redactor that knows the Secrets that the objects refer to, and whether all of them could be read.
    fn redactor(&mut self) -> (Redactor, bool) {
        let mut keys = BTreeSet::new();
        for (key, object) in &self.objects {
            let mut names = Vec::from_iter((key.kind == kinds::SECRET).then_some(object.name()));
            secret_names(&object.json, &mut names);
            keys.extend(names.into_iter().map(|name| ObjectKey::new(kinds::SECRET, &key.namespace, name)));
        }
        let (mut redactor, mut complete) = (Redactor::default(), true);
        for key in keys.iter().filter(|key| !key.namespace.is_empty() && !key.name.contains(['$', '/', '%'])) {
            let secret = self.cluster.get(key);
            complete &= secret.is_ok();
            redactor.learn(&self.noting(secret).unwrap_or_default());
        }
        (redactor, complete)
    }

    fn logs(&mut self, redactor: &Redactor) -> Vec<(String, String)> {
        let pods: Vec<_> = self.objects.values().filter(|object| object.kind() == kinds::POD).cloned().collect();
        let mut files = Vec::new();
        for pod in &pods {
            for status in [pod.items("/status/initContainerStatuses"), pod.items("/status/containerStatuses")].concat()
            {
                let container = text(&status, "/name");
                let current = status["state"].get("waiting").is_none().then_some((false, ""));
                let previous = status["lastState"].get("terminated").map(|_| (true, ".previous"));
                for (previous, suffix) in current.into_iter().chain(previous) {
                    let log = self.cluster.log(pod, container, previous, LOG_LINES).map(Some);
                    let Some(log) = self.noting(log) else { continue };
                    // Cleaned first, so that a colour code inside a secret cannot hide it.
                    let log: String = log.lines().map(|line| term::clean(line) + "\n").collect();
                    files.push((format!("logs/{}/{container}{suffix}.log", pod.name()), redactor.text(&log)));
                }
            }
        }
        files
    }
}

/// The names of the Secrets that a manifest refers to, in any of the usual ways.
fn secret_names<'a>(value: &'a Value, names: &mut Vec<&'a str>) {
    for (key, inner) in value.as_object().into_iter().flatten() {
        if key.to_lowercase().contains("secret") {
            names.extend(inner.as_str().or(inner["name"].as_str()));
        }
        secret_names(inner, names);
    }
    value.as_array().into_iter().flatten().for_each(|item| secret_names(item, names));
}
