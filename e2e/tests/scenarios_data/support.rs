//! What the scenarios share.

use platform_e2e::*;

pub use crate::day_two::{WIDGET, because, lose, put_back, runs, skip_wait, token};

/// The fields of a component that is a volume claim.
pub const CLAIM: &str = "resource: {apiVersion: v1, kind: PersistentVolumeClaim,
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}";
/// A component that keeps a spec from compiling, for [`Platform::change`].
pub const TYPO: &str = "typo: {dependsOn: [nothing], app: {image: web}}";

/// What `list --retained` shows, as `Kind/name`, sorted.
#[track_caller]
pub fn retained(s: &Scenario) -> Vec<String> {
    let list: Value = serde_json::from_str(&s.cli("list --retained -o json").ok()).unwrap();
    let id = |it: &Value| format!("{}/{}", it.text("/kind").split('.').next().unwrap(), it.text("/name"));
    let mut ids = Vec::from_iter(list.items("/items").iter().map(id));
    ids.sort();
    ids
}

/// The objects that the controller has asked to delete, sorted.
pub fn deleted(s: &Scenario) -> Vec<String> {
    let deletions = s.writes().to_children().filter(&|write| write.verb == "delete");
    std::collections::BTreeSet::from_iter(deletions.objects().into_iter().map(String::from)).into_iter().collect()
}

/// Makes the ServiceAccount `deployer`, which may do anything.
pub fn create_deployer(s: &Scenario) {
    s.kubectl("create serviceaccount deployer").ok();
    let namespace = &s.namespace;
    let binding = format!("{namespace} --clusterrole=cluster-admin --serviceaccount={namespace}:deployer");
    s.kubectl(&format!("create clusterrolebinding {binding}")).ok();
}

/// Runs `kubectl replace` with the Platform's own spec, which drops its annotations and its finalizer.
pub fn kubectl_replace(s: &Scenario, p: &Platform) {
    // kubectl sends the resource version that it has just read, so a write of the controller may come in between.
    s.until("kubectl replace to succeed", &|| {
        let it = p.get();
        let file =
            json!({"apiVersion": it["apiVersion"], "kind": "Platform", "metadata": {"name": it.name()}, "spec": it["spec"]});
        s.kubectl(&format!("replace -f {}", s.file("platform.json", &file.to_string()))).code == 0
    });
}

/// Has a backup tool restore the Platform: with its annotations, a new UID and no status. The controller must be stopped.
pub fn restore(s: &Scenario, p: &Platform) {
    put_back(s, &lose(s, &p.get().id()));
}

/// Waits until the controller has planned the Platform again, and gives it. A retry would rerun a failed job, and most
/// edits a job's Pod, so this edits an output.
#[track_caller]
pub fn replanned(p: &Platform) -> Value {
    p.set(&format!("outputs: {{generation: '{}'}}", p.get().generation()));
    p.wait("to be Ready or Stalled", &|it| it.is("Ready") || it.is("Stalled"))
}

/// A scenario with a Blueprint. Its controller is a shard, so that it can share the control plane.
pub struct Product {
    pub s: Scenario,
    labels: Value,
}

impl Product {
    pub fn start(shard: &str) -> Self {
        let selector = format!("--watch-label-selector example.com/shard={shard}");
        let s = Scenario::with().values("watchNamespaces: []").flags(&selector).start();
        Self { s, labels: json!({"example.com/shard": shard}) }
    }

    pub fn publish(&self, spec: &str) {
        self.apply("Blueprint", &self.s.namespace, yaml(spec));
    }

    pub fn customer(&self, name: &str, parameters: &str) -> Platform<'_> {
        self.apply("Platform", name, json!({"blueprint": {"name": self.s.namespace}, "parameters": yaml(parameters)}));
        self.s.existing_platform(name)
    }

    fn apply(&self, kind: &str, name: &str, spec: Value) {
        let metadata = json!({"name": name, "labels": self.labels});
        let object =
            json!({"apiVersion": "platform-operator.dev/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec});
        self.s.try_apply(&object).unwrap();
    }
}
