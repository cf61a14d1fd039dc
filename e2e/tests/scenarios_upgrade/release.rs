//! The released controller at work, with its own CRDs, chart and examples. `scripts/build-release` provides them.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use platform_e2e::process::{guarded, program, repository};
use platform_e2e::*;

use crate::cases::Case;
use crate::{VALUES, fixture, scenario};

fn folder() -> PathBuf {
    repository().join(env::var_os("E2E_RELEASE_DIR").expect("E2E_RELEASE_DIR is not set: run ./dev upgrade-test"))
}

fn controller() -> Command {
    guarded(&folder().join("platform-operator"))
}

/// The names of the release's examples, sorted.
pub fn examples() -> Vec<String> {
    let files = fs::read_dir(folder().join("source/examples")).unwrap();
    let mut names: Vec<_> = files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// Has the release bring a case up, stops it, and installs this build's CRDs.
pub fn bring_up(case: &Case) -> Scenario {
    let recording = env::var_os("UPDATE_FIXTURES").is_some();
    let operators = if recording { crds::minimal_operators() } else { crds::operators().unwrap() };
    let s = scenario(&[crds::basic(controller()).unwrap(), operators].concat(), &Snapshot::default());

    // The release has an account of its own, so the audit log tells its requests from this build's.
    let source = folder().join("source");
    let installation = Installation::from_source(&source, &s.plane, "release", &yaml(VALUES)).unwrap();
    let mut release = installation.run_program(controller(), &[]).unwrap();
    let read = |name: &&str| fs::read_to_string(source.join("examples").join(name)).expect(name);
    (case.bring_up)(&s, &case.examples.iter().map(read).collect::<Vec<_>>());
    s.still();
    assert!(release.stop().unwrap().success(), "the release did not stop well:\n{}", release.log());
    if recording {
        fixture::record(&s, case);
    }

    for mut crd in crds::ours(program("platform-operator").unwrap()).unwrap() {
        let Some(installed) = s.find(&crd.id()) else {
            crds::install(&s.plane.api, &[crd]).unwrap();
            continue;
        };
        crd["metadata"]["resourceVersion"] = installed.at("/metadata/resourceVersion").clone();
        s.try_send(Verb::Replace, &crd.id(), &crd).unwrap();
    }
    s
}
