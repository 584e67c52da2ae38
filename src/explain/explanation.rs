//! Turns a log into an [`Explanation`] of its failure. The log is scanned for signals, the known
//! kinds of message in `signals.yaml`, and all matches of one signal make a sighting. The sightings
//! are then weighed to find the root: the one that names the underlying cause.

use std::io::Read;

use indexmap::IndexMap;
use serde::Serialize;

use super::advice::{AdviceContext, VersionRole};
use super::environment::LogEnvironment;
use super::facts::LogFact;
use super::lines::{self, ReadLogError};
use super::scan::{Quote, Scanner, Sighting};
use super::signals::Weight;
use super::{clean, weigh};
use crate::catalog;
use crate::model::{Cause, Gpu, Library};

/// How many messages are quoted for a cause, besides the one that decided.
const QUOTED_SIGHTINGS: usize = 3;

/// The root cause of the failure in a log, with the evidence for it.
pub struct Explanation {
    pub cause: Cause,
    /// False if the cause rests on a warning or on versions, or if the log shows another cause too.
    pub is_well_founded: bool,
    /// The causes that the log leaves open, the likeliest first. It is empty if there is only one.
    pub candidates: Vec<Cause>,
    /// What the log shows of the environment that it is from.
    pub environment: LogEnvironment,
    /// The deciding signal's own command. An empty one says that no install helps.
    pub particular_command: Option<&'static str>,
    pub summary: String,
    /// The versions and names that the log gives.
    pub context: AdviceContext,
    pub evidence: Vec<Quote>,
    /// The deciding signal's own fix, which replaces the usual fix for the cause.
    pub particular_fix: Option<&'static str>,
    /// The first line of the message that decided.
    pub root_line: String,
    /// The id of the signal that decided.
    pub signal: Option<&'static str>,
    /// The line number of the last message that is the failure or follows from it.
    pub failed_at: Option<u64>,
}

/// The output of `explain --format json`. Fields may be added; none may be renamed or removed.
#[derive(Serialize)]
pub struct ExplanationJson<'a> {
    cause: Cause,
    certain: bool,
    summary: &'a str,
    facts: IndexMap<String, String>,
    evidence: Vec<&'a str>,
    /// The line number of each item of `evidence`.
    line_numbers: Vec<u64>,
    fix: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<&'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    candidates: &'a [Cause],
}

impl Explanation {
    /// Whether the log allows no other cause.
    pub fn is_certain(&self) -> bool {
        self.is_well_founded && self.candidates.is_empty()
    }

    pub fn fix(&self) -> String {
        match self.particular_fix {
            Some(fix) => fix.to_owned(),
            None => self.context.fix(self.cause),
        }
    }

    /// Returns the values that the log gave, by name, such as `cudnn_built`.
    pub fn facts(&self) -> IndexMap<String, String> {
        LogFact::all()
            .filter_map(|fact| Some((fact.name(), fact.value_in(&self.context)?)))
            .collect()
    }

    pub fn to_json<'a>(&'a self, command: Option<&'a str>) -> ExplanationJson<'a> {
        ExplanationJson {
            cause: self.cause,
            certain: self.is_certain(),
            summary: &self.summary,
            facts: self.facts(),
            evidence: self.evidence.iter().map(|quote| &*quote.text).collect(),
            line_numbers: self.evidence.iter().map(|quote| quote.line).collect(),
            fix: self.fix(),
            command,
            candidates: &self.candidates,
        }
    }
}

/// Explains a log of any size and encoding.
pub fn explain_stream(log: impl Read) -> Result<Explanation, ReadLogError> {
    let mut scanner = Scanner::default();
    let mut environment = LogEnvironment::default();
    lines::read_lines(log, |raw_line, number| {
        clean::for_each_line(raw_line, |line| {
            scanner.push(line, number);
            environment.read(line);
        });
    })?;
    let sightings = scanner.finish().ok_or(ReadLogError::Empty)?;
    for sighting in &sightings {
        let (id, weight) = (&sighting.signal.id, sighting.weight);
        tracing::debug!("line {}: signal {id} ({weight:?})", sighting.last_line);
    }
    Ok(Explanation {
        environment,
        ..conclude(&sightings)
    })
}

/// Explains a text that is already in memory.
pub fn explain(text: &str) -> Explanation {
    conclude(&find_sightings(text))
}

/// Whether a text holds a message of the signal with this id, whatever else it holds.
pub fn shows(text: &str, signal_id: &str) -> bool {
    let sightings = find_sightings(text);
    sightings.iter().any(|seen| seen.signal.id == signal_id)
}

/// Returns the signals that a text holds.
pub fn find_sightings(text: &str) -> Vec<Sighting> {
    let mut scanner = Scanner::default();
    for (line, number) in text.lines().zip(1..) {
        clean::for_each_line(line, |line| scanner.push(line, number));
    }
    scanner.finish().unwrap_or_default()
}

