//! The life of one Platform: trouble, calm, and deletion.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use jiff::SignedDuration;
use platform_api::{Phase, Platform, PlatformSpec, PlatformStatus, names};
use platform_engine::compile::{Program, Source, compile};
use platform_engine::kinds;
use platform_engine::object::Object;
use platform_engine::plan::Memory;
use platform_engine::problem::Problem;
use platform_engine::render::Reuse;
use serde_json::json;

use crate::cluster::Cluster;
use crate::operators::{self, Mood};
use crate::oracle::{Check, Oracle, Violation, ensure};
use crate::spec::{NAMESPACE, Policy, Spec, Type, WIDGET};

/// How many rounds of fair scheduling a Platform gets to settle or to go.
const PATIENCE: u32 = 400;

/// A deliberate fault, to show that a check notices it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sabotage {
    OperatorsLie,
    EdgesAreHidden,
    PolicyIsForged,
    LedgerIsLost,
    DeletesAreSkipped,
    UpdatesAreSkipped,
}

/// The chances of trouble at each request.
#[derive(Default)]
pub struct Odds {
    /// Of a crash after a write that changed something. Some runs crash after every one, to the very end.
    pub crash: f32,
    pub failure: f32,
    /// Of a write that lands and seems to have failed.
    pub lost_answer: f32,
    /// Of a status staying in memory for now, where a crash loses it.
    pub unsaved: f32,
}

pub struct Run {
    pub random: Rng,
    pub odds: Odds,
    pub sabotage: Option<Sabotage>,
    types: Vec<Type>,
    pub spec: Spec,
    /// With the newest status, as the controller holds it.
    pub platform: Platform,
    /// The status that the API server has.
    pub stored: Option<PlatformStatus>,
    pub program: Result<Program, Vec<Problem>>,
    /// The Platform's finalizer has been removed.
    pub released: bool,
    pub cluster: Cluster,
    pub memory: Memory,
    pub reuse: Reuse,
    pub oracle: Oracle,
    pub story: Vec<String>,
    pub counts: BTreeMap<&'static str, u64>,
}

impl Run {
    pub fn new(seed: u64, sabotage: Option<Sabotage>) -> Self {
        let mut random = Rng::with_seed(seed);
        let (spec, types) = Spec::random(&mut random);
        let (crash, failure) = (random.choice([0.0, 0.05, 0.3, 1.0]).unwrap(), random.choice([0.0, 0.1]).unwrap());
        let odds = Odds { crash, failure, lost_answer: failure, unsaved: random.choice([0.0, 0.5]).unwrap() };
        Self::of(spec, types, odds, random, sabotage)
    }

    pub fn of(spec: Spec, types: Vec<Type>, odds: Odds, random: Rng, sabotage: Option<Sabotage>) -> Self {
        let mut platform = Platform::new("acme", PlatformSpec::default());
        (platform.metadata.namespace, platform.metadata.uid) = (Some(NAMESPACE.into()), Some("first".into()));
        let mut run = Self {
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
            reuse: Reuse::default(),
            story: Vec::new(),
            counts: BTreeMap::new(),
        };
        run.publish();
        run
    }

    pub fn live(&mut self, steps: u64) -> Result<(), Violation> {
        // Some Platforms get to be Ready between edits, and some never do.
        let edits = self.random.choice([0.01, 0.03, 0.1]).unwrap();
        for _ in 0..steps {
            if self.random.f32() < edits {
                (0..self.random.u8(1..4)).for_each(|_| self.spec.edit(&self.types, &mut self.random));
                self.publish();
            }
            self.step()?;
        }
        // A third are deleted in the midst of it all.
        if self.random.u8(..3) > 0 {
            self.spec.mend();
            self.publish();
            self.settle()?;
        }

        self.spec.suspend = false;
        self.publish();
        self.tell("teardown", String::new());
        self.platform.metadata.deletion_timestamp = serde_json::from_value(json!(self.cluster.now)).unwrap();
        for _ in 0..steps / 10 {
            if !self.released {
                self.step()?;
            }
        }
        self.calm("go", |run, _| run.released)?;
        self.oracle.released(&self.spec, &self.cluster)
    }

    pub fn settle(&mut self) -> Result<(), Violation> {
        self.calm("settle", |run, idle| idle && run.platform.status.as_ref().is_some_and(|it| it.is("Ready")))?;
        self.oracle.at_rest(&self.spec, &self.platform, &self.cluster)
    }

    /// One thing happens.
    fn step(&mut self) -> Result<(), Violation> {
        self.count("step");
        match self.random.u16(..1000) {
            0..280 => drop(self.pass()?),
            280..640 => {
                let usual = if self.sabotage == Some(Sabotage::OperatorsLie) { Mood::Lying } else { Mood::Fine };
                let mood = if self.random.u8(..20) == 0 { Mood::Unlucky } else { usual };
                self.any_child().into_iter().for_each(|child| self.operate(&child, mood));
            }
            640..840 => self.cluster.deliver_one(|kinds| self.random.usize(..kinds)),
            840..940 => self.cluster.wait(SignedDuration::from_millis(self.random.i64(0..1500))),
            940..950 => self.cluster.wait(SignedDuration::from_secs(self.random.i64(0..60))),
            950..970 => self.cluster.unreachable = None,
            970..974 => self.cluster.unreachable = self.any_child().map(|child| child.kind()),
            974..984 => self.any_child().into_iter().for_each(|child| self.meddle(&child)),
            984..994 => self.attend(),
            994..998 => self.crash(),
            _ => self.restore(),
        }
        Ok(())
    }

