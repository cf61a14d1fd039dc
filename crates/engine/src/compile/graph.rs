//! The order of components, and cycles among them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use petgraph::Direction::Incoming;
use petgraph::algo::{astar, kosaraju_scc};
use petgraph::graph::{DiGraph, NodeIndex};

use super::Compiled;
use crate::kube::Path;
use crate::model::{Problem, Reason};

/// An edge leads from a component to one that it depends on, and carries the field that says so.
type Graph<'a> = DiGraph<(), &'a Path>;

/// Puts dependencies first and otherwise keeps the written order, which is the order that status shows.
pub fn sort(components: Vec<Compiled>, edges: &[Vec<(usize, Path)>]) -> Result<Vec<Compiled>, Problem> {
    let mut graph = Graph::new();
    let nodes: Vec<_> = components.iter().map(|_| graph.add_node(())).collect();
    for (from, targets) in nodes.iter().zip(edges) {
        let mut seen = std::collections::HashSet::new();
        for (to, path) in targets.iter().filter(|(to, _)| seen.insert(*to)) {
            graph.add_edge(*from, nodes[*to], path);
        }
    }

    let mut unmet: Vec<usize> = nodes.iter().map(|node| graph.neighbors(*node).count()).collect();
    let mut free: BinaryHeap<_> = nodes.iter().filter(|node| unmet[node.index()] == 0).copied().map(Reverse).collect();
    let mut place = vec![0; nodes.len()];
    let mut placed = 0;
    while let Some(Reverse(node)) = free.pop() {
        place[node.index()] = placed;
        placed += 1;
        for dependent in graph.neighbors_directed(node, Incoming) {
            unmet[dependent.index()] -= 1;
            if unmet[dependent.index()] == 0 {
                free.push(Reverse(dependent));
            }
        }
    }
    if placed < nodes.len() {
        let (cycle, field) = cycle(&graph).unwrap_or_default();
        let names: Vec<&str> = cycle.iter().map(|node| components[node.index()].name.as_str()).collect();
        let message = format!("components depend on each other: {}; remove one of these edges", names.join(" -> "));
        return Err(Problem::new(Reason::DependencyCycle, field, message));
    }

    let mut sorted: Vec<_> = place.iter().zip(components).zip(&nodes).collect();
    sorted.sort_by_key(|((place, _), _)| **place);
    let sorted = sorted.into_iter().map(|((_, mut component), node)| {
        component.depends_on = graph.neighbors(*node).map(|dependency| place[dependency.index()]).collect();
        component.depends_on.sort_unstable();
        component
    });
    Ok(sorted.collect())
}

/// The shortest cycle through the first component that is on one, and the field that holds its first edge.
fn cycle(graph: &Graph) -> Option<(Vec<NodeIndex>, Path)> {
    let start = kosaraju_scc(graph)
        .into_iter()
        .filter(|group| group.len() > 1 || group.iter().any(|node| graph.contains_edge(*node, *node)))
        .flatten()
        .min()?;
    let (_, mut path) = astar(graph, start, |node| graph.contains_edge(node, start), |_| 1, |_| 0)?;
    path.push(start);
    let field = graph[graph.find_edge(start, *path.get(1)?)?].clone();
    Some((path, field))
}
