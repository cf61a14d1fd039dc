//! KindRules, the catalog and the generic rule, as a whole pass applies them.

use super::super::testing::*;

const BLUE: &str = "readyWhen: \"self.status.phase == 'Blue'\"";

/// The Platform's summary, each step's phase and reason, and the writes.
fn outcome(world: World) -> Vec<String> {
    let (status, writes) = world.planned();
    let ready = status.condition("Ready").unwrap();
    let steps = status.steps.iter().map(|it| format!("{} {:?} {}", it.name, it.phase, it.ready().unwrap().reason));
    [format!("{}: {}", ready.reason, ready.message)].into_iter().chain(steps).chain(writes).collect()
}

#[track_caller]
fn expect(world: World, summary: &str, rest: &[&str]) {
    let lines = outcome(world);
    assert!(lines[0].starts_with(summary) && lines[1..] == *rest, "{lines:#?}");
}

fn chain(fields: &str) -> [serde_json::Value; 2] {
    [widget("db", fields), config("web", "dependsOn: [db]")]
}

/// The Widget has been made, and reports a phase.
fn reporting(phase: &str, world: World) -> World {
    world.pass().patch("Widget a-db", &format!("status: {{phase: {phase}}}"))
}

const WEB_WAITS: &str = "web.object Pending DependencyNotReady";
const WEB_READY: &str = "web.object Ready Ready";

#[test]
fn an_unverified_step_is_counted_or_waits_for_a_rule() {
    let waiting = |fields| reporting("Blue", World::new(&chain(fields)).spec("unverified: Wait"));
    let (ready, all_ready) = ("Ready: 2 steps are ready", ["db.object Ready Ready", WEB_READY]);

    let proceeding = reporting("Blue", World::new(&chain(""))).settle();
    expect(proceeding, "Ready: 2 steps are ready, 1 unverified", &["db.object Ready Unverified", WEB_READY]);
    let summary = "Unverified: db.object: waiting for a KindRule for Widget.example.com: status.phase is Blue";
    expect(waiting(""), summary, &["db.object Progressing Unverified", WEB_WAITS]);
    expect(waiting("failedWhen: 'false'"), summary, &["db.object Progressing Unverified", WEB_WAITS]);
    expect(waiting("").pass().rule(BLUE).settle(), ready, &all_ready);
    expect(waiting(BLUE).settle(), ready, &all_ready);
    expect(waiting(BLUE).rule("readyWhen: 'false'").settle(), ready, &all_ready);
    expect(waiting(BLUE).rule("readyWhen: '='").settle(), ready, &all_ready);
    let broken = waiting("").rule("readyWhen: '='");
    expect(
        broken,
        "KindRuleInvalid: db.object: KindRule r is broken",
        &["db.object Progressing KindRuleInvalid", WEB_WAITS],
    );
}

#[test]
fn a_failure_that_nobody_asked_about_does_not_stall_what_has_run() {
    let running = || reporting("Running", World::new(&chain(""))).settle();
    let failing = |world: World| world.patch("Widget a-db", "status: {phase: Error}");

    let new = reporting("Error", World::new(&chain("")));
    expect(
        new,
        "Failed: db.object: phase is Error",
        &["db.object Failed Failed", "web.object Pending DependencyFailed"],
    );
    expect(failing(running()), "Degraded: db.object: phase is Error", &["db.object Degraded Failed", WEB_READY]);
    let asked = failing(running()).rule("failedWhen: \"self.status.phase == 'Error'\"");
    expect(asked, "FailedWhen", &["db.object Failed FailedWhen", WEB_READY]);
    let own = reporting("Error", World::new(&chain(BLUE)));
    expect(own, "Progressing: db.object: readyWhen is false", &["db.object Progressing ReadyWhen", WEB_WAITS]);
}

#[test]
fn an_edit_without_a_generation_settles_before_its_dependents_go_on() {
    let edited = |world: World| {
        let spec =
            [widget("db", "resource: {spec: {v: 2}}"), config("web", "dependsOn: [db], resource: {data: {v: '2'}}")];
        reporting("Running", world).settle().edit(&spec).pass().pass()
    };
    let settling = ["db.object Progressing Settling", WEB_WAITS];
    let going_on = ["db.object Ready Ready", "web.object Progressing Progressing", "update ConfigMap a-web v=2"];

    expect(edited(World::new(&chain(""))).later(1), "Progressing", &settling);
    expect(edited(World::new(&chain(""))).later(2), "Progressing", &going_on);
    let patient = || edited(World::settled(&chain(""))).rule("settle: 10s");
    expect(patient().later(9), "Progressing", &settling);
    expect(patient().later(10), "Progressing", &going_on);
}

#[test]
fn a_refused_edit_holds_back_all_of_it_unless_the_object_may_be_made_again() {
    let spec = |v, fields| [widget("db", &format!("resource: {{spec: {{v: {v}}}}}, {fields}")), config("web", "")];
    let edited = |fields| {
        let mut new = spec(2, fields);
        new[1]["resource"]["data"]["v"] = "2".into();
        World::settled(&spec(1, fields)).rule("immutable: [spec.v]").edit(&new)
    };
    let refused = ["db.object Failed ImmutableField", "web.object Pending ChangeRefused"];
    let summary = "ImmutableField: db.object: spec.v cannot change from 1 to 2";

    expect(edited(""), summary, &refused);
    expect(edited("recreate: true"), summary, &refused);
    assert!(outcome(edited("ignoreFields: [spec.v]")).contains(&"update ConfigMap a-web v=2".into()));
    assert!(
        outcome(edited("recreate: true, deletionPolicy: Delete")).contains(&"delete Widget a-db [Recreating]".into())
    );
    let theirs = World::new(&spec(1, "adopt: IfPresent")).add("example.com/v1", "Widget a-db", "spec: {v: 5}");
    expect(theirs.rule("growOnly: [spec.v]"), "StorageShrink", &["db.object Failed StorageShrink", refused[1]]);
}

#[test]
fn a_repair_does_not_shrink_what_someone_has_grown() {
    let edited = |fields| World::settled(&[widget("db", "")]).rule("growOnly: [spec.v]").patch("Widget a-db", fields);
    expect(edited("spec: {v: 2}").drift("Widget a-db"), "StorageShrink", &["db.object Failed StorageShrink"]);
    assert!(outcome(edited("spec: {v: 0}").drift("Widget a-db")).contains(&"repair Widget a-db v=1 [Restored]".into()));
}

#[test]
fn a_rule_draws_on_the_budget_of_the_platform() {
    let many = || World::settled(&[widget("db", "forEach: '${lists.range(60)}'")]);
    let costly = |size| format!("readyWhen: 'lists.range({size}).all(a, lists.range({size}).all(b, a >= 0))'");

    let lines = outcome(many().rule(&costly(135)));
    assert!(lines[0].starts_with("InvalidExpression: spec.components[0]: with KindRule r, this"), "{}", lines[0]);
    let one = World::settled(&[widget("db", "")]).rule(&costly(1000));
    expect(
        one,
        "KindRuleInvalid: db.object: KindRule r is broken: spec.readyWhen",
        &["db.object Degraded KindRuleInvalid"],
    );
}
