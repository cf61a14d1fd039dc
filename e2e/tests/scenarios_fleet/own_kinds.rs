//! A Blueprint served as a kind of its own.

use platform_e2e::*;

use crate::support::*;

const GROUP: &str = "apps.example.org";

fn start() -> Fleet {
    Fleet::on(as_shard().values(&format!("ownKindGroups: [{GROUP}]")))
}

fn spec(kind: &str, version: &str, properties: &str) -> String {
    let app = widget(version).replace("spec: {", "spec: {params: '${params}', ");
    format!(
        "version: {version}
api: {{group: {GROUP}, kind: {kind}}}
schema: {{type: object, properties: {properties}}}
outputs: {{version: '${{app.spec.version}}'}}
components: [{app}]"
    )
}

fn serve(f: &Fleet, spec: &str) {
    f.publish(spec);
    f.state("Served", &|it| it.is("Ready") && it.is("Served"));
}

fn try_instance(f: &Fleet, kind: &str, name: &str, spec: &str) -> Answer {
    let metadata = json!({"name": name, "labels": {SHARD: shard()}});
    let instance =
        json!({"apiVersion": format!("{GROUP}/v1alpha1"), "kind": kind, "metadata": metadata, "spec": yaml(spec)});
    // The server's discovery follows a new CRD a moment after it is established.
    f.until("discovery", &|| f.plane.api.collection_of(&f.namespace, &instance).is_ok());
    f.try_apply(&instance)
}

#[track_caller]
fn is(f: &Fleet, object: &str, type_: &str) -> Value {
    f.wait(object, &|it| it.int("/status/observedGeneration") == it.generation() && it.is(type_))
}

#[test]
fn an_instance_drives_a_platform_and_mirrors_it() {
    let f = start();
    serve(&f, &spec("Mill", "1.0.0", "{size: {type: integer, default: 2}}"));
    assert_mentions(&try_instance(&f, "Mill", "a", "size: big").unwrap_err().message, &["spec.size"]);
    try_instance(&f, "Mill", "a", "{}").unwrap();
    let ready = is(&f, "Mill/a", "Ready");
    assert_includes(&ready["status"], "{progress: 1/1, outputs: {version: 1.0.0}}");
    assert!(ready.is("app/Ready"));

    // Ready is never left over from the previous spec.
    f.hold("Widget/a-app");
    let mark = f.mark();
    try_instance(&f, "Mill", "a", "{size: 3, platform: {deletionPolicy: Delete}}").unwrap();
    f.wait("Widget/a-app", &|widget| widget["spec"]["params"]["size"] == 3);
    f.wait("Mill/a", &|mill| mill.message().contains("app.object"));
    assert!(
        f.writes().since(mark).by_controller().of("Mill/a").iter().all(|it| it.code > 299 || !it.result.is("Ready"))
    );
    f.release("Widget/a-app");
    f.fail("Widget/a-app", "jammed");
    assert_mentions(is(&f, "Mill/a", "Stalled").message(), &["jammed"]);
    f.release("Widget/a-app");

    f.existing_platform("a").set("parameters: {size: 9}");
    f.wait("Platform/a", &|platform| platform["spec"]["parameters"]["size"] == 3 && platform.is("Ready"));
    is(&f, "Mill/a", "Ready");
    let mark = f.quiet();
    f.stop_controller();
    f.start_controller();
    f.quiet();
    f.writes().since(mark).by_controller().assert_none();

    f.delete(&f.id);
    f.reason("InUse");
    f.delete("Mill/a");
    f.gone(&f.id);
    let writes = f.writes();
    writes.gone("Mill/a").assert_after(&writes.gone("Platform/a"));
    writes.gone("Platform/a").assert_after(&writes.gone("Widget/a-app"));
    assert!(!f.get(&format!("CustomResourceDefinition/mills.{GROUP}")).terminating());
}

#[test]
fn a_change_that_would_break_stored_instances_is_refused() {
    let f = start();
    serve(
        &f,
        &spec("Farm", "1.0.0", "{crop: {type: string}, unused: {type: string}, size: {type: integer, default: 2}}"),
    );
    try_instance(&f, "Farm", "a", "crop: rye").unwrap();
    is(&f, "Farm/a", "Ready");
    let crd = format!("CustomResourceDefinition/farms.{GROUP}");
    let generation = f.get(&crd).generation();

    for (edit, reason, phrase) in [
        (spec("Farm", "1.1.0", "{size: {type: integer}}"), "SchemaBreaksInstances", "/a at spec.crop (unknown field"),
        (spec("Farm", "1.1.0", "{crop: {type: integer}}"), "SchemaBreaksInstances", "must be a whole number"),
        (spec("Ranch", "1.1.0", "{crop: {type: string}}"), "KindInUse", "Farm still has instances"),
        (release("1.1.0"), "KindInUse", "spec.api"),
    ] {
        let blueprint = f.publish(&edit);
        assert!(
            blueprint.is("Served") && blueprint.condition("Valid")["reason"] == reason,
            "{:#}",
            blueprint["status"]
        );
        assert_mentions(blueprint.message(), &[phrase]);
    }
    assert_eq!((f.get(&crd).generation(), f.revisions().len()), (generation, 1));
    try_instance(&f, "Farm", "pinned", "platform: {blueprint: {version: 1.0.0}}").unwrap();
    is(&f, "Farm/pinned", "Ready");

    // A new field and a new default reach an instance with the rollout, and not before.
    serve(
        &f,
        &spec(
            "Farm",
            "1.1.0",
            "{crop: {type: string}, size: {type: integer, default: 5}, new: {type: boolean, default: true}}",
        ),
    );
    f.runs("a", "1.1.0");
    assert_eq!(f.get("Widget/a-app")["spec"]["params"], json!({"crop": "rye", "size": 5, "new": true}));
    assert_eq!(f.get("Widget/pinned-app")["spec"]["params"], json!({"size": 2}));
    f.until("the new field", &|| try_instance(&f, "Farm", "a", "{crop: rye, new: false}").is_ok());
    f.wait("Widget/a-app", &|widget| widget["spec"]["params"]["new"] == false);
    is(&f, "Farm/pinned", "Ready");
}

