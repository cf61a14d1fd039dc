//! Steps that no rule can judge, and KindRules that do not work.

use platform_e2e::*;

use crate::case::{Case, case};
use crate::table::Table;

const BLUE: &str = "readyWhen: self.status.phase == 'Blue'";

/// A Platform that waits for an object of a kind of its own, whose phase means nothing to the generic rule.
fn unreadable() -> Case {
    case()
        .act("its CRD", |it| it.create_crd("rules.example.com", &it.fill("KIND")))
        .grant("rules.example.com", "'*'")
        .platform(
            "{unverified: Wait, serviceAccountName: NAME,
              components: [{name: it, resource: {apiVersion: rules.example.com/v1, kind: KIND}}]}",
        )
        .set_status("KIND/NAME-it", "phase: Blue")
}

fn rule(name: &str, fields: &str) -> String {
    let spec = format!("{{kinds: [KIND.rules.example.com], {fields}}}");
    format!("{{apiVersion: platform-operator.dev/v1alpha1, kind: KindRule, metadata: {{name: {name}}}, spec: {spec}}}")
}

pub fn rules() -> Table {
    let broken = || unreadable().apply(&rule("NAME", "readyWhen: self.status.phase = 'Blue'"));
    Table::of([
        unreadable()
            .shows("Unverified", "Write a KindRule for the kind")
            .act("applying the draft", |it| {
                it.apply(&it.execute(&it.printed_command("kubectl platform rule show")).ok());
            })
            .recovers(),
        unreadable().shows("Unverified", "set `readyWhen`").change(&format!("it: {{{BLUE}}}")).recovers(),
        broken()
            .watching("KindRule/NAME")
            .shows("KindRuleInvalid", "mend or delete the KindRule")
            .has("KindRule/NAME", "status: {observedGeneration: 1}")
            .look("kubectl get kindrules", "spec.readyWhen")
            .apply(&rule("NAME", BLUE))
            .recovers(),
        unreadable()
            .apply(&rule("NAME-a", BLUE))
            .apply(&rule("NAME-b", "statusless: true"))
            .watching("KindRule/NAME-b")
            .shows("KindRuleConflict", "Take the kind out of one of the two rules")
            .patch("KindRule/NAME-a", "spec: {kinds: [Other.rules.example.com]}")
            .recovers(),
    ])
    .on(Scenario::with().cluster_wide())
}
