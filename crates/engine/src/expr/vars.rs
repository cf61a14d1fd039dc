//! `vars`: named values, which take the place of each reference to them before anything is evaluated.
//!
//! So an expression that reads a var has that var's references as its own, and with them its dependencies and the
//! checks of its secrets. A var is evaluated only where it is read, and only the part of it that is read.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use cel::Value;
use serde_json::Value as Json;

pub(crate) use super::syntax::Var;
use super::syntax::{Base, Body, Node, Path, Read};
use super::value::Cursor;
use super::{Error, Part, Reference, Template};
use crate::kube::limits::{VAR_DEPTH, VAR_REFERENCES};
use crate::kube::suggest;

/// The variable.
pub(crate) const NAME: &str = "vars";

/// The vars that are defined so far.
#[derive(Default)]
pub(crate) struct Vars {
    defined: BTreeMap<String, Arc<Var>>,
    /// How many references have been copied. A small spec could otherwise fill the memory with them.
    copied: usize,
}

impl Var {
    pub fn literal(value: &Json) -> Arc<Self> {
        Arc::new(Self { body: Body::Literal(Cursor::Json(value).to_value()), references: Vec::new(), depth: 1 })
    }

    fn as_text(&self) -> Option<&str> {
        if let Body::Literal(Value::String(text)) = &self.body { Some(text) } else { None }
    }
}

impl Vars {
    pub fn define(&mut self, name: &str, var: Arc<Var>) {
        self.defined.insert(name.into(), var);
    }

    /// A var of a template that has been through [`Self::resolve`].
    pub fn template(&mut self, template: Template) -> Result<Arc<Var>, Error> {
        let (references, depth) = (template.references.clone(), template.depth);
        self.var(Body::Template(template), references, depth)
    }

    pub fn list(&mut self, items: Vec<Arc<Var>>) -> Result<Arc<Var>, Error> {
        let (references, depth) = gather(items.iter());
        self.var(Body::List(items), references, depth)
    }

    pub fn map(&mut self, entries: Vec<(Arc<Var>, Arc<Var>)>) -> Result<Arc<Var>, Error> {
        let (references, depth) = gather(entries.iter().flat_map(|(key, value)| [key, value]));
        let fields = entries.iter().map(|(key, value)| Some((key.as_text()?.to_owned(), value.clone())));
        let fields = fields.collect::<Option<_>>();
        self.var(fields.map_or(Body::Map(entries), Body::Fields), references, depth)
    }

    fn var(&mut self, body: Body, mut references: Vec<Reference>, depth: usize) -> Result<Arc<Var>, Error> {
        self.copy(references.len())?;
        if depth >= VAR_DEPTH {
            let message =
                format!("with the vars that it reads, this nests more than {VAR_DEPTH} levels deep; flatten it");
            return Err(Error::Limit(message));
        }
        let mut seen = HashSet::new();
        references.retain(|it| seen.insert(it.clone()));
        Ok(Arc::new(Var { body, references, depth: depth + 1 }))
    }

    /// Whether so much has been copied that nothing more can be resolved.
    pub fn is_spent(&self) -> bool {
        self.copied > VAR_REFERENCES
    }

    fn copy(&mut self, count: usize) -> Result<(), Error> {
        self.copied += count;
        if self.is_spent() {
            let fix = "read only the fields that are needed, or use forEach";
            return Err(Error::Limit(format!("vars bring more than {VAR_REFERENCES} references into the spec; {fix}")));
        }
        Ok(())
    }

    /// Puts the vars that a template reads into it.
    pub fn resolve(&mut self, template: &mut Template) -> Result<(), Error> {
        let mut depth = 0;
        for part in &mut template.parts {
            if let Part::Expression { tree, .. } = part {
                depth = depth.max(self.node(tree)?);
            }
        }
        if template.references.iter().any(|it| it.root == NAME) {
            *template = Template::of(std::mem::take(&mut template.parts));
        }
        template.depth = depth;
        Ok(())
    }

    /// Returns the node's depth.
    fn node(&mut self, node: &mut Node) -> Result<usize, Error> {
        let is_tested = matches!(node, Node::Has(_));
        let (mut depth, mut children) = (0, Vec::new());
        match node {
            Node::Constant(_) => {}
            Node::Path(path) | Node::Has(path) => {
                if matches!(&path.base, Base::Free(name) if name == NAME) {
                    path.base = Base::Var(self.read(path, is_tested)?.into());
                }
                match &mut path.base {
                    Base::Var(read) => depth = read.var.depth,
                    Base::Computed(base) => children.push(&mut **base),
                    Base::Free(_) | Base::Bound(_) => {}
                }
                children.extend(path.keys.iter_mut().map(|key| &mut key.node));
            }
            Node::List(items) => children.extend(items.iter_mut().map(|item| &mut item.node)),
            Node::Map(entries) => children.extend(entries.iter_mut().flat_map(|(key, item)| [key, &mut item.node])),
            Node::If(parts) => children.extend(parts.iter_mut()),
            Node::Or { sides, .. } => children.extend(sides.iter_mut()),
            Node::Logic { operands: nodes, .. } | Node::Call { args: nodes, .. } => children.extend(nodes),
            Node::Loop(each) => children.extend([&mut each.range, &mut each.body].into_iter().chain(&mut each.filter)),
        }
        children.into_iter().try_fold(depth, |depth, child| Ok(depth.max(self.node(child)?))).map(|depth| depth + 1)
    }

    /// Follows a path into the vars as far as both are written out, and takes those keys off it.
    fn read(&mut self, path: &mut Path, is_tested: bool) -> Result<Read, Error> {
        let (mut name, mut optional, mut found) = (NAME.to_owned(), false, None::<Arc<Var>>);
        while let Some(key) = path.keys.first() {
            let Node::Constant(Value::String(field)) = &key.node else { break };
            let fields = match found.as_ref().map(|var| &var.body) {
                None => &self.defined,
                Some(Body::Fields(fields)) => fields,
                Some(_) => break,
            };
            optional |= key.optional;
            found = Some(match fields.get(field.as_str()) {
                Some(var) => Arc::clone(var),
                None if optional || is_tested => Var::literal(&Json::Null),
                None => {
                    let hint = suggest(field, fields.keys().map(String::as_str));
                    return Err(Error::Missing(format!("`{name}` has no `{field}`{hint}")));
                }
            });
            name = format!("{name}.{field}");
            path.keys.remove(0);
        }
        let var = found.ok_or_else(|| Error::Missing("name one var, as in `vars.image`".into()))?;
        self.copy(var.references.len())?;
        Ok(Read { name, var, optional })
    }
}

/// The references of the parts of a list or map, and the depth of the deepest.
fn gather<'a>(parts: impl Iterator<Item = &'a Arc<Var>> + Clone) -> (Vec<Reference>, usize) {
    let references = parts.clone().flat_map(|part| part.references.iter().cloned()).collect();
    (references, parts.map(|part| part.depth).max().unwrap_or(0))
}
