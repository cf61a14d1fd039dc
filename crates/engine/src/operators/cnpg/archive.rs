//! Where a database's WAL and base backups are, now and in the past.
//!
//! Neither a major upgrade nor a restore continues an archive, so each starts another. The Cluster lists the earlier
//! ones in an annotation, and the ledger has a copy for the day that the Cluster is lost.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::image;
use super::objects::BARMAN;
use crate::kube::{Object, at, edit, items, or, text};

/// The annotation that lists a Cluster's earlier archives.
const EARLIER: &str = "platform-operator.dev/earlier-archives";
/// How many of them are remembered.
const REMEMBERED: usize = 8;

/// A path in an object store.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Destination<'a> {
    /// The ObjectStore's name, or the URL for CloudNativePG's built-in Barman.
    store: &'a str,
    server: &'a str,
}

impl<'a> Destination<'a> {
    /// Where a Cluster archives its WAL, if it does.
    pub fn of(cluster: &'a Value) -> Option<Self> {
        let name = text(cluster, "/metadata/name");
        let built_in = Some(at(cluster, "/spec/backup/barmanObjectStore")).filter(|it| it.is_object());
        let (settings, store) = match barman_plugin(cluster) {
            Some(plugin) => (&plugin["parameters"], "/barmanObjectName"),
            None => (built_in?, "/destinationPath"),
        };
        Some(Self { store: text(settings, store), server: or(text(settings, "/serverName"), name) })
    }
}

/// A Cluster's entry for the Barman Cloud plugin, if that is on.
pub(super) fn barman_plugin(cluster: &Value) -> Option<&Value> {
    items(cluster, "/spec/plugins").iter().find(|it| it["name"] == BARMAN && it["enabled"] != false)
}

/// What one Cluster has archived on one major version.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Archive {
    pub cluster: String,
    /// Its path in the object store.
    pub server: String,
    /// The ObjectStore, if the plugin wrote it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub store: Option<String>,
    /// An image that can read it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub major: Option<i64>,
    /// When the next archive took over. A restored Cluster's annotation leaves this out, for its own creation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
}

impl Archive {
    /// That of a Cluster of which only the name is known.
    pub fn named(cluster: &str) -> Self {
        Self { cluster: cluster.into(), server: cluster.into(), ..Self::default() }
    }

    /// The one that a Cluster writes now.
    pub fn of(cluster: &Object) -> Self {
        let destination = Destination::of(&cluster.json);
        Self {
            cluster: cluster.name().into(),
            server: destination.as_ref().map_or(cluster.name(), |it| it.server).into(),
            store: destination.filter(|_| barman_plugin(&cluster.json).is_some()).map(|it| it.store.into()),
            image: Some(image::of_data(cluster)).filter(|it| !it.is_empty()).map(Into::into),
            major: cluster.int("/status/pgDataImageInfo/majorVersion").or_else(|| image::asked_major(&cluster.json)),
            until: None,
        }
    }
}

/// The archives before a Cluster's present one, oldest first, as its annotation has them.
pub(super) fn earlier(cluster: &Object) -> Vec<Archive> {
    cluster.annotation(EARLIER).and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default()
}

/// Lists the earlier archives in a manifest, if there are any.
pub(super) fn annotate(manifest: &mut Value, earlier: &[Archive]) {
    if !earlier.is_empty() {
        let latest = &earlier[earlier.len().saturating_sub(REMEMBERED)..];
        edit::set(manifest, &["metadata", "annotations", EARLIER], json!(latest).to_string());
    }
}

/// All of a database's archives.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct History {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<Archive>,
    pub present: Archive,
}

impl History {
    pub fn of(cluster: &Object) -> Self {
        let created = cluster.time("/metadata/creationTimestamp");
        let earlier = earlier(cluster).into_iter().map(|it| Archive { until: it.until.or(created), ..it });
        Self { earlier: earlier.collect(), present: Archive::of(cluster) }
    }

    /// The archive that holds a moment, or the latest state.
    pub fn holding(&self, time: Option<Timestamp>) -> &Archive {
        let has_it = |it: &&Archive| time.zip(it.until).is_some_and(|(time, until)| time <= until);
        self.earlier.iter().find(has_it).unwrap_or(&self.present)
    }

    /// The latest archive at a path.
    pub fn named(&self, server: &str) -> Option<&Archive> {
        self.all().rfind(|it| it.server == server)
    }

    pub fn all(&self) -> impl DoubleEndedIterator<Item = &Archive> {
        self.earlier.iter().chain([&self.present])
    }
}
