//! Refusing a spec that has too many expressions, before any of them is parsed.

use serde_json::Value;

use super::Source;
use crate::expr;
use crate::kube::limits::{EXPRESSION_TEXT, EXPRESSIONS};
use crate::kube::{Path, size};
use crate::model::{Problem, Reason};

/// The fields of a component that hold an expression even without `${}`.
pub(super) const BARE_FIELDS: [&str; 4] = ["when", "forEach", "readyWhen", "failedWhen"];
/// Each expression keeps its path, so many of them under one long key would copy that key many times.
const PATHS: usize = 8 << 20;

#[derive(Default)]
pub(super) struct Extent {
    count: usize,
    text: usize,
    paths: usize,
}

/// Adds a source to the `extent` of those before it.
pub(super) fn check(source: &Source, extent: &mut Extent) -> Result<(), Problem> {
    for (path, component) in &source.components {
        let bare = BARE_FIELDS.iter().filter_map(|field| component[field].as_str()).filter(|it| !it.contains("${"));
        bare.for_each(|text| extent.add(text.len(), 0));
        extent.value(component, 0);
        extent.check(path)?;
    }
    source.vars.iter().chain(&source.outputs).try_for_each(|(name, path, value)| {
        extent.value(value, name.len());
        extent.check(path)
    })
}

impl Extent {
    fn add(&mut self, length: usize, path: usize) {
        (self.count, self.text, self.paths) = (self.count + 1, self.text + length, self.paths + path);
    }

    /// `path` is the memory of the path that leads to the value.
    fn value(&mut self, value: &Value, path: usize) {
        match value {
            Value::String(text) => self.text(text, path),
            Value::Array(items) => items.iter().for_each(|item| self.value(item, path + size::VALUE)),
            Value::Object(fields) => {
                for (key, value) in fields {
                    self.text(key, path + size::VALUE + key.len());
                    self.value(value, path + size::VALUE + key.len());
                }
            }
            _ => {}
        }
    }

    fn text(&mut self, text: &str, path: usize) {
        expr::lengths(text).into_iter().for_each(|length| self.add(length, path));
    }

    fn check(&self, path: &Path) -> Result<(), Problem> {
        let message = if self.count > EXPRESSIONS {
            format!("this brings the spec to more than {EXPRESSIONS} expressions; use forEach, or split it")
        } else if self.text > EXPRESSION_TEXT {
            format!("this brings the spec's expressions to more than {} KiB; shorten them", EXPRESSION_TEXT / 1024)
        } else if self.paths > PATHS {
            "too many expressions stand under long keys or deep in the spec; shorten the keys".into()
        } else {
            return Ok(());
        };
        Err(Problem::new(Reason::TooLarge, path.clone(), message))
    }
}
