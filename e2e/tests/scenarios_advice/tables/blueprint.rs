//! Platforms with no revision to run, and Blueprints that are not valid or not served.

use platform_e2e::*;

use super::rollout::{CUSTOMER, UNDO, all_namespaces, release, rolled_out};
use crate::case::{Case, case};
use crate::subject::{Subject, TABLE};
use crate::table::Table;

const SIZED: &str = "schema: {type: object, properties: {size: {type: integer, minimum: 1, default: 1}}}";

fn pin(version: &str) -> String {
    format!("blueprint: {{version: {version}}}")
}

pub fn blueprints() -> Table {
    let bad_default = release("1.1.0", &SIZED.replace("default: 1", "default: 0"));
    let in_use = || rolled_out("").delete("Blueprint/NAME");
    let frozen = || {
        rolled_out("")
            .policy("blueprintrevisions", "object.spec.version != '1.1.0'", "1.1.0 is withdrawn")
            .publish(&release("1.1.0", ""))
    };
    let lost_revision = || {
        let paused = rolled_out("").publish(&release("1.1.0", "rollout: {paused: true}"));
        paused.until("the pause", |it| it.message_of("Paused").is_some()).act("losing the revision", |it| {
            let revision = format!("BlueprintRevision/{}", it.platform.text("/status/revision"));
            it.delete(&revision);
            it.patch(&revision, "metadata: {finalizers: null}");
        })
    };
    Table::of([
        case()
            .platform(CUSTOMER)
            .shows("BlueprintNotFound", "Apply the Blueprint")
            .run_printed("kubectl get blueprints")
            .publish(&release("1.0.0", ""))
            .recovers(),
        case()
            .publish(&release("1.0.0", ""))
            .platform("blueprint: {name: NAME-typo}")
            .shows("BlueprintNotFound", "correct its name")
            .look("kubectl get blueprints", "NAME")
            .platform(CUSTOMER)
            .recovers(),
        case()
            .publish(&bad_default)
            .platform(CUSTOMER)
            .shows("BlueprintInvalid", "Mend it")
            .look("kubectl platform rollout status", "default")
            .publish(&release("1.1.0", SIZED))
            .recovers(),
        rolled_out(SIZED)
            .set("parameters: {size: 0}")
            .shows("InvalidParameters", "must be at least 1")
            .set("parameters: {size: 2}")
            .recovers()
            .set("patches: [{component: ap, patch: {timeout: 1h}}]")
            .shows("InvalidPatch", "Correct `patches`")
            .look("kubectl platform validate", "`app`")
            .set("patches: [{component: app, patch: {timeout: 1h}}]")
            .recovers(),
        rolled_out("")
            .set(&pin("9.0.0"))
            .shows("VersionNotFound", "Choose a version")
            .look("kubectl platform rollout history", "1.0.0")
            .set(&pin("1.0.0"))
            .recovers()
            .publish(&release("1.1.0", ""))
            .ready()
            .publish(&release("2.0.0", "upgradeFrom: '>=1.1.0'"))
            .ready()
            .set(&pin("2.0.0"))
            .shows("UpgradeBlocked", "pin it to 1.1.0 first")
            .set(&pin("1.1.0"))
            .ready()
            .set(&pin("2.0.0"))
            .recovers(),
        lost_revision()
            .set("commonLabels: {noticed: now}")
            .shows("RevisionNotFound", "Choose a version")
            .set(&pin("1.1.0"))
            .publish(&release("1.1.0", ""))
            .recovers(),
        rolled_out("")
            .publish(&bad_default)
            .shows("InvalidSchema", "must be at least 1")
            .publish(&release("1.1.0", SIZED))
            .recovers(),
        rolled_out("").publish(&bad_default).shows("InvalidSchema", "`rollout undo`").run_printed(UNDO).recovers(),
        frozen().shows("RevisionRefused", "1.1.0 is withdrawn").publish(&release("1.1.1", "")).recovers(),
        frozen().shows("RevisionRefused", "`rollout undo`").run_printed(UNDO).recovers(),
        in_use().shows("InUse", "Delete them").delete("Platform/NAME").ends_without("Blueprint/NAME"),
        in_use()
            .shows("InUse", "move them to another Blueprint")
            .named_blueprint("NAME-next", &release("1.0.0", ""))
            .set("blueprint: {name: NAME-next}")
            .ends_without("Blueprint/NAME")
            .ready(),
    ])
    .on(all_namespaces())
}

fn own_kind(version: &str, kind: &str, properties: &str) -> String {
    let api = format!("api: {{group: SPACE.example.org, kind: {kind}}}");
    release(version, &format!("{api}, schema: {{type: object, properties: {properties}}}"))
}

