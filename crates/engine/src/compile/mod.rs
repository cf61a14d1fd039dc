//! From a spec to a [`Program`]: expressions parsed, references checked, and components in dependency order.
//!
//! Compiling needs neither a cluster nor the Platform's name or parameters, so Platforms with the same components
//! can share one program.

mod extent;
mod graph;
mod node;
mod shape;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use platform_api::{COMPONENT_TYPES, PlatformSpec, RESERVED_NAMES};
use serde_json::Value;

pub(crate) use self::node::{Expression, Node};
pub use self::shape::Shape;
pub(crate) use self::shape::check_schema;
use crate::expr::Reference;
use crate::kube::{Path, limits, naming, nearest, suggest};
use crate::model::StatedPolicy;
use crate::model::{Problem, Reason};

/// The most steps that a Platform may have. Its status must fit in etcd.
pub const MAX_STEPS: usize = 500;

/// What is compiled: components and outputs, each with the place where the user wrote it.
#[derive(Clone, Debug, Default)]
pub struct Source {
    /// The components.
    pub components: Vec<(Path, Value)>,
    /// The outputs, by name.
    pub outputs: Vec<(String, Path, Value)>,
    /// The OpenAPI schema of `params`, if there is one.
    pub schema: Option<Value>,
}

impl Source {
    /// What a Platform's own spec holds, without any Blueprint.
    pub fn of(spec: &PlatformSpec) -> Self {
        let (components, outputs) = (Path::of("spec.components"), Path::of("spec.outputs"));
        Self {
            components: spec.components.iter().enumerate().map(|(i, it)| (components.index(i), it.clone())).collect(),
            outputs: spec.outputs.iter().map(|(name, it)| (name.clone(), outputs.key(name), it.0.clone())).collect(),
            schema: None,
        }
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
    let mut scope = Scope { variables: HashMap::new(), shapes: Vec::new(), schema: source.schema.as_ref() };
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

    let edges: Vec<_> =
        components.iter().zip(written).map(|(component, raw)| scope.edges(component, raw, &mut problems)).collect();
    let outputs = source.outputs.iter().map(|(name, path, value)| {
        let mut found = Vec::new();
        let value = Node::parse(value, &mut Path::default(), &mut found);
        let references = value.expressions().into_iter().flat_map(|it| it.references().iter().map(move |r| (it, r)));
        let faults = references.filter_map(|(expression, it)| scope.check(expression, it, None).err());
        found.extend(faults.take(limits::PROBLEMS.saturating_sub(problems.len())));
        problems.extend(found.into_iter().map(|problem| problem.under(path)));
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
            return Ok(Program { components, outputs, variables, formats });
        }
        Ok(_) => {}
        Err(cycle) => problems.push(cycle),
    }
    problems.dedup();
    Err(problems)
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

/// The names that expressions may use.
struct Scope<'a> {
    variables: HashMap<String, usize>,
    shapes: Vec<Shape>,
    schema: Option<&'a Value>,
}

impl Scope<'_> {
    /// The components that one depends on, each with the field that says so.
    fn edges(&self, component: &Compiled, raw: &Value, problems: &mut Vec<Problem>) -> Vec<(usize, Path)> {
        let (mut edges, mut referred_to) = (Vec::new(), BTreeSet::new());
        for field in ["dependsOn", "job.backupFirst"] {
            let list = component.path.join(&Path::of(field).0);
            let names = field.split('.').fold(raw, |value, key| &value[key]);
            if !names.is_null() && !names.is_array() {
                problems.push(Problem::invalid(list.clone(), "this is a list of component names, not an expression"));
            }
            for (index, name) in names.as_array().into_iter().flatten().enumerate() {
                let name = name.as_str().unwrap_or_default();
                match self.variables.get(&variable(name)) {
                    Some(other) => edges.push((*other, list.index(index))),
                    None if problems.len() >= limits::PROBLEMS => {}
                    None => {
                        let known: BTreeSet<_> = self.variables.keys().map(|it| it.replace('_', "-")).collect();
                        let hint = suggest(name, known.iter().map(String::as_str));
                        let message = format!("there is no component `{name}`{hint}");
                        problems.push(Problem::new(Reason::UnknownReference, list.index(index), message));
                    }
                }
            }
        }
        for expression in component.expressions() {
            for reference in expression.references() {
                if let Some(other) = self.variables.get(&reference.root).filter(|it| referred_to.insert(**it)) {
                    edges.push((*other, component.path.join(&expression.path.0)));
                }
                if problems.len() < limits::PROBLEMS {
                    let checked = self.check(expression, reference, Some(component));
                    problems.extend(checked.err().map(|problem| problem.under(&component.path)));
                }
            }
        }
        edges
    }

    fn check(&self, expression: &Expression, reference: &Reference, owner: Option<&Compiled>) -> Result<(), Problem> {
        let unknown = |message: String| Problem::new(Reason::UnknownReference, expression.path.clone(), message);
        let field = if owner.is_some() { expression.path.key_at(0) } else { "" };
        let root = reference.root.as_str();
        let shape = match root {
            "self" if matches!(field, "readyWhen" | "failedWhen") => return Ok(()),
            "self" => return Err(unknown("`self` exists only in readyWhen and failedWhen".into())),
            "each" if field != "forEach" && owner.is_some_and(|owner| owner.for_each.is_some()) => return Ok(()),
            "each" => return Err(unknown("`each` exists only in a component that has forEach".into())),
            "params" => return self.schema.map_or(Ok(()), |it| shape::check_schema(it, reference).map_err(unknown)),
            "platform" => &Shape::fields(["name", "namespace", "labels"].map(|name| (name, Shape::Any))),
            _ => match self.variables.get(root) {
                Some(index) => &self.shapes[*index],
                None => return Err(unknown(self.unknown_name(reference))),
            },
        };
        if !shape.is_secret(reference).map_err(unknown)? {
            return Ok(());
        }
        let handle = format!("`{root}.{}` is secret", reference.path.join("."));
        let message = if !(owner.is_some() && expression.takes_secrets()) {
            format!("{handle}, so it may stand only in the env or files of an app or job; elsewhere use secretName")
        } else if !reference.passed && !reference.optional {
            format!("{handle} and cannot be computed with; put it in the text, as in \"before-${{...}}-after\"")
        } else {
            return Ok(());
        };
        Err(Problem::new(Reason::SecretMisplaced, expression.path.clone(), message))
    }

    fn unknown_name(&self, reference: &Reference) -> String {
        let root = &reference.root;
        let known: BTreeSet<&str> = self.variables.keys().map(String::as_str).chain(["platform", "params"]).collect();
        if let Some(dashed) = known.iter().find(|name| name.split('_').any(|part| part == root)) {
            return format!("there is no component `{root}`; did you mean `{dashed}`? Expressions write - as _");
        }
        let is_typo = nearest(root, known.iter().copied()).is_some() && root.contains(char::is_lowercase);
        if reference.path.is_empty() && !is_typo {
            return format!("there is no component `{root}`; if this is meant for a shell, write `$${{{root}}}`");
        }
        format!("there is no component `{root}`{}", suggest(root, known))
    }
}
