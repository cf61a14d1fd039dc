//! Changes to a Platform.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use platform_api::{DRIVEN_BY_ANNOTATION, Phase, StepStatus, names};
use platform_engine::fleet::blueprint::own_kind;
use platform_engine::kube::{Kind, Object, ObjectKey};
use serde_json::{Value, json};

use super::request::{Edit, Toggle, apply};
use crate::cluster::Cluster;
use crate::status::{self, LivePlatform};

/// What to let through.
pub enum Approval<'a> {
    /// The waiting changes of these components or steps. With no names, those of the one component that waits.
    Named(&'a [String]),
    /// Every change that waits.
    All,
    /// The current spec of this component, without waiting for its dependencies.
    SkipWait(&'a str),
}

/// Sets or removes `spec.suspend`. If an object of a Blueprint's own kind drives the Platform, that object is changed:
/// the controller would overwrite an edit of the Platform itself.
pub fn suspend(cluster: &Cluster, platform: Object, toggle: Toggle) -> Result<String> {
    let (fields, done) = match toggle {
        Toggle::On => (json!({"suspend": true}), "suspended"),
        Toggle::Off => (json!({"suspend": null}), "resumed"),
    };
    let kind = platform.annotation(DRIVEN_BY_ANNOTATION).and_then(Kind::parse);
    let (object, spec) = match kind.map(|kind| cluster.get(&ObjectKey { kind, ..platform.key() })).transpose()? {
        Some(Some(driver)) => (driver, json!({own_kind::PLATFORM_FIELD: fields})),
        _ => (platform, fields),
    };
    apply::<Value>(cluster, object, |_| Ok(Edit::merge(json!({"spec": spec}), done)))
}

/// Asks the controller to try again what has failed.
pub fn retry(cluster: &Cluster, platform: Object) -> Result<String> {
    let note = |platform: &LivePlatform| if platform.is_suspended() { " once it is resumed" } else { "" };
    apply(cluster, platform, |platform| Ok(Edit::retry(note(platform))))
}

/// Removes our finalizer, so that a deletion ends without the controller.
pub fn release(cluster: &Cluster, platform: Object) -> Result<String> {
    apply::<Value>(cluster, platform, |platform| {
        let others = platform.object.items("/metadata/finalizers").iter().filter(|it| *it != names::FINALIZER);
        let patch = json!({"metadata": {"finalizers": others.collect::<Vec<_>>()}});
        Ok(Edit::merge(patch, "released; its objects stay as they are"))
    })
}

/// Approves changes of the spec that `platform` has. It fails if that spec is edited meanwhile.
pub fn approve(cluster: &Cluster, platform: Object, approval: &Approval) -> Result<String> {
    let generation = platform.generation();
    apply(cluster, platform, |platform: &LivePlatform| {
        if platform.object.generation() != generation || !platform.is_observed() {
            bail!("the controller has not reported on the latest spec; look again: {}", platform.command("status"));
        }
        let steps = match approval {
            Approval::SkipWait(component) => return skip_wait(platform, component),
            Approval::Named(names) => select(waiting_steps(platform)?, names)?,
            Approval::All => waiting_steps(platform)?,
        };
        let tokens = steps.iter().filter_map(|step| step.approval.as_deref()).collect();
        let what: Vec<_> = steps.iter().map(|step| format!("{} ({})", step.name, status::message(step))).collect();
        Ok(Edit::approve(&platform.object, tokens, format!("approved: {}", what.join(", "))))
    })
}

fn skip_wait(platform: &LivePlatform, component: &str) -> Result<Edit> {
    let known = Vec::from_iter(platform.status.steps.iter().map(StepStatus::component).collect::<BTreeSet<_>>());
    let (name, generation) = (platform.object.name(), platform.object.generation());
    ensure!(known.contains(&component), "{name} has no component \"{component}\"; it has {}", known.join(", "));
    let done = format!("{component} will not wait for its dependencies in generation {generation}");
    Ok(Edit::annotate(names::SKIP_WAIT, &format!("{component}@{generation}"), done))
}

fn waiting_steps(platform: &LivePlatform) -> Result<Vec<&StepStatus>> {
    let waiting: Vec<_> = platform.status.steps.iter().filter(|step| step.approval.is_some()).collect();
    let pending = platform.status.steps.iter().any(|step| step.phase == Phase::Pending);
    let hint = if pending { "; to pass a dependency that is not ready, use --skip-wait COMPONENT" } else { "" };
    ensure!(!waiting.is_empty(), "nothing in {} awaits approval{hint}", platform.object.name());
    Ok(waiting)
}

fn select<'a>(waiting: Vec<&'a StepStatus>, names: &[String]) -> Result<Vec<&'a StepStatus>> {
    let listing = waiting.iter().map(|step| step.name.as_str()).collect::<Vec<_>>().join(", ");
    let is_named =
        |step: &StepStatus, name: &str| step.components().chain([&*step.name, step.unit()]).any(|it| it == name);
    if let Some(name) = names.iter().find(|name| !waiting.iter().any(|step| is_named(step, name))) {
        bail!("{name} does not await approval; these do: {listing}");
    }
    if names.is_empty() && waiting.iter().any(|step| step.component() != waiting[0].component()) {
        bail!("several changes await approval: {listing}; name the components, or pass --all");
    }
    Ok(waiting.into_iter().filter(|step| names.is_empty() || names.iter().any(|name| is_named(step, name))).collect())
}
