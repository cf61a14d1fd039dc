use platform_api::names;

use super::super::testing::*;
use super::super::{guard, inventory};
use super::*;
use crate::model::FailureKind;

fn walk(pass: &mut Pass, rendering: &Rendering) -> Vec<String> {
    let stored = inventory::load(pass).unwrap();
    let mut diff = inventory::diff(pass, &stored, rendering);
    let refusals = guard::check(pass, rendering, &mut diff);
    run(pass, rendering, &refusals, &mut diff.entries);
    lines(pass, &diff.entries)
}

/// Each step's outcome, then the writes.
const WALK: Table = Table(|mut pass, rendering| walk(&mut pass, rendering));
/// As [`WALK`], then the time of the next pass.
const TIMED: Table = Table(|mut pass, rendering| [walk(&mut pass, rendering), vec![wake_line(&pass)]].concat());

const DB_BUSY: &str = "db.object: Degraded Busy: working";
const WEB_WAITS: &str = "web.object: Pending DependencyNotReady: waiting for db.object";
const WEB_CREATING: &str = "web.object: Progressing Progressing: creating ConfigMap a-web";
const WEB_UPDATING: &str = "web.object: Progressing Progressing: updating ConfigMap a-web";

fn web(version: u32, fields: &str) -> serde_json::Value {
    config("web", &format!("resource: {{data: {{v: '{version}'}}}}, {fields}"))
}

/// The second spec of `web` waits for `db`, which is not Ready.
fn gated() -> World {
    let spec = |version| [widget("db", ""), web(version, "dependsOn: [db]")];
    World::settled(&spec(1)).patch("Widget a-db", BUSY).edit(&spec(2))
}

#[test]
fn a_new_spec_waits_for_all_that_it_depends_on() {
    let chain = |version| [widget("db", ""), config("mid", "dependsOn: [db]"), web(version, "dependsOn: [mid]")];
    let skipped = [widget("db", "when: 'false'"), web(1, "dependsOn: [db]")];

    WALK.case(
        "independent steps start together",
        World::new(&[widget("db", ""), config("other", ""), web(1, "dependsOn: [db]")]),
        &[
            "db.object: Progressing Progressing: creating Widget a-db",
            "other.object: Progressing Progressing: creating ConfigMap a-other",
            WEB_WAITS,
            "create Widget a-db v=1",
            "create ConfigMap a-other v=1",
        ],
    );
    WALK.case("an unready dependency holds an update", gated(), &[DB_BUSY, WEB_WAITS]);
    WALK.case(
        "a Ready dependency lets it through",
        gated().patch("Widget a-db", WELL),
        &["db.object: Ready", WEB_UPDATING, "update ConfigMap a-web v=2"],
    );
    WALK.case(
        "a failed dependency is named as such",
        gated().patch("Widget a-db", BROKEN),
        &[
            "db.object: Failed Broken: no disk",
            "web.object: Pending DependencyFailed: waiting for db.object, which has failed",
        ],
    );
    WALK.case(
        "a Ready step in the middle does not open the gate",
        World::settled(&chain(1)).patch("Widget a-db", BUSY).edit(&chain(2)),
        &[DB_BUSY, "mid.object: Ready", WEB_WAITS],
    );
    WALK.case(
        "a skipped dependency holds nothing",
        World::new(&skipped),
        &["db.object: Skipped Skipped: when is false", WEB_CREATING, "create ConfigMap a-web v=1"],
    );
    WALK.case(
        "skip-wait lifts the gate",
        gated().annotate(names::SKIP_WAIT, "web@2"),
        &[DB_BUSY, WEB_UPDATING, "update ConfigMap a-web v=2"],
    );
    WALK.case(
        "skip-wait lapses with the next edit",
        gated().annotate(names::SKIP_WAIT, "web@2").spec(""),
        &[DB_BUSY, WEB_WAITS],
    );
    WALK.case(
        "a refusal elsewhere holds the edit",
        World::settled(&[widget("db", ""), web(1, "")]).edit(&[widget("db", "objectName: other"), web(2, "")]),
        &[
            "db.object: AwaitingApproval DataReplaced: Widget other would take the place of Widget a-db, without its \
             data; to keep the data, undo the change of name; to go ahead, annotate the Platform with \
             platform-operator.dev/approve=db@82ea17a86f",
            "web.object: Pending ChangeRefused: no change is made while db.object is refused",
        ],
    );
}

