//! Why the API server did not take a write.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::kube::edit;
use crate::kube::{Kind, kinds};

/// Why the API server did not take a write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// What sort of failure it is.
    pub kind: FailureKind,
    /// The server's words.
    pub message: String,
}

/// What sort of failure a write met.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// The server was busy or out of reach.
    Unavailable,
    /// An admission webhook did not answer.
    WebhookUnavailable,
    /// An admission webhook or policy said no.
    Refused,
    /// The account lacks the right.
    Forbidden,
    /// A quota is used up.
    QuotaExceeded,
    /// The manifest changes a field that cannot change.
    Immutable,
    /// The manifest is not valid.
    Invalid,
}

/// A dry run, and its outcome if a field is immutable.
#[derive(Debug)]
pub enum Trial {
    /// The manifest is valid for a new object. "Already exists" counts as passing, since it comes after all checks.
    CreatePasses(Value),
    /// This JSON patch changes nothing, so a policy that refuses it refuses every update.
    PatchPasses(Value),
    /// This JSON patch replaces the spec. If it passes, the fault lay with a field that someone else has set.
    PatchFails(Value),
}

impl Trial {
    /// Whether it came out as it says. `refusal` is the HTTP status of the answer, if that was an error.
    pub fn holds(&self, refusal: Option<u16>) -> bool {
        match self {
            Self::CreatePasses(_) => matches!(refusal, None | Some(409)),
            Self::PatchPasses(_) => refusal.is_none(),
            Self::PatchFails(_) => matches!(refusal, Some(400 | 403 | 422)),
        }
    }
}

const IMMUTABLE: &[&str] =
    &["immutable", "may not change", "Forbidden: updates to", "cannot be changed", "can not be changed"];

impl Failure {
    /// Reads the API server's answer to a write. One status code covers several causes, so the words count too.
    pub fn classify(code: Option<u16>, message: &str) -> Self {
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
        let kind = match code {
            _ if says(&["failed calling webhook", "conversion webhook for"]) => FailureKind::WebhookUnavailable,
            _ if says(&["denied the request", "denied request"]) => FailureKind::Refused,
            Some(403) if says(&["exceeded quota", "failed quota"]) => FailureKind::QuotaExceeded,
            Some(403) if says(&["is being terminated", "definition is terminating", "status unknown for quota"]) => {
                FailureKind::Unavailable
            }
            Some(403) if says(&[" cannot ", "attempting to grant RBAC"]) => FailureKind::Forbidden,
            Some(403) => FailureKind::Refused,
            Some(422) if says(IMMUTABLE) => FailureKind::Immutable,
            Some(400 | 413 | 415 | 422) => FailureKind::Invalid,
            // An apply with an unknown or mistyped field is answered with 500.
            Some(500) if says(&["failed to create typed patch object", "too large"]) => FailureKind::Invalid,
            _ => FailureKind::Unavailable,
        };
        let message = match message.strip_prefix("failed to create typed patch object") {
            Some(rest) => {
                let what = rest.split_once("): ").map_or(rest, |(_, what)| what);
                // What follows is a Go dump of the value, which may be a Secret's.
                what.split_once(", got &").map_or(what, |(expected, _)| expected).to_owned()
            }
            None => message.to_owned(),
        };
        Self { kind, message }
    }

    /// The dry runs that show a refused update to be a change of an immutable field, whatever the refusal's words. It
    /// is one if each comes out as it says. There are none if this failure cannot be such a refusal.
    pub fn immutability_trials(&self, manifest: &Value) -> Option<Vec<Trial>> {
        let mut fresh =
            Some(manifest.clone()).filter(|_| matches!(self.kind, FailureKind::Invalid | FailureKind::Refused))?;
        ["uid", "resourceVersion"].iter().for_each(|field| drop(edit::take(&mut fresh, &["metadata", field])));
        let spec = manifest.get("spec").map(|spec| json!([{"op": "add", "path": "/spec", "value": spec}]));
        let mut trials = vec![Trial::CreatePasses(fresh), Trial::PatchPasses(json!([]))];
        trials.extend(spec.map(Trial::PatchFails));
        Some(trials)
    }

    /// Cuts out the values of a Secret that was sent: a webhook may quote them, plain or encoded, in its refusal. Values
    /// of up to three characters stay, since they would match ordinary words.
    pub fn redacted(mut self, sent: &Value) -> Self {
        let texts = |field: &str| sent[field].as_object().into_iter().flatten().filter_map(|(_, value)| value.as_str());
        let decoded = texts("data").filter_map(|text| String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok());
        let encoded = texts("stringData").map(|text| BASE64_STANDARD.encode(text));
        let values = texts("data").chain(texts("stringData")).map(String::from).chain(decoded).chain(encoded);
        for value in values.filter(|value| value.len() > 3 && Kind::of(sent) == kinds::SECRET) {
            self.message = self.message.replace(&value, "(redacted)");
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use FailureKind::*;

    use super::*;

    #[test]
    fn tells_failures_apart() {
        for (code, message, kind) in [
            (500, "Internal error occurred: failed calling webhook \"a.b\": connection refused", WebhookUnavailable),
            (400, "admission webhook \"a.b\" denied the request: it cannot be", Refused),
            (422, "x is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request: immutable", Refused),
            (403, "services \"a\" is forbidden: exceeded quota: q, requested: services=1", QuotaExceeded),
            (403, "secrets \"a\" is forbidden: User \"u\" cannot patch resource \"secrets\"", Forbidden),
            (403, "unable to create new content in namespace n because it is being terminated", Unavailable),
            (403, "pods \"a\" is forbidden: violates PodSecurity \"restricted:latest\"", Refused),
            (422, "Deployment.apps \"a\" is invalid: spec.selector: Invalid value: field is immutable", Immutable),
            (422, "Service \"a\" is invalid: spec.ports: Required value", Invalid),
            (
                500,
                "failed to create typed patch object (n/a; /v1, Kind=Pod): .x: field not declared in schema",
                Invalid,
            ),
            (500, "etcdserver: request timed out", Unavailable),
            (429, "Too many requests, please try again later.", Unavailable),
        ] {
            assert_eq!(Failure::classify(Some(code), message).kind, kind, "{message}");
        }
    }

    #[test]
    fn a_quoted_value_is_redacted_in_either_form() {
        let sent = serde_json::json!({"apiVersion": "v1", "kind": "Secret", "data": {"a": "Y2FuYXJ5"}, "stringData": {"b": "hunter2"}});
        let said = Failure::classify(Some(400), "denied: canary, Y2FuYXJ5, hunter2, aHVudGVyMg==").redacted(&sent);
        assert_eq!(said.message, "denied: (redacted), (redacted), (redacted), (redacted)");
    }

    #[test]
    fn names_a_mistyped_field_without_its_value() {
        let message = "failed to create typed patch object (n/a; /v1, Kind=Secret): .stringData.pin: expected string, \
                       got &value.valueUnstructured{Value:123456}";
        assert_eq!(Failure::classify(Some(500), message).message, ".stringData.pin: expected string");
    }
}
