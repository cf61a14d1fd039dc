//! A Platform's settings for every pod: pull secrets, image mirrors, placement and security context.
//!
//! Each kind keeps these settings in places of its own, which its handler names to a [`PodEditor`]. What the manifest
//! already sets wins: a map is filled key by key, pull secrets and tolerations are added to, and any other value is
//! left alone.

use std::collections::BTreeMap;
use std::sync::Arc;

use platform_api::PlatformSpec;
use serde_json::{Value, json};

use super::images::mirror;
use crate::kube::schema::allows;
use crate::kube::{Kind, View, at, edit, items, text};

/// The settings that keep their name in every pod template.
pub(crate) const POD_FIELDS: &[&str] = &[
    "imagePullSecrets",
    "tolerations",
    "affinity",
    "topologySpreadConstraints",
    "priorityClassName",
    "securityContext",
];

/// One manifest, and the settings to put into it.
pub struct PodEditor<'a> {
    pub(crate) manifest: &'a mut Value,
    /// The Platform's `podDefaults`, with `imagePullSecrets` beside them.
    pub(crate) settings: Value,
    pub(crate) mirrors: &'a BTreeMap<String, String>,
    /// `Null` allows every field.
    pub(crate) schema: Arc<Value>,
    view: &'a dyn View,
    left_out: Vec<String>,
}

impl PodEditor<'_> {
    /// Gives the pods that a manifest leads to the Platform's settings.
    ///
    /// Returns a phrase for each setting that the kind has no place for, or `None`, with the manifest unchanged, while
    /// the kind's schema is unknown. A Platform without such settings asks the view nothing.
    pub fn run(
        manifest: &mut Value,
        spec: &PlatformSpec,
        view: &dyn View,
        configure: impl FnOnce(&mut PodEditor) -> Option<()>,
    ) -> Option<Vec<String>> {
        if spec.image_pull_secrets.is_empty() && spec.image_mirrors.is_empty() && spec.pod_defaults.is_none() {
            return Some(Vec::new());
        }
        let mut settings = json!(spec.pod_defaults.clone().unwrap_or_default());
        let secrets: Vec<_> = spec.image_pull_secrets.iter().map(|secret| json!({"name": secret.name})).collect();
        if !secrets.is_empty() {
            edit::set(&mut settings, &["imagePullSecrets"], secrets);
        }
        let (mirrors, schema) = (&spec.image_mirrors, Arc::default());
        let mut editor = PodEditor { manifest, settings, mirrors, schema, view, left_out: Vec::new() };
        configure(&mut editor).map(|()| editor.left_out)
    }

    /// From here on, leaves out settings that the served schema has no field for: the API server would refuse them.
    pub(crate) fn read_schema(&mut self) -> Option<()> {
        let version = text(self.manifest, "/apiVersion").rsplit('/').next().unwrap_or_default();
        self.schema = self.view.schema(&Kind::of(self.manifest), version)?;
        Some(())
    }

    pub(crate) fn pod_spec(&mut self, pod: &str) {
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

    pub(crate) fn put(&mut self, setting: &str, pointer: &str) {
        let value = at(&self.settings, &format!("/{setting}"));
        if value.is_null() {
            return;
        }
        if allows(&self.schema, pointer) {
            fill(self.manifest, pointer, value);
        } else {
            self.leave_out(setting, &format!("the served schema has no {}", dotted(pointer)));
        }
    }

    /// An image that the operator picks by itself unless the manifest names one.
    pub(crate) fn operand_image(&mut self, pointer: &str) {
        if !self.mirror(pointer) && !self.mirrors.is_empty() {
            self.left_out
                .push(format!("imageMirrors (the operator picks the image unless {} is set)", dotted(pointer)));
        }
    }

    /// Mirrors the image at a pointer, and tells whether there is one.
    pub(crate) fn mirror(&mut self, pointer: &str) -> bool {
        let Some(Value::String(image)) = self.manifest.pointer_mut(pointer) else { return false };
        *image = mirror(image, self.mirrors);
        true
    }

    /// The names of the settings that the Platform has.
    pub(crate) fn given(&self) -> Vec<String> {
        let settings = self.settings.as_object().into_iter().flatten();
        settings.filter(|(_, value)| !value.is_null()).map(|(name, _)| name.clone()).collect()
    }

    /// Names, in one phrase, the mirrors and every setting that was not placed.
    pub(crate) fn leave_out_rest(&mut self, placed: &[&str], why: &str) {
        let given = self.given();
        let mut rest: Vec<_> = given.iter().filter(|it| !placed.contains(&it.as_str())).map(|it| field(it)).collect();
        rest.extend((!self.mirrors.is_empty()).then(|| "imageMirrors".to_owned()));
        rest.sort();
        self.left_out.extend((!rest.is_empty()).then(|| format!("{} ({why})", rest.join(", "))));
    }

    pub(crate) fn leave_out(&mut self, setting: &str, why: &str) {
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

/// Adds a default at a pointer, keeping what is there. A manifest of the wrong shape is left for the API server to
/// refuse.
pub(crate) fn fill(manifest: &mut Value, pointer: &str, default: &Value) {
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
