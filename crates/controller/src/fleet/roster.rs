//! A summary of every Platform that names a Blueprint, whichever shard serves it.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use platform_api::{BlueprintRef, DRIVEN_BY_ANNOTATION, Platform};
use platform_engine::object::text;
use platform_engine::rollout::Member;
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::sync::Notify;

use super::copies::Copies;
use crate::api::{ApiError, escape};
use crate::mirror::{self, Change};
use crate::watch::Raw;
use crate::{Context, platforms};

#[derive(Default)]
pub struct Roster {
    /// By Blueprint, then by `namespace/name`.
    members: Mutex<HashMap<String, HashMap<String, Arc<Member>>>>,
    /// The Platforms that instances of own kinds drive.
    pub driven: Copies,
    /// Since when the watch has been unbroken; `None` until its first list.
    watching_since: Mutex<Option<Timestamp>>,
    wanted: Notify,
}

impl Roster {
    /// `None` while the Platforms are being read.
    pub fn watching_since(&self) -> Option<Timestamp> {
        let since = *self.watching_since.lock();
        if since.is_none() {
            self.wanted.notify_one();
        }
        since
    }

    pub fn of(&self, blueprint: &str) -> Vec<Arc<Member>> {
        self.members.lock().get(blueprint).into_iter().flat_map(HashMap::values).cloned().collect()
    }
}

pub fn take_in(cx: &Context, change: &Change) {
    match change {
        Change::Put(object, listed) => put(cx, object, *listed),
        Change::Gone(id) => {
            cx.fleet.roster.driven.remove(id);
            record(cx, id, None);
        }
        Change::Listed => {
            cx.fleet.roster.watching_since.lock().get_or_insert_with(Timestamp::now);
            super::wake_all(cx);
        }
        Change::Failed(_) => cx.fleet.roster.watching_since.lock().iter_mut().for_each(|it| *it = Timestamp::now()),
    }
}

/// Enough of a Platform to tell whether the rest matters here.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Glance {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    annotations: HashMap<String, IgnoredAny>,
}

#[derive(Default, Deserialize)]
struct Spec {
    blueprint: Option<BlueprintRef>,
}

fn put(cx: &Context, object: &Raw, listed: bool) {
    let (id, Glance { metadata, spec }) = (object.id(), object.parse().unwrap_or_default());
    match metadata.annotations.get(DRIVEN_BY_ANNOTATION) {
        Some(_) => drop(cx.fleet.roster.driven.put(object.json(), listed)),
        None => cx.fleet.roster.driven.remove(&id),
    }
    let member = spec.blueprint.as_ref().map(|blueprint| {
        // One that cannot be read still holds its Blueprint.
        let unread = || Member { id: id.clone(), ..Member::default() };
        (&*blueprint.name, object.parse::<Platform>().map_or_else(unread, |platform| Member::of(&platform)))
    });
    record(cx, &id, member);
}

fn record(cx: &Context, id: &str, member: Option<(&str, Member)>) {
    let mut changed = Vec::new();
    let mut all = cx.fleet.roster.members.lock();
    all.retain(|blueprint, members| {
        if member.as_ref().is_none_or(|(own, _)| own != blueprint) && members.remove(id).is_some() {
            changed.push(blueprint.clone());
        }
        !members.is_empty()
    });
    if let Some((blueprint, member)) = member.map(|(blueprint, member)| (blueprint, Arc::new(member)))
        && all.entry(blueprint.into()).or_default().insert(id.into(), member.clone()) != Some(member)
    {
        changed.push(blueprint.into());
    }
    drop(all);
    changed.iter().for_each(|blueprint| super::wake(cx, blueprint));
    cx.fleet.kinds.wake_instances_named(id);
}

/// A shard's own watch shows only its part of the fleet. The one that runs a rollout needs a second.
pub async fn follow_all_shards(cx: Arc<Context>) {
    cx.fleet.roster.wanted.notified().await;
    mirror::follow(&cx.api, mirror::everywhere(platforms::endpoint(), ""), |change| take_in(&cx, &change)).await;
}

/// Asks the API server, since a watch may lag and a Blueprint that is let go cannot be taken back.
pub async fn is_in_use(cx: &Context, blueprint: &str) -> Result<bool, ApiError> {
    let mut token = String::new();
    loop {
        let path = format!("{}?limit=200&continue={}", platforms::endpoint().collection(""), escape(&token));
        let page = cx.api.get(&path).await?;
        if page["items"].as_array().into_iter().flatten().any(|it| it["spec"]["blueprint"]["name"] == blueprint) {
            return Ok(true);
        }
        token = text(&page, "/metadata/continue").into();
        if token.is_empty() {
            return Ok(false);
        }
    }
}
