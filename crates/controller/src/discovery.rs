//! Which kinds the cluster serves. A group is looked up when first needed, and again when one of its CRDs changes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use parking_lot::Mutex;
use platform_engine::object::{Kind, items, text};
use platform_engine::view::{ApiInfo, Served};
use serde_json::Value;

use crate::Context;
use crate::api::{Api, ApiError, Endpoint, escape};
use crate::queue::Lane;
use crate::topics::Topic;
use crate::watch::{self, Event, Query};

/// For how long "no such kind" is believed. It is the only signal where we may not watch CRDs.
const MISSING_FOR: Duration = Duration::from_secs(3);
/// Discovery trails a CRD's change by a moment.
const LAG: Duration = Duration::from_secs(1);

pub fn definitions() -> Endpoint {
    Endpoint::new(Kind::known("apiextensions.k8s.io", "CustomResourceDefinition"), "v1", "customresourcedefinitions")
}

#[derive(Default)]
pub struct Discovery {
    /// Forgetting a group drops its entry, so a lookup that was under way fills one that nobody reads.
    groups: Mutex<HashMap<String, Arc<Group>>>,
}

#[derive(Default)]
struct Group {
    /// Held during a lookup, so that many Platforms share one.
    looking: tokio::sync::Mutex<()>,
    kinds: Mutex<Option<(Instant, Kinds)>>,
    schemas: Mutex<HashMap<(String, String), Arc<Value>>>,
}

type Kinds = HashMap<String, Arc<ApiInfo>>;

impl Discovery {
    fn group(&self, name: &str) -> Arc<Group> {
        let mut groups = self.groups.lock();
        groups.get(name).cloned().unwrap_or_else(|| groups.entry(name.into()).or_default().clone())
    }

    pub fn served(&self, kind: &Kind) -> Served {
        match &*self.group(&kind.group).kinds.lock() {
            Some((at, kinds)) => match kinds.get(&*kind.name) {
                Some(info) => Served::As(info.clone()),
                None if at.elapsed() < MISSING_FOR => Served::Missing,
                None => Served::Unknown,
            },
            None => Served::Unknown,
        }
    }

    pub async fn look_up(&self, api: &Api, kind: &Kind) -> Result<(), ApiError> {
        let group = self.group(&kind.group);
        let _looking = group.looking.lock().await;
        if matches!(self.served(kind), Served::Unknown) {
            let kinds = kinds_of(api, &kind.group).await?;
            *group.kinds.lock() = Some((Instant::now(), kinds));
        }
        Ok(())
    }

    pub fn schema(&self, kind: &Kind, version: &str) -> Option<Arc<Value>> {
        self.group(&kind.group).schemas.lock().get(&(kind.name.to_string(), version.into())).cloned()
    }

    pub async fn read_schema(&self, api: &Api, endpoint: &Endpoint) -> Result<(), ApiError> {
        let Endpoint { kind, version, plural } = endpoint;
        let group = self.group(&kind.group);
        let _looking = group.looking.lock().await;
        if self.schema(kind, version).is_some() {
            return Ok(());
        }
        let definition = match api.get(&definitions().object("", &format!("{plural}.{}", kind.group))).await {
            // A built-in kind has none, and the engine can do without.
            Err(error) if error.is_not_found() || error.is_forbidden() => Value::Null,
            result => result?,
        };
        let entry = items(&definition, "/spec/versions").iter().find(|entry| entry["name"] == **version);
        let mut schema = entry.map(|entry| entry["schema"]["openAPIV3Schema"].clone()).unwrap_or_default();
        drop_descriptions(&mut schema);
        group.schemas.lock().insert((kind.name.to_string(), version.clone()), Arc::new(schema));
        Ok(())
    }

    pub fn forget(&self, group: &str) {
        self.groups.lock().remove(group);
    }

    /// Forgets the groups that no Platform uses, such as misspelt ones.
    pub fn sweep(&self, is_used: impl Fn(&str) -> bool) {
        self.groups.lock().retain(|name, _| is_used(name));
    }
}

async fn kinds_of(api: &Api, group: &str) -> Result<Kinds, ApiError> {
    let (root, versions) = if group.is_empty() {
        ("/api".to_owned(), vec!["v1".to_owned()])
    } else {
        let root = format!("/apis/{}", escape(group));
        let found = api.find(&root).await?.unwrap_or_default();
        let mut versions: Vec<_> =
            items(&found, "/versions").iter().map(|it| text(it, "/version").to_owned()).collect();
        versions.sort_by_key(|version| version != text(&found, "/preferredVersion/version"));
        (root, versions)
    };
    let mut kinds: HashMap<String, ApiInfo> = HashMap::new();
    for version in versions {
        let found = api.find(&format!("{root}/{version}")).await?.unwrap_or_default();
        let resources = items(&found, "/resources");
        for resource in resources.iter().filter(|resource| !text(resource, "/name").contains('/')) {
            let plural = text(resource, "/name");
            let info = kinds.entry(text(resource, "/kind").into()).or_insert_with(|| ApiInfo {
                versions: Vec::new(),
                plural: plural.into(),
                namespaced: resource["namespaced"] == true,
                has_status: resources.iter().any(|other| text(other, "/name") == format!("{plural}/status")),
            });
            info.versions.push(version.clone());
        }
    }
    Ok(kinds.into_iter().map(|(kind, info)| (kind, Arc::new(info))).collect())
}

/// They are most of a schema's megabytes.
fn drop_descriptions(schema: &mut Value) {
    if let Value::Object(fields) = schema {
        fields.retain(|key, value| key != "description" || !value.is_string());
        fields.values_mut().for_each(drop_descriptions);
    }
}

/// Wakes the Platforms that use a group whenever one of its CRDs comes, changes or goes.
pub async fn follow_definitions(cx: Arc<Context>) {
    let query = Query { endpoint: definitions(), namespace: String::new(), labels: String::new(), metadata_only: true };
    let mut events = watch::watch(&cx.api, &query);
    let (mut failures, mut listed) = (0, false);
    while let Some(event) = events.next().await {
        let definition = match event {
            Ok(Event::Apply(definition) | Event::Delete(definition)) => definition,
            Ok(Event::InitApply(definition)) if listed => definition,
            Ok(Event::InitDone) => {
                (failures, listed) = (0, true);
                continue;
            }
            Ok(_) => continue,
            Err(error) if error.is_forbidden() && !listed && failures > 4 => {
                tracing::warn!(%error, "cannot watch CRDs, so a new one is noticed only at the next retry");
                return;
            }
            Err(_) => {
                watch::pause(failures).await;
                failures += 1;
                continue;
            }
        };
        failures = 0;
        let (cx, id) = (cx.clone(), definition.id());
        let was_edited = definition.json()["metadata"]["generation"] != 1;
        tokio::spawn(async move {
            let (plural, group) = id.trim_start_matches('/').split_once('.').unwrap_or_default();
            for lag in [Duration::ZERO, LAG] {
                tokio::time::sleep(lag).await;
                cx.discovery.forget(group);
                cx.cache.drop_failed(group);
                cx.topics.announce(Topic::api_group(group), Lane::Background);
            }
            if was_edited {
                cx.cache.relist(group, plural);
            }
        });
    }
}
