//! Fetches the packages of a resolved cell (one combination of versions under test), and works out
//! where each of their files goes. Each package is unpacked in the cache as a layer. The resulting
//! [`Environment`] is only a plan, which is written to disk later.

mod libraries;
pub(super) mod modules;
mod python;
mod stray;
mod tools;

use std::sync::Arc;

use super::assembled::Environment;
use super::base_image::RootFs;
use super::layers::CellLayers;
use super::spec::EnvironmentSpec;
use crate::model::{Axis, Error, Platform};
use crate::packages::{Cache, Fetcher, blocking};
use crate::util::requirement::project_name;

/// Fetches the spec's layers, and returns the cell's files and those of its base image, if it has
/// one.
pub async fn assemble(
    fetcher: &Fetcher,
    spec: &EnvironmentSpec,
) -> Result<(Environment, Option<RootFs>), Error> {
    let layers = CellLayers::fetch(fetcher, spec).await?;
    let platform = fetcher.platform;
    let base_image = RootFs::from_layers(layers.for_axis(Axis::Os).to_vec());

    let cache = Arc::clone(&fetcher.cache);
    let spec = spec.clone();
    let environment = blocking(move || lay_out(&cache, &spec, &layers, platform)).await?;
    Ok((environment, base_image))
}

fn lay_out(
    cache: &Cache,
    spec: &EnvironmentSpec,
    layers: &CellLayers,
    platform: Platform,
) -> Result<Environment, Error> {
    let mut environment = Environment::default();
    environment
        .layer_digests
        .extend(layers.all().map(|layer| layer.digest.clone()));
    for (purpose, set) in spec.package_sets() {
        // A set's layers are those of its packages, followed by those of the user's own files.
        let own_layers = &layers.get(purpose)[set.packages.len()..];
        let own_digests: Vec<&str> = own_layers
            .iter()
            .map(|layer| layer.digest.as_str())
            .collect();
        environment
            .packages
            .extend(set.listing(purpose, &own_digests));
    }
    for package in &mut environment.packages {
        if spec.built_projects.contains(&project_name(&package.name)) {
            package.source = "built".into();
        }
    }

    let libraries = libraries::add(&mut environment, cache, spec, layers)?;
    python::add(&mut environment, spec, layers, &libraries)
        .map_err(Error::while_trying("install a wheel"))?;
    environment.program_path.extend(spec.activated.clone());
    tools::add(&mut environment, spec, layers, platform);
    environment.identify_python_sources();
    Ok(environment)
}
