//! What applying a Platform would do, without writing anything.
//!
//! The controller's planner gives the verdicts: what is refused, what needs approval, what is pruned or retained. It
//! only ever plans the next write, so the changes of later waves come from the rendered steps, each compared with
//! its live object through a server-side dry run.

pub mod diff;
pub mod fleet;
pub mod group;
mod step;

use std::collections::HashSet;

use anyhow::Result;
use jiff::Timestamp;
use platform_api::{Phase, Platform, StepStatus, names};
use platform_engine::access::Access;
use platform_engine::blueprint::{self, Choice};
use platform_engine::compile::{Program, compile};
use platform_engine::ledger;
use platform_engine::object::ObjectKey;
use platform_engine::plan::{self, Memory, Plan};
use platform_engine::problem::Problem;
use platform_engine::render::{Inputs, Rendering, render};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::diff::Difference;
use crate::cluster::{self, Cluster, PLATFORM};
use crate::family::Family;
use crate::live::LiveView;
use crate::manifest::{Expanded, Recipe};
use crate::{advice, tracked};

#[derive(Serialize)]
pub struct Preview {
    pub name: String,
    pub namespace: String,
    pub revision: Option<String>,
    #[serde(flatten)]
    pub effect: Effect,
}

/// What would happen to a Platform.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Effect {
    /// The Platform does not exist yet.
    pub new: bool,
    pub spec_changes: bool,
    /// In the order of their waves.
    pub changes: Vec<Change>,
    /// How many objects stay as they are. Unset in a group, whose Platforms may differ in that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unchanged: Option<usize>,
    pub warnings: Vec<String>,
    pub errors: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Change {
    pub wave: usize,
    pub step: String,
    pub action: Action,
    pub object: String,
    pub fields: Vec<Difference>,
    pub warnings: Vec<String>,
    /// Why the change would not be made.
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Update,
    /// Deleted and made again.
    Replace,
    Delete,
    Retain,
    /// It rests on a value that is not known yet.
    Unknown,
}

impl Change {
    fn new(step: &str, action: Action, object: String) -> Self {
        Self { wave: 0, step: step.into(), action, object, fields: Vec::new(), warnings: Vec::new(), error: None }
    }
}

impl Effect {
    fn refused(problems: &[Problem]) -> Self {
        Self { errors: problems.iter().map(Problem::to_string).collect(), ..Self::default() }
    }

    pub fn is_refused(&self) -> bool {
        !self.errors.is_empty() || self.changes.iter().any(|change| change.error.is_some())
    }

    pub fn differs(&self) -> bool {
        self.spec_changes || !self.changes.is_empty()
    }
}

impl Preview {
    fn of(platform: &Platform, revision: Option<String>, effect: Effect) -> Self {
        Self { name: ledger::name(platform).into(), namespace: ledger::namespace(platform).into(), revision, effect }
    }
}

/// A Platform as it would be after the apply.
struct Proposal {
    platform: Platform,
    recipe: Recipe,
    choice: Option<Choice>,
}

impl Proposal {
    fn on(platform: Platform, family: &Family, revision: &str) -> Result<Self, Vec<Problem>> {
        let recipe = Recipe::of(&platform.spec, family.revisions.get(revision).map(|it| &it.release))?;
        Ok(Self { choice: Some(family.choice(&platform, revision)), platform, recipe })
    }
}

/// The Platform of the same name in the cluster.
pub fn live(cluster: &Cluster, platform: &Platform) -> Result<Option<Platform>> {
    let key = ObjectKey::new(PLATFORM, ledger::namespace(platform), ledger::name(platform));
    Ok(cluster.get(&key)?.map(Platform::deserialize).transpose()?)
}

pub fn of_file(cluster: &Cluster, view: &LiveView, expanded: Expanded) -> Result<Preview> {
    let Expanded { mut platform, recipe, revision, .. } = expanded;
    let live = live(cluster, &platform)?;
    live.iter().for_each(|live| inherit(&mut platform, live));
    let choice = match platform.spec.blueprint.as_ref().zip(revision) {
        Some((wanted, revision)) => Some(Family::read(cluster, &wanted.name)?.choice(&platform, &revision)),
        None => None,
    };
    preview(cluster, view, Proposal { platform, recipe, choice }, live.as_ref())
}

