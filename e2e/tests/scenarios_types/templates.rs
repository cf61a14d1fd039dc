//! A ComponentType with `components`.

use platform_e2e::*;

use crate::support::*;

const STORE: &str = "
    schema: {type: object, required: [token], properties: {size: {type: string, default: 1Gi}, token: {type: string}}}
    components:
    - {name: server, app: {image: store, port: 80, env: {TOKEN: 'Bearer ${params.token}'}, volumes: [{path: /data, size: '${params.size}'}]}}
    outputs: {url: '${server.url}'}";
const USER: &str = "components: [{name: files, use: {type: store, version: 1.0.0, with: {token: open}}}]";

#[test]
fn types_nest_and_carry_secrets_and_order() {
    let s = start();
    s.apply(&component_type("store", "1.0.0", STORE));
    let suite = "
        schema: {type: object, properties: {token: {type: string}}}
        components:
        - {name: shard, forEach: \"['a', 'b']\", use: {type: store, version: 1.0.0, with: {token: '${params.token}'}}}
        - {name: extra, when: 'false', use: {type: store, version: 1.0.0, with: {token: none}}}
        outputs: {first: '${shard.a.url}'}";
    s.apply(&component_type("suite", "1.0.0", suite));
    s.hold("Pod/p-all-shard-b*");
    let p = s.platform(
        "p",
        "components:
         - {name: db, postgres: {storage: 1Gi}}
         - {name: all, use: {type: suite, version: 1.0.0, with: {token: '${db.password}'}}}
         - {name: web, app: {image: web, env: {STORE: '${all.first}'}}}",
    );
    p.step_says("web.deployment", "Pending", "all.shard");
    assert_mentions(&s.cli("why p").stdout, &["p-all-shard-b-server"]);
    s.release("Pod/p-all-shard-b*");
    p.ready();
    let password = s.secret("p-db-app", "password");
    assert_eq!(s.env("Deployment/p-all-shard-a-server")["TOKEN"], format!("Bearer {password}"));
    assert_mentions(&s.env("Deployment/p-web")["STORE"], &["http://p-all-shard-a-server."]);
    assert_eq!(s.names("Deployment").len(), 3);
    assert_only_in_secrets(&s, &password);
    s.writes().assert_waited("Deployment/p-all-shard-a-server", &["Cluster/p-db"]);

    p.delete();
    p.gone();
    s.writes().deleted("Deployment/p-all-shard-a-server").assert_after(&s.writes().gone("Deployment/p-web"));
    assert_eq!(s.names("PersistentVolumeClaim").iter().filter(|it| it.starts_with("p-all-")).count(), 2);
}

#[test]
fn a_missing_type_or_a_circle_is_named_before_any_write() {
    let s = start();
    let p = s.platform("p", &USER.replace("[{", "[{name: other, app: {image: web}}, {"));
    assert_mentions(&stalled_with(&p, "TypeNotFound"), &["components[1].use.type", "store 1.0.0"]);
    for (type_, other) in [("hen", "egg"), ("egg", "hen")] {
        s.apply(&component_type(
            type_,
            "1",
            &format!("components: [{{name: it, use: {{type: {other}, version: '1'}}}}]"),
        ));
    }
    let circle = s.platform("circle", "components: [{name: it, use: {type: hen, version: '1'}}]");
    assert_mentions(&stalled_with(&circle, "DependencyCycle"), &["hen 1 -> egg 1 -> hen 1"]);
    s.writes().to_children().of("Deployment/*").assert_none();

    s.apply(&component_type("store", "1.0.0", STORE));
    p.ready();
    circle.delete();
    ["hen-1", "egg-1"].iter().for_each(|it| s.delete(&format!("ComponentType/{it}")));
    s.until("the circle to go", &|| s.names("ComponentType") == ["store-1.0.0"]);
}

#[test]
fn a_version_never_changes_and_stays_while_it_is_used() {
    let s = start();
    s.apply(&component_type("store", "1.0.0", STORE));
    let p = s.platform("p", USER);
    p.ready();
    let mut changed = yaml(&component_type("store", "1.0.0", &STORE.replace("image: store", "image: other")));
    assert_mentions(&format!("{:?}", s.try_apply(&changed).unwrap_err()), &["never changes"]);

    // Creation times are in whole seconds, and a tie goes to the first name.
    let mark = s.quiet();
    changed["metadata"]["name"] = "twin".into();
    s.try_apply(&changed).unwrap();
    let says = |reason: &'static str| move |it: &Value| it.condition("Ready")["reason"] == reason;
    assert_mentions(s.wait("ComponentType/twin", &says("TypeConflict")).message(), &["store-1.0.0"]);
    s.delete("ComponentType/twin");
    s.gone("ComponentType/twin");

    s.delete("ComponentType/store-1.0.0");
    assert_mentions(s.wait("ComponentType/store-1.0.0", &says("InUse")).message(), &["Platform", "/p"]);
    s.stop_controller();
    s.start_controller();
    s.quiet();
    p.ready();
    s.writes().since(mark).by_controller().of("Deployment/*").assert_none();
    p.delete();
    s.gone("ComponentType/store-1.0.0");
}

#[test]
fn a_type_has_no_more_rights_than_its_user() {
    let s = start();
    let grant = "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, rules: []}";
    s.apply(&component_type("grant", "1", &format!("components: [{{name: role, resource: {grant}}}]")));
    let [direct, typed] = [format!("resource: {grant}"), "use: {type: grant, version: '1'}".into()];
    let direct = s.platform("direct", &format!("components: [{{name: it, {direct}}}]"));
    direct.stalled();
    let reason = direct.get().condition("Stalled").text("/reason").to_owned();
    stalled_with(&s.platform("typed", &format!("components: [{{name: it, {typed}}}]")), &reason);

    s.apply(&component_type("store", "1.0.0", STORE));
    s.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: nobody}}");
    let p = s.platform("p", &format!("serviceAccountName: nobody\n{USER}"));
    p.wait("a refusal", &|it| it.message().contains("nobody"));
    assert_eq!(s.names("Deployment"), [""; 0]);
}

