//! A Platform's settings for every pod: pull secrets, image mirrors, placement and security context.
//!
//! Each kind keeps these settings in places of its own, so each has a function here that names the places. What the
//! manifest already sets wins: a map is filled key by key, pull secrets and tolerations are added to, and any other
//! value is left alone.

mod images;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use platform_api::{PlatformSpec, names};
use serde_json::{Value, json};

use crate::kinds;
use crate::object::{Kind, at, items, text};
use crate::view::View;

pub use images::mirror;

/// The settings that keep their name in every pod template.
const POD_FIELDS: &[&str] = &[
    "imagePullSecrets",
    "tolerations",
    "affinity",
    "topologySpreadConstraints",
    "priorityClassName",
    "securityContext",
];

/// Gives the pods that a manifest leads to the Platform's settings.
///
/// Returns a phrase for each setting that the kind has no place for, or `None`, with the manifest unchanged, while
/// the kind's schema is unknown. A Platform without such settings asks the view nothing.
pub fn configure(manifest: &mut Value, spec: &PlatformSpec, view: &dyn View) -> Option<Vec<String>> {
    if spec.image_pull_secrets.is_empty() && spec.image_mirrors.is_empty() && spec.pod_defaults.is_none() {
        return Some(Vec::new());
    }
    let kind = Kind::of(manifest);
    let place: fn(&mut Editor) = match (&*kind.group, &*kind.name) {
        ("", "Pod") => |editor| editor.pod_spec("/spec"),
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet")
        | ("batch", "Job")
        | ("", "ReplicationController") => |editor| editor.pod_spec("/spec/template/spec"),
        ("batch", "CronJob") => |editor| editor.pod_spec("/spec/jobTemplate/spec/template/spec"),
        (kinds::CNPG, "Cluster") => cluster,
        (kinds::CNPG, "Pooler") => pooler,
        (kinds::STRIMZI, "Kafka") => kafka,
        (kinds::STRIMZI, "KafkaNodePool") => pool,
        (kinds::STRIMZI, "KafkaConnect" | "KafkaMirrorMaker2") => {
            |editor| editor.operand("/spec", &["connectContainer"])
        }
        (kinds::STRIMZI, "KafkaBridge") => |editor| editor.operand("/spec", &["bridgeContainer"]),
        ("helm.toolkit.fluxcd.io", "HelmRelease") => |editor| editor.leave_out_rest(&[], "use the chart's values"),
        ("operators.coreos.com", "Subscription") => subscription,
        (names::GROUP, "Platform") => platform,
        _ => return Some(Vec::new()),
    };
    let schema = match &*kind.group {
        kinds::CNPG | kinds::STRIMZI => {
            view.schema(&kind, text(manifest, "/apiVersion").rsplit('/').next().unwrap_or_default())?
        }
        _ => Default::default(),
    };

    let mut settings = json!(spec.pod_defaults.clone().unwrap_or_default());
    let secrets: Vec<_> = spec.image_pull_secrets.iter().map(|secret| json!({"name": secret.name})).collect();
    if let Some(settings) = settings.as_object_mut().filter(|_| !secrets.is_empty()) {
        settings.insert("imagePullSecrets".into(), secrets.into());
    }
    let mut editor = Editor { manifest, settings, mirrors: &spec.image_mirrors, schema: &schema, left_out: Vec::new() };
    place(&mut editor);
    Some(editor.left_out)
}

fn cluster(editor: &mut Editor) {
    for (setting, field) in [
        ("imagePullSecrets", "imagePullSecrets"),
        ("nodeSelector", "affinity/nodeSelector"),
        ("tolerations", "affinity/tolerations"),
        ("affinity/nodeAffinity", "affinity/nodeAffinity"),
        ("affinity/podAffinity", "affinity/additionalPodAffinity"),
        ("affinity/podAntiAffinity", "affinity/additionalPodAntiAffinity"),
        ("topologySpreadConstraints", "topologySpreadConstraints"),
        ("priorityClassName", "priorityClassName"),
    ] {
        editor.put(setting, &format!("/spec/{field}"));
    }
    // Older releases lack these two and would reject the manifest, so a schema that cannot be read counts as a no.
    for (setting, field) in [("securityContext", "podSecurityContext"), ("containerSecurityContext", "securityContext")]
    {
        if !editor.schema.is_null() {
            editor.put(setting, &format!("/spec/{field}"));
        } else if !editor.settings[setting].is_null() {
            editor.leave_out(setting, "the Cluster's schema cannot be read");
        }
    }
    editor.operand_image("/spec/imageName");
}

