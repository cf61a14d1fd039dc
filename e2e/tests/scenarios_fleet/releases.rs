//! What a release may bring besides its components: types, irreversible jobs, and defaults for every child.

use platform_e2e::*;

use crate::support::*;

fn publish_type(f: &Fleet, version: &str) {
    f.apply(&format!(
        "{{apiVersion: platform-operator.dev/v1alpha1, kind: ComponentType, metadata: {{name: part-{version}}},
           spec: {{type: part, version: {version}, components: [{}]}}}}",
        widget(version)
    ));
}

#[test]
fn a_new_version_of_a_type_goes_out_in_waves() {
    let f = Fleet::on(Scenario::with().cluster_wide());
    let spec = |version: &str| {
        format!(
            "version: {version}
rollout: {{waves: [{{name: canary, selector: {{matchLabels: {{ring: canary}}}}}}, {{name: rest}}]}}
components: [{{name: it, use: {{type: part, version: {version}}}}}]"
        )
    };
    f.publish(&spec("1.0.0"));
    f.reason("TypeNotFound");
    publish_type(&f, "1.0.0");
    ["canary", "main"].iter().for_each(|name| drop(f.customer(name, "{}")));
    f.rolled_out(2);

    let mark = f.quiet();
    publish_type(&f, "1.1.0");
    f.quiet();
    assert!(touched(&f.writes().since(mark)).is_empty());
    f.hold("Widget/canary-it-app");
    f.publish(&spec("1.1.0"));
    f.state("who holds the wave", &|it| it.text("/status/waves/0/waitingFor/0/message").contains("it.app.object"));
    assert_mentions(&f.cli(&format!("rollout status {}", f.namespace)).stdout, &["waits for", "/canary", "it.app"]);

    // The revision has its own copy, on which the second wave still runs.
    f.delete("ComponentType/part-1.0.0");
    f.gone("ComponentType/part-1.0.0");
    f.stop_controller();
    f.start_controller();
    f.patch("Widget/main-it-app", "spec: {version: drifted}");
    f.wait("Widget/main-it-app", &|it| it["spec"]["version"] == "1.0.0");
    f.release("Widget/canary-it-app");
    f.rolled_out(2);
    assert_eq!(f.version("main-it"), "1.1.0");
}

#[test]
fn a_rollback_stops_at_an_irreversible_job() {
    let f = Fleet::start();
    let spec = |version: &str| {
        let app = widget(version).replace("name: app,", "name: app, dependsOn: [migrate],");
        format!(
            "version: {version}
rollout: {{onFailure: Rollback}}
components: [{{name: migrate, job: {{image: migrate, run: EveryRevision, irreversible: true}}}}, {app}]"
        )
    };
    f.publish(&spec("1.0.0"));
    let p = f.customer("p", "{}");
    f.rolled_out(1);
    let first = f.get("Job/p-migrate");
    f.publish(&spec("1.1.0").replace("name: app,", "name: app, failedWhen: 'true',"));
    f.wait("Widget/p-app", &|it| it["spec"]["version"] == "1.1.0");
    assert_ne!(f.get("Job/p-migrate").uid(), first.uid(), "the job has not changed, but the revision has");
    assert_mentions(f.reason("RollbackIncomplete").message(), &["migrate.job", "irreversible"]);
    let older = f.file("older.json", &{
        let mut blueprint = f.get(&f.id);
        blueprint["spec"] = yaml(&spec("1.0.0"));
        blueprint.to_string()
    });
    assert_mentions(&f.cli(&format!("plan -f {older}")).stdout, &["irreversible"]);

    p.set("blueprint: {version: 1.0.0}");
    let refused = p.wait("the refusal", &|it| it.condition("Stalled")["reason"] == "Irreversible");
    assert_eq!(f.version("p"), "1.1.0");
    let token = refused.message().split([' ', '=', '`']).find(|it| it.starts_with("rollback@")).unwrap();
    p.annotate("approve", token);
    f.runs("p", "1.0.0");
}

#[test]
fn a_blueprint_sets_defaults_for_every_child_and_columns_for_its_kind() {
    let f = Fleet::on(Scenario::with().cluster_wide().values("ownKindGroups: [example.com]"));
    f.publish(
        "
        version: 1.0.0
        api: {group: example.com, kind: Site, columns: [{name: Tier, jsonPath: .spec.tier}]}
        schema: {type: object, properties: {tier: {type: string, default: silver}}}
        podDefaults: {priorityClassName: system-node-critical, nodeSelector: {pool: apps}}
        commonLabels: {tier: '${params.tier}', team: vendor}
        components: [{name: web, app: {image: web}}]",
    );
    f.customer("p", "{commonLabels: {team: ours}, podDefaults: {nodeSelector: {pool: own}}}").ready();
    assert_includes(
        &f.get("Deployment/p-web"),
        "{metadata: {labels: {tier: silver, team: ours}},
          spec: {template: {spec: {priorityClassName: system-node-critical, nodeSelector: {pool: own}}}}}",
    );
    f.apply("{apiVersion: example.com/v1alpha1, kind: Site, metadata: {name: acme}, spec: {tier: gold}}");
    assert_mentions(&f.kubectl("get sites.example.com").ok(), &["TIER", "gold", "READY"]);
}
