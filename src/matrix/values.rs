//! Reads one value of an axis, such as `12.9` for `cuda`, or of a var (an axis that the user
//! defines). The readers give the text that goes into the id of a cell (one combination of values),
//! and a `Setting` that says what the text means.

use super::file::{FromSection, LayerSection, StrayPlace, StraySection, keywords};
use super::frameworks::KnownFrameworks;
use super::scalars::{Checksum, DownloadUrl, FilePatterns, Word, is_alphanumeric_or};
use crate::catalog;
use crate::model::{
    Arch, Axis, Coordinate, CustomLayer, Existing, FrameworkRequest, Gpu, Origin, PackageChoice,
    Setting, Stray, StrayAction, StraySource, Version, VersionRequest,
};
use crate::util::requirement::project_name;
use crate::util::text;
use crate::util::yaml::{Checked, Content, FromYaml, Node, YamlError};

/// Reads one value of `key`. `axis` is `None` if the key is a var.
pub fn read_coordinate(
    key: &str,
    axis: Option<Axis>,
    node: &Node,
    frameworks: &KnownFrameworks,
) -> Checked<Coordinate> {
    let is_mapping = matches!(node.content, Content::Map(_));
    let (text, setting) = match axis {
        Some(Axis::Cuda | Axis::Component(_) | Axis::Driver) if is_mapping => custom_layer(node)?,
        Some(axis @ (Axis::Cuda | Axis::Component(_) | Axis::Driver | Axis::Python)) => {
            release(axis, node)?
        }
        Some(Axis::Framework) => framework(node, frameworks)?,
        Some(Axis::Stray) => stray(node)?,
        Some(Axis::Resolution) => resolution(node)?,
        Some(Axis::From) => existing(node)?,
        Some(Axis::Os) => (os(node)?, Setting::Text),
        Some(Axis::Arch) => (arch(node)?, Setting::Text),
        Some(Axis::Gpu) => (gpu(node)?, Setting::Text),
        None => (free_text(node)?.to_owned(), Setting::Text),
    };
    Ok(Coordinate {
        key: key.to_owned(),
        axis,
        text,
        setting,
    })
}

/// Reads one value of a Python package that is an axis.
pub fn read_package(name: &str, node: &Node) -> Checked<Coordinate> {
    let word = node.word()?.to_lowercase();
    let text = without_pip_syntax(&word);
    let choice = match text {
        "none" => PackageChoice::None,
        "match" => PackageChoice::Match,
        "latest" => PackageChoice::Latest,
        _ if text.parse::<Version>().is_ok() => PackageChoice::Pinned(format!("=={text}.*")),
        _ if text.parse::<pep440_rs::Version>().is_ok() => {
            PackageChoice::Pinned(format!("=={text}"))
        }
        _ => {
            return Err(node.error(format!(
                "`{word}` is no value for `{name}`; write a version, a range such as \">=1.2\", `last 3`, `match`, `latest` or `none`"
            )));
        }
    };
    Ok(Coordinate {
        key: name.to_owned(),
        axis: None,
        text: text.to_owned(),
        setting: Setting::Package(choice),
    })
}

/// Turns `==2.9` and `==2.9.*` into `2.9`.
fn without_pip_syntax(version: &str) -> &str {
    let version = version.trim().trim_start_matches('=');
    version.trim_end_matches(".*").trim()
}

/// Splits `torch>=2.6+cu126` into the name, the versions, and the build with its `+`.
pub fn framework_parts(text: &str) -> (&str, &str, &str) {
    let (text, build) = text.split_at(text.find('+').unwrap_or(text.len()));
    let end = text.find(|c: char| c.is_whitespace() || "=<>!".contains(c));
    let (name, versions) = text.split_at(end.unwrap_or(text.len()));
    (name, versions.trim(), build)
}

/// Reads a processor under any of its names, such as `arm64`, and returns the usual one.
fn arch(node: &Node) -> Checked<String> {
    let word = node.word()?;
    match word.parse::<Arch>() {
        Ok(arch) => Ok(arch.name().to_owned()),
        Err(fix) => Err(node.error(format!(
            "`{word}` is no processor; {fix}. A GPU's architecture goes under `gpu`"
        ))),
    }
}

fn resolution(node: &Node) -> Checked<(String, Setting)> {
    let word = node.word()?.to_lowercase();
    match word.parse() {
        Ok(resolution) => Ok((word, Setting::Resolution(resolution))),
        Err(_) => Err(node.error(format!(
            "`{word}` is no value for `resolution`; {}",
            text::suggestion(&word, keywords(Axis::Resolution))
        ))),
    }
}

