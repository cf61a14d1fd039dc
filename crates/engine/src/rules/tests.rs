use std::sync::Arc;

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::*;
use crate::BUILT_IN;
use crate::expr::{Budget, operands};
use crate::kube::{FixedView, Kind, Object, edit, kinds};
use crate::model::{Objection, Reason, State};
use crate::operators::testing::{after, named, object, postgres, world};

const RUNNING: &str = "readyWhen: \"self.status.phase == 'Running' && self.status.version == self.spec.version\"";

fn yaml(fields: &str) -> Value {
    serde_saphyr::from_str(&format!("{{{fields}}}")).unwrap()
}

/// A rule for Widgets, unless its fields name other kinds.
fn rule(name: &str, fields: &str) -> Rule {
    let mut spec = json!({"kinds": ["Widget.example.com"]});
    edit::merge(&mut spec, &yaml(fields));
    Rule::new(&json!({"metadata": {"name": name}, "spec": spec}))
}

fn only(fields: &str) -> RuleSet {
    RuleSet::default().with([rule("r", fields)])
}

/// At generation 2.
fn widget(fields: &str) -> Arc<Object> {
    Arc::new(object(Kind::new("example.com/v1", "Widget"), "w", yaml(fields)).into())
}

fn said(rules: &RuleSet, object: &Arc<Object>, view: &FixedView) -> String {
    let Judgement { verdict, clause, .. } = BUILT_IN.judge(rules).judge(object, view, &mut Budget::default());
    format!("{:?} {} | {} | {clause}", verdict.state, verdict.reason, verdict.message)
}

#[test]
fn a_rule_names_the_clause_that_decides() {
    let rules =
        only(&format!("{RUNNING}, failedWhen: \"self.status.phase == 'Error'\", message: '${{self.status.detail}}'"));
    for (status, start, end) in [
        ("null", "Progressing NoStatus", "`self.status` is not set"),
        ("{url: x}", "Progressing ReadyWhen", "`self.status.phase` is not set"),
        ("{phase: Running}", "Progressing ReadyWhen", "`self.status.version` is not set"),
        ("{phase: New}", "Progressing ReadyWhen", "is false: self.status.phase == 'Running'"),
        ("{phase: Running, version: a}", "Progressing ReadyWhen", "is false: self.status.version == self.spec.version"),
        ("{phase: Running, version: b, detail: serving}", "Ready Ready | serving; no observedGeneration", "is true"),
        ("{phase: Running, version: b, observedGeneration: 2}", "Ready Ready | phase is Running |", "is true"),
        ("{phase: Running, version: b, observedGeneration: 1}", "Progressing SpecNotObserved", "metadata.generation"),
        ("{phase: Error, detail: no disk}", "Failed FailedWhen | no disk; failedWhen", "self.status.phase == 'Error'"),
        ("{phase: Error, observedGeneration: 1}", "Progressing SpecNotObserved", "metadata.generation"),
        ("{phase: New, detail: [a]}", "Progressing ReadyWhen | readyWhen is false", "'Running'"),
        ("running", "Progressing KindRuleInvalid | KindRule r is broken: spec.failedWhen", "has no fields or items"),
    ] {
        let said = said(&rules, &widget(&format!("spec: {{version: b}}, status: {status}")), &FixedView::default());
        assert!(said.starts_with(start) && said.ends_with(end), "{status}: {said}");
    }
}

#[test]
fn a_rule_sees_no_condition_of_an_earlier_spec() {
    let rules = only("readyWhen: \"self.status.conditions.exists(c, c.type == 'Up')\"");
    for (up, expected) in [(2, "Ready"), (1, "Progressing")] {
        let conditions = format!("[{{type: Up, observedGeneration: {up}}}, {{type: Seen, observedGeneration: 2}}]");
        let said = said(&rules, &widget(&format!("status: {{conditions: {conditions}}}")), &FixedView::default());
        assert!(said.starts_with(expected), "{said}");
    }
}

