//! The answer to "why is it not Ready?".
#![allow(missing_docs, reason = "most fields are plain from their names")]

use platform_api::Phase;
use serde::Serialize;

use crate::status::{Health, Suggestion};

/// Why a Platform is not Ready.
#[derive(Serialize)]
pub struct Explanation {
    pub name: String,
    pub state: Health,
    pub progress: String,
    #[serde(skip)]
    pub revisions: Option<String>,
    /// In graph order, so the first is the one to fix first.
    pub causes: Vec<Cause>,
    /// The errors of failed reads, such as a missing permission.
    pub unread: Vec<String>,
}

/// One thing that holds a Platform up.
#[derive(Default, Serialize)]
pub struct Cause {
    /// `None` if it concerns the whole Platform.
    pub step: Option<String>,
    pub phase: Option<Phase>,
    pub duration: String,
    pub reason: String,
    pub message: String,
    /// The step's object, then the one at fault below it.
    pub objects: Vec<String>,
    /// Other steps with the same fault.
    pub likewise: Vec<String>,
    /// The steps that wait for these.
    pub blocks: Vec<String>,
    pub events: Vec<String>,
    pub log: Vec<String>,
    pub next: Vec<Suggestion>,
    /// Something is wrong, rather than under way.
    pub fault: bool,
    /// The name of the object at fault, which is all that differs between steps with the same fault.
    #[serde(skip)]
    pub(super) culprit: String,
}

impl Cause {
    fn is_same_fault(&self, other: &Self) -> bool {
        let without_culprit = |it: &Self| it.message.replacen(&format!(" {}", it.culprit), " ", 1);
        let same_evidence = self.log == other.log && self.next.first() == other.next.first();
        self.fault && other.fault && same_evidence && without_culprit(self) == without_culprit(other)
    }
}

/// Reports a fault that several steps share once, under the first of them.
pub(super) fn merge_repeats(causes: Vec<Cause>) -> Vec<Cause> {
    let mut kept: Vec<Cause> = Vec::new();
    for mut cause in causes {
        let Some(first) = kept.iter_mut().find(|it| it.is_same_fault(&cause)) else {
            kept.push(cause);
            continue;
        };
        cause.blocks.retain(|step| !first.blocks.contains(step));
        first.blocks.extend(cause.blocks);
        first.likewise.extend(cause.step);
    }
    kept
}
