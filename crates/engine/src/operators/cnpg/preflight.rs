//! What comes before a major upgrade: its checks, a trial of the new image, and a Backup.

use platform_api::names;
use serde_json::{Value, json};

use super::archive::{self, Archive, Destination};
use super::objects::HIBERNATION;
use super::upgrade::{Leap, Pending, UPGRADING};
use super::{backup, cluster, image};
use crate::kube::{Kind, Object, Path, Served, at, digest, edit, naming, or, text};
use crate::model::{Objection, Reason, Role, Run, RunId, State, Wait, ledger, record};
use crate::operators::refuse_if;
use crate::render::{Context, Draft, Holds, Pinned, manifest};

/// The annotation on a Cluster that keeps its image until it can be backed up.
const PREPARING: &str = "platform-operator.dev/preparing-upgrade";

/// The steps that must come before a Cluster's manifest is written, if that is an upgrade. Marks the manifest.
pub(super) fn prepare(context: &Context, cluster: &mut Value, pinned: &Pinned) -> Vec<Draft> {
    let Some(live) = pinned.live.as_deref() else { return Vec::new() };
    let outcome = context.overridden("cluster", cluster.clone());
    let Some(leap) = Leap::of(&outcome, live) else { return Vec::new() };
    let has_begun = Leap::ahead(&outcome, live).is_none();
    if !has_begun && must_wait(context, &outcome, live) {
        cluster["spec"]["imageName"] = live.at("/spec/imageName").clone();
        edit::set(cluster, &["metadata", "annotations", PREPARING], leap.to.to_string());
        let message = format!("the upgrade to PostgreSQL {} starts once {} can be backed up", leap.to, live.key());
        context.warn(Path::of("postgres"), message);
        return Vec::new();
    }
    // An upgrade that release 0.1.0 began has no annotation, and its Cluster is left as it is.
    if !has_begun || Pending::of(&live.json).is_some() {
        let is_named_by_user = |it: &Value| !at(it, "/parameters/serverName").is_null();
        let overridden = context.override_of("cluster");
        let moves_archive = archive::barman_plugin(cluster).is_some()
            && !archive::barman_plugin(overridden).is_some_and(is_named_by_user);
        let from = Pending::of(&live.json).filter(|it| it.from.major == Some(leap.from));
        let pending = Pending { from: from.map_or_else(|| Archive::of(live), |it| it.from), moves_archive };
        edit::set(cluster, &["metadata", "annotations", UPGRADING], json!(pending).to_string());
    }
    if has_begun {
        return Vec::new();
    }
    let mut drafts = Vec::from_iter(trial(context, &outcome, live, leap));
    let backup = backup::of_running(context, "upgrade-backup", live, &run(live, leap, "backup", ""));
    drafts.extend(backup.map(|draft| draft.after(0..drafts.len(), Wait::Ready)));
    drafts
}

/// The Backup comes before the Cluster's new spec, so it would wait for ever if it needed a part of that spec.
fn must_wait(context: &Context, desired: &Value, live: &Object) -> bool {
    let is_ready = || cluster::verdict(live, context.inputs.view).is_ok_and(|it| it.state == State::Ready);
    live.annotation(HIBERNATION) == Some("on")
        || backup::method(desired).is_some() && backup::method(&live.json).is_none()
        || live.annotation(PREPARING).is_some() && !is_ready()
}

/// Each attempt has runs of its own, because one that is taken back raises the Cluster's generation.
fn run(live: &Object, leap: Leap, purpose: &str, image: &str) -> Run {
    let job = naming::fit(&format!("{}-pg{}-{purpose}", live.name(), leap.to), naming::LABEL);
    Run { job, id: RunId::Fields(digest::of(&json!([live.uid(), live.generation(), image]))), before_delete: false }
}

