//! With `serviceAccountName`, that account's rights decide.

use platform_e2e::*;

use crate::rights::{Account, MANAGE, neighbour};

const CONFIG: &str = "components: [{name: config, resource: {apiVersion: v1, kind: ConfigMap}}]";

#[test]
fn an_account_opens_other_namespaces_cluster_scoped_kinds_and_rbac() {
    let s = Scenario::start();
    let next = neighbour(&s);
    let account = Account::new(&s, "deployer");
    account.may(MANAGE, "roles.rbac.authorization.k8s.io");
    account.may_in(&next, MANAGE, "configmaps").may_in("", MANAGE, "priorityclasses.scheduling.k8s.io");
    let spec = "
        serviceAccountName: deployer
        components:
        - {name: role, resource: {apiVersion: rbac.authorization.k8s.io/v1, kind: Role}}
        - {name: config, resource: {apiVersion: v1, kind: ConfigMap, metadata: {namespace: NEXT}}}
        - name: class
          objectName: NEXT
          deletionPolicy: Delete
          resource: {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, value: 1}";
    let p = s.platform("p", &spec.replace("NEXT", &next));
    p.ready();

    // Each comes back, so each is watched, though the controller's own role covers none of them.
    let objects = [
        (&s.namespace, "Role/p-role".into()),
        (&next, "ConfigMap/p-config".into()),
        (&next, format!("PriorityClass/{next}")),
    ];
    let find = |namespace, object| s.plane.api.get(namespace, object).expect("cannot read");
    s.quiet();
    for (namespace, object) in &objects {
        let path = s.plane.api.path(namespace, object).expect("the kind is served");
        s.plane.api.send(Verb::Delete, &path, &json!({})).expect(object);
        s.until(&format!("{object} to come back"), &|| find(namespace, object).is_some());
    }
    p.ready();
    p.delete();
    p.gone();
    assert!(objects.iter().all(|(namespace, object)| find(namespace, object).is_none()));
    s.writes().to_children().filter(&|write| write.impersonated != account.user()).assert_none();
}

#[test]
fn a_forbidden_write_names_the_verb_and_the_resource() {
    let s = Scenario::start();
    let account = Account::new(&s, "deployer");
    account.may("get list watch", "configmaps");
    let p = s.platform("p", &format!("serviceAccountName: deployer\n{CONFIG}"));
    assert_mentions(&p.stalled(), &["config.object", "deployer", "patch", "configmaps"]);
    assert_eq!(p.get().condition("Stalled")["reason"], "Forbidden");

    account.may("get list watch create patch", "configmaps");
    p.ready();
    p.delete();
    let step = p.step_says("config.object", "*", "delete");
    assert_mentions(step.message(), &["deployer", "configmaps"]);
    account.may(MANAGE, "configmaps");
    p.gone();
}

#[test]
fn a_write_that_the_controllers_role_lacks_names_the_verb_and_the_resource() {
    let s = Scenario::with().flags("--allow-kinds=LimitRange").start();
    let p = s.platform("p", "components: [{name: limits, resource: {apiVersion: v1, kind: LimitRange}}]");
    assert_mentions(&p.stalled(), &["limits.object", "cannot", "limitranges"]);
}

#[test]
fn the_cache_shows_an_account_only_what_it_may_read() {
    let s = Scenario::start();
    s.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: salaries}, data: {top: confidential}}");
    let spec = "
        components: [{name: it, existing: {apiVersion: v1, kind: ConfigMap, name: salaries}}]
        outputs: {top: '${it.data.top}'}";
    assert_eq!(s.platform("trusted", spec).ready()["status"]["outputs"]["top"], "confidential");

    let account = Account::new(&s, "intern");
    let p = s.platform("p", &format!("\n        serviceAccountName: intern{spec}"));
    assert_mentions(&p.stalled(), &["it.object", "intern", "configmaps"]);
    assert!(p.history().iter().all(|version| !version.to_string().contains("confidential")));

    account.may("get list watch", "configmaps");
    assert_eq!(p.ready()["status"]["outputs"]["top"], "confidential");

    // A grant is remembered for a while, and asked about again only when there is something new to read.
    account.may("list watch", "configmaps");
    s.until("the revocation to show", &|| {
        s.patch("ConfigMap/salaries", &format!("data: {{second: '{}'}}", s.mark().as_second()));
        p.get().message().starts_with("it.object: User")
    });
    s.patch("ConfigMap/salaries", "data: {top: raised}");
    s.existing_platform("trusted").wait("the new value", &|it| it["status"]["outputs"]["top"] == "raised");
    p.set("commonLabels: {look: again}");
    p.stalled();
    assert!(p.history().iter().all(|version| !version.to_string().contains("raised")));
}

