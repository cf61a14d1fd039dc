//! Whether a ServiceAccount may read what our shared caches would otherwise hand it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::json;

use crate::api::{Account, Api, ApiError, Verb};

/// A revoked right stops cached reads within this time. Writes are checked by the API server each time.
const GRANT_LASTS: Duration = Duration::from_secs(30);
const REFUSAL_LASTS: Duration = Duration::from_secs(2);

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
    /// In the API server's own words.
    pub fn refusal(&self) -> ApiError {
        let Self { account, group, resource, namespace, .. } = self;
        let place = if namespace.is_empty() {
            "at the cluster scope".into()
        } else {
            format!("in the namespace \"{namespace}\"")
        };
        let message = format!("User \"{account}\" cannot get resource \"{resource}\" in API group \"{group}\" {place}");
        ApiError { code: Some(http::StatusCode::FORBIDDEN), message }
    }
}

#[derive(Default)]
pub struct Rights(Mutex<HashMap<Right, (bool, Instant)>>);

impl Rights {
    pub fn allows(&self, right: &Right) -> Option<bool> {
        self.0.lock().get(right).filter(|(_, until)| *until > Instant::now()).map(|(allowed, _)| *allowed)
    }

    pub async fn review(&self, api: &Api, right: &Right) -> Result<(), ApiError> {
        let Right { account, group, resource, namespace, name } = right;
        let attributes =
            json!({"verb": "get", "group": group, "resource": resource, "namespace": namespace, "name": name});
        let (path, review) = (
            "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
            json!({"spec": {"resourceAttributes": attributes}}),
        );
        let allowed =
            api.acting_as(Some(account)).send(Verb::Create, path, &review).await?["status"]["allowed"] == true;
        let until = Instant::now() + if allowed { GRANT_LASTS } else { REFUSAL_LASTS };
        self.0.lock().insert(right.clone(), (allowed, until));
        Ok(())
    }

    pub fn sweep(&self) {
        let mut rights = self.0.lock();
        rights.retain(|_, (_, until)| *until > Instant::now());
        rights.shrink_to_fit();
    }
}
