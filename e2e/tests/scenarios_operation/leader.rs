//! One replica writes at a time, however the leader ends. The audit log is the judge.

use platform_e2e::*;

use crate::replica::Replica;

const CONFIG: &str = "ConfigMap/p-config";

fn replica<'a>(s: &'a Scenario, name: &str) -> Replica<'a> {
    Replica::spawn(s, name, &format!("--leader-elect --leader-election-namespace={}", s.installation.namespace))
}

/// A leader that has brought up a Platform, and a standby that is ready to follow it.
fn pair(s: &Scenario) -> (Replica<'_>, Replica<'_>, Platform<'_>) {
    let leader = replica(s, "first");
    let p = s.platform("p", "components: [{name: config, resource: {apiVersion: v1, kind: ConfigMap}}]");
    p.ready();
    let standby = replica(s, "second");
    standby.await_status("/readyz", 200);
    assert_eq!([leader.metric("leader", ""), standby.metric("leader", "")], [1.0, 0.0]);
    (leader, standby, p)
}

/// Gives whoever believes that it leads a reason to write.
fn make_work(s: &Scenario, p: &Platform, value: &str) {
    s.delete(CONFIG);
    p.change(&format!("config: {{resource: {{data: {{key: {value}}}}}}}"));
}

/// Asserts that every write, refused ones too, came from the Lease's holder of that moment. Gives the holders in turn.
#[track_caller]
fn holders(s: &Scenario) -> Vec<String> {
    let writes = s.writes().by_controller();
    let (mut holder, mut holders) = (None, Vec::new());
    for write in writes.iter() {
        if !write.object.starts_with("Lease/") {
            assert_eq!(Some(&write.user), holder, "it did not hold the Lease: {write}\n{writes}");
        } else if write.code < 300 {
            holder = Some(&write.user).filter(|_| !write.result.text("/spec/holderIdentity").is_empty());
            holders.push(holder.map_or("nobody", |user| user.rsplit(':').next().unwrap_or_default()).to_owned());
        }
    }
    holders.dedup();
    holders
}

#[track_caller]
fn assert_done_by(s: &Scenario, p: &Platform, value: &str, replica: &Replica) {
    p.ready();
    assert_eq!(s.writes().turned(CONFIG, &|config| config["data"]["key"] == value).user, replica.user);
}

/// Prints, for the manual, how long no replica worked on the children. Run with `--nocapture` to see it.
fn print_gap(s: &Scenario, signal: &str, sent: jiff::Timestamp, successor: &Replica) {
    let writes = s.writes().to_children().filter(&|write| write.user == successor.user);
    println!("handover after SIG{signal}: {:.1} s", writes[0].at.duration_since(sent).as_secs_f64());
}

#[test]
fn a_leader_that_is_told_to_stop_hands_the_lease_over() {
    let s = Scenario::with().stopped().start();
    let (first, second, p) = pair(&s);
    let lease = s.plane.api.list(&s.installation.namespace, "Lease").expect("cannot list").0.remove(0);
    assert!(lease.text("/spec/holderIdentity").starts_with("first"), "the holder is named after its pod: {lease}");

    make_work(&s, &p, "during");
    let sent = s.mark();
    first.signal("TERM");
    assert!(first.ended().success());
    p.change("config: {resource: {data: {key: after}}}");
    assert_done_by(&s, &p, "after", &second);
    print_gap(&s, "TERM", sent, &second);

    let third = replica(&s, "third");
    third.await_status("/readyz", 200);
    third.signal("TERM");
    assert!(third.ended().success());
    assert_eq!(holders(&s), ["first", "nobody", "second"], "a standby that ends leaves the Lease alone");
}

#[test]
fn a_killed_leader_is_replaced_when_its_lease_runs_out() {
    let s = Scenario::with().stopped().start();
    let (first, second, p) = pair(&s);
    let sent = s.mark();
    first.signal("KILL");
    first.ended();
    make_work(&s, &p, "after");
    assert_done_by(&s, &p, "after", &second);
    print_gap(&s, "KILL", sent, &second);
    assert_eq!(holders(&s), ["first", "second"]);
}

#[test]
fn a_frozen_leader_wakes_up_and_writes_nothing() {
    let s = Scenario::with().stopped().start();
    let (first, second, p) = pair(&s);
    first.signal("STOP");
    // These events wait in its sockets, and are the first thing that it sees.
    make_work(&s, &p, "meanwhile");
    assert_done_by(&s, &p, "meanwhile", &second);

    first.signal("CONT");
    assert!(!first.ended().success());
    assert_mentions(&first.log(), &["lost the lease"]);
    assert_eq!(holders(&s), ["first", "second"]);
}

#[test]
fn a_leader_that_loses_the_api_server_ends_by_itself() {
    let s = Scenario::with().stopped().start();
    let (first, second, p) = pair(&s);
    first.network.cut();
    make_work(&s, &p, "after");
    assert_done_by(&s, &p, "after", &second);
    assert!(!first.ended().success());
    assert_mentions(&first.log(), &["lost the lease"]);
    assert_eq!(holders(&s), ["first", "second"]);
}

#[test]
fn a_leader_outlasts_a_lost_renewal_and_a_deleted_lease() {
    let s = Scenario::with().stopped().start();
    let (first, _second, p) = pair(&s);
    s.quiet();
    first.network.lose_a_request();
    s.until("the renewal to be given up", &|| first.metric("api_requests_total", r#"code="error""#) > 0.0);

    let home = &s.installation.namespace;
    let leases = || s.plane.api.list(home, "Lease").expect("cannot list").0;
    let path = s.plane.api.path(home, &leases()[0].id()).expect("Leases are served");
    s.plane.api.send(Verb::Delete, &path, &json!({})).expect("cannot delete the Lease");
    s.until("the Lease to come back", &|| !leases().is_empty());

    make_work(&s, &p, "after");
    assert_done_by(&s, &p, "after", &first);
    assert_eq!(holders(&s), ["first"]);
}
