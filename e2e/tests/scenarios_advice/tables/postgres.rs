//! PostgreSQL. Where the stand-in lacks a fault, a case writes its status, and ends it only once the advised edit has
//! reached CloudNativePG's object.

use crate::case::{Case, case, given, running};
use crate::table::Table;

const CLUSTER: &str = "Cluster/NAME-db";
const STORE: &str = "{apiVersion: barmancloud.cnpg.io/v1, kind: ObjectStore, metadata: {name: NAME}}";
const BACKED_UP: &str = "{name: db, postgres: {storage: 2Gi, version: 17, backup: {objectStore: NAME}}}";
const TAKE_BACK: &str = "Take the change back";

fn db(fields: &str) -> String {
    format!("db: {{postgres: {{{fields}}}}}")
}

#[track_caller]
fn backed_up() -> Case {
    case().apply(STORE).components(BACKED_UP).is("BackupHealthy").ready()
}

impl Case {
    fn halt_in(self, phase: &str) -> Self {
        self.hold(CLUSTER).set_status(CLUSTER, &format!("phase: {phase}"))
    }

    /// Waits for the edit to reach an object that is held, and lets the operator go on.
    fn goes_on_with(self, object: &str, spec: &str) -> Self {
        self.has(object, &format!("spec: {spec}")).release(object)
    }
}

pub fn postgres() -> Table {
    let refusals = [
        ("StorageShrink", "storage: 1Gi"),
        ("StorageClassChange", "storageClass: standard"),
        ("StorageNotExpandable", "storage: 3Gi"),
        ("BootstrapChange", "database: other"),
    ];
    let taken_back = refusals.into_iter().fold(
        running("{name: db, postgres: {storage: 2Gi, storageClass: fixed, version: 17}}"),
        |case, (reason, change)| case.change(&db(change)).shows(reason, TAKE_BACK).take_back().recovers(),
    );
    let catalog = "{apiGroup: postgresql.cnpg.io, kind: ImageCatalog, name: absent, major: 17}";
    Table::of([
        taken_back
            .change(&db("version: 16"))
            .shows("MajorDowngrade", "Take it back")
            .take_back()
            .recovers()
            .change(&db("database: other"))
            .shows("BootstrapChange", "add the other as a further database")
            .change(&db("database: null, databases: [{name: other}]"))
            .recovers(),
        backed_up()
            .change(&db("storage: 1Gi"))
            .shows("StorageShrink", "restore a backup into a new cluster")
            .change(&db("restore: {id: small}"))
            .recovers()
            .has("Cluster/NAME-db-small", "spec: {storage: {size: 1Gi}}"),
        backed_up()
            .fail(CLUSTER, "no instance has usable data")
            .shows("Unrecoverable", "Set `restore`")
            .change(&db("restore: {id: one}"))
            .recovers(),
        given(BACKED_UP).shows("ObjectStoreMissing", "Create it").apply(STORE).recovers(),
        case()
            .apply(STORE)
            .components("{name: db, postgres: {backup: {objectStore: typo}}}")
            .shows("ObjectStoreMissing", "correct its name")
            .change(&db("backup: {objectStore: NAME}"))
            .recovers()
            .apply("{apiVersion: postgresql.cnpg.io/v1, kind: Backup, metadata: {name: NAME-base}, spec: {cluster: {name: NAME-db}, method: plugin}}")
            .has("Backup/NAME-base", "status: {phase: completed}")
            .change(&db("restore: {id: one, backup: NAME-bsae}"))
            .shows("BackupMissing", "correct its name")
            .change(&db("restore: {backup: NAME-base}"))
            .recovers(),
        case()
            .apply("{apiVersion: postgresql.cnpg.io/v1, kind: Cluster, metadata: {name: NAME-db}, spec: {instances: 2, storage: {size: 1Gi}}}")
            .has(CLUSTER, "status: {readyInstances: 2}")
            .components("{name: db, adopt: Required, postgres: {instances: 1}}")
            .shows("AdoptionShrinks", "Adopt it at its present size, then scale")
            .change(&db("instances: 2"))
            .recovers()
            .change(&db("instances: 1"))
            .ready(),
        running("{name: db, postgres: {image: 'pg:17.5'}}")
            .change(&db("image: 'pg:17.6-missing'"))
            .until("the pull to fail", |it| it.message_of("ImagePullFailed").is_some())
            .take_back()
            .shows("PrimaryWedged", "Delete the pod")
            .run("kubectl delete pod NAME-db-1 --wait=false")
            .recovers(),
        running("{name: db, postgres: {storage: 1Gi}}")
            .halt_in("Not enough disk space")
            .shows("DiskFull", "Raise `storage`")
            .change(&db("storage: 2Gi"))
            .goes_on_with(CLUSTER, "{storage: {size: 2Gi}}")
            .recovers()
            .patch(CLUSTER, r#"metadata: {annotations: {cnpg.io/fencedInstances: '["*"]'}}"#)
            .shows("Fenced", "Undo that")
            .patch(CLUSTER, "metadata: {annotations: {cnpg.io/fencedInstances: null}}")
            .recovers()
            .patch(CLUSTER, "metadata: {annotations: {cnpg.io/reconciliationLoop: disabled}}")
            .shows("Paused", "Undo that")
            .patch(CLUSTER, "metadata: {annotations: {cnpg.io/reconciliationLoop: null}}")
            .recovers(),
        case()
            .hold(CLUSTER)
            .components(&format!("{{name: db, postgres: {{}}, overrides: {{cluster: {{spec: {{imageCatalogRef: {catalog}}}}}}}}}"))
            .set_status(CLUSTER, "phase: Cluster has incomplete or invalid image catalog")
            .shows("InvalidImageCatalog", "invalid image catalog")
            .change("db: {overrides: null}")
            .goes_on_with(CLUSTER, "{imageCatalogRef: null}")
            .recovers(),
        case()
            .fail("Database/NAME-db-more", r#"role "nobody" does not exist"#)
            .components("{name: db, postgres: {databases: [{name: more, owner: nobody}]}}")
            .shows("NotApplied", r#"role "nobody" does not exist"#)
            .change(&db("databases: [{name: more, owner: app}]"))
            .goes_on_with("Database/NAME-db-more", "{owner: app}")
            .recovers(),
        backed_up()
            .fail("Archive/NAME-db", "access denied")
            .shows("ArchivingFailing", "Check the ObjectStore and its credentials")
            .release("Archive/NAME-db")
            .recovers()
            .is("BackupHealthy"),
        case()
            .apply(STORE)
            .fail("Backup/NAME-*", "access denied")
            .components(BACKED_UP)
            .shows("LastBackupFailed", "Check the ObjectStore and its credentials, then take a Backup")
            .release("Backup/NAME-*")
            .apply("{apiVersion: postgresql.cnpg.io/v1, kind: Backup, metadata: {name: NAME-now}, spec: {cluster: {name: NAME-db}, method: plugin}}")
            .recovers()
            .is("BackupHealthy"),
        backed_up()
            .fail("Backup/NAME-*", "access denied")
            .change("task: {job: {image: task, backupFirst: [db]}}")
            .shows("BackupFailed", "Mend the backup, then `retry`")
            .release("Backup/NAME-*")
            .run_printed("kubectl platform retry")
            .recovers(),
    ])
}
