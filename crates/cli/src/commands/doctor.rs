//! `doctor`: whether a cluster has what Platforms need.

use std::collections::BTreeSet;
use std::process::ExitCode;

use anyhow::Result;
use platform_engine::kinds;
use platform_engine::object::{Kind, Object, ObjectKey, items, text};
use serde::Serialize;
use serde_json::{Value, json};

use crate::cluster::{BLUEPRINT, Cluster, PLATFORM};
use crate::input::{self, Files};
use crate::operators::{self, Operator};
use crate::term::{self, BOLD, Format, GREEN, Line, PLAIN, RED, YELLOW};

const OLDEST_KUBERNETES: (u32, u32) = (1, 29);
const DEFAULT_CLASS: &str = "storageclass.kubernetes.io/is-default-class";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: Files,
    /// Print the checks as data
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    Ok,
    Warning,
    Failed,
}

#[derive(Serialize)]
pub struct Check {
    check: &'static str,
    outcome: Outcome,
    message: String,
}

type Finding = Result<(Outcome, String)>;

pub fn run(args: &Args, cluster: &Cluster) -> Result<ExitCode> {
    let platforms = if args.files.paths.is_empty() {
        cluster.list(&PLATFORM, &cluster.namespace, "", "").unwrap_or_default()
    } else {
        let (documents, problems) = args.files.read()?;
        input::report(&problems);
        anyhow::ensure!(problems.is_empty(), "cannot read the manifests");
        documents
            .into_iter()
            .filter(|document| [PLATFORM, BLUEPRINT].contains(&document.kind()))
            .map(|document| document.value)
            .collect()
    };
    let checks = examine(cluster, &platforms)?;
    match args.output {
        Some(format) => format.print(&json!({"items": checks}))?,
        None => term::print(lines(&checks, term::width()))?,
    }
    Ok(u8::from(checks.iter().any(|check| check.outcome == Outcome::Failed)).into())
}

pub fn lines(checks: &[Check], width: usize) -> Vec<Line> {
    let line = |check: &Check| {
        let mark = match check.outcome {
            Outcome::Ok => Line::new(GREEN, "✓"),
            Outcome::Warning => Line::new(YELLOW, "!"),
            Outcome::Failed => Line::new(RED, "✗"),
        };
        mark.add(BOLD, format!(" {:21}", check.check)).wrap(PLAIN, &check.message, width)
    };
    checks.iter().flat_map(line).collect()
}

/// Runs every check. Something missing is a failure if one of the Platforms needs it, and a warning otherwise.
pub fn examine(cluster: &Cluster, platforms: &[Value]) -> Result<Vec<Check>> {
    let used: BTreeSet<_> = platforms.iter().map(|platform| text(platform, "/spec/blueprint/name")).collect();
    let blueprints = used.iter().filter_map(|name| cluster.get(&ObjectKey::new(BLUEPRINT, "", name)).ok().flatten());
    let blueprints: Vec<_> = blueprints.collect();
    let components = platforms.iter().chain(&blueprints).flat_map(|manifest| items(manifest, "/spec/components"));
    // Whether a component with `when` is needed depends on who asks.
    let components: Vec<_> = components.filter(|component| component.get("when").is_none()).collect();
    let managed = |type_: &str| -> Vec<&Value> {
        let bodies = components.iter().filter_map(|component| component.get(type_));
        bodies.filter(|body| body.get("external").is_none()).collect()
    };
    let (postgres, kafka) = (managed("postgres"), managed("kafka"));
    let barman = postgres
        .iter()
        .any(|body| body["backup"]["objectStore"].is_string() || body["restore"]["objectStore"].is_string());

    let version = cluster.fetch("/version")?.unwrap_or_default();
    let findings = [
        ("Kubernetes", Ok(kubernetes(text(&version, "/gitVersion")))),
        (operators::CONTROLLER.name, operator(cluster, &operators::CONTROLLER, true)),
        (operators::CNPG.name, operator(cluster, &operators::CNPG, !postgres.is_empty())),
        (operators::BARMAN.name, operator(cluster, &operators::BARMAN, barman)),
        (operators::STRIMZI.name, operator(cluster, &operators::STRIMZI, !kafka.is_empty())),
        ("Storage", storage(cluster, &[postgres, kafka].concat())),
        ("Your rights", own_rights(cluster)),
        ("Controller's rights", controller_rights(cluster)),
    ];
    let checks = findings.into_iter().map(|(check, finding)| {
        let (outcome, message) = finding.unwrap_or_else(|error| (Outcome::Warning, format!("not checked: {error}")));
        Check { check, outcome, message }
    });
    Ok(checks.collect())
}

fn kubernetes(version: &str) -> (Outcome, String) {
    if operators::major_minor(version).is_some_and(|found| found < OLDEST_KUBERNETES) {
        let (major, minor) = OLDEST_KUBERNETES;
        return (Outcome::Failed, format!("{version} is too old; {major}.{minor} or later is needed"));
    }
    (Outcome::Ok, version.to_owned())
}

