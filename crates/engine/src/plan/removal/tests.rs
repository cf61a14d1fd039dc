use super::super::testing::*;
use super::*;
use crate::model::FailureKind;

/// Sweeps the whole inventory, by each step's own policy: the steps that stay listed, then the writes.
const SWEEP: Table = Table(|mut pass, rendering| {
    let steps = stored(&pass).to_vec();
    let entries = sweep(&mut pass, steps, &Policies::rendered(rendering), &|_| None);
    lines(&pass, &entries)
});

/// `z` depends on `y`, which depends on `x`.
fn chain() -> World {
    World::settled(&[config("x", ""), config("y", "dependsOn: [x]"), config("z", "dependsOn: ['y']")]).deleted()
}

#[test]
fn dependents_go_first() {
    let waiting = [
        "x.object: Deleting Deleting: waiting for z.object to go",
        "y.object: Deleting Deleting: waiting for z.object to go",
    ];
    let z_goes = ["z.object: Deleting Deleting: deleting ConfigMap a-z", "delete ConfigMap a-z"];
    let y_goes = [
        "x.object: Deleting Deleting: waiting for y.object to go",
        "y.object: Deleting Deleting: deleting ConfigMap a-y",
        "delete ConfigMap a-y",
    ];

    SWEEP.case("the end of a chain", chain(), &[waiting, z_goes].concat());
    SWEEP.case("then the next", chain().pass(), &y_goes);
    SWEEP.case("a gap in the chain keeps the order", chain().remove("ConfigMap a-y"), &[waiting, z_goes].concat());
    SWEEP.case(
        "a terminating object is waited for",
        chain()
            .patch("ConfigMap a-z", TERMINATING)
            .patch("ConfigMap a-z", "metadata: {finalizers: [example.com/hold]}"),
        &[
            waiting[0],
            waiting[1],
            "z.object: Deleting Deleting: waiting for ConfigMap a-z to go (finalizers: example.com/hold)",
        ],
    );
    SWEEP.case(
        "so is a deletion that fails",
        chain().fail(FailureKind::Forbidden),
        &[waiting[0], waiting[1], "z.object: Deleting Forbidden: the server says no"],
    );
    SWEEP.case(
        "an object that is no longer ours is left alone",
        chain().remove("ConfigMap a-z").add("v1", "ConfigMap a-z", "metadata: {uid: another}"),
        &y_goes,
    );
    SWEEP.case(
        "one that has lost our label is not",
        chain().patch("ConfigMap a-z", "metadata: {labels: null}"),
        &[waiting, z_goes].concat(),
    );
}

#[test]
fn an_unreadable_object_may_use_any_other() {
    let pair = || World::settled(&[config("x", ""), widget("w", "deletionPolicy: Delete")]).deleted();
    let x_goes = ["x.object: Deleting Deleting: deleting ConfigMap a-x", "delete ConfigMap a-x"];

    SWEEP.case(
        "both can be read",
        pair(),
        &[x_goes[0], "w.object: Deleting Deleting: deleting Widget a-w", "delete Widget a-w", x_goes[1]],
    );
    SWEEP.case(
        "one cannot",
        pair().forbidden("Widget"),
        &[
            "x.object: Deleting Deleting: waiting until w.object can be read",
            "w.object: Deleting Forbidden: no right to read",
        ],
    );
    SWEEP.case("a kind that is not served has no objects", pair().unserved("example.com/v1", "Widget"), &x_goes);
}

#[test]
fn a_retained_object_keeps_what_it_depends_on() {
    let under_db = |component| World::settled(&[component, widget("db", "dependsOn: [x]")]).deleted();
    let retained = "db.object: Retained Retained: Widget a-db is left in place";
    let both = ["x.object: Retained Retained: ConfigMap a-x is left in place for db.object", retained];

    SWEEP.case("a dependency", under_db(config("x", "")), &both);
    SWEEP.case("also when it cannot be read", under_db(config("x", "")).unread("Widget"), &both);
    SWEEP.case(
        "not when it has vanished",
        under_db(config("x", "")).remove("Widget a-db"),
        &["x.object: Deleting Deleting: deleting ConfigMap a-x", "delete ConfigMap a-x"],
    );
    SWEEP.case(
        "not a Job",
        under_db(job("x", "")),
        &["x.job: Deleting Deleting: deleting Job a-x", retained, "delete Job a-x"],
    );
    SWEEP.case(
        "a backup stays, unlisted, and keeps nothing",
        World::settled(&[
            config("x", ""),
            widget("copy", "dependsOn: [x], resource: {apiVersion: postgresql.cnpg.io/v1, kind: Backup}"),
        ])
        .deleted(),
        &["x.object: Deleting Deleting: deleting ConfigMap a-x", "delete ConfigMap a-x"],
    );
}

