//! `./dev demo` shows the steps in order, and leaves nothing behind however it ends.

use std::fs;
use std::path::Path;

use platform_e2e::process::{Process, poll, program, scratch};
use platform_e2e::*;

/// The command lines of the processes that run in a folder or name it. Each of a demo's does.
fn processes_in(folder: &Path) -> Vec<String> {
    let processes = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
    let described = processes.map(|process| {
        let (directory, command) = (fs::read_link(process.join("cwd")), fs::read_to_string(process.join("cmdline")));
        format!("{} {}", directory.unwrap_or_default().display(), command.unwrap_or_default().replace('\0', " "))
    });
    described.filter(|process| process.contains(&*folder.to_string_lossy())).collect()
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "reads /proc")]
fn the_demo_comes_up_and_nothing_outlives_kill_9() {
    let (temporary, log) = (scratch("demo").unwrap(), scratch("log").unwrap().join("demo.log"));
    let mut command = program("demo").unwrap();
    let mut demo =
        Process::spawn(command.arg("--keep").env("TMPDIR", &temporary).env_remove("E2E_KEEP"), &log).unwrap();
    demo.started("the demo", &|demo| demo.log().contains("export KUBECONFIG=")).unwrap();

    let shown = demo.log();
    let ready = |step: &str| {
        let line =
            shown.lines().position(|line| line.contains(step) && line.split_whitespace().any(|word| word == "Ready"));
        line.unwrap_or_else(|| panic!("{step} is not shown as Ready in:\n{shown}"))
    };
    assert!(["db.cluster", "migrate.job", "api.deployment", "worker.deployment"].map(ready).is_sorted(), "{shown}");
    let kubeconfig = shown.split("KUBECONFIG='").nth(1).and_then(|rest| rest.split('\'').next()).unwrap();
    assert!(Api::connect(Path::new(kubeconfig)).unwrap().get("default", "Platform/acme").unwrap().unwrap().is("Ready"));
    assert_mentions(
        &processes_in(&temporary).concat(),
        &["etcd", "kube-apiserver", "kube-controller-manager", "platform-operator"],
    );

    demo.kill();
    poll(|| processes_in(&temporary).is_empty().then_some(()));
    assert_eq!(processes_in(&temporary), [""; 0]);
    assert_eq!(fs::read_dir(&temporary).unwrap().count(), 0);
}
