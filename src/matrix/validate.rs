//! Checks the sections of a matrix file against each other, and builds the `MatrixSpec` that
//! `expand` turns into cells (the combinations to test). It goes on after an error, so that one
//! attempt shows them all.

use super::error::SourceFile;
use super::file::{
    ExcludeRow, ExpectationSection, LimitsSection, MatrixSections, PACKAGE_AXES, ProfileSection,
};
use super::frameworks::KnownFrameworks;
use super::requirement::PackageRequirement;
use super::scalars::{FormatNumber, Word};
use super::scope::{Product, Scope};
use super::series::Releases;
use super::settings::{BuildSettings, Settings};
use super::template;
use super::workloads::{WorkloadReader, WorkloadRule};
use crate::model::{Axis, BuiltinWorkload, Expectation, Limits, Selector};
use crate::util::requirement::{self, project_name};
use crate::util::text;
use crate::util::yaml::{Checked, FromYaml, List, Mapping, Node, Position, Unchecked, YamlError};

/// A matrix that has been checked, but not yet expanded into cells. Positions in the file are kept
/// for problems that show only then, such as an `exclude` that matches no cell.
pub struct MatrixSpec {
    pub settings: Settings,
    pub scope: Scope,
    /// The values of `axes` and `vars`.
    pub product: Product,
    pub includes: Vec<(Product, Position)>,
    pub excludes: Vec<(Selector, Position)>,
    /// The set-up steps, and then the workloads.
    pub workloads: Vec<WorkloadRule>,
    pub profiles: Vec<Profile>,
    /// The start of the file's content, for messages about the whole matrix.
    pub position: Position,
}

/// A named subset of the cells.
pub struct Profile {
    pub name: String,
    /// A cell is in the profile if it matches one of these, or if there are none.
    pub selectors: Vec<Selector>,
    pub position: Position,
}

/// Checks a parsed file.
pub fn validate(
    source: &SourceFile,
    root: &Node,
    builtins: &[BuiltinWorkload],
    releases: &Releases,
) -> Result<MatrixSpec, Vec<YamlError>> {
    let sections = read_sections(root).map_err(|error| vec![error])?;
    let mut errors = Errors::default();

    let vars = errors.entries(sections.vars.as_ref());
    let var_names = errors.each(&vars, |(name, _)| Ok(name.check()?.0));
    let mut frameworks = KnownFrameworks::built_in();
    let framework_entries = errors.entries(sections.frameworks.as_ref());
    for (name, body) in &framework_entries {
        errors.keep(frameworks.add(name, body, &var_names));
    }
    // Stop here, or each use of a framework that could not be read would add a false error.
    if !framework_entries.is_empty() && !errors.0.is_empty() {
        return Err(errors.0);
    }
    let packages = errors.keep(package_axes(&sections)).unwrap_or_default();
    let package_names = errors.each(packages, |(name, _)| read_package_name(name, &var_names));
    let scope = Scope::new(var_names, package_names, frameworks);

    let free = packages.iter().map(|(name, list)| (name, list));
    let free = free.chain(vars.iter().map(|(name, list)| (&name.node, &list.node)));
    let product = read_product(&sections, free, &scope, releases, &mut errors);
    let settings = read_settings(&sections, &scope, source, &mut errors);
    let includes = errors.each(&sections.include.0, |row| {
        Ok((scope.read_row(&row.node, releases)?, row.node.position))
    });
    let excludes = errors.each(&sections.exclude.0, |row| read_exclude(row, &scope));
    let workloads = read_workloads(&sections, &scope, builtins, &mut errors);
    let profile_entries = errors.entries(sections.profiles.as_ref());
    let profiles = errors.each(&profile_entries, |(name, body)| {
        read_profile(name, body, &scope)
    });

    if !errors.0.is_empty() {
        return Err(errors.0);
    }
    Ok(MatrixSpec {
        settings,
        scope,
        product,
        includes,
        excludes,
        workloads,
        profiles,
        position: root.position,
    })
}

/// The errors found so far.
#[derive(Default)]
struct Errors(Vec<YamlError>);

impl Errors {
    /// Returns the value, or records the error.
    fn keep<T>(&mut self, checked: Checked<T>) -> Option<T> {
        checked.map_err(|error| self.0.push(error)).ok()
    }

