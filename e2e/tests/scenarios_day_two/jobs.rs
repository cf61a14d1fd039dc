//! A job runs when it should, once, and never beside an earlier run.

use platform_e2e::*;

use crate::support::*;

const RELEASE: &str = "
    components:
    - {name: migrate, job: {image: 'shop:1', retries: 0}}
    - {name: api, dependsOn: [migrate], app: {image: 'shop:1'}}";

fn release(p: &Platform, tag: &str) {
    p.change(&format!("{{migrate: {{job: {{image: 'shop:{tag}'}}}}, api: {{app: {{image: 'shop:{tag}'}}}}}}"));
}

#[test]
fn each_kind_of_job_runs_when_it_says() {
    let s = Scenario::start();
    let spec = |tag: &str, key: &str| {
        format!(
            "components:
             - {{name: change, job: {{image: '{tag}'}}}}
             - {{name: once, job: {{image: '{tag}', run: Once}}}}
             - {{name: keyed, job: {{image: '{tag}', runKey: '{key}'}}}}"
        )
    };
    let p = s.platform("p", &spec("a", "1"));
    p.ready();
    for (tag, key) in [("b", "1"), ("c", "2"), ("a", "1")] {
        p.replace(&spec(tag, key));
        p.ready();
    }

    // Neither what the Platform adds to a Job nor the removal of a finished one is a reason to run.
    p.set("{commonLabels: {team: a}, podDefaults: {nodeSelector: {pool: b}}}");
    p.ready();
    s.kubectl("delete jobs --all").ok();
    p.step_says("change.job", "Ready", "completed earlier");
    p.change("once: null");
    p.ready();
    p.replace(&spec("a", "1"));
    p.ready();
    assert_eq!(runs(&s, "p-change"), ["a", "b", "c", "a"]);
    assert_eq!(runs(&s, "p-once"), ["a"]);
    assert_eq!(runs(&s, "p-keyed"), ["a", "c"]);
}

#[test]
fn a_failed_migration_stops_the_release_and_going_back_runs_nothing() {
    let s = Scenario::start();
    let p = s.platform("p", RELEASE);
    p.ready();
    let serving = s.get("Deployment/p-api");

    release(&p, "2-crash");
    p.step_says("migrate.job", "Failed", "exit");
    assert_mentions(&p.stalled(), &["migrate.job", "p-migrate-", "platform-operator.dev/retry"]);
    p.step_says("api.deployment", "Pending", "migrate.job, which has failed");
    p.event(&["Warning", "migrate.job"]);

    release(&p, "1");
    p.ready();
    assert_eq!(runs(&s, "p-migrate"), ["shop:1", "shop:2-crash"]);
    assert_eq!(s.get("Deployment/p-api"), serving);
}

#[test]
fn each_new_value_of_retry_runs_a_failed_job_once_more() {
    let s = Scenario::start();
    s.fail("Pod/p-migrate-*", "the lock is taken");
    let p = s.platform("p", RELEASE);
    let first = s.wait("Job/p-migrate", &|job| job.is("Failed"));
    p.stalled();
    p.annotate("retry", "1");
    s.wait("Job/p-migrate", &|job| job.uid() != first.uid() && job.is("Failed"));
    s.quiet();
    assert_eq!(runs(&s, "p-migrate").len(), 2);

    s.release("Pod/p-migrate-*");
    p.annotate("retry", "2");
    p.ready();
    p.annotate("retry", "3");
    assert!(p.wait("the retry", &|platform| platform["status"]["lastHandledRetry"] == "3").is("Ready"));
    assert_eq!(runs(&s, "p-migrate").len(), 3);
}

#[test]
fn quick_edits_never_overlap_two_migrations() {
    let s = Scenario::start();
    s.hold("Pod/p-migrate-*");
    let p = s.platform("p", RELEASE);
    s.until("the migration to run", &|| s.list("Pod").iter().any(|pod| pod["status"]["phase"] == "Running"));
    let pod = s.list("Pod")[0].id();
    for tag in ["2", "3"] {
        release(&p, tag);
        p.step_says("migrate.job", "Progressing", "an earlier run");
    }
    s.release("Pod/p-migrate-*");
    p.ready();

    assert_eq!(runs(&s, "p-migrate"), ["shop:1", "shop:3"]);
    let writes = s.writes();
    let deletion = writes.deleted("Job/p-migrate");
    assert_eq!(deletion.body["propagationPolicy"], "Foreground");
    deletion.assert_after(&writes.turned("Job/p-migrate", &|job| job.is("Complete")));
    writes.turned("Job/p-migrate", &|job| image(job) == "shop:3").assert_after(&writes.gone(&pod));
    assert_eq!(image(&writes.applied("Deployment/p-api").result), "shop:3");
}

