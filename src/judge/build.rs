//! Explains a failed build of the user's project by the first error in its output.

use std::sync::LazyLock;

use regex::Regex;

use super::faults;
use super::finding::{EvidenceLine, JudgedFinding};
use super::observed::Observed;
use crate::model::{Cause, CheckReport, CheckResult, CheckStatus};

const QUOTED_LINES: usize = 5;

pub fn finding(observed: &Observed, report: &CheckReport, check: &CheckResult) -> JudgedFinding {
    let errors = error_lines(&report.output);
    let why = match errors.first() {
        Some(line) if check.status != CheckStatus::TimedOut => faults::clip(line),
        _ => check.reason.clone().unwrap_or_default(),
    };
    let summary = format!("`{}` failed: {}.", report.name, why.trim_end_matches('.'));
    let fix = match check.status {
        CheckStatus::TimedOut => "Give it more time, with `build: { timeout: … }`.".into(),
        _ => observed.advice_context().fix(Cause::BuildFailed),
    };
    let quotes = errors.into_iter().take(QUOTED_LINES).map(faults::clip);
    JudgedFinding::new(report, Cause::BuildFailed, summary, fix)
        .with_evidence(quotes.map(EvidenceLine::Other))
}

/// Returns the errors of a compiler or a linker. Without any, it returns Python's exceptions, the
/// first of which caused the others, or else the last line.
fn error_lines(output: &str) -> Vec<&str> {
    static KINDS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        [
            r"[\d)] ?: (fatal |catastrophic )?error\b|^error\[|nvcc fatal|undefined reference to|ld: cannot find",
            r"^CMake Error|^[\w.]+(Error|Exception): ",
            r"(?i)^error\b",
        ]
        .map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
    });
    let lines = || {
        output
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty())
    };
    let mut found = KINDS
        .iter()
        .map(|kind| Vec::from_iter(lines().filter(|it| kind.is_match(it))));
    found
        .find(|lines| !lines.is_empty())
        .unwrap_or_else(|| Vec::from_iter(lines().next_back()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_compilers_error_comes_before_those_that_follow_from_it() {
        let after = "error: command 'gcc' failed\nRuntimeError: Error compiling objects";
        for error in [
            "a.c:3:9: fatal error: b.h: No such file or directory",
            "csrc/k.cu(12): error: identifier \"x\" is undefined",
            "a.cpp(7) : error C2065: 'x': undeclared identifier",
            "nvcc fatal   : Unsupported gpu architecture 'compute_30'",
        ] {
            let output = format!("gcc -Werror=format a.c\na.c:1: warning: error\n{error}\n{after}");
            assert_eq!(error_lines(&output), [error]);
        }
        assert_eq!(
            error_lines(after),
            ["RuntimeError: Error compiling objects"]
        );
        assert_eq!(error_lines("one\nno licence file\n"), ["no licence file"]);
    }
}
