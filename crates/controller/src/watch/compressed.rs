//! JSON as the caches store it. Compressed text takes a twentieth of the memory of a parsed tree, and few objects are
//! read in any second.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use serde::Serialize;
use serde::de::{DeserializeOwned, Error};

/// The default of `--cache-size`, in MiB.
pub const DEFAULT_CACHE_SIZE: u32 = 192;
/// Objects that take more than this may fill only a third of the caches, so that they cannot crowd out the rest.
const LARGE: usize = 16 * 1024;

// Memory belongs to the process, so all caches share one account.
static LIMIT: AtomicUsize = AtomicUsize::new((DEFAULT_CACHE_SIZE as usize) << 20);
static HELD: AtomicUsize = AtomicUsize::new(0);
static HELD_BY_LARGE: AtomicUsize = AtomicUsize::new(0);

/// Sets how much the caches of this process may hold. What does not fit is fetched each time that it is needed.
pub fn limit_caches(mebibytes: u32) {
    LIMIT.store((mebibytes as usize) << 20, Relaxed);
}

pub fn cached_bytes() -> usize {
    HELD.load(Relaxed)
}

#[derive(Debug)]
pub struct Compressed(Box<[u8]>);

impl Compressed {
    pub fn of(json: &impl Serialize) -> Self {
        // Copy the result, or the cache would keep the compressor's oversized buffer.
        let it = Self(lz4_flex::compress_prepend_size(&serde_json::to_vec(json).unwrap_or_default()).as_slice().into());
        it.accounts().for_each(|account| _ = account.fetch_add(it.0.len(), Relaxed));
        it
    }

    /// `None` if the caches are full.
    pub fn if_it_fits(self) -> Option<Self> {
        let limit = LIMIT.load(Relaxed);
        (HELD.load(Relaxed) <= limit && (self.0.len() <= LARGE || HELD_BY_LARGE.load(Relaxed) <= limit / 3))
            .then_some(self)
    }

    pub fn parse<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_slice(&lz4_flex::decompress_size_prepended(&self.0).map_err(serde_json::Error::custom)?)
    }

    fn accounts(&self) -> impl Iterator<Item = &'static AtomicUsize> {
        [&HELD].into_iter().chain((self.0.len() > LARGE).then_some(&HELD_BY_LARGE))
    }
}

impl Drop for Compressed {
    fn drop(&mut self) {
        self.accounts().for_each(|account| _ = account.fetch_sub(self.0.len(), Relaxed));
    }
}
