//! One folder for each operator, with all that we know about its kinds behind [`Operator`].
//!
//! An object's own `Ready` condition is only a claim, and often about the previous spec. Where a kind is known to make
//! false claims, its verdict rests on what its operator made: pods, claims, Deployments and pod sets.

pub mod cnpg;
pub(crate) mod diagnose;
mod flux;
mod kubernetes;
mod olm;
mod operator;
pub mod strimzi;
#[cfg(test)]
pub(crate) mod tests;
mod volume;

use jiff::Timestamp;

pub use self::diagnose::Beneath;
pub use self::operator::*;
use crate::kube::{Kind, Object, View};
use crate::model::{Allows, Cause, KindHandler, Kinds};

/// Every operator. To add one, add its folder and a line here.
pub static ALL: &[&dyn Operator] = &[
    &cnpg::CloudNativePg,
    &strimzi::Strimzi,
    &flux::Flux,
    &olm::Olm,
    // It also takes the kinds that nobody else knows.
    &kubernetes::Kubernetes,
];

/// The operator behind a kind.
pub fn of(kind: &Kind) -> &'static dyn Operator {
    let serves = |operator: &&dyn Operator| operator.groups().iter().any(|group| group.has(kind));
    ALL.iter().copied().find(serves).unwrap_or(&kubernetes::Kubernetes)
}

/// The table of kinds that [`ALL`] makes.
#[derive(Debug)]
pub struct KnownKinds;

impl Kinds for KnownKinds {
    fn handler(&self, kind: &Kind) -> &dyn KindHandler {
        of(kind)
    }

    fn root_cause(&self, object: &Object, view: &dyn View, now: Timestamp) -> Option<Cause> {
        diagnose::cause(of(&object.kind()), object, view, now)
    }

    fn cannot_start(&self, job: &Object, view: &dyn View, now: Timestamp) -> bool {
        let is_refused = || self.root_cause(job, view, now).is_some_and(|cause| diagnose::is_refusal(cause.reason));
        diagnose::never_started(job, view) || job.count("active") == 0 && is_refused()
    }
}

/// Whether a kind is named in an operator's folder. Only these are few enough to be the values of a metric's label.
pub fn is_well_known(kind: &Kind) -> bool {
    let is_listed = KnownKinds.group(kind).is_some_and(|it| it.allows != Allows::All && it.allows.covers(kind));
    is_listed || of(kind).profile().kinds.contains(kind)
}
