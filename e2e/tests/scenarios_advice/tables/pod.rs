//! Pods that are not created or do not run. The stand-in kubelet says which images have which fault.

use platform_e2e::Fields;

use super::{app, app_with_pod};
use crate::case::{ACCOUNT, Case, case, given, running};
use crate::table::Table;

const DESCRIBE: &str = "kubectl describe pod";
const SECRET: &str = "{apiVersion: v1, kind: Secret, metadata: {name: NAME}, stringData: {key: x}}";
const CONFIG_MAP: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: NAME}, data: {key: x}}";

pub fn pods() -> Table {
    let reading = |source: &str, name: &str, key: &str| {
        app("web", &format!("env: {{A: {{{source}KeyRef: {{name: {name}, key: {key}}}}}}}"))
    };
    let node = |spec: &str| {
        let metadata = "{name: NAME, labels: {stand-in.example.com/pool: NAME}}";
        format!(
            "{{apiVersion: v1, kind: Node, metadata: {metadata}, spec: {spec}, status: {{allocatable: {{memory: 1Gi}}}}}}"
        )
    };
    let in_pool = |memory: &str| {
        let web = app("web", &format!("resources: {{requests: {{memory: {memory}}}}}"));
        format!("{{podDefaults: {{nodeSelector: {{stand-in.example.com/pool: NAME}}}}, components: [{web}]}}")
    };
    let host_path =
        |path| app_with_pod(&format!("{{volumes: [{{name: data, hostPath: {{path: {path}, type: Directory}}}}]}}"));
    Table::of([
        given(&app_with_pod("{serviceAccountName: NAME}"))
            .shows("ServiceAccountMissing", "Create it")
            .apply(ACCOUNT)
            .recovers(),
        case().platform(&in_pool("1Mi")).shows("Unschedulable", "Add a node").apply(&node("{}")).recovers(),
        case().platform(&in_pool("1Mi")).shows("Unschedulable", "selectors").set("podDefaults: null").recovers(),
        case()
            .apply(&node("{}"))
            .platform(&in_pool("2Gi"))
            .shows("Unschedulable", "change requests")
            .change("web: {app: {resources: {requests: {memory: 512Mi}}}}")
            .recovers(),
        case()
            .apply(&node("{taints: [{key: reserved, effect: NoSchedule}]}"))
            .platform(&in_pool("1Mi"))
            .shows("Unschedulable", "tolerations")
            .set("podDefaults: {tolerations: [{key: reserved, operator: Exists}]}")
            .recovers(),
        given(&app("web:missing", ""))
            .shows("ImagePullFailed", "Check the tag")
            .components(&app("web:1", ""))
            .recovers(),
        given(&app("private.example.com/web", ""))
            .shows("ImagePullFailed", "`imagePullSecrets`")
            .apply(SECRET)
            .set("imagePullSecrets: [{name: NAME}]")
            .recovers(),
        // A Job's pods cannot be changed, so here the same edit must replace the Job.
        given("{name: task, job: {image: missing.example.com/task}}")
            .shows("ImagePullFailed", "`imageMirrors`")
            .set("imageMirrors: {missing.example.com: mirror.example.com}")
            .recovers(),
        given(&reading("secret", "NAME", "key")).shows("SecretMissing", "Create it").apply(SECRET).recovers(),
        case()
            .apply(SECRET)
            .components(&reading("secret", "NAME", "kye"))
            .shows("SecretKeyMissing", "correct the reference")
            .components(&reading("secret", "NAME", "key"))
            .recovers(),
        case()
            .apply(SECRET)
            .components(&reading("secret", "NAME", "other"))
            .shows("SecretKeyMissing", "Add the key to the Secret")
            .patch("Secret/NAME", "stringData: {other: x}")
            .recovers(),
        given(&reading("configMap", "NAME", "key")).shows("ConfigMapMissing", "Create it").apply(CONFIG_MAP).recovers(),
        case()
            .platform(&format!(
                "{{podDefaults: {{securityContext: {{runAsNonRoot: true}}}}, components: [{}]}}",
                app("web:as-root", "")
            ))
            .shows("ContainerConfigError", "`kubectl describe pod`")
            .look(DESCRIBE, "CreateContainerConfigError")
            .change("web: {app: {image: 'web:1'}}")
            .recovers(),
        given(&app("web", "command: [missing]"))
            .shows("ContainerCannotRun", "`kubectl describe pod`")
            .look(DESCRIBE, "RunContainerError")
            .change("web: {app: {command: [serve]}}")
            .recovers(),
        given(&host_path("/missing"))
            .shows("PodStuck", "`kubectl describe pod`")
            .look(DESCRIBE, "/missing is not a directory")
            .components(&host_path("/data"))
            .recovers(),
        given(&app("web:crash", ""))
            .shows("CrashLoop", "Read the exit code and log that `why` shows")
            .until("a way to the log", |it| it.printed().iter().any(|line| line.starts_with("kubectl logs")))
            .change("web: {app: {image: 'web:1'}}")
            .recovers(),
        given(&app("hungry", "resources: {limits: {memory: 64Mi}}"))
            .shows("OutOfMemory", "Raise `resources.limits.memory`")
            .change("web: {app: {resources: {limits: {memory: 256Mi}}}}")
            .recovers(),
        given(&app("healthz", "port: 80, healthPath: /healthz"))
            .shows("ProbeFailing", "Check `port`")
            .change("web: {app: {port: 8080}}")
            .recovers(),
        given(&app("healthz", "port: 8080, healthPath: /health"))
            .shows("ProbeFailing", "`healthPath`")
            .change("web: {app: {healthPath: /healthz}}")
            .recovers(),
    ])
}

