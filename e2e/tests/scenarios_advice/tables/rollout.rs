//! Rollouts that wait, halt or go back.

use platform_e2e::*;

use super::pod::claim;
use crate::case::{Case, case};
use crate::subject::{Subject, TABLE};
use crate::table::Table;

pub const CUSTOMER: &str = "blueprint: {name: NAME}";
pub const UNDO: &str = "kubectl platform rollout undo";
const RETRY: &str = "kubectl platform rollout retry";
const ROLLBACK: &str = "rollout: {onFailure: Rollback}";
const MIGRATION: &str = "Pod/NAME-migrate-*";
const CANARY: &str = "Platform/NAME";

/// Only such a controller runs Blueprints.
pub fn all_namespaces() -> Setup {
    Scenario::with().values("watchNamespaces: []")
}

/// A Blueprint's spec with one ConfigMap that shows its version, and with more fields.
pub fn release(version: &str, fields: &str) -> String {
    release_with(version, "", fields)
}

fn release_with(version: &str, components: &str, fields: &str) -> String {
    let app = format!("{{name: app, resource: {{apiVersion: v1, kind: ConfigMap, data: {{version: {version}}}}}}}");
    format!("{{version: {version}, components: [{app}, {components}], {fields}}}")
}

/// A case that starts once its Platform runs version 1.0.0.
#[track_caller]
pub fn rolled_out(fields: &str) -> Case {
    case().publish(&release("1.0.0", fields)).platform(CUSTOMER).ready().stable()
}

impl Case {
    fn stable(self) -> Self {
        self.has("Blueprint/NAME", "status: {progress: 1/1}")
    }

    fn runs(self, version: &str) -> Self {
        self.has("ConfigMap/NAME-app", &format!("data: {{version: {version}}}"))
    }

    /// Publishes 1.1.0, whose migration fails until it is released.
    fn failing_release(self, fields: &str) -> Self {
        self.fail(MIGRATION, "").publish(&release_with(
            "1.1.0",
            "{name: migrate, job: {image: migrate, retries: 0}}",
            fields,
        ))
    }
}

pub fn rollouts() -> Table {
    let halted = || rolled_out("").failing_release("");
    let rolled_back = || rolled_out("").failing_release(ROLLBACK);
    // The Widget of 1.0.0 is held on the way back, so the rollback does not end.
    let widget = |version: &str| {
        format!("{{name: it, resource: {{apiVersion: example.com/v1, kind: Widget, spec: {{v: {version}}}}}}}")
    };
    let rolling_back = || {
        let failing =
            format!("{}, {{name: migrate, dependsOn: [it], job: {{image: migrate, retries: 0}}}}", widget("1.1.0"));
        case()
            .publish(&release_with("1.0.0", &widget("1.0.0"), ""))
            .platform(CUSTOMER)
            .ready()
            .stable()
            .hold(MIGRATION)
            .publish(&release_with("1.1.0", &failing, ROLLBACK))
            .has("Job/NAME-migrate", "{}")
            .hold("Widget/NAME-it")
            .fail("Pod/NAME-migrate*", "")
            .release(MIGRATION)
    };
    let waves = |first: &str, second: &str| {
        let canary = format!("{{name: canary, selector: {{matchLabels: {{ring: canary}}}}, {first}}}");
        format!("rollout: {{waves: [{canary}, {{name: rest, {second}}}]}}")
    };
    let two_customers = || {
        rolled_out("")
            .patch(CANARY, "metadata: {labels: {ring: canary}}")
            .named_platform("NAME-other", CUSTOMER)
            .watching("Platform/NAME-other")
            .has("Blueprint/NAME", "status: {progress: 2/2}")
    };
    let disk = |size: &str| claim("storageClassName: standard").replace("1Gi", size);
    let cannot_shrink = || {
        let failing =
            format!("{}, {{name: migrate, dependsOn: [disk], job: {{image: crash, retries: 0}}}}", disk("2Gi"));
        case()
            .publish(&release_with("1.0.0", &disk("1Gi"), ""))
            .platform(CUSTOMER)
            .ready()
            .stable()
            .publish(&release_with("1.1.0", &failing, ROLLBACK))
    };
    Table::of([
        two_customers()
            .publish(&release("1.1.0", &waves("soak: 1h", "approval: Required")))
            .shows("Soaking", "`rollout promote`")
            .run("kubectl platform rollout promote NAME")
            .shows("AwaitingApproval", "`rollout promote`")
            .run_printed("kubectl platform rollout promote")
            .recovers()
            .has("ConfigMap/NAME-other-app", "data: {version: 1.1.0}"),
        two_customers()
            .publish(&release("1.1.0", &waves("", "approval: Required")))
            .has("Blueprint/NAME", "status: {waves: [{}, {phase: AwaitingApproval}]}")
            .act("a restore that drops the status", |it| {
                let patch = json!([{"op": "replace", "path": "/status", "value": {}}]);
                it.try_send(Verb::JsonPatch, &it.fill("Blueprint/NAME/status"), &patch).unwrap();
            })
            .shows("StatusLost", "`rollout retry`")
            .run_printed(RETRY)
            .shows("AwaitingApproval", "`rollout promote`")
            .run_printed("kubectl platform rollout promote")
            .recovers(),
        halted()
            .shows("Halted", "Run `why` on one. Then publish a mended release")
            .look("kubectl platform why", "migrate.job")
            .publish(&release("1.1.1", ""))
            .recovers()
            .runs("1.1.1"),
        halted().shows("Halted", "`rollout undo`").run_printed(UNDO).recovers().runs("1.0.0"),
        halted()
            .shows("Halted", "`retry` the Platform and `rollout retry`")
            .release(MIGRATION)
            .run_printed("kubectl platform retry")
            .run("kubectl platform rollout retry NAME")
            .recovers()
            .runs("1.1.0"),
        rolled_back()
            .shows("RolledBack", "Publish a mended release")
            .publish(&release("1.1.1", ROLLBACK))
            .recovers()
            .runs("1.1.1"),
        rolled_back().shows("RolledBack", "`rollout undo`").run_printed(UNDO).recovers().runs("1.0.0"),
        rolled_back()
            .shows("RolledBack", "`rollout retry`")
            .release(MIGRATION)
            .run_printed(RETRY)
            .recovers()
            .runs("1.1.0"),
        rolling_back()
            .shows("RollingBack", "`rollout retry`")
            .release("Pod/NAME-migrate*")
            .run("kubectl platform rollout retry NAME")
            .release("Widget/NAME-it")
            .recovers()
            .runs("1.1.0"),
        cannot_shrink()
            .shows("RollbackIncomplete", "Publish a release that keeps the new size")
            .shows("CannotGoBack", "Publish a release that keeps the new size")
            .publish(&release_with("1.1.1", &disk("2Gi"), ROLLBACK))
            .recovers()
            .runs("1.1.1"),
    ])
    .on(all_namespaces())
}

/// The Platform is in a shard of its own, which its table's controller does not serve.
pub fn shards() -> Table {
    let start_shard = |it: &Subject| {
        let flags = [it.fill(&format!("--watch-label-selector={TABLE}=SPACE-b"))];
        it.own_controller.replace(Some(it.installation.run(&flags).unwrap()));
    };
    Table::of([rolled_out("")
        .patch(CANARY, &format!("metadata: {{labels: {{{TABLE}: SPACE-b}}}}"))
        .publish(&release("1.1.0", "rollout: {timeout: 2s}"))
        .shows("NotPickedUp", "Start its shard")
        .act("starting its shard", start_shard)
        .recovers()
        .runs("1.1.0")])
    .on(all_namespaces())
}
