//! Finding and compiling the types that a spec uses, each once.

use std::collections::BTreeMap;
use std::sync::Arc;

use platform_api::{ComponentTypeSpec, TypeId};
use serde_json::Value;

use super::catalog::{Types, used_by};
use super::extent::Extent;
use super::{Compiled, Program, Shape, Signature, Source};
use crate::kube::limits::{PROBLEMS, TYPE_DEPTH};
use crate::kube::{Path, suggest};
use crate::model::{Problem, Reason, Stated, StatedPolicy, path_of_type};

/// The field of a component that uses a type.
pub const USE: Signature = Signature { name: "use", outputs: |_| Shape::Any };

/// One version of a type.
#[derive(Debug)]
pub struct CompiledType {
    pub id: TypeId,
    pub schema: Option<Value>,
    pub body: TypeBody,
    /// How many components it has with all its types expanded.
    pub size: usize,
    /// How many types lie inside each other in it, itself included.
    height: usize,
    pub has_module: bool,
}

#[derive(Debug)]
pub enum TypeBody {
    Components(Arc<Program>),
    Module(Box<ModuleBody>),
}

#[derive(Debug)]
pub struct ModuleBody {
    pub sha256: String,
    /// The type's own vars and outputs, which are compiled with each answer.
    source: Source,
    /// The types that an answer may use.
    uses: BTreeMap<TypeId, Arc<CompiledType>>,
}

impl CompiledType {
    pub(super) fn outputs(&self) -> Shape {
        match &self.body {
            TypeBody::Components(it) => Shape::fields(it.outputs.iter().map(|it| (it.name.as_str(), Shape::Any))),
            TypeBody::Module(_) => Shape::Any,
        }
    }
}

impl Compiled {
    /// What it says about deletion and, if it uses a type, what that type's components say, as far as it is written out.
    pub fn all_stated(&self, mut own: StatedPolicy) -> Vec<StatedPolicy> {
        let inner = match self.uses.as_ref().map(|it| &it.body) {
            Some(TypeBody::Components(program)) => program.stated(),
            // Any of a module's components may say `Retain`.
            Some(TypeBody::Module(_)) if own.policy == Stated::Unset => {
                own.policy = Stated::Unknown;
                Vec::new()
            }
            _ => Vec::new(),
        };
        let inner = Vec::from_iter(inner.into_iter().map(|it| it.inside(&own)));
        [own].into_iter().chain(inner).collect()
    }
}

impl ModuleBody {
    /// Compiles the components and outputs that the module has given.
    pub fn compile(&self, signatures: &[Signature], answer: Source) -> Result<Program, Vec<Problem>> {
        let mut source = Source { components: answer.components, ..self.source.clone() };
        source.outputs.retain(|(name, ..)| answer.outputs.iter().all(|(other, ..)| other != name));
        source.outputs.extend(answer.outputs);
        let done = self.uses.iter().map(|(id, it)| (id.clone(), Some(it.clone()))).collect();
        let mut resolver = Resolver { catalog: None, done, ..Resolver::new(signatures, &source.types) };
        super::program(&mut resolver, &source)
    }
}

pub(super) struct Resolver<'a> {
    pub signatures: &'a [Signature],
    /// `None` for the answer of a module, which may use only what is `done`.
    catalog: Option<&'a Types>,
    /// `None` stands for a type whose faults have been reported.
    done: BTreeMap<TypeId, Option<Arc<CompiledType>>>,
    /// The types that are being compiled, the outermost first.
    open: Vec<TypeId>,
    /// The limits on expressions hold for a spec and its types together.
    pub extent: Extent,
}

impl<'a> Resolver<'a> {
    pub fn new(signatures: &'a [Signature], catalog: &'a Types) -> Self {
        Self { signatures, catalog: Some(catalog), done: BTreeMap::new(), open: Vec::new(), extent: Extent::default() }
    }

    /// Whether what is being compiled belongs to a type.
    pub fn is_in_type(&self) -> bool {
        self.catalog.is_none() || !self.open.is_empty()
    }

