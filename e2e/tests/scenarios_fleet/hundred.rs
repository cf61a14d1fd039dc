//! Releases across 100 Platforms, judged from the API server's record of writes.

use platform_e2e::*;

use crate::support::*;

const CANARIES: usize = 4;
const OTHERS: usize = 96;
const CANARY_BUDGET: usize = 2;
/// 10% of the others, rounded down.
const BUDGET: usize = 9;

fn spec(version: &str, migration: &str) -> String {
    let app = widget(version).replace("name: app,", "name: app, dependsOn: [migrate],");
    format!(
        "version: {version}
rollout:
  onFailure: Rollback
  waves:
    - {{name: canary, selector: {{matchLabels: {{ring: canary}}}}, maxConcurrent: {CANARY_BUDGET}}}
    - {{name: everyone, maxConcurrent: 10%}}
components: [{{name: migrate, job: {{image: '{migration}', retries: 0}}}}, {app}]"
    )
}

fn crash(f: &Fleet) {
    f.kill_controller();
    f.start_controller();
}

fn assert_all_run(f: &Fleet, version: &str) {
    let stable = f.get(&f.id)["status"]["stableRevision"].take();
    assert_mentions(stable.as_str().unwrap(), &[version]);
    let platforms = f.list("Platform");
    assert_eq!(platforms.len(), CANARIES + OTHERS);
    for platform in platforms {
        let (status, name) = (&platform["status"], platform.name());
        assert!(platform.is("Ready") && status["revision"] == stable && status["targetRevision"] == stable, "{name}");
        assert_eq!(platform.generation(), 1, "a rollout wrote the spec of {name}");
    }
    assert!(f.list("Widget").iter().all(|widget| widget["spec"]["version"] == version));
}

fn good_release(f: &Fleet, version: &str, crashes: bool) {
    let mark = f.mark();
    // Held, the first of the second wave must fill the budget exactly.
    f.hold("Widget/main-*");
    f.publish(&spec(version, "migrate:1"));
    f.until("the budget to fill", &|| touched(&f.writes().since(mark)).len() >= CANARIES + BUDGET);
    if crashes {
        crash(f);
    }
    f.release("Widget/main-*");
    for updated in [20, 45, 70].into_iter().filter(|_| crashes) {
        f.state("progress", &|it| it.int("/status/waves/1/updated") >= updated);
        crash(f);
    }
    let blueprint = f.rolled_out(CANARIES + OTHERS);
    assert_includes(
        &blueprint["status"],
        "waves: [{name: canary, total: 4, updated: 4}, {name: everyone, total: 96, updated: 96}]",
    );
    assert_all_run(f, version);

    let writes = f.writes().since(mark);
    let unanswered = writes.by_controller().filter(&|write| !(200..499).contains(&write.code));
    println!("writes cut off by a crash:\n{unanswered}");
    assert_eq!((touched(&writes).len(), most_at_once(&writes)), (CANARIES + OTHERS, BUDGET));
    let is_canary = |name: &String| name.starts_with("canary");
    let moments = changing(&writes);
    let (canaries, others) = moments.split_at(moments.iter().position(|it| !it.iter().all(is_canary)).unwrap());
    assert!(canaries.iter().all(|moment| moment.len() <= CANARY_BUDGET), "{canaries:?}");
    assert!(!others.iter().flatten().any(is_canary), "the second wave began before the first was Ready");
}

fn bad_release(f: &Fleet, version: &str, good: &str, crashes: bool) {
    let mark = f.mark();
    f.publish(&spec(version, &format!("crash:{version}")));
    if crashes {
        f.until("a migration to start", &|| !touched(&f.writes().since(mark)).is_empty());
        crash(f);
        f.state("the rollback", &|it| it["status"]["rolledBack"] == true);
        crash(f);
    }
    let blueprint = f.reason("RolledBack");
    assert_mentions(blueprint.message(), &[version, "/canary-", "migrate.job"]);
    assert_mentions(blueprint.text("/status/failures/0/platform"), &["/canary-"]);
    assert_all_run(f, good);

    let writes = f.writes().since(mark);
    assert_eq!(Vec::from_iter(touched(&writes)), ["canary-0", "canary-1"]);
    writes.by_controller().of("Widget/*").assert_none();
    writes.of("Platform/main-*").assert_none();
}

/// One scenario, since bringing the fleet up costs more than any release.
#[test]
fn releases_keep_their_budget_and_harm_only_canaries_even_through_kill_9() {
    let f = Fleet::on(Scenario::with().without_operators().cluster_wide());
    f.publish(&spec("1.0.0", "migrate:1"));
    let names = (0..CANARIES).map(|it| format!("canary-{it}")).chain((0..OTHERS).map(|it| format!("main-{it:02}")));
    names.for_each(|name| drop(f.customer(&name, "{}")));
    f.rolled_out(CANARIES + OTHERS);

    good_release(&f, "1.1.0", false);
    bad_release(&f, "1.2.0", "1.1.0", false);
    good_release(&f, "1.3.0", true);
    bad_release(&f, "1.4.0", "1.3.0", true);

    let mark = f.quiet();
    crash(&f);
    f.quiet();
    f.writes().since(mark).by_controller().assert_none();
}
