//! Data that has been in use waits for its `BeforeDelete` job, or for `skip-wait`.

use platform_e2e::*;

use crate::support::*;

fn with_export<'a>(s: &'a Scenario, name: &str) -> Platform<'a> {
    let p = s.platform(
        name,
        &format!(
            "components:
             - {{name: data, {WIDGET}}}
             - {{name: export, dependsOn: [data], job: {{image: export, run: BeforeDelete}}}}"
        ),
    );
    p.ready();
    p
}

/// Makes one edit that offboards the Platform and breaks its spec, and then deletes it.
fn offboard_with(p: &Platform, mistake: &dyn Fn(&mut Vec<Value>)) {
    p.edit(&|spec| {
        spec["deletionPolicy"] = "Delete".into();
        mistake(spec["components"].as_array_mut().unwrap());
    });
    p.delete();
}

#[test]
fn a_typo_holds_the_data_until_the_job_has_run_or_is_skipped() {
    let s = Scenario::start();
    let [mended, skipped] = ["mended", "skipped"].map(|name| with_export(&s, name));
    offboard_with(&mended, &|all| all.push(yaml("{name: typo, dependsOn: [nothing], app: {image: web}}")));
    // This spec no longer says that there is such a job.
    offboard_with(&skipped, &|all| all[1] = yaml("{name: export, dependsOn: [dta], job: {image: export}}"));
    for p in [&mended, &skipped] {
        assert_mentions(&because(p, "HookNotRun"), &["-data is not deleted", "the job export", "skip-wait=export@"]);
    }
    assert!(deleted(&s).is_empty());

    mended.change("typo: null");
    skip_wait(&skipped, "export");
    mended.gone();
    skipped.gone();
    let writes = s.writes();
    writes.deleted("Widget/mended-data").assert_after(&writes.ready("Job/mended-export"));
    assert!(runs(&s, "skipped-export").is_empty() && s.names("Widget").is_empty());
}

#[test]
fn a_job_that_lacks_a_value_holds_the_data_even_after_a_restore() {
    let s = Scenario::start();
    let settings = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {tag: '1'}}";
    s.apply(settings);
    let p = s.platform(
        "p",
        &format!(
            "components:
             - {{name: data, deletionPolicy: Delete, {WIDGET}}}
             - {{name: settings, existing: {{apiVersion: v1, kind: ConfigMap, name: settings}}}}
             - {{name: export, job: {{image: 'export:${{settings.data.tag}}', run: BeforeDelete}}}}"
        ),
    );
    p.ready();
    s.stop_controller();
    s.delete("ConfigMap/settings");
    restore(&s, &p);
    s.patch("Platform/p", "metadata: {finalizers: [platform-operator.dev/teardown]}");
    p.delete();
    s.start_controller();
    because(&p, "HookNotRun");
    assert!(deleted(&s).is_empty());
    s.apply(settings);
    p.gone();
    assert_eq!(runs(&s, "p-export"), ["export:1"]);
}

#[test]
fn offboarding_in_the_middle_of_a_deletion_still_waits_for_the_job() {
    let s = Scenario::start();
    let p = with_export(&s, "p");
    p.change("slow: {deletionPolicy: Delete, resource: {apiVersion: v1, kind: ConfigMap}}");
    p.ready();
    s.patch("ConfigMap/p-slow", "metadata: {finalizers: [example.com/hold]}");
    p.change(TYPO);
    p.delete();
    // No data is to go, so the deletion begins without the job.
    s.wait("ConfigMap/p-slow", &|it| it.terminating());

    p.set("deletionPolicy: Delete");
    assert_mentions(&because(&p, "HookNotRun"), &["Widget p-data", "has begun without", "skip-wait=export@"]);
    assert_eq!(deleted(&s), ["ConfigMap/p-slow"]);
    skip_wait(&p, "export");
    s.gone("Widget/p-data");
}
