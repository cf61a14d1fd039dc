//! `helm`: a chart, installed by Flux from a HelmRepository.
//!
//! An OCI registry gets a HelmRepository too, not an OCIRepository. That kind holds the chart's version, so an upgrade
//! would not change the HelmRelease's generation, and its `Ready` for the old version would pass for the new one.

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
    // Pass on the component's timeout: by default Flux gives up on a release after five minutes.
    let timeout = context.component.timeout.as_ref().and_then(|it| it.parse()).map(|it| format!("{}s", it.as_secs()));
    let type_ = helm.repository.starts_with("oci://").then_some("oci");
    let source = json!({"url": helm.repository, "interval": "1h", "type": type_});
    let chart =
        json!({"chart": helm.chart, "version": helm.version, "sourceRef": {"kind": "HelmRepository", "name": name}});
    let release = json!({
        "interval": "10m", "timeout": timeout, "releaseName": name, "chart": {"spec": chart}, "values": helm.values,
    });
    let source = manifest("source.toolkit.fluxcd.io/v1", "HelmRepository", &name, source);
    let release = manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", &name, release);
    let release = Draft::write("release", release, Holds::Data { entry: None }).main().after([0], Wait::Ready);
    Ok(Expansion::new(vec![Draft::write("source", source, Holds::Companion), release], [("releaseName", data(name))]))
}
