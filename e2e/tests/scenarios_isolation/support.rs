//! What several topics share.

use platform_e2e::extremes::{Extreme, Shape};
use platform_e2e::*;

/// The fields of a component that is a ConfigMap.
pub const MAP: &str = "resource: {apiVersion: v1, kind: ConfigMap}";

/// Waits for the `Ready` condition to give a reason, and gives its message.
#[track_caller]
pub fn because(p: &Platform, reason: &str) -> String {
    p.wait(reason, &|platform| platform.condition("Ready")["reason"] == reason).message().into()
}

/// Applies a generated Platform, and waits for the outcome that it should have.
#[track_caller]
pub fn run<'a>(s: &'a Scenario, shape: Shape) -> (Platform<'a>, String) {
    let extreme = Extreme::new(shape, 1);
    for manifest in extreme.prerequisites.iter().chain([&extreme.manifest(1)]) {
        s.try_apply(manifest).unwrap();
    }
    let p = s.existing_platform(&extreme.name);
    let message = because(&p, extreme.reason);
    (p, message)
}

/// A value with this many maps inside each other.
pub fn nested(levels: usize) -> Value {
    (0..levels).fold(json!(1), |inner, _| json!({"a": inner}))
}
