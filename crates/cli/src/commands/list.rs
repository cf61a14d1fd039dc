//! `list`: the fleet, worst first, and the data that Platforms have left behind.

use std::collections::HashMap;
use std::process::ExitCode;

use anyhow::Result;
use jiff::Timestamp;
use platform_api::{Phase, names};
use platform_engine::object::Object;
use platform_engine::record::Record;
use serde_json::{Value, json};

use crate::cluster::{self, Cluster};
use crate::term::{self, BOLD, Format, Line};
use crate::tracked::{Health, Tracked};

#[derive(clap::Args)]
pub struct Args {
    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Only objects with these labels, such as tier=gold
    #[arg(short = 'l', long, value_name = "LABELS", default_value = "", hide_default_value = true)]
    selector: String,
    /// List the objects that removed components and deleted Platforms left behind
    #[arg(long)]
    retained: bool,
    /// Print the list as data
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub fn run(args: &Args, cluster: &Cluster) -> Result<ExitCode> {
    let namespace = if args.all_namespaces { "" } else { &cluster.namespace };
    let (columns, rows): (&[&str], _) = if args.retained {
        (&["kind", "name", "platform", "why"], retained(cluster, namespace, &args.selector)?)
    } else {
        (&["name", "state", "progress", "age", "message"], fleet(cluster, namespace, &args.selector)?)
    };
    if let Some(format) = args.output {
        format.print(&json!({"items": rows.into_iter().map(|(_, row)| row).collect::<Value>()}))?;
    } else if rows.is_empty() {
        let what = if args.retained { "retained objects" } else { "Platforms" };
        let place = if args.all_namespaces { "any namespace".to_owned() } else { format!("namespace {namespace}") };
        term::note(Line::plain(format!("No {what} found in {place}.")));
    } else {
        let columns: Vec<_> = args.all_namespaces.then_some(&"namespace").into_iter().chain(columns).collect();
        let mut table = vec![columns.iter().map(|column| Line::new(BOLD, column.to_uppercase())).collect()];
        table.extend(rows.iter().map(|(health, row)| {
            let cell = |column: &str| match (column, row[column].as_str().unwrap_or_default(), health) {
                ("state", text, Some(health)) => Line::new(health.style(), text),
                ("age", ..) => Line::plain(term::age(row["created"].as_str(), Timestamp::now())),
                (_, text, _) => Line::plain(text),
            };
            columns.iter().map(|column| cell(column)).collect()
        }));
        term::print_fitted(term::table(table))?;
    }
    Ok(ExitCode::SUCCESS)
}

type Rows = Vec<(Option<Health>, Value)>;

fn fleet(cluster: &Cluster, namespace: &str, selector: &str) -> Result<Rows> {
    let mut rows = Vec::new();
    for object in cluster.platforms(namespace, selector)? {
        let platform = Tracked::new(object)?;
        let health = platform.health();
        let row = json!({
            "namespace": platform.object.namespace(),
            "name": platform.object.name(),
            "state": format!("{health:?}"),
            "progress": platform.status.progress,
            "revision": platform.status.revision,
            "created": platform.object.at("/metadata/creationTimestamp"),
            "reason": platform.headline().map(|condition| &condition.reason),
            "message": platform.message(),
        });
        rows.push((Some(health), row));
    }
    // The sort is stable, so equals stay in the server's order of namespace and name.
    rows.sort_by_key(|(health, _)| *health);
    Ok(rows)
}

fn retained(cluster: &Cluster, namespace: &str, selector: &str) -> Result<Rows> {
    let mut platforms = HashMap::new();
    // This is also for after an uninstall, when the CRD may be gone.
    for object in cluster.list(&cluster::PLATFORM, namespace, "", "")? {
        let object = Object::from(object);
        platforms.insert(format!("{}/{}", object.namespace(), object.name()), Tracked::new(object)?);
    }
    let selector =
        if selector.is_empty() { names::PLATFORM.to_owned() } else { format!("{},{selector}", names::PLATFORM) };
    let (mut rows, mut unread) = (Vec::new(), Vec::new());
    // A `resource` can be of any kind, and a deleted Platform no longer says which it had.
    for kind in cluster.listable_kinds(namespace.is_empty(), &mut unread)? {
        let objects = match cluster.list(&kind, namespace, &selector, "") {
            Ok(objects) => objects,
            Err(error) if cluster::code(&error).is_some_and(|code| code != 400) => {
                unread.push(kind.to_string());
                continue;
            }
            Err(error) => return Err(error),
        };
        for object in objects.into_iter().map(Object::from) {
            let Some(record) = Record::of(&object) else { continue };
            let Some((home, name)) = record.platform.split_once('/') else { continue };
            let why = match platforms.get(&record.platform) {
                // Its Platform may be alive in a namespace that was not listed.
                None if !namespace.is_empty() && home != namespace => continue,
                None => "its Platform is gone",
                Some(platform) => {
                    let step = platform.status.steps.iter().find(|step| platform.key_of(step) == Some(object.key()));
                    match step {
                        Some(step) if step.phase == Phase::Retained => "removed from the spec",
                        None if platform.is_ready() => "its Platform does not list it",
                        _ => continue,
                    }
                }
            };
            let row = json!({
                "namespace": object.namespace(), "kind": kind.to_string(), "name": object.name(),
                "platform": name, "why": why,
            });
            rows.push((None, row));
        }
    }
    if let Some(first) = unread.first() {
        term::warn(format!(
            "the list may be incomplete: could not read {}, such as {first}",
            term::count(unread.len(), "kind")
        ));
    }
    rows.sort_by_cached_key(|(_, row)| ["namespace", "platform", "kind", "name"].map(|field| row[field].to_string()));
    Ok(rows)
}
