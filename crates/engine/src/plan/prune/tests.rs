use super::super::testing::*;
use super::super::{guard, inventory, walk};
use super::*;

/// The dropped steps that are still listed, then the writes of this stage.
const PRUNE: Table = Table(|mut pass, rendering| {
    let mut diff = inventory::diff(&pass, stored(&pass), rendering);
    let refusals = guard::check(&mut pass, rendering, &mut diff);
    let unready = walk::run(&mut pass, rendering, &refusals, &mut diff.entries).unready();
    pass.writes.clear();
    let leaving = run(&mut pass, rendering, diff.dropped, &refusals, &unready);
    lines(&pass, &leaving)
});

const PRUNED: [&str; 2] =
    ["old.object: Deleting Deleting: deleting ConfigMap a-old", "delete ConfigMap a-old [Pruned]"];

#[test]
fn a_dropped_object_goes_once_nothing_uses_it() {
    let dropped = |fields| World::settled(&[config("old", ""), widget("db", fields)]).edit(&[widget("db", "")]);
    let undecided = widget("db", "when: source.status.enabled");

    PRUNE.case("nothing used it", dropped(""), &PRUNED);
    PRUNE.case("an unready component never used it", dropped("").patch("Widget a-db", BUSY), &PRUNED);
    PRUNE.case(
        "its dependent is not Ready without it",
        dropped("dependsOn: [old]").patch("Widget a-db", BUSY),
        &["old.object: Pending AwaitingDependents: stays until db is Ready without it"],
    );
    PRUNE.case("its dependent is", dropped("dependsOn: [old]").pass(), &PRUNED);
    PRUNE.case("it has gone", dropped("").pass(), &[]);
    PRUNE.case(
        "it is not known yet what the spec has",
        World::settled(&[config("old", "")]).edit(&[widget("source", ""), undecided]),
        &["old.object: Pending AwaitingRender: stays until it is known which objects db has"],
    );
    PRUNE.case(
        "another part of the edit is refused",
        dropped("").edit(&[widget("main", "")]),
        &[
            "old.object: Pending ChangeRefused: no change is made while main.object is refused",
            "db.object: Pending ChangeRefused: no change is made while main.object is refused",
        ],
    );
    PRUNE.case(
        "the Platform hibernates",
        dropped("").spec("hibernate: true"),
        &["old.object: Pending Hibernated: changes wait until the Platform wakes"],
    );
}

#[test]
fn a_removed_component_follows_its_own_policy() {
    let removed = |component| World::settled(&[component]).edit(&[]);
    let retained = ["db.object: Retained Retained: Widget a-db is left in place"];

    PRUNE.case("data is retained by default", removed(widget("db", "")), &retained);
    PRUNE.case("even if the Platform says Delete", removed(widget("db", "")).spec("deletionPolicy: Delete"), &retained);
    PRUNE.case(
        "data with Delete",
        removed(widget("db", "deletionPolicy: Delete")),
        &["db.object: Deleting Deleting: deleting Widget a-db", "delete Widget a-db [Pruned]"],
    );
    PRUNE.case(
        "no data, with Retain",
        removed(config("old", "deletionPolicy: Retain")),
        &["old.object: Retained Retained: ConfigMap a-old is left in place"],
    );
}

#[test]
fn a_removed_list_entry_loses_data_only_by_its_own_policy() {
    // The Cluster never turns Ready here, so the whole stage would only wait for it.
    let table = Table(|pass, rendering| {
        let dropped = inventory::diff(&pass, stored(&pass), rendering).dropped;
        let policies = Policies::rendered(rendering);
        let verdict = |step: &StepStatus| if policies.consent(&pass, step).is_some() { "delete" } else { "retain" };
        dropped.iter().map(|step| format!("{} {}", verdict(step), step.name)).collect()
    });
    let db =
        |policy: &str, fields: &str| [postgres("db", &format!("deletionPolicy: {policy}, postgres: {{{fields}}}"))];
    let removed = |policy, fields| World::settled(&db(policy, fields)).edit(&db(policy, ""));
    let (plain, disposable) = ("databases: [{name: x}]", "databases: [{name: x, deletionPolicy: Delete}]");

    table.case("a database", removed("Retain", plain), &["retain db.database.x"]);
    table.case("whose component says Delete", removed("Delete", plain), &["retain db.database.x"]);
    table.case("that says Delete itself", removed("Retain", disposable), &["delete db.database.x"]);
    table.case("a pooler holds no data", removed("Retain", "pooler: {}"), &["delete db.pooler"]);
    table.case(
        "a restore keeps the old server's databases",
        World::settled(&db("Delete", disposable))
            .edit(&db("Delete", &format!("{disposable}, restore: {{id: r1, objectStore: store}}"))),
        &["retain db.cluster@a-db", "retain db.database.x@a-db-x"],
    );
}
