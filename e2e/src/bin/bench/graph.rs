//! The benchmark's graph of `Part` objects, written for each subject.

use platform_e2e::{Value, json};

pub const GROUP: &str = "bench.example.com";
pub const NAMESPACE: &str = "bench";

/// Steps with their dependencies, each after those.
#[derive(Clone)]
pub struct Graph(pub Vec<(String, Vec<String>)>);

impl Graph {
    /// A small product: 8 steps, 4 deep.
    pub fn product() -> Self {
        let steps: [(&str, &[&str]); 8] = [
            ("db", &[]),
            ("mq", &[]),
            ("topic", &["mq"]),
            ("user", &["mq"]),
            ("migrate", &["db"]),
            ("api", &["migrate", "topic", "user"]),
            ("worker", &["migrate", "user"]),
            ("gateway", &["api"]),
        ];
        Self(steps.map(|(name, after)| (name.into(), after.iter().map(|&it| it.into()).collect())).into())
    }

    /// Many steps in 5 layers, each after two of the layer before.
    pub fn wide(steps: usize) -> Self {
        let width = steps.div_ceil(5);
        let after = |n: usize| match n / width {
            0 => Vec::new(),
            layer => [n % width, (n + 1) % width].map(|place| format!("s{}", (layer - 1) * width + place)).into(),
        };
        Self((0..steps).map(|n| (format!("s{n}"), after(n))).collect())
    }

    /// Each step after the one before.
    pub fn chain(steps: usize) -> Self {
        Self(
            (0..steps)
                .map(|n| (format!("s{n}"), Vec::from_iter(n.checked_sub(1).map(|it| format!("s{it}")))))
                .collect(),
        )
    }

    /// A status of the size and shape that our controller gives a Ready Platform.
    pub fn platform_status(&self, name: &str, generation: i64) -> Value {
        let (now, digest) = (jiff::Timestamp::now().strftime("%FT%TZ").to_string(), format!("{generation:016x}"));
        let condition = |type_: &str, holds: &str, message: &str| {
            json!({
                "type": type_, "status": holds, "reason": "Ready", "message": message,
                "lastTransitionTime": now, "observedGeneration": generation,
            })
        };
        let step = |(step, after): &(String, Vec<String>)| {
            let (api_version, uid) = (format!("{GROUP}/v1"), format!("{:036x}", 0));
            json!({
                "name": format!("{step}.object"),
                "object": {"apiVersion": api_version, "kind": "Part", "name": format!("{name}-{step}"), "uid": uid},
                "dependsOn": Value::from_iter(after.iter().map(|it| format!("{it}.object"))),
                "phase": "Ready",
                "conditions": [condition("Ready", "True", "ready")],
                "startedAt": now,
                "retention": {"policy": "Delete", "explicit": true},
                "applied": {"hash": digest, "generation": generation, "fields": digest, "ready": true},
            })
        };
        let summary =
            [("Ready", "True", "all steps are ready"), ("Reconciling", "False", ""), ("Stalled", "False", "")];
        let components = self.0.iter().map(|(step, _)| condition(&format!("{step}/Ready"), "True", ""));
        json!({
            "observedGeneration": generation,
            "progress": format!("{0}/{0}", self.0.len()),
            "conditions": Value::from_iter(summary.map(|(a, b, c)| condition(a, b, c)).into_iter().chain(components)),
            "steps": Value::from_iter(self.0.iter().map(step)),
        })
    }

    pub fn dependencies(&self, step: &str) -> &[String] {
        self.0.iter().find(|(name, _)| name == step).map_or(&[], |(_, after)| after)
    }

    pub fn dependents<'a>(&'a self, step: &'a str) -> impl Iterator<Item = &'a String> {
        self.0.iter().filter(move |(_, after)| after.iter().any(|it| it == step)).map(|(name, _)| name)
    }

    /// A Platform's or Blueprint's components.
    pub fn components(&self) -> Value {
        let component = |(name, after): &(String, Vec<String>)| json!({"name": name, "deletionPolicy": "Delete", "resource": part("${params.version}".into(), references(after))});
        self.0.iter().map(component).collect()
    }

    /// The same graph as kro's ResourceGraphDefinition of the kind `Stack`.
    pub fn for_kro(&self) -> Value {
        let resource = |(id, after): &(String, Vec<String>)| {
            let mut template = part("${schema.spec.version}".into(), references(after));
            template["metadata"] = json!({"name": format!("${{schema.metadata.name}}-{id}")});
            let ready = format!(
                "${{{id}.status.observedGeneration == {id}.metadata.generation && \
                 {id}.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')}}"
            );
            json!({"id": id, "template": template, "readyWhen": [ready]})
        };
        json!({
            "apiVersion": "kro.run/v1alpha1",
            "kind": "ResourceGraphDefinition",
            "metadata": {"name": "stack"},
            "spec": {
                "schema": {"apiVersion": "v1", "group": GROUP, "kind": "Stack", "spec": {"version": "integer"}},
                "resources": self.0.iter().map(resource).collect::<Value>(),
            },
        })
    }
}

fn references(after: &[String]) -> Value {
    after.iter().map(|other| format!("${{{other}.status.address}}")).collect()
}

pub fn part(version: Value, inputs: Value) -> Value {
    json!({"apiVersion": format!("{GROUP}/v1"), "kind": "Part", "spec": {"version": version, "inputs": inputs}})
}

/// A CRD with the schema that a `Part` needs. The floor's `Stack` uses it too.
pub fn definition(kind: &str) -> Value {
    let (text, number) = (json!({"type": "string"}), json!({"type": "integer"}));
    let object = |properties: Value| json!({"type": "object", "properties": properties});
    let list = |items: &Value| json!({"type": "array", "items": items});
    let condition = object(json!({"type": text, "status": text, "observedGeneration": number}));
    let mut crd = platform_e2e::crds::minimal(GROUP, kind);
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = object(json!({
        "spec": object(json!({"version": number, "inputs": list(&text)})),
        "status": object(json!({"observedGeneration": number, "address": text, "conditions": list(&condition)})),
    }));
    crd
}

/// The path of a collection in the benchmark's namespace.
pub fn collection(plural: &str) -> String {
    format!("/apis/{GROUP}/v1/namespaces/{NAMESPACE}/{plural}")
}

/// The status of an object that is Ready for its generation.
pub fn ready(generation: i64) -> Value {
    json!({"observedGeneration": generation, "conditions": [{"type": "Ready", "status": "True", "observedGeneration": generation}]})
}
