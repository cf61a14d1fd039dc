//! JSON as the caches store it. Compressed text takes a twentieth of the memory of a parsed tree, and few objects are
//! read in any second.

use serde::Serialize;
use serde::de::{DeserializeOwned, Error};

#[derive(Debug)]
pub struct Compressed(Box<[u8]>);

impl Compressed {
    pub fn of(json: &impl Serialize) -> Self {
        // Copy the result, or the cache would keep the compressor's oversized buffer.
        Self(lz4_flex::compress_prepend_size(&serde_json::to_vec(json).unwrap_or_default()).as_slice().into())
    }

    /// The length of the JSON before compression.
    pub fn size(&self) -> usize {
        lz4_flex::block::uncompressed_size(&self.0).map_or(0, |(size, _)| size)
    }

    pub fn parse<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_slice(&lz4_flex::decompress_size_prepended(&self.0).map_err(serde_json::Error::custom)?)
    }
}
