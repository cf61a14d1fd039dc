//! From a spec to a [`Program`]: expressions parsed, references checked, and components in dependency order.
//!
//! Compiling needs neither a cluster nor the Platform's name or parameters, so Platforms with the same components
//! can share one program.

pub mod catalog;
mod extent;
mod graph;
mod node;
pub(crate) mod rest;
mod scope;
mod shape;
pub(crate) mod sink;
mod types;
mod vars;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use platform_api::{Any, COMPONENT_TYPES, ComponentTypeSpec, Fields, PlatformSpec, RESERVED_NAMES};
use serde_json::Value;

pub use self::catalog::Types;
pub(crate) use self::node::{Expression, Node};
use self::scope::{Owner, Scope};
pub use self::shape::Shape;
pub(crate) use self::shape::check_schema;
use self::types::Resolver;
pub(crate) use self::types::{CompiledType, ModuleBody, TypeBody, USE};
use crate::expr::vars::Vars;
use crate::expr::{self, Data, Reference};
use crate::kube::{Path, digest, limits, naming};
use crate::model::{Problem, Reason, StatedPolicy, path_of_type};

/// The most steps that a Platform may have. Its status must fit in etcd.
pub const MAX_STEPS: usize = 500;

/// What is compiled: components, vars and outputs, each with the place where the user wrote it.
#[derive(Clone, Debug, Default)]
pub struct Source {
    /// The components.
    pub components: Vec<(Path, Value)>,
    /// The outputs, by name.
    pub outputs: Vec<(String, Path, Value)>,
    /// The OpenAPI schema of `params`, if there is one.
    pub schema: Option<Value>,
    /// The vars, by name.
    pub vars: Vec<(String, Path, Value)>,
    /// What expressions read as `blueprint`, if there is one.
    pub blueprint: Option<Value>,
    /// The name of the BlueprintRevision, if there is one.
    pub revision: Option<String>,
    /// The Blueprint's `podDefaults` and `commonLabels`, with the path of the map that holds them.
    pub defaults: Option<(Path, Value)>,
    /// The types that components may use.
    pub types: Types,
}

impl Source {
    /// What a Platform's own spec holds, without any Blueprint.
    pub fn of(spec: &PlatformSpec) -> Self {
        let components = Path::of("spec.components");
        Self {
            components: spec.components.iter().enumerate().map(|(i, it)| (components.index(i), it.clone())).collect(),
            outputs: Self::named(&spec.outputs, &Path::of("spec.outputs")),
            vars: Self::named(&spec.vars, &Path::of("spec.vars")),
            ..Self::default()
        }
    }

    /// What a type's spec holds.
    fn of_type(spec: &ComponentTypeSpec) -> Self {
        let path = path_of_type(&spec.id());
        Self {
            components: Self::listed(&spec.components, &path.key("components")),
            outputs: Self::named(&spec.outputs, &path.key("outputs")),
            vars: Self::named(&spec.vars, &path.key("vars")),
            schema: spec.schema.as_ref().map(|schema| schema.0.clone().into()),
            ..Self::default()
        }
    }

    /// The items of a list of components that stands at `path`.
    pub(crate) fn listed(components: &[Fields], path: &Path) -> Vec<(Path, Value)> {
        components.iter().enumerate().map(|(index, it)| (path.index(index), it.0.clone().into())).collect()
    }

    /// The entries of a map of outputs or vars that stands at `path`.
    pub(crate) fn named(values: &BTreeMap<String, Any>, path: &Path) -> Vec<(String, Path, Value)> {
        values.iter().map(|(name, it)| (name.clone(), path.key(name), it.0.clone())).collect()
    }
}

/// What the compiler knows of a component type.
#[derive(Clone, Copy, Debug)]
pub struct Signature {
    /// Its field in a component.
    pub name: &'static str,
    /// Its outputs, from that field as written, with expressions unevaluated.
    pub outputs: fn(&Value) -> Shape,
}

