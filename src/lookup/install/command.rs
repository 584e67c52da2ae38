//! Writes the one line that installs a set of builds, for pip and for uv.

use indexmap::IndexSet;

use super::known::KnownBuild;
use super::set::InstallSet;
use super::want::{Want, bracketed, installed_version};
use crate::catalog;
use crate::lookup::installation::InstallCommand;
use crate::model::Platform;
use crate::util::text;

/// The arguments of one call of the installer.
#[derive(Default)]
struct Step {
    requirements: IndexSet<String>,
    /// Each is an option and its URL.
    indexes: IndexSet<(&'static str, String)>,
}

/// Returns the command for a set. `others` are the requirements of the command line that are not in the catalog.
pub fn install(
    set: &InstallSet,
    wants: &[Want],
    others: &[String],
    platform: Platform,
) -> InstallCommand {
    let mut main = Step::default();
    main.requirements.extend(others.iter().cloned());
    let mut later = Vec::new();
    for (part, has_extras) in set.parts.iter().zip(&set.has_extras) {
        let known = part.known;
        if is_implied(known, set, wants) {
            continue;
        }
        let requirement = requirement(known, *has_extras, wants);
        match &known.wheel.index {
            None => {}
            Some(page) if page.ends_with(".html") => {
                main.indexes.insert(("--find-links", page.clone()));
            }
            Some(index) if known.wheel.version.is_local() => {
                main.indexes.insert(("--extra-index-url", index.clone()));
            }
            Some(index) => {
                // The default index may have another build under the same version, so this
                // one is installed from its own index alone, after what that index lacks.
                let plain = known.required_pins().filter(|pin| pin.versions.is_empty());
                main.requirements
                    .extend(plain.map(catalog::Pin::requirement));
                later.push(Step {
                    requirements: [requirement].into(),
                    indexes: [("--index-url", index.clone())].into(),
                });
                continue;
            }
        }
        main.requirements.insert(requirement);
    }
    main.requirements.extend(limits(set));

    let steps = Vec::from_iter(
        [main]
            .into_iter()
            .chain(later)
            .filter(|step| !step.requirements.is_empty()),
    );
    let steps = Vec::from_iter(
        steps
            .iter()
            .map(|step| [false, true].map(|is_uv| step.arguments(is_uv, platform))),
    );
    let line = |program: &str, index: usize| {
        Vec::from_iter(
            steps
                .iter()
                .map(|step| format!("{program} install {}", step[index])),
        )
        .join(" && ")
    };
    InstallCommand {
        pip: line("pip", 0),
        uv: line("uv pip", 1),
        steps,
    }
}

impl Step {
    fn arguments(&self, is_uv: bool, platform: Platform) -> String {
        let quote = if platform.is_windows() {
            windows_word
        } else {
            text::posix_word
        };
        let mut words = Vec::new();
        words.extend(
            self.requirements
                .iter()
                .map(|requirement| quote(requirement)),
        );
        words.extend(
            self.indexes
                .iter()
                .map(|(option, url)| format!("{option} {}", quote(url))),
        );
        if is_uv
            && self
                .indexes
                .iter()
                .any(|(option, _)| *option == "--extra-index-url")
        {
            // Otherwise uv would take every package that the vendor's index has from there, however old.
            words.push("--index-strategy unsafe-best-match".into());
        }
        words.join(" ")
    }
}

/// Quotes an argument for both cmd and PowerShell, where it needs it.
fn windows_word(word: &str) -> String {
    if word
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_./:+=".contains(c))
    {
        return word.to_owned();
    }
    format!(
        "\"{}\"",
        word.replace('"', "%22")
            .replace('$', "%24")
            .replace('`', "%60")
    )
}

/// Whether another part's pin installs this very build, so that the command need not name it.
fn is_implied(known: &KnownBuild, set: &InstallSet, wants: &[Want]) -> bool {
    let is_named = wants
        .iter()
        .any(|want| want.concerns(known) && !want.is_constraint);
    let mut pins = set.parts.iter().flat_map(|part| part.known.required_pins());
    !is_named
        && known.wheel.index.is_none()
        && pins.any(|pin| {
            pin.project == known.wheel.project && catalog::exact_version(&pin.versions).is_some()
        })
}

/// Returns a part's requirement, such as `tensorflow[and-cuda]==2.21.0`.
fn requirement(known: &KnownBuild, has_extras: bool, wants: &[Want]) -> String {
    let (package, wheel) = (&known.package, &known.wheel);
    let own_wants = wants.iter().filter(|want| want.concerns(known));
    let mut extras: IndexSet<String> = own_wants.flat_map(|want| want.extras.clone()).collect();
    extras.retain(|extra| !package.extras.contains(extra));

    let mut name = &wheel.project;
    if let Some(front) = &package.front {
        name = &package.name;
        extras.retain(|extra| !front.extras.contains_key(extra));
        let template = if has_extras {
            &front.with_libraries
        } else {
            &front.without_libraries
        };
        let major = wheel
            .cuda
            .as_ref()
            .map(|cuda| cuda.major().to_string())
            .unwrap_or_default();
        extras.insert(template.replace("{cuda.major}", &major));
    } else if has_extras {
        extras.extend(known.pins().iter().filter_map(|pin| pin.extra.clone()));
    }
    let extras = bracketed(&Vec::from_iter(extras));

    format!("{name}{extras}=={}", installed_version(known, wants))
}

/// Returns what must be added to the parts themselves: caps, and what a release needs and does not
/// declare.
fn limits(set: &InstallSet) -> Vec<String> {
    let mut limits = Vec::from_iter(set.loose_pins.iter().map(|pin| pin.requirement()));
    for library in set.libraries.iter().filter(|library| library.needs_cap) {
        let release = library.known.wheel.release();
        limits.push(format!(
            "{}<{}.{}",
            library.known.wheel.project,
            release.major(),
            release.minor() + 1
        ));
    }
    for part in &set.parts {
        let release = part.known.wheel.release();
        if let Some(framework) = part.known.package.framework() {
            let needs = framework.undeclared_needs(&release);
            let needs = needs
                .filter(|need| !need.for_workloads && !need.source_only && need.replaces.is_none());
            limits.extend(needs.map(|need| need.requirement.clone()));
        }
    }
    limits
}
