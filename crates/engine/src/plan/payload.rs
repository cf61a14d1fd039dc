//! The body of an apply: a manifest with our annotations.

use std::borrow::Cow;

use platform_api::{StepStatus, names};
use serde_json::{Value, json};

use super::pass::Pass;
use super::{safety, values};
use crate::kube::field::Field;
use crate::kube::managed_fields::{self, Takeover};
use crate::kube::merge::{Place, removals};
use crate::kube::secret::encode_string_data;
use crate::kube::{Object, digest, edit, kinds, text};
use crate::model::record::AWAKE;
use crate::model::{Desired, Kinds, Op, Precondition, Record, Role, SecretKey, Step, Target, Write};

/// All of an object's annotations share 256 KiB.
const LAST_APPLIED_LIMIT: usize = 100 * 1024;

pub const REPLICAS: &[&str] = &["spec", "replicas"];
/// The annotation whose change replaces an app's pods when a secret value that they use has changed.
pub const SECRETS_STAMP: &[&str] = &["spec", "template", "metadata", "annotations", names::SECRETS_HASH];
const ADOPTED: &[&str] = &["metadata", "annotations", names::ADOPTED];
pub const JOB_TTL: &[&str] = &["spec", "ttlSecondsAfterFinished"];
pub const HIBERNATED: &[&str] = &["metadata", "annotations", "platform-operator.dev/hibernated"];

pub fn is_hibernated(manifest: &Value) -> bool {
    !edit::get(manifest, HIBERNATED).is_null()
}

/// A digest of a workload's manifest, without its replica count and its secrets stamp.
pub fn release_of(manifest: &Value) -> String {
    let mut manifest = manifest.clone();
    [REPLICAS, SECRETS_STAMP].iter().for_each(|field| drop(edit::take(&mut manifest, field)));
    digest::of(&manifest)
}

/// A manifest that could be applied, and the record that goes with it.
pub struct Payload<'a> {
    pub desired: &'a Desired,
    pub manifest: Cow<'a, Value>,
    pub record: Record,
    /// For a Secret: the generated keys that get a new value.
    renew: Vec<String>,
}

/// Why a step's current spec cannot be worked out.
pub enum Lack {
    /// A Secret that it uses cannot be read.
    Unread,
    /// A template reads a value that does not exist.
    Value(SecretKey),
}

