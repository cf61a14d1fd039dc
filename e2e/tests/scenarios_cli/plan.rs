//! `plan` for one Platform, and `validate` with a cluster.

use platform_e2e::*;

use crate::support::*;

#[test]
fn plan_foretells_what_the_controller_then_does() {
    let s = Scenario::start();
    let shop = |image: &str, more: &str| {
        let components = format!(
            "[{{name: db, postgres: {{storage: 1Gi}}}}, {{name: key, secret: {{keys: {{k: {{}}}}}}}},
              {{name: migrate, job: {{image: '{image}', env: {{DSN: '${{db.uri}}'}}}}}},
              {{name: api, dependsOn: [migrate], app: {{image: '{image}', port: 80, env: {{KEY: '${{key.k}}'}}}}}}, {more}]"
        );
        manifest(&s, &components)
    };
    let before = shop(
        "shop:1",
        "{name: old, app: {image: x}}, {name: w, resource: {apiVersion: example.com/v1, kind: Widget, spec: {report: hi}}},
         {name: note, resource: {apiVersion: v1, kind: ConfigMap, data: {a: '${w.status.report}'}}},
         {name: temp, deletionPolicy: Delete, secret: {keys: {k: {}}}}",
    );
    let first = s.cli(&format!("plan -f {before}"));
    assert_eq!(first.code, 1, "{first:?}");
    assert_mentions(&first.stdout, &["+ db.cluster", "data.a: + (known later)", "9 to create."]);
    assert!(s.names("Platform").is_empty() && s.names("Cluster").is_empty());

    s.kubectl(&format!("apply -f {before}")).ok();
    let p = s.existing_platform("acme");
    p.ready();
    assert_mentions(&s.cli(&format!("plan -f {before}")).ok(), &["No changes."]);

    let after = shop("shop:2", "");
    let plan = data(&s, &format!("plan -f {after}"));
    let changes = plan.items("/items/0/changes");
    let mut actions = columns(changes, &["wave", "step", "action"]).as_array().unwrap().clone();
    actions.sort_by_key(Value::to_string);
    let expected = json!([
        [1, "migrate.job", "replace"],
        [2, "api.deployment", "update"],
        [3, "note.object", "delete"],
        [3, "old.deployment", "delete"],
        [3, "temp.secret", "delete"],
        [3, "w.object", "retain"],
    ]);
    assert_eq!(Value::from(actions), expected);
    let image = json!([{"path": "spec.template.spec.containers[main].image", "from": "shop:1", "to": "shop:2"}]);
    assert_eq!((&changes[0]["fields"], &changes[1]["fields"]), (&image, &image));
    assert_mentions(&plan.to_string(), &["the Job runs again", "its pods restart", "its data is deleted"]);

    let mark = s.mark();
    s.kubectl(&format!("apply -f {after}")).ok();
    p.ready();
    let writes = s.writes().since(mark).by_controller().to_children();
    let mut written = Vec::from_iter(writes.objects());
    let foretold = changes.iter().filter(|change| change["action"] != "retain");
    let mut foretold: Vec<_> = foretold.map(|change| change.text("/object").replace(' ', "/")).collect();
    written.sort();
    written.dedup();
    foretold.sort();
    assert_eq!(written, foretold);
    assert_eq!(s.cli(&format!("plan -f {after}")).code, 0);
}

#[test]
fn plan_shows_refusals_and_hides_secrets() {
    let s = Scenario::start();
    let secret =
        |value: &str| format!("{{name: s, resource: {{apiVersion: v1, kind: Secret, stringData: {{k: {value}}}}}}}");
    let plan = |components: String| s.cli(&format!("plan -f {}", manifest(&s, &format!("[{components}]"))));
    s.platform("acme", &format!("components: [{{name: db, postgres: {{storage: 2Gi}}}}, {}]", secret("old-key")))
        .ready();

    let shrink = plan(format!("{{name: db, postgres: {{storage: 1Gi}}}}, {}", secret("new-key")));
    assert_eq!(shrink.code, 2);
    assert_mentions(&shrink.stdout, &["✗", "2Gi", "data.k: (secret value) → (secret value)", "would be refused"]);
    assert!(["old-key", "new-key", "b2xkLWtleQ", "bmV3LWtleQ"].iter().all(|value| !shrink.stdout.contains(value)));

    let rename = plan(format!("{{name: pg, postgres: {{storage: 2Gi}}}}, {}", secret("old-key")));
    assert_mentions(
        &rename.stdout,
        &["+ pg.cluster", "needs approval", "renamedFrom: db", "Cluster acme-db is left in place"],
    );

    let invalid = plan("{name: v, resource: {apiVersion: v1, kind: Service, spec: {ports: [{port: 99999}]}}}".into());
    assert_eq!(invalid.code, 2);
    assert_mentions(&invalid.stdout, &["✗", "65535"]);
}

