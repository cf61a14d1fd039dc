//! The manual keeps up with the program.

use crate::support::*;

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