#[test]
fn only_the_outermost_operator_is_split_at() {
    for (source, operator, expected) in [
        ("a && (b && c) && d['&&']", "&&", &["a ", " (b && c) ", " d['&&']"][..]),
        ("a.?b && c.all(x, x || y)", "&&", &["a.?b ", " c.all(x, x || y)"]),
        ("a && b || c", "&&", &["a && b || c"]),
        ("a && b || c", "||", &["a && b ", " c"]),
        ("a && b ? c : d", "&&", &["a && b ? c : d"]),
        ("a // b && c\n", "&&", &["a // b && c\n"]),
    ] {
        assert_eq!(operands(source, operator), expected);
    }
}

#[test]
fn a_broken_rule_names_its_field_and_turns_nothing_ready() {
    let ready = widget("status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}");
    for (fields, expected) in [
        ("", "spec: this rule says nothing"),
        ("readyWhen: ''", "spec.readyWhen: "),
        ("readyWhen: 'self.status.phase = 1'", "spec.readyWhen: in `self.status.phase = 1`"),
        ("readyWhen: status.ready", "there is no variable `status`"),
        ("readyWhen: size(self.status)", "must be of type bool"),
        ("failedWhen: params.x", "spec.failedWhen: there is no variable `params`"),
        ("readyWhen: 'true', statusless: true", "spec.statusless: this contradicts"),
        ("message: '${self'", "spec.message: "),
        ("settle: '5'", "spec.settle: `5` is not a length of time"),
        ("settle: 2h", "of up to 1h"),
        ("settle: 5", "spec: this cannot be read"),
        ("pods: {'a b': c}", "a key is up to"),
        ("pods: {app: 'a,b=c'}", "a label's value"),
        ("pods: {app: self.metadata.name}", "write `${self.metadata.name}`"),
        ("growOnly: [spec..size]", "spec.growOnly[0]: `spec..size` is not a field's path"),
        ("immutable: [self.spec.class]", "spec.immutable[0]: a manifest has no field `self`"),
        ("kinds: [Widget.example.com, Gadget], statusless: true", "spec.kinds[1]: add the kind's API group"),
        ("kinds: [Widget.example.com, gadgets.example.com], statusless: true", "looks like a resource's name"),
        ("kinds: [Widget.example.com, Gadget.v1.example.com], statusless: true", "leave out `v1`"),
        ("kinds: [Widget.example.com, example.com/v1], statusless: true", "write a kind as Kind.group"),
    ] {
        let said = said(&only(fields), &ready, &FixedView::default());
        assert!(said.starts_with("Progressing KindRuleInvalid") && said.contains(expected), "{fields}: {said}");
    }
}

#[test]
fn the_most_specific_rule_decides_and_others_only_add() {
    let deciding = |name: &str, kind: &str| rule(name, &format!("kinds: ['{kind}'], statusless: true"));
    let rules = RuleSet::default().with([
        deciding("a-domain", "*.*.com"),
        deciding("b-kind-in-domain", "Gadget.*.com"),
        deciding("c-group", "*.example.com"),
        deciding("d-kind", "Widget.example.com"),
        deciding("e-younger", "Widget.example.com"),
        rule("f-guard", "kinds: [Widget.example.com, Certificate.cert-manager.io], immutable: [spec.a]"),
        deciding("g-issuers", "Issuer.cert-manager.io"),
    ]);
    for (kind, expected) in [
        ("Widget.example.com", "KindRule f-guard, KindRule d-kind"),
        ("Gadget.example.com", "KindRule c-group"),
        ("Gadget.other.com", "KindRule b-kind-in-domain"),
        ("Widget.sub.example.com", "KindRule a-domain"),
        ("Widget.example.org", ""),
        ("Certificate.cert-manager.io", "KindRule f-guard, catalog rule cert-manager"),
        ("Issuer.cert-manager.io", "KindRule g-issuers"),
    ] {
        let found = BUILT_IN.judge(&rules).rules_for(&Kind::parse(kind).unwrap());
        assert_eq!(Vec::from_iter(found.iter().map(Source::to_string)).join(", "), expected, "{kind}");
    }
    let conflicts = rules.rules().iter().filter_map(|rule| Some((&*rule.name, &*rules.conflict(rule)?.1.name)));
    assert_eq!(Vec::from_iter(conflicts), [("e-younger", "d-kind")]);
}

