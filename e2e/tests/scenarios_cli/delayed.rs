//! The causes that count as faults only once they have lasted. They share one wait.

use platform_e2e::*;

use crate::support::*;

#[test]
fn causes_that_take_time_to_show() {
    let s = Scenario::start();
    s.hold("Cluster/unwatched-db");
    s.hold("PersistentVolumeClaim/unbound-db*");
    let database = |fields: &str| {
        format!(
            "components: [{{name: db, postgres: {{storage: 1Gi, {fields}}}}}, {{name: api, dependsOn: [db], app: {{image: x}}}}]"
        )
    };
    s.platform("unwatched", &database(""));
    s.platform("unbound", &database(""));
    let second = "{other: {postgres: {storage: 1Gi, storageClass: gold}}}";
    s.platform("classless", &database("storageClass: gold")).change(second);

    let held = s.platform("held", MAP);
    held.ready();
    s.patch("ConfigMap/held-map", "metadata: {finalizers: [example.com/audit]}");
    held.delete();

    let below = "Cluster classless-db → PersistentVolumeClaim classless-db-1";
    let why = explains(
        &s,
        "classless",
        "StorageClass gold, which does not exist",
        &["StorageClassMissing", below, "Also    other.cluster", "Blocks  api.deployment"],
    );
    assert_eq!(why.matches('✗').count(), 1, "only the root cause is shown: {why}");
    explains(&s, "held", "held by finalizer example.com/audit", &["held is Deleting", "FinalizerPending"]);
    explains(&s, "unbound", "is not bound", &["ClaimUnbound"]);
    explains(&s, "unwatched", "does not watch namespace", &["OperatorNotWatching", "CloudNativePG"]);
}
