//! Controllers that share a fleet by label.

use platform_e2e::process::Process;
use platform_e2e::*;

const WRITER: &str = "platform-operator.dev/controller";
const SPEC: &str = "
    parameters: {size: 1}
    components:
    - {name: keys, secret: {keys: {token: {length: 16}}}}
    - {name: first, resource: {apiVersion: example.com/v1, kind: Widget, spec: {size: '${params.size}'}}}
    - {name: last, dependsOn: [first], resource: {apiVersion: v1, kind: ConfigMap, data: {size: 'size ${params.size}'}}}";

fn shard(s: &Scenario, name: &str) -> Process {
    let lease = format!("--leader-election-namespace={}", s.installation.namespace);
    let flags = ["--leader-elect".into(), lease, format!("--watch-label-selector=shard={name}")];
    s.installation.run(&flags).expect("cannot start a shard")
}

fn move_to(s: &Scenario, shard: &str) {
    s.patch("Platform/p", &format!("metadata: {{labels: {{shard: {shard}}}}}"));
}

#[test]
fn a_platform_moves_between_shards_with_one_writer_and_no_loss() {
    let s = Scenario::with().stopped().start();
    let (mut a, b) = (shard(&s, "a"), shard(&s, "b"));
    assert_eq!(s.plane.api.list(&s.installation.namespace, "Lease").unwrap().0.len(), 2);
    let p = s.platform("p", SPEC);
    move_to(&s, "a");
    let first_writer = p.ready().annotation(WRITER).to_owned();
    let token = s.secret("p-keys", "token");

    // A frozen shard cannot let go, and so the other must not begin.
    s.hold("Widget/p-first");
    p.set("parameters: {size: 2}");
    p.step("first.object", "Progressing");
    a.signal("STOP");
    move_to(&s, "b");
    s.until("the new shard to wait", &|| b.log().contains("waiting for another shard"));
    s.release("Widget/p-first");
    a.signal("CONT");
    let platform = p.wait("Ready under the new shard", &|it| {
        it.is("Ready") && ![&*first_writer, "(none)"].contains(&it.annotation(WRITER))
    });
    assert_eq!(s.get("ConfigMap/p-last")["data"]["size"], "size 2");
    assert!(p.history().iter().any(|it| it.annotation(WRITER) == "(none)"), "the old shard let go first");
    assert_eq!(platform.items("/status/steps").len(), 3);

    // The new shard skipped these children while they were another's, and must now follow them.
    let log_of_a = a.log();
    s.delete("ConfigMap/p-last");
    s.exists("ConfigMap/p-last");
    p.set("parameters: {size: 3}");
    p.ready();
    assert_eq!(s.secret("p-keys", "token"), token);
    assert_eq!(s.writes().to_children().of("Widget/p-first").filter(&|it| it.code < 300).len(), 3);
    p.delete();
    p.gone();
    assert_eq!(s.find("ConfigMap/p-last"), None);
    assert_eq!(a.log(), log_of_a);
}

#[test]
fn a_shard_takes_over_from_one_that_is_gone() {
    let s = Scenario::with().stopped().start();
    let (mut a, _b) = (shard(&s, "a"), shard(&s, "b"));
    let p = s.platform("p", SPEC);
    move_to(&s, "a");
    p.ready();
    a.kill();
    let mark = s.mark();
    move_to(&s, "b");
    p.set("parameters: {size: 2}");
    p.ready();
    assert_eq!(s.writes().since(mark).to_children().objects(), ["Widget/p-first", "ConfigMap/p-last"]);
}

#[test]
fn a_selector_that_is_not_valid_ends_the_controller_with_the_reason() {
    let s = Scenario::with().stopped().start();
    let mut controller = s.installation.spawn(&["--watch-label-selector=shard in a".into()]).unwrap();
    assert!(process::poll(|| controller.exited()).is_some_and(|status| !status.success()));
    assert_mentions(&controller.log(), &["--watch-label-selector is not valid"]);
}

#[test]
fn a_shard_stores_the_inventory_of_a_new_platform_before_it_lets_go() {
    let s = Scenario::with().stopped().start();
    let _a = shard(&s, "a");
    s.hold("Widget/p-first");
    // The status of so many steps waits for seconds.
    let p = s.platform(
        "p",
        "components:
        - {name: first, resource: {apiVersion: example.com/v1, kind: Widget}}
        - {name: rest, dependsOn: [first], forEach: 'lists.range(499)', resource: {apiVersion: v1, kind: ConfigMap}}",
    );
    move_to(&s, "a");
    s.exists("Widget/p-first");
    move_to(&s, "b");
    let platform = s.wait("Platform/p", &|it| it.annotation(WRITER) == "(none)");
    assert_eq!(platform.items("/status/steps").len(), 500);
    assert_eq!(p.get().named("/status/steps", "first.object")["object"]["name"], "p-first");
}
