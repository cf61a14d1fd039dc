//! What would happen to one step's object.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use platform_api::Phase;
use platform_engine::BUILT_IN;
use platform_engine::kube::managed_fields::{Takeover, is_ours};
use platform_engine::kube::{Kind, Object, ObjectKey, digest, edit, kinds};
use platform_engine::model::Reason;
use platform_engine::model::recipe::Part;
use platform_engine::model::{Body, Desired, Failure, FailureKind, Op, Record, Role, SecretKey, Step, UNKNOWN, record};
use platform_engine::operators::{self, Edit};
use platform_engine::plan::{Plan, SECRETS_STAMP, for_update};
use platform_engine::plan::{kept_keys, takeover};
use serde_json::{Value, json};

use super::effect::{Action, Change};
use crate::cluster::{Cluster, status_code};
use crate::diff::{self, Difference};
use crate::view::LiveView;

/// Whether a failed request says nothing about the change: the user lacks a right that the controller may have, or the
/// namespace or kind does not exist yet.
pub fn is_inconclusive(error: &anyhow::Error) -> bool {
    status_code(error) == Some(404) || classify(error).kind == FailureKind::Forbidden
}

fn classify(error: &anyhow::Error) -> Failure {
    Failure::classify(status_code(error), &error.to_string())
}

/// Compares a step with its live object; `None` if that stays as it is. `earlier` are the changes before it.
pub fn change(cluster: &Cluster, step: &Step, plan: &Plan, earlier: &[Change]) -> Result<Option<Change>> {
    if let Body::Undecided = step.body {
        let warnings = step.waiting.iter().map(|why| format!("known later: {why}")).collect();
        return Ok(Some(Change { warnings, ..Change::new(&step.name, Action::Unknown, String::new()) }));
    }
    let Some(desired) = step.desired() else { return Ok(None) };
    let run = if let Role::Job(run) | Role::Backup(run) = &desired.role { Some(run) } else { None };
    let (key, comparison) = (&desired.target.key, Comparison { cluster, step, desired, plan, takeover: None });
    let is_done = run.is_some_and(|run| {
        step.waiting.is_none() && plan.ledger.is_done(&plan.ledger.name_in(&key.namespace, &run.job), &run.id)
    });
    let if_deleted = |action| Ok(comparison.is_deleted_now().then(|| comparison.change(action)));
    if is_done || step.is_deletion_hook() {
        // If the spec goes back to a run that is done, the Job of the abandoned run is removed.
        return if_deleted(Action::Delete);
    }
    let live = match cluster.get_at(key, desired.target.api_version.rsplit('/').next()) {
        Err(error) if is_inconclusive(&error) => {
            return Ok(Some(comparison.change(Action::Unknown).warn(format!("not checked: {error}"))));
        }
        live => live?,
    };
    match (&live, run) {
        // A run that has failed stands, although its Job is gone.
        (None, Some(_))
            if plan
                .status
                .step(&step.name)
                .is_some_and(|it| it.ready().is_some_and(|it| it.reason == Reason::Failed)) =>
        {
            Ok(None)
        }
        (None, _) => comparison.create().map(Some),
        (Some(_), Some(_)) if key.kind != kinds::JOB => if_deleted(Action::Replace),
        (Some(live), Some(run)) => comparison.rerun(live, &run.id.text()),
        (Some(live), None) => {
            let takeover = takeover(&*BUILT_IN.kinds, step, &desired.manifest, live, &plan.ledger.platform);
            Comparison { takeover, ..comparison }.update(live, earlier)
        }
    }
}

struct Comparison<'a> {
    cluster: &'a Cluster,
    step: &'a Step,
    desired: &'a Desired,
    plan: &'a Plan,
    /// What the controller would change in the object's `managedFields`.
    takeover: Option<Takeover>,
}

