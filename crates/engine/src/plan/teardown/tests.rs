use platform_api::names;
use serde_json::json;

use super::super::testing::*;
use super::*;
use crate::render::Rendering;

/// How far the teardown has come, then its writes and Events.
fn teardown(mut pass: Pass, rendering: Option<&Rendering>) -> Vec<String> {
    let stored = stored(&pass);
    let policies = rendering.map_or_else(|| Policies::unrendered(Err(&[]), &pass), Policies::rendered);
    let (state, entries) = match run(&mut pass, stored, &policies) {
        Teardown::Unreadable => (Some("unreadable".into()), Vec::new()),
        Teardown::Abandoned(_) => (Some("abandoned".into()), Vec::new()),
        Teardown::Held(_, outcome) => (Some(outcome_line("held", &outcome)), Vec::new()),
        Teardown::Removing(entries) => (None, entries),
    };
    let notes = pass.notes.iter().map(|note| format!("[{}] {}", note.reason, note.message));
    state.into_iter().chain(lines(&pass, &entries)).chain(notes).collect()
}

const TEARDOWN: Table = Table(|pass, rendering| teardown(pass, Some(rendering)));

const DB_STAYS: [&str; 1] = ["db.object: Retained Retained: Widget a-db is left in place"];
const DB_GOES: [&str; 2] = ["db.object: Deleting Deleting: deleting Widget a-db", "delete Widget a-db"];

fn db(fields: &str) -> World {
    World::settled(&[widget("db", fields)]).deleted()
}

#[test]
fn data_is_deleted_only_where_a_policy_says_so() {
    TEARDOWN.case("by default", db(""), &DB_STAYS);
    TEARDOWN.case("the component says Delete", db("deletionPolicy: Delete"), &DB_GOES);
    TEARDOWN.case("the Platform says Delete", db("").spec("deletionPolicy: Delete"), &DB_GOES);
    TEARDOWN.case(
        "the component's Retain wins",
        db("deletionPolicy: Retain").spec("deletionPolicy: Delete"),
        &DB_STAYS,
    );
    let record = r#"{"hash":"55de4a8e524cb6eb","object":"Widget/a-db","platform":"default/a",
        "retention":{"data":true,"explicit":true,"policy":"Retain"},"step":"db.object"}"#;
    let patch = json!({"metadata": {"annotations": {names::RECORD: record.replace(char::is_whitespace, "")}}});
    TEARDOWN.case(
        "Retain was written just before the deletion, and the object's record must say so too",
        db("deletionPolicy: Delete").edit(&[widget("db", "deletionPolicy: Retain")]),
        &["db.object: Progressing Progressing: updating Widget a-db", &format!("patch Widget a-db {patch}")],
    );
    TEARDOWN.case("Orphan", db("deletionPolicy: Delete").spec("deletionPolicy: Orphan"), &["abandoned"]);
    TEARDOWN.case("Orphan while suspended", db("").spec("deletionPolicy: Orphan, suspend: true"), &["abandoned"]);
    TEARDOWN.case(
        "suspended",
        db("deletionPolicy: Delete").spec("suspend: true"),
        &["held: Pending Suspended: deletion waits while spec.suspend is set; unset it, or set deletionPolicy: Orphan"],
    );
}

#[test]
fn a_teardown_needs_no_spec() {
    let table = Table(|pass, _| teardown(pass, None));

    table.case("the stored policy is Retain", db(""), &DB_STAYS);
    table.case("the stored policy is Delete", db("deletionPolicy: Delete"), &DB_GOES);
}

#[test]
fn nothing_is_done_in_a_terminating_namespace() {
    let namespace = |world: World| world.add("v1", "Namespace default", "metadata: {namespace: null}");
    let terminating = |world| namespace(world).patch("Namespace default", TERMINATING);
    let doomed = || db("deletionPolicy: Delete");

    TEARDOWN.case("an active namespace", namespace(doomed()), &DB_GOES);
    TEARDOWN.case("a terminating one", terminating(doomed()), &["abandoned"]);
    TEARDOWN.case("one that is not read yet", doomed().unread("Namespace"), &["unreadable"]);
    TEARDOWN.case("one that may not be read", doomed().forbidden("Namespace"), &DB_GOES);
    TEARDOWN.case("no second look within five seconds", terminating(doomed().pass()).later(4), &[]);
    TEARDOWN.case("a second look after that", terminating(doomed().pass()).later(5), &["abandoned"]);
}

#[test]
fn hooks_run_before_anything_is_deleted() {
    const HOOK: &str = "Job a-export";
    let spec = [widget("db", "deletionPolicy: Delete"), job("export", "dependsOn: [db], job: {run: BeforeDelete}")];
    let deleted = || World::settled(&spec).deleted();
    let starts =
        ["held: Progressing Progressing: export.job: creating Job a-export", "create Job a-export image=tool:1"];
    let skipped =
        [DB_GOES[0], DB_GOES[1], "[HookSkipped] export.job was not run: it was skipped, or what it needs is not there"];

    TEARDOWN.case("it starts", deleted(), &starts);
    TEARDOWN.case("it is waited for", deleted().pass(), &["held: Progressing Progressing: export.job: Starting"]);
    TEARDOWN.case(
        "it has completed",
        deleted().pass().patch(HOOK, JOB_COMPLETE),
        &[
            "db.object: Deleting Deleting: waiting for export.job to go",
            "export.job: Deleting Deleting: deleting Job a-export",
            "delete Job a-export",
        ],
    );
    TEARDOWN.case("it does not run again", deleted().pass().patch(HOOK, JOB_COMPLETE).pass(), &DB_GOES);
    TEARDOWN.case(
        "it has failed",
        deleted().pass().patch(HOOK, JOB_FAILED),
        &["held: Failed Crashed: export.job: Job a-export failed: exit 1; change it, or set \
           platform-operator.dev/retry to a new value; to delete without it, set \
           platform-operator.dev/skip-wait=export@1"],
    );
    TEARDOWN.case(
        "the Platform hibernates",
        deleted().spec("hibernate: true"),
        &["held: Pending Hibernated: export.job: it cannot run until spec.hibernate is unset; to delete without it, \
           set platform-operator.dev/skip-wait=export@2"],
    );
    TEARDOWN.case("skip-wait skips it", deleted().annotate(names::SKIP_WAIT, "export@1"), &skipped);
    TEARDOWN.case("its dependency never came up", World::new(&spec).pass().deleted(), &skipped);
    TEARDOWN.case("its dependency is merely unready", deleted().patch("Widget a-db", BUSY), &starts);
}
