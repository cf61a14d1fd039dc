//! Serving Blueprints as kinds of their own: their CRDs, and a watch of each kind's instances.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use platform_api::{BLUEPRINT_LABEL, Blueprint, OwnKind};
use platform_engine::blueprint::own_kind;
use platform_engine::blueprint::revisions::Revisions;
use platform_engine::object::{Kind, items, text};
use platform_engine::problem::{Path, Problem};
use platform_engine::rollout::Served;
use serde_json::{Value, json};
use tokio::task::AbortHandle;
use tokio::time::Instant;

use super::copies::Copies;
use super::reconcile::REFUSAL_PAUSE;
use crate::Context;
use crate::api::{ApiError, Endpoint, Verb};
use crate::mirror::{self, Change};
use crate::queue::{Key, Lane, Queue};

fn definitions() -> Endpoint {
    Endpoint::new(Kind::known("apiextensions.k8s.io", "CustomResourceDefinition"), "v1", "customresourcedefinitions")
}

#[derive(Default)]
pub struct Kinds {
    /// Instances, as `blueprint/namespace/name`.
    pub queue: Arc<Queue>,
    /// The CRDs that Blueprints have made, without their schemas.
    definitions: Copies,
    definitions_listed: AtomicBool,
    /// By Blueprint.
    watches: Mutex<HashMap<String, (Arc<Watched>, AbortHandle)>>,
}

/// One kind's instances.
pub struct Watched {
    pub api: OwnKind,
    pub endpoint: Endpoint,
    pub instances: Copies,
    /// `None` until the first list has come, or been refused.
    listed: Mutex<Option<Result<(), ApiError>>>,
}

impl Kinds {
    pub fn get(&self, blueprint: &str) -> Option<Arc<Watched>> {
        self.watches.lock().get(blueprint).map(|(watched, _)| watched.clone())
    }

    pub fn stop(&self, blueprint: &str) {
        self.watches.lock().remove(blueprint).inspect(|(_, task)| task.abort());
    }

    pub fn has_instances(&self, blueprint: &str) -> bool {
        self.get(blueprint).is_some_and(|watched| !watched.instances.ids().is_empty())
    }

    /// Wakes the instances that drive, or would drive, the Platform of a `namespace/name`.
    pub fn wake_instances_named(&self, id: &str) {
        for (blueprint, _) in self.watches.lock().iter().filter(|(_, (watched, _))| watched.instances.contains(id)) {
            self.queue.wake(&key(blueprint, id), Lane::Step);
        }
    }

    fn definition(&self, api: &OwnKind) -> Option<Value> {
        self.definitions.get(&format!("/{}", own_kind::crd_name(api)))
    }

    fn put_definition(&self, mut crd: Value, listed: bool) {
        platform_engine::edit::take(&mut crd, &["spec", "versions"]);
        self.definitions.put(crd, listed);
    }
}

fn key(blueprint: &str, id: &str) -> Key {
    format!("{blueprint}/{id}").into()
}

pub async fn follow_definitions(cx: Arc<Context>) {
    let kinds = &cx.fleet.kinds;
    let report = |change| {
        match change {
            Change::Put(crd, listed) => kinds.put_definition(crd.json(), listed),
            Change::Gone(id) => kinds.definitions.remove(&id),
            // Without the right to list CRDs, the write that follows will be refused too, and status will say so.
            Change::Failed(error) if !error.is_forbidden() => return,
            Change::Listed | Change::Failed(_) => kinds.definitions_listed.store(true, Ordering::Relaxed),
        }
        super::wake_all(&cx);
    };
    mirror::follow(&cx.api, mirror::everywhere(definitions(), BLUEPRINT_LABEL), report).await;
}

/// The watch of a kind, started if need be.
fn watch(cx: &Arc<Context>, blueprint: &str, api: &OwnKind) -> Arc<Watched> {
    let kinds = &cx.fleet.kinds;
    if let Some(watched) = kinds.get(blueprint).filter(|watched| is_same(&watched.api, api)) {
        return watched;
    }
    kinds.stop(blueprint);
    let kind = Kind::new(&format!("{}/{}", api.group, own_kind::VERSION), &api.kind);
    let endpoint = Endpoint::new(kind, own_kind::VERSION, &own_kind::plural(api));
    let watched = Arc::new(Watched { api: api.clone(), endpoint, instances: Copies::default(), listed: None.into() });
    // Locked first, so that no instance gets a turn before its kind can be found.
    let mut watches = kinds.watches.lock();
    let task = tokio::spawn(follow_instances(cx.clone(), blueprint.into(), watched.clone()));
    watches.insert(blueprint.into(), (watched.clone(), task.abort_handle()));
    watched
}

