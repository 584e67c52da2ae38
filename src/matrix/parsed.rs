//! Parses a matrix file into a `Matrix`, which holds its cells (the combinations to test). Commands
//! then choose cells by id, by a selector such as `cuda=12.9,cudnn>=9`, or by a profile, which is a
//! subset that the file names.

use super::error::{MAX_MESSAGES, MatrixError, SourceFile};
use super::series::Releases;
use super::settings::Settings;
use super::validate::{self, MatrixSpec, Profile};
use super::{bisect, expand};
use crate::model::{BuiltinWorkload, Cell, Selector};
use crate::util::{text, yaml};

/// A matrix file that has been read, checked and expanded.
pub struct Matrix {
    pub settings: Settings,
    /// The cells of every profile.
    pub cells: Vec<Cell>,
    /// Warnings about entries that match no cell, and about URLs that hold a login.
    pub warnings: Vec<String>,
    spec: MatrixSpec,
}

impl Matrix {
    /// Reads a matrix file's content. `builtins` are the built-in workloads, which the file may
    /// name.
    pub fn parse(
        file_name: &str,
        bytes: &[u8],
        builtins: &[BuiltinWorkload],
    ) -> Result<Self, MatrixError> {
        Self::parse_with(file_name, bytes, builtins, &Releases::default())
    }

    /// Like [`Self::parse`], but values such as `last 4` are chosen from `releases`.
    pub fn parse_with(
        file_name: &str,
        bytes: &[u8],
        builtins: &[BuiltinWorkload],
        releases: &Releases,
    ) -> Result<Self, MatrixError> {
        let text = text::decode(bytes)
            .map_err(|error| MatrixError::new(format!("{file_name}: {error}")))?;
        let source = SourceFile {
            name: file_name,
            text: &text,
        };
        let root = yaml::parse(&text).map_err(|error| MatrixError(source.messages(&[error])))?;
        let spec = validate::validate(&source, &root, builtins, releases)
            .map_err(|errors| MatrixError(source.messages(&errors)))?;
        let (cells, unused_rules) =
            expand::expand(&spec).map_err(|error| MatrixError(source.messages(&[error])))?;
        tracing::debug!("{file_name} has {}", text::count(cells.len(), "cell"));

        let mut warnings = source.messages(&unused_rules);
        warnings.extend(unused_expectations(&spec.settings, &cells));
        warnings.extend(login_warnings(&source));
        warnings.extend(expand::hidden_python_warning(&spec, &cells, file_name));
        Ok(Self {
            settings: spec.settings.clone(),
            cells,
            warnings,
            spec,
        })
    }

    /// Returns the cells of a profile (`default` if none is named) that match one of `only`.
    pub fn select(&self, profile: Option<&str>, only: &[String]) -> Result<Vec<Cell>, MatrixError> {
        let (profile_name, profile_selectors) = match self.profile(profile)? {
            Some(profile) => (profile.name.as_str(), &profile.selectors[..]),
            None => ("", &[][..]),
        };
        let mut cells: Vec<&Cell> = self.cells.iter().collect();
        cells.retain(|cell| is_selected(cell, profile_selectors));
        if cells.is_empty() {
            return Err(MatrixError::new(format!(
                "the profile `{profile_name}` matches no cell; correct its `where`"
            )));
        }

        let mut selectors = Vec::new();
        for text in only {
            let selector = self
                .selector(text)
                .map_err(|error| MatrixError::new(format!("--only: {error}")))?;
            if cells.iter().any(|cell| selector.matches(cell)) {
                selectors.push(selector);
            } else if self.cells.iter().any(|cell| selector.matches(cell)) {
                return Err(MatrixError::new(format!(
                    "--only '{text}' matches no cell of the profile `{profile_name}`; name another with --profile"
                )));
            } else {
                return Err(MatrixError::new(format!(
                    "--only '{text}' matches no cell; `knowngood plan` lists them"
                )));
            }
        }
        cells.retain(|cell| is_selected(cell, &selectors));
        Ok(cells.into_iter().cloned().collect())
    }

