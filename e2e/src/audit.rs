//! The recorded sequence of API requests, read from the API server's audit log.
//!
//! Requests are ordered by when the server received them: a request caused by another's effect always comes later.
//! The server logs a request's outcome after answering it, so reading waits for the outcome of every write that has
//! been received. A write whose effect a scenario has seen is therefore always in the record.

use std::collections::HashSet;
use std::fmt;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use crate::api::Api;
use crate::process::poll;
use crate::value::{Fields, fits};

/// One request. Secrets and reads are recorded without bodies.
#[derive(Debug)]
pub struct Request {
    /// When the server received it.
    pub at: Timestamp,
    /// Who authenticated.
    pub user: String,
    /// Whom that user acted as, or `""`.
    pub impersonated: String,
    /// Whether the scenario's controller sent it.
    pub by_controller: bool,
    /// `get`, `list`, `watch`, `create`, `update`, `patch`, `delete` or `deletecollection`.
    pub verb: String,
    /// `Kind/name`.
    pub object: String,
    /// `status`, `scale` and so on, or `""`.
    pub subresource: String,
    /// The path and query.
    pub uri: String,
    /// The client's `User-Agent`.
    pub agent: String,
    /// The HTTP status.
    pub code: u16,
    /// What was sent.
    pub body: Value,
    /// What was answered: for a successful write, the object as it then was.
    pub result: Value,
}

impl Request {
    /// Whether it asks for a change, whatever the answer was.
    pub fn is_write(&self) -> bool {
        is_write(&self.verb) && !self.uri.contains("dryRun=")
    }

    /// Asserts that this request came after another.
    #[track_caller]
    pub fn assert_after(&self, earlier: &Request) {
        assert!(self.at > earlier.at, "wrong order:\n  {self}\ndid not come after\n  {earlier}");
    }
}

fn is_write(verb: &str) -> bool {
    matches!(verb, "create" | "update" | "patch" | "delete" | "deletecollection")
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let user = if self.by_controller { "controller" } else { &self.user };
        let object = if self.object.starts_with('/') { &self.uri } else { &self.object };
        write!(f, "{} {user} {} {object} {} {}", self.at.strftime("%T%.3f"), self.verb, self.subresource, self.code)
    }
}

/// Requests in order. Objects are named `Kind/name`; a trailing `*` matches any rest.
#[derive(Clone, Default)]
pub struct Record(Vec<Arc<Request>>);

impl Deref for Record {
    type Target = [Arc<Request>];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter().try_for_each(|request| writeln!(f, "  {request}"))
    }
}

impl Record {
    /// The requests that pass a test.
    pub fn filter(&self, keep: &dyn Fn(&Request) -> bool) -> Self {
        Self(self.iter().filter(|request| keep(request)).cloned().collect())
    }

    /// The requests received after a moment, such as [`Scenario::mark`](crate::Scenario::mark).
    pub fn since(&self, mark: Timestamp) -> Self {
        self.filter(&|request| request.at > mark)
    }

    /// The requests about an object.
    pub fn of(&self, object: &str) -> Self {
        self.filter(&|request| fits(object, &request.object))
    }

    /// The controller's requests.
    pub fn by_controller(&self) -> Self {
        self.filter(&|request| request.by_controller)
    }

    /// The controller's requests about anything but Events, Leases, any status, and the metadata of Platforms.
    pub fn to_children(&self) -> Self {
        self.by_controller().filter(&|request| match request.object.split('/').next() {
            Some("Event" | "Lease") => false,
            Some("Platform") => request.verb == "delete" || !request.body["spec"].is_null(),
            _ => request.subresource != "status",
        })
    }

    /// The objects, in order and with repeats.
    pub fn objects(&self) -> Vec<&str> {
        self.iter().map(|request| request.object.as_str()).collect()
    }

    /// The controller's first successful create or update of an object.
    #[track_caller]
    pub fn applied(&self, object: &str) -> Arc<Request> {
        self.first_of(object, "was applied", &|write| {
            write.by_controller && write.verb != "delete" && write.subresource.is_empty()
        })
    }

    /// The controller's first successful delete of an object.
    #[track_caller]
    pub fn deleted(&self, object: &str) -> Arc<Request> {
        self.first_of(object, "was deleted", &|write| write.by_controller && write.verb == "delete")
    }

    /// The first write, by anyone, that left an object in a state.
    #[track_caller]
    pub fn turned(&self, object: &str, state: &dyn Fn(&Value) -> bool) -> Arc<Request> {
        self.first_of(object, "reached the state", &|write| state(&write.result))
    }

    /// The write by which an object last turned ready, as its own operator sees it: a Deployment rolled out, a Job
    /// complete, a Database applied, or else `Ready=True`; for the current generation, where status names one.
    #[track_caller]
    pub fn ready(&self, object: &str) -> Arc<Request> {
        let writes = self.of(object).filter(&|write| write.code < 300 && write.result["kind"] != "Status");
        let turn = writes.windows(2).rfind(|pair| !is_ready(&pair[0].result) && is_ready(&pair[1].result));
        match (turn, writes.first()) {
            (Some(pair), _) => pair[1].clone(),
            (None, Some(first)) if first.subresource == "status" && is_ready(&first.result) => first.clone(),
            _ => panic!("{object} never turned ready in:\n{}", self.of(object)),
        }
    }

