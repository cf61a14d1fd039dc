//! The stage of a Blueprint's reconcile that serves its own kind: it writes the CRD, unless that would harm instances.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use platform_api::{BLUEPRINT_LABEL, OwnKind};
use platform_engine::fleet::blueprint::own_kind;
use platform_engine::fleet::rollout::Served;
use platform_engine::kube::{Object, Path, text};
use platform_engine::model::{Problem, Reason};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Reconcile, Verdict};
use crate::client::{ApiResult, CRDS, Verb};
use crate::fleet::RETRY_REFUSED_AFTER;
use crate::fleet::own_kinds::is_same_kind;
use crate::watch::{Origin, SyncState};

/// A write of a CRD that the API server refused.
pub struct RefusedCrd {
    digest: String,
    served: Served,
    pub retry_at: Instant,
}

/// Whether a Blueprint's kind is served.
pub enum Serving {
    /// A watch has yet to list, and will queue the Blueprint when it has.
    NotSynced,
    /// `None` for a Blueprint without a kind of its own.
    Known(Option<Served>),
}

impl Reconcile<'_> {
    /// Brings the kind in line with a valid spec. A spec that would harm the stored instances fails `verdict`.
    pub(super) async fn serve_kind(&mut self, verdict: &mut Verdict) -> ApiResult<Serving> {
        let (fleet, name, valid, blueprint) = (self.fleet, self.name, verdict.is_ok(), Arc::clone(&self.blueprint));
        let (wanted, status, kinds) = (blueprint.spec.api.as_ref(), blueprint.status.as_ref(), &fleet.own_kinds);
        let allowed = |api: &&OwnKind| fleet.cache.options.own_kind_groups.contains(&api.group);
        let former = status.and_then(|status| status.api.as_ref()).filter(allowed);
        let refused = self.state.refused_crd.take().filter(|refused| refused.retry_at > Instant::now());
        if wanted.filter(allowed).or(former).is_some() && !kinds.crds_synced.load(Ordering::Relaxed) {
            return Ok(Serving::NotSynced);
        }
        let known = |served| Ok(Serving::Known(Some(served)));
        let is_ours = |crd: &Object| crd.label(BLUEPRINT_LABEL) == Some(name);
        let is_served = |api: &&OwnKind| kinds.crd(api).is_some_and(|crd| is_ours(&crd) && crd.is("Established"));

        // A kind that has instances stays served even if an edit drops or renames it, or they would be orphaned.
        let is_dropped = |former: &&OwnKind| !valid || wanted.is_none_or(|wanted| !is_same_kind(wanted, former));
        // A Blueprint has one watch. Once that is on the new kind, the former one has been found empty, and looking
        // again would restart the watch for ever.
        let has_moved_on = valid && wanted.is_some_and(|wanted| kinds.is_watching(name, wanted));
        if let Some(former) = former.filter(is_dropped).filter(is_served).filter(|_| !has_moved_on) {
            let instances = fleet.watch_instances(name, former);
            if *instances.sync.lock() == SyncState::Pending {
                return Ok(Serving::NotSynced);
            }
            if let Some(first) = instances.objects.keys().first().filter(|_| valid) {
                let message =
                    format!("{} still has instances, such as {first}; undo this edit, or delete them", former.kind);
                *verdict = Err(vec![Problem::new(Reason::KindInUse, Path::of("spec.api"), message)]);
            }
            if verdict.is_err() {
                return known(Served::Yes(former.clone()));
            }
        }
        let Some(api) = wanted.filter(allowed).filter(|_| valid) else {
            kinds.stop_watch(name);
            return Ok(Serving::Known(wanted.map(|api| unserved(api, verdict))));
        };

        let live = kinds.crd(api);
        if let Some(other) = live.as_ref().filter(|crd| !is_ours(crd)) {
            return known(taken(api, other));
        }
        let desired = own_kind::crd(name, api, &blueprint.spec.release);
        let digest = own_kind::applied(&desired).to_owned();
        let is_current = live.as_ref().is_some_and(|live| own_kind::applied(&live.json) == digest);
        if is_served(&api) {
            let instances = fleet.watch_instances(name, api);
            match instances.sync.lock().clone() {
                SyncState::Pending => return Ok(Serving::NotSynced),
                SyncState::Failed(error) => return known(Served::No(Reason::Forbidden.as_str(), error.message)),
                SyncState::Synced if is_current => return known(Served::Yes(api.clone())),
                SyncState::Synced => {}
            }
            let stored = instances.objects.keys().into_iter().filter_map(|key| instances.objects.get(&key));
            let last_valid = status.and_then(|it| self.entry.release_of(it.revision.as_ref()?)).map(|it| it.unpack());
            let problems = own_kind::breakage(last_valid.as_ref(), &blueprint.spec.release, stored);
            if !problems.is_empty() {
                *verdict = Err(problems);
                return known(Served::Yes(api.clone()));
            }
        } else {
            kinds.stop_watch(name);
        }

        self.state.refused_crd = refused.filter(|refused| refused.digest == digest);
        if !is_current && self.state.refused_crd.is_none() {
            let refusal = self.write_crd(api, &desired, live.as_ref()).await?;
            let retry_at = Instant::now() + RETRY_REFUSED_AFTER;
            self.state.refused_crd = refusal.map(|served| RefusedCrd { digest, served, retry_at });
            fleet.cache.enqueue_blueprint(name);
        }
        let clash = live.as_ref().and_then(|crd| crd.condition("NamesAccepted")).filter(|it| it["status"] == "False");
        known(match (&self.state.refused_crd, clash) {
            (Some(refused), _) => refused.served.clone(),
            (_, Some(it)) => {
                Served::No(Reason::KindTaken.as_str(), format!("another CRD has this name: {}", text(it, "/message")))
            }
            _ if is_served(&api) => Served::Yes(api.clone()),
            _ => Served::Soon(api.clone()),
        })
    }

    /// Creates a CRD or updates ours, and never takes over another's. Gives the refusal, if there is one.
    async fn write_crd(&self, api: &OwnKind, desired: &Value, live: Option<&Object>) -> ApiResult<Option<Served>> {
        let (client, path) = (&self.fleet.client, CRDS.object("", &own_kind::crd_name(api)));
        let response = match live {
            None => client.send(Verb::Create, &CRDS.collection(""), desired).await,
            Some(live) => {
                let annotations = &desired["metadata"]["annotations"];
                let metadata = json!({"resourceVersion": live.resource_version(), "annotations": annotations});
                client.send(Verb::MergePatch, &path, &json!({"metadata": metadata, "spec": desired["spec"]})).await
            }
        };
        match response {
            Ok(crd) => {
                tracing::info!("wrote the CRD {}", own_kind::crd_name(api));
                self.fleet.own_kinds.put_crd(crd, Origin::Event);
                Ok(None)
            }
            Err(error) if error.is_forbidden() => Ok(Some(Served::No(Reason::Forbidden.as_str(), error.message))),
            Err(error) if error.is_refusal() => Ok(Some(Served::No(Reason::CRDRefused.as_str(), error.message))),
            Err(error) if error.is_conflict() && live.is_none() => {
                let other = Object::from(client.get(&path).await?);
                if other.label(BLUEPRINT_LABEL) == Some(self.name) { Err(error) } else { Ok(Some(taken(api, &other))) }
            }
            Err(error) => Err(error),
        }
    }
}

fn unserved(api: &OwnKind, verdict: &Verdict) -> Served {
    let kind = own_kind::qualified(api);
    if verdict.is_err() {
        return Served::No(Reason::InvalidSpec.as_str(), format!("{kind} is served once the Blueprint is valid"));
    }
    let fix = format!("add {} to the chart's ownKindGroups (--own-kind-groups)", api.group);
    Served::No(Reason::GroupNotAllowed.as_str(), format!("{kind} is not served; {fix}"))
}

fn taken(api: &OwnKind, crd: &Object) -> Served {
    let owner = crd.label(BLUEPRINT_LABEL).map_or("something else".into(), |other| format!("the Blueprint {other}"));
    Served::No(
        Reason::KindTaken.as_str(),
        format!("the CRD {} belongs to {owner}; choose another kind", own_kind::crd_name(api)),
    )
}
