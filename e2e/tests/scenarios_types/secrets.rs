//! Formats, rotation, and texts with secret values in them.

use platform_e2e::process::Output;
use platform_e2e::*;

use crate::day_two::{lose, put_back};
use crate::support::*;

#[test]
fn each_format_is_what_its_readers_expect() {
    let s = Scenario::start();
    let keys = "{hex: {format: Hex, length: 7}, b64: {format: Base64, length: 32}, id: {format: UUID},
        rsa: {format: RSA}, ed: {format: Ed25519}, push: {format: VAPID}}";
    s.platform("p", &format!("components: [{{name: it, secret: {{keys: {keys}}}}}]")).ready();
    let value = |key: &str| s.secret("p-it", key);
    assert_eq!(["hex", "b64", "id", "push", "push.pub"].map(|key| value(key).len()), [7, 44, 36, 44, 88]);
    assert_eq!(value("id").split('-').map(str::len).collect::<Vec<_>>(), [8, 4, 4, 4, 12]);
    for (key, kind) in [("rsa", "2048 bit"), ("ed", "ED25519")] {
        let file = s.file("key.pem", &value(key));
        let openssl = |flag| Output::of(s.command("openssl").args(["pkey", "-in", &file, flag])).unwrap().ok();
        assert_mentions(&openssl("-text"), &[kind]);
        assert_eq!(openssl("-pubout").trim(), value(&format!("{key}.pub")).trim());
    }
}

#[test]
fn a_rotation_happens_once_and_reaches_dependents_in_order() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        "components:
         - {name: auth, secret: {keys: {password: {}, salt: {}}, templates: {users: 'default ${self.password}'}}}
         - {name: server, app: {image: cache, port: 80, files: {/etc/cache.conf: 'requirepass ${auth.password}'}}}
         - {name: client, app: {image: web, env: {URL: 'redis://:${auth.password}@${server.host}'}}}",
    );
    p.ready();
    let values = || ["password", "salt"].map(|key| s.secret("p-auth", key));
    let (first, mark) = (values(), s.quiet());
    let mut next = p.get();
    next["spec"]["components"][0]["secret"]["keys"]["password"]["rotate"] = "one".into();
    let plan = s.cli(&format!("plan -f {}", s.file("next.json", &next.to_string()))).stdout;
    assert_mentions(&plan, &["auth.secret", "password", "server.deployment", "client.deployment"]);

    s.hold("Pod/p-server*");
    p.change("auth: {secret: {keys: {password: {rotate: one}}}}");
    p.step("server.deployment", "Progressing");
    s.still();
    s.writes().since(mark).by_controller().of("Deployment/p-client").assert_none();
    let second = values();
    assert!(first[0] != second[0] && first[1] == second[1]);
    s.kill_controller();
    s.start_controller();
    s.release("Pod/p-server*");
    p.ready();
    s.writes().since(mark).assert_waited("Deployment/p-client", &["Deployment/p-server"]);
    assert_eq!(secret_file(&s, "Deployment/p-server", "/etc/cache.conf").0, format!("requirepass {}", second[0]));
    assert_eq!(s.secret("p-auth", "users"), format!("default {}", second[0]));

    // Going back to an earlier spec, as a rollback does, makes no third value.
    for id in ["null", "one"] {
        p.change(&format!("auth: {{secret: {{keys: {{password: {{rotate: {id}}}}}}}}}"));
        p.ready();
        assert_eq!(values(), second, "{id}");
    }
    p.change("auth: {secret: {rotate: all}}");
    p.ready();
    assert!(values().iter().all(|it| !second.contains(it)));
}

