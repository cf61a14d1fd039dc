//! One subject on a fresh control plane, and the means to load and measure it.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use platform_e2e::process::{Process, poll, repository, scratch, tool};
use platform_e2e::{Answer, ControlPlane, Fields, Installation, Options, Value, Verb, crds, documents, json};

use crate::graph::{self, GROUP, Graph, NAMESPACE};
use crate::parts::Parts;
use crate::report::Row;
use crate::{floor, meter, threads};

/// The namespace of the subject's account.
const HOME: &str = "subject";
const PLATFORMS: &str = "/apis/platform-operator.dev/v1alpha1/platforms";
/// A phase fails when nothing has moved for this long.
const STUCK: Duration = Duration::from_mins(5);

/// What is measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Subject {
    /// One apply for each child and one status write, from the benchmark itself
    Floor,
    /// The same, for a parent with a Platform's size and schema
    SizedFloor,
    /// Platforms that each hold the graph
    Platform,
    /// Platforms that take the graph from a Blueprint
    Blueprint,
    /// examples/shop.yaml, with stand-ins for CloudNativePG, Strimzi and the kubelet
    Shop,
    /// kro with 32 workers
    Kro,
}

/// What a rig is set up with.
#[derive(Clone)]
pub struct Settings {
    pub graph: Graph,
    pub delay: Duration,
    /// kro's program, and the folder of its CRDs.
    pub kro: Option<(PathBuf, PathBuf)>,
}

/// A Platform or Stack, as the benchmark's watch has shown it.
struct Parent {
    generation: i64,
    /// When that generation first showed.
    seen_at: Instant,
    ready: bool,
}

pub struct Rig {
    process: Option<Process>,
    pub subject: Subject,
    pub parts: Arc<Mutex<Parts>>,
    installation: Option<Installation>,
    parents: Arc<Mutex<HashMap<String, Parent>>>,
    spec: Value,
    pub plane: ControlPlane,
}

impl Rig {
    pub fn start(subject: Subject, settings: &Settings) -> Result<Self> {
        let workloads = subject == Subject::Shop;
        let options = Options {
            operator_crds: workloads,
            workloads,
            audit: false,
            fairness: true,
            pace: Duration::from_millis(20),
        };
        let plane = ControlPlane::start(options)?;
        let api = &plane.api;
        plane.create_namespace(NAMESPACE)?;
        crds::install(api, &[graph::definition("Part")])?;
        meter::count_requests_of(api, HOME)?;
        let parts = Parts::start(api, settings.graph.clone(), settings.delay)?;

        let (mut process, mut installation) = (None, None);
        match subject {
            Subject::Floor => {
                crds::install(api, &[graph::definition("Stack")])?;
                floor::start(&api.as_user(&admin_account(&plane)?)?, settings.graph.clone(), floor::Parent::Small)?;
            }
            Subject::SizedFloor => {
                floor::start(&api.as_user(&admin_account(&plane)?)?, settings.graph.clone(), floor::Parent::Platform)?;
            }
            Subject::Kro => {
                let (program, definitions) =
                    settings.kro.as_ref().context("measuring kro needs --kro and --kro-crds")?;
                process = Some(start_kro(&plane, program, definitions, &settings.graph)?);
            }
            Subject::Platform | Subject::Blueprint | Subject::Shop => {
                let values = json!({"extraKinds": [{"group": GROUP, "kinds": ["Part"], "resources": ["parts"]}]});
                process = Some(installation.insert(Installation::new(&plane, HOME, &values)?).run(&[])?);
            }
        }
        let spec = match subject {
            Subject::Floor | Subject::Kro => json!({}),
            Subject::Platform | Subject::SizedFloor => json!({"components": settings.graph.components()}),
            Subject::Blueprint => publish(&plane, &settings.graph)?,
            Subject::Shop => documents(&fs::read_to_string(repository().join("examples/shop.yaml"))?)[0]["spec"].take(),
        };

        let parents = Arc::new(Mutex::new(HashMap::<String, Parent>::new()));
        let shared = parents.clone();
        let collection = if matches!(subject, Subject::Floor | Subject::Kro) {
            graph::collection("stacks")
        } else {
            PLATFORMS.into()
        };
        threads::watch(api, &collection, move |parent, deleted| {
            let (mut all, generation) = (shared.lock(), parent.generation());
            let before = all.remove(parent.name()).filter(|it| it.generation == generation);
            let ready = parent.is("Ready") && parent.condition("Ready")["observedGeneration"] == generation;
            let seen_at = before.map_or_else(Instant::now, |it| it.seen_at);
            all.extend((!deleted).then(|| (parent.name().to_owned(), Parent { generation, seen_at, ready })));
        })?;
        Ok(Self { process, subject, parts, installation, parents, spec, plane })
    }

