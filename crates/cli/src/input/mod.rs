//! Manifests from files, read as kubectl reads them, with the position of every field kept for error messages.

mod problem;
mod tree;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use platform_engine::expr::validate::Fault;
use platform_engine::kube::{Kind, Path as FieldPath, Segment, text};
use serde_json::Value;
use walkdir::WalkDir;

use self::problem::Source;
pub use self::problem::{Problem, report};
use self::tree::{Spans, Tree};

const MAX_BYTES: u64 = 16 << 20;

/// The `-f` flag.
#[derive(Clone, Debug, clap::Args)]
pub struct Files {
    /// A file, a directory, or - for standard input; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE", value_delimiter = ',')]
    pub paths: Vec<PathBuf>,
    /// Look into subdirectories too
    #[arg(short = 'R', long)]
    pub recursive: bool,
}

/// One object in a file.
#[derive(Debug)]
pub struct Document {
    pub value: Value,
    source: Arc<Source>,
    spans: Spans,
}

impl Document {
    pub fn kind(&self) -> Kind {
        Kind::of(&self.value)
    }

    /// The folder of its file. For standard input, that is the working directory.
    pub fn folder(&self) -> &Path {
        Path::new(&self.source.name).parent().unwrap_or(Path::new(""))
    }

    /// An error about the value at a path, or about the nearest enclosing field that the file has.
    pub fn problem(&self, path: &FieldPath, message: impl Into<String>) -> Problem {
        self.fault(Fault { path: path.clone(), message: message.into(), in_key: false })
    }

    /// A breach of a schema, placed at the value or at its key.
    pub fn fault(&self, Fault { path, message, in_key }: Fault) -> Problem {
        let name = |segment: &Segment| match segment {
            Segment::Key(key) => key.clone(),
            Segment::Index(index) => index.to_string(),
        };
        let names: Vec<_> = path.0.iter().map(name).collect();
        let span = self.spans.find_key(&names).filter(|_| in_key).or_else(|| self.spans.find(&names));
        Problem { path: path.to_string(), ..Problem::new(&self.source, span, message) }
    }

    /// Warnings about unquoted text that YAML silently turns into something else.
    pub fn coercions(&self) -> Vec<Problem> {
        self.spans.coercions(&self.value, &self.source)
    }
}

/// Every object in some files, and a problem for each file that cannot be parsed.
#[derive(Default)]
pub struct Input {
    pub documents: Vec<Document>,
    pub problems: Vec<Problem>,
}

impl Files {
    pub fn read(&self) -> Result<Input> {
        if self.paths.is_empty() {
            bail!("name a file with -f FILE, a directory with -f DIR, or standard input with -f -");
        }
        let mut input = Input::default();
        for path in &self.paths {
            let files = if path.is_dir() { self.manifests_in(path)? } else { vec![path.clone()] };
            if files.is_empty() {
                bail!("{} holds no .yaml, .yml or .json file; -R looks into subdirectories", path.display());
            }
            for file in files {
                let name = if file.as_os_str() == "-" { "<stdin>".into() } else { file.to_string_lossy() };
                match parse(&name, &read(&file).with_context(|| format!("cannot read {name}"))?) {
                    Ok(found) => input.documents.extend(found),
                    Err(problem) => input.problems.push(*problem),
                }
            }
        }
        Ok(input)
    }

