//! Errors in users' files, shown as a compiler would show them.

use std::io::Write;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use serde_json::{Value, json};

use super::Source;
use super::tree::Mark;
use crate::term;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug)]
pub struct Problem {
    pub severity: Severity,
    pub message: String,
    /// The field's path; empty if the problem is with the file.
    pub path: String,
    /// For a problem in a Blueprint, the Platform that brings it out.
    seen_with: Option<String>,
    pub(super) mark: Option<Mark>,
    source: Arc<Source>,
}

impl Problem {
    pub(super) fn new(source: &Arc<Source>, mark: Option<Mark>, message: impl Into<String>) -> Self {
        Self {
            severity: Severity::Error,
            message: message.into(),
            path: String::new(),
            seen_with: None,
            mark,
            source: source.clone(),
        }
    }

    pub fn warning(self) -> Self {
        Self { severity: Severity::Warning, ..self }
    }

    pub fn seen_with(self, platform: String) -> Self {
        Self { seen_with: Some(platform), ..self }
    }

    /// Whether another says the same of the same place.
    pub fn repeats(&self, other: &Self) -> bool {
        self.order() == other.order() && self.message == other.message
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// The line and column, counted from 1.
    pub fn position(&self) -> Option<(usize, usize)> {
        let before = self.source.text.get(..self.mark.as_ref()?.start)?;
        Some((before.matches('\n').count() + 1, before.chars().rev().take_while(|c| *c != '\n').count() + 1))
    }

    /// Where it sorts: by file, then by place.
    pub fn order(&self) -> (String, Option<usize>) {
        (self.source.name.clone(), self.mark.as_ref().map(|mark| mark.start))
    }

    pub fn to_json(&self) -> Value {
        let (line, column) = self.position().unzip();
        json!({
            "severity": if self.is_error() { "error" } else { "warning" },
            "file": self.source.name, "line": line, "column": column, "path": self.path, "message": self.message,
            "seenWith": self.seen_with,
        })
    }

    fn render(&self) -> String {
        let level = if self.is_error() { Level::ERROR } else { Level::WARNING };
        let (name, path) = (term::clean(&self.source.name), term::clean(&self.path));
        // Only the line in question is copied. Stand-ins of the same length keep its marks in place.
        let excerpt = self.mark.as_ref().zip(self.position()).and_then(|(mark, (number, _))| {
            let start = self.source.text.get(..mark.start)?.rfind('\n').map_or(0, |newline| newline + 1);
            let line = self.source.text.get(start..)?.lines().next()?;
            let show = |c: char| if c != '\t' && term::is_unsafe(c) { "?".repeat(c.len_utf8()) } else { c.to_string() };
            let span = (mark.start - start).min(line.len())..(mark.end - start).min(line.len());
            line.get(span.clone())?;
            Some((line.chars().map(show).collect::<String>(), number, span))
        });
        let mut group = Group::with_title(level.primary_title(term::clean(&self.message)));
        group = match &excerpt {
            Some((line, number, span)) => {
                let snippet = Snippet::source(line).path(&name).line_start(*number);
                group.element(snippet.annotation(AnnotationKind::Primary.span(span.clone())))
            }
            None => group.element(Origin::path(&name)),
        };
        if !path.is_empty() {
            group = group.element(Level::NOTE.with_name("field").message(&path));
        }
        if let Some(platform) = &self.seen_with {
            group = group.element(Level::NOTE.with_name("seen with").message(term::clean(platform)));
        }
        Renderer::styled().term_width(term::size().map_or(140, |size| size.columns.max(40))).render(&[group])
    }
}

/// Shows problems on standard error.
pub fn report(problems: &[Problem]) {
    const MOST: usize = 100;
    for problem in problems.iter().take(MOST) {
        let _ = writeln!(anstream::stderr(), "{}\n", problem.render());
    }
    if problems.len() > MOST {
        term::note(term::Line::plain(format!("... and {} more; -o json lists all", problems.len() - MOST)));
    }
}
