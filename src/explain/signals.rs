//! Loads `signals.yaml`, the built-in list of signals. A signal is a kind of log message that
//! `explain` knows, with the patterns that recognise it and the cause that it points to.

use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use serde::{Deserialize, Deserializer};

use super::pattern::{Pattern, Slots};
use crate::model::Cause;
use crate::util::yaml;

/// The content of `signals.yaml`.
pub static RULES: LazyLock<Rules> = LazyLock::new(|| {
    yaml::from_str(include_str!("signals.yaml")).expect("tests read this built-in file")
});

/// Every pattern in the file's order, each with the index of its signal.
pub static PATTERNS: LazyLock<Vec<(usize, &Pattern)>> = LazyLock::new(|| {
    let signals = RULES.signals.iter().enumerate();
    signals
        .flat_map(|(index, signal)| signal.says.iter().map(move |pattern| (index, pattern)))
        .collect()
});

/// The keywords of all patterns.
pub static KEYWORDS: LazyLock<KeywordIndex> = LazyLock::new(|| {
    let mut keywords = Vec::new();
    let mut pattern_indexes = Vec::new();
    for (index, (_, pattern)) in PATTERNS.iter().enumerate() {
        for keyword in pattern.keywords() {
            keywords.push(keyword);
            pattern_indexes.push(index);
        }
    }
    KeywordIndex {
        searcher: AhoCorasick::new(keywords).expect("tests use the built-in keywords"),
        pattern_indexes,
    }
});

/// Finds in one pass the places where any pattern may match.
pub struct KeywordIndex {
    pub searcher: AhoCorasick,
    /// For each keyword, the index in [`PATTERNS`] of the pattern that it is from.
    pub pattern_indexes: Vec<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rules {
    /// If a log shows two causes equally well, the earlier in this list is nearer the root.
    pub roots_first: Vec<Cause>,
    pub slots: Slots,
    pub signals: Vec<Signal>,
}

/// How much a message says about why the program failed. The order matters: code compares weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Weight {
    /// A failure that names its cause.
    Fatal,
    /// The program gave up the GPU and went on.
    Fallback,
    /// Counts if a symptom follows, or if nothing at all does.
    Warning,
    /// Counts only if a symptom follows that nothing better explains.
    Hint,
    /// A failure on the GPU that fits many causes.
    Symptom,
    /// An error of the program's own.
    Error,
    /// A failure that does not show whether CUDA's libraries or the program are to blame.
    Unclear,
    /// Healthy programs print it too.
    Noise,
    /// Shows that the program survived what came before.
    Progress,
    /// Only gives values, such as versions.
    Fact,
}

/// A kind of message, with the patterns that recognise it and what it means.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signal {
    pub id: String,
    pub weight: Weight,
    #[serde(default = "undetermined")]
    pub cause: Cause,
    /// The causes and signals of which this one may be a mere consequence.
    #[serde(default)]
    pub after: Vec<String>,
    /// The name of the framework that prints it.
    pub framework: Option<String>,
    /// Replaces the cause's own summary, if the message says more than its cause does.
    pub summary: Option<String>,
    /// Replaces the cause's own fix.
    pub fix: Option<String>,
    /// The other causes that give the same message. For a symptom, these are all of its causes.
    #[serde(default)]
    pub or: Vec<Cause>,
    /// The command that cures it, or that tells its causes apart. `none` says that no install helps.
    pub command: Option<String>,
    #[serde(deserialize_with = "one_pattern_per_line")]
    pub says: Vec<Pattern>,
    /// The programs that print it.
    #[cfg_attr(
        not(test),
        expect(dead_code, reason = "it is there for whoever reads the rules")
    )]
    pub source: String,
}

impl Signal {
    /// Whether this signal may be a mere consequence of another.
    pub fn may_follow(&self, other: &Self) -> bool {
        self.after.contains(&other.id) || self.may_follow_cause(other.cause)
    }

    pub fn may_follow_cause(&self, cause: Cause) -> bool {
        self.after.contains(&cause.to_string())
    }
}

fn undetermined() -> Cause {
    Cause::Undetermined
}

fn one_pattern_per_line<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<Pattern>, D::Error> {
    let text = String::deserialize(deserializer)?;
    Ok(text.lines().map(Pattern::new).collect())
}
