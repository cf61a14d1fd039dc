//! From a spec to manifests.

mod fields;
mod limits;
mod pods;
mod vars;

use std::collections::BTreeMap;

use jiff::Timestamp;
use platform_api::Platform;
use platform_engine::access::Access;
use platform_engine::compile::{Source, compile};
use platform_engine::fixed_view::FixedView;
use platform_engine::kinds;
use platform_engine::object::at;
use platform_engine::plan::{Memory, plan};
use platform_engine::problem::Problem;
use platform_engine::render::{Inputs, render};
use serde_json::{Value, json};

fn every_type() -> Value {
    serde_saphyr::from_str(include_str!("every-type.yaml")).unwrap()
}

fn with_components(yaml: &str) -> Value {
    let components: Value = serde_saphyr::from_str(&format!("[{yaml}]")).unwrap();
    json!({"metadata": {"name": "p", "namespace": "n"}, "spec": {"components": components}})
}

/// The manifests by step, on an empty cluster. The planner runs too, so that it meets the same input.
fn manifests(platform: &Platform) -> Result<BTreeMap<String, Value>, Vec<Problem>> {
    let program = compile(&Source::of(&platform.spec))?;
    let (params, mut view, access) = (json!(platform.spec.parameters), FixedView::default(), Access::default());
    // A Secret's outputs are its keys, which its schema does not list.
    view.set_schema(kinds::SECRET, "v1", json!({"type": "object", "properties": {"data": {"type": "object"}}}));
    let inputs = Inputs { platform, params: &params, view: &view, access: &access, now: Timestamp::UNIX_EPOCH };
    plan(Ok(&program), inputs, &mut Memory::default());
    let steps = render(&program, inputs)?.steps;
    Ok(steps.iter().filter_map(|step| Some((step.name.clone(), step.desired()?.manifest.clone()))).collect())
}

fn rendered(platform: Value) -> Result<Value, String> {
    let said = |problems: Vec<Problem>| problems.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n");
    manifests(&serde_json::from_value(platform).unwrap()).map(|steps| json!(steps)).map_err(said)
}

/// Any difference is written to every Platform when the controller is upgraded, and may restart its databases.
#[test]
fn what_a_spec_renders_to_never_changes() {
    let (now, file) =
        (rendered(every_type()).unwrap(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/render/every-type.json"));
    if std::env::var_os("UPDATE_RENDERED").is_some() {
        std::fs::write(file, format!("{now:#}\n")).unwrap();
    }
    let released: Value = serde_json::from_str(&std::fs::read_to_string(file).unwrap()).unwrap();
    for (step, manifest) in released.as_object().unwrap() {
        assert_eq!(now[step], *manifest, "{step}");
    }
    assert_eq!(now, released);
}

#[test]
fn the_order_in_which_components_are_written_does_not_matter() {
    let mut platform = every_type();
    let expected = rendered(platform.clone());
    for seed in 0..20 {
        fastrand::Rng::with_seed(seed).shuffle(platform["spec"]["components"].as_array_mut().unwrap());
        assert_eq!(rendered(platform.clone()), expected, "seed {seed}");
    }
}

#[test]
fn kafka_replication_fits_the_broker_count() {
    for (brokers, replicas, in_sync) in [(1, 1, 1), (2, 2, 1), (3, 3, 2), (9, 3, 2)] {
        let kafka = format!("{{name: k, kafka: {{brokers: {brokers}, topics: [{{name: t}}]}}}}");
        let steps = rendered(with_components(&kafka)).unwrap();
        let config = at(&steps, "/k.cluster/spec/kafka/config");
        assert_eq!(config["offsets.topic.replication.factor"], replicas, "{brokers} brokers");
        assert_eq!(config["min.insync.replicas"], in_sync, "{brokers} brokers");
        assert_eq!(*at(&steps, "/k.topic.t/spec/replicas"), replicas, "{brokers} brokers");
    }
}

#[test]
fn bad_input_names_its_field() {
    for (component, expected) in [
        ("{name: a, app: {image: 'two words'}}", "[0].app.image: write an image"),
        ("{name: a, app: {image: x, healthPath: /}}", "[0].app.port: service, ingress and healthPath need a port"),
        ("{name: a, app: {image: x, autoscale: {min: 3, max: 2}}}", "[0].app.autoscale: min must be"),
        ("{name: a, app: {image: x, files: {../etc: text}}}", "[0].app.files[\"../etc\"]: write the absolute path"),
        ("{name: a, app: {image: x, env: {A: [1]}}}", "[0].app.env.A"),
        ("{name: a, app: {image: x}, ignoreFields: [/spec/replicas]}", "[0].ignoreFields[0]"),
        ("{name: a, app: {image: x}, overrides: {deployment: {metadata: {name: b}}}}", "use objectName"),
        ("{name: a, forEach: 3, app: {image: x}}", "[0].forEach: this must be a list or a map"),
        ("{name: a, forEach: [x, x], app: {image: x}}", "two steps are named a-x.deployment"),
        ("{name: a, when: '1', app: {image: x}}", "[0].when: this must be true or false"),
        ("{name: a, secret: {keys: {secretName: {}}}}", "[0].secret.keys.secretName"),
        ("{name: a, resource: {apiVersion: v1}}", "[0].resource.kind"),
        ("{name: a, resource: {apiVersion: v1, kind: ConfigMap, metadata: {generateName: a}}}", "must be stable"),
        ("{name: a, resource: {apiVersion: v1, kind: ConfigMap, metadata: {namespace: b}}}", "serviceAccountName"),
        ("{name: a, existing: {apiVersion: v1, kind: Secret, name: ../b}}", "is not an object's name"),
    ] {
        let said = rendered(with_components(component)).expect_err(component);
        assert!(said.contains(expected), "{component}: {said}");
    }
}

/// The pointers of every value in a document.
fn places(value: &Value, pointer: &str, found: &mut Vec<String>) {
    found.push(pointer.into());
    let fields = value.as_object().into_iter().flatten().map(|(key, it)| (key.replace('/', "~1"), it));
    let items = value.as_array().into_iter().flatten().enumerate().map(|(index, it)| (index.to_string(), it));
    fields.chain(items).for_each(|(key, inner)| places(inner, &format!("{pointer}/{key}"), found));
}

/// A Blueprint's components pass no CRD schema, so the engine meets any value in any place.
#[test]
fn no_value_in_any_place_panics() {
    let odd = json!([
        null, true, 0, -1, 1.5, 4_294_967_296_u64, u64::MAX, "", " ", "é\u{0}/..", "${", "${null}", "${[1]}", "${db}",
        "${db.password}", "${settings.data.x}", "x".repeat(300), [], [null], [[]], {}, {"": null}, {"name": 1}, [{"name": ""}],
    ]);
    let (platform, mut all) = (every_type(), Vec::new());
    places(&platform["spec"]["components"], "/spec/components", &mut all);
    let (mut random, mut refused) = (fastrand::Rng::with_seed(1), 0);
    for place in all.iter().skip(1).cycle().take(600) {
        let mut platform = platform.clone();
        *platform.pointer_mut(place).unwrap() = random.choice(odd.as_array().unwrap()).unwrap().clone();
        if let Err(said) = rendered(platform) {
            assert!(said.starts_with("spec."), "{place}: {said}");
            refused += 1;
        }
    }
    assert!((100..600).contains(&refused), "{refused} were refused");
}
