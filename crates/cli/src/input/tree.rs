//! Parses YAML and JSON into values, and records where in the text each key and value is.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess};
use serde_json::Value;
use serde_saphyr::{Location, Spanned};

use super::problem::{Problem, Source, Span};

#[derive(Debug, Default)]
pub struct Spans {
    key: Option<Span>,
    value: Option<Span>,
    children: BTreeMap<String, Spans>,
}

impl Spans {
    /// The best place to point at for a path: a scalar itself, or else the key of the nearest enclosing field.
    pub fn find(&self, path: &[String]) -> Option<Span> {
        match path.split_first().and_then(|(first, rest)| Some((self.children.get(first)?, rest))) {
            Some((child, rest)) => child.find(rest),
            None if self.children.is_empty() && path.is_empty() => self.value.clone().or(self.key.clone()),
            None => self.key.clone().or(self.value.clone()),
        }
    }

    pub fn find_key(&self, path: &[String]) -> Option<Span> {
        path.iter().try_fold(self, |spans, segment| spans.children.get(segment))?.key.clone()
    }

    /// Takes out the spans of one item of a `List`.
    pub fn take_item(&mut self, index: usize) -> Self {
        self.children.get_mut("items").and_then(|items| items.children.remove(&index.to_string())).unwrap_or_default()
    }

    /// Warnings about unquoted text that YAML reads as something else, such as `no` or `1.10`.
    pub fn coercions(&self, value: &Value, source: &Arc<Source>) -> Vec<Problem> {
        let written = |span: &Option<Span>| source.text.get(span.clone()?);
        let warning = |span: &Option<Span>, text: &str, read: &dyn fmt::Display| {
            let message = format!("YAML reads {text} as {read}; if it is text, quote it");
            Problem::new(source, span.clone(), message).warning()
        };
        let scalar = written(&self.value).filter(|_| value.is_number() || value.is_boolean());
        let changed = scalar.filter(|text| !text.starts_with('*') && !text.eq_ignore_ascii_case(&value.to_string()));
        let mut found = Vec::from_iter(changed.map(|text| warning(&self.value, text, value)));
        for (name, child) in &self.children {
            let key = written(&child.key).filter(|_| name == "true" || name == "false");
            found.extend(key.filter(|text| !text.contains(name)).map(|text| warning(&child.key, text, name)));
            let inner = value.get(name).or_else(|| value.get(name.parse::<usize>().ok()?)).unwrap_or(&Value::Null);
            // File modes are the one place where octal is meant.
            if !name.to_lowercase().ends_with("mode") {
                found.extend(child.coercions(inner, source));
            }
        }
        found
    }
}

/// A value and the spans of its parts.
pub struct Tree {
    pub value: Value,
    pub spans: Spans,
}

/// The documents in a file, or its first error.
pub fn parse(source: &Arc<Source>) -> Result<Vec<Tree>, Box<Problem>> {
    let failure = |message: &str| Box::new(Problem::new(source, None, message));
    // The deepest nesting that is allowed needs more stack than some platforms give a thread.
    std::thread::scope(|scope| {
        let parser = std::thread::Builder::new().stack_size(32 << 20).spawn_scoped(scope, || documents(source));
        let parser = parser.map_err(|error| failure(&format!("cannot start the parser: {error}")))?;
        parser.join().map_err(|_| failure("it is not valid YAML"))?
    })
}

