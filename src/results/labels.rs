//! Chooses the columns of a table of results, their titles, and each result's label in them. A
//! label is the resolved version wherever one is known, rather than `auto` or `latest`. A key names
//! a column: either a built-in axis such as `cuda`, or a var, which is an axis that the user
//! defined.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexSet;

use crate::model::{Axis, CellResult, Component, Library};

/// Returns the title of a key that is known not to be a var.
pub fn axis_title(key: &str) -> &str {
    match Axis::from_key(key) {
        None | Some(Axis::Driver | Axis::Framework | Axis::Stray) => key,
        Some(axis) => axis.title(),
    }
}

/// Tells the built-in axes of some results from their vars.
///
/// A var may have the name of a component (an NVIDIA library) other than cuDNN, such as `nccl`, and
/// results store both alike. Such a key is a built-in axis if some result has a package or a load
/// check for it, which a var never gets.
#[derive(Clone, Debug, Default)]
pub struct AxisSet {
    extra_components: Vec<Component>,
}

impl AxisSet {
    pub fn new(results: &[CellResult]) -> Self {
        let mut extra_components = Vec::new();
        for component in Component::axes() {
            if Axis::Component(component).yields_to_var()
                && results.iter().any(|result| uses(result, component))
            {
                extra_components.push(component);
            }
        }
        Self { extra_components }
    }

    /// Returns the axis that a key means, or `None` for a var.
    pub fn get(&self, key: &str) -> Option<Axis> {
        Axis::from_key(key).filter(|axis| !axis.yields_to_var() || self.is_extra_component(key))
    }

    /// Returns the components other than cuDNN that are axes of these results.
    pub fn extra_components(&self) -> &[Component] {
        &self.extra_components
    }

    /// Whether the key is one of [`Self::extra_components`].
    pub fn is_extra_component(&self, key: &str) -> bool {
        self.extra_components
            .iter()
            .any(|component| component.key == key)
    }

    /// Returns CUDA, cuDNN and the extra components.
    pub fn libraries(&self) -> impl Iterator<Item = Axis> {
        Axis::libraries().filter(|axis| self.get(axis.key()).is_some())
    }

    /// Returns the heading of a key's column. A var's is its name.
    pub fn title<'k>(&self, key: &'k str) -> &'k str {
        if self.get(key).is_some() {
            axis_title(key)
        } else {
            key
        }
    }

    /// Returns a number by which keys sort as they do in an id. All vars share the last place.
    pub fn rank(&self, key: &str) -> usize {
        self.get(key).map_or(usize::MAX, |_| Axis::rank(key))
    }
}

/// Whether the result has a package of the component, or a check that loads it.
fn uses(result: &CellResult, component: Component) -> bool {
    let load_check = Library::Component(component).key();
    let mut packages = result.packages.iter();
    packages.any(|package| package.layer == component.key)
        || result.checks.iter().any(|check| check.name == load_check)
}

/// A platform, a key, and the value that the matrix wrote for it.
type WrittenValue<'a> = (&'a str, &'a str, Option<&'a str>);

/// The columns of a table of results, and the label of each result in each column.
pub struct Labels<'a> {
    pub axes: AxisSet,
    /// The keys that are worth a column: all that were written, and the libraries and driver that
    /// were resolved.
    pub keys: Vec<&'a str>,
    /// Everything that each written value resolved to.
    resolutions: HashMap<WrittenValue<'a>, BTreeSet<&'a str>>,
}

impl<'a> Labels<'a> {
    pub fn new(results: &'a [CellResult]) -> Self {
        let axes = AxisSet::new(results);
        let mut resolutions: HashMap<_, BTreeSet<&str>> = HashMap::new();
        let mut keys = IndexSet::new();
        for result in results {
            keys.extend(result.axes.keys().map(String::as_str));
            for (key, value) in &result.resolved {
                let written = result.axes.get(key).map(String::as_str);
                resolutions
                    .entry((result.system(), key.as_str(), written))
                    .or_default()
                    .insert(value);
                if let Some(Axis::Cuda | Axis::Component(_) | Axis::Driver) = axes.get(key) {
                    keys.insert(key.as_str());
                }
            }
        }

        keys.sort_by_key(|key| axes.rank(key));
        Self {
            axes,
            keys: keys.into_iter().collect(),
            resolutions,
        }
    }

