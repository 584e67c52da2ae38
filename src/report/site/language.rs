//! Compiles the site's templates in English, in Chinese, or in both.
//!
//! A template marks a fixed phrase as `[[English]]`, and passes a phrase that is data through the
//! `say` filter. `assets/zh.yaml` has the Chinese of both kinds. The `sentences` filter is for what
//! `lookup` wrote.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use tera::{Filter, Tera, Value};

use super::{escape, sentences};
use crate::model::Component;
use crate::util::yaml;

const INDEX_TEMPLATES: &[(&str, &str)] = &[
    ("index.html", include_str!("templates/index.html")),
    ("ranges.html", include_str!("templates/ranges.html")),
    ("find.html", include_str!("templates/find.html")),
    ("ask.html", include_str!("templates/ask.html")),
    ("machine.html", include_str!("templates/machine.html")),
    ("run.html", include_str!("templates/run.html")),
    ("kinds.html", include_str!("templates/kinds.html")),
    ("package.html", include_str!("templates/package.html")),
    ("release.html", include_str!("templates/release.html")),
    ("feed.xml", include_str!("templates/feed.xml")),
    ("grid.html", include_str!("templates/grid.html")),
    ("failures.html", include_str!("templates/failures.html")),
    ("changes.html", include_str!("templates/changes.html")),
    ("timings.html", include_str!("templates/timings.html")),
];
const CELL_TEMPLATES: &[(&str, &str)] = &[("cell.html", include_str!("templates/cell.html"))];

/// The Chinese of each English phrase. An entry with `{component}` is repeated for each NVIDIA
/// library that can be an axis, such as cuDNN.
pub static CHINESE: LazyLock<BTreeMap<String, String>> = LazyLock::new(|| {
    let entries: BTreeMap<String, String> =
        yaml::from_str(include_str!("assets/zh.yaml")).expect("tests read this built-in file");
    let mut dictionary = BTreeMap::new();
    for (english, chinese) in entries {
        if !english.contains("{component}") {
            dictionary.insert(english, chinese);
            continue;
        }
        for component in Component::axes() {
            let fill = |phrase: &str| phrase.replace("{component}", &component.title);
            dictionary.insert(fill(&english), fill(&chinese));
        }
    }
    dictionary
});

static MARKED_PHRASE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\[\[(.+?)\]\]").expect("tests compile this pattern"));

/// The language of a page. There is an index in each, and the page of a single result has both.
#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    English,
    Chinese,
    /// Each phrase appears twice, and the style sheet shows one. That halves the number of files.
    Both,
}

impl Language {
    /// Returns the templates of the pages that are in one language, or those of a cell's page for `Both`.
    /// Fixed phrases are translated before compiling, so they cost nothing for each page.
    pub fn templates(self) -> tera::Result<Tera> {
        let sources = match self {
            Self::English | Self::Chinese => INDEX_TEMPLATES,
            Self::Both => CELL_TEMPLATES,
        };
        let translate = |phrase: &Captures| {
            self.choose(&phrase[1], CHINESE.get(&phrase[1]).map(String::as_str))
        };
        let translated = sources
            .iter()
            .map(|(name, source)| (*name, MARKED_PHRASE.replace_all(source, translate)));

        let mut tera = Tera::default();
        tera.set_escape_fn(escape::html);
        tera.register_filter("say", self);
        tera.register_filter(
            "sentences",
            move |text: &Value, _: &HashMap<String, Value>| {
                Ok(match (self, text.as_str()) {
                    (Self::Chinese, Some(english)) => sentences::to_chinese(english).into(),
                    _ => text.clone(),
                })
            },
        );
        tera.add_raw_templates(translated)?;
        Ok(tera)
    }

    /// Returns the HTML for a phrase, given the HTML of each version.
    fn choose(self, english: &str, chinese: Option<&str>) -> String {
        match (self, chinese) {
            (Self::English, _) | (_, None) => english.to_owned(),
            (Self::Chinese, Some(chinese)) => chinese.to_owned(),
            (Self::Both, Some(chinese)) => format!(
                r#"<span class="en">{english}</span><span class="zh" lang="zh-Hans">{chinese}</span>"#
            ),
        }
    }

