//! The states in which the release is stopped. There are several, since the examples use the same names.

use platform_e2e::*;

/// A cluster at the moment of the upgrade, and what must become of it. Objects are named `Kind/name`; a trailing `*`
/// matches any rest.
pub struct Case {
    /// The name of its fixture.
    pub name: &'static str,
    /// The files of the release's `examples/` that it uses.
    pub examples: &'static [&'static str],
    /// What happens under the release, given the texts of those files. After a change here, record the fixture again.
    pub bring_up: fn(&Scenario, &[String]),
    /// What happens under this build, until every Platform can be Ready.
    pub carry_on: fn(&Scenario),
    /// The objects that this build writes to meanwhile. A revision is written to when it has proved good.
    pub changed: &'static [&'static str],
    /// The Jobs that it runs meanwhile, in order.
    pub jobs_due: &'static [&'static str],
    /// The children and volumes that outlast the deletion of every Platform.
    pub retained: &'static [&'static str],
}

/// Platforms without a Blueprint: the examples, finished `Once` jobs, a retained database and a restore.
pub const PLATFORMS: Case = Case {
    name: "platforms",
    examples: &["shop.yaml", "nginx.yaml", "any-operator.yaml"],
    bring_up: |s, examples| {
        s.create_secret("portal-licence", "key: ABC-123");
        let names: Vec<_> = examples.iter().map(|example| s.apply(example).name().to_owned()).collect();
        finish_jobs(s);
        retain_a_database(s);
        restore_a_database(s);
        names.iter().for_each(|name| drop(s.existing_platform(name).ready()));
    },
    carry_on: |s| {
        // Only the job that runs on every change is due.
        let jobs = s.existing_platform("jobs");
        jobs.replace(&jobs_spec("task:3"));
        jobs.ready();

        let (retired, database) = (s.existing_platform("retired"), s.get("Cluster/retired-old"));
        retired.change("old: {deletionPolicy: Retain, postgres: {storage: 1Gi}}");
        retired.ready();
        assert_eq!(retired.step("old.cluster", "Ready").text("/object/uid"), database.uid());
    },
    changed: &["Job/jobs-every"],
    jobs_due: &["Job/jobs-every"],
    retained: &[
        "Cluster/acme-db",
        "PersistentVolumeClaim/acme-db-*",
        "Kafka/acme-events",
        "KafkaNodePool/acme-events-*",
        "KafkaTopic/acme-events-orders",
        "KafkaUser/acme-events-*",
        "PersistentVolumeClaim/data-*",
        "Certificate/portal-cert",
        "Cluster/retired-old",
        "PersistentVolumeClaim/retired-old-1",
        "Cluster/restored-db",
        "Cluster/restored-db-one",
        "Pooler/restored-db-one-pooler",
        "ScheduledBackup/restored-db-one-backup",
        "PersistentVolumeClaim/restored-db-*",
    ],
};

fn jobs_spec(image: &str) -> String {
    format!(
        "components:
         - {{name: kept, job: {{image: '{image}', run: Once}}}}
         - {{name: swept, job: {{image: '{image}', run: Once}}}}
         - {{name: keyed, job: {{image: '{image}', runKey: one}}}}
         - {{name: every, dependsOn: [kept, swept, keyed], job: {{image: '{image}'}}}}"
    )
}

/// Leaves four finished jobs. The Jobs of three are gone, so that only the ledger says that they have run.
fn finish_jobs(s: &Scenario) {
    let p = s.platform("jobs", &jobs_spec("task:1"));
    p.ready();
    p.replace(&jobs_spec("task:2"));
    p.ready();
    for job in ["swept", "keyed", "every"] {
        s.delete(&format!("Job/jobs-{job}"));
        p.step_says(&format!("{job}.job"), "Ready", "completed earlier");
    }
}

