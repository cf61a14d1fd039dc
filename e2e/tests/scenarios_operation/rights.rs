//! ServiceAccounts with chosen rights.

use platform_e2e::*;

const RBAC: &str = "rbac.authorization.k8s.io";
pub const MANAGE: &str = "get list watch create patch delete";

/// Rights, one `resource.group` at a time.
pub struct Account<'a> {
    s: &'a Scenario,
    name: &'a str,
}

impl<'a> Account<'a> {
    /// An account in the scenario's namespace, with no rights.
    pub fn new(s: &'a Scenario, name: &'a str) -> Self {
        s.apply(&format!("{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: {name}}}}}"));
        Self { s, name }
    }

    /// Its name as the API server knows it.
    pub fn user(&self) -> String {
        format!("system:serviceaccount:{}:{}", self.s.namespace, self.name)
    }

    /// Sets its verbs on resources of its own namespace. Both lists are separated by spaces.
    pub fn may(&self, verbs: &str, resources: &str) -> &Self {
        self.may_in(&self.s.namespace, verbs, resources)
    }

    /// As [`may`](Self::may), in any namespace; an empty one means the whole cluster.
    pub fn may_in(&self, namespace: &str, verbs: &str, resources: &str) -> &Self {
        let verbs: Vec<_> = verbs.split(' ').collect();
        for resource in resources.split(' ') {
            let (plural, group) = resource.split_once('.').unwrap_or((resource, ""));
            let kind = if namespace.is_empty() { "ClusterRole" } else { "Role" };
            let name = format!("{}-{}-{plural}", self.s.namespace, self.name);
            let role = json!({
                "apiVersion": format!("{RBAC}/v1"), "kind": kind, "metadata": {"name": name},
                "rules": [{"apiGroups": [group], "resources": [plural], "verbs": verbs}],
            });
            let binding = json!({
                "apiVersion": format!("{RBAC}/v1"), "kind": format!("{kind}Binding"), "metadata": {"name": name},
                "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
                "subjects": [{"kind": "User", "name": self.user()}],
            });
            for manifest in [role, binding] {
                self.s.plane.api.apply(namespace, "scenario", &manifest).expect("cannot grant");
            }
            for verb in MANAGE.split(' ') {
                self.s.until("the authorizer to see the role", &|| {
                    is_allowed(self.s, &self.user(), namespace, verb, resource) == verbs.contains(&verb)
                });
            }
        }
        self
    }

    /// A client that authenticates as the account.
    pub fn client(&self) -> Api {
        let kubeconfig = self.s.plane.kubeconfig_of_account(&self.s.namespace, self.name).expect("no token");
        self.s.plane.api.as_user(&kubeconfig).expect("cannot connect")
    }
}

pub fn is_allowed(s: &Scenario, user: &str, namespace: &str, verb: &str, resource: &str) -> bool {
    let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
    let asked = json!({"namespace": namespace, "group": group, "resource": resource, "verb": verb});
    let review = json!({"spec": {"user": user, "resourceAttributes": asked}});
    let answer = s.plane.api.send(Verb::Create, "/apis/authorization.k8s.io/v1/subjectaccessreviews", &review);
    answer.expect("cannot ask the authorizer")["status"]["allowed"] == true
}

/// A second namespace, which the scenario's Platforms have no business in.
pub fn neighbour(s: &Scenario) -> String {
    let name = format!("{}-next", s.namespace);
    s.plane.create_namespace(&name).expect("cannot create the namespace");
    name
}
