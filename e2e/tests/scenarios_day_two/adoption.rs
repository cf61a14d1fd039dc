//! An object that is not ours is written only with `adopt`. Moving in from Helm is in [`crate::operations_page`].

use platform_e2e::*;

use crate::support::*;

#[test]
fn a_platform_of_the_same_name_takes_back_what_was_retained() {
    let s = Scenario::start();
    let p = s.example("shop.yaml");
    p.ready();
    p.delete();
    p.gone();
    let identity = |children: std::collections::BTreeMap<String, Value>| {
        Vec::from_iter(children.into_iter().map(|(id, it)| (id, it.uid().to_owned(), it.generation())))
    };
    let retained = identity(children(&s));
    assert!(retained.iter().any(|(id, ..)| id == "KafkaUser/acme-events-api"), "{retained:?}");

    s.example("shop.yaml").ready();
    let now = identity(children(&s));
    assert!(retained.iter().all(|object| now.contains(object)), "{retained:#?} became {now:#?}");
}

#[test]
fn without_adopt_a_foreign_object_is_never_written_or_deleted() {
    let s = Scenario::start();
    let theirs = s.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: p-settings}, data: {by: them}}");
    let spec = "components: [{name: settings, resource: {apiVersion: v1, kind: ConfigMap, data: {by: us}}}]";
    let p = s.platform("p", spec);
    assert_mentions(&because(&p, "NotOurs"), &["ConfigMap p-settings", "adopt: IfPresent"]);
    p.delete();
    p.gone();
    assert_eq!(s.get("ConfigMap/p-settings"), theirs);

    let p = s.platform("p", spec);
    because(&p, "NotOurs");
    p.change("settings: {adopt: IfPresent}");
    p.ready();
    p.event(&["Adopted", "p-settings"]);
    let ours = s.get("ConfigMap/p-settings");
    assert_eq!((ours.uid(), ours.text("/data/by")), (theirs.uid(), "us"));
}

#[test]
fn adopt_required_creates_nothing_and_takes_nothing_from_a_living_platform() {
    let s = Scenario::start();
    let taker =
        s.platform("new", &format!("components: [{{name: it, objectName: old-it, adopt: Required, {WIDGET}}}]"));
    assert_mentions(&because(&taker, "NothingToAdopt"), &["Widget old-it"]);
    s.writes().to_children().assert_none();

    let owner = s.platform("old", &format!("components: [{{name: it, {WIDGET}}}]"));
    owner.ready();
    assert_mentions(&because(&taker, "NotOurs"), &["/old"]);
    owner.delete();
    owner.gone();
    taker.ready();
    assert_eq!(s.get("Widget/old-it").label("platform-operator.dev/platform"), "new");
}

#[test]
fn adopting_a_cluster_never_costs_it_instances_by_default() {
    let s = Scenario::start();
    s.apply(
        "{apiVersion: postgresql.cnpg.io/v1, kind: Cluster, metadata: {name: theirs},
          spec: {instances: 2, storage: {size: 3Gi}}}",
    );
    s.wait("Cluster/theirs", &|cluster| cluster.is("Ready"));
    let p = s.platform("p", "components: [{name: db, objectName: theirs, adopt: Required, postgres: {}}]");
    assert_mentions(&because(&p, "AdoptionShrinks"), &["instances: 2"]);
    s.writes().to_children().assert_none();
    p.change("db: {postgres: {instances: 2}}");
    p.ready();
    assert_eq!(s.get("Cluster/theirs")["spec"]["storage"]["size"], "3Gi");
}

#[test]
fn labels_and_annotations_that_another_operator_copied_prove_nothing() {
    let s = Scenario::start();
    let p = s.platform("p", "components: [{name: a, resource: {apiVersion: v1, kind: ConfigMap}}]");
    p.ready();
    let ours = s.get("ConfigMap/p-a");
    let metadata =
        json!({"name": "p-b", "labels": ours["metadata"]["labels"], "annotations": ours["metadata"]["annotations"]});
    let copy = s.try_apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})).unwrap();

    // Not when the inventory is rebuilt from labels, nor when a component asks for that very name.
    s.kill_controller();
    put_back(&s, &lose(&s, "Platform/p"));
    s.start_controller();
    assert_eq!(p.ready().items("/status/steps").len(), 1);
    p.change("b: {resource: {apiVersion: v1, kind: ConfigMap}}");
    because(&p, "NotOurs");
    p.delete();
    p.gone();
    assert_eq!(s.list("ConfigMap"), [copy]);
}
