//! A major upgrade is tried and backed up first, and starts a new archive.

use platform_e2e::*;

use crate::support::*;

const CLUSTER: &str = "Cluster/p-db";

fn major(s: &Scenario) -> i64 {
    s.get(CLUSTER).int("/status/pgDataImageInfo/majorVersion")
}

#[test]
fn an_upgrade_is_tried_and_backed_up_and_then_starts_a_new_archive() {
    let s = Scenario::start();
    let p = backed_up(&s, "postgres: {instances: 2}");
    let steps =
        ["+ db.upgrade-trial", "+ db.upgrade-backup", "major upgrade from PostgreSQL 16 to 17", "offline", "one-way"];
    assert_mentions(&plan(&s, &p, "postgres: {version: 17}"), &steps);

    let mark = s.mark();
    s.hold("Backup/p-db-backup-pg17-*");
    p.change("db: {postgres: {version: 17}}");
    let upgraded = p.ready();
    assert_includes(upgraded.condition("BackupHealthy"), "{status: 'False', reason: NoBackupSinceUpgrade}");
    let cluster = s.get(CLUSTER);
    assert_eq!(cluster.text("/spec/imageName"), format!("{IMAGES}:17-standard-trixie"));
    assert_eq!(archive(&cluster), "p-db_pg17");

    let writes = s.writes().since(mark);
    let backup = writes.objects().into_iter().find(|it| it.starts_with("Backup/p-db-pg17-backup")).unwrap();
    let completed = writes.turned(backup, &|it| it["status"]["phase"] == "completed");
    writes.applied(backup).assert_after(&writes.turned("Job/p-db-pg17-trial", &|it| it.is("Complete")));
    writes.applied(CLUSTER).assert_after(&completed);
    // The last WAL of 16 must still reach the old archive.
    let moved = writes.turned(CLUSTER, &|it| archive(it) == "p-db_pg17");
    moved.assert_after(&writes.turned(CLUSTER, &|it| it.int("/status/pgDataImageInfo/majorVersion") == 17));
    s.gone("Job/p-db-pg17-trial");
    s.gone("ScheduledBackup/p-db-backup");
    s.get(backup);

    s.release("Backup/p-db-backup-pg17-*");
    healthy(&p);
    s.wait(CLUSTER, &|it| it.annotation("platform-operator.dev/backed-up") == "17");
    let mark = s.quiet();
    s.stop_controller();
    put_back(&s, &lose(&s, "Platform/p"));
    s.start_controller();
    healthy(&p);
    assert_eq!(s.get(CLUSTER)["spec"], cluster["spec"]);
    s.writes().since(mark).to_children().filter(&|write| write.verb == "delete").assert_none();

    // A job's own Backup comes after the upgrade, and is no reason to leave out the one before it.
    p.change("{db: {postgres: {version: 18}}, migrate: {job: {image: tool, backupFirst: [db]}}}");
    healthy(&p);
    assert_eq!(archive(&s.get(CLUSTER)), "p-db_pg18");
    assert!(s.names("Backup").iter().any(|it| it.starts_with("p-db-pg18-backup")));
}

#[test]
fn an_image_that_does_not_run_stops_nothing() {
    let s = Scenario::start();
    let p = backed_up(&s, "postgres: {version: null, image: 'pg:16'}");
    let mark = s.mark();
    p.change("db: {postgres: {image: 'pg:17-missing'}}");
    assert_mentions(&because(&p, "ImagePullFailed"), &["db.upgrade-trial", "pg:17-missing"]);
    p.change("db: {postgres: {image: 'pg:17-crash'}}");
    assert_mentions(&p.stalled(), &["db.upgrade-trial"]);
    s.writes().since(mark).to_children().of(CLUSTER).assert_none();

    // Without the trial, the outage and the way back are named.
    p.change("db: {postgres: {image: 'pg:17-missing'}}");
    skip_wait(&p, "db");
    p.step_says("db.cluster", "Progressing", "the database is down for a major upgrade");
    assert_mentions(&s.cli("why p").stdout, &["pg:17-missing", "go back to PostgreSQL 16"]);
    p.change("db: {postgres: {image: 'pg:16'}}");
    healthy(&p);
    assert_eq!(major(&s), 16);
}