impl Case {
    /// Applies an object of the Blueprint's own kind, as soon as that is served.
    fn instance(self, name: &'static str, spec: &'static str) -> Self {
        self.until("an instance", move |it| it.submit("SPACE.example.org/v1alpha1", "KIND", name, spec).is_ok())
            .watching(&format!("KIND/{name}"))
    }
}

pub fn own_kinds() -> Table {
    let first = own_kind("1.0.0", "KIND", "{size: {type: integer}}");
    let narrower = own_kind("1.1.0", "KIND", "{size: {type: integer, maximum: 1}}");
    let renamed = own_kind("1.1.0", "KINDNew", "{size: {type: integer}}");
    let served = || case().publish(&first).instance("NAME", "size: 2").ready();
    let name_taken = || case().publish(&first).platform(CUSTOMER).ready().instance("NAME", "{}");
    Table::of([
        served().publish(&narrower).shows("SchemaBreaksInstances", "`rollout undo`").run_printed(UNDO).recovers(),
        served()
            .publish(&narrower)
            .shows("SchemaBreaksInstances", "change that object first")
            .instance("NAME", "size: 1")
            .recovers(),
        served().publish(&renamed).shows("KindInUse", "Put `api` back").publish(&first).recovers(),
        served()
            .publish(&renamed)
            .shows("KindInUse", "delete the instances")
            .delete("KIND/NAME")
            .gone("Platform/NAME")
            .platform(CUSTOMER)
            .recovers(),
        name_taken()
            .shows("PlatformExists", "platform-operator.dev/driven-by=KIND.SPACE.example.org")
            .run("kubectl annotate platform NAME platform-operator.dev/driven-by=KIND.SPACE.example.org")
            .recovers(),
        name_taken()
            .shows("PlatformExists", "choose another name")
            .delete("KIND/NAME")
            .instance("NAME-other", "{}")
            .recovers(),
        case()
            .policy("platforms", "object.spec.?parameters.?size.orValue(0) < 5", "size must be under 5")
            .publish(&first)
            .instance("NAME", "size: 9")
            .shows("PlatformRefused", "size must be under 5")
            .instance("NAME", "size: 2")
            .recovers(),
        case()
            .act("someone else's CRD", |it| it.create_crd(&it.fill("SPACE.example.org"), &it.fill("KINDTaken")))
            .publish(&own_kind("1.0.0", "KINDTaken", "{}"))
            .shows("KindTaken", "Choose another `api`")
            .publish(&first)
            .instance("NAME", "{}")
            .recovers(),
        case()
            .policy("customresourcedefinitions", "object.spec.names.plural.endsWith('es')", "a plural must end in es")
            .publish(&first)
            .shows("CRDRefused", "a plural must end in es")
            .publish(&first.replace("kind: KIND", "kind: KIND, plural: NAMEes"))
            .instance("NAME", "{}")
            .recovers(),
        case()
            .publish(&first.replace("SPACE.example.org", "elsewhere.example.org"))
            .shows("GroupNotAllowed", "choose another `api`")
            .publish(&first)
            .instance("NAME", "{}")
            .recovers(),
    ])
    .on(all_namespaces().values("ownKindGroups: [own-kinds.example.org]"))
}

pub fn own_kind_group() -> Table {
    Table::of([case()
        .publish(&own_kind("1.0.0", "KIND", "{}"))
        .shows("GroupNotAllowed", "Add the group to the chart's `ownKindGroups`")
        .upgrade_chart("ownKindGroups: [SPACE.example.org]", &format!("--watch-label-selector {TABLE}=SPACE"))
        .instance("NAME", "{}")
        .recovers()])
    .on(all_namespaces())
}

pub fn unreadable() -> Table {
    // A controller for some namespaces only follows rollouts. Another one, for all of them, runs the Blueprint.
    let run_the_blueprint = |it: &Subject| {
        let runner = Installation::new(&it.plane, &it.fill("SPACE-runner"), &json!({})).unwrap();
        let _process = runner.run(&[it.fill(&format!("--watch-label-selector={TABLE}=SPACE-runner"))]).unwrap();
        it.patch(&it.fill("Blueprint/NAME"), &it.fill(&format!("metadata: {{labels: {{{TABLE}: SPACE-runner}}}}")));
        it.wait(&it.fill("Blueprint/NAME"), &|blueprint| blueprint.is("Ready"));
    };
    Table::of([case()
        .named_blueprint("NAME", &release("1.0.0", ""))
        .act("running the Blueprint", run_the_blueprint)
        .platform(CUSTOMER)
        .shows("BlueprintUnreadable", "Set the chart's rbac.clusterReader")
        .upgrade_chart("{watchNamespaces: [SPACE], rbac: {clusterReader: true}}", "")
        .recovers()])
    .on(Scenario::with().values("rbac: {clusterReader: false}"))
}
