//! Admission policies, by which a scenario has the API server refuse a request.

use serde_json::json;

use super::{Scenario, must};
use crate::api::Verb;
use crate::value::{Fields, yaml};

/// A ValidatingAdmissionPolicy that is in force.
pub struct Policy<'a> {
    scenario: &'a Scenario,
    name: String,
}

impl Scenario {
    /// Puts an admission policy in force until it is lifted. `rule` is one of its `resourceRules`, and
    /// `validation` one of its `validations`, as YAML. It covers the scenario's namespace, and all that is
    /// cluster-scoped.
    #[track_caller]
    pub fn admit_only(&self, rule: &str, validation: &str) -> Policy<'_> {
        let name = format!("{}-{}", self.namespace, fastrand::u32(..));
        let probed =
            json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["endpoints"]});
        let mut validation = yaml(validation);
        let is_probe = "request.resource.resource == 'endpoints'";
        validation["expression"] =
            format!("{is_probe} ? request.name != '{name}' : ({})", validation.text("/expression")).into();
        let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": self.namespace}});
        let constraints = json!({"namespaceSelector": selector, "resourceRules": [yaml(rule), probed]});
        for (kind, spec) in [
            ("ValidatingAdmissionPolicy", json!({"matchConstraints": constraints, "validations": [validation]})),
            ("ValidatingAdmissionPolicyBinding", json!({"policyName": name, "validationActions": ["Deny"]})),
        ] {
            let api_version = "admissionregistration.k8s.io/v1";
            must(self.try_apply(
                &json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}),
            ));
        }
        let policy = Policy { scenario: self, name };
        self.until("the policy to hold", &|| policy.holds());
        policy
    }
}

impl Policy<'_> {
    /// Removes it, and waits until the API server has noticed.
    #[track_caller]
    pub fn lift(self) {
        self.scenario.delete(&format!("ValidatingAdmissionPolicyBinding/{}", self.name));
        self.scenario.until("the policy to be lifted", &|| !self.holds());
    }

    /// The policy also refuses the Endpoints of its own name, which shows when it takes effect.
    fn holds(&self) -> bool {
        let probe = json!({"apiVersion": "v1", "kind": "Endpoints", "metadata": {"name": self.name}});
        let path = format!("/api/v1/namespaces/{}/endpoints?dryRun=All", self.scenario.namespace);
        self.scenario.plane.api.send(Verb::Create, &path, &probe).is_err_and(|it| it.message.contains("denied request"))
    }
}
