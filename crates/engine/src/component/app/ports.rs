//! An app's `ports`, and the `probes` that may name them.

use std::collections::BTreeSet;

use platform_api::{App, Port, Probe, Protocol};
use serde_json::{Value, json};

use crate::kube::{Path, edit, naming};
use crate::model::{Problem, UNKNOWN};
use crate::render::{Context, ensure};

/// The name of `app.port` where `ports` does not list it.
pub const MAIN: &str = "main";

/// The item of `ports` that is the app's own port: the one of its outputs, its Ingress and its default probe.
pub fn listed(app: &App) -> Option<&Port> {
    let same = || app.ports.iter().filter(|it| Some(it.port) == app.port);
    same().find(|it| protocol(it) == Protocol::Tcp).or_else(|| same().next())
}

fn unlisted_name(app: &App) -> Option<&'static str> {
    (app.port.is_some() && listed(app).is_none()).then_some(MAIN)
}

pub fn protocol(port: &Port) -> Protocol {
    port.protocol.unwrap_or_default()
}

pub fn check(app: &App) -> Result<(), Problem> {
    let (mut names, mut numbers) = (BTreeSet::new(), BTreeSet::new());
    names.extend(unlisted_name(app));
    for (index, port) in app.ports.iter().enumerate() {
        let (path, name) = (Path::of("app.ports").index(index), port.name.as_str());
        let is_valid =
            naming::is_label(name) && name.len() <= 15 && name.contains(char::is_alphabetic) && !name.contains("--");
        let message =
            "a port's name is up to 15 lower-case letters, digits and single dashes, with at least one letter";
        ensure(is_valid || name.contains(UNKNOWN), || path.key("name"), message)?;
        ensure(names.insert(name), || path.key("name"), "another port has this name; app.port is named main")?;
        ensure(port.port != 0, || path.key("port"), "a port is from 1 to 65535")?;
        ensure(numbers.insert((port.port, protocol(port))), || path.key("port"), "this port is listed twice")?;
    }
    Ok(())
}

pub fn of_container(port: &Port) -> Value {
    json!({"name": port.name, "containerPort": port.port, "protocol": protocol(port)})
}

/// Sets the probes that the user wrote, in place of ours.
pub fn add_probes(context: &Context, app: &App, container: &mut Value) -> Result<(), Problem> {
    let Some(probes) = &app.probes else { return Ok(()) };
    let is_overruled = probes.readiness.is_some() && app.health_path.is_some();
    context.warn_of(&Path::of("app"), &[("healthPath", is_overruled)], "probes.readiness takes its place");
    for (name, probe) in
        [("readiness", &probes.readiness), ("liveness", &probes.liveness), ("startup", &probes.startup)]
    {
        let Some(probe) = probe else { continue };
        let path = Path::of("app.probes").key(name);
        let is_once = name == "readiness" || probe.success_threshold.is_none_or(|it| it == 1);
        ensure(is_once, || path.key("successThreshold"), "this can only be 1, except in a readiness probe")?;
        container[format!("{name}Probe")] = checked(probe, app, &path)?;
    }
    Ok(())
}

fn checked(probe: &Probe, app: &App, path: &Path) -> Result<Value, Problem> {
    let mut probe = json!(probe);
    edit::drop_nulls(&mut probe);
    let actions =
        Vec::from_iter(["httpGet", "tcpSocket", "exec", "grpc"].into_iter().filter(|it| probe[it].is_object()));
    let [action] = actions[..] else {
        return Err(Problem::invalid(path.clone(), "set exactly one of httpGet, tcpSocket, exec and grpc"));
    };
    let at_port = || path.key(action).key("port");
    match &probe[action]["port"] {
        // The API server accepts any name, and the kubelet then fails the probe for ever.
        Value::String(name) if !name.contains(UNKNOWN) => {
            let known =
                Vec::from_iter(unlisted_name(app).into_iter().chain(app.ports.iter().map(|it| it.name.as_str())));
            let message = format!("no port is named `{name}`; write a number without quotes, or a name from ports");
            ensure(known.contains(&name.as_str()), at_port, &message)?;
        }
        Value::Number(number) => {
            ensure(number.as_u64().is_some_and(|it| (1..=65535).contains(&it)), at_port, "a port is from 1 to 65535")?;
        }
        _ => {}
    }
    Ok(probe)
}
