//! Parses and matches selectors such as `cuda=12.9,cudnn>=9`, which choose cells (the combinations
//! of a matrix) by their values. They are used in `exclude`, `expect`, `where` and `--only`.
//!
//! For a built-in axis, a version stands for its series, which is all releases that start with it.
//! So `cudnn=9.1` matches 9.1.1. For a var, an axis that the user defines, `=` matches only the
//! same text. Ranges compare versions for both.
//!
//! A cell's values are first as the matrix wrote them, such as `12` or `latest`. Resolving later
//! turns them into exact releases.

use std::cmp::Ordering;

use super::{Axis, Cause, Cell, Coordinates, FrameworkRequest, Gpu, Version};

const OPERATOR_SIGNS: [char; 4] = ['<', '>', '!', '='];

/// Conditions on a cell's values. It matches when all of its terms do, so an empty one matches
/// every cell.
#[derive(Clone, Debug, Default)]
pub struct Selector {
    terms: Vec<Term>,
}

/// The condition on one axis or var.
#[derive(Clone, Debug)]
struct Term {
    key: String,
    /// One of the alternatives must pass all of its tests.
    alternatives: Vec<Vec<Test>>,
}

/// One comparison of a value.
#[derive(Clone, Debug)]
enum Test {
    Is(String),
    IsNot(String),
    /// The value's order against the bound must be one of these.
    Range(&'static [Ordering], Version),
}

/// Bounds such as `>=2.6, <2.10`, in which a version stands for its whole series.
pub struct VersionRange(Vec<Test>);

/// Why a selector cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum SelectorError {
    #[error("`{0}` has no operator; write terms such as cuda=12.9,cudnn>=9")]
    NoOperator(String),
    #[error("`{0}` is no operator; use =, !=, <, <=, > or >=")]
    UnknownOperator(String),
    #[error("`{0}` needs a value after it")]
    NoValue(String),
    #[error(
        "`{operator}{operand}` is no range; write a version after the sign, such as {operator}{example}"
    )]
    NoVersion {
        operator: String,
        operand: String,
        example: &'static str,
    },
}

/// A known failure: an item of the matrix's `expect`.
#[derive(Clone, Debug)]
pub struct Expectation {
    pub selector: Selector,
    /// If set, only a failure with this cause is expected.
    pub cause: Option<Cause>,
    /// The user's explanation.
    pub why: String,
    /// The file and line, for warnings.
    pub place: String,
}

impl Selector {
    /// Parses the command line's form: `cuda=12.9|13.0,cudnn>=9`.
    pub fn parse(text: &str) -> Result<Self, SelectorError> {
        let terms = split_unescaped(text, ',').into_iter().map(Term::parse);
        Ok(Self {
            terms: terms.collect::<Result<_, _>>()?,
        })
    }

    /// Adds a term in the matrix file's form: each value is a word, a version or ranges
    /// (`>=12, <13`).
    pub fn add(&mut self, key: &str, values: &[&str]) -> Result<(), SelectorError> {
        let alternatives = values.iter().map(|value| parse_file_value(key, value));
        self.terms.push(Term {
            key: key.to_owned(),
            alternatives: alternatives.collect::<Result<_, _>>()?,
        });
        Ok(())
    }

    /// Returns the axes and vars that it has conditions on.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.terms.iter().map(|term| term.key.as_str())
    }

    /// Whether it matches the cell as the matrix wrote it.
    pub fn matches(&self, cell: &Cell) -> bool {
        self.terms.iter().all(|term| {
            let axis = cell.compared_as(&term.key);
            let value = cell.value(&term.key);
            term.passes(|test| test.passes(axis, value))
        })
    }

    /// Whether it matches the cell's resolved values. A written word that resolving replaced,
    /// such as `auto` or `latest`, still names the cell.
    pub fn matches_resolved(&self, cell: &Cell, resolved: &Coordinates) -> bool {
        self.terms.iter().all(|term| {
            let axis = cell.compared_as(&term.key);
            let written = cell.value(&term.key);
            let resolved = resolved.get(&term.key).map(String::as_str).or(written);
            term.passes(|test| match test {
                Test::Is(_) => test.passes(axis, resolved) || test.passes(axis, written),
                Test::IsNot(_) => test.passes(axis, resolved) && test.passes(axis, written),
                Test::Range(..) => test.passes(axis, resolved),
            })
        })
    }

    /// Whether the cell could match once it is resolved.
    pub fn may_match(&self, cell: &Cell) -> bool {
        self.terms.iter().all(|term| {
            let axis = cell.compared_as(&term.key);
            let value = cell.value(&term.key);
            is_open(axis, value)
                || term.passes(|test| test.is_inside(axis, value) || test.passes(axis, value))
        })
    }
}