async fn follow_instances(cx: Arc<Context>, blueprint: String, watched: Arc<Watched>) {
    let report = |change| {
        match change {
            Change::Put(object, listed) => {
                let key = key(&blueprint, &object.id());
                if !watched.instances.put(object.json(), listed) {
                    return;
                }
                cx.fleet.kinds.queue.wake(&key, if listed { Lane::Background } else { Lane::Edit(0) });
            }
            Change::Gone(id) => watched.instances.remove(&id),
            Change::Listed => *watched.listed.lock() = Some(Ok(())),
            Change::Failed(error) if error.is_forbidden() => drop(watched.listed.lock().get_or_insert(Err(error))),
            Change::Failed(_) => return,
        }
        super::wake(&cx, &blueprint);
    };
    mirror::follow(&cx.api, mirror::everywhere(watched.endpoint.clone(), ""), report).await;
}

fn is_same(one: &OwnKind, other: &OwnKind) -> bool {
    one.kind == other.kind && own_kind::crd_name(one) == own_kind::crd_name(other)
}

/// How a Blueprint's kind stands, and what in its spec would harm the stored instances.
#[derive(Default)]
pub struct Serving {
    pub served: Option<Served>,
    pub problems: Vec<Problem>,
}

impl From<Served> for Serving {
    fn from(served: Served) -> Self {
        Self { served: Some(served), problems: Vec::new() }
    }
}

/// A write of a CRD that was turned down.
pub struct Refusal {
    digest: String,
    served: Served,
    pub until: Instant,
}

/// Brings a Blueprint's kind in line with its spec, if that is `valid`. `None` while something is being read.
pub async fn serve(
    cx: &Arc<Context>,
    blueprint: &Blueprint,
    valid: bool,
    known: &Revisions,
    refusal: &mut Option<Refusal>,
) -> Result<Option<Serving>, ApiError> {
    let (kinds, name) = (&cx.fleet.kinds, blueprint.metadata.name.as_deref().unwrap_or_default());
    let (wanted, status) = (blueprint.spec.api.as_ref(), blueprint.status.as_ref());
    let allowed = |api: &&OwnKind| cx.options.own_kind_groups.contains(&api.group);
    let former = status.and_then(|status| status.api.as_ref()).filter(allowed);
    let earlier_refusal = refusal.take().filter(|refusal| refusal.until > Instant::now());
    if wanted.filter(allowed).or(former).is_some() && !kinds.definitions_listed.load(Ordering::Relaxed) {
        return Ok(None);
    }
    let is_ours = |crd: &Value| crd["metadata"]["labels"][BLUEPRINT_LABEL] == name;
    let is_served = |api: &&OwnKind| kinds.definition(api).is_some_and(|crd| is_ours(&crd) && is(&crd, "Established"));

    // A kind that has instances goes on being served, whatever an edit says.
    let is_left = |former: &&OwnKind| !valid || wanted.is_none_or(|wanted| !is_same(wanted, former));
    if let Some(former) = former.filter(is_left).filter(is_served) {
        let watched = watch(cx, name, former);
        if watched.listed.lock().is_none() {
            return Ok(None);
        }
        let in_use = watched.instances.ids().first().filter(|_| valid).map(|first| {
            let message =
                format!("{} still has instances, such as {first}; undo this edit, or delete them", former.kind);
            Problem::new("KindInUse", Path::of("spec.api"), message)
        });
        if !valid || in_use.is_some() {
            return Ok(Some(Serving { problems: in_use.into_iter().collect(), ..Served::Yes(former.clone()).into() }));
        }
    }
    let Some(api) = wanted.filter(allowed).filter(|_| valid) else {
        kinds.stop(name);
        return Ok(Some(Serving { served: wanted.map(|api| unserved(api, valid)), ..Serving::default() }));
    };

    let live = kinds.definition(api);
    if let Some(other) = live.as_ref().filter(|crd| !is_ours(crd)) {
        return Ok(Some(taken(api, other).into()));
    }
    let desired = own_kind::crd(name, api, &blueprint.spec.release);
    let is_current = live.as_ref().is_some_and(|live| own_kind::applied(live) == own_kind::applied(&desired));
    if is_served(&api) {
        let watched = watch(cx, name, api);
        let listed = watched.listed.lock().clone();
        match listed {
            None => return Ok(None),
            Some(Err(error)) => return Ok(Some(Served::No("Forbidden", error.message).into())),
            Some(Ok(())) if is_current => return Ok(Some(Served::Yes(api.clone()).into())),
            Some(Ok(())) => {}
        }
        let before = status.and_then(|status| known.get(status.revision.as_deref()?)).map(|it| &it.release);
        let instances = watched.instances.ids().into_iter().filter_map(|id| watched.instances.get(&id));
        let problems = own_kind::breakage(before, &blueprint.spec.release, instances);
        if !problems.is_empty() {
            return Ok(Some(Serving { problems, ..Served::Yes(api.clone()).into() }));
        }
    } else {
        kinds.stop(name);
    }

    let digest = own_kind::applied(&desired).to_owned();
    *refusal = earlier_refusal.filter(|refusal| refusal.digest == digest);
    if !is_current && refusal.is_none() {
        let refused = write_definition(cx, api, &desired, live.as_ref()).await?;
        *refusal = refused.map(|served| Refusal { digest, served, until: Instant::now() + REFUSAL_PAUSE });
        super::wake(cx, name);
    }
    let clash = live.as_ref().and_then(|crd| condition(crd, "NamesAccepted")).filter(|it| it["status"] == "False");
    Ok(Some(Serving::from(match (&refusal, clash) {
        (Some(refusal), _) => refusal.served.clone(),
        (_, Some(clash)) => Served::No("KindTaken", format!("another CRD has this name: {}", text(clash, "/message"))),
        _ if is_served(&api) => Served::Yes(api.clone()),
        _ => Served::Soon(api.clone()),
    })))
}

