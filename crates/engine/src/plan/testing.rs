//! What the stages' tests share: a Platform named `a`, the objects around it, and a runner for tables.
//!
//! A case builds a [`World`] by playing its history, runs one stage on it, and compares the result as lines of text.

use jiff::{SignedDuration, Timestamp};
use platform_api::{Platform, StepStatus, names};
use serde_json::{Value, json};

use super::Memory;
use super::outcome::{Entry, Outcome};
use super::pass::Pass;
use crate::BUILT_IN;
use crate::compile::{Program, Source};
use crate::kube::{FixedView, Found, Kind, Object, ObjectKey, Seen, Selection, Served, Trouble, View, at, edit};
use crate::model::{Access, Failure, FailureKind, Op, Reason, Write};
use crate::render::{Inputs, Rendering};
use crate::rules::{Rule, RuleSet};

/// Parses the inside of a YAML flow mapping, such as `a: 1, b: [2]`.
pub fn yaml(fields: &str) -> Value {
    serde_saphyr::from_str(&format!("{{{fields}}}")).unwrap()
}

fn merged(mut base: Value, fields: &str) -> Value {
    edit::merge(&mut base, &yaml(fields));
    base
}

/// A ConfigMap. It holds no data, and is Ready once it exists.
pub fn config(name: &str, fields: &str) -> Value {
    merged(json!({"name": name, "resource": {"apiVersion": "v1", "kind": "ConfigMap", "data": {"v": "1"}}}), fields)
}

/// An object of a custom kind. It may hold data, and is Ready, though unverified, until it has a status.
pub fn widget(name: &str, fields: &str) -> Value {
    let resource = json!({"apiVersion": "example.com/v1", "kind": "Widget", "spec": {"v": 1}});
    merged(json!({"name": name, "resource": resource}), fields)
}

pub fn app(name: &str, fields: &str) -> Value {
    merged(json!({"name": name, "app": {"image": "web:1", "replicas": 1}}), fields)
}

pub fn job(name: &str, fields: &str) -> Value {
    merged(json!({"name": name, "job": {"image": "tool:1"}}), fields)
}

pub fn postgres(name: &str, fields: &str) -> Value {
    merged(json!({"name": name, "postgres": {}}), fields)
}

// Patches for [`World::patch`].
pub const WELL: &str = "status: {conditions: [{type: Ready, status: 'True'}]}";
pub const BUSY: &str = "status: {conditions: [{type: Ready, status: 'False', reason: Busy, message: working}]}";
pub const BROKEN: &str = "status: {conditions: [{type: Stalled, status: 'True', reason: Broken, message: no disk}]}";
pub const JOB_COMPLETE: &str = "status: {conditions: [{type: Complete, status: 'True'}]}";
pub const JOB_FAILED: &str = "status: {conditions: [{type: Failed, status: 'True', reason: Crashed, message: exit 1}]}";
pub const TERMINATING: &str = "metadata: {deletionTimestamp: '2030-01-01T00:00:00Z'}";

/// A [`FixedView`] that may be unable to answer about one kind.
#[derive(Clone, Default)]
struct Cluster {
    objects: FixedView,
    unreadable: &'static str,
    trouble: Option<Trouble>,
}

impl View for Cluster {
    fn served(&self, kind: &Kind) -> Served {
        self.objects.served(kind)
    }

    fn child(&self, key: &ObjectKey) -> Seen {
        match self.get(key) {
            Seen::Present(object) if object.label(names::PLATFORM).is_none() => Seen::Absent,
            seen => seen,
        }
    }

    fn get(&self, key: &ObjectKey) -> Seen {
        if key.kind.name == self.unreadable { Seen::Unknown } else { self.objects.get(key) }
    }

    fn read(&self, key: &ObjectKey) -> Seen {
        self.get(key)
    }

    fn select(&self, selection: &Selection) -> Found {
        self.objects.select(selection).filter(|_| selection.kind.name != self.unreadable)
    }