#[test]
fn a_value_is_escaped_for_where_it_lands_and_followed_when_it_changes() {
    const AWKWARD: &str = "a\"b\\c: #$(D) @/&<'";
    let s = Scenario::start();
    s.create_secret("theirs", &json!({"password": AWKWARD}).to_string());
    let p = s.platform(
        "p",
        r#"components:
         - {name: login, existing: {apiVersion: v1, kind: Secret, name: theirs}}
         - {name: made, secret: {templates: {url: 'amqp://app:${login.password}@mq/'}}}
         - name: web
           app:
             image: web
             files: {/a.json: '{"k": "${login.password}"}', /a.yaml: 'k: ${login.password}', /a.conf: 'k ${login.password}'}
         - name: raw
           resource:
             apiVersion: apps/v1
             kind: Deployment
             spec:
               selector: {matchLabels: {app: raw}}
               template:
                 metadata: {labels: {app: raw}}
                 spec: {containers: [{name: main, image: web, env: [{name: DSN, value: 'password=${login.password}'}]}]}"#,
    );
    let expect = |value: &str| {
        for file in ["/a.json", "/a.yaml"] {
            assert_eq!(yaml(&secret_file(&s, "Deployment/p-web", file).0)["k"], value, "{file}");
        }
        assert_eq!(s.env("Deployment/p-raw")["DSN"], format!("password={value}"));
    };
    p.ready();
    expect(AWKWARD);
    assert_eq!(s.secret("p-made", "url"), "amqp://app:a%22b%5Cc%3A%20%23%24%28D%29%20%40%2F%26%3C%27@mq/");
    assert_only_in_secrets(&s, "#$(D)");

    s.patch("Secret/theirs", "stringData: {password: \"one\\nadmin true\"}");
    p.step_says("web.files", "Failed", "a line break");
    assert_mentions(&s.cli("why p").stdout, &["a line break", "theirs"]);
    s.patch("Secret/theirs", "stringData: {password: second}");
    ["web", "raw"].iter().for_each(|it| drop(s.wait(&format!("Deployment/p-{it}"), &|it| it.generation() > 1)));
    p.ready();
    expect("second");
}

#[test]
fn a_job_keeps_its_run_and_a_changed_file_leaves_no_secret_behind() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        "components:
         - {name: auth, secret: {keys: {password: {}}}}
         - {name: seed, job: {image: seed, files: {/a.conf: 'one ${auth.password}'}}}
         - {name: web, app: {image: web, files: {/a.conf: 'one ${auth.password}'}}}",
    );
    p.ready();
    let (secrets, job) = (s.names("Secret").len(), s.get("Job/p-seed"));
    s.hold("Pod/p-web*");
    p.change("{web: {app: {files: {/a.conf: 'two ${auth.password}'}}}}");
    p.step("web.deployment", "Progressing");
    assert_eq!(s.names("Secret").len(), secrets + 1, "the old pods must keep their file");
    s.release("Pod/p-web*");
    p.change("auth: {secret: {rotate: one}}");
    p.ready();
    s.until("the old file to go", &|| s.names("Secret").len() == secrets);
    assert_eq!(s.get("Job/p-seed").uid(), job.uid());
    p.delete();
    p.gone();
    assert_eq!(s.names("Secret"), ["p-auth"]);
}

#[test]
fn a_rotation_waits_for_approval_and_is_not_repeated_after_a_restore() {
    let s = Scenario::start();
    let p = s.platform("p", "components: [{name: it, secret: {keys: {token: {}}, rotate: first}}]");
    p.ready();
    let first = s.secret("p-it", "token");
    p.change("it: {approval: Required, secret: {rotate: second}}");
    p.step("it.secret", "AwaitingApproval");
    assert_eq!(s.secret("p-it", "token"), first);
    s.cli("approve p it").ok();
    p.ready();
    let second = s.secret("p-it", "token");
    assert_ne!(first, second);

    p.change("it: {approval: null}");
    p.ready();
    s.stop_controller();
    let [platform, secret] = ["Platform/p", "Secret/p-it"].map(|it| lose(&s, it));
    [secret, platform].iter().for_each(|it| put_back(&s, it));
    s.start_controller();
    s.existing_platform("p").ready();
    assert_eq!(s.secret("p-it", "token"), second);
}
