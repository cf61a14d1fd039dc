use platform_api::names;
use serde_json::json;

use super::super::testing::*;
use super::super::{guard, inventory, prune, teardown as deletion, walk};
use super::*;
use crate::kube::Path;

/// Runs the earlier stages, and then this one.
fn report(mut pass: Pass, rendering: &Rendering) -> Plan {
    let stored = stored(&pass);
    if pass.is_deleting() {
        let progress = deletion::run(&mut pass, stored, &safety::Policies::rendered(rendering));
        return teardown(pass, progress);
    }
    let mut diff = inventory::diff(&pass, stored, rendering);
    let refusals = guard::check(&mut pass, rendering, &mut diff);
    let unready = walk::run(&mut pass, rendering, &refusals, &mut diff.entries).unready();
    let leaving = prune::run(&mut pass, rendering, diff.dropped, &refusals, &unready);
    living(pass, rendering, diff.entries.into_iter().chain(leaving).collect(), &unready)
}

/// The progress with the one condition of kstatus that is true, then the other conditions, the Events and the release.
fn conditions(plan: Plan) -> Vec<String> {
    let (kstatus, others) = plan.status.conditions.split_at(3);
    let holding: Vec<&str> = kstatus.iter().filter(|it| it.is_true()).map(|it| it.type_.as_str()).collect();
    let Condition { reason, message, .. } = plan.status.condition("Ready").unwrap();
    let summary = format!("{} {} {reason}: {message}", plan.status.progress, holding.join("+"));
    let others = others.iter().map(|it| format!("{}={:?} {}", it.type_, it.status, it.reason));
    let notes = plan.notes.iter().map(|note| format!("[{}] {}", note.reason, note.message));
    [summary.trim().into()]
        .into_iter()
        .chain(others)
        .chain(notes)
        .chain(plan.release.then(|| "release".into()))
        .collect()
}

const CONDITIONS: Table = Table(|pass, rendering| conditions(report(pass, rendering)));

fn db() -> World {
    World::settled(&[widget("db", "")])
}

#[test]
fn the_most_severe_step_speaks_for_the_platform() {
    use Reason::*;
    for (name, reasons, expected) in [
        ("all are done", &[Ready, Skipped, Retained][..], None),
        ("work beats waiting for it", &[DependencyNotReady, Settling], Some("1: Progressing")),
        ("an obstacle beats work", &[Progressing, MissingCRD], Some("1: MissingCRD")),
        ("a stall beats an obstacle", &[MissingCRD, Timeout, Progressing], Some("1: Timeout")),
        ("the first of equals", &[Ready, NotOurs, Timeout], Some("1: NotOurs")),
        ("a degraded step", &[Degraded], Some("0: Degraded")),
        ("a deletion", &[Deleting], Some("0: Deleting")),
        ("nothing but waiting", &[AwaitingDependents], Some("0: AwaitingDependents")),
    ] {
        let entry = |(index, reason): (usize, &Reason)| Entry {
            outcome: Outcome::new(*reason, ""),
            ..Entry::of(StepStatus { name: index.to_string(), ..StepStatus::default() })
        };
        let entries: Vec<Entry> = reasons.iter().enumerate().map(entry).collect();
        assert_eq!(most_severe(entries.iter()).map(|it| it.message + &it.reason).as_deref(), expected, "{name}");
    }
}

