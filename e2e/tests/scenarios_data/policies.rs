//! Where the spec and what is stored disagree about deletion, the safer one wins.

use platform_e2e::*;

use crate::support::*;

/// A Platform for each case, whose one component `it` says `Delete`. They are all Ready.
fn disposable<'a, const N: usize>(s: &'a Scenario, cases: [(&str, &str); N]) -> [Platform<'a>; N] {
    let create =
        |(name, fields)| s.platform(name, &format!("components: [{{name: it, deletionPolicy: Delete, {fields}}}]"));
    let platforms = cases.map(create);
    platforms.iter().for_each(|p| drop(p.ready()));
    platforms
}

#[test]
fn retain_holds_in_the_edit_that_drops_the_object() {
    let s = Scenario::start();
    let items = format!("forEach: [a, b], {CLAIM}");
    let [off, item, none, db, said] = disposable(
        &s,
        [("off", CLAIM), ("item", &items), ("none", &items), ("db", "postgres: {storage: 1Gi}"), ("said", CLAIM)],
    );
    off.change("it: {deletionPolicy: Retain, when: 'false'}");
    item.change("it: {deletionPolicy: Retain, forEach: [b]}");
    // Taking `Delete` out is as good as `Retain`, which is the default.
    none.change("it: {deletionPolicy: null, forEach: []}");
    db.change("it: {deletionPolicy: Retain, when: 'false'}");
    said.change("it: {when: 'false'}");
    let all = [off, item, none, db, said];
    all.iter().for_each(|p| drop(p.ready()));

    let claims = ["item-it-a", "none-it-a", "none-it-b", "off-it"].map(|it| format!("PersistentVolumeClaim/{it}"));
    assert_eq!(retained(&s), [&["Cluster/db-it".to_owned()], &claims[..]].concat());
    assert_eq!(deleted(&s), ["PersistentVolumeClaim/said-it"]);

    // The objects now carry the policy themselves, so it outlasts the status.
    s.stop_controller();
    for p in &all[..4] {
        p.set("components: [{name: other, resource: {apiVersion: v1, kind: ConfigMap}}]");
        restore(&s, p);
    }
    s.start_controller();
    all.iter().for_each(|p| drop(p.ready()));
    assert_eq!(deleted(&s), ["PersistentVolumeClaim/said-it"]);
}

#[test]
fn retain_holds_in_a_spec_that_does_not_render() {
    let s = Scenario::start();
    let [typo, fails, mended] = disposable(&s, [("typo", CLAIM), ("fails", CLAIM), ("mended", CLAIM)]);
    typo.change("it: {deletionPolicy: Retain, dependsOn: [nothing]}");
    fails.change("it: {deletionPolicy: Retain, when: '1 / 0 == 1'}");
    mended.change(&format!("{{it: {{deletionPolicy: Retain}}, {TYPO}}}"));
    mended.stalled();
    mended.change("{it: null, typo: null, other: {resource: {apiVersion: v1, kind: ConfigMap}}}");
    mended.step("it.object", "Retained");
    for p in [typo, fails] {
        p.stalled();
        p.delete();
        p.gone();
    }
    assert_eq!(retained(&s), ["fails", "mended", "typo"].map(|it| format!("PersistentVolumeClaim/{it}-it")));
    assert!(deleted(&s).is_empty());
}

#[test]
fn retain_holds_when_the_controller_first_sees_it_on_a_deleted_platform() {
    let s = Scenario::start();
    let [off, typo] = disposable(&s, [("off", WIDGET), ("typo", WIDGET)]);
    s.stop_controller();
    off.change("it: {deletionPolicy: Retain, when: 'false'}");
    typo.change("it: {deletionPolicy: Retain, dependsOn: [nothing]}");
    for p in [&off, &typo] {
        p.set("deletionPolicy: Delete");
        p.delete();
    }
    s.start_controller();
    off.gone();
    typo.gone();
    assert_eq!(retained(&s), ["Widget/off-it", "Widget/typo-it"]);
}

#[test]
fn a_policy_that_a_parameter_sets_counts_even_if_the_parameters_are_invalid() {
    let product = Product::start("policy");
    product.publish(&format!(
        "version: 1.0.0
schema: {{type: object, properties: {{policy: {{type: string}}, size: {{type: integer}}}}}}
components: [{{name: it, deletionPolicy: '${{params.policy}}', {WIDGET}}}]"
    ));
    let p = product.customer("p", "policy: Delete");
    p.ready();
    p.set("parameters: {policy: Retain, size: large}");
    p.stalled();
    p.delete();
    p.gone();
    assert_eq!(retained(&product.s), ["Widget/p-it"]);
}

#[test]
fn the_edit_that_says_delete_and_recreate_asks_before_it_empties_a_claim() {
    let s = Scenario::start();
    let p = s.platform("p", &format!("components: [{{name: it, {CLAIM}}}]"));
    p.ready();
    let claim = s.get("PersistentVolumeClaim/p-it");
    p.change("it: {deletionPolicy: Delete, recreate: true, resource: {spec: {accessModes: [ReadWriteMany]}}}");
    assert_mentions(&because(&p, "DataReplaced"), &["PersistentVolumeClaim p-it", "deleted with its data"]);
    assert!(deleted(&s).is_empty());
    p.annotate("approve", &token(&p, "it.object"));
    p.ready();
    assert_ne!(s.get("PersistentVolumeClaim/p-it").uid(), claim.uid());
}

#[test]
fn a_namespace_stays_for_the_data_in_it() {
    let s = Scenario::start();
    create_deployer(&s);
    let inner = format!("{}-inner", s.namespace);
    let p = s.platform(
        "p",
        &format!(
            "serviceAccountName: deployer
components:
- {{name: space, objectName: {inner}, deletionPolicy: Delete, resource: {{apiVersion: v1, kind: Namespace}}}}
- name: it
  deletionPolicy: Retain
  resource: {{apiVersion: v1, kind: Secret, metadata: {{namespace: {inner}}}, stringData: {{key: value}}}}"
        ),
    );
    p.ready();
    p.change("space: null");
    p.step_says("space.object", "Retained", "for it.object");
    p.delete();
    p.gone();
    assert!(deleted(&s).is_empty());
    assert!(!s.get(&format!("Namespace/{inner}")).terminating());
}
