//! Secrets: the form in which we write them, and what the engine may know of their values.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::edit;
use super::kinds::SECRET;
use super::object::{Kind, Object};

/// Holds the result of [`note_quoting`] on our own copy of a Secret. It is never written to a cluster.
const NEEDS_QUOTING: &str = "platform-operator.dev/needs-quoting";

/// A text into which the kubelet puts a secret value just as it is.
#[derive(Clone, Copy, Debug)]
pub enum Syntax {
    /// The user name or password of a URI.
    UserInfo,
    /// A value in a URI's query.
    Query,
    /// A string in double quotes.
    Quoted,
}

impl Syntax {
    fn breaks_on(self, byte: u8) -> bool {
        match self {
            Self::UserInfo => !byte.is_ascii_graphic() || b"@/?#%[]\"<>\\^`{|}".contains(&byte),
            Self::Query => !byte.is_ascii_graphic() || b"&+#%".contains(&byte),
            Self::Quoted => b"\"\\\n\r".contains(&byte),
        }
    }

    fn mark(self, key: &str) -> String {
        format!("{self:?}:{key}")
    }

    /// Whether a key of a Secret has a value that would need escaping here.
    pub(crate) fn is_broken_by(self, secret: &Object, key: &str) -> bool {
        secret.annotation(NEEDS_QUOTING).is_some_and(|marks| marks.split(' ').any(|it| it == self.mark(key)))
    }
}

/// Notes on a Secret which values would break which [`Syntax`]. Call it before the values are replaced by digests.
pub fn note_quoting(secret: &mut Value) {
    let mut marks = Vec::new();
    for (key, value) in secret["data"].as_object().into_iter().flatten() {
        let value = BASE64_STANDARD.decode(value.as_str().unwrap_or_default()).unwrap_or_default();
        let all = [Syntax::UserInfo, Syntax::Query, Syntax::Quoted].into_iter();
        marks.extend(all.filter(|it| value.iter().any(|byte| it.breaks_on(*byte))).map(|it| it.mark(key)));
    }
    edit::set(secret, &["metadata", "annotations", NEEDS_QUOTING], marks.join(" "));
}

/// Moves a Secret's `stringData` into `data`. The API server does the same, but does not count those keys as ours: it
/// would keep one that has left the manifest, and we would not notice an edit.
pub(crate) fn encode_string_data(manifest: &mut Value) {
    // A value that is no text is left for the API server to refuse.
    let all_text = manifest["stringData"].as_object().is_some_and(|keys| keys.values().all(Value::is_string));
    if all_text && Kind::of(manifest) == SECRET {
        let keys = edit::take(manifest, &["stringData"]).unwrap_or_default();
        for (key, value) in keys.as_object().into_iter().flatten() {
            edit::set(manifest, &["data", key], BASE64_STANDARD.encode(value.as_str().unwrap_or_default()));
        }
    }
}