    /// Whether a run of `cells` is expected to run one of the user's own workloads (those with
    /// `run:`).
    ///
    /// It is also true if the matrix has such workloads and they match no cell at all. That is a
    /// mistake in the matrix, and must not look like a run that had none to do.
    pub fn asks_for_commands(&self, cells: &[Cell]) -> bool {
        let has_command = |cell: &Cell| cell.commands().any(|command| !command.is_setup);
        if cells.iter().any(has_command) {
            return true;
        }
        let rules = self.spec.workloads.iter();
        let mut commands = rules.filter_map(|rule| rule.workload.command.as_ref());
        commands.any(|command| !command.is_setup) && !self.cells.iter().any(has_command)
    }

    /// Returns the one cell, of any profile, that has this id or else matches it as a selector.
    pub fn cell(&self, id: &str) -> Result<Cell, MatrixError> {
        if let Some(cell) = self.cells.iter().find(|cell| cell.id == id) {
            return Ok(cell.clone());
        }
        let selector = self.selector(id)?;
        let mut matching: Vec<&Cell> = self.cells.iter().collect();
        matching.retain(|cell| selector.matches(cell));

        match matching[..] {
            [cell] => Ok(cell.clone()),
            [] => Err(MatrixError::new(format!(
                "'{id}' matches no cell; `knowngood plan` lists their ids"
            ))),
            _ => {
                let shown = matching.iter().take(MAX_MESSAGES);
                let ids: Vec<&str> = shown.map(|cell| cell.id.as_str()).collect();
                Err(MatrixError::new(format!(
                    "'{id}' matches {} cells; name one, such as:\n  {}",
                    matching.len(),
                    ids.join("\n  ")
                )))
            }
        }
    }

    /// Returns the cells that `bisect` searches: those that differ from `chosen` only in the axis
    /// or var `key`. If `values` are given, they replace the matrix's values of it.
    pub fn cells_along(
        &self,
        chosen: &[Cell],
        key: &str,
        values: &[String],
    ) -> Result<Vec<Cell>, MatrixError> {
        bisect::cells_along(&self.spec, &self.cells, chosen, key, values)
    }

    /// Returns the named profile. With no name, returns `default` if there is one.
    fn profile(&self, name: Option<&str>) -> Result<Option<&Profile>, MatrixError> {
        let profiles = &self.spec.profiles;
        let wanted = name.unwrap_or("default");
        let found = profiles.iter().find(|profile| profile.name == wanted);
        if found.is_none() && name.is_some() {
            let names: Vec<&String> = profiles.iter().map(|profile| &profile.name).collect();
            return Err(MatrixError::new(format!(
                "there is no profile `{wanted}`; {}",
                text::suggestion(wanted, &names)
            )));
        }
        Ok(found)
    }

    /// Parses a selector from the command line, whose keys must be this matrix's axes and vars.
    fn selector(&self, text: &str) -> Result<Selector, MatrixError> {
        let selector =
            Selector::parse(text).map_err(|error| MatrixError::new(error.to_string()))?;
        for key in selector.keys() {
            if let Some(message) = self.spec.scope.unknown_key_message(key) {
                return Err(MatrixError::new(message));
            }
        }
        Ok(selector)
    }
}

/// Whether a cell matches one of the selectors. With none, every cell does.
fn is_selected(cell: &Cell, selectors: &[Selector]) -> bool {
    selectors.is_empty() || selectors.iter().any(|selector| selector.matches(cell))
}

/// Returns a warning for each known failure (`expect`) that no cell can match, whichever exact
/// versions the cells later get.
fn unused_expectations(settings: &Settings, cells: &[Cell]) -> Vec<String> {
    let mut warnings = Vec::new();
    for expectation in &settings.expectations {
        if !cells
            .iter()
            .any(|cell| expectation.selector.may_match(cell))
        {
            warnings.push(format!(
                "{}: this `expect` matches no cell; correct or remove it",
                expectation.place
            ));
        }
    }
    warnings
}

