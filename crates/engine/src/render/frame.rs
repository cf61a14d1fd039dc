//! What the components of a type take from the component that uses it.

use platform_api::DeletionPolicy;
use serde_json::{Map, Value, json};

use crate::compile::Program;
use crate::kube::Path;
use crate::model::{Stated, StatedPolicy};

/// The fields of a `use` component that count for each inner component which does not set them.
const INHERITED: [&str; 4] = ["timeout", "adopt", "approval", "recreate"];

/// For the Platform's own components, all but the revision is empty.
#[derive(Clone, Default)]
pub struct Frame {
    /// Its scope's place in the rendering's `inner`.
    pub index: Option<usize>,
    /// The start of its components' names, such as `worker.`.
    pub component: String,
    /// The start of its steps' names, such as `worker-mail.`.
    pub unit: String,
    /// What `unit` was before a rename.
    pub former_unit: Option<String>,
    /// The start of its objects' names, in place of the Platform's name.
    pub stem: Option<String>,
    /// The groups that all its components wait for.
    pub depends_on: Vec<usize>,
    /// The groups whose live objects its arguments come from.
    pub decided_by: Vec<usize>,
    pub stated: Option<StatedPolicy>,
    /// The evaluated fields of the `use` component.
    pub fields: Map<String, Value>,
    /// The paths of the `use` fields that lead here, the innermost first.
    pub used_at: Vec<Path>,
    /// The Platform's BlueprintRevision.
    pub revision: Option<String>,
    /// See [`Program::edition`].
    pub edition: String,
}

impl Frame {
    pub fn of_platform(program: &Program) -> Self {
        Self { revision: program.revision.clone(), edition: program.edition.clone(), ..Self::default() }
    }

    /// How many types its components are inside.
    pub fn depth(&self) -> usize {
        self.used_at.len()
    }

    /// What the start of an inner unit's step names was before a rename of it, or of a component around it.
    pub fn former_unit_of(&self, name: &str, renamed_from: Option<&str>, suffix: &str) -> Option<String> {
        let outer = self.former_unit.as_ref().unwrap_or(&self.unit);
        (self.former_unit.is_some() || renamed_from.is_some())
            .then(|| format!("{outer}{}{suffix}", renamed_from.unwrap_or(name)))
    }

    /// Adds the `use` component's fields to an inner component, which goes by `names`. Gives those that it lacked.
    pub fn pass_on(&self, component: &mut Value, names: [&str; 2]) -> Vec<&'static str> {
        let mut inherited = Vec::new();
        if self.fields.is_empty() {
            return inherited;
        }
        for field in INHERITED {
            if let Some(value) = self.fields.get(field).filter(|_| component[field].is_null()) {
                component[field] = value.clone();
                inherited.push(field);
            }
        }
        let own = Stated::of(&component["deletionPolicy"]);
        let outer = self.fields.get("deletionPolicy").map_or(Stated::Unset, Stated::of);
        if own == Stated::Unset && outer != own || own == Stated::Delete && outer == Stated::Retain {
            let policy = if outer == Stated::Retain { DeletionPolicy::Retain } else { DeletionPolicy::Delete };
            component["deletionPolicy"] = json!(policy);
            inherited.push("deletionPolicy");
        }

        let below =
            |key: &str| names.iter().find_map(|name| Some(key.strip_prefix(name)?.strip_prefix('.')?.to_owned()));
        for (key, patch) in self.fields.get("overrides").and_then(Value::as_object).into_iter().flatten() {
            if let Some(step) = below(key) {
                stack(&mut component["overrides"], &json!({step: patch}));
            }
        }
        let ignored = self.fields.get("ignoreFields").and_then(Value::as_array).into_iter().flatten();
        for entry in ignored.filter_map(|it| below(it.as_str()?)) {
            match &mut component["ignoreFields"] {
                Value::Array(entries) => entries.push(entry.into()),
                other => *other = json!([entry]),
            }
        }
        inherited
    }
}

/// Makes one merge patch of two. Unlike a merge into a manifest, it keeps the nulls and directives of both.
fn stack(first: &mut Value, second: &Value) {
    let are_named = |items: &[Value]| !items.is_empty() && items.iter().all(|it| it["name"].is_string());
    match (first, second) {
        (Value::Object(first), Value::Object(second)) if !second.contains_key("$patch") => {
            second.iter().for_each(|(key, it)| stack(first.entry(key).or_insert(Value::Null), it));
        }
        (Value::Array(first), Value::Array(second)) if are_named(first) && are_named(second) && first.len() <= 128 => {
            let own = first.len();
            for item in second {
                match first[..own].iter_mut().find(|it| it["name"] == item["name"]) {
                    Some(same) => stack(same, item),
                    None => first.push(item.clone()),
                }
            }
        }
        (first, second) => first.clone_from(second),
    }
}
