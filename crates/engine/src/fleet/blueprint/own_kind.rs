//! A Blueprint served as a kind of its own: the CRD, the Platform that an instance drives, and the instance's status.

use std::borrow::Borrow;
use std::sync::LazyLock;

use jiff::Timestamp;
use platform_api::{
    BLUEPRINT_LABEL, BlueprintSpec, Column, DRIVEN_BY_ANNOTATION, OwnKind, PlatformStatus, Release, names,
};
use serde_json::{Map, Value, json};

use crate::compile::check_schema;
use crate::expr::Reference;
use crate::expr::validate::{Checker, Fault};
use crate::fleet::kstatus::State;
use crate::kube::schema::{self, KEEPS_UNKNOWN, RULES};
use crate::kube::{Kind, Path, at, digest, edit, items, limits, text};
use crate::model::{Nesting, Problem, Reason};

/// The one version at which an own kind is served.
pub const VERSION: &str = "v1alpha1";
/// The field of an instance's `spec` that holds the Platform's own fields.
pub const PLATFORM_FIELD: &str = "platform";
/// Annotation on the CRD and on a driven Platform: a digest of what was applied.
pub const APPLIED: &str = "platform-operator.dev/applied";

/// The annotations by which a person steers a Platform. They work on the Platform and on its instance.
const STEERING: [&str; 3] = [names::APPROVE, names::RETRY, names::SKIP_WAIT];

static PLATFORM_CRD: LazyLock<Value> = LazyLock::new(|| platform_api::crds().swap_remove(0));

/// The kind's resource name.
pub fn plural(api: &OwnKind) -> String {
    let name = api.kind.to_lowercase();
    api.plural.clone().unwrap_or_else(|| match name.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{stem}ies"),
        _ if ["s", "x", "z", "ch", "sh"].iter().any(|ending| name.ends_with(ending)) => format!("{name}es"),
        _ => format!("{name}s"),
    })
}

/// The name of the kind's CRD.
pub fn crd_name(api: &OwnKind) -> String {
    format!("{}.{}", plural(api), api.group)
}

/// The kind as `Kind.group`.
pub fn qualified(api: &OwnKind) -> String {
    format!("{}.{}", api.kind, api.group)
}

pub(super) fn check(spec: &BlueprintSpec) -> Vec<Problem> {
    let Some(api) = &spec.api else { return Vec::new() };
    let mut problems = Vec::new();
    let is_under = |domain: &&str| api.group == *domain || api.group.ends_with(&format!(".{domain}"));
    if [names::GROUP, "k8s.io", "kubernetes.io"].iter().any(is_under) {
        problems.push(Problem::invalid(Path::of("spec.api.group"), "this group is taken; use a domain of your own"));
    }
    let schema = schema_of(&spec.release);
    if schema["properties"].get(PLATFORM_FIELD).is_some() {
        let message = "an instance's spec.platform holds the Platform's own fields; give this parameter another name";
        problems.push(Problem::invalid(Path::of("spec.schema.properties").key(PLATFORM_FIELD), message));
    }
    if schema["additionalProperties"].is_object() {
        let message = "a kind's spec has named fields; move this map under a property";
        problems.push(Problem::invalid(Path::of("spec.schema.additionalProperties"), message));
    }
    for (index, column) in api.columns.iter().enumerate() {
        let (path, keys) = (Path::of("spec.api.columns").index(index), keys_of(column));
        let reference = Reference {
            root: "params".into(),
            path: keys.iter().skip(1).cloned().collect(),
            optional: false,
            passed: false,
        };
        let fault = match keys.first().map(String::as_str) {
            Some("spec") if keys.get(1).is_none_or(|it| it != PLATFORM_FIELD) => {
                check_schema(&schema, &reference).err()
            }
            Some("spec" | "status" | "metadata") => None,
            _ => Some("write a path such as .spec.host or .status.outputs.url".into()),
        };
        problems.extend(fault.map(|message| Problem::invalid(path.key("jsonPath"), message)));
    }
    problems
}

