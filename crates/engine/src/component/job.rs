//! `job`: a Job, after a Backup of each database that it asks for.

use serde_json::json;

use super::pod::Pod;
use super::{Context, Draft, Expansion, Holds, Type, given, manifest, require};
use crate::compile::shape::Shape;
use crate::ledger::RunId;
use crate::problem::{Path, Problem};
use crate::render::{Body, Role, Run, Wait};
use crate::{digest, naming};

pub const TYPE: Type = Type { name: "job", main: "job", outputs: |_| Shape::fields([]), expand };

fn expand(context: &Context) -> Result<Expansion, Problem> {
    let job = given(&context.component.job, "job")?;
    let path = Path::of("job");
    let plain_run = job.run == platform_api::Run::OnChange;
    require(job.run_key.is_none() || plain_run, || path.key("runKey"), "runKey says when the job runs; leave out run")?;
    let name = context.name(naming::LABEL);
    // Only what the user wrote: a new default of ours, or a label, must not rerun a migration.
    let secrets: Vec<_> = context.secrets.iter().collect();
    let written = json!([
        job.image,
        job.command,
        job.args,
        job.env,
        job.files,
        job.resources,
        job.retries,
        secrets,
        context.component.overrides
    ]);
    let id = match (&job.run_key, job.run) {
        (Some(key), _) => RunId::Key(digest::of_bytes(super::scalar(key, || path.key("runKey"))?)),
        (None, platform_api::Run::Once) => RunId::Once,
        (None, _) => RunId::Fields(digest::of(&written)),
    };
    let run = Run { job: name.clone(), id, before_delete: job.run == platform_api::Run::BeforeDelete };

    let mut drafts = Vec::new();
    for (index, database) in job.backup_first.iter().enumerate() {
        drafts.extend(
            backup(context, database, &run)
                .map_err(|message| Problem::invalid(path.key("backupFirst").index(index), message))?,
        );
    }
    let pod = Pod {
        path,
        image: &job.image,
        command: &job.command,
        args: &job.args,
        env: &job.env,
        files: &job.files,
        resources: job.resources.as_ref(),
    };
    let mut template = pod.template(context)?;
    // A failed pod stays, and with it the log that says why.
    template["spec"]["restartPolicy"] = "Never".into();
    let spec = json!({"backoffLimit": job.retries, "template": template});
    let draft = Draft::write("job", manifest("batch/v1", "Job", &name, spec), Holds::Nothing);
    drafts.push(draft.main().role(Role::Job(run)).after(0..drafts.len(), Wait::Ready));
    Ok(Expansion::new(drafts, []))
}

/// A Backup taken the way that the database's schedule takes them. A skipped database needs none.
fn backup(context: &Context, database: &str, run: &Run) -> Result<Option<Draft>, String> {
    let steps = || context.fleeting().earlier.iter().filter(|step| step.unit() == database);
    match steps().next().map(|step| &step.body) {
        Some(Body::Skipped(_)) => return Ok(None),
        Some(Body::Undecided) => {
            context.blind.set(Some(crate::kinds::CLUSTER));
            return Ok(None);
        }
        _ => {}
    }
    let schedule =
        steps().filter_map(|step| step.desired()).find(|it| it.target.key.kind == crate::kinds::SCHEDULED_BACKUP);
    let schedule = schedule
        .ok_or_else(|| format!("`{database}` cannot be backed up; it must be a postgres component with backup"))?;
    let from = &schedule.manifest["spec"];
    let spec = json!({"cluster": from["cluster"], "method": from["method"], "pluginConfiguration": from["pluginConfiguration"]});

    // The name holds the time at which this run was first planned, so that coming back to it later takes a new backup.
    let step = format!("backup.{database}");
    let ending = format!("-{}", &digest::of(&json!([run.id.text(), spec]))[..6]);
    let planned = context.previous(&step).and_then(|step| step.object.as_ref()).filter(|it| it.name.ends_with(&ending));
    let name = planned.map_or_else(
        || {
            format!(
                "{}-{}{ending}",
                naming::fit(&format!("{}-{database}", run.job), 40),
                context.fleeting().now.strftime("%Y%m%d%H%M%S")
            )
        },
        |planned| planned.name.clone(),
    );
    let manifest = manifest(&schedule.target.api_version, "Backup", &name, spec);
    Ok(Some(Draft::write(step, manifest, Holds::Data { entry: None }).role(Role::Backup(run.clone()))))
}