    fn trouble(&self, kind: &Kind) -> Option<Trouble> {
        self.trouble.clone().filter(|_| kind.name == self.unreadable)
    }
}

/// All that a pass reads. Objects are named as in messages, such as `Widget a-db`, and have the UID `uid-<name>`.
#[derive(Clone)]
pub struct World {
    platform: Platform,
    cluster: Cluster,
    rules: RuleSet,
    memory: Memory,
    now: Timestamp,
}

impl World {
    /// A Platform that has not been planned yet.
    pub fn new(components: &[Value]) -> Self {
        let metadata = json!({"name": "a", "namespace": "default", "uid": "uid-a", "generation": 1});
        let platform = json!({"metadata": metadata, "spec": {"components": components}});
        let (platform, now) = (serde_json::from_value(platform).unwrap(), "2030-01-01T00:00:00Z".parse().unwrap());
        Self { platform, cluster: Cluster::default(), rules: RuleSet::default(), memory: Memory::default(), now }
    }

    /// A Platform that has come up.
    pub fn settled(components: &[Value]) -> Self {
        Self::new(components).settle()
    }

    /// Replaces the components.
    pub fn edit(mut self, components: &[Value]) -> Self {
        self.platform.spec.components = components.into();
        self.spec("")
    }

    /// Patches the spec.
    pub fn spec(mut self, fields: &str) -> Self {
        self.platform.metadata.generation.iter_mut().for_each(|generation| *generation += 1);
        self.platform(&format!("spec: {{{fields}}}"))
    }

    /// Patches the Platform.
    pub fn platform(mut self, fields: &str) -> Self {
        self.platform = serde_json::from_value(merged(json!(self.platform), fields)).unwrap();
        self
    }

    pub fn annotate(mut self, key: &str, value: &str) -> Self {
        self.platform.metadata.annotations.get_or_insert_default().insert(key.into(), value.into());
        self
    }

    /// Plans once, and approves what that asks for.
    pub fn approve(self) -> Self {
        let world = self.pass();
        let token = world.platform.status.iter().flat_map(|it| &it.steps).find_map(|it| it.approval.clone()).unwrap();
        world.annotate(names::APPROVE, &token)
    }

    pub fn deleted(self) -> Self {
        self.platform(TERMINATING)
    }

    /// Applies the KindRule `r` for Widgets.
    pub fn rule(mut self, fields: &str) -> Self {
        let mut spec = yaml(fields);
        spec["kinds"] = json!(["Widget.example.com"]);
        self.rules = self.rules.with([Rule::new(&json!({"metadata": {"name": "r"}, "spec": spec}))]);
        self
    }

    pub fn later(self, seconds: i64) -> Self {
        Self { now: self.now + SignedDuration::from_secs(seconds), ..self }
    }

    /// The controller restarts.
    pub fn restart(self) -> Self {
        Self { memory: Memory::default(), ..self }
    }

    /// Someone else creates an object.
    pub fn add(mut self, api_version: &str, name: &str, fields: &str) -> Self {
        let (kind, name) = name.split_once(' ').unwrap();
        let metadata = json!({"namespace": "default", "name": name, "uid": format!("uid-{name}"), "generation": 1});
        let object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
        self.cluster.objects.insert(merged(object, fields));
        self
    }

    fn take(&mut self, name: &str) -> Object {
        let key = self.cluster.objects.objects().map(|it| it.key()).find(|key| key.to_string() == name);
        Object::clone(&self.cluster.objects.remove(&key.unwrap_or_else(|| panic!("there is no {name}"))).unwrap())
    }

    /// Someone else changes fields that are not ours.
    pub fn patch(mut self, name: &str, fields: &str) -> Self {
        let object = self.take(name);
        self.cluster.objects.insert(Object { json: merged(object.json, fields), ..object });
        self
    }

    /// Someone else changes a field of ours.
    pub fn drift(mut self, name: &str) -> Self {
        let object = self.take(name);
        self.cluster.objects.insert(Object { owned_fields: Some("fewer".into()), ..object });
        self
    }

