//! A Cluster's `managed.roles`. The primary applies them, and the Cluster is healthy whether or not it has.

use serde_json::{Value, json};

use crate::api::Answer;
use crate::stand_ins::pass::{Pass, serving};
use crate::value::Fields;

/// Holding a role's Secret keeps the primary from taking its password, and failing it makes PostgreSQL refuse the role.
pub(super) fn apply(pass: &Pass, cluster: &Value) -> Answer<()> {
    let roles = cluster.items("/spec/managed/roles");
    if roles.is_empty() || !pass.get("Pod", cluster.text("/status/currentPrimary")).is_some_and(|pod| serving(&pod)) {
        return Ok(());
    }
    let (mut reconciled, mut refused, mut passwords) = (Vec::new(), json!({}), json!({}));
    for role in roles {
        let (name, secret) = (role.text("/name"), pass.get("Secret", role.text("/passwordSecret/name")));
        let failure = secret.as_ref().and_then(|it| pass.failure(&it.id()));
        reconciled.extend(failure.is_none().then_some(name));
        refused[name] = json!(failure.map(|message| [message]));
        if let Some(secret) = secret.filter(|it| !pass.held(it)) {
            passwords[name] = json!({"resourceVersion": secret.at("/metadata/resourceVersion")});
        }
    }
    let status =
        json!({"byStatus": {"reconciled": reconciled}, "cannotReconcile": refused, "passwordStatus": passwords});
    pass.status(cluster, json!({"managedRolesStatus": status})).map(drop)
}