fn pooler(editor: &mut Editor) {
    const POD: &str = "/spec/template/spec";
    const CONTAINERS: &str = "/spec/template/spec/containers";
    let position = |editor: &Editor| items(editor.manifest, CONTAINERS).iter().position(|it| it["name"] == "pgbouncer");
    if !editor.settings["containerSecurityContext"].is_null() {
        fill(editor.manifest, CONTAINERS, &json!([{"name": "pgbouncer"}]));
    }
    let names_image = position(editor).is_some_and(|i| !items(editor.manifest, CONTAINERS)[i]["image"].is_null());
    editor.pod_spec(POD);
    if !names_image {
        editor.operand_image("/spec/pgbouncer/image");
    }
    // The schema requires the list, though CloudNativePG adds its container by itself.
    if at(editor.manifest, POD).is_object() {
        fill(editor.manifest, CONTAINERS, &json!([]));
    }
}

fn kafka(editor: &mut Editor) {
    editor.operand("/spec/kafka", &["kafkaContainer", "initContainer"]);
    // An absent section means that the part is not wanted, so none is ever added.
    let has = |editor: &Editor, part: &str| at(editor.manifest, part).is_object();
    for operator in ["topicOperator", "userOperator"] {
        let part = format!("/spec/entityOperator/{operator}");
        if has(editor, &part) {
            editor.strimzi_template("/spec/entityOperator/template", &[&format!("{operator}Container")]);
            editor.operand_image(&format!("{part}/image"));
        }
    }
    for (part, container) in [("/spec/cruiseControl", "cruiseControlContainer"), ("/spec/kafkaExporter", "container")] {
        if has(editor, part) {
            editor.operand(part, &[container]);
        }
    }
}

/// A pool without a template inherits the Kafka's. One with a template hides the Kafka's, so it needs the settings.
fn pool(editor: &mut Editor) {
    if at(editor.manifest, "/spec/template").is_object() {
        editor.strimzi_template("/spec/template", &["kafkaContainer", "initContainer"]);
    }
}

/// OLM passes placement on to the operator's pods, and nothing else.
fn subscription(editor: &mut Editor) {
    const PLACEMENT: &[&str] = &["nodeSelector", "tolerations", "affinity"];
    for setting in PLACEMENT {
        editor.put(setting, &format!("/spec/config/{setting}"));
    }
    editor.leave_out_rest(PLACEMENT, "a Subscription has no such field");
}

/// A Platform within a Platform inherits the settings, and hands them on.
fn platform(editor: &mut Editor) {
    editor.put("imagePullSecrets", "/spec/imagePullSecrets");
    for setting in editor.given().iter().filter(|setting| *setting != "imagePullSecrets") {
        editor.put(setting, &format!("/spec/podDefaults/{setting}"));
    }
    if !editor.mirrors.is_empty() {
        fill(editor.manifest, "/spec/imageMirrors", &json!(editor.mirrors));
    }
}

/// One manifest, and the settings to put into it.
struct Editor<'a> {
    manifest: &'a mut Value,
    /// The Platform's `podDefaults`, with `imagePullSecrets` beside them.
    settings: Value,
    mirrors: &'a BTreeMap<String, String>,
    /// `Null` allows every field.
    schema: &'a Value,
    left_out: Vec<String>,
}

