//! What `plan` predicts is what the controller writes, over a random series of edits of one Platform.
//!
//! `PLAN_CASES` sets the number of edits, and `PLAN_SEED` chooses another series.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use platform_e2e::*;

use crate::support::*;

const COMPONENTS: [&str; 9] = ["config", "frozen", "set", "service", "token", "key", "db", "migrate", "api"];
const KINDS: [&str; 8] =
    ["ConfigMap", "StatefulSet", "Service", "Secret", "Cluster", "Job", "Deployment", "PodDisruptionBudget"];

/// An action, such as `create`, for each `Kind/name`.
type Actions = BTreeMap<String, String>;

fn random_component(name: &str, rng: &mut Rng) -> Value {
    let mut pick = |choices: &[&'static str]| choices[rng.usize(..choices.len())];
    let (n, m, recreate) = (pick(&["1", "2", "3"]), pick(&["1", "2"]), pick(&["true", "true", "false"]));
    let fields = match name {
        "config" => format!("resource: {{apiVersion: v1, kind: ConfigMap, data: {{n{m}: '{n}'}}}}"),
        "frozen" => format!(
            "recreate: {recreate}, resource: {{apiVersion: v1, kind: ConfigMap, immutable: true, data: {{a: '{n}'}}}}"
        ),
        // A StatefulSet's serviceName is immutable, and its template is not.
        "set" => format!(
            "recreate: {recreate}, deletionPolicy: Delete, resource: {{apiVersion: apps/v1, kind: StatefulSet, spec: {{
               serviceName: s{n}, selector: {{matchLabels: {{app: set}}}},
               template: {{metadata: {{labels: {{app: set}}}}, spec: {{containers: [{{name: main, image: 'set:{m}'}}]}}}}}}}}"
        ),
        // The API server refuses port 99999.
        "service" => format!(
            "resource: {{apiVersion: v1, kind: Service, spec: {{ports: [{{port: {}}}]}}}}",
            pick(&["80", "81", "82", "99999"])
        ),
        "token" => format!(
            "deletionPolicy: Delete, resource: {{apiVersion: v1, kind: Secret, stringData: {{used: a{n}, other: b{m}}}}}"
        ),
        "key" => format!("deletionPolicy: {}, secret: {{keys: {{k{n}: {{}}}}}}", pick(&["Retain", "Delete"])),
        // The controller refuses to shrink the storage.
        "db" => format!("postgres: {{instances: 1, storage: {m}Gi}}"),
        "migrate" => format!("job: {{image: 'shop:{n}', run: {}}}", pick(&["OnChange", "OnChange", "Once"])),
        _ => format!("app: {{image: 'shop:{n}', replicas: {m}, {}}}", pick(&["", "port: 80", "port: 81"])),
    };
    yaml(&format!("{{name: {name}, {fields}}}"))
}

/// The components, with the app depending on the job and the Secret while those are in the spec.
fn linked(components: &BTreeMap<&str, Value>) -> String {
    let mut components = components.clone();
    let (has_job, has_token) = (components.contains_key("migrate"), components.contains_key("token"));
    if let Some(api) = components.get_mut("api") {
        api["dependsOn"] = if has_job { json!(["migrate"]) } else { json!([]) };
        api["app"]["env"] = if has_token { json!({"TOKEN": "${token.used}"}) } else { json!({}) };
    }
    Value::from_iter(components.into_values()).to_string()
}

/// What each object holds, without its annotations. The controller also rewrites an object only to update the
/// dependencies and policy in its `record` annotation, which `plan` does not show.
fn contents(s: &Scenario) -> BTreeMap<String, Value> {
    let objects = KINDS.iter().flat_map(|kind| s.list(kind).into_iter().map(move |object| (kind, object)));
    objects.map(|(kind, it)| (format!("{kind}/{}", it.name()), json!([it["spec"], it["data"]]))).collect()
}

/// What the controller's successful writes in the audit log did.
fn written(writes: &Record, before: &BTreeMap<String, Value>, after: &BTreeMap<String, Value>) -> Actions {
    let writes = writes.to_children().filter(&|write| write.code < 300);
    let action = |object: &str| {
        let any = |test: &dyn Fn(&Request) -> bool| !writes.of(object).filter(test).is_empty();
        match (any(&|write| write.verb == "delete"), any(&|write| write.code == 201)) {
            (true, true) => Some("replace"),
            (true, false) => Some("delete"),
            (false, true) => Some("create"),
            (false, false) if before.contains_key(object) && before.get(object) == after.get(object) => None,
            (false, false) => Some("update"),
        }
    };
    writes.objects().into_iter().filter_map(|object| Some((object.into(), action(object)?.into()))).collect()
}

