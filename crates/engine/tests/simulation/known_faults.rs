//! Faults of the product that are not fixed yet, and the narrow exclusions that keep random runs away from them.
//!
//! Each has an ignored test in [`crate::fault_stories`]. `SIMULATION_FAULTS=<name>,<name>` or `SIMULATION_FAULTS=all`
//! lifts exclusions. Whoever fixes a fault deletes its variant here and the `#[ignore]` there.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use platform_api::{Phase, Platform};
use platform_engine::kinds;
use platform_engine::object::{Kind, ObjectKey};
use platform_engine::plan::key_of;

use crate::cluster::Cluster;
use crate::names::{Instance, WIDGET, restore_of};
use crate::run::Run;
use crate::spec::{Policy, Spec};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KnownFault {
    /// `Retain` does not reach an object while its component is off, does not list it, or does not render.
    RetainIsIgnored,
    /// A Job counts as done if one of the same name has completed in another namespace.
    NamesakeJobIsSkipped,
    /// A new object counts as lost data if one of the same name is in use in another namespace.
    NamesakeDataLooksLost,
    /// A restore reads the archive of the old Cluster's name, even if an override gave that archive another.
    RestoreIgnoresServerName,
    /// After the Platform has lost its status, a second restore reads the archive of an older Cluster.
    RestoreSourceIsLostWithStatus,
    /// After a crash or a lost answer, a restore reads the archive of a Cluster that was never in use.
    RestoreReadsFailedRestore,
    /// `kubectl replace` drops the ledger, and completed jobs run again.
    ReplaceRerunsJobs,
    /// A failed Job that is deleted runs again with no retry.
    FailedJobTtl,
    /// Adoption scales a Deployment to the default of one replica.
    AdoptionWritesDefaults,
    /// The turn ends after adopting an object whose status decides a `when`, although that lets pruning go on.
    AdoptionDelaysPruning,
}

use KnownFault::*;

const ALL: &[KnownFault] = &[
    RetainIsIgnored,
    NamesakeJobIsSkipped,
    NamesakeDataLooksLost,
    RestoreIgnoresServerName,
    RestoreSourceIsLostWithStatus,
    RestoreReadsFailedRestore,
    ReplaceRerunsJobs,
    FailedJobTtl,
    AdoptionWritesDefaults,
    AdoptionDelaysPruning,
];

static LIFTED: LazyLock<Vec<KnownFault>> = LazyLock::new(|| {
    let named = |name: &str| {
        let fault = ALL.iter().find(|fault| fault.name() == name);
        *fault.unwrap_or_else(|| panic!("SIMULATION_FAULTS has `{name}`, which is none of {ALL:?}"))
    };
    match std::env::var("SIMULATION_FAULTS").unwrap_or_default().as_str() {
        "all" => ALL.to_vec(),
        names => names.split(',').filter(|name| !name.is_empty()).map(named).collect(),
    }
});

/// The fault whose exclusion keeps a run from moving to a spec.
pub fn excluding(spec: &Spec, run: &Run) -> Option<KnownFault> {
    ALL.iter().copied().find(|fault| fault.is_excluded() && fault.is_provoked_by(spec, run))
}

/// Whether an exclusion keeps the Platform from losing its status at this moment.
pub fn excludes_loss_of_status(run: &Run) -> bool {
    let restored: BTreeSet<_> = restored_clusters(&run.cluster).map(|key| Instance::of(&key)).collect();
    RestoreSourceIsLostWithStatus.is_excluded() && pending_restores(&run.spec, run).any(|it| restored.contains(&it))
}

/// Whether an exclusion keeps an object from being made by hand.
pub fn excludes_making_by_hand(key: &ObjectKey, spec: &Spec) -> bool {
    AdoptionDelaysPruning.is_excluded() && deciders(spec).any(|decider| decider == *key)
}

/// The Widgets whose status some `when` reads.
fn deciders(spec: &Spec) -> impl Iterator<Item = ObjectKey> {
    spec.components.keys().filter_map(|id| spec.decider(*id)).map(|widget| spec.main_object(&widget))
}