impl<'a> Payload<'a> {
    /// The step's current spec. `old` is the record on `live`.
    pub fn current(
        pass: &Pass,
        step: &Step,
        status: &StepStatus,
        desired: &'a Desired,
        live: Option<&Object>,
        old: Option<&Record>,
    ) -> Result<Self, Lack> {
        let (namespace, values::Generation { renew, made }) =
            (&desired.target.key.namespace, values::generation(desired, live, old));
        let mut record = Record {
            platform: pass.ledger.platform.clone(),
            object: desired.target.key.short(),
            step: step.name.clone(),
            retention: desired.retention,
            depends_on: step.depends_on.clone(),
            depended_on: Vec::new(),
            hash: String::new(),
            approved: step.rules.approval.clone(),
            run: None,
            retry: None,
            ignore: desired.ignore.clone(),
            secret_keys: Vec::new(),
            secrets: None,
            keys: Vec::new(),
            made,
            templates: desired.recipe.iter().flat_map(|it| it.templates.keys().cloned()).collect(),
            rotations: None,
            component: status.component.clone().filter(|_| step.rules.depth > 0),
        };
        let mut manifest = Cow::Borrowed(&desired.manifest);
        match &desired.role {
            Role::App(keys) if !keys.is_empty() => {
                record.secret_keys.clone_from(keys);
                let values::Values { digest, rotations } = values::read(pass, namespace, keys).ok_or(Lack::Unread)?;
                let values = digest.ok();
                record.rotations = rotations;
                let stamp = live.and_then(|live| edit::get(&live.json, SECRETS_STAMP).as_str());
                // Running pods with no stamp get one only when the values change: adding it would restart them.
                if live.is_some() && stamp.is_none() {
                    record.secrets = old.and_then(|old| old.secrets.clone()).or_else(|| values.clone());
                }
                let values = values.filter(|values| record.secrets.as_ref() != Some(values));
                if let Some(stamp) = values.as_deref().or(stamp) {
                    record.secrets = None;
                    edit::set(manifest.to_mut(), SECRETS_STAMP, stamp);
                }
            }
            Role::Generated(keys) => record.keys = keys.keys().cloned().collect(),
            Role::Job(run) | Role::Backup(run) => {
                record.run = Some(run.id.text());
                record.retry = pass.retry_token.clone();
            }
            Role::Plain | Role::Restored | Role::App(_) => {}
        }
        record.hash = match &manifest {
            _ if !record.keys.is_empty() => digest::of(&json!([manifest, record.keys])),
            Cow::Borrowed(_) => desired.digest().into(),
            Cow::Owned(stamped) => digest::of(stamped),
        };
        if let Some(recipe) = &desired.recipe {
            let (own, others): (Vec<_>, Vec<_>) =
                recipe.sources().into_iter().partition(|it| it.secret == desired.target.key.name);
            let others = values::read(pass, namespace, others).ok_or(Lack::Unread)?.digest.map_err(Lack::Value)?;
            let own = Vec::from_iter(own.iter().map(|it| live.map(|live| &live.json["data"][&it.key])));
            record.hash = digest::of(&json!([record.hash, recipe.rotations, recipe.templates, others, own]));
        }
        // Until a new spec is Ready, pods of the old one may still use what that depended on.
        if let Some(old) = old {
            let changes = old.hash != record.hash;
            let ready = status.applied.as_ref().is_some_and(|applied| applied.ready && applied.hash == old.hash);
            let earlier = old.depended_on.iter().filter(|_| !ready).chain(old.depends_on.iter().filter(|_| changes));
            record.depended_on = earlier.filter(|name| !step.depends_on.contains(name)).cloned().collect();
            // A generated value stays after its key has left the spec, even if the component changes its type.
            let dropped: Vec<String> = old.keys.iter().filter(|key| !record.keys.contains(key)).cloned().collect();
            record.keys.extend(dropped);
        }
        Ok(Self { desired, manifest, record, renew })
    }

    /// An earlier spec, under the record that it had.
    pub fn earlier(desired: &'a Desired, manifest: Value, record: Record) -> Self {
        Self {
            desired,
            record: Record { hash: digest::of(&manifest), ..record },
            manifest: Cow::Owned(manifest),
            renew: Vec::new(),
        }
    }

    /// An earlier spec of an app with a new stamp, if someone else has changed the secret values that it uses.
    pub fn rotated(pass: &Pass, desired: &'a Desired, manifest: &Value, old: &Record) -> Option<Self> {
        let running = edit::get(manifest, SECRETS_STAMP).as_str().or(old.secrets.as_deref())?;
        let keys = Some(&old.secret_keys).filter(|keys| !keys.is_empty())?;
        let values::Values { digest, rotations } = values::read(pass, &desired.target.key.namespace, keys)?;
        let values = digest.ok().filter(|values| values != running && rotations == old.rotations)?;
        let mut manifest = manifest.clone();
        edit::set(&mut manifest, SECRETS_STAMP, values);
        Some(Self::earlier(desired, manifest, Record { secrets: None, ..old.clone() }))
    }

    /// Whether an object's record needs rewriting although its manifest does not.
    pub fn outdates(&self, old: &Record) -> bool {
        let ours = &self.record;
        (&ours.step, ours.retention, &ours.depends_on, &ours.depended_on)
            != (&old.step, old.retention, &old.depends_on, &old.depended_on)
            || (&ours.approved, &ours.ignore, &ours.secrets) != (&old.approved, &old.ignore, &old.secrets)
            || ours.rotations != old.rotations
    }

    pub fn create(&self, step: &Step) -> Write {
        self.write(step, Op::Create(self.annotated()))
    }

    pub fn update(&self, kinds: &dyn Kinds, step: &Step, live: &Object) -> Write {
        self.apply(kinds, step, live, false)
    }

    /// An update that takes back fields which someone else has changed.
    pub fn repair(&self, kinds: &dyn Kinds, step: &Step, live: &Object) -> Write {
        self.apply(kinds, step, live, true)
    }

