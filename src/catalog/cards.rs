//! Finds a GPU's compute capability from its model name or from what a user typed for `--gpu`.

use std::sync::LazyLock;

use super::tables::GPUS;
use crate::model::{Gpu, Version};

/// The GeForce generations whose cards all have one capability. Each entry is the model's prefix,
/// the generation's number (30 for the RTX 3060) and that capability.
const GEFORCE_GENERATIONS: [(&str, u32, [u32; 2]); 6] = [
    ("gtx", 10, [6, 1]),
    ("gtx", 16, [7, 5]),
    ("rtx", 20, [7, 5]),
    ("rtx", 30, [8, 6]),
    ("rtx", 40, [8, 9]),
    ("rtx", 50, [12, 0]),
];

/// The words in the names of Jetson modules, and the capabilities that only they have.
pub const JETSON_WORDS: [&str; 5] = ["jetson", "tegra", "xavier", "orin", "thor"];
pub const JETSON_CAPABILITIES: [[u32; 2]; 7] =
    [[3, 2], [5, 3], [6, 2], [7, 2], [8, 7], [10, 1], [11, 0]];

/// The cards of one compute capability.
#[derive(Clone, Copy)]
pub struct GpuKind {
    pub generation: &'static str,
    /// The best known card or series.
    pub example: &'static str,
    capability: [u32; 2],
}

/// The kinds of GPU that many people have, oldest first.
pub const GPU_KINDS: [GpuKind; 12] = [
    GpuKind::new("Kepler", "K80", [3, 7]),
    GpuKind::new("Maxwell", "GTX 980", [5, 2]),
    GpuKind::new("Pascal", "P100", [6, 0]),
    GpuKind::new("Pascal", "GTX 10", [6, 1]),
    GpuKind::new("Volta", "V100", [7, 0]),
    GpuKind::new("Turing", "T4", [7, 5]),
    GpuKind::new("Ampere", "A100", [8, 0]),
    GpuKind::new("Ampere", "RTX 30", [8, 6]),
    GpuKind::new("Ada", "RTX 40", [8, 9]),
    GpuKind::new("Hopper", "H100", [9, 0]),
    GpuKind::new("Blackwell", "B200", [10, 0]),
    GpuKind::new("Blackwell", "RTX 50", [12, 0]),
];

impl GpuKind {
    const fn new(generation: &'static str, example: &'static str, capability: [u32; 2]) -> Self {
        Self {
            generation,
            example,
            capability,
        }
    }

    pub fn capability(&self) -> Version {
        Version::new(&self.capability)
    }
}

/// Returns the known model names with their capabilities, longest name first. Each name is split
/// by [`Gpu::model_words`], and identifies a card wherever it occurs in the card's full name.
pub fn card_names() -> &'static [(Vec<String>, Version)] {
    static NAMES: LazyLock<Vec<(Vec<String>, Version)>> = LazyLock::new(list_card_names);
    &NAMES
}

fn list_card_names() -> Vec<(Vec<String>, Version)> {
    let mut names = Vec::new();
    for row in GPUS.iter() {
        names.push((Gpu::model_words(&row.name), row.capability.clone()));
    }

    // A data-centre chip, such as `a100`, is the same whatever board and memory follow its name.
    for row in GPUS.iter().filter(|row| row.data_centre) {
        let words = Gpu::model_words(&row.name);
        if let Some(chip) = words.into_iter().find(|word| word != "tesla")
            && chip.contains(|c: char| c.is_ascii_digit())
        {
            names.push((vec![chip], row.capability.clone()));
        }
    }

    // People leave out the end of a name such as "RTX 4000 Ada Generation".
    for row in GPUS.iter() {
        for ending in [" Generation", " Blackwell"] {
            if let Some((start, _)) = row.name.split_once(ending) {
                names.push((Gpu::model_words(start), row.capability.clone()));
            }
        }
    }

    for (prefix, generation, capability) in GEFORCE_GENERATIONS {
        // The tier is the 6 in RTX 3060.
        for tier in 3..10 {
            let name = vec![prefix.to_owned(), format!("{generation}{tier}0")];
            names.push((name, Version::new(&capability)));
        }
    }

    // Names with more words come first, so that the most specific one matches.
    names.sort_by(|a, b| (b.0.len(), &a.0).cmp(&(a.0.len(), &b.0)));
    names.dedup();
    names
}

