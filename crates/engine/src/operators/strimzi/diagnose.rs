//! Where to look when one of Strimzi's objects is not Ready.

use super::objects::{POOL_LABEL, STRIMZI_POD_SET, kafka_key, of_kafka};
use crate::kube::{Found, Object, ObjectKey, Seen, View, kinds};
use crate::operators::Beneath;
use crate::operators::operator::Suspicion;

pub fn beneath(object: &Object, view: &dyn View) -> Option<Beneath> {
    Some(match object.text("/kind") {
        "Kafka" => {
            let [sets, deployments, pods, claims] = made_for(&object.key(), view, |_| true);
            Beneath { workloads: [sets?, deployments?].concat(), pods: pods?, claims: claims? }
        }
        "KafkaNodePool" => {
            let in_pool = |it: &Object| it.label(POOL_LABEL) == Some(object.name());
            let [sets, _, pods, claims] = made_for(&kafka_key(&object.json), view, in_pool);
            Beneath { workloads: sets?, pods: pods?, claims: claims? }
        }
        "KafkaTopic" | "KafkaUser" => {
            let mut pods = of_kafka(view, kinds::POD, &kafka_key(&object.json))?;
            pods.retain(|pod| pod.label("strimzi.io/component-type") == Some("entity-operator"));
            Beneath { pods, ..Beneath::default() }
        }
        _ => Beneath::default(),
    })
}

/// A Kafka's pod sets, Deployments, pods and claims. Kafka Connect and others use the same label for their own.
fn made_for(kafka: &ObjectKey, view: &dyn View, test: impl Fn(&Object) -> bool) -> [Found; 4] {
    [STRIMZI_POD_SET, kinds::DEPLOYMENT, kinds::POD, kinds::PERSISTENT_VOLUME_CLAIM].map(|kind| {
        let mut found = of_kafka(view, kind, kafka)?;
        found.retain(|it| it.label("strimzi.io/kind").is_none_or(|kind| kind == "Kafka") && test(it));
        Some(found)
    })
}

pub fn untouched(object: &Object, view: &dyn View) -> Option<Suspicion> {
    let (kind, namespace) = (object.text("/kind"), object.namespace());
    let not_watching = Suspicion::new(
        format!("Strimzi is not running, or does not watch namespace {namespace} (by default it watches only its own)"),
        format!("Add {namespace} to Strimzi's watchNamespaces (STRIMZI_NAMESPACE), and check that it runs"),
    );
    let entity_operator = match kind {
        "KafkaTopic" => Some("topicOperator"),
        "KafkaUser" => Some("userOperator"),
        "KafkaNodePool" => None,
        _ => return Some(not_watching),
    };
    let key = kafka_key(&object.json);
    match view.find(&key) {
        Seen::Unknown => None,
        // A pool without a Kafka is no fault: we create the Kafka after its pools, and it may be waiting for something.
        Seen::Absent => entity_operator.map(|_| {
            let likely = format!("its label strimzi.io/cluster names no Kafka in namespace {namespace}");
            Suspicion::new(likely, "Set the label to the name of a Kafka in the same namespace")
        }),
        Seen::Present(kafka) if !kafka.has_status() => Some(not_watching),
        Seen::Present(kafka) => {
            let part = entity_operator.filter(|part| kafka.at("/spec/entityOperator")[part].is_null())?;
            Some(Suspicion::new(
                format!("{key} runs no {part}"),
                format!("Add spec.entityOperator.{part} to the Kafka"),
            ))
        }
    }
}
