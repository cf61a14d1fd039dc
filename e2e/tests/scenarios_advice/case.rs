//! A case is a list of things to do and to wait for. Its texts may hold the placeholders of [`Subject::fill`].

use std::panic::Location;

use platform_e2e::*;

use crate::manual::ADVICE;
use crate::subject::Subject;

const API: &str = "platform-operator.dev/v1alpha1";

/// One piece of advice: a reason, and the words of one way out of it.
#[derive(Clone, Copy)]
pub struct Way {
    pub reason: &'static str,
    pub words: &'static str,
}

pub struct Stage {
    pub what: String,
    /// Tried until it gives true.
    pub attempt: Box<dyn Fn(&Subject) -> bool>,
}

pub struct Case {
    pub written_at: &'static Location<'static>,
    pub stages: Vec<Stage>,
    /// The advice that has been shown, and has led to no recovery yet.
    pub open: Vec<Way>,
    pub followed: Vec<Way>,
}

/// A case that starts with nothing.
#[track_caller]
pub fn case() -> Case {
    Case { written_at: Location::caller(), stages: Vec::new(), open: Vec::new(), followed: Vec::new() }
}

/// A case that starts with a new Platform of these components.
#[track_caller]
pub fn given(components: &str) -> Case {
    case().components(components)
}

/// A case that starts once a Platform of these components is Ready.
#[track_caller]
pub fn running(components: &str) -> Case {
    given(components).ready()
}

/// Seeing a reason, and the recovery from it.
impl Case {
    /// Waits for status to give a reason. What follows does as `words` say, so the user must be told those.
    pub fn shows(self, reason: &'static str, words: &'static str) -> Self {
        self.until(reason, move |it| it.message_of(reason).is_some()).advises(reason, words)
    }

    /// As [`shows`](Self::shows), for a reason that only `why` gives.
    pub fn why_shows(self, reason: &'static str, words: &'static str) -> Self {
        self.until(reason, move |it| it.causes().iter().any(|cause| cause["reason"] == reason)).advises(reason, words)
    }

    fn advises(mut self, reason: &'static str, words: &'static str) -> Self {
        self.open.push(Way { reason, words });
        if ADVICE[reason].contains(words) {
            return self;
        }
        self.until(&format!("the words {words:?}"), move |it| {
            let words = it.fill(words);
            it.message_of(reason).is_some_and(|message| message.contains(&words))
                || it.printed().iter().any(|line| line.contains(&words))
        })
    }

    pub fn ready(self) -> Self {
        self.ready_without(Vec::new())
    }

    /// Waits until all is Ready, and no reason that was shown is left.
    pub fn recovers(mut self) -> Self {
        let reasons = self.open.iter().map(|way| way.reason).collect();
        self.followed.append(&mut self.open);
        self.ready_without(reasons)
    }

    /// The recovery of a deletion: the object goes.
    pub fn ends_without(mut self, object: &str) -> Self {
        self.followed.append(&mut self.open);
        self.gone(object)
    }

    fn ready_without(self, reasons: Vec<&'static str>) -> Self {
        self.until(&format!("Ready without {reasons:?}"), move |it| {
            let is_ready = it.is_ready() && reasons.iter().all(|reason| it.message_of(reason).is_none());
            if is_ready {
                it.good_spec.replace(it.platform["spec"].clone());
            }
            is_ready
        })
    }
}

/// Waiting.
impl Case {
    pub fn until(mut self, what: &str, holds: impl Fn(&Subject) -> bool + 'static) -> Self {
        self.stages.push(Stage { what: what.into(), attempt: Box::new(holds) });
        self
    }

    /// Waits until an object [`includes`] some YAML.
    pub fn has(self, object: &str, part: &str) -> Self {
        let (object, part) = (object.to_owned(), part.to_owned());
        self.until(&format!("{object} to have {part}"), move |it| {
            it.find(&it.fill(&object)).is_some_and(|found| includes(&found, &yaml(&it.fill(&part))))
        })
    }

    pub fn gone(self, object: &str) -> Self {
        let object = object.to_owned();
        self.until(&format!("{object} to go"), move |it| it.find(&it.fill(&object)).is_none())
    }

    /// Waits until a condition of the Platform is true.
    pub fn is(self, type_: &'static str) -> Self {
        self.until(type_, move |it| it.platform.is(type_))
    }
}

/// Acting. Most of these are [`Scenario`]'s and [`Platform`]'s methods of the same name.
impl Case {
    pub fn act(self, what: &str, act: impl Fn(&Subject) + 'static) -> Self {
        self.until(what, move |it| {
            act(it);
            true
        })
    }

    fn with(self, text: &str, act: impl Fn(&Subject, &str) + 'static) -> Self {
        let owned = text.to_owned();
        self.act(text, move |it| act(it, &it.fill(&owned)))
    }

    fn on(self, object: &str, text: &str, act: fn(&Subject, &str, &str)) -> Self {
        let text = text.to_owned();
        self.with(object, move |it, object| act(it, object, &it.fill(&text)))
    }

    pub fn platform(self, spec: &str) -> Self {
        self.named_platform("NAME", spec)
    }

    pub fn named_platform(self, name: &str, spec: &str) -> Self {
        self.on(name, spec, |it, name, spec| drop(it.submit(API, "Platform", name, spec).unwrap()))
    }

