//! Writes the remarks (warnings) of `knowngood merge`, which say what is missing or inconsistent
//! among the runs that it merges into one night, or round of the matrix. A runner is a machine, and
//! a shard is its share of the matrix's cells (combinations of versions).

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;

use crate::model::{CellResult, Remark, RemarkKind, Results, RunnerRecord};
use crate::util::text;

/// Checks that each kind of runner has run every shard, and all of one selection of cells.
pub fn missing_shards(runners: &[RunnerRecord]) -> Vec<Remark> {
    let mut groups: BTreeMap<_, (BTreeSet<usize>, BTreeSet<&str>)> = BTreeMap::new();
    for runner in runners {
        if let Some(shard) = runner.shard {
            let group = groups.entry((describe_runner(runner), shard.count));
            let (indexes, selections) = group.or_default();
            indexes.insert(shard.index);
            selections.insert(&runner.selection);
        }
    }

    let mut summaries = Vec::new();
    for ((runner, count), (indexes, selections)) in groups {
        let missing: Vec<String> = (1..=count)
            .filter(|index| !indexes.contains(index))
            .map(|index| format!("{index}/{count}"))
            .collect();
        let list = missing.join(", ");
        match missing.len() {
            0 => {}
            1 => summaries.push(format!("Shard {list} of {runner} is missing.")),
            _ => summaries.push(format!("Shards {list} of {runner} are missing.")),
        }
        if selections.len() > 1 {
            summaries.push(format!(
                "The shards of {runner} were cut from different selections of cells, so some may \
                 be in none; give each the same matrix, --profile and --only."
            ));
        }
    }
    remarks(RemarkKind::MissingShard, summaries)
}

/// Finds the cells that several runs tried on the same kind of machine, with different outcomes.
pub fn conflicts(made: &[&CellResult]) -> Vec<Remark> {
    let mut by_key: IndexMap<_, Vec<&CellResult>> = IndexMap::new();
    for result in made.iter().filter(|result| result.verdict.is_decided()) {
        by_key.entry(result.key()).or_default().push(result);
    }

    let mut summaries = Vec::new();
    for mut results in by_key.into_values() {
        results.sort_by_key(|result| (result.time, result.verdict));
        results.dedup_by_key(|result| (result.verdict, result.cause));
        if results.len() > 1 {
            let outcomes: Vec<String> = results.iter().copied().map(describe_outcome).collect();
            summaries.push(format!(
                "Runs conflict on {} ({}): {}. The newest stands.",
                results[0].id,
                describe_machine(results[0]),
                outcomes.join(", then ")
            ));
        }
    }
    remarks(RemarkKind::Conflict, summaries)
}

/// Finds the entries that the runners' lock files pin differently. An entry that only some locks
/// have is no difference, since each runner adds what it needs.
pub fn differing_locks(runners: &[RunnerRecord]) -> Vec<Remark> {
    let mut entries: BTreeMap<_, IndexMap<&str, &RunnerRecord>> = BTreeMap::new();
    for runner in runners {
        for (request, pin) in &runner.lock {
            let pins = entries.entry((runner.system(), request)).or_default();
            pins.entry(pin).or_insert(runner);
        }
    }
    entries.retain(|_, pins| pins.len() > 1);

    let mut summaries = Vec::new();
    for ((_, request), pins) in entries {
        let mut described = Vec::new();
        for (pin, runner) in pins {
            let name = describe_runner(runner);
            described.push(match runner.shard {
                Some(shard) => format!("{pin} ({name}, shard {shard})"),
                None => format!("{pin} ({name})"),
            });
        }
        summaries.push(format!(
            "The locks differ in `{request}`: {}. Give every runner one lock.",
            described.join(", ")
        ));
    }
    remarks(RemarkKind::LocksDiffer, summaries)
}

/// Says that a run belongs to an earlier night, and `why` that is known.
pub fn stale_run(name: &str, run: &Results, why: &str) -> Remark {
    let began = run.last_begun().strftime("%Y-%m-%d %H:%M UTC");
    Remark {
        kind: RemarkKind::StaleRun,
        summary: format!(
            "The run `{name}` is of an earlier night: it began on {began}, and {why}. \
             Did its job start tonight?"
        ),
    }
}

/// Says that the output folder already has some of the runs.
pub fn left_over_runs() -> Remark {
    Remark {
        kind: RemarkKind::StaleRun,
        summary: "Some runs are of an earlier night, and the site already holds them. \
                  Did their jobs start tonight?"
            .into(),
    }
}

/// Names each machine whose results were not renewed, and the `--forget` that would drop them.
pub fn absent_runners(absent: &[CellResult]) -> Vec<Remark> {
    let mut machines: BTreeMap<String, Vec<&CellResult>> = BTreeMap::new();
    for result in absent {
        let results = machines.entry(describe_machine(result)).or_default();
        results.push(result);
    }

    let mut summaries = Vec::new();
    for (machine, results) in machines {
        let (_, platform, gpu, branch, _) = results[0].key();
        let model = gpu.unwrap_or("none").replace(',', "\\,");
        let mut selector = format!("platform={platform},model={model}");
        if let Some(branch) = branch {
            selector += &format!(",driver={branch}");
        }
        summaries.push(format!(
            "No runner renewed {} of {machine}. If it is retired, drop them with --forget {}.",
            text::count(results.len(), "result"),
            text::shell_word(&selector)
        ));
    }
    remarks(RemarkKind::AbsentRunner, summaries)
}

fn remarks(kind: RemarkKind, summaries: Vec<String>) -> Vec<Remark> {
    let summaries = summaries.into_iter();
    summaries.map(|summary| Remark { kind, summary }).collect()
}

fn describe_outcome(result: &CellResult) -> String {
    match result.cause {
        Some(cause) => format!("{} ({cause})", result.verdict),
        None => result.verdict.to_string(),
    }
}

fn describe_runner(runner: &RunnerRecord) -> String {
    if runner.gpus.is_empty() {
        return format!("{} with no GPU", runner.system());
    }
    format!("{} with {}", runner.system(), runner.gpus.join(" and "))
}

fn describe_machine(result: &CellResult) -> String {
    let (_, platform, gpu, branch, _) = result.key();
    let mut text = format!("{platform} with {}", gpu.unwrap_or("no GPU"));
    if let Some(branch) = branch {
        text += &format!(" and driver {branch}");
    }
    text
}
