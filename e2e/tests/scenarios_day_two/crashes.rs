//! Whatever crashes or is lost, a Platform ends in the same state, with no Job run twice and no secret remade.

use platform_e2e::*;

use crate::support::*;

const FIRST: &str = "
    components:
    - {name: keys, secret: {keys: {token: {}}}}
    - {name: db, postgres: {storage: 1Gi}}
    - {name: k, kafka: {storage: 1Gi, topics: [{name: orders}]}}
    - {name: seed, job: {image: 'shop:1', run: Once, env: {DSN: '${db.uri}'}}}
    - {name: migrate, dependsOn: [seed], job: {image: 'shop:1'}}
    - {name: old, app: {image: old, port: 80}}
    - {name: api, dependsOn: [migrate, k, old], app: {image: 'shop:1', port: 80, env: {TOKEN: '${keys.token}'}}}
    - {name: export, dependsOn: [api], job: {image: export, run: BeforeDelete}}";

const UPDATE: &str = "{
    keys: {secret: {keys: {added: {}}}}, db: {postgres: {instances: 2}}, k: {kafka: {brokers: 2}}, old: null,
    seed: {job: {image: 'shop:2'}}, migrate: {job: {image: 'shop:2'}},
    api: {dependsOn: [migrate, k], app: {image: 'shop:2'}}}";

/// Creates, updates and deletes a Platform. `wait` waits for each of these to end, and may cause trouble meanwhile.
/// Gives the state after the first two.
fn live(s: &Scenario, wait: &dyn Fn(&dyn Fn() -> bool)) -> [Value; 2] {
    let p = s.platform("p", FIRST);
    let ready = || s.plane.api.get(&s.namespace, "Platform/p").ok().flatten().is_some_and(|it| is_ready(&it));
    wait(&ready);
    let (created, token) = (rendered(s), s.secret("p-keys", "token"));

    let mark = s.mark();
    p.change(UPDATE);
    wait(&ready);
    let updated = rendered(s);
    assert_eq!(s.secret("p-keys", "token"), token);
    let writes = s.writes().since(mark);
    for (object, dependency) in [("Job/p-migrate", "Cluster/p-db"), ("Deployment/p-api", "Job/p-migrate")] {
        let asked = writes.to_children().of(object).filter(&|write| image(&write.body) == "shop:2");
        asked[0].assert_after(&writes.ready(dependency));
    }

    p.set("deletionPolicy: Delete");
    p.delete();
    wait(&|| matches!(s.plane.api.get(&s.namespace, "Platform/p"), Ok(None)));
    assert_eq!(Vec::from_iter(children(s).into_keys()), [""; 0]);
    assert_eq!(s.names("PersistentVolumeClaim"), [""; 0]);
    assert_eq!(runs(s, "p-seed"), ["shop:1"]);
    assert_eq!(runs(s, "p-migrate"), ["shop:1", "shop:2"]);
    assert_eq!(runs(s, "p-export"), ["export"]);
    [created, updated]
}

fn is_ready(platform: &Value) -> bool {
    platform.is("Ready") && platform.int("/status/observedGeneration") == platform.generation()
}

#[test]
fn killing_the_controller_at_random_points_changes_nothing() {
    let calm = Scenario::start();
    let expected = live(&calm, &|done| calm.until("the end of a stage", done));

    let s = Scenario::start();
    let (random, kills) = (std::cell::RefCell::new(fastrand::Rng::with_seed(1)), std::cell::Cell::new(0));
    let found = live(&s, &|done| {
        while !done() {
            // A new process repeats the applies whose outcome it has lost. Only writes with an effect count.
            let written = || {
                let writes = s.writes().by_controller().filter(&|it| it.code < 300 && !it.object.starts_with("Event/"));
                let effects =
                    writes.iter().map(|it| (&it.object, &it.verb, it.result.text("/metadata/resourceVersion")));
                effects.collect::<std::collections::HashSet<_>>().len()
            };
            assert!(kills.get() < 200, "it makes no progress between crashes");
            let last = written() + random.borrow_mut().usize(1..=3);
            s.until("a write", &|| written() >= last || done());
            s.kill_controller();
            kills.set(kills.get() + 1);
            s.start_controller();
        }
    });
    assert_eq!(found, expected);
    println!("killed {} times", kills.get());
    assert!(kills.get() >= 6);

    // What makes that safe, and a leader that has lost its lease harmless.
    let writes = s.writes().by_controller().filter(&|write| !write.object.starts_with("Event/"));
    for write in writes.iter().filter(|write| !write.body.is_null()) {
        let conditions = ["/metadata/resourceVersion", "/preconditions/uid"];
        // Only a write that has met several new statuses goes by the UID alone.
        let is_contended = || writes.filter(&|it| it.code == 409 && it.at < write.at).len() >= 4;
        let is_guarded = conditions.iter().any(|it| write.body.at(it).is_string());
        assert!(is_guarded || write.body.at("/metadata/uid").is_string() && is_contended(), "{write}: {}", write.body);
    }
    for write in writes.to_children().iter().filter(|write| write.code == 201) {
        let kind = write.object.split('/').next().unwrap();
        let is_noted = |it: &Value| it.annotation("platform-operator.dev/ledger").contains(&format!("\"{kind}"));
        write.assert_after(writes.iter().find(|it| it.code != 409 && is_noted(&it.body)).expect(&write.object));
    }
}

