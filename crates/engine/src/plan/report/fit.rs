//! Making a status fit into etcd, together with its Platform's spec.

use platform_api::{Platform, PlatformStatus, StepStatus};

use crate::kube::limits::STORED_OBJECT;
use crate::kube::{Path, size};
use crate::model::{MESSAGE_LIMIT, Problem, Reason, clean};

/// What a step's entry gains once its object is written: a UID, a time and the record of the write.
const GROWTH: usize = 220;
/// A status that cannot take more than this is not measured. If the spec leaves less room, the write reports that.
const SMALL: usize = 128 * 1024;
/// `Ready`, `Reconciling` and `Stalled` keep their messages.
const SUMMARY: usize = 3;

/// Shortens the messages of a status as far as needed. It fails if that is not enough.
pub fn fit(status: &mut PlatformStatus, platform: &Platform) -> Result<(), Problem> {
    if upper_bound(status) <= SMALL {
        return Ok(());
    }
    let room = STORED_OBJECT.saturating_sub(size::stored(&(&platform.metadata, &platform.spec)));
    let growth = GROWTH * status.steps.iter().filter(|it| it.retention.is_some() && it.applied.is_none()).count();
    let mut needed = 0;
    for limit in [MESSAGE_LIMIT, 256, 64, 16] {
        let of_steps = status.steps.iter_mut().flat_map(|step| &mut step.conditions);
        for condition in
            of_steps.chain(status.conditions.iter_mut().skip(SUMMARY)).filter(|it| it.message.len() > limit)
        {
            condition.message = clean(&condition.message, limit);
        }
        needed = size::stored(status) + growth;
        if needed <= room {
            return Ok(());
        }
    }
    let edges: usize = status.steps.iter().map(|step| size::stored(&step.depends_on)).sum();
    let parts = [
        (size::stored(&status.outputs), "spec.outputs", "publish fewer or smaller outputs"),
        (edges, "spec.components", "have each component depend on fewer others"),
        (needed / 3, "spec", "split the Platform, or delete retained objects that are no longer needed"),
    ];
    let (_, field, fix) = parts.into_iter().max().unwrap_or_default();
    let (needed, room) = (needed / 1024, room / 1024);
    let message = format!("status would take {needed} KiB, and etcd has room for {room} KiB beside the spec; {fix}");
    Err(Problem::new(Reason::StatusTooLarge, Path::of(field), message))
}

/// It counts a message as if each of its bytes were escaped.
fn upper_bound(status: &PlatformStatus) -> usize {
    let names = |step: &StepStatus| {
        let all = step.depends_on.iter().chain(step.former_dependents.iter().flatten()).chain([&step.name]);
        all.map(|name| name.len() + 3).sum::<usize>()
    };
    let conditions = status.steps.iter().flat_map(|step| &step.conditions).chain(&status.conditions);
    conditions.map(|it| 300 + 6 * it.message.len()).sum::<usize>()
        + status.steps.iter().map(|step| 1000 + names(step)).sum::<usize>()
        + size::stored(&(&status.outputs, &status.ledger, &status.last_handled_retry))
}
