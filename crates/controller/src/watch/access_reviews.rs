//! Cached access reviews. The shared caches are filled with the controller's rights, so without a review a Platform
//! could read through them what its own ServiceAccount may not.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::json;

use crate::client::{Account, ApiError, ApiResult, Client, Verb};

/// A revoked right stops cached reads within this time. Writes are checked by the API server each time.
const ALLOWED_TTL: Duration = Duration::from_secs(30);
const DENIED_TTL: Duration = Duration::from_secs(2);
const REVIEWS: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";

/// The right to `get` one object or, with no name, any of a resource.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Right {
    pub account: Account,
    pub group: String,
    pub resource: String,
    pub namespace: String,
    pub name: String,
}

impl Right {
    /// The error that the API server would give for the request itself.
    fn forbidden(&self) -> ApiError {
        let Self { account: Account { user_name: user }, group, resource, namespace, .. } = self;
        let place = match &**namespace {
            "" => "at the cluster scope".into(),
            _ => format!("in the namespace \"{namespace}\""),
        };
        let message = format!("User \"{user}\" cannot get resource \"{resource}\" in API group \"{group}\" {place}");
        ApiError { code: Some(http::StatusCode::FORBIDDEN), message }
    }
}

#[derive(Default)]
pub struct AccessReviews(Mutex<HashMap<Right, Review>>);

struct Review {
    allowed: bool,
    expires_at: Instant,
}

impl AccessReviews {
    /// `None` if the right has to be reviewed first.
    pub fn check(&self, right: &Right) -> Option<ApiResult<()>> {
        let allowed = self.0.lock().get(right).filter(|review| review.expires_at > Instant::now())?.allowed;
        Some(if allowed { Ok(()) } else { Err(right.forbidden()) })
    }

    pub async fn review(&self, client: &Client, right: &Right) -> ApiResult<()> {
        let Right { account, group, resource, namespace, name } = right;
        let attributes =
            json!({"verb": "get", "group": group, "resource": resource, "namespace": namespace, "name": name});
        let review = json!({"spec": {"resourceAttributes": attributes}});
        let response = client.impersonating(Some(account)).send(Verb::Create, REVIEWS, &review).await?;
        let allowed = response["status"]["allowed"] == true;
        let expires_at = Instant::now() + if allowed { ALLOWED_TTL } else { DENIED_TTL };
        self.0.lock().insert(right.clone(), Review { allowed, expires_at });
        Ok(())
    }

    pub fn sweep(&self) {
        let mut reviews = self.0.lock();
        reviews.retain(|_, review| review.expires_at > Instant::now());
        reviews.shrink_to_fit();
    }
}