    /// The type of a component that says `use`.
    pub fn of_component(&mut self, path: &Path, raw: &Value, problems: &mut Vec<Problem>) -> Option<Arc<CompiledType>> {
        for field in ["readyWhen", "failedWhen"].into_iter().filter(|field| !raw[field].is_null()) {
            let message = "a type has no one object for `self`; put this on a component inside the type";
            problems.push(Problem::invalid(path.key(field), message));
        }
        for field in ["type", "version"] {
            if raw["use"][field].as_str().is_none_or(|it| it.contains("${")) {
                let message = format!("write the {field} out as text, as in {{type: valkey, version: \"1.0.0\"}}");
                problems.push(Problem::invalid(path.key("use").key(field), message));
                return None;
            }
        }
        let before = problems.len();
        let found = self.resolve(&used_by(raw.as_object()?)?, &path.key("use"), problems);
        let inner = problems.split_off(before);
        problems.extend(inner.into_iter().map(|it| it.used_by(path)));
        found
    }

    pub fn resolve(&mut self, id: &TypeId, field: &Path, problems: &mut Vec<Problem>) -> Option<Arc<CompiledType>> {
        let mut refuse = |reason, field, message: String| {
            problems.extend((problems.len() < PROBLEMS).then(|| Problem::new(reason, field, message)));
            None
        };
        if let Some(start) = self.open.iter().position(|it| it == id) {
            let circle = Vec::from_iter(self.open[start..].iter().chain([id]).map(TypeId::to_string)).join(" -> ");
            let message = format!("types use each other in a circle: {circle}; remove one of these uses");
            return refuse(Reason::DependencyCycle, field.clone(), message);
        }
        let known = self.done.get(id);
        if self.open.len() + known.and_then(Option::as_ref).map_or(1, |it| it.height) > TYPE_DEPTH {
            let message = format!("this puts more than {TYPE_DEPTH} types inside each other; merge some of them");
            return refuse(Reason::TooLarge, field.clone(), message);
        }
        if let Some(known) = known {
            return known.clone();
        }
        let Some(catalog) = self.catalog else {
            return refuse(Reason::TypeNotFound, field.clone(), format!("{id} is not in the type's wasm.uses; add it"));
        };
        let Some(spec) = catalog.get(id) else {
            let (name, message) = missing(id, catalog);
            return refuse(Reason::TypeNotFound, field.key(name), message);
        };
        self.open.push(id.clone());
        let compiled = self.compile(spec).map(Arc::new).map_err(|found| problems.extend(found)).ok();
        self.open.pop();
        self.done.insert(id.clone(), compiled.clone());
        compiled
    }

    fn compile(&mut self, spec: &ComponentTypeSpec) -> Result<CompiledType, Vec<Problem>> {
        let (id, source) = (spec.id(), Source::of_type(spec));
        let (schema, path) = (source.schema.clone(), path_of_type(&id));
        let Some(wasm) = &spec.wasm else {
            let program = super::program(self, &source)?;
            let used = || program.components.iter().filter_map(|it| it.uses.as_deref());
            let (height, has_module) = (1 + used().map(|it| it.height).max().unwrap_or(0), program.has_modules());
            let size = program.expanded_size();
            return Ok(CompiledType {
                id,
                schema,
                body: TypeBody::Components(program.into()),
                size,
                height,
                has_module,
            });
        };
        let (mut problems, field) = (Vec::new(), path.key("wasm").key("uses"));
        let declared = wasm.uses.iter().enumerate();
        let uses: Vec<_> =
            declared.map(|(at, id)| Some((id.clone(), self.resolve(id, &field.index(at), &mut problems)?))).collect();
        let uses: BTreeMap<_, _> = uses.into_iter().collect::<Option<_>>().ok_or(problems)?;
        let height = 1 + uses.values().map(|it| it.height).max().unwrap_or(0);
        let body = TypeBody::Module(ModuleBody { sha256: wasm.sha256.clone(), source, uses }.into());
        Ok(CompiledType { id, schema, body, size: 1, height, has_module: true })
    }
}

/// The field that is most likely wrong, and the message.
fn missing(TypeId { type_, version }: &TypeId, catalog: &Types) -> (&'static str, String) {
    let versions = Vec::from_iter(catalog.iter().filter(|it| it.type_ == *type_).map(|it| it.version.as_str()));
    if versions.is_empty() {
        let names = std::collections::BTreeSet::from_iter(catalog.iter().map(|it| it.type_.as_str()));
        let hint = crate::kube::nearest(type_, names).map_or("; apply it".into(), |it| suggest(type_, [it]));
        return ("type", format!("there is no ComponentType {type_} {version}{hint}"));
    }
    ("version", format!("there is no ComponentType {type_} {version}; apply it, or use {}", versions.join(" or ")))
}
