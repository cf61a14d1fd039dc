//! The roles, databases and extensions of a `postgres` component.

use platform_e2e::*;

use crate::support::*;

const SPEC: &str = "components:
- name: db
  postgres:
    storage: 1Gi
    roles: [{name: audit_log, connectionLimit: 5}]
    databases: [{name: audit, owner: audit_log, extensions: [pgcrypto]}]
- {name: web, app: {image: web, env: {URL: '${db.databases.audit.uri}'}}}";
const SECRET: &str = "p-db-role-audit-log";

#[test]
fn an_app_gets_a_password_only_after_postgresql_has_it() {
    let s = Scenario::start();
    s.fail("Secret/p-db-role*", "permission denied");
    let p = s.platform("p", SPEC);
    p.step_says("db.cluster", "*", "role audit_log: permission denied");
    assert_mentions(&s.cli("why p").stdout, &["permission denied"]);
    assert_eq!(s.names("Deployment"), [""; 0]);
    s.release("Secret/p-db-role*");
    p.ready();
    let secret = p.step("db.role.audit_log", "Ready").text("/object/name").to_owned();
    assert!(secret.starts_with(SECRET), "{secret}");
    let first = s.secret(&secret, "password");
    let url = |password: &str| format!("postgresql://audit_log:{password}@p-db-rw.{}.svc:5432/audit", s.namespace);
    assert_eq!(s.env("Deployment/p-web")["URL"], url(&first));
    assert_includes(&s.get("Database/p-db-audit")["spec"], "{owner: audit_log, extensions: [{name: pgcrypto}]}");
    assert_only_in_secrets(&s, &first);

    let mark = s.quiet();
    s.hold("Secret/p-db-role*");
    p.change("db: {postgres: {roles: [{name: audit_log, connectionLimit: 5, rotate: one}]}}");
    p.step_says("db.cluster", "Progressing", "set the password of audit_log");
    s.still();
    s.writes().since(mark).by_controller().of("Deployment/*").assert_none();
    s.release("Secret/p-db-role*");
    p.ready();
    let second = s.secret(&secret, "password");
    assert_ne!(first, second);
    s.writes().since(mark).applied("Deployment/p-web");

    p.delete();
    p.gone();
    s.platform("p", SPEC).ready();
    assert_eq!(s.env("Deployment/p-web")["URL"], url(&second), "the retained database knows this password");
}