fn is_none(node: &Node) -> bool {
    node.word()
        .is_ok_and(|word| word.eq_ignore_ascii_case("none"))
}

/// Reads `none`, or an environment that exists already.
fn existing(node: &Node) -> Checked<(String, Setting)> {
    if is_none(node) {
        return Ok(("none".into(), Setting::Text));
    }
    if node.text().is_some() {
        return Err(node.error(
            "an environment has a name and a kind; write { name: shipped, image: \"ours:1.2\" }, or `lock` or `python` in place of `image`",
        ));
    }
    let section = FromSection::from_yaml(node)?;
    let groups = section.groups.0.iter();
    let groups: Vec<String> = groups.map(|group| project_name(&group.0)).collect();
    let existing = match (section.image, section.lock, section.python) {
        (None, Some(Word(file)), None) => Existing::Lock {
            file: file.into(),
            groups,
        },
        _ if !groups.is_empty() => return Err(node.error("only a `lock` has `groups`")),
        (Some(Word(image)), None, None) => Existing::Image(image),
        (None, None, Some(Word(folder))) => Existing::Python(folder.into()),
        _ => return Err(node.error("give exactly one of `image`, `lock` and `python`")),
    };
    Ok((label(&section.name.node)?, Setting::From(existing)))
}

/// Reads text of the user's choice that becomes part of a cell's id.
fn free_text(node: &Node) -> Checked<&str> {
    let word = node.word()?;
    if text::has_login(word) {
        return Err(node
            .error("this value would publish its login in the cell's id; move the URL to `env`"));
    }
    if word.starts_with(['<', '>', '!', '=']) {
        return Err(node.error(format!(
            "`{word}` would read as a range in the cell's id; start it another way"
        )));
    }
    Ok(word)
}

/// Reads a version, or a keyword such as `latest`.
fn release(axis: Axis, node: &Node) -> Checked<(String, Setting)> {
    let word = node.word()?.to_lowercase();
    let request = match word.as_str() {
        other if !keywords(axis).contains(&other) => match other.parse() {
            Ok(series) => VersionRequest::Series(series),
            Err(_) => return Err(not_a_release(axis, node, other)),
        },
        "auto" => VersionRequest::Implied,
        "latest" => VersionRequest::Latest,
        "bundled" => VersionRequest::Bundled,
        "as-installed" => VersionRequest::AsInstalled,
        _ => VersionRequest::None,
    };
    Ok((word, Setting::Layer(request)))
}

fn not_a_release(axis: Axis, node: &Node, word: &str) -> YamlError {
    let fix = if word.starts_with(|c: char| c.is_ascii_digit()) {
        "write numbers with dots between them, and several versions as [a, b]".into()
    } else if let Some(keyword) = text::nearest_word(word, keywords(axis)) {
        format!("write a version, or perhaps `{keyword}`")
    } else {
        format!(
            "write a version, or use one of: {}",
            keywords(axis).join(", ")
        )
    };
    node.error(format!("`{word}` is no value for `{axis}`; {fix}"))
}

/// Reads a mapping that names the user's own files in place of a published release.
fn custom_layer(node: &Node) -> Checked<(String, Setting)> {
    let section = LayerSection::from_yaml(node)?;
    let name = label(&section.name.node)?;
    let Some(origin) = origin(node, section.path, section.url, section.sha256)? else {
        return Err(
            node.error("this layer has no files; give it a `path`, or a `url` and `sha256`")
        );
    };
    let layer = CustomLayer {
        name: name.clone(),
        origin,
    };
    Ok((name, Setting::Layer(VersionRequest::Custom(layer))))
}

/// Reads the name of a custom layer or a stray.
fn label(node: &Node) -> Checked<String> {
    let name = free_text(node)?;
    if ["auto", "latest", "bundled", "as-installed", "none"].contains(&name.to_lowercase().as_str())
    {
        return Err(node.error(format!(
            "`{name}` has a meaning of its own; choose another name"
        )));
    }
    Ok(name.to_owned())
}

