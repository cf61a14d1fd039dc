//! `job`: a Job, after a Backup of each database that it asks for; or, with a schedule, a CronJob.

use serde_json::{Value, json};

use super::pod::{Pod, Storage};
use crate::compile::Shape;
use crate::kube::{Path, cron, digest, edit, items, kinds, naming};
use crate::model::{Problem, Record, Role, Run, RunId, UNKNOWN, Wait};
use crate::operators::cnpg;
use crate::render::{Context, Draft, Expansion, Holds, Type, ensure, given, manifest, scalar, unless_empty};

pub const TYPE: Type = Type { name: "job", main: "job", outputs: |_| Shape::fields([]), expand };

fn expand(context: &Context) -> Result<Expansion, Problem> {
    let job = given(&context.component.job, "job")?;
    let path = Path::of("job");
    if let Some(schedule) = &job.schedule {
        return scheduled(context, job, schedule);
    }
    context.warn_of(&path, &[("timeZone", job.time_zone.is_some())], "it is for a job with a schedule");
    let plain_run = job.run == platform_api::Run::OnChange;
    context.note(ensure(
        job.run_key.is_none() || plain_run,
        || path.key("runKey"),
        "runKey says when the job runs; leave out run",
    ));
    let is_hook = job.run == platform_api::Run::BeforeDelete;
    let why =
        if is_hook { "no rollback follows a deletion" } else { "only a Platform with a Blueprint is rolled back" };
    // A type may serve Platforms of both sorts.
    let is_void = is_hook || context.frame.revision.is_none() && context.frame.depth() == 0;
    context.warn_of(&path, &[("irreversible", job.irreversible && is_void)], why);
    let name = context.name(naming::LABEL);
    let platform_api::Job { image, command, args, env, files, resources, retries, .. } = job;
    // Hash only what the user wrote: a new default of ours, or a label, must not rerun a migration.
    let (secrets, overrides) = (Vec::from_iter(context.secrets), &context.component.overrides);
    let mut written = json!([image, command, args, env, files, resources, retries, secrets, overrides]);
    // These count only where they are set, so that a job without them keeps the id of its last run.
    let more = ["envFrom", "volumes", "init", "sidecars", "serviceAccount", "securityContext"]
        .map(|it| (it, &context.written["job"][it]));
    let mut more = Value::from_iter(
        more.into_iter().filter_map(|(field, it)| Some((field, unless_empty(it))).filter(|it| !it.1.is_null())),
    );
    // Growing a volume is no reason to run a migration again.
    for volume in more.get_mut("volumes").and_then(Value::as_array_mut).into_iter().flatten() {
        ["size", "deletionPolicy"].into_iter().for_each(|field| drop(edit::take(volume, &[field])));
    }
    if more != json!({}) {
        written = json!([written, more]);
    }
    let id = match (&job.run_key, job.run) {
        (Some(key), _) => RunId::Key(digest::of_bytes(scalar(key, || path.key("runKey"))?)),
        (None, platform_api::Run::Once) => RunId::Once,
        (None, platform_api::Run::OnChange) => RunId::Fields(digest::of(&written)),
        (None, platform_api::Run::EveryRevision) => RunId::Fields(digest::of(&json!([context.frame.edition, written]))),
        (None, platform_api::Run::BeforeDelete) => RunId::Fields(hook_id(context, &name, &written)),
    };
    let run = Run { job: name.clone(), id, before_delete: is_hook };

    let mut drafts = Vec::new();
    for (index, database) in job.backup_first.iter().enumerate() {
        let backup = cnpg::backup::backup_before(context, database, &run);
        drafts.extend(backup.map_err(|message| Problem::invalid(path.key("backupFirst").index(index), message))?);
    }
    let (spec, storage) = spec(context, job, &name);
    let draft = Draft::write("job", manifest("batch/v1", "Job", &name, spec), Holds::Nothing).main();
    storage.before(draft.after(0..drafts.len(), Wait::Ready).role(Role::Job(run)), &mut drafts);
    Ok(Expansion::new(drafts, []))
}

/// The spec of a Job, and what its pods mount.
fn spec(context: &Context, job: &platform_api::Job, name: &str) -> (Value, Storage) {
    let pod = Pod::of_job(job);
    let storage = pod.storage(context, name);
    let mut template = pod.template(context, &storage);
    // With OnFailure, Kubernetes would delete the failed pod, and with it the log that says why.
    template["spec"]["restartPolicy"] = "Never".into();
    // As ordinary containers, sidecars would keep the Job from ever completing.
    let mut init = template["spec"]["containers"].as_array_mut().map(|it| it.split_off(1)).unwrap_or_default();
    init.iter_mut().for_each(|sidecar| sidecar["restartPolicy"] = "Always".into());
    init.extend_from_slice(items(&template, "/spec/initContainers"));
    template["spec"]["initContainers"] = unless_empty(init);
    (json!({"backoffLimit": job.retries, "template": template}), storage)
}

fn scheduled(context: &Context, job: &platform_api::Job, schedule: &str) -> Result<Expansion, Problem> {
    let path = Path::of("job");
    let others = [
        ("run", job.run != platform_api::Run::OnChange),
        ("runKey", job.run_key.is_some()),
        ("irreversible", job.irreversible),
        ("backupFirst", !job.backup_first.is_empty()),
    ];
    for (field, is_set) in others {
        context.note(ensure(
            !is_set,
            || path.key(field),
            "this is for a job that the Platform runs itself; remove it, or schedule",
        ));
    }
    let schedule = schedule.trim();
    if !schedule.contains(UNKNOWN) {
        context.note(cron::check(schedule).map_err(|why| Problem::invalid(path.key("schedule"), why)));
    }
    let is_zone = |it: &String| {
        !it.is_empty() && it.chars().all(|c| c.is_ascii_alphanumeric() || "/_+-".contains(c)) || it.contains(UNKNOWN)
    };
    context.note(ensure(
        job.time_zone.as_ref().is_none_or(is_zone),
        || path.key("timeZone"),
        "write a zone such as Europe/Berlin",
    ));

    let name = context.name(context.kinds.traits(&kinds::CRON_JOB).name_limit.unwrap_or(naming::LABEL));
    // The claims have the names that they would have without a schedule.
    let ((spec, storage), mut drafts) = (spec(context, job, &context.name(naming::LABEL)), Vec::new());
    let spec = json!({
        "schedule": schedule,
        "timeZone": job.time_zone,
        "concurrencyPolicy": "Forbid",
        "jobTemplate": {"spec": spec},
    });
    let draft = Draft::write("job", manifest("batch/v1", "CronJob", &name, spec), Holds::Nothing).main();
    storage.before(draft.default_at("/spec/concurrencyPolicy"), &mut drafts);
    Ok(Expansion::new(drafts, []))
}

/// Each deletion has a run of its own. Otherwise a job that once ran with the same fields would count as done, as would
/// that of a Platform which was made again from the export of a deleted one.
fn hook_id(context: &Context, name: &str, written: &Value) -> String {
    // Release 0.1.0 used the plain digest, and may have started this very run.
    let plain = digest::of(written);
    let deleted = context.inputs.platform.metadata.deletion_timestamp.as_ref();
    let has_begun = deleted.is_some_and(|deleted| {
        context.pinned(kinds::JOB, name).live.is_some_and(|job| {
            let run = Record::of(&job).and_then(|record| record.run);
            job.time("/metadata/creationTimestamp") >= Some(deleted.0) && run.as_ref() == Some(&plain)
        })
    });
    if has_begun || deleted.is_none() { plain } else { digest::of(&json!([deleted, written])) }
}
