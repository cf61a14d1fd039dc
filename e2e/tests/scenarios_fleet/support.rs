//! A Blueprint under test, its Platforms, and the budget as the recorded writes show it.

use std::collections::BTreeSet;
use std::ops::Deref;

use platform_e2e::*;

pub const SHARD: &str = "example.com/shard";

/// A scenario with one Blueprint, which is named after its namespace.
pub struct Fleet {
    scenario: Scenario,
    pub id: String,
}

impl Deref for Fleet {
    type Target = Scenario;

    fn deref(&self) -> &Scenario {
        &self.scenario
    }
}

/// The name of the running test, which no other scenario uses as a shard.
pub fn shard() -> String {
    let name = std::thread::current().name().and_then(|name| name.rsplit(':').next()).unwrap().to_owned();
    name[..name.len().min(50)].trim_end_matches('_').into()
}

/// Blueprints need a controller for all namespaces. As a shard, it can still share the control plane.
pub fn as_shard() -> Setup {
    Scenario::with().values("watchNamespaces: []").flags(&format!("--watch-label-selector {SHARD}={}", shard()))
}

/// A release of one Widget that shows its version.
pub fn release(version: &str) -> String {
    format!("version: {version}\ncomponents: [{}]\n", widget(version))
}

pub fn widget(version: &str) -> String {
    format!("{{name: app, resource: {{apiVersion: example.com/v1, kind: Widget, spec: {{version: {version}}}}}}}")
}

impl Fleet {
    pub fn start() -> Self {
        Self::on(as_shard())
    }

    pub fn on(setup: Setup) -> Self {
        let scenario = setup.start();
        Self { id: format!("Blueprint/{}", scenario.namespace), scenario }
    }

    /// Applies the Blueprint with this `spec`, and waits until the controller has judged it.
    #[track_caller]
    pub fn publish(&self, spec: &str) -> Value {
        self.submit(spec);
        self.state("its status", &|_| true)
    }

    #[track_caller]
    pub fn submit(&self, spec: &str) {
        let metadata = json!({"name": self.namespace, "labels": {SHARD: shard()}});
        let blueprint = json!({"apiVersion": "platform-operator.dev/v1alpha1", "kind": "Blueprint", "metadata": metadata, "spec": yaml(spec)});
        self.try_apply(&blueprint).unwrap();
    }

    /// Waits for a state of the Blueprint at its current generation.
    #[track_caller]
    pub fn state(&self, what: &str, holds: &dyn Fn(&Value) -> bool) -> Value {
        let found = std::cell::RefCell::new(Value::Null);
        self.until(&format!("the Blueprint: {what}"), &|| {
            found.replace(self.get(&self.id));
            let blueprint = found.borrow();
            blueprint.int("/status/observedGeneration") == blueprint.generation() && holds(&blueprint)
        });
        let blueprint = found.take();
        let holding = ["Ready", "Reconciling", "Stalled"].into_iter().filter(|type_| blueprint.is(type_));
        assert_eq!(holding.count(), 1, "{:#}", blueprint["status"]);
        blueprint
    }

    /// Waits for a reason of `Ready`.
    #[track_caller]
    pub fn reason(&self, reason: &str) -> Value {
        self.state(reason, &|blueprint| blueprint.condition("Ready")["reason"] == reason)
    }

    /// Waits until this many Platforms are Ready on the newest revision, and no other takes part.
    #[track_caller]
    pub fn rolled_out(&self, count: usize) -> Value {
        let progress = format!("{count}/{count}");
        self.state(&format!("Ready at {progress}"), &|it| it.is("Ready") && it["status"]["progress"] == progress)
    }

    /// Applies a Platform of the Blueprint. One whose name starts with `canary` is in that ring.
    #[track_caller]
    pub fn customer(&self, name: &str, spec: &str) -> Platform<'_> {
        self.customer_in(&shard(), name, spec)
    }

    #[track_caller]
    pub fn customer_in(&self, shard: &str, name: &str, spec: &str) -> Platform<'_> {
        let labels = json!({SHARD: shard, "ring": if name.starts_with("canary") { "canary" } else { "main" }});
        let mut platform = json!({
            "apiVersion": "platform-operator.dev/v1alpha1",
            "kind": "Platform",
            "metadata": {"name": name, "labels": labels},
            "spec": {"blueprint": {"name": self.namespace}},
        });
        merge(&mut platform["spec"], &yaml(spec));
        self.try_apply(&platform).unwrap();
        self.existing_platform(name)
    }

    /// The version that a Platform's Widget has.
    #[track_caller]
    pub fn version(&self, platform: &str) -> String {
        self.get(&format!("Widget/{platform}-app")).text("/spec/version").into()
    }

    /// Waits until a Platform is Ready on a version.
    #[track_caller]
    pub fn runs(&self, platform: &str, version: &str) {
        let on = |it: &Value| it.is("Ready") && it.text("/status/revision").contains(&format!("-{version}-"));
        self.existing_platform(platform).wait(&format!("Ready on {version}"), &on);
        assert_eq!(self.version(platform), version);
    }

    pub fn revisions(&self) -> Vec<Value> {
        let mut all = self.list("BlueprintRevision");
        all.retain(|revision| revision["spec"]["blueprint"] == self.namespace);
        all.sort_by_key(|revision| revision.int("/spec/number"));
        all
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let blueprint = self.plane.api.get("", &self.id).ok().flatten().unwrap_or_default();
            eprintln!("--- {}\n{:#}", self.id, blueprint["status"]);
        }
    }
}

/// The Platform whose child a successful write of the controller changed.
fn disturbed(write: &Request) -> Option<&str> {
    let owner = write.result.label("platform-operator.dev/platform");
    (write.by_controller && write.code < 300 && !owner.is_empty()).then_some(owner)
}

/// The Platforms that had a child changed.
pub fn touched(writes: &Record) -> BTreeSet<String> {
    writes.iter().filter_map(|write| disturbed(write)).map(Into::into).collect()
}

/// Each set of Platforms that were changing at one moment: from the first write to a child, until the status that says
/// Ready. Nothing in it comes from the Blueprint's own account of the rollout.
pub fn changing(writes: &Record) -> Vec<BTreeSet<String>> {
    let mut now = BTreeSet::new();
    let mut moments = Vec::new();
    for write in writes.iter() {
        if let Some(platform) = disturbed(write) {
            now.insert(platform.to_owned());
            moments.push(now.clone());
        } else if let Some(platform) = write.object.strip_prefix("Platform/")
            && stores_ready(write, writes)
        {
            now.remove(platform);
        }
    }
    moments
}

/// A write whose sender was killed may have landed with no answer on record. It has, unless a later one succeeded from
/// the same resource version.
fn stores_ready(write: &Request, writes: &Record) -> bool {
    if write.subresource != "status" || (300..499).contains(&write.code) {
        return false;
    }
    let version = write.body.at("/metadata/resourceVersion");
    let is_rival = |other: &Request| {
        other.object == write.object
            && (200..300).contains(&other.code)
            && other.at > write.at
            && other.body.at("/metadata/resourceVersion") == version
    };
    let landed = || (200..300).contains(&write.code) || !writes.iter().any(|other| is_rival(other));
    write.body.is("Ready") && landed()
}

pub fn most_at_once(writes: &Record) -> usize {
    changing(writes).iter().map(BTreeSet::len).max().unwrap_or(0)
}
