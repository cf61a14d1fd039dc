//! One reconcile of one ComponentType: check it, and keep it and its module for as long as anything uses it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use platform_api::{ComponentType, IN_USE_FINALIZER, PlatformSpec, TypeId};
use platform_engine::compile::Types;
use platform_engine::compile::catalog::{used_by_platform, used_by_type};
use platform_engine::fleet::blueprint::review_type;
use platform_engine::fleet::component_type::{Standing, new_status};
use platform_engine::kube::{Path, digest, text};
use platform_engine::model::{Problem, Reason};
use platform_engine::wasm::parts;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Fleet, Outcome};
use crate::client::{ApiError, ApiResult, COMPONENT_TYPES, MODULES, Verb};
use crate::queue::Key;
use crate::watch::component_types::LEAVING_MODULES;
use crate::watch::key_of;

impl Fleet {
    pub(super) fn component_type_named(&self, name: &str) -> Option<Value> {
        Some(json!(*self.cache.component_types.get(name)?))
    }

    pub(super) async fn reconcile_component_type(self: Arc<Self>, name: Key) -> Outcome {
        let Some(Ok(catalog)) = self.cache.component_types.catalog() else { return Ok(None) };
        if *name == *LEAVING_MODULES {
            return self.release_modules().await.map(|()| None);
        }
        let Some(object) = self.cache.component_types.get(&name) else {
            self.type_statuses.lock().remove(&name);
            return Ok(None);
        };
        if let Some(deleted) = &object.metadata.deletion_timestamp {
            // No watch shows the Platforms of other shards. The longer the wait has been, the less often they are read.
            let age = Timestamp::now().duration_since(deleted.0).unsigned_abs();
            let again = Instant::now() + (age / 2).clamp(Duration::from_secs(1), Duration::from_secs(120));
            return Ok((!self.finalize_type(&name, &object, &catalog.types).await?).then_some(again));
        }
        let path = COMPONENT_TYPES.object("", &name);
        if self.client.add_finalizer(&path, &json!(object.metadata), IN_USE_FINALIZER).await?.is_some() {
            return Ok(None);
        }
        let all = self.cache.component_types.all();
        let older = all.iter().find(|it| it.spec.id() == object.spec.id()).filter(|it| it.spec != object.spec);
        match older.and_then(|it| it.metadata.name.as_deref()) {
            Some(older) => self.report_type(&name, &object, Standing::Shadowed(older)).await?,
            None => {
                self.report_type(&name, &object, Standing::Checked(&self.check_type(&object, &catalog.types).await?))
                    .await?
            }
        }
        Ok(None)
    }

    async fn check_type(&self, object: &ComponentType, types: &Types) -> ApiResult<Vec<Problem>> {
        // A type never changes, and what it needs is held. Checking again would compile every module at each start.
        if object.status.iter().flat_map(|it| &it.conditions).any(|it| it.reason == Reason::Valid) {
            return Ok(Vec::new());
        }
        let _turn = self.checks.acquire().await;
        let mut problems = review_type(&object.spec, types).problems;
        if let Some(wasm) = &object.spec.wasm
            && let Err(why) = self.cache.load_module(&wasm.sha256).await?
        {
            problems.push(Problem::module_missing(Path::of("spec.wasm"), &why));
        }
        Ok(problems)
    }

    async fn report_type(&self, name: &Key, object: &ComponentType, standing: Standing<'_>) -> ApiResult<()> {
        let (stored, generation) = (object.status.clone().unwrap_or_default(), object.metadata.generation.unwrap_or(0));
        let Some(status) = new_status(&standing, generation, &stored, Timestamp::now()) else { return Ok(()) };
        // Every shard writes this status. Two releases that word one reason differently must not write in turns.
        let (new, old) = (&status.conditions[0], stored.conditions.first());
        let message = digest::of_bytes(&new.message);
        if old.is_some_and(|it| it.reason == new.reason) && self.type_statuses.lock().get(name) == Some(&message) {
            return Ok(());
        }
        let (path, version) = (COMPONENT_TYPES.object("", name), object.metadata.resource_version.as_deref());
        ApiError::ignore_not_found(self.client.patch_status(&path, version.unwrap_or_default(), json!(status)).await)?;
        self.type_statuses.lock().insert(name.clone(), message);
        Ok(())
    }

