//! What is done to a subject, and measured.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use platform_e2e::{Verb, json};

use crate::graph::NAMESPACE;
use crate::report::Row;
use crate::rig::{Rig, Subject};
use crate::threads;

const ONE_AT_A_TIME: usize = 30;
const REST: Duration = Duration::from_secs(35);
const PROBES: usize = 10;

/// In the order in which they run. The fleet is always created.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Phase {
    /// Create and delete a few, one at a time: the reaction time of an idle system
    Single,
    /// Create the whole fleet at once
    Create,
    /// Change every step of every Platform
    Update,
    /// Update all again, and time how soon an edit to another Platform starts
    Fairness,
    /// Do nothing
    Rest,
    /// Kill our controller and start it again
    Restart,
    /// Add unrelated Secrets, ConfigMaps and pods, and compare memory after a restart
    Strangers,
    /// Run extreme Platforms beside the fleet, and time how soon an edit to a quiet one starts
    Neighbours,
    /// Delete the whole fleet at once
    Delete,
}

pub struct Run<'a> {
    pub rig: Rig,
    pub report: &'a mut dyn FnMut(Row),
}

impl Run<'_> {
    pub fn all(&mut self, phases: &[Phase], count: usize, strangers: usize, seed: u64) -> Result<()> {
        let (fleet, mut version) = (self.names("p", count)?, 1);
        let (wanted, ours) = (|phase| phases.contains(&phase), self.rig.is_ours());
        if wanted(Phase::Single) && self.rig.subject != Subject::Shop {
            self.single()?;
        }
        self.measure("create", count, |rig| roll(rig, &fleet, 1))?;
        if count == 1 {
            let platform = self.rig.get(&fleet[0])?;
            let size = |json: &platform_e2e::Value| json.to_string().len() / 1024;
            eprintln!(
                "the object takes {} KiB, of which its status {} KiB",
                size(&platform),
                size(&platform["status"])
            );
        }
        if wanted(Phase::Update) {
            version += 1;
            self.measure("update", count, |rig| roll(rig, &fleet, version))?;
        }
        if wanted(Phase::Fairness) && self.rig.subject != Subject::Shop {
            version += 1;
            self.fairness(&fleet, version)?;
        }
        if wanted(Phase::Rest) && self.rig.pid().is_some() {
            self.measure("rest", count, |_| {
                thread::sleep(REST);
                Ok(())
            })?;
        }
        if wanted(Phase::Restart) && ours {
            (self.report)(self.rig.measure("restart", count, Rig::restart)?);
        }
        if wanted(Phase::Strangers) && ours {
            self.strangers(count, strangers)?;
        }
        if wanted(Phase::Neighbours) && ours && self.rig.subject != Subject::Shop {
            self.neighbours(&fleet, version + 1, seed)?;
        }
        if wanted(Phase::Delete) {
            self.measure("delete", count, |rig| remove(rig, &fleet))?;
        }
        Ok(())
    }

    fn names(&self, prefix: &str, count: usize) -> Result<Vec<String>> {
        let names: Vec<_> = (0..count).map(|n| format!("{prefix}{n}")).collect();
        self.rig.prepare(&names).map(|()| names)
    }

    fn measure(&mut self, phase: &str, count: usize, work: impl FnOnce(&Rig) -> Result<()>) -> Result<()> {
        (self.report)(self.rig.measure(phase, count, |rig| work(rig).map(|()| Instant::now()))?);
        Ok(())
    }

    fn single(&mut self) -> Result<()> {
        let names = self.names("single", ONE_AT_A_TIME + 1)?;
        // The first one pays for discovery and for starting watches.
        roll(&self.rig, &names[..1], 1)?;
        self.measure("single", ONE_AT_A_TIME, |rig| names[1..].chunks(1).try_for_each(|one| roll(rig, one, 1)))?;
        remove(&self.rig, &names)
    }

    /// The time of this row is the longest that an edit waited for its first write.
    fn fairness(&mut self, fleet: &[String], version: i64) -> Result<()> {
        let others = self.names("other", PROBES)?;
        roll(&self.rig, &others, 1)?;
        let mut waits = Waits::default();
        let row = self.rig.measure("fairness", fleet.len(), |rig| {
            let rig = &*rig;
            thread::scope(|scope| {
                let rollout = scope.spawn(|| roll(rig, fleet, version));
                for other in others.iter().take_while(|_| !rollout.is_finished()) {
                    waits.edit(rig, other, 2, "person")?;
                }
                rollout.join().expect("the rollout panicked").map(|()| Instant::now())
            })
        })?;
        (self.report)(Row { seconds: waits.report()?, ..row });
        remove(&self.rig, &others)
    }

    fn strangers(&mut self, count: usize, strangers: usize) -> Result<()> {
        // It makes the controller watch all three kinds. With no kubelet, it stays Progressing.
        let pod = json!({"containers": [{"name": "main", "image": "web"}]});
        let (selector, labelled) = (json!({"matchLabels": {"app": "web"}}), json!({"labels": {"app": "web"}}));
        let deployment = json!({"selector": selector, "template": {"metadata": labelled, "spec": pod}});
        let components = json!([
            {"name": "keys", "secret": {"keys": {"token": {"length": 16}}}},
            {"name": "settings", "resource": {"apiVersion": "v1", "kind": "ConfigMap"}},
            {"name": "web", "resource": {"apiVersion": "apps/v1", "kind": "Deployment", "spec": deployment}},
        ]);
        let platform = json!({
            "apiVersion": "platform-operator.dev/v1alpha1",
            "kind": "Platform",
            "metadata": {"name": "watcher"},
            "spec": {"components": components},
        });
        let api = self.rig.plane.api.clone();
        api.apply(NAMESPACE, "bench", &platform)?;
        self.rig.finish(&|| usize::from(!matches!(api.get(NAMESPACE, "Secret/watcher-keys"), Ok(Some(_)))))?;
        (self.report)(self.rig.measure("restart, no strangers", count, Rig::restart)?);

        (0..10).try_for_each(|n| self.rig.plane.create_namespace(&format!("stranger{n}")))?;
        let add = |n: usize| {
            let (metadata, data) =
                (json!({"name": format!("s{n}"), "labels": {"app": "web"}}), json!({"key": "x".repeat(512)}));
            let (plural, field, body) =
                [("secrets", "stringData", &data), ("configmaps", "data", &data), ("pods", "spec", &pod)][n % 3];
            api.send(
                Verb::Create,
                &format!("/api/v1/namespaces/stranger{}/{plural}", n % 10),
                &json!({"metadata": metadata, field: body}),
            )
        };
        self.measure(&format!("add {strangers} strangers"), count, |_| threads::for_each(strangers, &add))?;
        (self.report)(self.rig.measure("restart, with strangers", count, Rig::restart)?);
        Ok(())
    }
}

