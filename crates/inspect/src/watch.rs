//! Watching one Platform or Blueprint.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use futures::StreamExt;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::{WatchStreamExt, watcher};
use platform_api::names;
use platform_engine::kube::Object;

use crate::cluster::Cluster;

/// What a watch has seen.
pub enum Event {
    /// Nothing has happened. A display can update its clocks.
    Idle,
    /// The object's latest state.
    Changed(Object),
    /// The object is gone, or another has taken its name.
    Deleted,
    /// The watch failed for this reason, and will reconnect.
    Interrupted(String),
}

/// An object's events, at least four a second. The watch outlives restarts of the API server.
pub fn watch<'a>(cluster: &'a Cluster, object: &Object) -> impl Iterator<Item = Result<Event>> + use<'a> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(names::GROUP, "v1alpha1", object.text("/kind")));
    let api: Api<DynamicObject> = match object.namespace() {
        "" => Api::all_with(cluster.client.clone(), &resource),
        namespace => Api::namespaced_with(cluster.client.clone(), namespace, &resource),
    };
    let mut states = watcher::watch_object(api, object.name()).default_backoff().boxed();
    let (uid, interval) = (Some(object.uid().to_owned()), Duration::from_millis(250));
    std::iter::repeat_with(move || {
        match cluster.runtime.block_on(async { tokio::time::timeout(interval, states.next()).await }).ok().flatten() {
            None => Ok(Event::Idle),
            Some(Ok(Some(new))) if new.metadata.uid == uid => Ok(Event::Changed(serde_json::to_value(new)?.into())),
            Some(Ok(_)) => Ok(Event::Deleted),
            Some(Err(error)) => {
                let error = anyhow!(error);
                let forbidden = |cause: &kube::Error| matches!(cause, kube::Error::Api(status) if status.code == 403);
                if error.chain().filter_map(|cause| cause.downcast_ref()).any(forbidden) {
                    bail!("cannot watch it: {}", error.root_cause());
                }
                Ok(Event::Interrupted(error.root_cause().to_string()))
            }
        }
    })
}
