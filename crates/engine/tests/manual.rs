//! The manual agrees with the code. `UPDATE_MANUAL=1` rewrites the columns that come from the table of reasons.

use std::collections::BTreeSet;
use std::{env, fs};

use platform_engine::kube::limits;
use platform_engine::model::{Reason, Severity};
use platform_engine::wasm;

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

#[test]
fn the_page_of_limits_has_each_as_the_code_does() {
    let page = include_str!("../../../docs/limits.md").replace(',', "");
    let (kibibytes, mebibytes) = (|bytes: usize| format!("{} KiB", bytes / 1024), limits::mebibytes);
    let rows = [
        ("Cost of one expression", limits::EXPRESSION_COST.to_string()),
        ("Cost of the pass", limits::PASS_COST.to_string()),
        ("Memory of what it renders", mebibytes(limits::RENDERED_MEMORY)),
        ("Memory of the objects that it reads", mebibytes(limits::READ_MEMORY)),
        ("Memory of one object", mebibytes(limits::OBJECT_MEMORY)),
        ("Nesting of maps and lists", limits::DEPTH.to_string()),
        ("Expressions", limits::EXPRESSIONS.to_string()),
        ("Length of all expressions", kibibytes(limits::EXPRESSION_TEXT)),
        ("Spec and status together", kibibytes(limits::STORED_OBJECT)),
        ("Levels of Platforms below one", limits::NESTING.to_string()),
        ("Platforms on one of those levels", limits::NESTED_PLATFORMS.to_string()),
        ("Types inside each other", limits::TYPE_DEPTH.to_string()),
        ("Components with every type expanded", limits::EXPANDED_COMPONENTS.to_string()),
        ("Size of a module", mebibytes(wasm::MODULE_SIZE)),
        ("Fuel of one call", wasm::CALL_FUEL.to_string()),
        ("Fuel of the pass", limits::PASS_FUEL.to_string()),
        ("Memory of one call", mebibytes(wasm::MEMORY)),
        ("Input of one call", mebibytes(wasm::INPUT)),
        ("Standard output and standard error", mebibytes(wasm::OUTPUT)),
    ];
    for (name, value) in rows {
        assert!(page.contains(&format!("| {name} | {value} ")), "docs/limits.md lacks {name}: {value}");
    }
}
