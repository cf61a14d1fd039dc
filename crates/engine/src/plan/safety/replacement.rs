//! Catching an edit that would move a component's dependents from data that is in use to something empty.

use platform_api::{Phase, StepStatus};

use crate::kube::ObjectKey;
use crate::model::{Body, Content, Desired, Reason, Role, Step};
use crate::plan::outcome::{Entry, Outcome};
use crate::plan::pass::{Pass, uid_of};
use crate::render::Rendering;

/// An object with data that the spec has dropped, and that is not yet retained or being deleted.
pub struct DroppedData<'a> {
    pub step: &'a StepStatus,
    pub key: ObjectKey,
}

/// What a new object would take the place of.
struct Predecessor {
    /// Ties an approval to this one swap.
    id: String,
    what: String,
    fix: String,
}

/// Asks for approval if a step's object is new, or was retained, and takes the place of data that is in use.
/// `before` is what status had on that object.
pub fn check_replacement(
    pass: &mut Pass,
    rendering: &Rendering,
    step: &Step,
    before: Option<&StepStatus>,
    dropped_data: &[DroppedData],
    entry: &mut Entry,
) -> Option<Outcome> {
    let desired = step.desired().filter(|_| step.main)?;
    let key = &desired.target.key;
    let before = before.filter(|before| before.applied.is_some());
    let in_use = before.is_some_and(|before| before.former_dependents.is_none());
    let is_data = desired.retention.data || pass.kinds.traits(&key.kind).content == Content::Data;
    if !is_data || in_use || desired.role == Role::Restored && before.is_none() {
        return None;
    }
    let Predecessor { id, what, fix } = dropped(step, desired, dropped_data).or_else(|| {
        // An object that someone else made is not empty: it is most likely the one that was awaited.
        external(pass, rendering, step, key).filter(|_| before.is_some() || pass.view.get(key).object().is_none())
    })?;
    let harm = format!("{key} would take the place of {what}, without its data; {fix}");
    let outcome = pass.accept_loss(&mut entry.status, Reason::DataReplaced, &format!("{id} {key}"), harm).err()?;
    // The spec may have come back to a retained object. Keep that marked as dropped, or the next pass would take it
    // for in use and no longer ask.
    entry.status.former_dependents = before.and_then(|before| before.former_dependents.clone());
    Some(outcome)
}

/// Data of the same component, or of the same kind: the latter is most likely a rename.
fn dropped(step: &Step, desired: &Desired, dropped_data: &[DroppedData]) -> Option<Predecessor> {
    // A retained object to which the spec came back without an approval has not been in use since.
    let was_held = |old: &StepStatus| {
        old.phase == Phase::AwaitingApproval
            && old.former_dependents.is_some()
            && old.ready().is_some_and(|it| it.reason == Reason::DataReplaced)
    };
    let was_used = |old: &StepStatus| old.applied.as_ref().is_some_and(|applied| !applied.unused) && !was_held(old);
    let is_related = |old: &DroppedData| old.key.kind == desired.target.key.kind || old.step.unit() == step.unit();
    let old = dropped_data
        .iter()
        .filter(|old| is_related(old) && was_used(old.step))
        .min_by_key(|old| old.key.kind != desired.target.key.kind)?;
    let fix = match old.step.unit() != step.unit() && old.step.component.is_none() {
        true => format!("for a rename, set renamedFrom: {}", old.step.component()),
        false if old.key.kind == desired.target.key.kind => "to keep the data, undo the change of name".into(),
        false => "to keep the data, undo the change of type".into(),
    };
    Some(Predecessor { id: uid_of(old.step).unwrap_or_default().into(), what: old.key.to_string(), fix })
}

/// Someone else's data that the same component has served from, or another of its sort that no longer does.
fn external(pass: &Pass, rendering: &Rendering, step: &Step, key: &ObjectKey) -> Option<Predecessor> {
    let is_same_sort = |sort: &str| sort == rendering.groups[step.group].type_name || sort == key.kind.name;
    let has_left =
        |unit: &str| !rendering.steps.iter().any(|it| it.unit() == unit && !matches!(it.body, Body::Skipped(_)));
    let is_own = |unit: &str| unit == step.unit() || step.rules.former_unit.as_deref() == Some(unit);
    let (unit, _) =
        pass.ledger.external.iter().find(|(unit, sort)| is_own(unit) || is_same_sort(sort) && has_left(unit))?;
    let revision = pass.platform.status.as_ref().and_then(|status| status.target_revision.as_deref());
    Some(Predecessor {
        id: format!("{unit} {} {}", pass.generation(), revision.unwrap_or_default()),
        what: format!("what {unit} has been using"),
        fix: "to keep that, put external or existing back".into(),
    })
}

/// Notes in the ledger which components serve from someone else's data. Call it when the Platform is Ready.
pub fn note_external(pass: &mut Pass, rendering: &Rendering) {
    let sort = |step: &Step| match (&step.body, rendering.groups[step.group].type_name) {
        (Body::Await(target), "existing") => {
            (pass.kinds.traits(&target.key.kind).content == Content::Data).then(|| target.key.kind.name.to_string())
        }
        (Body::Await(_), type_name) => step.main.then(|| type_name.into()),
        _ => None,
    };
    pass.ledger.external = rendering.steps.iter().filter_map(|step| Some((step.unit().into(), sort(step)?))).collect();
}