fn operator(cluster: &Cluster, operator: &Operator, needed: bool) -> Finding {
    let bad = if needed { Outcome::Failed } else { Outcome::Warning };
    let Some(info) = cluster.served(&operator.kind)? else {
        let need = if needed { "" } else { " (no Platform here needs it)" };
        return Ok((bad, format!("not installed{need}; {}", operator.install)));
    };
    let served = format!("serves {} {}", operator.kind.name, info.versions.join(", "));
    let deployments = operator.deployments(cluster)?;
    if let Some((problem, fix)) = operator.obstacle(&deployments, &cluster.namespace) {
        return Ok((bad, format!("{problem}; {fix}")));
    }
    let Some(deployment) = deployments.iter().find(|deployment| operator.watches(deployment, &cluster.namespace))
    else {
        return Ok((
            Outcome::Warning,
            format!("the cluster {served}, but no Deployment has the operator's usual labels"),
        ));
    };
    let version = operators::version(deployment).unwrap_or("an untagged image");
    Ok(match operator.oldest.zip(operators::major_minor(version)) {
        Some(((major, minor), found)) if found < (major, minor) => (
            Outcome::Warning,
            format!("{version} is older than {major}.{minor}, the oldest that is tested; upgrade it"),
        ),
        _ => (Outcome::Ok, format!("{version} runs in {} and {served}", deployment.namespace())),
    })
}

fn storage(cluster: &Cluster, stateful: &[&Value]) -> Finding {
    let classes: Vec<Object> = cluster.list(&kinds::STORAGE_CLASS, "", "", "")?.into_iter().map(Object::from).collect();
    let users = stateful.iter().flat_map(|body| [*body].into_iter().chain(items(body, "/pools")));
    let mut named = users.filter_map(|body| body["storageClass"].as_str()).filter(|name| !name.contains("${"));
    if let Some(name) = named.find(|name| !classes.iter().any(|class| class.name() == *name)) {
        return Ok((Outcome::Failed, format!("there is no StorageClass \"{name}\"; see kubectl get storageclass")));
    }
    // With several defaults, Kubernetes takes the newest.
    let defaults = classes.iter().filter(|class| class.annotation(DEFAULT_CLASS) == Some("true"));
    Ok(match defaults.max_by_key(|class| class.time("/metadata/creationTimestamp")) {
        Some(class) if *class.at("/allowVolumeExpansion") == true => {
            (Outcome::Ok, format!("the default class, {}, can grow volumes", class.name()))
        }
        Some(class) => (Outcome::Warning, format!("the default class, {}, cannot grow volumes", class.name())),
        None => {
            let needed = stateful.iter().any(|body| body.get("storageClass").is_none());
            let message = "there is no default StorageClass; mark one as the default, or set storageClass".into();
            (if needed { Outcome::Failed } else { Outcome::Warning }, message)
        }
    })
}

/// Of some verbs on some kinds, those that are denied in the namespace, to us or to a service account.
fn denied(cluster: &Cluster, account: Option<(&str, &str)>, wanted: &[(&str, Kind, &str)]) -> Result<Vec<String>> {
    let review = if account.is_some() { "SubjectAccessReview" } else { "SelfSubjectAccessReview" };
    let url = format!("/apis/authorization.k8s.io/v1/{}s", review.to_lowercase());
    let mut denied = Vec::new();
    for (verb, kind, subresource) in wanted {
        let Some(info) = cluster.served(kind)? else { continue };
        let mut spec = json!({"resourceAttributes": {
            "namespace": cluster.namespace, "verb": verb,
            "group": kind.group, "resource": info.plural, "subresource": subresource,
        }});
        if let Some((namespace, name)) = account {
            spec["user"] = format!("system:serviceaccount:{namespace}:{name}").into();
            spec["groups"] = json!(["system:serviceaccounts", format!("system:serviceaccounts:{namespace}")]);
        }
        let answer =
            cluster.post(&url, &json!({"apiVersion": "authorization.k8s.io/v1", "kind": review, "spec": spec}))?;
        if answer["status"]["allowed"] != true {
            denied.push(format!("{verb} {}/{subresource}", info.plural).trim_end_matches('/').to_owned());
        }
    }
    Ok(denied)
}

fn own_rights(cluster: &Cluster) -> Finding {
    let mut wanted = ["get", "watch", "create", "patch"].map(|verb| (verb, PLATFORM, "")).to_vec();
    wanted.extend([("list", kinds::POD, ""), ("get", kinds::POD, "log"), ("list", kinds::EVENT, "")]);
    Ok(match denied(cluster, None, &wanted)?.join(", ") {
        denied if denied.is_empty() => (Outcome::Ok, format!("enough for namespace {}", cluster.namespace)),
        denied => (Outcome::Warning, format!("in namespace {} you cannot {denied}", cluster.namespace)),
    })
}

fn controller_rights(cluster: &Cluster) -> Finding {
    let deployments = operators::CONTROLLER.deployments(cluster)?;
    let found = deployments.iter().find(|deployment| operators::CONTROLLER.watches(deployment, &cluster.namespace));
    let Some(deployment) = found else { anyhow::bail!("its Deployment was not found") };
    let account = deployment.at("/spec/template/spec/serviceAccountName").as_str().unwrap_or("default");
    let mut wanted = vec![("watch", PLATFORM, ""), ("patch", PLATFORM, "status"), ("watch", kinds::POD, "")];
    let written = [kinds::CLUSTER, kinds::KAFKA, kinds::DEPLOYMENT, kinds::JOB, kinds::SERVICE, kinds::SECRET];
    wanted.extend(written.iter().flat_map(|kind| ["watch", "patch"].map(|verb| (verb, kind.clone(), ""))));
    Ok(match denied(cluster, Some((deployment.namespace(), account)), &wanted)?.join(", ") {
        denied if denied.is_empty() => (Outcome::Ok, format!("enough for namespace {}", cluster.namespace)),
        denied => (Outcome::Failed, format!("{account} cannot {denied}; reinstall the chart with its RBAC rules")),
    })
}
