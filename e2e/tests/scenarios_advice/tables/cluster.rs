//! Faults of the whole cluster. They would disturb other cases, so they follow one another on a control plane of their own.

use platform_e2e::*;

use super::MAP;
use super::pod::claim;
use crate::case::running;
use crate::table::Table;

/// What `why` and `doctor` take for the controller. The process itself runs outside the cluster.
const CONTROLLER: &str = "
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: controller, labels: {app.kubernetes.io/name: platform-operator}}
    spec:
      selector: {matchLabels: {app: controller}}
      template:
        metadata: {labels: {app: controller}}
        spec: {containers: [{name: main, image: 'platform-operator:missing'}]}";

/// An aggregated API whose Service does not exist.
const ABSENT_API: &str = "
    apiVersion: apiregistration.k8s.io/v1
    kind: APIService
    metadata: {name: v1.example.net}
    spec: {group: example.net, version: v1, groupPriorityMinimum: 100, versionPriority: 1, service: {namespace: SPACE, name: absent}}";

fn default_class(is_default: &str) -> String {
    format!("metadata: {{annotations: {{storageclass.kubernetes.io/is-default-class: '{is_default}'}}}}")
}

pub fn cluster() -> Table {
    let gadget = "gadget: {readyWhen: 'true', resource: {apiVersion: example.net/v1, kind: Gadget}}";
    Table::of([running(&format!("{{name: a, {MAP}}}"))
        .patch("StorageClass/standard", &default_class("false"))
        .until("claims to get no class", |it| {
            let mut probe = yaml(&claim("")).at("/resource").clone();
            probe["metadata"] = json!({"name": "probe"});
            let made = it.try_send(Verb::Apply, "PersistentVolumeClaim/probe?fieldManager=probe&dryRun=All", &probe);
            made.unwrap()["spec"]["storageClassName"].is_null()
        })
        .change("db: {postgres: {}}")
        .shows("StorageClassMissing", "mark one as the default")
        .patch("StorageClass/standard", &default_class("true"))
        .recovers()
        .act("stopping the controller", |it| it.stop_controller())
        .change(&format!("b: {{{MAP}}}"))
        .why_shows("NotObserved", "run `doctor`")
        .look("kubectl platform doctor", "platform-operator")
        .apply(CONTROLLER)
        .why_shows("ControllerNotRunning", "Mend its Deployment")
        .look("kubectl describe", "platform-operator:missing")
        .apply(&CONTROLLER.replace(":missing", ":1"))
        .has("Deployment/controller", "status: {availableReplicas: 1}")
        .act("starting the controller", |it| it.start_controller())
        .recovers()
        .apply(ABSENT_API)
        .has("APIService/v1.example.net", "status: {conditions: [{reason: ServiceNotFound}]}")
        .change(gadget)
        .shows("ApiUnavailable", "Check the API server")
        .look("kubectl get apiservices", "ServiceNotFound")
        .delete("APIService/v1.example.net")
        .act("serving the kind", |it| it.create_crd("example.net", "Gadget"))
        .recovers()
        .act("stopping the controller", |it| it.stop_controller())
        .patch("Deployment/controller", "spec: {replicas: 0}")
        .delete("Platform/NAME")
        .why_shows("ControllerNotRunning", "use `release`")
        .run_printed("kubectl platform release")
        .ends_without("Platform/NAME")
        .has("Cluster/NAME-db", "{}")])
    .on(Scenario::with().own_plane().allow("example.net", "Gadget"))
}
