//! Merging a patch into a manifest, as Kubernetes' strategic merge patch does.
//!
//! Lists merge by the keys that Kubernetes gives them, and other lists of named items by name. A field or item is
//! removed by `null` or `{$patch: delete}`, and replaced whole by `$patch: replace`. Of two fields that exclude each
//! other, the patch's wins.

use serde_json::{Map, Value, json};

use super::object::{Kind, items};
use super::schema::field_of;
use super::size;

const DIRECTIVE: &str = "$patch";

/// Things that an object cannot have together.
#[derive(Debug)]
pub enum Exclusive {
    /// Alternatives among the fields of a map.
    Fields {
        /// The names of the maps, or of the lists whose items they are.
        within: &'static [&'static str],
        /// Each alternative lists its fields. `type=Recreate` stands for one value of a field.
        one_of: &'static [&'static [&'static str]],
    },
    /// Two items of a list cannot have the same value in a field.
    #[allow(missing_docs)]
    Items { list: &'static str, field: &'static str },
}

const fn one_of(within: &'static [&'static str], one_of: &'static [&'static [&'static str]]) -> Exclusive {
    Exclusive::Fields { within, one_of }
}

/// Those of Kubernetes' own kinds, and of the pod templates in any kind.
const BUILT_IN_EXCLUSIVES: &[Exclusive] = &[
    one_of(
        &["readinessProbe", "livenessProbe", "startupProbe", "postStart", "preStop"],
        &[&["exec"], &["httpGet"], &["tcpSocket"], &["grpc"], &["sleep"]],
    ),
    one_of(&["env"], &[&["value"], &["valueFrom"]]),
    one_of(&["valueFrom"], &[&["secretKeyRef"], &["configMapKeyRef"], &["fieldRef"], &["resourceFieldRef"]]),
    one_of(
        &["volumes"],
        &[
            &["configMap"],
            &["csi"],
            &["downwardAPI"],
            &["emptyDir"],
            &["ephemeral"],
            &["hostPath"],
            &["image"],
            &["nfs"],
            &["persistentVolumeClaim"],
            &["projected"],
            &["secret"],
        ],
    ),
    one_of(&["volumeMounts"], &[&["subPath"], &["subPathExpr"]]),
    one_of(
        &["seccompProfile", "appArmorProfile"],
        &[&["type=RuntimeDefault", "type=Unconfined"], &["localhostProfile"]],
    ),
    one_of(&["strategy", "updateStrategy"], &[&["type=Recreate", "type=OnDelete"], &["rollingUpdate"]]),
    one_of(&["spec"], &[&["minAvailable"], &["maxUnavailable"]]),
    one_of(&["spec"], &[&["sessionAffinity=None"], &["sessionAffinityConfig"]]),
    one_of(&["defaultBackend"], &[&["service"], &["resource"]]),
    one_of(&["port"], &[&["name"], &["number"]]),
];

/// A place in a manifest, with the rules that hold there.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    parent: &'a str,
    field: &'a str,
    /// The CRD's schema of this place, or `Null`.
    schema: &'a Value,
    /// Kubernetes itself defines the fields here.
    is_built_in: bool,
    exclusives: &'a [Exclusive],
    /// The document is a component, whose `overrides` are themselves patches.
    is_component: bool,
    /// How many levels of a component's `overrides` lie above.
    override_depth: usize,
}

impl<'a> Place<'a> {
    /// The top of a document with no known shape.
    pub const ANY: Self = Self {
        parent: "",
        field: "",
        schema: &Value::Null,
        is_built_in: false,
        exclusives: &[],
        is_component: false,
        override_depth: 0,
    };

    /// The top of a component.
    pub const COMPONENT: Self = Self { is_component: true, ..Self::ANY };

    /// The top of a manifest. `exclusives` are those of the kind's operator.
    pub fn manifest(kind: &Kind, schema: &'a Value, exclusives: &'a [Exclusive]) -> Self {
        let is_built_in = !kind.group.contains('.') || kind.group == "networking.k8s.io";
        Self { schema, is_built_in, exclusives, ..Self::ANY }
    }

