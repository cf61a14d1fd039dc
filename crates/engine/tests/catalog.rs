//! Each entry of the catalog passes its own cases, and is in the manual. `UPDATE_MANUAL=1` rewrites that table.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::{env, fs};

use platform_api::names::EXPECT;
use platform_engine::BUILT_IN;
use platform_engine::expr::validate::Checker;
use platform_engine::kube::{FixedView, Object, items, text};
use platform_engine::model::Reason;
use platform_engine::operators::catalog::{ENTRIES, Entry};
use platform_engine::rules::{Rule, RuleSet, Source};
use serde_json::Value;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/operators/catalog");
const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/readiness.md");
const HEADING: &str = "| Operator | Release read | Kinds |\n|---|---|---|\n";

#[test]
fn every_file_is_listed() {
    let files = fs::read_dir(FOLDER).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
    let listed = ENTRIES.iter().flat_map(|it| [format!("{}.yaml", it.name), format!("{}.cases.yaml", it.name)]);
    assert_eq!(BTreeSet::from_iter(files.filter(|it| it.ends_with(".yaml"))), listed.collect());
}

#[test]
fn every_rule_could_be_applied_as_it_is() {
    let crd = platform_api::crds().into_iter().find(|it| it["spec"]["names"]["kind"] == "KindRule").unwrap();
    let (schema, mut names) = (&crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"], BTreeSet::new());
    for entry in ENTRIES {
        for manifest in serde_saphyr::from_multiple::<Value>(entry.yaml).expect(entry.name) {
            let rule = Rule::new(&manifest);
            assert!(Checker::default().check_manifest(&manifest, schema).is_empty(), "{}", rule.name);
            assert_eq!(rule.problems(), [], "{}", rule.name);
            assert!(BUILT_IN.catalog.conflict(&rule).is_none() && names.insert(rule.name.clone()), "{}", rule.name);
        }
    }
}

#[test]
fn every_case_gets_its_verdict_and_every_ready_when_has_a_case() {
    let (none, mut passed) = (RuleSet::default(), BTreeSet::new());
    for entry in ENTRIES {
        let cases = fs::read_to_string(format!("{FOLDER}/{}.cases.yaml", entry.name)).unwrap();
        for case in serde_saphyr::from_multiple::<Value>(&cases).unwrap() {
            let (case, judge) = (Arc::new(Object::from(case)), BUILT_IN.judge(&none));
            let judged = judge.judge(&case, &FixedView::expecting_status([case.kind()]), &mut Default::default());
            let (verdict, name) = (&judged.verdict, format!("{} {}", entry.name, case.name()));
            assert_eq!(Some(&*format!("{:?}", verdict.state)), case.annotation(EXPECT), "{name}: {judged:?}");
            assert!(verdict.reason != Reason::Unverified && verdict.reason != Reason::KindRuleInvalid, "{name}");
            if let Source::Catalog(rule) = judged.source {
                passed.extend((verdict.reason == Reason::Ready).then(|| rule.name.clone()));
            }
        }
    }
    let untried = BUILT_IN.catalog.rules().iter().filter(|rule| rule.decides() && !passed.contains(&rule.name));
    assert_eq!(Vec::from_iter(untried.map(|rule| &rule.name)), [""; 0], "no case is Ready by these rules");
}

fn row(entry: &Entry) -> String {
    let manifests = entry.manifests();
    let [operator, source, version] = ["operator", "source", "version"].map(|key| {
        manifests[0]["metadata"]["annotations"][key].as_str().unwrap_or_else(|| panic!("{} has no {key}", entry.name))
    });
    let written = manifests.iter().flat_map(|it| items(it, "/spec/kinds")).map(|it| text(it, ""));
    let name_of = |kind: &str| kind.split_once('.').filter(|_| !kind.starts_with('*')).map(|it| it.0.to_owned());
    let kinds: BTreeSet<_> = written.map(|kind| name_of(kind).unwrap_or_else(|| format!("`{kind}`"))).collect();
    format!("| [{operator}]({source}) | {version} | {} |\n", Vec::from_iter(kinds).join(", "))
}

#[test]
fn the_manual_lists_the_catalog() {
    let page = fs::read_to_string(PAGE).unwrap();
    let (before, rest) = page.split_once(HEADING).unwrap();
    let after = rest.split_inclusive('\n').skip_while(|line| line.starts_with('|')).collect::<String>();
    let mut rows: Vec<_> = ENTRIES.iter().map(row).collect();
    rows.sort_by_key(|row| row.to_lowercase());
    let expected = format!("{before}{HEADING}{}{after}", rows.concat());
    if env::var_os("UPDATE_MANUAL").is_some() {
        return fs::write(PAGE, expected).unwrap();
    }
    assert!(page == expected, "docs/readiness.md does not list the catalog; run this test with UPDATE_MANUAL=1");
}