#[test]
fn a_failed_upgrade_is_stalled_and_can_be_taken_back() {
    let s = Scenario::start();
    let p = backed_up(&s, "{}");
    let before = s.get(CLUSTER);
    s.fail("Upgrade/p-db", "an extension is missing");
    p.change("db: {postgres: {version: 17}}");
    assert_mentions(&because(&p, "UpgradeFailed"), &["the database is down", "go back to PostgreSQL 16"]);
    p.stalled();
    let why = s.cli("why p").stdout;
    assert!(why.contains("Undo the change of version") && !why.contains("retry"), "{why}");

    p.change("db: {postgres: {version: 16}}");
    healthy(&p);
    assert_eq!(s.get(CLUSTER)["spec"], before["spec"]);

    // A second attempt is tried and backed up again.
    s.release("Upgrade/p-db");
    p.change("db: {postgres: {version: 17}}");
    healthy(&p);
    assert_eq!(s.names("Backup").iter().filter(|it| it.starts_with("p-db-pg17-backup")).count(), 2);
}

#[test]
fn an_image_of_another_distribution_is_refused() {
    let s = Scenario::start();
    let p = backed_up(&s, &format!("postgres: {{version: null, image: '{IMAGES}:16'}}"));
    let mark = s.mark();
    p.change("db: {postgres: {image: null, version: 17-standard-trixie}}");
    assert_mentions(&because(&p, "DistributionChange"), &["from bullseye to trixie", "name a bullseye image"]);
    s.writes().since(mark).to_children().assert_none();
    p.change("db: {postgres: {version: 17}}");
    healthy(&p);
    assert_eq!(s.get(CLUSTER).text("/spec/imageName"), format!("{IMAGES}:17"));
}

#[test]
fn an_archive_that_the_user_names_must_change_with_the_version() {
    let s = Scenario::start();
    let p = backed_up(&s, &server_name("shop-v1"));
    p.change("db: {postgres: {version: 17}}");
    assert_mentions(&because(&p, "UpgradeUnsafe"), &["another serverName in the same edit"]);
    p.change(&format!("db: {{{}}}", server_name("shop-v2")));
    healthy(&p);
    assert_eq!((major(&s), archive(&s.get(CLUSTER))), (17, "shop-v2"));
}

#[test]
fn an_upgrade_waits_until_the_cluster_can_be_backed_up() {
    let s = Scenario::start();
    create_object_store(&s);
    let p = s.platform("p", "components: [{name: db, postgres: {version: 16}}]");
    p.ready();
    assert_mentions(&plan(&s, &p, "postgres: {version: 17}"), &["no backups"]);
    p.change("db: {postgres: {version: 17, backup: {objectStore: backups}}}");
    healthy(&p);
    assert_eq!(major(&s), 17);

    p.set("hibernate: true");
    because(&p, "Hibernated");
    p.change("db: {postgres: {version: 18}}");
    p.set("hibernate: false");
    healthy(&p);
    assert_eq!(major(&s), 18);
    for before in ["p-db-pg17-backup", "p-db-pg18-backup"] {
        assert!(s.names("Backup").iter().any(|it| it.starts_with(before)), "{before}");
    }
}

#[test]
fn an_adopted_cluster_keeps_its_archive_until_it_is_upgraded() {
    let s = Scenario::start();
    create_object_store(&s);
    let plugins = "[{name: barman-cloud.cloudnative-pg.io, isWALArchiver: true,
                     parameters: {barmanObjectName: backups, serverName: legacy}}, {name: audit.example.com}]";
    let spec = format!(
        "{{instances: 1, imageName: '{IMAGES}:16.4-minimal-bookworm', storage: {{size: 1Gi}}, plugins: {plugins}}}"
    );
    s.apply(&format!("{{apiVersion: postgresql.cnpg.io/v1, kind: Cluster, metadata: {{name: p-db}}, spec: {spec}}}"));
    let before = s.wait(CLUSTER, &|it| it.is("Ready"));
    let p = s.platform("p", "components: [{name: db, adopt: Required, postgres: {backup: {objectStore: backups}}}]");
    healthy(&p);
    assert_eq!(s.get(CLUSTER)["spec"]["plugins"], before["spec"]["plugins"]);

    p.change("db: {postgres: {version: 17}}");
    healthy(&p);
    let cluster = s.get(CLUSTER);
    assert_eq!(cluster.text("/spec/imageName"), format!("{IMAGES}:17-minimal-bookworm"));
    assert_eq!((archive(&cluster), cluster.text("/spec/plugins/1/name")), ("p-db_pg17", "audit.example.com"));
}
