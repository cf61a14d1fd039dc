//! From a Platform to the program that it runs.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use platform_api::Platform;
use platform_engine::compile::{Program, Source, compile};
use platform_engine::digest;
use platform_engine::problem::Problem;
use serde_json::Value;

use crate::Context;
use crate::topics::Topic;

/// How many programs stay compiled. Only those of Platforms that are changing are needed.
const KEPT: usize = 64;

pub type Compiled = Arc<Result<Program, Vec<Problem>>>;

/// What a Platform is planned from.
pub struct Resolved {
    pub program: Compiled,
    pub params: Value,
    /// The BlueprintRevision that the program comes from.
    pub revision: Option<String>,
}

/// Compiled programs by the digest of their source, so that Platforms with the same components share one.
#[derive(Default)]
pub struct Programs(Mutex<[HashMap<String, Compiled>; 2]>);

impl Programs {
    pub fn get_or_compile(&self, digest: String, compile: impl FnOnce() -> Result<Program, Vec<Problem>>) -> Compiled {
        let known = self.0.lock().iter().find_map(|generation| generation.get(&digest).cloned());
        let program = known.unwrap_or_else(|| Arc::new(compile()));
        let [recent, older] = &mut *self.0.lock();
        recent.insert(digest, program.clone());
        if recent.len() >= KEPT {
            *older = std::mem::take(recent);
        }
        program
    }
}

/// `None` while what the Platform needs is still being read. `follow` wakes the Platform when a topic is announced.
pub fn resolve(cx: &Context, platform: &Platform, _follow: &dyn Fn(Topic)) -> Option<Resolved> {
    let spec = &platform.spec;
    let digest = digest::of_bytes(serde_json::to_vec(&(&spec.components, &spec.outputs)).unwrap_or_default());
    let program = cx.programs.get_or_compile(digest, || compile(&Source::of(spec)));
    Some(Resolved { program, params: serde_json::json!(spec.parameters), revision: None })
}