/// A checked spec.
#[derive(Debug)]
pub struct Program {
    /// In dependency order, and otherwise as written.
    pub(crate) components: Vec<Compiled>,
    pub(crate) outputs: Vec<CompiledOutput>,
    /// Components by the name that expressions use.
    pub(crate) variables: HashMap<String, usize>,
    /// The schema of `params`, if it names a `format`.
    pub(crate) formats: Option<Value>,
    /// The value of `blueprint`, unless there is none or a component has that name.
    pub(crate) blueprint: Option<Data>,
    /// The name of the BlueprintRevision, if there is one.
    pub(crate) revision: Option<String>,
    /// Tells this spec from any other, for a job that runs on every revision.
    pub(crate) edition: String,
    pub(crate) defaults: Option<CompiledOutput>,
}

#[derive(Debug)]
pub(crate) struct Compiled {
    pub name: String,
    pub path: Path,
    pub type_: Signature,
    /// Its ComponentType, if it says `use`.
    pub uses: Option<Arc<CompiledType>>,
    /// Every field but the four below, which are evaluated at other times.
    pub body: Node,
    pub when: Option<Node>,
    pub for_each: Option<Node>,
    pub ready_when: Option<Node>,
    pub failed_when: Option<Node>,
    /// Its `deletionPolicy` again, which counts even while the rest of the body is not evaluated.
    pub deletion_policy: Node,
    pub stated: StatedPolicy,
    /// Places in [`Program::components`].
    pub depends_on: Vec<usize>,
    /// The references that other components and the outputs make to this one.
    pub referenced: Vec<(Arc<Path>, Reference)>,
}

#[derive(Debug)]
pub(crate) struct CompiledOutput {
    pub name: String,
    pub path: Path,
    pub value: Node,
}

impl Program {
    /// How many components it has.
    pub fn component_count(&self) -> usize {
        self.components.len()
    }

    /// Whether rendering it may run a module.
    pub fn has_modules(&self) -> bool {
        self.components.iter().any(|it| it.uses.as_ref().is_some_and(|it| it.has_module))
    }

    /// Whether each component can be rendered again by itself, as a partial pass does.
    pub(crate) fn is_flat(&self) -> bool {
        self.defaults.is_none() && self.components.iter().all(|it| it.uses.is_none())
    }

    fn expanded_size(&self) -> usize {
        self.components.iter().map(|it| 1 + it.uses.as_ref().map_or(0, |it| it.size)).sum()
    }

    /// What its components, and those of its types, say about deletion.
    pub(crate) fn stated(&self) -> Vec<StatedPolicy> {
        self.components.iter().flat_map(|it| it.all_stated(it.stated.clone())).collect()
    }
}

impl Compiled {
    fn resolve(&mut self, vars: &mut Vars, problems: &mut Vec<Problem>) {
        let mut found = Vec::new();
        let optional = [&mut self.when, &mut self.for_each, &mut self.ready_when, &mut self.failed_when];
        optional.into_iter().flatten().chain([&mut self.body]).for_each(|node| node.resolve(vars, &mut found));
        self.deletion_policy.resolve(vars, &mut found);
        found.dedup();
        report(found, &self.path, problems);
    }

    pub fn expressions(&self) -> Vec<&Expression> {
        let optional = [&self.when, &self.for_each, &self.ready_when, &self.failed_when].into_iter().flatten();
        [&self.body].into_iter().chain(optional).flat_map(Node::expressions).collect()
    }
}

/// Compiles a spec, or returns all that is wrong with it.
pub(crate) fn run(signatures: &[Signature], source: &Source) -> Result<Program, Vec<Problem>> {
    program(&mut Resolver::new(signatures, &source.types), source)
}

