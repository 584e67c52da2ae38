//! Translates the sentences that `lookup` writes into Chinese, by the patterns of
//! `assets/sentences.zh.yaml`.

use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::{Captures, Regex};

use crate::util::yaml;

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{(\w+)\}").expect("tests compile this pattern"));

/// Each English pattern with its Chinese, in the order in which they are tried.
static PATTERNS: LazyLock<Vec<(Regex, String)>> = LazyLock::new(|| {
    let entries: IndexMap<String, String> =
        yaml::from_str(include_str!("assets/sentences.zh.yaml"))
            .expect("tests read this built-in file");
    let compile = |english: &str| {
        let escaped = regex::escape(english)
            .replace(r"\{", "{")
            .replace(r"\}", "}");
        let pattern = PLACEHOLDER.replace_all(&escaped, "(?<$1>.+?)");
        Regex::new(&format!("^{pattern}$")).expect("tests compile these patterns")
    };
    entries
        .into_iter()
        .map(|(english, chinese)| (compile(&english), chinese))
        .collect()
});

/// Translates one or more sentences. What no pattern fits stays as it is.
pub fn to_chinese(text: &str) -> String {
    let sentences = text.split_inclusive(". ").map(str::trim_end);
    sentences.map(translate).collect()
}

fn translate(text: &str) -> String {
    for (pattern, chinese) in PATTERNS.iter() {
        if let Some(parts) = pattern.captures(text) {
            let fill = |name: &Captures| translate(&parts[&name[1]]);
            return PLACEHOLDER.replace_all(chinese, fill).into_owned();
        }
    }
    text.to_owned()
}
