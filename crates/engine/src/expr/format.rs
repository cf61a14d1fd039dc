//! The values of a schema's `format` that the API server checks in a CRD. No check here is stricter than the server's.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp, civil, tz::TimeZone};
use serde_json::Value;

use crate::kube::schema::field_of;
use crate::kube::{Path, naming};
use crate::model::{Problem, Reason};

/// A kind of text or number.
pub(crate) struct Format {
    pub name: &'static str,
    /// What a value must be, in words.
    wanted: &'static str,
    accepts: Accepts,
}

enum Accepts {
    Text(fn(&str) -> bool),
    Number(fn(f64) -> bool),
}

const fn text(name: &'static str, wanted: &'static str, accepts: fn(&str) -> bool) -> Format {
    Format { name, wanted, accepts: Accepts::Text(accepts) }
}

const fn number(name: &'static str, wanted: &'static str, accepts: fn(f64) -> bool) -> Format {
    Format { name, wanted, accepts: Accepts::Number(accepts) }
}

pub(crate) const FORMATS: &[Format] = &[
    text("byte", "base64", |it| BASE64_STANDARD.decode(it).is_ok()),
    text("cidr", "a network such as 10.0.0.0/8", is_cidr),
    text("date", "a date such as 2026-01-31", |it| date(it).is_some()),
    text("date-time", "a time such as 2026-01-31T09:00:00Z", |it| date_time(it).is_some()),
    text("duration", "a duration such as 90s or 1h30m", |it| duration(it).is_some()),
    text("email", "an email address", is_email),
    text("hostname", "a host name such as shop.example.com", is_hostname),
    text("ipv4", "an IPv4 address", |it| it.parse::<Ipv4Addr>().is_ok()),
    text("ipv6", "an IPv6 address", |it| it.parse::<Ipv6Addr>().is_ok()),
    text("k8s-long-name", "up to 253 of a-z, 0-9, - and .", naming::is_subdomain),
    text("k8s-short-name", "up to 63 of a-z, 0-9 and -", |it| naming::is_label(it) && it.len() <= naming::LABEL),
    text("mac", "a MAC address", |it| matches!(hex_digits(it, &[':', '-', '.']), Some(12 | 16 | 40))),
    text("password", "text", |_| true),
    text("uri", "a URI such as https://example.com/", is_uri),
    text("uuid", "a UUID", is_uuid),
    text("uuid3", "a UUID of version 3", |it| is_uuid_of(it, '3')),
    text("uuid4", "a UUID of version 4", |it| is_uuid_of(it, '4')),
    text("uuid5", "a UUID of version 5", |it| is_uuid_of(it, '5')),
    number("int32", "a number that fits 32 bits", |it| (f64::from(i32::MIN)..=f64::from(i32::MAX)).contains(&it)),
    number("int64", "a number", |_| true),
    number("float", "a number", |_| true),
    number("double", "a number", |_| true),
];

impl Format {
    /// The format that a schema names. As for the server, `datetime` is `date-time`.
    pub fn of(schema: &Value) -> Option<&'static Self> {
        let name = schema["format"].as_str()?.replace('-', "");
        FORMATS.iter().find(|format| format.name.replace('-', "") == name)
    }

    pub fn is_for(&self, type_: &str) -> bool {
        match self.accepts {
            Accepts::Text(_) => type_ == "string",
            Accepts::Number(_) => matches!(type_, "integer" | "number"),
        }
    }

    fn accepts(&self, value: &Value) -> bool {
        match self.accepts {
            Accepts::Text(accepts) => value.as_str().is_none_or(accepts),
            Accepts::Number(accepts) => value.as_f64().is_none_or(accepts),
        }
    }
}

/// Warnings for the values that do not fit their `format`. A Platform may run well with one, so it is not refused.
pub(crate) fn misfits(value: &Value, schema: &Value, path: &Path) -> Vec<Problem> {
    match value {
        Value::Object(fields) => {
            let described = fields.iter().filter_map(|(key, field)| Some((key, field, field_of(schema, key)?)));
            described.flat_map(|(key, field, schema)| misfits(field, schema, &path.key(key))).collect()
        }
        Value::Array(list) => {
            list.iter().enumerate().flat_map(|(index, it)| misfits(it, &schema["items"], &path.index(index))).collect()
        }
        _ => Vec::from_iter(Format::of(schema).filter(|format| !format.accepts(value)).map(|format| {
            let message = format!("this does not fit the format {}; write {}", format.name, format.wanted);
            Problem::new(Reason::FieldIgnored, path.clone(), message)
        })),
    }
}

pub(super) fn date(text: &str) -> Option<Timestamp> {
    Some(civil::Date::strptime("%Y-%m-%d", text).ok()?.to_zoned(TimeZone::UTC).ok()?.timestamp())
}

pub(super) fn date_time(text: &str) -> Option<Timestamp> {
    text.parse().ok().filter(|_| text.contains(['T', 't']))
}

pub(super) fn duration(text: &str) -> Option<SignedDuration> {
    let span: Span = if text == "0" { Span::new() } else { text.parse().ok()? };
    span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()
}

fn is_cidr(text: &str) -> bool {
    let Some((address, bits)) = text.split_once('/') else { return false };
    let parsed = address.parse::<IpAddr>().ok().zip(bits.parse::<u8>().ok());
    parsed.is_some_and(|(address, bits)| bits <= if address.is_ipv4() { 32 } else { 128 })
}

/// An address, alone or as in `Ann <ann@example.com>`.
fn is_email(text: &str) -> bool {
    let address = text.trim().strip_suffix('>').and_then(|it| it.rsplit_once('<')).map_or(text.trim(), |(_, it)| it);
    let is_part = |part: &str| !part.is_empty() && !part.contains(|c: char| c.is_whitespace() || c == '@');
    address.rsplit_once('@').is_some_and(|(user, domain)| (is_part(user) || user.starts_with('"')) && is_part(domain))
}

fn is_hostname(text: &str) -> bool {
    let is_label = |label: &str| {
        (1..=naming::LABEL).contains(&label.len())
            && !label.starts_with('-')
            && !label.ends_with('-')
            && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || !c.is_ascii())
    };
    text.len() <= 255 && text.split('.').all(is_label)
}

/// An absolute URI, or an absolute path.
fn is_uri(text: &str) -> bool {
    let is_scheme = |scheme: &str| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    let host = text.split_once("://").and_then(|(_, rest)| rest.split(['/', '?']).next()).unwrap_or_default();
    let is_absolute = text.starts_with('/') || text.split_once(':').is_some_and(|(scheme, _)| is_scheme(scheme));
    is_absolute && !host.contains(' ') && !text.contains(|c: char| c.is_ascii_control())
}

/// How many digits a text has, if all else is separators.
fn hex_digits(text: &str, separators: &[char]) -> Option<usize> {
    let digits = text.replace(separators, "");
    digits.chars().all(|c| c.is_ascii_hexdigit()).then_some(digits.len())
}

fn is_uuid(text: &str) -> bool {
    hex_digits(text, &['-']) == Some(32)
}

fn is_uuid_of(text: &str, version: char) -> bool {
    is_uuid(text) && text.chars().filter(|c| *c != '-').nth(12) == Some(version)
}
