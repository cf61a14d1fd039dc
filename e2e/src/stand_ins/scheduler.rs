//! The scheduler. There is room for every pod, except for one that selects nodes by [`POOL`]: that needs a Node with the
//! label, with enough memory, and with no taint that the pod does not tolerate.

use serde_json::Value;

use super::pass::{Pass, bytes};
use crate::value::Fields;

const POOL: &str = "stand-in.example.com/pool";
/// The API server puts this taint on every new Node, and no controller runs here that would lift it.
const NOT_READY: &str = "node.kubernetes.io/not-ready";

/// Why no node takes a pod, in the scheduler's words.
pub(super) fn objection(pass: &Pass, pod: &Value) -> Option<String> {
    let pool = pod["spec"]["nodeSelector"][POOL].as_str()?;
    let is_tolerated = |taint: &Value| pod.items("/spec/tolerations").iter().any(|it| it["key"] == taint["key"]);
    let requested: f64 =
        pod.items("/spec/containers").iter().map(|it| bytes(it.text("/resources/requests/memory"))).sum();
    let why = match pass.shared.store.list("", "Node").iter().find(|node| node.label(POOL) == pool) {
        None => "node(s) didn't match Pod's node affinity/selector",
        Some(node) if !node.items("/spec/taints").iter().all(|it| it["key"] == NOT_READY || is_tolerated(it)) => {
            "node(s) had untolerated taint(s)"
        }
        Some(node) if requested > bytes(node.text("/status/allocatable/memory")) => "Insufficient memory",
        Some(_) => return None,
    };
    Some(format!("0/1 nodes are available: 1 {why}."))
}
