//! Which components of a Platform have read what, so that a partial pass can plan just those that a change concerns.

use std::collections::{BTreeSet, HashMap};

use crate::queue::{Changes, Dependency};

#[derive(Default)]
pub struct Readers {
    /// The component that the engine is working on; `None` for the Platform as a whole.
    pub(super) focus: Option<usize>,
    of: HashMap<Dependency, BTreeSet<Option<usize>>>,
}

impl Readers {
    pub(super) fn note(&mut self, read: Dependency) {
        self.of.entry(read).or_default().insert(self.focus);
    }

    /// `None` if the changes may concern the whole Platform.
    pub fn affected_by(&self, changes: &Changes) -> Option<BTreeSet<usize>> {
        let Changes::Only(changed) = changes else { return None };
        changed.iter().filter_map(|it| self.of.get(it)).flatten().copied().collect()
    }
}
