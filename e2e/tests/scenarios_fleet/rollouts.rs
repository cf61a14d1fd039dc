//! Steering a rollout, and what it does with failures, bystanders and shards.

use platform_e2e::*;

use crate::support::*;

const CANARY: &str = "{name: canary, selector: {matchLabels: {ring: canary}}}";

fn with_customers(f: &Fleet, spec: &str, names: &[&str]) {
    f.publish(spec);
    names.iter().for_each(|name| drop(f.customer(name, "{}")));
    f.rolled_out(names.len());
}

fn approve(f: &Fleet, blueprint: &Value, wave: usize) {
    let token = blueprint["status"]["waves"][wave].text("/approval");
    f.patch(&f.id, &format!("metadata: {{annotations: {{platform-operator.dev/approve: '{token}'}}}}"));
}

#[test]
fn waves_wait_for_soak_approval_and_resume() {
    let f = Fleet::start();
    with_customers(&f, &release("1.0.0"), &["canary", "main"]);
    let rollout = |soak: &str| {
        let canary = CANARY.replace("canary,", &format!("canary, soak: {soak},"));
        format!("rollout: {{waves: [{canary}, {{name: rest, approval: Required}}]}}")
    };
    f.publish(&(release("1.1.0") + &rollout("1h")));
    f.reason("Soaking");
    f.customer("newcomer", "{}");
    f.runs("newcomer", "1.0.0");
    f.state("the newcomer", &|it| it["status"]["progress"] == "1/3");
    let mark = f.quiet();
    f.patch("Platform/main", "metadata: {annotations: {note: hello}}");
    f.quiet();
    f.requests().since(mark).assert_none();

    f.publish(&(release("1.1.0") + &rollout("8s")));
    let waiting = f.reason("AwaitingApproval");
    f.patch(&f.id, "spec: {rollout: {paused: true}}");
    approve(&f, &waiting, 1);
    f.state("an approved, paused wave", &|it| it.text("/status/waves/1/phase") == "Progressing");
    assert_eq!((f.reason("Paused").items("/status/moves").len(), f.version("main")), (0, "1.0.0".into()));
    f.patch(&f.id, "spec: {rollout: {paused: null}}");
    f.rolled_out(3);
    f.customer("latecomer", "{}");
    f.runs("latecomer", "1.1.0");
    assert_eq!(f.revisions().len(), 2);
}

#[test]
fn the_first_failure_halts_and_a_fix_goes_on() {
    let f = Fleet::start();
    with_customers(&f, &release("1.0.0"), &["a", "b", "c"]);
    let mark = f.mark();
    f.publish("{version: 1.1.0, components: [{name: app, failedWhen: 'true', resource: {apiVersion: example.com/v1, kind: Widget}}]}");
    let halted = f.reason("Halted");
    assert_includes(
        &halted["status"],
        &format!("{{waves: [{{phase: Halted, failed: 1}}], failures: [{{platform: {}/a}}]}}", f.namespace),
    );
    assert_mentions(halted.message(), &["1.1.0 failed on 1 Platform", "app.object"]);

    // First aid for one customer does not send the release on to the next.
    let first = f.existing_platform("a");
    first.set("blueprint: {version: 1.0.0}");
    f.runs("a", "1.0.0");
    f.state("the pin", &|it| it.is("Stalled") && it.message().contains("platform-operator.dev/retry"));
    assert_eq!(Vec::from_iter(touched(&f.writes().since(mark))), ["a"]);

    f.publish(&release("1.1.1"));
    first.set("blueprint: {version: null}");
    f.rolled_out(3);
    let warned = |event: &Value| event["involvedObject"]["name"] == f.namespace && event["reason"] == "Halted";
    f.until("an Event", &|| f.plane.api.list("default", "Event").unwrap().0.iter().any(warned));
}

