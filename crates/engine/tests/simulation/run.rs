//! The life of one Platform: a time of faults and edits, a time without, and its deletion.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use jiff::SignedDuration;
use platform_api::{Platform, PlatformSpec, PlatformStatus, StepStatus};
use platform_engine::compile::Program;
use platform_engine::object::Object;
use platform_engine::plan::Memory;
use platform_engine::problem::Problem;
use serde_json::json;

use crate::cluster::Cluster;
use crate::controller::Activity;
use crate::coverage::Coverage;
use crate::generate;
use crate::names::NAMESPACE;
use crate::operators::{self, Behaviour};
use crate::oracle::{self, Check, Oracle, Violation, ensure};
use crate::partial::Partial;
use crate::sabotage::Sabotage;
use crate::spec::{Spec, Type};

/// How many rounds a Platform gets to settle or to be deleted.
const MOST_ROUNDS: u32 = 400;

/// The chance of each fault, at each request of the controller.
#[derive(Default)]
pub struct Odds {
    /// The controller crashes after a write that changed something. In some runs it does so after every one, to the
    /// end.
    pub crash: f32,
    /// A request fails before it has any effect.
    pub failure: f32,
    /// A write takes effect, but its answer is lost.
    pub lost_answer: f32,
    /// A status is not stored yet, so a crash loses it.
    pub unsaved: f32,
}

#[derive(Clone, Copy, Debug)]
enum Goal {
    ReadyAndIdle,
    Deleted,
}

pub struct Run {
    pub random: Rng,
    pub odds: Odds,
    pub sabotage: Option<Sabotage>,
    pub types: Vec<Type>,
    pub spec: Spec,
    /// The Platform as the controller holds it, with a status that may not be stored yet.
    pub platform: Platform,
    /// The status that the API server has.
    pub stored: Option<PlatformStatus>,
    pub program: Result<Program, Vec<Problem>>,
    /// The Platform's finalizer has been removed.
    pub released: bool,
    pub cluster: Cluster,
    pub memory: Memory,
    pub partial: Partial,
    pub oracle: Oracle,
    /// One line for each thing that has happened.
    pub story: Vec<String>,
    pub coverage: Coverage,
    /// The Platform's annotations at some earlier time.
    pub export: Option<BTreeMap<String, String>>,
    /// `kubectl replace` has taken the ledger annotation back, and the controller has not written it since.
    pub is_ledger_old: bool,
}

impl Run {
    pub fn new(seed: u64, sabotage: Option<Sabotage>) -> Self {
        let mut random = Rng::with_seed(seed);
        let types = generate::types(&mut random);
        let (crash, failure) = (random.choice([0.0, 0.05, 0.3, 1.0]).unwrap(), random.choice([0.0, 0.1]).unwrap());
        let odds = Odds { crash, failure, lost_answer: failure, unsaved: random.choice([0.0, 0.5]).unwrap() };
        let mut run = Self::of(Spec::default(), types, odds, random, sabotage);
        let spec = Spec::random(&run.types, &mut run.random);
        run.apply(spec);
        run
    }

    /// A run whose spec has yet to be published.
    pub fn of(spec: Spec, types: Vec<Type>, odds: Odds, random: Rng, sabotage: Option<Sabotage>) -> Self {
        let mut platform = Platform::new("acme", PlatformSpec::default());
        (platform.metadata.namespace, platform.metadata.uid) = (Some(NAMESPACE.into()), Some("first".into()));
        Self {
            oracle: Oracle::new(&types),
            random,
            odds,
            sabotage,
            types,
            spec,
            platform,
            stored: None,
            program: Err(Vec::new()),
            released: false,
            cluster: Cluster::new(),
            memory: Memory::default(),
            partial: Partial::default(),
            story: Vec::new(),
            coverage: Coverage::default(),
            export: None,
            is_ledger_old: false,
        }
    }

    pub fn live(&mut self, steps: u64) -> Result<(), Violation> {
        // Some Platforms get to be Ready between edits, and some never do.
        let edits = self.random.choice([0.01, 0.03, 0.1]).unwrap();
        for _ in 0..steps {
            if self.random.f32() < edits {
                self.edit();
            }
            self.step()?;
        }
        // A third of the Platforms are deleted without having settled.
        if self.random.u8(..3) > 0 {
            self.fix_spec();
            self.settle()?;
            self.rephrase()?;
            if self.random.bool() {
                self.restore_cluster()?;
                self.settle()?;
            }
        }

        if self.random.bool() {
            self.spec.edit_at_last(&self.types, &mut self.random);
        }
        self.spec.suspend = false;
        self.publish();
        self.begin_deletion();
        for _ in 0..steps / 10 {
            if !self.released {
                self.step()?;
            }
        }
        self.finish_deletion()
    }

    /// Stops the faults, waits until the Platform is Ready and idle, and checks the result.
    pub fn settle(&mut self) -> Result<(), Violation> {
        self.converge(Goal::ReadyAndIdle)?;
        self.oracle.at_rest(&self.spec, &self.platform, &self.cluster)
    }

    /// Writes the spec of a settled Platform in other words, which must change no object.
    fn rephrase(&mut self) -> Result<(), Violation> {
        let before = oracle::Snapshot::of(&self.cluster);
        self.spec.rephrase(&mut self.random);
        self.coverage.rephrased(&self.spec);
        self.publish();
        self.settle()?;
        before.is_unchanged(&self.cluster)
    }

