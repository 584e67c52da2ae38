//! Reads the dependencies in a conda `environment.yml`.
//!
//! The rattler crate parses each package's spec. Its reader of whole files is not used, because it
//! cannot name a bad entry's line, and refuses entries for other tools that do not matter here.

use std::path::Path;

use pep440_rs::VersionSpecifiers;
use rattler_conda_types::{MatchSpec, ParseStrictness, VersionSpec};

use super::dependency::Dependency;
use super::error::ProjectError;
use super::pip::{ListKind, PipReader};
use super::project::Project;
use crate::model::Version;
use crate::util::requirement::project_name;
use crate::util::yaml::{self, Content, Node};

/// Adds the content of the `environment.yml` at `path` to a project.
pub fn read(project: &mut Project, text: &str, path: &Path) -> Result<(), ProjectError> {
    let file = yaml::parse(text)?;
    project.is_for_conda = true;
    if project.name.is_none() {
        project.name = file.get("name").and_then(Node::text).map(str::to_owned);
    }
    let Some(Content::List(items)) = file.get("dependencies").map(|node| &node.content) else {
        return Err(ProjectError::NoDependencies);
    };

    for item in items.iter() {
        if let Some(spec) = item.text() {
            let dependency = parse_spec(spec).map_err(|error| error.at_line(item.position.line))?;
            project.dependencies.push(dependency);
        } else if let Some(list) = item.get("pip") {
            read_pip_list(project, list, path)?;
        }
    }
    Ok(())
}

fn read_pip_list(project: &mut Project, list: &Node, path: &Path) -> Result<(), ProjectError> {
    let mut reader = PipReader::new(project);
    for item in list.items() {
        if let Some(line) = item.text() {
            reader
                .read_line(
                    line.trim(),
                    path,
                    item.position.line,
                    ListKind::Requirements,
                )
                .map_err(|error| error.at_line(item.position.line))?;
        }
    }
    Ok(())
}

/// Parses a spec such as `pytorch::pytorch=2.1=py3.10_0`.
pub fn parse_spec(text: &str) -> Result<Dependency, ProjectError> {
    let invalid = || ProjectError::InvalidCondaSpec(text.to_owned());
    let spec = MatchSpec::from_str(text, ParseStrictness::Lenient).map_err(|_| invalid())?;
    let name = spec.name.as_exact().ok_or_else(invalid)?;
    Ok(Dependency {
        name: project_name(name.as_normalized()),
        is_from_conda: true,
        versions: spec.version.as_ref().map(pip_versions).unwrap_or_default(),
        ..Dependency::default()
    })
}

/// Translates conda's bounds into pip's. A pin becomes a series: `==2.1` is `==2.1.*`.
/// Bounds that pip cannot express are left open.
fn pip_versions(spec: &VersionSpec) -> VersionSpecifiers {
    let mut bounds = spec.to_string();
    if let Some(series) = Version::leading(bounds.trim_start_matches('=')) {
        bounds = format!("=={series}.*");
    }
    bounds.parse().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn specs_become_pip_requirements() {
        for (spec, expected) in [
            ("pytorch::pytorch=2.1.2=py3.10_0", "pytorch==2.1.2.*"),
            ("python 3.10", "python==3.10.*"),
            ("nvidia/label/cuda-11.8.0::cuda-toolkit", "cuda-toolkit"),
            ("cudnn[version='>=8,<9']", "cudnn>=8, <9"),
            ("cudnn >=8|<7", "cudnn"),
            ("blas=*=mkl", "blas"),
            ("_libgcc_mutex=0.1=main", "_libgcc_mutex==0.1.*"),
            ("tzdata=2024a=h04d1e81_0", "tzdata==2024.*"),
        ] {
            let Dependency { name, versions, .. } = parse_spec(spec).unwrap();
            assert_eq!(format!("{name}{versions}"), expected);
        }
    }
}
