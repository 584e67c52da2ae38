//! Knows the names that one matrix may use: the built-in axes such as `cuda`, its vars (axes that
//! the user defines) and its frameworks. It reads the parts of the file whose keys are axes and
//! vars, such as the rows of `include` and `exclude`.

use std::collections::HashSet;
use std::sync::Arc;

use super::frameworks::KnownFrameworks;
use super::series::{self, Releases, Series};
use super::values;
use crate::model::{Axis, Coordinate, Selector};
use crate::util::text;
use crate::util::yaml::{Checked, Node};

/// A list of values for each of some axes and vars. Every combination of them is a cell to test.
pub type Product = Vec<Vec<Arc<Coordinate>>>;

/// The axes, vars and frameworks that a matrix may name.
pub struct Scope {
    /// The keys of all axes and vars.
    keys: Vec<String>,
    pub vars: Vec<String>,
    /// The Python packages that are axes.
    pub packages: Vec<String>,
    pub frameworks: KnownFrameworks,
}

impl Scope {
    pub fn new(vars: Vec<String>, packages: Vec<String>, frameworks: KnownFrameworks) -> Self {
        let mut keys: Vec<String> = Axis::all().map(|axis| axis.key().to_owned()).collect();
        keys.retain(|key| !vars.contains(key));
        keys.extend_from_slice(&vars);
        keys.extend_from_slice(&packages);
        Self {
            keys,
            vars,
            packages,
            frameworks,
        }
    }

    /// Returns the axis that a key means, or `None` for a var. A var hides an axis of its name.
    pub fn axis(&self, key: &str) -> Option<Axis> {
        if self.vars.iter().any(|var| var == key) {
            return None;
        }
        Axis::from_key(key)
    }

    /// Returns an error message, with a suggestion, if `key` is neither an axis nor a var.
    pub fn unknown_key_message(&self, key: &str) -> Option<String> {
        if self.keys.iter().any(|known| known == key) {
            return None;
        }
        let suggestion = text::suggestion(key, &self.keys);
        Some(format!("`{key}` is no axis or var; {suggestion}"))
    }

    /// Reads one value of an axis or var.
    pub fn read_value(&self, key: &str, node: &Node) -> Checked<Arc<Coordinate>> {
        if self.packages.iter().any(|name| name == key) {
            return values::read_package(key, node).map(Arc::new);
        }
        values::read_coordinate(key, self.axis(key), node, &self.frameworks).map(Arc::new)
    }

    /// Reads every value of one axis or var.
    pub fn read_values(
        &self,
        key: &str,
        list: &Node,
        releases: &Releases,
    ) -> Checked<Vec<Arc<Coordinate>>> {
        if list.items().is_empty() {
            return Err(list.error(format!("`{key}` has no values; list some or remove it")));
        }
        let mut written = HashSet::new();
        let mut coordinates = Vec::new();
        for node in list.items() {
            if let Some(expanded) = self.read_series(key, node, releases)? {
                coordinates.extend(expanded);
                continue;
            }
            let coordinate = self.read_value(key, node)?;
            if !written.insert(coordinate.text.clone()) {
                return Err(node.error(format!(
                    "`{}` is listed twice, which gives two cells one id; remove one",
                    coordinate.text
                )));
            }
            coordinates.push(coordinate);
        }
        // A series may come to include a value that is also listed.
        let mut seen = HashSet::new();
        coordinates.retain(|coordinate| seen.insert(coordinate.text.clone()));
        Ok(coordinates)
    }

    /// Returns the values that one such as `torch last 4` stands for, or `None` for a plain one.
    fn read_series(
        &self,
        key: &str,
        node: &Node,
        releases: &Releases,
    ) -> Checked<Option<Vec<Arc<Coordinate>>>> {
        let text = node.word().unwrap_or_default().to_lowercase();
        let (name, versions, build) = values::framework_parts(&text);
        let (projects, name, versions, build) = match self.frameworks.get(name) {
            _ if self.packages.iter().any(|name| name == key) => {
                (vec![key.to_owned()], "", &*text, "")
            }
            Some(framework) if self.axis(key) == Some(Axis::Framework) => {
                (series::projects_of(framework), name, versions, build)
            }
            _ => return Ok(None),
        };
        let Some(series) = Series::parse(versions).map_err(|why| node.error(why))? else {
            return Ok(None);
        };
        let versions = series
            .expand(&projects, releases)
            .map_err(|why| node.error(why))?;
        let read = |version| {
            let value = Node::from_text(&format!("{name} {version}{build}"));
            self.read_value(key, &value)
                .map_err(|error| node.error(error.message))
        };
        versions.iter().map(read).collect::<Checked<_>>().map(Some)
    }

    /// Reads a row of `include`.
    pub fn read_row(&self, row: &Node, releases: &Releases) -> Checked<Product> {
        let fields = row.fields(&self.keys)?;
        if fields.is_empty() {
            return Err(row.error("this row is empty; name an axis or a var"));
        }
        fields
            .into_iter()
            .map(|(key, list)| self.read_values(key, list, releases))
            .collect()
    }

    /// Reads a `where`, or a row of `exclude`.
    pub fn read_selector(&self, node: &Node) -> Checked<Selector> {
        let mut selector = Selector::default();
        for (key, list) in node.fields(&self.keys)? {
            let values: Vec<&str> = list
                .items()
                .iter()
                .map(Node::word)
                .collect::<Checked<_>>()?;
            if values.is_empty() {
                return Err(list.error(format!("`{key}` has no value; give it one or remove it")));
            }
            selector
                .add(key, &values)
                .map_err(|error| list.error(error.to_string()))?;
        }
        Ok(selector)
    }
}
