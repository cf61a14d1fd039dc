//! The objects that the release stored, kept in `fixtures/`. `./dev upgrade-test --record` rewrites them.
//!
//! They go with the minimal CRDs of the operators: under another schema, the stored `managedFields` would be wrong.
//! The values in their Secrets were made up for a control plane that is gone.

use std::path::PathBuf;

use platform_e2e::process::{program, repository};
use platform_e2e::*;

use crate::cases::Case;
use crate::{NAMESPACE, scenario};

fn path(case: &Case) -> PathBuf {
    repository().join(format!("e2e/tests/scenarios_upgrade/fixtures/{}.jsonl", case.name))
}

/// A scenario with this build's CRDs, and with the objects as the release left them.
pub fn restore(case: &Case) -> Scenario {
    let definitions = [crds::basic(program("platform-operator").unwrap()).unwrap(), crds::minimal_operators()];
    scenario(&definitions.concat(), &Snapshot::load(&path(case)).unwrap())
}

/// Saves the scenario's namespace, and whatever the controller has written outside it.
pub fn record(s: &Scenario, case: &Case) {
    let mut snapshot = s.plane.snapshot().unwrap();
    snapshot.objects.retain(|_, object| match object.text("/kind") {
        "Event" | "Lease" => false,
        "Namespace" => object.name() == NAMESPACE,
        _ => object["metadata"]["namespace"] == NAMESPACE || is_written_by_us(object),
    });
    // The controller reads `managedFields` only on what it writes, and they are bulky.
    for object in snapshot.objects.values_mut().filter(|object| !is_written_by_us(object)) {
        merge(object, &json!({"metadata": {"managedFields": null}}));
    }
    snapshot.save(&path(case)).unwrap();
}

fn is_written_by_us(object: &Value) -> bool {
    object.items("/metadata/managedFields").iter().any(|entry| entry.text("/manager").starts_with("platform-operator"))
}
