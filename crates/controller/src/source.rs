//! From a Platform to the program that it runs.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use platform_api::{BlueprintRevision, Platform, PlatformSpec, PlatformStatus, Release};
use platform_engine::blueprint::{self, AWAITING_BLUEPRINT, Choice};
use platform_engine::compile::{Program, compile};
use platform_engine::digest;
use platform_engine::problem::{Path, Problem};
use serde_json::Value;

use crate::Context;
use crate::fleet::catalog;
use crate::topics::Topic;

/// How many programs stay compiled. Only those of Platforms that are changing are needed.
const KEPT: usize = 64;

pub type Compiled = Arc<Result<Program, Vec<Problem>>>;

/// What a Platform is planned from.
#[derive(Clone)]
pub struct Resolved {
    pub program: Compiled,
    pub params: Arc<Value>,
    /// The BlueprintRevision that the program comes from.
    pub revision: Option<String>,
    /// That revision is earlier than the one that the Platform's status describes.
    back: bool,
}

impl Resolved {
    fn refused(problems: Vec<Problem>, revision: Option<String>) -> Self {
        Self { program: Arc::new(Err(problems)), params: Arc::default(), revision, back: false }
    }

    /// Records the revision in the status that the planner is about to read.
    pub fn enter(&self, status: &mut PlatformStatus) {
        match self.revision.clone() {
            Some(revision) => blueprint::enter(status, &Choice { revision, back: self.back }),
            None => status.target_revision = None,
        }
    }
}

/// Compiled programs by the digest of their source, so that Platforms with the same components share one.
#[derive(Default)]
pub struct Programs(Mutex<[HashMap<String, Compiled>; 2]>);

impl Programs {
    pub fn get_or_compile(&self, digest: String, compile: impl FnOnce() -> Result<Program, Vec<Problem>>) -> Compiled {
        let known = self.0.lock().iter().find_map(|generation| generation.get(&digest).cloned());
        let program = known.unwrap_or_else(|| Arc::new(compile()));
        let [recent, older] = &mut *self.0.lock();
        recent.insert(digest, program.clone());
        if recent.len() >= KEPT {
            *older = std::mem::take(recent);
        }
        program
    }
}

/// Resolves one spec. It keeps its last answer, which holds until the Platform moves to another revision.
#[derive(Default)]
pub struct Source(Option<Resolved>);

impl Source {
    /// `None` while what the Platform needs is still being read. `follow` wakes the Platform when a topic is announced.
    pub fn resolve(&mut self, cx: &Context, platform: &Platform, follow: &dyn Fn(Topic)) -> Option<Resolved> {
        let spec = &platform.spec;
        let Some(reference) = &spec.blueprint else {
            return Some(self.0.get_or_insert_with(|| standalone(cx, spec)).clone());
        };
        let mut chosen = choose(cx, platform, &reference.name);
        // Any other is woken by its move, so that a rollout costs the Platforms which stand still nothing.
        if reference.version.is_some() || !matches!(chosen, Some(Ok(_))) {
            [catalog::topic(&reference.name), catalog::whole()].into_iter().for_each(follow);
            chosen = choose(cx, platform, &reference.name);
        }
        let (Choice { revision: name, back }, revision) = match chosen? {
            Ok(chosen) => chosen,
            Err(problem) => return Some(Resolved::refused(vec![problem], blueprint::current_revision(platform))),
        };
        // A revision's name stands for its content.
        self.0.take_if(|known| known.revision.as_ref() != Some(&name));
        let resolved = self.0.get_or_insert_with(|| released(cx, spec, name, &revision.spec.release));
        Some(Resolved { back, ..resolved.clone() })
    }
}

fn released(cx: &Context, spec: &PlatformSpec, revision: String, release: &Release) -> Resolved {
    let own = if blueprint::is_plain(spec) { String::new() } else { digest_of(spec) };
    let program =
        cx.programs.get_or_compile(format!("{revision}/{own}"), || compile(&blueprint::source(release, spec)?));
    match blueprint::parameters(release, &spec.parameters) {
        Ok(params) => Resolved { program, params: params.into(), revision: Some(revision), back: false },
        Err(problems) => Resolved::refused(problems, Some(revision)),
    }
}

fn digest_of(spec: &PlatformSpec) -> String {
    digest::of_bytes(serde_json::to_vec(&(&spec.components, &spec.outputs, &spec.patches)).unwrap_or_default())
}

fn standalone(cx: &Context, spec: &PlatformSpec) -> Resolved {
    let program = cx.programs.get_or_compile(digest_of(spec), || compile(&blueprint::standalone(spec)?));
    Resolved { program, params: serde_json::json!(spec.parameters).into(), revision: None, back: false }
}

/// Its Blueprint may have been applied with it, and be seen a moment later.
fn is_new(platform: &Platform) -> bool {
    let created = platform.metadata.creation_timestamp.as_ref();
    created.is_some_and(|at| jiff::Timestamp::now().duration_since(at.0).as_secs().abs() < 5)
}

fn choose(cx: &Context, platform: &Platform, name: &str) -> Option<Result<(Choice, Arc<BlueprintRevision>), Problem>> {
    let entry = match cx.fleet.catalog.get(name)? {
        Ok(entry) => entry,
        Err(error) => {
            let message =
                format!("this controller cannot read Blueprints; set the chart's rbac.clusterReader: {error}");
            return Some(Err(Problem::new("BlueprintUnreadable", Path::of("spec.blueprint"), message)));
        }
    };
    match blueprint::follow(platform, entry.blueprint.as_deref(), &entry.revisions) {
        Ok(choice) => entry.revisions.0.get(&choice.revision).cloned().map(|revision| Ok((choice, revision))),
        Err(problem) if problem.reason == "BlueprintNotFound" && is_new(platform) => None,
        Err(mut problem) => {
            if problem.reason == AWAITING_BLUEPRINT && !cx.options.watch_namespace.is_empty() {
                problem.message += "; this controller is limited to namespaces, and only one that serves them all \
                                    makes revisions and runs rollouts";
            }
            Some(Err(problem))
        }
    }
}
