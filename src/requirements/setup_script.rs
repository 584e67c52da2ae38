//! Picks out what looks like a requirement in a `setup.py` or `setup.cfg`. Only running them would
//! tell for sure.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::dependency::Dependency;
use super::error::ProjectError;
use super::project::PYTHON;
use super::source;

/// Returns the file's range of Pythons, and each string, line and imported module that reads as a
/// requirement. Most of them are none, so the caller must know the names that it looks for.
pub fn mentioned_in_script(path: &Path) -> Result<Vec<Dependency>, ProjectError> {
    static MENTION: LazyLock<Regex> = LazyLock::new(|| {
        let kinds = [
            r#"python_requires\s*=\s*["']?(?<python>[<>=~!][\d<>=~!.,* ]+)"#,
            r"^\s*(?:import|from) (\w+)",
            r#""([^"\n]*)"|'([^'\n]*)'"#,
            r#"^\s+(\w[\w\[\]<>=~!.,* -]*?)\s*$"#,
            "#.*",
        ];
        Regex::new(&format!("(?mR){}", kinds.join("|"))).expect("the pattern is valid")
    });
    let text = source::read_text(path).map_err(|error| error.in_file(path))?;
    let mentions = MENTION.captures_iter(&text).filter_map(|groups| {
        if let Some(versions) = groups.name("python") {
            return Dependency::parse(&format!("{PYTHON} {}", versions.as_str())).ok()?;
        }
        let written = groups.iter().skip(1).flatten().next()?.as_str();
        Dependency::parse(written)
            .ok()?
            .filter(|it| it.name != PYTHON && !it.is_from_url)
    });
    Ok(mentions.collect())
}
