//! A seeded generator of Platforms and Blueprints that the API server takes, and that push the controller to its
//! limits.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::platform::manifest;

/// One way to be extreme.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Hundreds of steps side by side.
    Wide,
    /// Hundreds of steps in a chain.
    Deep,
    /// Long names, expressions and outputs.
    Long,
    /// Tens of megabytes of objects.
    Large,
    /// Expressions that use most of the budget.
    Costly,
    /// A regular expression with a large count, for each of hundreds of items.
    Regex,
    /// A Blueprint of most of a megabyte.
    LargeBlueprint,
    /// A long literal list in each of hundreds of items.
    RepeatedLiteral,
    /// A megabyte of annotations on each of hundreds of steps.
    RepeatedMetadata,
    /// A schema's default in each item of a long parameter.
    RepeatedDefault,
    /// Costly readiness rules in each of hundreds of items.
    CostlyRules,
    /// An override that merges one very long list into another.
    LongMerge,
    /// Tens of thousands of expressions.
    ManyExpressions,
    /// Parameters that are nested deeper than a parser goes.
    DeepParameters,
    /// More outputs than status can hold.
    ManyOutputs,
    /// More dependencies than status can list.
    ManyEdges,
    /// A Blueprint that contains itself.
    SelfContaining,
    /// A component that changes what it reads.
    SelfFeeding,
}

/// A generated Platform.
pub struct Extreme {
    /// Its name, and that of its Blueprint.
    pub name: String,
    /// What must exist before it.
    pub prerequisites: Vec<Value>,
    /// The reason that its `Ready` condition comes to give.
    pub reason: &'static str,
    spec: Value,
}

impl Shape {
    /// Those that the controller runs.
    pub const WITHIN_LIMITS: [Self; 7] =
        [Self::Wide, Self::Deep, Self::Long, Self::Large, Self::Costly, Self::Regex, Self::LargeBlueprint];
    /// Those that it refuses, or backs off from.
    pub const PAST_LIMITS: [Self; 11] = [
        Self::RepeatedLiteral,
        Self::RepeatedMetadata,
        Self::RepeatedDefault,
        Self::CostlyRules,
        Self::LongMerge,
        Self::ManyExpressions,
        Self::DeepParameters,
        Self::ManyOutputs,
        Self::ManyEdges,
        Self::SelfContaining,
        Self::SelfFeeding,
    ];
}

impl Extreme {
    /// The seed varies its sizes and texts, and never its outcome.
    pub fn new(shape: Shape, seed: u64) -> Self {
        let name = format!("{shape:?}-{seed}").to_lowercase();
        let mut it = Self { name, prerequisites: Vec::new(), reason: "Ready", spec: Value::Null };
        it.spec = it.spec_of(shape, &mut Rng::with_seed(seed));
        it
    }

    /// The Platform. Each version changes something that it writes.
    pub fn manifest(&self, version: u32) -> Value {
        let mut platform = manifest(&self.name, self.spec.clone());
        platform["spec"]["commonLabels"] = json!({"version": version.to_string()});
        platform
    }

    fn refused(&mut self, reason: &'static str, spec: Value) -> Value {
        self.reason = reason;
        spec
    }

    /// Gives the spec of a Platform that uses the Blueprint.
    fn blueprint(&mut self, mut release: Value, parameters: Value) -> Value {
        release["version"] = "1.0.0".into();
        let mut blueprint = manifest(&self.name, release);
        blueprint["kind"] = "Blueprint".into();
        self.prerequisites.push(blueprint);
        json!({"blueprint": {"name": self.name}, "parameters": parameters})
    }

