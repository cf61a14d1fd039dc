//! Patches of metadata and status. Each carries a resource version, so that a stale writer cannot undo a newer one.

use platform_engine::kube::{items, text};
use serde_json::{Value, json};

use super::{ApiError, ApiResult, Client, Verb};

impl Client {
    pub async fn patch_metadata(&self, path: &str, version: &str, mut patch: Value) -> ApiResult<Value> {
        patch["resourceVersion"] = version.into();
        self.send(Verb::MergePatch, path, &json!({"metadata": patch})).await
    }

    /// Gives the object if that took a write.
    pub async fn add_finalizer(&self, path: &str, metadata: &Value, name: &str) -> ApiResult<Option<Value>> {
        let all = items(metadata, "/finalizers");
        if all.contains(&name.into()) {
            return Ok(None);
        }
        let patch = json!({"finalizers": ([all, &[name.into()]].concat())});
        self.patch_metadata(path, text(metadata, "/resourceVersion"), patch).await.map(Some)
    }

    /// Gives the object if that took a write.
    pub async fn remove_finalizer(&self, path: &str, metadata: &Value, name: &str) -> ApiResult<Option<Value>> {
        let all = items(metadata, "/finalizers");
        if !all.contains(&name.into()) {
            return Ok(None);
        }
        let patch = json!({"finalizers": Vec::from_iter(all.iter().filter(|it| *it != name))});
        ApiError::ignore_not_found(self.patch_metadata(path, text(metadata, "/resourceVersion"), patch).await)
    }

    /// Replaces the whole status of the object at `path`.
    pub async fn patch_status(&self, path: &str, version: &str, status: Value) -> ApiResult<Value> {
        let patch = json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
            {"op": "add", "path": "/status", "value": status},
        ]);
        self.send(Verb::JsonPatch, &format!("{path}/status"), &patch).await
    }
}