impl Comparison<'_> {
    fn change(&self, action: Action) -> Change {
        Change::new(&self.step.name, action, self.desired.target.key.to_string())
    }

    fn is_deleted_now(&self) -> bool {
        self.plan.writes.iter().any(|write| write.step == self.step.name && matches!(write.op, Op::Delete { .. }))
    }

    /// The object that the API server would store, if it can tell. A refusal is recorded in `change`.
    fn dry_run(&self, manifest: &Value, change: &mut Change) -> Result<Option<Value>> {
        // A manifest that still waits for a value holds a placeholder, which the API server might refuse.
        if self.step.waiting.is_some() {
            return Ok(None);
        }
        let failure = match self.cluster.dry_run_apply(manifest) {
            Err(error) if is_inconclusive(&error) => return Ok(None),
            Err(error) if status_code(&error).is_some() => classify(&error).redacted(manifest),
            stored => return stored.map(Some),
        };
        let mut is_immutable = change.action == Action::Update && failure.kind == FailureKind::Immutable;
        if let Some(trials) = failure.immutability_trials(manifest).filter(|_| change.action == Action::Update) {
            let held = trials.iter().map(|it| self.cluster.holds(it, manifest)).collect::<Result<Vec<_>>>()?;
            is_immutable = held.iter().all(|holds| *holds);
            // The manifest is sound, and clashes only with fields that the controller removes and a dry run cannot.
            if !is_immutable
                && held.first() == Some(&true)
                && failure.kind == FailureKind::Invalid
                && self.takeover.is_some()
            {
                return Ok(None);
            }
        }
        if is_immutable && self.step.may_recreate() {
            change.action = Action::Replace;
            change.warnings.push("an immutable field changes, so it is deleted and made again".into());
        } else {
            change.error = Some(failure.message);
        }
        Ok(None)
    }

    fn create(&self) -> Result<Change> {
        let mut change = self.change(Action::Create);
        self.dry_run(&self.desired.manifest, &mut change)?;
        change.fields = diff::between(&Value::Null, &self.desired.manifest);
        change.fields.retain(|field| field.to.as_ref().is_some_and(|value| value.to_string().contains(UNKNOWN)));
        Ok(change)
    }

    fn rerun(&self, live: &Object, run: &str) -> Result<Option<Change>> {
        // The planner deletes the Job now, or holds that back for a backup, or lets an earlier run end.
        let is_held = self.plan.status.step(&self.step.name).is_some_and(|it| it.phase == Phase::Pending);
        let is_earlier_run = Record::of(live).is_none_or(|had| had.run.as_deref() != Some(run));
        if !self.is_deleted_now() && !is_held && !is_earlier_run {
            return Ok(None);
        }
        let is_over = self.is_deleted_now() || live.is("Complete") || live.is("Failed");
        let later = if is_over { "" } else { ", once the present run has ended" };
        let mut change = self.change(Action::Replace).warn(format!("the Job runs again{later}"));
        // A Job's template cannot change, so the dry run makes a new Job under another name.
        let mut manifest = self.desired.manifest.clone();
        edit::set(&mut manifest, &["metadata", "name"], format!("plan-{}", digest::of(&self.desired.manifest)));
        let pod = |job: &Value| json!({"spec": {"template": {"spec": job["spec"]["template"]["spec"]}}});
        let job = self.dry_run(&manifest, &mut change)?;
        change.fields = job.map(|job| diff::between(&pod(&live.json), &pod(&job))).unwrap_or_default();
        Ok(Some(change))
    }

    /// A dry run's result as the controller's takeover would change it, which a dry run cannot include.
    fn after_takeover(&self, mut stored: Value, live: &Object) -> Value {
        let Some(takeover) = &self.takeover else { return stored };
        // An adoption keeps what we applied for an earlier Platform, and the dry run has removed that.
        if takeover.is_adoption && live.items("/metadata/managedFields").iter().any(is_ours) {
            let applied = std::mem::replace(&mut stored, live.json.clone());
            edit::merge(&mut stored, &applied);
        }
        takeover.remove_from(&mut stored);
        stored
    }

    fn update(&self, live: &Object, earlier: &[Change]) -> Result<Option<Change>> {
        let (Desired { role, ignore, .. }, record) = (self.desired, Record::of(live));
        let mut change = self.change(Action::Update);
        if record.as_ref().is_none_or(|had| had.platform != self.plan.ledger.platform) {
            change = change.warn("takes over an object that exists");
        }
        let mut manifest = for_update(self.desired.manifest.clone(), ignore, live);
        // The controller adds the hash of an app's secrets, and a generated Secret's values, as it writes. Without
        // them, the dry run would show both as removed.
        let rotates = matches!(role, Role::App(keys) if keys.iter().any(|key| changes_value(earlier, key)));
        if let Some(stamp) = rotates.then_some(UNKNOWN).or(edit::get(&live.json, SECRETS_STAMP).as_str()) {
            edit::set(&mut manifest, SECRETS_STAMP, stamp);
        }
        let templates = self.desired.recipe.iter().flat_map(|it| it.templates.keys());
        let stay = templates.filter(|key| !live.json["data"][key].is_null()).cloned();
        for key in kept_keys(&manifest, role, ignore, live).into_iter().chain(stay) {
            edit::set(&mut manifest, &["data", &key], live.json["data"][&key].clone());
        }

        let mut hash_differs = false;
        // The controller makes such a change in two edits, and the API server would refuse a dry run of both at once.
        let handler = BUILT_IN.kinds.handler(&live.kind());
        let is_split = handler.interim(&manifest, live, &LiveView::new(self.cluster)).is_some();
        let stored = if is_split { None } else { self.dry_run(&manifest, &mut change)? };
        match (stored, record::last_applied(live)) {
            (Some(stored), _) => change.fields = diff::between(&live.json, &self.after_takeover(stored, live)),
            // The live object has the server's defaults and our manifest has not, so compare with our last manifest.
            (None, Some(applied)) => change.fields = diff::between(&for_update(applied, ignore, live), &manifest),
            (None, None) if self.takeover.as_ref().is_some_and(|it| it.is_adoption) && change.error.is_none() => {
                let mut merged = live.json.clone();
                edit::merge(&mut merged, &manifest);
                change.fields = diff::between(&live.json, &self.after_takeover(merged, live));
            }
            (None, None) => hash_differs = record.is_none_or(|had| had.hash != digest::of(&self.desired.manifest)),
        }
        change.fields.extend(self.new_values(live, earlier));
        let kind = &self.desired.target.key.kind;
        let special = operators::of(kind).disruption(&self.desired.manifest, live);
        change.warnings.extend(special.map_or_else(|| disruptions(kind, &change.fields), |it| vec![it]));
        let differs = hash_differs && *role == Role::Plain && self.desired.recipe.is_none()
            || !change.fields.is_empty()
            || !change.warnings.is_empty();
        Ok(differs.then_some(change))
    }

    /// The values of a Secret that the controller would make or put together, which no dry run shows.
    fn new_values(&self, live: &Object, earlier: &[Change]) -> Vec<Difference> {
        let field = |key: &String, how: &str| {
            let from = live.at("/data").get(key).map(|_| "(hidden)".into());
            Difference { path: diff::path_of("data", key), from, to: Some(how.into()) }
        };
        let write = self.plan.writes.iter().find(|it| it.step == self.step.name);
        let is_new =
            |key: &String| live.at("/data").get(key).is_none() || write.is_some_and(|it| it.renew.contains(key));
        let mut fields = Vec::new();
        if let Role::Generated(keys) = &self.desired.role {
            fields.extend(keys.keys().filter(|key| is_new(key)).map(|key| field(key, "(random)")));
        }
        let is_rewritten = write.is_some_and(|write| Record::of(live).is_none_or(|had| had.hash != write.intent));
        for (key, parts) in self.desired.recipe.iter().flat_map(|it| &it.templates) {
            let differs =
                |part: &Part| matches!(part, Part::Value(source, _) if is_rewritten || changes_value(earlier, source));
            let is_other_text =
                matches!(&parts[..], [Part::Text(text)] if live.json["data"][key] != BASE64_STANDARD.encode(text));
            fields.extend(
                (is_new(key) || is_other_text || parts.iter().any(differs)).then(|| field(key, "(from its template)")),
            );
        }
        fields
    }
}

/// Whether one of some changes gives a Secret's key another value.
fn changes_value(changes: &[Change], SecretKey { secret, key }: &SecretKey) -> bool {
    let (secret, path) = (ObjectKey::new(kinds::SECRET, "", secret).to_string(), diff::path_of("data", key));
    let is_used = |it: &str| it == path || key == SecretKey::ALL && it.starts_with("data");
    changes.iter().any(|change| change.object == secret && change.fields.iter().any(|field| is_used(&field.path)))
}

/// What a running system would notice of some changed fields.
fn disruptions(kind: &Kind, fields: &[Difference]) -> Vec<String> {
    let number = |value: &Option<Value>| value.as_ref().and_then(Value::as_i64);
    let is_edit = |edit: &Edit, Difference { path, from, to }: &Difference| match edit {
        Edit::Touches(prefixes) => prefixes.iter().any(|prefix| path.starts_with(prefix)),
        Edit::Lowers(field) => path == field && to.is_some() && number(to) < number(from),
    };
    let known = operators::of(kind).profile().disruptions.iter().filter(|it| it.kinds.contains(kind));
    known.filter(|it| fields.iter().any(|field| is_edit(&it.when, field))).map(|it| it.effect.into()).collect()
}
