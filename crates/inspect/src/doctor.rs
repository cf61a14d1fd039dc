//! Whether a cluster has what Platforms need.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use platform_api::{TypeId, names};
use platform_engine::compile::Types;
use platform_engine::kube::kinds::{self, PLATFORM};
use platform_engine::kube::{Kind, Object, ObjectKey, items, text};
use platform_engine::operators;
use platform_engine::operators::Installation;
use platform_engine::rules::Source;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cluster::{BLUEPRINT, Cluster};
use crate::installed::{self, CONTROLLER, Deployments, Outage};
use crate::rights::{self, Rule, Subject};
use crate::rules::{Rules, unverified_kind};
use crate::status::LivePlatform;
use crate::status::Suggestion::{Advice, Command};
use crate::types;
use crate::view::LiveView;

const OLDEST_KUBERNETES: (u32, u32) = (1, 29);
const DEFAULT_CLASS: &str = "storageclass.kubernetes.io/is-default-class";

/// How a check came out.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Outcome {
    Ok,
    Warning,
    Failed,
}

/// The result of one check.
#[derive(Serialize)]
#[allow(missing_docs)]
pub struct Check {
    pub check: &'static str,
    pub outcome: Outcome,
    pub message: String,
}

impl Outcome {
    /// A result, which [`examine`] then names.
    fn with(self, message: impl Into<String>) -> Result<Check> {
        Ok(Check { check: "", outcome: self, message: message.into() })
    }
}

/// Runs every check. Something missing is a failure if one of these Platforms or Blueprints needs it, else a warning.
pub fn examine(cluster: &Cluster, rules: &Rules, manifests: &[Object]) -> Result<Vec<Check>> {
    let used: BTreeSet<_> = manifests.iter().map(|platform| platform.text("/spec/blueprint/name")).collect();
    let blueprint = |name: &str| cluster.get(&ObjectKey::new(BLUEPRINT, "", name)).ok().flatten();
    let blueprints: Vec<_> = used.into_iter().filter_map(blueprint).collect();
    let components = manifests.iter().chain(&blueprints).flat_map(|manifest| manifest.items("/spec/components"));
    // A component with `when` may be switched off, so what it needs is only worth a warning.
    let is_certain = |component: &&Value| component.get("when").is_none();
    let inner = inside_types(cluster, components.clone().filter(is_certain));
    let components = components.chain(&inner);
    let readiness = readiness(cluster, rules, manifests, components.clone());
    let components: Vec<_> = components.filter(is_certain).collect();

    let version = cluster.fetch("/version")?.unwrap_or_default();
    let mut results = vec![("Kubernetes", kubernetes(text(&version, "/gitVersion")))];
    results.extend(installed::all().map(|it| {
        let is_needed = it.kind == PLATFORM || components.iter().any(|component| (it.needed_by)(component));
        (it.name, operator(cluster, it, if is_needed { Outcome::Failed } else { Outcome::Warning }))
    }));
    results.extend(unserved_kinds(cluster, &components).transpose().map(|result| ("Other kinds", result)));
    results.extend(readiness.map(|result| ("Readiness rules", result)));
    results.extend([
        ("Storage", storage(cluster, &components)),
        ("Your rights", own_rights(cluster)),
        ("Controller's rights", controller_rights(cluster)),
    ]);
    let checks = results.into_iter().map(|(check, result)| match result {
        Ok(result) => Check { check, ..result },
        Err(error) => Check { check, outcome: Outcome::Warning, message: format!("not checked: {error}") },
    });
    Ok(checks.collect())
}

/// The components of the types that some components use. There are none if the user may not list types.
fn inside_types<'a>(cluster: &Cluster, components: impl Iterator<Item = &'a Value>) -> Vec<Value> {
    let used = Vec::from_iter(components.filter_map(|it| TypeId::deserialize(&it["use"]).ok()));
    let types = if used.is_empty() { Types::default() } else { types::read(cluster).unwrap_or_default() };
    let reached = types.reached_from(used);
    reached.iter().filter_map(|id| types.get(id)).flat_map(|it| &it.components).map(|it| it.0.clone().into()).collect()
}

