//! The manual keeps up with the program and with the engine.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use regex::Regex;

use crate::support::*;

/// The source under a directory, without its tests.
fn source(directory: &Path) -> String {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: &Path| match fs::read_to_string(path) {
        Ok(text) => text.split("#[cfg(test)]\nmod tests {").next().unwrap().to_owned(),
        Err(_) => source(path),
    };
    paths.filter(|path| path.file_stem().is_some_and(|stem| stem != "tests")).map(|path| read(&path)).collect()
}

/// Reasons are string literals, so they are recognised by the call that they stand in, or the message that follows.
#[test]
fn troubleshooting_has_every_reason() {
    let word = r#""([A-Z][a-z]+[A-Za-z]*)""#;
    let makers =
        r"Verdict::(?:progressing|failed)|(?:Outcome|Problem|Cause|Note|Report|Refusal)::\w+|Served::No|Headline|waits";
    let pattern = format!(r"(?:{makers})\(\s*(?:[\w:.]+,\s*)*{word}|\(\s*{word},\s*(?:&?format!|message\b)");
    let source = source(Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../engine/src")))
        + &source(Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../controller/src")));
    let regex = Regex::new(&pattern).unwrap();
    let reasons: BTreeSet<_> = regex.captures_iter(&source).map(|found| found.extract::<1>().1[0]).collect();
    assert!(reasons.len() > 80, "the pattern no longer finds the reasons: {reasons:?}");
    let manual = include_str!("../../../../docs/troubleshooting.md");
    let missing: Vec<_> = reasons.iter().filter(|reason| !manual.contains(&format!("`{reason}`"))).collect();
    assert!(missing.is_empty(), "docs/troubleshooting.md lacks {missing:?}");
}

#[test]
fn completion_knows_the_commands_and_the_manual_does_too() {
    let (help, manual) = (ok("--help", ""), include_str!("../../../../docs/cli.md"));
    let (bash, zsh) = (ok("completion bash", ""), ok("completion zsh", ""));
    let commands_in = |help: &str| -> Vec<String> {
        let lines = help.lines().skip_while(|line| *line != "Commands:").skip(1);
        lines.map_while(|line| line.split_whitespace().next()).filter(|name| *name != "help").map(Into::into).collect()
    };
    let commands = commands_in(&help);
    assert!(commands.len() > 10);
    for name in &commands {
        assert!(bash.contains(name) && zsh.contains(name) && manual.contains(&format!("`{name}")), "{name}");
        let mut help = ok(&format!("{name} -h"), "");
        for inner in commands_in(&help) {
            assert!(manual.contains(&format!("`{name} {inner}")), "{name} {inner}");
            help += &ok(&format!("{name} {inner} -h"), "");
        }
        for flag in help.split_whitespace().filter(|word| word.starts_with("--") && *word != "--help") {
            assert!(manual.contains(flag.trim_end_matches([',', ')'])), "docs/cli.md lacks {name} {flag}");
        }
    }
}
