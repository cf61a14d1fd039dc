//! Compiling `vars`, each after those that it reads.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use super::node::{Node, unresolved};
use super::{Owner, Scope, report};
use crate::expr::Error;
use crate::expr::vars::{NAME, Var, Vars};
use crate::kube::{Path, limits};
use crate::model::{Problem, Reason};

/// A var that is wrong counts as null, so that its readers do not repeat its problem.
pub(super) fn compile(written: &[(String, Path, Value)], scope: &Scope, problems: &mut Vec<Problem>) -> Vars {
    let mut vars = Vars::default();
    if let Some((_, path, _)) = written.get(limits::VARS) {
        let message = format!("there are more than {} vars; gather some in a map", limits::VARS);
        problems.push(Problem::new(Reason::TooLarge, path.clone(), message));
        written.iter().for_each(|(name, ..)| vars.define(name, Var::literal(&Value::Null)));
        return vars;
    }
    let mut pending = BTreeMap::new();
    for (name, path, value) in written {
        let mut found = Vec::new();
        let node = Node::parse(value, &mut Path::default(), &mut found);
        report(found, path, problems);
        let references = node.expressions().into_iter().flat_map(|it| it.references());
        let reads = references.filter(|it| it.root == NAME).filter_map(|it| it.path.first().cloned()).collect();
        pending.insert(name.as_str(), Pending { path, node, reads });
    }
    while let Some(first) = pending.keys().next().copied() {
        let chain = chain(first, &pending);
        let Some((name, Pending { path, mut node, .. })) = chain.last().and_then(|it| pending.remove_entry(it)) else {
            break;
        };
        let mut found = Vec::new();
        if let Some(start) = chain.iter().position(|it| *it == name).filter(|start| start + 1 < chain.len()) {
            let message = format!("vars read each other in a circle: {}; break it", chain[start..].join(" -> "));
            found.push(Problem::new(Reason::DependencyCycle, Path::default(), message));
        } else {
            node.resolve(&mut vars, &mut found);
            scope.check_all(&node, Owner::Var, &mut found);
        }
        let var = (found.is_empty() && !vars.is_spent()).then(|| share(node, &mut vars));
        let var = var.and_then(|it| it.map_err(|error| found.push(unresolved(&error, Path::default()))).ok());
        vars.define(name, var.unwrap_or_else(|| Var::literal(&Value::Null)));
        report(found, path, problems);
    }
    vars
}

struct Pending<'a> {
    path: &'a Path,
    node: Node,
    reads: BTreeSet<String>,
}

/// From a var to one that it reads, and so on, up to one that waits for none or is in the chain already.
fn chain<'a>(first: &'a str, pending: &BTreeMap<&'a str, Pending>) -> Vec<&'a str> {
    let (mut chain, mut seen) = (vec![first], BTreeSet::new());
    while let Some(last) = chain.last().copied().filter(|last| seen.insert(*last)) {
        let mut waits_for = pending[last].reads.iter().filter_map(|it| pending.get_key_value(it.as_str()));
        chain.extend(waits_for.next().map(|(name, _)| *name));
    }
    chain
}

fn share(node: Node, vars: &mut Vars) -> Result<Arc<Var>, Error> {
    match node {
        Node::Literal(value) => Ok(Var::literal(&value)),
        Node::Expression(expression) => vars.template(expression.template),
        Node::List(items) => {
            let items = items.into_iter().map(|item| share(item, vars)).collect::<Result<_, _>>()?;
            vars.list(items)
        }
        Node::Map(entries) => {
            let entries = entries.into_iter().map(|(key, value)| Ok((share(key, vars)?, share(value, vars)?)));
            let entries = entries.collect::<Result<_, Error>>()?;
            vars.map(entries)
        }
    }
}