/// The kinds of `resource` and `existing` components that the cluster lacks, if any. An earlier step may bring them.
fn unserved_kinds(cluster: &Cluster, components: &[&Value]) -> Result<Option<Check>> {
    let named = components.iter().flat_map(|it| [&it["resource"], &it["existing"]]).map(Kind::of);
    let mut missing = Vec::new();
    for kind in named.filter(Kind::is_valid).collect::<BTreeSet<_>>() {
        missing.extend(cluster.served(&kind)?.is_none().then(|| kind.to_string()));
    }
    let message = format!("the cluster does not serve {}; install the operator that defines it", missing.join(", "));
    (!missing.is_empty()).then(|| Outcome::Warning.with(message)).transpose()
}

/// The kinds in use that no rule covers, and the KindRules that are broken. `None` if there is nothing to say.
fn readiness<'a>(
    cluster: &Cluster,
    rules: &Rules,
    manifests: &[Object],
    components: impl Iterator<Item = &'a Value>,
) -> Option<Result<Check>> {
    let (judge, view) = (rules.judge(), LiveView::new(cluster));
    let live = manifests.iter().filter_map(|it| LivePlatform::new(it.clone()).ok());
    let mut unverified: BTreeSet<_> =
        live.flat_map(|it| it.status.steps).filter_map(|it| unverified_kind(&it)).collect();
    let mut generic = BTreeSet::new();
    for component in components.filter(|it| it["readyWhen"].is_null()) {
        unverified.extend(rules.doubt_about(component, &view).map(|(kind, _)| kind));
        let kinds = [&component["resource"], &component["existing"]].map(Kind::of).into_iter().filter(Kind::is_valid);
        generic.extend(kinds.filter(|kind| matches!(judge.decider(kind), Source::Generic)));
    }
    let list = |kinds: &BTreeSet<Kind>| Vec::from_iter(kinds.iter().map(Kind::to_string)).join(", ");
    let (all, mut said) = (rules.set().rules().iter(), Vec::new());
    let broken = all.filter_map(|rule| Some(format!("KindRule {} is broken: {}", rule.name, rule.problems().first()?)));
    said.extend(broken);
    let is_broken = !said.is_empty();
    for rule in rules.set().rules() {
        said.extend(rule.unknown_fields(&view).first().map(|problem| format!("KindRule {}: {problem}", rule.name)));
    }
    let outcome = match () {
        () if is_broken => Outcome::Failed,
        () if !unverified.is_empty() || !said.is_empty() => Outcome::Warning,
        () => Outcome::Ok,
    };
    let (generic, advice) = (&generic - &unverified, "`kubectl platform rule show KIND` drafts a KindRule");
    said.extend(
        (!unverified.is_empty())
            .then(|| format!("no rule covers {}, so Ready may be unverified; {advice}", list(&unverified))),
    );
    said.extend(
        (!generic.is_empty())
            .then(|| format!("no rule covers {}, so the generic rule reads the status", list(&generic))),
    );
    let unread = rules.unread.as_ref().filter(|_| !said.is_empty());
    said.extend(unread.map(|why| format!("the cluster's KindRules are not checked: {why}")));
    (!said.is_empty()).then(|| outcome.with(said.join(". ")))
}