#[test]
fn a_platform_that_never_turns_ready_times_out() {
    let f = Fleet::start();
    with_customers(&f, &release("1.0.0"), &["a", "b"]);
    f.hold("Widget/a-app");
    f.publish(&(release("1.1.0") + "rollout: {timeout: 1s}"));
    f.state("a timeout", &|it| it.is("Stalled") && it.text("/status/failures/0/reason") == "Timeout");
    assert_eq!(f.version("b"), "1.0.0");
    f.publish(&release("1.1.0"));
    f.release("Widget/a-app");
    f.rolled_out(2);
}

#[test]
fn bystanders_neither_block_nor_count_and_follow_later() {
    let f = Fleet::start();
    let spec = |version| {
        format!("{{version: {version}, components: [{}, {{name: web, app: {{image: web}}}}]}}", widget(version))
    };
    with_customers(&f, &spec("1.0.0"), &["broken", "healthy", "hibernated", "pinned", "suspended"]);
    let [broken, hibernated, pinned, suspended] =
        ["broken", "hibernated", "pinned", "suspended"].map(|it| f.existing_platform(it));
    f.fail("Widget/broken-app", "out of order");
    broken.stalled();
    hibernated.set("hibernate: true");
    hibernated.ready();
    pinned.set("blueprint: {version: 1.0.0}");
    suspended.set("suspend: true");
    f.state("the bystanders", &|it| it.int("/status/waves/0/skipped") == 3);

    f.hold("Widget/healthy-app");
    let moving = f.publish(&spec("1.1.0"));
    let reasons: Vec<_> = moving.items("/status/skipped").iter().map(|it| it.text("/reason")).collect();
    assert_eq!(
        (reasons, moving.text("/status/progress")),
        (vec!["NotReady", "Suspended", "Hibernated", "Pinned"], "0/1")
    );
    f.release("Widget/healthy-app");
    f.wait("Widget/broken-app", &|widget| widget["spec"]["version"] == "1.1.0" && widget.is("Stalled"));
    assert_eq!(
        f.state("the end", &|it| it.is("Ready") && it["status"]["moves"].is_null())["status"]["failures"],
        Value::Null
    );
    assert!(["hibernated", "pinned", "suspended"].iter().all(|name| f.version(name) == "1.0.0"));

    hibernated.set("hibernate: false");
    suspended.set("suspend: false");
    f.runs("hibernated", "1.1.0");
    f.runs("suspended", "1.1.0");
}

