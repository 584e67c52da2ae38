//! Writes the data behind the form that tells visitors what to install: the names of cards, the
//! patterns that read pasted text such as nvidia-smi's, and a table of all answers.

use std::collections::BTreeMap;

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::data::SiteData;
use super::{escape, sentences};
use crate::catalog;
use crate::lookup::{LookupTable, PreparedAnswer, PreparedAnswers, paste};
use crate::model::{Axis, Gpu, Version};

/// Returns a script that sets `window.lookupTable`. Its answers are the catalog's if there are
/// `prepared` ones, and otherwise the combinations that passed in the site's runs.
pub fn script(site: &SiteData, prepared: Option<&PreparedAnswers>) -> String {
    let jetson_capabilities = catalog::JETSON_CAPABILITIES.map(|numbers| Version::new(&numbers));
    let mut data = json!({
        "cards": catalog::card_names(),
        "arm": Gpu::ARM_WORDS,
        "jetson": { "words": catalog::JETSON_WORDS, "capabilities": jetson_capabilities },
        "patterns": paste::machine_patterns(),
    });
    match prepared {
        Some(prepared) => data["catalog"] = catalog_table(site, prepared),
        None => data["runs"] = runs_table(site),
    }
    make_visible(&mut data);

    // The data is parsed from a string, because in a literal `__proto__` would not be a plain key.
    let json = escape::script_json(&data.to_string().into());
    format!("window.lookupTable = JSON.parse({json});\n")
}

fn runs_table(site: &SiteData) -> Value {
    let table = LookupTable::new(&site.results.cells);
    // Each answer links to the page of the result that vouches for it.
    let anchors = table
        .answers
        .iter()
        .map(|answer| Some(site.cell_of(answer.tested.first()?)?.anchor.clone()));
    let mut data = json!(table);
    data["anchors"] = anchors.collect();
    data
}

/// Returns the table that ask.js reads. `machines[platform][capability][set]` has the answer for
/// no driver, and then pairs of a driver and the answer from that driver on.
fn catalog_table(site: &SiteData, prepared: &PreparedAnswers) -> Value {
    let mut parts = SharedParts::default();
    let mut machines: BTreeMap<String, BTreeMap<String, Vec<Value>>> = BTreeMap::new();
    for machine in &prepared.machines {
        let entries = machine.of_sets.iter().map(|answers| {
            let steps = answers
                .by_driver
                .iter()
                .map(|(driver, answer)| (driver, parts.add(site, answer)));
            let steps = Vec::from_iter(steps);
            json!([parts.add(site, &answers.without_driver), steps])
        });
        let of_platform = machines.entry(machine.platform.to_string()).or_default();
        of_platform.insert(machine.capability.to_string(), entries.collect());
    }
    let sentences = parts
        .sentences
        .iter()
        .map(|english| (english, sentences::to_chinese(english)));
    json!({
        "sets": prepared.sets,
        "machines": machines,
        "answers": Vec::from_iter(parts.answers.0.values()),
        "commands": Vec::from_iter(parts.commands.0.values()),
        "runs": Vec::from_iter(parts.runs.0.values()),
        "sentences": Vec::from_iter(sentences),
    })
}

/// What many answers have in common. Each is stored once, and is named by its index.
#[derive(Default)]
struct SharedParts {
    answers: Distinct,
    commands: Distinct,
    runs: Distinct,
    sentences: IndexSet<String>,
}

#[derive(Default)]
struct Distinct(IndexMap<String, Value>);

impl Distinct {
    fn index(&mut self, value: Value) -> usize {
        self.0.insert_full(value.to_string(), value).0
    }
}

impl SharedParts {
    /// Returns the index of an answer.
    fn add(&mut self, site: &SiteData, answer: &PreparedAnswer) -> usize {
        let mut tested = Vec::new();
        for run in &answer.tested {
            if let Some(cell) = site.cell_of(run) {
                let mut entry = json!(run);
                entry["anchor"] = json!(cell.anchor);
                entry["verdict"] = json!(cell.verdict);
                entry["framework"] = json!(cell.result.resolved.get(Axis::Framework.key()));
                tested.push(self.runs.index(entry));
            }
        }
        let [lead, facts, caveats] = [&answer.lead, &answer.facts, &answer.caveats].map(|texts| {
            Vec::from_iter(
                texts
                    .iter()
                    .map(|text| self.sentences.insert_full(text.clone()).0),
            )
        });
        self.answers.index(json!({
            "is_answer": answer.is_answer,
            "install": answer.install.as_ref().map(|install| self.commands.index(json!(install))),
            "evidence": answer.evidence,
            "tested": tested,
            "lead": lead,
            "facts": facts,
            "caveats": caveats,
        }))
    }
}

/// Applies [`escape::visible`] to every string in the data.
fn make_visible(data: &mut Value) {
    match data {
        Value::String(text) => *text = escape::visible(text),
        Value::Array(items) => {
            for item in items {
                make_visible(item);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                make_visible(field);
            }
        }
        _ => {}
    }
}