/// Returns where the user's files come from, or `None` if the section does not say.
fn origin(
    section: &Node,
    path: Option<Word>,
    url: Option<DownloadUrl>,
    sha256: Option<Checksum>,
) -> Checked<Option<Origin>> {
    match (path, url, sha256) {
        (None, None, None) => Ok(None),
        (Some(Word(path)), None, None) => Ok(Some(Origin::Path(path.into()))),
        (None, Some(DownloadUrl(url)), Some(Checksum(sha256))) => {
            Ok(Some(Origin::Url { url, sha256 }))
        }
        (None, Some(_), None) => {
            Err(section.error("`sha256` is missing; add it to verify the download"))
        }
        _ => Err(section.error("give either a `path`, or a `url` with its `sha256`")),
    }
}

/// Reads `none`, or a value such as `torch 2.9+cu130` or `torch==2.9`.
fn framework(node: &Node, frameworks: &KnownFrameworks) -> Checked<(String, Setting)> {
    let parts: Vec<&str> = node.word()?.split_whitespace().collect();
    let mut text = parts.join(" ").to_lowercase();
    if let (name, version, build) = framework_parts(&text)
        && version.starts_with('=')
    {
        text = format!("{name} {}{build}", without_pip_syntax(version));
    }
    if text == "none" {
        return Ok((text, Setting::Text));
    }

    let Some(request) = FrameworkRequest::parse(&text).filter(is_well_formed) else {
        return Err(node.error(format!(
            "`{text}` is no framework; write a name and a version, such as `paddle 2.6.2`"
        )));
    };
    let Some(framework) = frameworks.get(&request.name) else {
        return Err(node.error(format!(
            "unknown framework `{}`; {}",
            request.name,
            frameworks.suggestion(&request.name)
        )));
    };
    Ok((text, Setting::Framework(request, framework)))
}

/// Whether the name is no pip requirement, and the build is letters and digits.
fn is_well_formed(request: &FrameworkRequest) -> bool {
    let is_build_name = |build: &String| !build.is_empty() && is_alphanumeric_or(build, "");
    !request.name.contains(['=', '@', '<', '>']) && request.build.as_ref().is_none_or(is_build_name)
}

/// Reads `windows`, the name of a base image, or any other image or Dockerfile.
fn os(node: &Node) -> Checked<String> {
    let written = free_text(node)?;
    let lower = written.to_lowercase();
    let base_images = catalog::base_image().names();
    if lower == "windows" || base_images.contains(&lower) {
        return Ok(lower);
    }
    if lower.starts_with("glibc") && !lower.contains([':', '/']) {
        return Err(node.error(format!(
            "there is no base image `{written}`; use one of: {}",
            base_images.join(", ")
        )));
    }
    Ok(written.to_owned())
}

/// Reads an architecture such as `sm_90`, or words of a model's name.
fn gpu(node: &Node) -> Checked<String> {
    let written = free_text(node)?;
    let lower = written.to_lowercase();
    if Gpu::parse_architecture(&lower).is_some() {
        return Ok(lower);
    }
    if lower.starts_with("sm") || (lower.contains('.') && lower.parse::<Version>().is_ok()) {
        return Err(node.error(format!(
            "`{written}` is no GPU; write an architecture such as sm_90, or a model such as H100"
        )));
    }
    Ok(written.to_owned())
}

/// Reads `none`, or a stray: a wrong or missing library that imitates a messy machine.
fn stray(node: &Node) -> Checked<(String, Setting)> {
    if is_none(node) {
        return Ok(("none".into(), Setting::Text));
    }
    let section = StraySection::from_yaml(node)?;
    let name = label(&section.name.node)?;

    let sources = [
        section.cuda.map(|version| StraySource::Cuda(version.0)),
        section.cudnn.map(|version| StraySource::Cudnn(version.0)),
        origin(node, section.path, section.url, section.sha256)?.map(StraySource::Custom),
    ];
    let sources: Vec<StraySource> = sources.into_iter().flatten().collect();

    let action = match (&sources[..], section.at, section.over, section.remove) {
        ([], None, None, Some(FilePatterns(files))) => StrayAction::Remove(files),
        ([source], None, Some(FilePatterns(files)), None) => {
            StrayAction::Over(source.clone(), files)
        }
        ([source], Some(place), None, None) => match place {
            StrayPlace::System => StrayAction::InSystem(source.clone()),
            StrayPlace::LibraryPath => StrayAction::OnLibraryPath(source.clone()),
            StrayPlace::Preload => StrayAction::Preloaded(source.clone()),
        },
        _ => {
            return Err(node.error(
                "a stray has one source (`cuda`, `cudnn`, `path` or `url`) with either `at` or `over`, or else only `remove`",
            ));
        }
    };
    Ok((name.clone(), Setting::Stray(Stray { name, action })))
}