#[test]
fn one_accounts_watch_is_not_lent_to_another() {
    let s = Scenario::start();
    s.apply("{apiVersion: v1, kind: LimitRange, metadata: {name: limits, labels: {note: confidential}}}");
    Account::new(&s, "reader").may("get list watch", "limitranges");
    Account::new(&s, "intern");
    let platform = |account: &str| {
        let spec = "
            serviceAccountName: ACCOUNT
            components: [{name: it, existing: {apiVersion: v1, kind: LimitRange, name: limits}}]
            outputs: {note: '${it.metadata.labels.note}'}";
        s.platform(account, &spec.replace("ACCOUNT", account))
    };
    assert_eq!(platform("reader").ready()["status"]["outputs"]["note"], "confidential");
    let p = platform("intern");
    assert_mentions(&p.stalled(), &["intern", "limitranges"]);
    assert!(p.history().iter().all(|version| !version.to_string().contains("confidential")));
}

#[test]
fn the_usual_components_work_under_the_documented_role() {
    let s = Scenario::start();
    let page = std::fs::read_to_string(process::repository().join("docs/security.md")).expect("docs/security.md");
    let example =
        page.split("```").find_map(|block| block.strip_prefix("yaml").filter(|it| it.contains("kind: Role\n")));
    s.apply(example.expect("the page shows a Role"));
    let p = s.platform(
        "p",
        "
        serviceAccountName: deployer
        deletionPolicy: Delete
        components:
        - {name: db, postgres: {pooler: {}}}
        - {name: events, kafka: {topics: [{name: orders}], users: [{name: api, produce: [orders]}]}}
        - {name: keys, secret: {keys: {token: {length: 16}}}}
        - {name: migrate, job: {image: shop, env: {DSN: '${db.uri}'}}}
        - name: api
          dependsOn: [migrate]
          app: {image: shop, port: 80, env: {TOKEN: '${keys.token}', KAFKA: '${events.users.api.password}'}}",
    );
    p.ready();
    p.delete();
    p.gone();
    s.writes().to_children().filter(&|write| !write.impersonated.ends_with(":deployer")).assert_none();
}

#[test]
fn a_flag_makes_the_account_mandatory() {
    let s = Scenario::with().values("requireServiceAccount: true").start();
    let p = s.platform("p", CONFIG);
    assert_mentions(&p.stalled(), &["spec.serviceAccountName"]);
    s.writes().to_children().assert_none();

    Account::new(&s, "deployer").may(MANAGE, "configmaps");
    p.set("serviceAccountName: deployer");
    p.ready();

    // Dropping the account must not get the deletion done with the controller's rights.
    p.set("serviceAccountName: null");
    p.stalled();
    p.delete();
    p.step_says("config.object", "Deleting", "spec.serviceAccountName");
    p.set("serviceAccountName: deployer");
    p.gone();
    s.writes().to_children().filter(&|write| write.impersonated.is_empty()).assert_none();
}

#[test]
fn the_chart_can_limit_which_accounts_are_used() {
    let s = Scenario::with().values("impersonation: {serviceAccounts: [deployer]}").start();
    for name in ["deployer", "admin"] {
        Account::new(&s, name).may(MANAGE, "configmaps");
    }
    s.platform("allowed", &format!("serviceAccountName: deployer\n{CONFIG}")).ready();
    let p = s.platform("other", &format!("serviceAccountName: admin\n{CONFIG}"));
    assert_mentions(&p.stalled(), &["impersonate", "admin"]);
    assert_eq!(s.find("ConfigMap/other-config"), None);
}

#[test]
fn a_storage_class_serves_as_evidence_without_a_right_and_as_a_value_only_with_one() {
    let s = Scenario::start();
    let (account, class) = (Account::new(&s, "deployer"), &s.namespace);
    account.may(MANAGE, "persistentvolumeclaims");
    s.apply(&format!(
        "{{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {{name: {class}}}, provisioner: example.com/none,
          volumeBindingMode: WaitForFirstConsumer, parameters: {{key: hidden}}}}"
    ));
    let claim = format!(
        "{{storageClassName: {class}, accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Gi}}}}}}"
    );
    s.hold("PersistentVolumeClaim/p-claim");
    let p = s.platform(
        "p",
        &format!(
            "serviceAccountName: deployer
outputs: {{all: '${{class.parameters}}'}}
components:
- {{name: claim, resource: {{apiVersion: v1, kind: PersistentVolumeClaim, spec: {claim}}}}}
- {{name: class, existing: {{apiVersion: storage.k8s.io/v1, kind: StorageClass, name: {class}}}}}"
        ),
    );
    p.wait("the claim to be judged", &|it| {
        it.named("/status/steps", "claim.object").condition("Ready")["reason"] == "WaitForFirstConsumer"
    });
    assert_mentions(&p.stalled(), &["class.object", "deployer", "storageclasses"]);
    assert!(p.history().iter().all(|it| !it["status"].to_string().contains("hidden")));

    account.may_in("", "get", "storageclasses.storage.k8s.io");
    p.wait("the output", &|it| it["status"]["outputs"]["all"]["key"] == "hidden");
}
