//! What the Platform's owner does: edits, approvals and retries.

use platform_api::{Adopt, Phase, StepStatus, names};
use platform_engine::blueprint;
use platform_engine::compile::compile;

use crate::known_faults::{self, KnownFault};
use crate::run::Run;
use crate::sabotage::Sabotage;
use crate::spec::{BAD, Spec};

impl Run {
    /// Makes a random edit, unless that would run into a known fault.
    pub fn edit(&mut self) {
        let mut edited = self.spec.clone();
        edited.edit(&self.types, &mut self.random);
        match known_faults::excluding(&edited, self) {
            Some(fault) => self.log("excluded edit", fault.name()),
            None => self.apply(edited),
        }
    }

    /// Moves to another spec. Some of the objects that it adds turn out to exist already.
    pub fn apply(&mut self, spec: Spec) {
        self.coverage.edited(&self.spec, &spec);
        let before = std::mem::replace(&mut self.spec, spec);
        self.make_some_by_hand(&before);
        self.publish();
    }

    /// Takes back all that keeps the Platform from being Ready.
    pub fn fix_spec(&mut self) {
        (self.spec.suspend, self.spec.hibernate, self.spec.invalid) = (false, false, false);
        for instance in self.spec.all_instances() {
            let key = self.spec.main_object(&instance);
            let is_missing = self.cluster.live(&key).is_none_or(|it| it.is_terminating());
            let component = self.spec.components.get_mut(&instance.id).unwrap();
            match component.adopt {
                None if self.oracle.adoptions.is_foreign(&key) => component.adopt = Some(Adopt::IfPresent),
                Some(Adopt::Required) if is_missing => component.adopt = Some(Adopt::IfPresent),
                _ => {}
            }
            if component.version == BAD {
                component.version = 0;
            }
        }
        self.publish();
    }

    /// Writes the spec to the Platform, and compiles it as the controller would.
    pub fn publish(&mut self) {
        self.log("spec", self.spec.to_string());
        *self.platform.metadata.generation.get_or_insert(0) += 1;
        let written = match self.sabotage {
            Some(sabotage) => sabotage.forge(&self.spec, &self.platform),
            None => self.spec.platform_json(),
        };
        self.platform.spec = serde_json::from_value(written).unwrap();
        let source = match self.spec.release_json() {
            Some(release) => blueprint::source(&serde_json::from_value(release).unwrap(), &self.platform.spec),
            None => blueprint::standalone(&self.platform.spec),
        };
        self.program = source.and_then(|source| compile(&source));
        // Without its patches, a component of the Blueprint may name one that the Platform has removed.
        if self.sabotage != Some(Sabotage::PatchesAreDropped) {
            assert_eq!(self.program.is_err(), self.spec.invalid, "{:?}", self.program.as_ref().err());
        }
        self.oracle.jobs.allow_retries();
    }

    /// Approves whatever the stored status asks for, and retries the Jobs and Backups that it shows as failed.
    pub fn approve_and_retry(&mut self) {
        let steps = self.stored.iter().flat_map(|status| &status.steps);
        let tokens: Vec<_> = steps.clone().filter_map(|step| step.approval.clone()).collect();
        let can_be_retried = |step: &StepStatus| step.object.iter().any(|it| matches!(&*it.kind, "Job" | "Backup"));
        if steps.into_iter().any(|step| step.phase == Phase::Failed && can_be_retried(step)) {
            self.annotate(names::RETRY, self.cluster.revision.to_string());
            self.oracle.jobs.allow_retries();
            self.log("retry", String::new());
        }
        let annotations = self.platform.metadata.annotations.get_or_insert_default();
        if self.stored.as_ref().is_some_and(|status| status.is("Ready")) {
            annotations.remove(names::APPROVE);
        } else if !tokens.is_empty() {
            *annotations.entry(names::APPROVE.into()).or_default() += &format!("{},", tokens.join(","));
            self.log("approval", tokens.join(","));
        }
    }

    /// Runs [`Self::kubectl_replace`], unless that would run into a known fault.
    pub fn replace_platform(&mut self) {
        // A Platform that has lost both its status and its annotations cannot know where its objects are.
        let has_status = self.stored.as_ref().is_some_and(|status| !status.steps.is_empty());
        if has_status && !(KnownFault::ReplaceRerunsJobs.is_excluded() && self.oracle.jobs.any_has_completed()) {
            self.kubectl_replace();
        }
    }

    /// `kubectl replace` with the unchanged file, which drops the Platform's annotations and keeps its status.
    pub fn kubectl_replace(&mut self) {
        self.platform.metadata.annotations = None;
        self.log("kubectl replace", String::new());
    }

    pub fn annotate(&mut self, key: &str, value: String) {
        self.platform.metadata.annotations.get_or_insert_default().insert(key.into(), value);
    }
}
