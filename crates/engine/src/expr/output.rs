//! From the values of a template's expressions to what the template gives.

use cel::Value;
use serde_json::Value as Json;

use super::{EvalError, Piece, Rendered, functions, value};

/// What a template gives.
pub(crate) enum Output {
    One(Rendered),
    /// A map in which some values hold secrets.
    Entries(Vec<(String, Rendered)>),
}

/// The result of a template that is one expression.
pub(super) fn whole(result: &Value) -> Result<Output, EvalError> {
    let one = |it: &Value| match value::as_secret(it) {
        Some(pieces) => Ok(Rendered::Secret(pieces.to_vec())),
        None => functions::to_json(it).map(Rendered::Value),
    };
    match value::present(result) {
        Some(Value::Map(map)) if map.map.values().any(|it| value::as_secret(it).is_some()) => {
            let entries = value::sorted(map).into_iter().map(|(key, it)| Ok((key.to_string(), one(it)?)));
            entries.collect::<Result<_, _>>().map(Output::Entries)
        }
        _ => one(result).map(Output::One),
    }
}

/// A string that is being put together.
#[derive(Default)]
pub(super) struct Text(Vec<Piece>);

impl Text {
    pub fn push_text(&mut self, text: &str) {
        match self.0.last_mut() {
            Some(Piece::Text(last)) => last.push_str(text),
            _ if text.is_empty() => {}
            _ => self.0.push(Piece::Text(text.to_owned())),
        }
    }

    /// Adds the result of the expression `source`.
    pub fn push(&mut self, source: &str, result: &Value) -> Result<(), EvalError> {
        if let Some(pieces) = value::as_secret(result) {
            for piece in pieces {
                match piece {
                    Piece::Text(text) => self.push_text(text),
                    Piece::Secret(_) => self.0.push(piece.clone()),
                }
            }
            return Ok(());
        }
        match functions::to_json(result).map_err(|error| error.within(source))? {
            Json::String(text) => self.push_text(&text),
            json @ (Json::Bool(_) | Json::Number(_)) => self.push_text(&json.to_string()),
            Json::Null => return Err(not_text(source, "null", "give it a default, as in `a.?b.orValue('')`")),
            Json::Array(_) => return Err(not_text(source, "a list", "use `.join(',')`")),
            Json::Object(_) => return Err(not_text(source, "a map", "pick one of its fields")),
        }
        Ok(())
    }

    pub fn finish(mut self) -> Rendered {
        match &mut self.0[..] {
            [] => Rendered::Value("".into()),
            [Piece::Text(text)] => Rendered::Value(std::mem::take(text).into()),
            _ => Rendered::Secret(self.0),
        }
    }
}

fn not_text(source: &str, what: &str, fix: &str) -> EvalError {
    EvalError::mistyped(format!("`{source}` is {what}, which cannot be part of a longer string; {fix}"))
}
