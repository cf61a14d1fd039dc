//! From our data to cel's values. Not cel's own conversion, which makes `3` unsigned, so that `n + 1` fails.

use std::collections::HashMap;
use std::sync::Arc;

use cel::Value;
use cel::objects::{Key, Map, Opaque, OptionalValue};
use serde_json::Value as Json;

use super::{Data, Error, EvalError, Piece, budget};

/// A string that holds at least one secret reference.
#[derive(Debug, PartialEq, Eq)]
struct Secret(Vec<Piece>);

impl Opaque for Secret {
    fn runtime_type_name(&self) -> &str {
        "secret"
    }
}

/// A place inside a value. Following a path copies nothing; only what it ends at is converted.
#[derive(Clone, Copy)]
pub(super) enum Cursor<'a> {
    Data(&'a Data),
    Json(&'a Json),
    Value(&'a Value),
}

impl Cursor<'_> {
    /// The field or item at a key; `None` if there is none, or this is null.
    pub fn get(self, key: &Value) -> Result<Option<Self>, EvalError> {
        let name = || match key {
            Value::String(name) => Ok(name.as_str()),
            _ => Err(EvalError::failed(format!("this map's keys are strings, not {}", type_name(key)))),
        };
        let index = || match key {
            Value::Int(index) => Ok(usize::try_from(*index).unwrap_or(usize::MAX)),
            Value::UInt(index) => Ok(usize::try_from(*index).unwrap_or(usize::MAX)),
            _ => Err(EvalError::failed("a list has no fields; pick an item first, as in `items[0]`")),
        };
        Ok(match self {
            Self::Data(Data::Json(json)) => Self::Json(json).get(key)?,
            Self::Data(Data::Object(object)) => Self::Json(&object.json).get(key)?,
            Self::Data(Data::Map(map)) => map.get(name()?).map(Self::Data),
            Self::Data(Data::List(items)) => items.get(index()?).map(Self::Data),
            Self::Json(Json::Object(map)) => map.get(name()?).map(Self::Json),
            Self::Json(Json::Array(items)) => items.get(index()?).map(Self::Json),
            Self::Value(Value::Map(map)) => map.get(&to_key(key.clone())?).map(Self::Value),
            Self::Value(Value::List(items)) => items.get(index()?).map(Self::Value),
            Self::Json(Json::Null) | Self::Value(Value::Null) => None,
            _ => {
                let scalar = self.to_value();
                refuse_secrets(&scalar)?;
                return Err(EvalError::mistyped(format!(
                    "a value of type {} has no fields or items",
                    type_name(&scalar)
                )));
            }
        })
    }

    pub fn to_value(self) -> Value {
        match self {
            Self::Value(value) => value.clone(),
            Self::Data(Data::Json(json)) => Self::Json(json).to_value(),
            Self::Data(Data::Object(object)) => Self::Json(&object.json).to_value(),
            Self::Data(Data::Secret(key)) => secret(vec![Piece::Secret(key.clone())]),
            Self::Data(Data::Text(pieces)) => secret(pieces.clone()),
            Self::Data(Data::Map(entries)) => Self::map(entries.iter().map(|(key, data)| (key, Self::Data(data)))),
            Self::Data(Data::List(items)) => list(items.iter().map(|data| Self::Data(data).to_value()).collect()),
            Self::Json(Json::Object(entries)) => Self::map(entries.iter().map(|(key, json)| (key, Self::Json(json)))),
            Self::Json(Json::Array(items)) => list(items.iter().map(|json| Self::Json(json).to_value()).collect()),
            Self::Json(Json::Null) => Value::Null,
            Self::Json(Json::Bool(flag)) => Value::Bool(*flag),
            Self::Json(Json::String(text)) => text.as_str().into(),
            Self::Json(Json::Number(number)) => match (number.as_i64(), number.as_u64(), number.as_f64()) {
                (Some(int), ..) => Value::Int(int),
                (_, Some(uint), _) => Value::UInt(uint),
                (.., float) => float.map_or(Value::Null, |float| whole(float).map_or(Value::Float(float), Value::Int)),
            },
        }
    }

    fn map<'k>(entries: impl Iterator<Item = (&'k String, Self)>) -> Value {
        map(entries.map(|(key, cursor)| (key.as_str().into(), cursor.to_value())).collect())
    }
}

