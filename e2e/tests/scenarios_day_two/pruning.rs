//! What leaves the spec goes in reverse order, once nothing uses it. Data stays.

use platform_e2e::*;

use crate::support::*;

#[test]
fn three_components_removed_at_once_go_in_reverse_order() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        &format!(
            "components:
             - {{name: b, dependsOn: [a], {STATELESS_WIDGET}}}
             - {{name: c, dependsOn: [b], {STATELESS_WIDGET}}}
             - {{name: a, {STATELESS_WIDGET}}}
             - {{name: stays, {STATELESS_WIDGET}}}"
        ),
    );
    p.ready();
    s.hold("Widget/p-c");
    p.change("{a: null, b: null, c: null}");
    p.step_says("c.object", "Deleting", "example.com/widget");
    p.step_says("a.object", "Deleting", "c.object");
    s.release("Widget/p-c");
    assert_eq!(p.ready().items("/status/steps").len(), 1);
    let writes = s.writes();
    writes.deleted("Widget/p-b").assert_after(&writes.gone("Widget/p-c"));
    writes.deleted("Widget/p-a").assert_after(&writes.gone("Widget/p-b"));
    p.event(&["Pruned", "p-a"]);
}

#[test]
fn an_object_stays_while_old_pods_may_use_it_even_across_two_edits() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        "components:
         - {name: cache, app: {image: cache, port: 6379}}
         - {name: web, app: {image: 'web:1', env: {CACHE: '${cache.host}'}}}",
    );
    p.ready();
    p.change("web: {app: {image: 'web:2-crash', env: null}}");
    p.step_says("web.deployment", "Progressing", "keeps crashing");
    p.change("cache: null");
    p.step_says("cache.deployment", "Pending", "until web is Ready");

    let mark = s.mark();
    p.change("web: {app: {image: 'web:2'}}");
    p.ready();
    let writes = s.writes().since(mark);
    let rolled_out = writes.turned("Deployment/p-web", &|web| {
        image(web) == "web:2" && web["status"]["replicas"] == 1 && web["status"]["updatedReplicas"] == 1
    });
    writes.deleted("Service/p-cache").assert_after(&rolled_out);
    assert_eq!(s.names("Deployment"), ["p-web"]);
}

#[test]
fn nothing_is_pruned_until_it_is_known_what_the_spec_asks_for() {
    let s = Scenario::start();
    let list = "{apiVersion: v1, kind: ConfigMap, metadata: {name: list}, data: {a: '', b: ''}}";
    s.apply(list);
    let p = s.platform(
        "p",
        "components:
         - {name: list, existing: {apiVersion: v1, kind: ConfigMap, name: list}}
         - {name: item, forEach: '${list.data}', resource: {apiVersion: v1, kind: ConfigMap}}",
    );
    p.ready();
    s.delete("ConfigMap/list");
    p.step_says("item-a.object", "Pending", "until it is known");
    s.apply(&list.replace(", b: ''", ""));
    s.gone("ConfigMap/p-item-b");
    p.ready();
    assert_eq!(s.writes().to_children().filter(&|it| it.verb == "delete").objects(), ["ConfigMap/p-item-b"]);
}

#[test]
fn another_api_version_of_the_same_object_prunes_nothing() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        "components:
         - name: scaler
           resource:
             apiVersion: autoscaling/v1
             kind: HorizontalPodAutoscaler
             spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}",
    );
    p.ready();
    let before = s.get("HorizontalPodAutoscaler/p-scaler");
    p.change("scaler: {resource: {apiVersion: autoscaling/v2, spec: {maxReplicas: 3}}}");
    assert_eq!(p.ready().items("/status/steps").len(), 1);
    let after = s.get("HorizontalPodAutoscaler/p-scaler");
    assert_eq!((after.uid(), after.int("/spec/maxReplicas")), (before.uid(), 3));
    s.quiet();
    assert_eq!(s.writes().to_children().len(), 2, "{}", s.writes().to_children());
}

#[test]
fn a_refused_delete_stays_in_the_inventory_and_is_tried_again() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        "components: [{name: old, resource: {apiVersion: v1, kind: ConfigMap}}, {name: web, app: {image: web}}]",
    );
    p.ready();
    let freeze = s.admit_only(
        "{apiGroups: [''], apiVersions: [v1], operations: [DELETE], resources: [configmaps]}",
        "{expression: 'false', message: there is a change freeze}",
    );

    p.change("old: null");
    p.step_says("old.object", "Deleting", "there is a change freeze");
    assert_mentions(&p.stalled(), &["old.object", "there is a change freeze"]);
    freeze.lift();
    p.ready();
    assert_eq!(s.find("ConfigMap/p-old"), None);
}

#[test]
fn data_is_retained_with_what_it_depends_on_and_can_be_listed_again() {
    let s = Scenario::start();
    let spec = format!(
        "components:
         - {{name: settings, resource: {{apiVersion: v1, kind: ConfigMap}}}}
         - {{name: db, dependsOn: [settings], postgres: {{storage: 1Gi}}}}
         - {{name: keys, secret: {{keys: {{token: {{}}}}}}}}
         - {{name: custom, {WIDGET}}}
         - {{name: stateless, resource: {{apiVersion: v1, kind: ConfigMap}}}}
         - {{name: web, app: {{image: web}}}}"
    );
    let p = s.platform("p", &spec);
    p.ready();
    let token = s.secret("p-keys", "token");

    let mark = s.mark();
    p.change("{settings: null, db: null, keys: null, custom: null, stateless: null}");
    p.ready();
    for step in ["db.cluster", "keys.secret", "custom.object"] {
        p.step(step, "Retained");
    }
    p.step_says("settings.object", "Retained", "for db.cluster");
    p.replace(&spec);
    p.ready();
    let writes = s.writes().since(mark).to_children();
    assert_eq!(writes.objects(), ["ConfigMap/p-stateless"; 2]);
    assert_eq!(s.secret("p-keys", "token"), token);
}

#[test]
fn an_entry_dropped_from_a_list_is_deleted_only_if_it_said_so_itself() {
    let s = Scenario::start();
    let entries = "[{name: kept}, {name: scratch, deletionPolicy: Delete}]";
    let p = s.platform(
        "p",
        &format!(
            "components:
             - {{name: db, deletionPolicy: Delete, postgres: {{storage: 1Gi, databases: {entries}}}}}
             - {{name: k, deletionPolicy: Delete, kafka: {{storage: 1Gi, topics: {entries}, users: [{{name: left}}]}}}}"
        ),
    );
    p.ready();
    assert_eq!(s.get("Database/p-db-scratch")["spec"]["databaseReclaimPolicy"], "delete");
    p.change("{db: {postgres: {databases: null}}, k: {kafka: {topics: null, users: null}}}");
    p.ready();
    p.step("db.database.kept", "Retained");
    p.step("k.topic.kept", "Retained");
    assert_eq!(s.names("Database"), ["p-db-kept"]);
    assert_eq!(s.topics(), ["kept"]);
    assert!(s.names("KafkaUser").is_empty(), "a user who is dropped loses access");
}
