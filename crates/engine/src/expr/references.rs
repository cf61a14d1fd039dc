//! The free variables of an expression, from which the graph gets its edges.

use cel::Value;

use super::Reference;
use super::syntax::{Base, Node, Path};

/// What becomes of a value.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Use {
    /// It goes straight to the result.
    Passed,
    Computed,
    /// `has()` asks whether it is there.
    Tested,
}

/// Adds the references in `node`.
pub(super) fn collect(node: &Node, usage: Use, found: &mut Vec<Reference>) {
    let mut computed = |node| collect(node, Use::Computed, found);
    match node {
        Node::Constant(_) => {}
        Node::Path(path) => collect_path(path, usage, found),
        Node::Has(path) => collect_path(path, Use::Tested, found),
        Node::List(items) => items.iter().map(|item| &item.node).for_each(computed),
        Node::Map(entries) => entries.iter().for_each(|(key, value)| {
            collect(key, Use::Computed, found);
            collect(&value.node, usage, found);
        }),
        Node::Call { function, args, .. } if function == "merge" => {
            args.iter().for_each(|it| collect(it, usage, found))
        }
        Node::Logic { operands: nodes, .. } | Node::Call { args: nodes, .. } => nodes.iter().for_each(computed),
        Node::Loop(each) => [&each.range].into_iter().chain(&each.filter).chain([&each.body]).for_each(computed),
        Node::Or { sides, .. } => sides.iter().for_each(|side| collect(side, usage, found)),
        Node::If(parts) => {
            computed(&parts[0]);
            parts[1..].iter().for_each(|branch| collect(branch, usage, found));
        }
    }
}

fn collect_path(Path { base, keys }: &Path, usage: Use, found: &mut Vec<Reference>) {
    match base {
        Base::Free(root) => {
            let path: Vec<_> = keys.iter().map_while(|key| constant(&key.node)).collect();
            let optional = usage == Use::Tested || keys.iter().take(path.len()).any(|key| key.optional);
            found.push(Reference {
                root: root.clone(),
                optional,
                passed: usage == Use::Passed && path.len() == keys.len(),
                path,
            });
        }
        Base::Bound(_) => {}
        Base::Var(read) => found.extend(read.var.references.iter().map(|it| Reference {
            optional: it.optional || usage == Use::Tested,
            passed: it.passed && usage == Use::Passed,
            ..it.clone()
        })),
        Base::Computed(node) => collect(node, Use::Computed, found),
    }
    keys.iter().for_each(|key| collect(&key.node, Use::Computed, found));
}

fn constant(key: &Node) -> Option<String> {
    match key {
        Node::Constant(Value::String(name)) => Some(name.to_string()),
        Node::Constant(Value::Int(index)) => Some(index.to_string()),
        _ => None,
    }
}