    /// Everything works again, and everyone gets their turn, until a goal is reached.
    fn calm(&mut self, goal: &str, reached: fn(&Self, bool) -> bool) -> Result<(), Violation> {
        self.tell("calm", String::new());
        (self.odds, self.cluster.unreachable) = (Odds { crash: self.odds.crash, ..Odds::default() }, None);
        for _ in 0..PATIENCE {
            self.attend();
            let revision = self.cluster.revision;
            for key in self.cluster.children().map(|child| child.key()).collect::<Vec<_>>() {
                self.cluster.live(&key).into_iter().for_each(|child| self.operate(&child, Mood::Fine));
            }
            self.cluster.wait(SignedDuration::from_secs(5));
            let idle = self.released || self.pass()?;
            if reached(self, idle && self.cluster.revision == revision) {
                return Ok(());
            }
        }
        let ready = self.platform.status.as_ref().and_then(|status| status.condition("Ready"));
        ensure(false, Check::Convergence, || {
            format!("it did not {goal}: {:?}", ready.map(|it| (&it.reason, &it.message)))
        })
    }

    fn any_child(&mut self) -> Option<Arc<Object>> {
        self.random.choice(self.cluster.children().cloned().collect::<Vec<_>>())
    }

    fn operate(&mut self, child: &Object, mood: Mood) {
        let revision = self.cluster.revision;
        operators::work(&mut self.cluster, child, mood);
        if self.cluster.revision != revision {
            self.oracle.watch(&self.cluster);
            let state = self.cluster.live(&child.key()).map(|it| operators::is_in_effect(&self.cluster, &it));
            let state = state.map_or("gone", |done| if done { "in effect" } else { "not in effect" });
            self.tell("operator", format!("{}: {state}", child.key()));
        }
    }

    /// Someone else edits or deletes a child.
    fn meddle(&mut self, child: &Object) {
        let key = child.key();
        let steps = self.stored.iter().flat_map(|status| &status.steps);
        let step = steps
            .into_iter()
            .find(|step| step.object.as_ref().is_some_and(|it| it.uid.as_deref() == Some(child.uid())));
        let deletable = match &*key.kind.name {
            "ConfigMap" | "Deployment" => true,
            // Data that goes in the last moment of a teardown has already kept what it depends on.
            "Widget" | "Secret" => self.platform.metadata.deletion_timestamp.is_none(),
            // As a TTL does. A Job that is deleted before anyone has seen it complete has to run again.
            "Job" => step.is_some_and(|step| step.phase == Phase::Ready) && child.is("Complete"),
            _ => false,
        };
        if deletable && self.random.bool() {
            let guarded =
                step.is_some_and(|step| step.retention.is_some_and(|it| it.data) && step.phase == Phase::Ready);
            self.oracle.lost.extend((guarded && [WIDGET, kinds::SECRET].contains(&key.kind)).then(|| key.clone()));
            self.cluster.remove(&key);
            self.tell("outside deletion", key.to_string());
        } else if key.kind != kinds::JOB {
            // The field is theirs now.
            let mut edited = Object { owned_fields: Some("fewer".into()), ..child.clone() };
            edited.json["metadata"]["labels"]["team"] = "b".into();
            self.cluster.put(edited);
            self.tell("outside edit", key.to_string());
        }
    }

    /// The user approves what waits for it, and retries what has failed.
    fn attend(&mut self) {
        let steps = self.stored.iter().flat_map(|status| &status.steps);
        let tokens: Vec<_> = steps.clone().filter_map(|step| step.approval.clone()).collect();
        if steps.into_iter().any(|step| step.phase == Phase::Failed && step.name.ends_with(".job")) {
            self.annotate(names::RETRY, self.cluster.revision.to_string());
            self.tell("retry", String::new());
        }
        let annotations = self.platform.metadata.annotations.get_or_insert_default();
        if self.stored.as_ref().is_some_and(|status| status.is("Ready")) {
            annotations.remove(names::APPROVE);
        } else if !tokens.is_empty() {
            *annotations.entry(names::APPROVE.into()).or_default() += &format!("{},", tokens.join(","));
            self.tell("approval", tokens.join(","));
        }
    }

    /// A backup tool puts the Platform back with no status, and perhaps its children too, all with new UIDs.
    pub fn restore(&mut self) {
        self.tell("restore", String::new());
        (self.stored, self.platform.metadata.uid) = (None, Some(format!("restored-{}", self.story.len())));
        if self.random.bool() {
            for mut child in self.cluster.children().map(|child| Object::clone(child)).collect::<Vec<_>>() {
                child.json["metadata"]["uid"] = format!("{}-restored", child.uid()).into();
                self.cluster.put(child);
            }
        }
        self.oracle.restored();
        self.crash();
    }

    /// Writes the user's spec to the Platform.
    pub fn publish(&mut self) {
        self.tell("spec", self.spec.to_string());
        let mut written = self.spec.clone();
        for component in written.components.values_mut() {
            match self.sabotage {
                Some(Sabotage::PolicyIsForged) => component.policy = Some(Policy::Delete),
                Some(Sabotage::EdgesAreHidden) if self.platform.status.is_some() => component.needs.clear(),
                _ => {}
            }
        }
        self.platform.spec = serde_json::from_value(written.to_json()).unwrap();
        *self.platform.metadata.generation.get_or_insert(0) += 1;
        self.program = compile(&Source::of(&self.platform.spec));
        assert_eq!(self.program.is_err(), self.spec.invalid, "{:?}", self.program.as_ref().err());
    }

    pub fn annotate(&mut self, key: &str, value: String) {
        self.platform.metadata.annotations.get_or_insert_default().insert(key.into(), value);
    }

    pub fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }

    pub fn tell(&mut self, what: &'static str, detail: String) {
        self.count(what);
        self.story.push(format!("{} {what} {detail}", self.cluster.now.strftime("%M:%S%.1f")));
    }
}