fn program(resolver: &mut Resolver, source: &Source) -> Result<Program, Vec<Problem>> {
    let first_of_type = source.components.first().filter(|_| resolver.is_in_type());
    let list = first_of_type.map_or(Path::of("spec.components"), |(path, _)| path.clone());
    if source.components.len() > MAX_STEPS {
        let message = format!("there are more than {MAX_STEPS} components; split the Platform");
        return Err(vec![Problem::new(Reason::TooManySteps, list, message)]);
    }
    extent::check(source, &mut resolver.extent).map_err(|problem| vec![problem])?;
    let mut problems = Vec::new();
    let mut components = Vec::new();
    let mut written = Vec::new();
    let mut scope = Scope {
        variables: HashMap::new(),
        shapes: Vec::new(),
        schema: source.schema.as_ref(),
        has_blueprint: source.blueprint.is_some(),
    };
    for (path, raw) in &source.components {
        let Some(mut component) = parse(resolver.signatures, path, raw, &mut problems) else { continue };
        if component.type_.name == USE.name {
            component.uses = resolver.of_component(path, raw, &mut problems);
        }
        if scope.variables.insert(variable(&component.name), components.len()).is_some() {
            let message = format!("there is already a component named `{}`", component.name);
            problems.push(Problem::invalid(path.key("name"), message));
        }
        let shape = component
            .uses
            .as_ref()
            .map_or_else(|| (component.type_.outputs)(&raw[component.type_.name]), |it| it.outputs());
        scope.shapes.push(if component.for_each.is_some() { Shape::any_key(shape) } else { shape });
        components.push(component);
        written.push(raw);
    }

    // A component that is named `vars` hides the variable.
    let is_hidden = scope.variables.contains_key(expr::vars::NAME);
    let mut vars = (!is_hidden).then(|| vars::compile(&source.vars, &scope, &mut problems));
    if let Some(vars) = &mut vars {
        components.iter_mut().for_each(|component| component.resolve(vars, &mut problems));
    }

    let edges: Vec<_> =
        components.iter().zip(written).map(|(component, raw)| scope.edges(component, raw, &mut problems)).collect();
    let owner = if resolver.is_in_type() { Owner::Var } else { Owner::Output };
    let mut output = |name: &str, path: &Path, value: &Value| {
        let mut found = Vec::new();
        let mut value = Node::parse(value, &mut Path::default(), &mut found);
        if problems.len() < limits::PROBLEMS {
            vars.iter_mut().for_each(|vars| value.resolve(vars, &mut found));
            scope.check_all(&value, owner, &mut found);
        }
        report(found, path, &mut problems);
        CompiledOutput { name: name.into(), path: path.clone(), value }
    };
    let outputs: Vec<_> = source.outputs.iter().map(|(name, path, value)| output(name, path, value)).collect();
    let defaults = source.defaults.as_ref().map(|(path, value)| output("", path, value));
    for (path, expression) in
        defaults.iter().flat_map(|all| all.value.expressions().into_iter().map(|it| (&all.path, it)))
    {
        if expression.references().iter().any(|it| scope.variables.contains_key(&it.root)) {
            let message = "every component gets this, so it can read none; use params, platform or blueprint";
            problems.push(Problem::new(Reason::DependencyCycle, path.join(&expression.path.0), message));
        }
    }

    let in_components = components.iter().map(|component| (&component.path, component.expressions()));
    let mut referenced = vec![Vec::new(); components.len()];
    for (parent, expressions) in in_components.chain(outputs.iter().map(|it| (&it.path, it.value.expressions()))) {
        for expression in expressions {
            let path = Arc::new(parent.join(&expression.path.0));
            for reference in expression.references() {
                if let Some(target) = scope.variables.get(&reference.root) {
                    referenced[*target].push((path.clone(), reference.clone()));
                }
            }
        }
    }
    components.iter_mut().zip(referenced).for_each(|(component, found)| component.referenced = found);

    match graph::sort(components, &edges) {
        // A type's faults are reported only where it is first used.
        Ok(components)
            if problems.is_empty() && components.iter().all(|it| it.uses.is_some() || it.type_.name != USE.name) =>
        {
            let variables = components.iter().enumerate().map(|(i, it)| (variable(&it.name), i)).collect();
            let formats = source.schema.as_ref().filter(|it| it.to_string().contains("\"format\":")).cloned();
            let blueprint = source.blueprint.clone().filter(|_| !scope.variables.contains_key("blueprint"));
            let blueprint = blueprint.map(|it| Data::Json(it.into()));
            // A type's jobs go by the Platform's edition, and a module's answer is compiled in every pass.
            let edition = if resolver.is_in_type() { String::new() } else { edition(source) };
            let revision = source.revision.clone();
            let program = Program { components, outputs, variables, formats, blueprint, revision, edition, defaults };
            if program.expanded_size() <= limits::EXPANDED_COMPONENTS {
                return Ok(program);
            }
            let message =
                format!("with its types, this has more than {} components; split it", limits::EXPANDED_COMPONENTS);
            problems.push(Problem::new(Reason::TooManySteps, list, message));
        }
        Ok(_) => {}
        Err(cycle) => problems.push(cycle),
    }
    problems.dedup();
    Err(problems)
}

