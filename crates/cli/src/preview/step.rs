//! What would happen to one step's object.

use anyhow::Result;
use platform_api::{DeletionPolicy, names};
use platform_engine::ledger::Ledger;
use platform_engine::object::Object;
use platform_engine::record::{self, Record};
use platform_engine::render::{Body, Desired, Role, Step, UNKNOWN};
use platform_engine::{digest, edit, kinds, plan};
use serde_json::{Value, json};

use super::diff::{self, Difference};
use super::{Action, Change};
use crate::cluster::{self, Cluster};

const SECRETS_STAMP: &[&str] = &["spec", "template", "metadata", "annotations", names::SECRETS_HASH];

/// Whether a dry run failed for a reason of its own: our lack of rights, or a namespace or kind that is yet to come.
pub fn is_unchecked(error: &anyhow::Error) -> bool {
    let code = cluster::code(error);
    code == Some(404)
        || code == Some(403) && error.to_string().contains(" cannot ") && error.to_string().contains("User \"")
}

/// `None` if nothing would.
pub fn change(cluster: &Cluster, step: &Step, ledger: &Ledger) -> Result<Option<Change>> {
    if let Body::Undecided = step.body {
        let mut change = Change::new(&step.name, Action::Unknown, String::new());
        change.warnings.extend(step.waiting.iter().map(|why| format!("known later: {why}")));
        return Ok(Some(change));
    }
    let Some(desired) = step.desired() else { return Ok(None) };
    let run = if let Role::Job(run) | Role::Backup(run) = &desired.role { Some(run) } else { None };
    if run.is_some_and(|run| run.before_delete || step.waiting.is_none() && ledger.is_done(&run.job, &run.id)) {
        return Ok(None);
    }
    let key = &desired.target.key;
    let mut it =
        Comparison { cluster, step, desired, change: Change::new(&step.name, Action::Update, key.to_string()) };
    let live = match cluster.get_at(key, desired.target.api_version.rsplit('/').next()) {
        Err(error) if is_unchecked(&error) => {
            it.change.action = Action::Unknown;
            it.change.warnings.push(format!("not checked: {error}"));
            return Ok(Some(it.change));
        }
        live => live?.map(Object::from),
    };
    let changes = match (&live, run) {
        (None, _) => it.create()?,
        (Some(_), Some(_)) if key.kind == kinds::BACKUP => false,
        (Some(live), Some(run)) => it.rerun(live, &run.id.text())?,
        (Some(live), None) => it.update(live, &ledger.platform)?,
    };
    Ok(changes.then_some(it.change))
}

struct Comparison<'a> {
    cluster: &'a Cluster,
    step: &'a Step,
    desired: &'a Desired,
    change: Change,
}