    /// Gives the field of a component that awaits a ConfigMap which exists.
    fn existing(&mut self) -> Value {
        let name = format!("{}-settings", self.name);
        self.prerequisites.push(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}));
        json!({"apiVersion": "v1", "kind": "ConfigMap", "name": name})
    }

    fn spec_of(&mut self, shape: Shape, random: &mut Rng) -> Value {
        let many = random.usize(400..=490);
        let loops = |count: usize| format!("lists.range({count}).all(a, lists.range({count}).all(b, a >= 0))");
        match shape {
            Shape::Wide => json!({"components": [repeated(many, config("item", json!({"index": "${string(each)}"})))]}),
            Shape::Deep => {
                let after = |n: usize| n.checked_sub(1).map_or("none".into(), |it| format!("${{c{it}.metadata.uid}}"));
                json!({"components": Value::from_iter((0..many).map(|n| config(&format!("c{n}"), json!({"after": after(n)}))))})
            }
            Shape::Long => {
                let expression = format!("${{'{}'}}", text(random, 4000));
                let outputs =
                    Value::from_iter((0..40).map(|n| (format!("{}{n}", text(random, 200)), "${params.text}")));
                let components =
                    Value::from_iter((0..40).map(|_| config(&text(random, 63), json!({"text": expression}))));
                json!({"parameters": {"text": text(random, 15_000)}, "components": components, "outputs": outputs})
            }
            Shape::Large => {
                let item = repeated(random.usize(30..=40), config("item", json!({"text": "${params.text}"})));
                json!({"parameters": {"text": text(random, 600_000)}, "components": [item]})
            }
            Shape::Costly => {
                let data = json!({"holds": format!("${{string({})}}", loops(100))});
                json!({"components": [repeated(random.usize(24..=28), config("item", data))]})
            }
            Shape::Regex => {
                let mut item = config("invalid", json!({}));
                (item["forEach"], item["when"]) = ("params.hosts".into(), r"!each.matches(r'^[\w.-]{1,200}$')".into());
                let hosts = Value::from_iter((0..many).map(|_| format!("{}.example.com", text(random, 12))));
                json!({"parameters": {"hosts": hosts}, "components": [item, config("last", json!({}))]})
            }
            Shape::LargeBlueprint => {
                let components = (0..20).map(|n| config(&format!("c{n}"), json!({"text": text(random, 40_000)})));
                self.blueprint(json!({"components": Value::from_iter(components)}), json!({}))
            }
            Shape::RepeatedLiteral => {
                let mut item = repeated(many, config("item", json!({})));
                item["resource"]["hosts"] = (0..8000).map(|port| json!({"host": "a", "port": port})).collect();
                self.refused("TooLarge", json!({"components": [item]}))
            }
            Shape::RepeatedMetadata => {
                let (item, annotations) =
                    (repeated(many, config("item", json!({}))), json!({"note": text(random, 1 << 20)}));
                self.refused("TooLarge", json!({"commonAnnotations": annotations, "components": [item]}))
            }
            Shape::RepeatedDefault => {
                let item = json!({"type": "object", "properties": {"note": {"type": "string", "default": text(random, 100_000)}}});
                let schema = json!({"type": "object", "properties": {"items": {"type": "array", "items": item}}});
                let release = json!({"schema": schema, "components": [config("map", json!({}))]});
                let spec = self.blueprint(release, json!({"items": vec![json!({}); 50 * many]}));
                self.refused("TooLarge", spec)
            }
            Shape::CostlyRules => {
                let (holds, fails) = (loops(135), format!("!{}", loops(135)));
                let item =
                    json!({"name": "item", "existing": self.existing(), "readyWhen": holds, "failedWhen": fails});
                self.refused("InvalidExpression", json!({"components": [repeated(many, item)]}))
            }
            Shape::LongMerge => {
                let list =
                    |prefix: &str| Value::from_iter((0..25 * many).map(|n| json!({"name": format!("{prefix}{n}")})));
                let mut item = config("item", json!({}));
                (item["resource"]["list"], item["overrides"]) = (list("a"), json!({"object": {"list": list("b")}}));
                self.refused("TooLarge", json!({"components": [item]}))
            }
            Shape::ManyExpressions => {
                let item = config("item", json!({"text": "${1 + 1}".repeat(100 * many)}));
                self.refused("TooLarge", json!({"components": [item]}))
            }
            Shape::DeepParameters => {
                let deep = (0..random.usize(130..200)).fold(json!(1), |inner, _| json!({"a": inner}));
                self.refused("Unreadable", json!({"parameters": deep, "components": [config("map", json!({}))]}))
            }
            Shape::ManyOutputs => {
                let outputs = Value::from_iter((0..random.usize(120..200)).map(|n| (format!("ca{n}"), "${params.ca}")));
                let (parameters, components) = (json!({"ca": text(random, 15_000)}), [config("map", json!({}))]);
                self.refused(
                    "StatusTooLarge",
                    json!({"parameters": parameters, "components": components, "outputs": outputs}),
                )
            }
            Shape::ManyEdges => {
                let names = Vec::from_iter((0..200).map(|_| text(random, 30)));
                let mut item = repeated(random.usize(250..300), config("item", json!({})));
                item["dependsOn"] = json!(names);
                let components = Value::from_iter(names.iter().map(|name| config(name, json!({}))).chain([item]));
                self.refused("StatusTooLarge", json!({"components": components}))
            }
            Shape::SelfContaining => {
                let mut inner = manifest("", json!({"blueprint": {"name": self.name}}));
                inner["metadata"] = json!({});
                let components = json!([{"name": "inner", "deletionPolicy": "Delete", "resource": inner}]);
                let spec = self.blueprint(json!({"components": components}), json!({}));
                self.refused("NestedTooDeep", spec)
            }
            Shape::SelfFeeding => {
                let (existing, mut copy) =
                    (self.existing(), config("copy", json!({"seen": "${current.metadata.resourceVersion}"})));
                (copy["objectName"], copy["adopt"]) = (existing["name"].clone(), "IfPresent".into());
                self.refused("WriteLoop", json!({"components": [{"name": "current", "existing": existing}, copy]}))
            }
        }
    }
}

fn config(name: &str, data: Value) -> Value {
    json!({"name": name, "resource": {"apiVersion": "v1", "kind": "ConfigMap", "data": data}})
}

fn repeated(count: usize, mut component: Value) -> Value {
    component["forEach"] = format!("lists.range({count})").into();
    component
}

/// Random letters, which do not compress.
fn text(random: &mut Rng, length: usize) -> String {
    (0..length).map(|_| random.lowercase()).collect()
}
