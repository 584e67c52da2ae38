//! Parses and serializes `results.json`.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};
use serde_json::ser::{Formatter, Serializer};

use crate::model::Results;
use crate::util::text::{self, DecodeError};

/// Why a file cannot be read as results.
#[derive(Debug, thiserror::Error)]
pub enum ParseError {
    #[error(transparent)]
    Encoding(#[from] DecodeError),
    #[error("it is {0}, not the results.json of a run")]
    NotResults(&'static str),
    #[error("it is damaged: {0}")]
    Damaged(#[from] serde_json::Error),
    #[error(
        "it has format {0}, and this knowngood reads format {current}; upgrade knowngood",
        current = Results::FORMAT
    )]
    OtherFormat(u64),
}

/// Parses a `results.json`. Another format is refused by its number, whatever the rest looks like.
pub fn parse_results(bytes: &[u8]) -> Result<Results, ParseError> {
    let json = text::decode(bytes)?;
    match json.trim_start().chars().next() {
        Some('{') => {}
        Some('<') => return Err(ParseError::NotResults("a web page")),
        Some(_) => return Err(ParseError::NotResults("another kind of file")),
        None => return Err(ParseError::NotResults("empty")),
    }

    // A large file is parsed a second time only to explain why it is refused.
    let parsed = serde_json::from_str::<Results>(&json);
    if !matches!(&parsed, Ok(results) if results.format == Results::FORMAT) {
        check_format(&json)?;
    }
    let mut results = parsed?;
    for result in &mut results.cells {
        result.migrate();
    }
    Ok(results)
}

fn check_format(json: &str) -> Result<(), ParseError> {
    #[derive(Deserialize)]
    struct Header {
        format: Option<u64>,
    }
    match serde_json::from_str::<Header>(json)?.format {
        Some(format) if format == u64::from(Results::FORMAT) => Ok(()),
        Some(format) => Err(ParseError::OtherFormat(format)),
        None => Err(ParseError::NotResults("JSON with no `format`")),
    }
}

/// Serializes results with one line for each cell. That is half the size of indented JSON, and
/// still suits `grep` and `git diff`.
pub fn write(results: &Results, mut output: impl Write) -> io::Result<()> {
    let formatter = OuterListsInLines { depth: 0 };
    results.serialize(&mut Serializer::with_formatter(&mut output, formatter))?;
    output.write_all(b"\n")
}

/// Writes compact JSON, but starts a line for each item of an array that is in no other array.
struct OuterListsInLines {
    depth: usize,
}

impl Formatter for OuterListsInLines {
    fn begin_array<W: ?Sized + Write>(&mut self, writer: &mut W) -> io::Result<()> {
        self.depth += 1;
        writer.write_all(b"[")
    }

    fn begin_array_value<W: ?Sized + Write>(
        &mut self,
        writer: &mut W,
        first: bool,
    ) -> io::Result<()> {
        writer.write_all(if first { b"" } else { b"," })?;
        writer.write_all(if self.depth == 1 { b"\n" } else { b"" })
    }

    fn end_array<W: ?Sized + Write>(&mut self, writer: &mut W) -> io::Result<()> {
        self.depth -= 1;
        writer.write_all(if self.depth == 0 { b"\n]" } else { b"]" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stop_reasons_are_recovered_from_old_summaries() {
        use crate::model::StopReason;

        for (summary, reason) in [
            ("The run was interrupted.", Some(StopReason::Interrupted)),
            (
                "The time budget was spent before its turn.",
                Some(StopReason::TimeBudget),
            ),
            (
                "The run was killed before this cell ended.",
                Some(StopReason::Killed),
            ),
            (
                "No runner reported this result.",
                Some(StopReason::NotReported),
            ),
            ("This runner has no sm_90 GPU.", None),
        ] {
            let time = "2026-01-01T00:00:00Z";
            let attempt =
                serde_json::json!({ "time": time, "verdict": "untested", "summary": summary });
            let cell = serde_json::json!({
                "id": "cuda=12", "axes": {}, "resolved": {}, "platform": "linux", "runtime": "local",
                "verdict": "untested", "summary": summary, "findings": [], "notes": [], "unused": [],
                "loaded": {}, "checks": [], "workloads": [], "unexpected": false, "time": time,
                "seconds": 0.0, "later_attempt": attempt,
            });
            let mut stored = serde_json::json!(Results::new("old".into(), time.parse().unwrap()));
            stored["cells"] = serde_json::json!([cell]);

            let results = parse_results(stored.to_string().as_bytes()).unwrap();
            let later = results.cells[0].later_attempt.as_ref().unwrap();
            assert_eq!(results.cells[0].stop_reason, reason, "{summary}");
            assert_eq!(later.stop_reason, reason, "{summary}");
            assert_eq!(later.was_deferred(), reason == Some(StopReason::TimeBudget));
        }
    }
}