    fn below<'b>(&self, field: &'b str) -> Place<'b>
    where
        'a: 'b,
    {
        let in_overrides =
            self.override_depth > 0 || self.is_component && self.field.is_empty() && field == "overrides";
        Place {
            parent: self.field,
            field,
            schema: field_of(self.schema, field).unwrap_or(&Value::Null),
            is_built_in: self.is_built_in || matches!(field, "containers" | "initContainers"),
            override_depth: self.override_depth + usize::from(in_overrides),
            ..*self
        }
    }

    fn item(&self) -> Self {
        Self { schema: &self.schema["items"], ..*self }
    }

    /// Within one step's override, a removal is meant for the rendered object, so it must stay in the component.
    fn keeps_directives(&self) -> bool {
        self.override_depth > 1
    }

    /// The fields that tell this list's items apart; none for a list that Kubernetes replaces whole.
    fn list_keys(&self) -> Vec<&'a str> {
        let of_schema = items(self.schema, "/x-kubernetes-list-map-keys");
        let built_in: &[&str] = match (self.parent, self.field) {
            _ if !of_schema.is_empty() || !self.is_built_in => {
                return of_schema.iter().filter_map(Value::as_str).collect();
            }
            ("containers" | "initContainers", "ports") => &["containerPort", "protocol"],
            ("spec", "ports") => &["port", "protocol"],
            (_, "volumeMounts") => &["mountPath"],
            (_, "volumeDevices") => &["devicePath"],
            (_, "hostAliases") => &["ip"],
            (_, "topologySpreadConstraints") => &["topologyKey", "whenUnsatisfiable"],
            (_, "containers" | "initContainers" | "env" | "volumes" | "imagePullSecrets") => &["name"],
            _ => &[],
        };
        built_in.to_vec()
    }

    /// The item of a list that an item of a patch means.
    fn position(&self, list: &[Value], change: &Value) -> Option<usize> {
        let keys = self.list_keys();
        let by_name = || list.iter().position(|item| item["name"].is_string() && item["name"] == change["name"]);
        if keys.first().is_none_or(|key| change[key].is_null()) {
            return by_name();
        }
        let agrees = |item: &Value, key: &&str| {
            key_value(change, key).is_null() || key_value(item, key) == key_value(change, key)
        };
        let by_keys = list.iter().position(|item| keys.iter().all(|key| agrees(item, key)));
        // A port's name is unique too, so naming a port is a way to change its number.
        if self.field == "ports" { by_name().or(by_keys) } else { by_keys }
    }

    fn can_merge(&self, list: &[Value], changes: &[Value]) -> bool {
        let keys = self.list_keys();
        let is_named = |item: &Value| item["name"].is_string();
        let is_known = |item: &Value| is_named(item) || keys.first().is_some_and(|key| !item[key].is_null());
        // A Service with several ports must name each, so a new port without a name can only stand alone.
        let stands_alone = |change: &Value| {
            keys.first() == Some(&"port") && !is_named(change) && self.position(list, change).is_none()
        };
        !changes.is_empty()
            && list.iter().chain(changes).all(is_known)
            && !changes.iter().any(|it| !is_removal(it) && stands_alone(it))
    }

    /// The fields that cannot stay beside those that `chosen` sets.
    fn displaced_by(&self, chosen: &Map<String, Value>) -> Vec<&'static str> {
        let has = |marker: &&str| match marker.split_once('=') {
            Some((field, value)) => chosen.get(field).is_some_and(|it| it == value),
            None => chosen.get(*marker).is_some_and(|it| !is_removal(it)),
        };
        let mut displaced = Vec::new();
        for exclusive in self.exclusives.iter().chain(BUILT_IN_EXCLUSIVES.iter().filter(|_| self.is_built_in)) {
            if let Exclusive::Fields { within, one_of } = exclusive
                && within.contains(&self.field)
                && one_of.iter().any(|alternative| alternative.iter().any(has))
            {
                let others = one_of.iter().filter(|alternative| !alternative.iter().any(has));
                displaced.extend(others.flat_map(|alternative| alternative.iter()).filter(|it| !it.contains('=')));
            }
        }
        displaced
    }

    fn clashes(&self, a: &Value, b: &Value) -> bool {
        self.exclusives.iter().any(|exclusive| match exclusive {
            Exclusive::Items { list, field } => *list == self.field && !a[field].is_null() && a[field] == b[field],
            Exclusive::Fields { .. } => false,
        })
    }
}

/// A list key's value, with Kubernetes' default.
fn key_value(item: &Value, key: &str) -> Value {
    if key == "protocol" && item[key].is_null() { "TCP".into() } else { item[key].clone() }
}

fn is_removal(change: &Value) -> bool {
    change.is_null() || change[DIRECTIVE] == "delete"
}

/// Whether a patch removes any field or item.
pub(crate) fn has_removal(patch: &Value) -> bool {
    is_removal(patch)
        || patch.as_object().is_some_and(|fields| fields.values().any(has_removal))
        || patch.as_array().is_some_and(|list| list.iter().any(has_removal))
}

/// The first `$patch` in a patch that is neither `delete` nor `replace`.
pub(crate) fn unknown_directive(patch: &Value) -> Option<&Value> {
    let own = patch.get(DIRECTIVE).filter(|it| *it != "delete" && *it != "replace");
    let mut below = patch.as_object().into_iter().flat_map(Map::values).chain(patch.as_array().into_iter().flatten());
    own.or_else(|| below.find_map(unknown_directive))
}

