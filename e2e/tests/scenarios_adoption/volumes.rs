//! Taking over an app that has a volume and several ports.

use platform_e2e::*;

use crate::support::*;

#[test]
fn a_volume_that_holds_data_is_never_swapped_for_an_empty_one() {
    let s = Scenario::start();
    let claim = "{accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";
    let container = "[{name: server, image: cache, volumeMounts: [{name: store, mountPath: /data}],
                       ports: [{name: tcp, containerPort: 6379}, {name: metrics, containerPort: 9121}]}]";
    let mut running = deployment("cache", 1, container);
    running["spec"]["template"]["spec"]["volumes"] = yaml("[{name: store, persistentVolumeClaim: {claimName: old}}]");
    let ports = service("cache", "[{name: redis, port: 6379}, {name: http-metrics, port: 9121}]");
    kubectl_apply(&s, &[object("v1", "PersistentVolumeClaim", "old", claim), running, ports]);
    let before = s.wait("Deployment/cache", &|it| it["status"]["availableReplicas"] == 1);
    let ports = s.get("Service/cache")["spec"]["ports"].take();

    let app = |volume: &str| {
        let ports = "[{name: tcp, port: 6379}, {name: metrics, port: 9121}]";
        format!("app: {{image: cache, ports: {ports}, volumes: [{{path: /data, {volume}}}]}}")
    };
    let p = adopt(&s, "cache", &app("size: 1Gi"));
    assert_mentions(&because(&p, "AdoptionUnclear"), &["/data", "write claim: old"]);
    assert_eq!(s.names("PersistentVolumeClaim"), ["old"]);

    p.change(&format!("it: {{{}}}", app("claim: old")));
    p.ready();
    assert_eq!(s.get("Deployment/cache")["spec"]["template"], before["spec"]["template"]);
    assert_eq!(s.get("Service/cache")["spec"]["ports"], ports);
}