    fn apply(&self, kinds: &dyn Kinds, step: &Step, live: &Object, repair: bool) -> Write {
        let manifest = for_update(self.annotated(), &self.record.ignore, live);
        let keep = safety::kept_keys(&manifest, &self.desired.role, &self.record.ignore, live);
        let takeover = takeover(kinds, step, &manifest, live, &self.record.platform);
        Write {
            keep,
            takeover,
            ..self.write(step, Op::Update { manifest, precondition: Precondition::of(live), repair })
        }
    }

    fn write(&self, step: &Step, op: Op) -> Write {
        let target = Target { api_version: text(&self.manifest, "/apiVersion").into(), ..self.desired.target.clone() };
        let mut write = Write::new(&step.name, target, op, &self.record.hash);
        if let Role::Generated(keys) = &self.desired.role {
            write.generate.clone_from(keys);
        }
        (write.recipe, write.renew) = (self.desired.recipe.clone().unwrap_or_default(), self.renew.clone());
        write
    }

    fn annotated(&self) -> Value {
        let mut manifest = self.manifest.clone().into_owned();
        encode_string_data(&mut manifest);
        if matches!(self.desired.role, Role::Job(_)) {
            // A TTL could delete the Job before we have seen how it ended, so the Job gets it only afterwards.
            edit::take(&mut manifest, JOB_TTL);
        }
        let copy = manifest.to_string();
        // The copy is for repairs. A Job is never repaired, and a copy of a Secret's manifest could leak its values.
        let keeps_copy = self.desired.target.key.kind != kinds::SECRET && self.record.run.is_none();
        if keeps_copy && copy.len() <= LAST_APPLIED_LIMIT {
            edit::set(&mut manifest, &["metadata", "annotations", names::LAST_APPLIED], copy);
        }
        if let Some(nesting) = self.desired.nesting {
            edit::set(&mut manifest, &["metadata", "annotations", names::NESTING], nesting.to_string());
        }
        edit::set(&mut manifest, &["metadata", "annotations", names::RECORD], json!(self.record).to_string());
        manifest
    }
}

/// A manifest with each ignored field at its live value. Leaving one out would reset it if we were its only owner.
pub fn for_update(mut manifest: Value, ignore: &[String], live: &Object) -> Value {
    // Going into and out of hibernation must set the replica count even if an autoscaler owns it: an autoscaler
    // neither scales to zero nor wakes a Deployment from there.
    let sleeps = is_hibernated(&manifest) || is_hibernated(&live.json);
    encode_string_data(&mut manifest);
    let awake = edit::get(&live.json, AWAKE).as_str().and_then(|it| serde_json::from_str::<Value>(it).ok());
    if let Some(awake) = awake.filter(|_| !is_hibernated(&manifest) && ignore.iter().any(|it| it == "spec.replicas")) {
        Field::parse("spec.replicas").iter().for_each(|field| field.copy(&awake, &mut manifest));
    }
    for text in ignore.iter().filter(|text| !(sleeps && *text == "spec.replicas")) {
        let Some(field) = Field::parse(text) else { continue };
        // We hold only digests of a Secret's values, and must not write those.
        let is_secret =
            live.kind() == kinds::SECRET && text.trim_start_matches(['.', '[', '"', '\'']).starts_with("data");
        field.copy(if is_secret { &Value::Null } else { &live.json }, &mut manifest);
    }
    manifest
}

/// What applying a manifest needs of the live object's `managedFields`, if anything. `platform` is ours, as records
/// name it.
pub fn takeover(kinds: &dyn Kinds, step: &Step, manifest: &Value, live: &Object, platform: &str) -> Option<Takeover> {
    let (desired, kind) = (step.desired()?, live.kind());
    let place = Place::manifest(&kind, &Value::Null, kinds.handler(&kind).exclusives(&kind));
    let mut removed = removals(manifest, &live.json, place);
    // The removals belong to the current spec, and a repair may be applying an earlier one.
    if edit::get(manifest, ADOPTED) == edit::get(&desired.manifest, ADOPTED) {
        managed_fields::add(&mut removed, &removals(&desired.removes, &live.json, place));
    }
    let is_adopted = !edit::get(manifest, ADOPTED).is_null();
    let is_adoption = is_adopted && Record::of(live).is_none_or(|record| record.platform != platform);
    let may_be_shared = is_adopted || step.rules.adopt.is_some() || kind == kinds::SECRET;
    (may_be_shared || !removed.is_empty()).then_some(Takeover { is_adoption, removed })
}
