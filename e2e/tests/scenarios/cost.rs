//! What Platforms cost the API server, and how they share the controller. Counts are asserted, never times.

use platform_e2e::*;

/// The benchmark's graph: 8 steps, 4 deep, wired by references to status.
fn product(version: u32) -> String {
    let steps: [(&str, &[&str]); 8] = [
        ("db", &[]),
        ("mq", &[]),
        ("topic", &["mq"]),
        ("user", &["mq"]),
        ("migrate", &["db"]),
        ("api", &["migrate", "topic", "user"]),
        ("worker", &["migrate", "user"]),
        ("gateway", &["api"]),
    ];
    let components = steps.map(|(name, after)| {
        let inputs: Vec<_> = after.iter().map(|other| format!("${{{other}.status.observedGeneration}}")).collect();
        let spec = json!({"version": "${params.version}", "inputs": inputs});
        json!({"name": name, "deletionPolicy": "Delete", "resource": {"apiVersion": "example.com/v1", "kind": "Widget", "spec": spec}})
    });
    json!({"parameters": {"version": version}, "components": components}).to_string()
}

fn succeeded(record: &Record) -> Record {
    record.filter(&|request| request.code < 300)
}

/// Status writes that say only how far a Platform has come, with their Events. A slow machine causes some.
fn progress_reports(record: &Record) -> usize {
    let is_report =
        |it: &Request| it.subresource == "status" && !it.body.is("Ready") || it.body["reason"] == "StepsReady";
    record.filter(&is_report).len()
}

#[test]
fn a_step_costs_one_write_and_no_read() {
    let s = Scenario::start();
    s.platform("first", &product(1)).ready();
    let mut mark = s.quiet();
    for version in [1, 2] {
        s.platform("p", &product(version)).ready();
        let requests = s.requests().since(mark);
        mark = s.mark();
        assert_eq!(succeeded(&requests.to_children()).len(), 8, "{requests}");
        requests.filter(&|request| !request.is_write()).assert_none();
        let (metadata, status) =
            (requests.of("Platform/p").filter(&|it| it.subresource.is_empty()), requests.of("Platform/p"));
        assert_eq!(metadata.len(), usize::from(version == 1), "only the finalizer: {requests}");
        // Status is stored while a step is slow, so its count follows the machine, but never passes the transitions'.
        assert!(status.len() <= 2 + 8 + 2, "{requests}");
    }
}

#[test]
fn eight_steps_that_are_ready_at_once_cost_eleven_requests_and_few_to_delete() {
    let s = Scenario::start();
    let config = |n: usize| {
        let after = n.checked_sub(2).map(|earlier| format!("${{c{earlier}.metadata.uid}}"));
        json!({"name": format!("c{n}"), "resource": {"apiVersion": "v1", "kind": "ConfigMap", "data": {"after": after}}})
    };
    let spec = json!({"components": (0..8).map(config).collect::<Value>()}).to_string();
    s.platform("first", &spec).ready();
    let mark = s.quiet();
    s.platform("p", &spec).ready();
    let created = s.quiet();
    let requests = s.requests().since(mark);
    // The finalizer, eight applies, the status and an Event.
    assert_eq!(requests.len() - progress_reports(&requests), 11, "{requests}");

    s.delete("Platform/p");
    s.gone("Platform/p");
    s.quiet();
    let requests = s.requests().since(created).filter(&|request| !request.object.starts_with("Namespace/"));
    // Eight deletes and the finalizer. The namespace is read again if that takes long.
    assert_eq!(requests.len() - progress_reports(&requests), 9, "{requests}");
}

