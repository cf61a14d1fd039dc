//! `rollout history`: a Blueprint's revisions, or what one of them changed.

use anyhow::Result;
use platform_inspect::cluster::Cluster;
use platform_inspect::fleet::history::History;
use serde_json::json;

use crate::term::{self, BOLD, DIM, Format, Line};
use crate::widgets::{self, age, header};

pub fn run(cluster: &Cluster, blueprint: &str, revision: Option<&str>, output: Option<Format>) -> Result<()> {
    let history = History::read(cluster, cluster.blueprint(blueprint)?.name())?;
    if let Some(revision) = revision {
        let changes = history.changes(revision)?;
        let compared = changes.compared_with.as_ref().map(|name| format!(", compared with {name}"));
        let mut lines =
            vec![Line::new(BOLD, &changes.name).add(DIM, compared.unwrap_or(", the earliest that is kept".into()))];
        lines.extend(changes.fields.iter().flat_map(|field| widgets::difference(field, "  ")));
        return output.map_or_else(|| term::print(lines), |format| format.print(&json!(changes)));
    }
    let platforms =
        history.platforms(cluster).map_err(|error| term::warn(format!("Platforms are not counted: {error}")));
    let entries = history.entries(platforms.as_deref().ok());
    let mut rows = vec![header(&["REVISION", "VERSION", "STATE", "PLATFORMS", "AGE", "NAME"])];
    for it in &entries {
        let platforms = it.platforms.map_or("?".into(), |count| count.to_string());
        rows.push(
            [&it.revision.to_string(), &it.version, it.state, &platforms, &age(it.created), &it.name]
                .map(Line::plain)
                .into(),
        );
    }
    output.map_or_else(|| term::print_fitted(widgets::table(rows)), |format| format.print(&json!({"items": entries})))
}
