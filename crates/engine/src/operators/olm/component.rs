//! `operator`: waits until another operator's kinds are served, and can install it through OLM.

use serde_json::json;

use crate::compile::Shape;
use crate::kube::{Kind, Path, naming};
use crate::model::{Problem, Reason, Wait};
use crate::render::{Context, Draft, Expansion, Holds, Intent, Type, ensure, given, manifest};

pub const TYPE: Type = Type { name: "operator", main: "kinds", outputs: |_| Shape::fields([]), expand };

fn expand(context: &Context) -> Result<Expansion, Problem> {
    let operator = given(&context.component.operator, "operator")?;
    let kinds = operator.kinds.iter().enumerate().map(|(index, kind)| {
        let message = "write a kind as Kind.group, such as Cluster.postgresql.cnpg.io";
        Kind::parse(kind).ok_or_else(|| Problem::invalid(Path::of("operator.kinds").index(index), message))
    });
    let served = Draft::new("kinds", Intent::Kinds(kinds.collect::<Result<_, _>>()?), Holds::Nothing);
    let Some(olm) = &operator.olm else {
        let is_void = context.component.deletion_policy.is_some() && !context.is_computed(&Path::of("operator.olm"));
        context.warn_of(
            &Path::default(),
            &[("deletionPolicy", is_void)],
            "without olm, this component writes no object",
        );
        return Ok(Expansion::new(vec![served.main()], []));
    };
    if context.inputs.platform.spec.service_account_name.is_none() {
        let message = "OLM installs as a cluster admin; set spec.serviceAccountName to an account that may subscribe";
        return Err(Problem::new(Reason::ServiceAccountRequired, Path::of("operator.olm"), message));
    }
    for (field, value) in [("operator.olm.package", &olm.package), ("operator.olm.source", &olm.source)] {
        ensure(!value.trim().is_empty(), || Path::of(field), "this must not be empty")?;
    }
    if olm.source_namespace.trim().is_empty() {
        context.warn(
            Path::of("operator.olm.sourceNamespace"),
            "OLM finds no CatalogSource without it; write its namespace",
        );
    }
    let spec = json!({
        "name": olm.package, "channel": olm.channel, "source": olm.source, "sourceNamespace": olm.source_namespace,
    });
    let mut manifest = manifest("operators.coreos.com/v1alpha1", "Subscription", &context.name(naming::LABEL), spec);
    manifest["metadata"]["namespace"] = json!(olm.namespace);
    // Other workloads may rely on the operator, so the Subscription is retained by default.
    let subscription = Draft::write("subscription", manifest, Holds::Companion)
        .default_unless(context.is_written("/operator/olm/sourceNamespace"), "/spec/sourceNamespace");
    Ok(Expansion::new(vec![subscription.main(), served.after([0], Wait::Ready)], []))
}