impl Comparison<'_> {
    /// The object that the API server would store, if it can tell. Its refusal becomes the change's error.
    fn dry_run(&mut self, manifest: &Value) -> Result<Option<Value>> {
        if self.step.waiting.is_some() {
            return Ok(None);
        }
        match self.cluster.dry_run(manifest, names::FIELD_MANAGER) {
            Ok(result) => return Ok(Some(result)),
            Err(error) if is_unchecked(&error) => {}
            Err(error) if cluster::code(&error).is_some() => self.change.error = Some(error.to_string()),
            Err(error) => return Err(error),
        }
        Ok(None)
    }

    fn create(&mut self) -> Result<bool> {
        self.change.action = Action::Create;
        self.dry_run(&self.desired.manifest)?;
        self.change.fields = diff::between(&Value::Null, &self.desired.manifest);
        self.change.fields.retain(|field| field.to.as_ref().is_some_and(|value| value.to_string().contains(UNKNOWN)));
        Ok(true)
    }

    fn rerun(&mut self, live: &Object, run: &str) -> Result<bool> {
        let same = |had: Record| {
            had.run.as_deref() == Some(run) && (!live.is("Failed") || had.hash == digest::of(&self.desired.manifest))
        };
        if Record::of(live).is_some_and(same) {
            return Ok(false);
        }
        // A Job's template cannot change, so the dry run makes a new Job under another name.
        let mut manifest = self.desired.manifest.clone();
        edit::set(&mut manifest, &["metadata", "name"], format!("plan-{}", digest::of(&self.desired.manifest)));
        let pod = |job: &Value| json!({"spec": {"template": {"spec": job["spec"]["template"]["spec"]}}});
        self.change.fields =
            self.dry_run(&manifest)?.map(|job| diff::between(&pod(&live.json), &pod(&job))).unwrap_or_default();
        self.change.action = Action::Replace;
        let running = !live.is("Complete") && !live.is("Failed");
        self.change
            .warnings
            .push(format!("the Job runs again{}", if running { ", once the present run has ended" } else { "" }));
        Ok(true)
    }

    fn update(&mut self, live: &Object, platform: &str) -> Result<bool> {
        let adopted = Record::of(live).is_none_or(|had| had.platform != platform);
        if adopted {
            self.change.warnings.push("takes over an object that exists".into());
        }
        let mut manifest = plan::for_update(self.desired.manifest.clone(), &self.desired.ignore, live);
        // What the controller adds as it writes.
        if let Some(stamp) = edit::get(&live.json, SECRETS_STAMP).as_str() {
            edit::set(&mut manifest, SECRETS_STAMP, stamp);
        }
        let mut added = Vec::new();
        if let Role::Generated(keys) = &self.desired.role {
            edit::set(&mut manifest, &["data"], live.at("/data").clone());
            let new = keys.keys().filter(|key| live.at("/data").get(key).is_none());
            added.extend(new.map(|key| Difference {
                path: format!("data.{key}"),
                from: None,
                to: Some("(random)".into()),
            }));
        }

        let mut differs = false;
        self.change.fields = match (self.dry_run(&manifest)?, record::last_applied(live)) {
            (Some(result), _) => diff::between(&live.json, &result),
            // Without the server's defaults, only two manifests of ours can be compared.
            (None, Some(applied)) => diff::between(&plan::for_update(applied, &self.desired.ignore, live), &manifest),
            (None, None) => {
                differs = self.desired.role == Role::Plain
                    && Record::of(live).is_none_or(|had| had.hash != digest::of(&self.desired.manifest));
                Vec::new()
            }
        };
        self.change.fields.extend(added);

        let retention = self.desired.retention;
        let remakes = self.step.rules.recreate && retention.policy == DeletionPolicy::Delete && !retention.data;
        if self
            .change
            .error
            .take_if(|error| remakes && (error.contains("immutable") || error.contains("may not change")))
            .is_some()
        {
            self.change.action = Action::Replace;
            self.change.warnings.push("an immutable field changes, so it is deleted and made again".into());
        }
        self.change.warnings.extend(consequences(&self.desired.target.key.kind.name, &self.change.fields));
        Ok(adopted || differs || !self.change.fields.is_empty() || self.change.action == Action::Replace)
    }
}

/// What a running system would notice of a change.
fn consequences(kind: &str, fields: &[Difference]) -> Vec<String> {
    let touches = |paths: &str| paths.split(' ').any(|path| fields.iter().any(|field| field.path.starts_with(path)));
    let number = |value: &Option<Value>| value.as_ref().and_then(Value::as_i64);
    let lowers =
        |path: &str| fields.iter().any(|it| it.path == path && it.to.is_some() && number(&it.to) < number(&it.from));
    let found: &[(bool, &str)] = match kind {
        "Deployment" | "StatefulSet" | "DaemonSet" | "Pooler" => &[(touches("spec.template"), "its pods restart")],
        "Cluster" => &[
            (
                touches(
                    "spec.image spec.resources spec.env spec.affinity spec.plugins spec.priorityClassName spec.topology",
                ),
                "PostgreSQL restarts, replicas first; connections to the primary break",
            ),
            (touches("spec.postgresql"), "PostgreSQL reloads its settings, and restarts if one of them needs that"),
            (lowers("spec.instances"), "the removed replicas lose their volumes"),
        ],
        "Kafka" | "KafkaNodePool" => &[
            (
                touches(
                    "spec.kafka.version spec.kafka.image spec.kafka.listeners spec.kafka.template.pod spec.resources spec.template",
                ),
                "Kafka's nodes restart one at a time",
            ),
            (touches("spec.kafka.config"), "Kafka's nodes restart unless the settings are dynamic"),
            (lowers("spec.replicas"), "Strimzi removes only brokers that hold no partitions"),
        ],
        "KafkaTopic" => {
            &[(touches("spec.partitions"), "keys map to other partitions, and the count can never be lowered")]
        }
        _ => &[],
    };
    found.iter().filter(|(applies, _)| *applies).map(|(_, text)| (*text).to_owned()).collect()
}
