//! Plain text for any front end.

use jiff::Timestamp;

/// Whether a terminal would obey a character rather than show it. That includes the marks that reorder text.
pub fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Text on one line, without escape sequences or control characters.
pub fn clean(text: &str) -> String {
    let text = text.replace(['\n', '\r', '\t'], " ");
    anstream::adapter::strip_str(&text).flat_map(str::chars).filter(|c| !is_unsafe(*c)).collect()
}

/// The time between two moments in two units at most, as kubectl shows ages.
pub fn elapsed(from: Timestamp, to: Timestamp) -> String {
    match to.as_second().saturating_sub(from.as_second()).max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..600 => format!("{}m{}s", seconds / 60, seconds % 60),
        seconds @ ..10_800 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