fn edition(source: &Source) -> String {
    source.revision.clone().unwrap_or_else(|| {
        let components = BTreeMap::from_iter(source.components.iter().map(|(_, it)| (it["name"].as_str(), it)));
        let vars = Vec::from_iter(source.vars.iter().map(|(name, _, value)| (name, value)));
        digest::of_bytes(serde_json::to_vec(&(Vec::from_iter(components.values()), vars)).unwrap_or_default())
    })
}

/// Adds the problems of what stands at `path`, as far as there is room.
fn report(found: Vec<Problem>, path: &Path, problems: &mut Vec<Problem>) {
    let room = limits::PROBLEMS.saturating_sub(problems.len());
    problems.extend(found.into_iter().take(room).map(|problem| problem.under(path)));
}

fn variable(component: &str) -> String {
    component.replace('-', "_")
}

fn parse(types: &[Signature], path: &Path, raw: &Value, problems: &mut Vec<Problem>) -> Option<Compiled> {
    let name = raw["name"].as_str().unwrap_or_default();
    if RESERVED_NAMES.contains(&name) {
        problems.push(Problem::invalid(path.key("name"), format!("`{name}` is reserved; choose another name")));
        return None;
    }
    if !(naming::is_label(name) && name.len() <= naming::LABEL && name.starts_with(char::is_alphabetic)) {
        let message = "a name is up to 63 lower-case letters, digits and dashes, and starts with a letter";
        problems.push(Problem::invalid(path.key("name"), message));
        return None;
    }
    let types: Vec<_> = types.iter().copied().filter(|type_| !raw[type_.name].is_null()).collect();
    let [type_] = types[..] else {
        let message = format!("`{name}` has {} types; set exactly one of {}", types.len(), COMPONENT_TYPES.join(", "));
        problems.push(Problem::invalid(path.clone(), message));
        return None;
    };

    let mut found = Vec::new();
    let mut fields = raw.as_object()?.clone();
    let [when, for_each, ready_when, failed_when] = extent::BARE_FIELDS.map(|field| {
        let value = fields.remove(field).filter(|value| !value.is_null())?;
        Some(Node::parse_bare(&value, Path::of(field), &mut found))
    });
    let body = Node::parse(&fields.into(), &mut Path::default(), &mut found);
    problems.extend(found.into_iter().map(|problem| problem.under(path)));
    let (name, path) = (name.to_owned(), path.clone());
    let deletion_policy = Node::parse(&raw["deletionPolicy"], &mut Path::of("deletionPolicy"), &mut Vec::new());
    let (stated, (depends_on, referenced)) = (StatedPolicy::of(raw), Default::default());
    Some(Compiled {
        name,
        path,
        type_,
        uses: None,
        body,
        when,
        for_each,
        ready_when,
        failed_when,
        deletion_policy,
        stated,
        depends_on,
        referenced,
    })
}
