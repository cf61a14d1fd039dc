//! The stand-in operator of `Part`, and the judge of order and reaction time. Both work from one watch, in which the
//! API server gives all writes in the order of their happening.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;
use platform_e2e::{Api, Fields, Value, Verb, json};

use crate::graph::{self, Graph};
use crate::threads;

#[derive(Default)]
pub struct Findings {
    /// From a step's last dependency turning Ready to the step's write.
    pub reactions: Vec<Duration>,
    /// Writes before a dependency was Ready for the same version, and deletions before a dependent was gone.
    pub out_of_order: usize,
}

#[derive(Default)]
pub struct Parts {
    parts: BTreeMap<String, Part>,
    pub findings: Findings,
}

struct Part {
    version: i64,
    written_at: Instant,
    ready_at: Option<Instant>,
}

impl Parts {
    /// Marks each Part Ready, `delay` after its spec changes.
    pub fn start(api: &Api, graph: Graph, delay: Duration) -> Result<Arc<Mutex<Self>>> {
        let (state, writer) = (Arc::new(Mutex::new(Self::default())), api.clone());
        let due = threads::pool(move |(part, at): (Value, Instant)| {
            std::thread::sleep(at.saturating_duration_since(Instant::now()));
            let mut status = graph::ready(part.generation());
            status["address"] = format!("{}.v{}", part.name(), part.int("/spec/version")).into();
            let path = format!("{}/{}/status", graph::collection("parts"), part.name());
            // It may have been deleted since.
            let _ = threads::insist(|| writer.send(Verb::Merge, &path, &json!({"status": status})));
        });
        let shared = state.clone();
        threads::watch(api, &graph::collection("parts"), move |part, deleted| {
            shared.lock().observe(&graph, &part, deleted);
            if !deleted && part.int("/status/observedGeneration") != part.generation() {
                let _ = due.send((part, Instant::now() + delay));
            }
        })?;
        Ok(state)
    }

    /// When a Part got its spec of a version.
    pub fn written_at(&self, name: &str, version: i64) -> Option<Instant> {
        self.parts.get(name).filter(|part| part.version == version).map(|part| part.written_at)
    }

    pub fn exist_for(&self, owner: &str) -> bool {
        let prefix = format!("{owner}-");
        self.parts.range(prefix.clone()..).next().is_some_and(|(name, _)| name.starts_with(&prefix))
    }

    fn observe(&mut self, graph: &Graph, object: &Value, deleted: bool) {
        let (name, version, now) = (object.name(), object.int("/spec/version"), Instant::now());
        let (owner, step) = name.rsplit_once('-').unwrap_or_default();
        let sibling = |step: &String| self.parts.get(&format!("{owner}-{step}"));
        if deleted {
            self.findings.out_of_order += usize::from(graph.dependents(step).any(|it| sibling(it).is_some()));
            self.parts.remove(name);
            return;
        }
        if self.parts.get(name).is_none_or(|part| part.version != version) {
            let ready_at = |step| sibling(step).filter(|it| it.version == version)?.ready_at;
            match graph.dependencies(step).iter().map(ready_at).collect::<Option<Vec<_>>>() {
                Some(times) => self.findings.reactions.extend(times.into_iter().max().map(|last| now - last)),
                None => self.findings.out_of_order += 1,
            }
            self.parts.insert(name.into(), Part { version, written_at: now, ready_at: None });
        }
        if let Some(part) =
            self.parts.get_mut(name).filter(|_| object.int("/status/observedGeneration") == object.generation())
        {
            part.ready_at.get_or_insert(now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_or_deletion_out_of_order_is_counted() {
        let count = |events: &[(&str, i64, i64, bool)]| {
            let mut parts = Parts::default();
            for (step, version, observed, deleted) in events {
                let metadata = json!({"name": format!("p-{step}"), "generation": version});
                let part = json!({"metadata": metadata, "spec": {"version": version}, "status": {"observedGeneration": observed}});
                parts.observe(&Graph::product(), &part, *deleted);
            }
            (parts.findings.out_of_order, parts.findings.reactions.len())
        };
        let (written, ready, migrate) = (("db", 1, 0, false), ("db", 1, 1, false), ("migrate", 1, 0, false));
        assert_eq!(count(&[written, ready, migrate]), (0, 1));
        assert_eq!(count(&[written, migrate, ready]), (1, 0));
        assert_eq!(count(&[ready, migrate, ("migrate", 2, 1, false)]), (1, 1));
        assert_eq!(count(&[ready, migrate, ("db", 1, 1, true)]), (1, 1));
    }
}
