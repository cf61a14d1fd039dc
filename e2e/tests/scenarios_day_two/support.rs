//! What several topics share.

use std::collections::BTreeMap;

use platform_e2e::*;

/// The fields of a component that is a Widget.
pub const WIDGET: &str = "resource: {apiVersion: example.com/v1, kind: Widget}";
/// The same, for one that holds no data.
pub const STATELESS_WIDGET: &str = "deletionPolicy: Delete, resource: {apiVersion: example.com/v1, kind: Widget}";

pub fn image(workload: &Value) -> &str {
    workload.text("/spec/template/spec/containers/0/image")
}

/// The images with which a Job has been run, in order.
pub fn runs(s: &Scenario, job: &str) -> Vec<String> {
    // Anyone's writes count: a creation whose sender was killed may have landed with no answer on record.
    let writes = s.writes().of(&format!("Job/{job}"));
    let mut jobs: Vec<_> = writes.iter().map(|write| &write.result).filter(|it| it["kind"] == "Job").collect();
    let mut seen = std::collections::HashSet::new();
    jobs.retain(|job| seen.insert(job.uid()));
    jobs.into_iter().map(|job| image(job).to_owned()).collect()
}

/// Waits for the `Ready` condition to give a reason, and gives its message.
#[track_caller]
pub fn because(p: &Platform, reason: &str) -> String {
    p.wait(reason, &|platform| platform.condition("Ready")["reason"] == reason).message().into()
}

/// Waits for a step to ask for approval, and gives the token.
#[track_caller]
pub fn token(p: &Platform, step: &str) -> String {
    p.step(step, "AwaitingApproval").text("/approval").into()
}

/// Lifts a component's gate for the present generation.
pub fn skip_wait(p: &Platform, component: &str) {
    p.annotate("skip-wait", &format!("{component}@{}", p.get().generation()));
}

pub fn create_object_store(s: &Scenario) {
    s.apply("{apiVersion: barmancloud.cnpg.io/v1, kind: ObjectStore, metadata: {name: backups}}");
}

/// The objects that the controller has made and that still exist, by `Kind/name`.
pub fn children(s: &Scenario) -> BTreeMap<String, Value> {
    let applied = s.writes().to_children().filter(&|write| write.verb == "patch");
    let ids: std::collections::BTreeSet<_> = applied.objects().into_iter().collect();
    ids.into_iter().filter_map(|id| Some((id.to_owned(), s.find(id)?))).collect()
}

/// What each child was last given, without what differs from one namespace to the next.
pub fn rendered(s: &Scenario) -> Value {
    let given = |child: &Value| {
        let parse = |name| {
            let text = child.annotation(&format!("platform-operator.dev/{name}")).replace(&s.namespace, "NAMESPACE");
            serde_json::from_str::<Value>(&text).ok()
        };
        // Jobs and Secrets keep no manifest. What counts for a Job is which run it is.
        let mut manifest = parse("last-applied").or_else(|| Some(json!({"run": parse("record")?["run"]})))?;
        let random = "/spec/template/metadata/annotations/platform-operator.dev~1secrets-hash";
        manifest.pointer_mut(random).into_iter().for_each(|hash| *hash = "HASH".into());
        Some(manifest)
    };
    children(s).iter().map(|(id, child)| (id.clone(), given(child))).collect()
}

/// Removes an object as the loss of a cluster would, and gives what a backup tool would have kept of it.
pub fn lose(s: &Scenario, object: &str) -> Value {
    let mut saved = s.patch(object, "metadata: {finalizers: null}");
    s.delete(object);
    s.gone(object);
    let dropped =
        "{status: null, metadata: {uid: null, resourceVersion: null, generation: null, creationTimestamp: null}}";
    merge(&mut saved, &yaml(dropped));
    saved
}

/// Puts back what [`lose`] gave, with a new UID and no status.
pub fn put_back(s: &Scenario, saved: &Value) {
    let api = &s.plane.api;
    api.send(Verb::Create, &api.collection_of(&s.namespace, saved).unwrap(), saved).unwrap();
}