fn preview(cluster: &Cluster, view: &LiveView, proposal: Proposal, live: Option<&Platform>) -> Result<Preview> {
    let Proposal { mut platform, recipe, choice } = proposal;
    if let Some((status, choice)) = platform.status.as_mut().zip(choice.as_ref()) {
        blueprint::enter(status, choice);
    }
    let effect = effect(cluster, view, platform.clone(), &recipe, live)?;
    Ok(Preview::of(&platform, choice.map(|choice| choice.revision), effect))
}

/// Asks the API server whether it would take one of our objects.
fn admit(cluster: &Cluster, object: &Value, warnings: &mut Vec<String>, errors: &mut Vec<String>) -> Result<()> {
    match cluster.dry_run_whole(object) {
        Err(error) if step::is_unchecked(&error) => warnings.push(format!("not checked: {error}")),
        // The controller has written its status since we read it.
        Err(error) if cluster::code(&error) == Some(409) => {}
        Err(error) if cluster::code(&error).is_none() => return Err(error),
        Err(error) => errors.push(error.to_string()),
        Ok(_) => {}
    }
    Ok(())
}

fn effect(
    cluster: &Cluster,
    view: &LiveView,
    mut platform: Platform,
    recipe: &Recipe,
    live: Option<&Platform>,
) -> Result<Effect> {
    let spec_changes = live.is_none_or(|live| live.spec != platform.spec);
    let mut effect = Effect { new: live.is_none(), spec_changes, ..Effect::default() };
    if spec_changes {
        admit(cluster, &json!(platform), &mut effect.warnings, &mut effect.errors)?;
    }
    if live.is_some_and(|live| live.metadata.deletion_timestamp.is_some()) {
        effect.warnings.push("it is being deleted, so a new spec creates and changes nothing".into());
        return Ok(effect);
    }
    if platform.spec.hibernate {
        effect.warnings.push("it hibernates: apps and databases stop, and other changes wait until it wakes".into());
        return Ok(effect);
    }
    if std::mem::take(&mut platform.spec.suspend) {
        effect.warnings.push("it is suspended, so all of this waits until it is resumed".into());
    }

    let access = Access { any_kind: true, ..Default::default() };
    let inputs = Inputs { platform: &platform, params: &recipe.params, view, access: &access, now: Timestamp::now() };
    let program = match compile(&recipe.source) {
        Ok(program) => program,
        Err(problems) => return Ok(Effect::refused(&problems)),
    };
    let rendering = match render(&program, inputs) {
        Ok(rendering) => rendering,
        Err(problems) => return Ok(Effect::refused(&problems)),
    };
    let (asked, plan) = verdicts(&program, &rendering, inputs);

    let waves = waves(&rendering);
    for (index, step) in rendering.steps.iter().enumerate() {
        let mut change = step::change(cluster, step, &plan.ledger)?;
        let verdict = plan.status.step(&step.name).and_then(StepStatus::ready);
        let object = || step.target().map(|target| target.key.to_string()).unwrap_or_default();
        match (verdict, &mut change) {
            (Some(it), _) if advice::is_refusal(&it.reason) => {
                let change = change.get_or_insert_with(|| Change::new(&step.name, Action::Update, object()));
                (change.error, change.warnings) = (Some(it.message.clone()), Vec::new());
            }
            (Some(it), Some(change))
                if matches!(&*it.reason, "MissingCRD" | "ObjectStoreMissing" | "BackupMissing") =>
            {
                change.warnings.push(format!("waits: {}", it.message))
            }
            (Some(it), None) if matches!(&*it.reason, "MissingCRD" | "NotFound") => {
                effect.warnings.push(format!("{}: {}", step.name, it.message));
            }
            _ => {}
        }
        let Some(mut change) = change else {
            *effect.unchanged.get_or_insert(0) += usize::from(step.desired().is_some());
            continue;
        };
        // The planner's message ends with how to approve, which is not possible before the spec is applied.
        let risk = asked.iter().filter(|it| it.name == step.name).find_map(|it| tracked::message(it).rsplit_once("; "));
        match risk {
            Some((risk, _)) => change.warnings.push(format!("needs approval: {risk}")),
            None if step.rules.approval.is_some() => change.warnings.push("needs approval".into()),
            None => {}
        }
        effect.changes.push(Change { wave: waves[index], ..change });
    }
    let leaving = plan.status.steps.iter().rev().filter(|entry| entry.former_dependents.is_some());
    effect
        .changes
        .extend(leaving.filter_map(|entry| removal(entry, &platform)).map(|it| Change { wave: usize::MAX, ..it }));

    // Waves in which nothing changes take no time, so they get no number.
    effect.changes.sort_by_key(|change| change.wave);
    for (number, wave) in effect.changes.chunk_by_mut(|a, b| a.wave == b.wave).enumerate() {
        wave.iter_mut().for_each(|change| change.wave = number + 1);
    }
    Ok(effect)
}

