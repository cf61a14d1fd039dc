//! What the Platform's owner does: edits, approvals and retries.

use std::collections::BTreeMap;

use platform_api::{Adopt, Phase, StepStatus, names};
use platform_engine::blueprint;
use platform_engine::compile::compile;

use crate::names::version_of;
use crate::run::Run;
use crate::sabotage::Sabotage;
use crate::spec::{BAD, Spec, Type};

impl Run {
    pub fn edit(&mut self) {
        let mut edited = self.spec.clone();
        edited.edit(&self.types, &mut self.random);
        self.apply(edited);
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
            let is_broken = self.cluster.live(&key).is_some_and(|it| version_of(&it) == BAD);
            component.provided &= component.type_ == Type::Postgres || !(is_missing || is_broken);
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
        let stalled = self.stored.as_ref().filter(|it| it.is("Stalled")).and_then(|it| it.condition("Stalled"));
        if let Some((_, token)) =
            stalled.and_then(|it| it.message.split_once("skip-wait=")).filter(|_| self.random.bool())
        {
            self.annotate(names::SKIP_WAIT, token.into());
            self.oracle.data.is_hook_over = true;
            self.log("hook: skipped", String::new());
        }
        let annotations = self.platform.metadata.annotations.get_or_insert_default();
        if self.stored.as_ref().is_some_and(|status| status.is("Ready")) {
            annotations.remove(names::APPROVE);
        } else if !tokens.is_empty() {
            *annotations.entry(names::APPROVE.into()).or_default() += &format!("{},", tokens.join(","));
            self.log("approval", tokens.join(","));
        }
    }

    /// Runs [`Self::kubectl_replace`] with the user's own file, or with an earlier export.
    pub fn replace_platform(&mut self) {
        // A Platform that has lost both its status and its annotations cannot know where its objects are.
        if self.stored.as_ref().is_some_and(|status| !status.steps.is_empty()) {
            let annotations = self.export.clone().filter(|_| self.random.bool());
            self.kubectl_replace(annotations);
        }
    }

    /// `kubectl replace` with an unchanged spec. It sets the Platform's annotations and keeps its status.
    pub fn kubectl_replace(&mut self, annotations: Option<BTreeMap<String, String>>) {
        if annotations.as_ref().is_some_and(|it| it.contains_key(names::RETRY)) {
            self.oracle.jobs.allow_retries();
        }
        self.log(if annotations.is_some() { "kubectl replace: old export" } else { "kubectl replace" }, String::new());
        (self.platform.metadata.annotations, self.is_ledger_old) = (annotations, true);
    }

    pub fn annotate(&mut self, key: &str, value: String) {
        self.platform.metadata.annotations.get_or_insert_default().insert(key.into(), value);
    }
}