fn unserved(api: &OwnKind, valid: bool) -> Served {
    let kind = own_kind::qualified(api);
    if !valid {
        return Served::No("InvalidSpec", format!("{kind} is served once the Blueprint is valid"));
    }
    let fix = format!("add {} to the chart's ownKindGroups (--own-kind-groups)", api.group);
    Served::No("GroupNotAllowed", format!("{kind} is not served; {fix}"))
}

fn taken(api: &OwnKind, crd: &Value) -> Served {
    let owner = match crd["metadata"]["labels"][BLUEPRINT_LABEL].as_str() {
        Some(other) => format!("the Blueprint {other}"),
        None => "something else".into(),
    };
    Served::No("KindTaken", format!("the CRD {} belongs to {owner}; choose another kind", own_kind::crd_name(api)))
}

fn condition<'a>(crd: &'a Value, type_: &str) -> Option<&'a Value> {
    items(crd, "/status/conditions").iter().find(|condition| condition["type"] == type_)
}

fn is(crd: &Value, type_: &str) -> bool {
    condition(crd, type_).is_some_and(|condition| condition["status"] == "True")
}

/// Creates a CRD or updates ours, and never takes over another's. Gives the refusal, if there is one.
async fn write_definition(
    cx: &Context,
    api: &OwnKind,
    desired: &Value,
    live: Option<&Value>,
) -> Result<Option<Served>, ApiError> {
    let path = definitions().object("", &own_kind::crd_name(api));
    let answer = match live {
        None => super::send(cx, Verb::Create, &definitions().collection(""), desired).await,
        Some(live) => {
            let (version, annotations) = (&live["metadata"]["resourceVersion"], &desired["metadata"]["annotations"]);
            let patch =
                json!({"metadata": {"resourceVersion": version, "annotations": annotations}, "spec": desired["spec"]});
            super::send(cx, Verb::MergePatch, &path, &patch).await
        }
    };
    let crd = match answer {
        Ok(crd) => crd,
        Err(error) if error.is_forbidden() => return Ok(Some(Served::No("Forbidden", error.message))),
        Err(error) if super::is_refusal(&error) => return Ok(Some(Served::No("CRDRefused", error.message))),
        Err(error) if error.is_conflict() && live.is_none() => {
            let other = cx.api.get(&path).await?;
            let is_ours =
                other["metadata"]["labels"][BLUEPRINT_LABEL] == desired["metadata"]["labels"][BLUEPRINT_LABEL];
            return if is_ours { Err(error) } else { Ok(Some(taken(api, &other))) };
        }
        Err(error) => return Err(error),
    };
    tracing::info!("wrote the CRD {}", own_kind::crd_name(api));
    cx.fleet.kinds.put_definition(crd, false);
    Ok(None)
}