    /// Someone else deletes an object.
    pub fn remove(mut self, name: &str) -> Self {
        self.take(name);
        self
    }

    /// The cluster stops serving a kind.
    pub fn unserved(mut self, api_version: &str, kind: &str) -> Self {
        self.cluster.objects.serve(Kind::new(api_version, kind), Served::Missing);
        self
    }

    /// The view has not looked a kind up yet.
    pub fn unread(mut self, kind: &'static str) -> Self {
        self.cluster.unreadable = kind;
        self
    }

    /// The account may not read a kind.
    pub fn forbidden(mut self, kind: &'static str) -> Self {
        self.cluster.trouble = Some(Trouble { forbidden: true, message: "no right to read".into() });
        self.unread(kind)
    }

    /// Plans once, and makes the writes.
    pub fn pass(mut self) -> Self {
        for write in self.plan() {
            self.store(&write);
        }
        self
    }

    /// Plans once, and has every write fail.
    pub fn fail(mut self, kind: FailureKind) -> Self {
        for write in self.plan() {
            self.memory.failed(&write, Failure { kind, message: "the server says no".into() }, self.now);
        }
        self
    }

    /// Plans until nothing is written. Each Job completes and each Deployment rolls out as soon as it is written.
    pub fn settle(mut self) -> Self {
        for _ in 0..20 {
            let writes = self.plan();
            if writes.is_empty() {
                return self;
            }
            for write in writes {
                let Some(object) = self.store(&write) else { continue };
                let (name, replicas) = (object.key().to_string(), object.int("/spec/replicas").unwrap_or(1));
                self = match object.text("/kind") {
                    "Job" => self.patch(&name, JOB_COMPLETE),
                    "Deployment" => self.patch(&name, &rolled_out(object.generation(), replicas)),
                    _ => self,
                };
            }
        }
        panic!("the Platform does not settle");
    }

    /// The status and the writes of the next pass.
    pub fn planned(mut self) -> (platform_api::PlatformStatus, Vec<String>) {
        let writes = self.plan().iter().map(write_line).collect();
        (self.platform.status.unwrap(), writes)
    }

    /// Runs one stage in place of a whole pass.
    pub fn stage<T>(mut self, run: impl FnOnce(Pass, &Rendering) -> T) -> T {
        let rules = self.rules.clone();
        self.with_inputs(|program, inputs, memory| {
            let (view, budget) = (&crate::kube::unreadable::Legible::new(inputs.view), &mut Default::default());
            run(
                Pass::new(BUILT_IN.judge(&rules), inputs, view, memory, budget),
                &BUILT_IN.render(program, inputs).unwrap(),
            )
        })
    }

    fn with_inputs<T>(&mut self, run: impl FnOnce(&Program, Inputs, &mut Memory) -> T) -> T {
        let program = BUILT_IN.compile(&Source::of(&self.platform.spec)).unwrap();
        let (access, params) = (&Access { any_kind: true, ..Access::default() }, &json!({}));
        let inputs = Inputs { platform: &self.platform, params, view: &self.cluster, access, now: self.now };
        run(&program, inputs, &mut self.memory)
    }

    /// Plans once, and stores the status and the ledger.
    fn plan(&mut self) -> Vec<Write> {
        let rules = self.rules.clone();
        let (plan, _) = self.with_inputs(|program, inputs, memory| {
            BUILT_IN.plan_within(Ok(program), inputs, &rules, memory, &mut Default::default())
        });
        let annotations = self.platform.metadata.annotations.get_or_insert_default();
        annotations.insert(names::LEDGER.into(), json!(plan.ledger).to_string());
        self.platform.status = Some(plan.status);
        plan.writes
    }

