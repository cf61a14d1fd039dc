//! The KindRules among some documents, and the components that no rule covers.

use platform_engine::expr::validate::{Checker, Fault};
use platform_engine::kube::kinds::KIND_RULE;
use platform_engine::kube::{Path, View, items, text};
use platform_engine::rules::Rule;
use platform_inspect::cluster::Cluster;
use platform_inspect::rules::Rules;
use serde_json::Value;

use super::check::{Check, Context, Library, Origin, Purpose};
use crate::input::{Document, Problem};

/// The rules that a cluster would have once these documents are applied. A broken one is an error.
pub fn kind_rules(
    documents: &[Document],
    view: &dyn View,
    cluster: Option<&Cluster>,
    problems: &mut Vec<Problem>,
) -> Rules {
    let (checker, none, library) = (Checker::default(), Rules::default(), Library::default());
    let context = Context { view, rules: &none, cluster, asked_namespace: None, purpose: Purpose::Check };
    let (mut written, mut manifests) = (Vec::<&Document>::new(), Vec::new());
    for document in documents.iter().filter(|it| it.kind() == KIND_RULE) {
        let mut check = Check::new(document, Origin::Direct, &checker, &context, &library);
        if written.iter().any(|it| it.value["metadata"]["name"] == document.value["metadata"]["name"]) {
            check.warn("metadata.name", "another KindRule in these files has this name, and only the last counts");
        }
        if let Some(manifest) = check.admit() {
            if !check.has_errors() {
                let rule = Rule::new(&manifest);
                check.add_all(rule.problems().to_vec());
                rule.unknown_fields(view).into_iter().for_each(|it| check.problems.push(check.locate(it).warning()));
            }
            manifests.push(manifest);
            written.push(document);
        }
        problems.extend(check.problems);
    }
    let rules = cluster.map(Rules::read).unwrap_or_default().with(&manifests);
    for document in written {
        let rule = rules.set().get(text(&document.value, "/metadata/name"));
        if let Some((kind, other)) = rule.and_then(|rule| rules.set().conflict(rule)) {
            let message = format!("KindRule {} decides for {kind} too, and only the older counts", other.name);
            problems.push(document.problem(&Path::of("spec.kinds"), message).warning());
        }
    }
    rules
}

impl Check<'_> {
    /// Warns, at a component's kind, that its objects may be unverified.
    pub fn warn_unverified(&mut self, place: &Path, component: &Value, message: String) {
        let path = place.key(if component["resource"].is_null() { "existing" } else { "resource" }).key("kind");
        self.problems.push(self.locate_fault(Fault { path, message, in_key: false }).warning());
    }

    /// For a Blueprint that no Platform in the files uses, so that it is never rendered.
    pub fn flag_unverified_components(&mut self) {
        for (index, component) in items(&self.document.value, "/spec/components").iter().enumerate() {
            if let Some((_, doubt)) = self.context.rules.doubt_about(component, self.context.view) {
                self.warn_unverified(&Path::of("spec.components").index(index), component, doubt);
            }
        }
    }
}
