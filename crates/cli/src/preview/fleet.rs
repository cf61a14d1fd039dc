//! What applying a Blueprint would do to every Platform that uses it, by the end of its rollout.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow};
use platform_api::{Blueprint, BlueprintSpec, Finding, Platform};
use platform_engine::blueprint::{self, own_kind};
use platform_engine::ledger;
use platform_engine::object::Kind;
use platform_engine::rollout::{self, Member, Placement};
use serde::Serialize;
use serde_json::json;

use super::diff::{self, Difference};
use super::group::{self, Group};
use super::{Effect, Preview, Proposal, preview};
use crate::cluster::Cluster;
use crate::family::Family;
use crate::live::LiveView;

/// Platforms that are previewed at once. Each takes a few requests for every step.
const WORKERS: usize = 8;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Fleet {
    pub blueprint: String,
    pub version: String,
    pub revision: String,
    /// The version that it holds now; none if it is new.
    pub from_version: Option<String>,
    pub spec_changes: bool,
    /// Changes to `rollout` and `api`, which are no part of a revision.
    pub settings: Vec<Difference>,
    pub warnings: Vec<String>,
    pub errors: Vec<String>,
    /// The waves that have Platforms to move.
    pub waves: Vec<Wave>,
    /// How many are suspended, hibernated or not Ready, and so follow after the rollout.
    pub later: usize,
    pub groups: Vec<Group>,
    /// How many Platforms have the revision already.
    pub up_to_date: usize,
    /// The Platforms that stay on another revision.
    pub left_behind: Vec<Finding>,
    /// What could not be looked at.
    pub unread: BTreeSet<String>,
}

#[derive(Serialize)]
pub struct Wave {
    pub name: String,
    pub platforms: usize,
}

impl Fleet {
    pub fn is_refused(&self) -> bool {
        !self.errors.is_empty() || self.groups.iter().any(|group| group.effect.is_refused())
    }

    pub fn differs(&self) -> bool {
        self.spec_changes || self.groups.iter().any(|group| group.effect.differs())
    }
}

/// A Platform as it would be, and as it is.
type Candidate = (Platform, Option<Platform>);

/// `written` are Platforms from the same files, which take the place of their live selves.
pub fn fleet(cluster: &Cluster, mut blueprint: Blueprint, written: Vec<Platform>) -> Result<Fleet> {
    let mut family = Family::read(cluster, blueprint.metadata.name.as_deref().unwrap_or_default())?;
    let revision = family.publish(&blueprint.spec.release);
    let live = family.blueprint.as_ref();
    if let Some(live) = live {
        (blueprint.metadata, blueprint.status) = (live.metadata.clone(), live.status.clone());
        blueprint.spec.rollout.paused |= live.spec.rollout.paused;
    }
    let settings = |it: &Blueprint| json!({"rollout": it.spec.rollout, "api": it.spec.api});
    let mut fleet = Fleet {
        blueprint: family.name.clone(),
        version: blueprint.spec.release.version.clone(),
        revision: revision.clone(),
        from_version: live.map(|live| live.spec.release.version.clone()),
        spec_changes: live.is_none_or(|live| live.spec != blueprint.spec),
        settings: live.map(|live| diff::between(&settings(live), &settings(&blueprint))).unwrap_or_default(),
        warnings: Vec::new(),
        errors: Vec::new(),
        waves: blueprint.spec.rollout.waves.iter().map(|it| Wave { name: it.name.clone(), platforms: 0 }).collect(),
        later: 0,
        groups: Vec::new(),
        up_to_date: 0,
        left_behind: Vec::new(),
        unread: BTreeSet::new(),
    };
    super::admit(cluster, &json!(blueprint), &mut fleet.warnings, &mut fleet.errors)?;
    if let Some((live, api)) = live.and_then(|live| Some((live, live.status.as_ref()?.api.as_ref()?))) {
        let instances = cluster.list(&Kind::new(&format!("{}/", api.group), &api.kind), "", "", "")?;
        let broken = own_kind::breakage(Some(&live.spec.release), &blueprint.spec.release, instances.into_iter());
        fleet.errors.extend(broken.iter().take(5).map(ToString::to_string));
    }
    if blueprint.spec.rollout.paused {
        fleet.warnings.push("the rollout is paused, so all of this waits until it is resumed".into());
    }

    let mut members = family.platforms(cluster).context("cannot list the fleet")?;
    let mut candidates = Vec::new();
    for mut platform in written {
        members.retain(|member| ledger::platform_id(member) != ledger::platform_id(&platform));
        let live = super::live(cluster, &platform)?;
        live.iter().for_each(|live| super::inherit(&mut platform, live));
        candidates.push((platform, live));
    }
    candidates.extend(members.into_iter().map(|member| (member.clone(), Some(member))));
    candidates.sort_by_cached_key(|(platform, _)| ledger::platform_id(platform));
    candidates.retain(|candidate| fleet.takes(candidate, &family, &blueprint.spec));
    fleet.waves.retain(|wave| wave.platforms > 0);

    let previews = in_parallel(cluster, candidates, &family, &revision, &mut fleet.unread)?;
    fleet.groups = group::by_effect(previews)?;
    Ok(fleet)
}

impl Fleet {
    /// Whether a Platform would change. Either way it is counted.
    fn takes(&mut self, (platform, live): &Candidate, family: &Family, spec: &BlueprintSpec) -> bool {
        if live.is_none() {
            return true;
        }
        if blueprint::current_revision(platform).as_ref() == Some(&self.revision) {
            let is_edited = live.as_ref().is_some_and(|live| live.spec != platform.spec);
            self.up_to_date += usize::from(!is_edited);
            return is_edited;
        }
        let Placement { wave, left_out } =
            rollout::preview(&spec.rollout, &spec.release, &Member::of(platform), &family.revisions);
        match (left_out, self.waves.iter_mut().find(|known| known.name == wave)) {
            (Some(why), _) if matches!(&*why.reason, "Pinned" | "Deleting" | "UpgradeBlocked") => {
                self.left_behind.push(why);
                return false;
            }
            (Some(_), _) => self.later += 1,
            (None, Some(wave)) => wave.platforms += 1,
            (None, None) => self.waves.push(Wave { name: wave, platforms: 1 }),
        }
        true
    }
}

fn in_parallel(
    cluster: &Cluster,
    candidates: Vec<Candidate>,
    family: &Family,
    revision: &str,
    unread: &mut BTreeSet<String>,
) -> Result<Vec<Preview>> {
    let one = |view: &LiveView, (platform, live): &Candidate| match Proposal::on(platform.clone(), family, revision) {
        Ok(proposal) => preview(cluster, view, proposal, live.as_ref()),
        Err(problems) => Ok(Preview::of(platform, None, Effect::refused(&problems))),
    };
    let share = |candidates: &[Candidate]| {
        let view = LiveView::new(cluster);
        let previews = candidates.iter().map(|candidate| one(&view, candidate)).collect::<Result<Vec<_>>>()?;
        anyhow::Ok((previews, view.failures()))
    };
    std::thread::scope(|scope| {
        let shares = candidates.chunks(candidates.len().div_ceil(WORKERS).max(1));
        let workers: Vec<_> = shares.map(|candidates| scope.spawn(|| share(candidates))).collect();
        let mut all = Vec::new();
        for worker in workers {
            let (previews, failures) = worker.join().map_err(|_| anyhow!("a preview failed"))??;
            all.extend(previews);
            unread.extend(failures);
        }
        Ok(all)
    })
}