#[test]
fn exactly_one_of_ready_reconciling_and_stalled_holds() {
    let pair = [widget("db", ""), config("web", "dependsOn: [db]")];

    CONDITIONS.case(
        "all Ready",
        World::settled(&pair).patch("Widget a-db", WELL),
        &["2/2 Ready Ready: 2 steps are ready", "db/Ready=True Ready", "web/Ready=True Ready"],
    );
    CONDITIONS.case(
        "coming up",
        World::new(&pair),
        &[
            "0/2 Reconciling Progressing: db.object: creating Widget a-db",
            "db/Ready=False Progressing",
            "web/Ready=False DependencyNotReady",
        ],
    );
    CONDITIONS.case(
        "degraded",
        db().patch("Widget a-db", BUSY),
        &["0/1 Reconciling Degraded: db.object: working", "db/Ready=False Degraded"],
    );
    CONDITIONS.case(
        "failed",
        db().patch("Widget a-db", BROKEN),
        &["0/1 Stalled Broken: db.object: no disk", "db/Ready=False Broken"],
    );
    CONDITIONS.case(
        "suspended",
        db().spec("suspend: true"),
        &["1/1 Ready Ready: 1 step is ready, 1 unverified; suspended", "db/Ready=True Unverified"],
    );
    CONDITIONS.case(
        "skipped and retained steps do not count",
        db().edit(&[config("web", "when: 'false'")]),
        &["0/0 Ready Ready: 0 steps are ready", "web/Ready=True Skipped"],
    );
    CONDITIONS.case(
        "a step that is leaving delays Ready",
        World::settled(&pair).patch("Widget a-db", WELL).edit(&pair[..1]),
        &["1/1 Reconciling Deleting: web.object: deleting ConfigMap a-web", "db/Ready=True Ready"],
    );
    CONDITIONS.case(
        "hibernated",
        World::settled(&[app("api", "")]).spec("hibernate: true").settle(),
        &["1/1 Ready Hibernated: apps and databases are stopped", "api/Ready=True Hibernated"],
    );
}

#[test]
fn a_backup_failure_is_a_condition_and_one_event() {
    let with = |condition: &str| {
        let world = World::settled(&[postgres(
            "db",
            "overrides: {cluster: {spec: {backup: {volumeSnapshot: {className: c}}}}}",
        )]);
        world.patch("Cluster a-db", &format!("status: {{conditions: [{{type: LastBackupSucceeded, {condition}}}]}}"))
    };
    let table = Table(|pass, rendering| {
        conditions(report(pass, rendering)).into_iter().filter(|line| line.contains("Backup")).collect()
    });
    let failed = || with("status: 'False', message: no bucket");
    let unhealthy = "BackupHealthy=False LastBackupFailed";

    table.case("no backups", db(), &[]);
    table.case("they work", with("status: 'True'"), &["BackupHealthy=True BackupSucceeded"]);
    table.case("a new failure", failed(), &[unhealthy, "[LastBackupFailed] db.cluster: no bucket"]);
    table.case("a known failure", failed().pass(), &[unhealthy]);
}

#[test]
fn an_invalid_spec_stalls_and_makes_the_components_unknown() {
    let problem = |reason, message: &str| Problem::new(reason, Path::of("spec"), message);
    let wrong = |message| problem(Reason::UnknownReference, message);
    let run = |problems: &[Problem]| {
        db().stage(|pass, _| {
            let steps = stored(&pass).to_vec();
            conditions(invalid(pass, steps, problems))
        })
    };
    for (name, problems, expected) in [
        ("one", vec![wrong("w")], ["1/1 Stalled UnknownReference: spec: w", "db/Ready=Unknown UnknownReference"]),
        (
            "only three are shown",
            ["a", "b", "c", "d", "e"].map(wrong).into(),
            [
                "1/1 Stalled UnknownReference: spec: a | spec: b | spec: c | and 2 more",
                "db/Ready=Unknown UnknownReference",
            ],
        ),
        (
            "a Blueprint that may yet come does not stall",
            vec![problem(Reason::AwaitingBlueprint, "soon")],
            ["1/1 Reconciling AwaitingBlueprint: soon", "db/Ready=Unknown AwaitingBlueprint"],
        ),
    ] {
        assert_eq!(run(&problems), expected, "{name}");
    }
}

#[test]
fn a_deleted_platform_is_released_when_only_retained_objects_are_left() {
    let deleted = || World::settled(&[widget("db", ""), config("web", "dependsOn: [db]")]).deleted();

    CONDITIONS.case(
        "removing",
        deleted(),
        &["Reconciling Deleting: web.object: deleting ConfigMap a-web", "Deleting=True Deleting"],
    );
    CONDITIONS.case(
        "suspended halfway",
        deleted().pass().spec("suspend: true"),
        &[
            "Reconciling Suspended: deletion waits while spec.suspend is set; unset it, or set deletionPolicy: Orphan",
            "Deleting=True Deleting",
        ],
    );
    CONDITIONS.case(
        "the namespace is not read yet",
        db().deleted().unread("Namespace"),
        &["1/1 Reconciling Unobserved: reading Namespace", "db/Ready=Unknown Unobserved"],
    );
    CONDITIONS.case(
        "done",
        deleted().pass(),
        &["Reconciling Deleting: letting go", "[Retained] left in place: Widget a-db", "release"],
    );
}

