//! Keeping the objects that one reconcile reads within its share of the memory for them.

use std::sync::Arc;

use platform_api::names;
use platform_engine::expr::Share;
use platform_engine::kube::limits::{READ_MEMORY, mebibytes};
use platform_engine::kube::unreadable::Unreadable;
use platform_engine::kube::{Object, size};
use serde_json::{Value, json};

use super::CacheView;
use crate::watch::objects::Packed;

pub struct Allowance {
    share: Share,
    /// The memory of the objects that were fetched. Those from the caches are counted where they are kept.
    fetched: usize,
    /// An object was cut down to its metadata.
    is_exceeded: bool,
}

impl CacheView<'_> {
    /// A cached object; `None` if the caches had no room for its content.
    pub(super) fn unpack(&self, packed: Arc<Packed>) -> Option<Arc<Object>> {
        let (mut unpacked, mut allowance) = (self.unpacked.lock(), self.allowance.lock());
        if unpacked.has(&packed) || allowance.covers(unpacked.size() + packed.size()) {
            return unpacked.get(packed);
        }
        Some(allowance.cut_down(&*packed.unpack()?))
    }

    /// Counts an object that was fetched.
    pub(super) fn admit(&self, object: Arc<Object>) -> Arc<Object> {
        let (size, unpacked) = (size::of(&object.json).bytes, self.unpacked.lock().size());
        let mut allowance = self.allowance.lock();
        if !allowance.covers(unpacked + size) {
            return allowance.cut_down(&object);
        }
        allowance.fetched += size;
        object
    }

    pub(super) fn release_fetched(&mut self) {
        self.allowance.get_mut().fetched = 0;
    }

    pub(super) fn is_anything_cut_down(&self) -> bool {
        self.allowance.lock().is_exceeded
    }

    /// Whether a larger share would let more be read.
    pub fn needs_larger_share(&self) -> bool {
        let allowance = self.allowance.lock();
        allowance.is_exceeded && allowance.share < Share::WHOLE
    }

    /// The least share that covers what has been read.
    pub fn share_used(&self) -> Share {
        let (unpacked, allowance) = (self.unpacked.lock().size(), self.allowance.lock());
        if allowance.is_exceeded { Share::WHOLE } else { Share::covering(unpacked + allowance.fetched, READ_MEMORY) }
    }
}

impl Allowance {
    pub fn new(share: Share) -> Self {
        Self { share, fetched: 0, is_exceeded: false }
    }

    fn covers(&self, more: usize) -> bool {
        self.fetched + more <= self.share.of(READ_MEMORY)
    }

    /// An object with only what deleting it takes, marked as unreadable.
    fn cut_down(&mut self, object: &Object) -> Arc<Object> {
        self.is_exceeded = true;
        let fields = object.json["metadata"].as_object().into_iter().flatten();
        let mut metadata: Value =
            fields.filter(|(key, _)| *key != "annotations").map(|(key, it)| (key, it.clone())).collect();
        metadata["annotations"] = json!({names::RECORD: object.annotation(names::RECORD)});
        let mut json =
            json!({"apiVersion": object.at("/apiVersion"), "kind": object.at("/kind"), "metadata": metadata});
        let limit = mebibytes(READ_MEMORY);
        let why = format!("the objects that this Platform reads take more than {limit} of memory; split the Platform");
        Unreadable::drop_field(&mut json, &[], &why);
        Arc::new(json.into())
    }
}
