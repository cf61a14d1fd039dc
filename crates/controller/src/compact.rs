//! JSON at rest in a cache. Compressed text takes a twentieth of the memory of a parsed tree, and few objects are
//! looked at in any second.

use serde::Serialize;
use serde::de::{DeserializeOwned, Error};

#[derive(Debug)]
pub struct Compact(Box<[u8]>);

impl Compact {
    pub fn of(json: &impl Serialize) -> Self {
        // Copied, so that the buffer's spare room is not kept.
        Self(lz4_flex::compress_prepend_size(&serde_json::to_vec(json).unwrap_or_default()).as_slice().into())
    }

    /// The length of its text.
    pub fn size(&self) -> usize {
        lz4_flex::block::uncompressed_size(&self.0).map_or(0, |(size, _)| size)
    }

    pub fn parse<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_slice(&lz4_flex::decompress_size_prepended(&self.0).map_err(serde_json::Error::custom)?)
    }
}
