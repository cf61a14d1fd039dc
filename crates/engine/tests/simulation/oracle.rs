//! The promises, as checks on every write and on the state at rest.
//!
//! The oracle knows the user's spec and the truth of the cluster. It shares no code with the planner, and reads the
//! Platform's status only where a promise is about what a user can see there.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use platform_api::{Phase, Platform, names};
use platform_engine::kinds;
use platform_engine::object::{Object, ObjectKey};
use platform_engine::plan::{Op, Write, key_of};
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::operators::is_in_effect;
use crate::spec::{BUDGET, Id, Policy, Spec, Type, component_of, version_of};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Check {
    /// A new spec reaches an object only when all that it depends on has taken effect. A suspended or invalid
    /// Platform writes nothing.
    Order,
    /// An object goes only after those that use it.
    RemovalOrder,
    /// Data is deleted only where the user wrote `Delete`, and lost data is replaced only with approval.
    Data,
    /// A completed run is not repeated, and a running one is not replaced.
    JobOnce,
    /// Nothing is left behind but data and what it depends on.
    Leak,
    /// Once the trouble stops, the spec takes effect and the requests cease.
    Convergence,
    /// What the controller does to save time changes no plan and puts off no write.
    ShortCut,
}

#[derive(Debug)]
pub struct Violation {
    pub check: Check,
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.check, self.detail)
    }
}

pub fn ensure(holds: bool, check: Check, detail: impl FnOnce() -> String) -> Result<(), Violation> {
    if holds { Ok(()) } else { Err(Violation { check, detail: detail() }) }
}

/// What is known of one component.
#[derive(Default)]
struct History {
    /// The components that its running spec relies on.
    uses: BTreeSet<Id>,
    /// The version and references of that spec.
    runs: Option<(u8, Vec<Id>)>,
    /// All that it has ever listed, skipped or not.
    ever_needed: BTreeSet<Id>,
    /// The policies that may be in force: an edit takes hold once status shows it.
    policies: Vec<Option<Policy>>,
    /// Those that a restore without status may bring back: all since the Platform was last seen Ready.
    recorded_policies: Vec<Option<Policy>>,
    /// The versions of its Job that have ever completed.
    completed: BTreeSet<u8>,
    /// The runs that must not be repeated, the latest last.
    runs_done: Vec<Value>,
}

pub struct Oracle {
    types: Vec<Type>,
    histories: Vec<History>,
    /// What the controller last wrote to each object.
    written: BTreeMap<ObjectKey, Value>,
    /// The version that has taken effect since then. A later fault does not take it back: no cache could know at once.
    proven: BTreeMap<ObjectKey, u8>,
    /// Data that someone else deleted after status had listed it.
    pub lost: BTreeSet<ObjectKey>,
}

/// What makes a manifest a new spec: not its metadata, its replica count or the digest of its secrets.
fn substance(manifest: &Object) -> Value {
    match &*manifest.kind().name {
        "Deployment" | "Job" => manifest.at("/spec/template/spec").clone(),
        _ => json!([manifest.at("/spec"), manifest.at("/data/version")]),
    }
}

impl Oracle {
    pub fn new(types: &[Type]) -> Self {
        let histories = types.iter().map(|_| History::default()).collect();
        Self {
            types: types.to_vec(),
            histories,
            written: BTreeMap::new(),
            proven: BTreeMap::new(),
            lost: BTreeSet::new(),
        }
    }

    fn of(&self, id: Id) -> (&History, Type) {
        (&self.histories[usize::from(id)], self.types[usize::from(id)])
    }

    /// Notes what has taken effect.
    pub fn watch(&mut self, cluster: &Cluster) {
        for object in cluster.children().filter(|object| is_in_effect(cluster, object)) {
            let key = object.key();
            if key.kind == kinds::JOB && !self.proven.contains_key(&key) {
                let history = &mut self.histories[usize::from(component_of(&key))];
                history.completed.insert(version_of(object));
                history.runs_done.push(substance(object));
            }
            self.proven.insert(key, version_of(object));
        }
    }

    /// The planner has been given a spec.
    pub fn planning(&mut self, spec: &Spec, cluster: &Cluster) {
        for (id, history) in (0..).zip(&mut self.histories).filter(|_| !spec.invalid) {
            history.ever_needed.extend(spec.components.get(&id).into_iter().flat_map(|it| &it.needs));
            let Some(component) = spec.active(id) else {
                self.lost.retain(|key| component_of(key) != id);
                continue;
            };
            if component.type_ == Type::Widget && component.policy == Some(Policy::Delete) {
                // That is how a user says that a `resource` holds no data.
                self.lost.retain(|key| component_of(key) != id);
            }
            for policies in [&mut history.policies, &mut history.recorded_policies] {
                policies.extend((!policies.contains(&component.policy)).then_some(component.policy));
            }
            // Dropping an edge and nothing else says that the running spec never needed it.
            if history.runs == Some((component.version, spec.references(id).into_keys().collect())) {
                history.uses = &history.uses & &spec.needs(id);
            }
        }
        self.watch(cluster);
    }

