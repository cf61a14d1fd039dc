//! Stage 2: resolve the source. A Platform is planned from its own components, or from a revision of its Blueprint.

use std::num::NonZeroUsize;
use std::sync::Arc;

use clru::CLruCache;
use parking_lot::Mutex;
use platform_api::{Platform, PlatformSpec, Release};
use platform_engine::BUILT_IN;
use platform_engine::compile::Program;
use platform_engine::fleet::blueprint::{self, Choice};
use platform_engine::kube::{Path, digest};
use platform_engine::model::{Problem, Reason};
use serde_json::Value;

use super::{Interrupt, Reconcile};
use crate::watch::blueprints;

/// How many programs stay compiled. Only those of Platforms that are changing are needed.
const MAX_PROGRAMS: NonZeroUsize = NonZeroUsize::new(128).unwrap();

type Compiled = Result<Program, Vec<Problem>>;

/// What a Platform is planned from.
#[derive(Clone)]
pub struct Source {
    pub program: Arc<Compiled>,
    pub params: Arc<Value>,
    /// The BlueprintRevision that the program comes from.
    pub choice: Option<Choice>,
}

impl Source {
    fn refused(problems: Vec<Problem>, choice: Option<Choice>) -> Self {
        Self { program: Arc::new(Err(problems)), params: Arc::default(), choice }
    }

    pub fn revision(&self) -> Option<&String> {
        self.choice.as_ref().map(|choice| &choice.revision)
    }
}

impl Reconcile<'_> {
    pub(super) fn resolve_source(&mut self) -> Result<Source, Interrupt> {
        let (platform, programs) = (&self.loaded.platform, &self.shared.programs);
        let Some(reference) = &platform.spec.blueprint else {
            return Ok(self.loaded.source.get_or_insert_with(|| programs.standalone(&platform.spec)).clone());
        };
        let mut chosen = self.choose_revision(&reference.name);
        // Only a Platform that is pinned or has no revision tracks its Blueprint. Any other is queued by its own move,
        // so a rollout costs the Platforms that stand still nothing. Choose again, in case of a change before tracking.
        if reference.version.is_some() || !matches!(chosen, Some(Ok(_))) {
            self.view.track(blueprints::dependency(&reference.name));
            self.view.track(blueprints::sync_dependency());
            chosen = self.choose_revision(&reference.name);
        }
        let (choice, revision) = match chosen.ok_or(Interrupt::NotSynced)? {
            Ok(chosen) => chosen,
            Err(problem) => {
                let current = blueprint::current_revision(platform).map(|revision| Choice { revision, back: false });
                return Ok(Source::refused(vec![problem], current));
            }
        };
        // A revision never changes, so the same name means the same source.
        self.loaded.source.take_if(|last| last.revision() != Some(&choice.revision));
        let source = self
            .loaded
            .source
            .get_or_insert_with(|| programs.released(&platform.spec, &choice, &revision.spec.release));
        Ok(Source { choice: Some(choice), ..source.clone() })
    }

    /// `None` while the cache may not have the Blueprint yet.
    fn choose_revision(&self, name: &str) -> Option<Result<(Choice, Arc<platform_api::BlueprintRevision>), Problem>> {
        let (cache, platform) = (&self.shared.cache, &self.loaded.platform);
        let entry = match cache.blueprints.get(name)? {
            Ok(entry) => entry,
            Err(error) => {
                let message =
                    format!("this controller cannot read Blueprints; set the chart's rbac.clusterReader: {error}");
                return Some(Err(Problem::new(Reason::BlueprintUnreadable, Path::of("spec.blueprint"), message)));
            }
        };
        match blueprint::follow(platform, entry.blueprint.as_deref(), &entry.revisions) {
            Ok(choice) => entry.revisions.0.get(&choice.revision).cloned().map(|revision| Ok((choice, revision))),
            // A Blueprint that was applied together with its Platform may reach the cache a moment later.
            Err(problem) if problem.reason == Reason::BlueprintNotFound && is_just_created(platform) => None,
            Err(mut problem) => {
                if problem.reason == Reason::AwaitingBlueprint && !cache.options.is_cluster_wide() {
                    problem.message += "; this controller is limited to namespaces, and only one that serves them all \
                                        makes revisions and runs rollouts";
                }
                Some(Err(problem))
            }
        }
    }
}

fn is_just_created(platform: &Platform) -> bool {
    let created = platform.metadata.creation_timestamp.as_ref();
    created.is_some_and(|at| jiff::Timestamp::now().duration_since(at.0).as_secs().abs() < 5)
}

/// Compiled programs by the digest of their source, so that Platforms with the same components share one.
pub struct Programs(Mutex<CLruCache<String, Arc<Compiled>>>);

impl Programs {
    pub fn new() -> Self {
        Self(CLruCache::new(MAX_PROGRAMS).into())
    }

    fn standalone(&self, spec: &PlatformSpec) -> Source {
        let program = self.get_or_compile(digest_of(spec), || BUILT_IN.compile(&blueprint::standalone(spec)?));
        Source { program, params: serde_json::json!(spec.parameters).into(), choice: None }
    }

    fn released(&self, spec: &PlatformSpec, choice: &Choice, release: &Release) -> Source {
        let own = if blueprint::is_plain(spec) { String::new() } else { digest_of(spec) };
        let program = self.get_or_compile(format!("{}/{own}", choice.revision), || {
            BUILT_IN.compile(&blueprint::source(release, spec)?)
        });
        match blueprint::parameters(release, &spec.parameters) {
            Ok(params) => Source { program, params: params.into(), choice: Some(choice.clone()) },
            Err(problems) => Source::refused(problems, Some(choice.clone())),
        }
    }

    /// Compiles outside the lock, so that one large spec does not hold up the other workers.
    fn get_or_compile(&self, digest: String, compile: impl FnOnce() -> Compiled) -> Arc<Compiled> {
        let cached = self.0.lock().get(&digest).cloned();
        let program = cached.unwrap_or_else(|| Arc::new(compile()));
        self.0.lock().put(digest, program.clone());
        program
    }
}

fn digest_of(spec: &PlatformSpec) -> String {
    digest::of_bytes(serde_json::to_vec(&(&spec.components, &spec.outputs, &spec.patches)).unwrap_or_default())
}
