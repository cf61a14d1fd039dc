//! Each recipe of docs/cookbook.md comes up as it is written, and does what it says.

use std::fs;

use platform_e2e::process::repository;
use platform_e2e::*;

use crate::support::*;

#[test]
fn the_recipes_work_together() {
    let page = fs::read_to_string(repository().join("docs/cookbook.md")).unwrap();
    let blocks = page.split("```").filter_map(|it| it.strip_prefix("yaml\n")).map(yaml);
    let (lists, manifests): (Vec<_>, Vec<_>) = blocks.partition(Value::is_array);
    let mut components = Vec::from_iter(lists.iter().flat_map(|it| it.items("")));
    // scenarios_operation plays Flux for this recipe.
    components.retain(|it| it["helm"].is_null());
    let s = start();
    manifests.iter().for_each(|it| drop(s.try_apply(it).unwrap()));
    let p = s.platform("acme", &json!({"components": components}).to_string());
    p.ready();
    assert_eq!(s.cli(&format!("validate --strict --cluster -f {}", s.file("p.json", &p.get().to_string()))).code, 0);

    assert_includes(&s.get("CronJob/acme-report")["spec"], "{schedule: 0 6 * * 1, timeZone: Europe/Berlin}");
    let config = yaml(&secret_file(&s, "Deployment/acme-web", "/etc/web/config.yaml").0);
    assert_eq!(config["database"]["password"], s.secret("acme-db-app", "password"));
    assert_eq!(config["signingKey"], s.secret("acme-keys", "signing"));
    assert_mentions(&s.env("Deployment/acme-auditor")["DATABASE_URL"], &["postgresql://audit:", ":5432/audit"]);
    s.writes().assert_waited("Deployment/acme-proxy", &["Certificate/acme-cert"]);
    assert_mentions(&s.env("Deployment/acme-api")["SESSIONS"], &["acme-sessions-server.", ":11211"]);
}
