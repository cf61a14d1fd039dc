//! Leader election on a Lease.
//!
//! The leader may write until [`RENEW_DEADLINE`] after it *sent* its last renewal. Another replica takes over only
//! after it has seen the Lease unchanged for [`LEASE_DURATION`]. Each measures on its own monotonic clock, so clocks
//! need not agree, and a leader that was frozen finds its fence closed when it wakes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use jiff::Timestamp;
use platform_engine::object::{Kind, text};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use crate::api::{Api, ApiError, Endpoint, Fence, Verb};
use crate::watch::{self, Event, Query, Raw};

const LEASE_DURATION: Duration = Duration::from_secs(15);
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const RETRY_AFTER: Duration = Duration::from_millis(500);
const POLL_EVERY: Duration = Duration::from_secs(1);
/// Short, so that a renewal on a dead connection leaves time for another.
const REQUEST_DEADLINE: Duration = Duration::from_secs(4);

pub struct Elector {
    api: Api,
    fence: Arc<Fence>,
    namespace: String,
    name: String,
    identity: String,
    /// As last read or written.
    lease: Value,
    held_until: Instant,
}

impl Elector {
    /// `api` must not be behind `fence`.
    pub fn new(api: Api, fence: Arc<Fence>, namespace: String, name: String) -> Self {
        let host = std::env::var("HOSTNAME").or_else(|_| std::fs::read_to_string("/proc/sys/kernel/hostname"));
        // A restarted container keeps its host name, and must not take its forerunner's term for its own.
        let identity = format!("{}_{:016x}", host.as_deref().map_or("unknown", str::trim), fastrand::u64(..));
        let api = api.within(REQUEST_DEADLINE);
        Self { api, fence, namespace, name, identity, lease: Value::Null, held_until: Instant::now() }
    }

    /// Waits until the Lease is ours. Meanwhile `reachable` says whether it can be read.
    pub async fn acquire(&mut self, reachable: &AtomicBool) {
        tracing::info!(lease = self.name, identity = self.identity, "waiting for the lease");
        let (mut unchanged_since, mut reported) = (Instant::now(), None);
        let query = Query {
            endpoint: leases(),
            namespace: self.namespace.clone(),
            labels: String::new(),
            metadata_only: false,
        };
        let mut changes = watch::watch(&self.api, &query);
        loop {
            let failure = match self.try_acquire(&mut unchanged_since).await {
                Ok(true) => return tracing::info!(lease = self.name, "acquired the lease"),
                Ok(false) => None,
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

    /// Returns when the watch shows the Lease without a holder. It only shortens the wait: the read decides.
    async fn released(&self, changes: &mut BoxStream<'_, Result<Event<Raw>, ApiError>>) {
        while let Some(Ok(change)) = changes.next().await {
            if let Event::Apply(lease) = change
                && let lease = lease.json()
                && lease["metadata"]["name"] == self.name
                && text(&lease, "/spec/holderIdentity").is_empty()
            {
                return;
            }
        }
        // A watch that fails is not tried again before the next read.
        std::future::pending().await
    }

    async fn try_acquire(&mut self, unchanged_since: &mut Instant) -> Result<bool, ApiError> {
        let lease = self.api.find(&self.path()).await?.unwrap_or_default();
        // If the Lease was deleted under a leader, that leader may still be writing.
        let was_held = !text(&self.lease, "/spec/holderIdentity").is_empty();
        if lease.is_null() && was_held && unchanged_since.elapsed() < LEASE_DURATION + RENEW_EVERY {
            return Ok(false);
        }
        if lease != self.lease {
            (self.lease, *unchanged_since) = (lease, Instant::now());
        }
        let holder = text(&self.lease, "/spec/holderIdentity");
        // During an upgrade the holder may be a release that counts on a longer term.
        let term = Duration::from_secs(self.lease["spec"]["leaseDurationSeconds"].as_u64().unwrap_or(0));
        if !holder.is_empty() && holder != self.identity && unchanged_since.elapsed() < term.max(LEASE_DURATION) {
            return Ok(false);
        }
        let transitions = self.lease["spec"]["leaseTransitions"].as_i64().map_or(0, |count| count + 1);
        self.hold(json!({"acquireTime": now(), "leaseTransitions": transitions})).await.map(|()| true)
    }

    /// Renews the Lease, and returns only when it is lost, with the fence closed.
    pub async fn keep(&mut self) -> ApiError {
        let mut failure = None;
        let lost = loop {
            let pause = if failure.is_some() { RETRY_AFTER } else { RENEW_EVERY };
            sleep_until(self.held_until.min(Instant::now() + pause)).await;
            // A timeout polls its future once even when late, and a leader that was frozen should send nothing.
            let in_time = Instant::now() < self.held_until;
            match if in_time { timeout_at(self.held_until, self.renew()).await.ok() } else { None } {
                Some(Ok(true)) => failure = None,
                Some(Ok(false)) => break ApiError::unanswered("another replica has taken it"),
                Some(Err(error)) => {
                    tracing::warn!(lease = self.name, %error, "cannot renew the lease");
                    failure = Some(error);
                }
                None => break failure.unwrap_or_else(|| ApiError::unanswered("it was not renewed in time")),
            }
        };
        self.fence.close();
        lost
    }

    /// Says whether the Lease is still ours.
    async fn renew(&mut self) -> Result<bool, ApiError> {
        let spec = self.lease["spec"].clone();
        match self.hold(spec.clone()).await {
            // A renewal whose answer was lost, or a label that someone added, changes only the version. A deleted
            // Lease is made again: the standbys wait for that, and the server lets only one replica create it.
            Err(error) if error.is_conflict() || error.is_not_found() => {
                if self.refresh().await? || self.lease.is_null() {
                    self.hold(spec).await.map(|()| true)
                } else {
                    Ok(false)
                }
            }
            result => result.map(|()| true),
        }
    }

    /// Reads the Lease, and says whether it is ours.
    async fn refresh(&mut self) -> Result<bool, ApiError> {
        self.lease = self.api.find(&self.path()).await?.unwrap_or_default();
        Ok(self.lease["spec"]["holderIdentity"] == self.identity)
    }

    /// Lets another replica take over at once. No write of ours may be under way.
    pub async fn release(&mut self) -> Result<(), ApiError> {
        if self.refresh().await? {
            self.lease["spec"]["holderIdentity"] = "".into();
            self.api.send(Verb::Replace, &self.path(), &self.lease).await?;
        }
        Ok(())
    }

    async fn hold(&mut self, mut spec: Value) -> Result<(), ApiError> {
        spec["holderIdentity"] = self.identity.as_str().into();
        spec["leaseDurationSeconds"] = LEASE_DURATION.as_secs().into();
        spec["renewTime"] = now().into();
        let (verb, path, metadata) = match &self.lease {
            Value::Null => (Verb::Create, leases().collection(&self.namespace), json!({"name": self.name})),
            lease => (Verb::Replace, self.path(), lease["metadata"].clone()),
        };
        let sent_at = Instant::now();
        self.lease = self.api.send(verb, &path, &json!({"metadata": metadata, "spec": spec})).await?;
        self.held_until = sent_at + RENEW_DEADLINE;
        self.fence.open_until(self.held_until);
        Ok(())
    }

    fn path(&self) -> String {
        leases().object(&self.namespace, &self.name)
    }
}

fn leases() -> Endpoint {
    Endpoint::new(Kind::known("coordination.k8s.io", "Lease"), "v1", "leases")
}

fn now() -> String {
    format!("{:.6}", Timestamp::now())
}