impl VersionRange {
    pub fn parse(text: &str) -> Result<Self, SelectorError> {
        parse_file_value("", text).map(Self)
    }

    pub fn contains(&self, release: &Version) -> bool {
        // The zeros keep the release 2.9 from standing for its series.
        let release = format!(
            "{release}{}",
            ".0".repeat(3usize.saturating_sub(release.precision()))
        );
        let mut tests = self.0.iter();
        tests.all(|test| test.passes(Some(Axis::Cuda), Some(&release)))
    }
}

impl Term {
    /// Parses one term of the command line's form, such as `cuda=12.9|13.0`.
    fn parse(text: &str) -> Result<Self, SelectorError> {
        let Some(start) = text.find(OPERATOR_SIGNS) else {
            return Err(SelectorError::NoOperator(text.trim().to_owned()));
        };
        let key = text[..start].trim().to_lowercase();
        let (operator, operands) = split_operator(&text[start..]);

        let mut tests = Vec::new();
        for operand in split_unescaped(operands, '|') {
            tests.push(Test::new(&key, operator, unescape(operand).trim())?);
        }
        // `!=a|b` means neither a nor b.
        let alternatives = match operator {
            "!=" => vec![tests],
            _ => tests.into_iter().map(|test| vec![test]).collect(),
        };
        Ok(Self { key, alternatives })
    }

    fn passes(&self, passes: impl Fn(&Test) -> bool) -> bool {
        self.alternatives
            .iter()
            .any(|tests| tests.iter().all(&passes))
    }
}

impl Test {
    fn new(key: &str, operator: &str, operand: &str) -> Result<Self, SelectorError> {
        if operand.is_empty() {
            return Err(SelectorError::NoValue(format!("{key}{operator}")));
        }
        let orders: &[Ordering] = match operator {
            "=" | "==" => return Ok(Self::Is(operand.to_owned())),
            "!=" => return Ok(Self::IsNot(operand.to_owned())),
            "<" => &[Ordering::Less],
            "<=" => &[Ordering::Less, Ordering::Equal],
            ">" => &[Ordering::Greater],
            ">=" => &[Ordering::Greater, Ordering::Equal],
            _ => return Err(SelectorError::UnknownOperator(operator.to_owned())),
        };

        let (bound, example) = if key == Axis::Gpu.key() {
            (Gpu::parse_architecture(operand), "sm_80")
        } else {
            let version = operand.strip_prefix("glibc-").unwrap_or(operand);
            (version.parse().ok(), "12.9")
        };
        match bound {
            Some(bound) => Ok(Self::Range(orders, bound)),
            None => Err(SelectorError::NoVersion {
                operator: operator.to_owned(),
                operand: operand.to_owned(),
                example,
            }),
        }
    }

    /// Whether a value passes. `axis` is `None` for a var, and `value` is `None` if the cell has
    /// none.
    fn passes(&self, axis: Option<Axis>, value: Option<&str>) -> bool {
        let Some(value) = value else {
            return matches!(self, Self::IsNot(_));
        };
        match self {
            Self::Is(wanted) => is_match(axis, value, wanted),
            Self::IsNot(wanted) => !is_match(axis, value, wanted),
            Self::Range(orders, bound) => {
                compare(axis, value, bound).is_some_and(|order| orders.contains(&order))
            }
        }
    }

