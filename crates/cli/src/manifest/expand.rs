//! Runs the engine on one Platform, and checks the objects that result.

use jiff::Timestamp;
use platform_api::{Platform, PlatformSpec, Release};
use platform_engine::access::Access;
use platform_engine::compile::{Source, compile};
use platform_engine::object::items;
use platform_engine::problem::{Path, Problem};
use platform_engine::render::{Group, Inputs, Rendering, Step, render};
use platform_engine::schema::{self, Fault};
use platform_engine::{blueprint, edit};
use serde::Deserialize;
use serde_json::Value;

use super::blueprints::{Found, Shelf};
use super::check::Check;
use super::{Expanded, Purpose, Recipe};

impl Recipe {
    /// The recipe of a Platform, on a release if it uses a Blueprint.
    pub fn of(spec: &PlatformSpec, release: Option<&Release>) -> Result<Self, Vec<Problem>> {
        let Some(release) = release else {
            return Ok(Self { source: Source::of(spec), params: spec.parameters.0.clone().into() });
        };
        match (blueprint::source(release, spec), blueprint::parameters(release, &spec.parameters)) {
            (Ok(source), Ok(params)) => Ok(Self { source, params }),
            (source, params) => Err(source.err().into_iter().chain(params.err()).flatten().collect()),
        }
    }
}

impl<'a> Check<'a> {
    pub fn expand(&mut self, value: Value, shelf: &Shelf<'a>) -> Option<Expanded> {
        let platform = Platform::deserialize(&value).map_err(|error| self.unreadable(&value, &error)).ok()?;
        let (release, revision) = match platform.spec.blueprint {
            Some(_) => Some(self.release(&platform, shelf)?).unzip(),
            None => (None, None),
        };
        let recipe = Recipe::of(&platform.spec, release.as_ref()).map_err(|found| self.engine(found)).ok()?;
        let program = compile(&recipe.source).map_err(|found| self.engine(found)).ok()?;

        // Which kinds the controller allows is set when it is installed, so here that is only worth a warning.
        let (lenient, usual) = (Access { any_kind: true, ..Default::default() }, Access::default());
        let (params, view) = (&recipe.params, self.setting.view);
        let inputs = Inputs { platform: &platform, params, view, access: &lenient, now: Timestamp::now() };
        let Rendering { groups, steps, .. } = render(&program, inputs).map_err(|found| self.engine(found)).ok()?;
        for problem in render(&program, Inputs { access: &usual, ..inputs }).err().into_iter().flatten() {
            self.problems.push(self.placed(problem.path, problem.message).warning());
        }
        steps.iter().for_each(|step| self.object(&recipe.source, &groups[step.group], step));
        (!self.has_errors()).then_some(Expanded { platform, recipe, revision, groups, steps })
    }

    /// The components of a Platform that breaks its schema can still be checked, so that one run shows everything.
    fn unreadable(&mut self, value: &Value, error: &serde_json::Error) {
        if !self.has_errors() {
            self.error("spec", error.to_string());
        }
        if value["spec"]["blueprint"].is_null() {
            let components = items(value, "/spec/components").iter().cloned().enumerate();
            let components = components.map(|(index, body)| (Path::of("spec.components").index(index), body)).collect();
            compile(&Source { components, ..Default::default() })
                .err()
                .into_iter()
                .for_each(|found| self.engine(found));
        }
    }

    fn release(&mut self, platform: &Platform, shelf: &Shelf<'a>) -> Option<(Release, String)> {
        let (wanted, field) = (platform.spec.blueprint.as_ref()?, Path::of("spec.blueprint"));
        match shelf.find(platform) {
            Ok(Found::Release { release, revision, document }) => {
                self.blueprint = document;
                return Some((release, revision));
            }
            Ok(Found::Invalid) => {}
            Ok(Found::Refused(problem)) => self.engine(vec![problem]),
            Ok(Found::NotAtHand) => {
                let version = wanted.version.as_ref().map(|it| format!("version {it} of ")).unwrap_or_default();
                let missing = format!("{version}the Blueprint `{}` is not in these files", wanted.name);
                let fix = "add it with another -f, or pass --cluster";
                self.problems.push(match self.setting.purpose {
                    Purpose::Check => self.placed(field, format!("{missing}, so little is checked; {fix}")).warning(),
                    Purpose::Show => self.placed(field, format!("{missing}; {fix}")),
                });
            }
            Err(error) => self.problems.push(self.placed(field, format!("cannot read the Blueprint: {error:#}"))),
        }
        None
    }

    /// Checks a step's object against its kind's schema, and blames the field that the user wrote.
    fn object(&mut self, source: &Source, group: &Group, step: &Step) {
        let Some(desired) = step.desired() else { return };
        let version = desired.target.api_version.rsplit('/').next().unwrap_or_default();
        let written = source.components.iter().find(|(_, component)| component["name"] == group.name.as_str());
        // An app or job can reach its objects' other fields only through overrides.
        let is_fixed =
            |component: &Value| matches!(group.type_name, "app" | "job" | "secret") && component["overrides"].is_null();
        let Some((place, component)) = written.filter(|(_, component)| !is_fixed(component)) else { return };
        let Some(schema) = self.setting.view.schema(&desired.target.key.kind, version).filter(|it| it.is_object())
        else {
            return;
        };
        let step_name = step.name.split_once('.').map_or("", |(_, name)| name);

        let mut manifest = desired.manifest.clone();
        schema::settle(&mut manifest, &schema);
        for fault in self.checker.check_manifest(&manifest, &schema) {
            let start: Vec<_> = (0..fault.path.0.len().min(2)).map(|depth| fault.path.key_at(depth)).collect();
            let fault = if !edit::get(&component["overrides"][step_name], &start).is_null() {
                Fault { path: place.key("overrides").key(step_name).join(&fault.path.0), ..fault }
            } else if group.type_name == "resource" {
                Fault { path: place.key("resource").join(&fault.path.0), ..fault }
            } else {
                let message = format!("in {}, at {}: {}", desired.target.key, fault.path, fault.message);
                Fault { path: place.key(group.type_name), message, in_key: true }
            };
            self.problems.push(self.placed_fault(fault));
        }
    }
}
