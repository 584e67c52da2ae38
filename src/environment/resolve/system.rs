//! Resolves what a cell (one combination of versions under test) needs around its CUDA libraries:
//! the user-mode driver, the container image and the build tools.

use std::collections::BTreeSet;

use super::context::Context;
use crate::catalog;
use crate::environment::index::PackageIndex;
use crate::environment::request::PackageRequest;
use crate::environment::spec::{EnvironmentSpec, Image};
use crate::model::{Axis, Error, Existing, HostOs, Version, VersionRequest};
use crate::packages::conda;

/// The glibc that is assumed of a user's own image when wheels are chosen for it.
const ASSUMED_GLIBC: [u32; 2] = [2, 28];
/// Every nvcc from 12.0 to 13 accepts this compiler, and its output runs on distributions from 2023
/// on.
const DEFAULT_COMPILER: &str = "gxx 12.*";

pub async fn resolve_driver(
    context: &Context<'_, impl PackageIndex>,
    spec: &mut EnvironmentSpec,
) -> Result<(), Error> {
    spec.driver = match context.cell.request(Axis::Driver) {
        VersionRequest::Custom(layer) => context.own_layer(&layer.name, &layer.origin)?,
        request => {
            let found = context
                .find(PackageRequest::Driver(request.series().cloned()))
                .await;
            untested_if_unavailable(found, "Run the cell on a machine that has this driver.")?
        }
    };
    context.record(&mut spec.resolved, Axis::Driver, &spec.driver);
    Ok(())
}

/// Resolves the cell's `os`, and returns the glibc that its wheels must fit. `host` is the
/// machine's system if the cell runs without an image.
pub async fn resolve_image(
    context: &Context<'_, impl PackageIndex>,
    spec: &mut EnvironmentSpec,
    host: Option<&HostOs>,
) -> Result<Version, Error> {
    let base = catalog::base_image();
    if let Some(host) = host {
        spec.resolved.insert(Axis::Os.to_string(), host.to_string());
        // The glibc is capped at the default image's, so that one lock file serves cells with and
        // without images.
        let glibc = host
            .glibc()
            .map_or(&base.default, |glibc| glibc.min(&base.default));
        return Ok(glibc.clone());
    }

    let os = match (context.cell.existing(), context.cell.text(Axis::Os)) {
        (Some(Existing::Image(image)), _) => image.clone(),
        (_, Some(os)) => os.to_owned(),
        (_, None) => format!("glibc-{}", base.default),
    };
    let path = context.folder().join(&os);
    let base_glibc = base.glibc_of(&os);
    let image = if let Some(glibc) = base_glibc {
        Image::Base(
            context
                .find(PackageRequest::BaseImage(glibc.clone()))
                .await?,
        )
    } else if os.ends_with(".sif") {
        Image::Sif(path)
    } else if path.join("Dockerfile").is_file() {
        Image::Dockerfile(path.join("Dockerfile"))
    } else if path.is_file() {
        Image::Dockerfile(path)
    } else if os.starts_with(['.', '/']) || os.starts_with("images/") {
        return Err(Error::Machine(format!(
            "There is no Dockerfile at {os}, which is taken relative to the matrix file."
        )));
    } else {
        Image::Named(os.clone())
    };
    spec.image = Some(image);
    spec.resolved.insert(Axis::Os.to_string(), os);
    Ok(base_glibc.cloned().unwrap_or(Version::new(&ASSUMED_GLIBC)))
}

/// Returns the cell's CUDA, if there is a package of its compiler.
pub fn cuda_with_nvcc(spec: &EnvironmentSpec) -> Option<&Version> {
    spec.cuda.version.as_ref().filter(|cuda| cuda.major() >= 12)
}

/// Resolves compilers and other programs, named as under `tools`.
pub async fn resolve_tools(
    context: &Context<'_, impl PackageIndex>,
    spec: &mut EnvironmentSpec,
    mut specs: BTreeSet<String>,
    glibc: &Version,
) -> Result<(), Error> {
    // All tools but these two are conda specs already.
    let wants_nvcc = specs.remove("nvcc");
    let wants_cxx = specs.remove("c++");

    let names_compiler = specs
        .iter()
        .any(|spec| conda::spec_name(spec).is_some_and(|name| name == "gxx"));
    if (wants_nvcc || wants_cxx) && !names_compiler {
        specs.insert(DEFAULT_COMPILER.into());
    }
    if wants_nvcc {
        let Some(cuda) = cuda_with_nvcc(spec) else {
            return Err(Error::Untested(
                "The tool nvcc is packaged only for a released CUDA from 12.0 on. For this cell, use an `os` that has it.".into(),
            ));
        };
        specs.insert("cuda-nvcc-impl".into());
        specs.insert("cuda-driver-dev".into());
        specs.insert(format!("cuda-version {}.*", cuda.truncated(2)));
        spec.has_nvcc = true;
    }
    if specs.is_empty() {
        return Ok(());
    }

    let request = PackageRequest::Tools {
        specs: specs.into_iter().collect(),
        glibc: glibc.clone(),
    };
    spec.tools = untested_if_unavailable(context.find(request).await, "Check the cell's `tools`.")?;
    Ok(())
}

/// Turns `Unavailable` (no such build exists) into `Untested`, and appends `fix`. A missing driver
/// package or tool does not mean that the cell's combination does not exist.
fn untested_if_unavailable<T>(found: Result<T, Error>, fix: &str) -> Result<T, Error> {
    match found {
        Err(Error::Unavailable(why)) => Err(Error::Untested(format!("{why} {fix}"))),
        other => other,
    }
}
