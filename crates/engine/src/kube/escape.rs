//! Escaping a secret value for the place in a text where it lands. The place is told from the text around it, which
//! the engine has. The value comes later, and only to the sender of the write.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use platform_api::Language;
use serde::Serialize;
use serde_json::Value;

/// What is escaped in any part of a URL.
pub(crate) const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// What is done to a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Escape {
    /// Nothing.
    Raw,
    /// Nothing, but a line break is refused: it would add lines to the text.
    Line,
    /// Each of its lines after the first is indented by this many spaces.
    Indented(usize),
    /// Percent-encoding.
    Url,
    /// As inside a JSON string.
    DoubleQuoted,
    /// As a whole JSON string, which is valid YAML too.
    Quote,
    /// Inside YAML's single quotes.
    YamlSingleQuoted,
    /// Nothing, but what would end or change an unquoted YAML string is refused.
    YamlPlain,
    /// XML's entities.
    Xml,
    /// Inside a shell's double quotes.
    ShellDoubleQuoted,
    /// Inside a shell's single quotes.
    ShellSingleQuoted,
    /// As one word of a shell.
    ShellWord,
    /// As a value of Java's properties.
    Properties,
}

/// The language that the name of a file or key stands for.
pub fn language_of(name: &str) -> Language {
    match name.rsplit('.').next().unwrap_or_default().to_ascii_lowercase().as_str() {
        "json" => Language::Json,
        "yaml" | "yml" => Language::Yaml,
        "xml" => Language::Xml,
        "sh" | "bash" | "env" => Language::Shell,
        "properties" => Language::Properties,
        _ => Language::Text,
    }
}

impl Escape {
    /// For a value that stands between `before` and `after` on its line. Other values are letters in those.
    pub fn between(language: Language, before: &str, after: &str) -> Self {
        let is_alone = before.trim().is_empty() && after.trim().is_empty();
        match (language, open_quote(before, language)) {
            (Language::None, _) => Self::Raw,
            _ if is_in_url(before, after) => Self::Url,
            (Language::Xml, _) => Self::Xml,
            (Language::Properties, _) => Self::Properties,
            (Language::Shell, Some('"')) => Self::ShellDoubleQuoted,
            (Language::Shell, Some(_)) => Self::ShellSingleQuoted,
            (Language::Shell, None) => Self::ShellWord,
            (_, Some('"')) => Self::DoubleQuoted,
            (Language::Json, _) => Self::Quote,
            (Language::Yaml, Some(_)) => Self::YamlSingleQuoted,
            _ if is_alone => Self::Indented(before.len()),
            (Language::Yaml, None) if starts_scalar(before) && ends_scalar(after) => Self::Quote,
            (Language::Yaml, None) => Self::YamlPlain,
            (Language::Text, _) => Self::Line,
        }
    }

    /// The value as it is to stand in the text, or what it has that cannot stand there.
    pub fn apply(self, value: &[u8]) -> Result<Vec<u8>, &'static str> {
        let text = || std::str::from_utf8(value).map_err(|_| "bytes that are not text");
        let line = || Some(text()?).filter(|it| !it.contains(['\n', '\r'])).ok_or("a line break");
        let replaced = |pairs: &[(char, &str)]| {
            text().map(|it| pairs.iter().fold(it.to_owned(), |text, (from, to)| text.replace(*from, to)))
        };
        let escaped = match self {
            Self::Raw | Self::Indented(0) => return Ok(value.into()),
            Self::Line => line()?.into(),
            Self::Indented(spaces) => text()?.trim_end_matches('\n').replace('\n', &format!("\n{:spaces$}", "")),
            Self::Url => percent_encode(value, RESERVED).to_string(),
            Self::DoubleQuoted => in_double_quotes(text()?),
            Self::Quote => Value::from(text()?).to_string(),
            Self::YamlSingleQuoted => line()?.replace('\'', "''"),
            Self::YamlPlain if line()?.chars().all(|c| c.is_alphanumeric() || "+/=._-~".contains(c)) => line()?.into(),
            Self::YamlPlain => return Err("characters that need quotes"),
            Self::Xml => replaced(&[('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&apos;")])?,
            Self::ShellDoubleQuoted => replaced(&[('\\', r"\\"), ('"', "\\\""), ('$', r"\$"), ('`', r"\`")])?,
            Self::ShellSingleQuoted => replaced(&[('\'', r"'\''")])?,
            // Without quotes where none are needed: `docker --env-file` and others would keep them.
            Self::ShellWord if value.iter().all(|it| it.is_ascii_alphanumeric() || b"+/=._-:@%,".contains(it)) => {
                text()?.into()
            }
            Self::ShellWord => format!("'{}'", replaced(&[('\'', r"'\''")])?),
            Self::Properties => (text()?.encode_utf16())
                .map(|unit| match u8::try_from(unit) {
                    Ok(b'\\') => r"\\".into(),
                    Ok(byte) if byte.is_ascii_graphic() => char::from(byte).to_string(),
                    _ => format!("\\u{unit:04x}"),
                })
                .collect(),
        };
        Ok(escaped.into())
    }
}

/// A text as it stands inside a JSON string.
pub(crate) fn in_double_quotes(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].into()
}

/// The quote that is open at the end of a line's start.
fn open_quote(line: &str, language: Language) -> Option<char> {
    let (mut open, mut last, mut chars) = (None, ' ', line.chars());
    while let Some(c) = chars.next() {
        // Elsewhere, and within a word of YAML, a single quote is most likely an apostrophe.
        let single_opens = language == Language::Shell || language == Language::Yaml && !last.is_alphanumeric();
        match (open, c) {
            (None | Some('"'), '\\') => _ = chars.next(),
            (None, '"') => open = Some(c),
            (None, '\'') if single_opens => open = Some(c),
            (Some(quote), _) if quote == c => open = None,
            _ => {}
        }
        last = c;
    }
    open
}

/// Whether a value is in the user name, password, path or query of a URL. Its host is not escaped.
fn is_in_url(before: &str, after: &str) -> bool {
    let ends_url = |c: char| c.is_whitespace() || "\"'<>".contains(c);
    let Some((_, start)) = before.rsplit(ends_url).next().and_then(|word| word.rsplit_once("://")) else {
        return false;
    };
    let authority_goes_on = after.split(|c| ends_url(c) || "/?".contains(c)).next().unwrap_or_default();
    start.contains(['/', '?']) || !start.contains('@') && authority_goes_on.contains('@')
}

fn starts_scalar(before: &str) -> bool {
    let is_in_flow = before.contains(['[', '{']) && before.trim_end().ends_with(['[', ',']);
    is_in_flow || before.ends_with(' ') && (before.trim_end().ends_with(':') || before.trim() == "-")
}

fn ends_scalar(after: &str) -> bool {
    let rest = after.trim_start();
    rest.is_empty() || rest.starts_with([',', ']', '}']) || rest.starts_with('#') && rest.len() < after.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A text whose `§` is replaced by a value.
    fn filled(name: &str, text: &str, value: &str) -> Result<String, &'static str> {
        let (before, after) = text.split_once('§').unwrap();
        let escape = Escape::between(language_of(name), before.rsplit('\n').next().unwrap(), after);
        Ok(format!("{before}{}{after}", String::from_utf8(escape.apply(value.as_bytes())?).unwrap()))
    }