#[test]
fn data_inside_a_type_is_guarded_through_a_shrink_a_rename_and_a_removal() {
    let s = start();
    s.apply(&component_type("store", "1.0.0", STORE));
    let p = s.platform("p", &USER.replace("token: open", "token: open, size: 2Gi"));
    p.ready();
    let claim = s.get("PersistentVolumeClaim/p-files-server-data");
    p.change("files: {use: {with: {size: 1Gi}}}");
    assert_mentions(&p.stalled(), &["2Gi"]);

    let renamed = "{type: store, version: 1.0.0, with: {token: open, size: 2Gi}}";
    p.change(&format!("{{files: null, blobs: {{renamedFrom: files, use: {renamed}}}}}"));
    p.ready();
    assert_eq!(p.step("blobs.server.volume.data", "Ready").text("/object/uid"), claim.uid());
    p.change("blobs: {when: 'false'}");
    p.step("blobs.server.volume.data", "Retained");
    s.until("the app to go", &|| s.names("Deployment").is_empty());
    assert_eq!(s.get(&claim.id()).uid(), claim.uid());
}

#[test]
fn a_use_adopts_what_already_runs() {
    let s = start();
    let settings = "components: [{name: map, resource: {apiVersion: v1, kind: ConfigMap, data: {a: ours}}}]";
    s.apply(&component_type("settings", "1", settings));
    let theirs = s.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: p-it-map}, data: {b: theirs}}");
    let p = s.platform("p", "components: [{name: it, use: {type: settings, version: '1'}}]");
    assert_mentions(&p.stalled(), &["adopt"]);
    p.change("it: {adopt: IfPresent, overrides: {map.object: {data: {c: more}}}}");
    p.ready();
    let adopted = s.get("ConfigMap/p-it-map");
    assert_eq!((adopted.uid(), &adopted["data"]), (theirs.uid(), &json!({"a": "ours", "b": "theirs", "c": "more"})));
}

#[test]
fn a_database_inside_a_type_is_checked_backed_up_and_restored() {
    let s = Scenario::with().without_operators().cluster_wide().start();
    let data = "
        schema: {type: object, properties: {restore: {type: object, properties: {id: {type: string}}}}}
        components:
        - {name: db, postgres: {storage: 1Gi, backup: {objectStore: backups}, restore: '${params.?restore}', roles: [{name: reader}]}}
        - {name: migrate, job: {image: migrate, backupFirst: [db], env: {URL: '${db.uri}'}}}
        outputs: {uri: '${db.roles.reader.uri}'}";
    s.apply(&component_type("data", "1", data));
    let p = s.platform(
        "p",
        "components: [{name: it, use: {type: data, version: '1'}}, {name: web, app: {image: web, env: {URL: '${it.uri}'}}}]",
    );
    let checks = yaml(&s.cli("doctor -o json").stdout);
    let operator = checks.items("/items").iter().find(|it| it["check"] == "CloudNativePG").unwrap();
    assert_eq!(operator["outcome"], "failed");

    s.install_operators();
    s.apply(
        "{apiVersion: barmancloud.cnpg.io/v1, kind: ObjectStore, metadata: {name: backups},
          spec: {configuration: {destinationPath: 's3://backups/'}}}",
    );
    p.ready();
    let first = s.env("Deployment/p-web")["URL"].clone();
    p.change("it: {use: {with: {restore: {id: one}}}}");
    p.ready();
    assert_eq!(s.env("Deployment/p-web")["URL"], first.replace("@p-it-db-rw", "@p-it-db-one-rw"));
    assert_eq!(s.names("Cluster"), ["p-it-db", "p-it-db-one"]);
}

#[test]
fn a_cluster_without_the_kinds_of_types_runs_all_else() {
    let s = Scenario::with().cluster_wide().stopped().start();
    s.kubectl("delete crd componenttypes.platform-operator.dev componentmodules.platform-operator.dev").ok();
    s.start_controller();
    s.kubectl("apply -f examples/blueprint.yaml").ok();
    s.wait("Blueprint/shop", &|it| it.is("Ready"));
    s.platform("plain", "components: [{name: web, app: {image: web}}]").ready();
    let p = s.platform("p", USER);
    stalled_with(&p, "TypeNotFound");

    s.kubectl("apply --server-side -f charts/platform-operator/files/crds.yaml").ok();
    let manifest = s.file("store.json", &component_type("store", "1.0.0", STORE));
    s.until("the kind to be served", &|| s.kubectl(&format!("apply -f {manifest}")).code == 0);
    p.ready();
}
