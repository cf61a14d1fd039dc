//! A cache of API discovery and of CRD schemas. A group is looked up when a Platform first needs it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::core::GroupVersion;
use kube::discovery::{Scope, pinned_group};
use parking_lot::Mutex;
use platform_engine::kube::{ApiInfo, Kind, Served, items};
use serde_json::Value;

use crate::client::{ApiError, ApiResult, CRDS, Client, Endpoint};

/// For how long "no such kind" is cached. A controller that may not watch CRDs notices a new one only by asking again.
const MISSING_TTL: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Discovery {
    /// Invalidating a group drops its entry, so a lookup under way cannot bring back an outdated answer.
    groups: Mutex<HashMap<String, Arc<Group>>>,
}

#[derive(Default)]
struct Group {
    /// Held during a lookup, so that many Platforms share one request.
    looking_up: tokio::sync::Mutex<()>,
    /// With the time of the lookup.
    kinds: Mutex<Option<(Instant, Kinds)>>,
    schemas: Mutex<HashMap<Endpoint, Arc<Value>>>,
}

type Kinds = HashMap<String, Arc<ApiInfo>>;

impl Discovery {
    fn group(&self, name: &str) -> Arc<Group> {
        let mut groups = self.groups.lock();
        groups.get(name).cloned().unwrap_or_else(|| groups.entry(name.into()).or_default().clone())
    }

    pub fn served(&self, kind: &Kind) -> Served {
        match &*self.group(&kind.group).kinds.lock() {
            Some((_, kinds)) if let Some(info) = kinds.get(&*kind.name) => Served::As(info.clone()),
            Some((at, _)) if at.elapsed() < MISSING_TTL => Served::Missing,
            _ => Served::Unknown,
        }
    }

    pub async fn discover(&self, client: &Client, kind: &Kind) -> ApiResult<()> {
        let group = self.group(&kind.group);
        let _looking_up = group.looking_up.lock().await;
        if matches!(self.served(kind), Served::Unknown) {
            let kinds = kinds_of(&client.as_kube(), &kind.group).await?;
            *group.kinds.lock() = Some((Instant::now(), kinds));
        }
        Ok(())
    }

    pub fn schema(&self, endpoint: &Endpoint) -> Option<Arc<Value>> {
        self.group(&endpoint.kind.group).schemas.lock().get(endpoint).cloned()
    }

    pub async fn read_schema(&self, client: &Client, endpoint: &Endpoint) -> ApiResult<()> {
        let Endpoint { kind, version, plural } = endpoint;
        let group = self.group(&kind.group);
        let _looking_up = group.looking_up.lock().await;
        if self.schema(endpoint).is_some() {
            return Ok(());
        }
        let crd = match client.get(&CRDS.object("", &format!("{plural}.{}", kind.group))).await {
            // A built-in kind has no CRD, and we may have no right to CRDs. The engine can do without a schema.
            Err(error) if error.is_not_found() || error.is_forbidden() => Value::Null,
            result => result?,
        };
        let entry = items(&crd, "/spec/versions").iter().find(|entry| entry["name"] == **version);
        let mut schema = entry.map(|entry| entry["schema"]["openAPIV3Schema"].clone()).unwrap_or_default();
        drop_descriptions(&mut schema);
        group.schemas.lock().insert(endpoint.clone(), Arc::new(schema));
        Ok(())
    }

    /// The groups that Platforms have asked about. Those of one that is invalidated are queued, and ask again.
    pub fn groups(&self) -> Vec<String> {
        self.groups.lock().keys().cloned().collect()
    }

    pub fn invalidate(&self, group: &str) {
        self.groups.lock().remove(group);
    }

    /// Drops the groups that no Platform uses, such as misspelt ones.
    pub fn sweep(&self, is_used: impl Fn(&str) -> bool) {
        self.groups.lock().retain(|name, _| is_used(name));
    }
}

/// Asks for one version at a time. `kube::discovery::group` fails as a whole if a listed version answers 404, as that
/// of a CRD does until it is established.
async fn kinds_of(client: &kube::Client, group: &str) -> ApiResult<Kinds> {
    let mut versions = Vec::from_iter(group.is_empty().then(|| "v1".to_owned()));
    if !group.is_empty()
        && let Some(mut listed) = client.list_api_groups().await?.groups.into_iter().find(|it| it.name == group)
    {
        listed.versions.sort_by_key(|it| Some(it) != listed.preferred_version.as_ref());
        versions.extend(listed.versions.into_iter().map(|it| it.version));
    }
    let mut kinds: HashMap<String, ApiInfo> = HashMap::new();
    for version in versions {
        let found = pinned_group(client, &GroupVersion::gv(group, &version)).await.map_err(ApiError::from);
        for (resource, capabilities) in
            ApiError::ignore_not_found(found)?.iter().flat_map(|it| it.recommended_resources())
        {
            let info = kinds.entry(resource.kind).or_insert_with(|| ApiInfo {
                versions: Vec::new(),
                plural: resource.plural,
                namespaced: capabilities.scope == Scope::Namespaced,
                has_status: capabilities.subresources.iter().any(|(it, _)| it.plural == "status"),
            });
            info.versions.push(version.clone());
        }
    }
    Ok(kinds.into_iter().map(|(kind, info)| (kind, Arc::new(info))).collect())
}

/// Descriptions are most of a schema's size, which can be megabytes.
fn drop_descriptions(schema: &mut Value) {
    if let Value::Object(fields) = schema {
        fields.retain(|key, value| key != "description" || !value.is_string());
        fields.values_mut().for_each(drop_descriptions);
    }
}
