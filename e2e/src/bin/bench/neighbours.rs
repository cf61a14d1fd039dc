//! The phase `neighbours`: extreme Platforms and Blueprints, edited often, beside a quiet fleet.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use platform_e2e::extremes::{Extreme, Shape};
use platform_e2e::process::repository;
use platform_e2e::{Api, Fields, Verb, json, yaml};

use crate::phases::{Run, Waits};
use crate::report::Row;
use crate::rig::Rig;
use crate::{meter, threads};

const NAMESPACES: usize = 4;
const EDITS: usize = 30;
/// Between two edits of the extreme Platforms, which take turns.
const PAUSE: Duration = Duration::from_millis(500);
/// Two sweeps of the caches, after which idle threads have ended too.
const SETTLE: Duration = Duration::from_secs(75);

/// A generated Platform in its namespace.
struct Neighbour(String, Extreme);

impl Run<'_> {
    /// The time of its row is the longest that an edit to a quiet Platform waited for its first write.
    pub fn neighbours(&mut self, fleet: &[String], version: i64, seed: u64) -> Result<()> {
        let (api, renewals) = (self.rig.plane.api.clone(), Arc::new(Mutex::new(Vec::new())));
        let seen = renewals.clone();
        threads::watch(&api, "/apis/coordination.k8s.io/v1/namespaces/subject/leases", move |lease, _| {
            seen.lock().extend(lease.text("/spec/renewTime").parse::<jiff::Timestamp>());
        })?;
        self.rig.restart_with(&["--leader-elect".into(), "--leader-election-namespace=subject".into()])?;
        let pid = self.rig.pid().context("no controller runs")?;
        let [before, _] = meter::memory(pid)?;

        let shapes = Shape::WITHIN_LIMITS.into_iter().chain(Shape::PAST_LIMITS).enumerate();
        let all = Vec::from_iter(
            shapes.map(|(n, it)| Neighbour(format!("extreme{}", n % NAMESPACES), Extreme::new(it, seed))),
        );
        all.iter().take(NAMESPACES).try_for_each(|it| self.rig.plane.create_namespace(&it.0))?;
        let mut waits = Waits::default();
        let row = self.rig.measure("neighbours", fleet.len(), |rig| {
            let (rig, done) = (&*rig, &AtomicBool::new(false));
            thread::scope(|scope| {
                let noise = scope.spawn(|| edit_until(&api, &all, done));
                let edits = fleet.iter().take(EDITS).try_for_each(|name| waits.edit(rig, name, version, "gitops"));
                done.store(true, Ordering::Relaxed);
                noise.join().expect("the edits panicked").and(edits)
            })?;
            rig.finish(&|| all.iter().filter(|it| !it.has_its_outcome(&api)).count())?;
            remove(rig, &all).map(|()| Instant::now())
        })?;
        thread::sleep(SETTLE);

        let [after, peak] = meter::memory(pid).context("the controller has ended")?;
        let gaps = renewals.lock().windows(2).map(|it| it[1].duration_since(it[0]).as_secs_f64()).fold(0.0, f64::max);
        let limit = chart_memory_limit()?;
        eprintln!(
            "memory went from {before:.0} MiB to {peak:.0} and back to {after:.0}; the chart's limit is {limit:.0}"
        );
        eprintln!("the lease, which lasts 15 s, was renewed after {gaps:.1} s at the latest");
        (self.report)(Row { seconds: waits.report()?, memory: Some([after, peak]), ..row });
        ensure!(after > 0.0, "the controller has ended");
        ensure!(peak <= limit, "under the chart's limit, the controller would have been killed");
        Ok(())
    }
}

impl Neighbour {
    fn has_its_outcome(&self, api: &Api) -> bool {
        let platform = api.get(&self.0, &format!("Platform/{}", self.1.name)).ok().flatten().unwrap_or_default();
        let ready = platform.condition("Ready");
        ready["reason"] == self.1.reason && ready["observedGeneration"] == platform.generation()
    }
}

/// Creates all at once, and then edits them and their Blueprints in turn.
fn edit_until(api: &Api, all: &[Neighbour], done: &AtomicBool) -> Result<()> {
    for version in 1.. {
        for Neighbour(namespace, extreme) in all {
            if version > 1 && done.load(Ordering::Relaxed) {
                return Ok(());
            }
            for mut manifest in extreme.prerequisites.iter().cloned().chain([extreme.manifest(version)]) {
                if manifest["kind"] == "Blueprint" {
                    manifest["spec"]["version"] = format!("{version}.0.0").into();
                }
                threads::insist(|| api.apply(namespace, "gitops", &manifest))?;
            }
            thread::sleep(PAUSE * u32::from(version > 1));
        }
    }
    Ok(())
}

fn remove(rig: &Rig, all: &[Neighbour]) -> Result<()> {
    let api = &rig.plane.api;
    for Neighbour(namespace, extreme) in all {
        for manifest in
            [extreme.manifest(1)].iter().chain(extreme.prerequisites.iter().filter(|it| it["kind"] == "Blueprint"))
        {
            api.send(Verb::Delete, &api.path(namespace, &manifest.id())?, &json!({}))?;
        }
    }
    let names = Vec::from_iter(all.iter().map(|it| it.1.name.clone()));
    rig.finish(&|| rig.remaining(&names))?;
    rig.finish(&|| {
        api.list("", "Blueprint").map_or(1, |(left, _)| left.iter().filter(|it| it.name() != "product").count())
    })
}

/// In MiB.
fn chart_memory_limit() -> Result<f64> {
    let values = yaml(&fs::read_to_string(repository().join("charts/platform-operator/values.yaml"))?);
    let limit = values.text("/resources/limits/memory").strip_suffix("Mi").and_then(|it| it.parse().ok());
    limit.context("the chart's memory limit is not in Mi")
}
