//! `graph`: components in waves for a terminal, or steps and edges for Mermaid and Graphviz.
//!
//! Nodes have generated ids, and names appear only in escaped labels.

use std::process::ExitCode;

use anyhow::Result;
use clap::ValueEnum;
use platform_engine::render::{Body, Group, Step, Wait};
use serde_json::{Value, json};

use crate::cluster::Connection;
use crate::manifest::{Expanded, Purpose, Sources, waves};
use crate::term::{self, BOLD, CYAN, DIM, Format, Line, PLAIN, count};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sources: Sources,
    /// The format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Drawing,
}

#[derive(Clone, Copy, ValueEnum)]
enum Drawing {
    Text,
    Mermaid,
    Dot,
    Json,
    Yaml,
}

pub fn run(args: &Args, connection: &Connection) -> Result<ExitCode> {
    let platforms = args.sources.load(connection, Purpose::Show)?.valid()?.platforms;
    let items = || json!({"items": platforms.iter().map(data).collect::<Value>()});
    match args.output {
        Drawing::Text => term::print_fitted(platforms.iter().map(text).collect::<Vec<_>>().join(&Line::default()))?,
        Drawing::Mermaid => term::print(mermaid(&platforms).into_iter().map(Line::plain))?,
        Drawing::Dot => term::print(dot(&platforms).into_iter().map(Line::plain))?,
        Drawing::Json => Format::Json.print(&items())?,
        Drawing::Yaml => Format::Yaml.print(&items())?,
    }
    Ok(ExitCode::SUCCESS)
}

/// A step's name within its component.
fn short<'a>(step: &'a Step, group: &Group) -> &'a str {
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

fn text(platform: &Expanded) -> Vec<Line> {
    let Expanded { groups, steps, .. } = platform;
    let waves = waves(groups);
    let summary = format!(": {}, {}", count(groups.len(), "component"), count(steps.len(), "step"));
    let mut lines = vec![Line::new(BOLD, platform.name()).add(PLAIN, summary)];
    let width = steps.iter().map(|step| short(step, &groups[step.group]).len()).max().unwrap_or(0).min(30);
    for wave in 0..waves.iter().max().map_or(0, |last| last + 1) {
        lines.extend([Line::default(), Line::new(DIM, format!("Wave {}", wave + 1))]);
        for (group, _) in groups.iter().zip(&waves).filter(|(_, own)| **own == wave) {
            let after: Vec<_> = group.depends_on.iter().map(|other| groups[*other].name.as_str()).collect();
            let after = if after.is_empty() { String::new() } else { format!(" ← {}", after.join(", ")) };
            let heading = Line::new(BOLD, format!("  {}", group.name)).add(DIM, format!(" ({})", group.type_name));
            let heading = heading.add(PLAIN, " ");
            lines.extend(heading.wrap(CYAN, &after, term::width()));
            lines.extend(group.steps.clone().map(|index| {
                let (step, prefix) = (&steps[index], if index + 1 == group.steps.end { "  └─ " } else { "  ├─ " });
                Line::new(DIM, prefix).add(PLAIN, format!("{:width$}  ", short(step, group))).add(DIM, action(step))
            }));
        }
    }
    lines
}

fn data(platform: &Expanded) -> Value {
    let Expanded { groups, steps, .. } = platform;
    let components = groups.iter().zip(waves(groups)).map(|(group, wave)| {
        let own = steps[group.steps.clone()].iter().map(|step| {
            let object = step.target().map(|it| json!({"apiVersion": it.api_version, "kind": it.key.kind.name, "name": it.key.name}));
            json!({"name": step.name, "object": object, "dependsOn": step.depends_on})
        });
        let after: Vec<_> = group.depends_on.iter().map(|other| &groups[*other].name).collect();
        json!({"name": group.name, "type": group.type_name, "wave": wave + 1, "dependsOn": after, "steps": own.collect::<Value>()})
    });
    json!({"name": platform.name(), "components": components.collect::<Value>()})
}

fn title(platforms: &[Expanded], platform: &Expanded, group: &Group) -> String {
    let owner = if platforms.len() > 1 { format!("{}/", platform.name()) } else { String::new() };
    format!("{owner}{} ({})", group.name, group.type_name)
}

fn mermaid(platforms: &[Expanded]) -> Vec<String> {
    let escape = mermaid_text;
    let mut lines = vec!["flowchart LR".to_owned()];
    for (p, platform) in platforms.iter().enumerate() {
        for (g, group) in platform.groups.iter().enumerate() {
            lines.push(format!("  subgraph p{p}c{g}[\"{}\"]", escape(&title(platforms, platform, group))));
            for (s, step) in group.steps.clone().map(|index| (index, &platform.steps[index])) {
                lines.push(format!("    p{p}s{s}[\"{}<br>{}\"]", escape(short(step, group)), escape(&action(step))));
                let arrow = |wait: &Wait| if *wait == Wait::Applied { "-.->" } else { "-->" };
                lines.extend(
                    step.after.iter().map(|(other, wait)| format!("    p{p}s{other} {} p{p}s{s}", arrow(wait))),
                );
            }
            lines.push("  end".into());
            lines.extend(group.depends_on.iter().map(|other| format!("  p{p}c{other} --> p{p}c{g}")));
        }
    }
    lines
}

fn dot(platforms: &[Expanded]) -> Vec<String> {
    let escape = dot_text;
    let mut lines = vec!["digraph {".to_owned(), "  rankdir=LR; compound=true; node [shape=box];".to_owned()];
    for (p, platform) in platforms.iter().enumerate() {
        for (g, group) in platform.groups.iter().enumerate() {
            lines.push(format!("  subgraph cluster_p{p}c{g} {{"));
            lines.push(format!("    label=\"{}\";", escape(&title(platforms, platform, group))));
            for (s, step) in group.steps.clone().map(|index| (index, &platform.steps[index])) {
                lines.push(format!(
                    "    p{p}s{s} [label=\"{}\\n{}\"];",
                    escape(short(step, group)),
                    escape(&action(step))
                ));
                let style = |wait: &Wait| if *wait == Wait::Applied { " [style=dashed]" } else { "" };
                lines.extend(
                    step.after.iter().map(|(other, wait)| format!("    p{p}s{other} -> p{p}s{s}{};", style(wait))),
                );
            }
            lines.push("  }".into());
            // Graphviz joins two boxes by clipping an edge between a node of each.
            lines.extend(group.depends_on.iter().filter_map(|other| {
                let (from, to) = (platform.groups[*other].steps.clone().last()?, group.steps.clone().next()?);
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