/// Leaves a database that has left the spec and is retained, beside one that is to be deleted with its Platform.
fn retain_a_database(s: &Scenario) {
    let p = s.platform(
        "retired",
        "components:
         - {name: old, deletionPolicy: Retain, postgres: {storage: 1Gi}}
         - {name: scratch, deletionPolicy: Delete, postgres: {storage: 1Gi}}
         - {name: web, app: {image: web, env: {DSN: '${scratch.uri}'}}}",
    );
    p.ready();
    p.change("old: null");
    p.wait("a retained step", &|it| it.items("/status/steps").iter().any(|step| step["phase"] == "Retained"));
}

/// Leaves a restored Cluster in use, and the Cluster that it replaced.
fn restore_a_database(s: &Scenario) {
    s.apply("{apiVersion: barmancloud.cnpg.io/v1, kind: ObjectStore, metadata: {name: backups}}");
    let p = s.platform(
        "restored",
        "components:
         - {name: db, postgres: {storage: 1Gi, pooler: {}, backup: {objectStore: backups}}}
         - {name: web, app: {image: web, env: {DSN: '${db.uri}'}}}",
    );
    let backed_up = |platform: &Value| platform.is("Ready") && platform.is("BackupHealthy");
    p.wait("a backup", &backed_up);
    p.change("db: {postgres: {restore: {id: one}}}");
    p.wait("a backup of the new Cluster", &backed_up);
    p.step("db.cluster@restored-db", "Retained");
    s.gone("Pooler/restored-db-pooler");
}

/// A rollout between two waves: the canary soaks on 1.5.0, and an instance of an own kind is still on 1.4.0.
pub const SOAKING_ROLLOUT: Case = Case {
    name: "soaking-rollout",
    examples: &["blueprint.yaml", "own-kind.yaml"],
    bring_up: |s, examples| {
        let [blueprint, instance] = examples else { panic!("expected two examples") };
        s.apply(blueprint);
        s.wait("Blueprint/shop", &|it| it.is("Ready"));
        s.apply(instance);
        rolled_out(s, "shop");
        s.apply(&blueprint.replace("1.4.0", "1.5.0"));
        soaking(s, "shop");
    },
    carry_on: |s| {
        promote(s, "shop");
        s.wait("Shop/globex", &|it| it.is("Ready") && it.text("/status/revision").starts_with("shop-1.5.0-"));
    },
    changed: &[
        "BlueprintRevision/shop-1.5.0-*",
        "Deployment/globex-api",
        "Deployment/globex-worker-invoices",
        "Deployment/globex-worker-mail",
    ],
    jobs_due: &[],
    retained: &[
        "Cluster/acme-db",
        "Cluster/globex-db",
        "Kafka/acme-events",
        "KafkaNodePool/acme-events-*",
        "KafkaTopic/acme-events-orders",
        "KafkaUser/acme-events-*",
        "PersistentVolumeClaim/*",
    ],
};

/// A rollout in the middle of a move: the canary's migration to 1.5.0 is running, and its apps wait for it.
pub const MIGRATING_ROLLOUT: Case = Case {
    name: "migrating-rollout",
    examples: &["shop.yaml", "product.yaml", "product-customers.yaml"],
    bring_up: |s, examples| {
        let [shop, product, customers] = examples else { panic!("expected three examples") };
        s.apply(shop);
        s.existing_platform("acme").ready();
        s.create_secret("backup-credentials", "{id: AKIA, key: secret}");
        s.apply(product);
        s.wait("Blueprint/store", &|it| it.is("Ready"));
        s.apply(customers);
        for customer in ["acme", "globex"] {
            s.existing_platform(customer).wait("a backup", &|it| it.is("Ready") && it.is("BackupHealthy"));
        }
        rolled_out(s, "store");
        s.hold("Pod/acme-migrate-*");
        s.apply(&product.replace("1.4.0", "1.5.0"));
        s.wait("Job/acme-migrate", &|job| image(job).ends_with(":1.5.0") && job.int("/status/active") == 1);
        s.existing_platform("acme").step("migrate.job", "Progressing");
    },
    carry_on: |s| {
        let mark = s.mark();
        s.release("Pod/acme-migrate-*");
        promote(s, "store");
        let writes = s.writes().since(mark);
        for customer in ["acme", "globex"] {
            writes.assert_waited(&format!("Deployment/{customer}-api"), &[&format!("Job/{customer}-migrate")]);
        }
        let backup = writes.turned("Backup/globex-migrate-*", &|backup| backup["status"]["phase"] == "completed");
        writes.applied("Job/globex-migrate").assert_after(&backup);
    },
    changed: &[
        "BlueprintRevision/store-1.5.0-*",
        "Deployment/acme-api",
        "Deployment/acme-worker",
        "Deployment/acme-web",
        "Backup/globex-migrate-*",
        "Job/globex-migrate",
        "Deployment/globex-api",
        "Deployment/globex-worker",
        "Deployment/globex-web",
    ],
    jobs_due: &["Job/globex-migrate"],
    retained: &[
        "Cluster/*",
        "ObjectStore/*",
        "Backup/*",
        "ScheduledBackup/*",
        "Kafka/*",
        "KafkaNodePool/*",
        "KafkaTopic/*",
        "KafkaUser/*",
        "PersistentVolumeClaim/*",
        "Secret/acme-keys",
        "Secret/globex-keys",
        "Certificate/*",
    ],
};