/// What has happened to restored databases, as far as the exclusions need to know.
#[derive(Default)]
pub struct Exposure {
    /// The databases that status has not shown as Ready since it was lost.
    lost_status: BTreeSet<Instance>,
    /// The Clusters whose creation the controller may have forgotten, through a crash or a lost answer.
    lost_answer: BTreeSet<ObjectKey>,
}

impl Exposure {
    pub fn answer_lost(&mut self, cluster: &Cluster) {
        self.lost_answer.extend(clusters(cluster));
    }

    pub fn status_lost(&mut self, cluster: &Cluster) {
        self.lost_status.extend(restored_clusters(cluster).map(|key| Instance::of(&key)));
    }

    pub fn status_stored(&mut self, platform: &Platform) {
        let ready = platform.status.iter().flat_map(|it| &it.steps).filter(|step| step.phase == Phase::Ready);
        for object in ready.filter_map(|step| step.object.as_ref()).filter(|it| it.kind == "Cluster") {
            self.lost_status.remove(&Instance::of(&key_of(object, platform)));
        }
    }
}

fn clusters(cluster: &Cluster) -> impl Iterator<Item = ObjectKey> {
    cluster.children().map(|it| it.key()).filter(|key| key.kind == kinds::CLUSTER)
}

fn restored_clusters(cluster: &Cluster) -> impl Iterator<Item = ObjectKey> {
    clusters(cluster).filter(|key| restore_of(key).is_some())
}

/// The databases for which a spec asks for a restore whose Cluster does not exist yet.
fn pending_restores(spec: &Spec, run: &Run) -> impl Iterator<Item = Instance> {
    spec.all_instances().into_iter().filter(|instance| {
        spec.components[&instance.id].restore.is_some() && run.cluster.live(&spec.main_object(instance)).is_none()
    })
}

impl KnownFault {
    pub fn name(self) -> String {
        format!("{self:?}")
    }

    pub fn is_excluded(self) -> bool {
        !LIFTED.contains(&self)
    }

    fn is_provoked_by(self, spec: &Spec, run: &Run) -> bool {
        match self {
            RetainIsIgnored => run.cluster.children().any(|child| {
                let instance = Instance::of(&child.key());
                spec.components.get(&instance.id).is_some_and(|it| it.policy == Some(Policy::Retain))
                    && (spec.invalid || spec.wanting(&instance).is_none() || spec.decider(instance.id).is_some())
                    && run.oracle.may_be_deleted(&instance, spec)
            }),
            NamesakeJobIsSkipped => namesakes(&kinds::JOB, spec, run).next().is_some(),
            NamesakeDataLooksLost => {
                namesakes(&WIDGET, spec, run).any(|key| spec.components[&Instance::of(&key).id].has_data())
            }
            RestoreIgnoresServerName => spec.components.iter().any(|(id, it)| {
                it.restore.is_some() && (it.names_archive || run.oracle.restores.has_named_archive(*id))
            }),
            RestoreSourceIsLostWithStatus => {
                pending_restores(spec, run).any(|database| run.exposure.lost_status.contains(&database))
            }
            RestoreReadsFailedRestore => pending_restores(spec, run).any(|database| {
                let mut earlier = run.exposure.lost_answer.iter().filter(|key| Instance::of(key) == database);
                earlier.any(|key| run.cluster.live(key).is_some() && !run.oracle.restores.has_served(key))
            }),
            AdoptionDelaysPruning => deciders(spec).any(|key| run.oracle.adoptions.is_foreign(&key)),
            // No edit provokes these. They are excluded where the simulation would act.
            ReplaceRerunsJobs | FailedJobTtl | AdoptionWritesDefaults => false,
        }
    }
}

/// The objects of a kind that a spec wants, and whose name is or has been used in another namespace too.
fn namesakes(kind: &Kind, spec: &Spec, run: &Run) -> impl Iterator<Item = ObjectKey> {
    let wanted: Vec<_> = spec.all_objects().into_iter().map(|it| it.key).filter(|key| key.kind == *kind).collect();
    wanted.clone().into_iter().filter(move |key| {
        let mut others = wanted.iter().chain(run.oracle.ever_existed());
        others.any(|other| other.kind == key.kind && other.name == key.name && other.namespace != key.namespace)
    })
}
