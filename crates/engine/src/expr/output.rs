//! From the values of a template's expressions to what the template gives.

use cel::Value;
use serde_json::Value as Json;

use super::{EvalError, Piece, Rendered, functions, value};
use crate::kube::{Path, Segment};

/// What a template gives.
pub(crate) enum Output {
    One(Rendered),
    /// A map or list with secrets in it. Each is listed with its place, where the value has an empty string.
    Nested(Json, Vec<(Path, Vec<Piece>)>),
}

/// The result of a template that is one expression.
pub(super) fn whole(result: &Value) -> Result<Output, EvalError> {
    let mut secrets = Vec::new();
    let json = without_secrets(result, &mut Path::default(), &mut secrets)?;
    Ok(match secrets.pop_if(|(path, _)| path.0.is_empty()) {
        Some((_, pieces)) => Output::One(Rendered::Secret(pieces)),
        None if secrets.is_empty() => Output::One(Rendered::Value(json)),
        None => Output::Nested(json, secrets),
    })
}

fn without_secrets(it: &Value, path: &mut Path, secrets: &mut Vec<(Path, Vec<Piece>)>) -> Result<Json, EvalError> {
    if let Some(pieces) = value::as_secret(it) {
        secrets.push((path.clone(), pieces.to_vec()));
        return Ok("".into());
    }
    let mut below = |segment, inner| {
        path.0.push(segment);
        let json = without_secrets(inner, path, secrets);
        path.0.pop();
        json
    };
    match value::present(it).filter(|it| value::refuse_secrets(it).is_err()) {
        Some(Value::Map(map)) => (value::sorted(map).into_iter())
            .map(|(key, it)| Ok((key.to_string(), below(Segment::Key(key.to_string()), it)?)))
            .collect(),
        Some(Value::List(items)) => items.iter().enumerate().map(|(at, it)| below(Segment::Index(at), it)).collect(),
        _ => functions::to_json(it),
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