/// How many items [`merge`] may compare with each other. Finding an item in a list takes a search.
pub(crate) fn merge_effort(document: &Value, patch: &Value) -> usize {
    fn listed(patch: &Value) -> usize {
        let own = patch.as_array().into_iter().flatten().filter(|item| item.is_object()).map(|item| 1 + listed(item));
        own.chain(patch.as_object().into_iter().flat_map(Map::values).map(listed)).sum()
    }
    match listed(patch) {
        0 => 0,
        items => items.saturating_mul(size::of(document).longest_list),
    }
}

/// The same for [`removals`], with a live object that is like the manifest.
pub(crate) fn removal_effort(manifest: &Value, place: Place) -> usize {
    match manifest {
        Value::Object(fields) => fields.iter().map(|(key, value)| removal_effort(value, place.below(key))).sum(),
        Value::Array(list) if !place.list_keys().is_empty() => {
            list.iter().map(|item| list.len() + removal_effort(item, place.item())).sum()
        }
        _ => 0,
    }
}

/// Merges a patch into a document.
pub fn merge(document: &mut Value, patch: &Value, place: Place) {
    match patch {
        Value::Object(changes) => {
            if !document.is_object() || patch[DIRECTIVE] == "replace" || is_removal(document) {
                *document = json!({});
            }
            let Value::Object(fields) = document else { return };
            place.displaced_by(changes).into_iter().for_each(|field| drop(fields.remove(field)));
            for (key, change) in changes.iter().filter(|(key, _)| *key != DIRECTIVE || place.keeps_directives()) {
                if !is_removal(change) {
                    merge(fields.entry(key).or_insert(Value::Null), change, place.below(key));
                } else if fields.remove(key).is_none_or(|_| !change.is_null()) && place.keeps_directives() {
                    fields.insert(key.clone(), change.clone());
                }
            }
        }
        Value::Array(changes) => merge_list(document, changes, place),
        scalar => *document = scalar.clone(),
    }
}

fn merge_list(document: &mut Value, changes: &[Value], place: Place) {
    let mut list = if let Value::Array(list) = document.take() { list } else { Vec::new() };
    let replaces = |change: &Value| *change == json!({DIRECTIVE: "replace"});
    if changes.iter().any(replaces) || !place.can_merge(&list, changes) {
        list.clear();
    }
    // Only the items that were there can be meant: a patch may well add two items of one name.
    let mut earlier = list.len();
    for change in changes.iter().filter(|change| !replaces(change) || place.keeps_directives()) {
        let removes = change[DIRECTIVE] == "delete";
        let clash = || list[..earlier].iter().position(|item| place.clashes(item, change));
        match place.position(&list[..earlier], change).ok_or_else(clash) {
            Ok(index) if !removes => merge(&mut list[index], change, place.item()),
            Ok(index) | Err(Some(index)) if removes => {
                list.remove(index);
                earlier -= 1;
            }
            Ok(index) | Err(Some(index)) => list[index] = resolved(change, place),
            Err(None) if removes && !place.keeps_directives() => {}
            Err(None) => list.push(resolved(change, place)),
        }
    }
    *document = list.into();
}

/// An item of a patch, as it stands in the result.
fn resolved(change: &Value, place: Place) -> Value {
    let mut item = Value::Null;
    merge(&mut item, change, place.item());
    item
}

/// The fields of a live object that a manifest or a patch removes or displaces, as a `fieldsV1` set.
pub(crate) fn removals(wanted: &Value, live: &Value, place: Place) -> Map<String, Value> {
    let mut found = Map::new();
    let mut add = |member: String, change: &Value, live: &Value, place: Place| {
        let below = if is_removal(change) { Map::new() } else { removals(change, live, place) };
        if !live.is_null() && (is_removal(change) || !below.is_empty()) {
            found.insert(member, below.into());
        }
    };
    match (wanted, live) {
        (Value::Object(changes), Value::Object(_)) => {
            let displaced = place.displaced_by(changes).into_iter().map(|field| (field, &Value::Null));
            for (key, change) in displaced.chain(changes.iter().map(|(key, change)| (key.as_str(), change))) {
                add(format!("f:{key}"), change, &live[key], place.below(key));
            }
        }
        (Value::Array(changes), Value::Array(list)) if !place.list_keys().is_empty() => {
            for (change, index) in changes.iter().filter_map(|change| Some((change, place.position(list, change)?))) {
                let keys: Value =
                    place.list_keys().into_iter().map(|key| (key, key_value(&list[index], key))).collect();
                add(format!("k:{keys}"), change, &list[index], place.item());
            }
        }
        _ => {}
    }
    found
}

#[cfg(test)]
mod tests;
