use super::super::testing::*;
use super::*;

const REST_OF_RECORD: &str = "retention: {policy: Delete}, hash: ''";

fn describe(step: &StepStatus) -> String {
    let object = step.object.as_ref().map_or("no object".into(), |it| format!("{} {}", it.kind, it.name));
    format!("{}: {object}, after [{}]", step.name, step.depends_on.join(" "))
}

/// The ledger lists ConfigMap before Widget, so a rebuild finds these two in the wrong order.
fn web_on_db() -> World {
    World::settled(&[widget("db", ""), config("web", "dependsOn: [db]")])
}

#[test]
fn the_inventory_is_the_status_or_is_rebuilt_from_records() {
    let table = Table(|mut pass, _| match load(&mut pass) {
        Some(steps) => steps.iter().map(describe).collect(),
        None => vec!["unknown".into()],
    });
    let both = ["db.object: Widget a-db, after []", "web.object: ConfigMap a-web, after [db.object]"];
    let lost = || web_on_db().platform("status: null");
    let stray = |world: World, namespace: &str, platform: &str, object: &str| {
        let record = yaml(&format!("platform: {platform}, object: {object}, step: x.object, {REST_OF_RECORD}"));
        let (labels, annotations) = (format!("{}: a", names::PLATFORM), format!("{}: '{record}'", names::RECORD));
        let metadata = format!("namespace: {namespace}, labels: {{{labels}}}, annotations: {{{annotations}}}");
        world.add("v1", "ConfigMap x", &format!("metadata: {{{metadata}}}"))
    };
    let elsewhere = || {
        let world =
            World::new(&[]).annotate(names::LEDGER, r#"{"platform": "default/a", "kinds": ["ConfigMap/other"]}"#);
        stray(world, "other", "default/a", "ConfigMap/x")
    };

    table.case("a new Platform has nothing", World::new(&[widget("db", "")]), &[]);
    table.case("status is believed without a look", web_on_db().remove("Widget a-db").unread("ConfigMap"), &both);
    table.case("a lost status is rebuilt in dependency order", lost(), &both);
    table.case("a rebuild finds only what exists", lost().remove("ConfigMap a-web"), &both[..1]);
    table.case("a rebuild waits for every kind", lost().unread("Widget"), &["unknown"]);
    table.case("another Platform's record is ignored", stray(lost(), "default", "other/a", "ConfigMap/x"), &both);
    table.case("a copied record is ignored", stray(lost(), "default", "default/a", "ConfigMap/a-web"), &both);
    table.case("the ledger cannot reach into another namespace", elsewhere(), &[]);
    table.case(
        "with a ServiceAccount it can",
        elsewhere().spec("serviceAccountName: deployer"),
        &["x.object: ConfigMap x, after []"],
    );
}

#[test]
fn the_diff_follows_objects_and_finds_what_was_dropped() {
    let table = Table(|pass, rendering| {
        let Diff { entries, dropped, .. } = diff(&pass, stored(&pass), rendering);
        let kept = entries.iter().map(|it| {
            format!("{} {}", if it.status.applied.is_some() { "written" } else { "new" }, describe(&it.status))
        });
        let dropped = dropped
            .iter()
            .map(|it| format!("dropped {}, used by {}", it.name, it.former_dependents.clone().unwrap().join(" ")));
        kept.chain(dropped).collect()
    });
    let db = || World::settled(&[widget("db", "")]);

    table.case(
        "a component is added",
        db().edit(&[widget("db", ""), config("web", "dependsOn: [db]")]),
        &["written db.object: Widget a-db, after []", "new web.object: ConfigMap a-web, after [db.object]"],
    );
    table.case(
        "a dropped step remembers its dependents",
        web_on_db().edit(&[config("web", "")]),
        &["written web.object: ConfigMap a-web, after []", "dropped db.object, used by db web"],
    );
    table.case(
        "a renamed step keeps its object",
        db().edit(&[widget("main", "renamedFrom: db")]),
        &["written main.object: Widget a-db, after []"],
    );
    table.case(
        "a step's old object is dropped under a name of its own",
        db().edit(&[widget("db", "objectName: other")]),
        &["new db.object: Widget other, after []", "dropped db.object@a-db, used by db"],
    );
    table.case(
        "a skipped step drops its object",
        db().edit(&[widget("db", "when: 'false'")]),
        &["new db.object: no object, after []", "dropped db.object@a-db, used by db"],
    );
    table.case(
        "a step that comes back during its deletion starts afresh",
        World::settled(&[config("web", "")]).edit(&[]).pass().edit(&[config("web", "")]),
        &["new web.object: ConfigMap a-web, after []"],
    );
    table.case(
        "a dependency that only the record still has counts",
        web_on_db()
            .edit(&[widget("db", ""), config("web", "")])
            .spec("suspend: true")
            .pass()
            .edit(&[config("web", "")]),
        &["written web.object: ConfigMap a-web, after []", "dropped db.object, used by db web"],
    );
    table.case(
        "an object that cannot be read may be a dependent",
        World::settled(&[widget("db", ""), config("web", "")]).edit(&[config("web", "")]).unread("ConfigMap"),
        &["written web.object: ConfigMap a-web, after []", "dropped db.object, used by db web"],
    );
}

#[test]
fn steps_are_sorted_after_those_that_they_use() {
    // Each word is a step, with its dependencies after `>`.
    for (name, steps, expected) in [
        ("independent steps keep their order", "b.x a.x", "b.x a.x"),
        ("a chain", "c.x>b.x b.x>a.x a.x", "a.x b.x c.x"),
        ("a diamond", "d.x>b.x>c.x b.x>a.x c.x>a.x a.x", "a.x b.x c.x d.x"),
        ("a wildcard names all of a component", "b.x>a.* a.x a.y", "a.x a.y b.x"),
        ("a replaced object is still used", "b.x>a.x a.x@old", "a.x@old b.x"),
        ("a missing dependency is ignored", "b.x>gone.x a.x", "b.x a.x"),
        ("a cycle loses no step", "a.x>b.x b.x>a.x", "b.x a.x"),
    ] {
        let step = |word: &str| {
            let mut names = word.split('>').map(String::from);
            StepStatus { name: names.next().unwrap(), depends_on: names.collect(), ..StepStatus::default() }
        };
        let sorted = edges::in_order(steps.split(' ').map(step).collect());
        assert_eq!(sorted.into_iter().map(|it| it.name).collect::<Vec<_>>().join(" "), expected, "{name}");
    }
}