    /// Whether the test names a version inside the value's series, such as 12.4.1 for the value 12.
    /// Only resolving can then decide it.
    fn is_inside(&self, axis: Option<Axis>, value: Option<&str>) -> bool {
        let bound = match self {
            Self::Is(text) | Self::IsNot(text) => version_in(axis, text),
            Self::Range(_, bound) => Some(bound.clone()),
        };
        let series = value.and_then(|value| version_in(axis, value));
        bound
            .zip(series)
            .is_some_and(|(bound, series)| is_strictly_inside(&bound, &series))
    }
}

/// Whether resolving may give this axis any version at all.
fn is_open(axis: Option<Axis>, value: Option<&str>) -> bool {
    match (axis, value) {
        (None, _) => false,
        // An axis that is left out may still get a value, except an optional library such as NCCL.
        (Some(axis), None) => !axis.yields_to_var(),
        (Some(_), Some(value)) => matches!(
            value,
            "auto" | "latest" | "bundled" | "as-installed" | "match"
        ),
    }
}

/// Whether a value is the wanted one or, for an axis, a release of the wanted series.
fn is_match(axis: Option<Axis>, value: &str, wanted: &str) -> bool {
    match axis {
        None => value == wanted,
        Some(_) if value.eq_ignore_ascii_case(wanted) => true,
        Some(Axis::Framework) => is_framework_match(value, wanted),
        Some(_) => match (value.parse(), wanted.parse()) {
            (Ok(version), Ok(series)) => is_in_series(&version, &series),
            _ => false,
        },
    }
}

/// Whether a framework has the wanted name, and the wanted series and build where these are given.
fn is_framework_match(value: &str, wanted: &str) -> bool {
    let Some(value) = FrameworkRequest::parse(value) else {
        return false;
    };
    let Some(wanted) = FrameworkRequest::parse(&wanted.to_lowercase()) else {
        return false;
    };
    let has_series = match (&value.version, &wanted.version) {
        (_, None) => true,
        (Some(version), Some(series)) => is_in_series(version, series),
        (None, Some(_)) => false,
    };
    value.name == wanted.name
        && has_series
        && (wanted.build.is_none() || value.build == wanted.build)
}

fn is_in_series(version: &Version, series: &Version) -> bool {
    version.precision() >= series.precision() && version.starts_with(series)
}

fn is_strictly_inside(version: &Version, series: &Version) -> bool {
    version.precision() > series.precision() && version.starts_with(series)
}

/// Compares a value with a range's bound, at the bound's precision. `None` if the value has no
/// version.
fn compare(axis: Option<Axis>, value: &str, bound: &Version) -> Option<Ordering> {
    if value == "latest" {
        return Some(Ordering::Greater);
    }
    let version = version_in(axis, value)?;
    // An axis's series stands for its newest release, which is past any bound inside the series.
    if axis.is_some() && is_strictly_inside(bound, &version) {
        return Some(Ordering::Greater);
    }
    Some(version.truncated(bound.precision()).cmp(bound))
}

/// Returns the version in a value, which is what ranges compare.
fn version_in(axis: Option<Axis>, value: &str) -> Option<Version> {
    match axis {
        Some(Axis::Framework) => FrameworkRequest::parse(value)?.version,
        Some(Axis::Gpu) => Gpu::parse_architecture(value),
        Some(Axis::Os) => value.strip_prefix("glibc-")?.parse().ok(),
        _ => value.parse().ok(),
    }
}

