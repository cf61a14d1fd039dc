//! What a Platform must remember when a backup tool restores it without its status.

use std::collections::{BTreeMap, BTreeSet};

use platform_api::{Platform, names};
use serde::{Deserialize, Serialize};

use crate::kube::{Kind, ObjectKey, naming};

/// How many values of `runKey` are remembered for each job.
const RUN_KEYS: usize = 32;
const KEY_PREFIX: &str = "key:";

/// A Platform's `ledger` annotation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    /// The Platform, as `namespace/name`: a copy of its manifest under another name starts afresh.
    pub platform: String,
    /// Where to look for children when status is lost: `Kind.group`, with `/namespace` if that is not the Platform's.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub kinds: BTreeSet<String>,
    /// Completed runs by Job name, the latest last.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub jobs: BTreeMap<String, Vec<String>>,
    /// The objects with data that has been in use, as `Kind/name`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub data: BTreeSet<String>,
    /// The BlueprintRevision that its steps follow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
}

/// What makes one run of a job differ from another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RunId {
    /// A digest of its fields. Going back to earlier fields runs it again.
    Fields(String),
    /// A digest of its `runKey`. Each runs once.
    Key(String),
    /// Nothing: any completed run will do.
    Once,
}

impl RunId {
    /// The form that the ledger and the Job's record hold.
    pub fn text(&self) -> String {
        match self {
            Self::Fields(digest) => digest.clone(),
            Self::Key(digest) => format!("{KEY_PREFIX}{digest}"),
            Self::Once => "once".into(),
        }
    }
}

impl Ledger {
    /// A Platform's ledger; an empty one if it has none of its own.
    pub fn of(platform: &Platform) -> Self {
        let id = platform_id(platform);
        annotation(platform, names::LEDGER)
            .and_then(|text| serde_json::from_str::<Self>(text).ok())
            .filter(|ledger| ledger.platform == id)
            .unwrap_or(Self { platform: id, ..Self::default() })
    }

    /// Whether a job has no need to run.
    pub fn is_done(&self, job: &str, run: &RunId) -> bool {
        self.jobs.get(job).is_some_and(|runs| match run {
            RunId::Fields(digest) => runs.last() == Some(digest),
            RunId::Key(_) => runs.contains(&run.text()),
            RunId::Once => true,
        })
    }

    pub(crate) fn complete(&mut self, job: &str, run: &str) {
        let runs = self.jobs.entry(job.into()).or_default();
        if runs.last().is_none_or(|last| last != run) {
            runs.retain(|earlier| earlier.starts_with(KEY_PREFIX) && earlier != run);
            runs.push(run.into());
            runs.drain(..runs.len().saturating_sub(RUN_KEYS));
        }
    }

    pub(crate) fn place(key: &ObjectKey, home: &str) -> String {
        if key.namespace == home { key.kind.to_string() } else { format!("{}/{}", key.kind, key.namespace) }
    }

    /// The kinds and namespaces that may hold children.
    pub fn places<'a>(&'a self, home: &'a str) -> impl Iterator<Item = (Kind, &'a str)> {
        self.kinds.iter().filter_map(move |place| {
            let (kind, namespace) = place.split_once('/').unwrap_or((place, home));
            let valid = namespace.is_empty() || naming::is_label(namespace);
            Some((Kind::parse(kind).filter(|_| valid)?, namespace))
        })
    }
}

/// A Platform's `namespace/name`.
pub fn platform_id(platform: &Platform) -> String {
    format!("{}/{}", namespace(platform), name(platform))
}

/// A Platform's name.
pub fn name(platform: &Platform) -> &str {
    platform.metadata.name.as_deref().unwrap_or_default()
}

/// A Platform's namespace.
pub fn namespace(platform: &Platform) -> &str {
    platform.metadata.namespace.as_deref().unwrap_or("default")
}

/// One of a Platform's annotations.
pub fn annotation<'a>(platform: &'a Platform, key: &str) -> Option<&'a str> {
    platform.metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

/// Whether the value of an annotation such as `approve` lists a token.
pub(crate) fn lists(tokens: &str, token: &str) -> bool {
    tokens.split(',').any(|it| it.trim() == token)
}
