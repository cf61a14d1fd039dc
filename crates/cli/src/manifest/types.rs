//! The ComponentTypes that the specs in some files can use: those in the files, then those in the cluster.

use std::collections::HashMap;
use std::io::Read;
use std::path::Path as FilePath;

use platform_api::{ComponentModuleSpec, ComponentTypeSpec, MODULE_LABEL};
use platform_engine::expr::validate::Checker;
use platform_engine::fleet::blueprint::{Findings, review_type};
use platform_engine::kube::{LoadedModule, Path, edit, text};
use platform_engine::wasm::{self, MODULE_SIZE, Module, parts};
use platform_inspect::types::{self, COMPONENT_TYPE, MODULE};
use serde::Deserialize;
use serde_json::Value;

use super::check::{Check, Context, Library, Origin};
use crate::input::{Document, Input, Problem};
use crate::term;

/// The modules of the types in some files, by SHA-256.
#[derive(Default)]
pub struct Modules {
    pub compiled: HashMap<String, LoadedModule>,
    /// The bytes of those that came from a `wasm.file`.
    pub files: HashMap<String, Vec<u8>>,
}

impl Modules {
    /// Reads each type's `wasm.file`, and sets its `sha256`. A module may also stand in the files as its parts.
    pub fn read(Input { documents, problems }: &mut Input) -> Self {
        let mut modules = Self::default();
        let uploaded = Vec::from_iter(documents.iter().filter(|it| it.kind() == MODULE).filter_map(|it| {
            let label = it.value["metadata"]["labels"][MODULE_LABEL].as_str()?.to_owned();
            Some((label, ComponentModuleSpec::deserialize(&it.value["spec"]).ok()?))
        }));
        for document in documents.iter_mut().filter(|it| it.kind() == COMPONENT_TYPE) {
            let sha256 = text(&document.value, "/spec/wasm/sha256").to_owned();
            let own = Vec::from_iter(
                uploaded.iter().filter(|(label, _)| label == parts::label(&sha256)).map(|(_, it)| it.clone()),
            );
            if !own.is_empty() {
                modules.compiled.insert(sha256.clone(), parts::join(&sha256, own).map(Into::into));
            } else if let Some(file) = document.value["spec"]["wasm"]["file"].as_str() {
                let added = modules.add(&document.folder().join(file), &sha256).unwrap_or_else(|message| {
                    problems.push(document.problem(&Path::of("spec.wasm.file"), message));
                    "0".repeat(64)
                });
                // The file's name means nothing in a cluster, and must not make two pushes of one module differ.
                edit::set(&mut document.value, &["spec", "wasm", "sha256"], added);
                edit::take(&mut document.value, &["spec", "wasm", "file"]);
            }
        }
        modules
    }

    /// Gives the file's SHA-256, which must be the `expected` one unless that is empty.
    fn add(&mut self, file: &FilePath, expected: &str) -> Result<String, String> {
        let (mut bytes, name) = (Vec::new(), file.display());
        let read = std::fs::File::open(file).and_then(|it| it.take(MODULE_SIZE as u64 + 1).read_to_end(&mut bytes));
        read.map_err(|error| format!("cannot read {name}: {error}; build it first, or correct the path"))?;
        let module = Module::compile(&bytes).map_err(|why| format!("{name} cannot be run: {why}"))?;
        let sha256 = wasm::sha256(&bytes);
        if !expected.is_empty() && expected != sha256 {
            return Err(format!("{name} has the SHA-256 {sha256}; build it again, or correct sha256"));
        }
        self.compiled.insert(sha256.clone(), Ok(module.into()));
        self.files.insert(sha256.clone(), bytes);
        Ok(sha256)
    }
}

impl<'a> Library<'a> {
    /// Checks the types among some documents.
    pub fn read(documents: &'a [Document], checker: &Checker, context: &Context, problems: &mut Vec<Problem>) -> Self {
        let mut library = Self::default();
        // The cluster is asked only if needed: someone who may not list types can still check other Platforms.
        let is_needed = documents.iter().any(|it| it.kind() == COMPONENT_TYPE || says_use(&it.value["spec"]));
        match context.cluster.filter(|_| is_needed).map(types::read) {
            Some(Ok(live)) => library.types = live,
            Some(Err(error)) => term::warn(format!("not checked: {error}")),
            None => {}
        }
        let none = Library::default();
        for document in documents.iter().filter(|it| it.kind() == COMPONENT_TYPE) {
            let mut check = Check::new(document, Origin::Direct, checker, context, &none);
            let manifest = check.admit().unwrap_or_default();
            if let Ok(spec) = ComponentTypeSpec::deserialize(&manifest["spec"]) {
                if library.types.get(&spec.id()).is_some_and(|known| **known != spec) {
                    check.error(
                        "spec.version",
                        format!("{} exists with another spec, and a version never changes; raise it", spec.id()),
                    );
                }
                library.written.push((document, spec.id(), manifest));
                library.types.extend([spec]);
            }
            problems.extend(check.problems);
        }
        for (document, _, manifest) in &library.written {
            let Ok(spec) = ComponentTypeSpec::deserialize(&manifest["spec"]) else { continue };
            let (mut check, Findings { problems: faults, warnings }) =
                (Check::new(document, Origin::Direct, checker, context, &library), review_type(&spec, &library.types));
            check.add_all(faults);
            warnings.into_iter().for_each(|warning| check.problems.push(check.locate(warning).warning()));
            problems.extend(check.problems);
        }
        library
    }
}

/// Whether the spec of a Platform, a Blueprint or an instance of an own kind has a `use` anywhere.
fn says_use(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.iter().any(|(key, it)| key == "use" || says_use(it)),
        Value::Array(items) => items.iter().any(says_use),
        _ => false,
    }
}
