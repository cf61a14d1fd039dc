//! Steps that wait or have failed, and the controls that get them going.

use platform_e2e::*;

use super::{MAP, WIDGET, app};
use crate::case::{Case, case, given, running};
use crate::table::Table;

const RETRY: &str = "kubectl platform retry";
const DESCRIBE: &str = "kubectl describe";
const SETTINGS: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: NAME-settings}}";

fn widget(fields: &str) -> String {
    format!(
        "{{name: it, {fields}, resource: {{apiVersion: example.com/v1, kind: Widget, spec: {{report: {{state: new}}}}}}}}"
    )
}

fn report(fields: &str) -> String {
    format!("it: {{resource: {{spec: {{report: {fields}}}}}}}")
}

pub fn steps() -> Table {
    let existing = |name: &str| format!("{{name: it, existing: {{apiVersion: v1, kind: ConfigMap, name: {name}}}}}");
    let behind = |image| format!("{}, {{name: map, dependsOn: [web], {MAP}}}", app(image, ""));
    let behind_failure = || format!("{}, {{name: map, dependsOn: [it], {MAP}}}", widget(FAILS_WHILE_NEW));
    let reader = |field| {
        format!("{}, {}", widget("timeout: 1h"), app("web", &format!("env: {{A: '${{it.status.report.{field}}}'}}")))
    };
    let stuck_deletion = || {
        running(&format!("{{name: it, deletionPolicy: Delete, {WIDGET}}}"))
            .has("Widget/NAME-it", "metadata: {finalizers: [example.com/widget]}")
            .hold("Widget/NAME-it")
            .delete("Platform/NAME")
    };
    Table::of([
        running(&format!("{{name: a, {MAP}}}"))
            .run("kubectl platform suspend NAME")
            .change(&format!("b: {{{MAP}}}"))
            .shows("Suspended", "`kubectl platform resume`")
            .run_printed("kubectl platform resume")
            .recovers(),
        running(&app("web", ""))
            .set("hibernate: true")
            .shows("Hibernated", "unset `spec.hibernate`")
            .set("hibernate: null")
            .recovers()
            .has("Deployment/NAME-web", "status: {readyReplicas: 1}"),
        running("{name: db, postgres: {}}")
            .hold("Pod/NAME-db-1")
            .set("hibernate: true")
            .shows("Hibernating", "unset `spec.hibernate`")
            .set("hibernate: null")
            .release("Pod/NAME-db-1")
            .recovers(),
        given(&behind("web:missing"))
            .shows("DependencyNotReady", "Mend that one")
            .change("web: {app: {image: web}}")
            .recovers(),
        given(&behind_failure())
            .shows("DependencyFailed", "`approve --skip-wait`")
            .run("kubectl platform approve NAME --skip-wait map")
            .has("ConfigMap/NAME-map", "{}")
            .change(&report("{state: done}"))
            .recovers(),
        given(&format!("{{name: map, approval: Required, {MAP}}}"))
            .shows("ApprovalRequired", "`kubectl platform approve`")
            .run_printed("kubectl platform approve")
            .recovers(),
        given(&reader("stat"))
            .shows("AwaitingValue", "Check that the field's name is right")
            .components(&reader("state"))
            .recovers(),
        given(&existing("NAME-settings")).shows("NotFound", "Create it").apply(SETTINGS).recovers(),
        case()
            .apply(SETTINGS)
            .components(&existing("NAME-setings"))
            .shows("NotFound", "correct its name")
            .components(&existing("NAME-settings"))
            .recovers(),
        given(&widget(r#"readyWhen: 'self.status.report.state == "New"'"#))
            .has("Widget/NAME-it", "status: {report: {state: new}}")
            .shows("ReadyWhen", "Compare it with the object's status")
            .look(DESCRIBE, "new")
            .change(r#"it: {readyWhen: 'self.status.report.state == "new"'}"#)
            .recovers(),
        given(&widget(FAILS_WHILE_NEW))
            .shows("FailedWhen", "Look at the object's status")
            .look(DESCRIBE, "new")
            .change(&report("{state: done}"))
            .recovers(),
        running(&format!("{{name: old, {MAP}}}, {{name: web, dependsOn: [old], app: {{image: web}}}}"))
            .components(&app("web:missing", ""))
            .shows("AwaitingDependents", "Mend the component named")
            .change("web: {app: {image: 'web:2'}}")
            .recovers()
            .gone("ConfigMap/NAME-old"),
        running(&format!("{}, {{name: old, {MAP}}}", widget("timeout: 1h")))
            .change(&format!("old: null, each-one: {{forEach: '${{it.status.report.items}}', {MAP}}}"))
            .shows("AwaitingRender", "Mend the component named")
            .change("each-one: {forEach: ['${it.status.report.state}']}")
            .recovers()
            .gone("ConfigMap/NAME-old"),
        given("{name: web, timeout: 1s, app: {image: 'web:missing'}}")
            .shows("Timeout", "cannot pull image web:missing")
            .change("web: {app: {image: web}}")
            .recovers(),
        given(
            "{name: web, app: {image: 'web:missing'}, overrides: {deployment: {spec: {progressDeadlineSeconds: 2}}}}",
        )
        .shows("ProgressDeadlineExceeded", "cannot pull image web:missing")
        .change("web: {app: {image: web}}")
        .recovers(),
        stuck_deletion()
            .shows("FinalizerPending", "Mend that controller")
            .release("Widget/NAME-it")
            .ends_without("Platform/NAME"),
        stuck_deletion()
            .shows("FinalizerPending", "Remove the finalizer by hand")
            .patch("Widget/NAME-it", "metadata: {finalizers: null}")
            .ends_without("Platform/NAME"),
        case()
            .hold("Widget/NAME-it")
            .components(&widget("timeout: 1h"))
            .shows("OperatorNotWatching", "Start it")
            .release("Widget/NAME-it")
            .recovers(),
        unapproved_install()
            .shows("RequiresApproval", "Set spec.approved on InstallPlan NAME")
            .patch("InstallPlan/NAME", "spec: {approved: true}")
            .apply("{apiVersion: operators.coreos.com/v1, kind: ClusterServiceVersion, metadata: {name: NAME.v1}}")
            .set_status("ClusterServiceVersion/NAME.v1", "phase: Succeeded")
            .set_status("Subscription/NAME-it", "{state: AtLatestKnown, installedCSV: NAME.v1, conditions: null}")
            .recovers(),
    ])
}

const FAILS_WHILE_NEW: &str = r#"failedWhen: 'self.status.report.state == "new"'"#;

/// No stand-in runs OLM, so the case writes what OLM would.
fn unapproved_install() -> Case {
    let pending = "{type: InstallPlanPending, status: 'True', reason: RequiresApproval}";
    let kinds = ["Subscription", "InstallPlan", "ClusterServiceVersion"];
    case()
        .act("OLM's CRDs", move |it| kinds.iter().for_each(|kind| it.create_crd("operators.coreos.com", kind)))
        .grant("operators.coreos.com", "'*'")
        .platform(
            "{serviceAccountName: NAME, components: [{name: it, resource: {apiVersion: operators.coreos.com/v1, kind: Subscription}}]}",
        )
        .apply("{apiVersion: operators.coreos.com/v1, kind: InstallPlan, metadata: {name: NAME}, spec: {approved: false}}")
        .set_status(
            "Subscription/NAME-it",
            &format!("{{state: UpgradePending, currentCSV: NAME.v1, installPlanRef: {{name: NAME}}, conditions: [{pending}]}}"),
        )
}

pub fn jobs() -> Table {
    const PODS: &str = "Pod/NAME-task-*";
    const MENDED: &str = "task: {job: {image: 'task:2'}}";
    let task = |image: &str| format!("{{name: task, job: {{image: '{image}', retries: 0}}}}");
    // A fault outside the spec, such as a database that is away.
    let failing = || case().fail(PODS, "").components(&task("task"));
    let bare_pod = |policy: &str| {
        let spec = format!("{{restartPolicy: {policy}, containers: [{{name: main, image: 'task:crash'}}]}}");
        format!("{{name: pod, resource: {{apiVersion: v1, kind: Pod, spec: {spec}}}}}")
    };
    let still_running =
        || case().hold(PODS).components(&task("task")).has("Job/NAME-task", "status: {active: 1}").change(MENDED);
    Table::of([
        given(&task("task:crash")).shows("BackoffLimitExceeded", "change the job").change(MENDED).recovers(),
        failing().shows("BackoffLimitExceeded", "`retry`").release(PODS).run_printed(RETRY).recovers(),
        failing().is("Stalled").why_shows("JobFailed", "`retry`").release(PODS).run_printed(RETRY).recovers(),
        given("{name: task, job: {image: 'task:missing'}, overrides: {job: {spec: {activeDeadlineSeconds: 1}}}}")
            .shows("DeadlineExceeded", "change the job")
            .components(&task("task"))
            .recovers(),
        failing()
            .is("Stalled")
            .delete("Job/NAME-task")
            .shows("Failed", "set platform-operator.dev/retry to a new value")
            .release(PODS)
            .run_printed(RETRY)
            .recovers(),
        case()
            .fail(PODS, "")
            .components("{name: task, job: {image: task, retries: 6}}")
            .shows("JobRetrying", "Read its log in `why`")
            .until("a way to the log", |it| it.printed().iter().any(|line| line.starts_with("kubectl logs")))
            .release(PODS)
            .recovers(),
        still_running().shows("EarlierRunActive", "Wait").release(PODS).recovers(),
        still_running()
            .shows("EarlierRunActive", "delete that Job")
            .act("holding only the earlier run", |it| {
                let pods = it.names("Pod").into_iter().filter(|pod| pod.starts_with(&it.fill("NAME-task-")));
                pods.for_each(|pod| it.hold(&format!("Pod/{pod}")));
            })
            .release(PODS)
            .run("kubectl delete job NAME-task")
            .recovers(),
        case()
            .hold(PODS)
            .components(&task("task"))
            .has("Job/NAME-task", "status: {active: 1}")
            .patch("Job/NAME-task", "spec: {suspend: true}")
            .release(PODS)
            .shows("Suspended", "unset its `spec.suspend`")
            .patch("Job/NAME-task", "spec: {suspend: false}")
            .recovers(),
        case()
            .grant("", "pods")
            .platform(&format!("{{serviceAccountName: NAME, components: [{}]}}", bare_pod("Always")))
            .shows("CrashLoopBackOff", "Read the exit code and log that `why` shows")
            .until("the exit code", |it| it.causes().iter().any(|cause| cause.text("/message").contains("exit code 1")))
            .change("pod: {resource: {spec: {containers: [{name: main, image: task}]}}}")
            .recovers(),
        case()
            .grant("", "pods")
            .platform(&format!("{{serviceAccountName: NAME, components: [{}]}}", bare_pod("Never")))
            .shows("PodFailed", "Mend the fault, then delete the pod")
            .change("pod: {resource: {spec: {containers: [{name: main, image: task}]}}}")
            .has("Pod/NAME-pod", "spec: {containers: [{image: task}]}")
            .run("kubectl delete pod NAME-pod --wait=false")
            .recovers(),
    ])
}
