//! The few lines of a log that say why a program stopped. A server's last lines are often only its orderly shutdown.

use std::sync::LazyLock;

use platform_engine::operators;
use regex::Regex;
use serde_json::Value;

use crate::text::clean;

/// How many lines from the end are searched.
pub const SEARCHED: usize = 200;
/// Lines shown before the error, and at the end of the log.
const CONTEXT: usize = 2;

/// What a line that reports an error looks like, most severe first.
static ERROR_PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    [r"\b(FATAL|PANIC)\b|^panic:|panicked at", r"\bERROR\b|(Exception|Error)(:|$| in thread)|^error:"]
        .map(|source| Regex::new(source).expect("the pattern is a constant"))
});

/// The last `count` lines; or, if the last error comes before those, the lines around it and the very last ones.
pub fn excerpt(log: &str, count: usize) -> Vec<String> {
    let lines: Vec<_> = log.lines().map(|line| clean(&message_of_json(line).unwrap_or_else(|| line.into()))).collect();
    let tail = lines.len().saturating_sub(count);
    let error = ERROR_PATTERNS.iter().find_map(|error| lines.iter().rposition(|line| error.is_match(line)));
    match error.map(|error| error.saturating_sub(CONTEXT)) {
        Some(start) if start < tail && count > 2 * CONTEXT => {
            [&lines[start..start + count - CONTEXT], &["...".into()], &lines[lines.len() - CONTEXT..]].concat()
        }
        _ => lines[tail..].to_vec(),
    }
}

/// The level and message of a line in JSON. If an operator wraps a server's line in its own, the server's wins.
fn message_of_json(line: &str) -> Option<String> {
    let entry: Value = serde_json::from_str(line).ok()?;
    let first = |pointers: &[&str]| pointers.iter().find_map(|pointer| entry.pointer(pointer)?.as_str());
    let wrapped = || operators::ALL.iter().filter_map(|it| it.profile().log_format.as_ref());
    let message = wrapped().find_map(|it| first(&[it.message])).or(first(&["/msg", "/message"]))?;
    let level = wrapped().find_map(|it| first(&[it.level])).or(first(&["/level", "/severity"])).map(str::to_uppercase);
    let level = level.filter(|level| level != "INFO").map(|level| level + " ").unwrap_or_default();
    let error = first(&["/error", "/err"]).map(|error| format!(": {error}")).unwrap_or_default();
    Some(format!("{level}{message}{error}"))
}

#[cfg(test)]
mod tests {
    use super::excerpt;

    #[test]
    fn the_reason_is_not_lost_in_the_shutdown() {
        let noise = |count| "{\"level\":\"info\",\"msg\":\"stopping\"}\n".repeat(count);
        let fatal = r#"{"level":"info","msg":"record","record":{"error_severity":"FATAL","message":"bad setting"}}"#;
        let last = r#"{"level":"error","msg":"exited","error":"status 1"}"#;
        let log = format!("a\nb\nc\n{fatal}\n{}{last}\n", noise(30));
        assert_eq!(excerpt(&log, 5), ["b", "c", "FATAL bad setting", "...", "stopping", "ERROR exited: status 1"]);
        assert_eq!(excerpt(&log, 1), ["ERROR exited: status 1"]);
        assert_eq!(excerpt(&log, 100).len(), 35);
        assert_eq!(excerpt(&format!("{}{{\"n\":1}}\n\x1b[31mERROR x", noise(9)), 5)[3..], ["{\"n\":1}", "ERROR x"]);
        assert!(excerpt("", 8).is_empty());
    }
}
