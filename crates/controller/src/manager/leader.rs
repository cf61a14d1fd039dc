//! Leader election on a Lease.
//!
//! The leader may write until [`RENEW_DEADLINE`] after it *sent* its last renewal. Another replica takes over only
//! after it has seen the Lease unchanged for [`LEASE_DURATION`]. Each measures on its own monotonic clock, so clocks
//! need not agree, and a leader that was frozen finds its fence closed when it wakes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use platform_engine::kube::text;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use crate::client::{ApiError, ApiResult, Client, Fence, LEASES, Permit, Verb};
use crate::watch::{Event, Events, Query, list_watch};

const LEASE_DURATION: Duration = Duration::from_secs(15);
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const RETRY_AFTER: Duration = Duration::from_millis(500);
const POLL_EVERY: Duration = Duration::from_secs(1);
/// Short, so that a renewal on a dead connection leaves time for another.
const REQUEST_DEADLINE: Duration = Duration::from_secs(4);

pub struct Elector {
    client: Client,
    fence: Arc<Fence>,
    namespace: String,
    name: String,
    identity: String,
    /// As last read or written.
    lease: Value,
    held_until: Instant,
}

/// Who holds the Lease.
#[derive(PartialEq)]
enum Holder {
    Us,
    NotUs,
}

impl Elector {
    pub fn new(client: &Client, fence: Arc<Fence>, namespace: String, name: String) -> Self {
        let host = std::env::var("HOSTNAME").or_else(|_| std::fs::read_to_string("/proc/sys/kernel/hostname"));
        // A restarted container keeps its host name, and must not mistake the old process's Lease for its own.
        let identity = format!("{}_{:016x}", host.as_deref().map_or("unknown", str::trim), fastrand::u64(..));
        let client = client.unfenced(REQUEST_DEADLINE);
        Self { client, fence, namespace, name, identity, lease: Value::Null, held_until: Instant::now() }
    }

    /// Waits until the Lease is ours. Meanwhile `reachable` says whether it can be read.
    pub async fn acquire(&mut self, reachable: &AtomicBool) {
        tracing::info!(lease = self.name, identity = self.identity, "waiting for the lease");
        let (mut unchanged_since, mut reported) = (Instant::now(), None);
        let mut changes = list_watch(&self.client, &Query::new(LEASES, &self.namespace, ""));
        loop {
            let failure = match self.try_acquire(&mut unchanged_since).await {
                Ok(Holder::Us) => return tracing::info!(lease = self.name, "acquired the lease"),
                Ok(Holder::NotUs) => None,
                Err(error) => Some(error).filter(|error| !error.is_conflict()),
            };
            reachable.store(failure.is_none(), Ordering::Relaxed);
            if let Some(error) = failure.as_ref().filter(|_| failure != reported) {
                tracing::warn!(lease = self.name, %error, "cannot read or take the lease");
            }
            reported = failure;
            let _ = timeout(POLL_EVERY, self.released(&mut changes)).await;
        }
    }

    /// Returns when the watch shows the Lease without a holder. That only shortens the wait for the next read.
    async fn released(&self, changes: &mut Events) {
        while let Some(Ok(change)) = changes.next().await {
            if let Event::Apply(lease) = change
                && let lease = lease.json()
                && lease["metadata"]["name"] == self.name
                && text(&lease, "/spec/holderIdentity").is_empty()
            {
                return;
            }
        }
        // Wait out the poll interval after an error, or a failing watch would be retried in a tight loop.
        std::future::pending().await
    }

