//! Checks the samples of `tests/fixtures/explain/samples.txt` in every form that logs come in.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::explanation::find_sightings;
use super::lines::ReadLogError;
use super::signals::{PATTERNS, RULES, Weight};
use super::*;
use crate::catalog;
use crate::model::Cause;

/// A log with the cause and the facts that it should give. A cause that ends in `?` is uncertain.
struct Sample {
    cause: &'static str,
    facts: BTreeMap<String, String>,
    log: &'static str,
}

fn samples() -> impl Iterator<Item = Sample> {
    include_str!("../../tests/fixtures/explain/samples.txt")
        .split("\n=== ")
        .skip(1)
        .map(|sample| {
            let (heading, log) = sample.split_once('\n').unwrap();
            let mut words = heading.split(' ');
            let cause = words.next().unwrap();
            let facts = words.map(|fact| fact.split_once('=').unwrap());
            Sample {
                cause,
                facts: facts
                    .map(|(name, value)| (name.into(), value.into()))
                    .collect(),
                log,
            }
        })
}

/// A reader that gives at most `piece` bytes at a time.
struct Trickle<'a> {
    bytes: &'a [u8],
    piece: usize,
}

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = buffer.len().min(self.piece);
        self.bytes.read(&mut buffer[..length])
    }
}

fn read(bytes: &[u8], piece: usize) -> Result<Explanation, ReadLogError> {
    explain_stream(Trickle { bytes, piece })
}

/// Returns an explanation's cause and facts as a [`Sample`] writes them.
fn answer(explanation: &Explanation) -> (String, BTreeMap<String, String>) {
    let doubt = if explanation.is_certain() || explanation.cause == Cause::Undetermined {
        ""
    } else {
        "?"
    };
    let facts = explanation.facts().into_iter().collect();
    (format!("{}{doubt}", explanation.cause), facts)
}