#[test]
fn a_change_that_needs_approval_waits_for_its_own() {
    let table = Table(|mut pass, rendering| {
        let without_token = |line: String| line.split("approve=").next().unwrap().to_owned();
        walk(&mut pass, rendering).into_iter().map(without_token).collect()
    });
    let asks = "web.object: AwaitingApproval ApprovalRequired: to approve this change, annotate the Platform with \
                platform-operator.dev/";
    let new = || World::new(&[web(1, "approval: Required")]);

    table.case("not approved", new(), &[asks]);
    table.case("approved", new().approve(), &[WEB_CREATING, "create ConfigMap a-web v=1"]);
    table.case("edited after the approval", new().approve().settle().edit(&[web(2, "approval: Required")]), &[asks]);
}

#[test]
fn a_missing_object_is_created_unless_that_would_hide_a_loss() {
    let lost = || World::settled(&[widget("db", "")]).remove("Widget a-db");
    let data_lost = |token: &str| {
        format!(
            "db.object: AwaitingApproval DataLost: Widget a-db is gone, and would come back without its data; put it \
             back from a backup or, to start afresh, annotate the Platform with platform-operator.dev/approve={token}"
        )
    };
    let db = || World::new(&[widget("db", "")]);

    WALK.case(
        "an object with no data is made again",
        World::settled(&[web(1, "")]).remove("ConfigMap a-web"),
        &[WEB_CREATING, "create ConfigMap a-web v=1 [Restored]"],
    );
    WALK.case("an object with data is not", lost(), &[&data_lost("db@45855466c4")]);
    WALK.case(
        "the ledger knows of the data when status is lost",
        lost().platform("status: null"),
        &[&data_lost("db@050496f234")],
    );
    WALK.case(
        "an approved loss",
        lost().approve(),
        &["db.object: Progressing Progressing: creating Widget a-db", "create Widget a-db v=1 [Restored]"],
    );
    WALK.case(
        "its kind is not served",
        db().unserved("example.com/v1", "Widget"),
        &["db.object: Pending MissingCRD: this cluster does not serve Widget.example.com; install the operator that \
           defines it"],
    );
    WALK.case(
        "its kind is not read yet",
        db().unread("Widget"),
        &["db.object: Pending Unobserved: reading Widget.example.com"],
    );
    WALK.case("its kind may not be read", db().forbidden("Widget"), &["db.object: Failed Forbidden: no right to read"]);
    WALK.case(
        "the Platform is suspended",
        db().spec("suspend: true"),
        &["db.object: Pending Suspended: not creating Widget a-db while spec.suspend is set"],
    );
    WALK.case(
        "its operator would halt for lack of something that it names",
        World::new(&[postgres("db", "postgres: {backup: {objectStore: store}}")]),
        &[
            "db.cluster: Pending ObjectStoreMissing: waiting for ObjectStore store, which does not exist: Cluster a-db \
             would halt without it",
            "db.backup: Pending DependencyNotReady: waiting for db.cluster",
        ],
    );
}

