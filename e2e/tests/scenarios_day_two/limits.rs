//! Values at the edge of what JSON and a status can hold.

use platform_e2e::*;

use crate::support::*;

#[test]
fn whole_numbers_stay_exact() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        "components:
         - {name: source, resource: {apiVersion: example.com/v1, kind: Widget, spec: {report: {big: 9007199254740993, count: 2.0}}}}
         - {name: copy, resource: {apiVersion: example.com/v1, kind: Widget, spec: {big: '${source.status.report.big + 2}'}}}
         - {name: web, app: {image: web, env: {BIG: 'id-${source.status.report.big}', COUNT: '${source.status.report.count}', HALF: '${6.0 / 2.0}'}}}",
    );
    p.ready();
    assert_eq!(s.get("Widget/p-copy")["spec"]["big"], 9_007_199_254_740_995_i64);
    assert_eq!(json!(s.env("Deployment/p-web")), json!({"BIG": "id-9007199254740993", "COUNT": "2", "HALF": "3"}));
}

#[test]
fn another_operators_words_cannot_break_the_status() {
    let s = Scenario::start();
    s.hold("Widget/p-it");
    let p = s.platform("p", &format!("components: [{{name: it, {WIDGET}}}]"));
    s.exists("Widget/p-it");
    let stalled =
        json!({"type": "Stalled", "status": "True", "reason": "404: not a reason!", "message": "é\n".repeat(5000)});
    s.set_status("Widget/p-it", &json!({"observedGeneration": 1, "conditions": [stalled]}).to_string());
    let message = because(&p, "notareason");
    assert!(message.len() <= 1024 && message.ends_with("...") && !message.contains('\n'), "{message}");
}

#[test]
fn a_platform_may_have_500_steps_and_no_more() {
    let s = Scenario::start();
    let spec = |count: u32| {
        let items: Vec<_> = (0..count).collect();
        let item = json!({"name": "item", "forEach": items, "resource": {"apiVersion": "v1", "kind": "ConfigMap"}});
        json!({"suspend": true, "components": [item, {"name": "last", "dependsOn": ["item"], "app": {"image": "web"}}]})
            .to_string()
    };
    let p = s.platform("p", &spec(500));
    assert_mentions(&because(&p, "TooManySteps"), &["500 steps"]);
    p.replace(&spec(499));
    because(&p, "Suspended");
    assert_eq!(p.get()["status"]["progress"], "0/500");
}
