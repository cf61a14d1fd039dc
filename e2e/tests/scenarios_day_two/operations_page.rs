//! Runs the commands of `docs/operations.md` as they are written.

use std::path::Path;
use std::{env, fs};

use platform_e2e::process::{Output, program, repository, tool};
use platform_e2e::*;

use crate::support::*;

/// Every section that has commands, each of which a scenario below runs.
const SECTIONS: [&str; 10] = [
    "Start",
    "Upgrade",
    "Roll back",
    "Retry a failed job",
    "Approve a change",
    "Suspend and hibernate",
    "Back up",
    "Restore a database",
    "Offboard",
    "Move in from Helm",
];

/// The page's shell blocks, each with the heading above it.
fn blocks() -> Vec<(String, String)> {
    let page = fs::read_to_string(repository().join("docs/operations.md")).unwrap();
    let (mut heading, mut blocks) = ("", Vec::new());
    for (index, part) in page.split("```").enumerate() {
        if index % 2 == 0 {
            heading = part.lines().rfind(|line| line.starts_with('#')).unwrap_or(heading);
        } else if let Some(commands) = part.strip_prefix("sh\n") {
            blocks.push((heading.trim_start_matches(['#', ' ']).to_owned(), commands.to_owned()));
        }
    }
    blocks
}

/// A reader's shell, in a folder that has the repository's `examples/shop.yaml`.
struct Reader<'a> {
    scenario: &'a Scenario,
    folder: std::path::PathBuf,
}

impl<'a> Reader<'a> {
    fn new(scenario: &'a Scenario) -> Self {
        let folder = process::scratch("reader").unwrap();
        fs::create_dir(folder.join("examples")).unwrap();
        fs::copy(repository().join("examples/shop.yaml"), folder.join("examples/shop.yaml")).unwrap();
        Self { scenario, folder }
    }

    /// Runs all the commands of a section, and gives what they printed.
    #[track_caller]
    fn follow(&self, section: &str) -> String {
        assert!(SECTIONS.contains(&section));
        let script: String = blocks().into_iter().filter(|(it, _)| it == section).map(|(_, block)| block).collect();
        let programs = [tool("kubectl").unwrap(), program("platform-operator").unwrap()];
        let folders = programs.iter().filter_map(|it| Some(Path::new(it.get_program()).parent()?.to_owned()));
        let path = env::join_paths(folders.chain(env::split_paths(&env::var_os("PATH").unwrap()))).unwrap();
        // A failing scenario should not wait as long as a person would.
        let script = script.replace("--timeout=15m", &format!("--timeout={}s", process::patience().as_secs()));
        let mut bash = self.scenario.command("bash");
        bash.args(["-euo", "pipefail", "-c", &script]).env("PATH", path).current_dir(&self.folder);
        Output::of(&mut bash).unwrap().ok()
    }
}

#[test]
fn no_section_is_left_out() {
    let mut sections: Vec<_> = blocks().into_iter().map(|(section, _)| section).collect();
    sections.dedup();
    assert_eq!(sections, SECTIONS);
}

#[test]
fn upgrade_roll_back_and_the_controls() {
    let s = Scenario::start();
    let (reader, p) = (Reader::new(&s), s.existing_platform("acme"));
    let runs_version = |version: &str| {
        assert!(p.get().is("Ready"));
        for app in ["Deployment/acme-api", "Deployment/acme-worker"] {
            assert_mentions(image(&s.get(app)), &[version]);
        }
    };
    reader.follow("Start");
    reader.follow("Upgrade");
    runs_version("1.5.0");
    reader.follow("Roll back");
    runs_version("1.4.0");

    s.fail("Pod/acme-migrate-*", "the lock is taken");
    p.change("migrate: {job: {retries: 0}}");
    p.stalled();
    s.release("Pod/acme-migrate-*");
    reader.follow("Retry a failed job");
    runs_version("1.4.0");

    reader.follow("Approve a change");
    assert!(p.get().is("Ready") && s.get("Cluster/acme-db")["status"]["readyInstances"] == 3);

    let mark = s.mark();
    reader.follow("Suspend and hibernate");
    s.writes().since(mark).turned("Cluster/acme-db", &|cluster| cluster.is("cnpg.io/hibernation"));
    assert_eq!(s.get("Deployment/acme-api")["status"]["availableReplicas"], 2);
}

#[test]
fn back_up_restore_and_offboard() {
    let s = Scenario::start();
    create_object_store(&s);
    let reader = Reader::new(&s);
    reader.follow("Start");
    reader.follow("Back up");
    reader.follow("Restore a database");
    assert_mentions(&s.env("Deployment/acme-api")["DATABASE_URL"], &["@acme-db-r1-rw"]);
    assert_eq!(s.names("Cluster"), ["acme-db-r1"]);

    reader.follow("Offboard");
    assert!(children(&s).is_empty() && s.names("Platform").is_empty());
    s.until("the claims to go", &|| s.names("PersistentVolumeClaim").is_empty());
}

#[test]
fn move_in_from_helm_without_a_restart() {
    let s = Scenario::start();
    let chart = repository().join("e2e/tests/scenarios_day_two/legacy-chart");
    Output::of(s.command("helm").args(["install", "shop"]).arg(chart)).unwrap().ok();
    s.wait("Cluster/shop-postgres", &|cluster| cluster.is("Ready"));
    s.wait("Deployment/shop-api", &|api| api["status"]["availableReplicas"] == 2);
    s.until("only the servers to be left", &|| s.list("Pod").len() == 4);
    let pods = || Vec::from_iter(s.list("Pod").iter().map(|pod| pod.uid().to_owned()));
    let (before, template) = (pods(), s.get("Deployment/shop-api")["spec"]["template"].take());

    Reader::new(&s).follow("Move in from Helm");
    assert_eq!(s.get("Deployment/shop-api")["spec"]["template"], template);
    assert_eq!(pods(), before);
    assert_eq!(Output::of(s.command("helm").args(["list", "--short"])).unwrap().ok(), "");

    let p = s.existing_platform("shop");
    p.change("api: {app: {image: 'shop:2'}}");
    p.ready();
    let api = s.get("Deployment/shop-api");
    assert_eq!((image(&api), api.items("/spec/template/spec/containers").len()), ("shop:2", 1));
}
