//! A component that changes its type, or who provides it, neither deletes its data nor swaps it for something empty.

use platform_e2e::*;

use crate::support::*;

const EXTERNAL: &str = "external: {host: pg.example.com, secretName: login}";

fn create_login(s: &Scenario) {
    s.create_secret("login", "{username: app, password: one, ca.crt: two}");
}

#[test]
fn an_object_that_the_spec_awaits_is_left_in_place() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        "components:
         - {name: settings, resource: {apiVersion: v1, kind: ConfigMap, data: {a: b}}}
         - {name: web, app: {image: web}}
         - {name: login, deletionPolicy: Delete, secret: {keys: {username: {}, password: {}}}}",
    );
    p.ready();
    p.replace(
        "components:
         - {name: settings, existing: {apiVersion: v1, kind: ConfigMap, name: p-settings}}
         - {name: other, existing: {apiVersion: apps/v1, kind: Deployment, name: p-web}}
         - {name: db, postgres: {external: {host: pg.example.com, secretName: p-login}}}",
    );
    p.ready();
    let left = ["ConfigMap/p-settings", "Deployment/p-web", "Secret/p-login"];
    assert_eq!(retained(&s), left);
    p.set("deletionPolicy: Delete");
    p.delete();
    p.gone();
    assert_eq!(retained(&s), left);
    assert!(deleted(&s).is_empty());
}

#[test]
fn leaving_an_external_database_waits_for_approval() {
    let s = Scenario::start();
    create_login(&s);
    let p = s.platform(
        "p",
        &format!(
            "components:
             - {{name: db, postgres: {{{EXTERNAL}}}}}
             - {{name: web, app: {{image: web, env: {{HOST: '${{db.host}}'}}}}}}"
        ),
    );
    p.ready();
    p.change("db: {postgres: {external: null, instances: 1, storage: 1Gi}}");
    assert_mentions(&because(&p, "DataReplaced"), &["Cluster p-db", "what db has been using", "put external"]);

    // Neither copy of the ledger is the only one that knows.
    for mishap in [kubectl_replace, restore] {
        s.stop_controller();
        mishap(&s, &p);
        s.start_controller();
        assert_eq!(replanned(&p).condition("Ready")["reason"], "DataReplaced");
    }
    assert!(s.names("Cluster").is_empty());
    assert_eq!(s.env("Deployment/p-web")["HOST"], "pg.example.com");

    p.annotate("approve", &token(&p, "db.cluster"));
    p.ready();
    assert_mentions(&s.env("Deployment/p-web")["HOST"], &["p-db-rw"]);
}

#[test]
fn a_default_of_a_blueprint_cannot_move_a_customer_off_an_external_database() {
    let product = Product::start("default");
    let s = &product.s;
    create_login(s);
    let release = |version: &str, default: &str| {
        format!(
            "version: {version}
schema: {{type: object, properties: {{host: {{type: string, default: '{default}'}}}}}}
components:
- name: db
  postgres:
    external: \"${{params.host == '' ? null : dyn({{'host': params.host, 'secretName': 'login'}})}}\"
- {{name: web, app: {{image: web, env: {{HOST: '${{db.host}}'}}}}}}"
        )
    };
    product.publish(&release("1.0.0", "pg.example.com"));
    let p = product.customer("p", "{}");
    p.ready();
    product.publish(&release("1.1.0", ""));
    because(&p, "DataReplaced");
    assert!(s.names("Cluster").is_empty());
    assert_eq!(s.env("Deployment/p-web")["HOST"], "pg.example.com");
}

#[test]
fn a_var_of_a_blueprint_cannot_move_a_customer_to_an_empty_volume() {
    let product = Product::start("vars");
    let s = &product.s;
    let release = |version: &str, path: &str| {
        format!(
            "version: {version}
vars: {{image: '${{blueprint.name}}:${{blueprint.version}}', path: {path}}}
components:
- {{name: web, app: {{image: '${{vars.image}}', volumes: [{{path: '${{vars.path}}', size: 1Gi}}]}}}}"
        )
    };
    let image = || s.get("Deployment/p-web").text("/spec/template/spec/containers/0/image").to_owned();
    product.publish(&release("1.0.0", "/data"));
    let p = product.customer("p", "{}");
    p.ready();
    product.publish(&release("1.1.0", "/srv"));
    because(&p, "DataReplaced");
    assert_eq!(image(), format!("{}:1.0.0", s.namespace));

    p.set("vars: {path: /data}");
    p.ready();
    assert_eq!(image(), format!("{}:1.1.0", s.namespace));
    assert_eq!(s.names("PersistentVolumeClaim"), ["p-web-data"]);
}

#[test]
fn every_other_way_from_data_in_use_to_something_empty_waits_too() {
    let s = Scenario::start();
    create_login(&s);
    s.apply("{apiVersion: example.com/v1, kind: Widget, metadata: {name: theirs}}");
    let (own, external) = ("postgres: {storage: 1Gi}", format!("postgres: {{{EXTERNAL}}}"));
    let switch = |on: bool| format!("{{name: a, when: '{}', {external}}}, {{name: b, when: '{on}', {own}}}", !on);
    let it = |fields: &str| format!("{{name: it, {fields}}}");
    let keys = "secret: {keys: {password: {}}}";
    let cases = [
        ("kafka", it("kafka: {external: {bootstrapServers: 'k:9093', secretName: login}}"), it("kafka: {}")),
        ("switch", switch(false), switch(true)),
        ("widget", it("existing: {apiVersion: example.com/v1, kind: Widget, name: theirs}"), it(WIDGET)),
        ("secret", it("existing: {apiVersion: v1, kind: Secret, name: login}"), it(keys)),
        ("type", it(WIDGET), it(own)),
        ("items", it(keys), it(&format!("forEach: [a], {keys}"))),
        (
            "name",
            it(&format!("deletionPolicy: Delete, {keys}")),
            it(&format!("deletionPolicy: Delete, objectName: new, {keys}")),
        ),
    ];
    let spec = |components: &str| format!("components: [{components}]");
    let platforms = Vec::from_iter(cases.iter().map(|(name, before, _)| s.platform(name, &spec(before))));
    platforms.iter().for_each(|p| drop(p.ready()));

    let mark = s.mark();
    for (p, (_, before, after)) in platforms.iter().zip(&cases) {
        p.replace(&spec(after));
        because(p, "DataReplaced");
        p.replace(&spec(before));
        p.ready();
    }
    s.writes().since(mark).to_children().assert_none();
}

#[test]
fn a_database_outlasts_a_move_to_an_external_one_and_is_stale_afterwards() {
    let s = Scenario::start();
    create_login(&s);
    let own = "components: [{name: db, deletionPolicy: Delete, postgres: {storage: 1Gi, databases: [{name: more}]}}]";
    let p = s.platform("p", own);
    p.ready();
    p.replace(&format!("components: [{{name: db, deletionPolicy: Delete, postgres: {{{EXTERNAL}}}}}]"));
    p.ready();
    assert_eq!(retained(&s), ["Cluster/p-db", "Database/p-db-more"]);

    p.replace(own);
    p.annotate("approve", &token(&p, "db.cluster"));
    p.ready();
    assert!(deleted(&s).is_empty());
}
