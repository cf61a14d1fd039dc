//! What the simulated user wants, and which objects that calls for. It is worked out here without the engine.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use platform_api::Adopt;
use platform_engine::kinds;
use platform_engine::object::{Kind, ObjectKey};
use serde_json::Value;

use crate::names::{BUDGET, ITEM_NAMESPACE, Id, Instance, Item, NAMESPACE, OTHER_NAMESPACE, WIDGET};

/// The version of a component that never comes up.
pub const BAD: u8 = 3;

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
    /// A Job written as a `resource`. Unlike a `job`, it can be in another namespace.
    ResourceJob,
    /// A job that runs before the Platform is deleted.
    Hook,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Policy {
    Retain,
    Delete,
}

/// The namespace of a `resource`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Placement {
    Home,
    OtherNamespace,
    /// Each item of the `forEach` has a namespace of its own, and all the objects have one name.
    NamespacePerItem,
}

/// How `when` and `forEach` are written. Their values are the same in each way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wording {
    Literal,
    Parameters,
    /// They read the status of a Widget that the component needs, and so have no value while that is missing.
    LiveStatus,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Component {
    pub type_: Type,
    /// There are few versions, so that a spec often comes back to an earlier one.
    pub version: u8,
    pub needs: BTreeSet<Id>,
    /// Whether it also uses the outputs of what it needs.
    pub reads: bool,
    /// The value of `when`.
    pub enabled: bool,
    pub policy: Option<Policy>,
    /// The length of its list of databases, topics or further secret keys.
    pub entries: u8,
    /// One is the default, and is left out of the Platform.
    pub replicas: u8,
    /// The value of `forEach`.
    pub items: Option<Vec<Item>>,
    /// The item for which `when` is false.
    pub skipped_item: Option<Item>,
    pub wording: Wording,
    pub placement: Placement,
    pub adopt: Option<Adopt>,
    /// For a database: it has `backup`. For a job: it lists each such database that it needs in `backupFirst`.
    pub backups: bool,
    /// The number in a database's `restore.id`.
    pub restore: Option<u8>,
    /// Whether an override names a database's archive, which otherwise has the Cluster's name.
    pub names_archive: bool,
    /// Someone else provides it. A `resource` is written as the `existing` of its own object, a database as `external`.
    pub provided: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Spec {
    pub components: BTreeMap<Id, Component>,
    /// The components as the Blueprint has them, if there is one. Patches turn them into [`Self::components`].
    pub blueprint: Option<BTreeMap<Id, Value>>,
    /// Whether it names a ServiceAccount, without which it may not reach other namespaces.
    pub has_account: bool,
    pub suspend: bool,
    pub hibernate: bool,
    /// It names a dependency that does not exist.
    pub invalid: bool,
    /// Deleting the Platform deletes its data.
    pub offboard: bool,
}

/// An object that the spec calls for.
pub struct Wanted {
    pub key: ObjectKey,
    pub version: u8,
}

/// An output of a dependency that a component reads.
pub struct Reference {
    pub expression: String,
    /// What the reader must end up with: a Widget's token, or the name of a Secret.
    pub value: String,
}

impl Type {
    pub fn is_job(self) -> bool {
        matches!(self, Self::JobOnChange | Self::JobOnce | Self::JobByKey | Self::ResourceJob | Self::Hook)
    }

    pub fn is_resource(self) -> bool {
        matches!(self, Self::Widget | Self::Config | Self::ResourceJob)
    }

    pub fn holds_data(self) -> bool {
        matches!(self, Self::Widget | Self::Secret | Self::Postgres | Self::Kafka)
    }

    pub fn can_be_provided(self) -> bool {
        matches!(self, Self::Widget | Self::Config | Self::Postgres)
    }

    /// Whether the simulation can make its main object by hand.
    pub fn is_adoptable(self) -> bool {
        !self.is_job() && self != Self::Kafka
    }
}

impl Component {
    /// A component with no dependency and no option.
    pub fn plain(type_: Type) -> Self {
        Self {
            type_,
            version: 0,
            needs: BTreeSet::new(),
            reads: false,
            enabled: true,
            policy: None,
            entries: 0,
            replicas: 1,
            items: None,
            skipped_item: None,
            wording: Wording::Literal,
            placement: Placement::Home,
            adopt: None,
            backups: false,
            restore: None,
            names_archive: false,
            provided: false,
        }
    }

    /// Whether losing its object loses data. `Delete` is how a user says that a `resource` holds none.
    pub fn has_data(&self) -> bool {
        self.type_.holds_data()
            && !self.provided
            && !(self.type_ == Type::Widget && self.policy == Some(Policy::Delete))
    }

    /// Whether `when` is false for an item, or for a component with no `forEach`.
    pub fn skips(&self, item: Option<Item>) -> bool {
        !self.enabled || item.is_some() && item == self.skipped_item
    }

    pub fn secret_keys(&self) -> impl Iterator<Item = String> + use<> {
        ["key".into()].into_iter().chain((0..self.entries).map(|entry| format!("e{entry}")))
    }

    fn restore_suffix(&self) -> String {
        self.restore.map(|number| format!("-r{number}")).unwrap_or_default()
    }
}

impl Spec {
    /// A component's instances that are not skipped, in the order of their names.
    pub fn instances(&self, id: Id) -> BTreeSet<Instance> {
        let Some(it) = self.components.get(&id) else { return BTreeSet::new() };
        let items = it.items.as_ref().map_or(vec![None], |items| items.iter().copied().map(Some).collect());
        let instance = |item| {
            let namespace = match (it.placement, item) {
                (Placement::OtherNamespace, _) => OTHER_NAMESPACE.into(),
                (Placement::NamespacePerItem, Some(item)) => format!("{ITEM_NAMESPACE}{item}"),
                _ => NAMESPACE.into(),
            };
            Instance { id, item, namespace }
        };
        items.into_iter().filter(|item| !it.skips(*item)).map(instance).collect()
    }

    pub fn all_instances(&self) -> BTreeSet<Instance> {
        self.components.keys().flat_map(|id| self.instances(*id)).collect()
    }

    /// A component that has at least one instance.
    pub fn active(&self, id: Id) -> Option<&Component> {
        self.components.get(&id).filter(|_| !self.instances(id).is_empty())
    }

    /// The `BeforeDelete` job, unless it is skipped.
    pub fn hook(&self) -> Option<Id> {
        self.components.keys().copied().find(|id| self.active(*id).is_some_and(|it| it.type_ == Type::Hook))
    }

    /// The component of an instance that the spec has.
    pub fn wanting(&self, instance: &Instance) -> Option<&Component> {
        self.components.get(&instance.id).filter(|_| self.instances(instance.id).contains(instance))
    }

    pub fn wants(&self, key: &ObjectKey) -> bool {
        let instance = Instance::of(key);
        self.wanting(&instance).is_some() && self.objects(&instance).iter().any(|it| it.key == *key)
    }

    /// What a component needs directly. A skipped dependency is none.
    pub fn needs(&self, id: Id) -> BTreeSet<Id> {
        self.active(id).into_iter().flat_map(|it| &it.needs).copied().filter(|it| self.active(*it).is_some()).collect()
    }

    /// What a component needs, directly or not.
    pub fn upstream(&self, id: Id) -> BTreeSet<Id> {
        let mut found = self.needs(id);
        for other in (0..id).rev() {
            if found.contains(&other) {
                found.extend(self.needs(other));
            }
        }
        found
    }

    /// The objects that a living Platform writes for an instance that the spec has.
    pub fn objects(&self, instance: &Instance) -> Vec<Wanted> {
        let it = &self.components[&instance.id];
        if it.provided || it.type_ == Type::Hook { Vec::new() } else { self.possible_objects(instance) }
    }

    /// The main one comes first.
    fn possible_objects(&self, instance: &Instance) -> Vec<Wanted> {
        let it = &self.components[&instance.id];
        let restore = it.restore_suffix();
        let object =
            |kind, suffix: &str, version| Wanted { key: instance.key(kind, &format!("{restore}{suffix}")), version };
        let main = |kind| vec![object(kind, "", it.version)];
        let entries = |kind: Kind| (0..it.entries).map(move |entry| object(kind.clone(), &format!("-e{entry}"), 0));
        match it.type_ {
            Type::Widget => main(WIDGET),
            Type::Config => main(kinds::CONFIG_MAP),
            Type::App => {
                main(kinds::DEPLOYMENT).into_iter().chain((it.replicas > 1).then(|| object(BUDGET, "", 0))).collect()
            }
            Type::Secret => vec![object(kinds::SECRET, "", 0)],
            Type::Postgres => {
                let schedule = it.backups.then(|| object(kinds::SCHEDULED_BACKUP, "-backup", 0));
                main(kinds::CLUSTER).into_iter().chain(entries(kinds::DATABASE)).chain(schedule).collect()
            }
            Type::Kafka => {
                let pool = |name, version| object(kinds::KAFKA_NODE_POOL, name, version);
                let own = [object(kinds::KAFKA, "", 0), pool("-controllers", 0), pool("-brokers", it.version)];
                own.into_iter().chain(entries(kinds::KAFKA_TOPIC)).collect()
            }
            Type::JobOnChange | Type::JobOnce | Type::JobByKey | Type::ResourceJob | Type::Hook => main(kinds::JOB),
        }
    }

    pub fn main_object(&self, instance: &Instance) -> ObjectKey {
        self.possible_objects(instance).swap_remove(0).key
    }

    pub fn all_objects(&self) -> Vec<Wanted> {
        self.all_instances().iter().flat_map(|instance| self.objects(instance)).collect()
    }

    /// The outputs that stand in a component's manifest, by dependency. Of a `forEach` it reads the first instance.
    pub fn references(&self, id: Id) -> BTreeMap<Id, Reference> {
        let reader = self.active(id).filter(|it| it.reads).map(|it| it.type_);
        let has_pods = reader.is_some_and(|it| it == Type::App || it.is_job() && !it.is_resource());
        let reference = |other: Id| {
            let (source, instance) = (&self.components[&other], self.instances(other).pop_first()?);
            let (output, value) = match source.type_ {
                _ if source.provided => return None,
                Type::Widget if has_pods || reader == Some(Type::Widget) => {
                    ("status.token", format!("t{}", source.version))
                }
                Type::Postgres if has_pods => ("uri", format!("{}-app", self.main_object(&instance).name)),
                Type::Secret if has_pods => ("key", self.main_object(&instance).name),
                _ => return None,
            };
            Some((other, Reference { expression: format!("${{{}.{output}}}", instance.variable()), value }))
        };
        self.needs(id).into_iter().filter_map(reference).collect()
    }

    /// The Widget whose status a component's `when` and `forEach` read.
    pub fn decider(&self, id: Id) -> Option<Instance> {
        let component = self.components.get(&id).filter(|it| it.wording == Wording::LiveStatus)?;
        let is_own_widget = |it: &Component| it.type_ == Type::Widget && !it.provided;
        let mut widgets = component.needs.iter().filter(|other| is_own_widget(&self.components[other]));
        widgets.find_map(|other| self.instances(*other).pop_first())
    }

    /// The databases that a job lists in `backupFirst`, skipped or not. One with a `forEach` cannot be listed.
    pub fn backup_first(&self, id: Id) -> Vec<Id> {
        let job = self.components.get(&id).filter(|it| it.backups && it.type_.is_job() && !it.type_.is_resource());
        let can_be_listed =
            |it: &Component| it.type_ == Type::Postgres && it.backups && it.items.is_none() && !it.provided;
        job.into_iter().flat_map(|it| &it.needs).copied().filter(|it| can_be_listed(&self.components[it])).collect()
    }

    /// The Clusters that must be backed up before a job runs.
    pub fn clusters_to_back_up(&self, id: Id) -> Vec<ObjectKey> {
        self.backup_first(id).into_iter().flat_map(|it| self.instances(it)).map(|it| self.main_object(&it)).collect()
    }
}

/// One line for the story of a run.
impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (id, it) in &self.components {
            let options = [
                it.policy.map(|policy| format!("{policy:?}")),
                matches!(it.type_, Type::Postgres | Type::Kafka | Type::Secret)
                    .then(|| format!("entries {}", it.entries)),
                it.reads.then(|| "reads".into()),
                (!it.enabled).then(|| "skipped".into()),
                it.items.as_ref().map(|items| format!("forEach [{}]", String::from_iter(items))),
                it.skipped_item.map(|item| format!("skips {item}")),
                (it.placement != Placement::Home).then(|| format!("{:?}", it.placement)),
                self.decider(*id).map(|widget| format!("decided by c{}", widget.id)),
                it.adopt.map(|adopt| format!("adopt {adopt:?}")),
                it.backups.then(|| "backups".into()),
                it.restore.map(|number| format!("restore r{number}")),
                it.provided.then(|| "provided".into()),
                it.names_archive.then(|| "names its archive".into()),
            ];
            write!(f, "c{id}={:?}(v{} needs {:?}", it.type_, it.version, it.needs)?;
            options.iter().flatten().try_for_each(|option| write!(f, " {option}"))?;
            write!(f, ") ")?;
        }
        let flags = [
            self.blueprint.is_some().then_some("blueprint"),
            self.suspend.then_some("suspend"),
            self.hibernate.then_some("hibernate"),
            self.invalid.then_some("invalid"),
            self.offboard.then_some("offboard"),
        ];
        flags.iter().flatten().try_for_each(|name| write!(f, "{name} "))
    }
}
