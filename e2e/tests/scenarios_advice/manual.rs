//! The advice as a user reads it. The engine's test `manual` holds that page to the table of reasons.

use std::collections::BTreeMap;
use std::sync::LazyLock;

const PAGE: &str = include_str!("../../../docs/troubleshooting.md");

/// The column "What to do", by reason.
pub static ADVICE: LazyLock<BTreeMap<&str, &str>> = LazyLock::new(|| {
    let (mut advice, mut gives_advice) = (BTreeMap::new(), false);
    for line in PAGE.lines() {
        if line.starts_with("| Reason") {
            gives_advice = line.ends_with("| What to do |");
        } else if line.starts_with("| `") && gives_advice {
            let cells: Vec<_> = line.trim_matches('|').split(" | ").map(str::trim).collect();
            advice.extend(code_spans(cells[0]).map(|reason| (reason, cells[cells.len() - 1])));
        }
    }
    advice
});

pub fn code_spans(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}