    /// The write that finally removed an object: a delete, or the release of its last finalizer.
    #[track_caller]
    pub fn gone(&self, object: &str) -> Arc<Request> {
        self.first_of(object, "went", &|write| {
            let finalizers = write.result.items("/metadata/finalizers");
            let graceful = write.result.int("/metadata/deletionGracePeriodSeconds") > 0;
            // The answer to a write that removes the last finalizer may still show it.
            let released = write.body.pointer("/metadata/finalizers").is_some_and(|left| left[0].is_null());
            match write.verb.as_str() {
                "delete" => finalizers.is_empty() && !graceful,
                _ => write.result.terminating() && (finalizers.is_empty() || released) && !graceful,
            }
        })
    }

    /// Asserts that the controller first wrote `object` after each of `dependencies` turned [ready](Self::ready).
    #[track_caller]
    pub fn assert_waited(&self, object: &str, dependencies: &[&str]) {
        for dependency in dependencies {
            self.applied(object).assert_after(&self.ready(dependency));
        }
    }

    /// Asserts that there is no request.
    #[track_caller]
    pub fn assert_none(&self) {
        assert!(self.is_empty(), "expected no request, but found:\n{self}");
    }

    #[track_caller]
    fn first_of(&self, object: &str, what: &str, test: &dyn Fn(&Request) -> bool) -> Arc<Request> {
        let about = self.of(object);
        match about.iter().find(|request| request.is_write() && request.code < 300 && test(request)) {
            Some(request) => request.clone(),
            None => panic!("nothing shows that {object} {what} in:\n{}", if about.is_empty() { self } else { &about }),
        }
    }
}

fn is_ready(object: &Value) -> bool {
    let observed = object["status"]["observedGeneration"].as_i64();
    let all = |count: &str| object.int(count) == object.int("/spec/replicas");
    observed.is_none_or(|observed| observed == object.generation())
        && match object.text("/kind") {
            "Deployment" => {
                observed.is_some()
                    && ["/status/replicas", "/status/updatedReplicas", "/status/availableReplicas"].into_iter().all(all)
            }
            "Job" => object.is("Complete"),
            "Database" => object["status"]["applied"] == true,
            _ => object.is("Ready"),
        }
}

/// Follows the audit log for the requests in one namespace and those of one controller.
pub(crate) struct Reader {
    file: BufReader<File>,
    line: String,
    in_namespace: String,
    controller: String,
    /// Writes that were received and have no outcome yet.
    open: HashSet<String>,
    requests: Vec<Arc<Request>>,
}

impl Reader {
    /// Starts at the present end of the log.
    pub fn new(log: &Path, namespace: &str, controller: &str) -> std::io::Result<Self> {
        let mut file = BufReader::new(File::open(log)?);
        file.seek(SeekFrom::End(0))?;
        let in_namespace = format!("/namespaces/{namespace}/");
        let (line, open, requests) = Default::default();
        Ok(Self { file, line, in_namespace, controller: controller.into(), open, requests })
    }

    pub fn read(&mut self, api: &Api) -> Record {
        self.catch_up(api);
        let awaited = self.open.clone();
        poll(|| {
            self.catch_up(api);
            self.open.is_disjoint(&awaited).then_some(())
        })
        .expect("a write has no outcome in the audit log");
        self.requests.sort_by_key(|request| request.at);
        Record(self.requests.clone())
    }

    fn catch_up(&mut self, api: &Api) {
        while self.file.read_line(&mut self.line).is_ok() && self.line.ends_with('\n') {
            let line = std::mem::take(&mut self.line);
            // Most lines belong to other scenarios; the URI and the user come first, so those are never parsed.
            let head = &line[..line.floor_char_boundary(700)];
            if head.contains(r#""requestURI":"/readyz""#) {
                // Only a starting server is asked this. The writes that a killed one had received stay unanswered.
                self.open.clear();
            } else if (head.contains(&self.in_namespace) || head.contains(&self.controller))
                && let Ok(event) = crate::value::parse(line.as_bytes())
            {
                self.take(api, event);
            }
        }
    }

    fn take(&mut self, api: &Api, mut event: Value) {
        let (id, verb) = (event.text("/auditID").to_owned(), event.text("/verb").to_owned());
        if event["stage"] == "RequestReceived" {
            self.open.extend(is_write(&verb).then_some(id));
            return;
        }
        self.open.remove(&id);
        if (event["stage"] == "ResponseStarted") != (verb == "watch") {
            return;
        }
        let (body, mut result) = (event["requestObject"].take(), event["responseObject"].take());
        if result["kind"] == "PartialObjectMetadata" && !body["status"].is_null() {
            (result["kind"], result["status"]) = (body["kind"].clone(), body["status"].clone());
        }
        let target = &event["objectRef"];
        let (group, plural) = (target.text("/apiGroup"), target.text("/resource"));
        let resource = api.known(&|resource| resource.plural == plural && resource.group == group);
        let name = target["name"].as_str().unwrap_or(result.name());
        self.requests.push(Arc::new(Request {
            at: event.text("/requestReceivedTimestamp").parse().expect("the audit log has times"),
            user: event.text("/user/username").into(),
            impersonated: event.text("/impersonatedUser/username").into(),
            by_controller: event.text("/user/username").starts_with(&self.controller),
            object: format!("{}/{name}", resource.map_or(plural.into(), |resource| resource.kind)),
            subresource: target.text("/subresource").into(),
            uri: event.text("/requestURI").into(),
            agent: event.text("/userAgent").into(),
            code: event.int("/responseStatus/code").try_into().unwrap_or(0),
            verb,
            body,
            result,
        }));
    }
}
