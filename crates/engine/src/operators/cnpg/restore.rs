//! `postgres.restore`: which archive a new Cluster reads, and whether that can give what is asked for.

use jiff::Timestamp;
use platform_api::{Postgres, Restore};
use serde_json::{Value, json};

use super::archive::{self, Archive, Destination, History};
use super::objects::{BACKUP, BARMAN, CLUSTER, OBJECT_STORE};
use super::{image, upgrade};
use crate::kube::{ObjectKey, Path, Seen, at, edit, naming};
use crate::model::Problem;
use crate::render::{Context, Pinned, ensure};

const SOURCE: &str = "/spec/externalClusters/0/plugin/parameters";

/// A restore, with the database that it replaces.
pub(super) struct Recovery<'a> {
    context: &'a Context<'a>,
    restore: &'a Restore,
    /// The new Cluster.
    new: &'a Pinned,
    /// The Cluster that is being replaced. It is looked up only until the new one exists.
    pub old: Pinned,
    history: History,
    time: Option<Timestamp>,
}

impl<'a> Recovery<'a> {
    /// `name` is the new Cluster's, and `first` that of the Cluster before any restore.
    pub fn new(
        context: &'a Context<'a>,
        restore: &'a Restore,
        new: &'a Pinned,
        name: &str,
        first: &str,
    ) -> Result<Self, Problem> {
        let time = restore.target_time.as_ref().map(|time| time.parse()).transpose().map_err(|_| {
            let message = "write a time with its zone, such as \"2030-01-31T09:00:00Z\"";
            Problem::invalid(Path::of("postgres.restore.targetTime"), message)
        })?;
        let noted = context.memo::<History>("cluster").filter(|it| it.present.cluster != name);
        let noted = noted.unwrap_or_else(|| History {
            present: Archive::named(replaced_in_status(context, name).unwrap_or(first)),
            earlier: Vec::new(),
        });
        let old = if new.live.is_none() { context.pinned(CLUSTER, &noted.present.cluster) } else { Pinned::default() };
        let history = old.live.as_deref().map_or(noted, History::of);
        Ok(Self { context, restore, new, old, history, time })
    }

    /// The archive to read, unless it is one that we know nothing of.
    fn archive(&self) -> Option<&Archive> {
        match &self.restore.source {
            _ if self.restore.backup.is_some() => None,
            Some(source) => self.history.named(source),
            None => Some(self.history.holding(self.time)),
        }
    }

    /// An image that can read what is restored.
    pub fn image(&self) -> Option<&str> {
        self.archive().unwrap_or(&self.history.present).image.as_deref()
    }

    /// The archives that the new Cluster will list as its earlier ones.
    pub fn earlier_archives(&self) -> Vec<Archive> {
        self.history.all().filter(|it| it.store.is_some()).cloned().collect()
    }

    /// Makes a Cluster's manifest recover. `login` has the `database` and `owner` of its bootstrap.
    pub fn write(&self, cluster: &mut Value, postgres: &Postgres, mut login: Value) -> Result<(), Problem> {
        let (restore, path) = (self.restore, Path::of("postgres.restore"));
        // Another method would take the place of ours, and dependents would move to a database without the data.
        let overridden = &self.context.override_of("cluster")["spec"]["bootstrap"];
        for method in ["initdb", "pg_basebackup"].into_iter().filter(|it| overridden[it].is_object()) {
            let is_removal = overridden[method]["$patch"] == "delete";
            let place = || Path::of("overrides.cluster.spec.bootstrap").key(method);
            ensure(is_removal, place, "a restored Cluster is not bootstrapped this way; remove this override")?;
        }
        login["recoveryTarget"] = json!(restore.target_time.as_ref().map(|time| json!({"targetTime": time})));
        if let Some(backup) = &restore.backup {
            login["backup"] = json!({"name": backup});
        } else {
            let message =
                "there is nothing to restore from; set restore.objectStore, backup.objectStore or restore.backup";
            let store = self.store(postgres).ok_or_else(|| Problem::invalid(path.clone(), message))?;
            let server = restore.source.clone().or_else(|| self.new.text(&format!("{SOURCE}/serverName")));
            let server = server.unwrap_or_else(|| self.history.holding(self.time).server.clone());
            let plugin = json!({"name": BARMAN, "parameters": {"barmanObjectName": store, "serverName": server}});
            login["source"] = "origin".into();
            cluster["spec"]["externalClusters"] = json!([{"name": "origin", "plugin": plugin}]);
        }
        cluster["spec"]["bootstrap"] = json!({"recovery": login});
        edit::drop_nulls(cluster);

        let outcome = self.context.overridden("cluster", cluster.clone());
        let source = format!("{SOURCE}/serverName");
        let fixed = ["/spec/bootstrap/recovery/recoveryTarget", "/spec/bootstrap/recovery/backup", &source];
        let unchanged = fixed.iter().all(|pointer| at(&outcome, pointer) == at(&self.new.applied, pointer));
        let message = "this restore has already begun, so changing it would do nothing; give the new one a new id";
        ensure(unchanged || self.new.applied.is_null(), || path.key("id"), message)
    }