impl Editor<'_> {
    fn pod_spec(&mut self, pod: &str) {
        for field in POD_FIELDS.iter().chain(&["nodeSelector"]) {
            self.put(field, &format!("{pod}/{field}"));
        }
        for list in ["containers", "initContainers"] {
            for index in 0..items(self.manifest, &format!("{pod}/{list}")).len() {
                self.put("containerSecurityContext", &format!("{pod}/{list}/{index}/securityContext"));
                self.mirror(&format!("{pod}/{list}/{index}/image"));
            }
        }
    }

    /// A part of a Strimzi resource that has an image and a template.
    fn operand(&mut self, part: &str, containers: &[&str]) {
        self.strimzi_template(&format!("{part}/template"), containers);
        self.operand_image(&format!("{part}/image"));
    }

    fn strimzi_template(&mut self, template: &str, containers: &[&str]) {
        for field in POD_FIELDS {
            self.put(field, &format!("{template}/pod/{field}"));
        }
        for container in containers {
            self.put("containerSecurityContext", &format!("{template}/{container}/securityContext"));
        }
        // Strimzi has no node selector. Its equal is a requirement in every term of the node affinity.
        let Some(labels) = self.settings["nodeSelector"].as_object() else { return };
        let required = labels.iter().map(|(key, value)| json!({"key": key, "operator": "In", "values": [value]}));
        let required = Value::from_iter(required);
        let affinity = format!("{template}/pod/affinity");
        if !allows(self.schema, &affinity) {
            return self.leave_out("nodeSelector", "the served schema has no affinity");
        }
        let terms = format!("{affinity}/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms");
        fill(self.manifest, &terms, &json!([{}]));
        for index in 0..items(self.manifest, &terms).len() {
            fill(self.manifest, &format!("{terms}/{index}/matchExpressions"), &required);
        }
    }

    fn put(&mut self, setting: &str, pointer: &str) {
        let value = at(&self.settings, &format!("/{setting}"));
        if value.is_null() {
            return;
        }
        if allows(self.schema, pointer) {
            fill(self.manifest, pointer, value);
        } else {
            self.leave_out(setting, &format!("the served schema has no {}", dotted(pointer)));
        }
    }

    /// An image that the operator picks by itself unless the manifest names one.
    fn operand_image(&mut self, pointer: &str) {
        if !self.mirror(pointer) && !self.mirrors.is_empty() {
            self.left_out
                .push(format!("imageMirrors (the operator picks the image unless {} is set)", dotted(pointer)));
        }
    }

    /// Mirrors the image at a pointer, and tells whether there is one.
    fn mirror(&mut self, pointer: &str) -> bool {
        let Some(Value::String(image)) = self.manifest.pointer_mut(pointer) else { return false };
        *image = mirror(image, self.mirrors);
        true
    }

    /// The names of the settings that the Platform has.
    fn given(&self) -> Vec<String> {
        let settings = self.settings.as_object().into_iter().flatten();
        settings.filter(|(_, value)| !value.is_null()).map(|(name, _)| name.clone()).collect()
    }

    /// Names, in one phrase, the mirrors and every setting that was not placed.
    fn leave_out_rest(&mut self, placed: &[&str], why: &str) {
        let given = self.given();
        let mut rest: Vec<_> = given.iter().filter(|it| !placed.contains(&it.as_str())).map(|it| field(it)).collect();
        rest.extend((!self.mirrors.is_empty()).then(|| "imageMirrors".to_owned()));
        rest.sort();
        self.left_out.extend((!rest.is_empty()).then(|| format!("{} ({why})", rest.join(", "))));
    }

    fn leave_out(&mut self, setting: &str, why: &str) {
        let phrase = format!("{} ({why})", field(setting));
        if !self.left_out.contains(&phrase) {
            self.left_out.push(phrase);
        }
    }
}

/// A setting's path in the Platform's spec.
fn field(setting: &str) -> String {
    if setting == "imagePullSecrets" { setting.into() } else { format!("podDefaults.{}", dotted(setting)) }
}

fn dotted(pointer: &str) -> String {
    pointer.trim_start_matches('/').replace('/', ".")
}

/// Whether an OpenAPI schema has a place for a field.
fn allows(mut schema: &Value, pointer: &str) -> bool {
    if schema.is_null() {
        return true;
    }
    for segment in pointer.split('/').skip(1) {
        let inner = if schema["type"] == "array" { &schema["items"] } else { &schema["properties"][segment] };
        if inner.is_null() {
            return schema["x-kubernetes-preserve-unknown-fields"] == true;
        }
        schema = inner;
    }
    true
}

/// Adds a default at a pointer, keeping what is there. A manifest of the wrong shape is left for the API server to
/// refuse.
fn fill(manifest: &mut Value, pointer: &str, default: &Value) {
    let slot = pointer.split('/').skip(1).try_fold(manifest, |value, segment| {
        if value.is_null() {
            *value = json!({});
        }
        match value {
            Value::Object(fields) => Some(fields.entry(segment).or_insert(Value::Null)),
            Value::Array(items) => items.get_mut(segment.parse::<usize>().ok()?),
            _ => None,
        }
    });
    let identity = match pointer.rsplit('/').next() {
        Some("imagePullSecrets" | "containers") => Some("name"),
        Some("tolerations" | "matchExpressions") => Some("key"),
        _ => None,
    };
    match (slot, default, identity) {
        (Some(slot @ Value::Null), ..) => *slot = default.clone(),
        (Some(Value::Object(fields)), Value::Object(defaults), _) => {
            for (name, value) in defaults {
                fields.entry(name).or_insert_with(|| value.clone());
            }
        }
        (Some(Value::Array(items)), Value::Array(defaults), Some(key)) => {
            let missing = defaults.iter().filter(|new| items.iter().all(|item| item[key] != new[key]));
            let missing: Vec<_> = missing.cloned().collect();
            items.extend(missing);
        }
        _ => {}
    }
}