    /// Reads each item, and returns those that have no error.
    fn each<I, T>(&mut self, items: &[I], read: impl Fn(&I) -> Checked<T>) -> Vec<T> {
        items
            .iter()
            .filter_map(|item| self.keep(read(item)))
            .collect()
    }

    /// Reads a value that may be left out.
    fn optional<T: FromYaml>(&mut self, value: Option<&Unchecked<T>>) -> Option<T> {
        self.keep(value?.check())
    }

    /// Returns the entries of a mapping that may be left out.
    fn entries<K, V>(
        &mut self,
        mapping: Option<&Unchecked<Mapping<K, V>>>,
    ) -> Vec<(Unchecked<K>, Unchecked<V>)> {
        self.optional(mapping)
            .map_or_else(Vec::new, |mapping| mapping.0)
    }
}

fn read_sections(root: &Node) -> Checked<MatrixSections> {
    // A newer format is refused by its number, and not for keys that this one lacks.
    if let Some(number) = root.get("version") {
        FormatNumber::from_yaml(number)?;
    }
    MatrixSections::from_yaml(root)
}

/// Whether a row of `include` has this key.
fn is_included(sections: &MatrixSections, key: &str) -> bool {
    let mut rows = sections.include.0.iter();
    rows.any(|row| row.node.get(key).is_some())
}

/// Returns the entries under `axes.packages`.
fn package_axes(sections: &MatrixSections) -> Checked<&[(Node, Node)]> {
    match sections.axes.as_ref().and_then(|it| it.node.get(PACKAGE_AXES)) {
        Some(table) => table.pairs().map_err(|_| {
            table.error("under `axes`, each package has a list of versions, as in `packages: { numpy: [1.26, 2] }`; a plain list goes at the top of the file")
        }),
        None => Ok(&[]),
    }
}

/// Reads the name of a Python package that is an axis.
fn read_package_name(node: &Node, vars: &[String]) -> Checked<String> {
    let written = node.word()?;
    let name = project_name(written);
    let message = if name.is_empty() || requirement::parse(&name).is_none() {
        format!("`{written}` is no name of a Python package")
    } else if name != written {
        format!("write this package's name as `{name}`; its extras go under `packages` at the top")
    } else if Axis::from_key(&name).is_some() || vars.contains(&name) {
        format!("`{name}` is already an axis or a var; use that")
    } else {
        return Ok(name);
    };
    Err(node.error(message))
}

/// Reads the values of the built-in axes, and of the `free` ones: packages and vars.
fn read_product<'a>(
    sections: &MatrixSections,
    free: impl Iterator<Item = (&'a Node, &'a Node)>,
    scope: &Scope,
    releases: &Releases,
    errors: &mut Errors,
) -> Product {
    let keys = [Axis::keys(), &[PACKAGE_AXES]].concat();
    let table = sections.axes.as_ref();
    let axes = table.and_then(|table| errors.keep(table.node.fields(&keys)));
    let mut axes = axes.unwrap_or_default();
    axes.retain(|(key, _)| *key != PACKAGE_AXES);
    let mut product = errors.each(&axes, |(key, list)| {
        if scope.axis(key).is_none() {
            return Err(list.error(format!(
                "`{key}` is under both `axes` and `vars`; remove one, or give the var another name"
            )));
        }
        scope.read_values(key, list, releases)
    });

    for (name, list) in free {
        // An error in the name is already recorded.
        let Ok(name) = name.word() else { continue };
        // One with no values is only for the rows of `include` that name it.
        if list.items().is_empty() && is_included(sections, name) {
            continue;
        }
        product.extend(errors.keep(scope.read_values(name, list, releases)));
    }
    product
}

fn read_settings(
    sections: &MatrixSections,
    scope: &Scope,
    source: &SourceFile,
    errors: &mut Errors,
) -> Settings {
    let mut settings = Settings {
        name: "Support matrix".into(),
        vars: scope.vars.clone(),
        package_axes: scope.packages.clone(),
        optional_axes: optional_axes(sections, scope),
        ..Settings::default()
    };
    if let Some(Word(name)) = errors.optional(sections.name.as_ref()) {
        settings.name = name;
    }
    settings.packages = errors.each(&sections.packages.0, |entry| read_package(entry, &settings));
    if let Some(build) = errors.optional(sections.build.as_ref()) {
        settings.build = BuildSettings {
            tools: build
                .tools
                .map(|list| list.0.into_iter().map(|tool| tool.0).collect()),
            timeout: build.timeout.map(|limit| limit.0),
            network: build.network.is_some_and(|flag| flag.0),
        };
    }

    let env = errors.entries(sections.env.as_ref());
    settings.env = errors.each(&env, |(name, value)| {
        Ok((name.check()?.0, value.check()?.0))
    });
    settings.expectations = errors.each(&sections.expect.0, |item| {
        read_expectation(item, scope, source)
    });
    if let Some(section) = errors.optional(sections.limits.as_ref()) {
        settings.limits = limits(section);
    }
    settings.retention = errors
        .optional(sections.history.as_ref())
        .map(|length| length.0);
    settings.shows_catalog = errors
        .optional(sections.catalog.as_ref())
        .is_some_and(|flag| flag.0);
    settings
}