#[test]
fn someone_elses_object_is_adopted_only_when_asked_and_free() {
    let beside = |fields, metadata: &str| {
        World::new(&[web(1, fields)]).add("v1", "ConfigMap a-web", &format!("metadata: {{{metadata}}}"))
    };
    let record = r#"{"platform": "default/b", "object": "ConfigMap/a-web",
        "step": "x", "retention": {"policy": "Delete"}, "hash": ""}"#;
    let of_b = || beside("adopt: IfPresent", &format!("annotations: {{{}: '{record}'}}", names::RECORD));
    let listed_by_b = |phase: &str| {
        let status = format!("status: {{steps: [{{object: {{kind: ConfigMap, name: a-web}}, phase: {phase}}}]}}");
        of_b().add(names::API_VERSION, "Platform b", &status)
    };
    let adopted = [WEB_UPDATING, "update ConfigMap a-web v=1 [Adopted]"];

    WALK.case("with adopt", beside("adopt: Required", ""), &adopted);
    WALK.case(
        "without adopt",
        beside("", &format!("labels: {{{}: a}}", names::PLATFORM)),
        &["web.object: Failed NotOurs: ConfigMap a-web exists and is not ours; set adopt: IfPresent to take it over, \
           or give this component another objectName"],
    );
    WALK.case(
        "a controller owns it",
        beside("adopt: Required", "ownerReferences: [{kind: Shop, name: s, controller: true}]"),
        &["web.object: Failed NotOurs: ConfigMap a-web belongs to Shop s; give this component another objectName"],
    );
    WALK.case(
        "another Platform uses it",
        listed_by_b("Ready"),
        &["web.object: Failed NotOurs: ConfigMap a-web belongs to Platform default/b; give this component another \
           objectName"],
    );
    WALK.case("that Platform has retained it", listed_by_b("Retained"), &adopted);
    WALK.case("that Platform is gone", of_b(), &adopted);
    WALK.case(
        "Required, and there is none",
        World::new(&[web(1, "adopt: Required")]),
        &["web.object: Failed NothingToAdopt: there is no ConfigMap a-web to adopt; check objectName, or set adopt: \
           IfPresent"],
    );
    WALK.case(
        "IfPresent, and there is none",
        World::new(&[web(1, "adopt: IfPresent")]),
        &[WEB_CREATING, "create ConfigMap a-web v=1"],
    );
}

#[test]
fn an_object_is_updated_when_its_spec_or_record_changes() {
    let running = || World::settled(&[web(1, "")]);
    let failed = || running().edit(&[web(2, "")]).fail(FailureKind::Refused);
    let refused = "web.object: Failed AdmissionRefused: the server says no";

    TIMED.case("no change", running(), &["web.object: Ready", "no wake"]);
    TIMED.case("no change, after a restart", running().restart(), &["web.object: Ready", "no wake"]);
    WALK.case("a new spec", running().edit(&[web(2, "")]), &[WEB_UPDATING, "update ConfigMap a-web v=2"]);
    WALK.case(
        "a new policy",
        running().edit(&[web(1, "deletionPolicy: Retain")]),
        &[WEB_UPDATING, "update ConfigMap a-web v=1"],
    );
    WALK.case(
        "an ignored field keeps its live value",
        running().patch("ConfigMap a-web", "data: {v: theirs}").edit(&[web(2, "ignoreFields: [data.v]")]),
        &[WEB_UPDATING, "update ConfigMap a-web v=theirs"],
    );
    TIMED.case("a failed write backs off", failed(), &[refused, "wake in 500ms"]);
    WALK.case("and is then sent again", failed().later(1), &[refused, "update ConfigMap a-web v=2"]);
    WALK.case(
        "another spec does not back off",
        failed().edit(&[web(3, "")]),
        &[WEB_UPDATING, "update ConfigMap a-web v=3"],
    );
}

#[test]
fn scaling_does_not_wait_for_dependencies() {
    let spec = |fields: &str| [widget("db", ""), app("api", &format!("dependsOn: [db], app: {{{fields}}}"))];
    let running = || World::settled(&spec("")).patch("Widget a-db", BUSY);
    let waits = "api.deployment: Pending DependencyNotReady: waiting for db.object";

    WALK.case(
        "replicas alone",
        running().edit(&spec("replicas: 0")),
        &[
            DB_BUSY,
            "api.deployment: Progressing Progressing: updating Deployment a-api",
            "update Deployment a-api image=web:1 replicas=0",
        ],
    );
    WALK.case("replicas with a release", running().edit(&spec("replicas: 0, image: 'web:2'")), &[DB_BUSY, waits]);
    WALK.case(
        "replicas while a release waits",
        running().edit(&spec("image: 'web:2'")).pass().edit(&spec("replicas: 0, image: 'web:2'")),
        &[DB_BUSY, waits, "update Deployment a-api image=web:1 replicas=0"],
    );
}