#[test]
fn a_field_that_is_set_as_soon_as_the_crd_has_it_reaches_the_platform() {
    let f = start();
    serve(&f, &spec("Dairy", "1.0.0", "{}"));
    try_instance(&f, "Dairy", "a", "{}").unwrap();
    is(&f, "Dairy/a", "Ready");

    f.submit(&spec("Dairy", "1.1.0", "{cows: {type: integer}}"));
    f.until("the new field", &|| try_instance(&f, "Dairy", "a", "cows: 3").is_ok());
    f.wait("Widget/a-app", &|widget| widget["spec"]["params"]["cows"] == 3);
}

#[test]
fn what_belongs_to_others_is_left_alone() {
    let f = start();
    f.create_crd(GROUP, "Taken");
    let blueprint = f.publish(&spec("Taken", "1.0.0", "{}"));
    assert!(
        blueprint.is("Ready") && blueprint.condition("Served")["reason"] == "KindTaken",
        "{:#}",
        blueprint["status"]
    );
    assert_eq!(f.get(&format!("CustomResourceDefinition/takens.{GROUP}")).generation(), 1);

    serve(&f, &spec("Barn", "1.0.0", "{}"));
    let uid = f.customer("a", "{}").ready().uid().to_owned();
    try_instance(&f, "Barn", "a", "{}").unwrap();
    assert_mentions(is(&f, "Barn/a", "Stalled").message(), &["a Platform of this name exists", "driven-by"]);
    f.delete("Barn/a");
    f.gone("Barn/a");
    try_instance(&f, "Barn", "a", "{}").unwrap();
    f.existing_platform("a").annotate("driven-by", &format!("Barn.{GROUP}"));
    is(&f, "Barn/a", "Ready");
    assert_eq!(f.get("Platform/a").uid(), uid);
}

#[test]
fn without_the_chart_option_the_blueprint_says_so_and_serves_platforms() {
    let f = Fleet::start();
    let blueprint = f.publish(&spec("Silo", "1.0.0", "{}"));
    assert!(blueprint.is("Ready") && !blueprint.is("Served"));
    assert_mentions(blueprint.condition("Served").text("/message"), &["ownKindGroups", GROUP]);
    f.customer("a", "{}").ready();
    f.writes().of("CustomResourceDefinition/*").assert_none();
}

#[test]
fn what_the_api_server_refuses_is_reported_in_its_words() {
    let f = start();
    let created =
        |resources| format!("{{apiGroups: ['*'], apiVersions: ['*'], operations: [CREATE], resources: [{resources}]}}");
    let others =
        format!("object.metadata.?labels[?'platform-operator.dev/blueprint'].orValue('') != '{}'", f.namespace);
    let freeze = f.admit_only(
        &created("blueprintrevisions, customresourcedefinitions"),
        &json!({"expression": others, "message": "there is a release freeze"}).to_string(),
    );
    f.submit(&spec("Kiln", "1.0.0", "{}"));
    let refused = f.reason("RevisionRefused");
    assert_eq!(refused.condition("Served")["reason"], "CRDRefused");
    for type_ in ["Ready", "Served"] {
        assert_mentions(refused.condition(type_).text("/message"), &["there is a release freeze"]);
    }
    freeze.lift();
    serve(&f, &spec("Kiln", "1.0.1", "{size: {type: integer}}"));

    let freeze = f.admit_only(&created("platforms"), "{expression: 'false', message: we take no new customers}");
    try_instance(&f, "Kiln", "a", "{}").unwrap();
    let stalled = is(&f, "Kiln/a", "Stalled");
    assert_eq!(stalled.condition("Stalled")["reason"], "PlatformRefused");
    assert_mentions(stalled.message(), &["we take no new customers"]);
    freeze.lift();
    try_instance(&f, "Kiln", "a", "size: 2").unwrap();
    is(&f, "Kiln/a", "Ready");
}

#[test]
fn an_instance_does_not_undo_a_retry_on_its_platform() {
    let f = start();
    serve(&f, &spec("Forge", "1.0.0", "{size: {type: integer, default: 2}}"));
    try_instance(&f, "Forge", "a", "{}").unwrap();
    let retry = |platform: &Value| platform["metadata"]["annotations"]["platform-operator.dev/retry"].clone();
    f.patch("Forge/a", "metadata: {annotations: {platform-operator.dev/retry: first}}");
    f.wait("Platform/a", &|platform| retry(platform) == "first");

    f.existing_platform("a").annotate("retry", "second");
    try_instance(&f, "Forge", "a", "size: 3").unwrap();
    let edited = f.wait("Platform/a", &|platform| platform["spec"]["parameters"]["size"] == 3);
    assert_eq!(retry(&edited), "second");

    f.patch("Forge/a", "metadata: {annotations: {platform-operator.dev/retry: third}}");
    f.wait("Platform/a", &|platform| retry(platform) == "third");
}
