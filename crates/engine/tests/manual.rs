//! docs/troubleshooting.md agrees with the table of reasons. `UPDATE_MANUAL=1` rewrites the columns that come from it.

use std::collections::BTreeSet;
use std::{env, fs};

use platform_engine::model::{Reason, Severity};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/troubleshooting.md");

fn cells(line: &str) -> Vec<&str> {
    line.trim_matches('|').split(" | ").map(str::trim).collect()
}

fn reasons_in(cell: &str) -> Vec<Reason> {
    let parse = |word| Reason::parse(word).unwrap_or_else(|| panic!("the table of reasons has no {word}"));
    cell.split('`').skip(1).step_by(2).map(parse).collect()
}

/// What the table says in one column; `None` for a column that is written by hand.
fn column(heading: &str, reason: Reason) -> Option<String> {
    let info = reason.info();
    match heading {
        "Phase" => Some(format!("{:?}", info.phase)),
        "Stalls" => Some(if info.severity == Severity::Stalled { "yes" } else { "no" }.into()),
        "What to do" => Some(info.advice.into()),
        _ => None,
    }
}

#[test]
fn troubleshooting_has_every_reason_as_the_table_has_it() {
    let page = fs::read_to_string(PAGE).unwrap();
    let (mut headings, mut listed, mut expected) = (Vec::new(), BTreeSet::new(), String::new());
    for line in page.lines() {
        if line.starts_with("| Reason") {
            headings = cells(line);
        }
        if !line.starts_with("| `") {
            expected += &format!("{line}\n");
            continue;
        }
        let reasons = reasons_in(cells(line)[0]);
        for (heading, written) in headings.iter().zip(cells(line)) {
            let values: BTreeSet<_> = reasons.iter().filter_map(|reason| column(heading, *reason)).collect();
            assert!(values.len() <= 1, "split the row of {reasons:?}: they differ in {heading}");
            expected += &format!("| {} ", values.first().map_or(written, String::as_str));
        }
        expected += "|\n";
        listed.extend(reasons);
    }
    let missing: Vec<_> = Reason::ALL.iter().filter(|reason| !listed.contains(reason)).collect();
    assert!(missing.is_empty(), "docs/troubleshooting.md lacks {missing:?}");
    if env::var_os("UPDATE_MANUAL").is_some() {
        return fs::write(PAGE, expected).unwrap();
    }
    for (written, expected) in page.lines().zip(expected.lines()) {
        assert_eq!(written, expected, "run this test with UPDATE_MANUAL=1");
    }
}
