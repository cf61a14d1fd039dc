//! `rollout history`: a Blueprint's revisions, or what one of them changed.

use anyhow::{Context, Result};
use jiff::Timestamp;
use platform_api::{BlueprintRevision, BlueprintRevisionSpec};
use platform_engine::blueprint::{current_revision, revisions};
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::family::Family;
use crate::preview::diff;
use crate::term::{self, BOLD, DIM, Format, Line};

pub fn run(cluster: &Cluster, blueprint: &str, revision: Option<&str>, output: Option<Format>) -> Result<()> {
    let family = Family::read(cluster, cluster.blueprint(blueprint)?.name())?;
    match revision {
        Some(revision) => changes(&family, revision, output),
        None => list(cluster, &family, output),
    }
}

fn in_order(family: &Family) -> Vec<(&str, &BlueprintRevision)> {
    let mut all: Vec<_> = family.revisions.0.iter().map(|(name, it)| (name.as_str(), &**it)).collect();
    all.sort_by_key(|(_, it)| it.spec.number);
    all
}

/// The revision that a user means by a number, a name or a version.
pub fn chosen<'a>(family: &'a Family, text: &str) -> Result<(&'a str, &'a BlueprintRevisionSpec)> {
    let all = in_order(family);
    let exact = all.iter().find(|(name, it)| *name == text || it.spec.number.to_string() == text);
    let name = exact.map(|(name, _)| *name).or(family.revisions.of_version(text));
    name.and_then(|name| Some((name, family.revisions.get(name)?)))
        .with_context(|| format!("{0} has no revision {text}; see kubectl platform rollout history {0}", family.name))
}

fn list(cluster: &Cluster, family: &Family, output: Option<Format>) -> Result<()> {
    let status = family.blueprint.as_ref().and_then(|it| it.status.clone()).unwrap_or_default();
    let platforms =
        family.platforms(cluster).map_err(|error| term::warn(format!("Platforms are not counted: {error}")));
    let running: Option<Vec<_>> = platforms.ok().map(|all| all.iter().filter_map(current_revision).collect());
    let is_halted = status.status_lost || status.condition("Ready").is_some_and(|it| it.reason == "Halted");
    let rows = in_order(family).into_iter().map(|(name, revision)| {
        let is = |other: &Option<String>| other.as_deref() == Some(name);
        let state = match () {
            () if is(&status.stable_revision) => "Stable",
            () if is(&status.revision) && status.rolled_back => "RolledBack",
            () if is(&status.revision) && is_halted => "Halted",
            () if is(&status.revision) => "RollingOut",
            () if revisions::proved_at(revision).is_some() => "Superseded",
            () => "Unproven",
        };
        json!({
            "revision": revision.spec.number, "version": revision.spec.release.version, "state": state, "name": name,
            "platforms": running.as_ref().map(|all| all.iter().filter(|it| *it == name).count()),
            "created": revision.metadata.creation_timestamp,
        })
    });
    if let Some(format) = output {
        return format.print(&json!({"items": rows.collect::<Value>()}));
    }
    let columns = ["revision", "version", "state", "platforms", "age", "name"];
    let cell = |row: &Value, column: &str| match &row[column] {
        _ if column == "age" => term::age(row["created"].as_str(), Timestamp::now()),
        Value::String(text) => text.clone(),
        Value::Null => "?".into(),
        other => other.to_string(),
    };
    let mut table = vec![columns.iter().map(|column| Line::new(BOLD, column.to_uppercase())).collect()];
    table.extend(rows.map(|row| columns.iter().map(|column| Line::plain(cell(&row, column))).collect()));
    term::print_fitted(term::table(table))
}

fn changes(family: &Family, text: &str, output: Option<Format>) -> Result<()> {
    let (name, revision) = chosen(family, text)?;
    let earlier = in_order(family).into_iter().rfind(|(_, it)| it.spec.number < revision.number);
    let before = earlier.map_or(Value::Null, |(_, it)| json!(it.spec.release));
    let fields = diff::between(&before, &json!(revision.release));
    if let Some(format) = output {
        return format.print(&json!({"name": name, "comparedWith": earlier.map(|(name, _)| name), "fields": fields}));
    }
    let compared = earlier.map_or(", the earliest that is kept".into(), |(name, _)| format!(", compared with {name}"));
    let heading = Line::new(BOLD, name).add(DIM, compared);
    term::print([heading].into_iter().chain(fields.iter().flat_map(|field| field.lines("  "))))
}
