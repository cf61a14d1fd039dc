//! Conditions and messages as status stores them.

use jiff::Timestamp;
use platform_api::{Condition, ConditionStatus};

use crate::kube::time::whole_seconds;

const REASON_LIMIT: usize = 64;
/// The longest message of a condition, in bytes.
pub(crate) const MESSAGE_LIMIT: usize = 1024;

/// A message on one line, with no control characters, of at most `limit` bytes.
pub fn clean(message: &str, limit: usize) -> String {
    if message.len() <= limit && message.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return message.into();
    }
    let mut text: String = message.chars().take(limit + 1).map(|c| if c.is_control() { ' ' } else { c }).collect();
    if text.len() > limit {
        text.truncate(text.floor_char_boundary(limit.saturating_sub(3)));
        text += "...";
    }
    text
}

/// A condition that keeps the transition time of `before` if its status is the same. Reasons and messages may be
/// another operator's text, so both are cleaned.
pub fn condition(
    before: Option<&Condition>,
    (type_, status): (&str, ConditionStatus),
    (reason, message): (&str, &str),
    generation: i64,
    now: Timestamp,
) -> Condition {
    let letters = reason.chars().filter(char::is_ascii_alphanumeric).skip_while(char::is_ascii_digit);
    let mut word = String::with_capacity(reason.len().min(REASON_LIMIT));
    word.extend(letters.take(REASON_LIMIT));
    Condition {
        type_: type_.into(),
        status,
        reason: if word.is_empty() { "Unknown".into() } else { word },
        message: clean(message, MESSAGE_LIMIT),
        last_transition_time: before
            .filter(|it| it.status == status)
            .map_or(whole_seconds(now), |it| it.last_transition_time),
        observed_generation: generation,
    }
}
