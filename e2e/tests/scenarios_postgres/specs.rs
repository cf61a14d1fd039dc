//! Specs that CloudNativePG would refuse, or take in another way than they are meant.

use platform_e2e::*;

use crate::support::*;

#[test]
fn a_new_image_and_a_new_parameter_reach_the_cluster_in_two_edits() {
    let s = Scenario::start();
    let switchover = "overrides: {cluster: {spec: {primaryUpdateMethod: switchover}}}";
    let p = s.platform("p", &format!("components: [{{name: db, postgres: {{version: '17.5'}}, {switchover}}}]"));
    p.ready();
    // The real webhook's rule.
    let _webhook = s.admit_only(
        "{apiGroups: [postgresql.cnpg.io], apiVersions: [v1], operations: [UPDATE], resources: [clusters]}",
        "{message: not both, expression: 'object.spec.imageName == oldObject.spec.imageName || object.spec.postgresql == oldObject.spec.postgresql'}",
    );
    let edit = "postgres: {version: '17.6', config: {max_connections: 200}}";
    let planned = plan(&s, &p, edit);
    assert!(
        planned.contains("17.6") && planned.contains("max_connections") && !planned.contains("not both"),
        "{planned}"
    );
    p.change(&format!("db: {{{edit}}}"));
    p.ready();
    let expected = format!("{{imageName: '{IMAGES}:17.6', postgresql: {{parameters: {{max_connections: '200'}}}}}}");
    assert_includes(&s.get("Cluster/p-db")["spec"], &expected);
}

#[test]
fn a_password_that_needs_escaping_gives_no_broken_uri() {
    let s = Scenario::start();
    s.create_secret("login", "{username: app, password: 'p@ss/w0rd#1'}");
    let spec =
        "{instances: 1, storage: {size: 1Gi}, bootstrap: {initdb: {database: app, owner: app, secret: {name: login}}}}";
    s.apply(&format!("{{apiVersion: postgresql.cnpg.io/v1, kind: Cluster, metadata: {{name: p-db}}, spec: {spec}}}"));
    let p = s.platform(
        "p",
        "components: [{name: db, adopt: Required, postgres: {}}, {name: web, app: {image: web, env: {DSN: '${db.uri}'}}}]",
    );
    let message = because(&p, "AwaitingValue");
    assert_mentions(&message, &["need escaping", "add the key uri"]);
    assert!(!message.contains("w0rd") && s.names("Deployment").is_empty());
    s.patch("Secret/login", "stringData: {uri: 'postgresql://app:p%40ss%2Fw0rd%231@p-db-rw/app'}");
    p.ready();
    assert_mentions(&s.env("Deployment/p-web")["DSN"], &["p%40ss"]);
}

#[test]
fn another_way_to_bootstrap_replaces_ours() {
    let s = Scenario::start();
    let spec = "{bootstrap: {pg_basebackup: {source: old}}, externalClusters: [{name: old, connectionParameters: {host: old}}]}";
    let p = s.platform(
        "p",
        &format!("components: [{{name: db, postgres: {{database: shop}}, overrides: {{cluster: {{spec: {spec}}}}}}}]"),
    );
    p.ready();
    let expected = yaml("pg_basebackup: {source: old, database: shop, owner: shop}");
    assert_eq!(s.get("Cluster/p-db")["spec"]["bootstrap"], expected);
    assert_eq!(s.writes().to_children().of("Cluster/p-db").iter().count(), 1);
}