pub fn claim(fields: &str) -> String {
    let spec = format!("{{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Gi}}}}, {fields}}}");
    format!("{{name: disk, resource: {{apiVersion: v1, kind: PersistentVolumeClaim, spec: {spec}}}}}")
}

pub fn volumes() -> Table {
    let class = |provisioner: &str| {
        format!(
            "{{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {{name: NAME}}, provisioner: {provisioner}}}"
        )
    };
    let volume = |name: &str| {
        let spec =
            "{storageClassName: NAME, capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /data}}";
        format!("{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: {name}}}, spec: {spec}}}")
    };
    let database = "{name: db, postgres: {storageClass: NAME}}";
    Table::of([
        given(database)
            .shows("StorageClassMissing", "Create the class")
            .apply(&class("stand-in.example.com/volumes"))
            .recovers(),
        given(database)
            .shows("StorageClassMissing", "name another and delete the empty claim")
            .change("db: {postgres: {storageClass: standard}}")
            .has("Cluster/NAME-db", "spec: {storage: {storageClass: standard}}")
            .run("kubectl delete pvc NAME-db-1 --wait=false")
            .recovers(),
        case()
            .apply(&class("kubernetes.io/no-provisioner"))
            .components(&claim("storageClassName: NAME"))
            .shows("ClaimUnbound", "add a matching volume")
            .apply(&volume("NAME"))
            .recovers(),
        running(&claim("storageClassName: standard"))
            .hold("PersistentVolumeClaim/NAME-disk")
            .set_status("PersistentVolumeClaim/NAME-disk", "phase: Lost")
            .shows("VolumeLost", "Restore the volume")
            .act("restoring the volume", move |it| {
                let claim = it.get(&it.fill("PersistentVolumeClaim/NAME-disk"));
                it.apply(&it.fill(&volume(claim.text("/spec/volumeName"))));
            })
            .release("PersistentVolumeClaim/NAME-disk")
            .recovers(),
    ])
}

pub fn pod_security() -> Table {
    Table::of([case()
        .patch("Namespace/SPACE", "metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}")
        .components(&format!("{{name: task, job: {{image: task}}}}, {}", app("web", "")))
        .shows("PodSecurityRefused", "Set security contexts in `podDefaults`")
        .set(
            "podDefaults:
               securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
               containerSecurityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}",
        )
        .recovers()])
}

impl Case {
    /// No quota controller runs, so this writes the status too.
    fn memory_quota(self, memory: &str) -> Self {
        let hard = format!("hard: {{requests.memory: {memory}}}");
        self.apply(&format!("{{apiVersion: v1, kind: ResourceQuota, metadata: {{name: NAME}}, spec: {{{hard}}}}}"))
            .set_status("ResourceQuota/NAME", &format!("{{{hard}, used: {{requests.memory: '0'}}}}"))
    }
}

pub fn quota() -> Table {
    let asking = |memory: &str| format!("web: {{app: {{resources: {{requests: {{memory: {memory}}}}}}}}}");
    Table::of([case()
        .memory_quota("1Gi")
        .components(&app("web", ""))
        .shows("QuotaExceeded", "Set the requests and limits")
        .change(&asking("1Mi"))
        .recovers()
        .change(&asking("2Gi"))
        .shows("QuotaExceeded", "ask for less")
        .change(&asking("2Mi"))
        .recovers()
        .change(&asking("3Gi"))
        .shows("QuotaExceeded", "Raise the quota")
        .memory_quota("8Gi")
        .recovers()])
}
