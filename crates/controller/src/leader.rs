//! Leader election on a Lease.
//!
//! The leader may write until [`RENEW_DEADLINE`] after it *sent* its last renewal. Another replica takes over only
//! after it has seen the Lease unchanged for [`LEASE_DURATION`]. Each measures on its own monotonic clock, so clocks
//! need not agree, and a leader that was frozen finds its fence closed when it wakes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use platform_engine::object::{Kind, text};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::api::{Api, ApiError, Endpoint, Fence, Verb};

const LEASE_DURATION: Duration = Duration::from_secs(15);
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const POLL_EVERY: Duration = Duration::from_secs(1);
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
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "platform-operator".into());
        let identity = format!("{host}_{:016x}", fastrand::u64(..));
        Self { api, fence, namespace, name, identity, lease: Value::Null, held_until: Instant::now() }
    }

    /// Waits until the Lease is ours. Meanwhile `reachable` says whether it can be read.
    pub async fn acquire(&mut self, reachable: &AtomicBool) {
        tracing::info!(lease = self.name, identity = self.identity, "waiting for the lease");
        let mut unchanged_since = Instant::now();
        loop {
            let result = self.try_acquire(&mut unchanged_since).await;
            let failure = result.as_ref().err().filter(|error| !error.is_conflict());
            reachable.store(failure.is_none(), Ordering::Relaxed);
            match (failure, &result) {
                (_, Ok(true)) => return tracing::info!(lease = self.name, "acquired the lease"),
                (Some(error), _) => tracing::warn!(lease = self.name, %error, "cannot read or take the lease"),
                (None, _) => {}
            }
            sleep(POLL_EVERY).await;
        }
    }

    async fn try_acquire(&mut self, unchanged_since: &mut Instant) -> Result<bool, ApiError> {
        let lease = limited(self.api.find(&self.path())).await?.unwrap_or_default();
        // If the Lease was deleted under a leader, that leader may still be writing.
        let was_held = !text(&self.lease, "/spec/holderIdentity").is_empty();
        if lease.is_null() && was_held && unchanged_since.elapsed() < LEASE_DURATION + RENEW_EVERY {
            return Ok(false);
        }
        if lease != self.lease {
            (self.lease, *unchanged_since) = (lease, Instant::now());
        }
        let holder = text(&self.lease, "/spec/holderIdentity");
        if !holder.is_empty() && holder != self.identity && unchanged_since.elapsed() < LEASE_DURATION {
            return Ok(false);
        }
        let transitions = self.lease["spec"]["leaseTransitions"].as_i64().map_or(0, |count| count + 1);
        self.hold(json!({"acquireTime": now(), "leaseTransitions": transitions})).await.map(|()| true)
    }

    /// Renews the Lease, and returns only when it is lost, with the fence closed.
    pub async fn keep(&mut self) -> ApiError {
        let mut last_error = ApiError::unanswered("it was not renewed in time");
        let mut pause = RENEW_EVERY;
        loop {
            sleep(pause).await;
            if Instant::now() >= self.held_until {
                break;
            }
            match timeout_at(self.held_until, self.renew()).await {
                Ok(Ok(true)) => pause = RENEW_EVERY,
                Ok(Ok(false)) => {
                    last_error = ApiError::unanswered("it was deleted, or another replica holds it");
                    break;
                }
                Ok(Err(error)) => (last_error, pause) = (error, POLL_EVERY / 2),
                Err(_) => break,
            }
        }
        self.fence.close();
        last_error
    }

    async fn renew(&mut self) -> Result<bool, ApiError> {
        match self.hold(self.lease["spec"].clone()).await {
            // A renewal whose answer was lost, or a label that someone added, changes only the version.
            Err(error) if error.is_conflict() || error.is_not_found() => {
                let is_ours = self.refresh().await?;
                if is_ours { Err(error) } else { Ok(false) }
            }
            result => result.map(|()| true),
        }
    }

    /// Reads the Lease, and says whether it is ours.
    async fn refresh(&mut self) -> Result<bool, ApiError> {
        self.lease = limited(self.api.find(&self.path())).await?.unwrap_or_default();
        Ok(self.lease["spec"]["holderIdentity"] == self.identity)
    }

    /// Lets another replica take over at once. No write of ours may be under way.
    pub async fn release(&mut self) -> Result<(), ApiError> {
        if self.refresh().await? {
            self.lease["spec"]["holderIdentity"] = "".into();
            limited(self.api.send(Verb::Replace, &self.path(), &self.lease)).await?;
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
        self.lease = limited(self.api.send(verb, &path, &json!({"metadata": metadata, "spec": spec}))).await?;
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

async fn limited<T>(request: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
    timeout(REQUEST_DEADLINE, request)
        .await
        .unwrap_or_else(|_| Err(ApiError::unanswered("the API server did not answer")))
}
