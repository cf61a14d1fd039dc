//! The commands that change a Blueprint.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use platform_api::{BlueprintSpec, WavePhase, names};
use platform_engine::blueprint::revisions;
use platform_engine::object::Object;
use serde::Deserialize;
use serde_json::{Value, json};

use super::history;
use super::status::Rollout;
use crate::change::{self, Edit};
use crate::cluster::Cluster;
use crate::family::Family;
use crate::follow::Subject;
use crate::term;

/// Edits a Blueprint. The decision was about the spec that was first read, so another one ends it.
fn edit(cluster: &Cluster, name: &str, decide: &dyn Fn(&Rollout) -> Result<Edit>) -> Result<()> {
    let blueprint = cluster.blueprint(name)?;
    let generation = blueprint.generation();
    change::apply(cluster, blueprint, &|object: Arc<Object>| {
        let rollout = Rollout::read(object)?;
        if rollout.object.generation() != generation {
            bail!("someone has just edited the Blueprint; look again: {}", rollout.command("status"));
        }
        decide(&rollout)
    })
}

fn require_observed(rollout: &Rollout) -> Result<()> {
    let stale =
        || format!("the controller has not reported on the latest change; look again: {}", rollout.command("status"));
    rollout.headline().map(drop).with_context(stale)
}

fn once_resumed(rollout: &Rollout) -> &'static str {
    if rollout.is_paused() { "; it is paused, so nothing moves until it is resumed" } else { "" }
}

pub fn pause(cluster: &Cluster, name: &str, paused: bool) -> Result<()> {
    let done = if paused { "paused; Platforms that are on their way go on" } else { "resumed" };
    edit(cluster, name, &|_| Ok(Edit::merge(json!({"spec": {"rollout": {"paused": paused.then_some(true)}}}), done)))
}

pub fn retry(cluster: &Cluster, name: &str) -> Result<()> {
    edit(cluster, name, &|rollout| {
        let done = format!("will be retried{}", once_resumed(rollout));
        Ok(Edit::annotate(names::RETRY, &Timestamp::now().to_string(), done))
    })
}

pub fn promote(cluster: &Cluster, name: &str, expected: Option<&str>) -> Result<()> {
    edit(cluster, name, &|rollout| {
        require_observed(rollout)?;
        let waiting = rollout.status.waves.iter().find_map(|wave| Some((wave, wave.approval.as_deref()?)));
        let Some((wave, token)) = waiting else {
            bail!("no wave awaits approval or is soaking; see {}", rollout.command("status"));
        };
        if let Some(expected) = expected.filter(|expected| *expected != wave.name) {
            bail!("the wave that waits is {}, not {expected}", wave.name);
        }
        let what = if wave.phase == WavePhase::Soaking { "ends its soak" } else { "starts" };
        let done = format!("promoted: wave {} {what}{}", wave.name, once_resumed(rollout));
        Ok(Edit::approve(&rollout.object, vec![token], done))
    })
}

pub fn undo(cluster: &Cluster, name: &str, wanted: Option<&str>) -> Result<()> {
    let family = Family::read(cluster, cluster.blueprint(name)?.name())?;
    edit(cluster, name, &|rollout| {
        let mut spec = BlueprintSpec::deserialize(rollout.object.at("/spec"))?;
        let present = revisions::name(&family.name, &spec.release);
        let target = match wanted {
            Some(text) => text,
            None => require_observed(rollout).and_then(|()| previous(&family, rollout, &present))?,
        };
        let (target, revision) = history::chosen(&family, target)?;
        if target == present {
            bail!("the Blueprint holds revision {} already", revision.number);
        }
        spec.release = revision.release.clone();
        let done =
            format!("is back at {} (revision {}){}", spec.release.version, revision.number, once_resumed(rollout));
        let mut whole: Value = rollout.object.json.clone();
        whole["spec"] = json!(spec);
        Ok(Edit::replace(whole, done))
    })?;
    term::warn("revert the Blueprint's file too, or the next apply brings the change back");
    Ok(())
}

/// Where `undo` leads: from an invalid edit to the revision before it, from a revision that has not proved good to the
/// stable one, and from the stable one to the good one before.
fn previous<'a>(family: &'a Family, rollout: &'a Rollout, present: &str) -> Result<&'a str> {
    let status = &rollout.status;
    let newest = status.revision.as_deref().filter(|_| !status.rolled_back);
    let number = family.revisions.get(present).map(|it| it.number);
    let earlier = family.revisions.0.iter().filter(|(_, it)| Some(it.spec.number) < number);
    let proved =
        earlier.filter_map(|(name, it)| Some((revisions::proved_at(it)?, it.spec.number, name.as_str()))).max();
    let candidates = [newest, status.stable_revision.as_deref(), proved.map(|(.., name)| name)];
    let none = || format!("no earlier revision has proved good; see {}", rollout.command("history"));
    candidates.into_iter().flatten().find(|name| *name != present).with_context(none)
}
