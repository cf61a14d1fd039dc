//! Terminal output. All text becomes a [`Line`] first, which is where control characters are taken out, so
//! nothing from a log, a message or a file can move the cursor or recolour the screen.

use std::fmt::{self, Write as _};
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};
use anyhow::Result;
use clap::ValueEnum;
use platform_inspect::text::{clean, is_unsafe};
use serde_json::Value;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

/// One line of styled, clean text.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Line(Vec<(Style, String)>);

impl Line {
    pub fn new(style: Style, text: impl AsRef<str>) -> Self {
        Self::default().add(style, text)
    }

    pub fn plain(text: impl AsRef<str>) -> Self {
        Self::new(PLAIN, text)
    }

    pub fn add(mut self, style: Style, text: impl AsRef<str>) -> Self {
        self.0.push((style, clean(text.as_ref())));
        self
    }

    pub fn join(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    pub fn width(&self) -> usize {
        self.0.iter().map(|(_, text)| text.width()).sum()
    }

    /// Cuts the line to a width, marking the cut.
    pub fn fit(mut self, width: usize) -> Self {
        if self.width() <= width {
            return self;
        }
        let mut used = 1;
        for (_, text) in &mut self.0 {
            text.retain(|c| {
                // A variation selector has no width of its own, but makes the symbol before it wide.
                used += if c == '\u{fe0f}' { 1 } else { c.width().unwrap_or(0) };
                used <= width
            });
        }
        self.add(DIM, "…")
    }

    /// `text` after this line, wrapped to a width with a hanging indent.
    pub fn wrap(self, style: Style, text: &str, width: usize) -> Vec<Self> {
        let indent = self.width();
        let mut rows: Vec<String> = Vec::new();
        for word in clean(text).split_whitespace() {
            match rows.last_mut() {
                Some(row) if indent + row.width() + 1 + word.width() <= width => row.extend([" ", word]),
                _ => rows.push(word.to_owned()),
            }
        }
        let mut rows = rows.into_iter();
        let first = self.add(style, rows.next().unwrap_or_default());
        [first].into_iter().chain(rows.map(|row| Self::plain(" ".repeat(indent)).add(style, row))).collect()
    }
}

/// With styles; the alternate form (`{:#}`) leaves them out.
impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let end = self.0.iter().rposition(|(_, text)| !text.trim().is_empty()).map_or(0, |last| last + 1);
        self.0[..end].iter().filter(|(_, text)| !text.is_empty()).try_for_each(|(style, text)| {
            if f.alternate() { f.write_str(text) } else { write!(f, "{style}{text}{style:#}") }
        })
    }
}

#[derive(Clone, Copy)]
pub struct Size {
    pub columns: usize,
    pub rows: usize,
}

impl Size {
    pub fn unlimited_height(columns: usize) -> Self {
        Self { columns, rows: usize::MAX }
    }

    pub fn is_unlimited(self) -> bool {
        self.rows == usize::MAX
    }
}

/// The terminal's size; `None` when output goes elsewhere, or to a terminal that cannot move its cursor.
pub fn size() -> Option<Size> {
    if !io::stdout().is_terminal() || std::env::var("TERM").is_ok_and(|term| term == "dumb") {
        return None;
    }
    let size = terminal_size::terminal_size_of(io::stdout());
    let (columns, rows) = size.map_or((80, 24), |(width, height)| (width.0, height.0));
    Some(Size { columns: columns.into(), rows: rows.into() })
}

/// The width to wrap at: the terminal's, or no limit.
pub fn width() -> usize {
    size().map_or(usize::MAX, |size| size.columns)
}

/// Writes text that is already safe. Styles are dropped unless a terminal wants them.
pub fn write(text: &str) -> Result<()> {
    let mut out = anstream::stdout();
    out.write_all(text.as_bytes())?;
    Ok(out.flush()?)
}

pub fn print(lines: impl IntoIterator<Item = Line>) -> Result<()> {
    write(&lines.into_iter().map(|line| format!("{line}\n")).collect::<String>())
}

