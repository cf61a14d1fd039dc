//! The tool that deployed an adopted object must no longer delete it.

use platform_e2e::*;

use crate::support::*;

const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";

#[test]
fn argo_cd_and_flux_are_told_to_keep_it() {
    let s = Scenario::start();
    let mut cluster = object("postgresql.cnpg.io/v1", "Cluster", "pg", "{instances: 1, storage: {size: 1Gi}}");
    let tracking = "shop:postgresql.cnpg.io/Cluster:default/pg";
    cluster["metadata"]["annotations"] =
        json!({"argocd.argoproj.io/tracking-id": tracking, SYNC_OPTIONS: "Prune=confirm,Replace=true"});
    let metadata = "{name: login, labels: {kustomize.toolkit.fluxcd.io/name: apps}, annotations: {argocd.argoproj.io/tracking-id: x}}";
    let secret = yaml(&format!("{{apiVersion: v1, kind: Secret, metadata: {metadata}, stringData: {{key: theirs}}}}"));
    kubectl_apply(&s, &[cluster, secret]);

    let planned = plan(&s, "pg", "{name: it, objectName: pg, adopt: Required, postgres: {instances: 1}}");
    assert_mentions(&changed_fields(&planned).join(" "), &["tracking-id", "sync-options"]);
    let platforms = [adopt(&s, "pg", "postgres: {instances: 1}"), adopt(&s, "login", "secret: {keys: {key: {}}}")];
    platforms.iter().for_each(|p| drop(p.ready()));
    let expect_kept = || {
        let (cluster, secret) = (s.get("Cluster/pg"), s.get("Secret/login"));
        assert_eq!(cluster.annotation(SYNC_OPTIONS), "Replace=true,Prune=false,Delete=false");
        assert_eq!(secret.annotation(SYNC_OPTIONS), "Prune=false,Delete=false");
        assert_eq!(secret.annotation("kustomize.toolkit.fluxcd.io/prune"), "disabled");
        assert_eq!([&cluster, &secret].map(|it| it.annotation("argocd.argoproj.io/tracking-id")), ["", ""]);
    };
    expect_kept();
    assert_eq!(s.secret("login", "key"), "theirs");

    // Once the objects are ours, `adopt` is no longer needed, and dropping it must not bring our defaults back.
    let mark = s.quiet();
    platforms.iter().for_each(|p| p.change("it: {adopt: null}"));
    platforms.iter().for_each(|p| drop(p.ready()));
    s.writes().since(mark).to_children().assert_none();
    expect_kept();
}

#[test]
fn real_helm_no_longer_deletes_it() {
    let s = Scenario::start();
    let map =
        |name: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"a": "b"}});
    helm_install(&s, "old", &[map("dropped"), map("kept"), map("theirs")]);
    let adopts = "{name: it, objectName: dropped, adopt: Required, resource: {apiVersion: v1, kind: ConfigMap}}";
    let planned = plan(&s, "dropped", adopts);
    let (warning, forget) = planned.text("/warnings/0").split_once(": kubectl ").unwrap();
    assert_mentions(warning, &["helm uninstall old would still delete ConfigMap dropped"]);
    for name in ["dropped", "kept"] {
        let p = adopt(&s, name, "resource: {apiVersion: v1, kind: ConfigMap}");
        p.ready();
        p.event(&["Warning", "helm uninstall old"]);
    }
    let uids = || ["ConfigMap/dropped", "ConfigMap/kept"].map(|it| s.get(it).uid().to_owned());
    let before = uids();

    helm_install(&s, "old", &[map("other")]);
    s.gone("ConfigMap/theirs");
    s.kubectl(forget).ok();
    assert_ne!(process::Output::of(s.command("helm").args(["uninstall", "old"])).unwrap().code, 0);
    assert_eq!(uids(), before);
}