#[test]
fn the_ledger_holds_kinds_completed_jobs_and_data_in_use() {
    let table = Table(|pass, rendering| {
        let Ledger { kinds, jobs, data, .. } = report(pass, rendering).ledger;
        let jobs = jobs.iter().map(|(job, runs)| format!("ran {job} {}", runs.join(" ")));
        kinds.into_iter().chain(jobs).chain(data.iter().map(|it| format!("data {it}"))).collect()
    });
    let (kind, data) = ("Widget.example.com", "data Widget/a-db");
    let migrating = || {
        World::new(&[
            widget("db", ""),
            job("task", "dependsOn: [db], job: {run: Once}"),
            config("web", "dependsOn: [task]"),
        ])
        .pass()
        .pass()
    };

    table.case("a kind is listed before its object exists", World::new(&[widget("db", "")]), &[kind]);
    table.case("data counts once the Platform is Ready", World::new(&[widget("db", "")]).pass(), &[kind, data]);
    table.case("not before", migrating(), &["ConfigMap", "Job.batch", kind]);
    table.case(
        "unless a job has worked on it",
        migrating().patch("Job a-task", JOB_COMPLETE),
        &["ConfigMap", "Job.batch", kind, "ran a-task once", data],
    );
    table.case("it goes on counting while unready", db().patch("Widget a-db", BUSY), &[kind, data]);
    table.case("but not once it is retained", db().edit(&[]), &[kind]);
}

#[test]
fn an_output_changes_only_when_what_it_reads_is_ready() {
    let table = Table(|pass, rendering| vec![json!(report(pass, rendering).status.outputs).to_string()]);
    let new = || World::new(&[widget("db", "")]).spec("outputs: {host: '${db.status.host}'}").pass();
    let at = |world: World, host: &str| world.patch("Widget a-db", &format!("status: {{host: {host}}}"));

    table.case("no value yet", new(), &["{}"]);
    table.case("a value, but not Ready", at(new(), "one").patch("Widget a-db", BUSY), &["{}"]);
    table.case("Ready", at(new(), "one"), &[r#"{"host":"one"}"#]);
    table.case("changing", at(at(new(), "one").pass(), "two").patch("Widget a-db", BUSY), &[r#"{"host":"one"}"#]);
    table.case("changed", at(at(new(), "one").pass(), "two"), &[r#"{"host":"two"}"#]);
    table.case("removed from the spec", at(new(), "one").pass().spec("outputs: null"), &["{}"]);
}

#[test]
fn status_records_what_the_pass_has_dealt_with() {
    let table = Table(|pass, rendering| {
        let status = report(pass, rendering).status;
        let since = status.condition("Ready").unwrap().last_transition_time.strftime("%T");
        let (revision, retry) =
            (status.revision.unwrap_or("-".into()), status.last_handled_retry.unwrap_or("-".into()));
        vec![format!("generation {}, since {since}, revision {revision}, retry {retry}", status.observed_generation)]
    });
    let moving = || db().platform("status: {revision: r1, targetRevision: r2}").later(60);

    table.case(
        "an edit that leaves it Ready",
        db().later(60).spec(""),
        &["generation 2, since 00:00:00, revision -, retry -"],
    );
    table.case("a retry", db().annotate(names::RETRY, "7"), &["generation 1, since 00:00:00, revision -, retry 7"]);
    table.case("Ready on a new revision", moving(), &["generation 1, since 00:00:00, revision r2, retry -"]);
    table.case(
        "not Ready on it",
        moving().patch("Widget a-db", BUSY),
        &["generation 1, since 00:01:00, revision r1, retry -"],
    );
    table.case(
        "asleep on it",
        moving().spec("hibernate: true"),
        &["generation 2, since 00:00:00, revision r1, retry -"],
    );
}