    fn path(&self, name: &str) -> String {
        match self.subject {
            Subject::Floor | Subject::Kro => format!("{}/{name}", graph::collection("stacks")),
            _ => format!("/apis/platform-operator.dev/v1alpha1/namespaces/{}/platforms/{name}", self.namespace(name)),
        }
    }

    /// The stand-ins take a namespace at a time, so each shop has its own.
    fn namespace<'a>(&self, name: &'a str) -> &'a str {
        if self.subject == Subject::Shop { name } else { NAMESPACE }
    }

    /// Makes what must be there before a parent can be.
    pub fn prepare(&self, names: &[String]) -> Result<()> {
        names.iter().filter(|_| self.subject == Subject::Shop).try_for_each(|name| self.plane.create_namespace(name))
    }

    /// Creates or updates a parent. Its generation follows its version.
    pub fn apply(&self, name: &str, version: i64, manager: &str) -> Answer {
        let mut manifest =
            json!({"apiVersion": "platform-operator.dev/v1alpha1", "kind": "Platform", "spec": self.spec});
        match self.subject {
            Subject::Floor | Subject::Kro => {
                manifest = json!({"apiVersion": format!("{GROUP}/v1"), "kind": "Stack", "spec": {"version": version}});
            }
            Subject::Platform | Subject::SizedFloor | Subject::Blueprint => {
                manifest["spec"]["parameters"] = json!({"version": version})
            }
            Subject::Shop => {
                for component in manifest["spec"]["components"].as_array_mut().into_iter().flatten() {
                    for image in ["/app/image", "/job/image"] {
                        component.pointer_mut(image).into_iter().for_each(|it| *it = format!("shop:{version}").into());
                    }
                }
            }
        }
        manifest["metadata"] = json!({"name": name});
        self.plane.api.send(Verb::Apply, &format!("{}?fieldManager={manager}&force=true", self.path(name)), &manifest)
    }

    pub fn get(&self, name: &str) -> Answer {
        self.plane.api.send(Verb::Get, &self.path(name), &Value::Null)
    }

    pub fn delete(&self, name: &str) -> Answer {
        self.plane.api.send(Verb::Delete, &self.path(name), &json!({}))
    }

    /// How many of some parents are not Ready at a version.
    pub fn behind(&self, names: &[String], version: i64) -> usize {
        let parents = self.parents.lock();
        names.iter().filter(|name| parents.get(*name).is_none_or(|it| !it.ready || it.generation != version)).count()
    }

    /// When the API server told its watchers of a parent's version.
    pub fn announced_at(&self, name: &str, version: i64) -> Option<Instant> {
        self.parents.lock().get(name).filter(|it| it.generation == version).map(|it| it.seen_at)
    }

    /// How many of some parents still exist, or have a Part that does.
    pub fn remaining(&self, names: &[String]) -> usize {
        let (parents, parts) = (self.parents.lock(), self.parts.lock());
        names.iter().filter(|name| parents.contains_key(*name) || parts.exist_for(name)).count()
    }

    /// Waits until a count of what is left reaches zero.
    pub fn finish(&self, left: &dyn Fn() -> usize) -> Result<()> {
        let (start, mut moved) = (Instant::now(), (usize::MAX, Instant::now()));
        loop {
            match left() {
                0 => return Ok(()),
                left if left != moved.0 => moved = (left, Instant::now()),
                left => ensure!(moved.1.elapsed() < STUCK, "{left} are left, and nothing moves:\n{}", self.log_tail()),
            }
            thread::sleep((start.elapsed() / 200).clamp(Duration::from_millis(2), Duration::from_millis(250)));
        }
    }

    fn log_tail(&self) -> String {
        let log = self.process.as_ref().map(Process::log).unwrap_or_default();
        log[log.ceil_char_boundary(log.len().saturating_sub(2000))..].into()
    }

    /// Kills our controller and starts it again. Gives the moment at which it had nothing more to do.
    pub fn restart(&mut self) -> Result<Instant> {
        self.restart_with(&[])
    }

    pub fn restart_with(&mut self, flags: &[String]) -> Result<Instant> {
        let Some(installation) = &self.installation else { bail!("only our controller is restarted") };
        self.process = None;
        let pid = self.process.insert(installation.run(flags)?).pid();
        let mut last = (meter::cpu(pid)?, Instant::now());
        while last.1.elapsed() < Duration::from_secs(3) {
            thread::sleep(Duration::from_millis(100));
            let cpu = meter::cpu(pid)?;
            // Renewing a lease takes a tick now and then.
            if cpu > last.0 + 0.015 {
                last = (cpu, Instant::now());
            }
        }
        Ok(last.1)
    }

    pub fn pid(&self) -> Option<u32> {
        self.process.as_ref().map(Process::pid)
    }

    pub fn is_ours(&self) -> bool {
        self.installation.is_some()
    }

    /// Measures a phase that concerns `count` parents. `work` gives the moment at which it ended.
    pub fn measure(
        &mut self,
        phase: &str,
        count: usize,
        work: impl FnOnce(&mut Self) -> Result<Instant>,
    ) -> Result<Row> {
        let pid = Self::pid;
        let server_cpu = |rig: &Self| rig.plane.pids().into_iter().map(meter::cpu).sum::<Result<f64>>();
        self.parts.lock().findings = Default::default();
        let before = meter::requests(&self.plane.api)?;
        let (first_pid, cpu_before, server_before) =
            (pid(self), pid(self).map(meter::cpu).transpose()?, server_cpu(self)?);
        let start = Instant::now();
        let seconds = work(self)?.duration_since(start).as_secs_f64();

        // Requests that trail the last Ready, such as Events, belong to this phase.
        let mut after = BTreeMap::new();
        while let Some(more) = Some(meter::requests(&self.plane.api)?).filter(|now| *now != after) {
            after = more;
            thread::sleep(Duration::from_secs(1));
        }
        after.iter_mut().for_each(|(verb, count)| *count -= before.get(verb).unwrap_or(&0));
        after.retain(|_, count| *count > 0);
        let cpu_before = cpu_before.filter(|_| pid(self) == first_pid).unwrap_or(0.0);
        let mut findings = std::mem::take(&mut self.parts.lock().findings);
        findings.reactions.sort();
        Ok(Row {
            subject: format!("{:?}", self.subject).to_lowercase(),
            phase: phase.into(),
            count,
            seconds,
            requests: after,
            cpu: pid(self).map(meter::cpu).transpose()?.map(|cpu| cpu - cpu_before),
            server_cpu: server_cpu(self)? - server_before,
            memory: pid(self).map(meter::memory).transpose()?,
            reaction_ms: findings.reactions.get(findings.reactions.len() / 2).map(|it| it.as_secs_f64() * 1000.0),
            out_of_order: (self.subject != Subject::Shop).then_some(findings.out_of_order),
        })
    }
}

