//! Picks up what a log shows in passing of the environment that it is from: the paths in its
//! tracebacks, a GPU's name and PyTorch's version. A command that cures the failure needs these.

use std::sync::LazyLock;

use indexmap::IndexSet;
use regex::Regex;

use crate::catalog;
use crate::model::Version;

/// No real traceback goes through more packages than this.
const MOST_MODULES: usize = 200;

/// Each alternative has its own named groups.
static CLUES: LazyLock<Regex> = LazyLock::new(|| {
    let alternatives = [
        r"(?:site|dist)-packages[/\\]+(?<module>\w+)",
        r#"File "(?<frozen>\w+)[/\\]"#,
        r"(?i:[/\\]python3\.?(?<minor>\d{1,2})[/\\])",
        r"(?<uv>[/\\]uv[/\\](?:python|builds-v|archive-v))",
        r"(?<gpu>[RG]TX ?A?\d{3,4}(?: Ada| Ti)?|Tesla \w+|NVIDIA [A-Z]{1,2}\d{1,3}[A-Z]?\b)",
        r"(?:(?i:torch(?:\.__version__ *=| version *[:=]?|:) *)|\btorch-|\(you have )(?<torch>[12]\.\d{1,2}\.\d)(?:\+|\s|\)|$)",
    ];
    Regex::new(&format!("(?-u){}", alternatives.join("|"))).expect("tests use this pattern")
});

/// The folder of an environment, where it needs no quoting in any shell.
static PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?-u)(?:^|["'\s(])((?:[A-Za-z]:\\|/)[\w./\\-]*?)[/\\](?i:lib(?:64)?)[/\\](?:python3\.\d+[/\\])?(?:site|dist)-packages"#)
        .expect("tests use this pattern")
});

/// What a log shows of its environment. Of each fact, the first mention is kept.
#[derive(Default)]
pub struct LogEnvironment {
    /// The top-level modules that its paths go through.
    pub modules: IndexSet<String>,
    /// The folder of the Python environment.
    pub prefix: Option<String>,
    pub python: Option<Version>,
    pub is_made_by_uv: bool,
    /// A GPU's name and its compute capability.
    pub gpu: Option<(String, Version)>,
    pub torch: Option<Version>,
}

impl LogEnvironment {
    pub fn read(&mut self, line: &str) {
        for clue in CLUES.captures_iter(line) {
            let text = |name| clue.name(name).map(|found| found.as_str());
            if let Some(module) = text("module").or(text("frozen"))
                && self.modules.len() < MOST_MODULES
                && self.modules.insert(module.to_owned())
                && self.prefix.is_none()
            {
                self.prefix = PREFIX.captures(line).map(|found| found[1].to_owned());
            }
            if let (None, Some(minor)) = (&self.python, text("minor")) {
                self.python = format!("3.{minor}").parse().ok();
            }
            if let (None, Some(name)) = (&self.gpu, text("gpu")) {
                self.gpu =
                    catalog::capability(name).map(|capability| (name.to_owned(), capability));
            }
            if let (None, Some(version)) = (&self.torch, text("torch")) {
                self.torch = version.parse().ok();
            }
            self.is_made_by_uv |= text("uv").is_some();
        }
    }
}
