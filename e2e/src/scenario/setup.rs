//! Starting a scenario: its control plane, its namespace, and its controller's rights.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, LazyLock};
use std::thread;

use anyhow::Result;
use serde_json::{Value, json};

use super::Scenario;
use crate::audit::Reader;
use crate::control_plane::{ControlPlane, Options};
use crate::controller::Installation;
use crate::process::unique;
use crate::value::{merge, yaml};

static SHARED: LazyLock<Result<Arc<ControlPlane>>> =
    LazyLock::new(|| ControlPlane::start(Options::default()).map(Arc::new));

/// How a scenario differs from [`Scenario::start`].
#[derive(Default)]
pub struct Setup {
    own_plane: Option<Options>,
    given_plane: Option<ControlPlane>,
    namespace: Option<String>,
    values: Vec<Value>,
    flags: Vec<String>,
    stopped: bool,
}

impl Setup {
    /// Gives the scenario a control plane of its own, which takes some seconds.
    pub fn own_plane(mut self) -> Self {
        self.own_plane.get_or_insert_default();
        self
    }

    /// A control plane of its own, without the CRDs of CloudNativePG and Strimzi.
    pub fn without_operators(mut self) -> Self {
        self.own_plane.get_or_insert_default().operator_crds = false;
        self
    }

    /// A control plane of its own, with API Priority and Fairness on.
    pub fn with_fairness(mut self) -> Self {
        self.own_plane.get_or_insert_default().fairness = true;
        self
    }

    /// A control plane of its own, and a controller that serves all namespaces.
    pub fn cluster_wide(self) -> Self {
        self.own_plane().values("watchNamespaces: []")
    }

    /// A control plane that the test has started itself.
    pub fn on(self, plane: ControlPlane) -> Self {
        Self { given_plane: Some(plane), ..self }
    }

    /// A namespace of this name, which may exist already, in place of one that is named after the test.
    pub fn namespace(self, name: &str) -> Self {
        Self { namespace: Some(name.into()), ..self }
    }

    /// Sets values of the chart, which decide the controller's rights and the flags that go with them.
    pub fn values(mut self, values: &str) -> Self {
        self.values.push(yaml(values));
        self
    }

    /// Lets the controller use a kind, through the chart's `extraKinds`. Widgets are allowed anyway.
    pub fn allow(self, group: &str, kind: &str) -> Self {
        self.values(&json!({"extraKinds": [extra_kind("example.com", "Widget"), extra_kind(group, kind)]}).to_string())
    }

    /// Adds flags for the controller, separated by spaces.
    pub fn flags(mut self, flags: &str) -> Self {
        self.flags.extend(flags.split_whitespace().map(Into::into));
        self
    }

    /// Leaves starting the controller to the scenario.
    pub fn stopped(self) -> Self {
        Self { stopped: true, ..self }
    }

    /// Starts the scenario.
    #[track_caller]
    pub fn start(self) -> Scenario {
        match self.try_start() {
            Ok(scenario) => scenario,
            Err(error) => panic!("cannot start the scenario: {error:#}"),
        }
    }

    fn try_start(self) -> Result<Scenario> {
        let plane = match (self.given_plane, self.own_plane) {
            (Some(plane), _) => Arc::new(plane),
            (None, Some(options)) => Arc::new(ControlPlane::start(options)?),
            (None, None) => SHARED.as_ref().map_err(|error| anyhow::anyhow!("{error:#}"))?.clone(),
        };
        let test =
            thread::current().name().and_then(|name| name.rsplit(':').next()).unwrap_or("test").replace('_', "-");
        let namespace = self.namespace.unwrap_or_else(|| unique(&test[..test.floor_char_boundary(20)]));
        plane.create_namespace(&namespace)?;

        let mut values = json!({"watchNamespaces": [namespace], "extraKinds": [extra_kind("example.com", "Widget")]});
        self.values.iter().for_each(|more| merge(&mut values, more));
        let installation = Installation::new(&plane, &format!("{namespace}-system"), &values)?;
        let account = format!("system:serviceaccount:{}:", installation.namespace);
        Ok(Scenario {
            audit: Reader::new(&plane.audit_log(), &namespace, &account)?.into(),
            kubeconfig: plane.kubeconfig_for(None, &namespace)?,
            controller: if self.stopped { None } else { Some(installation.run(&self.flags)?) }.into(),
            flags: self.flags,
            earlier_logs: RefCell::default(),
            checked: Cell::new(0),
            installation,
            namespace,
            plane,
        })
    }
}

fn extra_kind(group: &str, kind: &str) -> Value {
    json!({"group": group, "kinds": [kind], "resources": [format!("{}s", kind.to_lowercase())]})
}
