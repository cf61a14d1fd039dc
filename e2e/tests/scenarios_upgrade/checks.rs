//! What this build must do with a cluster that the release has left. Writes are judged from the audit log.

use std::collections::{BTreeMap, BTreeSet};

use platform_e2e::*;

use crate::cases::Case;

/// Starts this build's controller, and follows the case to its end.
pub fn take_over(s: &Scenario, case: &Case) {
    s.still();
    starts_and_changes_nothing(s);
    finishes_what_is_under_way(s, case);
    tears_down(s, case);
}

/// As [`take_over`], for a case in which the release has called steps Ready that are not.
pub fn judge_anew(s: &Scenario, case: &Case) {
    s.still();
    assert!(s.list("Platform").iter().all(|platform| platform.is("Ready")), "the release left all Ready");
    s.start_controller();
    finishes_what_is_under_way(s, case);
}

fn starts_and_changes_nothing(s: &Scenario) {
    let (before, pods) = (standing(s), uids(&s.list("Pod")));
    s.start_controller();
    s.quiet();
    changes(s).assert_none();

    // A controller that ignored the Platforms would be quiet too. An edit that means nothing makes it judge each one.
    for platform in s.list("Platform") {
        let edited = s.patch(&platform.id(), "spec: {commonLabels: {}}");
        assert!(edited.generation() > platform.generation(), "{} has no new generation", platform.id());
        s.existing_platform(platform.name()).wait("a status from this build", &|_| true);
    }
    s.quiet();
    changes(s).assert_none();
    s.until(&format!("everything to stand as the release left it: {before:#?}"), &|| standing(s) == before);
    assert_eq!(uids(&s.list("Pod")), pods, "pods were replaced");
}

fn finishes_what_is_under_way(s: &Scenario, case: &Case) {
    (case.carry_on)(s);
    for platform in s.names("Platform") {
        s.existing_platform(&platform).ready();
    }
    s.quiet();

    let changes = changes(s);
    let created = changes.of("Job/*").filter(&|write| write.code == 201);
    assert_eq!(created.objects(), case.jobs_due, "the Jobs that this build ran");
    let changed = BTreeSet::from_iter(changes.objects());
    let unexpected: Vec<_> = changed.iter().filter(|id| !fits_any(case.changed, id)).collect();
    assert!(unexpected.is_empty(), "this build had no cause to write to {unexpected:?}:\n{changes}");
    assert_all_occur(case.changed, &changed);
}

fn tears_down(s: &Scenario, case: &Case) {
    let (platforms, before) = (s.list("Platform"), uids(&children_and_claims(s)));
    let mark = s.mark();
    for platform in &platforms {
        // A Platform that an instance of an own kind drives is deleted through that instance.
        let driver = platform.annotation("platform-operator.dev/driven-by");
        s.delete(&format!("{}/{}", if driver.is_empty() { "Platform" } else { driver }, platform.name()));
    }
    platforms.iter().for_each(|platform| s.gone(&platform.id()));
    for blueprint in s.list("Blueprint") {
        s.delete(&blueprint.id());
        s.gone(&blueprint.id());
    }

    let mut retained = before.clone();
    retained.retain(|id, _| fits_any(case.retained, id));
    assert_all_occur(case.retained, &retained.keys().map(String::as_str).collect());
    before.keys().filter(|id| !retained.contains_key(*id)).for_each(|id| s.gone(id));
    assert_eq!(uids(&children_and_claims(s)), retained, "what is left");

    let writes = s.writes().since(mark);
    writes.filter(&|write| write.verb == "delete" && retained.contains_key(&write.object)).assert_none();
    let went = |id: &String| before.contains_key(id) && !retained.contains_key(id);
    let mut edges: Vec<_> = platforms.iter().flat_map(edges).collect();
    edges.retain(|edge| went(&edge.dependent) && went(&edge.dependency));
    assert!(!edges.is_empty(), "the case has no order of deletions to check");
    for edge in edges {
        writes.deleted(&edge.dependency).assert_after(&writes.gone(&edge.dependent));
    }
}

/// This build's writes to children and to revisions, refused ones included. The CRD of an own kind is left out: it
/// embeds the Platform's schema, so it grows with a release as our other CRDs do.
fn changes(s: &Scenario) -> Record {
    s.writes().to_children().filter(&|write| !write.object.starts_with("CustomResourceDefinition/"))
}

/// Where each Platform and rollout stands, without the messages and times, which a release may change.
fn standing(s: &Scenario) -> BTreeMap<String, String> {
    let summary = |object: &Value| {
        let parts = object.items("/status/steps").iter().chain(object.items("/status/waves"));
        let phases: Vec<_> = parts.map(|part| format!("{} {}", part.text("/name"), part.text("/phase"))).collect();
        let revisions =
            ["/status/revision", "/status/targetRevision", "/status/stableRevision"].map(|at| object.text(at));
        format!("Ready={} {revisions:?} {phases:?}", object.is("Ready"))
    };
    s.list("Platform").iter().chain(&s.list("Blueprint")).map(|object| (object.id(), summary(object))).collect()
}

/// The objects that carry a record of ours, of whatever kind, and the volumes under them.
fn children_and_claims(s: &Scenario) -> Vec<Value> {
    let is_child = |object: &Value| {
        let record = serde_json::from_str::<Value>(object.annotation("platform-operator.dev/record"));
        record.is_ok_and(|record| record["object"] == object.id())
    };
    let objects = s.plane.snapshot().unwrap().objects.into_values();
    objects.filter(|object| is_child(object) || object["kind"] == "PersistentVolumeClaim").collect()
}

/// Two children, of which one needs the other, directly or through further steps.
struct Edge {
    dependent: String,
    dependency: String,
}

fn edges(platform: &Value) -> Vec<Edge> {
    let id = |step: &Value| format!("{}/{}", step.text("/object/kind"), step.text("/object/name"));
    let mut edges = Vec::new();
    for step in platform.items("/status/steps") {
        let mut above = vec![step];
        while let Some(nearer) = above.pop() {
            for name in nearer.items("/dependsOn").iter().filter_map(Value::as_str) {
                let dependency = platform.named("/status/steps", name);
                edges.push(Edge { dependent: id(step), dependency: id(dependency) });
                above.push(dependency);
            }
        }
    }
    edges
}

fn uids(objects: &[Value]) -> BTreeMap<String, String> {
    objects.iter().map(|object| (object.id(), object.uid().into())).collect()
}

fn fits_any(patterns: &[&str], id: &str) -> bool {
    patterns.iter().any(|pattern| fits(pattern, id))
}

#[track_caller]
fn assert_all_occur(patterns: &[&str], ids: &BTreeSet<&str>) {
    for pattern in patterns {
        assert!(ids.iter().any(|id| fits(pattern, id)), "{pattern} is not among {ids:?}");
    }
}
