//! A compiled regular expression, with the measures that its cost depends on.

use regex_automata::meta::Regex;
use regex_automata::util::syntax;
use regex_syntax::hir::{Hir, HirKind};

use super::excerpt;

/// The most memory of one compiled pattern, as in the regex crate.
const LARGEST: usize = 10 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Alphabet {
    /// Gives the same answers for ASCII text, and compiles `\w{200}` hundreds of times faster.
    Ascii,
    Unicode,
}

#[derive(Clone, Debug)]
pub(super) struct Pattern {
    /// Or why there is none.
    pub regex: Result<Regex, String>,
    /// The memory that compiling it took.
    pub bytes: usize,
    /// At worst, a search tries this many places in the pattern for each byte of the text.
    pub width: usize,
}

impl Pattern {
    pub fn compile(source: &str, alphabet: Alphabet) -> Self {
        let is_unicode = alphabet == Alphabet::Unicode;
        let tree = match syntax::parse_with(source, &syntax::Config::new().unicode(is_unicode).utf8(is_unicode)) {
            Ok(tree) => tree,
            Err(error) => {
                // The lines before the last draw the whole pattern.
                let why = error.to_string().rsplit("error: ").next().map(str::to_owned).unwrap_or_default();
                return Self {
                    regex: Err(format!("`{}` is not a regular expression: {why}", excerpt(source))),
                    bytes: 0,
                    width: 0,
                };
            }
        };
        let built = Regex::builder().configure(Regex::config().nfa_size_limit(Some(LARGEST))).build_from_hir(&tree);
        let regex = built.map_err(|_| format!("`{}` is too large; use smaller counts in {{}}", excerpt(source)));
        Self { bytes: regex.as_ref().map_or(LARGEST, Regex::memory_usage), regex, width: width(&tree) }
    }
}

fn width(tree: &Hir) -> usize {
    match tree.kind() {
        HirKind::Empty | HirKind::Look(_) | HirKind::Class(_) => 1,
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Capture(capture) => width(&capture.sub),
        HirKind::Repetition(it) => width(&it.sub).saturating_mul(it.max.unwrap_or(it.min).max(1) as usize),
        HirKind::Concat(parts) | HirKind::Alternation(parts) => parts.iter().map(width).fold(0, usize::saturating_add),
    }
}