    /// Makes a write, and returns the object if it still exists.
    fn store(&mut self, write: &Write) -> Option<Object> {
        let key = &write.target.key;
        let before = self.cluster.objects.remove(key).map_or(Value::Null, |it| it.json.clone());
        let json = match &write.op {
            Op::Delete { .. } => None,
            Op::Patch { patch, .. } => {
                let mut json = before;
                edit::merge(&mut json, patch);
                Some(json)
            }
            Op::Create(manifest) | Op::Update { manifest, .. } => {
                let (mut json, generation) = (manifest.clone(), before["metadata"]["generation"].as_i64().unwrap_or(0));
                json["metadata"]["generation"] = json!(generation + i64::from(before["spec"] != manifest["spec"]));
                json["metadata"]["uid"] = json!(format!("uid-{}", key.name));
                json["status"] = before["status"].clone();
                write.generate.keys().for_each(|key| json["data"][key] = json!("digest"));
                Some(json)
            }
        };
        let object = json.map(|json| Object { json, owned_fields: Some("all".into()) });
        object.iter().for_each(|object| self.cluster.objects.insert(object.clone()));
        self.memory.succeeded(self.platform.status.as_mut().unwrap(), write, object.as_ref(), None, self.now);
        object
    }
}

/// The patch for a Deployment that has rolled out.
pub fn rolled_out(generation: i64, replicas: i64) -> String {
    format!(
        "status: {{observedGeneration: {generation}, replicas: {replicas}, updatedReplicas: {replicas}, \
         readyReplicas: {replicas}, availableReplicas: {replicas}, conditions: [{{type: Available, status: 'True'}}, \
         {{type: Progressing, status: 'True', reason: NewReplicaSetAvailable}}]}}"
    )
}

/// A table of cases for one stage.
pub struct Table(pub fn(Pass, &Rendering) -> Vec<String>);

impl Table {
    #[track_caller]
    pub fn case(&self, name: &str, world: World, expected: &[&str]) {
        assert_eq!(world.stage(self.0), expected, "{name}");
    }
}

/// The steps in the Platform's status.
pub fn stored<'a>(pass: &Pass<'a>) -> &'a [StepStatus] {
    pass.platform.status.as_ref().map_or(&[], |status| &status.steps)
}

/// `<name>: <phase> <reason>: <message>`, or just `<name>: Ready`.
pub fn outcome_line(name: &str, Outcome { phase, reason, message, .. }: &Outcome) -> String {
    if *reason == Reason::Ready {
        format!("{name}: {phase:?}")
    } else {
        format!("{name}: {phase:?} {reason}: {message}")
    }
}

/// Each entry's outcome, then each write.
pub fn lines(pass: &Pass, entries: &[Entry]) -> Vec<String> {
    let outcomes = entries.iter().map(|entry| outcome_line(&entry.status.name, &entry.outcome));
    outcomes.chain(pass.writes.iter().map(write_line)).collect()
}

/// The verb and the object, the fields that tell the components' specs apart, and the Event in brackets.
fn write_line(write: &Write) -> String {
    let mut line = match &write.op {
        Op::Create(_) => format!("create {}", write.target.key),
        Op::Update { repair: false, .. } => format!("update {}", write.target.key),
        Op::Update { repair: true, .. } => format!("repair {}", write.target.key),
        Op::Patch { patch, .. } => format!("patch {} {patch}", write.target.key),
        Op::Delete { .. } => format!("delete {}", write.target.key),
    };
    let manifest = write.manifest().unwrap_or(&Value::Null);
    let image = &at(manifest, "/spec/template/spec/containers")[0]["image"];
    let fields = [
        ("v", at(manifest, "/spec/v")),
        ("v", at(manifest, "/data/v")),
        ("image", image),
        ("replicas", at(manifest, "/spec/replicas")),
        ("hibernation", &manifest["metadata"]["annotations"]["cnpg.io/hibernation"]),
    ];
    for (name, value) in fields.into_iter().filter(|(_, value)| !value.is_null()) {
        line += &format!(" {name}={}", value.to_string().trim_matches('"'));
    }
    line + &write.note.as_ref().map(|note| format!(" [{}]", note.reason)).unwrap_or_default()
}

/// When the pass asks to be run again.
pub fn wake_line(pass: &Pass) -> String {
    pass.wake_at.map_or("no wake".into(), |at| format!("wake in {:#}", at.duration_since(pass.now)))
}
