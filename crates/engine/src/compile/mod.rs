//! From a spec to a [`Program`]: expressions parsed, references checked, and components in dependency order.
//!
//! Compiling needs neither a cluster nor the Platform's name or parameters, so Platforms with the same components
//! can share one program.

mod extent;
mod graph;
mod node;
mod scope;
mod shape;
mod vars;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use platform_api::{Any, COMPONENT_TYPES, PlatformSpec, RESERVED_NAMES};
use serde_json::Value;

pub(crate) use self::node::{Expression, Node};
use self::scope::{Owner, Scope};
pub use self::shape::Shape;
pub(crate) use self::shape::check_schema;
use crate::expr::vars::Vars;
use crate::expr::{self, Data, Reference};
use crate::kube::{Path, limits, naming};
use crate::model::StatedPolicy;
use crate::model::{Problem, Reason};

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
}

#[derive(Debug)]
pub(crate) struct Compiled {
    pub name: String,
    pub path: Path,
    pub type_: Signature,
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
pub(crate) fn run(types: &[Signature], source: &Source) -> Result<Program, Vec<Problem>> {
    if source.components.len() > MAX_STEPS {
        let message = format!("there are more than {MAX_STEPS} components; split the Platform");
        return Err(vec![Problem::new(Reason::TooManySteps, Path::of("spec.components"), message)]);
    }
    extent::check(source).map_err(|problem| vec![problem])?;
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
        let Some(component) = parse(types, path, raw, &mut problems) else { continue };
        if scope.variables.insert(variable(&component.name), components.len()).is_some() {
            let message = format!("there is already a component named `{}`", component.name);
            problems.push(Problem::invalid(path.key("name"), message));
        }
        let shape = (component.type_.outputs)(&raw[component.type_.name]);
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
    let outputs = source.outputs.iter().map(|(name, path, value)| {
        let mut found = Vec::new();
        let mut value = Node::parse(value, &mut Path::default(), &mut found);
        if problems.len() < limits::PROBLEMS {
            vars.iter_mut().for_each(|vars| value.resolve(vars, &mut found));
            scope.check_all(&value, Owner::Output, &mut found);
        }
        report(found, path, &mut problems);
        CompiledOutput { name: name.clone(), path: path.clone(), value }
    });
    let outputs: Vec<_> = outputs.collect();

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
        Ok(components) if problems.is_empty() => {
            let variables = components.iter().enumerate().map(|(i, it)| (variable(&it.name), i)).collect();
            let formats = source.schema.as_ref().filter(|it| it.to_string().contains("\"format\":")).cloned();
            let blueprint = source.blueprint.clone().filter(|_| !scope.variables.contains_key("blueprint"));
            let blueprint = blueprint.map(|it| Data::Json(it.into()));
            return Ok(Program { components, outputs, variables, formats, blueprint });
        }
        Ok(_) => {}
        Err(cycle) => problems.push(cycle),
    }
    problems.dedup();
    Err(problems)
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