    /// Creates the Platform with these components, or gives it these in place of its spec.
    pub fn components(self, components: &str) -> Self {
        self.with(&format!("{{components: [{components}]}}"), |it, spec| match it.platform {
            Value::Null => drop(it.submit(API, "Platform", "NAME", spec).unwrap()),
            _ => it.handle().replace(spec),
        })
    }

    /// Applies the case's Blueprint, whose status counts from then on.
    pub fn publish(self, spec: &str) -> Self {
        self.named_blueprint("NAME", spec).watching("Blueprint/NAME")
    }

    pub fn named_blueprint(self, name: &str, spec: &str) -> Self {
        self.on(name, spec, |it, name, spec| drop(it.submit(API, "Blueprint", name, spec).unwrap()))
    }

    /// From here on, another object's status may show a reason, and must be Ready for a recovery.
    pub fn watching(self, object: &str) -> Self {
        self.with(object, |it, object| {
            let mut reporters = it.reporters.borrow_mut();
            reporters.retain(|known| known != object);
            reporters.push(object.into());
        })
    }

    pub fn change(self, patches: &str) -> Self {
        self.with(&format!("{{{patches}}}"), |it, patches| it.handle().change(patches))
    }

    pub fn set(self, patch: &str) -> Self {
        self.with(patch, |it, patch| it.handle().set(patch))
    }

    /// Goes back to the spec with which the Platform was last Ready.
    pub fn take_back(self) -> Self {
        self.act("taking the change back", |it| it.handle().replace(&it.good_spec.borrow().to_string()))
    }

    pub fn apply(self, manifests: &str) -> Self {
        self.with(manifests, |it, manifests| drop(it.apply(manifests)))
    }

    pub fn patch(self, object: &str, patch: &str) -> Self {
        self.on(object, patch, |it, object, patch| drop(it.patch(object, patch)))
    }

    pub fn set_status(self, object: &str, status: &str) -> Self {
        self.has(object, "{}").on(object, status, |it, object, status| drop(it.set_status(object, status)))
    }

    pub fn delete(self, object: &str) -> Self {
        self.with(object, |it, object| it.delete(object))
    }

    pub fn hold(self, object: &str) -> Self {
        self.with(object, |it, object| it.hold(object))
    }

    pub fn fail(self, object: &str, message: &str) -> Self {
        self.on(object, message, |it, object, message| it.fail(object, message))
    }

    pub fn release(self, object: &str) -> Self {
        self.with(object, |it, object| it.release(object))
    }

    /// Runs a command of kubectl or of the plugin, which must succeed.
    pub fn run(self, command: &str) -> Self {
        self.with(command, |it, command| drop(it.execute(command).ok()))
    }

    /// Runs the very command that the user is shown, found by its first words.
    pub fn run_printed(self, start: &str) -> Self {
        self.with(start, |it, start| drop(it.execute(&it.printed_command(start)).ok()))
    }

    /// Runs a command that the user is shown for a closer look. Its output must name the fault.
    pub fn look(self, start: &str, fault: &str) -> Self {
        self.on(start, fault, |it, start, fault| {
            let output = it.execute(&it.printed_command(start));
            assert_mentions(&(output.stdout + &output.stderr), &[fault]);
        })
    }

    /// Does what `helm upgrade` does with new values: it applies the roles, and restarts the controller with the flags.
    pub fn upgrade_chart(self, values: &str, flags: &str) -> Self {
        self.on(values, flags, |it, values, flags| {
            let release = Installation::new(&it.plane, &it.installation.namespace, &yaml(values)).unwrap();
            it.stop_controller();
            let flags: Vec<_> = flags.split_whitespace().map(String::from).collect();
            it.own_controller.replace(Some(release.run(&flags).unwrap()));
        })
    }

    /// Lets a ServiceAccount of the case's name do anything to some resources.
    pub fn grant(self, group: &str, resources: &str) -> Self {
        let head = "apiVersion: rbac.authorization.k8s.io/v1, metadata: {name: NAME}";
        let role = "{apiGroup: rbac.authorization.k8s.io, kind: Role, name: NAME}";
        let account = "{kind: ServiceAccount, name: NAME, namespace: SPACE}";
        self.apply(ACCOUNT)
            .apply(&format!(
                "{{{head}, kind: Role, rules: [{{apiGroups: ['{group}'], resources: [{resources}], verbs: ['*']}}]}}"
            ))
            .apply(&format!("{{{head}, kind: RoleBinding, roleRef: {role}, subjects: [{account}]}}"))
    }

    /// Has an admission policy refuse what the case's Platform or Blueprint makes, unless a CEL expression holds.
    pub fn policy(self, resources: &str, expression: &str, message: &'static str) -> Self {
        let rule = format!("{{apiGroups: ['*'], apiVersions: ['*'], operations: [CREATE], resources: [{resources}]}}");
        let whose = "(object.metadata.?name.orValue('') + '-' + object.metadata.?generateName.orValue(''))";
        let expression = format!("!{whose}.matches('^-?NAME[^0-9]') || {expression}");
        self.with(&expression, move |it, expression| {
            it.admit_only(&rule, &json!({"expression": expression, "message": message}).to_string());
        })
    }
}

/// A ServiceAccount with no rights.
pub const ACCOUNT: &str = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: NAME}}";
