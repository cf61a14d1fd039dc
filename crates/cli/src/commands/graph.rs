//! `graph`: components in waves for a terminal, or steps and edges for Mermaid and Graphviz.
//!
//! Nodes have generated ids, and names appear only in escaped labels, so that no name can break the diagram's syntax.

use anyhow::Result;
use clap::ValueEnum;
use platform_engine::model::{Body, Step, Wait};
use platform_engine::render::Group;
use serde_json::{Value, json};

use crate::connection::Connection;
use crate::manifest::{Purpose, Rendered, Sources};
use crate::term::{self, BOLD, CYAN, DIM, Format, Line, PLAIN};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sources: Sources,
    /// The format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Output,
}

#[derive(Clone, Copy, ValueEnum)]
enum Output {
    Text,
    Mermaid,
    Dot,
    Json,
    Yaml,
}

pub fn run(args: &Args, connection: &Connection) -> Result<()> {
    let platforms = args.sources.load(connection, Purpose::Show)?.valid()?.platforms;
    let items = || json!({"items": platforms.iter().map(data).collect::<Value>()});
    match args.output {
        Output::Text => term::print(term::fitted(Vec::from_iter(platforms.iter().map(text)).join(&Line::default()))),
        Output::Mermaid => term::print(mermaid(&platforms).into_iter().map(Line::plain)),
        Output::Dot => term::print(dot(&platforms).into_iter().map(Line::plain)),
        Output::Json => Format::Json.print(&items()),
        Output::Yaml => Format::Yaml.print(&items()),
    }
}

/// For each component, the length of the longest chain of dependencies before it.
fn waves(groups: &[Group]) -> Vec<usize> {
    let mut waves = Vec::new();
    for group in groups {
        // A component that uses a type is done with the last of its members.
        let members = group.members.clone().map(|member| waves[member]);
        waves.push(group.depends_on.iter().map(|other| waves[*other] + 1).chain(members).max().unwrap_or(0));
    }
    waves
}

/// A step's name within its component.
fn short_name<'a>(step: &'a Step, group: &Group) -> &'a str {
    step.name.strip_prefix(&format!("{}.", group.name)).unwrap_or(&step.name)
}

fn action(step: &Step) -> String {
    match &step.body {
        Body::Write(desired) => desired.target.key.to_string(),
        Body::Await(target) => format!("awaits {}", target.key),
        Body::Kinds(kinds) => {
            format!("awaits {}", kinds.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))
        }
        Body::Skipped(why) => format!("skipped: {why}"),
        Body::Undecided => "known later".into(),
    }
}

fn text(platform @ Rendered { groups, steps, .. }: &Rendered) -> Vec<Line> {
    let waves = waves(groups);
    let mut lines = vec![Line::new(BOLD, platform.name()).add(PLAIN, format!(": {}", platform.size()))];
    let width = steps.iter().map(|step| short_name(step, &groups[step.group]).len()).max().unwrap_or(0).min(30);
    for wave in 0..waves.iter().max().map_or(0, |last| last + 1) {
        lines.extend([Line::default(), Line::new(DIM, format!("Wave {}", wave + 1))]);
        for (group, _) in groups.iter().zip(&waves).filter(|(it, own)| **own == wave && it.members.is_empty()) {
            let after: Vec<_> = group.depends_on.iter().map(|other| groups[*other].name.as_str()).collect();
            let after = if after.is_empty() { String::new() } else { format!(" ← {}", after.join(", ")) };
            let heading = Line::new(BOLD, format!("  {}", group.name)).add(DIM, format!(" ({})", group.type_name));
            lines.extend(heading.add(PLAIN, " ").wrap(CYAN, &after, term::width()));
            for index in group.own_steps() {
                let branch = Line::new(DIM, if index + 1 == group.steps.end { "  └─ " } else { "  ├─ " });
                let name = format!("{:width$}  ", short_name(&steps[index], group));
                lines.push(branch.add(PLAIN, name).add(DIM, action(&steps[index])));
            }
        }
    }
    lines
}