/// Asserts that every sample gives its answer after `form` has changed its log.
#[track_caller]
fn assert_samples_hold(form: impl Fn(&str) -> Vec<u8>) {
    let wrong = samples().filter_map(|sample| {
        let bytes = form(sample.log);
        let got = answer(&read(&bytes, 7).unwrap());
        (got != (sample.cause.to_owned(), sample.facts)).then(|| {
            format!(
                "{got:?}, not {}:\n{}\n",
                sample.cause,
                String::from_utf8_lossy(&bytes)
            )
        })
    });
    let wrong: Vec<String> = wrong.collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn each_line(log: &str, change: impl Fn(&str) -> String) -> Vec<u8> {
    log.lines().map(change).collect::<String>().into_bytes()
}

fn wrapped_at_spaces(line: &str, width: usize) -> Vec<String> {
    let mut rows = vec![String::new()];
    for word in line.split(' ') {
        match rows.last_mut().filter(|row| row.len() + word.len() < width) {
            Some(row) => row.extend([" ", word]),
            None => rows.push(word.into()),
        }
    }
    rows
}

#[test]
fn the_rules_are_sound() {
    let ids: BTreeSet<&str> = RULES
        .signals
        .iter()
        .map(|signal| signal.id.as_str())
        .collect();
    assert_eq!(ids.len(), RULES.signals.len(), "an id is used twice");
    let is_cause = |name: &String| Cause::ALL.iter().any(|cause| cause.to_string() == *name);
    for signal in &RULES.signals {
        let id = &signal.id;
        assert!(!signal.source.is_empty(), "{id}");
        assert!(
            signal
                .after
                .iter()
                .all(|name| ids.contains(name.as_str()) || is_cause(name)),
            "{id}"
        );
        assert!(
            signal
                .framework
                .as_ref()
                .is_none_or(|name| catalog::framework(name).is_some()),
            "{id}"
        );
        let names_a_cause = signal.weight <= Weight::Hint || signal.weight == Weight::Error;
        let is_ranked = RULES.roots_first.contains(&signal.cause);
        assert!(
            if names_a_cause {
                is_ranked || signal.weight == Weight::Fallback
            } else {
                !is_ranked
            },
            "{id}"
        );
    }
    for (_, pattern) in PATTERNS.iter() {
        assert!(
            pattern.keywords().iter().map(Vec::len).min() >= Some(3),
            "`{}` needs more plain words",
            pattern.text
        );
        assert!(
            !pattern.regex(&RULES.slots).is_match(b""),
            "{}",
            pattern.text
        );
    }
}

#[test]
fn every_signal_has_a_sample() {
    let seen: BTreeSet<&String> = samples()
        .flat_map(|sample| find_sightings(sample.log))
        .map(|seen| &seen.signal.id)
        .collect();
    let unseen: Vec<&String> = RULES
        .signals
        .iter()
        .map(|signal| &signal.id)
        .filter(|id| !seen.contains(id))
        .collect();
    assert!(unseen.is_empty(), "{unseen:?}");
}

#[test]
fn samples_give_their_causes_and_facts() {
    assert_samples_hold(|log| log.into());
}

#[test]
fn evidence_is_quoted_with_its_line_numbers() {
    for sample in samples() {
        let explanation = explain(sample.log);
        assert!(
            explanation.cause == Cause::Undetermined || !explanation.evidence.is_empty(),
            "{}",
            sample.log
        );
        for quote in explanation.evidence {
            let line = sample.log.lines().nth(quote.line as usize - 1).unwrap();
            assert!(line.contains(&quote.text), "{quote:?}");
        }
    }
}

#[test]
fn encodings_read_alike() {
    for mark in ["", "\u{feff}"] {
        let windows = |log: &str| format!("{mark}{}", log.replace('\n', "\r\n"));
        assert_samples_hold(|log| windows(log).into());
        assert_samples_hold(|log| {
            windows(log)
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect()
        });
        assert_samples_hold(|log| {
            windows(log)
                .encode_utf16()
                .flat_map(u16::to_be_bytes)
                .collect()
        });
    }
    assert_samples_hold(|log| {
        encoding_rs::GBK
            .encode(&format!("开始训练\n{log}"))
            .0
            .into()
    });
    let appended = |log: &str| {
        log.encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<u8>>()
    };
    assert_samples_hold(|log| ["started\n".repeat(600).into(), appended(log)].concat());
}

#[test]
fn messages_in_gbk_are_understood_and_quoted() {
    let message = "由于找不到 cudnn64_8.dll，无法继续执行代码。";
    let explanation = read(&encoding_rs::GBK.encode(message).0, 1).unwrap();
    assert_eq!(
        (explanation.cause, explanation.evidence[0].text.as_str()),
        (Cause::LibraryMissing, message)
    );
    assert!(
        explanation.fix().contains("on PATH"),
        "{}",
        explanation.fix()
    );
}

#[test]
fn colours_and_progress_bars_read_alike() {
    assert_samples_hold(|log| {
        each_line(log, |line| {
            format!("\x1b[1;31m{}\x1b[0m\n", line.replace(':', "\x1b[0m:"))
        })
    });
    assert_samples_hold(|log| {
        format!(
            "fetching 10%|#   |\rfetching 99%|####|\r{}",
            log.replace('\n', "\r")
        )
        .into()
    });
    assert_samples_hold(|log| log.replace(' ', "\u{a0}").into());
}

#[test]
fn prefixes_read_alike_also_inside_a_message() {
    for prefix in [
        "2026-03-01T10:00:00.1234567Z ",
        "[2026-03-01T10:00:00.123Z] ",
        "2026-03-01T10:00:00.123456789+01:00 stderr F ",
        "Mar 01 10:00:00 box python3[812]: ",
        "trainer-1  | [rank3]: ",
        "#14 8.215 ",
        "(Worker pid=77) ",
        "> ",
    ] {
        assert_samples_hold(|log| each_line(log, |line| format!("{prefix}{line}\n")));
    }
}

#[test]
fn wrapped_lines_read_alike() {
    for width in [72, 100] {
        assert_samples_hold(|log| {
            each_line(log, |line| wrapped_at_spaces(line, width).join("\n") + "\n")
        });
    }
    for width in [80, 120] {
        let rows = |line: &str| {
            let characters: Vec<char> = line.chars().collect();
            characters
                .chunks(width)
                .map(|row| String::from_iter(row) + "\n")
                .collect()
        };
        assert_samples_hold(|log| each_line(log, rows));
    }
}

#[test]
fn a_log_on_one_line_reads_alike() {
    assert_samples_hold(|log| log.replace('\n', " ").into());
    assert_samples_hold(|log| serde_json::json!({ "output": log }).to_string().into());
    let record = |line: &str| {
        serde_json::json!({ "log": format!("{line}\n"), "stream": "stderr" }).to_string() + "\n"
    };
    assert_samples_hold(|log| each_line(log, record));
}

#[test]
fn a_message_is_found_wherever_blocks_and_long_lines_are_cut() {
    let message = "Loaded runtime CuDNN library: 8.1.0 but source was compiled with: 8.6.0. ";
    let noise = "Could not load dynamic library 'libnvinfer.so.7'; dlerror: libnvinfer.so.7: cannot open shared object file ";
    for (filler, before) in [
        ("....\n", 128_000),
        ("....\n", 131_000),
        (".... ", 16_350),
        (".... ", 127_950),
    ] {
        let around =
            |text: &str| format!("{}{text}{}", filler.repeat(before / 5), filler.repeat(4000));
        let found = read(around(message).as_bytes(), 4096).unwrap();
        assert_eq!(answer(&found), answer(&explain(message)), "{before}");
        assert_eq!(
            found.evidence[0].line,
            1 + if filler.ends_with('\n') {
                before as u64 / 5
            } else {
                0
            }
        );
        assert_eq!(
            read(around(noise).as_bytes(), 4096).unwrap().cause,
            Cause::Undetermined,
            "{before}"
        );
    }
}

#[test]
fn a_distant_cause_counts_unless_the_program_went_on() {
    let far_apart = |first: &str, last: &str| {
        answer(&explain(&format!(
            "{first}\n{}{last}",
            "reading\n".repeat(30_000)
        )))
        .0
    };
    let cause = "RuntimeError: CUDA out of memory.";
    assert_eq!(
        far_apart(
            cause,
            "RuntimeError: cuDNN error: CUDNN_STATUS_INTERNAL_ERROR"
        ),
        "out-of-memory"
    );
    assert_eq!(far_apart(cause, "KeyError: 'top5'"), "out-of-memory?");
    assert_eq!(
        far_apart(cause, "epoch 2 done\nKeyError: 'top5'"),
        "unrelated"
    );
}

#[test]
fn a_missing_file_gets_the_fix_of_its_kind() {
    for (file, advice) in [
        ("libcuda.so.1", "the NVIDIA driver"),
        ("libcuda.so", "a link"),
        ("libcublas.so.11", "Another major's file will not do"),
    ] {
        let fix = explain(&format!("{file}: cannot open shared object file")).fix();
        assert!(fix.contains(advice), "{fix}");
    }
}

#[test]
fn empty_and_binary_input_is_refused() {
    for empty in [
        &b""[..],
        b" \r\n\n",
        b"\xFF\xFE",
        b"\xEF\xBB\xBF",
        &[0; 5000],
    ] {
        assert!(matches!(read(empty, 9), Err(ReadLogError::Empty)));
    }
    let noise: Vec<u8> = (0..9000u32)
        .map(|index| (index.wrapping_mul(2_654_435_761) >> 24) as u8)
        .collect();
    assert!(matches!(read(&noise, 9), Err(ReadLogError::Binary)));
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

    #[test]
    fn damaged_logs_never_panic_or_steer_a_terminal(
        sample in any::<prop::sample::Index>(),
        damage in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 0..12),
    ) {
        let logs: Vec<&str> = samples().map(|sample| sample.log).collect();
        let mut bytes = sample.get(&logs).as_bytes().to_vec();
        for (place, byte) in damage {
            bytes.insert(place.index(bytes.len()), byte);
        }
        for quote in read(&bytes, 5).map(|explanation| explanation.evidence).unwrap_or_default() {
            prop_assert!(!quote.text.contains(char::is_control));
        }
    }
}
