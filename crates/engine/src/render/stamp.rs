//! Marks that let readiness prove that another operator has seen our spec. They go on by kind, so an object given as
//! a `resource` gets them too.

use platform_api::names::{POOLS_HASH, SPEC_HASH};
use serde_json::Value;

use super::{Body, Desired, Step};
use crate::object::{ObjectKey, text};
use crate::{digest, edit, kinds};

pub fn stamp(steps: &mut [Step]) {
    let mut pools: Vec<(ObjectKey, &str, String)> = Vec::new();
    for desired in steps.iter().filter_map(Step::desired).filter(|it| it.target.key.kind == kinds::KAFKA_NODE_POOL) {
        let key = &desired.target.key;
        let kafka = ObjectKey::new(
            kinds::KAFKA,
            &key.namespace,
            text(&desired.manifest, "/metadata/labels/strimzi.io~1cluster"),
        );
        pools.push((kafka, &key.name, digest::of(&desired.manifest["spec"])));
    }
    pools.sort();
    let pools: Vec<(ObjectKey, String)> =
        pools.into_iter().map(|(kafka, name, it)| (kafka, format!("{name}={it}"))).collect();

    for step in steps {
        let Body::Write(desired) = &mut step.body else { continue };
        let key = &desired.target.key;
        let (path, hash): (&[&str], _) = if key.kind == kinds::CLUSTER {
            // CloudNativePG has no observedGeneration, but copies these annotations to its pods.
            (&["spec", "inheritedMetadata", "annotations", SPEC_HASH], digest::of(&desired.manifest["spec"]))
        } else if key.kind == kinds::POOLER {
            (&["spec", "template", "metadata", "annotations", SPEC_HASH], digest::of(&desired.manifest["spec"]))
        } else if key.kind == kinds::KAFKA {
            // Editing a pool does not move the Kafka's generation. This does, and touches only a Service.
            let own: Value = pools.iter().filter(|(kafka, _)| kafka == key).map(|(_, pool)| pool.as_str()).collect();
            (
                &["spec", "kafka", "template", "bootstrapService", "metadata", "annotations", POOLS_HASH],
                digest::of(&own),
            )
        } else {
            continue;
        };
        edit::set(Desired::manifest_mut(desired), path, hash);
    }
}
