//! The Operator Lifecycle Manager (OLM): the `operator` component.

mod component;
mod readiness;

use super::kubernetes;
use super::operator::{Operator, PickedImage, Profile};
use crate::kube::{Kind, Object, View};
use crate::model::{Allows, ApiGroup, KindHandler, PodEditor, Proof, Traits, Verdict};
use crate::rules::generic;

pub(super) struct Olm;

impl KindHandler for Olm {
    fn groups(&self) -> &'static [ApiGroup] {
        const { &[ApiGroup::new("operators.coreos.com", "the Operator Lifecycle Manager", Allows::Nothing)] }
    }

    fn verdict(&self, object: &Object, view: &dyn View) -> Proof<Verdict> {
        match object.text("/kind") {
            "Subscription" => readiness::subscription(object, view),
            "ClusterServiceVersion" => readiness::csv(object),
            "CatalogSource" => readiness::catalog(object),
            "OperatorGroup" => kubernetes::by_conventions(object, view),
            _ => Ok(generic::judge(object, view).verdict),
        }
    }

    fn traits(&self, kind: &Kind) -> Traits {
        let is_known =
            matches!(&*kind.name, "Subscription" | "ClusterServiceVersion" | "CatalogSource" | "OperatorGroup");
        Traits { generic: !is_known, ..Traits::default() }
    }

    /// OLM passes placement on to the operator's pods, and nothing else.
    fn configure_pods(&self, kind: &Kind, editor: &mut PodEditor) -> Option<()> {
        const PLACEMENT: &[&str] = &["nodeSelector", "tolerations", "affinity"];
        if kind.name == "Subscription" {
            PLACEMENT.iter().for_each(|setting| editor.put(setting, &format!("/spec/config/{setting}")));
            editor.leave_out_rest(PLACEMENT, "a Subscription has no such field");
        }
        Some(())
    }
}

impl Operator for Olm {
    fn profile(&self) -> &'static Profile {
        &Profile { components: &[component::TYPE], ..Profile::EMPTY }
    }

    fn picked_images(&self, _: &serde_json::Value, _: &dyn Fn(&str) -> Option<String>) -> Vec<PickedImage> {
        vec![PickedImage::new("the operator that OLM installs", None, "they are the relatedImages of its bundle")]
    }
}
