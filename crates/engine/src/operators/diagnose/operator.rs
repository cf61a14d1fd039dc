//! Stalls that are another controller's absence: it never came to an object, or does not let it go.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::{STALL, created, lasted};
use crate::kube::{Object, View};
use crate::model::{Cause, Reason};
use crate::operators::ALL;
use crate::operators::operator::{Operator, Suspicion};

/// How long a finalizer may take.
const RELEASE: SignedDuration = SignedDuration::from_secs(10);

/// A finalizer that holds a deletion.
pub(super) fn finalizers(object: &Object, now: Timestamp) -> Option<Cause> {
    let held: Vec<_> = object.items("/metadata/finalizers").iter().filter_map(Value::as_str).collect();
    let first = held.first().filter(|_| lasted(object.time("/metadata/deletionTimestamp"), RELEASE, now))?;
    let known = ALL.iter().flat_map(|operator| operator.profile().finalizers).find(|it| it.name == *first);
    let usual =
        "Check the controller that owns the finalizer; remove it by hand only if that controller is gone for good";
    let message = format!("the deletion of {} is held by finalizer {}", object.key(), held.join(", "));
    Some(Cause::new(Reason::FinalizerPending, object, message, known.map_or(usual, |it| it.fix)))
}

/// An object that no operator has touched, with the likely cause.
pub(super) fn absent(operator: &dyn Operator, object: &Object, view: &dyn View, now: Timestamp) -> Option<Cause> {
    if object.has_status() || !lasted(created(object), STALL, now) {
        return None;
    }
    let Suspicion { likely, fix } = operator.why_untouched(object, view)?;
    let message = format!("no operator has touched {}: {likely}", object.key());
    Some(Cause::new(Reason::OperatorNotWatching, object, message, fix))
}
