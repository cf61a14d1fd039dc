//! The cluster's KindRules. A change to one queues the Platforms that use an API group which it names.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use platform_api::KindRuleStatus;
use platform_engine::kube::text;
use platform_engine::rules::{Rule, RuleSet};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{Notify, watch};

use super::{Cache, Change, Query, informer};
use crate::client::KIND_RULES;
use crate::queue::{Dependency, Priority, WorkQueue};

/// After this many refusals, a controller that is limited to namespaces takes it that it has no right to KindRules.
const REFUSALS: u32 = 5;

#[derive(Default)]
pub struct KindRules {
    stored: Mutex<HashMap<String, Stored>>,
    /// `None` until they have been listed, or have proved unreadable.
    in_effect: watch::Sender<Option<Arc<RuleSet>>>,
    /// The rules whose status may be out of date.
    pub queue: Arc<WorkQueue>,
}

/// A KindRule as the API server has it.
#[derive(Clone)]
pub struct Stored {
    pub rule: Arc<Rule>,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub status: KindRuleStatus,
}

impl KindRules {
    pub fn in_effect(&self) -> Arc<RuleSet> {
        self.in_effect.borrow().clone().unwrap_or_default()
    }

    pub fn get(&self, name: &str) -> Option<Stored> {
        self.stored.lock().get(name).cloned()
    }

    /// A Platform that was planned before this would be judged, and edited, as if there were no rules.
    pub async fn listed(&self) {
        _ = self.in_effect.subscribe().wait_for(Option::is_some).await;
    }

    fn put(&self, json: &Value) {
        let (name, uid) = (text(json, "/metadata/name"), text(json, "/metadata/uid"));
        let generation = json["metadata"]["generation"].as_i64().unwrap_or(0);
        let unchanged = self.get(name).filter(|it| it.uid == uid && it.generation == generation);
        let stored = Stored {
            rule: unchanged.map_or_else(|| Arc::new(Rule::new(json)), |it| it.rule),
            uid: uid.into(),
            resource_version: text(json, "/metadata/resourceVersion").into(),
            generation,
            status: KindRuleStatus::deserialize(&json["status"]).unwrap_or_default(),
        };
        self.stored.lock().insert(name.into(), stored);
    }
}

impl Cache {
    /// Runs for ever, unless the controller has no right to KindRules and cannot expect one.
    pub async fn watch_kind_rules(self: Arc<Self>) {
        let (given_up, mut refusals, mut is_listed) = (Notify::new(), 0, false);
        let handle = |change| {
            match change {
                Change::Applied(object, _) => {
                    self.kind_rules.put(&object.json());
                    self.enqueue_kind_rule(object.key().trim_start_matches('/'));
                }
                Change::Deleted(key) => _ = self.kind_rules.stored.lock().remove(key.trim_start_matches('/')),
                Change::Synced => is_listed = true,
                // An upgrade may bring the CRD and the right after the controller. Until then there are no rules.
                Change::Failed(error) if !is_listed && (error.is_forbidden() || error.is_not_found()) => {
                    refusals += u32::from(error.is_forbidden());
                    if refusals >= REFUSALS && !self.options.is_cluster_wide() {
                        given_up.notify_one();
                    }
                    return self.publish_kind_rules();
                }
                Change::Failed(_) => return,
            }
            if is_listed {
                self.publish_kind_rules();
            }
        };
        tokio::select! {
            () = informer::run(self.client.clone(), Query::new(KIND_RULES, "", ""), handle) => {}
            () = given_up.notified() => tracing::warn!("KindRules do not apply; set the chart's rbac.clusterReader"),
        }
    }

    fn publish_kind_rules(&self) {
        let new: RuleSet = self.kind_rules.stored.lock().values().map(|it| it.rule.clone()).collect();
        let (new, old) = (Arc::new(new), self.kind_rules.in_effect());
        let lacks = |set: &RuleSet, rule: &Arc<Rule>| set.get(&rule.name).is_none_or(|it| !Arc::ptr_eq(it, rule));
        let added = new.rules().iter().filter(|rule| lacks(&old, rule));
        let changed: Vec<_> = added.chain(old.rules().iter().filter(|rule| lacks(&new, rule))).collect();
        if changed.is_empty() && self.kind_rules.in_effect.borrow().is_some() {
            return;
        }
        self.kind_rules.in_effect.send_replace(Some(new.clone()));
        let is_named = |group: &&String| changed.iter().flat_map(|rule| rule.patterns()).any(|it| it.reaches(group));
        for group in self.discovery.groups().iter().filter(is_named) {
            self.tracker.enqueue_dependents(Dependency::api_group(group));
        }
        // One rule's coming or going may put another out of effect, or back in.
        new.rules().iter().for_each(|rule| self.enqueue_kind_rule(&rule.name));
    }

    /// Does nothing in a controller that is limited to namespaces, which writes no KindRule's status.
    fn enqueue_kind_rule(&self, name: &str) {
        if self.options.is_cluster_wide() {
            self.kind_rules.queue.add(&name.into(), Priority::Dependency);
        }
    }
}
