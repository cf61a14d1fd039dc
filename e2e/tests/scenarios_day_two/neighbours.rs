//! Sharing objects with autoscalers, other controllers and whoever rotates a Secret.

use platform_e2e::*;

use crate::support::*;

#[test]
fn ignored_fields_and_an_autoscalers_count_outlast_an_update() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        "components:
         - {name: auto, app: {image: 'web:1', autoscale: {min: 1, max: 5}}}
         - name: tuned
           ignoreFields: ['spec.template.spec.containers[name=main].resources']
           app: {image: 'web:1', resources: {requests: {cpu: 100m}}}",
    );
    p.ready();
    let mark = s.mark();
    s.kubectl("scale deployment/p-auto --replicas=3").ok();
    s.kubectl("set resources deployment/p-tuned --requests=cpu=300m").ok();
    p.change("{auto: {app: {image: 'web:2'}}, tuned: {app: {image: 'web:2'}}}");
    p.ready();
    let writes = s.writes().since(mark).to_children().filter(&|write| write.code < 300);
    assert!(writes.of("Deployment/p-auto").iter().all(|write| write.result["spec"]["replicas"] == 3), "{writes}");
    assert_eq!(image(&s.get("Deployment/p-auto")), "web:2");
    let tuned = s.get("Deployment/p-tuned");
    assert_includes(
        tuned.at("/spec/template/spec/containers/0"),
        "{image: 'web:2', resources: {requests: {cpu: 300m}}}",
    );
    assert!(!p.events().iter().any(|event| event.contains("undid an edit")), "{:?}", p.events());
}

#[test]
fn an_app_stays_ready_while_others_scale_or_restart_it() {
    let s = Scenario::start();
    let p = s.platform("p", "components: [{name: web, app: {image: web, autoscale: {min: 1, max: 5}}}]");
    p.ready();
    s.hold("Pod/p-web-*");
    for command in [
        "annotate deployment/p-web note=hello",
        "scale deployment/p-web --replicas=3",
        "rollout restart deployment/p-web",
    ] {
        s.kubectl(command).ok();
    }
    s.wait("Deployment/p-web", &|web| web.int("/status/replicas") > 3);
    s.quiet();
    assert!(p.history().iter().skip_while(|platform| !platform.is("Ready")).all(|platform| platform.is("Ready")));
    s.fail("Pod/p-web-*", "out of memory");
    p.step("web.deployment", "Degraded");
}

#[test]
fn a_fight_over_a_field_is_named_and_backed_off_from() {
    let s = Scenario::start();
    let p =
        s.platform("p", "components: [{name: it, resource: {apiVersion: v1, kind: ConfigMap, data: {mode: ours}}}]");
    p.ready();
    s.until("the controller to back off", &|| {
        if s.get("ConfigMap/p-it")["data"]["mode"] == "ours" {
            s.patch("ConfigMap/p-it", "data: {mode: theirs}");
        }
        p.get().condition("Ready")["reason"] == "FieldConflict"
    });
    assert_mentions(p.get().message(), &["data.mode", "someone-else", "ignoreFields"]);

    // The last edit came during the pause, and is not forgotten.
    s.wait("ConfigMap/p-it", &|config| config["data"]["mode"] == "ours");
    p.ready();
    p.change("it: {ignoreFields: [data.mode]}");
    p.ready();
    s.patch("ConfigMap/p-it", "data: {mode: theirs}");
    s.quiet();
    p.ready();
    assert_eq!(s.get("ConfigMap/p-it")["data"]["mode"], "theirs");
}

#[test]
fn only_a_new_value_of_a_key_that_an_app_uses_restarts_it() {
    let s = Scenario::start();
    s.create_secret("login", "{password: one, unused: one}");
    let p = s.platform(
        "p",
        "components:
         - {name: login, existing: {apiVersion: v1, kind: Secret, name: login}}
         - {name: by-env, app: {image: web, env: {PASSWORD: '${login.password}'}}}
         - {name: by-file, app: {image: web, files: {/etc/password: '${login.password}'}}}
         - {name: never, app: {image: web, restartOnSecretChange: false, env: {PASSWORD: '${login.password}'}}}
         - {name: task, job: {image: task, env: {PASSWORD: '${login.password}'}}}",
    );
    p.ready();
    let mark = s.mark();
    s.patch("Secret/login", "metadata: {labels: {rotated: soon}, annotations: {note: hello}}");
    s.create_secret("login", "{password: one, unused: two}");
    s.stop_controller();
    s.start_controller();
    s.quiet();
    s.writes().since(mark).to_children().assert_none();

    let before = ["Deployment/p-by-env", "Deployment/p-by-file"].map(|app| s.get(app));
    s.create_secret("login", "{password: two, unused: two}");
    for app in &before {
        s.wait(&app.id(), &|now| now["spec"]["template"] != app["spec"]["template"]);
    }
    p.ready();
    let writes = s.writes().since(mark).to_children();
    assert!(writes.objects().iter().all(|object| object.starts_with("Deployment/p-by-")), "{writes}");
}