/// The fields that a column's path begins with.
fn keys_of(column: &Column) -> Vec<String> {
    let plain = column.json_path.split(['[', '\\']).next().and_then(|it| it.strip_prefix('.'));
    plain.into_iter().flat_map(|it| it.split('.')).map(Into::into).collect()
}

/// `spec` is the schema of an instance's spec. kubectl shows nothing in a column whose type is not that of its field.
fn column(column: &Column, spec: &Value) -> Value {
    let keys = keys_of(column);
    let field = keys.iter().skip(1).fold(spec, |schema, key| &schema["properties"][key]);
    let declared = field["type"]
        .as_str()
        .filter(|it| column.json_path.starts_with(".spec.") && ["integer", "number", "boolean"].contains(it));
    let type_ = column.type_.as_deref().or(declared).unwrap_or("string");
    json!({"name": column.name, "type": type_, "jsonPath": column.json_path, "priority": column.priority.unwrap_or(0)})
}

fn schema_of(release: &Release) -> Value {
    release.schema.as_ref().map_or_else(|| json!({"type": "object", KEEPS_UNKNOWN: true}), |it| it.0.clone().into())
}

/// The CRD for a release.
pub fn crd(blueprint: &str, api: &OwnKind, release: &Release) -> Value {
    let platform = at(&PLATFORM_CRD, "/spec/versions/0");
    let mut own = at(platform, "/schema/openAPIV3Schema/properties/spec").clone();
    for path in ["parameters", "blueprint.properties.name", "blueprint.required"] {
        edit::take(&mut own["properties"], &path.split('.').collect::<Vec<_>>());
    }
    own["description"] = "Fields of the Platform that this object drives.".into();
    own["properties"]["blueprint"]["description"] = "Pins a version of the product.".into();
    let mut status = at(platform, "/schema/openAPIV3Schema/properties/status").clone();
    for field in ["steps", "lastHandledRetry", "ledger"] {
        edit::take(&mut status, &["properties", field]);
    }

    let mut spec = schema_of(release);
    adapt_for_crd(&mut spec);
    // In the CRD these would take `spec.platform` for a parameter. The Platform's validation still applies them.
    for keyword in ["minProperties", "maxProperties", "enum"] {
        edit::take(&mut spec, &[keyword]);
    }
    edit::set(&mut spec, &["properties", PLATFORM_FIELD], own);
    let required = if spec["required"].is_array() { json!(["spec"]) } else { json!([]) };
    // They go before the message, which is as wide as the screen.
    let mut columns = items(platform, "/additionalPrinterColumns").to_vec();
    columns.splice(..0, api.columns.iter().map(|it| column(it, &spec)));
    let mut crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": crd_name(api), "labels": {BLUEPRINT_LABEL: blueprint}},
        "spec": {
            "group": api.group,
            "scope": "Namespaced",
            "names": {"kind": api.kind, "plural": plural(api), "singular": api.kind.to_lowercase()},
            "versions": [{
                "name": VERSION,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": columns,
                "schema": {"openAPIV3Schema": {
                    "type": "object",
                    "description": format!("One copy of the Blueprint {blueprint}. It drives the Platform of the same name."),
                    "required": required,
                    "properties": {
                        "metadata": at(platform, "/schema/openAPIV3Schema/properties/metadata"),
                        "spec": spec,
                        "status": status,
                    },
                }},
            }],
        },
    });
    annotate_digest(&mut crd);
    crd
}

fn annotate_digest(manifest: &mut Value) {
    edit::set(manifest, &["metadata", "annotations", APPLIED], digest::of(manifest));
}

/// The digest that [`crd`] and [`platform`] put on their manifests.
pub fn applied(manifest: &Value) -> &str {
    manifest["metadata"]["annotations"][APPLIED].as_str().unwrap_or_default()
}

/// Whether any field below a schema has a default.
fn has_defaults(schema: &Value) -> bool {
    let mut fields = schema["properties"].as_object().into_iter().flat_map(Map::values);
    fields.any(|field| field.get("default").is_some() || has_defaults(field))
        || ["items", "additionalProperties"].iter().filter_map(|it| schema.get(it)).any(has_defaults)
}