#[test]
fn the_steps_that_stay_take_over_the_dependencies_of_those_that_go() {
    let table = Table(|mut pass, rendering| {
        let steps = stored(&pass).to_vec();
        let entries = sweep(&mut pass, steps, &Policies::rendered(rendering), &|_| None);
        entries.iter().map(|it| format!("{} after [{}]", it.status.name, it.status.depends_on.join(" "))).collect()
    });
    let through = |middle| World::settled(&[config("x", ""), middle, config("z", "dependsOn: [m]")]).deleted();
    let awaited = yaml("name: m, dependsOn: [x], existing: {apiVersion: v1, kind: ConfigMap, name: a-x}");

    table.case(
        "the middle stays",
        through(config("m", "dependsOn: [x]")),
        &["x.object after []", "m.object after [x.object]", "z.object after [m.object]"],
    );
    table.case(
        "the middle has no object",
        through(awaited),
        &["x.object after []", "z.object after [m.object x.object]"],
    );
}

#[test]
fn a_deleted_clusters_claims_are_waited_for() {
    let claim = |world: World| {
        let metadata = "metadata: {labels: {cnpg.io/cluster: a-db}, ownerReferences: [{kind: Cluster}]}";
        world.add("v1", "PersistentVolumeClaim data", metadata)
    };
    let db = || World::settled(&[postgres("db", "deletionPolicy: Delete")]).deleted();

    SWEEP.case("none is left", db().pass(), &[]);
    SWEEP.case(
        "one is",
        claim(db().pass()),
        &["db.cluster: Deleting Deleting: waiting for PersistentVolumeClaim data to go"],
    );
    SWEEP.case(
        "they cannot be read",
        db().pass().unread("PersistentVolumeClaim"),
        &["db.cluster: Deleting Unobserved: reading PersistentVolumeClaim"],
    );
    SWEEP.case("we did not delete it", claim(db().remove("Cluster a-db")), &[]);
}

#[test]
fn a_kafka_pool_owns_its_claims_before_it_is_deleted() {
    let pools = "pools: [{name: all, roles: [controller, broker], replicas: 1, storage: 1Gi}]";
    let labels = "metadata: {labels: {strimzi.io/cluster: a-bus, strimzi.io/pool-name: a-bus-all}}";
    let claim = |world: World| world.add("v1", "PersistentVolumeClaim data", labels);
    let bus = || World::settled(&[yaml(&format!("name: bus, deletionPolicy: Delete, kafka: {{{pools}}}"))]).deleted();
    let pool_waits = "bus.pool.all: Deleting Deleting: waiting for bus.cluster to go";
    let kafka_goes = [pool_waits, "bus.cluster: Deleting Deleting: deleting Kafka a-bus", "delete Kafka a-bus"];
    let asked = || claim(bus()).pass().pass();

    SWEEP.case(
        "Strimzi is asked first",
        bus(),
        &[
            pool_waits,
            "bus.cluster: Deleting Deleting: updating KafkaNodePool a-bus-all",
            r#"patch KafkaNodePool a-bus-all {"spec":{"storage":{"deleteClaim":true,"size":"1Gi","type":"persistent-claim"}}}"#,
        ],
    );
    SWEEP.case(
        "and is given time",
        asked().later(29),
        &[
            pool_waits,
            "bus.cluster: Deleting Deleting: waiting for Strimzi to mark the claims of KafkaNodePool \
             a-bus-all for deletion",
        ],
    );
    SWEEP.case(
        "until it has done it",
        asked().patch("PersistentVolumeClaim data", "metadata: {ownerReferences: [{}]}"),
        &kafka_goes,
    );
    SWEEP.case("or for 30 seconds", asked().later(30), &kafka_goes);
    SWEEP.case(
        "then we do it",
        asked().later(30).pass(),
        &[
            "bus.pool.all: Deleting Deleting: updating PersistentVolumeClaim data",
            r#"patch PersistentVolumeClaim data {"metadata":{"ownerReferences":[{"apiVersion":"kafka.strimzi.io/v1","kind":"KafkaNodePool","name":"a-bus-all","uid":"uid-a-bus-all"}]}}"#,
        ],
    );
    SWEEP.case(
        "a claim that shows up too late is deleted",
        claim(bus().pass().pass().pass()),
        &["bus.pool.all: Deleting Deleting: deleting PersistentVolumeClaim data", "delete PersistentVolumeClaim data"],
    );
}