/// The kubeconfig of an account with every right, whose requests are counted.
fn admin_account(plane: &ControlPlane) -> Result<PathBuf> {
    plane.create_namespace(HOME)?;
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": HOME},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "namespace": HOME, "name": "default"}],
    });
    plane.api.apply("", "bench", &binding)?;
    let kubeconfig = plane.kubeconfig_of_account(HOME, "default")?;
    let account = plane.api.as_user(&kubeconfig)?;
    poll(|| account.list(NAMESPACE, "Part").ok()).context("the binding took no effect")?;
    Ok(kubeconfig)
}

fn start_kro(plane: &ControlPlane, program: &Path, definitions: &Path, graph: &Graph) -> Result<Process> {
    for file in fs::read_dir(definitions).context("--kro-crds")? {
        crds::install(&plane.api, &documents(&fs::read_to_string(file?.path())?))?;
    }
    let mut command = tool(&fs::canonicalize(program).context("--kro")?.to_string_lossy())?;
    command.arg("--kubeconfig").arg(admin_account(plane)?).args([
        "--dynamic-controller-concurrent-reconciles=32",
        // Its defaults would limit it before the API server does.
        "--client-qps=5000",
        "--client-burst=5000",
        "--metrics-bind-address=0",
        "--health-probe-bind-address=0",
        "--pprof-bind-address=0",
        "--zap-log-level=info",
    ]);
    let mut process = Process::spawn(&mut command, &scratch("kro")?.join("log"))?;
    plane.api.apply("", "bench", &graph.for_kro())?;
    let is_ready = |_: &Process| {
        plane.api.get("", "ResourceGraphDefinition/stack").ok().flatten().is_some_and(|it| it.is("Ready"))
    };
    process.started("kro", &is_ready)?;
    Ok(process)
}

/// Applies the graph as a Blueprint, and gives the spec of a Platform that uses it.
fn publish(plane: &ControlPlane, graph: &Graph) -> Result<Value> {
    let schema = json!({"type": "object", "properties": {"version": {"type": "integer", "default": 1}}});
    let blueprint = json!({
        "apiVersion": "platform-operator.dev/v1alpha1",
        "kind": "Blueprint",
        "metadata": {"name": "product"},
        "spec": {"version": "1.0.0", "schema": schema, "components": graph.components()},
    });
    plane.api.apply("", "bench", &blueprint)?;
    poll(|| plane.api.get("", "Blueprint/product").ok()??.is("Ready").then_some(()))
        .context("the Blueprint is not Ready")?;
    Ok(json!({"blueprint": {"name": "product"}}))
}