pub(super) fn whole(float: f64) -> Option<i64> {
    (float.fract() == 0.0 && float.abs() < i64::MAX as f64).then_some(float as i64)
}

pub(super) fn list(items: Vec<Value>) -> Value {
    Value::List(Arc::new(items))
}

pub(super) fn map(entries: HashMap<Key, Value>) -> Value {
    Value::Map(Map { map: Arc::new(entries) })
}

pub(super) fn optional(value: Option<Value>) -> Value {
    Value::Opaque(Arc::new(value.map_or_else(OptionalValue::none, OptionalValue::of)))
}

/// What an optional holds; the outer `None` means that the value is not an optional.
pub(super) fn as_optional(value: &Value) -> Option<Option<&Value>> {
    let Value::Opaque(opaque) = value else { return None };
    opaque.downcast_ref::<OptionalValue>().map(OptionalValue::value)
}

/// What an optional holds, or the value itself if it is not one.
pub(super) fn present(value: &Value) -> Option<&Value> {
    as_optional(value).unwrap_or(Some(value))
}

pub(super) fn secret(pieces: Vec<Piece>) -> Value {
    Value::Opaque(Arc::new(Secret(pieces)))
}

pub(super) fn as_secret(value: &Value) -> Option<&[Piece]> {
    let Value::Opaque(opaque) = present(value)? else { return None };
    opaque.downcast_ref().map(|Secret(pieces)| &pieces[..])
}

pub(super) fn to_key(value: Value) -> Result<Key, EvalError> {
    refuse_secrets(&value)?;
    value
        .try_into()
        .map_err(|value| EvalError::mistyped(format!("a value of type {} cannot be a key", type_name(&value))))
}

/// The entries of a map in the order of their keys.
pub(super) fn sorted(map: &Map) -> Vec<(&Key, &Value)> {
    let mut entries: Vec<_> = map.map.iter().collect();
    entries.sort_unstable_by_key(|(key, _)| *key);
    entries
}

pub(super) fn type_name(value: &Value) -> String {
    match value {
        Value::Float(_) => "double".into(),
        Value::Opaque(opaque) => opaque.runtime_type_name().trim_end_matches("_type").into(),
        _ => value.type_of().to_string(),
    }
}

/// The cost of copying a value.
pub(super) fn weight(value: &Value) -> usize {
    let of_piece = |piece: &Piece| if let Piece::Text(text) = piece { budget::of_text(text.len()) } else { 1 };
    match value {
        Value::String(text) => budget::of_text(text.len()),
        Value::Bytes(bytes) => budget::of_text(bytes.len()),
        Value::List(items) => 1 + items.iter().map(weight).sum::<usize>(),
        Value::Map(map) => 1 + map.map.iter().map(|(key, value)| weight(&key.into()) + weight(value)).sum::<usize>(),
        _ => match as_optional(value) {
            Some(inner) => 1 + inner.map_or(0, weight),
            None => as_secret(value).map_or(1, |pieces| pieces.iter().map(of_piece).sum()),
        },
    }
}

/// Fails if a secret reference is anywhere in the value.
pub(super) fn refuse_secrets(value: &Value) -> Result<(), Error> {
    match value {
        Value::List(items) => items.iter().try_for_each(refuse_secrets),
        Value::Map(map) => map.map.values().try_for_each(refuse_secrets),
        _ if as_secret(value).is_some() => Err(Error::Secret(
            "a secret cannot be computed with or put in a list; give it a `${...}` of its own, \
             as in `password=${db.password}`"
                .into(),
        )),
        _ => as_optional(value).flatten().map_or(Ok(()), refuse_secrets),
    }
}
