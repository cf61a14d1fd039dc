//! What a spec renders to never changes by itself: not with a release of ours, and not as the Platform grows.

use platform_e2e::*;

use crate::support::*;

/// A difference here would restart databases or rerun migrations wherever the controller is upgraded.
#[test]
fn the_shop_renders_as_it_always_has() {
    let s = Scenario::start();
    s.example("shop.yaml").ready();
    let (found, path) = (rendered(&s), process::repository().join("e2e/tests/scenarios_day_two/shop.rendered.json"));
    if std::env::var_os("UPDATE_RENDERED").is_some() {
        std::fs::write(&path, format!("{found:#}\n")).unwrap();
    }
    let expected: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    for id in [&found, &expected].into_iter().flat_map(|all| all.as_object().unwrap().keys()) {
        assert_eq!(found[id], expected[id], "{id} has changed; if that is meant, run this with UPDATE_RENDERED=1");
    }

    let mark = s.mark();
    s.stop_controller();
    s.start_controller();
    s.quiet();
    s.writes().since(mark).to_children().assert_none();
}

#[test]
fn versions_and_default_counts_are_pinned_at_creation() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        "components:
         - {name: db, postgres: {storage: 1Gi, version: 16}}
         - {name: k, kafka: {brokers: 1, storage: 1Gi, topics: [{name: early}]}}",
    );
    p.ready();
    p.change("{db: {postgres: {version: null}}, k: {kafka: {brokers: 3, topics: [{name: early}, {name: late}]}}}");
    p.ready();
    assert_mentions(s.get("Cluster/p-db").text("/spec/imageName"), &[":16"]);
    assert_includes(&s.get("Kafka/p-k")["spec"]["kafka"], "{version: 4.3.1, config: {min.insync.replicas: 1}}");
    let replicas = |object: &str| s.get(object).int("/spec/replicas");
    assert_eq!(
        ["KafkaTopic/p-k-early", "KafkaTopic/p-k-late", "KafkaNodePool/p-k-controllers"].map(replicas),
        [1, 3, 1]
    );
}