fn data(platform @ Rendered { groups, steps, .. }: &Rendered) -> Value {
    let components = groups.iter().zip(waves(groups)).map(|(group, wave)| {
        let own = steps[group.own_steps()].iter().map(|step| {
            let object = step.target().map(|it| json!({"apiVersion": it.api_version, "kind": it.key.kind.name, "name": it.key.name}));
            json!({"name": step.name, "object": object, "dependsOn": step.depends_on})
        });
        let after: Vec<_> = group.depends_on.iter().map(|other| &groups[*other].name).collect();
        json!({"name": group.name, "type": group.type_name, "wave": wave + 1, "dependsOn": after, "steps": own.collect::<Value>()})
    });
    json!({"name": platform.name(), "components": components.collect::<Value>()})
}

fn title(platforms: &[Rendered], platform: &Rendered, group: &Group) -> String {
    let owner = if platforms.len() > 1 { format!("{}/", platform.name()) } else { String::new() };
    format!("{owner}{} ({})", group.name, group.type_name)
}

fn mermaid(platforms: &[Rendered]) -> Vec<String> {
    let mut lines = vec!["flowchart LR".to_owned()];
    for (p, platform) in platforms.iter().enumerate() {
        for (g, group) in platform.groups.iter().enumerate() {
            lines.push(format!("  subgraph p{p}c{g}[\"{}\"]", mermaid_text(&title(platforms, platform, group))));
            for (s, step) in group.own_steps().map(|index| (index, &platform.steps[index])) {
                let (name, action) = (mermaid_text(short_name(step, group)), mermaid_text(&action(step)));
                lines.push(format!("    p{p}s{s}[\"{name}<br>{action}\"]"));
                for (other, wait) in &step.after {
                    let arrow = if *wait == Wait::Applied { "-.->" } else { "-->" };
                    lines.push(format!("    p{p}s{other} {arrow} p{p}s{s}"));
                }
            }
            lines.push("  end".into());
            let before =
                group.depends_on.iter().copied().filter(|_| group.members.is_empty()).chain(group.members.clone());
            lines.extend(before.map(|other| format!("  p{p}c{other} --> p{p}c{g}")));
        }
    }
    lines
}

fn dot(platforms: &[Rendered]) -> Vec<String> {
    let mut lines = vec!["digraph {".to_owned(), "  rankdir=LR; compound=true; node [shape=box];".to_owned()];
    for (p, platform) in platforms.iter().enumerate() {
        for (g, group) in platform.groups.iter().enumerate() {
            lines.push(format!("  subgraph cluster_p{p}c{g} {{"));
            lines.push(format!("    label=\"{}\";", dot_text(&title(platforms, platform, group))));
            for (s, step) in group.own_steps().map(|index| (index, &platform.steps[index])) {
                let (name, action) = (dot_text(short_name(step, group)), dot_text(&action(step)));
                lines.push(format!("    p{p}s{s} [label=\"{name}\\n{action}\"];"));
                for (other, wait) in &step.after {
                    let style = if *wait == Wait::Applied { " [style=dashed]" } else { "" };
                    lines.push(format!("    p{p}s{other} -> p{p}s{s}{style};"));
                }
            }
            lines.push("  }".into());
            // Graphviz joins two boxes by clipping an edge between a node of each.
            lines.extend(group.depends_on.iter().filter_map(|other| {
                let (from, to) = (platform.groups[*other].steps.clone().last()?, group.own_steps().next()?);
                let other = platform.steps[from].group;
                Some(format!("  p{p}s{from} -> p{p}s{to} [ltail=cluster_p{p}c{other}, lhead=cluster_p{p}c{g}];"))
            }));
        }
    }
    lines.push("}".into());
    lines
}

fn mermaid_text(text: &str) -> String {
    let plain = |c: char| c.is_alphanumeric() || " .,-/()".contains(c);
    text.chars().map(|c| if plain(c) { c.to_string() } else { format!("#{};", u32::from(c)) }).collect()
}

fn dot_text(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_stay_text() {
        assert_eq!(super::mermaid_text(r#"a"]<b>"#), "a#34;#93;#60;b#62;");
        assert_eq!(super::dot_text(r#"a\"&"#), r#"a\\\"&amp;"#);
    }
}
