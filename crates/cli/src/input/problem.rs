//! Errors in users' files, shown as a compiler would show them.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet, Title};
use platform_inspect::text::{clean, is_unsafe};
use serde_json::{Value, json};

use crate::term;

/// A range of bytes in a file.
pub type Span = Range<usize>;

/// A file's name and decoded text.
#[derive(Debug)]
pub struct Source {
    pub name: String,
    pub text: String,
}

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
    /// For a problem in a Blueprint, the Platform whose parameters or patches reveal it.
    pub seen_with: Option<String>,
    /// For a problem in a type, each `use` that led to it.
    pub used_at: Vec<Problem>,
    pub(super) span: Option<Span>,
    pub(super) source: Arc<Source>,
}

impl Problem {
    pub(super) fn new(source: &Arc<Source>, span: Option<Span>, message: impl Into<String>) -> Self {
        let (message, source) = (message.into(), source.clone());
        Self {
            severity: Severity::Error,
            message,
            path: String::new(),
            seen_with: None,
            used_at: Vec::new(),
            span,
            source,
        }
    }

    pub fn warning(self) -> Self {
        Self { severity: Severity::Warning, ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// The line and column, counted from 1.
    pub fn position(&self) -> Option<(usize, usize)> {
        let before = self.source.text.get(..self.span.as_ref()?.start)?;
        Some((before.matches('\n').count() + 1, before.chars().rev().take_while(|c| *c != '\n').count() + 1))
    }

    /// A key that sorts problems by file and then by position.
    pub fn place(&self) -> impl Ord + use<> {
        (self.source.name.clone(), self.span.as_ref().map(|span| span.start))
    }

    pub fn to_json(&self) -> Value {
        let (line, column) = self.position().unzip();
        let used_at =
            |it: &Self| json!({"file": it.source.name, "line": it.position().map(|it| it.0), "path": it.path});
        json!({
            "severity": if self.is_error() { "error" } else { "warning" },
            "file": self.source.name, "line": line, "column": column, "path": self.path, "message": self.message,
            "seenWith": self.seen_with, "usedAt": Vec::from_iter(self.used_at.iter().map(used_at)),
        })
    }

    fn render(&self) -> String {
        let level = if self.is_error() { Level::ERROR } else { Level::WARNING };
        let uses = self.used_at.iter().map(|it| it.group(Level::NOTE.secondary_title(clean(&it.message))));
        let groups = Vec::from_iter([self.group(level.primary_title(clean(&self.message)))].into_iter().chain(uses));
        Renderer::styled().term_width(term::size().map_or(140, |size| size.columns.max(40))).render(&groups)
    }

    fn group(&self, title: Title<'static>) -> Group<'static> {
        let (name, path) = (clean(&self.source.name), clean(&self.path));
        // Each byte of a control character becomes a `?`, so that the span still points at the right text.
        let excerpt = self.span.as_ref().zip(self.position()).and_then(|(span, (number, _))| {
            let start = self.source.text.get(..span.start)?.rfind('\n').map_or(0, |newline| newline + 1);
            let line = self.source.text.get(start..)?.lines().next()?;
            let show = |c: char| if c != '\t' && is_unsafe(c) { "?".repeat(c.len_utf8()) } else { c.to_string() };
            let range = (span.start - start).min(line.len())..(span.end - start).min(line.len());
            line.get(range.clone())?;
            Some((line.chars().map(show).collect::<String>(), number, range))
        });
        let mut group = match excerpt {
            Some((line, number, span)) => {
                let snippet = Snippet::source(line).path(name).line_start(number);
                Group::with_title(title).element(snippet.annotation(AnnotationKind::Primary.span(span)))
            }
            None => Group::with_title(title).element(Origin::path(name)),
        };
        if !path.is_empty() {
            group = group.element(Level::NOTE.with_name("field").message(path));
        }
        if let Some(platform) = &self.seen_with {
            group = group.element(Level::NOTE.with_name("seen with").message(clean(platform)));
        }
        group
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