/// For each of some edits: the seconds until its first write, and until the API server's watch showed it.
#[derive(Default)]
pub struct Waits(Vec<[f64; 2]>);

impl Waits {
    pub fn edit(&mut self, rig: &Rig, name: &str, version: i64, manager: &str) -> Result<()> {
        thread::sleep(Duration::from_secs(2));
        rig.apply(name, version, manager)?;
        let (edited, started) = (Instant::now(), || rig.parts.lock().written_at(&format!("{name}-db"), version));
        rig.finish(&|| usize::from(started().is_none()))?;
        rig.finish(&|| usize::from(rig.announced_at(name, version).is_none()))?;
        let since = |at: Option<Instant>| at.unwrap_or(edited).saturating_duration_since(edited);
        self.0.push([started(), rig.announced_at(name, version)].map(|at| since(at).as_secs_f64()));
        Ok(())
    }

    /// Prints a summary, and gives the longest wait.
    pub fn report(mut self) -> Result<f64> {
        ensure!(!self.0.is_empty(), "the rollout ended before the first edit; use more Platforms");
        self.0.sort_by(|a, b| a[0].total_cmp(&b[0]));
        let (count, once_shown) =
            (self.0.len(), self.0.iter().map(|[started, shown]| started - shown).fold(0.0, f64::max));
        let ([median, _], [longest, _]) = (self.0[count / 2], self.0[count - 1]);
        eprintln!(
            "{count} edits waited {median:.2} s in the median, and at most {once_shown:.2} s once the API server's watch \
             had shown them"
        );
        Ok(longest)
    }
}

/// Applies a version to all of some parents, and waits until they are Ready.
fn roll(rig: &Rig, names: &[String], version: i64) -> Result<()> {
    threads::for_each(names.len(), &|n| rig.apply(&names[n], version, "gitops"))?;
    rig.finish(&|| rig.behind(names, version))
}

fn remove(rig: &Rig, names: &[String]) -> Result<()> {
    threads::for_each(names.len(), &|n| rig.delete(&names[n]))?;
    rig.finish(&|| rig.remaining(names))
}