    fn store(&self, postgres: &Postgres) -> Option<String> {
        let own = postgres.backup.as_ref().and_then(|it| it.object_store.clone());
        let read = self.new.text(&format!("{SOURCE}/barmanObjectName"));
        self.restore.object_store.clone().or(match self.new.live.as_deref() {
            None => self.archive().and_then(|it| it.store.clone()).or(own),
            Some(live) if archive::earlier(live).is_empty() => own.or(read),
            // The archive may be in another store than the one that the new Cluster writes to.
            Some(_) => read.or(own),
        })
    }

    /// Why a Cluster that does not exist yet would fail, or would come up with older data than was asked for.
    pub fn doubt(&self, cluster: &Value) -> Option<String> {
        let outcome = self.context.overridden("cluster", cluster.clone());
        let asked = image::asked_major(&outcome);
        match &self.restore.backup {
            _ if self.new.live.is_some() => None,
            Some(name) => self.other_major_in_backup(name, asked?),
            None => (self.other_major(asked).or_else(|| self.no_base_backup())).or_else(|| overwrites_source(&outcome)),
        }
    }

    fn other_major_in_backup(&self, name: &str, asked: i64) -> Option<String> {
        let has = self.look_up(ObjectKey::new(BACKUP, self.context.namespace(), name))?["majorVersion"].as_i64()?;
        (has != asked)
            .then(|| format!("Backup {name} is of PostgreSQL {has}, not {asked}; restore it with version {has}"))
    }

    fn other_major(&self, asked: Option<i64>) -> Option<String> {
        // An archive that release 0.1.0 went on with after an upgrade also has the version before it.
        let is_spelt_out = self.restore.source.is_some() && self.time.is_some();
        let archive = self.archive().filter(|_| !is_spelt_out)?;
        let (has, asked) = archive.major.zip(asked).filter(|(has, asked)| has != asked)?;
        let what = match (&self.restore.source, &self.restore.target_time) {
            (Some(source), _) => format!("the archive {source} is"),
            (None, Some(time)) => format!("the state at {time} is in the archive {}, which is", archive.server),
            (None, None) => format!("the latest state is in the archive {}, which is", archive.server),
        };
        let mut message = format!("{what} of PostgreSQL {has}, not {asked}; restore it with version {has}");
        if let Some(old) = self.history.earlier.iter().rfind(|it| it.major == Some(asked) && asked < has) {
            message += &format!(", or set restore.source: {} to give up all that was written since", old.server);
        }
        Some(message)
    }

    /// WAL can only be replayed onto a base backup from the same archive.
    fn no_base_backup(&self) -> Option<String> {
        let archive = self.archive()?;
        let (server, store) = (&archive.server, archive.store.as_ref()?);
        let status = self.look_up(ObjectKey::new(OBJECT_STORE, self.context.namespace(), store)).unwrap_or_default();
        let first = status["serverRecoveryWindow"][server]["firstRecoverabilityPoint"].as_str();
        if let Some(first) = first.filter(|first| self.time.zip(first.parse().ok()).is_some_and(|(time, it)| time < it))
        {
            return Some(format!("the archive {server} begins at {first}; set a later targetTime, or another source"));
        }
        let is_present = first.is_none() && *archive == self.history.present;
        let old = self.old.live.as_deref().filter(|old| is_present && upgrade::lacks_base_backup(old))?;
        let back = self.history.earlier.last().map(|it| format!(", or set restore.source: {}", it.server));
        let fix = format!("wait until BackupHealthy is True{}", back.unwrap_or_default());
        Some(format!("{} has had no base backup since its major upgrade; {fix}", old.key()))
    }

    /// An object's status. The Platform's account need not be able to read it.
    fn look_up(&self, key: ObjectKey) -> Option<Value> {
        let view = self.context.inputs.view;
        let seen = naming::is_object_name(&key.name).then(|| view.get(&key))?;
        if seen == Seen::Unknown && view.trouble(&key.kind).is_none() {
            self.context.unreadable.set(Some(key.kind));
        }
        Some(seen.object()?.at("/status").clone())
    }
}

/// The Cluster that status shows as last in use, for a Platform whose ledger has none.
fn replaced_in_status<'a>(context: &'a Context, new: &str) -> Option<&'a str> {
    // Once the new Cluster has taken over the step, status lists the old one as `<unit>.cluster@...`.
    let prefix = format!("{}.cluster@", context.unit);
    let replaced = context.reported().iter().filter(|step| step.name.starts_with(&prefix));
    let steps = context.previous("cluster").into_iter().chain(replaced);
    let used = steps.filter(|step| step.applied.as_ref().is_some_and(|applied| !applied.unused));
    used.filter_map(|step| Some(&*step.object.as_ref()?.name)).find(|it| *it != new)
}

fn overwrites_source(cluster: &Value) -> Option<String> {
    let source = json!({"spec": {"plugins": [at(cluster, "/spec/externalClusters/0/plugin")]}});
    let message = "the new Cluster would write into the archive that it reads; change serverName in overrides.cluster";
    (Destination::of(cluster)? == Destination::of(&source)?).then(|| message.into())
}