/// Parses one value of the matrix file's form into tests that must all pass.
fn parse_file_value(key: &str, value: &str) -> Result<Vec<Test>, SelectorError> {
    let (name, mut ranges) = match value.find(OPERATOR_SIGNS) {
        Some(0) => (None, value),
        // Only a framework has a name before its ranges: `torch >=2.5`.
        Some(start) if key == Axis::Framework.key() => {
            (Some(value[..start].trim()), &value[start..])
        }
        _ => (Some(value.trim()), ""),
    };

    let mut tests = Vec::new();
    if let Some(name) = name {
        tests.push(Test::new(key, "=", name)?);
    }
    while !ranges.is_empty() {
        let (operator, rest) = split_operator(ranges);
        let (operand, rest) = rest.split_at(rest.find(OPERATOR_SIGNS).unwrap_or(rest.len()));
        let operand = operand.trim_matches([' ', ',']);
        tests.push(match (name, operator) {
            (Some(name), "=" | "==" | "!=") => {
                Test::new(key, operator, &format!("{name} {operand}"))?
            }
            _ => Test::new(key, operator, operand)?,
        });
        ranges = rest;
    }
    Ok(tests)
}

/// Splits `>=12` into `>=` and `12`.
fn split_operator(text: &str) -> (&str, &str) {
    text.split_at(text.len() - text.trim_start_matches(OPERATOR_SIGNS).len())
}

/// Splits at each separator that has no backslash before it.
fn split_unescaped(text: &str, separator: char) -> Vec<&str> {
    let mut is_escaped = false;
    let is_separator = |character| {
        let found = character == separator && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        found
    };
    text.split(is_separator).collect()
}

