//! The component types that belong to no operator, and the registry of all types.

mod app;
mod job;
mod object;
mod pod;
mod secret;

use std::sync::LazyLock;

use crate::operators;
use crate::operators::KnownKinds;
use crate::render::{self, Registry};

/// The component types and kinds of this release. The controller and the plugin compile, render and plan with it.
pub static BUILT_IN: LazyLock<Registry> = LazyLock::new(|| {
    let own = [app::TYPE, job::TYPE, secret::TYPE, object::RESOURCE, object::EXISTING, render::USE];
    let of_operators = operators::ALL.iter().flat_map(|operator| operator.profile().components).copied();
    Registry {
        types: own.into_iter().chain(of_operators).collect(),
        kinds: Box::new(KnownKinds),
        catalog: operators::catalog::rules(),
    }
});
