//! Answers single questions from the vendor tables: which CUDA runs on which driver and card.

use super::tables::{CUDA_ARCH, CUDA_DRIVER, CUDNN, GPUS, UNCONFIRMED, arch_row};
use crate::model::{Gpu, Version};

/// The driver branches that were the last to support some cards, each with the oldest compute
/// capability that later branches still support. 470 was the last for Kepler, and 580 for Maxwell,
/// Pascal and Volta.
const LAST_BRANCHES: [(u32, [u32; 2]); 2] = [(470, [5, 0]), (580, [7, 5])];

/// The numbers at which the branches after [`LAST_BRANCHES`] begin. On Windows a branch has several
/// numbers: 581.57 belongs to 580.
pub const DROPPING_BRANCHES: [u32; 2] = [480, 590];

/// Whether every release of `version`, which may be only a branch such as 535, is older than
/// `floor`.
pub fn is_below(version: &Version, floor: &Version) -> bool {
    version < floor && !version.agrees_with(floor)
}

/// Returns the first CUDA that writes this version of PTX. A driver must support that CUDA in order
/// to compile such PTX.
pub fn cuda_of_ptx(ptx: &Version) -> Option<&'static Version> {
    let row = CUDA_ARCH.iter().find(|row| row.ptx.as_ref() == Some(ptx))?;
    Some(&row.cuda)
}

/// Whether code built with one CUDA runs on a driver that supports CUDA up to `supported`.
pub fn runs_on(built: &Version, supported: &Version) -> bool {
    // From CUDA 11 on, only the major counts.
    built.truncated(if built.major() >= 11 { 1 } else { 2 }) <= *supported
}

/// Returns the oldest driver that runs this CUDA, if a confirmed row says.
pub fn oldest_driver(cuda: &Version) -> Option<&'static Version> {
    let row = CUDA_DRIVER
        .iter()
        .rfind(|row| cuda.agrees_with(&row.cuda) && row.source != UNCONFIRMED)?;
    Some(&row.oldest_driver)
}

/// Whether the table lists this model name as a data-centre card.
pub fn is_data_centre_card(name: &str) -> bool {
    let words = Gpu::model_words(name);
    GPUS.iter()
        .any(|row| row.data_centre && Gpu::model_words(&row.name) == words)
}

/// Whether this card is known to refuse a user-mode driver that is newer than the kernel's.
/// NVIDIA calls that forward compatibility, and allows it only on data-centre cards.
pub fn lacks_forward_compatibility(gpu: &Gpu) -> bool {
    let words = Gpu::model_words(&gpu.name);
    words.iter().any(|word| word == "geforce")
        || GPUS
            .iter()
            .any(|row| !row.data_centre && Gpu::model_words(&row.name) == words)
}

/// Returns the last driver branch that supports a card, if later ones have dropped it.
pub fn last_branch(capability: &Version) -> Option<u32> {
    let (branch, _) = LAST_BRANCHES
        .iter()
        .find(|(_, oldest_kept)| is_older_card(capability, oldest_kept))?;
    Some(*branch)
}

/// Compares without making a `Version`, since a site asks this for every result, card and driver.
fn is_older_card(capability: &Version, other: &[u32; 2]) -> bool {
    [capability.major(), capability.minor()] < *other
}

/// Whether this driver is of a branch that no longer supports the card.
pub fn has_dropped(driver: &Version, capability: &Version) -> bool {
    LAST_BRANCHES
        .iter()
        .zip(DROPPING_BRANCHES)
        .any(|((_, oldest_kept), next)| {
            driver.major() >= next && is_older_card(capability, oldest_kept)
        })
}

/// Returns the oldest driver branch that can compile the PTX of this CUDA, if the table says.
pub fn driver_for_ptx(cuda: &Version) -> Option<&'static Version> {
    let row = CUDA_DRIVER
        .iter()
        .rfind(|row| cuda.agrees_with(&row.cuda))?;
    row.own_branch.as_ref()
}

/// Whether the card is of a later generation than these libraries are known to have machine code
/// for. The driver must then compile their PTX, which can take minutes.
pub fn may_need_ptx(cuda: Option<&Version>, cudnn: Option<&Version>, gpu: &Gpu) -> bool {
    let newest_for_cuda = cuda.and_then(arch_row).map(|row| &row.newest_gpu);
    let newest_for_cudnn = cudnn.and_then(|cudnn| {
        CUDNN
            .iter()
            .filter(|row| row.first <= *cudnn)
            .filter_map(|row| row.newest_gpu.as_ref())
            .max()
    });
    [newest_for_cuda, newest_for_cudnn]
        .into_iter()
        .flatten()
        .any(|newest| gpu.capability.major() > newest.major())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::v;

    #[test]
    fn old_libraries_need_ptx_on_a_new_card() {
        let hopper = Gpu {
            name: "NVIDIA H100 PCIe".into(),
            capability: v("9.0"),
            uuid: String::new(),
        };
        assert!(may_need_ptx(Some(&v("11.8")), Some(&v("8.4.1")), &hopper));
        assert!(may_need_ptx(Some(&v("10.2")), None, &hopper));
        assert!(!may_need_ptx(Some(&v("11.8")), Some(&v("8.9.7")), &hopper));
        assert!(!lacks_forward_compatibility(&hopper));
        assert!(lacks_forward_compatibility(&Gpu {
            name: "RTX A6000".into(),
            ..hopper
        }));
    }
}
