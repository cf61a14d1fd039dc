//! A rule's `readyWhen` or `failedWhen`, in parts, so that a verdict can name the part that gave it.

use serde_json::Value;

use crate::expr::{self, Budget, Data, Error, Rendered, Template};

/// A condition: all of its parts, or any of them.
#[derive(Debug)]
pub struct Clauses {
    parts: Vec<(String, Template)>,
    /// The value with which one part settles the whole: false for `&&`, and true for `||`.
    decisive: bool,
}

/// What a condition comes to.
pub enum Answer<'a> {
    /// This part has the decisive value.
    Decided(&'a str),
    /// No part has it, and the object lacks a field that one reads.
    Missing(String),
    /// Every part has the other value.
    Undecided,
}

/// Parses a template that may read only `self`.
pub fn over_self(template: Result<Template, Error>) -> Result<Template, String> {
    let template = template.map_err(|error| error.to_string())?;
    match template.references().iter().find(|it| it.root != "self") {
        Some(other) => Err(format!("there is no variable `{}`; a rule reads its object as `self`", other.root)),
        None => Ok(template),
    }
}

pub fn evaluate(template: &Template, this: &Data, budget: &mut Budget) -> Result<Value, Error> {
    match template.evaluate(&|_| Some(this.clone()), budget)? {
        Rendered::Value(value) => Ok(value),
        Rendered::Secret(_) => Err(Error::Secret("a rule cannot read a secret".into())),
    }
}

impl Clauses {
    pub fn all(source: &str) -> Result<Self, String> {
        Self::parse(source, "&&", false)
    }

    pub fn any(source: &str) -> Result<Self, String> {
        Self::parse(source, "||", true)
    }

    fn parse(source: &str, operator: &str, decisive: bool) -> Result<Self, String> {
        let source = source.trim();
        let whole = over_self(Template::parse_bare(source))?;
        whole.check_as_condition()?;
        let bare = source.strip_prefix("${").and_then(|it| it.strip_suffix('}')).unwrap_or(source);
        let on_one_line = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        let parts = match &expr::operands(bare, operator)[..] {
            [_] => vec![(on_one_line(bare), whole)],
            parts => (parts.iter().map(|part| Ok((on_one_line(part), over_self(Template::parse_bare(part))?))))
                .collect::<Result<_, String>>()?,
        };
        Ok(Self { parts, decisive })
    }

    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        self.parts.iter().map(|(_, template)| template)
    }

    /// As in CEL, a decisive part settles the answer even if another cannot be evaluated.
    pub fn answer(&self, this: &Data, budget: &mut Budget) -> Result<Answer<'_>, String> {
        let (mut missing, mut failure) = (None, None);
        for (source, template) in &self.parts {
            match evaluate(template, this, budget) {
                Ok(Value::Bool(value)) if value == self.decisive => return Ok(Answer::Decided(source)),
                Ok(Value::Bool(_)) => {}
                Ok(Value::Null) => missing = missing.or(Some(format!("`{source}` is not set"))),
                Ok(_) => failure = failure.or(Some(format!("`{source}` must give true or false"))),
                Err(Error::Missing(why)) => missing = missing.or(Some(why)),
                Err(Error::Limit(why)) => return Err(why),
                Err(error) => failure = failure.or(Some(error.to_string())),
            }
        }
        failure.map_or(Ok(missing.map_or(Answer::Undecided, Answer::Missing)), Err)
    }
}