/// Keeps what `kubectl apply` would keep of the live Platform.
pub fn inherit(platform: &mut Platform, live: &Platform) {
    let written = std::mem::replace(&mut platform.metadata, live.metadata.clone());
    platform.metadata.labels.get_or_insert_default().extend(written.labels.into_iter().flatten());
    let annotations = written.annotations.into_iter().flatten().filter(|(key, _)| key != names::LEDGER);
    platform.metadata.annotations.get_or_insert_default().extend(annotations);
    platform.status.clone_from(&live.status);
    platform.spec.suspend |= live.spec.suspend;
}

/// Runs the planner with nothing left to wait for. Gives the steps that ask for approval, and the plan once they have it.
fn verdicts(program: &Program, rendering: &Rendering, inputs: Inputs) -> (Vec<StepStatus>, Plan) {
    let mut platform = inputs.platform.clone();
    let annotate = |platform: &mut Platform, key: &str, tokens: Vec<String>| {
        let list = platform.metadata.annotations.get_or_insert_default().entry(key.into()).or_default();
        tokens.iter().for_each(|token| list.extend([",", token]));
    };
    let generation = platform.metadata.generation.unwrap_or(0);
    annotate(
        &mut platform,
        names::SKIP_WAIT,
        rendering.groups.iter().map(|it| format!("{}@{generation}", it.name)).collect(),
    );
    let wanted: HashSet<_> = rendering.steps.iter().filter_map(|step| Some(&step.desired()?.target.key)).collect();
    for entry in platform.status.iter_mut().flat_map(|status| &mut status.steps) {
        if entry.object.as_ref().is_some_and(|object| !wanted.contains(&plan::key_of(object, inputs.platform))) {
            entry.former_dependents = Some(Vec::new());
        }
    }
    let run = |platform: &Platform| plan::plan(Ok(program), Inputs { platform, ..inputs }, &mut Memory::default());
    let asked: Vec<_> = run(&platform).status.steps.into_iter().filter(|step| step.approval.is_some()).collect();
    annotate(&mut platform, names::APPROVE, asked.iter().filter_map(|step| step.approval.clone()).collect());
    (asked, run(&platform))
}

/// For each step, the length of the longest chain of steps before it.
fn waves(rendering: &Rendering) -> Vec<usize> {
    let mut waves: Vec<usize> = Vec::new();
    for step in &rendering.steps {
        let upstream =
            rendering.groups[step.group].depends_on.iter().flat_map(|other| rendering.groups[*other].steps.clone());
        let before = upstream.chain(step.after.iter().map(|(other, _)| *other));
        waves.push(before.map(|other| waves[other] + 1).max().unwrap_or(0));
    }
    waves
}

/// The fate of an object that the spec no longer has.
fn removal(entry: &StepStatus, platform: &Platform) -> Option<Change> {
    let key = plan::key_of(entry.object.as_ref()?, platform);
    let before = platform.status.iter().flat_map(|status| &status.steps).filter(|it| it.object == entry.object);
    let was_retained = before.into_iter().any(|it| it.phase == Phase::Retained);
    let mut change = Change::new(&entry.name, Action::Delete, key.to_string());
    match entry.phase {
        Phase::Retained if was_retained => return None,
        Phase::Retained => change.action = Action::Retain,
        Phase::Deleting if entry.retention.is_some_and(|it| it.data) => {
            change.warnings.push("its data is deleted for good".into())
        }
        Phase::Deleting => {}
        _ if entry.ready().is_some_and(|it| advice::is_refusal(&it.reason)) => {
            change.error = Some(tracked::message(entry).into())
        }
        _ => {
            change.action = Action::Unknown;
            change.warnings.push(format!("leaves the spec, but {}", tracked::message(entry)));
        }
    }
    Some(change)
}
