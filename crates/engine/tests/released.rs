//! What `compat.rs` keeps as a copy must agree with the operators' folders.

use std::collections::BTreeMap;

use platform_engine::model::Allows;
use platform_engine::{access, operators};

#[test]
fn the_default_kinds_are_those_that_the_operators_allow() {
    let groups = operators::ALL.iter().flat_map(|operator| operator.groups());
    let allowed = groups.filter_map(|group| match group.allows {
        Allows::All => Some((group.name, &["*"][..])),
        Allows::Kinds([]) | Allows::Nothing => None,
        Allows::Kinds(names) => Some((group.name, names)),
    });
    assert_eq!(BTreeMap::from_iter(allowed), access::DEFAULT_KINDS.iter().copied().collect());
}
