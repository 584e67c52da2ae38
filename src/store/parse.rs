//! `results.json` from bytes.

use serde::Deserialize;

use crate::model::Results;
use crate::text;

/// The format is read before the rest, so that a newer one is refused by its number.
pub fn parse_results(bytes: &[u8]) -> Result<Results, String> {
    #[derive(Deserialize)]
    struct Header {
        format: Option<u64>,
    }
    let json = text::decode(bytes)?;
    let other = |what: &str| Err(format!("it is {what}, not the results.json of a run"));
    match json.trim_start().chars().next() {
        Some('{') => {}
        Some('<') => return other("a web page"),
        Some(_) => return other("another kind of file"),
        None => return other("empty"),
    }
    let damaged = |error: serde_json::Error| format!("it is damaged: {error}");
    match serde_json::from_str::<Header>(&json).map_err(damaged)?.format {
        Some(format) if format == u64::from(Results::FORMAT) => serde_json::from_str(&json).map_err(damaged),
        Some(format) => Err(format!(
            "it has format {format}, and this knowngood reads format {}; upgrade knowngood",
            Results::FORMAT
        )),
        None => other("JSON with no `format`"),
    }
}