/// Rewrites a Blueprint's schema as one that a CRD can have.
///
/// Defaults move into descriptions. The API server would give a changed default to every instance at once, bypassing
/// the rollout, and to Platforms whose revision lacks the field. Checks that may depend on a default would then reject
/// valid instances, so they are left to the Platform's validation.
fn adapt_for_crd(schema: &mut Value) {
    let has_defaults = has_defaults(schema);
    let Some(keywords) = schema.as_object_mut() else { return };
    let mut defaulted = Vec::new();
    for (name, field) in keywords.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        defaulted.extend(field.get("default").map(|_| Value::from(name.as_str())));
        adapt_for_crd(field);
    }
    for keyword in ["items", "additionalProperties"] {
        keywords.get_mut(keyword).into_iter().for_each(adapt_for_crd);
    }
    if let Some(default) = keywords.remove("default") {
        let description = keywords.get("description").and_then(Value::as_str).unwrap_or_default();
        keywords.insert("description".into(), format!("{description} Unset: {default}.").trim_start().into());
    }
    if let Some(Value::Array(required)) = keywords.get_mut("required") {
        required.retain(|name| !defaulted.contains(name));
    }
    if keywords.get("additionalProperties") == Some(&Value::Bool(true)) {
        keywords.insert(KEEPS_UNKNOWN.into(), true.into());
    }
    keywords.retain(|keyword, value| match keyword.as_str() {
        "uniqueItems" => false,
        "additionalProperties" => value.is_object(),
        "required" => value.as_array().is_some_and(|names| !names.is_empty()),
        RULES | "allOf" | "anyOf" | "oneOf" | "not" | "minProperties" => !has_defaults,
        "x-kubernetes-list-type" | "x-kubernetes-list-map-keys" => !has_defaults,
        _ => true,
    });
}

fn parameters_of(instance: &Value) -> Map<String, Value> {
    let mut parameters = instance["spec"].as_object().cloned().unwrap_or_default();
    parameters.remove(PLATFORM_FIELD);
    parameters
}

/// The stored instances that fit the schema of `before` and would break, or lose a field, under that of `after`.
pub fn breakage(
    before: Option<&Release>,
    after: &Release,
    instances: impl Iterator<Item = impl Borrow<Value>>,
) -> Vec<Problem> {
    let (before, after, checker) = (before.map(schema_of), schema_of(after), Checker::for_parameters());
    let faults = |instance: &Value, schema: &Value| {
        let mut parameters = Value::Object(parameters_of(instance));
        schema::settle(&mut parameters, schema);
        checker.check(&parameters, schema, &Path::of("spec"))
    };
    let broken = instances.filter_map(|instance| {
        let instance = instance.borrow();
        let mut new = faults(instance, &after);
        // Ignore faults that the old schema finds too, or one bad instance would block every release.
        let old = before.as_ref().filter(|_| !new.is_empty()).map(|it| faults(instance, it)).unwrap_or_default();
        new.retain(|fault| old.iter().all(|known| (&known.path, &known.message) != (&fault.path, &fault.message)));
        let Fault { path, message, .. } = new.into_iter().next()?;
        let [kind, namespace, name] = ["/kind", "/metadata/namespace", "/metadata/name"].map(|it| text(instance, it));
        let fix = "change that object first, or keep the schema compatible";
        let message = format!("this would break {kind} {namespace}/{name} at {path} ({message}); {fix}");
        Some(Problem::new(Reason::SchemaBreaksInstances, Path::of("spec.schema"), message))
    });
    broken.take(limits::PROBLEMS).collect()
}

/// Whether a GitOps tool tracks its objects by this label. Copied to the Platform, it would make that tool prune it.
fn is_tracking(label: &str) -> bool {
    let domain = label.split_once('/').map_or("", |(domain, _)| domain);
    let tools = ["argoproj.io", "fluxcd.io", "applyset.kubernetes.io", "k14s.io", "helm.sh"];
    ["app.kubernetes.io/instance", "app.kubernetes.io/managed-by"].contains(&label)
        || tools.iter().any(|it| domain.ends_with(it))
}