/// Returns a warning for each line that has a URL with a login.
fn login_warnings(source: &SourceFile) -> Vec<String> {
    (1..)
        .zip(source.text.lines())
        .filter(|(_, line)| text::has_login(line))
        .take(MAX_MESSAGES)
        .map(|(number, _)| {
            format!(
                "{}:{number}: this URL holds a login, and cells can read this file; move the login to ~/.netrc",
                source.name
            )
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::matrix::shard_numbers;
    use crate::model::{Axis, Component, VersionRequest};

    fn parse(text: &str) -> Result<Matrix, MatrixError> {
        Matrix::parse("m", text.as_bytes(), &[])
    }

    fn error(text: &str) -> String {
        parse(text).err().unwrap().to_string()
    }

    fn ids(cells: &[Cell]) -> Vec<&str> {
        cells.iter().map(|cell| cell.id.as_str()).collect()
    }

    #[test]
    fn every_component_axis_takes_versions_keywords_and_layers() {
        for component in Component::axes() {
            let key = &component.key;
            let matrix = parse(&format!(
                "axes: {{ python: 3.12, {key}: [2.20.5, latest, bundled, none], cuda: 12 }}\n\
                 exclude: {{ {key}: bundled }}\n\
                 include: {{ cuda: 13, {key}: {{ name: mine, path: lib }} }}"
            ))
            .unwrap();
            assert_eq!(
                ids(&matrix.cells),
                [
                    format!("cuda=12,{key}=2.20.5,python=3.12"),
                    format!("cuda=12,{key}=latest,python=3.12"),
                    format!("cuda=12,{key}=none,python=3.12"),
                    format!("cuda=13,{key}=mine"),
                ]
            );
            let request = matrix.cells[1].request(Axis::Component(component));
            assert_eq!(*request, VersionRequest::Latest);

            let first = matrix.select(None, &[format!("{key}=2.20")]).unwrap();
            assert_eq!(ids(&first), [&matrix.cells[0].id]);
            let filled = matrix
                .settings
                .fill(&format!("{{{key}.minor}}"), &first[0].axes());
            assert_eq!(filled.unwrap(), "20");

            let along = matrix
                .cells_along(&first, key, &["2.9..2.10".into()])
                .unwrap();
            let values: Vec<_> = along.iter().filter_map(|cell| cell.written(key)).collect();
            assert_eq!(values, ["2.9", "2.10"]);

            let without_cuda = error(&format!("axes: {{ {key}: {{ name: mine, path: lib }} }}"));
            assert!(without_cuda.contains(&format!("which CUDA the {}", component.title)));
        }
    }

    #[test]
    fn a_var_with_the_name_of_a_component_stays_a_var() {
        for component in Component::all().skip(1) {
            let key = &component.key;
            let text =
                format!("vars: {{ {key}: [2.27.3, x], a: [1, 2] }}\naxes: {{ python: 3.12 }}");
            let matrix = parse(&text).unwrap();
            assert_eq!(matrix.cells[0].id, format!("python=3.12,a=1,{key}=2.27.3"));
            assert_eq!(matrix.cells[0].axis(key), None);
            assert!(matrix.select(None, &[format!("{key}=2.27")]).is_err());
            assert_eq!(shard_numbers(&matrix.cells, 2), [1, 2, 1, 2]);

            let in_both = error(&format!("axes: {{ {key}: 2 }}\nvars: {{ {key}: 2 }}"));
            let is_axis = Axis::from_key(key).is_some();
            assert_eq!(
                in_both.contains("both `axes` and `vars`"),
                is_axis,
                "{in_both}"
            );
        }
    }

    #[test]
    fn the_name_of_an_unused_component_is_no_placeholder() {
        let matrix = parse("axes: { cuda: 12 }").unwrap();
        for component in Component::all().skip(1) {
            let script = format!("print(f'{{{}}}')", component.key);
            let filled = matrix.settings.fill(&script, &matrix.cells[0].axes());
            assert_eq!(filled.unwrap(), script);
        }
    }

    #[test]
    fn errors_of_spelling_and_of_meaning_come_together() {
        let errors = parse(
            "axes: { cuda: x }\nexclude: { cudn: 9 }\nlimits: { memroy: 1g }\n\
             workloads:\n- { name: a, run: b, timeout: soon }\n- { name: c }",
        );
        let MatrixError(messages) = errors.err().unwrap();
        let mut places: Vec<_> = messages
            .iter()
            .filter_map(|text| text.split(' ').next())
            .collect();
        places.sort_unstable();
        assert_eq!(
            places,
            ["m:1:15:", "m:2:12:", "m:3:11:", "m:5:31:", "m:6:11:"]
        );
    }
}
