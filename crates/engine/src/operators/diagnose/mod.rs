//! Why an object is not ready: the one-line root cause below it.
//!
//! The search goes from what is certain and free to what costs a request: finalizers, a missing status, the claims
//! and pods below the object, its conditions, and last the Warning events. What a normal start also goes through
//! counts only once it has lasted.
//!
//! A cause goes into status. So it never holds a container's own words (logs, termination messages, probe output),
//! and holds no count or time that would change while the fault stays the same.

mod beneath;
mod claim;
mod operator;
mod pod;
mod refusal;

use jiff::{SignedDuration, Timestamp};

pub use self::beneath::Beneath;
use self::beneath::Suspects;
pub(super) use self::beneath::{is_owned_by, keep, pods_of_job, template_label};
pub(super) use self::pod::PULL_ERRORS;
pub(super) use self::refusal::is_refusal;
use super::operator::Operator;
use crate::kube::{Object, View, kinds, text};
use crate::model::Cause;

/// How long a pod or claim may wait for something that normally takes a moment.
pub(super) const MOMENT: SignedDuration = SignedDuration::from_secs(5);
/// How long nothing may happen before it counts as a stall.
const STALL: SignedDuration = SignedDuration::from_secs(30);

pub fn cause(owner: &dyn Operator, object: &Object, view: &dyn View, now: Timestamp) -> Option<Cause> {
    if object.is_terminating() {
        return operator::finalizers(object, now);
    }
    if let Some(cause) = operator::absent(owner, object, view, now).or_else(|| owner.why_halted(object, view)) {
        return Some(cause);
    }
    // Without the whole picture there is no answer: a cause found in half of it may be only a symptom.
    let below = Suspects::among(owner.beneath(object, view, now)?, view, now);
    let certain = below
        .claims
        .iter()
        .find_map(|it| claim::certain(it, view, now))
        .or_else(|| below.pods.iter().find_map(|it| pod::certain(it, now)))
        .or_else(|| below.failed_job())
        .or_else(|| below.workloads.iter().find_map(|it| refusal::in_conditions(it)));
    certain
        .or_else(|| below.claims.iter().find_map(|it| claim::stalled(it, view, now)))
        .or_else(|| below.pods.iter().find_map(|it| pod::stalled(it, view, now)))
        .or_else(|| below.short_of_pods().find_map(|it| refusal::in_events(it, view, now)))
}

/// Whether a Job has pods and each is stuck before its first start, so that replacing it interrupts nothing.
pub fn never_started(job: &Object, view: &dyn View) -> bool {
    let pods = beneath::pods_of_job(job, view).unwrap_or_default();
    // The Job's counters may know of a pod that the view does not show yet, or any more.
    let counted = ["active", "succeeded", "failed"].map(|field| job.json["status"][field].as_u64().unwrap_or(0));
    job.kind() == kinds::JOB
        && !pods.is_empty()
        && matches!(counted, [active, 0, 0] if active <= pods.len() as u64)
        && pods.iter().all(|it| pod::is_stuck_before_start(it))
}

/// Whether some time has passed since a moment. An unknown moment is taken as just now.
pub(super) fn lasted(since: Option<Timestamp>, patience: SignedDuration, now: Timestamp) -> bool {
    since.is_some_and(|since| now.duration_since(since) >= patience)
}

fn created(object: &Object) -> Option<Timestamp> {
    object.time("/metadata/creationTimestamp")
}

/// When an object was made or last changed a condition.
pub(super) fn last_change(object: &Object) -> Option<Timestamp> {
    let conditions = object.items("/status/conditions").iter();
    let times =
        conditions.flat_map(|it| ["/lastTransitionTime", "/lastUpdateTime"].map(|at| text(it, at).parse().ok()));
    times.chain([created(object)]).max().flatten()
}

/// The message of the newest Warning event that has one of some reasons. It costs a request.
fn newest_warning(about: &Object, reasons: &[&str], view: &dyn View) -> Option<String> {
    let events = view.warnings(about)?;
    // An earlier object of the same name leaves its events behind.
    let is_about = |event: &Object| ["", about.uid()].contains(&event.text("/involvedObject/uid"));
    let event = events.iter().rev().find(|event| is_about(event) && reasons.contains(&event.text("/reason")))?;
    Some(event.text("/message").to_owned())
}
