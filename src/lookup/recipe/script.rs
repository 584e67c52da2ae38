//! Puts together a recipe, which installs the exact packages of one test result outside knowngood:
//! its opening comments, and then a shell script or a Dockerfile.

use super::format::{NoRecipe, RecipeFormat};
use super::install_list::InstallList;
use crate::catalog;
use crate::model::{Axis, CellResult, Component, LockedPackage, Verdict, Version};
use crate::results::gaps;
use crate::util::text;

/// The name of the environment's folder.
const ENVIRONMENT: &str = "known-good";

/// For each of knowngood's own base images, a public image that has the same glibc.
const IMAGES: [(&str, &str); 4] = [
    ("glibc-2.17", "centos:7"),
    ("glibc-2.28", "rockylinux:8"),
    ("glibc-2.34", "rockylinux:9"),
    ("glibc-2.39", NEWEST_IMAGE),
];
const NEWEST_IMAGE: &str = "ubuntu:24.04";

/// The line that runs when the environment is activated, escaped for the double quotes of an
/// `echo`.
const SET_LIBRARY_PATH: &str =
    r#"export LD_LIBRARY_PATH=\"$env/cuda-libraries\${LD_LIBRARY_PATH:+:\$LD_LIBRARY_PATH}\""#;

/// Returns a shell script or a Dockerfile, headed by comments on where it is from and what it
/// needs.
pub fn recipe(result: &CellResult, format: RecipeFormat) -> Result<String, NoRecipe> {
    let list = InstallList::new(result, format)?;
    let mut lines = heading(result, &list);
    lines.extend(match format {
        RecipeFormat::Pip => pip_script(result, &list),
        RecipeFormat::Conda => conda_script(&list),
        RecipeFormat::Dockerfile => dockerfile(result, &list)?,
    });
    Ok(lines.join("\n"))
}

/// Returns the comments at the top of a recipe.
fn heading(result: &CellResult, list: &InstallList) -> Vec<String> {
    let value = |axis: Axis| result.resolved.get(axis.key());
    let version = |axis| value(axis).and_then(|text| text.parse::<Version>().ok());
    let hardware = match (&result.gpu, value(Axis::Driver), result.driver_mode) {
        (Some(gpu), Some(driver), Some(mode)) => format!("on {gpu} with driver {driver} ({mode})"),
        _ => "with no GPU".into(),
    };
    let day = result.time.strftime("%F");
    let mut lines = vec![format!(
        "{}: `{}` {hardware}, on {day}.",
        result.id, result.verdict
    )];

    if result.verdict == Verdict::Fails {
        lines.push(format!("WARNING: it failed. {}", result.summary));
    }
    let gaps = gaps(result);
    if !gaps.is_empty() {
        lines.push(format!("Note: {}.", gaps.join(", ")));
    }
    if let Some(os) = value(Axis::Os) {
        lines.push(format!("It ran on {os}."));
    }
    if let Some(cuda) = version(Axis::Cuda)
        && let Some(driver) = catalog::floors(&cuda, version(Axis::CUDNN).as_ref(), None).driver
    {
        lines.push(format!(
            "It needs NVIDIA's driver {driver} or newer, which this does not install."
        ));
    }
    if let Some(stray) = value(Axis::Stray).filter(|stray| *stray != "none") {
        lines.push(format!("The stray `{stray}` is left out."));
    }
    if value(Axis::Framework).is_some_and(|framework| framework.contains('+')) {
        lines.push(
            "If the framework's build is not on PyPI, set PIP_EXTRA_INDEX_URL to its index.".into(),
        );
    }
    for package in &result.packages {
        let component = Component::from_wheel(&package.name);
        if package.source == "pypi" && component.is_some_and(|component| component.on_vendor_index)
        {
            lines.push(format!(
                "{} is only on NVIDIA's own index; set PIP_EXTRA_INDEX_URL to that.",
                package.name
            ));
        }
    }
    for LockedPackage { name, version, .. } in &list.projects {
        lines.push(format!(
            "{name} {version} was built from its sources, and is left out; add it with `pip install --no-deps`."
        ));
    }
    for file in list.wheels.iter().filter_map(|it| it.strip_prefix("./")) {
        lines.push(format!(
            "{file} came from no index; put it in the current folder, or name its release in its place."
        ));
    }
    for LockedPackage { layer, file, .. } in &list.custom_layers {
        lines.push(format!(
            "Its `{layer}` is the matrix's own {file}; put that in the current folder first."
        ));
    }

    // A line break or a final backslash would carry a comment's text into the commands.
    let comment = |line: &String| format!("# {}", text::printable(line).replace(['\n', '\\'], " "));
    lines.iter().map(comment).collect()
}

