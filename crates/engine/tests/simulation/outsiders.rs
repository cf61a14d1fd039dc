//! What other people do to the objects: make them before the Platform does, edit them, and delete them.

use platform_api::Phase;
use platform_engine::object::{Object, ObjectKey};
use platform_engine::{edit, kinds};
use serde_json::{Value, json};

use crate::cluster::HAND_MADE;
use crate::fields::THEIRS;
use crate::names::{WIDGET, restore_of};
use crate::run::Run;
use crate::spec::{BAD, Spec};

impl Run {
    /// Makes some of the main objects that an edit has added: most of those that are to be adopted, and a few others.
    pub fn make_some_by_hand(&mut self, before: &Spec) {
        for instance in self.spec.all_instances() {
            let (key, component) = (self.spec.main_object(&instance), &self.spec.components[&instance.id]);
            let is_new = !before.wants(&key) && !self.oracle.has_existed(&key) && self.cluster.live(&key).is_none();
            let chance = if component.adopt.is_some() { 0.9 } else { 0.05 };
            let can_be_made =
                is_new && self.spec.wants(&key) && component.type_.is_adoptable() && restore_of(&key).is_none();
            if can_be_made && self.random.f32() < chance {
                let fields = hand_made(&key, self.random.u8(..BAD), self.random.u8(1..4));
                self.make_by_hand(&key, &fields);
            }
        }
    }

    pub fn make_by_hand(&mut self, key: &ObjectKey, fields: &Value) {
        self.oracle.adoptions.made_by_hand(self.cluster.merge(key, fields));
        self.log("made by hand", format!("{}/{key}", key.namespace));
    }

    /// Edits or deletes a child.
    pub fn interfere(&mut self, child: &Object) {
        let key = child.key();
        let phase = self.stored_step(child).map(|step| step.phase);
        let may_delete = match &*key.kind.name {
            "ConfigMap" | "Deployment" => true,
            // A teardown keeps what retained data depends on. If the data went at its very end, that would look like a
            // leak.
            "Widget" | "Secret" => self.platform.metadata.deletion_timestamp.is_none(),
            // As a TTL would. A Job that goes before the controller has seen how it ended has to run again.
            "Job" if child.is("Complete") => phase == Some(Phase::Ready),
            "Job" if child.is("Failed") => phase == Some(Phase::Failed),
            _ => false,
        };
        if may_delete && self.random.bool() {
            self.delete_by_hand(child);
        } else if key.kind == kinds::SECRET && self.random.bool() {
            let mut edited = Object { owned_fields: Some("fewer".into()), ..child.clone() };
            let keys = Vec::from_iter(
                child.at("/data").as_object().into_iter().flat_map(|it| it.keys()).filter(|it| *it != "extra"),
            );
            if let Some(name) = self.random.choice(keys) {
                edit::take(&mut edited.json, &["data", name]);
                edit::take(&mut edited.json, &["metadata", THEIRS, "data", name]);
            }
            self.cluster.put(edited);
            self.log("secret: key removed by hand", key.to_string());
        } else if ![kinds::JOB, kinds::BACKUP].contains(&key.kind) {
            // The editor's field manager takes the label over, which changes the set of fields that are ours.
            let mut edited = Object { owned_fields: Some("fewer".into()), ..child.clone() };
            edited.json["metadata"]["labels"]["team"] = "b".into();
            self.cluster.put(edited);
            self.log("outside edit", key.to_string());
        }
    }

    pub fn delete_by_hand(&mut self, child: &Object) {
        let key = child.key();
        let step = self.stored_step(child);
        let is_known_data =
            step.is_some_and(|step| step.retention.is_some_and(|it| it.data) && step.phase == Phase::Ready);
        if is_known_data && [WIDGET, kinds::SECRET].contains(&key.kind) {
            self.oracle.lost.insert(key.clone());
        }
        self.oracle.deleted_by_hand(child);
        self.cluster.remove(&key);
        self.log("outside deletion", format!("{}/{key}", key.namespace));
    }
}

/// The fields of an object that someone else made. What the spec leaves unset differs from the Platform's defaults.
pub fn hand_made(key: &ObjectKey, version: u8, replicas: u8) -> Value {
    let (version, labels) = (version.to_string(), json!({"app": key.name}));
    let mut fields = match &*key.kind.name {
        "Widget" => json!({"spec": {"version": version, "extra": "theirs"}}),
        "ConfigMap" => json!({"data": {"version": version, "extra": "theirs"}}),
        "Secret" => json!({"data": {"key": "legacy", "extra": "theirs"}}),
        "Deployment" => json!({"spec": {
            "replicas": replicas,
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels},
                "spec": {"containers": [
                    {"name": "legacy", "image": format!("image:{version}")},
                    {"name": "proxy", "image": "proxy:1"},
                ]},
            },
        }}),
        "Cluster" => json!({"spec": {
            "instances": 1,
            "imageName": "ghcr.io/cloudnative-pg/postgresql:17",
            "storage": {"size": "20Gi"},
            "postgresql": {"parameters": {"setting": version, "work_mem": "64MB"}},
            "bootstrap": {"initdb": {"database": "legacy", "owner": "legacy"}},
        }}),
        other => panic!("no {other} is made by hand"),
    };
    fields["metadata"][THEIRS] = fields.clone();
    fields["metadata"]["labels"][HAND_MADE] = "true".into();
    fields
}