    /// A status has been stored.
    pub fn stored(&mut self, spec: &Spec, platform: &Platform) {
        let Some(status) = platform.status.as_ref().filter(|it| !spec.invalid && !it.steps.is_empty()) else { return };
        for (id, history) in (0..).zip(&mut self.histories).filter(|_| platform.metadata.deletion_timestamp.is_none()) {
            let Some(component) = spec.active(id) else { continue };
            history.policies = vec![component.policy];
            // Entries that left a list are never written again, so their records keep the policy that they had.
            let has_list = matches!(component.type_, Type::Postgres | Type::Kafka);
            if status.is("Ready") && !spec.suspend && !spec.hibernate && !has_list {
                history.recorded_policies = vec![component.policy];
            }
        }
    }

    /// The Platform has been restored without its status.
    pub fn restored(&mut self) {
        self.histories.iter_mut().for_each(|history| history.policies.clone_from(&history.recorded_policies));
        self.lost.clear();
    }

    /// A write is about to land.
    pub fn writing(
        &mut self,
        write: &Write,
        spec: &Spec,
        platform: &Platform,
        cluster: &Cluster,
    ) -> Result<(), Violation> {
        let (key, deleting) = (&write.target.key, platform.metadata.deletion_timestamp.is_some());
        ensure(!spec.suspend && (!spec.invalid || deleting), Check::Order, || {
            format!("{key} was written while all is held")
        })?;
        match &write.op {
            Op::Create(manifest) => {
                self.creating(&manifest.clone().into(), platform)?;
                self.applying(&manifest.clone().into(), spec)
            }
            Op::Update { manifest, .. } => self.applying(&manifest.clone().into(), spec),
            Op::Patch { .. } => Ok(()),
            Op::Delete { .. } => self.deleting(&cluster.live(key).unwrap(), spec, deleting, cluster),
        }
    }

    fn creating(&mut self, manifest: &Object, platform: &Platform) -> Result<(), Violation> {
        let key = manifest.key();
        let approvals = platform.metadata.annotations.as_ref().and_then(|it| it.get(names::APPROVE));
        let approved = approvals.is_some_and(|tokens| tokens.contains(&format!("c{}@", component_of(&key))));
        ensure(!self.lost.remove(&key) || approved, Check::Data, || format!("{key} was made anew, empty and unasked"))?;
        let (history, type_) = self.of(component_of(&key));
        let (run, done) = (substance(manifest), &history.runs_done);
        let repeated = match type_ {
            Type::JobOnChange => done.last() == Some(&run),
            Type::JobByKey => done.iter().any(|it| it["containers"][0]["image"] == run["containers"][0]["image"]),
            _ => !done.is_empty(),
        };
        ensure(!repeated, Check::JobOnce, || format!("{key} ran again at version {}", version_of(manifest)))?;
        if type_.is_job() {
            self.written.remove(&key);
        }
        Ok(())
    }

    fn applying(&mut self, manifest: &Object, spec: &Spec) -> Result<(), Violation> {
        let (key, id) = (manifest.key(), component_of(&manifest.key()));
        if self.written.insert(key.clone(), substance(manifest)) == Some(substance(manifest)) {
            return Ok(());
        }
        let is_entry = |key: &ObjectKey| [kinds::KAFKA_TOPIC, kinds::DATABASE].contains(&key.kind);
        let own = spec.objects(id).into_iter().filter(|(other, _)| is_entry(&key) && !is_entry(other));
        for (needed, version) in spec.upstream(id).into_iter().flat_map(|other| spec.objects(other)).chain(own) {
            ensure(self.has_run(&needed, version), Check::Order, || {
                format!("{key} got a new spec before {needed} ran version {version}")
            })?;
        }
        self.proven.remove(&key);
        let history = &mut self.histories[usize::from(id)];
        history.uses = spec.needs(id);
        history.runs = spec.active(id).map(|it| (it.version, spec.references(id).into_keys().collect()));
        Ok(())
    }

    fn has_run(&self, key: &ObjectKey, version: u8) -> bool {
        match self.of(component_of(key)) {
            (history, Type::JobOnce) => !history.completed.is_empty(),
            (history, type_) if type_.is_job() => history.completed.contains(&version),
            _ => self.proven.get(key) == Some(&version),
        }
    }