fn conclude(sightings: &[Sighting]) -> Explanation {
    let weigh::Conclusion {
        root,
        failure,
        is_certain,
    } = weigh::weigh(sightings);

    // The root comes first, and then every message that names the same cause.
    let mut supporting: Vec<&Sighting> = Vec::from_iter(root);
    if let Some(root) = root {
        // The weights up to `Hint` are `Fatal`, `Fallback`, `Warning` and `Hint`.
        let agreeing = sightings
            .iter()
            .filter(|seen| seen.signal.cause == root.signal.cause && seen.weight <= Weight::Hint);
        supporting.extend(agreeing);
    }
    let context = advice_context(&supporting, sightings);

    let mut cause = root.map_or(Cause::Undetermined, |root| root.signal.cause);
    let mut deciding_signal = root.or(failure).map(|seen| seen.signal);
    // No message names a cause, but the versions may show one that the failure can follow from.
    if root.is_none()
        && let Some(failure) = failure
        && failure.weight == Weight::Symptom
        && let Some((implied, facts)) = cause_implied_by_versions(&context)
        && failure.signal.may_follow_cause(implied)
    {
        for fact in facts {
            supporting.extend(sightings.iter().find(|seen| seen.gives(fact)));
        }
        cause = implied;
        deciding_signal = None;
    }

    supporting.truncate(1 + QUOTED_SIGHTINGS);
    supporting.extend(failure);
    let root_quote = root.or(failure).and_then(|seen| seen.quotes.first());
    Explanation {
        cause,
        is_well_founded: is_certain && cause != Cause::Undetermined,
        candidates: candidates(cause, root.or(failure)),
        environment: LogEnvironment::default(),
        particular_command: deciding_signal
            .and_then(|signal| signal.command.as_deref())
            .map(|command| if command == "none" { "" } else { command }),
        summary: deciding_signal
            .and_then(|signal| signal.summary.clone())
            .unwrap_or_else(|| context.summary(cause)),
        context,
        evidence: quotes_in_order(supporting),
        particular_fix: deciding_signal.and_then(|signal| signal.fix.as_deref()),
        root_line: root_quote
            .map(|quote| quote.text.clone())
            .unwrap_or_default(),
        signal: deciding_signal.map(|signal| signal.id.as_str()),
        failed_at: failure
            .or(root)
            .map(|failure| last_line_of_failure(failure, sightings)),
    }
}

/// Returns the causes that the deciding message leaves open. One that names the versions at odds
/// leaves none.
fn candidates(cause: Cause, deciding: Option<&Sighting>) -> Vec<Cause> {
    let names_version =
        |(fact, _): &(LogFact, String)| matches!(fact, LogFact::Version(..) | LogFact::DriverCuda);
    let Some(seen) =
        deciding.filter(|seen| !seen.signal.or.is_empty() && !seen.facts.iter().any(names_version))
    else {
        return Vec::new();
    };
    let mut causes = vec![cause];
    causes.extend(seen.signal.or.iter().filter(|other| **other != cause));
    causes.retain(|cause| *cause != Cause::Undetermined);
    causes
}

/// Returns the last line of a failure, or of the failures after it with no progress in between.
fn last_line_of_failure(failure: &Sighting, sightings: &[Sighting]) -> u64 {
    sightings
        .iter()
        .filter(|seen| seen.is_failure() && seen.last_offset >= failure.last_offset)
        .filter(|seen| seen.progress_offset < failure.last_offset)
        .map(|seen| seen.last_line)
        .fold(failure.last_line, u64::max)
}

/// Collects the facts of a log. Those of the messages that support the cause take precedence, and
/// only they can say which file is to blame.
fn advice_context(supporting: &[&Sighting], sightings: &[Sighting]) -> AdviceContext {
    let mut context = AdviceContext {
        framework: supporting
            .iter()
            .find_map(|seen| catalog::framework(seen.signal.framework.as_ref()?)),
        on_windows: sightings.iter().any(|seen| seen.signal.id == "windows"),
        ..AdviceContext::default()
    };
    for (fact, value) in supporting.iter().flat_map(|seen| &seen.facts) {
        fact.set_if_unknown(&mut context, value);
    }
    for (fact, value) in sightings.iter().flat_map(|seen| &seen.facts) {
        if *fact != LogFact::File {
            fact.set_if_unknown(&mut context, value);
        }
    }
    context
}

/// Returns a cause that the versions in the log imply by themselves, with the two facts that show
/// it: the CUDA is too new for the driver, or too old for the GPU.
fn cause_implied_by_versions(context: &AdviceContext) -> Option<(Cause, [LogFact; 2])> {
    let cuda_fact = LogFact::Version(Library::Cudart, VersionRole::Loaded);
    let cuda = context.version(Library::Cudart, VersionRole::Loaded)?;
    if let Some(supported) = &context.driver_cuda
        && supported.major() < cuda.major()
    {
        return Some((Cause::DriverTooOld, [cuda_fact, LogFact::DriverCuda]));
    }

    // Only the compute capability matters to `may_need_ptx`.
    let gpu = Gpu {
        name: String::new(),
        capability: context.gpu_arch.clone()?,
        uuid: String::new(),
    };
    catalog::may_need_ptx(Some(cuda), None, &gpu)
        .then_some((Cause::ArchUnsupported, [cuda_fact, LogFact::GpuArch]))
}

/// Returns the quotes of some sightings in the log's order, each text once.
fn quotes_in_order(mut sightings: Vec<&Sighting>) -> Vec<Quote> {
    sightings.sort_by_key(|seen| seen.first_offset);
    let mut quotes: Vec<Quote> = Vec::new();
    for quote in sightings.into_iter().flat_map(|seen| &seen.quotes) {
        if quotes.iter().all(|earlier| earlier.text != quote.text) {
            quotes.push(quote.clone());
        }
    }
    quotes.sort_by_key(|quote| quote.line);
    quotes
}