/// Prints data if `-o` asks for that, and otherwise lines.
pub fn answer(format: Option<Format>, data: Value, lines: impl IntoIterator<Item = Line>) -> Result<()> {
    format.map_or_else(|| print(lines), |format| format.print(&data))
}

/// Cuts lines to the terminal's width. Piped output is left whole.
pub fn fitted(lines: Vec<Line>) -> impl Iterator<Item = Line> {
    let width = width();
    lines.into_iter().map(move |line| line.fit(width))
}

/// Writes a line to standard error. A failure is ignored, since there is nowhere left to report it.
pub fn note(line: Line) {
    let _ = writeln!(anstream::stderr(), "{line}");
}

pub fn warn(text: impl AsRef<str>) {
    let width = if io::stderr().is_terminal() { width() } else { usize::MAX };
    Line::new(YELLOW.bold(), "warning: ").wrap(PLAIN, text.as_ref(), width).into_iter().for_each(note);
}

/// Reports an error, and gives exit status 2. Status 1 is kept for answers: an invalid file, a difference, a stall.
pub fn fail(error: &anyhow::Error) -> ExitCode {
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        // 141 is what a shell reports for SIGPIPE. A 0 would tell a pipeline that `--wait` saw Ready.
        return 141.into();
    }
    note(Line::new(RED.bold(), "error: ").add(PLAIN, format!("{error:#}")));
    2.into()
}

/// A block of lines that is redrawn in place.
#[derive(Default)]
pub struct Screen {
    shown: Vec<Line>,
}

impl Screen {
    pub fn draw(&mut self, lines: Vec<Line>, size: Size) -> Result<()> {
        let lines: Vec<_> = lines.into_iter().map(|line| line.fit(size.columns.saturating_sub(1))).collect();
        if lines == self.shown {
            return Ok(());
        }
        // This bypasses anstream, which under NO_COLOR would strip the cursor movements along with the colours.
        let colour = anstream::stdout().current_choice() != anstream::ColorChoice::Never;
        let mut frame = if self.shown.is_empty() { String::new() } else { format!("\r\x1b[{}A", self.shown.len()) };
        for line in &lines {
            if colour { writeln!(frame, "{line}\x1b[K") } else { writeln!(frame, "{line:#}\x1b[K") }?;
        }
        self.shown = lines;
        let mut out = io::stdout().lock();
        write!(out, "{frame}\x1b[J")?;
        Ok(out.flush()?)
    }
}

/// A format for programs to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

impl Format {
    pub fn text(self, value: &Value) -> Result<String> {
        let json = || serde_json::to_string_pretty(value).map(|json| json + "\n");
        let must_escape = |c: char| c != '\n' && is_unsafe(c);
        if self == Self::Yaml {
            let yaml = serde_saphyr::to_string(value)?;
            // The YAML writer leaves some control characters raw. Then print JSON, which is YAML too, and escape them.
            if !yaml.contains(|c| c != '\t' && must_escape(c)) {
                return Ok(yaml);
            }
        }
        let escape = |c| if must_escape(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
        Ok(json()?.chars().map(escape).collect())
    }

    pub fn print(self, value: &Value) -> Result<()> {
        write(&self.text(value)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_removed() {
        for (text, expected) in [
            ("\x1b[31mred\x1b[0m", "red"),
            ("\x1b]0;title\x07a\x1b[2J", "a"),
            ("a\r\nb\x08\x00\x7f", "a  b"),
            ("\u{9b}é\u{202e}日本", "é日本"),
        ] {
            assert_eq!(format!("{:#}", Line::plain(text)), expected);
        }
    }

    #[test]
    fn lines_fit_and_wrap_by_display_width() {
        assert_eq!(format!("{:#}", Line::plain("ab").add(RED, "日本語").fit(6)), "ab日…");
        assert_eq!(format!("{:#}", Line::plain("ab").add(RED, "日本").fit(6)), "ab日本");
        let lines = Line::plain("Next  ").wrap(PLAIN, "one two three", 13);
        assert_eq!(lines.iter().map(|line| format!("{line:#}")).collect::<Vec<_>>(), ["Next  one two", "      three"]);
    }
}