    fn deleting(&mut self, live: &Object, spec: &Spec, teardown: bool, cluster: &Cluster) -> Result<(), Violation> {
        let (key, id) = (live.key(), component_of(&live.key()));
        let (history, type_) = self.of(id);
        let surplus = key.kind == BUDGET && spec.objects(id).len() < 2;
        let stays = spec.active(id).is_some() && !teardown && !surplus;
        let is_running = |job: &Object| !job.is("Complete") && !job.is("Failed");
        if stays && type_.is_job() {
            return ensure(!is_running(live), Check::JobOnce, || format!("{key} was replaced while it ran"));
        }
        let asked = |policy: &Option<Policy>| policy.map_or(teardown && spec.offboard, |it| it == Policy::Delete);
        ensure(!stays && (!type_.holds_data() || history.policies.iter().any(asked)), Check::Data, || {
            format!("{key} was deleted unasked; its policy is {:?}", history.policies)
        })?;

        for other in cluster.children().filter(|it| it.kind() != kinds::JOB || is_running(it)) {
            let user = component_of(&other.key());
            let uses = match (&*key.kind.name, &*other.kind().name) {
                // Nothing runs on a finished Job.
                ("Job" | "PodDisruptionBudget", _) => false,
                ("KafkaTopic" | "Database", _) => false,
                _ if user != id => self.of(user).0.uses.contains(&id) && !other.name().contains("-e"),
                ("Kafka", "KafkaTopic") | ("KafkaNodePool", "Kafka") => true,
                ("Cluster", "Database") => !other.is_terminating(),
                _ => false,
            };
            ensure(!uses, Check::RemovalOrder, || format!("{key} was deleted while {} used it", other.key()))?;
        }
        self.written.remove(&key);
        self.proven.remove(&key);
        Ok(())
    }

    /// The Platform is Ready and idle.
    pub fn at_rest(&self, spec: &Spec, platform: &Platform, cluster: &Cluster) -> Result<(), Violation> {
        let wanted: BTreeMap<_, _> = spec.components.keys().flat_map(|id| spec.objects(*id)).collect();
        for (key, version) in &wanted {
            let id = component_of(key);
            let is_right = |live: &Object| {
                let inputs = live.at("/spec/inputs").as_object().into_iter().flatten().map(|(_, token)| token.clone());
                let tokens =
                    spec.references(id).into_keys().map(|it| json!(format!("t{}", spec.components[&it].version)));
                version_of(live) == *version
                    && is_in_effect(cluster, live)
                    && live.label("team") == Some("a")
                    && (key.kind.name != "Widget" || inputs.eq(tokens))
                    && (key.kind != kinds::DEPLOYMENT
                        || live.int("/spec/replicas") == Some(spec.components[&id].replicas.into()))
            };
            let holds = if key.kind == kinds::JOB {
                self.has_run(key, *version)
            } else {
                cluster.live(key).is_some_and(|it| is_right(&it))
            };
            ensure(holds, Check::Convergence, || {
                format!("Ready, but {key} does not run version {version} as written")
            })?;
        }
        let steps =
            platform.status.iter().flat_map(|status| &status.steps).filter(|step| step.phase == Phase::Retained);
        let retained: BTreeSet<_> = steps.filter_map(|step| Some(key_of(step.object.as_ref()?, platform))).collect();
        for key in cluster.children().map(|it| it.key()).filter(|key| !wanted.contains_key(key)) {
            ensure(retained.contains(&key), Check::Leak, || format!("{key} is in neither the spec nor the status"))?;
            let in_a_list = spec.active(component_of(&key)).is_some();
            ensure(in_a_list || self.may_stay(&key, false, cluster), Check::Leak, || {
                format!("{key} is retained for no reason")
            })?;
        }
        Ok(())
    }

    /// The Platform is gone.
    pub fn released(&self, spec: &Spec, cluster: &Cluster) -> Result<(), Violation> {
        cluster.truth.objects().try_for_each(|object| {
            let key = object.key();
            let is_orphan = !cluster.children().any(|child| component_of(&child.key()) == component_of(&key));
            let may_stay = !is_orphan && !object.is_terminating() && self.may_stay(&key, spec.offboard, cluster);
            ensure(may_stay, Check::Leak, || format!("{key} outlived the Platform"))
        })
    }

    fn has_rested_on(&self, user: Id, id: Id) -> bool {
        self.of(user).0.ever_needed.iter().any(|needed| *needed == id || self.has_rested_on(*needed, id))
    }

    /// Whether an object is data that was not to be deleted, or such data has relied on it.
    fn may_stay(&self, key: &ObjectKey, offboard: bool, cluster: &Cluster) -> bool {
        let id = component_of(key);
        let (history, type_) = self.of(id);
        let kept = |policy: &Option<Policy>| policy.map_or(!offboard, |it| it == Policy::Retain);
        let keeps_it =
            |other: &ObjectKey| self.has_rested_on(component_of(other), id) && self.may_stay(other, offboard, cluster);
        !type_.is_job()
            && (type_.holds_data() && history.policies.iter().chain(&history.recorded_policies).any(kept)
                || cluster.children().any(|other| keeps_it(&other.key())))
    }
}
