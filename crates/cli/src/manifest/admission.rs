//! What the API server would check before the controller sees a document.

use std::sync::LazyLock;

use platform_api::names;
use platform_engine::expr::validate::Fault;
use platform_engine::kube::{Path, edit, items, naming, schema, suggest, text};
use serde_json::Value;

use super::check::Check;

static OUR_CRDS: LazyLock<Vec<Value>> = LazyLock::new(platform_api::crds);

const METADATA: &str = "name namespace labels annotations finalizers ownerReferences generateName uid resourceVersion \
    generation creationTimestamp deletionTimestamp deletionGracePeriodSeconds managedFields selfLink";
const QUOTE_IT: &str = "this must be a string; put it in quotes";

fn our_crd(kind: &str) -> Option<&'static Value> {
    OUR_CRDS.iter().find(|crd| crd["spec"]["names"]["kind"] == kind)
}

/// A manifest of one of our kinds, with its CRD's defaults.
pub fn defaulted(mut value: Value) -> Value {
    if let Some(crd) = our_crd(text(&value, "/kind")) {
        schema::settle(&mut value, &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]);
    }
    value
}

impl Check<'_> {
    /// The document as the API server would store it, if it is of one of our kinds.
    pub fn admit(&mut self) -> Option<Value> {
        let (value, kind) = (&self.document.value, self.document.kind());
        if let Some(field) = ["apiVersion", "kind"].into_iter().find(|field| !value[field].is_string()) {
            self.error(field, format!("this is not a Kubernetes object: it has no `{field}`"));
            return None;
        }
        if kind.group != names::GROUP {
            if our_crd(&kind.name).is_some() {
                let message = format!("this {} is skipped: ours is {}", kind.name, names::API_VERSION);
                self.warn("apiVersion", message);
            }
            return None;
        }
        let Some(crd) = our_crd(&kind.name) else {
            let hint = suggest(&kind.name, OUR_CRDS.iter().map(|crd| text(crd, "/spec/names/kind")));
            self.error("kind", format!("there is no kind `{}`{hint}", kind.name));
            return None;
        };
        self.admit_under(crd)
    }

    /// The document as the API server would store it under a CRD, without its status.
    pub fn admit_under(&mut self, crd: &Value) -> Option<Value> {
        let mut value = self.document.value.clone();
        let (group, versions) = (text(crd, "/spec/group"), items(crd, "/spec/versions"));
        let api_version = |version: &Value| format!("{group}/{}", text(version, "/name"));
        let Some(version) = versions.iter().find(|version| value["apiVersion"] == api_version(version)) else {
            self.error("apiVersion", format!("there is no such version; write {}", api_version(versions.first()?)));
            return None;
        };
        let schema = &version["schema"]["openAPIV3Schema"];
        schema::settle(&mut value, schema);
        self.checker.check_manifest(&value, schema).into_iter().for_each(|fault| self.fault(fault));
        self.metadata(&value["metadata"]);
        // A value that is an error already needs no warning too.
        let mut coercions = self.document.coercions();
        coercions.retain(|it| self.problems.iter().all(|known| known.place() != it.place()));
        self.problems.extend(coercions);
        self.flag_nulls();
        edit::take(&mut value, &["status"]);
        value.get_mut("metadata").into_iter().for_each(edit::drop_nulls);
        Some(value)
    }

    fn metadata(&mut self, metadata: &Value) {
        match metadata["name"].as_str() {
            Some(name) if naming::is_object_name(name) && name.len() <= naming::LABEL => {}
            None if metadata["name"].is_null() => self.error("metadata.name", "the field `metadata.name` is required"),
            _ => self.error("metadata.name", "a name is a string of up to 63 of a-z, 0-9, - and ."),
        }
        if !metadata["namespace"].is_null() && !metadata["namespace"].is_string() {
            self.error("metadata.namespace", QUOTE_IT);
        }
        let here = Path::of("metadata");
        for (key, value) in metadata.as_object().into_iter().flatten() {
            if !METADATA.split(' ').any(|known| known == key) {
                let message = format!("unknown field `{key}`{}", suggest(key, METADATA.split(' ')));
                self.fault(Fault { path: here.key(key), message, in_key: true });
            }
            let entries = value.as_object().filter(|_| key == "labels" || key == "annotations").into_iter().flatten();
            for (name, _) in entries.filter(|(_, value)| !value.is_string() && !value.is_null()) {
                self.fault(Fault { path: here.key(key).key(name), message: QUOTE_IT.into(), in_key: false });
            }
        }
    }

    /// The namespace that kubectl would apply a Platform to.
    pub fn namespace(&mut self, platform: &Value) -> String {
        let own = Some(text(platform, "/metadata/namespace")).filter(|own| !own.is_empty());
        let asked = self.context.asked_namespace.filter(|asked| !asked.is_empty());
        if let Some((own, asked)) = own.zip(asked).filter(|(own, asked)| own != asked) {
            let message = format!("this says {own}, but -n says {asked}; drop one of them");
            self.error("metadata.namespace", message);
        }
        own.or(asked).unwrap_or(self.context.cluster.map_or("default", |cluster| &cluster.namespace)).to_owned()
    }
}
