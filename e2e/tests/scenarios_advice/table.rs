//! Runs the cases of a table side by side on one controller, so that their waits overlap.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;
use std::time::{Duration, Instant};

use platform_e2e::process::patience;
use platform_e2e::*;

use crate::case::{Case, Stage};
use crate::subject::{Subject, TABLE};

/// Spares the API server while every case waits.
const PAUSE: Duration = Duration::from_millis(150);

pub struct Table {
    setup: Setup,
    pub cases: Vec<Case>,
}

impl Table {
    pub fn of(cases: impl IntoIterator<Item = Case>) -> Self {
        Self { setup: Scenario::with(), cases: cases.into_iter().collect() }
    }

    pub fn on(self, setup: Setup) -> Self {
        Self { setup, ..self }
    }

    /// Fails with a report of every case that failed.
    pub fn run(self, name: &str) {
        let name = name.replace('_', "-");
        let scenario = self.setup.namespace(&name).flags(&format!("--watch-label-selector {TABLE}={name}")).start();
        let stem = name.replace('-', "");
        let mut runs: Vec<_> = (self.cases.iter().enumerate())
            .map(|(index, case)| Run::new(case, Subject::new(&scenario, format!("{stem}{index}"))))
            .collect();
        let mut failures = Vec::new();
        while !runs.is_empty() {
            thread::sleep(PAUSE);
            let platforms = scenario.list("Platform");
            runs.retain_mut(|run| {
                run.subject.platform = platforms.iter().find(|it| it.name() == run.subject.name).cloned().into();
                let progress = run.advance().map_err(|why| failures.push(run.report(&why)));
                progress.is_ok() && !run.left.is_empty()
            });
        }
        assert!(failures.is_empty(), "{} cases failed:\n{}", failures.len(), failures.join("\n"));
    }
}

struct Run<'a> {
    case: &'a Case,
    subject: Subject<'a>,
    left: &'a [Stage],
    since: Instant,
}

impl<'a> Run<'a> {
    fn new(case: &'a Case, subject: Subject<'a>) -> Self {
        Self { case, subject, left: &case.stages, since: Instant::now() }
    }

    /// Tries the next stage. The one after it must wait for the next list of Platforms, which shows what this one did.
    fn advance(&mut self) -> Result<(), String> {
        let Some((stage, rest)) = self.left.split_first() else { return Ok(()) };
        match catch_unwind(AssertUnwindSafe(|| (stage.attempt)(&self.subject))) {
            Ok(true) => (self.left, self.since) = (rest, Instant::now()),
            Ok(false) if self.since.elapsed() < patience() => {}
            Ok(false) => return Err(format!("timed out waiting for {}", stage.what)),
            Err(panic) => return Err(format!("{}: {}", stage.what, panic.downcast_ref().unwrap_or(&String::new()))),
        }
        Ok(())
    }

    fn report(&self, why: &str) -> String {
        let stage = self.case.stages.len() - self.left.len();
        format!("{}, stage {stage}: {why}{}", self.case.written_at, self.subject.describe())
    }
}
