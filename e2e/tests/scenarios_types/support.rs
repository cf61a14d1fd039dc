//! Types under test, and the files that a pod would see.

use platform_e2e::*;

/// Types are cluster-scoped, so each scenario that has some gets a control plane of its own.
pub fn start() -> Scenario {
    Scenario::with().cluster_wide().start()
}

/// A ComponentType with these further fields of `spec`.
pub fn component_type(type_: &str, version: &str, spec: &str) -> String {
    let mut manifest = json!({
        "apiVersion": "platform-operator.dev/v1alpha1",
        "kind": "ComponentType",
        "metadata": {"name": format!("{type_}-{version}")},
        "spec": {"type": type_, "version": version},
    });
    merge(&mut manifest["spec"], &yaml(spec));
    manifest.to_string()
}

/// Waits until a Platform is Stalled for a reason, and gives the message.
#[track_caller]
pub fn stalled_with(p: &Platform, reason: &str) -> String {
    p.wait(reason, &|it| it.is("Stalled") && it.condition("Stalled")["reason"] == reason).message().into()
}

/// The text and the mode of a file that a workload mounts from a Secret.
#[track_caller]
pub fn secret_file(s: &Scenario, workload: &str, path: &str) -> (String, i64) {
    let pod = s.get(workload)["spec"]["template"]["spec"].take();
    let mount = pod.items("/containers/0/volumeMounts").iter().find(|it| it["mountPath"] == path).expect(path);
    let sources = pod.named("/volumes", mount.text("/name")).items("/projected/sources");
    let source = sources.iter().find(|it| *it.at("/secret/items/0/path") == mount["subPath"]).expect(path);
    (s.secret(source.text("/secret/name"), source.text("/secret/items/0/key")), source.int("/secret/items/0/mode"))
}

/// Writes of Secrets are recorded without bodies, so no other write may hold the value.
#[track_caller]
pub fn assert_only_in_secrets(s: &Scenario, value: &str) {
    assert_eq!(s.writes().filter(&|write| write.body.to_string().contains(value)).objects(), [""; 0]);
    assert!(!s.log().contains(value), "a secret value was logged");
}