/// Whether the controller has done all that it will: the Platform is Ready, or every unready step is refused or held.
fn has_settled(platform: &Value) -> bool {
    let rests = |step: &Value| {
        matches!(step.text("/phase"), "Ready" | "Retained" | "Failed")
            || step.condition("Ready")["reason"] == "ChangeRefused"
    };
    platform.is("Ready") || platform.is("Stalled") && platform.items("/status/steps").iter().all(rests)
}

/// The objects of a Platform's steps in a phase.
fn in_phase(platform: &Value, phase: &str) -> Vec<String> {
    let steps = platform.items("/status/steps").iter().filter(|step| step["phase"] == phase);
    steps.map(|step| format!("{}/{}", step.text("/object/kind"), step.text("/object/name"))).collect()
}

/// Plans and applies a spec, and compares the two. Gives the actions that were seen, with `refuse` for a refusal.
fn check(s: &Scenario, components: &str) -> Actions {
    let (file, p) = (manifest(s, components), s.existing_platform("acme"));
    let plan = data(s, &format!("plan -f {file}"));
    assert_eq!(plan["items"][0]["errors"], json!([]));
    let mut predicted = Actions::new();
    for change in plan.items("/items/0/changes") {
        let action = if change["error"].is_null() { change.text("/action") } else { "refuse" };
        predicted.insert(change.text("/object").replace(' ', "/"), action.into());
    }

    let retained_before = s.find("Platform/acme").map(|it| in_phase(&it, "Retained")).unwrap_or_default();
    let (before, mark) = (contents(s), s.mark());
    s.kubectl(&format!("apply -f {file}")).ok();
    // While the controller refuses one change, it holds back the others but for scaling and secret rotation. `plan`
    // lists them all the same, so a held step may be written only if it was predicted, and is otherwise not compared.
    let mut held = in_phase(&p.wait("the edit to settle", &has_settled), "Pending");
    held.retain(|object| predicted.remove(object).is_some());
    let happened = || {
        let platform = p.wait("the edit to settle", &has_settled);
        let mut actual = written(&s.writes().since(mark), &before, &contents(s));
        for object in in_phase(&platform, "Retained").into_iter().filter(|it| !retained_before.contains(it)) {
            actual.entry(object).or_insert("retain".into());
        }
        for object in in_phase(&platform, "Failed") {
            actual.entry(object).or_insert("refuse".into());
        }
        actual.retain(|object, _| !held.contains(object));
        actual
    };
    // The restart for a changed Secret follows a watch event, which may come after the Platform has turned Ready.
    let actual = process::poll(|| Some(happened()).filter(|it| *it == predicted)).unwrap_or_else(happened);
    assert_eq!(predicted, actual, "the plan (left) is not what happened (right): {plan:#}");
    actual
}

#[test]
fn plan_predicts_what_the_controller_writes() {
    let number = |name: &str| std::env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    let (seed, cases) = (number("PLAN_SEED").unwrap_or(1), number("PLAN_CASES").unwrap_or(12));
    let (s, mut rng) = (Scenario::start(), Rng::with_seed(seed));
    let mut components = BTreeMap::from(COMPONENTS.map(|name| (name, random_component(name, &mut rng))));
    let mut seen = BTreeSet::new();
    for case in 1..=cases {
        let spec = linked(&components);
        // The test harness shows this only if the test fails.
        println!("PLAN_SEED={seed} PLAN_CASES={case}: {spec}");
        let actions = check(&s, &spec);
        println!("  {actions:?}");

        // A refused component is always edited again, so that the series does not stay stuck on it.
        let is_refused = |name: &&str| actions.iter().any(|(it, action)| action == "refuse" && it.ends_with(*name));
        let mut edited: Vec<_> = COMPONENTS.into_iter().filter(is_refused).collect();
        let count = rng.usize(1..=4);
        edited.extend(rng.choose_multiple(COMPONENTS, count));
        for name in edited {
            if rng.u8(..4) == 0 && components.len() > 1 {
                components.remove(name);
            } else {
                components.insert(name, random_component(name, &mut rng));
            }
        }
        seen.extend(actions.into_values());
    }
    if number("PLAN_SEED").is_none() && cases >= 12 {
        let expected = ["create", "delete", "refuse", "replace", "retain", "update"];
        assert_eq!(Vec::from_iter(seen), expected, "the default series must cover every action");
    }
}
