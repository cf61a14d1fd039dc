use super::super::inventory;
use super::super::testing::*;
use super::*;

/// The refused steps, then what holds all other steps.
const GUARD: Table = Table(|mut pass, rendering| {
    let mut diff = inventory::diff(&pass, stored(&pass), rendering);
    let refusals = check(&mut pass, rendering, &mut diff);
    let mut lines: Vec<String> = refusals.steps.iter().map(|(step, it)| outcome_line(step, it)).collect();
    lines.sort();
    lines.extend(refusals.platform.iter().map(|it| outcome_line("others", it)));
    lines
});

// The tokens are spelled out because users have them in Git: they must stay the same across releases.
#[test]
fn data_is_not_replaced_by_an_empty_object_unasked() {
    let db = || World::settled(&[widget("db", "")]);
    let renamed = || db().edit(&[widget("main", "")]);
    let refused = [
        "main.object: AwaitingApproval DataReplaced: Widget a-main would take the place of Widget a-db, without its \
         data; for a rename, set renamedFrom: db; to go ahead, annotate the Platform with \
         platform-operator.dev/approve=main@ceb3eb2420",
        "others: Pending ChangeRefused: no change is made while main.object is refused",
    ];

    GUARD.case("a rename", renamed(), &refused);
    GUARD.case("it is still refused on the next pass", renamed().pass(), &refused);
    GUARD.case("an approved rename", renamed().approve(), &[]);
    GUARD.case("a rename with renamedFrom", db().edit(&[widget("main", "renamedFrom: db")]), &[]);
    GUARD.case(
        "a new objectName",
        db().edit(&[widget("db", "objectName: other")]),
        &[
            "db.object: AwaitingApproval DataReplaced: Widget other would take the place of Widget a-db, without its \
             data; to keep the data, undo the change of name; to go ahead, annotate the Platform with \
             platform-operator.dev/approve=db@82ea17a86f",
            "others: Pending ChangeRefused: no change is made while db.object is refused",
        ],
    );
    GUARD.case("the old one was never Ready", World::new(&[widget("db", "")]).pass().edit(&[widget("main", "")]), &[]);
    GUARD.case("the old one was retained earlier", db().edit(&[]).pass().edit(&[widget("main", "")]), &[]);
    GUARD.case("the new one is of another kind", db().edit(&[widget("main", "resource: {kind: Gadget}")]), &[]);
    GUARD.case("neither holds data", World::settled(&[config("old", "")]).edit(&[config("new", "")]), &[]);
    GUARD.case(
        "hibernation holds every change, and checks none",
        renamed().spec("hibernate: true"),
        &["others: Pending Hibernated: changes wait until the Platform wakes"],
    );
}

#[test]
fn a_kinds_handler_may_refuse_an_update() {
    let disk = |size: &str| {
        let spec = format!("storageClassName: slow, resources: {{requests: {{storage: {size}}}}}");
        [yaml(&format!("name: disk, resource: {{apiVersion: v1, kind: PersistentVolumeClaim, spec: {{{spec}}}}}"))]
    };
    let grown = || {
        World::settled(&disk("1Gi")).patch("PersistentVolumeClaim a-disk", "status: {phase: Bound}").edit(&disk("2Gi"))
    };
    let class = "metadata: {namespace: null}, allowVolumeExpansion: true";

    GUARD.case("a safe change", grown().add("storage.k8s.io/v1", "StorageClass slow", class), &[]);
    GUARD.case(
        "an unsafe change holds the whole edit",
        grown(),
        &[
            "disk.object: Failed StorageNotExpandable: spec.resources.requests.storage cannot grow from 1Gi to 2Gi: \
             StorageClass slow does not exist. Keep 1Gi, or copy the data to a new claim",
            "others: Pending ChangeRefused: no change is made while disk.object is refused",
        ],
    );
    GUARD.case(
        "a check that waits for an answer holds only its step",
        grown().unread("StorageClass"),
        &["disk.object: Pending Unobserved: cannot check that changing PersistentVolumeClaim a-disk is safe: reading \
           PersistentVolumeClaim"],
    );
    GUARD.case(
        "a check that is forbidden holds the whole edit",
        grown().forbidden("StorageClass"),
        &[
            "disk.object: Failed Forbidden: cannot check that changing PersistentVolumeClaim a-disk is safe: no right \
             to read",
            "others: Pending ChangeRefused: no change is made while disk.object is refused",
        ],
    );
}

#[test]
fn a_kinds_handler_may_refuse_an_adoption() {
    let running = |fields| {
        World::new(&[postgres("db", fields)]).add("postgresql.cnpg.io/v1", "Cluster a-db", "spec: {instances: 3}")
    };

    GUARD.case("at its present size", running("adopt: Required, postgres: {instances: 3}"), &[]);
    GUARD.case("without adopt, nothing would be written", running("postgres: {instances: 1}"), &[]);
    GUARD.case(
        "with fewer instances",
        running("adopt: Required, postgres: {instances: 2}"),
        &[
            "db.cluster: Failed AdoptionShrinks: adopting Cluster a-db would take it from 3 instances to 2; adopt it \
             with instances: 3, then scale",
            "others: Pending ChangeRefused: no change is made while db.cluster is refused",
        ],
    );
}

#[test]
fn a_kinds_handler_may_refuse_a_removal() {
    let bus = |pools: &str| [yaml(&format!("name: bus, kafka: {{brokers: 1, pools: [{pools}]}}"))];
    let running = |nodes: &str| {
        let world = World::settled(&bus("{name: extra, roles: [broker], replicas: 1}"));
        world.patch("KafkaNodePool a-bus-extra", &format!("status: {{nodeIds: [{nodes}]}}"))
    };

    GUARD.case("a pool with no nodes", running("").edit(&bus("")), &[]);
    GUARD.case("a pool that goes with its component", running("5").edit(&[]), &[]);
    GUARD.case(
        "a pool with nodes",
        running("5").edit(&bus("")),
        &[
            "bus.pool.extra: Failed PoolNotEmpty: pool a-bus-extra cannot be removed while its spec.replicas is 1, not \
             0: its nodes may hold partitions. Put it back, move the partitions off, scale it to 0, then remove it",
            "others: Pending ChangeRefused: no change is made while bus.pool.extra is refused",
        ],
    );
}
