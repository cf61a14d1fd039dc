//! The Blueprints of `examples/`, and the commands of `docs/blueprints.md`, work as they are written.

use std::path::Path;
use std::{env, fs};

use platform_e2e::process::{Output, patience, program, repository, scratch, tool};
use platform_e2e::*;

fn start() -> Scenario {
    Scenario::with().cluster_wide().values("ownKindGroups: [example.com]").start()
}

#[test]
fn blueprint_and_own_kind() {
    let s = start();
    s.kubectl("apply -f examples/blueprint.yaml").ok();
    s.wait("Blueprint/shop", &|blueprint| blueprint.is("Ready"));
    s.kubectl("apply -f examples/own-kind.yaml").ok();
    let acme = s.existing_platform("acme");
    acme.ready();
    assert!(acme.history().iter().all(|platform| !platform.is("Stalled")), "it stalled while its Blueprint was read");
    assert_includes(&s.get("Cluster/acme-db")["spec"], "{instances: 3, storage: {size: 100Gi}}");
    assert_eq!(s.env("Deployment/acme-api")["KAFKA_JAAS"], s.secret("acme-events-api", "sasl.jaas.config"));

    s.wait("Shop/globex", &|shop| shop.is("Ready"));
    assert_includes(&s.get("Cluster/globex-db")["spec"], "{instances: 1, storage: {size: 10Gi}}");
    assert_eq!(s.names("Kafka"), ["acme-events"]);
    assert!(!s.env("Deployment/globex-api").contains_key("KAFKA_JAAS"));
    let workers: Vec<_> = s.names("Deployment").into_iter().filter(|name| name.contains("-worker-")).collect();
    assert_eq!(workers, ["acme-worker-mail", "globex-worker-invoices", "globex-worker-mail"]);
    s.wait("Blueprint/shop", &|blueprint| blueprint["status"]["progress"] == "2/2");
    assert_mentions(
        &s.kubectl("get blueprints,blueprintrevisions,shops").ok(),
        &["UPDATED", "2/2", "PROVED", "globex", "True"],
    );
}

/// The guide's shell blocks, each with the heading above it.
fn guide() -> Vec<(String, String)> {
    let page = fs::read_to_string(repository().join("docs/blueprints.md")).unwrap();
    let parts: Vec<&str> = page.split("```").collect();
    let blocks = parts.chunks_exact(2).filter_map(|pair| {
        let heading = pair[0].lines().rfind(|line| line.starts_with("## "))?;
        Some((heading[3..].to_owned(), pair[1].strip_prefix("sh\n")?.to_owned()))
    });
    blocks.collect()
}

#[test]
fn the_guide_takes_the_product_from_one_platform_to_a_fleet() {
    let s = start();
    let folder = scratch("reader").unwrap();
    std::os::unix::fs::symlink(repository().join("examples"), folder.join("examples")).unwrap();
    let programs = [tool("kubectl").unwrap(), program("kubectl-platform").unwrap()];
    let folders = programs.iter().filter_map(|it| Some(Path::new(it.get_program()).parent()?.to_owned()));
    let path = env::join_paths(folders.chain(env::split_paths(&env::var_os("PATH").unwrap()))).unwrap();
    let mut blocks = guide().into_iter();
    let mut follow = |section: &str| {
        let (heading, script) = blocks.next().unwrap();
        assert_eq!(heading, section);
        let script = script.replace("--timeout=15m", &format!("--timeout={}s", patience().as_secs()));
        let mut bash = s.command("bash");
        bash.args(["-euo", "pipefail", "-c", &script]).env("PATH", &path).current_dir(&folder);
        Output::of(&mut bash).unwrap().ok()
    };
    let versions = || {
        let image =
            |name| s.get(name).text("/spec/template/spec/containers/0/image").replace("registry.example.com/shop:", "");
        ["Deployment/acme-api", "Deployment/globex-api"].map(image)
    };

    follow("Start with one customer");
    let data = || ["Cluster/acme-db", "Kafka/acme-events"].map(|it| s.get(it).uid().to_owned());
    let before = data();
    follow("Write the product once");
    assert_mentions(&follow("Add customers"), &["store-1.4.0-"]);
    assert_eq!(data(), before);
    assert_eq!(s.get("Deployment/globex-worker")["spec"]["replicas"], 3);
    assert_eq!(s.get("ObjectStore/globex-archive")["spec"]["retentionPolicy"], "90d");
    assert_includes(
        &s.get("Ingress/globex-web")["spec"],
        "tls: [{hosts: [shop.globex.example], secretName: globex-tls}]",
    );
    let cache = format!("redis://:{}@acme-cache.{}.svc:6379", s.secret("acme-keys", "cache"), s.namespace);
    assert_eq!(s.env("Deployment/acme-api")["CACHE_URL"], cache);

    let mark = s.mark();
    assert_mentions(&follow("Release"), &["1.5.0", "canary", "Soaking"]);
    assert_eq!(versions(), ["1.5.0", "1.4.0"]);
    let writes = s.writes().since(mark);
    let migration = writes.filter(&|write| write.verb != "delete").applied("Job/acme-migrate");
    migration.assert_after(&writes.turned("Backup/acme-migrate-*", &|backup| backup["status"]["phase"] == "completed"));
    writes.applied("Deployment/acme-api").assert_after(
        &writes.turned("Job/acme-migrate", &|job| job.is("Complete") && job.uid() == migration.result.uid()),
    );
    follow("Steer");
    assert_eq!(versions(), ["1.5.0", "1.5.0"]);

    let mark = s.mark();
    follow("Go back");
    assert_eq!(versions(), ["1.4.0", "1.4.0"]);
    s.writes().since(mark).by_controller().of("Job/*").filter(&|write| write.verb != "delete").assert_none();
    assert_mentions(&follow("Give it a kind of its own"), &["https://initech.example.com"]);
    assert_eq!(blocks.next(), None);
}
