//! A cluster with real pods, driven through `kubectl` and `helm` as a user would drive it.
//!
//! Only the kubeconfig that is passed in is used, never the ambient one.

use std::ffi::OsStr;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

/// One namespace of a cluster.
#[derive(Clone, Debug)]
pub struct Namespace {
    /// The kubeconfig whose current context names the cluster.
    pub kubeconfig: PathBuf,
    /// The namespace's name.
    pub name: String,
    /// How long any one wait may take.
    pub timeout: Duration,
}

impl Namespace {
    /// Runs `kubectl` and returns what it printed.
    pub fn kubectl(&self, args: &[&str]) -> Result<String> {
        run(self.command("kubectl").args(args), "")
    }

    /// Runs `helm` and returns what it printed.
    pub fn helm(&self, args: &[&str]) -> Result<String> {
        run(self.command("helm").args(args), "")
    }

    /// Runs `kubectl platform` and returns what it printed. Its exit code is no error, since it tells the findings.
    pub fn plugin(&self, args: &[&str]) -> Result<String> {
        let program = std::env::current_exe()?.with_file_name("kubectl-platform");
        let output = self.command(&program).args(args).output().with_context(|| format!("cannot start {program:?}"))?;
        Ok(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
    }

    /// Applies a manifest.
    pub fn apply(&self, manifest: &Value) -> Result<()> {
        let args = ["apply", "--server-side", "--filename=-"];
        run(self.command("kubectl").args(args), &manifest.to_string()).map(drop)
    }

    /// The object `kind/name`, or null if there is none.
    pub fn get(&self, object: &str) -> Result<Value> {
        let text = self.kubectl(&["get", object, "--ignore-not-found", "--output=json"])?;
        Ok(if text.is_empty() { Value::Null } else { serde_json::from_str(&text)? })
    }

    /// The objects of some kinds that match a label selector.
    pub fn list(&self, kinds: &str, selector: &str) -> Result<Vec<Value>> {
        let text = self.kubectl(&["get", kinds, "--selector", selector, "--output=json"])?;
        let list: Value = serde_json::from_str(&text)?;
        Ok(list["items"].as_array().cloned().unwrap_or_default())
    }

    /// Repeats a check until it passes, and reports its last failure if it never does.
    pub fn eventually<T>(&self, mut check: impl FnMut() -> Result<T>) -> Result<T> {
        let start = Instant::now();
        loop {
            match check() {
                Ok(value) => return Ok(value),
                Err(error) if start.elapsed() > self.timeout => return Err(error.context("timed out")),
                Err(_) => std::thread::sleep(POLL),
            }
        }
    }

    /// Waits until a Platform is Ready for its current spec, printing its progress. A failed Job ends the wait.
    pub fn ready(&self, name: &str) -> Result<Value> {
        let mut shown = String::new();
        self.eventually(|| {
            let platform = self.get(&format!("{PLATFORMS}/{name}"))?;
            let status = &platform["status"];
            ensure!(status["observedGeneration"] == platform["metadata"]["generation"], "{name} is not observed");
            let ready = items(&status["conditions"]).find(|condition| condition["type"] == "Ready");
            let ready = ready.with_context(|| format!("{name} has no Ready condition"))?;
            let line = format!("{} {}: {}", text(&status["progress"]), text(&ready["reason"]), text(&ready["message"]));
            if line != shown {
                println!("      {line}");
                shown.clone_from(&line);
            }
            let failed = |step: &&Value| step["object"]["kind"] == "Job" && step["phase"] == "Failed";
            if let Some(step) = items(&status["steps"]).find(failed) {
                return Ok(Err(text(&step["object"]["name"]).to_owned()));
            }
            ensure!(ready["status"] == "True", "{name} is not Ready: {line}");
            Ok(Ok(platform))
        })?
        .or_else(|job| bail!("the Job {job} failed:\n{}", self.kubectl(&["logs", &format!("job/{job}"), "--tail=30"])?))
    }

    /// Waits for what `kubectl wait --for` takes, on a Platform.
    pub fn wait_for(&self, name: &str, what: &str) -> Result<()> {
        let timeout = format!("--timeout={}s", self.timeout.as_secs());
        self.kubectl(&["wait", PLATFORMS, name, "--for", what, &timeout]).map(drop)
    }

    /// Waits until a Platform's `Ready` condition gives a reason for its current spec, and returns the message.
    pub fn because(&self, name: &str, reason: &str) -> Result<String> {
        self.eventually(|| {
            let platform = self.get(&format!("{PLATFORMS}/{name}"))?;
            let ready = &platform["status"]["conditions"][0];
            let is_current = ready["observedGeneration"] == platform["metadata"]["generation"];
            ensure!(is_current && ready["reason"] == reason, "{name} is not {reason}: {ready}");
            println!("      {reason}: {}", text(&ready["message"]));
            Ok(text(&ready["message"]).to_owned())
        })
    }

    /// Deletes a Platform and waits until it is gone.
    pub fn delete(&self, name: &str) -> Result<()> {
        self.kubectl(&["delete", PLATFORMS, name, &format!("--timeout={}s", self.timeout.as_secs())]).map(drop)
    }

    /// Waits until no object of some kinds matches a label selector.
    pub fn expect_none(&self, kinds: &str, selector: &str) -> Result<()> {
        self.eventually(|| {
            let left = self.kubectl(&["get", kinds, "--selector", selector, "--output=name"])?;
            ensure!(left.is_empty(), "still there:\n{left}");
            Ok(())
        })
    }

    /// What the pods of a component printed.
    pub fn logs(&self, component: &str) -> Result<String> {
        self.kubectl(&["logs", "--selector", &component_selector(component), "--tail=-1"])
    }

    /// Prints what a person needs to understand a failure.
    pub fn describe(&self) {
        for args in [&["get", PLATFORMS][..], &["get", "pods"], &["events", "--types=Warning"]] {
            eprintln!("{}", self.kubectl(args).unwrap_or_else(|error| format!("{error:#}")));
        }
    }

    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.arg("--kubeconfig").arg(&self.kubeconfig).args(["--namespace", &self.name]);
        command
    }
}

/// The resource name of Platforms, in full because other projects have a kind of that name.
pub const PLATFORMS: &str = "platforms.platform-operator.dev";
const POLL: Duration = Duration::from_secs(1);

/// Selects the objects and pods of a component.
pub fn component_selector(component: &str) -> String {
    format!("platform-operator.dev/component={component}")
}

/// Runs one named stage of a test and prints how long it took.
pub fn stage<T>(name: &str, body: impl FnOnce() -> Result<T>) -> Result<T> {
    println!("....  {name}");
    let start = Instant::now();
    let value = body().with_context(|| name.to_owned())?;
    println!("ok    {name} ({:.0} s)", start.elapsed().as_secs_f64());
    Ok(value)
}

/// Runs a command with some input and returns its trimmed output.
pub fn run(command: &mut Command, input: &str) -> Result<String> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().with_context(|| format!("cannot start {command:?}"))?;
    let written = child.stdin.take().context("no standard input")?.write_all(input.as_bytes());
    let output = child.wait_with_output()?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr).trim());
    written?;
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// Checks that a text has some phrases.
pub fn expect_words(said: &str, phrases: &[&str]) -> Result<()> {
    phrases.iter().find(|it| !said.contains(*it)).map_or(Ok(()), |it| bail!("expected {it:?} in:\n{said}"))
}

/// A JSON string, or nothing.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The items of a JSON list, or none.
pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