#[test]
fn a_job_whose_image_cannot_be_pulled_gives_way_to_a_mended_one() {
    let s = Scenario::start();
    let p = s.platform("p", &RELEASE.replace("shop:1", "shop:missing"));
    p.step_says("migrate.job", "Progressing", "shop:missing");
    release(&p, "1");
    p.ready();
    assert_eq!(runs(&s, "p-migrate"), ["shop:missing", "shop:1"]);
}

#[test]
fn backup_first_completes_a_backup_before_each_run() {
    let s = Scenario::start();
    create_object_store(&s);
    let p = s.platform(
        "p",
        "components:
         - {name: db, postgres: {storage: 1Gi, backup: {objectStore: backups}}}
         - {name: migrate, job: {image: 'shop:1', backupFirst: [db]}}",
    );
    p.ready();

    s.fail("Backup/p-migrate-*", "the bucket is full");
    p.change("migrate: {job: {image: 'shop:2'}}");
    assert_mentions(&p.stalled(), &["migrate.backup.db", "the bucket is full"]);
    s.hold("Backup/p-migrate-*");
    p.annotate("retry", "1");
    let backup = p.step_says("migrate.backup.db", "Progressing", "running")["object"].text("/name").to_owned();
    assert_eq!(runs(&s, "p-migrate"), ["shop:1"]);

    let mark = s.mark();
    s.release("Backup/p-migrate-*");
    p.ready();
    let writes = s.writes().since(mark);
    let completed = writes.turned(&format!("Backup/{backup}"), &|it| it["status"]["phase"] == "completed");
    writes.applied("Job/p-migrate").assert_after(&completed);
    assert_eq!(s.names("Backup").iter().filter(|name| name.starts_with("p-migrate")).count(), 2);
}

#[test]
fn a_backup_is_not_taken_in_the_middle_of_an_earlier_run() {
    let s = Scenario::start();
    create_object_store(&s);
    s.hold("Pod/p-migrate-*");
    let p = s.platform(
        "p",
        "components:
         - {name: db, postgres: {storage: 1Gi, backup: {objectStore: backups}}}
         - {name: migrate, job: {image: 'shop:1', backupFirst: [db]}}",
    );
    let migrating = |pod: &Value| pod.name().starts_with("p-migrate") && pod["status"]["phase"] == "Running";
    s.until("the migration to run", &|| s.list("Pod").iter().any(migrating));
    let mark = s.mark();
    p.change("migrate: {job: {image: 'shop:2'}}");
    p.step_says("migrate.backup.db", "Pending", "Job p-migrate");
    s.release("Pod/p-migrate-*");
    p.ready();
    let writes = s.writes().since(mark);
    writes.applied("Backup/*").assert_after(&writes.turned("Job/p-migrate", &|job| job.is("Complete")));
}

#[test]
fn a_before_delete_job_runs_before_anything_goes_and_its_backup_stays() {
    let s = Scenario::start();
    create_object_store(&s);
    let p = s.platform(
        "p",
        "{deletionPolicy: Delete, components: [
           {name: db, postgres: {storage: 1Gi, backup: {objectStore: backups}}},
           {name: web, app: {image: web, env: {DSN: '${db.uri}'}}},
           {name: export, job: {image: export, run: BeforeDelete, backupFirst: [db], env: {DSN: '${db.uri}'}}}]}",
    );
    p.ready();
    assert!(runs(&s, "p-export").is_empty());

    s.hold("Pod/p-export-*");
    p.delete();
    p.wait("to name the job", &|platform| platform.message().contains("export.job"));
    s.release("Pod/p-export-*");
    p.gone();
    let writes = s.writes();
    writes.deleted("*").assert_after(&writes.ready("Job/p-export"));
    assert_eq!(runs(&s, "p-export"), ["export"]);
    let left: Vec<_> = children(&s).into_keys().collect();
    assert!(matches!(&left[..], [backup] if backup.starts_with("Backup/p-export-db-")), "{left:?}");
}

#[test]
fn a_failed_before_delete_job_holds_the_deletion_until_it_is_skipped() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        "components:
         - {name: web, app: {image: web}}
         - {name: export, dependsOn: [web], job: {image: crash, run: BeforeDelete, retries: 0}}",
    );
    p.ready();
    p.delete();
    let message = p.stalled();
    assert!(!s.get("Deployment/p-web").terminating());
    p.annotate("skip-wait", message.split_once("platform-operator.dev/skip-wait=").expect(&message).1);
    p.gone();
    assert!(children(&s).is_empty());
}
