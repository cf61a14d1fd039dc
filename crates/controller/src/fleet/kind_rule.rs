//! Writing a KindRule's status.

use std::sync::Arc;

use jiff::Timestamp;
use platform_api::names;
use platform_engine::fleet::kind_rule::new_status;
use serde_json::{Value, json};

use super::{Fleet, Outcome};
use crate::client::{ApiError, KIND_RULES, Verb};
use crate::queue::Key;

impl Fleet {
    pub(super) async fn reconcile_kind_rule(self: Arc<Self>, name: Key) -> Outcome {
        let all = self.cache.kind_rules.in_effect();
        // A rule that is not in effect yet is queued again once it is.
        let stored = self.cache.kind_rules.get(&name);
        let Some(stored) = stored.filter(|it| all.get(&name).is_some_and(|rule| Arc::ptr_eq(rule, &it.rule))) else {
            return Ok(None);
        };
        if let Some(status) = new_status((&stored.rule, &all), stored.generation, &stored.status, Timestamp::now()) {
            let patch = json!({"metadata": {"resourceVersion": stored.resource_version}, "status": status});
            let path = KIND_RULES.object("", &name) + "/status";
            ApiError::ignore_not_found(self.client.send(Verb::MergePatchForMetadata, &path, &patch).await)?;
        }
        Ok(None)
    }

    pub(super) fn kind_rule_named(&self, name: &str) -> Option<Value> {
        let metadata = json!({"name": name, "uid": self.cache.kind_rules.get(name)?.uid});
        Some(json!({"apiVersion": names::API_VERSION, "kind": KIND_RULES.kind.name, "metadata": metadata}))
    }
}
