//! The pods of apps and jobs: ports, probes, other containers, volumes and schedules.

use platform_e2e::*;

#[test]
fn the_api_server_keeps_every_field_and_nothing_is_written_twice() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        "
        outputs: {metrics: ':${web.ports.metrics}', url: '${web.url}'}
        components:
        - {name: auth, secret: {keys: {token: {}}}}
        - name: web
          app:
            image: web
            ports: [{name: http, port: 3000}, {name: metrics, port: 9100}, {name: stats, port: 8125, protocol: UDP}]
            probes:
              readiness: {httpGet: {path: /ready, port: http}}
              liveness: {exec: {command: [check]}, initialDelaySeconds: 0}
              startup: {tcpSocket: {port: 3000}, failureThreshold: 30}
            envFrom: [{secretRef: {name: '${auth.secretName}'}, prefix: AUTH_}]
            volumes: [{path: /tmp, temporary: true}]
            init: [{name: assets, args: [compile]}]
            sidecars: [{name: proxy, image: proxy, env: {TOKEN: '${auth.token}'}}]
            strategy: {rollingUpdate: {maxUnavailable: 0}}
        - {name: migrate, job: {image: web, init: [{name: wait}], sidecars: [{name: proxy, image: proxy}]}}",
    );
    assert_includes(
        &p.ready()["status"]["outputs"],
        &format!("{{metrics: ':9100', url: 'http://p-web.{}.svc:3000'}}", s.namespace),
    );
    let pod = s.get("Deployment/p-web")["spec"]["template"]["spec"].take();
    assert_includes(pod.named("/volumes", "tmp"), "emptyDir: {}");
    assert_includes(
        pod.named("/initContainers", "assets"),
        "{image: web, volumeMounts: [{mountPath: /tmp, name: tmp}]}",
    );
    assert_eq!(pod.named("/containers", "proxy").text("/env/0/valueFrom/secretKeyRef/key"), "token");
    assert_eq!(pod.named("/containers", "main").text("/readinessProbe/httpGet/path"), "/ready");
    assert_includes(s.get("Service/p-web").named("/spec/ports", "stats"), "{port: 8125, protocol: UDP}");
    let job = s.get("Job/p-migrate")["spec"]["template"]["spec"].take();
    assert_eq!((job.items("/containers").len(), job.text("/initContainers/0/restartPolicy")), (1, "Always"));

    let mark = s.quiet();
    s.stop_controller();
    s.start_controller();
    p.set("outputs: {again: 'yes'}");
    p.ready();
    s.writes().since(mark).to_children().assert_none();
}

#[test]
fn a_secret_in_env_from_replaces_the_pods_when_any_key_changes() {
    let s = Scenario::start();
    s.create_secret("settings", "{A: one}");
    let sources = "[{secretRef: {name: settings}}, {secretRef: {name: absent, optional: true}}]";
    s.platform("p", &format!("components: [{{name: web, app: {{image: web, envFrom: {sources}}}}}]")).ready();
    let before = s.get("Deployment/p-web")["spec"]["template"].take();
    s.patch("Secret/settings", "stringData: {B: two}");
    s.wait("Deployment/p-web", &|it| it["spec"]["template"] != before);
}

#[test]
fn a_sized_volume_is_data() {
    let s = Scenario::start();
    let p = s.platform("p", "components: [{name: cache, app: {image: cache}}]");
    p.ready();
    let volume = |fields: &str| p.change(&format!("cache: {{app: {{volumes: [{{{fields}}}]}}}}"));
    let reason = |reason: &str| p.wait(reason, &|it| it.condition("Ready")["reason"] == reason).message().to_owned();
    volume("path: /data, size: 2Gi");
    p.ready();
    assert_eq!(s.get("Deployment/p-cache")["spec"]["strategy"], yaml("type: Recreate"));
    let claim = s.get("PersistentVolumeClaim/p-cache-data");

    let mark = s.mark();
    volume("path: /data, size: 1Gi");
    assert_mentions(&p.stalled(), &["2Gi", "1Gi"]);
    volume("path: /var/data, size: 2Gi");
    assert_mentions(&reason("DataReplaced"), &["p-cache-var-data", "p-cache-data"]);
    s.writes().since(mark).to_children().assert_none();

    volume("path: /var/data, name: data, size: 2Gi");
    p.ready();
    assert_eq!(s.names("PersistentVolumeClaim"), ["p-cache-data"]);
    p.delete();
    p.gone();
    let kept = s.get("PersistentVolumeClaim/p-cache-data");
    assert!(kept.uid() == claim.uid() && !kept.terminating());
}

#[test]
fn a_scheduled_job_follows_its_dependencies_and_is_suspended_in_hibernation() {
    let s = Scenario::start();
    let mark = s.mark();
    let p = s.platform(
        "p",
        "
        components:
        - {name: db, postgres: {}}
        - name: digest
          forEach: [daily]
          job: {image: web, env: {URL: '${db.uri}'}, schedule: '0 6 * * *', timeZone: Europe/Berlin}",
    );
    p.ready();
    s.writes().since(mark).assert_waited("CronJob/p-digest-daily", &["Cluster/p-db"]);
    let spec = || s.get("CronJob/p-digest-daily")["spec"].take();
    assert_includes(&spec(), "{timeZone: Europe/Berlin, concurrencyPolicy: Forbid, suspend: false}");

    p.set("hibernate: true");
    p.wait("Hibernated", &|it| it.condition("Ready")["reason"] == "Hibernated");
    assert_eq!(spec()["suspend"], true);
    p.set("hibernate: false");
    p.ready();
    assert_eq!(spec()["suspend"], false);

    p.change("digest: {job: {schedule: null, timeZone: null}}");
    p.ready();
    s.gone("CronJob/p-digest-daily");
    assert_eq!(s.names("Job"), ["p-digest-daily"]);
}

#[test]
fn a_claim_stays_while_the_object_that_names_its_path_is_gone() {
    let s = Scenario::start();
    let layout = "{apiVersion: v1, kind: ConfigMap, metadata: {name: layout}, data: {path: /data}}";
    s.apply(layout);
    let p = s.platform(
        "p",
        "
        components:
        - {name: layout, existing: {apiVersion: v1, kind: ConfigMap, name: layout}}
        - {name: web, app: {image: web, volumes: [{path: '${layout.data.path}', size: 1Gi, deletionPolicy: Delete}]}}",
    );
    p.ready();
    let mark = s.mark();
    s.delete("ConfigMap/layout");
    p.wait("not Ready", &|it| !it.is("Ready"));
    s.apply(layout);
    p.ready();
    s.writes().since(mark).to_children().assert_none();
}
