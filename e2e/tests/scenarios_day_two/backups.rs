//! Backups have a signal of their own, and a restore builds a new Cluster beside the old one.

use platform_e2e::*;

use crate::support::*;

const BACKED_UP: &str = "
    components:
    - name: db
      postgres:
        storage: 2Gi
        version: 16
        database: shop
        databases: [{name: scratch, deletionPolicy: Delete}]
        pooler: {}
        backup: {objectStore: backups}
    - {name: web, app: {image: web, env: {DSN: '${db.uri}'}}}";

fn backed_up(s: &Scenario) -> Platform<'_> {
    create_object_store(s);
    let p = s.platform("p", BACKED_UP);
    p.wait("a backup", &|platform| platform.is("Ready") && platform.is("BackupHealthy"));
    p
}

fn source(cluster: &Value) -> &str {
    cluster.text("/spec/externalClusters/0/plugin/parameters/serverName")
}

#[test]
fn failing_archiving_shows_although_the_cluster_stays_ready() {
    let s = Scenario::start();
    let p = backed_up(&s);
    s.fail("Archive/p-db", "access denied");
    let platform = p.wait("the failure", &|platform| platform.condition("BackupHealthy")["status"] == "False");
    assert!(platform.is("Ready"));
    assert_includes(
        platform.condition("BackupHealthy"),
        "{reason: ArchivingFailing, message: 'db.cluster: access denied'}",
    );
    p.event(&["Warning", "access denied"]);
    s.release("Archive/p-db");
    p.wait("the recovery", &|platform| platform.is("BackupHealthy"));
}

#[test]
fn a_cluster_is_never_given_an_object_store_that_is_not_there() {
    let s = Scenario::start();
    let p = s.platform("p", BACKED_UP);
    assert_mentions(&because(&p, "ObjectStoreMissing"), &["db.cluster", "ObjectStore backups"]);
    s.writes().to_children().assert_none();
    create_object_store(&s);
    p.ready();

    let mark = s.mark();
    p.change("db: {postgres: {backup: {objectStore: typo}}}");
    assert_mentions(&because(&p, "ObjectStoreMissing"), &["ObjectStore typo"]);
    p.change("db: {postgres: {backup: {objectStore: backups}, restore: {id: one, objectStore: elsewhere}}}");
    p.step_says("db.cluster", "Pending", "ObjectStore elsewhere");
    p.change("db: {postgres: {restore: {objectStore: null, backup: base}}}");
    assert_mentions(&because(&p, "BackupMissing"), &["Backup base"]);
    p.change("db: {postgres: {restore: null}}");
    p.ready();
    s.writes().since(mark).to_children().assert_none();
}

#[test]
fn an_object_store_that_has_gone_is_named_as_the_cause() {
    let s = Scenario::start();
    let p = backed_up(&s);
    s.delete("ObjectStore/backups");
    p.change("db: {postgres: {instances: 3}}");
    p.step_says("db.cluster", "Progressing", "halted Cluster p-db: ObjectStore backups does not exist");
    create_object_store(&s);
    p.ready();
}

#[test]
fn a_restore_moves_dependents_once_it_is_ready_and_retains_the_old_cluster() {
    let s = Scenario::start();
    let p = backed_up(&s);
    let old = s.get("Cluster/p-db");

    let mark = s.mark();
    s.hold("Cluster/p-db-one");
    p.change("db: {postgres: {restore: {id: one, targetTime: '2030-01-31T09:00:00Z'}}}");
    let new = s.exists("Cluster/p-db-one");
    assert_includes(
        &new["spec"],
        "{storage: {size: 2Gi}, bootstrap: {recovery: {database: shop, recoveryTarget: {targetTime: '2030-01-31T09:00:00Z'}}}}",
    );
    assert_eq!(source(&new), "p-db");
    p.step_says("web.deployment", "Pending", "db.cluster");
    assert_mentions(&s.env("Deployment/p-web")["DSN"], &["@p-db-rw"]);

    // Archiving works only into a path that no other Cluster has written to.
    s.release("Cluster/p-db-one");
    p.wait("a backup of the new Cluster", &|platform| platform.is("Ready") && platform.is("BackupHealthy"));
    assert_mentions(&s.env("Deployment/p-web")["DSN"], &["@p-db-one-rw"]);
    p.step("db.cluster@p-db", "Retained");
    p.step("db.database.scratch@p-db-scratch", "Retained");
    assert_eq!(s.get("Cluster/p-db")["metadata"]["generation"], old["metadata"]["generation"]);
    assert_eq!([s.names("Pooler"), s.names("ScheduledBackup")], [["p-db-one-pooler"], ["p-db-one-backup"]]);
    let writes = s.writes().since(mark);
    writes.assert_waited("Deployment/p-web", &["Cluster/p-db-one"]);
    writes.deleted("Pooler/p-db-pooler").assert_after(&writes.ready("Deployment/p-web"));

    p.change("db: {postgres: {restore: {targetTime: '2030-01-31T08:00:00Z'}}}");
    assert_mentions(&p.stalled(), &["restore.id", "a new id"]);
    p.change("db: {postgres: {restore: {id: two}}}");
    p.ready();
    assert_eq!(source(&s.get("Cluster/p-db-two")), "p-db-one");

    // Dropping `restore` would go back to the first Cluster and its stale data.
    p.change("db: {postgres: {restore: null}}");
    assert_mentions(&because(&p, "DataReplaced"), &["Cluster p-db ", "p-db-two"]);
    assert_mentions(&s.env("Deployment/p-web")["DSN"], &["@p-db-two-rw"]);
}

#[test]
fn a_restore_that_fails_leaves_the_old_cluster_serving_and_can_be_taken_back() {
    let s = Scenario::start();
    let p = backed_up(&s);
    let web = s.get("Deployment/p-web");
    p.change("db: {postgres: {restore: {id: one, source: typo}}}");
    assert_mentions(&p.stalled(), &["db.cluster", "p-db-one-1"]);

    p.change("db: {postgres: {restore: null}}");
    p.ready();
    assert_eq!(s.get("Deployment/p-web"), web);
    s.writes().to_children().filter(&|write| write.verb == "delete").assert_none();
}

#[test]
fn a_cluster_that_was_lost_can_be_restored_from_its_archive() {
    let s = Scenario::start();
    let p = backed_up(&s);
    p.change("db: {postgres: {restore: {id: one}}}");
    p.wait("a backup of the new Cluster", &|platform| platform.is("Ready") && platform.is("BackupHealthy"));
    s.delete("Cluster/p-db-one");
    because(&p, "DataLost");
    p.change("db: {postgres: {restore: {id: two}}}");
    p.ready();
    assert_eq!(source(&s.get("Cluster/p-db-two")), "p-db-one");
    assert_mentions(&s.env("Deployment/p-web")["DSN"], &["@p-db-two-rw"]);
}
