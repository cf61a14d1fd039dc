//! Hibernation: apps stop, then PostgreSQL does.
//!
//! It changes the spec that was last applied, so that no release slips in with it. To the rest of the planner the
//! current spec is then a new one, which makes waking an ordinary update in dependency order.

use std::sync::Arc;

use platform_api::names;
use serde_json::Value;

use super::object::Turn;
use super::outcome::Outcome;
use super::pass::Pass;
use super::payload::Payload;
use crate::object::{Kind, Object};
use crate::readiness::below;
use crate::record::{self, Record};
use crate::render::{Rendering, Step};
use crate::view::{Seen, View};
use crate::{edit, kinds, readiness};

pub const REASON: &str = "Hibernated";
const MARK: &[&str] = &["metadata", "annotations", "platform-operator.dev/hibernated"];

pub fn is_marked(manifest: &Value) -> bool {
    !edit::get(manifest, MARK).is_null()
}

/// Whether hibernation changes objects of a kind.
pub fn affects(kind: &Kind) -> bool {
    [kinds::DEPLOYMENT, kinds::CLUSTER, kinds::POOLER, kinds::SCHEDULED_BACKUP].contains(kind)
}

/// How far hibernation has come.
pub struct Progress {
    /// A step that may still be using a database.
    awake: Option<String>,
}

impl Progress {
    pub fn of(pass: &Pass, rendering: &Rendering) -> Self {
        let awake = |step: &&Step| {
            let Some(key) = step.desired().map(|desired| &desired.target.key) else { return false };
            if ![kinds::DEPLOYMENT, kinds::JOB, kinds::BACKUP].contains(&key.kind) {
                return false;
            }
            match pass.view.child(key) {
                Seen::Unknown => true,
                Seen::Absent => false,
                Seen::Present(live) if key.kind == kinds::DEPLOYMENT => !is_stopped(&live, pass.view),
                Seen::Present(live) if key.kind == kinds::JOB => !live.is("Complete") && !live.is("Failed"),
                Seen::Present(live) => readiness::judge(&live, pass.view).state == readiness::State::Progressing,
            }
        };
        Self { awake: rendering.steps.iter().find(awake).map(|step| step.name.clone()) }
    }
}

fn is_stopped(deployment: &Object, view: &dyn View) -> bool {
    deployment.int("/spec/replicas") == Some(0)
        && readiness::is_observed(deployment)
        && deployment.int("/status/replicas").unwrap_or(0) == 0
        && !may_have_pods(deployment, view)
}

/// A Deployment stops counting a pod when its shutdown begins, and that is when it most needs its database.
fn may_have_pods(deployment: &Object, view: &dyn View) -> bool {
    let (labels, selector) =
        (deployment.at("/spec/template/metadata/labels"), deployment.at("/spec/selector/matchLabels"));
    // An adopted Deployment's pods lack our label.
    let known = [names::PLATFORM, "app.kubernetes.io/name", "app.kubernetes.io/instance", "app"];
    let Some((label, value)) = known.into_iter().find_map(|label| Some((label, labels[label].as_str()?))) else {
        return false;
    };
    let runs = |pod: &Arc<Object>| {
        selector.as_object().is_some_and(|it| it.iter().all(|(key, value)| pod.label(key) == value.as_str()))
            && !matches!(pod.text("/status/phase"), "Succeeded" | "Failed")
    };
    below::select(view, kinds::POD, deployment.namespace(), label, value).is_none_or(|pods| pods.iter().any(runs))
}

impl Turn<'_, '_> {
    /// `None` for an object that stays as it is.
    pub fn hibernate(&mut self, live: &Arc<Object>, had: Option<&Record>, progress: &Progress) -> Option<Outcome> {
        let kind = &self.desired.target.key.kind;
        let had = had.filter(|_| affects(kind))?;
        if let Some(awake) = progress.awake.as_ref().filter(|_| *kind != kinds::DEPLOYMENT && !is_marked(&live.json)) {
            return Some(Outcome::progressing("Hibernating", format!("waiting for {awake} to stop")));
        }
        let current = || self.step.waiting.is_none().then(|| self.desired.manifest.clone());
        let mut manifest = record::last_applied(live).or_else(current)?;
        edit::set(&mut manifest, MARK, "true");
        let asleep = if *kind == kinds::DEPLOYMENT {
            edit::set(&mut manifest, &["spec", "replicas"], 0);
            is_stopped(live, self.pass.view)
        } else if *kind == kinds::CLUSTER {
            edit::set(&mut manifest, &["metadata", "annotations", "cnpg.io/hibernation"], "on");
            readiness::judge(live, self.pass.view).reason == REASON
        } else if *kind == kinds::POOLER {
            edit::set(&mut manifest, &["spec", "instances"], 0);
            true
        } else {
            edit::set(&mut manifest, &["spec", "suspend"], true);
            true
        };
        let payload = Payload::earlier(self.desired, manifest, had.clone());
        // The replica count may be an ignored field, whose edits do not show.
        if had.hash != payload.record.hash || *kind == kinds::DEPLOYMENT && live.int("/spec/replicas") != Some(0) {
            return Some(self.write_unless_fought(live, &payload));
        }
        self.repair(live, &payload).or_else(|| {
            Some(if asleep {
                Outcome::ready(REASON, "hibernated")
            } else {
                Outcome::progressing("Hibernating", "stopping its pods")
            })
        })
    }
}
