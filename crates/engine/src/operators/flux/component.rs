//! `helm`: a chart, installed by Flux from a HelmRepository.
//!
//! A registry gets a HelmRepository too. An OCIRepository would hold the chart's version, so a new version would leave
//! the HelmRelease at its generation, with a `Ready` that is about the old one.

use serde_json::json;

use crate::compile::Shape;
use crate::kube::Path;
use crate::model::{Problem, Reason, Wait};
use crate::render::scope::data;
use crate::render::{Context, Draft, Expansion, Holds, Type, ensure, given, manifest};

pub const TYPE: Type =
    Type { name: "helm", main: "release", outputs: |_| Shape::outputs(&["releaseName"], &[], []), expand };

/// Helm's limit for a release's name.
const NAME_LIMIT: usize = 53;

fn expand(context: &Context) -> Result<Expansion, Problem> {
    let helm = given(&context.component.helm, "helm")?;
    if context.inputs.platform.spec.service_account_name.is_none() {
        let message = "Flux would install the chart as a cluster admin; set spec.serviceAccountName for it to act as";
        return Err(Problem::new(Reason::ServiceAccountRequired, Path::of("helm"), message));
    }
    let known = ["https://", "http://", "oci://"].iter().any(|scheme| helm.repository.starts_with(scheme));
    ensure(known, || Path::of("helm.repository"), "write a URL that starts with https://, http:// or oci://")?;
    for (field, value) in [("helm.chart", &helm.chart), ("helm.version", &helm.version.0)] {
        ensure(!value.trim().is_empty(), || Path::of(field), "this must not be empty")?;
    }
    let name = context.name(NAME_LIMIT);
    ensure(name.len() <= NAME_LIMIT, || Path::of("objectName"), "a Helm release's name has at most 53 characters")?;
    // Flux gives up on a release after five minutes, however long the step may take.
    let timeout = context.component.timeout.as_ref().and_then(|it| it.parse()).map(|it| format!("{}s", it.as_secs()));
    let type_ = helm.repository.starts_with("oci://").then_some("oci");
    let source = json!({"url": helm.repository, "interval": "1h", "type": type_});
    let chart =
        json!({"chart": helm.chart, "version": helm.version, "sourceRef": {"kind": "HelmRepository", "name": name}});
    let release = json!({
        "interval": "10m", "timeout": timeout, "releaseName": name, "chart": {"spec": chart}, "values": helm.values,
    });
    let drafts = vec![
        Draft::write(
            "source",
            manifest("source.toolkit.fluxcd.io/v1", "HelmRepository", &name, source),
            Holds::Companion,
        ),
        Draft::write(
            "release",
            manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", &name, release),
            Holds::Data { entry: None },
        )
        .main()
        .after([0], Wait::Ready),
    ];
    Ok(Expansion::new(drafts, [("releaseName", data(name))]))
}