#[test]
fn a_changed_secret_value_restarts_the_running_spec_without_waiting() {
    let spec = |version| {
        let fields = format!("image: 'web:{version}', env: {{TOKEN: {{secretKeyRef: {{name: login, key: token}}}}}}");
        [widget("db", ""), app("api", &format!("dependsOn: [db], app: {{{fields}}}"))]
    };
    let running = || World::new(&spec(1)).add("v1", "Secret login", "data: {token: one}").settle();
    let waiting = || running().patch("Widget a-db", BUSY).edit(&spec(2));
    let waits = "api.deployment: Pending DependencyNotReady: waiting for db.object";

    WALK.case("another key", waiting().patch("Secret login", "data: {other: two}"), &[DB_BUSY, waits]);
    WALK.case(
        "the key that it uses",
        waiting().patch("Secret login", "data: {token: two}"),
        &[DB_BUSY, waits, "update Deployment a-api image=web:1 replicas=1"],
    );
}

#[test]
fn an_existing_object_is_awaited_and_never_written() {
    let absent = || World::new(&[yaml("name: settings, existing: {apiVersion: v1, kind: ConfigMap, name: theirs}")]);
    let present = || absent().add("v1", "ConfigMap theirs", "");

    WALK.case("absent", absent(), &["settings.object: Progressing NotFound: waiting for ConfigMap theirs to exist"]);
    WALK.case("present", present(), &["settings.object: Ready"]);
    WALK.case(
        "gone again",
        present().pass().remove("ConfigMap theirs"),
        &["settings.object: Degraded NotFound: waiting for ConfigMap theirs to exist"],
    );
}

#[test]
fn drift_is_repaired_to_the_spec_that_the_object_has() {
    let drifted = || World::settled(&[web(1, "")]).drift("ConfigMap a-web");
    let fought = |repairs| (0..repairs).fold(drifted(), |world, _| world.pass().drift("ConfigMap a-web"));
    let repaired = [WEB_UPDATING, "repair ConfigMap a-web v=1 [Restored]"];

    WALK.case("an edit", drifted(), &repaired);
    WALK.case("not while suspended", drifted().spec("suspend: true"), &["web.object: Ready"]);
    WALK.case("an edit behind a gate", gated().drift("ConfigMap a-web"), &[DB_BUSY, WEB_WAITS, repaired[1]]);
    WALK.case(
        "a deletion behind a gate",
        gated().pass().remove("ConfigMap a-web"),
        &[DB_BUSY, WEB_CREATING, "create ConfigMap a-web v=1 [Restored]"],
    );
    WALK.case(
        "not when the old spec is unknown",
        gated().pass().restart().remove("ConfigMap a-web"),
        &[DB_BUSY, WEB_WAITS],
    );
    WALK.case("the fourth repair is made", fought(3), &repaired);
    WALK.case(
        "the fifth backs off",
        fought(4),
        &["web.object: Degraded FieldConflict: backing off from ConfigMap a-web: something keeps removing a field of \
           ours; stop that writer, or list the field in ignoreFields"],
    );
    WALK.case("for five seconds", fought(4).later(5), &repaired);
    WALK.case("or until a retry", fought(4).annotate(names::RETRY, "1"), &repaired);
}

#[test]
fn an_immutable_field_recreates_only_what_holds_no_data() {
    let refused = |fields| World::settled(&[web(1, fields)]).edit(&[web(2, fields)]).fail(FailureKind::Immutable);
    let stalls = "web.object: Failed ImmutableField: a field that cannot change was changed; undo the change, or set \
                  recreate: true on a component that holds no data: the server says no";

    WALK.case("without recreate", refused(""), &[stalls]);
    WALK.case(
        "with recreate",
        refused("recreate: true"),
        &["web.object: Progressing Progressing: deleting ConfigMap a-web", "delete ConfigMap a-web [Recreating]"],
    );
    WALK.case("with recreate and Retain", refused("recreate: true, deletionPolicy: Retain"), &[stalls]);
}

