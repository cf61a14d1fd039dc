//! The generic rule, for a kind that nothing else knows. It reads a status in the ways that operators commonly write
//! one, and believes the worst [`Sign`] that it finds. With none, the object is `Unverified`.

mod conditions;
mod fields;
mod replicas;
#[cfg(test)]
mod tests;
mod words;

use std::sync::Arc;

use serde_json::Value;

pub(super) use self::fields::{is_telling, overall_words};
use super::freshness::{self, Freshness};
use crate::kube::schema::KEEPS_UNKNOWN;
use crate::kube::{Object, Served, View};
use crate::model::{Reason, State, Verdict};

/// A verdict, and the part of the object that gave it.
pub struct Sign {
    pub verdict: Verdict,
    pub clause: String,
}

impl Sign {
    fn new(verdict: Verdict, clause: impl Into<String>) -> Self {
        Self { verdict, clause: clause.into() }
    }

    fn unverified(why: impl Into<String>) -> Self {
        let why = why.into();
        Self::new(Verdict::of(Reason::Unverified, &why), why)
    }

    /// The higher, the more it counts.
    fn weight(&self) -> u8 {
        match self.verdict.state {
            State::Ready => u8::from(self.verdict.reason == Reason::Unverified),
            State::Progressing | State::Unknown => 2,
            State::Failed => 3,
        }
    }

    /// Of equals, the first.
    fn worst(signs: impl IntoIterator<Item = Self>) -> Option<Self> {
        signs.into_iter().reduce(|worst, sign| if sign.weight() > worst.weight() { sign } else { worst })
    }
}

/// A status, or a report inside one.
#[derive(Clone, Copy)]
struct Report<'a> {
    object: &'a Object,
    fields: &'a Value,
    /// Where it is in the object.
    path: &'a str,
}

pub fn judge(object: &Object, view: &dyn View) -> Sign {
    if !is_written(object.at("/status")) || !object.has_status() {
        return without_status(object, view);
    }
    let freshness = Freshness::of(object);
    if freshness == Freshness::Stale {
        return Sign::new(Verdict::unobserved(), freshness::CLAUSE);
    }
    let sign = read(object).or_else(|| replicas::left_out(object, || schema_of(object, view)));
    let sign = sign.unwrap_or_else(|| Sign::unverified("its status has no condition, phase or count that we know"));
    let paused = ["paused", "pause", "suspend", "suspended"].into_iter().find(|it| object.json["spec"][it] == true);
    let sign = match paused.filter(|_| freshness == Freshness::Unknown && sign.weight() == 0) {
        Some(field) => Sign::unverified(format!("spec.{field} is set, so its operator may have stopped reporting")),
        None => sign,
    };
    // An operator may report the new generation together with the counts of a workload that has yet to notice it.
    let may_lag = object.generation() > 1 && replicas::sign(object).is_some();
    Sign { verdict: freshness.qualify(sign.verdict.settling_if(may_lag), object), ..sign }
}

/// What an object's status says, whichever spec it is about.
pub fn read(object: &Object) -> Option<Sign> {
    let status = Report { object, fields: object.at("/status"), path: "status" };
    let sign = Sign::worst(status.read().into_iter().chain(replicas::sign(object))).or_else(|| status.read_inner(2));
    Sign::worst(sign.into_iter().chain(status.unready_part()))
}

impl Report<'_> {
    fn read(self) -> Option<Sign> {
        let (conditions, summary) = conditions::signs(self);
        Sign::worst(conditions.into_iter().chain(fields::signs(self, summary)))
    }

    /// A list that both the spec and the status have, such as `listeners` or `pools`, reports on parts that were asked
    /// for. One that is not well speaks against the object, but those that are prove nothing about it.
    fn unready_part(self) -> Option<Sign> {
        let lists = self.fields.as_object()?.iter().filter(|(key, _)| *key != "conditions");
        lists.filter(|(key, _)| self.object.json["spec"][key].is_array()).find_map(|(key, list)| {
            list.as_array()?.iter().enumerate().find_map(|(index, fields)| {
                let part = format!("{key}[{index}]");
                let sign = Report { fields, path: &format!("{}.{part}", self.path), ..self }.read();
                let Sign { verdict, clause } = sign.filter(|it| it.verdict.state != State::Ready)?;
                Some(Sign::new(Verdict::working(format!("{part}: {}", verdict.message)), clause))
            })
        })
    }

    /// Reads a status that only wraps its reports, such as one for each controller that serves the object. Beside other
    /// maps or lists, a report may be about a mere part of it.
    fn read_inner(self, depth: usize) -> Option<Sign> {
        let nested = self.fields.as_object().filter(|_| depth > 0)?.iter();
        let mut nested = nested.filter(|(_, value)| (value.is_object() || value.is_array()) && is_written(value));
        let is_past = |key: &str| key.starts_with("last") || key.starts_with("previous") || key.ends_with("istory");
        let (key, inner) = nested.next().filter(|(key, _)| nested.next().is_none() && !is_past(key))?;
        let path = &format!("{}.{key}", self.path);
        let read = |fields| {
            let report = Report { fields, path, ..self };
            report.read().or_else(|| report.read_inner(depth - 1))
        };
        match inner {
            Value::Array(items) => Sign::worst(items.iter().map(read).collect::<Option<Vec<_>>>()?),
            _ => read(inner),
        }
    }
}

/// Go's zero values, such as `phase: ""` and `conditions: []`, say nothing.
fn is_written(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().any(is_written),
        Value::Array(items) => !items.is_empty(),
        other => !other.is_null() && other != "",
    }
}

fn schema_of(object: &Object, view: &dyn View) -> Option<Arc<Value>> {
    view.schema(&object.kind(), object.text("/apiVersion").rsplit('/').next().unwrap_or_default())
}

fn without_status(object: &Object, view: &dyn View) -> Sign {
    let expects_one = match view.served(&object.kind()) {
        Served::Unknown => None,
        Served::As(api) if api.has_status => Some(true),
        // A CRD may describe a status and yet have no subresource for it.
        Served::As(_) | Served::Missing => schema_of(object, view).map(|schema| {
            let status = &schema["properties"]["status"];
            status["properties"].is_object()
                || status["additionalProperties"].is_object()
                || status[KEEPS_UNKNOWN] == true
        }),
    };
    match expects_one {
        None => Sign::new(Verdict::unknown("its kind"), ""),
        Some(true) => Sign::new(Verdict::no_status(), "its kind has a status, and it has been given none"),
        Some(false) => Sign::unverified("it exists, and its kind has no status"),
    }
}
