//! A run is remembered by its Job, by the ledger annotation and by status. No one of them is needed.

use platform_e2e::*;

use crate::support::*;

const JOBS: &str = "
    components:
    - {name: once, job: {image: tool, run: Once}}
    - {name: keyed, job: {image: tool, runKey: v1}}
    - {name: change, job: {image: tool}}";
const TTL: &str = "overrides: {job: {spec: {ttlSecondsAfterFinished: 0}}}";
const LEDGER: &str = "platform-operator.dev/ledger";

fn counts(s: &Scenario, platform: &str) -> [usize; 3] {
    ["once", "keyed", "change"].map(|job| runs(s, &format!("{platform}-{job}")).len())
}

fn clean_up(s: &Scenario, p: &Platform) {
    s.kubectl(&format!("delete jobs -l platform-operator.dev/platform={}", p.get().name())).ok();
}

/// Leaves the ledger as release 0.1.0 stored it: in the annotation alone, with no serial and no namespaces.
fn as_released(s: &Scenario, p: &Platform) {
    let platform = p.get();
    let ledger: Value = serde_json::from_str(platform.annotation(LEDGER)).unwrap();
    let jobs =
        ledger["jobs"].as_object().unwrap().iter().map(|(job, runs)| (job.rsplit('/').next().unwrap(), runs.clone()));
    let released = json!({"platform": ledger["platform"], "kinds": ledger["kinds"], "jobs": Value::from_iter(jobs)});
    p.annotate("ledger", &released.to_string());
    s.set_status(&platform.id(), "ledger: null");
}

fn garble(_: &Scenario, p: &Platform) {
    p.annotate("ledger", "{\"jobs\": 1");
}

#[test]
fn no_mishap_or_pair_of_them_runs_a_job_again() {
    type Mishap = fn(&Scenario, &Platform);
    let s = Scenario::start();
    let cases: [(&str, &[Mishap]); 8] = [
        ("cleaned-replaced", &[clean_up, kubectl_replace]),
        ("cleaned-restored", &[clean_up, restore]),
        ("cleaned-garbled", &[clean_up, garble]),
        ("replaced-restored", &[kubectl_replace, restore]),
        ("released-cleaned", &[as_released, clean_up]),
        ("released-cleaned-replaced", &[as_released, clean_up, kubectl_replace]),
        ("released-cleaned-restored", &[as_released, clean_up, restore]),
        ("released-replaced", &[as_released, kubectl_replace]),
    ];
    let platforms = cases.map(|(name, _)| s.platform(name, JOBS));
    platforms.iter().for_each(|p| drop(p.ready()));
    s.stop_controller();
    for (p, (_, mishaps)) in platforms.iter().zip(cases) {
        mishaps.iter().for_each(|mishap| mishap(&s, p));
    }
    s.start_controller();
    for (p, (name, _)) in platforms.iter().zip(cases) {
        p.wait("both ledgers", &|it| {
            it.is("Ready") && it.annotation(LEDGER).contains("serial") && it["status"]["ledger"].is_string()
        });
        assert!(replanned(p).is("Ready"));
        assert_eq!(counts(&s, name), [1, 1, 1], "{name}");
    }

    // What is due still runs.
    for (p, (name, _)) in platforms.iter().zip(cases).skip(5).take(2) {
        p.replace(&JOBS.replace("tool", "tool2").replace("v1", "v2"));
        p.ready();
        assert_eq!(counts(&s, name), [1, 2, 2], "{name}");
    }
}

#[test]
fn kubectl_replace_beside_a_running_controller_forgets_no_run() {
    let s = Scenario::start();
    let p = s.platform("p", JOBS);
    let export = p.ready().annotation(LEDGER).to_owned();
    clean_up(&s, &p);
    kubectl_replace(&s, &p);
    p.wait("the ledger and the finalizer", &|it| {
        it.annotation(LEDGER) == export && !it.items("/metadata/finalizers").is_empty()
    });

    // An old export brings back an old ledger.
    p.change("{keyed: {job: {runKey: v2}}, change: {job: {image: tool2}}}");
    p.ready();
    clean_up(&s, &p);
    p.annotate("ledger", &export);
    assert!(replanned(&p).is("Ready"));
    assert_eq!(counts(&s, "p"), [1, 2, 2]);
}

