//! `matches`. Each pattern is compiled once in a pass, and charged by what compiling and searching really take.

use std::sync::Arc;

use super::pattern::{Alphabet, Pattern};
use super::{Budget, Error, EvalError, budget};

/// Whether a text matches a pattern anywhere.
pub(super) fn matches(text: &str, source: &str, budget: &mut Budget) -> Result<bool, EvalError> {
    // An escape can name a letter whose other case is in ASCII, as the kelvin sign's is.
    let is_ascii = text.is_ascii() && source.is_ascii() && ![r"\x", r"\u", r"\U"].iter().any(|it| source.contains(it));
    // A class such as `\pL` exists only with Unicode.
    let narrow = is_ascii.then(|| compiled(source, Alphabet::Ascii, budget)).transpose()?.filter(|it| it.regex.is_ok());
    let pattern = narrow.map_or_else(|| compiled(source, Alphabet::Unicode, budget), Ok)?;
    let regex = pattern.regex.as_ref().map_err(|why| EvalError::failed(format!("`matches` failed: {why}")))?;
    budget.charge(budget::of_text(text.len().saturating_mul(pattern.width) / 2))?;
    Ok(regex.is_match(text))
}

/// Why a pattern could match no text. Once the budget is spent, only its syntax is checked.
pub(crate) fn check_pattern(source: &str, budget: &mut Budget) -> Result<(), &'static str> {
    regex_syntax::parse(source).map_err(|_| "this is not a regular expression in RE2's syntax")?;
    budget.start_expression();
    match matches("", source, budget) {
        Err(EvalError { error: Error::Failed(_), .. }) => {
            Err("this regular expression is too large; use smaller counts in {}")
        }
        _ => Ok(()),
    }
}

fn compiled(source: &str, alphabet: Alphabet, budget: &mut Budget) -> Result<Arc<Pattern>, Error> {
    let key = (source.to_owned(), alphabet);
    if let Some(known) = budget.patterns.get(&key) {
        return Ok(known.clone());
    }
    // A few bytes can name a Unicode class of thousands of letters. The parser spells it out, with `(?i)` letter by
    // letter.
    let per_byte = match alphabet {
        Alphabet::Ascii => 8,
        Alphabet::Unicode if source.contains("(?") && source.contains('i') => 2000,
        Alphabet::Unicode => 200,
    };
    budget.charge_pass(200 + source.len().saturating_mul(per_byte))?;
    let pattern = Arc::new(Pattern::compile(source, alphabet));
    budget.hold(pattern.bytes);
    budget.charge_pass(budget::of_text(pattern.bytes))?;
    budget.patterns.insert(key, pattern.clone());
    Ok(pattern)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_that_cannot_be_compiled_is_found_without_a_text() {
        for (source, expected) in [("^a{3}$", ""), ("(", "not a regular"), ("((a{1000}){1000}){1000}", "too large")] {
            let said = check_pattern(source, &mut Budget::default()).err().unwrap_or_default();
            assert!(said.contains(expected) && said.is_empty() == expected.is_empty(), "{source}: {said}");
        }
    }
    use crate::expr::Share;

    #[test]
    fn the_answers_are_those_of_the_regex_crate() {
        let patterns =
            [r"^[\w.-]{1,20}$", r"\pL", r"(?i)K\b", r"^\s\d?.$", r"[^a]", r"(?i)\x{212A}", r"\W", "é", "", "("];
        for (pattern, text) in
            patterns.iter().flat_map(|it| ["", "a.b", "k", "é", "\x0b1\t", "\x1c", "٣"].map(|text| (it, text)))
        {
            let wanted = regex::Regex::new(pattern).ok().map(|regex| regex.is_match(text));
            assert_eq!(matches(text, pattern, &mut Budget::default()).ok(), wanted, "{pattern} on {text:?}");
        }
    }

    #[test]
    fn a_pattern_is_paid_for_once() {
        let mut budget = Budget::new(Share::LEAST);
        for host in (0..400).map(|n| format!("host-{n}.example.com")) {
            assert!(matches(&host, r"^[\w.-]{1,200}$", &mut budget).unwrap());
        }
    }

    #[test]
    fn a_search_that_may_be_slow_is_refused() {
        let refusal = matches(&"ab".repeat(50_000), "(a|b)*a(a|b){1000}c", &mut Budget::default()).unwrap_err();
        assert!(matches!(refusal.error, Error::Limit(_)), "{refusal:?}");
    }
}