#[test]
fn a_job_runs_once_for_each_run_and_is_never_interrupted() {
    const JOB: &str = "Job a-task";
    let task = |version: u32, fields: &str| [job("task", &format!("job: {{image: 'tool:{version}', {fields}}}"))];
    let done = |fields| World::settled(&task(1, fields));
    let running = || World::new(&task(1, "")).pass().patch(JOB, "status: {active: 1}");
    let failed = || running().patch(JOB, JOB_FAILED);
    let (creating, deleting) = (
        "task.job: Progressing Progressing: creating Job a-task",
        "task.job: Progressing Progressing: deleting Job a-task",
    );

    WALK.case("the first run", World::new(&task(1, "")), &[creating, "create Job a-task image=tool:1"]);
    WALK.case("running", running(), &["task.job: Progressing Progressing: Running"]);
    WALK.case("complete", done(""), &["task.job: Ready"]);
    WALK.case("complete and cleaned up", done("").remove(JOB), &["task.job: Ready Completed: completed earlier"]);
    WALK.case("a new run removes the old Job", done("").edit(&task(2, "")), &[deleting, "delete Job a-task"]);
    WALK.case("and then starts", done("").edit(&task(2, "")).pass(), &[creating, "create Job a-task image=tool:2"]);
    WALK.case("Once ignores an edit", done("run: Once").edit(&task(2, "run: Once")), &["task.job: Ready"]);
    WALK.case(
        "an earlier runKey does not run again",
        done("runKey: v1").edit(&task(2, "runKey: v2")).settle().edit(&task(1, "runKey: v1")),
        &["task.job: Ready"],
    );
    WALK.case(
        "a new run waits for a running one",
        running().edit(&task(2, "")),
        &["task.job: Progressing EarlierRunActive: an earlier run of Job a-task has not finished; delete that Job to \
           stop it"],
    );
    WALK.case(
        "a failure stands",
        failed(),
        &["task.job: Failed Crashed: Job a-task failed: exit 1; change it, or set platform-operator.dev/retry to a new \
           value"],
    );
    WALK.case("until a retry", failed().annotate(names::RETRY, "1"), &[deleting, "delete Job a-task [Replaced]"]);
    WALK.case("or an edit", failed().edit(&task(2, "")), &[deleting, "delete Job a-task [Replaced]"]);
    WALK.case(
        "a deletion hook does not run yet",
        World::new(&task(1, "run: BeforeDelete")),
        &["task.job: Skipped BeforeDelete: runs when the Platform is deleted"],
    );
}

#[test]
fn hibernation_stops_apps_and_then_databases() {
    let asleep = || World::settled(&[app("api", ""), postgres("db", "")]).spec("hibernate: true");
    let db_waits = "db.cluster: Progressing Hibernating: waiting for api.deployment to stop";
    let api_updating = "api.deployment: Progressing Progressing: updating Deployment a-api";
    let scales_down = [api_updating, db_waits, "update Deployment a-api image=web:1 replicas=0"];

    WALK.case("the app goes first", asleep(), &scales_down);
    WALK.case(
        "no release slips in",
        asleep().edit(&[app("api", "app: {image: 'web:2'}"), postgres("db", "")]),
        &scales_down,
    );
    WALK.case(
        "its pods are waited for",
        asleep().pass(),
        &["api.deployment: Progressing Hibernating: stopping its pods", db_waits],
    );
    WALK.case(
        "then the database stops",
        asleep().pass().patch("Deployment a-api", &rolled_out(2, 0)),
        &[
            "api.deployment: Ready Hibernated: hibernated",
            "db.cluster: Progressing Progressing: updating Cluster a-db",
            "update Cluster a-db hibernation=on",
        ],
    );
    WALK.case(
        "waking is an update",
        World::settled(&[app("api", "")]).spec("hibernate: true").settle().spec("hibernate: false"),
        &[api_updating, "update Deployment a-api image=web:1 replicas=1"],
    );
}