    async fn try_acquire(&mut self, unchanged_since: &mut Instant) -> ApiResult<Holder> {
        let lease = self.client.get_opt(&self.path()).await?.unwrap_or_default();
        // If the Lease was deleted under a leader, that leader may still be writing.
        let was_held = !text(&self.lease, "/spec/holderIdentity").is_empty();
        if lease.is_null() && was_held && unchanged_since.elapsed() < LEASE_DURATION + RENEW_EVERY {
            return Ok(Holder::NotUs);
        }
        if lease != self.lease {
            (self.lease, *unchanged_since) = (lease, Instant::now());
        }
        let holder = text(&self.lease, "/spec/holderIdentity");
        // During an upgrade the holder may be a release with a longer lease duration.
        let term = Duration::from_secs(self.lease["spec"]["leaseDurationSeconds"].as_u64().unwrap_or(0));
        if !holder.is_empty() && holder != self.identity && unchanged_since.elapsed() < term.max(LEASE_DURATION) {
            return Ok(Holder::NotUs);
        }
        let transitions = self.lease["spec"]["leaseTransitions"].as_i64().map_or(0, |count| count + 1);
        self.write_as_holder(json!({"acquireTime": now(), "leaseTransitions": transitions})).await
    }

    /// Closes the fence before it returns.
    pub async fn renew_until_lost(&mut self) -> ApiError {
        let mut failure = None;
        let lost = loop {
            let pause = if failure.is_some() { RETRY_AFTER } else { RENEW_EVERY };
            sleep_until(self.held_until.min(Instant::now() + pause)).await;
            // A timeout polls its future once even when late, and a leader that was frozen should send nothing.
            let in_time = Instant::now() < self.held_until;
            match if in_time { timeout_at(self.held_until, self.renew()).await.ok() } else { None } {
                Some(Ok(Holder::Us)) => failure = None,
                Some(Ok(Holder::NotUs)) => break ApiError::other("another replica has taken it"),
                Some(Err(error)) => {
                    tracing::warn!(lease = self.name, %error, "cannot renew the lease");
                    failure = Some(error);
                }
                None => break failure.unwrap_or_else(|| ApiError::other("it was not renewed in time")),
            }
        };
        self.fence.set(Permit::Never);
        lost
    }

    async fn renew(&mut self) -> ApiResult<Holder> {
        let spec = self.lease["spec"].clone();
        match self.write_as_holder(spec.clone()).await {
            // A conflict need not mean a new holder: a lost response, or a label that someone added, causes one too. A
            // deleted Lease is created again: the standbys wait for that, and only one replica's create can succeed.
            Err(error) if error.is_conflict() || error.is_not_found() => {
                if self.refresh().await? == Holder::Us || self.lease.is_null() {
                    self.write_as_holder(spec).await
                } else {
                    Ok(Holder::NotUs)
                }
            }
            result => result,
        }
    }

    async fn refresh(&mut self) -> ApiResult<Holder> {
        self.lease = self.client.get_opt(&self.path()).await?.unwrap_or_default();
        Ok(if self.lease["spec"]["holderIdentity"] == self.identity { Holder::Us } else { Holder::NotUs })
    }

    /// Lets another replica take over at once. No write of ours may be under way.
    pub async fn release(&mut self) -> ApiResult<()> {
        if self.refresh().await? == Holder::Us {
            self.lease["spec"]["holderIdentity"] = "".into();
            self.client.send(Verb::Replace, &self.path(), &self.lease).await?;
        }
        Ok(())
    }

    async fn write_as_holder(&mut self, mut spec: Value) -> ApiResult<Holder> {
        spec["holderIdentity"] = self.identity.as_str().into();
        spec["leaseDurationSeconds"] = LEASE_DURATION.as_secs().into();
        spec["renewTime"] = now().into();
        let (verb, path, metadata) = match &self.lease {
            Value::Null => (Verb::Create, LEASES.collection(&self.namespace), json!({"name": self.name})),
            lease => (Verb::Replace, self.path(), lease["metadata"].clone()),
        };
        let sent_at = Instant::now();
        self.lease = self.client.send(verb, &path, &json!({"metadata": metadata, "spec": spec})).await?;
        self.held_until = sent_at + RENEW_DEADLINE;
        self.fence.set(Permit::Until(self.held_until));
        Ok(Holder::Us)
    }

    fn path(&self) -> String {
        LEASES.object(&self.namespace, &self.name)
    }
}

fn now() -> String {
    format!("{:.6}", Timestamp::now())
}
