//! The floor: the least that any orchestrator must send. One apply for each child, in order, and one status write for
//! a small parent. It has no finalizer, inventory, label or Event, and would not survive a crash.
//!
//! The sized floor does the same for a parent that is a Platform, and writes it a status of a Platform's size.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, mpsc};

use anyhow::Result;
use parking_lot::Mutex;
use platform_e2e::{Api, Fields, Value, Verb, json};

use crate::graph::{self, Graph, NAMESPACE};
use crate::threads;

#[derive(Clone, Copy, PartialEq)]
pub enum Parent {
    Small,
    Platform,
}

impl Parent {
    fn collection(self) -> String {
        match self {
            Self::Small => graph::collection("stacks"),
            Self::Platform => format!("/apis/platform-operator.dev/v1alpha1/namespaces/{NAMESPACE}/platforms"),
        }
    }
}

struct Floor {
    parent: Parent,
    graph: Graph,
    stacks: HashMap<String, Stack>,
    requests: mpsc::Sender<(Verb, String, Value)>,
}

#[derive(Default)]
struct Stack {
    version: i64,
    generation: i64,
    deleting: bool,
    sent: HashSet<String>,
    /// The steps that are Ready, with their addresses; while deleting, those that are gone.
    done: HashMap<String, Value>,
}

pub fn start(api: &Api, graph: Graph, parent: Parent) -> Result<()> {
    let writer = api.clone();
    let requests = threads::pool(move |(verb, path, body): (Verb, String, Value)| {
        threads::insist(|| writer.send(verb, &path, &body)).expect("a request of the floor failed");
    });
    let floor = Arc::new(Mutex::new(Floor { parent, graph, stacks: HashMap::new(), requests }));
    let shared = floor.clone();
    threads::watch(api, &graph::collection("parts"), move |part, deleted| shared.lock().part(&part, deleted))?;
    threads::watch(api, &parent.collection(), move |stack, deleted| floor.lock().stack(&stack, deleted))
}

impl Floor {
    fn stack(&mut self, object: &Value, deleting: bool) {
        let field = if self.parent == Parent::Small { "/spec/version" } else { "/spec/parameters/version" };
        let (version, generation) = (object.int(field), object.generation());
        if deleting || self.stacks.get(object.name()).is_none_or(|stack| stack.version != version) {
            self.stacks.insert(object.name().into(), Stack { version, generation, deleting, ..Stack::default() });
            self.advance(object.name());
        }
    }

    fn part(&mut self, part: &Value, deleted: bool) {
        let (owner, step) = part.name().rsplit_once('-').unwrap_or_default();
        let Some(stack) = self.stacks.get_mut(owner) else { return };
        let ready =
            part.int("/spec/version") == stack.version && part.int("/status/observedGeneration") == part.generation();
        if if stack.deleting { deleted } else { ready } {
            stack.done.insert(step.into(), part.at("/status/address").clone());
            self.advance(owner);
        }
    }

    fn advance(&mut self, name: &str) {
        let Self { parent, graph, stacks, requests } = self;
        let Some(stack) = stacks.get_mut(name) else { return };
        let send = |verb, path, body| requests.send((verb, path, body)).expect("the floor's workers have ended");
        for (step, after) in &graph.0 {
            let is_done = |step: &String| stack.done.contains_key(step);
            let free = if stack.deleting { graph.dependents(step).all(is_done) } else { after.iter().all(is_done) };
            if !free || !stack.sent.insert(step.clone()) {
                continue;
            }
            let path = format!("{}/{name}-{step}", graph::collection("parts"));
            if stack.deleting {
                send(Verb::Delete, path, json!({}));
            } else {
                let inputs = after.iter().map(|it| stack.done[it].clone()).collect();
                let mut part = graph::part(stack.version.into(), inputs);
                part["metadata"] = json!({"name": format!("{name}-{step}")});
                send(Verb::Apply, path + "?fieldManager=floor&force=true", part);
            }
        }
        if !stack.deleting && stack.done.len() == graph.0.len() {
            let status = match parent {
                Parent::Small => graph::ready(stack.generation),
                Parent::Platform => graph.platform_status(name, stack.generation),
            };
            send(Verb::Merge, format!("{}/{name}/status", parent.collection()), json!({"status": status}));
        }
    }
}
