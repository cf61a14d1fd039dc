//! Logs say which Platform and step they are about, and nothing that the controller puts out holds a secret.

use base64::prelude::{BASE64_STANDARD, Engine};
use platform_e2e::*;

use crate::replica::Replica;

const CONFIG: &str = "components: [{name: config, resource: {apiVersion: v1, kind: ConfigMap}}]";

#[test]
fn a_line_about_a_step_names_its_platform_and_the_step() {
    let s = Scenario::with().stopped().start();
    let platform = format!("{}/acme", s.namespace);
    let text = Replica::spawn(&s, "text", "--log-format=text");
    let p = s.platform("acme", CONFIG);
    p.ready();
    text.signal("TERM");
    text.ended();
    let log = text.log();
    assert!(log.lines().any(|line| line.contains(&platform) && line.contains("config.object")), "{log}");
    assert!(!log.contains('\x1b'), "a file gets no colours: {log}");

    let json = Replica::spawn(&s, "json", "--log-format=json");
    p.change(r#"bad: {resource: {apiVersion: v1, kind: ConfigMap, data: {"two\nlines": x}}}"#);
    p.stalled();
    p.delete();
    p.gone();
    let log = json.log();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    for line in &lines {
        assert!(["/timestamp", "/level", "/message"].iter().all(|field| !line.text(field).is_empty()), "{line}");
        assert!(line["step"].is_null() || line["platform"] == platform, "{line}");
    }
    for step in ["config.object", "bad.object"] {
        assert!(lines.iter().any(|line| line["step"] == step), "nothing about {step} in:\n{log}");
    }
}

/// Installs an admission policy that refuses a Secret with the key `quoted`, and repeats its value.
fn refuse_by_quoting(s: &Scenario) {
    s.admit_only(
        "{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [secrets]}",
        r#"{expression: '!has(object.data) || !has(object.data.quoted)',
            messageExpression: "'too weak: ' + string(object.data.quoted)"}"#,
    );
}

#[test]
fn a_secret_value_is_in_no_log_event_status_or_metric() {
    const CANARY: &str = "canary-4f9c2e7b1d";
    let s = Scenario::with().stopped().start();
    let replica = Replica::prepare(&s, "only", "", "trace", &|_| ());
    // `kubectl apply` keeps a copy of the values in an annotation.
    let theirs =
        format!("{{apiVersion: v1, kind: Secret, metadata: {{name: theirs}}, stringData: {{key: {CANARY}-1}}}}");
    s.kubectl(&format!("apply -f {}", s.file("secret.yaml", &format!("---\n{theirs}")))).ok();
    let p = s.platform(
        "p",
        "
        components:
        - {name: theirs, existing: {apiVersion: v1, kind: Secret, name: theirs}}
        - {name: keys, secret: {keys: {token: {length: 32}}}}
        - {name: db, postgres: {}}
        - name: web
          app:
            image: web
            env: {A: '${theirs.key}', B: 'Bearer ${keys.token}', C: '${db.uri}'}
            files: {/etc/key: '${theirs.key}'}",
    );
    p.ready();
    assert_eq!(s.env("Deployment/p-web")["A"], format!("{CANARY}-1"));
    s.patch("Secret/theirs", &format!("stringData: {{key: {CANARY}-2}}"));
    s.wait("Deployment/p-web", &|web| web.generation() > 1);
    p.ready();

    // Each of these mistakes would put the value into a status, an error or another object.
    let existing = yaml("{name: it, existing: {apiVersion: v1, kind: Secret, name: theirs}}");
    let annotation = "it.metadata.annotations['kubectl.kubernetes.io/last-applied-configuration']";
    for (index, read) in ["it.key", "it.data.key", "it", "int(it.key)", annotation].iter().enumerate() {
        let read = format!("${{{read}}}");
        let output = json!({"components": [existing], "outputs": {"value": read}});
        s.platform(&format!("output{index}"), &output.to_string()).stalled();
        let config =
            json!({"name": "copy", "resource": {"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": read}}});
        s.platform(&format!("copy{index}"), &json!({"components": [existing, config]}).to_string()).stalled();
    }
    for (index, rule) in ["int(self.data.key) > 0", "self[self.data.key]", "int(string(self.metadata.annotations)) > 0"]
        .iter()
        .enumerate()
    {
        let mut judged = existing.clone();
        judged["readyWhen"] = (*rule).into();
        let p = s.platform(&format!("rule{index}"), &json!({"components": [judged]}).to_string());
        p.wait("its rule to be tried", &|platform| platform.message().contains("readyWhen"));
    }

    // The API server quotes what it refuses.
    let literal = json!({"apiVersion": "v1", "kind": "Secret", "stringData": {"key": [format!("{CANARY}-3")]}});
    let refused = s.platform("refused", &json!({"components": [{"name": "it", "resource": literal}]}).to_string());
    refused.stalled();
    refuse_by_quoting(&s);
    let literal = json!({"apiVersion": "v1", "kind": "Secret", "stringData": {"quoted": format!("{CANARY}-4")}});
    let quoted = s.platform("quoted", &json!({"components": [{"name": "it", "resource": literal}]}).to_string());
    assert_mentions(&quoted.stalled(), &["too weak: (redacted)"]);
    s.quiet();

    let statuses = s.names("Platform").into_iter().flat_map(|name| s.existing_platform(&name).history());
    let statuses: String = statuses.map(|version| version["status"].to_string()).collect();
    // The audit log has no bodies of Secrets, so this is every other object that was written, Events included.
    let written: String = s.writes().by_controller().iter().map(|write| write.body.to_string()).collect();
    let metadata: String =
        s.list("Secret").iter().filter(|it| it.name() != "theirs").map(|it| it["metadata"].to_string()).collect();
    let log = replica.log();
    assert_mentions(&log, &["TRACE"]);
    let values = [1, 2, 3, 4].map(|n| format!("{CANARY}-{n}")).into_iter();
    for value in values.chain([s.secret("p-keys", "token"), s.secret("p-db-app", "password")]) {
        for form in [BASE64_STANDARD.encode(&value), value] {
            for (place, text) in [
                ("the log", &log),
                ("a status", &statuses),
                ("a written object", &written),
                ("a Secret's metadata", &metadata),
                ("the metrics", &replica.get("/metrics").1),
            ] {
                let found = text.find(&form).map(|at| &text[text.floor_char_boundary(at.saturating_sub(300))..at]);
                assert_eq!(found, None, "{form} is in {place}");
            }
        }
    }
}
