//! Compiled programs, by the digest of their source, so that Platforms with the same components share one.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use platform_api::Release;
use platform_engine::compile::Program;
use platform_engine::model::Problem;

use super::lru::Lru;

/// The memory that they may take. Only those of Platforms that are changing are needed.
const CAPACITY: usize = 48 << 20;

pub struct Compiled {
    pub program: Result<Program, Vec<Problem>>,
    /// For a Blueprint's revision: its release without the components, to check parameters by.
    pub release: Option<Release>,
}

#[derive(Default)]
struct Slot {
    compiled: OnceLock<Arc<Compiled>>,
    is_used: AtomicBool,
}

pub struct Programs(Lru<String, Arc<Slot>>);

impl Programs {
    pub fn new() -> Self {
        Self(Lru::new(CAPACITY))
    }

    /// Platforms that need one program at the same time wait for one of them to compile it. No other waits.
    pub fn get_or_compile(&self, digest: String, size: usize, compile: impl FnOnce() -> Compiled) -> Arc<Compiled> {
        // Even the largest must fit, or each of its Platform's reconciles would compile it again.
        let slot = self.0.get_or_default(digest, size.min(CAPACITY / 2));
        slot.is_used.store(true, Ordering::Relaxed);
        slot.compiled.get_or_init(|| Arc::new(compile())).clone()
    }

    /// Drops those that nothing has asked for since the last sweep.
    pub fn sweep(&self) {
        self.0.retain(|slot| slot.is_used.swap(false, Ordering::Relaxed));
    }
}
