//! Strimzi: the `kafka` component.

mod component;
mod deletion;
mod diagnose;
mod guard;
pub(crate) mod objects;
mod pods;
mod readiness;

use std::collections::BTreeMap;

use jiff::Timestamp;
use platform_api::names::POOLS_HASH;
use serde_json::Value;

pub use self::objects::*;
use super::kubernetes;
use super::operator::{Disruption, Edit, Finalizer, Installation, Operator, Profile, Servers, Suspicion, managed};
use crate::kube::{Found, Kind, Object, ObjectKey, View, digest, text};
use crate::model::{
    Allows, ApiGroup, Cleanup, Desired, KindHandler, Objection, PodEditor, Proof, Stamp, Step, Traits, Verdict,
};
use crate::operators::Beneath;

pub(super) struct Strimzi;

static PROFILE: Profile = Profile {
    components: &[component::TYPE],
    kinds: &[KAFKA, KAFKA_NODE_POOL, KAFKA_TOPIC, KAFKA_USER],
    installations: &[Installation {
        name: "Strimzi",
        kind: KAFKA,
        selector: "app=strimzi",
        scope_variable: Some("STRIMZI_NAMESPACE"),
        oldest: Some((0, 47)),
        install: "see https://strimzi.io",
        needed_by: |component| managed(component, "kafka").is_some(),
    }],
    servers: Some(Servers { kind: KAFKA, label: CLUSTER_LABEL, parts: &[STRIMZI_POD_SET] }),
    finalizers: &[Finalizer {
        name: "strimzi.io/topic-operator",
        fix: "Bring back its Kafka's entity operator; if the Kafka is gone, remove the finalizer",
    }],
    disruptions: &[
        Disruption { kinds: NODES, when: Edit::Touches(RESTARTS), effect: "Kafka's nodes restart one at a time" },
        Disruption {
            kinds: NODES,
            when: Edit::Touches(&["spec.kafka.config"]),
            effect: "Kafka's nodes restart unless the settings are dynamic",
        },
        Disruption {
            kinds: NODES,
            when: Edit::Lowers("spec.replicas"),
            effect: "Strimzi removes only brokers that hold no partitions",
        },
        Disruption {
            kinds: &[KAFKA_TOPIC],
            when: Edit::Touches(&["spec.partitions"]),
            effect: "keys map to other partitions, and the count can never be lowered",
        },
    ],
    ..Profile::EMPTY
};

const NODES: &[Kind] = &[KAFKA, KAFKA_NODE_POOL];
const RESTARTS: &[&str] = &[
    "spec.kafka.version",
    "spec.kafka.image",
    "spec.kafka.listeners",
    "spec.kafka.template.pod",
    "spec.resources",
    "spec.template",
];

impl KindHandler for Strimzi {
    fn groups(&self) -> &'static [ApiGroup] {
        &[ApiGroup { name: STRIMZI, installed_by: "Strimzi", allows: Allows::All }]
    }

    fn verdict(&self, object: &Object, view: &dyn View) -> Proof<Verdict> {
        match object.text("/kind") {
            "Kafka" => readiness::kafka(object, view),
            "KafkaNodePool" => readiness::pool(object, view),
            "KafkaTopic" | "KafkaUser" => readiness::entity(object),
            _ => kubernetes::by_conventions(object, view),
        }
    }

    fn traits(&self, kind: &Kind) -> Traits {
        Traits {
            name_limit: (*kind == KAFKA).then_some(NAME_LIMIT),
            names_a_service: *kind == KAFKA,
            guarded: [KAFKA, KAFKA_NODE_POOL, KAFKA_TOPIC].contains(kind),
            strict_readiness: true,
            needs_dependents: *kind == KAFKA_NODE_POOL,
            ..Traits::default()
        }
    }

    fn configure_pods(&self, kind: &Kind, editor: &mut PodEditor) -> Option<()> {
        let place: fn(&mut PodEditor) = match &*kind.name {
            "Kafka" => pods::kafka,
            "KafkaNodePool" => pods::pool,
            "KafkaConnect" | "KafkaMirrorMaker2" => |editor| pods::operand(editor, "/spec", &["connectContainer"]),
            "KafkaBridge" => |editor| pods::operand(editor, "/spec", &["bridgeContainer"]),
            _ => return Some(()),
        };
        editor.read_schema().map(|()| place(editor))
    }

    /// Editing a pool does not move its Kafka's generation. A hash of the pools does, and touches only a Service.
    fn stamp(&self, desired: &Desired, steps: &[Step]) -> Option<Stamp> {
        let kafka = Some(&desired.target.key).filter(|key| key.kind == KAFKA)?;
        let pools = steps.iter().filter_map(Step::desired).filter(|it| it.target.key.kind == KAFKA_NODE_POOL);
        let own = pools.filter(|pool| kafka_key(&pool.manifest) == *kafka);
        let by_name: BTreeMap<_, _> = own.map(|it| (&it.target.key.name, digest::of(&it.manifest["spec"]))).collect();
        let hash = digest::of(&by_name.iter().map(|(name, spec)| format!("{name}={spec}")).collect());
        let path = &["spec", "kafka", "template", "bootstrapService", "metadata", "annotations", POOLS_HASH];
        Some(Stamp { path, hash })
    }

    fn check_write(&self, desired: &Value, live: Option<&Object>, view: &dyn View) -> Result<(), Objection> {
        match (text(desired, "/kind"), live) {
            ("Kafka", None) => guard::new_kafka(desired, view),
            ("Kafka", Some(live)) => guard::version(desired, live),
            ("KafkaNodePool", None) => guard::new_pool(desired, view),
            ("KafkaNodePool", Some(live)) => {
                guard::quorum(desired, live).and_then(|()| guard::storage(desired, live, view))
            }
            ("KafkaTopic", Some(live)) => guard::topic(desired, live, view),
            _ => Ok(()),
        }
    }

    fn check_removal(&self, live: &Object, leaving: &[ObjectKey], view: &dyn View) -> Result<(), Objection> {
        // A pool whose Kafka is leaving too takes no partitions away from it.
        let kafka_stays = live.kind() == KAFKA_NODE_POOL && !leaving.contains(&kafka_key(&live.json));
        if kafka_stays { guard::pool_removal(live, view) } else { Ok(()) }
    }

    fn before_delete(&self, live: &Object, leaving: &dyn Fn(&Kind) -> Found, view: &dyn View) -> Vec<Cleanup> {
        match live.text("/kind") {
            "Kafka" => deletion::before_kafka(live, leaving(&KAFKA_NODE_POOL), view),
            "KafkaNodePool" => deletion::before_pool(live, view),
            _ => Vec::new(),
        }
    }

    fn after_delete(&self, key: &ObjectKey, view: &dyn View) -> Vec<Cleanup> {
        if key.kind == KAFKA_NODE_POOL { deletion::after_pool(key, view) } else { Vec::new() }
    }
}

impl Operator for Strimzi {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn beneath(&self, object: &Object, view: &dyn View, _: Timestamp) -> Option<Beneath> {
        diagnose::beneath(object, view)
    }

    fn why_untouched(&self, object: &Object, view: &dyn View) -> Option<Suspicion> {
        diagnose::untouched(object, view)
    }

    fn image_chooser(&self, kind: &Kind, _: usize) -> Option<&'static str> {
        (*kind == KAFKA).then_some("Strimzi")
    }
}
