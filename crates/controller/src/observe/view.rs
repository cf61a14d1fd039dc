//! The engine's questions.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use platform_engine::kinds;
use platform_engine::object::{Kind, Object, ObjectKey};
use platform_engine::view::{Seen, Selection, Served, Trouble, View};
use serde_json::Value;

use super::answer::Question;
use super::find::{Found, Lack};
use super::{Observer, Round};
use crate::api::Endpoint;
use crate::topics::Topic;

impl Observer<'_> {
    fn once<K: Clone + Eq + Hash, V: Clone>(
        &self,
        memo: fn(&mut Round) -> &mut HashMap<K, V>,
        key: &K,
        find: impl FnOnce() -> V,
    ) -> V {
        let known = memo(&mut self.notes.lock().round).get(key).cloned();
        known.unwrap_or_else(|| {
            let found = find();
            memo(&mut self.notes.lock().round).insert(key.clone(), found.clone());
            found
        })
    }
}

fn seen(found: Found<Option<Arc<Object>>>) -> Seen {
    match found {
        Ok(Some(object)) => Seen::Present(object),
        Ok(None) | Err(Lack::NoSuchKind) => Seen::Absent,
        Err(Lack::Unknown) => Seen::Unknown,
    }
}

impl View for Observer<'_> {
    fn served(&self, kind: &Kind) -> Served {
        self.once(
            |round| &mut round.served,
            kind,
            || {
                self.follow(Topic::api_group(&kind.group));
                let served = self.cx.discovery.served(kind);
                if matches!(served, Served::Unknown) {
                    self.ask(Question::Discover(kind.clone()));
                }
                served
            },
        )
    }

    fn child(&self, key: &ObjectKey) -> Seen {
        // A watch by label would carry the values.
        if key.kind == kinds::SECRET {
            return self.get(key);
        }
        self.once(|round| &mut round.children, key, || seen(self.find_child(key)))
    }

    fn get(&self, key: &ObjectKey) -> Seen {
        self.once(|round| &mut round.named, key, || seen(self.find_named(key)))
    }

    fn read(&self, key: &ObjectKey) -> Seen {
        seen(self.find_live(key))
    }

    fn select(&self, selection: &Selection) -> Option<Vec<Arc<Object>>> {
        self.once(
            |round| &mut round.selections,
            selection,
            || match self.find_all(selection) {
                Ok(found) => Some(found),
                Err(Lack::NoSuchKind) => Some(Vec::new()),
                Err(Lack::Unknown) => None,
            },
        )
    }

    fn warnings(&self, about: &Object) -> Option<Vec<Arc<Object>>> {
        let known = self.notes.lock().warnings.get(about.uid()).cloned();
        if known.is_none() {
            self.ask(Question::Warnings { namespace: about.namespace().into(), uid: about.uid().into() });
        }
        known
    }

    fn schema(&self, kind: &Kind, version: &str) -> Option<Arc<Value>> {
        let endpoint = match self.endpoint(kind) {
            Ok(endpoint) if kind.group.contains('.') => Endpoint { version: version.into(), ..endpoint },
            Ok(_) | Err(Lack::NoSuchKind) => return Some(Arc::default()),
            Err(Lack::Unknown) => return None,
        };
        let known = self.cx.discovery.schema(kind, version);
        if known.is_none() {
            self.ask(Question::Schema(endpoint));
        }
        known
    }

    fn trouble(&self, kind: &Kind) -> Option<Trouble> {
        let notes = self.notes.lock();
        notes
            .troubles
            .get(kind)
            .map(|error| Trouble { forbidden: error.is_forbidden(), message: error.message.clone() })
    }
}