#[test]
fn a_rule_adds_to_a_strict_proof_and_cannot_replace_it() {
    let (healthy, podless) = (world(postgres(), &json!({})), world(postgres(), &json!({"db-1": null})));
    for (fields, view, expected) in [
        ("statusless: true", &healthy, State::Ready),
        ("statusless: true", &podless, State::Progressing),
        ("readyWhen: 'true', settle: 0s", &healthy, State::Ready),
        ("readyWhen: 'true'", &podless, State::Progressing),
        ("readyWhen: has(self.status.extra)", &healthy, State::Progressing),
        ("failedWhen: 'true'", &healthy, State::Failed),
        ("settle: 0s", &healthy, State::Ready),
    ] {
        let rules = only(&format!("kinds: ['*.postgresql.cnpg.io'], {fields}"));
        let verdict = BUILT_IN.judge(&rules).judge(&named(view, "db"), view, &mut Budget::default()).verdict;
        assert_eq!(verdict.state, expected, "{fields}: {verdict:?}");
        assert!(expected != State::Ready || verdict.settle >= Some(SignedDuration::from_secs(2)), "{fields}");
    }
}

#[test]
fn a_rule_refuses_the_edits_that_it_names() {
    let rules = only("growOnly: [spec.size, 'spec.pools[*].size'], immutable: [spec.class]");
    for (live, applied, desired, expected) in [
        ("size: 5Gi", "size: 5Gi", "size: 6Gi", ""),
        ("size: 5Gi", "size: 5Gi", "size: 5120Mi", ""),
        ("size: 5Gi", "", "", ""),
        ("", "", "size: 1Gi", ""),
        ("size: 9Gi", "size: 5Gi", "size: 5Gi", "StorageShrink: spec.size cannot shrink from 9Gi to 5Gi"),
        ("class: A", "class: a", "class: a, other: 1", ""),
        ("size: 5Gi", "size: 5Gi", "size: 5G", "StorageShrink: spec.size cannot shrink from 5Gi to 5G. Keep 5Gi"),
        ("size: 3", "", "size: 2", "StorageShrink: spec.size cannot shrink from 3 to 2"),
        ("size: 5Gi", "size: 5Gi", "", "StorageShrink: spec.size cannot be left out"),
        ("pools: [{name: a, size: 2}, {name: b, size: 5}]", "", "pools: [{name: c, size: 1}, {name: a, size: 2}]", ""),
        (
            "pools: [{name: a, size: 2}, {name: b, size: 5}]",
            "",
            "pools: [{name: b, size: 2}]",
            "StorageShrink: spec.pools[b].size",
        ),
        ("pools: [{size: 2}]", "", "pools: [{size: 1}]", "StorageShrink: spec.pools[0].size"),
        ("class: a", "", "class: a", ""),
        ("class: {name: a, tier: default}", "", "class: {name: a}", ""),
        ("class: a", "class: a", "class: b", "ImmutableField: spec.class cannot change from a to b"),
        ("class: '1.10'", "class: '1.10'", "class: '1.1'", "ImmutableField"),
        ("class: {name: a, tier: x}", "class: {name: a, tier: x}", "class: {name: a}", "ImmutableField"),
        ("", "", "class: b", "ImmutableField: spec.class cannot be set to b"),
    ] {
        let mut object = Object::clone(&widget(&format!("spec: {{{live}}}")));
        let last = widget(&format!("spec: {{{applied}}}")).json.to_string();
        edit::set(&mut object.json, &["metadata", "annotations", platform_api::names::LAST_APPLIED], last);
        let said = match BUILT_IN.judge(&rules).check_update(&json!({"spec": yaml(desired)}), &object) {
            Err(Objection::Refused { reason, message }) => format!("{}: {message}", reason.as_str()),
            _ => String::new(),
        };
        assert!(said.starts_with(expected) && said.is_empty() == expected.is_empty(), "{live} to {desired}: {said}");
    }
}