/// Returns the capability that the value of a `--gpu` flag means. The value is a capability
/// (`8.6`), an architecture in any usual spelling (`sm_86`, `sm86`, `86`, `compute_86`, `sm_90a`)
/// or a model name. `capabilityOf` in the site's machine.js follows the same rules.
pub fn parse_gpu(written: &str) -> Option<Version> {
    let name = written.trim().to_lowercase();
    let number = ["sm_", "sm", "compute_"]
        .iter()
        .find_map(|prefix| name.strip_prefix(prefix))
        .unwrap_or(&name);

    // Larger numbers, such as 3090, belong to model names.
    if let Ok(version) = number.trim_end_matches(['a', 'f']).parse::<Version>() {
        let major = version.major();
        if version.precision() == 2 && major < 100 && version.minor() < 10 {
            return Some(version);
        }
        if version.precision() == 1 && (20..200).contains(&major) {
            return Some(Version::new(&[major / 10, major % 10]));
        }
    }
    capability(&name)
}

/// Returns the capability of an architecture (`sm_86`), of a card's full name, or of the end of a
/// name (`920M`) if all cards that match it have the same capability.
pub fn capability(gpu: &str) -> Option<Version> {
    if let Some(capability) = Gpu::parse_architecture(gpu) {
        return Some(capability);
    }

    let words = Gpu::model_words(gpu);
    let names = card_names();
    if let Some((_, capability)) = names.iter().find(|(name, _)| contains(&words, name)) {
        return Some(capability.clone());
    }

    // The words must end a known name, since a GTX TITAN is not a GTX TITAN X. They are ambiguous
    // if they also occur anywhere in the name of a card with another capability.
    let mut matches = names.iter().filter(|(name, _)| contains(name, &words));
    let (_, capability) = matches.clone().find(|(name, _)| name.ends_with(&words))?;
    let is_unambiguous = matches.all(|(_, other)| other == capability);
    is_unambiguous.then(|| capability.clone())
}

/// Whether a card is a Jetson module, which takes NVIDIA's JetPack builds and no ordinary wheels.
pub fn is_jetson(name: &str, capability: Option<&Version>) -> bool {
    has_any_word(name, &JETSON_WORDS)
        || JETSON_CAPABILITIES
            .iter()
            .any(|jetson| capability == Some(&Version::new(jetson)))
}

fn has_any_word(name: &str, words: &[&str]) -> bool {
    Gpu::model_words(name)
        .iter()
        .any(|word| words.contains(&word.as_str()))
}

/// Whether the words of `part` occur next to each other in `whole`.
fn contains(whole: &[String], part: &[String]) -> bool {
    !part.is_empty() && whole.windows(part.len()).any(|window| window == part)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::v;

    #[test]
    fn a_model_name_gives_a_capability_unless_it_is_ambiguous() {
        for (name, expected) in [
            ("NVIDIA GeForce RTX 4070 Ti SUPER", Some("8.9")),
            ("Tesla V100-SXM3-32GB", Some("7.0")),
            ("NVIDIA A100-SXM4-80GB MIG 1g.10gb", Some("8.0")),
            ("rtx 5090", Some("12.0")),
            ("920M", Some("3.5")),
            ("Quadro RTX 4000", Some("7.5")),
            ("RTX 4000 Ada", Some("8.9")),
            ("RTX 4000", None),
            ("GeForce GTX TITAN", None),
            ("RTX", None),
            ("NVIDIA GeForce", None),
        ] {
            assert_eq!(capability(name), expected.map(v), "{name}");
            assert_eq!(parse_gpu(name), expected.map(v), "{name}");
        }
    }

    #[test]
    fn the_gpu_flag_takes_every_usual_spelling() {
        for written in ["8.6", "86", "sm86", "sm_86", " SM_86 ", "compute_86"] {
            assert_eq!(parse_gpu(written), Some(v("8.6")), "{written}");
        }
        assert_eq!(parse_gpu("sm_90a"), Some(v("9.0")));
        assert_eq!(parse_gpu("sm_120f"), Some(v("12.0")));
        assert_eq!(parse_gpu("4090"), Some(v("8.9")));
        for written in ["", "sm", "8", "8.6.1", "550.54"] {
            assert_eq!(parse_gpu(written), None, "{written}");
        }
    }
}