#[test]
fn a_rollback_keeps_data_and_says_where_it_cannot_go_back() {
    let f = Fleet::start();
    let spec = |version: &str, storage: &str, more: &str| {
        format!(
            "version: {version}
rollout: {{onFailure: Rollback, maxConcurrent: 2}}
components: [{{name: db, postgres: {{storage: \"{storage}\"}}}}, {more}]"
        )
    };
    with_customers(&f, &spec("1.0.0", "1Gi", &widget("1.0.0")), &["grows", "stays"]);
    let added = "{name: extra, deletionPolicy: Delete, postgres: {storage: 1Gi}},
                 {name: settings, resource: {apiVersion: v1, kind: ConfigMap}},
                 {name: migrate, dependsOn: [db, extra, settings], job: {image: crash, retries: 0}}";
    f.hold("Pod/grows-migrate*");
    f.hold("Pod/stays-migrate*");
    let app = widget("1.1.0").replace("name: app,", "name: app, dependsOn: [migrate],");
    f.publish(&spec("1.1.0", "${platform.name == 'grows' ? '2Gi' : '1Gi'}", &format!("{added}, {app}")));
    f.exists("Job/grows-migrate");
    f.exists("Job/stays-migrate");
    f.release("Pod/grows-migrate*");
    f.release("Pod/stays-migrate*");

    let blueprint = f.reason("RollbackIncomplete");
    assert_mentions(blueprint.message(), &["1 Platform cannot go back to 1.0.0", "/grows", "2Gi"]);
    f.runs("stays", "1.0.0");
    f.existing_platform("stays").step("extra.cluster", "Retained");
    f.gone("ConfigMap/stays-settings");
    assert_eq!(f.get("Cluster/grows-db")["spec"]["storage"]["size"], "2Gi");
    f.writes().of("Cluster/*").filter(&|write| write.verb == "delete").assert_none();

    f.existing_platform("grows").set("patches: [{component: db, patch: {postgres: {storage: 2Gi}}}]");
    f.reason("RolledBack");
    f.existing_platform("grows").step("extra.cluster", "Retained");
}

#[test]
fn a_newer_edit_shares_the_budget_and_a_revert_moves_only_those_that_moved() {
    let f = Fleet::start();
    let spec = |version| release(version) + &format!("rollout: {{maxConcurrent: 2, waves: [{CANARY}]}}");
    with_customers(&f, &spec("1.0.0"), &["canary", "m1", "m2", "m3", "m4"]);
    let mark = f.mark();
    f.hold("Widget/m*");
    f.publish(&spec("1.1.0"));
    f.until("the budget to fill", &|| touched(&f.writes().since(mark)).len() == 3);
    assert_mentions(f.publish(&spec("1.2.0")).message(), &["wave canary", "to finish an earlier move"]);
    f.release("Widget/m*");
    f.rolled_out(5);
    let writes = f.writes().since(mark);
    assert_eq!(most_at_once(&writes), 2);
    assert!(writes.by_controller().of("Widget/m4-app").iter().all(|write| write.body["spec"]["version"] == "1.2.0"));

    let mark = f.mark();
    f.hold("Widget/canary-app");
    f.publish(&spec("1.3.0"));
    f.wait("Widget/canary-app", &|widget| widget["spec"]["version"] == "1.3.0");
    f.publish(&spec("1.2.0"));
    f.release("Widget/canary-app");
    f.rolled_out(5);
    assert_eq!(
        (Vec::from_iter(touched(&f.writes().since(mark))), f.version("canary")),
        (vec!["canary".into()], "1.2.0".into())
    );
}

#[test]
fn shards_and_leaders_keep_one_budget() {
    let f = Fleet::on(as_shard().stopped());
    let other = format!("{}-b", shard());
    let flags = |shard: &str| {
        let lease = format!("--leader-election-namespace={}", f.installation.namespace);
        ["--leader-elect".into(), lease, format!("--watch-label-selector={SHARD}={shard}")]
    };
    let mut leader = f.installation.run(&flags(&shard())).unwrap();
    let (standby, second) =
        (f.installation.spawn(&flags(&shard())).unwrap(), f.installation.run(&flags(&other)).unwrap());
    f.publish(&release("1.0.0"));
    (0..8).for_each(|it| {
        drop(f.customer_in(&if it % 2 == 0 { shard() } else { other.clone() }, &format!("p{it}"), "{}"))
    });
    f.rolled_out(8);

    let mark = f.mark();
    f.hold("Widget/*");
    f.publish(&(release("1.1.0") + "rollout: {maxConcurrent: 3}"));
    f.until("the budget to fill", &|| touched(&f.writes().since(mark)).len() >= 3);
    leader.stop().unwrap();
    f.until("the standby to lead", &|| standby.log().contains("controller started"));
    f.release("Widget/*");
    f.rolled_out(8);
    assert!(!second.log().contains("fleet{"), "two shards ran the rollout:\n{}", second.log());

    // The Blueprint changes hands in the middle of the next one.
    f.hold("Widget/*");
    f.publish(&(release("1.2.0") + "rollout: {maxConcurrent: 3}"));
    f.patch(&f.id, &format!("metadata: {{labels: {{{SHARD}: {other}}}}}"));
    f.release("Widget/*");
    f.rolled_out(8);
    assert_eq!(most_at_once(&f.writes().since(mark)), 3);
    assert!((0..8).all(|it| f.version(&format!("p{it}")) == "1.2.0"));
}