/// A Job that pulls the new image, and checks its version and distribution. `skip-wait` leaves it out.
fn trial(context: &Context, desired: &Value, live: &Object, leap: Leap) -> Option<Draft> {
    const NOTE: &str = r#". /etc/os-release; echo "$ID $VERSION_ID" > /trial/distribution"#;
    const CHECK: &str = r#"set -e; . /etc/os-release; read -r old < /trial/distribution; read -r new <<END
$ID $VERSION_ID
END
[ "$new" = "$old" ] || { echo "FATAL: the new image is built on $new, and the data is from $old"; exit 1; }
found=`pg_upgrade --version`
case $found in *") $0"*) ;; *) echo "FATAL: the new image has $found, not PostgreSQL $0"; exit 1;; esac"#;
    // The image of a catalog is known only to CloudNativePG.
    let new = desired["spec"]["imageName"].as_str().filter(|_| !context.skips_wait())?;
    let spec = &live.json["spec"];
    let container = |name: &str, image: &str, command: Value| {
        let size = json!({"cpu": "100m", "memory": "64Mi"});
        json!({
            "name": name, "image": image, "command": command, "imagePullPolicy": spec["imagePullPolicy"],
            "resources": {"requests": size, "limits": size},
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            "volumeMounts": [{"name": "trial", "mountPath": "/trial"}],
        })
    };
    // OpenShift chooses the user itself, and refuses any other.
    let constraints = Kind::known("security.openshift.io", "SecurityContextConstraints");
    let user = match context.inputs.view.served(&constraints) {
        Served::As(_) => None,
        Served::Missing | Served::Unknown => Some(spec["postgresUID"].as_i64().unwrap_or(26)),
    };
    let pod = json!({
        "restartPolicy": "Never",
        "automountServiceAccountToken": false,
        // The Cluster's account has the pull secret that CloudNativePG adds by itself.
        "serviceAccountName": or(text(spec, "/serviceAccountName"), live.name()),
        "imagePullSecrets": desired["spec"]["imagePullSecrets"],
        "nodeSelector": spec["affinity"]["nodeSelector"],
        "tolerations": spec["affinity"]["tolerations"],
        "securityContext": {"runAsNonRoot": true, "runAsUser": user, "seccompProfile": {"type": "RuntimeDefault"}},
        "initContainers": [container("old", image::of_data(live), json!(["sh", "-c", NOTE]))],
        "containers": [container("new", new, json!(["sh", "-c", CHECK, leap.to.to_string()]))],
        "volumes": [{"name": "trial", "emptyDir": {}}],
    });
    let labels = json!({names::PLATFORM: ledger::name(context.inputs.platform)});
    let run = run(live, leap, "trial", new);
    let spec = json!({"backoffLimit": 0, "template": {"metadata": {"labels": labels}, "spec": pod}});
    Some(
        Draft::write("upgrade-trial", manifest("batch/v1", "Job", &run.job, spec), Holds::Nothing).role(Role::Job(run)),
    )
}

/// Refuses an upgrade that would corrupt indexes, or leave the database with no backup that can be restored.
pub(super) fn check(desired: &Value, live: &Object) -> Result<(), Objection> {
    let Some(Leap { from, to }) = Leap::ahead(desired, live) else { return Ok(()) };
    let new = text(desired, "/spec/imageName");
    if let Some((old, other)) = image::distribution(image::of_data(live)).zip(image::distribution(new)) {
        let message = format!("spec.imageName cannot go from {old} to {other} in a major upgrade; name a {old} image");
        refuse_if(old != other, Reason::DistributionChange, message)?;
    }
    let message = format!("{} cannot be backed up yet; apply the rest of this edit first, then upgrade", live.key());
    refuse_if(!desired["metadata"]["annotations"][PREPARING].is_null(), Reason::UpgradeUnsafe, message)?;

    let Some(old) = Destination::of(&live.json) else { return Ok(()) };
    // Settings that we have never applied stay on the Cluster.
    let is_theirs = record::last_applied(live).is_none_or(|applied| Destination::of(&applied).is_none());
    let stays = Destination::of(desired).map_or(is_theirs, |new| new == old);
    let message = format!(
        "PostgreSQL {to} would write into the archive of {from}, and neither could be restored; \
         give it another serverName in the same edit, or leave that to postgres.backup.objectStore"
    );
    refuse_if(stays && !Pending::of(desired).is_some_and(|it| it.moves_archive), Reason::UpgradeUnsafe, message)
}

/// What `plan` says of an upgrade.
pub(super) fn disruption(desired: &Value, live: &Object) -> Option<String> {
    let Leap { from, to } = Leap::ahead(desired, live)?;
    let back = match backup::method(&live.json) {
        Some(_) => format!("only a restore leads back to {from}"),
        None => "this database has no backups, so nothing leads back".into(),
    };
    Some(format!(
        "a major upgrade from PostgreSQL {from} to {to} is offline and one-way: every instance stops until pg_upgrade \
         has ended, the replicas are then built anew, and {back}"
    ))
}