#[test]
fn a_cluster_lends_validate_the_schemas_of_built_in_kinds() {
    let s = Scenario::with().stopped().start();
    let validate = |ports: &str, address: &str, grace: &str| {
        let components = format!(
            "[{{name: svc, resource: {{apiVersion: v1, kind: Service, spec: {{{ports}: [{{port: 80, targetPort: http}}]}}}}}},
              {{name: api, app: {{image: x, port: 80, resources: {{limits: {{cpu: 1}}}}, env: {{A: '${{svc.spec.{address}}}'}}}},
               overrides: {{deployment: {{spec: {{template: {{spec: {{terminationGracePeriodSeconds: {grace}}}}}}}}}}}}}]"
        );
        s.cli(&format!("validate --cluster -f {}", manifest(&s, &components)))
    };
    validate("ports", "clusterIP", "5").ok();
    assert_mentions(&validate("ports", "clusterIp", "5").stderr, &["did you mean `clusterIP`?"]);
    let phrases = ["did you mean `ports`?", "whole number", "overrides.deployment.spec.template"];
    assert_mentions(&validate("prots", "clusterIP", "soon").stderr, &phrases);
}

/// The actions that `plan` gives for some components, each with its step and its error.
fn actions(s: &Scenario, components: &str) -> Value {
    let plan = data(s, &format!("plan -f {}", manifest(s, components)));
    columns(plan.items("/items/0/changes"), &["step", "action", "error"])
}

#[test]
fn plan_recreates_a_stateful_set_as_the_controller_does() {
    let s = Scenario::start();
    let set = |service: &str| {
        format!(
            "[{{name: set, recreate: true, deletionPolicy: Delete,
               resource: {{apiVersion: apps/v1, kind: StatefulSet, spec: {{
               serviceName: {service}, selector: {{matchLabels: {{app: set}}}},
               template: {{metadata: {{labels: {{app: set}}}}, spec: {{containers: [{{name: main, image: x}}]}}}}}}}}}}]"
        )
    };
    let p = s.platform("acme", &format!("components: {}", set("old")));
    p.ready();
    let before = s.get("StatefulSet/acme-set");
    assert_eq!(actions(&s, &set("new")), json!([["set.object", "replace", null]]));
    p.replace(&format!("components: {}", set("new")));
    p.ready();
    assert_ne!(s.get("StatefulSet/acme-set").uid(), before.uid());
}

#[test]
fn plan_replaces_and_removes_the_jobs_that_the_controller_does() {
    let s = Scenario::start();
    let job =
        |image: &str, run: &str| format!("[{{name: migrate, job: {{image: '{image}', run: {run}, retries: 0}}}}]");
    // A Job that cannot start is replaced when its spec changes, although it runs only once.
    let p = s.platform("acme", &format!("components: {}", job("missing:1", "Once")));
    p.step_says("migrate.job", "*", "cannot pull");
    assert_eq!(actions(&s, &job("shop:1", "Once")), json!([["migrate.job", "replace", null]]));
    p.replace(&format!("components: {}", job("shop:1", "Once")));
    p.ready();

    // Going back to a run that is done removes the failed Job, and runs nothing.
    p.replace(&format!("components: {}", job("crash:1", "OnChange")));
    p.stalled();
    assert_eq!(actions(&s, &job("shop:1", "Once")), json!([["migrate.job", "delete", null]]));
    p.replace(&format!("components: {}", job("shop:1", "Once")));
    p.ready();
    s.gone("Job/acme-migrate");
}

#[test]
fn plan_restarts_the_app_whose_secret_value_changes() {
    let s = Scenario::start();
    let components = |used: &str, other: &str| {
        format!(
            "[{{name: token, resource: {{apiVersion: v1, kind: Secret, stringData: {{used: {used}, other: {other}}}}}}},
              {{name: api, app: {{image: x, env: {{TOKEN: '${{token.used}}'}}}}}}]"
        )
    };
    s.platform("acme", &format!("components: {}", components("a", "b"))).ready();
    assert_eq!(actions(&s, &components("a", "c")), json!([["token.object", "update", null]]));
    let plan = s.cli(&format!("plan -f {}", manifest(&s, &components("c", "b")))).stdout;
    assert_mentions(&plan, &["~ api.deployment", "its pods restart", "2 to update"]);
}
