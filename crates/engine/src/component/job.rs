//! `job`: a Job, after a Backup of each database that it asks for.

use serde_json::{Value, json};

use super::pod::Pod;
use crate::compile::Shape;
use crate::kube::{Path, digest, kinds, naming};
use crate::model::{Problem, Record, Role, Run, RunId, Wait};
use crate::operators::cnpg;
use crate::render::{Context, Draft, Expansion, Holds, Type, ensure, given, manifest, scalar};

pub const TYPE: Type = Type { name: "job", main: "job", outputs: |_| Shape::fields([]), expand };

fn expand(context: &Context) -> Result<Expansion, Problem> {
    let job = given(&context.component.job, "job")?;
    let path = Path::of("job");
    let plain_run = job.run == platform_api::Run::OnChange;
    ensure(job.run_key.is_none() || plain_run, || path.key("runKey"), "runKey says when the job runs; leave out run")?;
    let name = context.name(naming::LABEL);
    let platform_api::Job { image, command, args, env, files, resources, retries, .. } = job;
    // Hash only what the user wrote: a new default of ours, or a label, must not rerun a migration.
    let (secrets, overrides) = (Vec::from_iter(context.secrets), &context.component.overrides);
    let written = json!([image, command, args, env, files, resources, retries, secrets, overrides]);
    let id = match (&job.run_key, job.run) {
        (Some(key), _) => RunId::Key(digest::of_bytes(scalar(key, || path.key("runKey"))?)),
        (None, platform_api::Run::Once) => RunId::Once,
        (None, platform_api::Run::OnChange) => RunId::Fields(digest::of(&written)),
        (None, platform_api::Run::BeforeDelete) => RunId::Fields(hook_id(context, &name, &written)),
    };
    let run = Run { job: name.clone(), id, before_delete: job.run == platform_api::Run::BeforeDelete };

    let mut drafts = Vec::new();
    for (index, database) in job.backup_first.iter().enumerate() {
        let backup = cnpg::backup::backup_before(context, database, &run);
        drafts.extend(backup.map_err(|message| Problem::invalid(path.key("backupFirst").index(index), message))?);
    }
    let mut template = Pod { path, image, command, args, env, files, resources }.template(context)?;
    // With OnFailure, Kubernetes would delete the failed pod, and with it the log that says why.
    template["spec"]["restartPolicy"] = "Never".into();
    let spec = json!({"backoffLimit": job.retries, "template": template});
    let draft = Draft::write("job", manifest("batch/v1", "Job", &name, spec), Holds::Nothing);
    drafts.push(draft.main().role(Role::Job(run)).after(0..drafts.len(), Wait::Ready));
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
