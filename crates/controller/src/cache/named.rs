//! Objects of one kind that Platforms ask for by name, Secrets among them.
//!
//! No selector can find them, so the watch carries only metadata, and all but the wanted names are dropped as they
//! arrive. A wanted object is fetched when the watch shows that it has changed.

use std::collections::HashMap;
use std::sync::Arc;

use platform_engine::object::{Kind, text};
use serde_json::Value;

use super::packed::Packed;
use crate::api::version_of;
use crate::topics::Topic;

pub struct Named {
    kind: Kind,
    wanted: HashMap<Topic, Wanted>,
}

#[derive(Default)]
struct Wanted {
    known: Known,
    /// Counts its changes.
    changes: u64,
    /// The last resource version that the watch has shown.
    announced: u64,
    /// The list that is under way has shown it.
    listed: bool,
}

#[derive(Clone, Default)]
pub enum Known {
    /// It has to be fetched.
    #[default]
    Nothing,
    Absent,
    Present(Arc<Packed>),
}

impl Named {
    pub fn new(kind: Kind) -> Self {
        Self { kind, wanted: HashMap::new() }
    }

    /// What is known of an object, which is wanted from now on, and a mark to give to [`Self::learn`].
    pub fn get(&mut self, object: Topic) -> (Known, u64) {
        let wanted = self.wanted.entry(object).or_default();
        (wanted.known.clone(), wanted.changes)
    }

    /// Takes in the answer to a request, unless the watch has shown something newer since `mark` was taken. Gives
    /// the object's topic if that is news, since the watch's event will then be none.
    pub fn learn(&mut self, object: Topic, answer: Option<Arc<Packed>>, mark: Option<u64>) -> Option<Topic> {
        let wanted = self.wanted.get_mut(&object)?;
        let version = answer.as_ref().map_or(0, |packed| packed.version);
        let current = match &wanted.known {
            Known::Present(known) if version != 0 => version > known.version,
            _ => mark == Some(wanted.changes) || version != 0 && version >= wanted.announced,
        };
        if !current {
            return None;
        }
        let is_news = answer.is_some() || matches!(wanted.known, Known::Present(_));
        wanted.known = answer.map_or(Known::Absent, Known::Present);
        wanted.changes += u64::from(is_news);
        is_news.then_some(object)
    }

    /// Takes in an event of the watch, and gives the object's topic if what was known of it no longer holds.
    pub fn observe(&mut self, json: &Value, deleted: bool) -> Option<Topic> {
        let topic = Topic::object(&self.kind, text(json, "/metadata/namespace"), text(json, "/metadata/name"));
        let (wanted, version) = (self.wanted.get_mut(&topic)?, version_of(json));
        wanted.listed = true;
        wanted.announced = wanted.announced.max(version);
        match &wanted.known {
            Known::Present(known) if version != 0 && known.version >= version + u64::from(deleted) => return None,
            Known::Absent if deleted => return None,
            _ => {}
        }
        wanted.known = Known::Nothing;
        wanted.changes += 1;
        Some(topic)
    }

    pub fn begin_list(&mut self) {
        self.wanted.values_mut().for_each(|wanted| wanted.listed = false);
    }

    /// What the list did not show may have been deleted while there was no watch.
    pub fn end_list(&mut self) {
        for wanted in self.wanted.values_mut().filter(|it| !it.listed && !matches!(it.known, Known::Absent)) {
            wanted.known = Known::Nothing;
            wanted.changes += 1;
        }
    }

    pub fn sweep(&mut self, is_followed: impl Fn(Topic) -> bool) {
        self.wanted.retain(|topic, _| is_followed(*topic));
    }
}

#[cfg(test)]
mod tests {
    use platform_engine::kinds::SECRET;
    use serde_json::json;

    use super::*;

    fn secret(version: u64) -> Value {
        json!({"metadata": {"namespace": "n", "name": "a", "resourceVersion": version.to_string()}})
    }

    #[test]
    fn an_answer_counts_only_if_the_watch_has_shown_nothing_newer() {
        let (mut store, topic) = (Named::new(SECRET), Topic::object(&SECRET, "n", "a"));
        let answer = |version| Some(Packed::of(&secret(version).into()));
        assert_eq!(store.observe(&secret(1), false), None, "nobody wants it yet");

        let (_, mark) = store.get(topic);
        assert_eq!(store.observe(&secret(3), false), Some(topic));
        for stale in [None, answer(2)] {
            store.learn(topic, stale, Some(mark));
            assert!(matches!(store.get(topic).0, Known::Nothing));
        }
        store.learn(topic, answer(4), Some(mark));
        assert_eq!(store.observe(&secret(4), false), None);
        assert!(matches!(store.get(topic).0, Known::Present(_)));

        let (_, mark) = store.get(topic);
        assert_eq!(store.learn(topic, answer(5), None), Some(topic));
        store.learn(topic, None, Some(mark));
        assert!(matches!(store.get(topic).0, Known::Present(_)), "a slow 404 undid a later write");

        store.begin_list();
        store.end_list();
        assert!(matches!(store.get(topic).0, Known::Nothing));
    }
}