#[test]
fn five_hundred_steps_cost_one_write_each_and_fit_in_etcd() {
    let s = Scenario::start();
    let layer = |name: &str, after: &[&str]| {
        let resource = json!({"apiVersion": "v1", "kind": "ConfigMap"});
        json!({"name": name, "forEach": "params.items", "dependsOn": after, "resource": resource})
    };
    let layers = [layer("a", &[]), layer("b", &["a"]), layer("c", &["b"]), layer("d", &["c"]), layer("e", &["a", "d"])];
    let spec =
        |items: u32| json!({"parameters": {"items": (0..items).collect::<Value>()}, "components": layers}).to_string();
    let p = s.platform("p", &spec(100));
    let platform = p.ready();
    assert_eq!(platform["status"]["progress"], "500/500");
    assert!(platform.to_string().len() < 400 * 1024, "etcd takes 1.5 MiB");
    assert_eq!(s.writes().to_children().len(), 500);
    assert!(s.requests().len() < 530, "{}", s.requests().filter(&|it| !it.object.starts_with("ConfigMap/")));

    p.replace(&spec(101));
    assert_mentions(&p.stalled(), &["500 steps"]);
}

#[test]
fn a_flapping_child_and_a_failing_platform_leave_the_only_worker_to_others() {
    let s = Scenario::with().flags("--concurrency=1").start();
    s.platform("failing", "components: [{name: a, resource: {apiVersion: v1, kind: Service, spec: {ports: []}}}]")
        .stalled();
    let flapping =
        "components: [{name: a, resource: {apiVersion: example.com/v1, kind: Widget}, readyWhen: self.status.up}]";
    s.platform("flapping", flapping).step("a.object", "Progressing");

    let (p, flaps) = (s.platform("p", &product(1)), std::cell::Cell::new(0));
    s.until("the other Platform to be Ready", &|| {
        for up in [true, false] {
            s.set_status("Widget/flapping-a", &format!("up: {up}"));
        }
        flaps.set(flaps.get() + 1);
        flaps.get() > 60 && p.get().is("Ready")
    });
    // After a burst of 30, a status is stored once a second.
    let writes = s.requests().of("Platform/flapping");
    let seconds = writes[writes.len() - 1].at.duration_since(writes[0].at).as_secs_f64();
    assert!(writes.len() as f64 <= 34.0 + seconds, "{writes}");
}

#[test]
fn a_request_that_priority_and_fairness_turns_away_waits_as_it_is_told() {
    let s = Scenario::with().with_fairness().start();
    s.apply(&format!(
        "
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {{name: narrow}}
spec: {{type: Limited, limited: {{nominalConcurrencyShares: 0, borrowingLimitPercent: 0, limitResponse: {{type: Reject}}}}}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {{name: narrow}}
spec:
  matchingPrecedence: 100
  priorityLevelConfiguration: {{name: narrow}}
  rules:
  - subjects: [{{kind: ServiceAccount, serviceAccount: {{namespace: {}, name: '*'}}}}]
    resourceRules: [{{verbs: [patch], apiGroups: [example.com], resources: ['*'], namespaces: ['*']}}]",
        s.installation.namespace
    ));
    s.wait("FlowSchema/narrow", &|schema| !schema.items("/status/conditions").is_empty());

    // With no share, the level serves one request at a time, and a Platform writes eight objects at a time.
    let spec = |version: u32| {
        let widget = json!({"apiVersion": "example.com/v1", "kind": "Widget", "spec": {"version": version}});
        json!({"components": [{"name": "w", "forEach": (0..8).collect::<Value>(), "resource": widget}]}).to_string()
    };
    let refused = || s.requests().filter(&|request| request.code == 429);
    for version in (1..20).take_while(|_| refused().is_empty()) {
        for p in ["a", "b"].map(|name| s.platform(name, &spec(version))) {
            p.ready();
        }
    }
    let (refusals, requests) = (refused(), s.requests());
    assert!(!refusals.is_empty(), "nothing was turned away");
    for refusal in refusals.iter() {
        let next = requests.of(&refusal.object).filter(&|request| request.at > refusal.at);
        assert!(next[0].at.duration_since(refusal.at).as_secs() >= 1, "{next}");
    }
}