#[test]
fn an_update_goes_on_in_order_after_the_api_server_restarts() {
    let s = Scenario::with().own_plane().start();
    let p = s.platform("p", FIRST);
    p.ready();
    let token = s.secret("p-keys", "token");

    let mark = s.mark();
    s.hold("Pod/p-db-2");
    p.change(UPDATE);
    s.exists("Pod/p-db-2");
    s.plane.restart_api_server().unwrap();
    p.step("migrate.job", "Pending");
    s.release("Pod/p-db-2");
    p.ready();
    assert!(s.controller().exited().is_none());
    s.writes().since(mark).assert_waited("Deployment/p-api", &["Cluster/p-db", "Job/p-migrate"]);
    assert_eq!(runs(&s, "p-migrate"), ["shop:1", "shop:2"]);
    assert_eq!(s.secret("p-keys", "token"), token);
    assert_eq!(s.find("Deployment/p-old"), None);
}

#[test]
fn a_platform_restored_without_status_finds_its_objects_and_prunes_what_it_has_dropped() {
    let s = Scenario::start();
    let p = s.platform("p", FIRST);
    let first = p.ready();
    let (before, token) = (rendered(&s), s.secret("p-keys", "token"));

    // Backup tools leave out Jobs that have completed.
    s.kill_controller();
    s.kubectl("delete jobs --all").ok();
    put_back(&s, &lose(&s, "Platform/p"));
    p.change("{old: null, api: {dependsOn: [migrate, k]}}");
    let mark = s.mark();
    s.start_controller();
    assert_ne!(p.ready().uid(), first.uid());

    let mut expected = before;
    merge(&mut expected, &yaml("{Job/p-seed: null, Job/p-migrate: null, Deployment/p-old: null, Service/p-old: null}"));
    assert_eq!(rendered(&s), expected);
    assert_eq!(s.secret("p-keys", "token"), token);
    s.writes().since(mark).filter(&|write| write.code == 201).of("Job/*").assert_none();
    s.writes().since(mark).of("Pod/p-api-*").assert_none();
}

#[test]
fn a_platform_restored_before_its_data_waits_for_that_to_come_back() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        &format!(
            "components:
             - {{name: keys, secret: {{keys: {{token: {{}}}}}}}}
             - {{name: data, {WIDGET}}}
             - {{name: web, dependsOn: [data], app: {{image: web, env: {{TOKEN: '${{keys.token}}'}}}}}}"
        ),
    );
    p.ready();
    let token = s.secret("p-keys", "token");
    s.kill_controller();
    let [platform, children @ ..] =
        ["Platform/p", "Deployment/p-web", "Secret/p-keys", "Widget/p-data"].map(|it| lose(&s, it));
    s.start_controller();

    let mark = s.mark();
    put_back(&s, &platform);
    assert_mentions(&because(&p, "DataLost"), &["put it back from a backup"]);
    children.iter().for_each(|child| put_back(&s, child));
    p.ready();
    s.writes().since(mark).to_children().filter(&|write| write.code == 201).assert_none();
    assert_eq!(s.env("Deployment/p-web")["TOKEN"], token);
}

#[test]
fn children_that_no_status_has_listed_are_found_after_a_crash() {
    let s = Scenario::start();
    let rule =
        "{apiGroups: [platform-operator.dev], apiVersions: ['*'], operations: [UPDATE], resources: [platforms/status]}";
    let policy = s.admit_only(rule, "{expression: 'false'}");
    let spec = format!(
        "components:
        - {{name: key, secret: {{keys: {{token: {{}}}}}}, deletionPolicy: Delete}}
        - {{name: map, dependsOn: [key], resource: {{apiVersion: v1, kind: ConfigMap}}}}
        - {{name: data, {WIDGET}}}"
    );
    let [deleted, edited] = ["deleted", "edited"].map(|name| s.platform(name, &spec));
    s.until("all children", &|| s.names("ConfigMap").len() == 2 && s.names("Widget").len() == 2);
    s.kill_controller();
    assert!(deleted.get()["status"]["steps"].is_null());
    deleted.delete();
    edited.change("map: null");
    policy.lift();
    s.start_controller();
    deleted.gone();
    edited.ready();
    s.gone("ConfigMap/edited-map");
    assert_eq!([s.names("ConfigMap"), s.names("Secret")].concat(), ["edited-key"]);
    assert_eq!(s.names("Widget"), ["deleted-data", "edited-data"]);
    let writes = s.writes();
    writes.deleted("Secret/deleted-key").assert_after(&writes.deleted("ConfigMap/deleted-map"));
}
