//! Handing a Platform from one shard to another, so that it never has two writers.
//!
//! Each shard has a lease of its own, and both see a changed label at the same moment. So a Platform names the shard
//! that writes for it. That shard lets go once its last turn is over; if it is down, its claim lapses.

use std::time::Duration;

use platform_api::names::{FINALIZER, SHARD};
use platform_engine::object::items;
use serde_json::json;
use tokio::time::Instant;

use super::subject::Subject;
use crate::api::{ApiError, Verb};
use crate::options::DEFAULT_LEASE;
use crate::{Context, platforms};

/// Longer than any request of a turn that was under way.
const LAPSES_AFTER: Duration = Duration::from_secs(35);
/// No lease can have this name.
const RELEASED: &str = "(none)";

/// This controller's value of the annotation. It is the name of its lease, or none for the usual one.
pub fn mark(cx: &Context) -> Option<String> {
    Some(cx.options.lease_name()).filter(|name| name != DEFAULT_LEASE)
}

/// Claims the Platform, or says when to try again. `waiting` is the other claim, and when it was first seen.
pub async fn take(
    cx: &Context,
    subject: &mut Subject,
    waiting: &mut Option<(Option<String>, Instant)>,
) -> Result<Option<Instant>, ApiError> {
    let (ours, theirs) = (mark(cx), subject.annotation(SHARD).map(String::from));
    let since = waiting.take().filter(|(before, _)| *before == theirs).map(|(_, since)| since);
    if ours == theirs || !subject.has_finalizer() {
        return Ok(None);
    }
    let lapses = since.unwrap_or_else(Instant::now) + LAPSES_AFTER;
    let held = theirs.as_deref() != Some(RELEASED) && lapses > Instant::now();
    *waiting = Some((theirs, lapses - LAPSES_AFTER));
    if held {
        if since.is_none() {
            tracing::info!("waiting for another shard to let go");
        }
        return Ok(Some(lapses));
    }
    tracing::info!("taking over from another shard");
    subject.patch_metadata(json!({"annotations": {SHARD: ours}})).await.map(|()| None)
}

/// Lets go of a Platform that has left this shard's watch, if it still exists.
pub async fn release(cx: &Context, key: &str) -> Result<(), ApiError> {
    if cx.options.watch_label_selector.is_none() {
        return Ok(());
    }
    let path = format!("{}?fieldManager={}", platforms::path(key), platform_api::names::FIELD_MANAGER);
    let Some(platform) = cx.api.find(&platforms::path(key)).await? else { return Ok(()) };
    let metadata = &platform["metadata"];
    if metadata["annotations"][SHARD] == json!(mark(cx))
        && items(metadata, "/finalizers").iter().any(|it| it == FINALIZER)
    {
        let patch =
            json!({"metadata": {"resourceVersion": metadata["resourceVersion"], "annotations": {SHARD: RELEASED}}});
        cx.api.send(Verb::MergePatch, &path, &patch).await?;
    }
    Ok(())
}
