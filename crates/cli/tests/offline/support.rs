//! Running the program.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;

pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

pub fn command(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubectl-platform"));
    command.args(arguments.split(' ')).current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."));
    command.env("KUBECONFIG", "/nonexistent").env_remove("CLICOLOR_FORCE");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

pub fn run(arguments: &str, input: impl AsRef<[u8]>) -> Output {
    let mut child = command(arguments).spawn().unwrap();
    // A refusal may come before all of the input is read.
    let _ = child.stdin.take().unwrap().write_all(input.as_ref());
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Output { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

#[track_caller]
pub fn ok(arguments: &str, input: impl AsRef<[u8]>) -> String {
    let output = run(arguments, input);
    assert_eq!(output.code, 0, "{arguments}: {}", output.stderr);
    output.stdout
}

/// Asserts that `validate` finds exactly these problems, each on its line and with its phrase.
#[track_caller]
pub fn assert_problems(input: &str, expected: &[(u64, &str)]) {
    let output = run("validate --strict -f - -o json", input);
    let report: Value = serde_json::from_str(&output.stdout).expect(&output.stderr);
    let found = report["problems"].as_array().unwrap();
    let fits = |(problem, (line, phrase)): (&Value, &(u64, &str))| {
        problem["line"] == *line && problem["message"].as_str().unwrap().contains(phrase)
    };
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(fits), "{report:#}");
    assert_eq!(output.code, i32::from(!expected.is_empty()));
}
