//! Imports, pulls or builds the container image that the matrix's `os` axis names. A base image,
//! which knowngood puts together from packages, is imported.

use std::io;
use std::path::Path;
use std::time::Duration;

use bollard::auth::DockerCredentials;
use bollard::errors::Error as EngineError;
use bollard::query_parameters::{BuildImageOptions, CreateImageOptions};
use bollard::{Docker, body_full};
use docker_credential::{DockerCredential, get_credential, get_podman_credential};
use futures::TryStreamExt;
use oci_spec::distribution::Reference;

use crate::environment::RootFs;
use crate::model::Error;
use crate::packages::blocking;
use crate::runtime::executor::{ImageSource, no_sif_error};
use crate::util::{digest, files, text};

/// The engine answers an import only once it has stored the whole image.
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(1800);

/// Makes sure that the engine has the image, and returns an id that stands for its content.
pub async fn prepare(client: &Docker, image: &ImageSource, offline: bool) -> Result<String, Error> {
    let client = client.clone().with_timeout(TRANSFER_TIMEOUT);
    let name = match image {
        ImageSource::Base { name, files } => {
            let name = format!("{}:{}", RootFs::REPOSITORY, files.tag(name));
            if find_id(&client, &name).await?.is_none() {
                import(&client, &name, files.clone()).await?;
            }
            // The tag is a digest of the content already, and is the same on every machine.
            return Ok(name);
        }
        ImageSource::Named(name) => {
            if let Some(id) = find_id(&client, name).await? {
                return Ok(id);
            }
            if offline {
                return Err(Error::Machine(format!(
                    "The engine has no image {name}, and --offline forbids pulling it."
                )));
            }
            pull(&client, name).await?;
            name.clone()
        }
        ImageSource::Sif(_) => return Err(no_sif_error()),
        ImageSource::Dockerfile(path) => build(&client, path, offline).await?,
    };
    find_id(&client, &name)
        .await?
        .ok_or_else(|| Error::Machine(format!("The engine has no image {name}.")))
}

/// Returns the id of the image with this name, if the engine has one.
async fn find_id(client: &Docker, name: &str) -> Result<Option<String>, Error> {
    let id = match client.inspect_image(name).await {
        Ok(image) => image.id,
        Err(EngineError::DockerResponseServerError {
            status_code: 404, ..
        }) => None,
        Err(error) => {
            return Err(Error::while_trying(format!("look for the image {name}"))(
                error,
            ));
        }
    };
    tracing::debug!(name, id, "looked for an image");
    Ok(id)
}

async fn import(client: &Docker, name: &str, files: RootFs) -> Result<(), Error> {
    tracing::info!(name, "importing a base image");
    let archive = blocking(move || {
        files
            .to_tar()
            .map_err(Error::while_trying("put the base image together"))
    });
    let body = body_full(archive.await?.into());
    let options = CreateImageOptions {
        from_src: Some("-".into()),
        // The name includes the tag, because Podman 4.3 ignores the `tag` field.
        repo: Some(name.into()),
        ..Default::default()
    };
    client
        .create_image(Some(options), Some(body), None)
        .try_collect::<Vec<_>>()
        .await
        .map_err(Error::while_trying("import the base image"))?;
    Ok(())
}

async fn pull(client: &Docker, name: &str) -> Result<(), Error> {
    tracing::info!(name, "pulling an image");
    // Without a tag or a digest, the engine would pull every tag.
    let has_tag = text::file_name(name).contains([':', '@']);
    let options = CreateImageOptions {
        from_image: Some(name.into()),
        tag: (!has_tag).then(|| "latest".into()),
        ..Default::default()
    };
    let image = name.to_owned();
    let login = blocking(move || Ok::<_, Error>(stored_login(&image))).await?;
    let progress = client.create_image(Some(options), None, login);
    if let Err(error) = progress.try_collect::<Vec<_>>().await {
        let error = Error::while_trying(format!("pull the image {name}"))(error);
        return Err(Error::Machine(format!(
            "{error}. Check its name, and `docker login` to its registry if it is private."
        )));
    }
    Ok(())
}

/// Returns what `docker login` or `podman login` has stored for an image's registry.
fn stored_login(image: &str) -> Option<DockerCredentials> {
    let reference: Reference = image.parse().ok()?;
    let registry = reference.resolve_registry();
    // Docker's credential helpers keep the default registry's login under a URL.
    let login = get_credential(registry)
        .or_else(|_| get_credential(&format!("https://{registry}/v1/")))
        .or_else(|_| get_podman_credential(reference.registry()));
    let mut credentials = DockerCredentials {
        serveraddress: Some(registry.to_owned()),
        ..DockerCredentials::default()
    };
    match login.ok()? {
        DockerCredential::IdentityToken(token) => credentials.identitytoken = Some(token),
        DockerCredential::UsernamePassword(name, password) => {
            (credentials.username, credentials.password) = (Some(name), Some(password));
        }
    }
    Some(credentials)
}

/// Builds a Dockerfile with its folder as the context, and returns the image's name. It builds
/// every time, because the engine's cache makes that quick when nothing has changed.
async fn build(client: &Docker, dockerfile: &Path, offline: bool) -> Result<String, Error> {
    let task = format!("build {}", dockerfile.display());
    let absolute_path = std::path::absolute(dockerfile).map_err(Error::while_trying(&task))?;
    let path_digest = digest::of_bytes(absolute_path.as_os_str().as_encoded_bytes());
    let name = format!("knowngood-os:{}", &path_digest[..12]);
    tracing::info!(name, dockerfile = %dockerfile.display(), "building an image");

    let folder = files::folder_of(dockerfile).to_owned();
    let context = blocking(move || Ok::<_, Error>(pack_context(&folder)))
        .await?
        .map_err(Error::while_trying(&task))?;
    let file_name = dockerfile.file_name().unwrap_or_default();
    let options = BuildImageOptions {
        dockerfile: file_name.to_string_lossy().into_owned(),
        t: Some(name.clone()),
        rm: true,
        forcerm: true,
        networkmode: offline.then(|| "none".into()),
        ..Default::default()
    };
    let progress = client.build_image(options, None, Some(body_full(context.into())));
    match progress.try_collect::<Vec<_>>().await {
        Ok(_) => Ok(name),
        // Plain requests reach only the classic builder, whose error names BuildKit if a
        // Dockerfile needs that.
        Err(error) if format!("{error:?}").contains("BuildKit") => Err(Error::Machine(format!(
            "Cannot {task}: it needs BuildKit. `docker build --tag` it, and name that image as the `os`."
        ))),
        Err(EngineError::DockerStreamError { error }) => {
            Err(Error::Machine(format!("Cannot {task}: {error}")))
        }
        Err(error) => Err(Error::while_trying(&task)(error)),
    }
}

/// Returns a tar archive of a build's context.
fn pack_context(folder: &Path) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    archive.follow_symlinks(false);
    archive.append_dir_all(".", folder)?;
    archive.into_inner()
}