fn pip_script(result: &CellResult, list: &InstallList) -> Vec<String> {
    let python = result.resolved.get(Axis::Python.key());
    let python = python.and_then(|text| text.parse::<Version>().ok());
    let series = python.map_or("3".into(), |python| python.truncated(2).to_string());

    let mut lines = vec![
        format!("python{series} -m venv {ENVIRONMENT}"),
        format!("env=$PWD/{ENVIRONMENT}"),
    ];
    lines.extend(list.install_commands());
    lines.extend([
        format!(r#"echo "{SET_LIBRARY_PATH}" >> "$env/bin/activate""#),
        format!("# Then: . {ENVIRONMENT}/bin/activate"),
    ]);
    lines
}

fn conda_script(list: &InstallList) -> Vec<String> {
    let mut lines = vec![format!("env=$PWD/{ENVIRONMENT}")];
    lines.extend(list.create_commands("conda"));
    lines.extend(list.install_commands());
    lines.extend([
        r#"mkdir -p "$env/etc/conda/activate.d""#.into(),
        format!(r#"echo "{SET_LIBRARY_PATH}" > "$env/etc/conda/activate.d/cuda-libraries.sh""#),
        format!("# Then: conda activate ./{ENVIRONMENT}"),
    ]);
    lines
}

fn dockerfile(result: &CellResult, list: &InstallList) -> Result<Vec<String>, NoRecipe> {
    let os = result.resolved.get(Axis::Os.key());
    let image = base_image(os.map_or("", String::as_str)).ok_or(NoRecipe::CustomImage)?;
    let mut image = image.to_string();
    if !result.arch.is_x86_64() {
        image = format!("--platform=linux/{} {image}", result.arch.docker_name());
    }
    let mut lines = vec![
        format!("FROM {image}"),
        "COPY --from=mambaorg/micromamba:2 /bin/micromamba /usr/local/bin/".into(),
        "COPY --from=mambaorg/micromamba:2 /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/"
            .into(),
        format!("ARG env=/opt/{ENVIRONMENT}"),
    ];
    for wheel in list.wheels.iter().filter(|wheel| wheel.starts_with("./")) {
        lines.push(format!("COPY {wheel} ./"));
    }
    for LockedPackage { file, .. } in &list.custom_layers {
        lines.push(format!("COPY ./{file} ./{file}"));
    }

    for command in [list.create_commands("micromamba"), list.install_commands()].concat() {
        // A Dockerfile needs a backslash even where the shell continues a line by itself.
        let command = command.replace("|\n", "| \\\n").replace("do\n", "do \\\n");
        lines.push(format!("RUN {command}"));
    }
    lines.push("ENV PATH=$env/bin:$PATH LD_LIBRARY_PATH=$env/cuda-libraries".into());
    Ok(lines)
}

/// Returns the public image that stands for a resolved `os`, or `None` for a user's Dockerfile.
fn base_image(os: &str) -> Option<&str> {
    if let Some((_, image)) = IMAGES.iter().find(|(name, _)| *name == os) {
        return Some(image);
    }
    let is_path = os.starts_with(['.', '/']) || os.starts_with("images/");
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:@".contains(c);
    if !os.is_empty() && !is_path && os.chars().all(is_plain) {
        return Some(os);
    }
    // A run on the host had no image, so the newest one stands in.
    os.starts_with("host").then_some(NEWEST_IMAGE)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::samples::result_with;

    const FORMATS: [RecipeFormat; 3] = [
        RecipeFormat::Pip,
        RecipeFormat::Conda,
        RecipeFormat::Dockerfile,
    ];

    /// Returns a result whose only package is release 99.1.0 of the component, as a wheel.
    fn sample(component: Component) -> CellResult {
        result_with(
            "cuda=12.9,os=glibc-2.28",
            component,
            "99.1.0",
            Verdict::Works,
        )
    }

    #[test]
    fn a_components_wheel_is_in_every_format() {
        for component in Component::axes() {
            let requirement = format!("{}==99.1.0", component.wheel_name(12).unwrap());
            for format in FORMATS {
                let text = recipe(&sample(component), format).unwrap();
                assert!(text.contains(&requirement), "{text}");
            }
        }
    }

    #[test]
    fn a_components_conda_package_is_in_every_format() {
        for component in Component::axes() {
            let Some(name) = component.conda.first() else {
                continue;
            };
            let mut result = sample(component);
            let package = &mut result.packages[0];
            package.source = "conda".into();
            package.name = name.clone();
            package.file = format!("{name}-99.1.0-h1_0.conda");

            let wheel = format!("{}==99.1.0", component.wheel_name(12).unwrap());
            let spec = format!("{name}=99.1.0=h1_0");
            for (format, expected) in FORMATS.into_iter().zip([&wheel, &spec, &spec]) {
                let text = recipe(&result, format).unwrap();
                assert!(text.contains(expected), "{text}");
            }
        }
    }

    #[test]
    fn a_custom_layer_is_unpacked_in_every_format_or_refused() {
        for component in Component::axes() {
            let mut result = sample(component);
            result.packages[0].source = "path".into();
            for format in FORMATS {
                result.packages[0].file = "mine.tar.xz".into();
                let text = recipe(&result, format).unwrap();
                assert!(text.contains("tar -xf ./mine.tar.xz"), "{text}");

                result.packages[0].file = "mine.zip".into();
                let refusal = recipe(&result, format);
                assert!(matches!(refusal, Err(NoRecipe::NotOnAnyIndex { .. })));
            }
        }
    }

    #[test]
    fn a_layer_that_this_version_does_not_know_is_installed() {
        let mut result = sample(Component::CUDNN);
        result.packages[0].layer = "future".into();
        result.packages[0].name = "future-library".into();
        for format in FORMATS {
            let text = recipe(&result, format).unwrap();
            assert!(text.contains("future-library==99.1.0"), "{text}");
        }
    }
}
