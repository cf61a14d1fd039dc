//! The fields that a rule names and its kinds do not have. A misspelt one would wait for ever, or guard nothing.

use serde_json::Value;

use super::pattern::Pattern;
use super::rule::Rule;
use crate::kube::schema::{KEEPS_UNKNOWN, field_of};
use crate::kube::{Path, Served, View, suggest};
use crate::model::{Problem, Reason};

impl Rule {
    /// A warning for each field that no known schema of its kinds has. A CRD may come later or change, so this is no
    /// error.
    pub fn unknown_fields(&self, view: &dyn View) -> Vec<Problem> {
        let mut schemas = Vec::new();
        for kind in self.patterns().iter().filter_map(Pattern::kind) {
            let Served::As(api) = view.served(&kind) else { continue };
            schemas.extend(api.versions.iter().filter_map(|it| view.schema(&kind, it)).filter(|it| it.is_object()));
        }
        let (compiled, mut named) = (self.compiled(), Vec::<(Path, Vec<&str>)>::new());
        for (field, clauses) in [("readyWhen", &compiled.ready_when), ("failedWhen", &compiled.failed_when)] {
            let references = clauses.iter().flat_map(|it| it.templates()).flat_map(|it| it.references());
            named
                .extend(references.map(|it| (Path::of("spec").key(field), it.path.iter().map(|key| &**key).collect())));
        }
        named.extend(compiled.guards.iter().map(|(place, guard)| (place.clone(), guard.keys())));
        let unknown = named.into_iter().filter_map(|(place, keys)| {
            let why = schemas.iter().map(|schema| lacks(schema, &keys)).collect::<Option<Vec<_>>>()?.pop()?;
            Some(Problem::new(Reason::FieldIgnored, place, why))
        });
        let mut unknown: Vec<_> = unknown.collect();
        unknown.dedup();
        unknown
    }
}

/// Why a schema has no field at some keys, if it has none.
fn lacks(mut schema: &Value, keys: &[&str]) -> Option<String> {
    // A CRD does not describe `metadata`.
    for (depth, key) in keys.iter().enumerate().take_while(|(_, key)| **key != "metadata") {
        let is_index = schema["type"] == "array" && key.parse::<usize>().is_ok();
        while schema["type"] == "array" {
            schema = &schema["items"];
        }
        match field_of(schema, key) {
            _ if is_index => {}
            Some(inner) if inner.is_object() => schema = inner,
            Some(_) => return None,
            None if schema[KEEPS_UNKNOWN] == true || depth == 0 && ["apiVersion", "kind"].contains(key) => return None,
            None => {
                let hint =
                    suggest(key, schema["properties"].as_object().into_iter().flatten().map(|(name, _)| &**name));
                return Some(format!("the kind's CRD has no field `{}`{hint}", keys[..=depth].join(".")));
            }
        }
    }
    None
}
