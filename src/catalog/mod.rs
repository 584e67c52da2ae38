//! Holds what is known without running anything: what vendors publish about CUDA, cuDNN, drivers
//! and GPUs, and what the wheels of GPU packages were built for. It answers questions from those
//! tables, such as which driver a CUDA needs.
//!
//! It must not do I/O: every table is built into the program.

mod base_images;
mod builds;
mod cards;
mod floors;
mod frameworks;
mod packages;
mod predict;
mod pythons;
mod support;
mod tables;
mod vendor_builds;
mod wheel_build;
mod wheels;

pub use base_images::base_image;
pub use builds::{BuildChoice, all_builds, build_name, builds_of, choose_build, cuda_of_build};
pub use cards::{
    GPU_KINDS, GpuKind, JETSON_CAPABILITIES, JETSON_WORDS, capability, card_names, is_jetson,
    parse_gpu,
};
pub use floors::{Floors, floors};
pub use frameworks::{framework, frameworks};
pub use packages::{GpuPackage, Header, Role, packages};
pub use predict::{predict, predict_with_code};
pub use pythons::Pythons;
pub use support::{
    DROPPING_BRANCHES, cuda_of_ptx, driver_for_ptx, has_dropped, is_below, is_data_centre_card,
    lacks_forward_compatibility, last_branch, may_need_ptx, oldest_driver, runs_on,
};
pub use wheel_build::{Basis, CPU_BUILD, Pin, Targets, WheelBuild, exact_version, release_of};
pub use wheels::{WheelCatalog, built_in_build, built_in_builds};