#[test]
fn a_root_cause_is_found_in_the_pods_that_a_rule_names() {
    let status = json!({"phase": "Pending", "containerStatuses": [{"name": "c", "state": {"waiting": {"reason": "ErrImagePull"}}}]});
    let pod = |labels| object(kinds::POD, "p", json!({"metadata": {"labels": yaml(labels)}, "status": status}));
    let rules = only("pods: {tier: db, app: '${self.spec.id}'}");
    for (id, labels, seconds, expected) in [
        ("w", "app: w, tier: db", 10, Some(Reason::ImagePullFailed)),
        ("w", "app: w, tier: db", 60, Some(Reason::ImagePullFailed)),
        ("w", "app: w, tier: db", 1, None),
        ("w", "app: w, tier: web", 10, None),
        ("'w,x'", "app: 'w,x', tier: db", 10, None),
        ("null", "app: w, tier: db", 10, None),
    ] {
        let (view, object) = (FixedView::from_iter([pod(labels)]), widget(&format!("spec: {{id: {id}}}")));
        let cause = BUILT_IN.judge(&rules).root_cause(&object, &view, after(seconds), &mut Budget::default());
        assert_eq!(cause.map(|it| it.reason), expected, "{id} {labels} {seconds}");
    }
}

#[test]
fn a_field_that_the_crd_lacks_is_named() {
    let spec =
        "{properties: {pools: {type: array, items: {properties: {size: {}}}}, free: {additionalProperties: {}}}}";
    let schema = yaml(&format!("properties: {{spec: {spec}, status: {{properties: {{phase: {{}}}}}}}}"));
    let mut view = FixedView::default();
    view.set_schema(Kind::new("example.com/v1", "Widget"), "v1", schema);
    for (fields, expected) in [
        ("readyWhen: \"self.status.phase == self.metadata.name && self.spec.pools[0].size > self.spec.free.a\"", ""),
        ("growOnly: ['spec.pools[*].size', 'spec.pools[name=a].size']", ""),
        ("kinds: [Gadget.example.com], growOnly: [spec.any]", ""),
        (
            "failedWhen: self.status.phse == 1",
            "spec.failedWhen: the kind's CRD has no field `status.phse`; did you mean",
        ),
        (
            "immutable: [spec.free, 'spec.pools[*].sise']",
            "spec.immutable[1]: the kind's CRD has no field `spec.pools.sise`",
        ),
    ] {
        let said = String::from_iter(rule("r", fields).unknown_fields(&view).iter().map(ToString::to_string));
        assert!(said.starts_with(expected) && said.is_empty() == expected.is_empty(), "{fields}: {said}");
    }
}

#[test]
fn a_draft_passes_the_sample_that_seems_to_work() {
    for status in ["{phase: Blue}", "{conditions: [{type: Launched, status: 'True'}]}", "null"] {
        let sample = widget(&format!("status: {status}"));
        let (none, samples) = (RuleSet::default(), [widget("status: {phase: Failed}"), sample.clone()]);
        let draft = BUILT_IN.judge(&none).draft(&sample.kind(), &samples, &FixedView::default());
        let rules = none.with([Rule::new(&json!(draft))]);
        let said = said(&rules, &sample, &FixedView::default());
        assert!(said.starts_with("Ready Ready"), "{status}: {said}");
    }
}
