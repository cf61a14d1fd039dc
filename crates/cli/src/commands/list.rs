//! `list`: the fleet, worst first, and the data that Platforms have left behind.

use std::process::ExitCode;

use anyhow::Result;
use platform_inspect::cluster::Cluster;
use platform_inspect::fleet::list;
use serde_json::json;

use crate::term::{self, Format, Line};
use crate::widgets::{self, age, count, header, health_style};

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
    let mut rows = Vec::new();
    let (what, items) = if args.retained {
        let list::Retained { items, unread } = list::retained(cluster, namespace, &args.selector)?;
        if let Some(first) = unread.first() {
            term::warn(format!(
                "the list may be incomplete: could not read {}, such as {first}",
                count(unread.len(), "kind")
            ));
        }
        rows.push(header(&["NAMESPACE", "KIND", "NAME", "PLATFORM", "WHY"]));
        rows.extend(
            items.iter().map(|it| [&it.namespace, &it.kind, &it.name, &it.platform, it.why].map(Line::plain).into()),
        );
        ("retained objects", json!(items))
    } else {
        let items = list::platforms(cluster, namespace, &args.selector)?;
        rows.push(header(&["NAMESPACE", "NAME", "STATE", "PROGRESS", "AGE", "MESSAGE"]));
        for it in &items {
            let mut row =
                [&it.namespace, &it.name, &it.progress, &age(it.created), &it.message].map(Line::plain).to_vec();
            row.insert(2, Line::new(health_style(it.state), format!("{:?}", it.state)));
            rows.push(row);
        }
        ("Platforms", json!(items))
    };
    if let Some(format) = args.output {
        format.print(&json!({"items": items}))?;
    } else if rows.len() == 1 {
        let place = if args.all_namespaces { "any namespace".to_owned() } else { format!("namespace {namespace}") };
        term::note(Line::plain(format!("No {what} found in {place}.")));
    } else {
        let first_column = if args.all_namespaces { 0 } else { 1 };
        term::print_fitted(widgets::table(rows.iter().map(|row| row[first_column..].to_vec()).collect()))?;
    }
    Ok(ExitCode::SUCCESS)
}
