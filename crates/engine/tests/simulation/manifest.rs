//! How a spec is written as a Platform and, if it has one, a Blueprint.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::names::{ITEM_NAMESPACE, Id, LOGIN, NAMESPACE, OBJECT_STORE, OTHER_NAMESPACE};
use crate::spec::{Component, Placement, Spec, Type, Wording};

impl Spec {
    /// The Platform's `spec`.
    pub fn platform_json(&self) -> Value {
        // In reverse, so that the planner cannot rely on dependencies being listed first.
        let own = self.components.keys().rev().filter(|id| self.in_blueprint(**id).is_none());
        let mut components: Vec<_> = own.map(|id| self.component_json(*id)).collect();
        components
            .extend(self.invalid.then(|| json!({"name": "typo", "dependsOn": ["nothing"], "app": {"image": "x"}})));
        let patch = |id: &Id| Some(json!({"component": format!("c{id}"), "patch": self.patch(*id)?}));
        let parameters = self.components.iter().filter(|(_, it)| it.wording == Wording::Parameters);
        let parameters = parameters.map(|(id, it)| (format!("c{id}"), json!({"on": it.enabled, "items": it.items})));
        json!({
            "blueprint": self.blueprint.as_ref().map(|_| json!({"name": "product"})),
            "components": components,
            "patches": Value::from_iter(self.components.keys().filter_map(patch)),
            "parameters": Value::from_iter(parameters),
            "serviceAccountName": self.has_account.then_some("deployer"),
            "suspend": self.suspend,
            "hibernate": self.hibernate,
            "deletionPolicy": self.offboard.then_some("Delete"),
            "commonLabels": {"team": "a"},
        })
    }

    /// The Blueprint's release.
    pub fn release_json(&self) -> Option<Value> {
        let components = Vec::from_iter(self.components.keys().rev().filter_map(|id| self.in_blueprint(*id)));
        self.blueprint.as_ref().map(|_| json!({"version": "1.0.0", "components": components}))
    }

    fn in_blueprint(&self, id: Id) -> Option<&Value> {
        self.blueprint.as_ref()?.get(&id)
    }

    /// The patch that turns the Blueprint's component into the one that the user wants, if they differ.
    pub fn patch(&self, id: Id) -> Option<Value> {
        let base = self.in_blueprint(id).filter(|_| self.components.contains_key(&id))?;
        let wanted = self.component_json(id);
        (*base != wanted).then(|| merge_patch(base, &wanted))
    }

    pub fn component_json(&self, id: Id) -> Value {
        let it = &self.components[&id];
        let (references, backup_first) = (self.references(id), self.backup_first(id));
        let env = references.iter().map(|(other, it)| (format!("C{other}"), it.expression.as_str()));
        let mut component = body(id, it, &env.collect());
        // The Jobs of every other component are deleted as soon as their TTL lets them.
        if it.type_.is_job() && id % 2 == 1 {
            let step = if it.type_.is_resource() { "object" } else { "job" };
            component["overrides"] = json!({step: {"spec": {"ttlSecondsAfterFinished": 0}}});
        }
        let name = |other: &Id| format!("c{other}");
        component["name"] = name(&id).into();
        // A reference and `backupFirst` each imply their dependency.
        let explicit = it.needs.iter().filter(|other| !references.contains_key(other) && !backup_first.contains(other));
        component["dependsOn"] = explicit.map(name).collect();
        if !backup_first.is_empty() {
            component["job"]["backupFirst"] = backup_first.iter().map(name).collect();
        }
        let (switch, for_each) = match (it.wording, self.decider(id)) {
            (Wording::Parameters, _) => (Some(format!("params.c{id}.on")), json!(format!("params.c{id}.items"))),
            (_, Some(widget)) => {
                let always = format!("{}.status.token.startsWith('t')", widget.variable());
                (Some(format!("{always} == {}", it.enabled)), json!(format!("{always} ? {} : []", json!(it.items))))
            }
            _ => ((!it.enabled).then(|| "false".into()), json!(it.items)),
        };
        let filter = it.items.as_ref().and(it.skipped_item).map(|item| format!("each != '{item}'"));
        let when = Vec::from_iter(switch.into_iter().chain(filter));
        if !when.is_empty() {
            component["when"] = when.join(" && ").into();
        }
        if it.items.is_some() {
            component["forEach"] = for_each;
        }
        if let Some(policy) = it.policy {
            component["deletionPolicy"] = format!("{policy:?}").into();
        }
        if let Some(adopt) = it.adopt.filter(|_| !it.provided) {
            component["adopt"] = json!(adopt);
        }
        component
    }
}