    /// Lets a deleted type go with its module, unless it is in use. Says whether it has.
    async fn finalize_type(&self, name: &Key, object: &ComponentType, types: &Types) -> ApiResult<bool> {
        let (all, id) = (self.cache.component_types.all(), object.spec.id());
        let staying = Vec::from_iter(all.iter().filter(|it| it.metadata.deletion_timestamp.is_none()));
        let Some(mut users) = self.cache.blueprints.type_users() else { return Ok(false) };
        let named = |it: &ComponentType| format!("ComponentType {}", it.metadata.name.as_deref().unwrap_or_default());
        users.extend(staying.iter().map(|it| (named(it), used_by_type(&it.spec))));
        // A copy under another name takes its place, and one that an older type hides has no users.
        let is_needed =
            types.get(&id).is_some_and(|it| **it == object.spec) && staying.iter().all(|it| it.spec != object.spec);
        let leads_here = |used: BTreeSet<TypeId>| types.reached_from(used).contains(&id);
        let mut user = users.into_iter().find_map(|(user, used)| (is_needed && leads_here(used)).then_some(user));
        if is_needed && user.is_none() {
            let uses_it = |platform: &Value| {
                let spec = PlatformSpec::deserialize(&platform["spec"]).unwrap_or_default();
                // A patch may name only a type or only a version.
                let used = used_by_platform(&spec).into_iter().flat_map(|used| {
                    let fits = move |it: &TypeId| {
                        ["", &it.type_].contains(&&*used.type_) && ["", &it.version].contains(&&*used.version)
                    };
                    types.iter().map(|it| it.id()).filter(fits)
                });
                leads_here(used.collect())
            };
            user = self.find_live_platform(|it| uses_it(it).then(|| format!("Platform {}", key_of(it)))).await?;
        }
        if let Some(user) = user {
            return self.report_type(name, object, Standing::InUse(&user)).await.map(|()| false);
        }
        let module = |it: &ComponentType| it.spec.wasm.as_ref().map(|wasm| parts::label(&wasm.sha256).to_owned());
        let is_shared = all.iter().any(|it| it.metadata.uid != object.metadata.uid && module(it) == module(object));
        for (_, part) in
            self.cache.modules.parts().iter().filter(|(label, _)| !is_shared && module(object).as_ref() == Some(label))
        {
            let path = MODULES.object("", text(part, "/name"));
            ApiError::ignore_not_found(self.client.send(Verb::Delete, &path, &json!({})).await)?;
        }
        self.client
            .remove_finalizer(&COMPONENT_TYPES.object("", name), &json!(object.metadata), IN_USE_FINALIZER)
            .await?;
        Ok(true)
    }

    /// Lets the deleted parts go that no type has, or whose module is broken and must be uploaded again.
    async fn release_modules(&self) -> ApiResult<()> {
        let all = self.cache.component_types.all();
        for (label, part) in self.cache.modules.parts().into_iter().filter(|(_, it)| !it["deletionTimestamp"].is_null())
        {
            let wanted = all.iter().filter_map(|it| it.spec.wasm.as_ref()).find(|it| parts::label(&it.sha256) == label);
            if let Some(wasm) = wanted
                && self.cache.load_module(&wasm.sha256).await?.is_ok()
            {
                continue;
            }
            self.client.remove_finalizer(&MODULES.object("", text(&part, "/name")), &part, IN_USE_FINALIZER).await?;
        }
        Ok(())
    }
}
