//! A restore reads the archive that has what is asked for, with a PostgreSQL that can read it.

use platform_e2e::*;

use crate::support::*;

/// The archive that a restored Cluster reads, and its image's tag.
fn source(s: &Scenario, id: &str) -> String {
    let cluster = s.get(&format!("Cluster/p-db-{id}"));
    let tag = cluster.text("/spec/imageName").rsplit(':').next().unwrap();
    format!("{} {tag}", cluster.text("/spec/externalClusters/0/plugin/parameters/serverName"))
}

#[test]
fn a_restore_picks_the_archive_and_the_major_or_refuses() {
    let s = Scenario::start();
    let p = backed_up(&s, "{}");
    let earlier = s.get("Cluster/p-db").text("/metadata/creationTimestamp").to_owned();
    s.hold("Backup/p-db-backup-pg17-*");
    p.change("db: {postgres: {version: 17}}");
    p.ready();

    p.change("db: {postgres: {restore: {id: r1}}}");
    assert_mentions(&because(&p, "RestoreUnreachable"), &["no base backup since its major upgrade"]);
    p.change("db: {postgres: {version: 16}}");
    assert_mentions(&because(&p, "RestoreUnreachable"), &["the latest state", "version 17", "restore.source: p-db "]);
    assert_eq!(s.names("Cluster"), ["p-db"]);
    p.change("db: {postgres: {version: 17}}");
    s.release("Backup/p-db-backup-pg17-*");
    healthy(&p);
    assert_eq!(source(&s, "r1"), "p-db_pg17 17-standard-trixie");

    // The time is from before the upgrade, and before the first restore.
    p.change(&format!("db: {{postgres: {{restore: {{id: r2, targetTime: '{earlier}'}}}}}}"));
    assert_mentions(&because(&p, "RestoreUnreachable"), &["archive p-db,", "version 16"]);
    p.change("db: {postgres: {version: null}}");
    healthy(&p);
    assert_eq!(source(&s, "r2"), "p-db 16-standard-trixie");
}

#[test]
fn the_advice_for_undoing_an_upgrade_works() {
    let s = Scenario::start();
    let p = backed_up(&s, "{}");
    p.change("db: {postgres: {version: 17}}");
    healthy(&p);
    p.change("db: {postgres: {version: 16}}");
    let advice = because(&p, "MajorDowngrade");
    let restore = &advice[advice.find("restore: {").unwrap()..=advice.find('}').unwrap()];
    p.change(&format!("db: {{postgres: {{{}}}}}", restore.replace("<a new id>", "back")));
    healthy(&p);
    assert_eq!(source(&s, "back"), "p-db 16-standard-trixie");
    assert_mentions(&s.env("Deployment/p-web")["DSN"], &["@p-db-back-rw"]);
}

#[test]
fn the_archive_of_a_lost_cluster_is_known_even_without_status() {
    let s = Scenario::start();
    let p = backed_up(&s, "{}");
    p.change("db: {postgres: {version: 17}}");
    healthy(&p);
    s.stop_controller();
    lose(&s, "Cluster/p-db");
    put_back(&s, &lose(&s, "Platform/p"));
    s.start_controller();
    because(&p, "DataLost");
    p.change("db: {postgres: {version: null, restore: {id: r1}}}");
    healthy(&p);
    assert_eq!(source(&s, "r1"), "p-db_pg17 17-standard-trixie");
}

#[test]
fn a_restore_reads_the_server_name_of_the_old_cluster_and_does_not_write_there() {
    let s = Scenario::start();
    let p = backed_up(&s, &server_name("shop-v1"));
    p.change("db: {postgres: {restore: {id: r1}}}");
    assert_mentions(&because(&p, "RestoreUnreachable"), &["would write into the archive that it reads"]);
    p.change(&format!("db: {{{}}}", server_name("shop-v2")));
    healthy(&p);
    assert_eq!(source(&s, "r1"), "shop-v1 16-standard-trixie");
    assert_eq!(archive(&s.get("Cluster/p-db-r1")), "shop-v2");
}

#[test]
fn a_restore_reads_the_old_store_when_the_same_edit_names_another() {
    let s = Scenario::start();
    let p = backed_up(&s, "{}");
    s.apply("{apiVersion: barmancloud.cnpg.io/v1, kind: ObjectStore, metadata: {name: other}}");
    p.change("db: {postgres: {backup: {objectStore: other}, restore: {id: r1}}}");
    healthy(&p);
    assert_eq!(s.get("Cluster/p-db-r1").text("/spec/externalClusters/0/plugin/parameters/barmanObjectName"), "backups");
}

#[test]
fn an_override_of_the_bootstrap_cannot_turn_a_restore_into_an_empty_database() {
    let s = Scenario::start();
    let p = backed_up(&s, "overrides: {cluster: {spec: {bootstrap: {initdb: {dataChecksums: true}}}}}");
    p.change("db: {postgres: {restore: {id: r1}}}");
    assert_mentions(&p.stalled(), &["bootstrap.initdb", "remove this override"]);
    p.change("db: {overrides: null}");
    healthy(&p);
}