    /// Translates and escapes a phrase that is data.
    fn say(self, phrase: &str) -> String {
        let english = escape::html(phrase);
        if self == Self::English {
            return english;
        }
        let chinese = to_chinese(phrase).map(|chinese| escape::html(&chinese));
        self.choose(&english, chinese.as_deref())
    }
}

/// The `say` filter. It takes one phrase, a list, or several with ` · ` between them.
impl Filter for Language {
    fn filter(&self, value: &Value, _: &HashMap<String, Value>) -> tera::Result<Value> {
        let texts = match value {
            Value::Array(texts) => texts,
            text => std::slice::from_ref(text),
        };
        let phrases: Vec<String> = texts
            .iter()
            .filter_map(Value::as_str)
            .flat_map(|text| text.split(" · "))
            .map(|phrase| self.say(phrase))
            .collect();
        Ok(phrases.join(" · ").into())
    }

    fn is_safe(&self) -> bool {
        true
    }
}

/// Looks a phrase up as it is, and then with `{}` in place of its first number or version.
fn to_chinese(phrase: &str) -> Option<String> {
    if let Some(chinese) = CHINESE.get(phrase) {
        return Some(chinese.clone());
    }
    let rest = &phrase[phrase.find(|c: char| c.is_ascii_digit())?..];
    let number = rest
        .split(|c: char| !c.is_ascii_digit() && c != '.')
        .next()?;
    let pattern = CHINESE.get(&phrase.replacen(number, "{}", 1))?;
    Some(pattern.replace("{}", number))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::super::assets::{ASK_SCRIPT, CELL_SCRIPTS, FIND_SCRIPT, INDEX_SCRIPTS};
    use super::*;
    use crate::model::{Cause, Verdict};

    #[test]
    fn every_phrase_has_a_translation() {
        let mut phrases = Vec::new();
        for (_, source) in INDEX_TEMPLATES.iter().chain(CELL_TEMPLATES) {
            let marked = MARKED_PHRASE.captures_iter(source);
            phrases.extend(marked.map(|found| found[1].to_owned()));
        }
        let say_call = Regex::new(r#"\bsay\(\s*"([^"]+)""#).unwrap();
        for script in INDEX_SCRIPTS
            .iter()
            .chain(&CELL_SCRIPTS)
            .chain(&[ASK_SCRIPT, FIND_SCRIPT])
        {
            let calls = say_call.captures_iter(script);
            phrases.extend(calls.map(|found| found[1].to_owned()));
        }
        phrases.extend(Verdict::ALL.iter().map(Verdict::to_string));
        let causes = Cause::ALL.iter().filter(|cause| cause.can_fail_a_cell());
        phrases.extend(causes.map(Cause::to_string));
        for component in Component::axes() {
            phrases.push(format!("no {}", component.title));
            phrases.push(format!("{} not used", component.title));
        }

        phrases.retain(|phrase| !CHINESE.contains_key(phrase));
        assert_eq!(phrases, [""; 0]);
    }

    #[test]
    fn a_translation_has_the_placeholders_of_its_phrase() {
        let placeholder = Regex::new(r"\{\{.*?\}\}|\{\}").unwrap();
        let placeholders = |text: &str| -> BTreeSet<String> {
            let found = placeholder.find_iter(text);
            found.map(|found| found.as_str().to_owned()).collect()
        };
        for (english, chinese) in CHINESE.iter() {
            assert_eq!(placeholders(english), placeholders(chinese));
        }
    }

    #[test]
    fn a_number_is_kept_in_the_translation() {
        assert_eq!(to_chinese("driver 575.57.08").unwrap(), "驱动 575.57.08");
        assert_eq!(to_chinese("3 days old").unwrap(), "3 天前");
        assert_eq!(to_chinese("NVIDIA H200"), None);
    }
}
