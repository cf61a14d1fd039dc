//! Which of the objects that leave are left in place.

use platform_api::{StepStatus, names};
use serde_json::json;

use crate::kube::{ObjectKey, Seen, Served, kinds};
use crate::model::{Content, Reason, Record, Target, Write};
use crate::plan::inventory::edges::NeededBy;
use crate::plan::outcome::Outcome;
use crate::plan::pass::Pass;
use crate::plan::safety::{Consent, Policies, is_safer};

/// What becomes of a step's object.
#[derive(Clone, Debug)]
pub enum Disposition {
    /// It is left in place, as the message says.
    Retain(String),
    /// It was to be retained, but is gone. Whatever it left behind, such as its claims, is retained in its place.
    Vanished,
    Delete(Consent),
    /// The step has no object of ours.
    NoObject,
}

/// The disposition of each step, given in dependency order. An object that is retained keeps what it depends on.
pub fn dispositions(pass: &Pass, steps: &[StepStatus], policies: &Policies) -> Vec<Disposition> {
    let mut needed_by = NeededBy::default();
    let mut dispositions = vec![Disposition::NoObject; steps.len()];
    for (step, disposition) in steps.iter().zip(&mut dispositions).rev() {
        let mut user = needed_by.get(step);
        if let Some(Target { key, .. }) = Target::owned_by(step, pass.platform) {
            let is_backup = pass.kinds.traits(&key.kind).content == Content::Backup;
            // A retained object has no use for a finished Job that it once waited for.
            *disposition = match (policies.consent(pass, step), user.as_ref().filter(|_| key.kind != kinds::JOB)) {
                (Some(consent), None) => Disposition::Delete(consent),
                _ if !may_exist(pass, step, &key) => Disposition::Vanished,
                (Some(_), Some(user)) => Disposition::Retain(format!("{key} is left in place for {user}")),
                (None, _) => Disposition::Retain(format!("{key} is left in place")),
            };
            // A backup is useful without the database that it was taken from.
            if matches!(disposition, Disposition::Retain(_)) && !is_backup {
                user.get_or_insert_with(|| step.name.clone());
            }
        }
        user.into_iter().for_each(|user| needed_by.pass_on(step, &user));
    }
    keep_containers(pass, steps, policies, &mut dispositions);
    dispositions
}

/// Deleting a Namespace deletes all that is in it, and deleting a CRD all objects of its kind. No `dependsOn` need say
/// so.
fn keep_containers(pass: &Pass, steps: &[StepStatus], policies: &Policies, dispositions: &mut [Disposition]) {
    let holds = |container: &ObjectKey, key: &ObjectKey| match pass.view.served(&key.kind) {
        _ if container.kind == kinds::NAMESPACE => key.namespace == container.name,
        Served::As(api) => container.name == format!("{}.{}", api.plural, key.kind.group),
        Served::Unknown => container.name.split_once('.').is_some_and(|(_, group)| group == key.kind.group),
        Served::Missing => false,
    };
    for index in 0..steps.len() {
        let Disposition::Delete(consent) = &dispositions[index] else { continue };
        let Some(container) = Some(consent.object()).filter(|it| [kinds::NAMESPACE, kinds::CRD].contains(&it.kind))
        else {
            continue;
        };
        let retained = steps.iter().zip(&*dispositions).filter(|(_, it)| matches!(it, Disposition::Retain(_)));
        let retained = retained.filter_map(|(step, _)| Some((&step.name, Target::owned_by(step, pass.platform)?.key)));
        let wanted = policies.rendering.filter(|_| !pass.is_deleting()).into_iter().flat_map(|it| &it.steps);
        let wanted = wanted.filter_map(|step| Some((&step.name, step.target()?.key.clone())));
        let user = wanted.chain(retained).find(|(_, key)| holds(container, key)).map(|(name, _)| name);
        if let Some(message) = user.map(|user| format!("{container} is left in place for {user}")) {
            dispositions[index] = Disposition::Retain(message);
        }
    }
}

/// Puts a step's `Retain` on its object if the record there is less safe: after a loss of status, the record counts.
/// `Some` while that write is under way. One that has failed holds nothing up.
pub fn record_retention(pass: &mut Pass, step: &StepStatus, key: &ObjectKey) -> Option<Outcome> {
    let retention = step.retention.filter(|_| pass.may_touch(key).is_ok())?;
    let seen = pass.partial_view().child(key);
    let live = seen.object().filter(|live| !live.is_terminating())?;
    let record = pass.own_record(live).filter(|record| is_safer(retention, record.retention))?;
    let patch =
        json!({"metadata": {"annotations": {names::RECORD: json!(Record { retention, ..record }).to_string()}}});
    Some(pass.request(Write::patch(&step.name, live, patch))).filter(|outcome| outcome.reason == Reason::Progressing)
}

/// When in doubt it exists: taking it for gone would delete what it depends on.
fn may_exist(pass: &Pass, step: &StepStatus, key: &ObjectKey) -> bool {
    if pass.view.served(&key.kind) == Served::Missing {
        return false;
    }
    pass.may_touch(key).is_err()
        || match pass.partial_view().confirmed_child(key) {
            Seen::Present(live) => pass.owns(&live, Record::of(&live).as_ref(), step),
            Seen::Absent => false,
            Seen::Unknown => true,
        }
}
