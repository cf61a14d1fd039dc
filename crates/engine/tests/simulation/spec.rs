//! What the simulated user wants, and how it is written as a Platform.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use fastrand::Rng;
use platform_engine::kinds;
use platform_engine::object::{Kind, Object, ObjectKey};
use serde_json::{Value, json};

pub const NAMESPACE: &str = "sim";
/// A custom kind whose operator follows the API conventions.
pub const WIDGET: Kind = Kind::known("example.com", "Widget");
pub const BUDGET: Kind = Kind::known("policy", "PodDisruptionBudget");
/// The version of a component that never comes up.
pub const BAD: u8 = 3;
const MOST_COMPONENTS: u8 = 7;

/// A component's number. Dependencies point at lower numbers, so there is no cycle.
pub type Id = u8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Type {
    Widget,
    Config,
    App,
    Secret,
    Postgres,
    Kafka,
    JobOnChange,
    JobOnce,
    JobByKey,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Policy {
    Retain,
    Delete,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Component {
    pub type_: Type,
    /// Few, so that a spec often comes back to an earlier one.
    pub version: u8,
    pub needs: BTreeSet<Id>,
    /// Whether it also uses the outputs of what it needs.
    pub reads: bool,
    pub enabled: bool,
    pub policy: Option<Policy>,
    /// The length of its list of databases or topics.
    pub entries: u8,
    pub replicas: u8,
}

#[derive(Clone, Debug, Default)]
pub struct Spec {
    pub components: BTreeMap<Id, Component>,
    pub suspend: bool,
    pub hibernate: bool,
    /// It names a dependency that does not exist.
    pub invalid: bool,
    /// Deleting the Platform deletes its data.
    pub offboard: bool,
}

impl Type {
    pub fn random(random: &mut Rng) -> Self {
        use Type::*;
        random
            .choice([Widget, Widget, Config, App, App, Secret, Postgres, Kafka, JobOnChange, JobOnce, JobByKey])
            .unwrap()
    }

    pub fn is_job(self) -> bool {
        matches!(self, Self::JobOnChange | Self::JobOnce | Self::JobByKey)
    }

    pub fn holds_data(self) -> bool {
        matches!(self, Self::Widget | Self::Secret | Self::Postgres | Self::Kafka)
    }
}

impl Spec {
    /// A random graph, and the type that each name keeps for the whole run.
    pub fn random(random: &mut Rng) -> (Self, Vec<Type>) {
        let types: Vec<_> = (0..random.u8(2..=MOST_COMPONENTS)).map(|_| Type::random(random)).collect();
        let mut spec = Self { offboard: random.bool(), ..Self::default() };
        for (id, type_) in (0..).zip(&types) {
            spec.add(id, *type_, random);
        }
        (spec, types)
    }

    fn add(&mut self, id: Id, type_: Type, random: &mut Rng) {
        let needs = self.components.keys().copied().filter(|other| *other < id && random.bool()).collect();
        let policy = random.choice([None, None, Some(Policy::Delete), Some(Policy::Delete), Some(Policy::Retain)]);
        let policy = policy.flatten().filter(|_| type_.holds_data());
        let (reads, entries) = (random.bool(), random.u8(..2));
        self.components
            .insert(id, Component { type_, version: 0, needs, reads, enabled: true, policy, entries, replicas: 1 });
    }

    /// Changes one thing.
    pub fn edit(&mut self, types: &[Type], random: &mut Rng) {
        // The states in which little happens are left soon.
        (self.suspend, self.invalid) = (random.u8(..25) == 0, random.u8(..25) == 0);
        self.hibernate = random.u8(..if self.hibernate { 2 } else { 25 }) == 0;
        let id = random.u8(..types.len() as u8);
        let other = random.choice(self.components.keys().copied().filter(|other| *other < id).collect::<Vec<_>>());
        let Some(component) = self.components.get_mut(&id) else { return self.add(id, types[usize::from(id)], random) };
        match (random.u8(..16), other) {
            (0..=2, _) => {
                self.components.remove(&id);
                self.components.values_mut().for_each(|it| it.needs.retain(|other| *other != id));
            }
            (3..=5, Some(other)) => component.needs = &component.needs ^ &BTreeSet::from([other]),
            (6, _) => component.enabled ^= true,
            (7, _) if component.type_.holds_data() => {
                component.policy = random.choice([None, Some(Policy::Delete), Some(Policy::Retain)]).flatten();
            }
            (8, _) => (component.entries, component.replicas) = (random.u8(..3), random.u8(1..4)),
            _ if component.type_ == Type::Secret => {}
            (9, _) => component.version = BAD,
            _ => component.version = random.u8(..BAD),
        }
    }

    /// Takes back all that keeps the Platform from being Ready.
    pub fn mend(&mut self) {
        (self.suspend, self.hibernate, self.invalid) = (false, false, false);
        self.components.values_mut().filter(|it| it.version == BAD).for_each(|it| it.version = 0);
    }

    /// A component that is there and not skipped.
    pub fn active(&self, id: Id) -> Option<&Component> {
        self.components.get(&id).filter(|it| it.enabled)
    }

    /// What a component needs directly. A skipped dependency is none.
    pub fn needs(&self, id: Id) -> BTreeSet<Id> {
        self.active(id).into_iter().flat_map(|it| &it.needs).copied().filter(|it| self.active(*it).is_some()).collect()
    }

    /// What a component needs, directly or not.
    pub fn upstream(&self, id: Id) -> BTreeSet<Id> {
        self.needs(id).into_iter().flat_map(|other| self.upstream(other).into_iter().chain([other])).collect()
    }

    /// The objects that a component must have, each with the version that it must run.
    pub fn objects(&self, id: Id) -> Vec<(ObjectKey, u8)> {
        let Some(it) = self.active(id) else { return Vec::new() };
        let key = |kind, suffix: &str| ObjectKey::new(kind, NAMESPACE, &format!("acme-c{id}{suffix}"));
        let entries = |kind: Kind| (0..it.entries).map(move |entry| (key(kind.clone(), &format!("-e{entry}")), 0));
        match it.type_ {
            Type::Widget => vec![(key(WIDGET, ""), it.version)],
            Type::Config => vec![(key(kinds::CONFIG_MAP, ""), it.version)],
            Type::App => {
                let budget = (it.replicas > 1).then(|| (key(BUDGET, ""), 0));
                [(key(kinds::DEPLOYMENT, ""), it.version)].into_iter().chain(budget).collect()
            }
            Type::Secret => vec![(key(kinds::SECRET, ""), 0)],
            Type::Postgres => {
                [(key(kinds::CLUSTER, ""), it.version)].into_iter().chain(entries(kinds::DATABASE)).collect()
            }
            Type::Kafka => {
                let pool = |name| key(kinds::KAFKA_NODE_POOL, name);
                let own = [(pool("-controllers"), 0), (pool("-brokers"), it.version), (key(kinds::KAFKA, ""), 0)];
                own.into_iter().chain(entries(kinds::KAFKA_TOPIC)).collect()
            }
            Type::JobOnChange | Type::JobOnce | Type::JobByKey => vec![(key(kinds::JOB, ""), it.version)],
        }
    }

    /// The dependencies whose outputs stand in a component's manifest, with the expression for each.
    pub fn references(&self, id: Id) -> BTreeMap<Id, String> {
        let reader = self.active(id).filter(|it| it.reads).map(|it| it.type_);
        let has_pods = reader.is_some_and(|it| it == Type::App || it.is_job());
        let output = |other: Id| match self.components[&other].type_ {
            Type::Widget if has_pods || reader == Some(Type::Widget) => Some("status.token"),
            Type::Postgres if has_pods => Some("uri"),
            Type::Secret if has_pods => Some("key"),
            _ => None,
        };
        self.needs(id)
            .into_iter()
            .filter_map(|other| Some((other, format!("${{c{other}.{}}}", output(other)?))))
            .collect()
    }

    /// The Platform's `spec`.
    pub fn to_json(&self) -> Value {
        let mut components: Vec<_> = self.components.keys().rev().map(|id| self.component(*id)).collect();
        components
            .extend(self.invalid.then(|| json!({"name": "typo", "dependsOn": ["nothing"], "app": {"image": "x"}})));
        json!({
            "components": components,
            "suspend": self.suspend,
            "hibernate": self.hibernate,
            "deletionPolicy": self.offboard.then_some("Delete"),
            "commonLabels": {"team": "a"},
        })
    }

    fn component(&self, id: Id) -> Value {
        let it = &self.components[&id];
        let references = self.references(id);
        let env: BTreeMap<_, _> =
            references.iter().map(|(other, expression)| (format!("C{other}"), expression)).collect();
        let (version, image) = (it.version.to_string(), format!("image:{}", it.version));
        let entries: Vec<_> = (0..it.entries).map(|entry| json!({"name": format!("e{entry}")})).collect();
        let mut component = match it.type_ {
            Type::Widget => json!({"resource": {
                "apiVersion": "example.com/v1", "kind": "Widget", "spec": {"version": version, "inputs": env},
            }}),
            Type::Config => {
                json!({"resource": {"apiVersion": "v1", "kind": "ConfigMap", "data": {"version": version}}})
            }
            Type::App => json!({"app": {"image": image, "env": env, "replicas": it.replicas}}),
            Type::Secret => json!({"secret": {"keys": {"key": {"length": 8}}}}),
            Type::Postgres => {
                json!({"postgres": {"version": 17, "config": {"setting": version}, "databases": entries}})
            }
            // Only the pool changes, which a Kafka's own generation would not show.
            Type::Kafka => json!({"kafka": {"resources": {"requests": {"cpu": version}}, "topics": entries}}),
            Type::JobOnChange => json!({"job": {"image": image, "env": env}}),
            Type::JobOnce => json!({"job": {"image": image, "env": env, "run": "Once"}}),
            Type::JobByKey => json!({"job": {"image": image, "env": env, "runKey": version}}),
        };
        component["name"] = format!("c{id}").into();
        let explicit = it.needs.iter().filter(|other| !references.contains_key(other));
        component["dependsOn"] = explicit.map(|other| format!("c{other}")).collect();
        if !it.enabled {
            component["when"] = "false".into();
        }
        if let Some(policy) = it.policy {
            component["deletionPolicy"] = format!("{policy:?}").into();
        }
        component
    }
}

/// One line for the story of a run.
impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (id, it) in &self.components {
            write!(f, "c{id}={:?}(v{} needs {:?}", it.type_, it.version, it.needs)?;
            it.policy.iter().try_for_each(|policy| write!(f, " {policy:?}"))?;
            if matches!(it.type_, Type::Postgres | Type::Kafka) {
                write!(f, " entries {}", it.entries)?;
            }
            write!(f, "{}{}) ", if it.reads { " reads" } else { "" }, if it.enabled { "" } else { " skipped" })?;
        }
        let flags = [
            (self.suspend, "suspend"),
            (self.hibernate, "hibernate"),
            (self.invalid, "invalid"),
            (self.offboard, "offboard"),
        ];
        flags.iter().filter(|(set, _)| *set).try_for_each(|(_, name)| write!(f, "{name} "))
    }
}

/// The version of its component that an object has been given.
pub fn version_of(object: &Object) -> u8 {
    let places = [
        "/spec/version",
        "/data/version",
        "/spec/template/spec/containers/0/image",
        "/spec/postgresql/parameters/setting",
        "/spec/resources/requests/cpu",
    ];
    places.iter().find_map(|place| object.text(place).trim_start_matches("image:").parse().ok()).unwrap_or(0)
}

/// The component that an object belongs to, whoever made it.
pub fn component_of(key: &ObjectKey) -> Id {
    key.name.split("acme-c").nth(1).and_then(|rest| rest[..1].parse().ok()).unwrap()
}