#[test]
fn a_failed_job_that_its_ttl_removes_stays_failed_until_a_retry() {
    let s = Scenario::start();
    s.fail("Pod/p-migrate-*", "the lock is taken");
    let p = s.platform("p", &format!("components: [{{name: migrate, job: {{image: tool, retries: 0}}, {TTL}}}]"));
    p.step_says("migrate.job", "Failed", "has since been deleted");
    for mishap in [kubectl_replace, restore] {
        s.stop_controller();
        mishap(&s, &p);
        s.start_controller();
        assert!(replanned(&p).is("Stalled"));
    }
    assert_eq!(runs(&s, "p-migrate").len(), 1);

    s.release("Pod/p-migrate-*");
    p.annotate("retry", "1");
    p.step_says("migrate.job", "Ready", "completed earlier");
    assert_eq!(runs(&s, "p-migrate").len(), 2);
}

#[test]
fn a_ttl_waits_until_the_controller_has_seen_the_result() {
    let s = Scenario::start();
    s.hold("Pod/p-migrate-*");
    let p = s.platform("p", &format!("components: [{{name: migrate, job: {{image: tool}}, {TTL}}}]"));
    s.exists("Job/p-migrate");
    s.stop_controller();
    s.release("Pod/p-migrate-*");
    assert_includes(&s.wait("Job/p-migrate", &|job| job.is("Complete")), "spec: {ttlSecondsAfterFinished: null}");
    s.start_controller();
    p.step_says("migrate.job", "Ready", "completed earlier");
    assert_eq!(runs(&s, "p-migrate").len(), 1);
}

#[test]
fn a_running_job_that_loses_its_record_is_not_run_again() {
    let s = Scenario::start();
    s.hold("Pod/p-migrate-*");
    let p = s.platform("p", "components: [{name: migrate, job: {image: tool, run: Once}}]");
    p.wait("the Job", &|it| it.named("/status/steps", "migrate.job")["applied"].is_object());
    s.stop_controller();
    s.patch("Job/p-migrate", "metadata: {annotations: null, labels: null}");
    s.release("Pod/p-migrate-*");
    s.wait("Job/p-migrate", &|job| job.is("Complete"));
    s.start_controller();
    p.ready();
    assert_eq!(runs(&s, "p-migrate").len(), 1);
}

#[test]
fn jobs_of_one_name_in_two_namespaces_each_run_once() {
    let s = Scenario::start();
    create_deployer(&s);
    let other = format!("{}-other", s.namespace);
    s.plane.create_namespace(&other).unwrap();
    let seed = |name: &str, namespace: &str, after: &str| {
        format!(
            "{{name: {name}, dependsOn: [{after}], resource: {{apiVersion: batch/v1, kind: Job,
               metadata: {{name: seed, namespace: {namespace}}},
               spec: {{template: {{spec: {{restartPolicy: Never, containers: [{{name: main, image: tool}}]}}}}}}}}}}"
        )
    };
    let components = [seed("first", &s.namespace, ""), seed("second", &other, "first")].join(", ");
    let p = s.platform("p", &format!("{{serviceAccountName: deployer, components: [{components}]}}"));
    p.ready();
    let find = |namespace: &str| s.plane.api.get(namespace, "Job/seed").unwrap();
    assert!([&s.namespace, &other].iter().all(|namespace| find(namespace).is_some_and(|job| job.is("Complete"))));

    s.stop_controller();
    as_released(&s, &p);
    s.kubectl("delete job seed").ok();
    s.kubectl(&format!("delete job seed -n {other}")).ok();
    restore(&s, &p);
    s.start_controller();
    p.ready();
    assert_eq!([find(&s.namespace), find(&other)], [None, None]);
}