fn documents(source: &Arc<Source>) -> Result<Vec<Tree>, Box<Problem>> {
    let text = &source.text;
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        with_snippet: false,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 100_000 },
        budget: serde_saphyr::budget! {
            max_documents: 20_000,
            max_nodes: 1_000_000,
            max_events: 2_000_000,
            // This check would refuse one anchor that every component uses. The limits above already stop alias bombs.
            enforce_alias_anchor_ratio: false,
        },
    };
    let error = match serde_saphyr::from_multiple_with_options::<Spanned<Tree>>(text, options) {
        Ok(trees) => return Ok(trees.into_iter().map(Tree::placed).collect()),
        Err(error) => error,
    };
    // JSON objects one after another, as `jq` prints them, are not YAML, but kubectl takes them.
    if text.trim_start().starts_with('{')
        && let Ok(values) = serde_json::Deserializer::from_str(text).into_iter().collect::<Result<Vec<Value>, _>>()
        && values.len() > 1
    {
        return Ok(values.into_iter().map(Tree::unplaced).collect());
    }
    let location = error.location();
    let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    let mut message = message.split(" at line ").next().unwrap_or(&message).to_owned();
    let line = location.and_then(|at| text.lines().nth(usize::try_from(at.line()).ok()?.checked_sub(1)?));
    if ["budget", "limit", "too large", "too complex"].iter().any(|word| message.contains(word)) {
        message =
            "the file passes a limit: 64 levels of nesting, a million values, or 100,000 copied by aliases".into();
    } else if let Some(number) = text.lines().position(|line| line.starts_with("```")) {
        message += &format!("; line {} is a Markdown fence, so remove it", number + 1);
    } else if let Some(number) = text.lines().position(|line| line.contains(":\u{a0}") || line.starts_with('\u{a0}')) {
        message +=
            &format!("; line {} has a no-break space, as text copied from a web page does: retype it", number + 1);
    } else if message.contains("tab") {
        message += "; indent with spaces";
    } else if line.is_some_and(|line| line.contains("${")) && !message.contains("duplicate") {
        message +=
            "; an expression that holds `: `, or stands inside { } or [ ], is not plain YAML: put the value in quotes";
    }
    let start = location.and_then(|at| text.char_indices().nth(usize::try_from(at.span().offset()).ok()?));
    Err(Problem::new(source, start.map(|(start, c)| start..start + c.len_utf8()), message).into())
}

/// kubectl sends `2.0` as `2`.
fn whole_numbers(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(whole_numbers).collect(),
        Value::Object(map) => map.into_iter().map(|(key, value)| (key, whole_numbers(value))).collect(),
        _ => match value.as_f64() {
            Some(float) if value.is_f64() && float.fract() == 0.0 && float.abs() < 9e18 => (float as i64).into(),
            _ => value,
        },
    }
}

fn span(location: Location) -> Option<Span> {
    let start = usize::try_from(location.span().byte_offset()?).ok()?;
    Some(start..start + usize::try_from(location.span().byte_len()?).ok()?)
}

impl Tree {
    fn unplaced(value: Value) -> Self {
        Self { value: whole_numbers(value), spans: Spans::default() }
    }

    fn placed(Spanned { value: mut tree, defined, .. }: Spanned<Self>) -> Self {
        tree.spans.value = span(defined);
        tree
    }
}

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Visitor)
    }
}

struct Visitor;

macro_rules! scalars {
    ($($method:ident: $type:ty),*) => {
        $(fn $method<E>(self, value: $type) -> Result<Tree, E> { Ok(Tree::unplaced(value.into())) })*
    };
}

impl<'de> de::Visitor<'de> for Visitor {
    type Value = Tree;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Tree, E> {
        Ok(Tree::unplaced(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Tree, A::Error> {
        let (mut items, mut spans) = (Vec::new(), Spans::default());
        while let Some(item) = access.next_element()?.map(Tree::placed) {
            spans.children.insert(items.len().to_string(), item.spans);
            items.push(item.value);
        }
        Ok(Tree { value: items.into(), spans })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Tree, A::Error> {
        let (mut map, mut spans) = (serde_json::Map::new(), Spans::default());
        while let Some(key) = access.next_key()?.map(Tree::placed) {
            // As in kubectl, a key is typed first and then made a string: `on` becomes "true".
            let name = match key.value {
                Value::String(name) => name,
                Value::Bool(_) | Value::Number(_) => key.value.to_string(),
                _ => return Err(de::Error::custom("a key must be text; is this a template that was not rendered?")),
            };
            let field = Tree::placed(access.next_value()?);
            spans.children.insert(name.clone(), Spans { key: key.spans.value, ..field.spans });
            map.insert(name, field.value);
        }
        Ok(Tree { value: map.into(), spans })
    }
}
