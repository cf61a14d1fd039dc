//! What operators mean by the words in their phases and in the names of their conditions, in any letter case.

/// A list of words in lower case, separated by spaces.
pub struct Vocabulary(pub &'static str);

impl Vocabulary {
    pub fn has(&self, word: &str) -> bool {
        self.0.split(' ').any(|known| known == word)
    }

    pub fn has_any(&self, words: &[String]) -> bool {
        words.iter().any(|word| self.has(word))
    }
}

pub const FAILED: Vocabulary = Vocabulary(
    "failed failure fail failing error errored errors err fatal invalid rejected denied refused aborted canceled \
     cancelled crashed broken lost stalled unrecoverable",
);
/// It does not serve as its spec asks, and waiting may be enough.
pub const UNWELL: Vocabulary = Vocabulary(
    "degraded unhealthy unavailable unready unreachable unschedulable unknown offline down inactive disconnected red \
     yellow warning warn paused suspended stopped disabled hibernated terminated deleted missing blocked backoff \
     timeout expired inconclusive not out partial partially",
);
pub const BUSY: Vocabulary = Vocabulary(
    "pending progress progressing reconciling creating provisioning initializing installing deploying starting \
     restarting updating upgrading scaling rolling resizing replacing migrating syncing restoring deleting terminating stopping waiting wait init \
     new queued scheduled submitted",
);
pub const WELL: Vocabulary = Vocabulary(
    "ready healthy available active running serving operational online up ok green normal succeeded success \
     successful complete completed done finished bound established accepted deployed provisioned installed applied \
     configured connected synced reconciled exists valid",
);
/// Words that may stand beside one of [`WELL`] without narrowing it to a part of the object.
const FILLER: Vocabulary = Vocabulary("is in and all state status phase successfully cluster resource reconcile");
/// The last word of a kind whose objects run to an end, so that `Running` is not yet Ready.
const FINITE: Vocabulary = Vocabulary(
    "job run task backup restore snapshot workflow build migration experiment analysis test execution import export",
);
const RECURRING: Vocabulary = Vocabulary("cron scheduled");

/// What a phase says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    Well,
    NotYet,
    /// A word in -ing that we do not know. It is most likely work under way, but may be a steady state: `Listening`.
    Doing,
    Failed,
    Unknown,
}

/// The words of `NotReady`, `not_ready`, `NOT-READY` or `Not ready`, in lower case. A long text is no phase, so only
/// its start is read.
pub fn split(text: &str) -> Vec<String> {
    let letters: Vec<char> = text.chars().take(128).collect();
    let mut words = vec![String::new()];
    for (index, letter) in letters.iter().enumerate() {
        let (before, after) = (index.checked_sub(1).map(|it| letters[it]), letters.get(index + 1));
        let ends_acronym = before.is_some_and(char::is_uppercase) && after.is_some_and(|it| it.is_lowercase());
        if !letter.is_alphanumeric()
            || letter.is_uppercase() && (before.is_some_and(char::is_lowercase) || ends_acronym)
        {
            words.push(String::new());
        }
        words
            .last_mut()
            .into_iter()
            .for_each(|word| word.extend(letter.to_lowercase().filter(|it| it.is_alphanumeric())));
    }
    words.retain(|word| !word.is_empty());
    words
}

/// Whether a word adds nothing to a statement about a whole object of a kind.
pub fn is_filler(word: &str, kind: &[String]) -> bool {
    FILLER.has(word) || kind.iter().any(|own| own == word) || kind.concat() == word
}

/// The meaning of a phase, for an object whose kind has these words.
pub fn meaning(phase: &str, kind: &[String]) -> Meaning {
    let mut words = split(phase);
    // These are often written as one word.
    if let [word] = &words[..]
        && let Some((first, rest)) = ["not", "in"].iter().find_map(|it| Some((it, word.strip_prefix(it)?)))
        && (rest == "progress" || *first == "not" && WELL.has(rest))
    {
        words = vec![first.to_string(), rest.into()];
    }
    let is_finite = kind.last().is_some_and(|it| FINITE.has(it)) && !RECURRING.has_any(kind);
    let is_under_way = is_finite && words.iter().any(|word| word == "running" || word == "active");
    match () {
        () if words.first().is_some_and(|word| word == "no") => Meaning::Unknown,
        () if FAILED.has_any(&words) => Meaning::Failed,
        () if UNWELL.has_any(&words) || BUSY.has_any(&words) || is_under_way => Meaning::NotYet,
        () if WELL.has_any(&words) && words.iter().all(|it| WELL.has(it) || is_filler(it, kind)) => Meaning::Well,
        () if words.iter().any(|word| word.ends_with("ing") && !WELL.has(word)) => Meaning::Doing,
        () => Meaning::Unknown,
    }
}