/// Objects that the release took for Ready, since it could not read their status. No stand-in serves their kind.
pub const MISJUDGED: Case = Case {
    name: "misjudged",
    examples: &[],
    bring_up: |s, _| {
        let gadget = "resource: {apiVersion: example.org/v1, kind: Gadget}";
        let p = s.platform(
            "acme",
            &format!(
                "{{components: [
                  {{name: failed, objectName: failed, {gadget}}},
                  {{name: starting, objectName: starting, deletionPolicy: Delete, {gadget}}},
                  {{name: odd, objectName: odd, {gadget}}},
                  {{name: web, dependsOn: [failed, starting, odd], app: {{image: web}}}}]}}"
            ),
        );
        for (name, status) in
            [("failed", "{phase: Failed, message: no disk}"), ("starting", "phase: Pending"), ("odd", "phase: Blue")]
        {
            s.exists(&format!("Gadget/{name}"));
            s.set_status(&format!("Gadget/{name}"), status);
        }
        p.ready();
    },
    carry_on: |s| {
        let p = s.existing_platform("acme");
        p.step_says("failed.object", "Degraded", "phase is Failed: no disk");
        p.step_says("starting.object", "Degraded", "phase is Pending");
        assert_eq!(p.step("odd.object", "Ready").condition("Ready")["reason"], "Unverified");
        p.step("web.deployment", "Ready");
        assert!(!p.get().is("Stalled"));
        s.quiet();
        for name in ["failed", "starting"] {
            s.set_status(&format!("Gadget/{name}"), "phase: Running");
        }
    },
    changed: &[],
    jobs_due: &[],
    retained: &[],
};

fn image(workload: &Value) -> &str {
    workload.text("/spec/template/spec/containers/0/image")
}

#[track_caller]
fn soaking(s: &Scenario, blueprint: &str) {
    s.wait(&format!("Blueprint/{blueprint}"), &|it| it.text("/status/waves/0/phase") == "Soaking");
}

#[track_caller]
fn rolled_out(s: &Scenario, blueprint: &str) -> Value {
    s.wait(&format!("Blueprint/{blueprint}"), &|it| it.is("Ready") && it["status"]["progress"] == "2/2")
}

/// Ends the canary's soak, before which `globex` must not move, and waits until both customers run 1.5.0.
#[track_caller]
fn promote(s: &Scenario, blueprint: &str) {
    soaking(s, blueprint);
    let images = || ["Deployment/acme-api", "Deployment/globex-api"].map(|app| image(&s.get(app)).to_owned());
    assert_eq!(images(), ["registry.example.com/shop:1.5.0", "registry.example.com/shop:1.4.0"]);
    s.cli(&format!("rollout promote {blueprint}")).ok();
    assert_mentions(rolled_out(s, blueprint).text("/status/stableRevision"), &["-1.5.0-"]);
    assert_eq!(images(), ["registry.example.com/shop:1.5.0"; 2]);
}
