//! The requests behind the questions that no cache could answer.

use std::sync::Arc;
use std::time::Instant;

use futures::StreamExt;
use platform_engine::kinds;
use platform_engine::object::{Kind, Object, ObjectKey};
use serde_json::Value;

use super::Observer;
use crate::api::{Account, ApiError, Endpoint, escape};
use crate::cache::{self, Gap, WatchKey};
use crate::rights::Right;

/// How many requests one Platform has under way.
pub const PARALLEL: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Question {
    Discover(Kind),
    Schema(Endpoint),
    Review(Kind, Right),
    /// With the mark of the cache of named objects, if it is that which lacks the answer.
    Read(Endpoint, ObjectKey, Option<u64>),
    List(Listing),
    /// A list that completes a part of a watch's cache.
    Fill(Listing, WatchKey, Gap),
    Warnings {
        namespace: String,
        uid: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Listing {
    pub endpoint: Endpoint,
    pub namespace: String,
    pub labels: String,
}

impl Question {
    fn kind(&self) -> &Kind {
        match self {
            Self::Discover(kind) | Self::Review(kind, _) => kind,
            Self::Schema(endpoint) | Self::Read(endpoint, ..) => &endpoint.kind,
            Self::List(listing) | Self::Fill(listing, ..) => &listing.endpoint.kind,
            Self::Warnings { .. } => const { &kinds::EVENT },
        }
    }
}

impl Observer<'_> {
    /// Answers the open questions. `false` if there were none, so that the engine's last run stands.
    pub async fn answer(&self) -> bool {
        let open = std::mem::take(&mut self.notes.lock().open);
        let any = !open.is_empty();
        let answers = futures::stream::iter(open).for_each_concurrent(PARALLEL, |question| async move {
            if let Err(error) = self.answer_one(&question).await {
                tracing::debug!(kind = %question.kind(), %error, "a lookup failed");
                self.troubled(question.kind(), error);
                self.notes.lock().failed.insert(question);
            }
        });
        answers.await;
        any
    }

    async fn answer_one(&self, question: &Question) -> Result<(), ApiError> {
        let cx = self.cx;
        match question {
            Question::Discover(kind) => cx.discovery.look_up(&cx.api, kind).await?,
            Question::Schema(endpoint) => cx.discovery.read_schema(&cx.api, endpoint).await?,
            Question::Review(_, right) => cx.rights.review(&cx.api, right).await?,
            Question::Read(endpoint, key, mark) => {
                // In a terminating namespace the account has lost its rights, and that is when this matters.
                let is_home = mark.is_none() && key.kind == kinds::NAMESPACE && key.name == self.namespace;
                let (api, sent_at) = (cx.api.acting_as(self.reader(key).filter(|_| !is_home)), Instant::now());
                let found = api.find(&endpoint.object(&key.namespace, &key.name)).await?;
                self.learn(endpoint, key, found.map(|json| Arc::new(cache::admit(endpoint, json))), sent_at, *mark);
            }
            Question::List(listing) => drop(self.list(listing, self.account.as_ref()).await?),
            Question::Fill(listing, watch, gap) => {
                let objects = self.list(listing, watch.account.as_ref()).await?;
                cx.cache.watch(cx, watch).labelled.lock().fill(*gap, &objects);
            }
            Question::Warnings { namespace, uid } => {
                let api = cx.api.acting_as(self.account.as_ref().filter(|_| namespace != self.namespace));
                let (endpoint, fields) =
                    (Endpoint::new(kinds::EVENT, "v1", "events"), format!("type=Warning,involvedObject.uid={uid}"));
                let path = format!("{}?limit=100&fieldSelector={}", endpoint.collection(namespace), escape(&fields));
                // They only sharpen a message, so a failure is no trouble.
                let mut events = objects_of(&endpoint, api.get(&path).await.unwrap_or_default());
                events.sort_by_key(|event| event.time("/lastTimestamp").or(event.time("/eventTime")));
                self.notes.lock().warnings.insert(uid.clone(), events);
            }
        }
        Ok(())
    }

    async fn list(&self, listing: &Listing, account: Option<&Account>) -> Result<Vec<Arc<Object>>, ApiError> {
        let Listing { endpoint, namespace, labels } = listing;
        let path = format!("{}?labelSelector={}", endpoint.collection(namespace), escape(labels));
        let objects = objects_of(endpoint, self.cx.api.acting_as(account).get(&path).await?);
        self.notes.lock().lists.insert(listing.clone(), objects.clone());
        Ok(objects)
    }
}

fn objects_of(endpoint: &Endpoint, mut list: Value) -> Vec<Arc<Object>> {
    let Some(Value::Array(items)) = list.get_mut("items").map(Value::take) else { return Vec::new() };
    let admit = |json| {
        let mut object = cache::admit(endpoint, json);
        cache::trim(&mut object);
        Arc::new(object)
    };
    items.into_iter().map(admit).collect()
}
