//! What a status says in plain fields: a phase, a flag such as `ready`, or the text of an error.

use serde_json::Value;

use super::conditions::Summary;
use super::words::{self, Meaning, Vocabulary};
use super::{Report, Sign};
use crate::kube::Object;
use crate::model::{Reason, Verdict};

const PHASES: Vocabulary = Vocabulary("phase state status health");
/// A word that makes a field such as `currentState` or `updateStatus` one about the whole object.
const OVERALL: Vocabulary = Vocabulary("current overall printable display update sync health provisioning");
const FLAGS: [&str; 6] = ["ready", "available", "healthy", "readyToUse", "succeeded", "applied"];
/// The flags that speak against an object with one value, and prove nothing with the other.
const FAILURES: [(&str, bool); 3] = [("failed", true), ("pass", false), ("passed", false)];
const ERRORS: [&str; 5] = ["error", "errorMessage", "errMsg", "failureMessage", "failureReason"];

/// Whether a status with this field is one that the generic rule can be expected to read. A phase is not such a field:
/// it may hold any word.
pub fn is_telling(field: &str) -> bool {
    field == "conditions" || field == "readyReplicas" || field == "availableReplicas" || FLAGS.contains(&field)
}

/// The fields of an object's status that hold its phase, each with its value.
pub fn overall_words(object: &Object) -> Vec<(&str, &str)> {
    phases(object.at("/status"), &words::split(object.text("/kind")))
}

fn phases<'a>(status: &'a Value, kind: &[String]) -> Vec<(&'a str, &'a str)> {
    let texts = status.as_object().into_iter().flatten();
    let texts = texts.filter_map(|(key, value)| Some((&**key, value.as_str().filter(|it| !it.is_empty())?)));
    let plain: Vec<_> = texts.clone().filter(|(key, _)| PHASES.has(&key.to_lowercase())).collect();
    let is_overall = |key: &str| match &words::split(key)[..] {
        [.., before, last] => PHASES.has(last) && (OVERALL.has(before) || words::is_filler(before, kind)),
        _ => false,
    };
    let is_present = |key: &str| !["last", "previous", "desired", "target"].iter().any(|it| key.starts_with(it));
    if plain.is_empty() { texts.filter(|(key, _)| is_overall(key) && is_present(key)).collect() } else { plain }
}

pub fn signs(report: Report, summary: Summary) -> Vec<Sign> {
    let Report { object, fields, path } = report;
    let kind = words::split(object.text("/kind"));
    let detail = ["message", "reason"].iter().find_map(|it| fields[it].as_str().filter(|it| !it.is_empty()));
    let sign = |reason, said: String| {
        let message = detail.filter(|_| reason != Reason::Ready).map_or(said.clone(), |it| format!("{said}: {it}"));
        Sign::new(Verdict::of(reason, message), format!("{path}.{said}"))
    };
    let is_alone = summary == Summary::Absent;
    let flags = FLAGS.iter().filter_map(|flag| Some((flag, fields[flag].as_bool()?)));
    let has_flag = flags.clone().next().is_some();

    let of_phases = phases(fields, &kind).into_iter().filter_map(|(field, phase)| {
        let said = format!("{field} is {phase}");
        Some(match words::meaning(phase, &kind) {
            Meaning::Well => sign(Reason::Ready, said),
            Meaning::Failed => sign(Reason::Failed, said),
            Meaning::NotYet => sign(Reason::Progressing, said),
            Meaning::Doing | Meaning::Unknown if !is_alone || has_flag => return None,
            Meaning::Doing => sign(Reason::Progressing, said),
            Meaning::Unknown => Sign::unverified(format!("{path}.{said}, which is no phase that we know")),
        })
    });
    let of_flags = flags.filter(|_| is_alone).map(|(flag, holds)| {
        sign(if holds { Reason::Ready } else { Reason::Progressing }, format!("{flag} is {holds}"))
    });
    let failed = FAILURES.iter().find(|(flag, value)| fields[flag] == *value);
    let failed = failed.map(|(flag, value)| {
        sign(if *value { Reason::Failed } else { Reason::Progressing }, format!("{flag} is {value}"))
    });
    let error = ERRORS.iter().find_map(|it| Some((it, fields[it].as_str().filter(|it| is_alone && !it.is_empty())?)));
    let error = error.map(|(field, text)| Sign::new(Verdict::working(text), format!("{path}.{field} is set")));
    error.into_iter().chain(of_phases).chain(of_flags).chain(failed).collect()
}
