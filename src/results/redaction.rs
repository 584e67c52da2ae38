//! Removes secrets and private paths from a result before it is stored.

use crate::model::{CellResult, CheckResult};
use crate::util::redact::{self, Redactor};

/// Rewrites every field that holds a message or a path. Ids, versions and digests stay as they are,
/// since results are compared by them.
pub fn redact_result(result: &mut CellResult, redactor: &Redactor) {
    // If no check ran, the summary is our own message, whose URLs are those of package indexes and
    // container engines, which may be private.
    if result.checks.is_empty() && result.workloads.is_empty() {
        result.summary = redact::without_addresses(&result.summary);
    }

    let mut texts = vec![&mut result.summary];
    texts.extend(&mut result.notes);
    texts.extend(&mut result.rerun);
    texts.extend(result.flaky.as_mut().map(|failure| &mut failure.summary));
    texts.extend(result.loaded.values_mut().map(|file| &mut file.path));
    for finding in &mut result.findings {
        texts.extend([&mut finding.summary, &mut finding.fix]);
        texts.extend(&mut finding.evidence);
    }
    for check in result.checks.iter_mut().chain(&mut result.workloads) {
        texts.extend(check_texts(check));
    }
    for text in texts {
        *text = redactor.for_publishing(text);
    }
}

/// Returns a check's messages and paths.
fn check_texts(check: &mut CheckResult) -> Vec<&mut String> {
    let mut texts = Vec::from_iter(&mut check.reason);
    texts.extend(&mut check.mapped);
    texts.extend(&mut check.failed_tests);
    texts.extend(check.imported.values_mut());
    texts.extend(check.dlls.iter_mut().map(|dll| &mut dll.path));
    for variant in &mut check.variants {
        texts.extend(&mut variant.reason);
    }
    texts
}