    #[test]
    fn each_place_has_its_escape() {
        for (name, text, value, expected) in [
            ("a.conf", "requirepass §", "p@ss", Ok("requirepass p@ss")),
            ("a.conf", "requirepass §", "a\nb", Err("a line break")),
            ("a.conf", "pass \"§\"", "a\"\\", Ok(r#"pass "a\"\\""#)),
            ("url", "redis://:§@host", "p@/ ", Ok("redis://:p%40%2F%20@host")),
            ("url", "https://§/a@b", "h:1", Ok("https://h:1/a@b")),
            ("url", "jdbc:x://h/db?password=§", "a&b", Ok("jdbc:x://h/db?password=a%26b")),
            ("a.xml", "<p>§</p>", "<&>", Ok("<p>&lt;&amp;&gt;</p>")),
            (".env", "A=§", "abc", Ok("A=abc")),
            ("a.properties", "a=§", " é\\", Ok(r"a=\u0020\u00e9\\")),
            ("a.yml", "a: §", "123", Ok("a: \"123\"")),
            ("a.yml", "a: x§", "b: c", Err("characters that need quotes")),
            ("a.yml", "a: |\n  §", "x\ny\n", Ok("a: |\n  x\n  y")),
            ("key.pem", "§", "x\ny\n", Ok("x\ny\n")),
        ] {
            assert_eq!(filled(name, text, value), expected.map(String::from), "{name}: {text}");
        }
    }

    #[test]
    fn a_parser_reads_back_any_value() {
        let mut random = fastrand::Rng::with_seed(1);
        let alphabet: Vec<char> = "a1 \"'\\$`#:,{}[]&*!|>%@-é\n".chars().collect();
        for round in 0..300 {
            let value: String = (0..random.usize(1..12)).filter_map(|_| random.choice(&alphabet)).collect();
            for (name, text) in [
                ("a.json", r#"{"k": "§"}"#),
                ("a.json", r#"{"k": §}"#),
                ("a.yaml", "k: § # why"),
                ("a.yaml", "{j: it's, k: §}"),
                ("a.yaml", "k: \"§\""),
                ("a.yaml", "k: '§'"),
            ] {
                match filled(name, text, &value) {
                    Ok(file) => assert_eq!(serde_saphyr::from_str::<Value>(&file).unwrap()["k"], value, "{file}"),
                    Err(why) => assert!(why == "a line break" && text == "k: '§'"),
                }
            }
            for text in ["printf %s §", "printf %s \"§\"", "printf %s '§'"].into_iter().filter(|_| round < 40) {
                let script = filled("a.sh", text, &value).unwrap();
                let printed = std::process::Command::new("sh").args(["-c", &script]).output().unwrap().stdout;
                assert_eq!(String::from_utf8(printed).unwrap(), value, "{script}");
            }
        }
    }
}