/// The fields of a component that depend on its type.
fn body(id: Id, it: &Component, env: &BTreeMap<String, &str>) -> Value {
    let (version, image) = (it.version.to_string(), format!("image:{}", it.version));
    let entries: Vec<_> = (0..it.entries).map(|entry| json!({"name": format!("e{entry}")})).collect();
    let metadata = match (it.placement, &it.items) {
        (Placement::OtherNamespace, _) => json!({"namespace": OTHER_NAMESPACE}),
        (Placement::NamespacePerItem, Some(_)) => {
            json!({"name": format!("acme-c{id}"), "namespace": format!("{ITEM_NAMESPACE}${{each}}")})
        }
        _ => json!({}),
    };
    let existing = |api_version: &str, kind: &str| {
        let own_name = format!("acme-c{id}{}", if it.items.is_some() { "-${each}" } else { "" });
        let (name, namespace) =
            (metadata["name"].as_str().unwrap_or(&own_name), metadata["namespace"].as_str().unwrap_or(NAMESPACE));
        json!({"existing": {"apiVersion": api_version, "kind": kind, "name": name, "namespace": namespace}})
    };
    match it.type_ {
        Type::Widget if it.provided => existing("example.com/v1", "Widget"),
        Type::Config if it.provided => existing("v1", "ConfigMap"),
        Type::Postgres if it.provided => {
            json!({"postgres": {"external": {"host": "pg.example.com", "secretName": LOGIN}}})
        }
        Type::Widget => json!({"resource": {
            "apiVersion": "example.com/v1", "kind": "Widget", "metadata": metadata,
            "spec": {"version": version, "inputs": env},
        }}),
        Type::Config => json!({"resource": {
            "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"version": version},
        }}),
        Type::ResourceJob => json!({"resource": {
            "apiVersion": "batch/v1", "kind": "Job", "metadata": metadata,
            "spec": {"template": {"spec": {
                "restartPolicy": "Never", "containers": [{"name": "main", "image": image}],
            }}},
        }}),
        Type::App if it.replicas == 1 => json!({"app": {"image": image, "env": env}}),
        Type::App => json!({"app": {"image": image, "env": env, "replicas": it.replicas}}),
        Type::Secret => {
            json!({"secret": {"keys": Value::from_iter(it.secret_keys().map(|key| (key, json!({"length": 8}))))}})
        }
        Type::Postgres => {
            let fields = json!({"postgres": {"version": 17, "config": {"setting": version}, "databases": entries}});
            if it.backups { with_backups(fields, id, it) } else { fields }
        }
        // Only the pool changes, which a Kafka's own generation would not show.
        Type::Kafka => json!({"kafka": {"resources": {"requests": {"cpu": version}}, "topics": entries}}),
        Type::JobOnChange => json!({"job": {"image": image, "env": env}}),
        Type::JobOnce => json!({"job": {"image": image, "env": env, "run": "Once"}}),
        Type::Hook => json!({"job": {"image": image, "env": env, "run": "BeforeDelete"}}),
        Type::JobByKey => json!({"job": {"image": image, "env": env, "runKey": version}}),
    }
}

fn with_backups(mut fields: Value, id: Id, it: &Component) -> Value {
    fields["postgres"]["backup"] = json!({"objectStore": OBJECT_STORE, "schedule": "0 2 * * *"});
    if let Some(number) = it.restore {
        fields["postgres"]["restore"] = json!({"id": format!("r{number}")});
    }
    if it.names_archive {
        let archive = format!("archive-{id}-{}", it.restore.unwrap_or(0));
        let plugin = json!({"name": "barman-cloud.cloudnative-pg.io", "parameters": {"serverName": archive}});
        fields["overrides"] = json!({"cluster": {"spec": {"plugins": [plugin]}}});
    }
    fields
}

/// The patch that turns `from` into `to`, by the documented rules: `null` removes a field, and named items merge by
/// name.
pub fn merge_patch(from: &Value, to: &Value) -> Value {
    let is_named = |items: &[Value]| !items.is_empty() && items.iter().all(|item| item["name"].is_string());
    match (from, to) {
        (Value::Object(from), Value::Object(to)) => {
            let removed = from.keys().filter(|name| !to.contains_key(*name)).map(|name| (name.clone(), Value::Null));
            let changed = to.iter().filter(|(name, value)| from.get(*name) != Some(value));
            let patch = |name: &str, value| merge_patch(from.get(name).unwrap_or(&Value::Null), value);
            removed.chain(changed.map(|(name, value)| (name.clone(), patch(name, value)))).collect::<Map<_, _>>().into()
        }
        (Value::Array(from), Value::Array(to)) if is_named(from) && is_named(to) => {
            let removed = from.iter().filter(|old| to.iter().all(|new| new["name"] != old["name"]));
            let removed = removed.map(|old| json!({"name": old["name"], "$patch": "delete"}));
            removed.chain(to.iter().filter(|new| !from.contains(new)).cloned()).collect()
        }
        _ => to.clone(),
    }
}