#[test]
fn ready_when_and_failed_when_judge_the_current_status() {
    let with = |rule, status| World::new(&[widget("db", rule)]).pass().patch("Widget a-db", status);
    let (ready_when, failed_when) = ("readyWhen: self.status.up", "failedWhen: self.status.down");

    WALK.case("readyWhen holds", with(ready_when, "status: {up: true}"), &["db.object: Ready"]);
    WALK.case(
        "readyWhen does not",
        with(ready_when, "status: {up: false}"),
        &["db.object: Progressing ReadyWhen: readyWhen is false: self.status.up"],
    );
    WALK.case(
        "the status is of an earlier spec",
        with(ready_when, "status: {up: true, observedGeneration: 0}"),
        &["db.object: Progressing SpecNotObserved: Waiting for its controller to act on the new spec"],
    );
    WALK.case(
        "failedWhen holds",
        with(failed_when, "status: {down: true}"),
        &["db.object: Failed FailedWhen: failedWhen is true: self.status.down"],
    );
}

#[test]
fn a_kind_that_shows_a_false_ready_must_stay_ready_for_two_seconds() {
    let (api_version, pods) = ("postgresql.cnpg.io/v1", "Deployment pool");
    let ready = || {
        World::new(&[yaml(&format!("name: pool, existing: {{apiVersion: {api_version}, kind: Pooler, name: pool}}"))])
            .add(api_version, "Pooler pool", "")
            .add("apps/v1", pods, "metadata: {labels: {cnpg.io/poolerName: pool}}")
            .patch(pods, &rolled_out(1, 1))
    };
    let settling = "pool.object: Progressing Settling: looks finished; checking that it stays so";
    let flapped = ready().pass().later(1).patch(pods, &rolled_out(1, 0)).pass().patch(pods, &rolled_out(1, 1));

    TIMED.case("at first", ready(), &[settling, "wake in 2s"]);
    TIMED.case("after one second", ready().pass().later(1), &[settling, "wake in 1s"]);
    TIMED.case("after two", ready().pass().later(2), &["pool.object: Ready", "no wake"]);
    TIMED.case("a lapse starts the wait again", flapped.later(1), &[settling, "wake in 2s"]);
    TIMED.case("a restart does not", ready().pass().later(2).pass().restart(), &["pool.object: Ready", "no wake"]);
}

#[test]
fn a_timeout_counts_only_the_steps_own_time() {
    let busy = || World::new(&[widget("db", "timeout: 1m")]).pass().patch("Widget a-db", BUSY);
    let working = "db.object: Progressing Busy: working";
    let behind = World::new(&[widget("db", ""), web(1, "dependsOn: [db], timeout: 1m")]).pass();

    TIMED.case("polls come after half the time waited", busy().later(20), &[working, "wake in 10s"]);
    TIMED.case("or at the deadline", busy().later(58), &[working, "wake in 2s"]);
    WALK.case("the deadline", busy().later(60), &["db.object: Failed Timeout: not Ready within 1m: working"]);
    WALK.case("it can still recover", busy().later(60).pass().patch("Widget a-db", WELL), &["db.object: Ready"]);
    TIMED.case("a retry starts it again", busy().later(60).annotate(names::RETRY, "1"), &[working, "wake in 5s"]);
    WALK.case(
        "so does a lapse from Ready",
        World::settled(&[widget("db", "timeout: 1m")]).later(600).patch("Widget a-db", BUSY),
        &[DB_BUSY],
    );
    TIMED.case(
        "waiting for a dependency does not count",
        behind.patch("Widget a-db", BUSY).later(600),
        &[working, WEB_WAITS, "wake in 2m"],
    );
}