    pub fn begin_deletion(&mut self) {
        self.log("teardown", String::new());
        self.platform.metadata.deletion_timestamp = serde_json::from_value(json!(self.cluster.now)).unwrap();
    }

    pub fn finish_deletion(&mut self) -> Result<(), Violation> {
        self.converge(Goal::Deleted)?;
        self.oracle.released(&self.spec, &self.cluster)
    }

    /// One random thing happens.
    fn step(&mut self) -> Result<(), Violation> {
        self.coverage.count("step");
        match self.random.u16(..1000) {
            0..260 => drop(self.pass()?),
            260..627 => {
                if let Some(object) = self.any_operated() {
                    let behaviour = self.random_behaviour(&object);
                    self.operate(&object, behaviour);
                }
            }
            627..827 => self.cluster.deliver_one(|kinds| self.random.usize(..kinds)),
            827..927 => self.cluster.wait(SignedDuration::from_millis(self.random.i64(0..1500))),
            927..930 => self.replace_platform(),
            930..937 => self.cluster.wait(SignedDuration::from_secs(self.random.i64(0..60))),
            // Without these spells of progress, few runs would get as far as the end of a long chain of dependencies.
            937..947 => (0..6).try_for_each(|_| {
                self.approve_and_retry();
                self.round().map(drop)
            })?,
            947..967 => self.cluster.unreachable = None,
            967..971 => self.cluster.unreachable = self.any_child().map(|child| child.kind()),
            971..981 => self.any_child().into_iter().for_each(|child| self.interfere(&child)),
            981..991 => self.approve_and_retry(),
            991..995 => self.crash(),
            995 => self.export.clone_from(&self.platform.metadata.annotations),
            996..998 => self.restore_cluster()?,
            _ => self.restore(),
        }
        Ok(())
    }

    /// Stops every fault but the crashes, and runs rounds until the goal is reached.
    fn converge(&mut self, goal: Goal) -> Result<(), Violation> {
        self.log("faults stop", String::new());
        (self.odds, self.cluster.unreachable) = (Odds { crash: self.odds.crash, ..Odds::default() }, None);
        for _ in 0..MOST_ROUNDS {
            self.approve_and_retry();
            let activity = self.round()?;
            let is_reached = match goal {
                Goal::ReadyAndIdle => {
                    activity == Activity::Idle && self.platform.status.as_ref().is_some_and(|it| it.is("Ready"))
                }
                Goal::Deleted => self.released,
            };
            if is_reached {
                return Ok(());
            }
        }
        let ready = self.platform.status.as_ref().and_then(|status| status.condition("Ready"));
        ensure(false, Check::Convergence, || {
            format!("it never was {goal:?}: {:?}", ready.map(|it| (&it.reason, &it.message)))
        })
    }

    /// Each operator works on each of its objects, the caches catch up, and the controller makes a pass.
    pub fn round(&mut self) -> Result<Activity, Violation> {
        let revision = self.cluster.revision;
        for key in self.cluster.operated().map(|object| object.key()).collect::<Vec<_>>() {
            if let Some(object) = self.cluster.live(&key) {
                self.operate(&object, self.usual_behaviour(&object));
            }
        }
        self.cluster.wait(SignedDuration::from_secs(5));
        let activity = if self.released { Activity::Idle } else { self.pass()? };
        Ok(if self.cluster.revision == revision { activity } else { Activity::Busy })
    }

    fn any_child(&mut self) -> Option<Arc<Object>> {
        self.random.choice(self.cluster.children().cloned().collect::<Vec<_>>())
    }

    fn any_operated(&mut self) -> Option<Arc<Object>> {
        self.random.choice(self.cluster.operated().cloned().collect::<Vec<_>>())
    }

    fn usual_behaviour(&self, object: &Object) -> Behaviour {
        let lies = self.sabotage.and_then(Sabotage::lying_kind).is_some_and(|kind| kind == object.kind());
        if lies { Behaviour::FalselyReady } else { Behaviour::Healthy }
    }

    fn random_behaviour(&mut self, object: &Object) -> Behaviour {
        if self.random.u8(..20) == 0 { Behaviour::Flaky } else { self.usual_behaviour(object) }
    }

    pub fn operate(&mut self, object: &Object, behaviour: Behaviour) {
        let revision = self.cluster.revision;
        if operators::is_expired(object) {
            self.coverage.count("job: deleted by its TTL");
            self.oracle.jobs.cleaned_up(object);
        }
        operators::work(&mut self.cluster, object, behaviour);
        if self.cluster.revision != revision {
            self.oracle.watch(&self.cluster);
            let state = self.cluster.live(&object.key()).map(|it| operators::is_in_effect(&self.cluster, &it));
            let state = state.map_or("gone", |done| if done { "in effect" } else { "not in effect" });
            self.log("operator", format!("{}/{}: {state}", object.namespace(), object.key()));
        }
    }

    /// The step that the stored status has for an object.
    pub fn stored_step(&self, object: &Object) -> Option<&StepStatus> {
        let mut steps = self.stored.iter().flat_map(|status| &status.steps);
        steps.find(|step| step.object.as_ref().is_some_and(|it| it.uid.as_deref() == Some(object.uid())))
    }

    /// Counts an event and adds it to the story.
    pub fn log(&mut self, event: &'static str, detail: String) {
        self.coverage.count(event);
        self.story.push(format!("{} {event} {detail}", self.cluster.now.strftime("%M:%S%.1f")));
    }
}
