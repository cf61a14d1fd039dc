//! A major upgrade of PostgreSQL, which is offline and one-way.
//!
//! 1. While the database still serves, a Job tries the new image and a Backup completes. See `preflight`.
//! 2. The Cluster gets the new image, and CloudNativePG runs `pg_upgrade`.
//! 3. Once the data is of the new version, the WAL goes to a new archive and a new schedule takes a base backup.
//!
//! The archive changes last, so that the old one gets the final WAL and goes on whole if the upgrade is taken back.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::archive::{self, Archive};
use super::image;
use super::objects::of_cluster;
use crate::kube::{Object, View, kinds, text};
use crate::model::{Cause, Proof, Reason, State, Verdict, known};

/// The annotation on a Cluster that has been asked to upgrade: a [`Pending`].
pub(super) const UPGRADING: &str = "platform-operator.dev/upgrading";
/// The annotation with the major version of which an upgraded Cluster has had a base backup. CloudNativePG's own
/// condition forgets that whenever the next backup starts.
const BACKED_UP: &str = "platform-operator.dev/backed-up";
const PHASE: &str = "Upgrading Postgres major version";

/// An upgrade that has been written, and whose archive has not been closed.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Pending {
    pub from: Archive,
    /// The component names the archive, and so will move it afterwards.
    pub moves_archive: bool,
}

impl Pending {
    pub fn of(cluster: &Value) -> Option<Self> {
        serde_json::from_str(cluster["metadata"]["annotations"][UPGRADING].as_str()?).ok()
    }
}

/// The major versions of a Cluster's data and of a manifest, if the manifest's is the later one.
#[derive(Clone, Copy)]
pub(super) struct Leap {
    pub from: i64,
    pub to: i64,
}

impl Leap {
    pub fn of(desired: &Value, live: &Object) -> Option<Self> {
        let (from, to) = image::data_major(live).zip(image::asked_major(desired))?;
        (from < to).then_some(Self { from, to })
    }

    /// As [`Self::of`], unless the live Cluster has been given that version already.
    pub fn ahead(desired: &Value, live: &Object) -> Option<Self> {
        Self::of(desired, live).filter(|it| image::asked_major(&live.json) != Some(it.to))
    }
}

/// A Cluster's earlier archives, with the one that an upgrade has just ended.
pub(super) fn earlier_archives(live: &Object, now: Timestamp) -> Vec<Archive> {
    // The Cluster stopped being Ready when the upgrade began. Unlike `now`, that time is the same in every pass.
    let stopped = live.condition("Ready").and_then(|it| text(it, "/lastTransitionTime").parse().ok());
    let ended = ended_archive(live).map(|it| Archive { until: stopped.or(Some(now)), ..it });
    archive::earlier(live).into_iter().chain(ended).collect()
}

fn ended_archive(live: &Object) -> Option<Archive> {
    Pending::of(&live.json).map(|it| it.from).filter(|from| image::data_major(live) > from.major)
}

/// The major version to which a Cluster has been upgraded, if it ever was.
pub(super) fn upgraded_to(live: &Object) -> Option<i64> {
    let was_upgraded = ended_archive(live).is_some() || last_upgrade(live).is_some();
    // A backup tool restores a Cluster without its status.
    Archive::of(live).major.filter(|_| was_upgraded)
}

fn last_upgrade(live: &Object) -> Option<Archive> {
    archive::earlier(live).pop().filter(|it| it.cluster == live.name())
}

/// Whether a Cluster has been upgraded and has no base backup of the new version.
pub(super) fn lacks_base_backup(live: &Object) -> bool {
    let last = live.if_true("LastBackupSucceeded").and_then(|it| text(it, "/lastTransitionTime").parse().ok());
    let is_known = live.annotation(BACKED_UP).and_then(|it| it.parse().ok()) == Archive::of(live).major;
    ended_archive(live).is_some() || !is_known && last_upgrade(live).is_some_and(|old| last <= old.until)
}

/// The patch that notes the first base backup after an upgrade.
pub(super) fn note_base_backup(live: &Object) -> Option<Value> {
    let major = upgraded_to(live).filter(|_| !lacks_base_backup(live))?.to_string();
    (live.annotation(BACKED_UP) != Some(&major)).then(|| json!({"metadata": {"annotations": {BACKED_UP: major}}}))
}

/// The advice for an edit that asks for the version before an upgrade.
pub(super) fn way_back(live: &Object, major: i64) -> Option<String> {
    let old = archive::earlier(live).into_iter().rfind(|it| it.major == Some(major) && it.store.is_some())?;
    let restore = format!("restore: {{id: <a new id>, source: {}}}", old.server);
    Some(format!("or add {restore} to go back to the data as it was before the upgrade"))
}

/// A running or failed `pg_upgrade`. CloudNativePG shows both as the same phase, and never tries a second time.
pub(super) fn not_upgrading(cluster: &Object, view: &dyn View) -> Proof {
    if cluster.text("/status/phase") != PHASE {
        return Ok(());
    }
    let jobs = known(of_cluster(view, kinds::JOB, cluster), "its Jobs")?;
    let is_upgrade = |job: &Object| job.label("cnpg.io/jobRole") == Some("major-upgrade");
    let failed = jobs.iter().find(|job| is_upgrade(job) && job.is("Failed") && !job.is_terminating());
    let verdict = match (Leap::of(&cluster.json, cluster), failed) {
        (Some(_), Some(_)) => Verdict::of(
            Reason::UpgradeFailed,
            format!("pg_upgrade has failed, and the database is down; {}", undo(cluster)),
        ),
        (Some(Leap { from, to }), None) => {
            Verdict::of(Reason::MajorUpgrade, format!("The database is down for its upgrade from {from} to {to}"))
        }
        // Only recent releases of CloudNativePG remove that Job themselves.
        (None, Some(job)) => Verdict::of(Reason::MajorUpgrade, format!("If {} stays, delete it to start", job.key())),
        (None, None) => return Ok(()),
    };
    Err(verdict.into())
}

fn undo(cluster: &Object) -> String {
    let from = image::data_major(cluster).unwrap_or_default();
    format!("go back to PostgreSQL {from} ({}) to start it with its data unchanged", image::of_data(cluster))
}

/// Adds to a fault of the upgrade's pod the outage and the way back, which its own advice would leave out.
pub(super) fn with_outage(cluster: &Object, fault: Cause, view: &dyn View) -> Cause {
    match not_upgrading(cluster, view).err().filter(|_| Leap::of(&cluster.json, cluster).is_some()) {
        None => fault,
        Some(verdict) if verdict.state == State::Failed => {
            let message = format!("{}. {}", verdict.message, fault.message);
            let fix = format!("Undo the change of version: {}", undo(cluster));
            Cause { reason: Reason::UpgradeFailed, message, fix, ..fault }
        }
        Some(_) => {
            let message = format!("the database is down for a major upgrade, and {}", fault.message);
            Cause { message, fix: format!("{}. Or {}", fault.fix, undo(cluster)), ..fault }
        }
    }
}
