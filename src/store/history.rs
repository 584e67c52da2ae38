//! What a key's earlier results were, and which of them a comparison needs.

use crate::model::{CellResult, Coordinates, Past, Retention, Verdict};

/// A failure that nothing has fixed or accepted, of a key that once passed.
pub struct Regression<'a> {
    pub last_pass: &'a Past,
    pub first_failure: &'a Past,
}

/// A result's history, itself and the attempt after it, oldest first.
pub fn timeline(result: &CellResult) -> impl Iterator<Item = Past> {
    let attempt = result.later_attempt.as_ref().map(|later| Past {
        time: later.time,
        // An attempt that ran did so under another key, and says nothing of this one.
        verdict: if later.verdict.ran() { Verdict::Untested } else { later.verdict },
        cause: None,
        resolved: Coordinates::new(),
        gpu: None,
        driver_mode: None,
        accepted: false,
        failed: Vec::new(),
        packages: Default::default(),
    });
    result.history.iter().cloned().chain([Past::of(result)]).chain(attempt)
}

/// A result without a key may have replaced those of several GPUs, whose pasts must not mix.
pub fn are_alike(a: &Past, b: &Past) -> bool {
    a.is_keyless() || b.is_keyless() || a.place() == b.place()
}

/// Gives `new` the past of the results that it replaces.
pub fn carry<'a>(replaced: impl IntoIterator<Item = &'a CellResult>, new: &mut CellResult) {
    extend(new, replaced.into_iter().flat_map(timeline).collect());
}

pub fn extend(new: &mut CellResult, mut history: Vec<Past>) {
    if history.is_empty() {
        return;
    }
    let now = Past::brief(new);
    history.append(&mut new.history);
    history.retain(|past| past.time != now.time && are_alike(past, &now));
    // Of two copies of one result, the one stays that no later `expect` has reached, and that has its packages.
    history.sort_by_key(|past| (past.time, past.verdict, past.accepted, past.packages.is_empty()));
    history.dedup_by(|a, b| (a.time, a.verdict, a.place()) == (b.time, b.verdict, b.place()));
    new.history = history;
}

/// `timeline` is oldest first. Results that decided nothing neither begin a regression nor end one.
pub fn regression<'a>(timeline: &[&'a Past]) -> Option<Regression<'a>> {
    let decided = || timeline.iter().copied().filter(|past| past.verdict.is_decided());
    decided().filter(|past| past.verdict.passed()).find_map(|pass| {
        let own: Vec<&Past> = decided().filter(|past| are_alike(past, pass)).collect();
        let at = own.iter().rposition(|past| past.verdict.passed())?;
        own.last().filter(|last| last.verdict == Verdict::Fails && !last.accepted)?;
        let first_failure = own[at..].iter().find(|past| past.verdict == Verdict::Fails)?;
        Some(Regression { last_pass: own[at], first_failure })
    })
}

/// However short the retention, it keeps what tells a regression: the last decided result, and
/// for a cell that does not pass now, its last pass and the failure after that.
pub fn trim(result: &mut CellResult, retention: Retention) {
    let (history, passes) = (&result.history, result.verdict.passed());
    let mut compared = Vec::new();
    let mut first_failures = Vec::new();
    for (at, past) in history.iter().enumerate().rev().filter(|(_, past)| past.verdict.is_decided()) {
        let mut later =
            compared.iter().map(|at| &history[*at]).filter(|later: &&Past| later.place() == past.place());
        let is_last = later.clone().next().is_none();
        let is_last_pass = !passes && past.verdict.passed() && !later.any(|later| later.verdict.passed());
        if is_last || is_last_pass {
            compared.push(at);
        }
        if is_last_pass {
            let is_failure = |next: &Past| next.verdict == Verdict::Fails && next.place() == past.place();
            first_failures.extend(history[at..].iter().position(is_failure).map(|offset| at + offset));
        }
    }
    let (length, now, mut at) = (history.len(), result.time, 0);
    result.history.retain_mut(|past| {
        let is_recent = match retention {
            Retention::Results(count) => length - at <= count,
            Retention::Days(days) => now.duration_since(past.time).as_hours() < i64::from(days) * 24,
        };
        if !compared.contains(&at) {
            past.packages.clear();
        }
        let stays = is_recent || compared.contains(&at) || first_failures.contains(&at);
        at += 1;
        stays
    });
}
