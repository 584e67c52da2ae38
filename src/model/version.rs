//! Dotted versions, compared as tuples of integers: cuDNN 9.9 is older than 9.10.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A version that keeps its spelling (`575.57.08`) and compares by value.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(extend("pattern" = r"^[0-9]+(\.[0-9]+)*$"))]
pub struct Version {
    parts: Vec<u32>,
    text: String,
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a version; write numbers with dots between them, such as 12.9")]
pub struct NotAVersion(String);

impl Version {
    pub fn new(parts: &[u32]) -> Self {
        let text: Vec<String> = parts.iter().map(u32::to_string).collect();
        Self { parts: parts.to_vec(), text: text.join(".") }
    }

    /// The numbers at the start of a package's version: `9.1.0.70` of `9.1.0.70.post1`.
    pub fn leading(text: &str) -> Option<Self> {
        let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
        text[..end].trim_end_matches('.').parse().ok()
    }

    /// Decodes `cudnnGetVersion`, whose major grew from thousands to ten thousands in cuDNN 9.
    pub fn from_cudnn(number: u32) -> Self {
        let scale = if number < 9000 { 1000 } else { 10000 };
        Self::new(&[number / scale, number % scale / 100, number % 100])
    }

    /// Decodes `cudaRuntimeGetVersion` and `cuDriverGetVersion`.
    pub fn from_cuda(number: u32) -> Self {
        Self::new(&[number / 1000, number % 1000 / 10])
    }

    pub fn major(&self) -> u32 {
        self.part(0)
    }

    pub fn minor(&self) -> u32 {
        self.part(1)
    }

    /// A small key that differs between versions with other numbers, or more of them.
    pub fn fingerprint(&self) -> u64 {
        BuildHasherDefault::<DefaultHasher>::new().hash_one(&self.parts)
    }

    /// How many numbers were written.
    pub fn precision(&self) -> usize {
        self.parts.len()
    }

    /// The first `precision` numbers.
    pub fn truncated(&self, precision: usize) -> Self {
        let text: Vec<&str> = self.text.split('.').take(precision).collect();
        Self { parts: self.parts.iter().copied().take(precision).collect(), text: text.join(".") }
    }

    /// Whether this is a release of the series `prefix`: 9.1.1 is of 9.1, and 9.10 is not.
    pub fn starts_with(&self, prefix: &Self) -> bool {
        self.truncated(prefix.precision()) == *prefix
    }

    /// Whether the two are equal as far as both are spelt out.
    pub fn agrees_with(&self, other: &Self) -> bool {
        self.parts.iter().zip(&other.parts).all(|(ours, theirs)| ours == theirs)
    }

    pub(super) fn part(&self, index: usize) -> u32 {
        self.parts.get(index).copied().unwrap_or(0)
    }
}

impl FromStr for Version {
    type Err = NotAVersion;

    fn from_str(text: &str) -> Result<Self, NotAVersion> {
        let number =
            |part: &str| part.bytes().all(|byte| byte.is_ascii_digit()).then(|| part.parse().ok()).flatten();
        let parts: Option<Vec<u32>> = text.split('.').map(number).collect();
        let parts = parts.ok_or_else(|| NotAVersion(text.to_owned()))?;
        Ok(Self { parts, text: text.to_owned() })
    }
}

impl TryFrom<String> for Version {
    type Error = NotAVersion;

    fn try_from(text: String) -> Result<Self, NotAVersion> {
        text.parse()
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.text
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        let precision = self.precision().max(other.precision());
        (0..precision).map(|i| self.part(i)).cmp((0..precision).map(|i| other.part(i)))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Version {}

#[cfg(test)]
pub fn v(text: &str) -> Version {
    text.parse().expect("a version")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_tuples_and_keep_their_spelling() {
        assert!(v("9.9") < v("9.10"));
        assert!(v("570.26") < v("570.124.06"));
        assert_eq!(v("13"), v("13.0.0"));
        assert_eq!(v("575.57.08").truncated(3).to_string(), "575.57.08");
    }

    #[test]
    fn a_prefix_is_whole_numbers() {
        assert!(v("9.1.1").starts_with(&v("9.1")));
        assert!(!v("9.10.2").starts_with(&v("9.1")));
        assert!(!v("9.1").starts_with(&v("9.1.1")));
        assert!(v("9.1").agrees_with(&v("9.1.1")));
    }

    #[test]
    fn library_numbers_decode() {
        for (number, text) in [(7605, "7.6.5"), (8902, "8.9.2"), (90100, "9.1.0"), (91002, "9.10.2")] {
            assert_eq!(Version::from_cudnn(number).to_string(), text);
        }
        assert_eq!(Version::from_cuda(12090).to_string(), "12.9");
        assert_eq!(Version::leading("9.1.0.70.post1"), Some(v("9.1.0.70")));
    }

    #[test]
    fn other_text_is_refused() {
        for text in ["", "12.", ".9", "12.x", "+12", "1e3", "99999999999", "１２"] {
            assert!(text.parse::<Version>().is_err(), "{text}");
        }
    }
}