/// Returns the axes that the file sets, among those whose names a var may take, such as `nccl`.
fn optional_axes(sections: &MatrixSections, scope: &Scope) -> Vec<Axis> {
    let is_set = |key| {
        let axes = sections.axes.as_ref();
        axes.is_some_and(|table| table.node.get(key).is_some()) || is_included(sections, key)
    };
    Axis::all()
        .filter(|axis| axis.yields_to_var())
        .filter(|axis| scope.axis(axis.key()).is_some() && is_set(axis.key()))
        .collect()
}

/// Reads an entry of `packages`, whose placeholders must all have a meaning.
fn read_package(entry: &Unchecked<Word>, settings: &Settings) -> Checked<String> {
    let mut known: Vec<&str> = template::universal_names().collect();
    known.extend(settings.declared_names());

    for name in template::names(entry.node.word()?) {
        if name == Axis::Driver.key() {
            return Err(entry.error(
                "packages are chosen before the driver is; use a var instead of `{driver}`",
            ));
        }
        if !known.contains(&name) {
            let fix = match Axis::from_key(name) {
                Some(_) => format!("add `{name}` to `axes` or `vars`"),
                None => text::suggestion(name, &known),
            };
            return Err(entry.error(format!("`{{{name}}}` is no axis or var; {fix}")));
        }
    }
    let Word(text) = entry.check()?;
    PackageRequirement::parse(&text).map_err(|error| entry.error(error.to_string()))?;
    Ok(text)
}

fn read_expectation(
    item: &Unchecked<ExpectationSection>,
    scope: &Scope,
    source: &SourceFile,
) -> Checked<Expectation> {
    let section = item.check()?;
    Ok(Expectation {
        selector: scope.read_selector(&section.r#where.node)?,
        cause: section.cause.map(|choice| choice.0),
        why: match section.why {
            Some(text) => text.0.trim().to_owned(),
            None => "A known failure.".into(),
        },
        place: source.place(item.node.position),
    })
}

fn limits(section: LimitsSection) -> Limits {
    let defaults = Limits::default();
    Limits {
        memory_bytes: section.memory.map(|size| size.0),
        processes: section
            .processes
            .map_or(defaults.processes, |count| count.0),
        warm_up: section.warm_up.map_or(defaults.warm_up, |limit| limit.0),
    }
}

fn read_exclude(row: &Unchecked<ExcludeRow>, scope: &Scope) -> Checked<(Selector, Position)> {
    let selector = scope.read_selector(&row.node)?;
    if selector.keys().next().is_none() {
        return Err(row.error("this selector is empty, so it matches every cell; name an axis"));
    }
    Ok((selector, row.node.position))
}

fn read_workloads(
    sections: &MatrixSections,
    scope: &Scope,
    builtins: &[BuiltinWorkload],
    errors: &mut Errors,
) -> Vec<WorkloadRule> {
    let reader = WorkloadReader::new(scope, builtins);
    let mut rules = errors.each(&sections.setup.0, |item| reader.read_setup(item));
    match &sections.workloads {
        Some(List(items)) => {
            let listed = errors.each(items, |item| reader.read_workload(item));
            rules.extend(listed.into_iter().flatten());
        }
        None => rules.extend(reader.defaults()),
    }
    rules
}

fn read_profile(
    name: &Unchecked<Word>,
    body: &Unchecked<ProfileSection>,
    scope: &Scope,
) -> Checked<Profile> {
    let List(tables) = body.check()?.r#where;
    let selectors = tables.iter().map(|table| scope.read_selector(&table.node));
    Ok(Profile {
        selectors: selectors.collect::<Checked<_>>()?,
        name: name.check()?.0,
        position: name.node.position,
    })
}