/// Removes the backslashes with which an id escapes `,`, `|` and `\`.
fn unescape(text: &str) -> String {
    let mut plain = String::new();
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        if character == '\\' {
            plain.push(characters.next().unwrap_or('\\'));
        } else {
            plain.push(character);
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::model::{Coordinate, Setting};

    fn cell(values: &[(&str, &str)]) -> Cell {
        let coordinate = |(key, text): &(&str, &str)| {
            Arc::new(Coordinate {
                key: (*key).into(),
                axis: Axis::from_key(key),
                text: (*text).into(),
                setting: Setting::Text,
            })
        };
        Cell::new(values.iter().map(coordinate).collect())
    }

    fn selects(selector: &str, key: &str, value: &str) -> bool {
        Selector::parse(selector)
            .unwrap()
            .matches(&cell(&[(key, value)]))
    }

    #[test]
    fn versions_match_as_series() {
        for (selector, value, expected) in [
            ("cudnn=9.1", "9.1.1", true),
            ("cudnn=9.1", "9.10", false),
            ("cudnn=9.0", "9", false),
            ("cudnn>=9.9", "9.10", true),
            ("cudnn<=9.1", "9.1.1", true),
            ("cudnn>9.1", "9.1.1", false),
            ("cudnn>=9.5", "9", true),
            ("cudnn<9", "latest", false),
            ("cudnn>=9", "latest", true),
            ("cudnn>=9", "patched", false),
            ("cudnn=8|9", "9.2", true),
            ("cudnn!=8|9", "9.2", false),
            (" cuDNN >= 8 , cudnn < 9 ", "8.9.7", true),
        ] {
            assert_eq!(
                selects(selector, "cudnn", value),
                expected,
                "{selector} on {value}"
            );
        }
    }

    #[test]
    fn frameworks_gpus_and_vars_match_by_their_own_rules() {
        assert!(selects("framework=torch", "framework", "torch 2.9+cu130"));
        assert!(selects("framework=torch 2", "framework", "torch 2.9+cu130"));
        assert!(!selects(
            "framework=torch 2.9+cu126",
            "framework",
            "torch 2.9+cu130"
        ));
        assert!(!selects("framework=paddle", "framework", "paddleslim 2.6"));
        assert!(selects("framework=none", "cuda", "12.9"));
        assert!(selects("gpu>=sm_90", "gpu", "sm_100"));
        assert!(!selects("n=1", "n", "1.5"));
    }

    #[test]
    fn file_terms_take_several_ranges() {
        let mut selector = Selector::default();
        selector
            .add("framework", &["torch >=2.5, <2.9, !=2.7"])
            .unwrap();
        let matches = |value| selector.matches(&cell(&[("framework", value)]));
        assert!(matches("torch 2.8.1"));
        assert!(!matches("torch 2.9") && !matches("jax 2.6") && !matches("torch 2.7.1"));
    }

    #[test]
    fn expectations_see_resolved_values() {
        let written = cell(&[("cuda", "latest")]);
        let resolved = Coordinates::from([
            ("cuda".into(), "13.0.3".into()),
            ("driver".into(), "575.57.08".into()),
        ]);
        let matches = |text| {
            Selector::parse(text)
                .unwrap()
                .matches_resolved(&written, &resolved)
        };
        assert!(matches("cuda=13.0,driver=575") && matches("cuda=latest,driver=auto"));
        assert!(!matches("cuda>=14") && !matches("driver!=575"));
    }

    const RELEASE: &str = r"(9|10)(\.(0|1|10)){2}";
    const SERIES: &str = r"(9|10)(\.(0|1|10)){0,2}";
    const SIGN: &str = "=|!=|<|<=|>|>=";

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn an_id_selects_its_cell(a in r"[a-z0-9,|\\.-][a-z0-9,|\\=<. -]{0,6}[a-z,\\]", b in r"[0-9]{1,2}\.[0-9]") {
            let cell = cell(&[("flags", &a), ("cuda", &b)]);
            prop_assert!(Selector::parse(&cell.id).unwrap().matches(&cell), "{}", cell.id);
        }

        #[test]
        fn a_release_is_below_inside_or_above_a_bound(value in RELEASE, bound in SERIES) {
            let [below, inside, above, at_most, at_least, outside] =
                ["<", "=", ">", "<=", ">=", "!="].map(|sign| selects(&format!("cudnn{sign}{bound}"), "cudnn", &value));
            prop_assert_eq!([below, inside, above].iter().filter(|holds| **holds).count(), 1);
            prop_assert_eq!((at_most, at_least, outside), (!above, !below, !inside));
            prop_assert_eq!(below, crate::model::v(&value) < crate::model::v(&bound));
        }

        #[test]
        fn commas_are_and_and_bars_are_or(value in SERIES, a in SERIES, b in SERIES, sign in "=|<|<=|>|>=") {
            let holds = |selector: String| selects(&selector, "cuda", &value);
            let (first, second) = (holds(format!("cuda{sign}{a}")), holds(format!("cuda{sign}{b}")));
            prop_assert_eq!(holds(format!("cuda{sign}{a},cuda{sign}{b}")), first && second);
            prop_assert_eq!(holds(format!("cuda{sign}{a}|{b}")), first || second);
            prop_assert_eq!(holds(format!("cuda!={a}|{b}")), !holds(format!("cuda={a}|{b}")));
        }

        #[test]
        fn the_file_and_the_command_line_agree(value in SERIES, a in SERIES, b in SERIES, signs in [SIGN, SIGN]) {
            let [one, other] = signs;
            let mut in_file = Selector::default();
            in_file.add("cuda", &[&format!("{one}{a}, {other}{b}")]).unwrap();
            let typed = selects(&format!("cuda{one}{a},cuda{other}{b}"), "cuda", &value);
            prop_assert_eq!(in_file.matches(&cell(&[("cuda", &value)])), typed);
        }

        #[test]
        fn what_matches_once_resolved_was_foreseen(release in RELEASE, precision in 1..4_usize, bound in SERIES, sign in SIGN) {
            let written = cell(&[("cuda", &crate::model::v(&release).truncated(precision).to_string())]);
            let selector = Selector::parse(&format!("cuda{sign}{bound}")).unwrap();
            let resolved = Coordinates::from([("cuda".into(), release)]);
            prop_assert!(selector.may_match(&written) || !selector.matches_resolved(&written, &resolved));
        }

        #[test]
        fn no_text_panics(text in r"[a-zé0-9,|\\=<>!. ]{0,12}") {
            let cell = cell(&[("cuda", "12")]);
            if let Ok(selector) = Selector::parse(&text) {
                prop_assert!(selector.may_match(&cell) || !selector.matches(&cell));
            }
            let mut selector = Selector::default();
            prop_assert_eq!(selector.add("framework", &[&text]).is_ok(), selector.keys().count() == 1);
        }
    }
}