/// The major and minor number of a version such as `v1.34.3-eks`.
fn major_minor(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.trim_start_matches('v').split(|c: char| !c.is_ascii_digit());
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

fn image_tag(deployment: &Object) -> Option<&str> {
    let image = deployment.text("/spec/template/spec/containers/0/image").split('@').next()?;
    Some(image.rsplit('/').next()?.split_once(':')?.1)
}

fn kubernetes(version: &str) -> Result<Check> {
    let (major, minor) = OLDEST_KUBERNETES;
    if major_minor(version).is_some_and(|found| found < OLDEST_KUBERNETES) {
        return Outcome::Failed.with(format!("{version} is too old; {major}.{minor} or later is needed"));
    }
    Outcome::Ok.with(version)
}

fn operator(cluster: &Cluster, operator: &Installation, if_missing: Outcome) -> Result<Check> {
    let Some(info) = cluster.served(&operator.kind)? else {
        let note = if if_missing == Outcome::Failed { "" } else { " (no Platform here needs it)" };
        return if_missing.with(format!("not installed{note}; {}", operator.install));
    };
    let served = format!("serves {} {}", operator.kind.name, info.versions.join(", "));
    let deployments = Deployments::read(cluster, operator, &cluster.namespace)?;
    if let Some(Outage { message, fix: Advice(fix) | Command(fix) }) = deployments.outage() {
        return if_missing.with(format!("{message}; {fix}"));
    }
    let Some(deployment) = deployments.watching().next() else {
        return Outcome::Warning
            .with(format!("the cluster {served}, but no Deployment has the operator's usual labels"));
    };
    let version = image_tag(deployment).unwrap_or("an untagged image");
    match operator.oldest.zip(major_minor(version)) {
        Some(((major, minor), found)) if found < (major, minor) => Outcome::Warning
            .with(format!("{version} is older than {major}.{minor}, the oldest that is tested; upgrade it")),
        _ => Outcome::Ok.with(format!("{version} runs in {} and {served}", deployment.namespace())),
    }
}

fn storage(cluster: &Cluster, components: &[&Value]) -> Result<Check> {
    let classes = cluster.list(&kinds::STORAGE_CLASS, "", "", "")?;
    let with_servers = operators::ALL.iter().map(|it| it.profile()).filter(|it| it.servers.is_some());
    let types = with_servers.flat_map(|it| it.components);
    let bodies = |name| components.iter().filter_map(move |component| operators::managed(component, name));
    let stateful: Vec<_> = types.flat_map(|it| bodies(it.name)).collect();
    let volumes = stateful.iter().flat_map(|body| [*body].into_iter().chain(items(body, "/pools")));
    let mut named = volumes.filter_map(|body| body["storageClass"].as_str()).filter(|name| !name.contains("${"));
    if let Some(name) = named.find(|name| !classes.iter().any(|class| class.name() == *name)) {
        return Outcome::Failed.with(format!("there is no StorageClass \"{name}\"; see kubectl get storageclass"));
    }
    // With several defaults, Kubernetes takes the newest.
    let defaults = classes.iter().filter(|class| class.annotation(DEFAULT_CLASS) == Some("true"));
    let no_default = "there is no default StorageClass; mark one as the default, or set storageClass";
    match defaults.max_by_key(|class| class.time("/metadata/creationTimestamp")) {
        Some(class) if *class.at("/allowVolumeExpansion") == true => {
            Outcome::Ok.with(format!("the default class, {}, can grow volumes", class.name()))
        }
        Some(class) => Outcome::Warning.with(format!("the default class, {}, cannot grow volumes", class.name())),
        None if stateful.iter().any(|body| body.get("storageClass").is_none()) => Outcome::Failed.with(no_default),
        None => Outcome::Warning.with(no_default),
    }
}

fn own_rights(cluster: &Cluster) -> Result<Check> {
    let rules = [
        Rule::new(names::GROUP, "platforms", &["get", "watch", "create", "patch"]),
        Rule::new("", "pods", &["list"]),
        Rule::new("", "pods/log", &["get"]),
        Rule::new("", "events", &["list"]),
    ];
    match rights::denied(cluster, Subject::User, &cluster.namespace, &rules)?.join(", ").as_str() {
        "" => Outcome::Ok.with(format!("enough for namespace {}", cluster.namespace)),
        denied => Outcome::Warning.with(format!("in namespace {} you cannot {denied}", cluster.namespace)),
    }
}

fn controller_rights(cluster: &Cluster) -> Result<Check> {
    /// A controller with no role at all lacks some two hundred.
    const SHOWN: usize = 8;
    let deployments = Deployments::read(cluster, &CONTROLLER, &cluster.namespace)?;
    let deployment = deployments.watching().next().context("its Deployment was not found")?;
    let name = deployment.at("/spec/template/spec/serviceAccountName").as_str().unwrap_or("default");
    let account = Subject::Account { namespace: deployment.namespace(), name };
    let mut denied = rights::denied(cluster, account, &cluster.namespace, &rights::of_controller()?)?;
    if denied.is_empty() {
        return Outcome::Ok.with(format!("enough for namespace {}", cluster.namespace));
    }
    if denied.len() > SHOWN {
        let rest = denied.split_off(SHOWN);
        denied.push(format!("and {} more", rest.len()));
    }
    Outcome::Failed.with(format!("{name} cannot {}; reinstall the chart with its RBAC rules", denied.join(", ")))
}
