//! This build takes over from the released controller: it writes to no child, runs no job again, finishes what was
//! under way and tears down rightly.
//!
//! Each of the [`cases`] has two forms, which end in the same [`checks`]. `from_the_release` runs the release itself,
//! and is left to `./dev upgrade-test`. `from_the_fixture` starts from the objects that the release stored then.

mod cases;
mod checks;
mod fixture;
mod release;

use platform_e2e::*;

use crate::cases::Case;

/// Stored digests cover the namespace's name, so it is the same in every run.
const NAMESPACE: &str = "upgrade";

/// The chart's values, for the release and for this build.
const VALUES: &str = "{watchNamespaces: [], ownKindGroups: [example.com],
                        extraKinds: [{group: example.org, kinds: [Gadget], resources: [gadgets]}]}";

/// A scenario whose controller has yet to start.
fn scenario(definitions: &[Value], stored: &Snapshot) -> Scenario {
    let definitions = [definitions, &[crds::minimal("example.org", "Gadget")]].concat();
    let plane = ControlPlane::restore(&definitions, stored).unwrap();
    Scenario::with().on(plane).namespace(NAMESPACE).values(VALUES).stopped().start()
}

macro_rules! cases {
    ($($name:ident: $case:path),* $(,)?) => {
        const CASES: &[&Case] = &[$(&$case),*];

        $(mod $name {
            use super::*;

            #[test]
            fn from_the_fixture() {
                checks::take_over(&fixture::restore(&$case), &$case);
            }

            #[test]
            #[ignore = "needs the release, which ./dev upgrade-test builds"]
            fn from_the_release() {
                checks::take_over(&release::bring_up(&$case), &$case);
            }
        })*
    };
}

cases! {
    platforms: cases::PLATFORMS,
    soaking_rollout: cases::SOAKING_ROLLOUT,
    migrating_rollout: cases::MIGRATING_ROLLOUT,
}

mod misjudged {
    use super::*;

    #[test]
    fn from_the_fixture() {
        checks::judge_anew(&fixture::restore(&cases::MISJUDGED), &cases::MISJUDGED);
    }

    #[test]
    #[ignore = "needs the release, which ./dev upgrade-test builds"]
    fn from_the_release() {
        checks::judge_anew(&release::bring_up(&cases::MISJUDGED), &cases::MISJUDGED);
    }
}

#[test]
#[ignore = "needs the release, which ./dev upgrade-test builds"]
fn every_example_of_the_release_is_in_a_case() {
    let mut covered: Vec<_> = CASES.iter().flat_map(|case| case.examples).copied().collect();
    covered.sort_unstable();
    covered.dedup();
    assert_eq!(release::examples(), covered);
}