/// The Platform that an instance drives. It gets the instance's labels, which waves and shards select by.
pub fn platform(blueprint: &str, instance: &Value) -> Value {
    let mut spec = instance["spec"][PLATFORM_FIELD].clone();
    edit::set(&mut spec, &["blueprint", "name"], blueprint);
    let parameters = parameters_of(instance);
    if !parameters.is_empty() {
        spec["parameters"] = parameters.into();
    }
    let metadata = &instance["metadata"];
    let mut platform = json!({
        "apiVersion": names::API_VERSION,
        "kind": "Platform",
        "metadata": {
            "name": metadata["name"],
            "namespace": metadata["namespace"],
            "annotations": {DRIVEN_BY_ANNOTATION: Kind::of(instance).to_string()},
        },
        "spec": spec,
    });
    for (label, value) in metadata["labels"].as_object().into_iter().flatten().filter(|(it, _)| !is_tracking(it)) {
        edit::set(&mut platform, &["metadata", "labels", label], value.clone());
    }
    for annotation in STEERING {
        if let Some(value) = metadata["annotations"].get(annotation) {
            platform["metadata"]["annotations"][annotation] = value.clone();
        }
    }
    let nesting = Nesting::in_annotations(|key| metadata["annotations"][key].as_str());
    if nesting.level > 0 {
        platform["metadata"]["annotations"][names::NESTING] = nesting.to_string().into();
    }
    annotate_digest(&mut platform);
    platform
}

/// Lets a value of `approve`, `retry` or `skip-wait` pass from an instance to its Platform only once. Passed again, it
/// would undo a newer value on the Platform, and an old `retry` would count as a new one.
///
/// `desired` comes from [`platform`], and `live` is `Null` if there is no Platform yet.
pub fn steer_once(mut desired: Value, live: &Value) -> Value {
    let theirs = &live["metadata"]["annotations"];
    for annotation in STEERING {
        let path = ["metadata", "annotations", annotation];
        let Some(value) = edit::take(&mut desired, &path) else { continue };
        let (mark, passed) = (format!("{annotation}-passed"), Value::from(digest::of(&value)));
        if theirs[&mark] != passed || theirs[annotation] == value {
            edit::set(&mut desired, &path, value);
        }
        edit::set(&mut desired, &["metadata", "annotations", &mark], passed);
    }
    desired
}

/// Whether a manifest from [`steer_once`] sets one of those annotations, and so must not overwrite a newer Platform.
pub fn steers(desired: &Value) -> bool {
    STEERING.iter().any(|annotation| !desired["metadata"]["annotations"][annotation].is_null())
}

/// What there is to report about an instance.
#[derive(Clone, Copy, Debug)]
pub enum Report<'a> {
    /// The status of a Platform that has been given the instance's present spec, and has seen it.
    Mirror(&'a PlatformStatus),
    /// A reason and a message for work that is under way.
    Waiting(&'a str, &'a str),
    /// A reason and a message for a failure that needs a person.
    Stalled(&'a str, &'a str),
}

/// An instance's status. Every `observedGeneration` in it is the instance's generation, not the Platform's.
pub fn status(before: &PlatformStatus, generation: i64, report: Report, now: Timestamp) -> PlatformStatus {
    let summary = match report {
        Report::Mirror(status) => {
            let mut own =
                PlatformStatus { steps: Vec::new(), last_handled_retry: None, ledger: None, ..status.clone() };
            own.observed_generation = generation;
            own.conditions.iter_mut().for_each(|it| it.observed_generation = generation);
            return own;
        }
        Report::Waiting(reason, message) => State::Reconciling.because(reason, message.into()),
        Report::Stalled(reason, message) => State::Stalled.because(reason, message.into()),
    };
    let conditions = summary.conditions(&before.conditions, generation, now);
    PlatformStatus { observed_generation: generation, conditions: conditions.into(), ..before.clone() }
}
