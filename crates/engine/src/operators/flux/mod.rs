//! Flux: the `helm` component.

mod component;
mod readiness;

use platform_api::Platform;
use serde_json::Value;

use super::kubernetes;
use super::operator::{Operator, Profile};
use crate::kube::{Kind, Object, View, edit};
use crate::model::Pruner;
use crate::model::{Allows, ApiGroup, KindHandler, PodEditor, Proof, Verdict};

pub(super) struct Flux;

const HELM: &str = "helm.toolkit.fluxcd.io";
const KUSTOMIZE: &str = "kustomize.toolkit.fluxcd.io";
const HELM_RELEASE: Kind = Kind::known(HELM, "HelmRelease");

impl KindHandler for Flux {
    fn groups(&self) -> &'static [ApiGroup] {
        const { &[ApiGroup::new(".toolkit.fluxcd.io", "Flux", Allows::Nothing)] }
    }

    fn verdict(&self, object: &Object, view: &dyn View) -> Proof<Verdict> {
        match &*object.kind().group {
            HELM | KUSTOMIZE | "source.toolkit.fluxcd.io" => readiness::verdict(object),
            _ => kubernetes::by_conventions(object, view),
        }
    }

    fn configure_pods(&self, kind: &Kind, editor: &mut PodEditor) -> Option<()> {
        if *kind == HELM_RELEASE {
            editor.leave_out_rest(&[], "use the chart's values");
        }
        Some(())
    }

    /// Without an account, Flux would apply the release with its own rights, which are a cluster admin's.
    fn enforce(&self, manifest: &mut Value, platform: &Platform) -> Result<(), String> {
        if matches!(&*Kind::of(manifest).group, HELM | KUSTOMIZE) {
            edit::set(manifest, &["spec", "serviceAccountName"], platform.spec.service_account_name.clone());
        }
        Ok(())
    }
}

impl Operator for Flux {
    fn profile(&self) -> &'static Profile {
        const KUSTOMIZATION: Pruner = Pruner {
            marks: &["kustomize.toolkit.fluxcd.io/name"],
            annotation: "kustomize.toolkit.fluxcd.io/prune",
            options: &["disabled"],
        };
        &Profile { components: &[component::TYPE], pruners: &[KUSTOMIZATION], ..Profile::EMPTY }
    }

    fn image_chooser(&self, kind: &Kind, _: usize) -> Option<&'static str> {
        (*kind == HELM_RELEASE).then_some("its chart")
    }
}
