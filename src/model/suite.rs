//! Defines what a user's command leaves behind besides its output: the tests in its JUnit report,
//! and the files that it asked to have kept.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How many of a workload's tests passed, failed and were skipped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TestCounts {
    pub passed: u32,
    /// The tests that failed or ended in an error.
    pub failed: u32,
    pub skipped: u32,
}

/// The content of a command's JUnit report.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TestReport {
    pub counts: TestCounts,
    /// The first of the tests that failed.
    pub failures: Vec<FailedTest>,
}

/// A test that failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailedTest {
    pub name: String,
    pub message: String,
}

/// A file that a command wrote to its work folder, on its way out of the cell.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Artifact {
    /// Its path inside the work folder, with `/` between the parts.
    pub path: String,
    #[serde(with = "base64_text")]
    pub content: Vec<u8>,
}

impl TestCounts {
    /// Whether any test ran to a pass or a failure.
    pub fn any_ran(self) -> bool {
        self.passed > 0 || self.failed > 0
    }
}

impl std::ops::Add for TestCounts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            passed: self.passed.saturating_add(other.passed),
            failed: self.failed.saturating_add(other.failed),
            skipped: self.skipped.saturating_add(other.skipped),
        }
    }
}

impl fmt::Display for TestCounts {
    /// Writes a phrase such as `12 passed, 1 skipped`.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} passed", self.passed)?;
        for (count, word) in [(self.failed, "failed"), (self.skipped, "skipped")] {
            if count > 0 {
                write!(formatter, ", {count} {word}")?;
            }
        }
        Ok(())
    }
}

impl Artifact {
    /// Whether a path stays inside the folder that it is joined to, on every system.
    pub fn is_safe_path(path: &str) -> bool {
        !path.contains(['\\', ':', '\0'])
            && path.split('/').all(|part| !matches!(part, "" | "." | ".."))
    }
}

/// Carries bytes through JSON.
mod base64_text {
    use base64::Engine;
    use base64::engine::general_purpose::STANDARD;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        let text = String::deserialize(deserializer)?;
        STANDARD.decode(text).map_err(serde::de::Error::custom)
    }
}