    fn manifests_in(&self, directory: &Path) -> Result<Vec<PathBuf>> {
        let walk = WalkDir::new(directory).max_depth(if self.recursive { usize::MAX } else { 1 }).sort_by_file_name();
        let entries: Result<Vec<_>, _> = walk.into_iter().collect();
        let entries = entries.with_context(|| format!("cannot read {}", directory.display()))?;
        let is_manifest = |it: &Path| it.extension().is_some_and(|end| end == "yaml" || end == "yml" || end == "json");
        Ok(entries.into_iter().map(|it| it.into_path()).filter(|path| path.is_file() && is_manifest(path)).collect())
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let reader: Box<dyn Read> =
        if path.as_os_str() == "-" { Box::new(std::io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    if reader.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        bail!("it is larger than {} MiB; split it", MAX_BYTES >> 20);
    }
    Ok(bytes)
}

/// The objects in one file's bytes, with every `List` replaced by its items.
pub fn parse(name: &str, bytes: &[u8]) -> Result<Vec<Document>, Box<Problem>> {
    let source = |text| Arc::new(Source { name: name.to_owned(), text });
    let source = source(decode(bytes).map_err(|why| Problem::new(&source(String::new()), None, why.to_string()))?);
    let mut pending = tree::parse(&source)?;
    pending.reverse();
    let mut documents = Vec::new();
    while let Some(Tree { mut value, mut spans }) = pending.pop() {
        if text(&value, "/kind").ends_with("List")
            && let Some(Value::Array(items)) = value.get_mut("items")
        {
            let items = std::mem::take(items).into_iter().enumerate().rev();
            pending.extend(items.map(|(index, value)| Tree { value, spans: spans.take_item(index) }));
        } else if !value.is_null() {
            documents.push(Document { value, source: source.clone(), spans });
        }
    }
    Ok(documents)
}

/// UTF-8, or the UTF-16 that Windows PowerShell's `>` writes.
fn decode(bytes: &[u8]) -> Result<String> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    ensure!(!is_malformed || encoding == encoding_rs::UTF_8, "its UTF-16 is damaged; save it as UTF-8");
    let valid_lines = || text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default().matches('\n').count();
    ensure!(!is_malformed, "line {} is not valid UTF-8; save the file as UTF-8", valid_lines() + 1);
    if text.contains('\0') {
        bail!("it holds NUL bytes, so it is not text, or is UTF-16 with no byte-order mark; save it as UTF-8");
    }
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

#[cfg(test)]
mod tests {
    use platform_inspect::text::is_unsafe;
    use serde_json::json;

    use super::*;
    use crate::term::Format;

    fn values(bytes: impl AsRef<[u8]>) -> Value {
        parse("f", bytes.as_ref()).unwrap().into_iter().map(|document| document.value).collect()
    }

    #[test]
    fn reads_what_kubectl_reads() {
        for (text, expected) in [
            ("---\n# note\n---\na: 1\n...\n---\nb: 2\n---\n", json!([{"a": 1}, {"b": 2}])),
            ("\u{feff}a: |\r\n  x\r\n  y\r\n", json!([{"a": "x\ny\n"}])),
            (
                "kind: List\nitems: [{a: 1}, {kind: XList, items: [{b: 2}]}, {c: 3}]",
                json!([{"a": 1}, {"b": 2}, {"c": 3}]),
            ),
            ("{\n\t\"a\": \"\\ud83e\\udd80\\/\"\n}\n{\"b\": 2.0}", json!([{"a": "🦀/"}, {"b": 2}])),
            ("a: &x {p: 1, q: 2}\nb: {q: 3, <<: *x}", json!([{"a": {"p": 1, "q": 2}, "b": {"p": 1, "q": 3}}])),
            (
                "{mode: 0644, a: yes, b: 'yes', c: 2.0, d: ~}",
                json!([{"mode": 420, "a": true, "b": "yes", "c": 2, "d": null}]),
            ),
            ("on: 1\n'off': 2\n8080: x", json!([{"true": 1, "off": 2, "8080": "x"}])),
            (
                "a: 9223372036854775807\nb: 2030-01-01\nc: 1:30",
                json!([{"a": i64::MAX, "b": "2030-01-01", "c": "1:30"}]),
            ),
        ] {
            assert_eq!(values(text), expected, "{text}");
        }
        for unit in [u16::to_le_bytes, u16::to_be_bytes] {
            let bytes: Vec<_> = "\u{feff}a: é🦀\r\n".encode_utf16().flat_map(unit).collect();
            assert_eq!(values(bytes), json!([{"a": "é🦀"}]));
        }
    }

    #[test]
    fn refusals_name_the_cause() {
        let laughs = (1..12).fold("a0: &a0 [x, x]\n".to_owned(), |text, n| {
            text + &format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9))
        });
        for (bytes, expected) in [
            (b"a: 1\nb: caf\xe9".to_vec(), "line 2 is not valid UTF-8"),
            (b"\xff\xfea\0:\0 \0\x00\xd8".to_vec(), "UTF-16 is damaged"),
            (b"a\0:\0".to_vec(), "NUL"),
            ("a: 1\nb:\u{a0}2\nc: 3".into(), "line 2 has a no-break space"),
            (b"```yaml\na: 1\n```".to_vec(), "Markdown fence"),
            (b"a: 1\na: 2".to_vec(), "duplicate"),
            (b"a: ${x ? y : z}".to_vec(), "put the value in quotes"),
            (b"a: {b: ${x}}".to_vec(), "put the value in quotes"),
            ("[".repeat(100_000).into(), "limit"),
            ("{\"a\":".repeat(100_000).into(), "limit"),
            (laughs.into(), "limit"),
        ] {
            let problem = parse("f", &bytes).unwrap_err();
            assert!(problem.message.contains(expected), "{expected}: {}", problem.message);
        }
    }

    #[test]
    fn problems_point_at_their_field() {
        let documents = parse("f", "é: 1\n---\nkind: List\nitems:\n- a:\n    bbb: [é, y]\n".as_bytes()).unwrap();
        let place = |path: &str| documents[1].problem(&FieldPath::of(path), "").position();
        assert_eq!(place("a.bbb.1"), Some((6, 14)));
        assert_eq!(place("a.missing"), Some((5, 3)));
    }

    #[test]
    fn warns_of_text_that_yaml_changes() {
        let documents =
            parse("f", b"N: 1\nv: 1.10\nzip: 01234\nmode: 0644\nc: NO\nok: [1.5, true, '1.10', 0]").unwrap();
        let mut lines: Vec<_> = documents[0].coercions().iter().map(|problem| problem.position().unwrap().0).collect();
        lines.sort_unstable();
        assert_eq!(lines, [1, 2, 3, 5]);
    }

    #[test]
    fn data_is_escaped_and_reads_back_the_same() {
        let long = "word ".repeat(40);
        for text in
            ["\x1b[2J", "\u{9b}\x7f", "a\n\u{202e}b\n", "a\r\n\tb", "yes", "0644", "1e3", "1_0", " a\n b", &long]
        {
            let value = serde_json::json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {text: text}});
            for format in [Format::Json, Format::Yaml] {
                let written = format.text(&value).unwrap();
                assert!(!written.contains(|c| is_unsafe(c) && !"\n\t".contains(c)), "{written:?}");
                assert_eq!(parse("-", written.as_bytes()).unwrap()[0].value, value);
            }
        }
    }
}