    /// Returns a result's label for a key, or `None` if it has no value for it.
    pub fn get(&self, result: &'a CellResult, key: &'a str) -> Option<&'a str> {
        let written = result.axes.get(key).map(String::as_str);
        let resolved = result.resolved.get(key).map(String::as_str);
        let resolved = resolved.or_else(|| self.resolved_elsewhere(result, key));

        // A GPU model that the matrix names says more than its architecture.
        let label = if key == Axis::Gpu.key() {
            written.or(resolved)?
        } else {
            resolved.or(written)?
        };
        let is_blank = match label {
            "auto" => self.axes.get(key).is_some(),
            // For an extra component, `none` is shown, because it differs from leaving the axis
            // out, which keeps the version that the framework pins.
            "none" => self.axes.get(key).is_some_and(|axis| !axis.yields_to_var()),
            _ => false,
        };
        (!is_blank).then_some(label)
    }

    /// For a cell that stopped before a key was resolved, returns what the same written value
    /// resolved to in other cells, if they all agree.
    fn resolved_elsewhere(&self, result: &'a CellResult, key: &'a str) -> Option<&'a str> {
        let written = result.axes.get(key)?;
        // Linux's packages say nothing about those of Windows.
        let os = result.axes.get(Axis::Os.key());
        let is_for_another_os = result.platform == "linux" && os.is_some_and(|os| os == "windows");
        if result.verdict.ran() || is_for_another_os {
            return None;
        }

        let values = self
            .resolutions
            .get(&(result.system(), key, Some(written)))?;
        if values.len() == 1 {
            values.first().copied()
        } else {
            None
        }
    }
}

/// Lists what a pass leaves unproved, in a few words each. Every output shows these beside the
/// verdict.
pub fn gaps(result: &CellResult) -> Vec<String> {
    let limitations = result.limitations();
    let mut gaps: Vec<String> = limitations.iter().map(ToString::to_string).collect();

    let skipped: Vec<&str> = result.notable_skips().map(|check| &*check.name).collect();
    if result.skipped_every_workload() {
        gaps.push("every workload skipped".into());
    } else if !skipped.is_empty() {
        gaps.push(format!("skipped {}", skipped.join(" and ")));
    }

    if result.overridden.is_some() {
        gaps.push("pin overridden".into());
    }
    if result.flaky.is_some() {
        gaps.push("flaky".into());
    }
    gaps
}

#[cfg(test)]
mod tests {
    use super::super::samples::{result, result_with};
    use super::*;
    use crate::model::Verdict;

    #[test]
    fn a_component_has_its_title_and_comes_before_the_driver() {
        for component in Component::axes() {
            let results = [result_with(
                "driver=580",
                component,
                "2.1.0",
                Verdict::Works,
            )];
            let labels = Labels::new(&results);
            assert_eq!(labels.keys, [&component.key, "driver"]);
            assert_eq!(labels.axes.title(&component.key), component.title);
            assert_eq!(labels.get(&results[0], &component.key), Some("2.1.0"));
        }
    }

    #[test]
    fn a_var_with_the_name_of_a_component_stays_a_var() {
        let vars = Component::all().filter(|component| *component != Component::CUDNN);
        assert!(vars.clone().count() > 0);
        for component in vars {
            let key = &*component.key;
            let results = [result(&format!("driver=580,{key}=auto"), Verdict::Works)];
            let labels = Labels::new(&results);
            assert_eq!(labels.keys, ["driver", key]);
            assert_eq!(labels.axes.title(key), key);
            assert_eq!(labels.get(&results[0], key), Some("auto"));
        }
    }
}
